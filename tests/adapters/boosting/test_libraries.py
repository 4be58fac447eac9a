"""CatBoost, and what holds for every boosting library."""

import numpy as np
import pandas as pd
import pytest
from boosters import (
    CATBOOST,
    KNOWN_WARNINGS,
    LIGHTGBM,
    MODELS,
    XGBOOST,
    catboost,
    extreme,
    lgb,
    light,
    mixed_frame,
    xgb,
)
from hypothesis import given
from hypothesis import strategies as st
from models import model as settings
from oracles import dense_boosting
from scipy import sparse
from sklearn.model_selection import GridSearchCV
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from support import (
    assert_not_followed,
    assert_reconstructs,
    explain,
    fit,
    quietly,
    regression,
)

from skdual import DualExplainer
from skdual.exceptions import ReconstructionError, UnsupportedEstimatorError
from skdual.testing import check_explainer, classification_problems, regression_problems

pytestmark = KNOWN_WARNINGS


@given(
    model=settings(
        catboost.CatBoostRegressor,
        l2_leaf_reg=[0.5, 3],
        learning_rate=[0.1, 1 / 3],
        boosting_type=["Plain", "Ordered"],
        bootstrap_type=["MVS", "Bernoulli", "Bayesian"],
        **CATBOOST,
    ),
    seed=st.integers(0, 99),
)
def test_catboost_matches_the_dense_recursion(model, seed):
    X, y, X_new, weights = regression(60, seed=seed)
    model.fit(X, y, sample_weight=weights)
    params = model.get_params()
    rounds = [
        [
            (
                train,
                query,
                weights,
                params["learning_rate"],
                params["l2_leaf_reg"] * weights.mean(),
                [],
            )
        ]
        for train, query in zip(
            model.calc_leaf_indexes(X).T, model.calc_leaf_indexes(X_new).T, strict=True
        )
    ]
    W = explain(model, X, y, X_new, weights)
    np.testing.assert_allclose(
        W.to_numpy(), dense_boosting(weights / weights.sum(), rounds, 6), atol=1e-6
    )
    assert_reconstructs(W, model.predict(X_new), 1e-5)


def check(model, problem, **params):
    fit(model, problem.X, problem.y, problem.sample_weight)
    with quietly():
        return check_explainer(
            model,
            problem.X,
            problem.y,
            problem.X_new,
            sample_weight=problem.sample_weight,
            **params,
        )


@pytest.mark.parametrize(
    "models",
    [
        settings(lgb.LGBMRegressor, **LIGHTGBM),
        settings(xgb.XGBRegressor, **XGBOOST),
        settings(lgb.LGBMRegressor, objective=["l1", "quantile", "huber", "fair"], **LIGHTGBM),
        settings(
            xgb.XGBRegressor,
            objective="reg:absoluteerror",
            **XGBOOST | {"tree_method": ["hist", "approx"]},
        ),
        settings(xgb.XGBRFRegressor, n_estimators=4, n_jobs=1),
        settings(catboost.CatBoostRegressor, **CATBOOST),
    ],
    ids=["lightgbm", "xgboost", "lightgbm_robust", "xgboost_robust", "xgboost_forest", "catboost"],
)
@given(data=st.data(), problem=regression_problems())
def test_regressors_on_awkward_data(models, data, problem):
    W = check(data.draw(models), problem)
    rounding = W.internals.terms.rounding
    assert (abs(W.error) <= rounding).all()
    # In float32, a few outcomes near 1,000 may spread too little for the bound to prove anything.
    assert W.exact or (W.target.min() > 900 and rounding.max() > 0.009 * W.target.std())


@pytest.mark.parametrize(
    "models",
    [
        settings(
            lgb.LGBMClassifier,
            class_weight=[None, "balanced"],
            is_unbalance=[False, True],
            **LIGHTGBM,
        ),
        settings(
            xgb.XGBClassifier, min_child_weight=[0.1, 1], scale_pos_weight=[None, 3], **XGBOOST
        ),
    ],
    ids=["lightgbm", "xgboost"],
)
@given(data=st.data(), problem=classification_problems())
def test_classifiers_on_awkward_data(models, data, problem):
    codes = np.unique(problem.y, return_inverse=True)[1]
    problem = type(problem)(problem.X, codes, problem.X_new, problem.sample_weight)
    W = check(data.draw(models), problem, output=data.draw(st.integers(0, codes.max())))
    assert W.exact
    np.testing.assert_allclose(W.to_numpy().sum(axis=1), 1)


@pytest.mark.parametrize("make", [light, lambda: extreme(enable_categorical=True)])
def test_categories_and_gaps(make):
    X, y = mixed_frame()
    model = make()
    if make is light:
        model.set_params(min_data_per_group=5, cat_smooth=1)
    assert_reconstructs(explain(model.fit(X, y), X, y, X[:30]), model.predict(X[:30]), 1e-5)


@pytest.mark.parametrize("make", [light, extreme])
def test_defaults_sparse_rows_pipelines_and_searches(make):
    X, y, X_new, weights = regression(200)
    model = make().fit(sparse.csr_matrix(X * (X > 0)), y)
    assert explain(model, sparse.csr_matrix(X * (X > 0)), y, sparse.csr_matrix(X_new)).exact
    step = type(model).__name__.lower()
    search = GridSearchCV(
        make_pipeline(StandardScaler(), make()), {f"{step}__reg_lambda": [1, 9]}, cv=2
    )
    with quietly():
        explainer = DualExplainer(search).fit(X, y, weights)
    assert_reconstructs(explainer.explain(X_new), explainer.estimator_.predict(X_new), 1e-5)


