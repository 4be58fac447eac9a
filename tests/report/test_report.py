"""The report's summary against plain arithmetic, and the file that holds it."""

import json
import pickle
import re

import numpy as np
import pandas as pd
import pytest
from scipy import sparse
from sklearn.compose import make_column_transformer
from sklearn.ensemble import RandomForestRegressor
from sklearn.linear_model import LogisticRegression, PoissonRegressor, Ridge
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import FunctionTransformer, OneHotEncoder
from sklearn.svm import SVC, SVR
from support import classification, regression

from skdual import DualExplainer, DualInterpretationResult, WeightMatrix, dual_interpretation

pytest.importorskip("jinja2")
pytest.importorskip("vl_convert")


@pytest.fixture
def summary(tmp_path):
    def read(result, **options):
        result.to_html(tmp_path / "report.html", **options)
        text = (tmp_path / "report.html").read_text(encoding="utf-8")
        return json.loads(re.search(r'id="summary"[^>]*>(.*?)</script>', text)[1])

    return read


def test_pulls_are_measured_from_the_mean(summary):
    dates = pd.period_range("2001", periods=4, freq="Y")
    W = WeightMatrix.from_array([[0.5, -0.25, 0.75, 0.0]], [1, 8, 2, 5], train_index=dates)
    shown = summary(DualInterpretationResult.from_weights(W, groups={"B": ["2002"]}))
    forecast = shown["forecasts"][0]
    assert (forecast["average"], forecast["own"], forecast["total"]) == (4, 0, 0)
    assert forecast["path"] == [0, [-1.5, -2.5, -4, -4]]
    assert forecast["similar"] == [[2, 0.75, -1.5, -4, []], [0, 0.5, -1.5, -1.5, []]]
    assert forecast["opposite"] == [[1, -0.25, -1, -2.5, []]]
    assert (forecast["pulls"], forecast["shares"]) == ([-1, -3], [0.25, 0.75])
    assert "cells" not in forecast
    assert "weights alone" in shown["notes"][0]


def test_a_thousand_forecasts_take_under_eight_megabytes(summary, tmp_path):
    rng, dates = np.random.default_rng(0), pd.date_range("1990", periods=6200)
    X = pd.DataFrame(rng.normal(size=(6200, 30)), dates).add_prefix("a feature's name ")
    y = X.sum(axis=1) + rng.normal(size=6200)
    years = pd.Grouper(freq="YS")
    shown = summary(
        dual_interpretation(Ridge(), X[:5000], y[:5000], X[5000:], top_n=100, groups=years),
        actual=y,
    )
    assert (tmp_path / "report.html").stat().st_size < 8e6
    assert [each["label"] for each in shown["forecasts"]] == list(dates[-1000:].strftime("%F"))
    assert len(shown["episodes"]) == 9
    for each in shown["forecasts"]:
        assert each["average"] + sum(each["pulls"]) == pytest.approx(each["total"], abs=1e-3)
        assert each["average"] + each["path"][1][-1] == pytest.approx(each["total"], abs=1e-3)


def test_features_are_those_of_the_explainer(summary, monthly):
    X, y, X_new = monthly
    model = RandomForestRegressor(20, random_state=0).fit(X, y)
    shown, explainer = summary(dual_interpretation(model, X, y, X_new)), DualExplainer(model)
    values = explainer.fit(X, y).explain_features(X_new).to_frame()
    forecast = shown["forecasts"][3]
    names = [shown["features"][k] for k in forecast["features"]]
    totals = np.sum(forecast["cells"], axis=1)[: len(names)]
    np.testing.assert_allclose(totals, values.iloc[3][names], atol=1e-3)
    name, change = forecast["news"][0]
    assert change == pytest.approx(values.diff().iloc[3][shown["features"][name]], abs=1e-3)
    row, *_, ((feature, here, there), *_) = forecast["similar"][0]
    column = shown["features"][feature]
    assert float(here) == pytest.approx(X_new[column].iloc[3], rel=1e-3)
    assert float(there) == pytest.approx(X[column].iloc[row], rel=1e-3)


def test_the_switch_leaves_out_the_training_rows_features(tmp_path):
    X = pd.DataFrame({"income": np.arange(20) + 7_654_321.0})
    result = dual_interpretation(Ridge(), X, np.arange(20), X[-1:] + 100)
    for kept in (True, False):
        result.to_html(tmp_path / "report.html", train_features=kept)
        assert ("76543" in (tmp_path / "report.html").read_text(encoding="utf-8")) == kept


def test_each_warning_names_its_own_case(summary):
    def warned(result):
        return [dict(each["warnings"]) for each in summary(result)["forecasts"]]

    X, y, *_ = regression(200)
    queries = np.zeros((2, X.shape[1])) + X.mean(axis=0)
    queries[1, 2] = 10 * X[:, 2].max()
    calm, wild = warned(dual_interpretation(Ridge(), X, y, queries))
    assert not calm
    assert list(wild) == ["Outside the training range", "Unusual extrapolation"]
    assert wild["Outside the training range"].endswith("for x2.")
    for bootstrap, features in ((True, 1), (False, 1.0)):
        forest = RandomForestRegressor(4, bootstrap=bootstrap, max_features=features)
        forest.set_params(random_state=0, min_samples_leaf=20)
        found = warned(dual_interpretation(forest, X, y, X[:10]))
        assert any("Depends on the seed" in each for each in found) == bootstrap


