"""The tables by feature, as users call them."""

import pickle
import tracemalloc

import models
import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from sklearn import ensemble, linear_model, svm
from sklearn.base import clone
from sklearn.calibration import CalibratedClassifierCV
from sklearn.compose import make_column_transformer
from sklearn.decomposition import PCA
from sklearn.feature_extraction.text import TfidfVectorizer
from sklearn.gaussian_process import GaussianProcessRegressor, kernels
from sklearn.impute import SimpleImputer
from sklearn.kernel_ridge import KernelRidge
from sklearn.multiclass import OneVsRestClassifier
from sklearn.neighbors import KNeighborsRegressor
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import FunctionTransformer, OneHotEncoder, StandardScaler
from sklearn.tree import DecisionTreeClassifier, DecisionTreeRegressor
from support import classification, fit, logistic, parts_by_row, quietly, regression, short

import skdual
from skdual import DualExplainer, LinearShapExplainer
from skdual._explainers import by_feature, similarity
from skdual.diagnostics import TopObservations
from skdual.exceptions import ReconstructionError, UnsupportedEstimatorError

FOREST = ensemble.RandomForestRegressor(20, min_samples_leaf=2, random_state=0)
BOOSTING = ensemble.GradientBoostingRegressor(n_estimators=30, random_state=0)
FAMILIES = [FOREST, BOOSTING, KernelRidge(kernel="rbf"), linear_model.Ridge()]
TREE = DecisionTreeClassifier(max_depth=3, random_state=0)


def assert_both_margins(explainer, X, X_new):
    """Over features the parts give W, and over rows each feature's Shapley value."""
    W, a = explainer.explain(X_new), explainer.explain_features(X_new)
    parts, episodes = parts_by_row(explainer, X_new, len(X)), np.arange(len(X)) % 3
    np.testing.assert_allclose(parts.sum(axis=1), W.to_numpy(), atol=1e-9)
    joint = explainer.explain_joint(X_new, episodes)["contribution"].to_numpy()
    joint = joint.reshape(*parts.shape[:2], 4)
    centred = W.target - W.internals.centre[0]
    by_episode = parts @ (centred[:, None] * (episodes[:, None] == np.arange(3)))
    np.testing.assert_allclose(joint[:, :, :3], by_episode, atol=1e-9)
    np.testing.assert_allclose(
        joint[:, :, 3].sum(axis=1), W.attribute(episodes).base_values, atol=1e-9
    )
    # The values are the model's own, which the weights match only as well as its solver converged.
    slack = 1e-5 if W.exact else 0.05 * W.target.std()
    np.testing.assert_allclose(joint[:, :-1].sum(axis=2), a.values, atol=slack)
    np.testing.assert_allclose(a.base_values + a.values.sum(axis=1), W.prediction, atol=1e-6)


UNSPLIT = {
    "neighbors",
    "radius",
    "network",
    "krr",
    "krr_polynomial",
    "gaussian_process",
    "svr",
    "bagging",
}


@pytest.mark.parametrize("name", sorted(models.REGRESSORS.keys() - UNSPLIT))
@given(data=st.data(), seed=st.integers(0, 1000))
def test_both_margins_of_regressors(name, data, seed):
    X, y, X_new, _ = regression(40, seed=seed)
    model = fit(clone(data.draw(models.REGRESSORS[name])), X, y)
    with quietly():
        assert_both_margins(DualExplainer(model, approximate=True).fit(X, y), X, X_new[:2])


CLASSIFIERS = [
    logistic(tol=1e-9),
    linear_model.RidgeClassifier(),
    ensemble.RandomForestClassifier(4, class_weight="balanced", random_state=0),
    ensemble.GradientBoostingClassifier(n_estimators=5),
    ensemble.BaggingClassifier(logistic(tol=1e-9), 3, max_features=0.75, random_state=0),
    ensemble.BaggingClassifier(make_pipeline(TREE), 8, max_samples=5, random_state=0),
    ensemble.VotingClassifier([("a", TREE), ("b", logistic(tol=1e-9))], voting="soft"),
    ensemble.StackingClassifier([("a", TREE), ("b", logistic(tol=1e-9))], passthrough=True),
    CalibratedClassifierCV(TREE, cv=2),
    CalibratedClassifierCV(OneVsRestClassifier(svm.SVC()), ensemble=False),
    OneVsRestClassifier(TREE),
]