def test_catboost_defaults_in_a_pipeline_and_unfitted():
    X, y, X_new, _ = regression(200)
    pipeline = make_pipeline(StandardScaler(), catboost.CatBoostRegressor(**CATBOOST))
    unfitted = explain(pipeline, X, y, X_new)
    assert not pipeline[-1].is_fitted()
    assert_reconstructs(explain(pipeline.fit(X, y), X, y, X_new), unfitted.prediction, 1e-5)


@pytest.mark.parametrize("make", [light, extreme])
def test_a_huge_mean_is_not_called_exact(make):
    X, y, X_new, _ = regression(200)
    assert explain(make().fit(X, y + 1000), X, y + 1000, X_new).exact
    with pytest.warns(UserWarning, match="Centre y"):
        explainer = DualExplainer(make().fit(X, y + 1e6)).fit(X, y + 1e6)
    with quietly():
        assert not explainer.explain(X_new).exact


@pytest.mark.parametrize(
    ("model", "setting"),
    [
        (light(objective="mape"), "objective=mape"),
        (light(boosting_type="dart"), "boosting=dart"),
        (light(linear_tree=True), "linear_tree"),
        (light(path_smooth=2), "path_smooth"),
        (extreme(objective="reg:squaredlogerror"), "objective"),
        (extreme(booster="dart", rate_drop=0.2), "dart|rate_drop"),
        (xgb.XGBRegressor(booster="gblinear", n_estimators=2), "gblinear"),
        (catboost.CatBoostRegressor(loss_function="LogCosh", **CATBOOST), "loss_function"),
        (catboost.CatBoostRegressor(langevin=True, **CATBOOST), "langevin"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_settings_without_a_route_are_named(model, setting):
    X, y, *_ = regression()
    with pytest.raises(UnsupportedEstimatorError, match=setting):
        DualExplainer(fit(model, X, y)).fit(X, y)


@pytest.mark.parametrize("name", MODELS)
def test_wrong_data_and_wrong_columns_are_refused(name):
    X, y, *_ = regression(120)
    X = pd.DataFrame(X, columns=list("abcd"))
    model = MODELS[name]().fit(X, y)
    for rows, outcomes in (
        (X[:-1], y[:-1]),
        (X, y[::-1]),
        (X, 2 * y),
        (X, y + (np.arange(120) == 7)),
    ):
        with pytest.raises(ReconstructionError, match="not the data"):
            DualExplainer(model).fit(rows, outcomes)
    explainer = DualExplainer(model).fit(X, y)
    with pytest.raises(Exception, match=r"(?i)feature|names"):
        explainer.explain(X.rename(columns={"a": "z"}))
    W = explainer.explain(X[:5])
    before = W.to_numpy()
    model.fit(X, y[::-1])
    with pytest.raises(ReconstructionError, match="fit again"):
        explainer.explain(X[:5])
    np.testing.assert_array_equal(W.to_numpy(), before)


@pytest.mark.parametrize("make", [light, extreme])
def test_forgotten_sample_weights_are_refused(make):
    X, y, _, weights = regression()
    with pytest.raises(ReconstructionError, match="sample_weight"):
        DualExplainer(make().fit(X, y, sample_weight=weights)).fit(X, y)


@pytest.mark.parametrize("change", [(2.0, 0.0), (1.0, 9.0)], ids=["scale", "bias"])
def test_catboost_after_set_scale_and_bias(change):
    X, y, *_ = regression(200)
    model = catboost.CatBoostRegressor(**CATBOOST).fit(X, y)
    model.set_scale_and_bias(*change)
    assert_not_followed(model, X, y, "set_scale_and_bias")


def test_catboost_sums_and_continued_training():
    X, y, X_new, _ = regression(200)
    first = catboost.CatBoostRegressor(learning_rate=0.3, **CATBOOST).fit(X, y)
    total = catboost.sum_models([first, first], [0.5, 0.5])
    for model in (total, catboost.to_regressor(total)):
        with pytest.raises(UnsupportedEstimatorError, match="sum_models"):
            DualExplainer(model).fit(X, y)
    same, other = (
        catboost.CatBoostRegressor(learning_rate=rate, **CATBOOST).fit(X, y, init_model=first)
        for rate in (0.3, 0.1)
    )
    np.testing.assert_allclose(explain(same, X, y, X_new).to_numpy().sum(axis=1), 1)
    assert_not_followed(other, X, y, "init_model")


@pytest.mark.parametrize(
    "name", ["lightgbm", "lightgbm_bagged", "xgboost", "xgboost_bagged", "catboost"]
)
@pytest.mark.parametrize("seed", range(4))
def test_a_few_wrong_rows_are_not_taken_for_a_setting(name, seed):
    X, y, *_ = regression(300, seed=seed)
    model, rows = MODELS[name]().fit(X, y), np.random.default_rng(seed).permutation(300)[:2]
    swapped, moved = y.copy(), X.copy()
    swapped[rows], moved[rows] = y[rows[::-1]], -X[rows]
    for given_X, given_y in ((X, swapped), (moved, y)):
        with pytest.raises(ReconstructionError):
            DualExplainer(model, approximate=True).fit(given_X, given_y)
