"""statsmodels' results, against refits and dense formulas."""

import pickle

import numpy as np
import pandas as pd
import pytest
from oracles import by_refitting
from sklearn.linear_model import LinearRegression
from sklearn.model_selection import TimeSeriesSplit
from support import assert_reconstructs, explain, quietly, regression

from skdual import DualExplainer, LinearShapExplainer, dual_interpretation
from skdual.diagnostics import GroupWeights
from skdual.exceptions import ReconstructionError, UnsupportedEstimatorError
from skdual.model_selection import cross_explain
from skdual.testing import check_explainer

sm = pytest.importorskip("statsmodels.api")
smf = pytest.importorskip("statsmodels.formula.api")
families, links = sm.families, sm.families.links
X, Y, X_NEW, WEIGHTS = regression(60, 3)
X, X_NEW = sm.add_constant(X), sm.add_constant(X_NEW)
COUNTS = np.random.default_rng(0).poisson(np.exp(Y / 4))
IS_HIGH = 1 * (Y + 2 * np.random.default_rng(1).normal(size=60) > 5)
AR1 = 0.6 ** abs(np.subtract.outer(range(60), range(60)))
LEAST_SQUARES = {
    "ols": lambda y: sm.OLS(y, X).fit(),
    "ols_qr": lambda y: sm.OLS(y, X).fit(method="qr"),
    "robust_errors": lambda y: sm.OLS(y, X).fit().get_robustcov_results(),
    "wls": lambda y: sm.WLS(y, X, weights=WEIGHTS).fit(),
    "gls_diagonal": lambda y: sm.GLS(y, X, sigma=WEIGHTS).fit(),
    "gls": lambda y: sm.GLS(y, X, sigma=AR1).fit(),
}
#: The outcomes, the model, its link, its variance function, and its weights.
GENERALIZED = {
    "logit": (IS_HIGH, lambda y: sm.Logit(y, X), links.Logit(), lambda m: m * (1 - m), 1),
    "probit": (IS_HIGH, lambda y: sm.Probit(y, X), links.Probit(), lambda m: m * (1 - m), 1),
    "poisson": (COUNTS, lambda y: sm.Poisson(y, X), links.Log(), lambda m: m, 1),
    "gamma": (
        Y + 9,
        lambda y: sm.GLM(y, X, families.Gamma(), var_weights=WEIGHTS),
        links.InversePower(),
        np.square,
        WEIGHTS,
    ),
    "negative_binomial": (
        COUNTS,
        lambda y: sm.GLM(y, X, families.NegativeBinomial(alpha=0.5), freq_weights=WEIGHTS),
        links.Log(),
        lambda m: m + m * m / 2,
        WEIGHTS,
    ),
    "shares": (
        COUNTS / (COUNTS + 3),
        lambda y: sm.GLM(np.c_[COUNTS, np.full(60, 3)], X, families.Binomial(links.CLogLog())),
        links.CLogLog(),
        lambda m: m * (1 - m),
        COUNTS + 3,
    ),
}


def generalized(name):
    y, build, *_ = GENERALIZED[name]
    with quietly():
        return build(y).fit(disp=0, tol=1e-13)


@pytest.mark.parametrize("name", LEAST_SQUARES)
def test_least_squares_weights_are_refits_on_unit_vectors(name):
    fit = LEAST_SQUARES[name]
    W = check_explainer(fit(Y), X, Y, X_NEW)
    expected = np.column_stack([fit(unit).predict(X_NEW) for unit in np.eye(60)])
    np.testing.assert_allclose(W, expected, atol=1e-12)
    assert W.exact


def test_a_dummy_trap_and_a_year_column():
    rng = np.random.default_rng(0)
    rows = np.c_[np.ones(70), np.eye(3)[rng.integers(3, size=70)], 1950 + np.arange(70)]
    with quietly():
        W = explain(sm.OLS(Y, rows[:60]).fit(), rows[:60], Y, rows[60:])
    expected = by_refitting(LinearRegression(), rows[:60, 2:], rows[60:, 2:])
    np.testing.assert_allclose(W, expected, atol=1e-7)


