"""Classifiers that wrap others."""

import numpy as np
import pytest
from sklearn.ensemble import RandomForestClassifier, VotingClassifier
from sklearn.frozen import FrozenEstimator
from sklearn.model_selection import FixedThresholdClassifier, TunedThresholdClassifierCV
from sklearn.neighbors import KNeighborsClassifier
from support import assert_reconstructs, classification, explain, logistic

from skdual import DualExplainer
from skdual.exceptions import UnsupportedEstimatorError


def test_soft_voting_needs_probabilities_from_every_member():
    X, y, X_new, _ = classification()
    members = [("forest", RandomForestClassifier(5)), ("near", KNeighborsClassifier())]
    model = VotingClassifier(members, voting="soft", weights=[1, 3]).fit(X, y)
    forest, near = (
        explain(member, X, (y == "calm") * 1, X_new).to_numpy() for member in model.estimators_
    )
    np.testing.assert_allclose(explain(model, X, y, X_new).to_numpy(), (forest + 3 * near) / 4)
    with pytest.raises(UnsupportedEstimatorError, match="LogisticRegression member"):
        DualExplainer(VotingClassifier([*members, ("logit", logistic())], voting="soft")).fit(X, y)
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
