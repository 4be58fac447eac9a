"""Linear models with a link, and what the rule should give for any model that has one."""

import numpy as np
import pytest
from hypothesis import assume, example, given
from hypothesis import strategies as st
from oracles import MEANS, around_reference, dense_linear
from scipy import sparse
from sklearn import ensemble
from sklearn import linear_model as lm
from sklearn.compose import TransformedTargetRegressor
from sklearn.preprocessing import StandardScaler
from support import assert_reconstructs, classification, explain, fit, logistic, quietly, regression

from skdual import DualExplainer
from skdual.diagnostics import CumulativeContributions
from skdual.operators import _softmax

SCALES = st.sampled_from(["response", "link"])
TIGHT = {"solver": "newton-cholesky", "tol": 1e-12}


def with_ones(X, intercept):
    return np.column_stack([np.full(len(X), float(intercept)), X])


@given(
    n_classes=st.sampled_from([2, 3]),
    C=st.sampled_from([0.05, 0.5, np.inf]),
    l1_ratio=st.sampled_from([0.0, 0.0, 0.5, 1.0]),
    intercept=st.booleans(),
    scale=SCALES,
    seed=st.integers(0, 99),
)
# A flat fit, whose gap in the last digits is worth no warning.
@example(n_classes=3, C=0.05, l1_ratio=1.0, intercept=True, scale="link", seed=67)
@pytest.mark.parametrize("as_rows", [np.asarray, sparse.csr_matrix])
def test_logistic_regression(as_rows, n_classes, C, l1_ratio, intercept, scale, seed):
    X, y, X_new, weights = classification(n_classes, seed=seed)
    l1_ratio *= np.inf > C
    solver = {"solver": "saga", "random_state": 0} if l1_ratio else {"solver": "newton-cg"}
    model = logistic(l1_ratio, C=C, fit_intercept=intercept, tol=1e-11, max_iter=10**5, **solver)
    fit(model.set_params(class_weight={"calm": 2}), X, y, weights)
    assume(model.n_iter_.max() < model.max_iter)
    assume(model.coef_.any() or n_classes > 2)  # see the test of saga below
    W = explain(model, as_rows(X), y, as_rows(X_new), weights, output="calm", scale=scale)

    link, position = ("logit", 0) if n_classes == 2 else ("softmax", 1)
    Y = 1.0 * (y[:, None] == (["calm"] if n_classes == 2 else model.classes_))
    weights = weights * np.where(y == "calm", 2, 1)
    penalty = np.where(model.coef_, (1 - l1_ratio) / C, np.inf)
    penalty = np.column_stack([np.zeros(len(penalty)), penalty])
    scores, new_scores = (
        model.decision_function(rows).reshape(len(rows), -1) for rows in (X, X_new)
    )
    # What all classes share is left out at the mean row.
    designs = (with_ones(rows - intercept * X.mean(axis=0), intercept) for rows in (X, X_new))
    K = dense_linear(link, *designs, Y, weights, 1, scores, penalty)
    expected = around_reference(K, link, Y, weights, new_scores, position, scale, np.ones(126))
    np.testing.assert_allclose(W, expected, atol=1e-6)
    own = new_scores[:, position] if scale == "link" else model.predict_proba(X_new)[:, 1]
    assert_reconstructs(W, own, 1e-5)
    assert W.scale == ("log_odds" if scale == "link" else "probability")
    if scale == "response" and intercept and not l1_ratio:
        assert abs(W.offset).max() < 1e-14


@given(
    power=st.sampled_from([1, 1.5, 2, 3]),
    alpha=st.sampled_from([0.0, 0.3]),
    intercept=st.booleans(),
    scale=SCALES,
    seed=st.integers(0, 99),
)
def test_glms(power, alpha, intercept, scale, seed):
    X, y, X_new, weights = regression(seed=seed)
    y = np.exp(y / 8)
    model = lm.TweedieRegressor(power=power, alpha=alpha, fit_intercept=intercept, **TIGHT)
    means = fit(model, X, y, weights).predict(X)
    penalty = np.r_[0, np.full(4, alpha * weights.sum())]
    designs, Y = (with_ones(X, intercept), with_ones(X_new, intercept)), y[:, None]
    K = dense_linear(
        "log", *designs, Y, weights, means ** (1 - power), np.log(means)[:, None], penalty
    )
    scores = np.log(model.predict(X_new))
    expected = around_reference(K, "log", Y, weights, scores[:, None], 0, scale, np.ones(86))
    W = explain(model, X, y, X_new, weights, scale=scale)
    np.testing.assert_allclose(W, expected, atol=1e-6)
    assert_reconstructs(W, scores if scale == "link" else np.exp(scores), 1e-6)
    assert W.scale == ("log" if scale == "link" else "response")