@pytest.mark.parametrize("norm", ["HuberT", "TukeyBiweight"])
def test_rlm_is_weighted_least_squares(norm):
    y = Y + 20 * (np.arange(60) < 3)
    results = sm.RLM(y, X, getattr(sm.robust.norms, norm)()).fit()
    expected = by_refitting(LinearRegression(), X[:, 1:], X_NEW[:, 1:], results.weights)
    W = explain(results, X, y, X_NEW)
    np.testing.assert_allclose(W, expected, atol=1e-12)
    assert W.exact


def test_quantreg_interpolates_its_nearest_rows():
    results = sm.QuantReg(Y, X).fit(q=0.8, p_tol=1e-9)
    nearest, expected = abs(results.resid).argsort()[:4], np.zeros((6, 60))
    expected[:, nearest] = X_NEW @ np.linalg.inv(X[nearest])
    W = explain(results, X, Y, X_NEW)
    np.testing.assert_allclose(W, expected, atol=1e-10)
    assert_reconstructs(W, results.predict(X_NEW), 1e-4)


@pytest.mark.parametrize("scale", ["response", "link"])
@pytest.mark.parametrize("name", GENERALIZED)
def test_generalized_models_follow_the_rule(name, scale):
    (y, _, link, variance, weights), results = GENERALIZED[name], generalized(name)
    u = weights * np.ones(60) / np.sum(weights * np.ones(60))
    mean, new = results.predict(X), results.predict(X_NEW)

    def slope(m):
        return (m - u @ y) / (link(m) - link(u @ y))

    gain = u / link.deriv(mean) / variance(mean)
    K = X_NEW @ np.linalg.solve(X.T * gain * slope(mean) @ X, X.T * gain)
    K -= np.outer(K.sum(axis=1), u)
    W = explain(results, X, y, X_NEW, scale=scale)
    np.testing.assert_allclose(W, K if scale == "link" else u + slope(new)[:, None] * K, atol=1e-9)
    assert_reconstructs(W, link(new) if scale == "link" else new, 1e-6)
    assert (W.scale == "probability") == (scale == "response" and name.endswith("it"))


@pytest.mark.parametrize("name", [*LEAST_SQUARES, *GENERALIZED])
def test_wrong_data_are_refused(name):
    y = Y if name in LEAST_SQUARES else GENERALIZED[name][0]
    results = LEAST_SQUARES[name](y) if name in LEAST_SQUARES else generalized(name)
    for wrong in ((X[1:], y[1:]), (X, y[::-1]), (X[::-1], y), (X[:, 1:], y), (X, y, WEIGHTS**2)):
        with pytest.raises(ReconstructionError, match="not the data"):
            DualExplainer(results).fit(*wrong)


@pytest.fixture
def frame(housing):
    """Rows with text and with gaps in X and y, and complete queries without y."""
    X, y, X_new = housing
    return X.assign(price=y.mask(y.index == 5), note="unused"), X_new.dropna()


def test_a_formula_drops_its_rows_and_takes_its_columns_by_name(frame):
    data, new = frame
    results = smf.wls("price ~ city + np.log1p(age) + rooms", data, weights=data["rooms"]).fit()
    explainer = DualExplainer(results).fit(data, data["price"])
    W = pickle.loads(pickle.dumps(explainer)).explain(new[new.columns[::-1]])
    complete = data.dropna()
    assert W.train_index.equals(complete.index)
    np.testing.assert_allclose(W @ data["price"], results.predict(new))
    np.testing.assert_allclose(W, explain(results, complete, complete["price"], new), atol=1e-12)
    np.testing.assert_allclose(explainer.explain().prediction, results.fittedvalues)
    top = dual_interpretation(results, data, data["price"], new).top_observations
    np.testing.assert_array_equal(top["train_y"], data["price"][top["train_index"]])
    for wrong, message in (
        (new.drop(columns="age"), r"lacks the columns \['age'\]"),
        (new.assign(city="Bern"), "formula.*Bern"),
        (new.assign(age=np.nan), "NaN"),
        (new.to_numpy(), "data frame"),
    ):
        with pytest.raises(ValueError, match=message):
            explainer.explain(wrong)


