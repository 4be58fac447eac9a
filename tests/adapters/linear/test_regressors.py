"""Linear and kernel routes give the right weights, and not only weights that add up."""

import numpy as np
import pandas as pd
import pytest
from oracles import by_differences, by_refitting
from scipy import sparse
from sklearn import linear_model as lm
from sklearn.base import clone
from sklearn.cross_decomposition import PLSRegression
from sklearn.dummy import DummyRegressor
from sklearn.exceptions import ConvergenceWarning
from sklearn.gaussian_process import GaussianProcessRegressor, kernels
from sklearn.kernel_ridge import KernelRidge
from sklearn.neighbors import KNeighborsRegressor, RadiusNeighborsRegressor
from support import assert_reconstructs, explain, fit, quietly, regression, short

from skdual import DualExplainer
from skdual.exceptions import ReconstructionError, UnsupportedEstimatorError
from skdual.operators import _ridge


def cauchy_kernel(a, b):
    return 1 / (1 + ((a - b) ** 2).sum())


WEIGHTED = [
    lm.LinearRegression(),
    lm.LinearRegression(fit_intercept=False),
    lm.Ridge(3.0),
    lm.Ridge(3.0, fit_intercept=False),
    lm.Ridge(3.0, solver="svd"),
    lm.Ridge(3.0, solver="lsqr", tol=1e-12),
    lm.Ridge(3.0, solver="sparse_cg", tol=1e-12),
    lm.RidgeCV([3.0]),
    DummyRegressor(),
    KernelRidge(0.5, kernel=cauchy_kernel),
    *(
        KernelRidge(0.5, kernel=k)
        for k in ("linear", "rbf", "poly", "sigmoid", "laplacian", "cosine")
    ),
]
UNWEIGHTED = [
    GaussianProcessRegressor(
        kernels.RBF(3) + kernels.WhiteKernel(0.2), optimizer=None, normalize_y=True
    ),
    GaussianProcessRegressor(kernels.Matern(3), alpha=np.linspace(0.1, 1, 20), optimizer=None),
    KNeighborsRegressor(weights="distance"),
    KNeighborsRegressor(weights=lambda distance: np.exp(-distance)),
    RadiusNeighborsRegressor(11.0, weights="distance"),
]


@pytest.mark.parametrize("n_features", [4, 35], ids=["tall", "wide"])
@pytest.mark.parametrize("model", WEIGHTED + UNWEIGHTED, ids=short)
def test_weights_equal_refits_on_unit_outcomes(model, n_features):
    X, y, X_new, weights = regression(20, n_features)
    X[:, 1] = X[:, 0]
    weights[3] = 0
    weights = weights if model in WEIGHTED else None
    W = explain(fit(clone(model), X, y, weights), X, y, X_new, weights)
    np.testing.assert_allclose(W.to_numpy(), by_refitting(model, X, X_new, weights), atol=1e-8)
    assert not W.offset.any()


@pytest.mark.parametrize("solver", ["sag", "saga"])
def test_stochastic_ridge_has_the_weights_of_ridge(solver):
    X, y, X_new, _ = regression()
    W = explain(lm.Ridge(solver=solver).fit(X, y), X, y, X_new)
    assert not W.exact
    np.testing.assert_allclose(W.to_numpy(), by_refitting(lm.Ridge(), X, X_new), atol=1e-10)


@pytest.mark.parametrize("iterative", [False, True])
@pytest.mark.parametrize("n_features", [8, 60], ids=["tall", "wide"])
@pytest.mark.parametrize(
    "model", [lm.Ridge(0.5), lm.Ridge(0.5, fit_intercept=False), lm.LinearRegression()], ids=str
)
def test_sparse_rows(model, n_features, iterative, monkeypatch):
    if iterative:
        monkeypatch.setattr(_ridge, "MAX_DIRECT_SIZE", 2)
    X, y, X_new, weights = regression(30, n_features)
    X = X * (X > 0.3)
    X[:, 1] = X[:, 0]
    fitted = fit(clone(model), sparse.csr_matrix(X), y, weights)
    W = explain(fitted, sparse.csr_matrix(X), y, sparse.coo_matrix(X_new), weights)
    np.testing.assert_allclose(W.to_numpy(), by_refitting(model, X, X_new, weights), atol=1e-7)
    np.testing.assert_allclose(W @ np.eye(30)[:, :2], W.to_numpy()[:, :2], atol=1e-7)


