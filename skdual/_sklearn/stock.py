"""Telling scikit-learn's own estimators, whose behaviour is known, from anyone's additions."""

import os
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np
import sklearn

from skdual._sklearn.classes import is_sklearn

_METHODS = {"decision_function", "predict", "predict_proba", "transform"}
_HOME = str(Path(sklearn.__file__).parent) + os.sep
#: Transformers outside these, such as NMF, may iterate on a batch until all of it has converged.
_ROW_WISE_MODULES = (
    "compose",
    "decomposition._pca",
    "decomposition._truncated_svd",
    "ensemble",
    "feature_extraction",
    "feature_selection",
    "frozen",
    "impute._base",
    "model_selection",
    "pipeline",
    "preprocessing",
)


def is_stock(*models: Any) -> bool:
    """Say whether these models' classes and methods are scikit-learn's, whatever they hold."""
    return all(map(_is_stock_class, set(map(type, models)))) and not any(
        _METHODS & vars(model).keys() for model in models
    )


def _is_stock_class(cls: type) -> bool:
    methods = (getattr(cls, name) for name in _METHODS if hasattr(cls, name))
    return cls.__module__.startswith("sklearn.") and all(
        hasattr(method, "__code__") and method.__code__.co_filename.startswith(_HOME)
        for method in methods
    )


def within(value: Any) -> Iterator[Any]:
    """Yield a model, or a list of them, and every estimator inside."""
    if isinstance(value, list | tuple):
        for each in value:
            yield from within(each)
    elif hasattr(type(value), "fit") or hasattr(type(value), "transform"):
        yield value
        if is_stock(value):
            yield from within(list(vars(value).values()))


def is_row_wise(model: Any) -> bool:
    """Say whether a row's result is known not to depend on the rows that come with it.

    A user's function may take lags, or standardise the batch that it is given.
    """
    return all(is_stock(part) and _keeps_rows_apart(part) for part in within(model))


def _keeps_rows_apart(part: Any) -> bool:
    if is_sklearn(part, "FunctionTransformer"):
        return isinstance(part.func, np.ufunc | None)
    module = type(part).__module__.removeprefix("sklearn.")
    return not hasattr(type(part), "transform") or module.startswith(_ROW_WISE_MODULES)