@pytest.mark.parametrize("scale", ["response", "link"])
@pytest.mark.parametrize("n_classes", [2, 3])
@pytest.mark.parametrize("model", CLASSIFIERS, ids=short)
def test_both_margins_of_classifiers(model, n_classes, scale):
    X, y, X_new, _ = classification(n_classes, 60)
    model = fit(clone(model), X, y)
    assert_both_margins(DualExplainer(model, output="bust", scale=scale).fit(X, y), X, X_new[:3])


def test_both_margins_of_trees_on_top_of_another_model():
    X, y, X_new, _ = regression(60)
    X_new = X_new.astype(np.float32).astype(float)  # as its init model gets them
    model = clone(BOOSTING).set_params(init=linear_model.Lasso(0.2, tol=1e-12))
    assert_both_margins(DualExplainer(model).fit(X, y), X, X_new)


@pytest.mark.parametrize("model", FAMILIES, ids=short)
def test_a_planted_cause_comes_out_on_top(model):
    """Only in the oil shock is oil high, and only there is inflation."""
    rng, dates = np.random.default_rng(0), pd.period_range("1960-01", periods=300, freq="M")
    X = pd.DataFrame(rng.normal(size=(300, 5)), dates, ["wages", "rates", "oil", "money", "gold"])
    X.loc["1974":"1975", "oil"] += 5
    y = 8 * dates.year.isin([1974, 1975]) + 0.3 * X["wages"] + rng.normal(size=300) / 3
    today = pd.DataFrame([[0.3, -0.2, 5.0, 0.1, 0.4]], columns=X.columns)
    explainer = DualExplainer(model).fit(X, y)
    joint = explainer.explain_joint(today, {"shock": ("1974", "1975"), "60s": ("1960", "1969")})
    top = joint.loc[joint["contribution"].idxmax()]
    assert (top["feature"], top["episode_group"]) == ("oil", "shock")
    table = explainer.explain_similarity(today)
    assert table["train_index"].dt.year.isin([1974, 1975]).all()
    assert table.groupby("feature")["part"].sum().idxmax() == "oil"


def prepared(model):
    numbers = make_pipeline(SimpleImputer(add_indicator=True), StandardScaler())
    steps = make_column_transformer((OneHotEncoder(), ["city"]), remainder=numbers)
    return make_pipeline(steps, clone(model))


@pytest.mark.parametrize("model", FAMILIES, ids=short)
def test_expansions_are_summed_back_and_cells_are_the_users(housing, model):
    X, y, X_new = housing
    pipeline = prepared(model).fit(X, y)
    explainer, design = DualExplainer(pipeline).fit(X, y), pipeline[0].transform
    inner = DualExplainer(pipeline[-1]).fit(design(X), y).explain_features(design(X_new)).values
    a = explainer.explain_features(X_new[X_new.columns[::-1]])
    expected = [inner[:, :3].sum(axis=1), inner[:, 3], inner[:, 4] + inner[:, 6], inner[:, 5]]
    np.testing.assert_allclose(a.values, np.transpose(expected), atol=1e-12)
    assert a.feature_names == list(X)
    assert a.index.equals(X_new.index)
    assert a.data[:, 0].tolist() == X_new["city"].tolist()
    table = explainer.explain_similarity(X_new, 3)
    assert " ".join(table) == (
        "test_row test_index train_row train_index rank weight train_y "
        "feature value train_value part"
    )
    top = TopObservations(3, "weight").transform(explainer.explain(X_new))
    pd.testing.assert_frame_equal(table.iloc[::5, :7].reset_index(drop=True), top[list(table)[:7]])
    np.testing.assert_allclose(table.groupby(["test_row", "rank"])["part"].sum(), top["weight"])
    for name in X:
        own = table[table["feature"] == name]
        for cells, rows in (
            (own["value"], X_new[name][own["test_index"]]),
            (own["train_value"], X[name][own["train_index"]]),
        ):
            np.testing.assert_equal(cells.tolist(), rows.tolist())


