"""Many queries of a kernel model, whose kernel is never whole."""

import pickle

import numpy as np
import pytest
from scipy import sparse
from sklearn.base import clone, is_classifier
from sklearn.decomposition import NMF
from sklearn.gaussian_process import GaussianProcessRegressor
from sklearn.gaussian_process.kernels import PairwiseKernel
from sklearn.kernel_ridge import KernelRidge
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import FunctionTransformer, StandardScaler
from sklearn.svm import SVC, SVR
from support import explain, fit, quietly, regression, short, traced

from skdual import DualExplainer
from skdual.adapters import _output
from skdual.operators import _base, _kernel

MODELS = [
    KernelRidge(kernel="rbf"),
    make_pipeline(StandardScaler(), KernelRidge(kernel="poly")),
    GaussianProcessRegressor(alpha=0.5, normalize_y=True, optimizer=None),
    SVR(),
    SVC(),
]


def use_small_blocks(monkeypatch):
    for module in (_kernel, _output):
        monkeypatch.setattr(module, "KERNEL_ENTRIES", 2**12)
    monkeypatch.setattr(_base, "_BLOCK_ENTRIES", 2**12)


def fitted(model, n_rows, n_queries):
    X, y, _, _ = regression(n_rows)
    y = y > 5 if is_classifier(model) else y
    explainer = DualExplainer(clone(model).fit(X, y)).fit(X, y)
    return explainer, np.random.default_rng(1).normal(size=(n_queries, 4))


@pytest.mark.parametrize("model", MODELS, ids=short)
def test_blocks_give_what_one_piece_does(model, monkeypatch):
    explainer, queries = fitted(model, 80, 600)
    whole = explainer.explain(queries)
    use_small_blocks(monkeypatch)
    W = explainer.explain(queries)
    queries[:] = 0  # W must not read the user's array again
    W, entries = pickle.loads(pickle.dumps(W)), whole.to_numpy()
    Z, L = np.random.default_rng(2).normal(size=(80, 5)), np.linspace(-1, 1, 600)
    for ours, expected in [
        (W.to_numpy(), entries),
        (W.prediction, whole.prediction),
        (W.offset, whole.offset),
        (W @ Z, entries @ Z),
        (W[:2] @ sparse.csr_array(Z), entries[:2] @ Z),
        ((L @ W).to_numpy()[0], L @ entries),
        (W[:0].to_numpy(), entries[:0]),
    ]:
        np.testing.assert_allclose(ours, expected, atol=1e-9)


@pytest.mark.parametrize("model", MODELS, ids=short)
def test_the_kernel_is_never_held(model, monkeypatch):
    explainer, queries = fitted(model, 400, 6000)
    use_small_blocks(monkeypatch)
    assert traced(lambda: explainer.explain(queries))[2] < 8 * 400 * 6000 / 5


@pytest.mark.parametrize(
    "step",
    [
        FunctionTransformer(lambda X: np.diff(X, axis=0, prepend=0)),
        NMF(2, solver="mu", init="nndsvda", random_state=0),
    ],
    ids=["changes", "iterative"],
)
def test_a_step_that_reads_across_rows_gets_all_queries_at_once(step, monkeypatch):
    use_small_blocks(monkeypatch)
    X, y, _, _ = regression()
    X, queries = abs(X), abs(regression(600, seed=1)[0])
    model = fit(make_pipeline(step, KernelRidge(kernel="rbf")), X, y)
    with quietly():
        np.testing.assert_allclose(explain(model, X, y, queries) @ y, model.predict(queries))


def test_a_users_kernel_is_not_asked_again(monkeypatch):
    use_small_blocks(monkeypatch)
    X, y, _, _ = regression(20)
    queries, rate = regression(300, seed=1)[0], [1.0]
    own = PairwiseKernel(metric=lambda a, b, gamma: np.exp(-rate[0] * ((a - b) ** 2).sum()))
    model = GaussianProcessRegressor(1.0 * own, alpha=0.5, optimizer=None).fit(X, y)
    W, expected = explain(model, X, y, queries), model.predict(queries)
    rate[0] = 9.0
    np.testing.assert_allclose(pickle.loads(pickle.dumps(W)).to_numpy() @ y, expected)
