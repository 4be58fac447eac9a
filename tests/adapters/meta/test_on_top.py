"""Calibration, one-versus-rest and stacking."""

import numpy as np
import pytest
from scipy.special import expit, logit
from sklearn import ensemble, svm
from sklearn.calibration import CalibratedClassifierCV
from sklearn.frozen import FrozenEstimator
from sklearn.linear_model import RidgeClassifier
from sklearn.model_selection import GroupKFold, KFold, StratifiedKFold
from sklearn.multiclass import OneVsRestClassifier
from sklearn.neighbors import KNeighborsClassifier
from support import SKLEARN, assert_reconstructs, classification, explain, fit, logistic

from skdual import DualExplainer
from skdual.exceptions import ReconstructionError, UnsupportedEstimatorError
from skdual.testing import check_explainer

TIGHT = {"solver": "newton-cg", "tol": 1e-11}
METHODS = ["sigmoid", "isotonic", *["temperature"] * (SKLEARN >= (1, 8))]


def neighbour_shares(model, X_new):
    return model.kneighbors_graph(X_new).toarray() / model.n_neighbors


@pytest.mark.parametrize("method", METHODS[:2])
def test_a_calibration_curves_slope_carries_each_folds_weights(method):
    X, y, X_new, _ = classification()
    model = CalibratedClassifierCV(KNeighborsClassifier(9), method=method, cv=3).fit(X, y)
    prior, expected = np.mean(y == "calm"), np.zeros((6, 120))
    for fold, (rows, _) in zip(
        model.calibrated_classifiers_, StratifiedKFold(3).split(X, y), strict=True
    ):
        shares = np.zeros((6, 120))
        shares[:, rows] = neighbour_shares(fold.estimator, X_new)
        curve, votes = fold.calibrators[0].predict, shares @ (y == "calm")
        points = np.r_[prior, votes]
        if method == "sigmoid" and SKLEARN >= (1, 10):
            points = logit(np.clip(points, 2.0**-52, 1 - 2.0**-52))
        slopes = (curve(points[1:]) - curve(points[:1])) / (votes - prior)
        expected += (1 / 120 + slopes[:, None] * (shares - 1 / 120)) / 3
    W = explain(model, X, y, X_new)
    np.testing.assert_allclose(W, expected, atol=1e-12)
    assert np.ptp(W.offset) < 1e-12


@pytest.mark.parametrize("method", METHODS)
@pytest.mark.parametrize("n_classes", [2, 3])
@pytest.mark.parametrize(
    "member",
    [logistic(**TIGHT), RidgeClassifier(), ensemble.RandomForestClassifier(5, random_state=0)],
    ids=["logit", "ridge", "forest"],
)
def test_calibrated_probabilities_are_weighted_shares(member, n_classes, method):
    X, y, X_new, weights = classification(n_classes)
    model = fit(CalibratedClassifierCV(member, method=method, cv=2), X, y, weights)
    W = check_explainer(model, X, y, X_new, sample_weight=weights, output="bust")
    assert_reconstructs(W, model.predict_proba(X_new)[:, 0], 1e-6)
    np.testing.assert_allclose(W @ np.ones(120), 1)
    assert np.ptp(W.offset) < 1e-9
    with pytest.raises(ReconstructionError):
        DualExplainer(model, output="bust").fit(X, y[::-1], weights)


def test_a_calibrated_svc_leaves_no_variation_in_the_offset():
    X, y, X_new, _ = classification()
    model = CalibratedClassifierCV(svm.SVC(), ensemble=False).fit(X, y)
    W = explain(model, X, y, X_new)
    assert_reconstructs(W, model.predict_proba(X_new)[:, 1])
    assert np.ptp(W.offset) < 1e-9


def test_a_frozen_classifier_needs_its_own_rows():
    X, y, X_new, _ = classification()
    member = FrozenEstimator(KNeighborsClassifier().fit(X[:80], y[:80]))
    model = CalibratedClassifierCV(member).fit(X[80:], y[80:])
    assert_reconstructs(explain(model, X[:80], y[:80], X_new), model.predict_proba(X_new)[:, 1])
    with pytest.raises(ReconstructionError, match="not those of the calibration"):
        DualExplainer(model).fit(X[80:], y[80:])


