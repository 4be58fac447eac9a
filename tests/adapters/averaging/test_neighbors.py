"""Nearest neighbours."""

import numpy as np
from sklearn.neighbors import KNeighborsClassifier
from support import classification, explain


def test_neighbours_vote_equally():
    X, y, X_new, _ = classification(3)
    nearest = np.linalg.norm(X_new[:, None] - X, axis=2).argsort().argsort() < 5
    W = explain(KNeighborsClassifier().fit(X, y), X, y, X_new, output="calm")
    np.testing.assert_allclose(W.to_numpy(), nearest / 5)
