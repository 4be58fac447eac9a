"""Passing wide frames through steps, against the steps' own ``transform``."""

import numpy as np
import pandas as pd
import pytest
from sklearn.decomposition import PCA
from sklearn.impute import SimpleImputer
from sklearn.preprocessing import StandardScaler
from support import short

from skdual._sklearn.walk import transform

FRAME = pd.DataFrame(np.random.default_rng(0).normal(size=(90, 70))).add_prefix("x")


@pytest.mark.parametrize("dtype", ["float64", "float32", "Float64"])
@pytest.mark.parametrize(
    "step",
    [
        StandardScaler(),
        StandardScaler(copy=False),
        StandardScaler().set_output(transform="pandas"),
        PCA(3, svd_solver="full"),
        SimpleImputer(),
        SimpleImputer(add_indicator=True),
    ],
    ids=short,
)
def test_a_wide_frame_gives_the_steps_own_output(step, dtype):
    X = FRAME.mask((FRAME > 2) & isinstance(step, SimpleImputer)).astype(dtype)
    before, expected = X.copy(), step.fit(X.copy()).transform(X.copy())
    output = transform([step], X)
    assert type(output) is type(expected)
    pd.testing.assert_frame_equal(pd.DataFrame(output), pd.DataFrame(expected), check_exact=True)
    pd.testing.assert_frame_equal(X, before)
    assert step.feature_names_in_.tolist() == X.columns.tolist()


def test_a_wide_frame_in_another_order_is_still_refused():
    with pytest.raises(ValueError, match="same order"):
        transform([StandardScaler().fit(FRAME)], FRAME.iloc[:, ::-1])