def test_behind_a_mixing_step_the_features_are_its_outputs(monthly):
    X, y, X_new = monthly
    model = make_pipeline(PCA(2), clone(FOREST)).fit(X, y)
    explainer = DualExplainer(model).fit(X, y)
    a = explainer.explain_features(X_new)
    assert a.feature_names == ["pca0", "pca1"]
    np.testing.assert_allclose(a.data, model[0].transform(X_new))
    with pytest.raises(ValueError, match=r"'oil', which is not among.*pca0.*PCA"):
        explainer.explain_features(X_new, features={"prices": ["oil"]})
    members = [(name, make_pipeline(PCA(1), FOREST)) for name in "ab"]
    voting = ensemble.VotingRegressor([*members, ("c", linear_model.Ridge())])
    names = DualExplainer(voting).fit(X, y).explain_features(X_new).feature_names
    assert names == [*X, "a__pca0", "b__pca0"]


def test_texts_are_split_by_word():
    texts = ["oil rises", "oil falls", "wages rise", "wages fall", "rates"] * 4
    model = make_pipeline(TfidfVectorizer(), DecisionTreeRegressor(random_state=0))
    explainer = DualExplainer(model).fit(texts, [5.0, 5, 0, 0, 0] * 4)
    table = explainer.explain_similarity(["oil"], 1).set_index("feature")
    assert table["part"].idxmax() == "oil"
    assert table.loc["oil", "value"] == 1


@pytest.mark.parametrize(
    "model", [linear_model.Lasso(0.1), prepared(linear_model.Ridge()), logistic()], ids=short
)
def test_linear_values_are_those_of_the_linear_explainer(housing, model):
    X, y, X_new = housing
    y = y > 8 if hasattr(model, "predict_proba") else y
    X, X_new = (
        rows if hasattr(model, "steps") else rows[["city_size", "rooms"]] for rows in (X, X_new)
    )
    ours = DualExplainer(fit(model, X, y), scale="link").fit(X, y).explain_features(X_new)
    theirs = LinearShapExplainer(model).fit(X).explain(X_new)
    for name in ("values", "base_values", "prediction", "coefficients"):
        np.testing.assert_allclose(getattr(ours, name), getattr(theirs, name), atol=1e-11)
    assert (ours.scale, ours.positive_class) == (theirs.scale, theirs.positive_class)


def test_blocks_sum_their_columns(monthly):
    X, y, X_new = monthly
    explainer = DualExplainer(FOREST).fit(X, y)
    blocks = {"real": ["wages", "oil"], "policy": "rates"}
    sums = np.array([[1, 0, 0], [1, 0, 0], [0, 1, 0], [0, 0, 1]])
    a = explainer.explain_features(X_new, features=blocks)
    assert a.feature_names == ["real", "policy", "other"]
    np.testing.assert_allclose(a.values, explainer.explain_features(X_new).values @ sums)
    np.testing.assert_array_equal(a.data, np.c_[np.full(12, np.nan), X_new[["rates", "money"]]])
    whole, summed = (parts_by_row(explainer, X_new, 120, features=f) for f in (None, blocks))
    np.testing.assert_allclose(summed[:, :-1], sums.T @ whole[:, :-1], atol=1e-14)
    joint = explainer.explain_joint(X_new, {"a": ("1970", "1971")}, features=blocks)
    table = joint.pivot_table("contribution", "test_row", "feature", "sum", sort=False)
    np.testing.assert_allclose(table, np.c_[a.values, a.base_values], atol=1e-12)
    by_position = DualExplainer(FOREST).fit(X.to_numpy(), y.to_numpy())
    b = by_position.explain_features(
        X_new.to_numpy(), features={"real": range(2), "policy": ["x2"]}
    )
    np.testing.assert_allclose(b.values, a.values)


