"""Kernel ridge and support vector machines."""

import numpy as np
import pytest
from oracles import by_differences
from sklearn.base import clone
from sklearn.kernel_ridge import KernelRidge
from sklearn.metrics.pairwise import rbf_kernel
from sklearn.svm import SVC, SVR
from support import assert_reconstructs, classification, explain, fit, regression

from skdual import DualExplainer
from skdual.exceptions import UnsupportedEstimatorError


def test_precomputed_and_chi2_kernels():
    X, y, X_new, _ = regression(30)
    K, K_new = rbf_kernel(X), rbf_kernel(X_new, X)
    W = explain(KernelRidge(kernel="precomputed").fit(K, y), K, y, K_new)
    np.testing.assert_allclose(W.to_numpy(), K_new @ np.linalg.inv(K + np.eye(30)), atol=1e-12)
    model = KernelRidge(kernel="chi2", gamma=1.0).fit(abs(X), y)
    assert_reconstructs(explain(model, abs(X), y, abs(X_new)), model.predict(abs(X_new)))


def test_singular_kernel_is_refused():
    X, y, *_ = regression()
    with pytest.raises(UnsupportedEstimatorError, match="alpha=0"):
        DualExplainer(fit(KernelRidge(alpha=0), X, y)).fit(X, y)


@pytest.mark.parametrize("kernel", ["rbf", "linear"])
def test_svr_weights_are_the_derivative_in_y(kernel):
    X, y, X_new, weights = regression(30)
    weights[[2, 9]] = 0
    model = SVR(kernel=kernel, tol=1e-10)
    W = explain(fit(clone(model), X, y, weights), X, y, X_new, weights)
    derivative = by_differences(lambda z: fit(clone(model), X, z, weights).predict(X_new), y, 1e-3)
    np.testing.assert_allclose(W.to_numpy(), derivative, atol=2e-3)
    assert abs(W.error).max() < 1e-5


@pytest.mark.parametrize("dtype", [bool, np.int8, np.uint8])
def test_kernels_on_small_integer_types(dtype):
    X, y, *_ = regression(200, 12)
    X = (40 * X.clip(0, 3)).astype(dtype)
    model = KernelRidge(kernel="rbf").fit(X, y)
    assert_reconstructs(explain(model, X, y, X[:5]), model.predict(X[:5]))


def test_svc_weights_sit_on_the_right_rows_despite_zero_weights():
    X, y, X_new, weights = classification()
    weights[:15] = 0
    model = SVC(gamma=0.3).fit(X, y, sample_weight=weights)
    expected = np.zeros((6, len(X)))
    for vector, coefficient in zip(model.support_vectors_, model.dual_coef_[0], strict=True):
        row = np.flatnonzero((vector == X).all(axis=1))
        expected[:, row] = abs(coefficient) * rbf_kernel(X_new, [vector], gamma=0.3)
    W = explain(model, X, y, X_new, weights)
    np.testing.assert_allclose(W.to_numpy(), expected, atol=1e-12)
    assert_reconstructs(W, model.decision_function(X_new))
    X, y, *_ = classification(3)
    with pytest.raises(UnsupportedEstimatorError, match="3 classes"):
        DualExplainer(SVC(), output="calm").fit(X, y)
