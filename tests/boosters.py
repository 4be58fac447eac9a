"""The boosting libraries, and small models from each."""

import numpy as np
import pandas as pd
import pytest

lgb = pytest.importorskip("lightgbm")
xgb = pytest.importorskip("xgboost")
catboost = pytest.importorskip("catboost")
# LightGBM names the columns of an array, and scikit-learn then misses those names.
KNOWN_WARNINGS = pytest.mark.filterwarnings(
    "ignore:X does not have valid feature names",
    "ignore:.*(XGBRF|gblinear).*deprecated",
    # LightGBM 4.0 is older than the scikit-learn and NumPy that it runs with.
    "ignore:.*(force_all_finite|use `_get_tags`|find_common_type)",
)
SHARED = {
    "n_estimators": 6,
    "learning_rate": [0.3, 1 / 7],
    "reg_lambda": [0.0, 2.5],
    "reg_alpha": [0.0, 1.5],
    "max_delta_step": [0.0, 0.7],
    "subsample": [1.0, 0.7],
    "colsample_bytree": [1.0, 0.6],
    "random_state": [None, 3, 42],
    "n_jobs": 1,
}
LIGHTGBM = SHARED | {
    "subsample_freq": [1, 2],
    "min_child_samples": 3,
    "num_leaves": 6,
    "verbose": -1,
}
XGBOOST = SHARED | {"max_depth": 3, "tree_method": ["hist", "approx", "exact"], "gamma": [0, 1]}
CATBOOST = {
    "iterations": 6,
    "depth": 3,
    "verbose": 0,
    "allow_writing_files": False,
    "thread_count": 1,
}


def light(**params):
    return lgb.LGBMRegressor(
        **{"n_estimators": 12, "min_child_samples": 5, "verbose": -1, "n_jobs": 1} | params
    )


def extreme(**params):
    return xgb.XGBRegressor(**{"n_estimators": 12, "max_depth": 3, "n_jobs": 1} | params)


def macroforecast():
    return pytest.importorskip("macroforecast.models.tree")


def mixed_frame(n_rows=400):
    rng = np.random.default_rng(0)
    X = pd.DataFrame({"x": rng.normal(size=n_rows), "gaps": rng.normal(size=n_rows)})
    X["many"] = pd.Categorical(rng.integers(0, 9, n_rows))
    X["few"] = pd.Categorical(rng.choice(["a", "b", "c"], n_rows))
    y = (
        X["x"]
        + X["gaps"]
        + 2 * (X["many"].cat.codes % 2)
        + (X["few"] == "a")
        + rng.normal(size=n_rows)
    )
    X.loc[::7, "gaps"] = np.nan
    X.loc[::11, "many"] = np.nan
    return X, y


def frozen_leaves(values, model):
    """Return the leaves that L1 set to zero or that max_delta_step clipped."""
    limit = model.learning_rate * model.get_params()["max_delta_step"] or np.inf
    return [leaf for leaf, v in values.items() if abs(v) < 1e-7 or abs(v) > limit * (1 - 1e-5)]


def xgboost_bags(model, X, n_trees):
    """Read the bags off a twin whose leaves reveal their rows: row i weighs 2^(i mod 10)."""
    kept = ("subsample", "random_state", "tree_method", "num_parallel_tree", "colsample_bytree")
    params = {name: model.get_params()[name] for name in kept}
    bags = np.zeros((n_trees, len(X)))
    for start in range(0, len(X), 10):
        weights = np.zeros(len(X))
        weights[start : start + 10] = 2.0 ** np.arange(10)
        twin = extreme(n_estimators=n_trees // (model.num_parallel_tree or 1), gamma=1e9, **params)
        twin.fit(X, np.zeros(len(X)), sample_weight=weights)
        covers = twin.get_booster().trees_to_dataframe().query("Node == 0")["Cover"]
        bags[:, start : start + 10] = covers.to_numpy(dtype=int)[:, None] >> np.arange(10) & 1
    return bags


def lightgbm_bags(booster, n_rows, count):
    """Return the first bags, from LightGBM's generator run one row at a time."""
    text = booster.model_to_string()
    state, share = (
        float(text.split(f"[bagging_{name}: ")[1].split("]")[0]) for name in ("seed", "fraction")
    )
    bags = np.zeros((count, n_rows))
    for place in np.ndindex(bags.shape):
        state = (214013 * int(state) + 2531011) % 2**32
        bags[place] = (state >> 16) % 32768 / 32768 < share
    return bags


PLUS = {"min_data_in_leaf": 5, "random_state": 0}
MODELS = {
    "lightgbm": lambda: light(),
    "lightgbm_bagged": lambda: light(subsample=0.7, subsample_freq=1),
    "xgboost": lambda: extreme(),
    "xgboost_bagged": lambda: extreme(subsample=0.7),
    "catboost": lambda: catboost.CatBoostRegressor(**CATBOOST),
    "lgb_plus": lambda: macroforecast().LGBPlusRegressor(n_ensemble=2, n_steps=8, **PLUS),
    "lgba_plus": lambda: macroforecast().LGBAPlusRegressor(n_cycles=3, trees_per_cycle=2, **PLUS),
}
