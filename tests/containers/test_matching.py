"""One rule matches a user's y, mask or groups to the rows of a result."""

import numpy as np
import pandas as pd
import pytest
from sklearn.linear_model import Ridge, SGDRegressor
from sklearn.model_selection import KFold, TimeSeriesSplit, cross_validate
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from support import explain

from skdual import Attribution, DualExplainer, LinearShapExplainer
from skdual import attribution as at
from skdual.diagnostics import GroupWeights
from skdual.model_selection import PanelTimeSeriesSplit, cross_attribute, cross_explain

SHUFFLED = KFold(4, shuffle=True, random_state=0)


@pytest.fixture
def numbered():
    """A frame with pandas' default index, outcomes of known sign, and a grouping column."""
    X = pd.DataFrame(np.random.default_rng(0).normal(size=(240, 2)), columns=["a", "b"])
    return X, X["a"] - X["b"], pd.Series(np.where(X["a"] > 1, "high", "low"))


def test_positions_are_never_matched_to_labels_of_another_length(numbered):
    X, y, regime = numbered
    rows = np.random.default_rng(1).permutation(240)[:180]
    W = explain(Ridge(), X.to_numpy()[rows], y.to_numpy()[rows], [[2, 0]])
    for groups in (regime, {"high": regime == "high"}, regime.iloc[np.sort(rows)]):
        with pytest.raises(ValueError, match="no labels to match"):
            GroupWeights(groups).transform(W)
    high = W.to_numpy()[0] @ (regime == "high").to_numpy()[rows]
    for weights, groups in ((W, regime.to_numpy()[rows]), (W.with_index(train=rows), regime)):
        assert GroupWeights(groups).transform(weights)["weight"][0] == pytest.approx(high)


def test_a_frames_default_index_counts_as_labels(numbered):
    X, y, regime = numbered
    W = explain(Ridge(), X[:180], y[:180], X[180:])
    assert GroupWeights(regime).transform(W)["n_episodes"][0] == (regime[:180] == "high").sum()
    np.testing.assert_allclose(W @ y, W.prediction)
    a = LinearShapExplainer(Ridge(1e-9)).fit(X, y).explain(X)
    shuffled = y.sample(frac=1, random_state=0)
    assert at.ConvictionSummary(0).transform(a, shuffled).loc["right", "share"] == 1


def test_shuffled_numbers_cannot_be_matched_to_rows_without_labels(numbered):
    X, y, _ = numbered
    shuffled = y.sample(frac=1, random_state=0)
    rows = X.to_numpy()[shuffled.index]
    a = LinearShapExplainer(Ridge(1e-9)).fit(rows, shuffled).explain(rows)
    with pytest.raises(ValueError, match="no labels to match"):
        at.ConvictionSummary(0).transform(a, shuffled)
    assert at.ConvictionSummary(0).transform(a, shuffled.to_numpy()).loc["right", "share"] == 1


def test_labels_match_across_spellings_and_orders_of_levels(panel):
    X, y = panel
    W = explain(Ridge(), X, y, X[:3])
    as_text = y.rename(lambda day: f"{day:%m/%d/%Y}", level="date")
    for outcomes in (y.swaplevel(), as_text, as_text.swaplevel()[::-1]):
        np.testing.assert_allclose(W @ outcomes, W.prediction)
    with pytest.raises(ValueError, match="labels do not match"):
        W @ y.groupby("date").mean()


@pytest.mark.parametrize("name", ["y", "sample_weight"])
def test_the_same_labels_in_another_order_are_refused_before_fitting(monthly, name):
    X, y, _ = monthly
    given = {"y": y, "sample_weight": y.abs()}
    given[name] = given[name][::-1]
    for call in (
        lambda: DualExplainer(Ridge()).fit(X, **given),
        lambda: LinearShapExplainer(Ridge()).fit(X, **given),
        lambda: cross_explain(Ridge(), X, cv=3, **given),
    ):
        with pytest.raises(ValueError, match=rf"different order.*{name}\.loc\[X.index\]"):
            call()


def test_later_dates_in_reverse_are_refused_too(monthly):
    X, y, _ = monthly
    with pytest.raises(ValueError, match="times in a different order"):
        DualExplainer(Ridge()).fit(X, y.shift(freq="MS")[::-1])


@pytest.mark.parametrize("cross", [cross_explain, cross_attribute])
@pytest.mark.parametrize("by_date_alone", [False, True])
def test_outcomes_of_a_backtest_that_reorders_the_rows(panel, cross, by_date_alone):
    pytest.importorskip("statsmodels")
    X = panel[0].droplevel("symbol") if by_date_alone else panel[0]
    y = X @ [1.0, 2.0, 3.0]
    result = cross(Ridge(1e-9), X, y, cv=SHUFFLED)
    assert at.information_coefficient(result, y).mean == pytest.approx(1)
    with pytest.raises(ValueError, match="fold by fold"):
        at.information_coefficient(result, y.to_numpy())
    forward = cross(Ridge(1e-9), X, y, cv=PanelTimeSeriesSplit(3))
    assert at.information_coefficient(forward, y.to_numpy()).mean == pytest.approx(1)


