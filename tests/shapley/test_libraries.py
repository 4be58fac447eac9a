"""Shapley values of trees against those that shap and the boosting libraries give."""

from dataclasses import replace
from functools import partial

import numpy as np
import pandas as pd
import pytest
from boosters import (
    CATBOOST,
    KNOWN_WARNINGS,
    MODELS,
    catboost,
    extreme,
    lgb,
    light,
    mixed_frame,
    xgb,
)
from oracles import shapley_values
from scipy import sparse
from scipy.special import expit, logit
from sklearn import ensemble, tree
from support import SKLEARN, classification, fit, quietly, regression

from skdual import DualExplainer
from skdual.adapters._boosting.readers import lightgbm_splits
from skdual.adapters._boosting.readers.catboost_json import exported
from skdual.exceptions import UnsupportedEstimatorError

pytestmark = KNOWN_WARNINGS


def brute_force_catboost(model, X):
    """Its own values of non-symmetric trees need not sum to its predictions."""
    export = exported(model)
    floats = export["features_info"]["float_features"]

    def expected(node, x, known):
        """Return the mean value, and the cover."""
        if "split" not in node:
            return node["value"], node["weight"]
        (left, a), (right, b) = (expected(node[side], x, known) for side in ("left", "right"))
        j, border = node["split"]["float_feature_index"], node["split"]["border"]
        is_high = floats[j]["nan_value_treatment"] == "AsTrue" if np.isnan(x[j]) else x[j] > border
        mean = (a * left + b * right) / (a + b or 1)
        return (right if is_high else left) if known[j] else mean, a + b

    def value(x, known):
        return model.get_scale_and_bias()[1] + sum(
            expected(t, x, known)[0] for t in export["trees"]
        )

    return np.array([shapley_values(partial(value, x), 4) for x in X.astype(np.float32)])


def own_values(model, X, **options):
    """Return a library's values with the base value last, as queries by scores by features."""
    if type(model).__module__.startswith("lightgbm"):
        values = model.predict(X, pred_contrib=True)
        values = values.toarray() if sparse.issparse(values) else values
    elif type(model).__module__.startswith("xgboost"):
        rows = xgb.DMatrix(X, enable_categorical=True, missing=model.missing, **options)
        values = model.get_booster().predict(rows, pred_contribs=True)
    elif (
        model.get_all_params()["grow_policy"] != "SymmetricTree"
        and not model.get_cat_feature_indices()
    ):
        values = brute_force_catboost(model, X)
    else:
        pool = catboost.Pool(X, cat_features=model.get_cat_feature_indices())
        values = model.get_feature_importance(pool, "ShapValues")
    return np.reshape(values, (X.shape[0], -1, X.shape[1] + 1))


def assert_same_values(model, X, y, X_new, sample_weight=None, output=None):
    explainer = DualExplainer(model, scale="link", output=output).fit(X, y, sample_weight)
    expected = own_values(model, X_new)[:, output or 0]
    atol = 1e-5 if type(model).__module__.startswith("xgboost") else 1e-10  # it works in float32
    for count in (3, X_new.shape[0]):  # worked out, and looked up
        a = explainer.explain_features(X_new[:count])
        np.testing.assert_allclose(a.values, expected[:count, :-1], atol=atol)
        np.testing.assert_allclose(a.base_values, expected[:count, -1], atol=max(atol, 1e-6))


def cat(cls=catboost.CatBoostRegressor, **params):
    return cls(**CATBOOST | {"iterations": 15} | params)


REGRESSORS = {
    "lightgbm": lambda: light(),
    "lightgbm_bagged": lambda: light(subsample=0.7, subsample_freq=1, reg_alpha=2),
    "lightgbm_zeros": lambda: light(zero_as_missing=True),
    "lightgbm_no_missing": lambda: light(use_missing=False),
    "lightgbm_poisson": lambda: light(objective="poisson"),
    "lightgbm_quantile": lambda: light(objective="quantile"),
    "lightgbm_monotone": lambda: light(monotone_constraints=[1, -1, 0, 0]),
    "lightgbm_unsplit": lambda: light(min_child_samples=500),
    "xgboost": lambda: extreme(),
    "xgboost_pruned": lambda: extreme(tree_method="exact", gamma=8, max_depth=5),
    "xgboost_zero_missing": lambda: extreme(missing=0.0),
    "xgboost_forest": lambda: extreme(num_parallel_tree=2, subsample=0.7),
    "xgboost_tweedie": lambda: extreme(objective="reg:tweedie"),
    "catboost": lambda: cat(),
    "catboost_deep": lambda: cat(depth=8, nan_mode="Max"),
    "catboost_depthwise": lambda: cat(iterations=4, grow_policy="Depthwise", nan_mode="Max"),
    "catboost_lossguide": lambda: cat(iterations=4, grow_policy="Lossguide", depth=5),
}


