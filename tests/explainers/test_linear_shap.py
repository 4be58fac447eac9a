from itertools import combinations
from math import comb

import numpy as np
import pandas as pd
import pytest
from scipy import sparse
from sklearn import linear_model as lm
from sklearn import preprocessing as pp
from sklearn.compose import TransformedTargetRegressor, make_column_transformer
from sklearn.cross_decomposition import PLSRegression
from sklearn.decomposition import PCA, FactorAnalysis
from sklearn.discriminant_analysis import LinearDiscriminantAnalysis
from sklearn.ensemble import RandomForestRegressor
from sklearn.feature_extraction.text import TfidfVectorizer
from sklearn.feature_selection import RFE, SelectKBest, f_regression
from sklearn.impute import KNNImputer, SimpleImputer
from sklearn.model_selection import GridSearchCV
from sklearn.multioutput import MultiOutputRegressor
from sklearn.pipeline import make_pipeline, make_union
from sklearn.svm import SVR, LinearSVC
from support import classification, fit, logistic, regression, short

from skdual import Attribution, DualExplainer, LinearShapExplainer
from skdual.exceptions import ReconstructionError, UnsupportedEstimatorError


def shapley_values(predict, background, row):
    """Return one row's Shapley values, from every coalition over the whole background."""
    names = list(background)

    def worth(coalition):
        return np.mean(predict(background.assign(**{name: row[name] for name in coalition})))

    return [
        sum(
            (worth((*others, name)) - worth(others)) / (len(names) * comb(len(names) - 1, size))
            for size in range(len(names))
            for others in combinations([other for other in names if other != name], size)
        )
        for name in names
    ]


def shap_of(model, X, X_new, **params):
    return LinearShapExplainer(model, **params).fit(X).explain(X_new)


def test_values_equal_shaps_with_the_whole_background():
    shap = pytest.importorskip("shap")
    X, y, X_new, _ = regression(1000)
    model = lm.Ridge().fit(X, y)
    theirs = shap.LinearExplainer(model, shap.maskers.Independent(X, max_samples=len(X)))(X_new)
    ours = shap_of(model, X, X_new)
    np.testing.assert_allclose(ours.values, theirs.values, rtol=0, atol=1e-10)
    np.testing.assert_allclose(ours.base_values, model.predict(X).mean())
    halves = [shap_of(model, half, X_new).values for half in np.split(X, 2)]
    np.testing.assert_allclose(np.mean(halves, axis=0), ours.values)


@pytest.mark.parametrize(
    "model",
    [
        make_pipeline(pp.StandardScaler(), PCA(2, whiten=True), lm.Ridge()),
        make_pipeline(pp.MinMaxScaler(), SelectKBest(f_regression, k=2), lm.Lasso(0.01)),
        make_pipeline(pp.SplineTransformer(), PCA(5), lm.LinearRegression()),
        make_pipeline(pp.QuantileTransformer(n_quantiles=20), lm.HuberRegressor()),
        make_pipeline(pp.FunctionTransformer(np.tanh), lm.SGDRegressor()),
        make_pipeline(pp.KBinsDiscretizer(3, strategy="uniform"), lm.Ridge()),
        make_pipeline(make_union(PCA(1), pp.PowerTransformer()), lm.Ridge()),
        make_pipeline(FactorAnalysis(2), lm.BayesianRidge()),
        GridSearchCV(make_pipeline(pp.RobustScaler(), lm.Ridge()), {"ridge__alpha": [1, 9]}),
        TransformedTargetRegressor(
            make_pipeline(pp.MaxAbsScaler(), lm.Ridge()), transformer=pp.StandardScaler()
        ),
        RFE(lm.Ridge()),
        PLSRegression(2),
        lm.RANSACRegressor(random_state=0),
        SVR(kernel="linear"),
    ],
    ids=short,
)
def test_values_equal_brute_force(monthly, model):
    X, y, X_new = monthly
    fit(model, X, y)
    a = shap_of(model, X, X_new)
    assert a.feature_names == list(X)
    np.testing.assert_allclose(
        a.values[0], shapley_values(model.predict, X, X_new.iloc[0]), atol=1e-9
    )
    np.testing.assert_allclose(a.base_values, model.predict(X).mean())
    np.testing.assert_array_equal(a.data, X_new)
    pd.testing.assert_index_equal(a.index, X_new.index)


