"""Bagging."""

import numpy as np
import pytest
from oracles import by_refitting
from sklearn import ensemble
from sklearn.base import clone
from sklearn.linear_model import Ridge
from sklearn.neighbors import KNeighborsRegressor
from support import (
    explain,
    regression,
)


@pytest.mark.parametrize("member", [Ridge(), KNeighborsRegressor(3, algorithm="kd_tree")], ids=str)
def test_bagging_is_linear_where_its_members_are(member):
    X, y, X_new, _ = regression(30)
    model = ensemble.BaggingRegressor(member, 3, max_features=0.75, random_state=0)
    W = explain(clone(model).fit(X, y), X, y, X_new)
    np.testing.assert_allclose(W.to_numpy(), by_refitting(model, X, X_new), atol=1e-12)
    assert list(W.channels) == ["member_0", "member_1", "member_2"]
