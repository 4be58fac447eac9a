"""XGBoost, against a dense reference recursion."""

import numpy as np
import pytest
from boosters import (
    KNOWN_WARNINGS,
    XGBOOST,
    extreme,
    frozen_leaves,
    xgb,
)
from hypothesis import given
from hypothesis import strategies as st
from models import model as settings
from oracles import dense_boosting
from sklearn.datasets import load_breast_cancer
from sklearn.decomposition import PCA
from sklearn.pipeline import make_pipeline
from support import assert_reconstructs, explain, quietly, regression

from skdual import DualExplainer
from skdual.exceptions import UnsupportedEstimatorError

pytestmark = KNOWN_WARNINGS


def xgboost_bags(model, X, n_trees):
    """Read the bags off a twin whose leaves reveal their rows: row i weighs 2^(i mod 10)."""
    kept = ("subsample", "random_state", "tree_method", "num_parallel_tree", "colsample_bytree")
    params = {name: model.get_params()[name] for name in kept}
    bags = np.zeros((n_trees, len(X)))
    for start in range(0, len(X), 10):
        weights = np.zeros(len(X))
        weights[start : start + 10] = 2.0 ** np.arange(10)
        twin = extreme(n_estimators=model.n_estimators, gamma=1e9, **params)
        twin.fit(X, np.zeros(len(X)), sample_weight=weights)
        covers = twin.get_booster().trees_to_dataframe().query("Node == 0")["Cover"]
        bags[:, start : start + 10] = covers.to_numpy(dtype=int)[:, None] >> np.arange(10) & 1
    return bags


@given(
    model=settings(xgb.XGBRegressor, base_score=[None, 2.0], num_parallel_tree=[1, 2], **XGBOOST),
    seed=st.integers(0, 99),
    weighted=st.booleans(),
)
def test_xgboost_matches_the_dense_recursion(model, seed, weighted):
    X, y, X_new, weights = regression(40, seed=seed)
    weights = weights if weighted else np.ones(40)
    model.fit(X, y, sample_weight=weights)
    together = model.num_parallel_tree
    nodes = model.get_booster().trees_to_dataframe().query("Feature == 'Leaf'")
    described = []
    for number, bag in enumerate(xgboost_bags(model, X, 6 * together)):
        values = together * nodes[nodes["Tree"] == number].set_index("Node")["Gain"]
        leaves = [model.apply(rows)[:, number].astype(int) for rows in (X, X_new)]
        rate = model.learning_rate / together
        described.append(
            (*leaves, weights * bag, rate, model.reg_lambda, frozen_leaves(values, model))
        )
    rounds = [described[k : k + together] for k in range(0, len(described), together)]
    first = weights / weights.sum() * (model.base_score is None)
    W = explain(model, X, y, X_new, weights)
    np.testing.assert_allclose(W.to_numpy(), dense_boosting(first, rounds, 6), atol=2e-6)
    assert_reconstructs(W, model.predict(X_new), 1e-5)


def test_xgboost_early_stopping_and_schedule():
    X, y, X_new, _ = regression(260)
    schedule = xgb.callback.LearningRateScheduler(lambda k: 6 / (7 + k))
    model = extreme(n_estimators=80, early_stopping_rounds=4, subsample=0.8, callbacks=[schedule])
    model.fit(X[:200], y[:200], eval_set=[(X[200:], y[200:])], verbose=False)
    assert model.best_iteration + 1 < model.get_booster().num_boosted_rounds()
    assert_reconstructs(explain(model, X[:200], y[:200], X_new), model.predict(X_new), 1e-5)
    booster = model.get_booster()
    assert_reconstructs(
        explain(booster, X[:200], y[:200], X_new), booster.predict(xgb.DMatrix(X_new)), 1e-5
    )


@pytest.mark.parametrize(
    "params",
    [
        {},
        {"learning_rate": 0.1, "reg_lambda": 9},
        {"learning_rate": 0.1, "reg_alpha": 2, "max_delta_step": 0.8},
        {"base_score": 1.0, "max_depth": 1, "learning_rate": 0.5},
        {"subsample": 0.8, "learning_rate": 0.2},
    ],
    ids=str,
)
@pytest.mark.parametrize("kind", [xgb.XGBRegressor, xgb.Booster])
def test_xgboost_reloaded_from_a_file(tmp_path, params, kind):
    X, y, X_new, _ = regression(200)
    model, reloaded = extreme(**params).fit(X, y), kind()
    model.save_model(tmp_path / "model.json")
    reloaded.load_model(tmp_path / "model.json")
    expected = explain(model, X, y, X_new).to_numpy()
    np.testing.assert_allclose(explain(reloaded, X, y, X_new).to_numpy(), expected, atol=1e-6)


def test_xgboost_lost_seed_is_refused_until_restored(tmp_path):
    X, y, X_new, _ = regression(200)
    model, reloaded = (
        extreme(subsample=0.8, random_state=7, learning_rate=0.2).fit(X, y),
        xgb.XGBRegressor(),
    )
    model.save_model(tmp_path / "model.json")
    reloaded.load_model(tmp_path / "model.json")
    with pytest.raises(UnsupportedEstimatorError, match=r"set_params.*approximate=True"):
        DualExplainer(reloaded).fit(X, y)
    with quietly():
        rough = DualExplainer(reloaded, approximate=True).fit(X, y)
    assert 0.98 < rough.fidelity_ < 1
    reloaded.set_params(subsample=0.8, random_state=7)
    assert_reconstructs(explain(reloaded, X, y, X_new), model.predict(X_new), 1e-5)


def test_xgboost_with_several_targets():
    X, y, X_new, _ = regression(100)
    Y = np.column_stack([y, X[:, 0] ** 2])
    model = extreme(subsample=0.8).fit(X, Y)
    assert_reconstructs(explain(model, X, Y, X_new, output=1), model.predict(X_new)[:, 1], 1e-5)


@pytest.mark.parametrize("min_child_weight", [0, 1e-3, 1e-2])
def test_a_saturated_xgboost_classifier(min_child_weight):
    X, y = load_breast_cancer(return_X_y=True)
    model = xgb.XGBClassifier(n_estimators=300, min_child_weight=min_child_weight, reg_lambda=1e-3)
    W = explain(model.fit(X, y), X, y, X[:50])
    assert_reconstructs(W, model.predict(X[:50], output_margin=True), 1e-3)


def test_xgboost_fitted_on_a_frame_takes_arrays(monthly):
    X, y, X_new = monthly
    model = extreme().fit(X, y)
    expected = explain(model, X, y, X_new)
    for source in (model, model.get_booster()):
        np.testing.assert_array_equal(explain(source, X.to_numpy(), y, X_new.to_numpy()), expected)


def test_xgboost_after_randomized_pca_in_float32():
    X, y, X_new, _ = regression(600, 80)
    X, X_new = np.float32(X), np.float32(X_new)
    model = make_pipeline(PCA(8, random_state=0), extreme(n_estimators=40)).fit(X, y)
    assert_reconstructs(explain(model, X, y, X_new), model.predict(X_new), 1e-4)


def test_many_clipped_leaves_round_alike():
    X, y, X_new, _ = regression(300)
    model = extreme(n_estimators=800, max_depth=6, max_delta_step=0.003).fit(X, y)
    assert_reconstructs(explain(model, X, y, X_new), model.predict(X_new), 1e-3)
