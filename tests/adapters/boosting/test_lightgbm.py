"""LightGBM, against a dense reference recursion."""

import numpy as np
import pytest
from boosters import (
    KNOWN_WARNINGS,
    LIGHTGBM,
    frozen_leaves,
    lgb,
    light,
    lightgbm_bags,
    mixed_frame,
)
from hypothesis import assume, given
from hypothesis import strategies as st
from models import model as settings
from oracles import dense_boosting
from sklearn.utils.class_weight import compute_sample_weight
from support import assert_not_followed, assert_reconstructs, classification, explain, regression

from skdual import DualExplainer
from skdual.exceptions import ReconstructionError, UnsupportedEstimatorError

pytestmark = KNOWN_WARNINGS


@given(
    model=settings(lgb.LGBMRegressor, boost_from_average=[True, False], **LIGHTGBM),
    seed=st.integers(0, 99),
    weighted=st.booleans(),
)
def test_lightgbm_matches_the_dense_recursion(model, seed, weighted):
    X, y, X_new, weights = regression(60, seed=seed)
    weights = weights if weighted else np.ones(60)
    model.fit(X, y, sample_weight=weights)
    bags = lightgbm_bags(model.booster_, 60, 6)
    described = model.booster_.dump_model()["tree_info"]
    assume(len(described) == 6 and described[0]["num_leaves"] > 1)  # no round was skipped
    first = weights / weights.sum() * model.get_params()["boost_from_average"]
    rounds = []
    for number, tree in enumerate(described):
        bag = bags[number // model.subsample_freq]
        values = {
            leaf: model.booster_.get_leaf_output(number, leaf) - (number == 0) * first @ y
            for leaf in range(tree["num_leaves"])
        }
        values = {leaf: v * (abs(v) > 1e-6) for leaf, v in values.items()}
        leaves = [model.predict(rows, pred_leaf=True)[:, number] for rows in (X, X_new)]
        frozen = frozen_leaves(values, model)
        rounds.append([(*leaves, weights * bag, model.learning_rate, model.reg_lambda, frozen)])
    W = explain(model, X, y, X_new, weights)
    np.testing.assert_allclose(W.to_numpy(), dense_boosting(first, rounds, 6), atol=2e-6)
    assert_reconstructs(W, model.predict(X_new), 1e-5)


def test_lightgbm_booster_reloaded_with_schedule_and_early_stopping(tmp_path):
    X, y, X_new, _ = regression(2600)
    params = {
        "verbose": -1,
        "lambda_l2": 1 / 3,
        "bagging_fraction": 0.8,
        "bagging_freq": 1,
        "num_threads": 1,
    }
    booster = lgb.train(
        params,
        lgb.Dataset(X[:2500], y[:2500]),
        80,
        valid_sets=[lgb.Dataset(X[2500:], y[2500:])],
        callbacks=[
            lgb.reset_parameter(learning_rate=lambda k: 5 / (7 + k)),
            lgb.early_stopping(3, verbose=False),
        ],
        keep_training_booster=True,
    )
    assert booster.best_iteration < booster.num_trees()
    booster.save_model(tmp_path / "model.txt")
    own, reloaded = (
        explain(model, X[:2500], y[:2500], X_new)
        for model in (booster, lgb.Booster(model_file=tmp_path / "model.txt"))
    )
    assert_reconstructs(own, booster.predict(X_new), 1e-5)
    np.testing.assert_allclose(reloaded.to_numpy(), own.to_numpy(), atol=1e-8)


def test_lightgbm_rounds_that_find_no_split():
    X, y, X_new, _ = regression(200)
    model = light(
        n_estimators=60, subsample=0.5, subsample_freq=1, min_split_gain=12, learning_rate=0.3
    ).fit(X, y)
    assert model.booster_.num_trees() < 60
    assert_reconstructs(explain(model, X, y, X_new), model.predict(X_new), 1e-5)


def test_lightgbm_does_not_take_reordered_columns_by_position():
    X, y = mixed_frame()
    X = X[["x", "gaps"]]
    with pytest.raises(ValueError, match="another order"):
        explain(light().fit(X, y), X, y, X[["gaps", "x"]])


@pytest.mark.parametrize("reloaded", [False, True])
def test_lightgbm_settings_with_more_digits_than_its_text_keeps(reloaded):
    X, y, X_new, _ = regression(3000)
    shared = {"reg_alpha": 10.123449, "subsample": 0.70190445, "subsample_freq": 1, "verbose": -1}
    classifier = lgb.LGBMClassifier(scale_pos_weight=10.123449, **shared)
    for model, outcomes in ((lgb.LGBMRegressor(**shared), y), (classifier, (y > 7) * 1)):
        booster = model.fit(X, outcomes).booster_
        booster = lgb.Booster(model_str=booster.model_to_string()) if reloaded else booster
        W = explain(booster, X, outcomes, X_new)
        assert_reconstructs(W, booster.predict(X_new), 1e-4 if reloaded else 1e-6)


@pytest.mark.parametrize("bagging", [{}, {"subsample": 0.7, "subsample_freq": 1}], ids=str)
def test_a_setting_that_prints_like_another_is_not_taken_for_it(bagging):
    X, y, X_new, _ = regression(200)
    for outcomes in (y, y - y.mean()):
        found, expected = (
            explain(light(colsample_bytree=share, **bagging).fit(X, outcomes), X, outcomes, X_new)
            for share in (np.arange(0.5, 1.05, 0.1)[-1], 1.0)
        )
        np.testing.assert_allclose(found, expected)
        np.testing.assert_allclose(found.to_numpy().sum(axis=1), 1)


def train(X, y, n_rounds=12, dataset=None, params=None, **options):
    params = {"verbose": -1, "num_threads": 1, "num_leaves": 8} | (params or {})
    rows = lgb.Dataset(X, y, free_raw_data=False, **(dataset or {}))
    return lgb.train(params, rows, n_rounds, **options)


BAGGED = {"bagging_fraction": 0.7, "bagging_freq": 1}
UNFOLLOWED = {
    "lambda_l2": lambda X, y: train(
        X, y, callbacks=[lgb.reset_parameter(lambda_l2=lambda k: 3.0 * k)]
    ),
    "refit": lambda X, y: train(X, y).refit(X[:200], y[:200]),
    "or refit": lambda X, y: lgb.Booster(model_str=UNFOLLOWED["refit"](X, y).model_to_string()),
    "init_model": lambda X, y: train(X, y, params={"lambda_l2": 9}, init_model=train(X, y)),
    "an init_model": lambda X, y: train(X, y, params=BAGGED, init_model=train(X, y, params=BAGGED)),
    "init_score": lambda X, y: train(X, y, dataset={"init_score": X[:, 0] / 9}),
}


@pytest.mark.parametrize("setting", UNFOLLOWED)
def test_fits_that_cannot_be_followed(setting):
    X, y, *_ = regression(400)
    assert_not_followed(UNFOLLOWED[setting](X, y), X, y, setting)


def test_a_custom_objective_and_cross_validated_boosters_are_named():
    X, y, *_ = regression(400)
    custom = train(X, y, params={"objective": lambda f, _: (f - y, np.ones(400))})
    folds = lgb.cv({"verbose": -1}, lgb.Dataset(X, y), 3, stratified=False, return_cvbooster=True)
    for model, name in ((custom, "objective=custom"), (folds["cvbooster"], "CVBooster")):
        with pytest.raises(UnsupportedEstimatorError, match=name):
            DualExplainer(model).fit(X, y)


@pytest.mark.parametrize("n_classes", [2, 3])
def test_a_booster_does_not_keep_class_weights(n_classes):
    X, y, X_new, _ = classification(n_classes, 400)
    y = np.unique(y, return_inverse=True)[1]
    model = lgb.LGBMClassifier(n_estimators=9, class_weight="balanced", verbose=-1).fit(X, y)
    assert_not_followed(model.booster_, X, y, "class_weight", output=1)
    weights = compute_sample_weight("balanced", y)
    assert explain(model.booster_, X, y, X_new, weights, output=1).exact


def test_bundled_features_that_conflict_in_one_row():
    rng = np.random.default_rng(0)
    X = np.eye(8)[rng.integers(0, 8, 30_000)]
    X[0, :2] = 1
    X[0, 2:] = 0
    y = X @ np.arange(8.0) + rng.normal(size=30_000)
    W = assert_not_followed(light().fit(X, y), X, y, "enable_bundle")
    assert np.abs(W.error).max() < 1e-2
    assert explain(light(enable_bundle=False).fit(X, y), X, y, X[:3]).exact


@pytest.mark.parametrize("shift", [0.1, -5])
@pytest.mark.parametrize("bagging", [{}, {"subsample": 0.7, "subsample_freq": 1}], ids=str)
def test_shifted_outcomes_are_wrong_data(shift, bagging):
    X, y, *_ = regression(300)
    with pytest.raises(ReconstructionError, match="mean outcome"):
        DualExplainer(light(**bagging).fit(X, y), approximate=True).fit(X, y + shift)


def test_a_known_cause_does_not_excuse_unrelated_outcomes():
    X, y, *_ = regression(400)
    with pytest.raises(ReconstructionError, match="unrelated"):
        DualExplainer(UNFOLLOWED["refit"](X, y), approximate=True).fit(X, y[::-1])


def test_a_schedule_with_penalised_gains():
    X, y, X_new, _ = regression(400)
    schedule = lgb.reset_parameter(learning_rate=lambda k: 0.3 / (1 + k))
    assert explain(
        train(X, y, params={"feature_contri": [0.5] * 4}, callbacks=[schedule]), X, y, X_new
    ).exact


def test_several_classes_and_no_split():
    X, y, X_new, _ = classification(3)
    model = lgb.LGBMClassifier(boost_from_average=False, min_child_samples=300, verbose=-1)
    assert explain(model.fit(X, y), X, y, X_new, output="calm").exact
