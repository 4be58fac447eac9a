"""Adapters that users register, and subclasses."""

import importlib
import pickle
from dataclasses import replace

import numpy as np
import pytest
from sklearn.base import BaseEstimator, RegressorMixin
from sklearn.linear_model import BayesianRidge, MultiTaskLasso, Ridge
from sklearn.metrics.pairwise import rbf_kernel
from sklearn.model_selection import GridSearchCV
from sklearn.pipeline import Pipeline, make_pipeline
from sklearn.preprocessing import StandardScaler
from support import assert_reconstructs, explain

from skdual import DualExplainer, register_adapter, supported_estimators
from skdual.adapters import Route, _registry, build_route
from skdual.adapters._linear import bayes_pls
from skdual.exceptions import ReconstructionError, UnsupportedEstimatorError


class KernelSmoother(RegressorMixin, BaseEstimator):
    def __init__(self, gamma=1.0):
        self.gamma = gamma

    def fit(self, X, y):
        self.X_, self.y_ = np.array(X), np.array(y)
        return self

    def predict(self, X):
        return (
            np.array([np.average(self.y_, weights=k) for k in rbf_kernel(X, self.X_, self.gamma)])
            + 1
        )


@register_adapter(KernelSmoother)
def kernel_smoother(model, data):
    """Normalised kernel similarities."""

    def weights(X):
        kernel = rbf_kernel(X, data.X, gamma=model.gamma)
        return kernel / kernel.sum(axis=1, keepdims=True)

    return Route("kernel_smoother", weights, offset=lambda X: np.ones(len(X)))


def test_a_third_party_adapter_works_in_pipelines_and_pickles(monthly):
    X, y, X_new = monthly
    explainer = DualExplainer(make_pipeline(StandardScaler(), KernelSmoother(0.3))).fit(X, y)
    W = pickle.loads(pickle.dumps(explainer)).explain(X_new)
    assert (W.route, W.exact) == ("kernel_smoother", True)
    assert_reconstructs(W, explainer.predict(X_new))
    listed = supported_estimators().set_index("estimator").loc["KernelSmoother"]
    assert listed["weights"] == "Normalised kernel similarities."
    with pytest.raises(ReconstructionError):
        DualExplainer(explainer.estimator_).fit(X, y.to_numpy()[::-1])


class LoggedRidge(Ridge):
    def fit(self, X, y):
        return super().fit(X, y)


class ShrunkRidge(Ridge):
    def fit(self, X, y):
        return super().fit(X, 0.99 * y)


def test_subclasses(monthly):
    X, y, X_new = monthly
    assert explain(LoggedRidge(), X, y, X_new).exact
    with pytest.raises(UnsupportedEstimatorError, match="ShrunkRidge overrides the fit of Ridge"):
        DualExplainer(ShrunkRidge()).fit(X, y)
    with pytest.raises(UnsupportedEstimatorError, match=r"overrides the fit of (Lasso|ElasticNet)"):
        DualExplainer(MultiTaskLasso(0.01), output=0).fit(X, np.column_stack([y, y]))


class Floored(RegressorMixin, BaseEstimator):
    def __init__(self, floor=None):
        self.floor = floor

    def fit(self, X, y):
        self.inner_ = Ridge().fit(X, y)
        return self

    def predict(self, X):
        return self.inner_.predict(X).clip(self.floor)


def test_a_wrapper_answers_for_its_own_predictions(monthly):
    register_adapter(Floored)(lambda model, data: build_route(model.inner_, data))
    assert explain(Floored(-99), *monthly).exact
    with pytest.raises(ReconstructionError):
        explain(Floored(3), *monthly)


@pytest.fixture
def registry(monkeypatch):
    monkeypatch.setattr(_registry, "_entries", dict(_registry._entries))


def in_a_search(model):
    return GridSearchCV(make_pipeline(StandardScaler(), model), {}, cv=2)


@pytest.mark.parametrize("name", ["Pipeline", "FrozenEstimator", "GridSearchCV", "RFE"])
@pytest.mark.parametrize("wrap", [lambda model: model, in_a_search], ids=["alone", "nested"])
def test_a_namesake_of_a_wrapper_is_not_taken_for_it(monthly, name, wrap):
    namesake = type(name, (KernelSmoother,), {})
    assert explain(wrap(namesake()), *monthly).route == "kernel_smoother"


class Halved(Pipeline):
    def predict(self, X):
        return super().predict(X) / 2


@pytest.mark.parametrize("wrap", [lambda model: model, in_a_search], ids=["alone", "nested"])
def test_a_registered_subclass_of_pipeline_is_met_at_any_depth(registry, monthly, wrap):
    @register_adapter(Halved)
    def halved(model, data):
        inner = build_route(Pipeline(model.steps), data)
        return inner.with_weights(lambda X: inner.evaluate(X).scaled(0.5))

    W = explain(wrap(Halved([("ridge", Ridge())])), *monthly)
    whole = explain(wrap(Ridge()), *monthly)
    np.testing.assert_allclose(W.to_numpy(), whole.to_numpy() / 2, atol=1e-12)


@pytest.mark.parametrize("cls", ["sklearn.BayesianRidge", BayesianRidge])
def test_a_users_adapter_replaces_ours(registry, monthly, cls):
    @register_adapter(cls, route="mine")
    def mine(model, data):
        ridge = Ridge(model.lambda_ / model.alpha_).fit(data.X, data.y)
        return replace(build_route(ridge, data), name="mine")

    importlib.reload(bayes_pls)  # as when ours load after it
    assert explain(BayesianRidge(), *monthly).route == "mine"
    listed = supported_estimators().query("estimator == 'BayesianRidge'")
    assert listed["route"].tolist() == ["mine"]


def test_a_wrapper_may_predict_through_its_inner_route(registry, monthly):
    @register_adapter(Floored)
    def unfloored(model, data):
        inner = build_route(model.inner_, data)
        return replace(inner, predict=lambda X: inner.predict(X))

    X, y, X_new = monthly
    W = explain(make_pipeline("passthrough", Floored(3)), X, y, X_new)
    assert_reconstructs(W, Ridge().fit(X, y).predict(X_new))