@pytest.mark.parametrize("output", ["bust", "calm"])
@pytest.mark.parametrize("scale", ["response", "link"])
def test_the_probability_is_that_of_the_named_class(summary, output, scale):
    X, y, X_new, _ = classification()
    model = LogisticRegression().fit(X, y)
    shown = summary(dual_interpretation(model, X, y, X_new, output=output, scale=scale))
    probability = model.predict_proba(X_new)[0, list(model.classes_).index(output)]
    stated = re.search(f"“{output}” is ([0-9.]+)%", shown["forecasts"][0]["sentence"])[1]
    assert float(stated) == pytest.approx(100 * probability, abs=0.06)
    assert abs(probability - 0.5) > 0.05


@pytest.mark.parametrize(
    "case", ["sparse", "text column", "link", "margin", "no split", "in sample", "one row"]
)
def test_other_models_and_inputs_add_up(summary, case):
    X, y, X_new, _ = regression()
    model, options = Ridge(), {}
    if case == "sparse":
        X, X_new = sparse.csr_array(X), sparse.csr_array(X_new)
    elif case == "text column":
        X, X_new = (
            pd.DataFrame({"a": Z[:, 0], "b": (Z[:, 1] > 0).astype(str)}) for Z in (X, X_new)
        )
        encoder = make_column_transformer((OneHotEncoder(), ["b"]), remainder="passthrough")
        model = make_pipeline(encoder, model)
    elif case == "link":
        model, y, options = PoissonRegressor(), np.abs(y), {"scale": "link"}
    elif case == "margin":
        model, y = SVC(), y > np.median(y)
    elif case == "no split":
        model = SVR(kernel="poly")
    else:
        X_new = None if case == "in sample" else X_new[:1]
    groups = {"early": range(30)}
    result = dual_interpretation(model, X, y, X_new, groups=groups, **options)
    for each, value in zip(summary(result)["forecasts"], result.matrix.prediction, strict=True):
        parts = each["average"] + each["own"] + sum(each["pulls"]) + each["error"]
        assert parts == pytest.approx(value, abs=1e-3)
        assert ("cells" in each) == (case != "no split")


def test_later_changes_to_the_model_or_the_queries_do_not_reach_the_page(summary):
    X, y, X_new, _ = regression()
    model = make_pipeline(FunctionTransformer(lambda Z: Z), Ridge()).fit(X, y)
    result = dual_interpretation(model, X, y, X_new)
    before = summary(result)
    X_new[:] = 0
    assert summary(result) == before
    model.fit(X, -y)
    for later in (result, pickle.loads(pickle.dumps(result))):
        shown = summary(later)
        assert shown["forecasts"][0]["total"] == before["forecasts"][0]["total"]
        assert shown["notes"]
        assert not shown["features"]


def test_coefficients_and_differences_are_not_stated_as_forecasts(summary):
    def first(W):
        return summary(DualInterpretationResult.from_weights(W))["forecasts"][0]

    X, y, X_new, _ = regression()
    counts = DualExplainer(PoissonRegressor()).fit(X, np.abs(y))
    intercept = first(counts.explain_coefficients())
    assert intercept["value"] == pytest.approx(counts.estimator_.intercept_, abs=1e-3)
    assert "the coefficient is" in intercept["sentence"]
    loose, tight = (
        DualExplainer(LogisticRegression(C=C)).fit(X, y > np.median(y)).explain(X_new)
        for C in (1, 0.01)
    )
    assert "the probability" in first((loose + tight) / 2)["sentence"]
    for W in (loose - tight, loose.cumsum()[3:]):
        assert "combined value" in first(W)["sentence"]
        assert first(W)["total"] == pytest.approx(W.prediction[0], abs=1e-3)
        assert first(W)["own"] == 0


def test_actual_outcomes_in_another_coding_are_refused(summary):
    X, y, X_new, _ = classification()
    with pytest.raises(ValueError, match="labels that it was trained on"):
        summary(dual_interpretation(LogisticRegression(), X, y, X_new), actual=[1] * len(X_new))


def test_a_dropped_column_earns_no_warning_and_an_outlier_costs_no_digits(summary):
    X, y, *_ = regression()
    X = pd.DataFrame({"a": np.r_[X[:-1, 0], 1e7], "id": np.arange(len(y))})
    model = make_pipeline(make_column_transformer(("passthrough", ["a"])), Ridge())
    result = dual_interpretation(model, X[:75], y[:75], X[75:])
    *usual, outlier = summary(result)["forecasts"]
    assert not any("id" in text.split()[-1] for each in usual for _, text in each["warnings"])
    assert outlier["warnings"][0][1].endswith("for a.")
    assert float(usual[0]["text"]) == pytest.approx(result.matrix.prediction[0], abs=0.051)


@pytest.mark.parametrize("kind", ["images", "tokens", "embeddings"])
def test_rows_that_are_not_a_table_still_get_a_page(summary, kind):
    X, y, *_ = regression()
    rows, read = {
        "images": (X[:, :4].reshape(-1, 2, 2), lambda Z: Z.reshape(len(Z), -1)),
        "tokens": ([["a"] * (k % 5 + 1) for k in range(len(y))], lambda Z: [[len(z)] for z in Z]),
        "embeddings": (pd.DataFrame({"e": list(X)}), lambda Z: np.stack(Z["e"].to_list())),
    }[kind]
    result = dual_interpretation(
        make_pipeline(FunctionTransformer(read), Ridge()), rows, y, rows[:3]
    )
    totals = [each["total"] for each in summary(result)["forecasts"]]
    np.testing.assert_allclose(totals, result.matrix.prediction, atol=1e-3)


def test_outside_weights_with_an_offset_are_still_a_prediction(summary):
    W = WeightMatrix.from_array([[0.5, 0.25]], [2, 4], offset=1)
    shown = summary(DualInterpretationResult.from_weights(W))
    assert "the prediction is 3" in shown["forecasts"][0]["sentence"]