@pytest.mark.parametrize("weighted", [False, True])
@pytest.mark.parametrize("name", REGRESSORS)
def test_regressors_with_gaps_zeros_and_ties(name, weighted):
    X, y, _, weights = regression(300)
    X, weights = X.round(1), weights if weighted else None
    X[::6, 0], X[::4, 1] = np.nan, 0
    X_new = X[:100].copy()
    X_new[::3, 2] = np.nan  # which training never saw
    assert_same_values(fit(REGRESSORS[name](), X, abs(y), weights), X, abs(y), X_new, weights)


CLASSIFIERS = {
    "lightgbm": lambda: lgb.LGBMClassifier(n_estimators=8, verbose=-1, n_jobs=1),
    "xgboost": lambda: xgb.XGBClassifier(n_estimators=8, max_depth=3, n_jobs=1),
    "catboost": lambda: cat(catboost.CatBoostClassifier),
}


@pytest.mark.parametrize("n_classes", [2, 3])
@pytest.mark.parametrize("name", CLASSIFIERS)
def test_classifiers(name, n_classes):
    X, labels, *_ = classification(n_classes, 300)
    y = np.unique(labels, return_inverse=True)[1]
    model = fit(CLASSIFIERS[name](), X, y)
    assert_same_values(model, X, y, X[:80], output=None if n_classes == 2 else 2)


def test_a_probability_has_the_raw_values_times_the_slope():
    X, labels, X_new, _ = classification(2, 300)
    y = 1 * (labels == "calm")
    model = fit(CLASSIFIERS["lightgbm"](), X, y)
    raw = own_values(model, X_new)[:, 0]
    slope = (expit(raw.sum(axis=1)) - y.mean()) / (raw.sum(axis=1) - logit(y.mean()))
    for output, sign in ((1, 1), (0, -1)):
        a = DualExplainer(model, output=output).fit(X, y).explain_features(X_new)
        np.testing.assert_allclose(a.values, sign * slope[:, None] * raw[:, :-1], atol=1e-9)
        assert (a.scale, a.positive_class, a.coefficients) == ("probability", output, None)


@pytest.mark.parametrize("scale", ["link", "response"])
def test_an_exposure_goes_to_the_base_value(scale):
    X, y, X_new, years = regression(300)
    counts = np.random.default_rng(0).poisson(abs(y) * years)
    model = fit(light(objective="poisson"), X, counts, init_score=np.log(years))
    explainer = DualExplainer(model, scale=scale).fit(X, counts, init_score=np.log(years))
    one, two = (explainer.explain_features(X_new, init_score=np.log(t)) for t in (1, 2))
    if scale == "link":
        np.testing.assert_allclose(two.values, own_values(model, X_new)[:, 0, :-1], atol=1e-10)
        np.testing.assert_allclose(two.base_values - one.base_values, np.log(2))
    else:
        np.testing.assert_allclose(two.values, 2 * one.values)
    joint = explainer.explain_joint(X_new, {"a": (0, 99)}, init_score=np.log(2))
    cells = joint["contribution"].to_numpy().reshape(6, 5, 3)
    np.testing.assert_allclose(cells.sum(axis=2)[:, :-1], two.values, atol=1e-5)


@pytest.mark.parametrize("name", ["lightgbm", "lightgbm_one_hot", "xgboost", "xgboost_one_hot"])
def test_categories_that_are_missing_unseen_or_in_another_order(name):
    X, y = mixed_frame()
    size = {"max_cat_to_onehot": 20 if name.endswith("one_hot") else 2}
    model = (
        light(min_data_per_group=5, **size)
        if "light" in name
        else extreme(enable_categorical=True, **size)
    )
    X_new = X[:90].copy()
    if "light" in name or xgb.__version__ >= "3.1":
        X_new["few"] = X_new["few"].cat.reorder_categories(["c", "a", "b"])
    if "light" in name:
        X_new["many"] = X_new["many"].cat.rename_categories({3: 77})
    assert_same_values(fit(model, X, y), X, y, X_new)


@pytest.mark.parametrize("policy", ["SymmetricTree", "Depthwise"])
def test_catboost_categories_alone_are_split_and_their_combinations_are_not(policy):
    X, y = mixed_frame()
    X = X.assign(many=X["many"].cat.codes.astype(str), few=X["few"].astype(str))
    X, X_new = X[60:], X[:60].replace({"many": {"3": "unseen"}})
    settings = {"cat_features": ["many", "few"], "grow_policy": policy, "one_hot_max_size": 3}
    assert_same_values(fit(cat(max_ctr_complexity=1, **settings), X, y[60:]), X, y[60:], X_new)
    if policy != "SymmetricTree":  # only those have combinations
        return
    y = y[60:] + 5 * ((X["few"] == "a") ^ (X["many"] > "4"))
    combined = fit(cat(max_ctr_complexity=2, **settings | {"one_hot_max_size": 1}), X, y)
    explainer = DualExplainer(combined).fit(X, y)
    with pytest.raises(UnsupportedEstimatorError, match=r"combinations.*max_ctr_complexity=1"):
        explainer.explain_features(X_new)
    table = explainer.explain_similarity(X_new[:1], 1)
    assert table["part"].isna().all()
    assert table["train_value"].tolist()[2:] == X.iloc[table["train_row"][0]].tolist()[2:]