@pytest.mark.parametrize("threshold", [0, 1], ids=["dense", "sparse"])
def test_expansions_sum_back_to_their_own_column(housing, threshold):
    X, y, X_new = housing
    columns = make_column_transformer(
        (pp.OneHotEncoder(drop="first"), ["city"]),
        (make_pipeline(SimpleImputer(add_indicator=True), pp.StandardScaler()), ["age"]),
        (make_pipeline(pp.StandardScaler(), SimpleImputer()), ["city_size"]),
        sparse_threshold=threshold,
    )
    model = make_pipeline(columns, lm.Ridge()).fit(X, y)
    a = shap_of(model, X, X_new)
    assert a.feature_names == ["city", "city_size", "age", "rooms"]
    np.testing.assert_allclose(
        a.values[0], shapley_values(model.predict, X, X_new.iloc[0]), atol=1e-9
    )
    slope = (model.predict(X_new.assign(city_size=1)) - model.predict(X_new.assign(city_size=0)))[0]
    np.testing.assert_allclose(a.coefficients, [[np.nan, slope, np.nan, 0]])
    assert a.data[0, 0] == X_new["city"].iloc[0]
    np.testing.assert_allclose(shap_of(model, X, X_new.iloc[:, 2::-1]).values, a.values)


@pytest.mark.parametrize(
    ("step", "names"),
    [
        (
            pp.PolynomialFeatures(include_bias=False),
            ["oil", "wages", "oil^2", "oil wages", "wages^2"],
        ),
        (make_pipeline(PCA(2), pp.SplineTransformer()), ["pca0", "pca1"]),
        (
            make_column_transformer((pp.Normalizer(), ["oil", "wages"])),
            ["normalizer__oil", "normalizer__wages"],
        ),
        (KNNImputer(), ["oil", "wages"]),
    ],
    ids=["polynomial", "components", "normalizer", "knn"],
)
def test_steps_that_mix_columns_report_their_outputs(monthly, step, names):
    X, y, X_new = monthly
    X, X_new = X[["oil", "wages"]], X_new[["oil", "wages"]]
    model = make_pipeline(step, lm.Ridge()).fit(X, y)
    a = shap_of(model, X, X_new)
    assert a.feature_names == names
    terms = (step.transform(X_new) - step.transform(X).mean(axis=0)) * model[-1].coef_
    np.testing.assert_allclose(a.values, terms.reshape(12, len(names), -1).sum(axis=2), atol=1e-12)


def test_a_falling_transform_flips_the_coefficient(monthly):
    X, y, X_new = monthly
    model = make_pipeline(pp.FunctionTransformer(np.negative), lm.LinearRegression()).fit(X, y)
    np.testing.assert_allclose(
        shap_of(model, X, X_new).coefficients[0], lm.LinearRegression().fit(X, y).coef_
    )


def test_text_and_sparse_rows():
    texts, y = ["oil prices rise", "wages fall", "oil and wages rise"], [3.0, 1.0, 4.0]
    model = make_pipeline(TfidfVectorizer(), lm.Ridge()).fit(texts, y)
    a, rows = shap_of(model, texts, ["oil rise"]), model[0].transform(texts)
    assert a.feature_names == list(model[0].get_feature_names_out())
    np.testing.assert_allclose(a.values, shap_of(model[1], rows, sparse.csr_matrix(a.data)).values)


@pytest.mark.parametrize("n_classes", [2, 3])
@pytest.mark.parametrize(
    ("model", "scale"),
    [(logistic(), "log_odds"), (LinearDiscriminantAnalysis(), "log_odds"), (LinearSVC(), "margin")],
    ids=["logit", "lda", "svc"],
)
def test_classifiers(model, scale, n_classes):
    X, y, X_new, _ = classification(n_classes)
    fit(model, X, y)
    a = shap_of(model, X, X_new, output="bust")
    assert (a.scale, a.positive_class) == (scale, "bust")
    np.testing.assert_allclose(
        a.values, (X_new - X.mean(axis=0)) * model.coef_[0] * (-1 if n_classes == 2 else 1)
    )


def test_links_and_several_targets(monthly):
    X, y, X_new = monthly
    logged = TransformedTargetRegressor(lm.Ridge(), func=np.log, inverse_func=np.exp)
    for model, scale in ((lm.PoissonRegressor(), "log"), (logged, "transformed")):
        a = shap_of(model.fit(X, np.exp(y / 3)), X, X_new)
        assert a.scale == scale
        np.testing.assert_allclose(
            a.base_values + a.values.sum(axis=1), np.log(model.predict(X_new))
        )
    Y = pd.DataFrame({"a": y, "b": -2 * y})
    for model in (lm.Ridge(), MultiOutputRegressor(lm.Ridge())):
        first, second = (
            LinearShapExplainer(model, output=name).fit(X, Y).explain(X_new) for name in Y
        )
        np.testing.assert_allclose(second.values, -2 * first.values)