def test_a_saved_attribution_remembers_its_order(panel, tmp_path):
    X, y = (part.to_numpy() for part in panel)
    cross_attribute(Ridge(), X, y, cv=SHUFFLED).save(tmp_path / "a.npz")
    a = Attribution.load(tmp_path / "a.npz")
    with pytest.raises(ValueError, match="fold by fold"):
        at.ConvictionSummary().transform(a, y)
    right = np.mean(np.sign(a.prediction) == np.sign(y[a.index]))
    assert at.ConvictionSummary(0).transform(a, pd.Series(y)).loc["right", "share"] == right
    assert at.GlobalImportance(by=a.fold).transform(a)["group"].nunique() == 4


@pytest.mark.parametrize(
    ("model", "with_y"),
    [
        (Ridge(), True),
        (SGDRegressor(), True),
        (make_pipeline(StandardScaler(), Ridge()), False),
    ],
    ids=["ridge", "no_route", "scaler"],
)
@pytest.mark.parametrize("cv", [TimeSeriesSplit(4), SHUFFLED], ids=["forward", "shuffled"])
@pytest.mark.parametrize("labelled", [True, False])
def test_a_finished_backtest_needs_the_rows_that_it_saw(panel, model, with_y, cv, labelled):
    X, y = panel
    done = cross_validate(
        model, X[30:].to_numpy(), y[30:], cv=cv, return_estimator=True, return_indices=True
    )

    def attribute(rows):
        given = X.iloc[rows].set_axis(range(3), axis=1) if labelled else X.to_numpy()[rows]
        return cross_attribute(done, given, y.to_numpy()[rows] if with_y else None)

    assert len(attribute(np.arange(30, 300))) == sum(map(len, done["indices"]["test"]))
    by_symbol = 30 + np.argsort(np.arange(270) % 5, kind="stable")
    for rows in (by_symbol, np.arange(300), np.arange(60, 300)):
        with pytest.raises(ValueError, match=r"same order|order that the backtest saw|beyond"):
            attribute(rows)


def test_an_attribution_leaves_the_callers_arrays_alone():
    values, zeros = np.ones((2, 1)), np.zeros(2)
    fields = dict.fromkeys(("base_values", "prediction", "error", "fold"), zeros)
    a = Attribution(
        values=values, data=values, feature_names=["x"], index=pd.RangeIndex(2), scale="", **fields
    )
    values[0] = 5
    assert a.values[0] == 1


def test_row_labels_survive_the_trip_through_shap(panel):
    pytest.importorskip("shap")
    X, y = panel
    a = LinearShapExplainer(Ridge()).fit(X, y).explain(X)
    explanation = a.to_shap()
    assert list(explanation[10:20].instance_names) == X.index[10:20].tolist()
    expected = at.information_coefficient(a, y).by_date
    np.testing.assert_allclose(at.information_coefficient(explanation, y[::-1]).by_date, expected)


def test_new_labels_outrank_the_positions_that_they_replace(numbered):
    X, y, _ = numbered
    rows = np.random.default_rng(1).permutation(240)
    W = explain(Ridge(), X.to_numpy()[rows], y.to_numpy()[rows]).with_index(rows, rows)
    np.testing.assert_allclose(W @ y, W.prediction)
    np.testing.assert_allclose(W[y > 0].test_index, rows[y.to_numpy()[rows] > 0])


def test_a_panel_sorted_by_entity_is_reordered_by_its_splits(panel):
    pytest.importorskip("statsmodels")
    X, y = (part.sort_index(level="symbol") for part in panel)
    W = cross_explain(Ridge(), X, y, cv=PanelTimeSeriesSplit(3))
    with pytest.raises(ValueError, match="fold by fold"):
        at.information_coefficient(W, y[y.index.isin(W.test_index)].to_numpy())


def test_a_mask_from_a_table_of_a_shuffled_backtest(numbered):
    W = cross_explain(Ridge(), *numbered[:2], cv=SHUFFLED)
    with pytest.raises(ValueError, match="fold by fold"):
        W[pd.Series(W.prediction > 0)]


def test_a_saved_backtest_of_a_panel_by_date_alone(panel, tmp_path):
    X, y = (part.droplevel("symbol") for part in panel)
    a = cross_attribute(Ridge(), X, y, cv=SHUFFLED)
    a.save(tmp_path / "a.npz")
    pd.testing.assert_frame_equal(
        *(at.ConvictionSummary().transform(b, y) for b in (a, Attribution.load(tmp_path / "a.npz")))
    )


def test_a_finished_backtest_without_y_needs_other_evidence(monthly):
    X, y, _ = monthly
    options = {"cv": TimeSeriesSplit(3), "return_estimator": True, "return_indices": True}
    done = cross_validate(Ridge(), X[30:], y[30:], **options)
    assert len(cross_attribute(done, X[30:])) == 66
    for rows in (X, X[30:].reset_index(drop=True)):
        with pytest.raises(ValueError, match="Pass y too"):
            cross_attribute(done, rows)