TIGHT = {"tol": 1e-13, "max_iter": 100_000}
PIECEWISE = [
    lm.LinearRegression(positive=True),
    lm.Lasso(0.2, **TIGHT),
    lm.ElasticNet(0.3, l1_ratio=0.4, **TIGHT),
    lm.ElasticNet(0.1, positive=True, fit_intercept=False, **TIGHT),
    lm.LassoCV(alphas=[0.2], cv=2, **TIGHT),
    lm.ElasticNetCV(alphas=[0.2], l1_ratio=0.6, cv=2, **TIGHT),
    lm.LassoLars(0.2),
    lm.OrthogonalMatchingPursuit(n_nonzero_coefs=2),
    lm.QuantileRegressor(quantile=0.8, alpha=0),
    lm.QuantileRegressor(alpha=0.1),
    lm.TweedieRegressor(power=0, alpha=0.3, solver="newton-cholesky", tol=1e-12),
]


@pytest.mark.parametrize("model", PIECEWISE, ids=short)
def test_weights_are_the_derivative_in_y(model):
    X, y, X_new, weights = regression(30, 6)
    y = y + 4
    weights = None if isinstance(model, lm.LassoLars | lm.OrthogonalMatchingPursuit) else weights
    W = explain(fit(clone(model), X, y, weights), X, y, X_new, weights)

    def predict(outcomes):
        return fit(clone(model), X, outcomes, weights).predict(X_new)

    np.testing.assert_allclose(W.to_numpy(), by_differences(predict, y, 1e-3), atol=1e-6)
    assert_reconstructs(W, predict(y), 1e-8)


def frozen_twins():
    """Yield fitted models, beside a function giving their weights with the structure fixed."""

    def on_columns(columns, model, weights=None):
        return lambda X, X_new: by_refitting(model, columns(X), columns(X_new), weights)

    X, y, *_ = regression(30, 6)
    y[:2] += 15
    bayes = lm.BayesianRidge().fit(X, y)
    yield bayes, on_columns(np.asarray, lm.Ridge(bayes.lambda_ / bayes.alpha_))
    ard = lm.ARDRegression().fit(X, y)
    scales = (ard.coef_ != 0) / np.sqrt(ard.lambda_)
    yield ard, on_columns(lambda rows: rows * scales, lm.Ridge(1 / ard.alpha_))
    pls = PLSRegression(2).fit(X, y)
    yield pls, on_columns(pls.transform, lm.LinearRegression())
    huber = lm.HuberRegressor(alpha=0.5).fit(X, y)
    trust = np.minimum(1, 1.35 * huber.scale_ / abs(y - huber.predict(X)))
    yield huber, on_columns(np.asarray, lm.Ridge(0.5 * huber.scale_), trust)
    ransac = lm.RANSACRegressor(random_state=0).fit(X, y)
    yield (ransac, on_columns(np.asarray, lm.LinearRegression(), ransac.inlier_mask_ * 1.0))
    for model in (
        lm.LassoLarsCV(cv=3),
        lm.LassoLarsIC(),
        lm.OrthogonalMatchingPursuitCV(cv=3),
        lm.Ridge(positive=True, tol=1e-10),
    ):
        active = model.fit(X, y).coef_ != 0
        twin = lm.Ridge() if isinstance(model, lm.Ridge) else lm.LinearRegression()
        yield model, on_columns(lambda rows, active=active: rows[:, active], twin)


@pytest.mark.parametrize(("model", "oracle"), list(frozen_twins()), ids=lambda v: type(v).__name__)
def test_weights_with_the_learned_structure_frozen(model, oracle):
    X, y, X_new, _ = regression(30, 6)
    y[:2] += 15
    W = explain(model, X, y, X_new)
    np.testing.assert_allclose(W.to_numpy(), oracle(X, X_new), atol=1e-8)
    assert_reconstructs(W, model.predict(X_new), 1e-9 if W.exact else 1e-3)


