"""Classifiers that wrap others."""

import numpy as np
import pytest
from sklearn.ensemble import (
    BaggingClassifier,
    GradientBoostingClassifier,
    RandomForestClassifier,
    VotingClassifier,
)
from sklearn.frozen import FrozenEstimator
from sklearn.model_selection import FixedThresholdClassifier, TunedThresholdClassifierCV
from sklearn.neighbors import KNeighborsClassifier
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from support import assert_reconstructs, classification, explain, fit, logistic, quietly

from skdual import DualExplainer
from skdual.exceptions import UnsupportedEstimatorError


@pytest.mark.parametrize("n_classes", [2, 3])
@pytest.mark.parametrize("scale", ["response", "link"])
def test_soft_voting_averages_its_members_weights(n_classes, scale):
    X, y, X_new, _ = classification(n_classes)
    members = [
        ("forest", RandomForestClassifier(5)),
        ("near", KNeighborsClassifier()),
        ("logit", logistic(solver="newton-cg", tol=1e-10)),
        ("boosting", GradientBoostingClassifier(n_estimators=5)),
    ]
    model = VotingClassifier(members, voting="soft", weights=[1, 3, 2, 2]).fit(X, y)
    codes = np.unique(y, return_inverse=True)[1]
    each = [explain(member, X, codes, X_new, output=1).to_numpy() for member in model.estimators_]
    W = explain(model, X, y, X_new, output="calm", scale=scale)
    np.testing.assert_allclose(W, np.average(each, 0, model.weights), atol=1e-12)
    assert_reconstructs(W, model.predict_proba(X_new)[:, 1], 1e-7)
    with pytest.raises(UnsupportedEstimatorError, match="voting='hard'"):
        DualExplainer(VotingClassifier(members)).fit(X, y)


@pytest.mark.parametrize("wrapper", [FixedThresholdClassifier, TunedThresholdClassifierCV])
@pytest.mark.parametrize(
    "inner", [logistic(), RandomForestClassifier(5, random_state=0)], ids=["logit", "forest"]
)
def test_threshold_wrappers_unwrap(wrapper, inner):
    X, y, X_new, _ = classification()
    model = wrapper(inner).fit(X, y)
    np.testing.assert_array_equal(
        explain(model, X, y, X_new), explain(model.estimator_, X, y, X_new)
    )


def test_frozen_voters_keep_their_own_labels():
    X, y, X_new, _ = classification()
    members = [
        ("frozen", FrozenEstimator(KNeighborsClassifier().fit(X, y))),
        ("fresh", KNeighborsClassifier(9)),
    ]
    model = VotingClassifier(members, voting="soft").fit(X, y)
    assert_reconstructs(explain(model, X, y, X_new), model.predict_proba(X_new)[:, 1])


@pytest.mark.parametrize(
    "member",
    [logistic(solver="newton-cg", tol=1e-10), GradientBoostingClassifier(n_estimators=5)],
    ids=["logit", "boosting"],
)
@pytest.mark.parametrize("in_pipeline", [False, True])
def test_bagging_of_classifiers_whose_draws_may_miss_a_class(member, in_pipeline):
    X, y, X_new, _ = classification()
    y[0] = "rare"
    member = make_pipeline(StandardScaler(), member) if in_pipeline else member
    model = fit(BaggingClassifier(member, 9, random_state=1), X, y)
    assert not all(0 in drawn for drawn in model.estimators_samples_)
    for position, label in enumerate(model.classes_):
        with quietly():
            explainer = DualExplainer(model, output=label).fit(X, y)
            W, missed = explainer.explain(X_new), explainer.explain_oob()
        assert_reconstructs(W, model.predict_proba(X_new)[:, position], 1e-6)
        np.testing.assert_allclose(W.to_numpy().sum(axis=1), 1)
        seen = ~np.isnan(missed.prediction)
        assert_reconstructs(missed[seen], missed.prediction[seen], 1e-6)
