"""A backtest keeps what its forecasts need, and not each fold's data."""

import numpy as np
import pytest
from sklearn import ensemble, svm
from sklearn.base import clone
from sklearn.kernel_ridge import KernelRidge
from sklearn.linear_model import Ridge
from sklearn.model_selection import TimeSeriesSplit
from sklearn.tree import DecisionTreeRegressor
from support import explain, regression, short, traced

import skdual
from skdual.diagnostics import AnalogyStability
from skdual.model_selection import cross_attribute, cross_explain

FOREST = ensemble.RandomForestRegressor(8, max_features=2, random_state=0)
MODELS = [
    Ridge(),
    KernelRidge(kernel="rbf"),
    svm.SVR(),
    DecisionTreeRegressor(max_features=2, random_state=0),
    FOREST,
    ensemble.GradientBoostingRegressor(n_estimators=30, max_features=2, random_state=0),
    ensemble.VotingRegressor([("ridge", Ridge()), ("forest", FOREST)]),
]


@pytest.mark.parametrize("model", MODELS, ids=short)
def test_a_fold_keeps_little_more_than_its_weights(model):
    X, y, _, _ = regression(800, 30)

    def kept(n_folds):
        cv = TimeSeriesSplit(n_folds, test_size=1)
        return traced(lambda: cross_explain(model, X, y, cv=cv))[1]

    kept(2)  # imports and caches
    assert (kept(8) - kept(2)) / 6 < 5 * y.nbytes  # X alone is 30 times y


@pytest.mark.parametrize(
    "model",
    [
        *MODELS,
        clone(FOREST).set_params(monotonic_cst=[1] + [0] * 29),
        ensemble.BaggingRegressor(Ridge(), 4, random_state=0),
    ],
    ids=short,
)
def test_what_is_kept_is_each_models_weights_and_channels(model):
    X, y, _, _ = regression(150, 30)
    splits = [(np.arange(100), [100]), (np.arange(149, 30, -2), [0, 2])]
    W = cross_explain(model, X, y, cv=splits)
    for fold, (train, test) in enumerate(splits):
        own = explain(clone(model).fit(X[train], y[train]), X[train], y[train], X[test])
        part = W[W.fold == fold]
        np.testing.assert_array_equal(part.window(0), train)
        np.testing.assert_allclose(part.to_numpy()[:, train], own, atol=1e-12)
        assert list(part.channels) == list(own.channels)
        for name, channel in own.channels.items():
            np.testing.assert_allclose(
                part.channels[name].to_numpy()[:, train], channel, atol=1e-12
            )
        if own.internals.terms.members:
            errors = (AnalogyStability(1).transform(w)["standard_error"] for w in (part, own))
            np.testing.assert_allclose(*errors, atol=1e-12)


def test_slices_put_together_have_only_their_own_windows():
    X, y, _, _ = regression()
    W = cross_explain(Ridge(), X, y, cv=TimeSeriesSplit(10, test_size=1))
    joined = skdual.concat([W[7], W[2:4]])
    assert [len(window) for window in joined.internals.windows] == [77, 72, 73]
    np.testing.assert_array_equal(joined, W.to_numpy()[[7, 2, 3]])
    difference = W[7:] - W[2:5].with_index(test=W[7:].test_index)
    np.testing.assert_array_equal(difference, W.to_numpy()[7:] - W.to_numpy()[2:5])
    assert [len(difference.window(k)) for k in range(3)] == [77, 78, 79]


def test_attributions_past_the_limit_are_refused_after_one_fold(monkeypatch):
    X, y, _, _ = regression()
    calls, fit = [], Ridge.fit
    monkeypatch.setattr(Ridge, "fit", lambda *a, **k: calls.append(1) or fit(*a, **k))
    skdual.set_config(max_bytes=4000)
    with pytest.raises(MemoryError, match="fewer folds"):
        cross_attribute(Ridge(), X, y, cv=TimeSeriesSplit(10, test_size=5))
    assert len(calls) == 1