def test_bad_input(monthly):
    X, y, X_new = monthly
    with pytest.raises(UnsupportedEstimatorError, match="not a linear model"):
        LinearShapExplainer(RandomForestRegressor(2)).fit(X, y)
    model = lm.Ridge().fit(X, y)
    with pytest.raises(ValueError, match="background contains NaN"):
        LinearShapExplainer(model).fit(pd.concat([X, X[:1] * np.nan]))
    explainer = LinearShapExplainer(model).fit(X)
    with pytest.raises(ValueError, match="feature names"):
        explainer.explain(X_new.iloc[:, ::-1])
    model.fit(X, 2 * y)
    with pytest.raises(ReconstructionError, match="refitted"):
        explainer.explain(X_new)


@pytest.mark.filterwarnings("ignore")
def test_shaps_own_plots_take_the_result(housing):
    shap, pyplot = pytest.importorskip("shap"), pytest.importorskip("matplotlib.pyplot")
    X, y, X_new = housing
    columns = make_column_transformer((pp.OneHotEncoder(), ["city"]), remainder=SimpleImputer())
    explanation = (
        LinearShapExplainer(make_pipeline(columns, lm.Ridge())).fit(X, y).explain(X_new).to_shap()
    )
    for draw in (
        lambda: shap.plots.beeswarm(explanation, show=False),
        lambda: shap.plots.waterfall(explanation[0], show=False),
        lambda: shap.plots.scatter(explanation[:, "rooms"], show=False),
    ):
        draw()
        assert pyplot.gcf().axes[0].has_data()
        pyplot.close("all")


GROUPS = {"early": ("1970", "1972"), "oil shock": ("1973-10", "1975-03")}


@pytest.mark.parametrize(
    "model",
    [
        lm.Ridge(),
        lm.Ridge(fit_intercept=False),
        lm.Lasso(0.2, tol=1e-13),
        make_pipeline(pp.StandardScaler(), PCA(2), lm.LinearRegression()),
        make_pipeline(pp.SplineTransformer(), lm.Ridge()),
        PLSRegression(2),
        lm.RANSACRegressor(random_state=0),
        TransformedTargetRegressor(lm.Ridge(fit_intercept=False), transformer=pp.StandardScaler()),
        logistic(solver="newton-cholesky", tol=1e-12),
    ],
    ids=short,
)
def test_the_joint_table_matches_both_margins(monthly, model):
    X, y, X_new = monthly
    y = y > 3 if hasattr(model, "predict_proba") else y
    explainer = DualExplainer(model.fit(X, y), scale="link").fit(X, y)
    table = explainer.explain_joint(X_new, GROUPS)
    assert list(table) == ["test_row", "test_index", "feature", "episode_group", "contribution"]
    by_feature, by_group = (
        table.pivot_table("contribution", "test_index", margin, "sum")
        for margin in ("feature", "episode_group")
    )
    features, episodes = shap_of(model, X, X_new), explainer.explain(X_new).attribute(GROUPS)
    for wide, a, rest in ((by_feature, features, "(intercept)"), (by_group, episodes, "base")):
        np.testing.assert_allclose(wide[a.feature_names], a.values, atol=1e-8)
        np.testing.assert_allclose(wide[rest], a.base_values, atol=1e-8)


@pytest.mark.parametrize("n_classes", [0, 2, 3])
def test_on_the_response_scale_the_joint_table_has_the_slope(monthly, n_classes):
    X, y, X_new = monthly
    final = logistic(solver="newton-cg", tol=1e-12)
    if n_classes:
        y = pd.qcut(y, n_classes, labels=False)
    else:
        y, final = np.exp(y / 4), lm.PoissonRegressor(solver="newton-cholesky", tol=1e-12)
    model = make_pipeline(pp.StandardScaler(), final).fit(X, y)
    explainer = DualExplainer(model, output=0).fit(X, y)
    table, episodes = (
        explainer.explain_joint(X_new, GROUPS),
        explainer.explain(X_new).attribute(GROUPS),
    )
    by_group = table.pivot_table("contribution", "test_index", "episode_group", "sum")
    np.testing.assert_allclose(by_group[episodes.feature_names], episodes.values, atol=1e-8)
    np.testing.assert_allclose(by_group["base"], episodes.base_values, atol=1e-8)
    if n_classes < 3:
        on_link = LinearShapExplainer(model, output=0).fit(X).explain(X_new)
        mean = np.mean(y == 0) if n_classes else y.mean()
        run = on_link.prediction - np.log(mean / (1 - mean) if n_classes else mean)
        expected = on_link.values * ((episodes.prediction - mean) / run)[:, None]
        by_feature = table.pivot_table("contribution", "test_index", "feature", "sum")
        np.testing.assert_allclose(by_feature[on_link.feature_names], expected, atol=1e-8)


