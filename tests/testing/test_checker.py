"""Planted faults, each of which the public checker must catch."""

import numpy as np
import pytest
from oracles import leaf_shares
from sklearn.ensemble import RandomForestRegressor
from sklearn.linear_model import Ridge
from support import regression

from skdual import register_adapter
from skdual.adapters import Route
from skdual.operators import Entries
from skdual.testing import check_explainer


def hat(data, X, alpha=1.0, intercept=True):
    mean = data.X.mean(axis=0)
    train = data.X - mean
    slopes = np.linalg.solve(train.T @ train + alpha * np.eye(len(mean)), train.T)
    return (X - mean) @ slopes + intercept / len(train)


def on_wrong_rows(data, X):
    """Add weights that are orthogonal to y, so that the total still adds up."""
    stray = np.sin(np.arange(len(data.y)))
    return hat(data, X) + 0.01 * (stray - data.y * (stray @ data.y) / (data.y @ data.y))


def on_tied_rows(data, X):
    """Swap two rows that have the same outcome."""
    return hat(data, X)[:, [1, 0, *range(2, len(data.y))]]


def by_batch(data, X):
    return hat(data, X) if len(X) > 1 else on_tied_rows(data, X)


def mutating(data, X):
    weights = hat(data, X)
    if len(X) == 6:
        X += 1e-13
    return weights


class WrongProduct(Entries):
    def dot(self, Z):
        return super().dot(Z) * (1 if Z.ndim == 1 else 1.01)


def planted(parent, weights):
    cls = type(f"Planted{weights.__name__.strip('<>')}", (parent,), {"__module__": __name__})
    globals()[cls.__name__] = cls  # so that it pickles
    register_adapter(cls)(lambda model, data: Route("planted", lambda X: weights(data, X)))
    return cls


def problem():
    X, y, X_new, _ = regression(40)
    y[1] = y[0]
    return X, y, X_new


def test_a_correct_adapter_passes():
    X, y, X_new = problem()
    assert check_explainer(planted(Ridge, hat)(), X, y, X_new).route == "planted"


@pytest.mark.parametrize(
    ("weights", "message"),
    [
        (lambda data, X: hat(data, X, intercept=False), "do not reproduce"),
        (lambda data, X: hat(data, X, alpha=1.001), "do not reproduce"),
        (on_wrong_rows, "other outcomes"),
        (on_tied_rows, "other outcomes"),
        (by_batch, "size of the batch"),
        (mutating, "changed X"),
        (lambda data, X: WrongProduct(hat(data, X)), "W @ Z"),
    ],
    ids=["intercept", "penalty", "wrong_rows", "tied_rows", "batch", "mutation", "product"],
)
def test_planted_faults_are_caught(weights, message):
    with pytest.raises(AssertionError, match=message):
        check_explainer(planted(Ridge, weights)(), *problem())


def test_ignored_bootstrap_counts_are_caught():
    def uncounted(data, X):
        return np.mean(
            [leaf_shares(t.apply(data.X), t.apply(X), np.ones(40)) for t in forest.estimators_],
            axis=0,
        )

    X, y, X_new = problem()
    forest = planted(RandomForestRegressor, uncounted)(5, random_state=0).fit(X, y)
    with pytest.raises(AssertionError, match="do not reproduce"):
        check_explainer(forest, X, y, X_new)
