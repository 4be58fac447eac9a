"""Pipelines, searches and ensembles of whole models."""

import numpy as np
import pandas as pd
import pytest
import sklearn
from oracles import by_refitting
from sklearn import model_selection as ms
from sklearn import preprocessing as pp
from sklearn.base import clone
from sklearn.compose import ColumnTransformer, TransformedTargetRegressor, make_column_transformer
from sklearn.decomposition import NMF, PCA, KernelPCA, TruncatedSVD
from sklearn.ensemble import (
    GradientBoostingRegressor,
    HistGradientBoostingRegressor,
    RandomForestRegressor,
    StackingRegressor,
    VotingRegressor,
)
from sklearn.experimental import enable_halving_search_cv  # noqa: F401
from sklearn.feature_extraction.text import TfidfVectorizer
from sklearn.feature_selection import RFE, RFECV
from sklearn.frozen import FrozenEstimator
from sklearn.impute import KNNImputer, SimpleImputer
from sklearn.kernel_approximation import Nystroem
from sklearn.kernel_ridge import KernelRidge
from sklearn.linear_model import Lasso, LinearRegression, Ridge
from sklearn.multioutput import MultiOutputRegressor
from sklearn.pipeline import Pipeline, make_pipeline, make_union
from support import SKLEARN, assert_reconstructs, explain, fit, quietly, regression, short

from skdual import DualExplainer
from skdual.exceptions import ReconstructionError, UnsupportedEstimatorError
from skdual.testing import check_explainer


def factor_data():
    """Return data of the size at which PCA picks its randomized solver."""
    rng = np.random.default_rng(0)
    X = rng.normal(size=(530, 12)) @ rng.normal(size=(12, 90)) + 3 * rng.normal(size=(530, 90))
    X[:, 1] = X[:, 0]
    return X[:520], X[:520, :5].sum(axis=1) + rng.normal(size=520), X[520:]


@pytest.mark.parametrize("container", ["default", "pandas"])
def test_frames_with_text_and_gaps(housing, container):
    X, y, X_new = housing
    numbers = make_pipeline(SimpleImputer(), "passthrough", pp.StandardScaler())
    columns = make_column_transformer(
        (pp.OneHotEncoder(sparse_output=False), ["city"]),
        (numbers, ["age"]),
        remainder="passthrough",
    )
    model = Pipeline(
        [("columns", columns), ("none", None), ("rest", make_pipeline(pp.MaxAbsScaler(), Ridge()))]
    )
    fit(model.set_output(transform=container), X, y)
    W = check_explainer(model, X, y, X_new)
    np.testing.assert_allclose(W.to_numpy(), by_refitting(model, X, X_new), atol=1e-10)
    np.testing.assert_allclose(explain(model, X, y, X_new.iloc[:, ::-1]), W)  # as predict allows


@pytest.mark.parametrize(
    "step",
    [
        pp.QuantileTransformer(n_quantiles=20),
        pp.PowerTransformer(),
        pp.SplineTransformer(),
        KNNImputer(),
        Nystroem(n_components=20),
        TruncatedSVD(2),
        KernelPCA(3, kernel="rbf"),
        pp.StandardScaler(copy=False),
        pp.FunctionTransformer(lambda X: np.exp(X, out=X)),
    ],
    ids=short,
)
def test_fitted_steps_are_used_as_they_are_and_edit_nothing(step):
    X, y, X_new, _ = regression()
    model = make_pipeline(step, Ridge()).fit(X.copy(), y)
    before = X.copy(), X_new.copy()
    explainer = DualExplainer(model).fit(X, y)
    assert_reconstructs(explainer.explain(X_new), model.predict(X_new.copy()))
    assert_reconstructs(explainer.explain(), model.predict(X.copy()))
    np.testing.assert_array_equal(X, before[0])
    np.testing.assert_array_equal(X_new, before[1])


@pytest.mark.parametrize(
    "reduce",
    [
        PCA(8),
        PCA(8, whiten=True),
        PCA(8).set_output(transform="pandas"),
        ColumnTransformer(
            [("factors", PCA(8), slice(2, None))],
            remainder="passthrough",
            transformer_weights={"factors": 2},
        ),
        make_union(make_pipeline(PCA(4)), pp.FunctionTransformer(lambda X: X[:, :1])),
    ],
    ids=["plain", "whitened", "frame", "columns", "union"],
)
def test_unseeded_randomized_pca_is_exact(reduce):
    X, y, X_new = factor_data()
    model = fit(make_pipeline(pp.StandardScaler(), reduce, LinearRegression()), X, y)
    naive = LinearRegression().fit(model[:-1].transform(X), y).predict(model[:-1].transform(X_new))
    assert abs(naive - model.predict(X_new)).max() > 1e-7
    explainer = DualExplainer(model).fit(X, y)
    W = explainer.explain(X_new)
    assert W.exact
    assert_reconstructs(W, model.predict(X_new))
    np.testing.assert_allclose(explainer.embed(X_new) @ explainer.embed(X).T, W, atol=1e-10)
    with pytest.raises(ReconstructionError):
        DualExplainer(model).fit(X, y[::-1])


