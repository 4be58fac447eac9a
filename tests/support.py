"""Helpers shared by the tests."""

import gc
import re
import tracemalloc
import warnings
from contextlib import contextmanager

import numpy as np
import pytest
import sklearn
from sklearn.linear_model import LogisticRegression

from skdual import DualExplainer
from skdual.exceptions import UnsupportedEstimatorError

SKLEARN = tuple(int(part) for part in sklearn.__version__.split(".")[:2])


@contextmanager
def quietly():
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")
        yield


def fit(model, X, y, sample_weight=None, **params):
    """Fit a model, whose own warnings are not under test."""
    if sample_weight is not None:
        params["sample_weight"] = sample_weight
    with quietly():
        model.fit(X, y, **params)
    return model


def explain(model, X, y, X_new=None, sample_weight=None, **params):
    return DualExplainer(model, **params).fit(X, y, sample_weight).explain(X_new)


def assert_reconstructs(W, prediction, tolerance=1e-9):
    """Check the entries themselves against a prediction obtained independently."""
    rebuilt = W.to_numpy() @ W.target + W.offset
    np.testing.assert_allclose(rebuilt, prediction, rtol=0, atol=tolerance)


def parts_by_row(explainer, X_new, n_rows, **params):
    """Return the similarity table's parts, as queries by features by training rows."""
    table = explainer.explain_similarity(X_new, n_rows, **params)
    parts = table.sort_values(["test_row", "train_row"], kind="stable")["part"].to_numpy()
    return parts.reshape(table["test_row"].nunique(), n_rows, -1).swapaxes(1, 2)


def regression(n_rows=80, n_features=4, seed=0):
    """Return X, y, queries and uneven sample weights."""
    rng = np.random.default_rng(seed)
    X = rng.normal(size=(n_rows + 6, n_features))
    y = 5 + X @ rng.normal(size=n_features) + np.sin(2 * X[:, 0]) + rng.normal(size=len(X)) / 2
    return X[:n_rows], y[:n_rows], X[n_rows:], rng.uniform(0.3, 3, n_rows)


def classification(n_classes=2, n_rows=120, seed=0):
    """As regression, with noisy and unbalanced text labels."""
    X, y, X_new, weights = regression(n_rows, seed=seed)
    noisy = y + np.random.default_rng(seed).normal(size=n_rows)
    codes = np.digitize(noisy, np.quantile(noisy, [0.35, 0.75][: n_classes - 1]))
    return X, np.array(["bust", "calm", "rally"])[codes], X_new, weights


def logistic(l1_ratio=0.0, **params):
    """Build a logistic regression in the spelling of the installed scikit-learn."""
    if SKLEARN >= (1, 10):
        params["alpha"] = 1 / params.pop("C", 1.0)
    if SKLEARN >= (1, 8):
        return LogisticRegression(l1_ratio=l1_ratio, **params)
    if params.get("C") == np.inf:
        return LogisticRegression(**params | {"C": 1.0, "penalty": None})
    if 0 < l1_ratio < 1:
        return LogisticRegression(penalty="elasticnet", l1_ratio=l1_ratio, **params)
    return LogisticRegression(penalty="l1" if l1_ratio else "l2", **params)


def short(model):
    """Return a test id that is the same in every process."""
    return re.sub(r"\s|<.*", "", str(model), flags=re.DOTALL)[:60]


def assert_not_followed(model, X, y, setting, **params):
    """The setting is named, the data are not blamed, and approximate=True reports its gap."""
    with pytest.raises(UnsupportedEstimatorError, match=f"{setting}.*approximate=True") as caught:
        DualExplainer(model, **params).fit(X, y)
    assert "not the data" not in str(caught.value)
    with quietly():
        W = explain(model, X, y, approximate=True, **params)[:50]
    assert not W.exact
    assert_reconstructs(W, W.prediction - W.error, 1e-6)
    return W


def traced(function):
    """Return a call's result, the bytes that it leaves allocated, and the most that it held."""
    tracemalloc.start()
    try:
        result = function()
        gc.collect()
        return result, *tracemalloc.get_traced_memory()
    finally:
        tracemalloc.stop()