@pytest.mark.parametrize(
    ("features", "message"),
    [
        (["oil"], "takes a dict"),
        ({"a": ["oil"], "b": ["wages", "oil"]}, "'oil' is in the blocks 'a' and 'b'"),
        ({"a": ["gas"]}, "'gas', which is not among the 4 features"),
        ({"other": ["oil"]}, "'other' is reserved"),
    ],
)
def test_bad_blocks(monthly, features, message):
    X, y, X_new = monthly
    with pytest.raises(ValueError, match=message):
        DualExplainer(FOREST).fit(X, y).explain_features(X_new, features=features)


@pytest.mark.parametrize(
    ("model", "cause"),
    [
        (KNeighborsRegressor(), "neighbors route"),
        (KernelRidge(kernel="poly"), "kernel='poly'.*RBF"),
        (GaussianProcessRegressor(kernels.Matern(), alpha=0.1, optimizer=None), "Matern"),
        (ensemble.VotingRegressor([("a", FOREST), ("b", KNeighborsRegressor())]), "neighbors"),
    ],
    ids=short,
)
def test_a_family_with_no_split_still_gives_the_cells(housing, model, cause):
    X, y, X_new = housing
    explainer = DualExplainer(prepared(model)).fit(X, y)
    for call in (
        explainer.explain_features,
        lambda rows: explainer.explain_joint(rows, {"a": [0]}),
    ):
        with pytest.raises(UnsupportedEstimatorError, match=f"{cause}.*explain_similarity"):
            call(X_new)
    table = explainer.explain_similarity(X_new[:1], 2)
    assert table["part"].isna().all()
    np.testing.assert_equal(table["value"].tolist(), X_new.iloc[0].tolist() * 2)
    np.testing.assert_equal(
        table["train_value"].tolist(), X.iloc[table["train_row"][::4]].to_numpy().ravel().tolist()
    )


def test_the_linear_explainer_points_here_where_that_works(monthly):
    X, y, _ = monthly
    with pytest.raises(UnsupportedEstimatorError, match="explain_features"):
        LinearShapExplainer(FOREST).fit(X, y)
    with pytest.raises(UnsupportedEstimatorError, match="the shap package") as caught:
        LinearShapExplainer(KNeighborsRegressor()).fit(X, y)
    assert "explain_features" not in str(caught.value)


@pytest.mark.parametrize("model", FAMILIES, ids=short)
def test_batches_threads_and_pickles_change_nothing(monthly, model, monkeypatch):
    X, y, X_new = monthly

    def tables(explainer):
        yield explainer.explain_features(X_new).to_frame()
        yield explainer.explain_features().to_frame()
        yield explainer.explain_joint(X_new, pd.Grouper(freq="YS"))
        yield explainer.explain_similarity(X_new, 4)

    explainer = DualExplainer(model).fit(X, y)
    expected = list(tables(explainer))
    monkeypatch.setattr(by_feature, "_CELLS", 25)
    monkeypatch.setattr(similarity, "_PARAMETERS", 100)
    monkeypatch.setattr("skdual._shapley.trees._NODES_PER_GROVE", 300)
    monkeypatch.setattr("skdual._shapley.trees._NODES_BY_QUERIES", 900)
    monkeypatch.setattr("skdual._shapley.bases.CACHED_ENTRIES", 90)
    other = pickle.loads(pickle.dumps(DualExplainer(model, n_jobs=2).fit(X, y)))
    for own, table in zip(expected, tables(other), strict=True):
        pd.testing.assert_frame_equal(own, table, atol=1e-12)
    pd.testing.assert_frame_equal(next(tables(pickle.loads(pickle.dumps(explainer)))), expected[0])


@pytest.mark.parametrize("model", [FOREST, KernelRidge(kernel="rbf")], ids=short)
def test_memory_grows_only_with_the_result(model, monkeypatch):
    monkeypatch.setattr(by_feature, "_QUERIES", 256)
    X, y, *_ = regression(200)
    explainer, peaks = DualExplainer(model).fit(X, y), []
    for count in (512, 512, 4096):
        queries = np.resize(X, (count, 4))
        tracemalloc.start()
        explainer.explain_features(queries)
        peaks.append(tracemalloc.get_traced_memory()[1])
        tracemalloc.stop()
    assert peaks[2] - peaks[1] < 200 * 4096