def test_randomized_pca_gives_the_weights_of_a_seeded_refit():
    X, y, X_new = factor_data()
    model = make_pipeline(PCA(8, random_state=0), LinearRegression())
    refit = clone(model).fit(X, np.eye(len(X))).predict(X_new)
    np.testing.assert_allclose(explain(model.fit(X, y), X, y, X_new), refit, atol=1e-10)


def test_target_encoder_is_rebuilt_if_seeded_and_otherwise_named(housing):
    X, y, X_new = housing

    def encoded(**params):
        columns = make_column_transformer(
            (pp.TargetEncoder(**params), ["city"]), ("passthrough", ["rooms"])
        )
        return make_pipeline(columns, Ridge())

    with pytest.raises(UnsupportedEstimatorError, match="step TargetEncoder"):
        DualExplainer(encoded().fit(X, y)).fit(X, y)
    seed = (
        {"cv": ms.KFold(shuffle=True, random_state=0)} if SKLEARN >= (1, 9) else {"random_state": 0}
    )
    for model in (encoded(**seed).fit(X, y), encoded()):
        explainer = DualExplainer(model).fit(X, y)
        assert_reconstructs(explainer.explain(X_new), explainer.predict(X_new))


def test_a_step_not_known_to_differ_is_found():
    X, y, X_new, _ = regression()
    X, X_new = abs(X), abs(X_new)
    seeded, unseeded = (
        fit(make_pipeline(NMF(3, init="random", random_state=seed), Ridge()), X, y)
        for seed in (0, None)
    )
    with quietly():
        assert_reconstructs(explain(seeded, X, y, X_new), seeded.predict(X_new))
        with pytest.raises(UnsupportedEstimatorError, match="step NMF"):
            DualExplainer(unseeded).fit(X, y)


def test_a_list_of_texts():
    texts = ["oil prices rise", "wages fall", "oil and wages rise", "rates fall", "prices fall"]
    y, new = [3.0, 1.0, 4.0, 0.5, 1.5], ["oil rise", "unseen"]
    model = make_pipeline(TfidfVectorizer(), Ridge(tol=1e-12)).fit(texts, y)
    assert_reconstructs(check_explainer(model, texts, y, new), model.predict(new))


def test_steps_fitted_on_other_rows_are_valid():
    X, y, X_new, _ = regression()
    scaler = pp.StandardScaler().fit(np.vstack([X, X_new]))
    for final in (Ridge(), Lasso(0.1, tol=1e-12)):
        model = make_pipeline(scaler, final.fit(scaler.transform(X), y))
        assert_reconstructs(explain(model, X, y, X_new), model.predict(X_new))


def test_a_scalers_row_count_is_quoted():
    X, y, *_ = regression()
    with pytest.raises(ReconstructionError, match="StandardScaler saw 80 rows"):
        DualExplainer(make_pipeline(pp.StandardScaler(), Ridge()).fit(X, y)).fit(X[1:], y[1:])


@pytest.mark.parametrize(
    "search",
    [ms.GridSearchCV, ms.RandomizedSearchCV, ms.HalvingGridSearchCV, ms.HalvingRandomSearchCV],
)
def test_searches_have_the_weights_of_their_best_model(search):
    X, y, X_new, _ = regression()
    outside = fit(
        search(make_pipeline(pp.StandardScaler(), Ridge()), {"ridge__alpha": [1, 30]}), X, y
    )
    np.testing.assert_array_equal(
        explain(outside, X, y, X_new), explain(outside.best_estimator_, X, y, X_new)
    )
    inside = fit(make_pipeline(pp.StandardScaler(), search(Ridge(), {"alpha": [1, 30]})), X, y)
    assert_reconstructs(explain(inside, X, y, X_new), inside.predict(X_new))


def test_a_search_without_refit_says_why():
    X, y, *_ = regression()
    with pytest.raises(UnsupportedEstimatorError, match=r"refit=False.*no fitted model"):
        DualExplainer(ms.GridSearchCV(Ridge(), {"alpha": [1]}, refit=False).fit(X, y)).fit(X, y)


def test_frozen_models_survive_cloning():
    X, y, X_new, _ = regression()
    forest = RandomForestRegressor(3).fit(X, y)
    explainer = clone(DualExplainer(FrozenEstimator(forest))).fit(X, y)
    assert_reconstructs(explainer.explain(X_new), forest.predict(X_new))


def test_sample_weights_reach_the_final_step_of_an_unfitted_pipeline():
    X, y, X_new, weights = regression()
    model = make_pipeline(pp.MaxAbsScaler(), make_pipeline(Ridge()))
    expected = clone(model).fit(X, y, pipeline__ridge__sample_weight=weights).predict(X_new)
    assert_reconstructs(explain(model, X, y, X_new, weights), expected)
    with sklearn.config_context(enable_metadata_routing=True):
        model[-1][-1].set_fit_request(sample_weight=True)
        assert_reconstructs(explain(model, X, y, X_new, weights), expected)