@pytest.mark.parametrize("intercept", [True, False])
def test_self_weights_are_leverages_and_sum_to_the_rank(intercept):
    api = pytest.importorskip("statsmodels.api")
    X, y, *_ = regression()
    leverage = (
        api.OLS(y, api.add_constant(X) if intercept else X).fit().get_influence().hat_matrix_diag
    )
    doubled = np.column_stack([X, X[:, 0]])
    model = lm.LinearRegression(fit_intercept=intercept).fit(doubled, y)
    own = explain(model, doubled, y).to_numpy().diagonal()
    np.testing.assert_allclose(own, leverage, atol=1e-12)
    assert own.sum() == pytest.approx(4 + intercept)


def test_least_squares_follows_the_models_own_rank():
    X, y, X_new, _ = regression()
    X[:, 0] *= 1e7
    X_new[:, 0] *= 1e7
    model = lm.LinearRegression().fit(X, y)
    W = explain(model, X, y, X_new)
    assert W.exact
    assert_reconstructs(W, model.predict(X_new), 1e-7)


@pytest.mark.parametrize(
    "model",
    [
        lm.Ridge(alpha=np.array([0.1, 10, 1000])),
        lm.RidgeCV([0.1, 10, 1000], alpha_per_target=True),
        KernelRidge(alpha=[0.1, 1, 10], kernel="rbf"),
        lm.LinearRegression(),
        lm.Lasso(0.1, **TIGHT),
        lm.LassoLars(0.1),
        PLSRegression(2),
        GaussianProcessRegressor(alpha=0.1, normalize_y=True, optimizer=None),
        KNeighborsRegressor(),
    ],
    ids=lambda m: type(m).__name__,
)
def test_several_targets(model):
    X, y, X_new, noise = regression()
    Y = pd.DataFrame({"gdp": y, "noise": noise, "square": X[:, 0] ** 2})
    model.fit(X, Y)
    for position, name in enumerate(Y):
        W = explain(model, X, Y, X_new[:1], output=name)
        assert W.shape == (1, 80)
        assert_reconstructs(W, model.predict(X_new[:1])[:, position])
    with pytest.raises(ValueError, match=r"output= one of \['gdp', 'noise', 'square'\]"):
        DualExplainer(model).fit(X, Y)
    with pytest.raises(ValueError, match=r"output= one of \[0, 1, 2\]"):
        DualExplainer(model).fit(X, Y.to_numpy())


@pytest.mark.parametrize(
    "model", [lm.LinearRegression(), lm.Ridge(1e-10), KernelRidge(1e-10, kernel="rbf")], ids=str
)
def test_an_interpolating_model_does_not_hide_a_subset(model):
    X, y, *_ = regression(20, 40)
    with pytest.raises(ReconstructionError):
        DualExplainer(model.fit(X, y)).fit(X[:15], y[:15])


@pytest.mark.parametrize(("scale", "level"), [(1, 1000), (1e-8, 0), (1e8, 0), (1, 1e7)])
@pytest.mark.parametrize(
    "model", [lm.Ridge(), KernelRidge(kernel="rbf"), lm.LinearRegression()], ids=str
)
def test_the_units_of_y_neither_fail_nor_hide_a_fault(model, scale, level):
    X, y, X_new, _ = regression()
    y = scale * y + level
    assert explain(model.fit(X, y), X, y, X_new).exact
    y[5] += 0.01 * scale
    with pytest.raises(ReconstructionError):
        DualExplainer(model).fit(X, y)


def test_float32_is_exact_until_a_huge_mean_drowns_it():
    X, y, X_new, _ = (np.float32(part) for part in regression(2000))
    assert explain(lm.Ridge().fit(X, y), X, y, X_new).exact
    with pytest.warns(UserWarning, match="Centre y"):
        DualExplainer(lm.Ridge().fit(X, y + 1e5)).fit(X, y + 1e5)