def test_folds_that_cannot_be_drawn_again_are_named():
    X, y, X_new, _ = classification()
    shuffled = CalibratedClassifierCV(RidgeClassifier(), cv=KFold(2, shuffle=True))
    assert explain(shuffled, X, y, X_new).exact  # unfitted, so it gets a seed
    with pytest.raises(UnsupportedEstimatorError, match=r"cv=KFold.*list of splits"):
        DualExplainer(shuffled.fit(X, y)).fit(X, y)
    listed = list(GroupKFold(2).split(X, y, np.arange(120) % 5))
    assert explain(CalibratedClassifierCV(RidgeClassifier(), cv=listed).fit(X, y), X, y).exact


def test_one_vs_rest_on_one_hot_groups_gives_each_groups_share():
    groups = np.repeat(range(3), [20, 30, 50])
    X, y = np.eye(3)[groups][:, 1:], np.random.default_rng(0).integers(3, size=100)
    model = fit(OneVsRestClassifier(logistic(C=np.inf, **TIGHT)), X, y)
    together = groups[[0, 20, 50], None] == groups
    for output in range(3):
        W = explain(model, X, y, X[[0, 20, 50]], output=output)
        np.testing.assert_allclose(W, together / together.sum(axis=1, keepdims=True), atol=1e-7)


@pytest.mark.parametrize("n_classes", [2, 3])
@pytest.mark.parametrize(
    ("member", "scale"), [(svm.SVC(), "response"), (logistic(**TIGHT), "link")]
)
def test_one_vs_rest_scores_are_those_of_the_classs_own_model(member, scale, n_classes):
    X, y, X_new, _ = classification(n_classes)
    W = explain(OneVsRestClassifier(member), X, y, X_new, output="bust", scale=scale)
    expected = explain(member, X, y == "bust", X_new, scale=scale)
    np.testing.assert_allclose(W, expected, atol=5e-3)
    np.testing.assert_array_equal(W.target, expected.target)


def test_stacking_carries_its_members_weights_through_the_final_slope():
    X, y, X_new, _ = classification()
    members = [(str(k), KNeighborsClassifier(k)) for k in (3, 15)]
    model = ensemble.StackingClassifier(members, cv=2).fit(X, y)
    final, prior = model.final_estimator_, np.mean(y == "calm")
    scores, neutral = model.decision_function(X_new), final.decision_function([[prior, prior]])
    shares = [neighbour_shares(member, X_new) - 1 / 120 for member in model.estimators_]
    slopes = (expit(scores) - expit(neutral)) / (scores - neutral)
    W = explain(model, X, y, X_new)
    np.testing.assert_allclose(
        W, 1 / 120 + slopes[:, None] * np.tensordot(final.coef_[0], shares, 1), atol=1e-12
    )
    np.testing.assert_allclose(W.offset, expit(neutral[0]) - prior)


@pytest.mark.parametrize("n_classes", [2, 3])
@pytest.mark.parametrize("passthrough", [False, True])
def test_stacking_of_probabilities_and_margins(n_classes, passthrough):
    X, y, X_new, _ = classification(n_classes)
    members = [("ridge", RidgeClassifier()), ("gone", "drop"), ("near", KNeighborsClassifier())]
    model = fit(ensemble.StackingClassifier(members, cv=2, passthrough=passthrough), X, y)
    W = check_explainer(model, X, y, X_new, output="bust")
    assert_reconstructs(W, model.predict_proba(X_new)[:, 0])
    assert W.exact
    model.set_params(final_estimator=KNeighborsClassifier())
    with pytest.raises(UnsupportedEstimatorError, match="final_estimator=KNeighborsClassifier"):
        DualExplainer(fit(model, X, y), output="bust").fit(X, y)
