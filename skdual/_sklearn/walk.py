"""Walking through wrappers that only transform X or choose a model.

``WRAPPERS`` is all that the package knows about them. The adapter registry takes its wrappers
from it, and is asked at each level, so that a user's adapter is met at any depth.
"""

import copy
from collections.abc import Callable, Iterable, Sequence
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from skdual._errors import refuse_setting
from skdual._inputs import private_copy
from skdual._sklearn.classes import is_sklearn, look_up
from skdual._sklearn.stock import is_stock
from skdual._typing import Array, Rows

#: Steps that reuse their input's memory only if their ``copy`` parameter says so.
_TRUSTED_MODULES = (
    "sklearn.preprocessing._data",
    "sklearn.impute",
    "sklearn.decomposition",
    "sklearn.linear_model",
)
_NUMERIC = ("MinMaxScaler", "PCA", "RobustScaler", "SimpleImputer", "StandardScaler")
_WIDE = 64


class Inside(NamedTuple):
    """A fitted wrapper's transformers, the model after them, and steps that act only in ``fit``."""

    steps: list[Any]
    model: Any
    #: Each with the number of steps that come before it.
    samplers: tuple[tuple[int, Any], ...] = ()


def is_passthrough(step: Any) -> bool:
    """Say whether a pipeline step is a placeholder."""
    return step is None or (isinstance(step, str) and step == "passthrough")


def is_frozen(model: Any) -> bool:
    """Say whether a model was fitted elsewhere, and ignores ``fit``."""
    return is_sklearn(model, "FrozenEstimator")


def pipeline_steps(model: Any) -> list[tuple[str, Any]]:
    """Return a pipeline's named steps, less placeholders; none for any other model."""
    steps = model.steps if is_sklearn(model, "Pipeline") else []
    return [(name, step) for name, step in steps if not is_passthrough(step)]


def _pipeline(model: Any) -> Inside:
    steps: list[Any] = []
    samplers = []
    for _, step in model.steps[:-1]:
        if hasattr(type(step), "fit_resample"):
            samplers.append((len(steps), step))
        elif not is_passthrough(step):
            steps.append(step)
    return Inside(steps, model.steps[-1][1], tuple(samplers))


def is_search(model: Any) -> bool:
    """Say whether a model of any library tunes another, and refits the best."""
    own = getattr(model, "__dict__", {})
    return "best_estimator_" in own or own.keys() >= {"estimator", "refit"}


def _search(model: Any) -> Inside:
    if not hasattr(model, "best_estimator_"):
        why = "it keeps no fitted model"
        raise refuse_setting(model, "refit=False", why, "Fit best_params_, or use refit=True")
    return Inside([], model.best_estimator_)


def _tuned_threshold(model: Any) -> Inside:
    if not model.refit and model.cv != "prefit":
        why = "its model saw only part of the rows"
        raise refuse_setting(model, "refit=False", why, "Use refit=True")
    return Inside([], model.estimator_)


def _holder(model: Any) -> Inside:
    """Some can hold a fitted model without being fitted themselves."""
    return Inside([], vars(model).get("estimator_", model.estimator))


_SEARCHES = (
    "BaseSearch",
    "GridSearch",
    "RandomizedSearch",
    "HalvingGridSearch",
    "HalvingRandomSearch",
)
WRAPPERS: dict[str, Callable[[Any], Inside]] = {
    "sklearn.Pipeline": _pipeline,
    **{f"sklearn.{name}CV": _search for name in _SEARCHES},
    "sklearn.TunedThresholdClassifierCV": _tuned_threshold,
    "sklearn.FixedThresholdClassifier": _holder,
    "sklearn.FrozenEstimator": _holder,
    "skdual.DualExplainer": _holder,
    "macroforecast.ModelFit": _holder,
    **dict.fromkeys(("sklearn.RFE", "sklearn.RFECV"), lambda m: Inside([m], m.estimator_)),
}


def unwrap_once(model: Any) -> Inside | None:
    """Return what is inside a fitted wrapper; None for any other model."""
    opener = look_up(WRAPPERS, model) or (_search if is_search(model) else None)
    return None if opener is None else opener(model)


def unwrap(model: Any) -> tuple[list[Any], Any]:
    """Return all fitted transformers, in order, and the final model."""
    steps: list[Any] = []
    while (inside := unwrap_once(model)) is not None:
        steps, model = steps + inside.steps, inside.model
    return steps, model


def flatten(steps: Iterable[Any]) -> list[Any]:
    """Return transformers in the order in which they act, with nested pipelines opened."""
    flat: list[Any] = []
    for step in steps:
        if is_sklearn(step, "Pipeline"):
            flat += flatten(inner for _, inner in step.steps)
        elif not is_passthrough(step):
            flat.append(step)
    return flat


def copy_if_edited(steps: Sequence[Any], X: Rows) -> Rows:
    """Return X, or a copy if one of the steps might edit it in place."""
    for step in steps:
        trusted = type(step).__module__.startswith(_TRUSTED_MODULES)
        if not (trusted and getattr(step, "copy", True)):
            return private_copy(X)
    return X


def transform(steps: Sequence[Any], X: Rows) -> Rows:
    """Pass rows through fitted transformers, and leave X as it is."""
    X = copy_if_edited(steps, X)
    for step in steps:
        output = _on_numbers(step, X)
        X = step.transform(X) if output is None else output
    return X


def without_names(step: Any) -> Any:
    """Return a shallow copy of a fitted step that has forgotten the names of its columns."""
    unnamed = copy.copy(step)
    vars(unnamed).pop("feature_names_in_", None)
    if getattr(step, "indicator_", None) is not None:
        unnamed.indicator_ = without_names(step.indicator_)
    return unnamed


def _on_numbers(step: Any, X: Rows) -> Array | None:
    """Return a plain step's output for a wide frame of floats, without showing it the frame.

    scikit-learn inspects a frame column by column, which takes longer than these steps do.
    """
    if not isinstance(X, pd.DataFrame) or X.shape[1] < _WIDE or not is_sklearn(step, *_NUMERIC):
        return None
    names, own = X.columns.to_numpy(), vars(step)
    if not (is_stock(step) and np.array_equal(own.get("feature_names_in_", ()), names)):
        return None
    # An imputer that adds or drops columns speaks of them by name.
    if own.get("indicator_") is not None or pd.isna(own.get("statistics_", [0])).any():
        return None
    if set(X.dtypes) != {np.dtype(float)}:
        return None
    output = without_names(step).transform(X.to_numpy(copy=True))
    return output if isinstance(output, np.ndarray) else None  # else it is set to give frames
