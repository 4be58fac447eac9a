"""Every weight's split against Shapley's own sum over all coalitions."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from oracles import expected_leaf, shapley_values
from sklearn import ensemble, linear_model, svm
from sklearn.compose import TransformedTargetRegressor
from sklearn.gaussian_process import GaussianProcessRegressor, kernels
from sklearn.kernel_ridge import KernelRidge
from sklearn.preprocessing import MinMaxScaler, StandardScaler
from support import SKLEARN, classification, fit, parts_by_row, regression

from skdual import DualExplainer
from skdual._shapley.formula import Switches, product_values

SEEDS = st.integers(0, 10**6)


@given(seed=SEEDS, n_factors=st.integers(1, 7))
def test_the_formula_on_any_factors_and_on_switches(seed, n_factors):
    rng = np.random.default_rng(seed)
    start = rng.choice([0, 1, 1e-9, *rng.random(5)], n_factors)
    for end in (rng.random(n_factors), rng.integers(0, 2, n_factors) * 1.0):
        expected = shapley_values(lambda known: np.where(known, end, start).prod(), n_factors)  # noqa: B023
        np.testing.assert_allclose(product_values(start, end), expected[:-1], atol=1e-14)
    values = Switches(np.r_[start, 1][None]).values(np.r_[end, 1][:, None] > 0)
    np.testing.assert_allclose(values[0, :-1, 0], expected[:-1], atol=1e-13)


@pytest.mark.parametrize("gamma", [1 / 400, 0.02, 0.3])
def test_fewer_points_on_many_factors_still_reach_rounding(gamma):
    start, end = np.exp(-gamma * np.random.default_rng(0).normal(size=(2, 400)) ** 2)
    points, weights = np.polynomial.legendre.leggauss(200)
    factors = start + (points[:, None] + 1) / 2 * (end - start)
    exact = (end - start) * (weights / 2 @ (factors.prod(axis=1, keepdims=True) / factors))
    np.testing.assert_allclose(product_values(start, end), exact, rtol=1e-9)


def leaf_weights(tree, X, counts, outcomes):
    """Return each node's weighted mean of these columns of outcomes."""
    inside = (tree.apply(X.astype(np.float32)) == np.arange(tree.node_count)[:, None]) * counts
    return inside @ outcomes / np.maximum(inside.sum(axis=1, keepdims=True), 1e-300)


def split_of_trees(trees, values, x):
    def value(known):
        return sum(expected_leaf(t, x, known, v) for t, v in zip(trees, values, strict=True))

    return shapley_values(value, len(x))


@given(seed=SEEDS, depth=st.sampled_from([1, 3, None]), has_gaps=st.booleans())
def test_forests(seed, depth, has_gaps):
    X, y, X_new, _ = regression(30, seed=seed)
    if has_gaps and SKLEARN >= (1, 8):
        X[::5, 0] = X_new[0, :2] = np.nan
    model = ensemble.RandomForestRegressor(3, max_depth=depth, random_state=seed).fit(X, y)
    trees = [member.tree_ for member in model.estimators_]
    counts = [np.bincount(drawn, minlength=30) for drawn in model.estimators_samples_]
    values = [leaf_weights(t, X, c, np.eye(30)) / 3 for t, c in zip(trees, counts, strict=True)]
    expected = np.array([split_of_trees(trees, values, x) for x in X_new[:2]])
    explainer = DualExplainer(model).fit(X, y)
    np.testing.assert_allclose(parts_by_row(explainer, X_new[:2], 30), expected, atol=1e-13)
    # Many queries look their values up in tables, and few work them out.
    for queries in (X_new[:2], np.tile(X_new[:2], (40, 1))):
        values = explainer.explain_features(queries).values[:2]
        np.testing.assert_allclose(values, expected[:, :-1] @ y, atol=1e-12)