def test_joint_cells_are_the_shap_values_of_a_refit_on_one_episode(monthly):
    X, y, X_new = monthly
    table = DualExplainer(lm.Ridge()).fit(X, y).explain_joint(X_new, GROUPS)
    alone = lm.Ridge().fit(X, (y - y.mean()).where(y.index < "1973", 0))
    cells = table.query("episode_group == 'early' and feature != '(intercept)'")["contribution"]
    np.testing.assert_allclose(cells, ((X_new - X.mean()) * alone.coef_).to_numpy().ravel())


def test_episodes_as_an_attribution(monthly):
    X, y, X_new = monthly
    W = DualExplainer(RandomForestRegressor(5)).fit(X, y).explain(X_new)
    a = W.attribute(GROUPS)
    np.testing.assert_allclose(
        a.to_frame()["early"],
        (W.to_frame() * (y - y.mean())).loc[:, :"1972"].sum(axis=1),
        atol=1e-12,
    )
    np.testing.assert_allclose(a.values.sum(axis=1) + a.base_values, W.prediction)
    with pytest.raises(ValueError, match=r"\['early', 'all'\] overlap"):
        W.attribute({"early": GROUPS["early"], "all": ("1970", "1979")})


DAYS = pd.date_range("2020-03-20", periods=20, name="day")
INDEXES = [
    pd.RangeIndex(20),
    DAYS,
    DAYS.tz_localize("Europe/Paris"),
    DAYS.as_unit("s")[::-1],
    DAYS.to_period("W"),
    pd.Index(DAYS.date),
    pd.Index(["", "NA", "é\n", "007"] * 5),
    pd.Index([1, "1", None, (2, "b")] * 5, tupleize_cols=False),
    pd.CategoricalIndex(list("ba") * 10, ["b", "a", "unused"], ordered=True),
    pd.interval_range(0, 20),
    pd.to_timedelta(range(20), "h"),
    pd.MultiIndex.from_arrays(
        [DAYS, np.arange(20) / 3, [True, False] * 10], names=["day", 7, None]
    ),
]


@pytest.mark.parametrize("index", INDEXES, ids=lambda index: str(index.dtype))
def test_saving_keeps_values_and_labels(housing, index, tmp_path):
    X, y, X_new = housing
    columns = make_column_transformer((pp.OneHotEncoder(), ["city"]), remainder=SimpleImputer())
    explainer = LinearShapExplainer(make_pipeline(columns, logistic(max_iter=999))).fit(
        X, y > y.median()
    )
    a = explainer.explain(X_new).with_index(index)
    a.save(tmp_path / "saved")
    loaded = Attribution.load(tmp_path / "saved")
    pd.testing.assert_frame_equal(
        loaded.to_frame(), a.to_frame(), check_exact=True, check_freq=False
    )
    pd.testing.assert_frame_equal(pd.DataFrame(loaded.data), pd.DataFrame(a.data))
    for name in (
        "base_values",
        "prediction",
        "error",
        "fold",
        "coefficients",
        "scale",
        "positive_class",
    ):
        np.testing.assert_array_equal(getattr(loaded, name), getattr(a, name))


def test_loading_other_files(tmp_path):
    (tmp_path / "text").write_text("feature,value")
    np.savez(tmp_path / "future", format_version=99, header=np.zeros(1))
    with pytest.raises(ValueError, match="not a file written by"):
        Attribution.load(tmp_path / "text")
    with pytest.raises(ValueError, match="Upgrade skdual"):
        Attribution.load(tmp_path / "future.npz")


def test_names_survive_an_expansion_before_a_mixing_step(housing):
    X, y, X_new = housing
    columns = make_column_transformer((pp.OneHotEncoder(), ["city"]), ("passthrough", ["rooms"]))
    model = make_pipeline(columns, pp.PolynomialFeatures(), lm.Ridge()).fit(X, y)
    assert {"city_Oslo", "rooms", "city_Oslo rooms"} <= set(shap_of(model, X, X_new).feature_names)