@pytest.mark.parametrize("intercept", [False, True])
@pytest.mark.parametrize(
    ("model", "n_classes"),
    [
        (logistic(C=np.inf, solver="newton-cg", tol=1e-12), 2),
        (logistic(C=np.inf, solver="newton-cg", tol=1e-12), 3),
        *((lm.TweedieRegressor(power=p, alpha=0, **TIGHT), 0) for p in (0, 1, 1.5, 2)),
        (lm.TweedieRegressor(power=2, link="identity", alpha=0, **TIGHT), 0),
    ],
    ids=["two", "three", "normal", "poisson", "tweedie", "gamma", "gamma_identity"],
)
def test_on_one_hot_groups_each_query_gets_its_groups_mean(model, n_classes, intercept):
    groups = np.repeat(range(3), [20, 30, 50])
    X = np.eye(3)[groups][:, intercept:]
    y = np.random.default_rng(0).integers(n_classes or 5, size=100) * 1 + (not n_classes)
    if getattr(model, "link", None) == "identity" and not intercept:
        pytest.skip("scikit-learn starts it at a mean of zero")
    fit(model.set_params(fit_intercept=intercept), X, y)
    together = groups[[0, 20, 50], None] == groups
    for output in range(n_classes) or [None]:
        W = explain(model, X, y, X[[0, 20, 50]], output=output)
        np.testing.assert_allclose(W, together / together.sum(axis=1, keepdims=True), atol=1e-7)
        np.testing.assert_allclose(W.offset, 0, atol=1e-7)


def test_saga_without_slopes_stops_early_and_takes_its_rows_in_either_form():
    X, y, _, weights = classification(2, seed=5)
    model = logistic(1.0, C=0.05, solver="saga", random_state=0, class_weight={"calm": 2})
    fit(model, X, y, weights)
    assert not model.coef_.any()
    with quietly():
        dense, other = (explain(model, A, y, X, weights) for A in (X, sparse.csr_matrix(X)))
    np.testing.assert_allclose(other.error, dense.error, atol=1e-12)
    assert abs(dense.error).max() > 1e-6


def test_many_classes_solve_the_same_by_iteration(monkeypatch):
    X, y, X_new, _ = classification(3)
    model = logistic(tol=1e-10, solver="newton-cg").fit(X, y)
    expected = explain(model, X, y, X_new, output="rally").to_numpy()
    monkeypatch.setattr(_softmax, "MAX_DIRECT_SIZE", 2)
    np.testing.assert_allclose(explain(model, X, y, X_new, output="rally"), expected, atol=1e-9)
    with pytest.raises(ValueError, match=r"output= one of \['bust', 'calm', 'rally'\]"):
        DualExplainer(model).fit(X, y)


@pytest.mark.parametrize("scale", ["response", "link"])
@pytest.mark.parametrize(
    "model",
    [
        logistic(1.0, C=0.3, solver="liblinear", tol=1e-9, random_state=0),
        ensemble.GradientBoostingClassifier(init="zero", n_estimators=9),
    ],
    ids=["linear", "boosting"],
)
def test_two_classes_share_their_weights(model, scale):
    X, y, X_new, _ = classification()
    fit(model, X, y)
    first, second = (explain(model, X, y, X_new, output=c, scale=scale) for c in ("bust", "calm"))
    np.testing.assert_allclose(first, second, atol=1e-12)
    assert_reconstructs(first, (scale == "response") - second.prediction, 1e-6)
    np.testing.assert_array_equal(first.target, y == "bust")


def test_paths_start_at_the_base_rate_on_either_scale():
    X, y, X_new, _ = classification()
    model = logistic(**TIGHT).fit(X, y)
    p, rate = model.predict_proba(X_new)[:, 1], np.mean(y == "calm")
    for scale, column in (("response", "cumulative"), ("link", "probability")):
        W = explain(model, X, y, X_new, scale=scale)
        path = CumulativeContributions().transform(W).groupby("test_row")[column]
        np.testing.assert_allclose(path.last(), p, atol=1e-8)
        base = W.attribute({"early": (0, 49)}).base_values
        np.testing.assert_allclose(MEANS["logit"](base) if scale == "link" else base, rate)


def test_models_without_a_link_ignore_the_scale():
    X, y, X_new, _ = regression()
    for model in (lm.Ridge(), ensemble.GradientBoostingRegressor(loss="huber", n_estimators=3)):
        W = explain(model, X, y, X_new, scale="link")
        np.testing.assert_array_equal(W, explain(model, X, y, X_new))
        assert W.scale == "response"
    with pytest.raises(ValueError, match="'response' or 'link'; got 'log_odds'"):
        explain(lm.Ridge(), X, y, scale="log_odds")


def test_a_glm_on_a_rescaled_target():
    X, y, X_new, _ = regression()
    scaler = StandardScaler(with_mean=False)
    model = TransformedTargetRegressor(lm.GammaRegressor(**TIGHT), transformer=scaler)
    explainer = DualExplainer(model, scale="link").fit(X, np.exp(y))
    expected = explainer.predict(X_new)
    assert_reconstructs(explainer.explain(X_new), expected, 1e-6)
    joint = explainer.explain_joint(X_new, {"early": (0, 49)})
    np.testing.assert_allclose(joint.groupby("test_row")["contribution"].sum(), expected)


@pytest.mark.parametrize("model", [logistic(**TIGHT), ensemble.HistGradientBoostingClassifier()])
def test_the_heaviest_rows_are_not_the_misclassified_ones(model):
    """Fair's survey of affairs, whose labels are noisy: a quarter are misclassified."""
    data = pytest.importorskip("statsmodels.datasets.fair").load_pandas()
    X, y = data.exog, data.endog > 0
    is_query = np.arange(len(y)) % 40 == 0
    wrong = (model.fit(X[~is_query], y[~is_query]).predict(X) != y)[~is_query].to_numpy()
    W = explain(model, X[~is_query], y[~is_query], X[is_query])
    assert wrong.mean() > 0.15
    assert wrong[abs(W.to_numpy()).argsort()[:, -5:]].mean() < 0.4
    np.testing.assert_allclose(W @ np.ones(len(wrong)), 1)
    assert not W.offset.any()