def test_oversized_tables_are_refused_before_any_work(monthly, monkeypatch):
    X, y, _ = monthly
    explainer = DualExplainer(FOREST).fit(X, y)
    explainer.explain_features(X[:1])
    monkeypatch.setattr(explainer.estimator_, "predict", None)
    skdual.set_config(max_bytes=10_000)
    for call, what in (
        (lambda: explainer.explain_features(X), "attribution"),
        (lambda: explainer.explain_joint(X, {"a": ("1970", "1971")}), "joint table"),
        (lambda: explainer.explain_similarity(X), "similarity table"),
    ):
        with pytest.raises(MemoryError, match=f"{what} would take"):
            call()


@pytest.mark.parametrize("verbose", [False, True])
def test_progress(monthly, capsys, verbose):
    X, y, X_new = monthly
    DualExplainer(FOREST, verbose=verbose).fit(X, y).explain_features(X_new)
    assert ("Features: 100%" in capsys.readouterr().err) == verbose


@pytest.mark.parametrize("used_before", [False, True])
@pytest.mark.parametrize("model", FAMILIES, ids=short)
def test_a_refitted_model_is_refused(monthly, model, used_before):
    X, y, X_new = monthly
    model = clone(model).fit(X, y)
    explainer = DualExplainer(model).fit(X, y)
    if used_before:
        explainer.explain_features(X_new)
    model.fit(X, -y)
    with pytest.raises(ReconstructionError, match="changed"):
        explainer.explain_features(X_new)
    assert explainer.fit(X, -y).explain_features(X_new).prediction == pytest.approx(
        model.predict(X_new)
    )


def test_a_step_that_mixes_only_on_the_queries_is_refused():
    X, y, X_new, _ = regression()

    def mix(rows):
        return np.column_stack([rows[:, 0] * (1 + (rows[:, 1] > 50)), rows[:, 1:]])

    explainer = DualExplainer(make_pipeline(FunctionTransformer(mix), FOREST)).fit(X, y)
    X_new[:, 1] = 99
    with pytest.raises(UnsupportedEstimatorError, match="mixes columns"):
        explainer.explain_features(X_new)


def test_parts_that_do_not_add_up_are_refused(monthly, monkeypatch):
    X, y, X_new = monthly
    explainer = DualExplainer(KernelRidge(kernel="rbf")).fit(X, y)
    exact = skdual._shapley.bases.product_values
    monkeypatch.setattr(
        "skdual._shapley.bases.product_values", lambda *ends: exact(*ends) * 1.00001
    )
    for call in (
        explainer.explain_features,
        explainer.explain_similarity,
        lambda rows: explainer.explain_joint(rows, {}),
    ):
        with pytest.raises(UnsupportedEstimatorError, match="miss their whole"):
            call(X_new)


def test_an_expansion_with_a_constant_output_is_still_summed_back(monthly):
    def calendar(X):
        return X[["oil"]].assign(
            year=X["when"].dt.year, month=X["when"].dt.month, day=X["when"].dt.day
        )

    X, y, _ = monthly
    X = X[["oil"]].assign(when=X.index)
    model = make_pipeline(FunctionTransformer(calendar), clone(FOREST))
    values = DualExplainer(model).fit(X, y + X.index.year).explain_features().to_frame()
    assert values.abs().mean().sort_values().index.tolist() == ["day", "oil", "when"]


def test_the_dates_of_a_polars_frame_stay_dates(monthly):
    polars = pytest.importorskip("polars")
    X, y, _ = monthly
    frame = polars.DataFrame({"oil": X["oil"].to_numpy(), "when": X.index.date.tolist()})
    model = make_pipeline(make_column_transformer(("passthrough", ["oil"])), clone(FOREST))
    table = DualExplainer(model).fit(frame, y.to_numpy()).explain_similarity(frame[:1], 1)
    assert table["value"][1] == X.index[0]