def test_a_lasso_missing_few_rows_is_refused_though_it_is_within_one_percent():
    X, y, X_new, _ = regression(20_000)
    model, part = lm.Lasso(0.05).fit(X, y), lm.Lasso(0.05).fit(X[:16_000], y[:16_000])
    assert np.std(model.predict(X_new) - part.predict(X_new)) < 0.01 * model.predict(X).std()
    with pytest.raises(ReconstructionError):
        DualExplainer(model).fit(X[:16_000], y[:16_000])


def test_a_solver_stopped_by_max_iter_needs_consent():
    X, y, X_new, _ = regression()
    X[:, 1] = X[:, 0] + 0.3 * X[:, 1]
    model = fit(lm.Lasso(1e-3, max_iter=2), X, y)
    with pytest.raises(UnsupportedEstimatorError, match=r"max_iter.*approximate=True"):
        DualExplainer(model).fit(X, y)
    with pytest.warns(ConvergenceWarning, match="max_iter"):
        W = explain(model, X, y, X_new, approximate=True)
    assert abs(W.error).max() > 0.01
    assert_reconstructs(W, model.predict(X_new) - W.error)
    with quietly(), pytest.raises(ReconstructionError):
        DualExplainer(model, approximate=True).fit(X[1:], y[1:])


@pytest.mark.parametrize("n_features", [4, 120], ids=["tall", "wide"])
@pytest.mark.parametrize(
    "model",
    [lm.Ridge(2.0), lm.LinearRegression(), lm.Ridge(fit_intercept=False), lm.Lasso(0.1, **TIGHT)],
    ids=short,
)
def test_weights_are_dot_products_of_embeddings(model, n_features):
    X, y, X_new, weights = regression(80, n_features)
    explainer = DualExplainer(fit(clone(model), X, y, weights)).fit(X, y, weights)
    product = explainer.embed(X_new) @ explainer.embed(X).T
    np.testing.assert_allclose(product * weights, explainer.explain(X_new).to_numpy(), atol=1e-10)


def test_the_least_squares_embedding_is_white_and_labelled(monthly):
    X, y, _ = monthly
    embedding = DualExplainer(lm.LinearRegression()).fit(X, y).embed(X)
    pd.testing.assert_index_equal(embedding.index, X.index)
    np.testing.assert_allclose(embedding.T @ embedding, np.eye(5), atol=1e-12)
    with pytest.raises(UnsupportedEstimatorError, match="linear model"):
        DualExplainer(KernelRidge()).fit(X, y).embed(X)


def test_tied_rows_share_the_weight_in_a_quantile_regression():
    X, y = np.repeat([[0.0], [1.0]], 5, axis=0), np.array([0, 1, 1, 1, 9, 0, 3, 3, 7, 9.0])
    W = explain(lm.QuantileRegressor(alpha=0).fit(X, y), X, y, [[0.0], [1.0]])
    np.testing.assert_allclose(W, [(y == 1) / 3, (y == 3) / 2], atol=1e-12)
    assert W.exact


def test_a_quantile_regression_refuses_a_row_on_the_wrong_side():
    X, y, *_ = regression()
    model = lm.QuantileRegressor(alpha=0).fit(X, y)
    with pytest.raises(ReconstructionError):
        DualExplainer(model).fit(X, y + 9 * (y < model.predict(X) - 0.5))


def test_an_outlier_does_not_move_a_quantile_regressions_weights():
    X, y, X_new, _ = regression(300)
    plain = explain(lm.QuantileRegressor(alpha=0), X, y, X_new)
    y[y.argmax()] = 99999999
    np.testing.assert_allclose(
        explain(lm.QuantileRegressor(alpha=0), X, y, X_new), plain, atol=1e-9
    )


def test_outcomes_below_the_quantile_solvers_tolerance_are_named():
    X, y, _, _ = regression(12)
    y = 1e-9 * (y - y.mean())
    model = lm.QuantileRegressor(quantile=0.9).fit(X, y)
    assert model.intercept_ == 0
    with pytest.raises(UnsupportedEstimatorError, match="smaller units"):
        DualExplainer(model).fit(X, y)
