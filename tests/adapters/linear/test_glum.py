"""glum, against scikit-learn's GLMs on the same columns."""

import numpy as np
import pandas as pd
import pytest
from sklearn.linear_model import ElasticNet, TweedieRegressor
from sklearn.preprocessing import StandardScaler
from support import assert_reconstructs, explain, regression

from skdual import DualExplainer, LinearShapExplainer
from skdual.exceptions import ReconstructionError, UnsupportedEstimatorError

glum = pytest.importorskip("glum")
TIGHT = {"solver": "newton-cholesky", "tol": 1e-12}


def model(**params):
    return glum.GeneralizedLinearRegressor(gradient_tol=1e-10, **params)


@pytest.mark.parametrize("scaled", [False, True])
@pytest.mark.parametrize(
    ("own", "twin"),
    [
        ({"family": "poisson", "alpha": 0.2}, TweedieRegressor(power=1, alpha=0.2, **TIGHT)),
        ({"family": "gamma"}, TweedieRegressor(power=2, alpha=0, **TIGHT)),
        ({"family": "tweedie", "alpha": 0.1}, TweedieRegressor(power=1.5, alpha=0.1, **TIGHT)),
        ({"alpha": 0.4, "l1_ratio": 0.6}, ElasticNet(0.4, l1_ratio=0.6, tol=1e-14)),
    ],
    ids=["poisson", "gamma", "tweedie", "elastic_net"],
)
def test_it_has_the_weights_of_scikit_learns_twin(own, twin, scaled):
    X, y, X_new, weights = regression()
    X, X_new, y = X * [1, 3, 0.5, 1], X_new * [1, 3, 0.5, 1], np.exp(y / 4)
    W = explain(model(scale_predictors=scaled, **own), X, y, X_new, weights)
    scaler = StandardScaler(with_std=scaled).fit(X, sample_weight=weights)
    expected = explain(twin, scaler.transform(X), y, scaler.transform(X_new), weights)
    np.testing.assert_allclose(W, expected, atol=1e-7)
    assert_reconstructs(W, expected.prediction, 1e-6)


@pytest.mark.parametrize("formula", [None, "y ~ C(city) + city_size + rooms"])
def test_convert_from_df(housing, formula):
    """Categories and formulas go through that private method."""
    X, y, X_new = (each.drop(columns="age", errors="ignore") for each in housing)
    X, X_new = (rows.astype({"city": "category"}) for rows in (X, X_new))
    fitted = model(family="gamma", alpha=0.1, formula=formula).fit(
        X.assign(y=y) if formula else X, None if formula else y
    )
    twin = TweedieRegressor(power=2, alpha=0.1, **TIGHT)
    expected = explain(twin, pd.get_dummies(X), y, pd.get_dummies(X_new))
    np.testing.assert_allclose(explain(fitted, X, y, X_new), expected, atol=1e-7)
    assert LinearShapExplainer(fitted).fit(X).explain(X_new).feature_names == list(X)


def test_feature_dtypes():
    """The order of its columns is in that private attribute."""
    X, y, *_ = regression()
    X = pd.DataFrame(X).add_prefix("x")
    with pytest.raises(ValueError, match="another order"):
        LinearShapExplainer(model(alpha=0.1).fit(X, y)).fit(X[X.columns[::-1]])


def test_alphas():
    """A search keeps its last penalty in that private attribute."""
    X, y, X_new, _ = regression()
    path = model(alpha_search=True, alpha=[1.0, 0.3], l1_ratio=1)
    np.testing.assert_allclose(
        explain(path, X, y, X_new), explain(model(alpha=0.3, l1_ratio=1), X, y, X_new), atol=1e-9
    )
    tuned = glum.GeneralizedLinearRegressorCV(
        l1_ratio=[0.2, 1], n_alphas=4, cv=2, gradient_tol=1e-9
    ).fit(X, y)
    assert_reconstructs(explain(tuned, X, y, X_new), tuned.predict(X_new), 1e-6)


def test_an_offset_is_an_exposure():
    X, y, X_new, years = regression()
    counts = np.random.default_rng(0).poisson(years * np.exp(y / 4))
    fitted = model(family="poisson").fit(X, counts, offset=np.log(years))
    W = DualExplainer(fitted).fit(X, counts, init_score=np.log(years)).explain(X_new, np.log(2))
    np.testing.assert_allclose(W @ np.c_[counts, years], np.c_[2 * fitted.predict(X_new), [2] * 6])
    with pytest.raises(ReconstructionError, match="offset"):
        DualExplainer(fitted).fit(X, counts)


def test_wrong_data_and_constraints_are_refused():
    X, y, _, weights = regression()
    fitted = glum.GeneralizedLinearRegressor(alpha=0.1).fit(X, y)
    for wrong in ((X[5:], y[5:]), (X, y[::-1]), (X[:, 1:], y), (X, y, weights)):
        with pytest.raises(ReconstructionError):
            DualExplainer(fitted).fit(*wrong)
    for setting in ("lower_bounds", "P2"):
        with pytest.raises(UnsupportedEstimatorError, match=setting):
            DualExplainer(model(alpha=1, **{setting: np.zeros(4)})).fit(X, y)
