"""LightGBM, XGBoost, CatBoost and LGB+, against a dense reference recursion."""

import numpy as np
import pandas as pd
import pytest
from hypothesis import assume, given
from hypothesis import strategies as st
from models import model as settings
from oracles import dense_boosting
from scipy import sparse
from sklearn.datasets import load_breast_cancer
from sklearn.decomposition import PCA
from sklearn.model_selection import GridSearchCV
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from support import assert_reconstructs, classification, explain, fit, quietly, regression

from skdual import DualExplainer
from skdual.exceptions import ReconstructionError, UnsupportedEstimatorError
from skdual.testing import check_explainer, classification_problems, regression_problems

lgb = pytest.importorskip("lightgbm")
xgb = pytest.importorskip("xgboost")
catboost = pytest.importorskip("catboost")
trees = pytest.importorskip("macroforecast.models.tree")

# LightGBM names the columns of an array, and scikit-learn then misses those names.
pytestmark = pytest.mark.filterwarnings(
    "ignore:X does not have valid feature names", "ignore:.*(XGBRF|gblinear).*deprecated"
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


@given(
    model=settings(lgb.LGBMRegressor, boost_from_average=[True, False], **LIGHTGBM),
    seed=st.integers(0, 99),
    weighted=st.booleans(),
)
def test_lightgbm_matches_the_dense_recursion(model, seed, weighted):
    X, y, X_new, weights = regression(60, seed=seed)
    weights = weights if weighted else np.ones(60)
    model.fit(X, y, sample_weight=weights)
    text = model.booster_.model_to_string()
    state = int(text.split("[bagging_seed: ")[1].split("]")[0])
    described = model.booster_.dump_model()["tree_info"]
    assume(len(described) == 6 and described[0]["num_leaves"] > 1)  # no round was skipped
    first = weights / weights.sum() * model.get_params()["boost_from_average"]
    rounds = []
    for number, tree in enumerate(described):
        if number % model.subsample_freq == 0:
            bag = np.zeros(60)
            for row in range(60):
                state = (214013 * state + 2531011) % 2**32
                bag[row] = (state >> 16) % 32768 / 32768 < model.subsample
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
        settings(xgb.XGBRFRegressor, n_estimators=4, n_jobs=1),
        settings(catboost.CatBoostRegressor, **CATBOOST),
    ],
    ids=["lightgbm", "xgboost", "xgboost_forest", "catboost"],
)
@given(data=st.data(), problem=regression_problems())
def test_regressors_on_awkward_data(models, data, problem):
    assert check(data.draw(models), problem).exact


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
    assert W.to_numpy().min() >= 0  # a row always pushes towards its own class


@pytest.mark.parametrize("library", ["lightgbm", "xgboost"])
def test_classifier_weights_are_newton_contributions(library):
    X, labels, X_new, _ = classification()
    y = (labels == "calm") * 1
    shared = {"n_estimators": 4, "learning_rate": 0.3, "reg_lambda": 2.0, "n_jobs": 1}
    if library == "lightgbm":
        model = lgb.LGBMClassifier(verbose=-1, **shared).fit(X, y)
        train, query = (model.predict(rows, pred_leaf=True) for rows in (X, X_new))
        staged = [model.predict_proba(X, num_iteration=k)[:, 1] for k in (1, 2, 3)]
    else:
        model = xgb.XGBClassifier(**shared).fit(X, y)
        train, query = model.apply(X), model.apply(X_new)
        staged = [model.predict_proba(X, iteration_range=(0, k))[:, 1] for k in (1, 2, 3)]
    expected = np.zeros((6, len(y)))
    for tree, p in enumerate([np.full(len(y), y.mean()), *staged]):
        together = query[:, [tree]] == train[:, tree]
        expected += 0.3 * together * abs(y - p) / (together @ (p * (1 - p)) + 2)[:, None]
    W = explain(model, X, y, X_new)
    np.testing.assert_allclose(W.to_numpy(), expected, atol=1e-6)
    np.testing.assert_allclose(W.offset, np.log(y.mean() / (1 - y.mean())), atol=1e-6)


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
        (light(objective="l1"), "objective=regression_l1"),
        (light(boosting_type="dart"), "boosting=dart"),
        (light(data_sample_strategy="goss"), "goss"),
        (light(linear_tree=True), "linear_tree"),
        (light(path_smooth=2), "path_smooth"),
        (light(monotone_constraints=[1, 0, 0, 0]), "monotone_constraints"),
        (extreme(objective="reg:absoluteerror"), "objective"),
        (extreme(booster="dart", rate_drop=0.2), "dart|rate_drop"),
        (xgb.XGBRegressor(booster="gblinear", n_estimators=2), "gblinear"),
        (extreme(monotone_constraints=(1, 0, 0, 0)), "monotone_constraints"),
        (catboost.CatBoostRegressor(loss_function="MAE", **CATBOOST), "loss_function"),
        (catboost.CatBoostRegressor(langevin=True, **CATBOOST), "langevin"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_settings_without_a_route_are_named(model, setting):
    X, y, *_ = regression()
    with pytest.raises(UnsupportedEstimatorError, match=setting):
        DualExplainer(fit(model, X, y)).fit(X, y)


PLUS = {"min_data_in_leaf": 5, "random_state": 0}
MODELS = {
    "lightgbm": lambda: light(),
    "lightgbm_bagged": lambda: light(subsample=0.7, subsample_freq=1),
    "xgboost": lambda: extreme(),
    "xgboost_bagged": lambda: extreme(subsample=0.7),
    "catboost": lambda: catboost.CatBoostRegressor(**CATBOOST),
    "lgb_plus": lambda: trees.LGBPlusRegressor(n_ensemble=2, n_steps=8, **PLUS),
    "lgba_plus": lambda: trees.LGBAPlusRegressor(n_cycles=3, trees_per_cycle=2, **PLUS),
}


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


def test_lightgbm_does_not_take_reordered_columns_by_position():
    X, y = mixed_frame()
    X = X[["x", "gaps"]]
    with pytest.raises(ValueError, match="another order"):
        explain(light().fit(X, y), X, y, X[["gaps", "x"]])


@pytest.mark.parametrize("make", [light, extreme])
def test_forgotten_sample_weights_are_refused(make):
    X, y, _, weights = regression()
    with pytest.raises(ReconstructionError, match="sample_weight"):
        DualExplainer(make().fit(X, y, sample_weight=weights)).fit(X, y)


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


@pytest.mark.parametrize("reloaded", [False, True])
def test_lightgbm_settings_with_more_digits_than_its_text_keeps(reloaded):
    X, y, X_new, _ = regression(3000)
    shared = {"reg_alpha": 10.123449, "subsample": 0.70190445, "subsample_freq": 1, "verbose": -1}
    classifier = lgb.LGBMClassifier(scale_pos_weight=10.123449, **shared)
    for model, outcomes in ((lgb.LGBMRegressor(**shared), y), (classifier, (y > 7) * 1)):
        booster = model.fit(X, outcomes).booster_
        booster = lgb.Booster(model_str=booster.model_to_string()) if reloaded else booster
        W = explain(booster, X, outcomes, X_new)
        assert_reconstructs(W, booster.predict(X_new, raw_score=True), 1e-4 if reloaded else 1e-6)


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
