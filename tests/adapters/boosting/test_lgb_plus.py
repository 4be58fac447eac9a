"""LGB+ and LGBA+, as macroforecast fits them."""

import numpy as np
import pytest
from boosters import (
    KNOWN_WARNINGS,
    MODELS,
    PLUS,
    macroforecast,
)
from hypothesis import given
from hypothesis import strategies as st
from models import model as settings
from support import assert_reconstructs, explain, quietly, regression

from skdual import DualExplainer
from skdual.exceptions import UnsupportedEstimatorError
from skdual.testing import check_explainer

pytestmark = KNOWN_WARNINGS
trees = macroforecast()


def plus_models():
    shared = {"min_data_in_leaf": 5, "random_state": [0, 5]}
    plus = settings(
        trees.LGBPlusRegressor,
        n_ensemble=[1, 2],
        n_steps=8,
        learning_rate=0.3,
        selection_method=["oob", "validation", "training"],
        **shared,
    )
    alternating = settings(
        trees.LGBAPlusRegressor,
        n_runs=[1, 2],
        n_cycles=2,
        trees_per_cycle=2,
        lr_tree=0.3,
        subsample=[1.0, 0.8],
        **shared,
    )
    return plus | alternating


@given(model=plus_models(), seed=st.integers(0, 99))
def test_lgb_plus_channels_match_its_components(model, seed):
    X, y, X_new, _ = regression(70, seed=seed)
    W = check_explainer(model.fit(X, y), X, y, X_new)
    components = model.predict_components(X_new)
    assert list(W.channels) == ["base", "tree", "linear"]
    for channel, column in zip(W.channels.values(), ("init", "tree", "linear"), strict=True):
        assert_reconstructs(channel, components[f"prediction_{column}"], 1e-5)


@pytest.mark.parametrize("name", ["lgb_plus", "lgba_plus"])
def test_lgb_plus_weights_are_the_derivative_in_y(name):
    X, y, X_new, _ = regression(70)
    nudge = np.random.default_rng(0).normal(size=70) * 1e-3
    before, after = (MODELS[name]().fit(X, z) for z in (y, y + nudge))
    moved = after.predict(X_new) - before.predict(X_new)
    np.testing.assert_allclose(explain(before, X, y, X_new) @ nudge, moved, atol=2e-7)


def test_lgb_plus_median_and_missing_seed():
    X, y, X_new, _ = regression(100)
    model = trees.LGBPlusRegressor(n_ensemble=4, n_steps=8, aggregation="median", **PLUS).fit(X, y)
    assert_reconstructs(explain(model, X, y, X_new), model.predict(X_new), 1e-5)
    unseeded = trees.LGBPlusRegressor(n_ensemble=3, n_steps=30, min_data_in_leaf=5).fit(X, y)
    with pytest.raises(UnsupportedEstimatorError, match="random_state"):
        DualExplainer(unseeded).fit(X, y)
    with quietly():
        assert DualExplainer(unseeded, approximate=True).fit(X, y).fidelity_ > 0.95
