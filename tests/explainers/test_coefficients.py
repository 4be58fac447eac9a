"""Coefficients as weighted sums of the outcomes."""

import pickle

import numpy as np
import pandas as pd
import pytest
from sklearn import linear_model as lm
from sklearn import svm
from sklearn.base import clone
from sklearn.compose import TransformedTargetRegressor, make_column_transformer
from sklearn.cross_decomposition import PLSRegression
from sklearn.decomposition import PCA
from sklearn.ensemble import RandomForestRegressor
from sklearn.impute import SimpleImputer
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import FunctionTransformer, MinMaxScaler, OneHotEncoder, StandardScaler
from support import assert_reconstructs, classification, fit, logistic, regression, short, traced

from skdual import DualExplainer
from skdual.diagnostics import CumulativeContributions, GroupWeights
from skdual.exceptions import UnsupportedEstimatorError


def coefficients(model, X, y, sample_weight=None, **params):
    return DualExplainer(model, **params).fit(X, y, sample_weight).explain_coefficients()


def test_least_squares_has_the_rows_of_the_pseudo_inverse(monthly):
    X, y, _ = monthly
    W = coefficients(lm.LinearRegression(), X, y)
    expected = np.linalg.pinv(np.c_[np.ones(120), X])
    pd.testing.assert_frame_equal(
        W.to_frame(), pd.DataFrame(expected, ["(intercept)", *X], X.index)
    )
    np.testing.assert_allclose(pickle.loads(pickle.dumps(W)) @ np.eye(120)[:, :2], expected[:, :2])
    oil, groups = W.loc["oil"], {"early": ("1970", "1974")}
    assert oil.attribute(groups).values.sum() == pytest.approx(expected[1] @ y)
    assert GroupWeights(groups).transform(oil)["weight"].sum() == pytest.approx(0)
    assert CumulativeContributions().transform(oil)["cumulative"].iloc[-1] == pytest.approx(
        oil.prediction
    )


def slopes_by_prediction(predict, n_features):
    at = predict(np.eye(n_features + 1, n_features, -1))
    return np.r_[at[0], at[1:] - at[0]]


@pytest.mark.parametrize(
    "model",
    [
        lm.Ridge(30, fit_intercept=False),
        make_pipeline(StandardScaler(), lm.Ridge(30)),
        make_pipeline(StandardScaler(), SimpleImputer(), lm.Ridge(30)),
        make_pipeline(FunctionTransformer(lambda X: X / 1000 + 5), lm.LinearRegression()),
        make_pipeline(MinMaxScaler(), PCA(2), lm.LinearRegression()),
        TransformedTargetRegressor(lm.Ridge(30, fit_intercept=False), transformer=StandardScaler()),
    ],
    ids=short,
)
def test_they_are_in_the_users_units_and_predict_a_refit(model):
    X, y, *_ = regression()
    X, other = X * [1, 10, 100, 0.1] + 3, np.random.default_rng(1).normal(size=80)
    W = coefficients(model, X, y)
    first = int(isinstance(model, lm.Ridge))  # which has no intercept
    assert_reconstructs(W, slopes_by_prediction(clone(model).fit(X, y).predict, 4)[first:])
    np.testing.assert_allclose(
        W @ other, slopes_by_prediction(clone(model).fit(X, other).predict, 4)[first:]
    )


@pytest.mark.parametrize(
    "model",
    [
        lm.Lasso(0.3, tol=1e-12),
        lm.QuantileRegressor(alpha=0),
        lm.RANSACRegressor(random_state=0),
        PLSRegression(2),
        svm.SVR(kernel="linear", tol=1e-7),
        svm.LinearSVR(loss="squared_epsilon_insensitive", dual=False, tol=1e-12),
        TransformedTargetRegressor(lm.Ridge(), transformer=MinMaxScaler()),
    ],
    ids=short,
)
def test_other_regressors(model):
    X, y, *_ = regression()
    expected = slopes_by_prediction(fit(model, X, y).predict, 4)
    W = coefficients(model, X, y)
    np.testing.assert_allclose(W.prediction, expected, atol=1e-10)
    assert_reconstructs(W, expected, 1e-4)


@pytest.mark.parametrize("n_classes", [2, 3])
@pytest.mark.parametrize("scale", ["response", "link"])
def test_a_classifier_is_on_the_link_scale(n_classes, scale):
    X, y, _, weights = classification(n_classes)
    model = fit(logistic(tol=1e-10, solver="newton-cg"), X, y, weights)
    W = coefficients(model, X, y, weights, output="bust", scale=scale)
    assert W.scale == "log_odds"
    assert_reconstructs(
        W, np.r_[model.intercept_[0], model.coef_[0]] * (1 if n_classes > 2 else -1), 1e-6
    )
    np.testing.assert_allclose(W @ np.ones(len(y)), 0, atol=1e-8)


def test_categories_keep_a_coefficient_each(housing):
    X, y, _ = housing
    steps = make_column_transformer((StandardScaler(), ["rooms"]), (OneHotEncoder(), ["city"]))
    model = make_pipeline(steps, lm.Ridge()).fit(X, y)
    W = coefficients(model, X, y)
    assert W.test_index.tolist() == ["(intercept)", "city_Graz", "city_Lyon", "city_Oslo", "rooms"]
    expected = np.r_[model[-1].coef_[1:], model[-1].coef_[0] / X["rooms"].std(ddof=0)]
    assert_reconstructs(W[1:], expected)


def test_a_term_in_other_units_does_not_pass_for_the_users_column(monthly):
    X, y, _ = monthly
    steps = make_column_transformer((MinMaxScaler(clip=True), ["oil"]), ("passthrough", ["rates"]))
    W = coefficients(make_pipeline(steps, lm.Ridge()), X, y)
    assert W.test_index.tolist() == ["(intercept)", "oil (transformed)", "rates"]


def test_statsmodels_results_with_a_formula_and_an_exposure(housing):
    smf = pytest.importorskip("statsmodels.formula.api")
    frame = housing[0].assign(y=housing[1].round(), years=1 + np.arange(130) % 3)
    for results in (
        smf.ols("y ~ C(city) + np.log(rooms) + age", frame).fit(),
        smf.poisson("y ~ rooms * city_size", frame, exposure=frame["years"]).fit(disp=0),
    ):
        W = coefficients(results, frame, frame["y"])
        names = W.test_index.str.replace("(intercept)", "Intercept")
        assert sorted(names) == sorted(results.params.index)
        assert_reconstructs(W, results.params[names], 1e-7)


@pytest.mark.parametrize(
    "model",
    [
        RandomForestRegressor(2),
        TransformedTargetRegressor(lm.PoissonRegressor(), func=np.sqrt, inverse_func=np.square),
    ],
    ids=short,
)
def test_other_models_are_refused(model):
    X, y, *_ = regression()
    with pytest.raises(UnsupportedEstimatorError, match=r"linear coefficients.*explain_joint"):
        coefficients(model, X, abs(y))


def test_many_categories_need_no_square_matrix():
    X, y = (np.arange(8000) % 4000)[:, None], np.random.default_rng(0).normal(size=8000)
    model = make_pipeline(OneHotEncoder(), lm.Ridge(tol=1e-10)).fit(X, y)
    W, _, peak = traced(DualExplainer(model).fit(X, y).explain_coefficients)
    assert peak < 8 * 4000**2 / 4
    np.testing.assert_allclose(W[1:4].to_numpy() @ y, model[-1].coef_[:3], atol=1e-8)
