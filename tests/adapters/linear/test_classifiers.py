"""Linear classifiers: solvers, tuning and margins."""

import numpy as np
import pandas as pd
import pytest
from oracles import by_refitting
from sklearn import linear_model as lm
from sklearn.datasets import load_breast_cancer
from sklearn.discriminant_analysis import LinearDiscriminantAnalysis
from sklearn.exceptions import ConvergenceWarning
from sklearn.neighbors import KNeighborsClassifier
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.svm import LinearSVC, LinearSVR
from support import assert_reconstructs, classification, explain, fit, logistic, regression

from skdual import DualExplainer
from skdual.exceptions import ReconstructionError


@pytest.mark.parametrize("n_classes", [2, 3])
@pytest.mark.parametrize(
    "model",
    [
        lm.LogisticRegressionCV(cv=2, tol=1e-9, solver="newton-cg", scoring="neg_log_loss"),
        logistic(class_weight="balanced", tol=1e-9, solver="newton-cg"),
        logistic(1.0, C=0.1, solver="saga", tol=1e-10, max_iter=100_000, random_state=0),
    ],
    ids=["cv", "balanced", "l1"],
)
def test_tightly_solved_logistic_models_reconstruct(model, n_classes):
    X, y, X_new, weights = classification(n_classes)
    p = fit(model, X, y, weights).predict_proba(X_new)
    W = explain(model, X, y, X_new, weights, output="calm")
    assert_reconstructs(W, p[:, 1], 1e-6)


@pytest.mark.parametrize("l1_ratio", [0.0, 1.0])
def test_liblinear_penalises_its_intercept(l1_ratio):
    X, y, X_new, _ = classification()
    model = logistic(l1_ratio, solver="liblinear", intercept_scaling=3, tol=1e-9, random_state=0)
    explainer = DualExplainer(fit(model, X, y)).fit(X, y)
    assert_reconstructs(explainer.explain(X_new), model.predict_proba(X_new)[:, 1], 1e-6)
    joint = explainer.explain_joint(X_new, {"early": (0, 49)})
    np.testing.assert_allclose(
        joint.groupby("test_row")["contribution"].sum(), model.predict_proba(X_new)[:, 1], atol=1e-6
    )


def test_a_gap_within_the_solvers_own_tolerance_warns_and_names_tol():
    X, y = load_breast_cancer(return_X_y=True)
    model = make_pipeline(StandardScaler(), logistic(C=100.0, tol=1e-3)).fit(X, y)
    with pytest.warns(ConvergenceWarning, match="smaller tol"):
        explainer = DualExplainer(model).fit(X, y)
    with pytest.warns(ConvergenceWarning, match="W.error"):
        assert not explainer.explain(X).exact


@pytest.mark.parametrize("n_classes", [2, 3])
def test_ridge_classifier_is_ridge_on_signs(n_classes):
    X, y, X_new, weights = classification(n_classes)
    model = lm.RidgeClassifier(2.0, class_weight={"bust": 3}).fit(X, y, sample_weight=weights)
    expected = by_refitting(lm.Ridge(2.0), X, X_new, weights * np.where(y == "bust", 3, 1))
    W = explain(model, X, y, X_new, weights, output="bust")
    np.testing.assert_allclose(W.to_numpy(), expected, atol=1e-12)
    assert W.scale == "margin"


def test_small_gradients_do_not_vouch_for_wrong_data():
    X, y = load_breast_cancer(return_X_y=True)
    X = StandardScaler().fit_transform(X)
    model = logistic().fit(X, y)
    uncertain = abs(model.decision_function(X)) < 8
    with pytest.raises(ReconstructionError):
        DualExplainer(model).fit(X[uncertain], y[uncertain])
    rates = 1e-4 * np.exp(X[:, 0] / 2)
    poisson = lm.PoissonRegressor(alpha=0, solver="newton-cholesky").fit(X[:, :2], rates)
    with pytest.raises(ReconstructionError):
        DualExplainer(poisson).fit(X[:, :2], rates[::-1])