def test_voting_blends_its_members():
    X, y, X_new, _ = regression()
    members = [("ridge", Ridge()), ("gone", "drop"), ("forest", RandomForestRegressor(5))]
    model = VotingRegressor(members, weights=[1, 10, 3]).fit(X, y)
    ridge, forest = (explain(member, X, y, X_new).to_numpy() for member in model.estimators_)
    W = explain(model, X, y, X_new)
    np.testing.assert_allclose(W, (ridge + 3 * forest) / 4)
    np.testing.assert_allclose(W.channels["forest"], 0.75 * forest)
    assert list(W.channels) == ["ridge", "forest"]


@pytest.mark.parametrize("passthrough", [False, True])
def test_stacking_holds_its_final_coefficients_fixed(passthrough):
    X, y, X_new, _ = regression(40)
    members = [("ridge", Ridge()), ("kernel", KernelRidge(kernel="rbf"))]
    model = StackingRegressor(members, passthrough=passthrough).fit(X, y)
    shares = model.final_estimator_.coef_
    expected = sum(
        share * by_refitting(m, X, X_new) for share, (_, m) in zip(shares, members, strict=False)
    )
    W = explain(model, X, y, X_new)
    np.testing.assert_allclose(W, expected, atol=1e-10)
    assert_reconstructs(W, model.predict(X_new))
    with pytest.raises(UnsupportedEstimatorError, match="final_estimator=KernelRidge"):
        DualExplainer(StackingRegressor(members, KernelRidge())).fit(X, y)


@pytest.mark.parametrize("selector", [RFE, RFECV])
def test_feature_elimination(selector):
    X, y, X_new, _ = regression(30, 8)
    model = selector(Ridge()).fit(X, y)
    expected = by_refitting(Ridge(), X[:, model.support_], X_new[:, model.support_])
    np.testing.assert_allclose(explain(model, X, y, X_new), expected, atol=1e-12)


def test_one_model_for_each_target():
    X, y, X_new, _ = regression(30)
    Y = pd.DataFrame({"a": y, "b": X[:, 0] ** 2})
    model = MultiOutputRegressor(RandomForestRegressor(3)).fit(X, Y)
    expected = explain(model.estimators_[1], X, Y["b"], X_new)
    np.testing.assert_array_equal(explain(model, X, Y, X_new, output="b"), expected)


@pytest.mark.parametrize(
    "inner", [Ridge(), Ridge(fit_intercept=False), KernelRidge(kernel="rbf")], ids=short
)
def test_a_standardised_target_stays_in_its_own_units(inner):
    X, y, X_new, _ = regression(30)
    model = TransformedTargetRegressor(inner, transformer=pp.StandardScaler())
    W = explain(clone(model).fit(X, y), X, y, X_new)
    np.testing.assert_allclose(W, by_refitting(model, X, X_new), atol=1e-12)
    assert W.scale == "response"


def test_a_logged_target_is_explained_on_its_own_scale():
    X, y, X_new, _ = regression()
    final = TransformedTargetRegressor(Ridge(), func=np.log, inverse_func=np.exp)
    model = make_pipeline(pp.StandardScaler(), final).fit(X, np.exp(y))
    W = explain(model, X, np.exp(y), X_new)
    assert W.scale == "transformed"
    np.testing.assert_allclose(W.target, y)
    assert_reconstructs(W, np.log(model.predict(X_new)))


@pytest.mark.parametrize("step", [PCA(8), PCA(8, svd_solver="full"), KernelPCA(4)], ids=short)
def test_thresholds_that_sit_on_rebuilt_values(step):
    X, y, X_new = factor_data()
    model = make_pipeline(step, HistGradientBoostingRegressor(max_iter=10)).fit(X, y)
    assert_reconstructs(explain(model, X, y, X_new), model.predict(X_new), 1e-5)


def test_weights_that_routing_sent_elsewhere():
    X, y, X_new, weights = regression()
    with sklearn.config_context(enable_metadata_routing=True):
        scaler = pp.StandardScaler().set_fit_request(sample_weight=True)
        model = make_pipeline(scaler, Ridge().set_fit_request(sample_weight=False))
        model.fit(X, y, sample_weight=weights)
    assert_reconstructs(explain(model, X, y, X_new, weights), model.predict(X_new))


def test_unfitted_steps_before_a_frozen_model_and_unseeded_candidates():
    X, y, X_new, _ = regression()
    frozen = FrozenEstimator(Ridge().fit(pp.scale(X), y))
    assert explain(make_pipeline(pp.StandardScaler(), frozen), X, y, X_new).exact
    grid = {"ridge": [GradientBoostingRegressor(n_estimators=3, subsample=0.8)]}
    assert explain(ms.GridSearchCV(make_pipeline(Ridge()), grid, cv=2), X, y, X_new).exact
    assert grid["ridge"][0].random_state is None
