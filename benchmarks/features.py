"""Splits by feature beside shap's. Only skdual's time includes reading the trees."""

import catboost
import lightgbm
import numpy as np
import shap
import xgboost
from sklearn.ensemble import GradientBoostingRegressor, RandomForestRegressor
from timing import RATIO_HEADER, Row, problem, timed

from skdual import DualExplainer

HEADER = RATIO_HEADER
N_EPISODES = 12


def leaf_values(trees, leaves, outcomes, draws, rate):
    """Yield each tree's leaf values for these columns of outcomes, by plain boosting or bagging."""
    residuals = outcomes - outcomes.mean(axis=0) * (draws is None)
    for number, (tree, own) in enumerate(zip(trees, leaves, strict=True)):
        counts = np.ones(len(own)) if draws is None else np.bincount(draws[number], None, len(own))
        sums = np.zeros((len(tree.values), outcomes.shape[1]))
        np.add.at(sums, own, residuals * counts[:, None])
        values = rate * sums / np.maximum(np.bincount(own, counts, len(sums)), 1)[:, None]
        residuals = residuals - values[own] * (draws is None)
        yield values


def shap_by_episode(model, X, y, episodes):
    """Return shap's explainer of the same trees, with an output for each episode."""
    trees = shap.TreeExplainer(model).model.trees
    if hasattr(model, "booster_"):  # shap numbers LightGBM's leaves after its splits
        leaves = model.predict(X, pred_leaf=True) + [len(tree.values) // 2 for tree in trees]
    else:
        leaves = model.apply(X).astype(int)
    outcomes = (y - y.mean())[:, None] * (episodes[:, None] == np.arange(N_EPISODES))
    draws = getattr(model, "estimators_samples_", None)
    rate = getattr(model, "learning_rate", 1 / len(trees))
    described = [
        {
            "children_left": tree.children_left,
            "children_right": tree.children_right,
            "children_default": tree.children_default,
            "features": tree.features,
            "thresholds": tree.thresholds,
            "values": values,
            "node_sample_weight": tree.node_sample_weight,
        }
        for tree, values in zip(
            trees, leaf_values(trees, leaves.T, outcomes, draws, rate), strict=True
        )
    ]
    dtype = np.float64 if hasattr(model, "booster_") else np.float32
    return shap.TreeExplainer({"trees": described, "input_dtype": dtype})


def first_call(model, X, y, method, *arguments):
    """Return the best time of the first call after fit, and its result."""
    runs = []
    for _ in range(5):
        call = getattr(DualExplainer(model).fit(X, y), method)
        runs.append(timed(lambda: call(*arguments), 0))
    return min(runs, key=lambda run: run[0])


def rows():
    boosted, quiet = (5000, 20, 2000), {"verbose": 0, "allow_writing_files": False}
    cases = [
        ("LightGBM, 200 trees", lightgbm.LGBMRegressor(n_estimators=200, verbose=-1), boosted, 2),
        (
            "scikit-learn, 200 trees of depth 3",
            GradientBoostingRegressor(n_estimators=200),
            boosted,
            2,
        ),
        ("XGBoost, 200 trees", xgboost.XGBRegressor(n_estimators=200, n_jobs=1), boosted, 2),
        (
            "CatBoost, 200 trees",
            catboost.CatBoostRegressor(200, thread_count=1, **quiet),
            boosted,
            2,
        ),
        (
            "full-depth forest of 500",
            RandomForestRegressor(500, max_features=1 / 3),
            (720, 381, 24),
            1,
        ),
    ]
    for name, model, size, must in cases:
        X, y, X_new = problem(*size)
        model.set_params(random_state=0).fit(X, y)
        work = f"{name}, {size[0]:,} x {size[1]}, {size[2]:,} queries"

        peer = shap.TreeExplainer(model)
        if "CatBoost" in name:  # shap would let it take every core
            pool = catboost.Pool(X_new, thread_count=1)
            theirs, values = timed(
                lambda: model.get_feature_importance(pool, "ShapValues", thread_count=1)[:, :-1]
            )
        else:
            theirs, values = timed(lambda: peer.shap_values(X_new), 3)
        ours, attribution = first_call(model, X, y, "explain_features", X_new)
        np.testing.assert_allclose(attribution.values, values, atol=1e-5)
        yield Row(f"`explain_features`, {work}", "shap", ours, theirs, must).cells()
        if "XGBoost" in name or "CatBoost" in name:
            continue
        episodes = np.arange(len(y)) * N_EPISODES // len(y)
        peer = shap_by_episode(model, X, y, episodes)
        theirs, values = timed(lambda: peer.shap_values(X_new, check_additivity=False), 3)
        ours, table = first_call(model, X, y, "explain_joint", X_new, episodes)
        cells = table["contribution"].to_numpy().reshape(len(X_new), size[1] + 1, -1)
        np.testing.assert_allclose(cells[:, :-1, :-1], values, atol=1e-5)
        against = "shap, an output for each"
        yield Row(f"`explain_joint`, 12 episodes, {work}", against, ours, theirs, must).cells()
