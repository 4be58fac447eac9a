"""Linear classifiers: log-odds and margins."""

import numpy as np
import pandas as pd
import pytest
from oracles import by_refitting
from scipy import sparse
from scipy.special import expit, softmax
from sklearn import linear_model as lm
from sklearn.datasets import load_breast_cancer
from sklearn.exceptions import ConvergenceWarning
from sklearn.neighbors import KNeighborsClassifier
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from support import assert_reconstructs, classification, explain, fit, logistic

from skdual import DualExplainer
from skdual.diagnostics import CumulativeContributions
from skdual.exceptions import ReconstructionError
from skdual.operators import _softmax


@pytest.mark.parametrize(
    ("params", "l2"),
    [
        ({"C": 0.5, "solver": "newton-cholesky"}, 2.0),
        ({"C": np.inf, "solver": "newton-cholesky"}, 0.0),
        ({"C": 0.05, "l1_ratio": 1.0, "solver": "saga"}, 0.0),
        ({"C": 0.05, "l1_ratio": 0.5, "solver": "saga"}, 10.0),
    ],
    ids=["l2", "none", "l1", "elastic_net"],
)
def test_logistic_weights_are_one_irls_step(params, l2):
    X, y, X_new, weights = classification()
    model = fit(logistic(tol=1e-10, max_iter=100_000, random_state=0, **params), X, y, weights)
    score, is_class, active = model.decision_function(X), y == "calm", model.coef_[0] != 0
    p = expit(score)
    hat = by_refitting(
        lm.Ridge(l2, solver="svd"), X[:, active], X_new[:, active], weights * p * (1 - p)
    )
    W = explain(model, X, y, X_new, weights)
    np.testing.assert_allclose(
        W.to_numpy(), hat * abs(score + (is_class - p) / (p * (1 - p))), atol=1e-9
    )
    assert_reconstructs(W, model.decision_function(X_new), 1e-6)
    assert W.scale == "log_odds"
    assert W.offset.any() == ("l1_ratio" in params)
    assert_reconstructs(explain(model, X, y, X_new, weights, output="bust"), -W.prediction, 1e-6)


@pytest.mark.parametrize("iterative", [False, True])
@pytest.mark.parametrize("as_rows", [np.asarray, sparse.csr_matrix])
def test_multinomial_weights_solve_the_full_hessian(iterative, as_rows, monkeypatch):
    if iterative:
        monkeypatch.setattr(_softmax, "MAX_DIRECT_SIZE", 2)
    X, y, X_new, weights = classification(3)
    model = fit(logistic(C=0.5, tol=1e-10, solver="newton-cg"), as_rows(X), y, weights)
    scores, hessian, pulls = (
        model.decision_function(X),
        np.diag(np.tile([0, 2.0, 2, 2, 2], 3)),
        [],
    )
    for row, score, label, weight in zip(
        np.c_[np.ones(len(X)), X], scores, y, weights, strict=True
    ):
        p = softmax(score)
        curvature = np.diag(p) - np.outer(p, p)
        hessian += weight * np.kron(curvature, np.outer(row, row))
        pull = weight * np.kron(curvature @ score + (model.classes_ == label) - p, row)
        pulls.append(pull * (1 if label == "rally" else -1))
    expected = (
        np.c_[np.ones(6), X_new] @ (np.linalg.pinv(hessian, 1e-10) @ np.transpose(pulls))[10:]
    )
    W = explain(model, as_rows(X), y, as_rows(X_new), weights, output="rally")
    np.testing.assert_allclose(W.to_numpy(), expected, atol=1e-8)
    assert_reconstructs(W, model.decision_function(X_new)[:, 2], 1e-6)
    assert "probability" not in CumulativeContributions().transform(W)
    with pytest.raises(ValueError, match=r"output= one of \['bust', 'calm', 'rally'\]"):
        DualExplainer(model).fit(as_rows(X), y, weights)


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
    scores = fit(model, X, y, weights).decision_function(X_new)
    W = explain(model, X, y, X_new, weights, output="calm")
    assert_reconstructs(W, scores if n_classes == 2 else scores[:, 1], 1e-5)


@pytest.mark.parametrize("l1_ratio", [0.0, 1.0])
def test_liblinear_penalises_its_intercept(l1_ratio):
    X, y, X_new, _ = classification()
    model = logistic(l1_ratio, solver="liblinear", intercept_scaling=3, tol=1e-9, random_state=0)
    explainer = DualExplainer(fit(model, X, y)).fit(X, y)
    assert_reconstructs(explainer.explain(X_new), model.decision_function(X_new), 1e-6)
    joint = explainer.explain_joint(X_new, {"early": (0, 49)})
    np.testing.assert_allclose(
        joint.groupby("test_row")["contribution"].sum(), model.decision_function(X_new), atol=1e-6
    )


def test_a_gap_within_the_solvers_own_tolerance_warns_and_names_tol():
    X, y = load_breast_cancer(return_X_y=True)
    model = make_pipeline(StandardScaler(), logistic(C=100.0, tol=1e-3)).fit(X, y)
    with pytest.warns(ConvergenceWarning, match="smaller tol"):
        explainer = DualExplainer(model).fit(X, y)
    with pytest.warns(ConvergenceWarning, match="W.error"):
        assert not explainer.explain(X).exact


def test_the_path_ends_at_the_probability():
    X, y, X_new, _ = classification()
    model = logistic(tol=1e-10, solver="newton-cg").fit(X, y)
    path = CumulativeContributions().transform(explain(model, X, y, X_new))
    ends = path.groupby("test_row")["probability"].last()
    np.testing.assert_allclose(ends, model.predict_proba(X_new)[:, 1], atol=1e-8)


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