@given(seed=SEEDS, n_rows=st.sampled_from([30, 600]), n_queries=st.sampled_from([2, 50]))
def test_boosting_by_episode(seed, n_rows, n_queries):
    n_groups = n_rows // 20  # many are boosted on cells of rows, and few on the rows
    X, y, X_new, weights = regression(n_rows, seed=seed)
    model = ensemble.GradientBoostingRegressor(n_estimators=5, learning_rate=0.4, random_state=0)
    trees = [member.tree_ for member in fit(model, X, y, weights).estimators_[:, 0]]
    episodes = np.arange(n_rows) % n_groups
    outcomes = (y - y.mean())[:, None] * (episodes[:, None] == np.arange(n_groups))
    start, values = np.average(outcomes, 0, weights), []
    residuals = outcomes - start
    for tree in trees:
        values.append(0.4 * leaf_weights(tree, X, weights, residuals))
        residuals = residuals - values[-1][tree.apply(X.astype(np.float32))]
    expected = split_of_trees(trees, values, X_new[0])
    expected[-1] += start
    queries = np.resize(X_new, (n_queries, 4))
    table = DualExplainer(model).fit(X, y, weights).explain_joint(queries, episodes)
    cells = table["contribution"].to_numpy().reshape(n_queries, 5, -1)[0]
    np.testing.assert_allclose(cells[:, :-1], expected, atol=1e-12)
    np.testing.assert_allclose(cells[:, -1], [0, 0, 0, 0, y.mean()], atol=1e-12)


def process(kernel, **params):
    return GaussianProcessRegressor(kernel, alpha=0.1, optimizer=None, **params)


RBF = KernelRidge(kernel="rbf", gamma=0.3)
AGAINST_THE_MEAN_ROW = {
    "rbf": RBF,
    "laplacian": KernelRidge(kernel="laplacian"),
    "narrow": KernelRidge(kernel="rbf", gamma=300),
    "linear_kernel": KernelRidge(),
    "svr": svm.SVR(C=3),
    "linear_svr": svm.SVR(kernel="linear"),
    "svc": svm.SVC(),
    "process": process(2 * kernels.RBF([1, 2, 3, 0.5]) + kernels.WhiteKernel(), normalize_y=True),
    "sum_of_kernels": process(kernels.RBF() * kernels.RBF(3) + kernels.DotProduct() + 1.5),
    "ridge": linear_model.Ridge(),
    "scaled_target": TransformedTargetRegressor(RBF, transformer=StandardScaler()),
    "shifted_target": TransformedTargetRegressor(RBF, transformer=MinMaxScaler()),
    "voting": ensemble.VotingRegressor([("a", RBF), ("b", linear_model.Ridge())], weights=[1, 3]),
    "stacking": ensemble.StackingRegressor([("a", RBF), ("b", svm.SVR())], passthrough=True),
    "bagging": ensemble.BaggingRegressor(RBF, 3, max_features=0.5, random_state=0),
}


@pytest.mark.parametrize("name", AGAINST_THE_MEAN_ROW)
def test_kernels_and_their_ensembles(name):
    X, y, X_new, _ = classification(n_rows=40) if name == "svc" else regression(40)
    model = fit(AGAINST_THE_MEAN_ROW[name], X, y)
    explainer = DualExplainer(model).fit(X, y)
    predict = getattr(model, "decision_function", model.predict)

    def split(function):
        def one(x):
            return shapley_values(lambda known: function(np.where(known, x, X.mean(0))[None])[0], 4)

        return np.array([one(x) for x in X_new[:2]])

    attribution = explainer.explain_features(X_new[:2])
    values = np.column_stack([attribution.values, attribution.base_values])
    np.testing.assert_allclose(values, split(predict), atol=1e-11)
    expected = split(lambda rows: explainer.explain(rows).to_numpy())
    np.testing.assert_allclose(parts_by_row(explainer, X_new[:2], 40), expected, atol=1e-11)
