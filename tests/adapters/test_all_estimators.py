"""Every scikit-learn model reconstructs or is refused, and refuses wrong data."""

import inspect

import numpy as np
import pytest
from sklearn.base import ClassifierMixin
from sklearn.linear_model import Ridge
from sklearn.tree import DecisionTreeClassifier
from sklearn.utils import all_estimators
from sklearn.utils.validation import has_fit_parameter
from support import fit, quietly

from skdual import DualExplainer, supported_estimators
from skdual.adapters import _registry
from skdual.exceptions import ReconstructionError, UnsupportedEstimatorError

CLASSES = dict(all_estimators(["classifier", "regressor"]))
SUPPORTED = sorted(set(CLASSES) & set(supported_estimators()["estimator"]))
#: Registered, but only as approximations.
REFUSED_BY_DEFAULT = {"MLPClassifier", "MLPRegressor"}


def problem(name):
    """Return an unfitted model with default settings, and data that it takes."""
    cls, rng = CLASSES[name], np.random.default_rng(0)
    X = rng.uniform(0, 1.5, size=(160, 4))
    y = 6 * np.exp(X @ [1, -0.5, 0.3, 0] + 0.2 * rng.normal(size=160))
    classifies = issubclass(cls, ClassifierMixin) or "Classifier" in name
    y = np.where(y > np.median(y), "high", "low").astype(object) if classifies else y
    if name.startswith(("Multi", "CCA", "PLSCanonical")) or name.endswith("Chain"):
        y = y if name == "MultinomialNB" else np.column_stack([y, y[::-1]])
    inner = DecisionTreeClassifier(max_depth=3) if classifies else Ridge()
    parameters = inspect.signature(cls).parameters
    required = {"estimator": inner, "base_estimator": inner, "estimators": [("only", inner)]}
    params = {
        k: v
        for k, v in required.items()
        if k in parameters and parameters[k].default is inspect.Parameter.empty
    }
    if name == "SelfTrainingClassifier" or (name.endswith("Chain") and not params):
        params = {"estimator": inner}
    params |= {"voting": "soft"} if name == "VotingClassifier" else {}
    params |= {"random_state": 0} if "random_state" in parameters else {}
    if name.endswith("Chain") and classifies:
        y = (y == "high") * 1
    with quietly():
        return cls(**params), X[:, :1] if name == "IsotonicRegression" else X, y


def explainer(model, y, **params):
    return DualExplainer(model, output=0 if y.ndim > 1 else None, **params)


def reconstructs(name):
    model, X, y = problem(name)
    try:
        with quietly():
            W = explainer(fit(model, X[:140], y[:140]), y).fit(X[:140], y[:140]).explain(X[140:])
    except UnsupportedEstimatorError as error:
        assert name in str(error) or "approximate=True" in str(error)
        return False
    gap = np.abs(W.to_numpy() @ W.target + W.offset - W.prediction).max()
    assert gap <= (1e-6 if W.exact else 0.03) * max(W.prediction.std(), 1), name
    return True


def test_each_model_reconstructs_or_is_refused():
    working = {name for name in CLASSES if reconstructs(name)}
    assert working == set(SUPPORTED) - REFUSED_BY_DEFAULT
    assert len(working) >= 45


@pytest.mark.parametrize(
    "fault", ["shuffled", "partial", "extended", "other_rows", "forgotten_weights"]
)
@pytest.mark.parametrize("name", SUPPORTED)
def test_wrong_training_data_are_refused(name, fault):
    model, X, y = problem(name)
    if name in ("Lasso", "ElasticNet", "LassoLars", "QuantileRegressor"):
        model.set_params(alpha=0.1)
    if name.startswith("MLP"):
        model.set_params(solver="lbfgs", alpha=1.0, hidden_layer_sizes=10)
    weights = None
    if fault == "forgotten_weights":
        # Where weights only steer the draws, the result is right without them.
        steer = getattr(model, "bootstrap", False) or name.startswith("MLP")
        if steer or not has_fit_parameter(model, "sample_weight"):
            pytest.skip("the sample weights leave no trace in this model")
        weights = np.random.default_rng(1).uniform(0.1, 3, 140)
    fit(model, X[:140], y[:140], weights)
    rows, outcomes = {
        "shuffled": (X[:140], y[:140][::-1]),
        "partial": (X[:110], y[:110]),
        "extended": (X, y),
        "other_rows": (X[20:], y[20:]),
        "forgotten_weights": (X[:140], y[:140]),
    }[fault]
    if (name, fault) == ("DummyRegressor", "shuffled"):
        pytest.skip("a mean is the same in any order")
    with quietly(), pytest.raises(ReconstructionError, match="same order"):
        explainer(model, y, approximate=True).fit(rows, outcomes)


@pytest.mark.parametrize("name", SUPPORTED)
def test_each_adapter_loads_with_its_own_package(name):
    cls, entry = _registry.find_adapter(problem(name)[0])
    package = ".".join(cls.__module__.split(".")[:2])
    module = entry.adapter.__module__.removeprefix("skdual.adapters.")
    assert module in ["_meta.pipeline", *_registry._MODULES.get(package, ())]