@pytest.mark.parametrize("build", [light, extreme])
def test_sparse_rows_and_whole_numbers(build):
    X, y, *_ = regression(300)
    rows = sparse.csr_matrix(X * (X > 0))
    assert_same_values(fit(build(), rows, y), rows, y, rows[:70])
    whole = (2**25 + 10 * X).astype(int)  # which float32 rounds
    for rows in (whole, pd.DataFrame(whole, columns=list("abcd"))):
        assert_same_values(fit(build(), rows, y), rows, y, rows[:70])


def test_splits_that_disagree_with_the_librarys_leaves_are_refused(monkeypatch):
    X, y, X_new, _ = regression(200)
    explainer, read = DualExplainer(light()).fit(X, y), lightgbm_splits.tree_nodes
    monkeypatch.setattr(
        lightgbm_splits, "tree_nodes", lambda r: replace(read(r), threshold=read(r).threshold + 0.5)
    )
    with pytest.raises(UnsupportedEstimatorError, match="other leaves than it reports"):
        explainer.explain_features(X_new)


@pytest.mark.parametrize("name", ["lgb_plus", "lgba_plus"])
def test_lgb_plus_gives_an_unused_column_nothing(monthly, name):
    X, y, X_new = (each.assign(flat=1.0) if each.ndim == 2 else each for each in monthly)
    model = fit(MODELS[name](), X, y)
    a = DualExplainer(model).fit(X, y).explain_features(X_new)
    assert a.to_frame().abs().mean().idxmax() == "oil"
    assert not a.to_frame()["flat"].any()
    np.testing.assert_allclose(
        a.base_values + a.values.sum(axis=1), model.predict(X_new), atol=1e-6
    )


SCIKIT_LEARN = [
    tree.DecisionTreeRegressor(random_state=0),
    ensemble.RandomForestRegressor(5, random_state=0),
    ensemble.RandomForestRegressor(5, monotonic_cst=[1, -1, 0, 0], random_state=0),
    ensemble.ExtraTreesClassifier(5, random_state=0),
    ensemble.GradientBoostingRegressor(n_estimators=9, subsample=0.7, random_state=0),
    ensemble.GradientBoostingRegressor(n_estimators=9, loss="huber"),
    ensemble.GradientBoostingClassifier(n_estimators=9),
    ensemble.HistGradientBoostingRegressor(max_iter=9),
    ensemble.HistGradientBoostingClassifier(max_iter=9),
]


@pytest.mark.parametrize("model", SCIKIT_LEARN, ids=lambda model: type(model).__name__)
def test_scikit_learn_against_shap(model):
    with quietly():
        shap = pytest.importorskip("shap")
    X, y, _, weights = (classification if "Class" in str(model) else regression)(n_rows=200)
    X_new = regression(150, seed=1)[0]
    a = (
        DualExplainer(fit(model, X, y, weights), scale="link")
        .fit(X, y, weights)
        .explain_features(X_new)
    )
    expected = shap.TreeExplainer(model).shap_values(X_new, check_additivity=False)
    np.testing.assert_allclose(
        a.values, expected[..., 1] if expected.ndim == 3 else expected, atol=1e-12
    )


@pytest.mark.parametrize(
    "cls",
    [
        ensemble.HistGradientBoostingRegressor,
        ensemble.RandomForestRegressor,
        ensemble.ExtraTreesRegressor,
    ],
)
def test_scikit_learns_categories_go_to_their_own_column(cls):
    if SKLEARN < (1, 10) and "Hist" not in cls.__name__:
        pytest.skip("its forests take no categories")
    X, _ = mixed_frame()
    y = 5.0 * X["many"].isin([1, 4, 6]) + X["gaps"].isna()
    model = fit(cls(categorical_features=[False, False, True, True], random_state=0), X, y)
    X_new = X[:50].assign(many=X["many"][:50].cat.rename_categories({3: 77}))
    a = DualExplainer(model).fit(X, y).explain_features(X_new)
    assert a.to_frame().abs().mean().nlargest(2).index.tolist() == ["many", "gaps"]
    np.testing.assert_allclose(
        a.base_values + a.values.sum(axis=1), model.predict(X_new), atol=1e-12
    )
