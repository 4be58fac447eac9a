"""Input as people have it gives the result of clean input."""

import numpy as np
import pandas as pd
import pytest
from sklearn.base import clone
from sklearn.ensemble import (
    HistGradientBoostingRegressor,
    RandomForestClassifier,
    RandomForestRegressor,
)
from sklearn.impute import SimpleImputer
from sklearn.kernel_ridge import KernelRidge
from sklearn.linear_model import Lasso, Ridge
from sklearn.neighbors import KNeighborsRegressor
from sklearn.pipeline import make_pipeline
from support import explain, fit, quietly, short

from skdual import DualExplainer, LinearShapExplainer, dual_interpretation


def read_only(frame):
    values = np.array(frame)
    values.flags.writeable = False
    return values


def arrow(frame):
    pytest.importorskip("pyarrow")
    return frame.convert_dtypes(dtype_backend="pyarrow")


def polars(frame):
    library = pytest.importorskip("polars")
    return (
        library.Series(frame.to_numpy())
        if frame.ndim == 1
        else library.DataFrame(frame.to_dict("list"))
    )


FEATURES = {
    "nullable": lambda X: X.convert_dtypes(),
    "arrow": arrow,
    "categorical": lambda X: X.astype({"rates": "category"}),
    "objects": lambda X: X.astype(object),
    "polars": polars,
    "read_only": read_only,
    "fortran": np.asfortranarray,
    "lists": lambda X: X.to_numpy().tolist(),
    "numbered": lambda X: X.set_axis([10, 20, 30, 40], axis=1),
    "tuples": lambda X: X.set_axis(pd.MultiIndex.from_product([["a", "b"], [1, 2]]), axis=1),
    "zoned": lambda X: X.tz_localize("Asia/Tokyo"),
}
OUTCOMES = {
    "integer": lambda y: y.astype(int),
    "small_integer": lambda y: y.to_numpy().astype(np.uint8),
    "boolean": lambda y: y.astype(bool),
    "nullable": lambda y: y.astype("Int64"),
    "arrow": arrow,
    "objects": lambda y: y.astype(object),
    "frame": lambda y: y.to_frame(),
    "column": lambda y: y.to_numpy()[:, None],
    "list": lambda y: y.tolist(),
    "polars": polars,
    "read_only": read_only,
}
MODELS = [
    make_pipeline(SimpleImputer(), Ridge()),
    Lasso(0.01),
    KernelRidge(kernel="rbf"),
    KNeighborsRegressor(),
    RandomForestRegressor(3, random_state=0),
    HistGradientBoostingRegressor(max_iter=4),
]


@pytest.mark.parametrize("form", FEATURES)
@pytest.mark.parametrize("model", MODELS, ids=short)
def test_features(monthly, model, form):
    X, y, X_new = monthly
    X, X_new = (rows.assign(rates=rows["rates"].round()) for rows in (X, X_new))
    if isinstance(model, HistGradientBoostingRegressor):
        model = clone(model).set_params(categorical_features=None)
    messy, messy_new = FEATURES[form](X), FEATURES[form](X_new[:1])
    fitted = clone(model).fit(messy, y.to_numpy())
    np.testing.assert_allclose(
        explain(fitted, messy, y.to_numpy(), messy_new), explain(model, X, y, X_new[:1]), atol=1e-12
    )
    if isinstance(model, Lasso) or model is MODELS[0]:
        values = LinearShapExplainer(fitted).fit(messy).explain(messy_new).values
        np.testing.assert_allclose(
            values, LinearShapExplainer(model).fit(X, y).explain(X_new[:1]).values
        )


@pytest.mark.parametrize("form", OUTCOMES)
@pytest.mark.parametrize("model", MODELS, ids=short)
def test_outcomes(monthly, model, form):
    X, y, X_new = monthly
    y = (y > 3).astype(float)
    messy = OUTCOMES[form](y)
    W = explain(fit(clone(model), X, messy), X, messy, X_new)
    np.testing.assert_allclose(W, explain(model, X, y, X_new), atol=1e-12)
    np.testing.assert_array_equal(W.target, y)


@pytest.mark.parametrize("dtype", ["category", "string", "boolean", bool])
def test_class_labels(monthly, dtype):
    X, y, X_new = monthly
    labels = (y > 3).astype(dtype)
    with quietly():
        W = explain(RandomForestClassifier(3), X, labels, X_new)
    np.testing.assert_array_equal(W.target, y > 3)


def test_missing_values_in_nullable_columns(monthly):
    X, y, X_new = monthly
    X = X.mask(X > 2)
    expected = explain(MODELS[0], X, y, X_new)
    np.testing.assert_allclose(
        explain(MODELS[0], X.convert_dtypes(), y, X_new.convert_dtypes()), expected
    )
    with pytest.raises(ValueError, match="y contains NaN"):
        DualExplainer(MODELS[0]).fit(X, y.convert_dtypes().mask(y > 6))


@pytest.mark.parametrize("zone", [None, "America/New_York"])
def test_unsorted_and_duplicated_dates(monthly, zone):
    X, y, X_new = monthly
    X.index = y.index = X.index[::2].repeat(2).tz_localize(zone)
    order = np.random.default_rng(0).permutation(len(X))
    groups = {"mid": ("1973", "1975-06"), "first": ["1970"]}
    clean, messy = (
        dual_interpretation(Ridge(), X.iloc[rows], y.iloc[rows], X_new, groups=groups)
        for rows in (np.arange(len(X)), order)
    )
    pd.testing.assert_frame_equal(messy.group_weights, clean.group_weights)
    assert clean.group_weights["n_episodes"].tolist()[:3] == [30, 12, 78]
