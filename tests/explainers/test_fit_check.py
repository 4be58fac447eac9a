"""When ``fit`` may do without the whole model's ``predict``, and when it may not."""

import sys
from functools import wraps

import numpy as np
import pytest
from sklearn.base import BaseEstimator
from sklearn.ensemble import RandomForestRegressor
from sklearn.linear_model import Ridge
from sklearn.pipeline import Pipeline, make_pipeline
from sklearn.preprocessing import FunctionTransformer, StandardScaler
from sklearn.tree import DecisionTreeRegressor
from support import regression

from skdual import DualExplainer, register_adapter
from skdual.adapters import build_route
from skdual.exceptions import ReconstructionError, UnsupportedEstimatorError

X, y, X_NEW, _ = regression()


def forest(cls=RandomForestRegressor):
    return cls(5, random_state=0).fit(X, y)


def pipeline(cls=Pipeline, final=Ridge):
    return cls([("scale", StandardScaler()), ("model", final())]).fit(X, y)


def clipping(cls):
    return type("Clipping", (cls,), {"predict": lambda self, X: cls.predict(self, X).clip(max=5)})


def patched(model):
    own = model.predict
    model.predict = lambda X: own(X).clip(max=5)
    return model


@pytest.mark.parametrize("model", [forest(), pipeline()], ids=["forest", "pipeline"])
def test_a_plain_model_is_asked_for_the_queries_alone(model):
    calls = []

    def watch(frame, event, _):
        if (event, frame.f_code.co_name) == ("call", "predict") and frame.f_locals["self"] is model:
            calls.append(len(frame.f_locals["X"]))

    sys.setprofile(watch)  # a patched predict would no longer be plain
    try:
        DualExplainer(model).fit(X, y).explain(X_NEW)
    finally:
        sys.setprofile(None)
    assert calls == [len(X_NEW)]


@pytest.mark.parametrize(
    ("make", "cls"),
    [(forest, RandomForestRegressor), (forest, DecisionTreeRegressor), (pipeline, Pipeline)],
)
def test_a_predict_that_is_patched_on_its_class_is_refused_by_fit(make, cls, monkeypatch):
    model, own = make(), cls.predict
    monkeypatch.setattr(cls, "predict", wraps(own)(lambda *a, **k: own(*a, **k).clip(max=5)))
    with pytest.raises(UnsupportedEstimatorError, match="may alter the result"):
        DualExplainer(model).fit(X, y)


@pytest.mark.parametrize(
    "make",
    [
        lambda: forest(clipping(RandomForestRegressor)),
        lambda: patched(forest()),
        lambda: pipeline(clipping(Pipeline)),
        lambda: pipeline(final=clipping(Ridge)),
        lambda: patched(pipeline()),
        lambda: make_pipeline(StandardScaler(), patched(RandomForestRegressor(5))).fit(X, y),
        lambda: Pipeline([("inner", pipeline(clipping(Pipeline)))]),
    ],
)
def test_an_altered_predict_is_still_refused_by_fit(make):
    with pytest.raises(UnsupportedEstimatorError, match="may alter the result"):
        DualExplainer(make()).fit(X, y)


def test_an_adapter_that_passes_a_route_on_answers_for_its_own_predict():
    class Shifted(BaseEstimator):
        inner = forest()

        def predict(self, X):
            return self.inner.predict(X) + 1

    register_adapter(Shifted)(lambda model, data: build_route(model.inner, data))
    with pytest.raises(ReconstructionError, match="miss its fitted values"):
        DualExplainer(Shifted()).fit(X, y)


@pytest.mark.parametrize("make", [forest, pipeline])
def test_a_refit_after_fit_is_noticed(make):
    explainer = DualExplainer(model := make()).fit(X, y)
    model.fit(X, np.roll(y, 1))
    with pytest.raises(ReconstructionError, match="has changed"):
        explainer.explain(X_NEW)


def test_predictions_that_depend_on_their_batch_are_no_change_of_model():
    centring = FunctionTransformer(lambda X: X - X.mean(axis=0))
    explainer = DualExplainer(make_pipeline(centring, Ridge())).fit(X, y)
    hat = explainer.embed() @ explainer.embed().T
    np.testing.assert_allclose(hat @ y, explainer.estimator_.predict(X))
