"""Telling scikit-learn's own estimators, whose behaviour is known, from anyone's additions."""

from collections.abc import Iterator
from typing import Any

import numpy as np

from skdual._sklearn.classes import is_sklearn

_METHODS = {"decision_function", "predict", "predict_proba", "transform"}


def is_stock(model: Any) -> bool:
    """Say whether a model's class and methods are scikit-learn's, whatever it holds."""
    return type(model).__module__.startswith("sklearn.") and not _METHODS & vars(model).keys()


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
    return all(
        is_stock(part)
        and (not is_sklearn(part, "FunctionTransformer") or isinstance(part.func, np.ufunc | None))
        for part in within(model)
    )