@pytest.mark.parametrize(
    ("function", "extra"),
    [
        (lambda d: d.assign(s=d["oil"] - d["wages"]), []),
        (lambda d: d.assign(s=d["oil"] * d["wages"]), ["s"]),
        (lambda d: d.assign(s=(d["oil"] - d["wages"]).clip(-9, 9)), ["s"]),
        (lambda d: d.assign(s=d["oil"] - d["wages"]).fillna(0), ["s"]),
        (lambda d: d.assign(s=d["oil"] - d["wages"], month=d.index.month), ["s", "month"]),
        (lambda d: d.rolling("365D").mean(), []),
    ],
    ids=["spread", "product", "clipped", "filled", "calendar", "rolling"],
)
def test_custom_steps(monthly, function, extra):
    X, y, X_new = monthly
    model = make_pipeline(pp.FunctionTransformer(function), lm.Ridge()).fit(X, y)
    a = shap_of(model, X, 20 * X_new)
    assert a.feature_names == [*X, *extra]
    np.testing.assert_allclose(a.base_values, model.predict(X).mean())
    np.testing.assert_allclose(a.values.sum(axis=1) + a.base_values, model.predict(20 * X_new))


def boosted_when_flagged(X):
    return X.assign(x=X["x"] * (1 + 5 * X["flag"]))


@pytest.mark.parametrize("n_other", [0, 6])
def test_a_step_that_mixes_columns_in_rare_rows(n_other):
    rng = np.random.default_rng(0)
    X = (
        pd.DataFrame(rng.normal(size=(5000, n_other + 1)))
        .add_prefix("z")
        .rename(columns={"z0": "x"})
    )
    X["flag"] = np.isin(np.arange(5000), np.arange(12) * 400 + 7) * 1.0
    y = boosted_when_flagged(X)["x"]
    model = make_pipeline(pp.FunctionTransformer(boosted_when_flagged), lm.Ridge()).fit(X, y)
    a = shap_of(model, X, X[X["flag"] == 1])
    assert a.feature_names == [f"functiontransformer__{name}" for name in X]
    calm = LinearShapExplainer(model).fit(X[X["flag"] == 0])
    assert calm.explain(X[:5]).feature_names == list(X)
    with pytest.raises(UnsupportedEstimatorError, match="mixes columns on some of these rows"):
        calm.explain(X[:10])


def test_columns_that_a_mixing_step_leaves_alone_keep_their_names(monthly):
    X, y, X_new = monthly
    step = pp.FunctionTransformer(lambda rows: rows.assign(real=rows["oil"] * rows["rates"]))
    assert shap_of(make_pipeline(step, lm.Ridge()).fit(X, y), X, X_new).feature_names == [
        *X,
        "real",
    ]


def test_a_step_that_is_affine_except_in_rare_rows():
    rng = np.random.default_rng(0)
    X = np.column_stack([rng.normal(size=(5000, 2)), np.arange(5000) == 17])
    step = pp.FunctionTransformer(lambda Z: (Z[:, [0]] + Z[:, [1]]) * (1 + 5 * Z[:, [2]]))
    model = make_pipeline(step, lm.Ridge()).fit(X, X[:, 0])
    assert shap_of(model, X, X[:20]).feature_names == ["functiontransformer0"]


def test_a_custom_step_on_polars_is_traced_to_its_columns():
    pl = pytest.importorskip("polars")
    rng = np.random.default_rng(0)
    X = pl.DataFrame({"a": rng.normal(size=60), "count": rng.integers(0, 9, 60)})
    squared = pp.FunctionTransformer(lambda rows: rows.with_columns(a2=pl.col("a") ** 2))
    model = make_pipeline(squared, lm.Ridge()).fit(X, rng.normal(size=60))
    values = LinearShapExplainer(model).fit(X).explain(X).to_frame()
    design = squared.transform(X).to_numpy()
    terms = (design - design.mean(axis=0)) * model[-1].coef_
    assert list(values) == ["a", "count"]
    np.testing.assert_allclose(values["a"], terms[:, 0] + terms[:, 2])


@pytest.mark.parametrize("n_columns", [1, 2, 5, 2500])
def test_a_users_step_is_traced_by_halves_of_its_columns(n_columns):
    rng, calls = np.random.default_rng(0), []
    X = rng.normal(size=(30, n_columns))
    step = pp.FunctionTransformer(lambda X: calls.append(1) or np.tanh(X[:, ::-1]))
    model = make_pipeline(step, lm.Ridge()).fit(X, X[:, 0])
    attribution = LinearShapExplainer(model).fit(X).explain(X)
    assert len(calls) < 20 + 10 * n_columns.bit_length()
    assert attribution.feature_names == [f"x{k}" for k in range(n_columns)]
    expected = (np.tanh(X) - np.tanh(X).mean(axis=0)) * model[-1].coef_[::-1]
    np.testing.assert_allclose(attribution.values, expected, atol=1e-12)