def test_groups_by_position_lose_the_dropped_rows_too(frame):
    data, new = frame
    W = explain(smf.ols("price ~ age", data).fit(), data, data["price"], new)
    by_position, by_label = (
        GroupWeights(groups).fit_transform(W) for groups in (list(data["city"]), data["city"])
    )
    pd.testing.assert_frame_equal(by_position, by_label)


def test_a_background_loses_its_own_gaps_and_not_the_models(frame):
    data, new = frame
    results = smf.ols("price ~ age", data).fit()
    filled = data.fillna({"age": 500, "price": 1})
    for background in (filled, filled.assign(age=filled["age"].mask(filled.index == 7))):
        shap = LinearShapExplainer(results).fit(background).explain(new)
        expected = results.params["age"] * (new["age"] - background["age"].mean())
        np.testing.assert_allclose(shap.values[:, 0], expected)


def test_columns_in_another_order_are_refused():
    rows = pd.DataFrame(X, columns=["const", "a", "b", "c"])
    results, swapped = sm.OLS(Y, rows).fit(), rows[["const", "b", "a", "c"]]
    with pytest.raises(ValueError, match="another order"):
        LinearShapExplainer(results).fit(swapped)
    with pytest.raises(ValueError, match="another order"):
        DualExplainer(results).fit(X, Y).explain(swapped)


@pytest.mark.parametrize("explainer", [DualExplainer, LinearShapExplainer])
@pytest.mark.parametrize("term", ["y.shift(1)", "a.diff()", "I(a - a.mean())", "a.index.month"])
def test_terms_that_read_other_rows_or_the_index_are_named(term, explainer):
    data = pd.DataFrame({"a": X[:, 1], "y": Y}, pd.date_range("2000", periods=60, freq="MS"))
    with pytest.raises(UnsupportedEstimatorError, match="a column of the data"):
        explainer(smf.ols(f"y ~ {term}", data).fit()).fit(data, data["y"])


def test_labels_say_which_level_is_the_success():
    data = pd.DataFrame({"a": X[:, 1], "t": np.where(IS_HIGH, "bad", "good"), "b": IS_HIGH == 1})
    for label, named in (("t", r"t\[bad\]"), ("b", r"b\[False\]")):
        results = smf.glm(f"{label} ~ a", data, family=families.Binomial()).fit()
        with pytest.raises((ValueError, ReconstructionError), match=named):
            DualExplainer(results).fit(data, data[label])


def test_arrays_that_drop_their_gaps_keep_their_positions():
    y = np.where(np.arange(60) == 2, np.nan, Y)
    W = explain(sm.OLS(y, X, missing="drop").fit(), X, y, X_NEW)
    assert W.train_index[:3].tolist() == [0, 1, 3]


def test_a_finished_backtest_of_formulas(frame):
    data = frame[0].fillna({"age": 40})
    splits = list(TimeSeriesSplit(2, test_size=10).split(data))
    fits = [smf.ols("price ~ city + age", data.iloc[rows]).fit() for rows, _ in splits]
    W = cross_explain(fits, data, data["price"], cv=splits)
    assert_reconstructs(W[10:], fits[1].predict(data[-10:]))
    assert 5 not in W.window(0)
    with pytest.raises(TypeError, match="a fitted model for each split"):
        cross_explain(fits[0], data, data["price"], cv=splits)


@pytest.mark.parametrize(
    ("formula", "features"),
    [
        ("price ~ city + I(city_size ** 2) + city_size + rooms", ["city", "city_size", "rooms"]),
        ("price ~ city + city_size * rooms", ["city", "city_size", "rooms", "city_size:rooms"]),
    ],
)
def test_shap_embedding_and_joint_table_of_a_formula(frame, formula, features):
    data, new = frame
    results, complete = smf.ols(formula, data).fit(), data.dropna(subset="price")
    shap = LinearShapExplainer(results).fit(data).explain(new)
    assert shap.feature_names == features
    expected = results.params["rooms"] * (new["rooms"] - complete["rooms"].mean())
    np.testing.assert_allclose(shap.values[:, features.index("rooms")], expected)
    explainer = DualExplainer(results).fit(data, data["price"])
    np.testing.assert_allclose(
        explainer.embed(new) @ explainer.embed().T, explainer.explain(new), atol=1e-10
    )
    joint = explainer.explain_joint(new, {"early": (0, 60)})
    by_feature = joint.pivot_table("contribution", "test_row", "feature", "sum")
    np.testing.assert_allclose(by_feature[features], shap.values, atol=1e-9)


