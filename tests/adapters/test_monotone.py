"""Monotone constraints, goss and rf: W must predict a refit on slightly moved outcomes."""

import numpy as np
import pytest
from sklearn import ensemble
from sklearn.base import clone
from sklearn.datasets import load_breast_cancer
from support import assert_reconstructs, classification, explain, fit, regression

from skdual import DualExplainer
from skdual.exceptions import ReconstructionError, UnsupportedEstimatorError
from skdual.testing import check_explainer

pytestmark = pytest.mark.filterwarnings(
    "ignore:X does not have valid feature names",
    "ignore:.*(force_all_finite|use `_get_tags`|find_common_type)",
)
SIGNS = [1, -1, 1, 0]
LIGHT = {
    "n_estimators": 6,
    "num_leaves": 8,
    "min_child_samples": 5,
    "learning_rate": 0.4,
    "verbose": -1,
}


def lightgbm(kind="LGBMRegressor", **params):
    return getattr(pytest.importorskip("lightgbm"), kind)(**LIGHT | params)


def xgboost(kind="XGBRegressor", **params):
    params = {"n_estimators": 6, "max_depth": 3, "monotone_constraints": tuple(SIGNS)} | params
    return getattr(pytest.importorskip("xgboost"), kind)(**params)


MODELS = {
    "forest": lambda: ensemble.RandomForestRegressor(
        4, max_depth=4, min_samples_leaf=4, monotonic_cst=SIGNS, random_state=0
    ),
    "hist": lambda: ensemble.HistGradientBoostingRegressor(
        max_iter=6,
        min_samples_leaf=5,
        max_leaf_nodes=8,
        learning_rate=0.4,
        l2_regularization=1.0,
        monotonic_cst=SIGNS,
    ),
    "lightgbm": lambda: lightgbm(
        monotone_constraints=SIGNS, reg_lambda=1, subsample=0.8, subsample_freq=1
    ),
    "lightgbm_l1": lambda: lightgbm(monotone_constraints=SIGNS, reg_alpha=1),
    "xgboost": xgboost,
    "xgboost_exact": lambda: xgboost(tree_method="exact", subsample=0.8),
    "goss": lambda: lightgbm(data_sample_strategy="goss", top_rate=0.3, other_rate=0.3),
    "rf": lambda: lightgbm(boosting_type="rf", subsample=0.6, subsample_freq=1, reg_lambda=2),
}


@pytest.mark.parametrize("name", MODELS)
def test_weights_predict_a_refit_on_nudged_outcomes(name):
    X, y, _, weights = regression(200)
    y, size = y - 5, 1e-4
    model = fit(MODELS[name](), X, y, weights)
    W = check_explainer(model, X, y, X[:60], sample_weight=weights)
    nudge = np.random.default_rng(0).normal(size=200)
    moved = fit(clone(model), X, y + size * nudge, weights).predict(X[:60]) - W.prediction
    np.testing.assert_allclose(W @ nudge, moved / size, atol=5e-3)
    assert W.exact
    assert W.offset.any() == (name == "lightgbm_l1")
    for wrong in ((X[1:], y[1:], weights[1:]), (X, y[::-1], weights), (X, 2 * y, weights)):
        with pytest.raises(ReconstructionError):
            DualExplainer(model).fit(*wrong)


def test_a_clipped_leaf_weighs_rows_of_other_leaves():
    X, y, *_ = regression(200)
    model = MODELS["forest"]().set_params(n_estimators=1, bootstrap=False).fit(X, y)
    W, leaves = explain(model, X, y).to_numpy(), model.apply(X)[:, 0]
    assert (W[leaves[:, None] != leaves] > 0).any()
    np.testing.assert_allclose(W.sum(axis=1), 1)


@pytest.mark.parametrize(
    "build",
    [
        lambda: ensemble.RandomForestClassifier(4, monotonic_cst=SIGNS, random_state=0),
        lambda: ensemble.HistGradientBoostingClassifier(monotonic_cst=SIGNS),
        lambda: lightgbm("LGBMClassifier", monotone_constraints=SIGNS),
        lambda: lightgbm("LGBMClassifier", data_sample_strategy="goss"),
        lambda: lightgbm("LGBMClassifier", boosting_type="rf", subsample=0.6, subsample_freq=1),
        lambda: xgboost("XGBClassifier"),
    ],
)
@pytest.mark.parametrize("output", [0, 1])
def test_classifiers_are_weighted_shares(build, output):
    X, y, X_new, _ = classification(2, 300)
    model = fit(build(), X, 1 * (y == "calm"))
    W = check_explainer(model, X, 1 * (y == "calm"), X_new, output=output)
    assert_reconstructs(W, model.predict_proba(X_new)[:, output], 1e-6)
    np.testing.assert_allclose(W @ np.ones(300), 1)
    assert W.offset.std() < 0.05 * W.prediction.std()


def test_a_constrained_model_that_is_sure():
    X, y = load_breast_cancer(return_X_y=True)
    model = lightgbm("LGBMClassifier", n_estimators=60, monotone_constraints=[-1, 1] * 15).fit(X, y)
    W = explain(model, X, y, X[:40])
    assert_reconstructs(W, model.predict_proba(X[:40])[:, 1], 1e-6)
    assert np.median(abs(W.to_numpy()).sum(axis=1)) < 20


def test_constraints_by_name_beside_categories(housing):
    X, y, X_new = (each.astype({"city": "category"}) if each.ndim > 1 else each for each in housing)
    X, X_new = X[X.columns[::-1]], X_new[X.columns[::-1]]
    constraints = {"age": 1, "rooms": -1}
    for model in (
        ensemble.HistGradientBoostingRegressor(monotonic_cst=constraints, min_samples_leaf=5),
        lightgbm(monotone_constraints=[-1, 1, 0, 0], max_cat_to_onehot=1, min_data_per_group=5),
        xgboost(monotone_constraints=constraints, enable_categorical=True),
    ):
        assert_reconstructs(explain(model.fit(X, y), X, y, X_new), model.predict(X_new), 1e-5)


@pytest.mark.parametrize("n_jobs", [1, 3])
def test_goss_finds_its_threads_after_reloading(n_jobs):
    X, y, X_new, _ = regression(3500)
    booster = lightgbm(data_sample_strategy="goss", n_jobs=n_jobs).fit(X, y).booster_
    text = booster.model_to_string().replace(f"[num_threads: {n_jobs}]", "[num_threads: 0]")
    if "goss" not in text:
        pytest.skip("this version does not save that it used goss")
    assert_reconstructs(
        explain(type(booster)(model_str=text), X, y, X_new), booster.predict(X_new), 1e-6
    )


@pytest.mark.parametrize(
    ("params", "named"),
    [
        (
            {"monotone_constraints": SIGNS, "monotone_constraints_method": "advanced"},
            "method=basic",
        ),
        ({"data_sample_strategy": "goss", "objective": "l1"}, "goss under a quantile loss"),
    ],
)
def test_other_variants_are_refused_by_name(params, named):
    X, y, *_ = regression()
    with pytest.raises(UnsupportedEstimatorError, match=named):
        DualExplainer(lightgbm(**params)).fit(X, y)
