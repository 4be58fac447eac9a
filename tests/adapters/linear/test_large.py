"""The solvers of large systems, brought down to small ones and compared with dense algebra."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import sparse
from sklearn.ensemble import BaggingRegressor
from sklearn.linear_model import LinearRegression, Ridge
from sklearn.preprocessing import OneHotEncoder
from support import classification, explain, fit, logistic, quietly, regression, traced

from skdual import DualExplainer
from skdual.operators import _iteration, _ridge, _softmax
from skdual.operators._centred import CentredDesign
from skdual.operators._solvers import Deflated


@pytest.mark.parametrize("way", ["blocks", "diagonal", "factored_later"])
@given(
    seed=st.integers(0, 10**6),
    l1_ratio=st.sampled_from([0.0, 0.5]),
    intercept=st.booleans(),
    is_sparse=st.booleans(),
    scale=st.sampled_from(["response", "link"]),
)
def test_iteration_over_classes_gives_the_direct_solution(
    way, seed, l1_ratio, intercept, is_sparse, scale
):
    X, y, X_new, weights = classification(3, seed=seed)
    X = sparse.csr_matrix(X * (X > -0.5)) if is_sparse else X
    options = {"solver": "saga", "random_state": 0} if l1_ratio else {}
    model = fit(logistic(l1_ratio, fit_intercept=intercept, **options), X, y, weights)

    def weigh():
        with quietly():
            W = explain(model, X, y, X_new, weights, output="rally", scale=scale, approximate=True)
        return np.column_stack([W.to_numpy(), W.offset, W @ np.eye(len(y), 3)])

    expected = weigh()
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(_softmax, "MAX_DIRECT_SIZE", 0)
        if way == "factored_later":
            patch.setattr(_softmax, "_WORK_OF_A_SOLVE", 2)
        else:
            patch.setattr(_softmax, "_MAX_FACTORED_SIZE", 0)
        if way == "diagonal":
            patch.setattr(_softmax, "_MAX_BLOCK_ENTRIES", 0)
        np.testing.assert_allclose(weigh(), expected, atol=1e-9)


def test_many_queries_are_factored_for_and_a_few_are_not():
    rng = np.random.default_rng(0)
    design, slopes = np.c_[np.ones(400), rng.normal(size=(400, 109))], rng.random((400, 12))
    coef_map = _softmax.SoftmaxMap(design, 1.0, slopes, np.ones(400), np.ones((110, 12), bool))
    features = rng.normal(size=(200, coef_map.shape[0]))
    few = coef_map.backward(features[:2])
    assert coef_map.solver is None
    np.testing.assert_allclose(coef_map.backward(features)[:2], few, atol=1e-9)
    assert coef_map.solver is not None


@pytest.mark.parametrize("way", ["pivoted", "deflated", "pivoted_after_all", "least_norm"])
@given(seed=st.integers(0, 10**6), weighted=st.booleans(), intercept=st.booleans())
def test_one_hot_least_squares_is_the_pseudo_inverse(way, seed, weighted, intercept):
    rng = np.random.default_rng(seed)
    levels = (rng.random((126, 3)) ** 2 * [25, 9, 3]).astype(int)
    levels[-1, 0] = 99  # a level that training never saw, and so an empty column
    rows = sparse.hstack([OneHotEncoder().fit_transform(levels), rng.normal(size=(126, 1))], "csr")
    X, X_new, y = rows[:120], rows[120:], rng.normal(size=120)
    weights = rng.uniform(0.5, 2, 120) if weighted else np.ones(120)
    model = LinearRegression(fit_intercept=intercept).fit(X, y, weights)
    with pytest.MonkeyPatch.context() as patch, quietly():
        patch.setattr(_ridge, "MAX_DIRECT_SIZE", 45 if way == "pivoted" else 2)
        if way in ("pivoted_after_all", "least_norm"):
            patch.setattr(_iteration, "_NULL_TRIALS", (1,))
        if way != "pivoted_after_all":
            patch.setattr(_iteration, "_MAX_PIVOTED_SIZE", 0)
        W = explain(model, X, y, X_new, weights)
    solver = W.internals.terms.weights.map.solver
    assert isinstance(getattr(solver, "_pseudo_inverse", solver), Deflated) == (way != "least_norm")
    shares, root = intercept * weights / weights.sum(), np.sqrt(weights)
    mean = shares @ X
    inverse = np.linalg.pinv((X.toarray() - mean) * root[:, None], 1e-10) * root
    np.testing.assert_allclose(W, shares + (X_new.toarray() - mean) @ inverse, atol=1e-8)


@pytest.mark.parametrize("separation", [1e-3, 1e-5, 1e-6])
def test_nearly_collinear_columns_keep_their_direction(separation):
    rng = np.random.default_rng(0)
    z, other = rng.normal(size=(2, 200))
    design = np.c_[np.ones(200), np.eye(8)[np.arange(200) % 8], z, z + separation * other]
    solver = _iteration.Iterative(CentredDesign(sparse.csr_array(design), None), 0.0)
    centred = design[:, 1:] - design[:, 1:].mean(axis=0)
    hat = centred @ solver.solve(centred[:3].T)
    np.testing.assert_allclose(hat, centred @ np.linalg.pinv(centred, 1e-10)[:, :3], atol=1e-5)


def test_the_members_of_an_ensemble_share_one_design():
    X, y, _, _ = regression(2000, 40)
    model = BaggingRegressor(Ridge(), 20, random_state=0).fit(X, y)
    DualExplainer(model).fit(X, y)  # imports
    assert traced(lambda: DualExplainer(model).fit(X, y))[1] < 5 * X.nbytes


def test_designs_that_only_begin_alike_are_not_shared():
    X, y, X_new, _ = regression()
    other, model = np.vstack([X[:1], X[:0:-1]]), Ridge(fit_intercept=False)
    first = explain(model, X, y, X_new)
    second = explain(model, other, y, X_new)
    np.testing.assert_allclose(second.to_numpy()[:, :0:-1], first.to_numpy()[:, 1:])