def test_the_embedding_of_gls_is_whitened():
    explainer = DualExplainer(LEAST_SQUARES["gls"](Y)).fit(X, Y)
    products = (explainer.embed(X_NEW) @ explainer.embed().T).to_numpy()
    np.testing.assert_allclose(products @ np.linalg.inv(AR1), explainer.explain(X_NEW), atol=1e-10)


@pytest.mark.parametrize(
    "build", [sm.Poisson, lambda *data, **own: sm.GLM(*data, families.Poisson(), **own)]
)
def test_exposure_comes_from_the_model(build):
    results, years = build(COUNTS, X, exposure=WEIGHTS).fit(disp=0), np.linspace(0.5, 2, 6)
    explainer = DualExplainer(results).fit(X, COUNTS)
    W, expected = explainer.explain(X_NEW, np.log(years)), results.predict(X_NEW, exposure=years)
    np.testing.assert_allclose(W @ COUNTS, expected, rtol=1e-6)
    np.testing.assert_allclose(W @ WEIGHTS, years)
    assert_reconstructs(explainer.explain(), results.predict(), 1e-6)
    for scale, total in (("response", expected), ("link", np.log(expected))):
        own = DualExplainer(results, scale=scale).fit(X, COUNTS)
        joint = own.explain_joint(X_NEW, {"early": (0, 9)}, init_score=np.log(years))
        np.testing.assert_allclose(
            joint.groupby("test_row")["contribution"].sum(), total, atol=1e-6
        )
    with pytest.raises(ValueError, match="exposure"):
        explainer.explain(X_NEW)
    with pytest.raises(ReconstructionError, match="log exposure"):
        DualExplainer(results).fit(X, COUNTS, init_score=WEIGHTS)


def test_an_offset_under_another_link_is_offset():
    results = sm.GLM(IS_HIGH, X, families.Binomial(), offset=WEIGHTS - 1).fit()
    W = DualExplainer(results, output=0).fit(X, IS_HIGH).explain(X_NEW, 0.3)
    assert_reconstructs(W, 1 - results.predict(X_NEW, offset=0.3), 1e-8)


@pytest.mark.parametrize(
    ("build", "named"),
    [
        (lambda: sm.OLS(Y, X), r"result of its fit\(\)"),
        (lambda: sm.OLS(Y, X).fit_regularized(alpha=1), "fit_regularized"),
        (lambda: sm.Logit(IS_HIGH, X).fit_regularized(alpha=1, disp=0), "fit_regularized"),
        (lambda: sm.GLM(Y, X).fit_regularized(alpha=1, refit=True), "fit_regularized"),
        (lambda: sm.GLM(Y, X).fit_constrained(([[0, 1, 1, 0]], [1])), "fit_constrained"),
        (lambda: sm.GLSAR(Y, X).iterative_fit(), "GLSAR has no route"),
        (lambda: sm.tsa.SARIMAX(Y).fit(disp=0), "SARIMAX has no route"),
    ],
)
def test_other_models_are_refused_by_name(build, named):
    with quietly():
        result = build()
    with pytest.raises(UnsupportedEstimatorError, match=named):
        DualExplainer(result).fit(X, Y)


def test_transform_predict_exog():
    """The one private method that is called."""
    data = pd.DataFrame({"x": [1.0, 2.0, 4.0], "y": [1.0, 3.0, 2.0]})
    design = smf.ols("y ~ x", data).fit()._transform_predict_exog(data)[0]
    np.testing.assert_array_equal(design, [[1, 1], [1, 2], [1, 4]])