@pytest.mark.parametrize("as_outcomes", [pd.Series, lambda y, name: pd.DataFrame({name: y})])
def test_a_class_that_bears_its_columns_name(as_outcomes):
    X, y, X_new, _ = classification()
    model = KNeighborsClassifier().fit(X, y)
    W = explain(model, X, as_outcomes(y, name="bust"), X_new, output="bust")
    assert_reconstructs(W, model.predict_proba(X_new)[:, 0])


def liblinear_hat(X, X_new, gains):
    """Return ridge's weights at a penalty of 1, which the intercept also has."""
    rows, queries = (np.c_[np.ones(len(each)), each] for each in (X, X_new))
    return by_refitting(lm.Ridge(1.0, fit_intercept=False), rows, queries, gains)


@pytest.mark.parametrize("n_classes", [2, 3])
def test_linear_svc_is_ridge_on_the_rows_inside_its_margin(n_classes):
    X, y, X_new, weights = classification(n_classes)
    model = fit(LinearSVC(C=0.3, tol=1e-10, class_weight={"calm": 2}), X, y, weights)
    scores, new = (
        model.decision_function(rows).reshape(len(rows), -1)[:, n_classes - 2]
        for rows in (X, X_new)
    )
    inside = np.where(y == "calm", scores, -scores) < 1
    W = explain(model, X, y, X_new, weights, output="calm")
    np.testing.assert_allclose(
        W, liblinear_hat(X, X_new, 0.6 * weights * (1 + (y == "calm")) * inside), atol=1e-12
    )
    assert_reconstructs(W, new, 1e-6)


@pytest.mark.parametrize(
    "model",
    [LinearSVC(loss="hinge"), LinearSVR(), LinearSVR(epsilon=0.4)],
    ids=["hinge", "svr", "tube"],
)
def test_rows_past_the_edge_weigh_one_over_their_residual(model):
    X, y, X_new, _ = regression()
    y = np.sign(y - 5) if isinstance(model, LinearSVC) else y
    fit(model.set_params(C=0.3, tol=1e-9, max_iter=10**6, random_state=0), X, y)
    fitted = X @ np.ravel(model.coef_) + model.intercept_
    beyond = 1 - y * fitted if isinstance(model, LinearSVC) else abs(y - fitted) - model.epsilon
    explainer = DualExplainer(model).fit(X, y)
    W = explainer.explain(X_new)
    gains = W.to_numpy()[0] / (explainer.embed(X_new) @ explainer.embed().T).to_numpy()[0]
    np.testing.assert_allclose(gains[beyond > 1e-4], 0.3 / abs(y - fitted)[beyond > 1e-4])
    assert not gains[beyond < -1e-4].any()
    np.testing.assert_allclose(W, liblinear_hat(X, X_new, gains), atol=1e-8)
    assert_reconstructs(W, X_new @ np.ravel(model.coef_) + model.intercept_, 1e-3)
    assert not W.offset.any()


@pytest.mark.parametrize(
    "params", [{}, {"solver": "lsqr", "shrinkage": 0.3}, {"priors": [0.5, 0.5]}], ids=str
)
def test_lda_weighs_rows_by_its_covariance(params):
    X, y, X_new, _ = classification()
    model = LinearDiscriminantAnalysis(**params).fit(X, y)
    is_calm, share = y == "calm", np.mean(y == "calm")
    covariance = (
        model.covariance_ if "solver" in params else np.cov((X - model.means_[1 * is_calm]).T)
    )
    K = (X_new - model.means_.mean(axis=0)) @ np.linalg.solve(covariance, (X - X.mean(axis=0)).T)
    W = explain(model, X, y, X_new, scale="link")
    prior = np.log(model.priors_[1] / model.priors_[0])
    factor = (model.decision_function(X_new) - prior) / (K @ (is_calm - share))
    np.testing.assert_allclose(W, factor[:, None] * K, atol=1e-12)
    np.testing.assert_allclose(W.offset, prior)
    W = explain(model, X, y, X_new)
    assert_reconstructs(W, model.predict_proba(X_new)[:, 1], 1e-12)
    assert W.exact
