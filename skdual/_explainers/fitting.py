"""Telling fitted models from unfitted ones, and fitting the latter repeatably."""

import copy
from typing import Any

import numpy as np
from sklearn import get_config
from sklearn.base import clone, is_classifier
from sklearn.exceptions import NotFittedError
from sklearn.utils.validation import check_is_fitted

from skdual._inputs import private_copy
from skdual._typing import Array, Rows
from skdual.adapters._registry import find_adapter
from skdual.adapters._unwrap import is_a, is_passthrough


def is_fitted(model: Any) -> bool:
    """Say whether a model is fitted. Objects that are not estimators count as fitted."""
    if isinstance(model, type):
        raise TypeError(f"Pass an estimator, such as {model.__name__}(), and not its class.")
    if is_a(model, "Pipeline"):
        steps = [step for _, step in model.steps if not is_passthrough(step)]
        # A frozen model is always fitted, and says nothing of the steps before it.
        thawed = [step for step in steps if not is_a(step, "FrozenEstimator")]
        return all(map(is_fitted, thawed[-1:]))
    if not (hasattr(model, "get_params") and hasattr(model, "fit")):
        return True
    if callable(getattr(type(model), "is_fitted", None)):  # CatBoost
        return bool(model.is_fitted())
    try:
        check_is_fitted(model)
    except NotFittedError:
        return False
    return True


def require_supported(model: Any) -> None:
    """Refuse a class without a route before any time is spent on fitting it."""
    find_adapter(model.steps[-1][1] if is_a(model, "Pipeline") else model)


def fit_clone(model: Any, X: Rows, y: Any, sample_weight: Array | None) -> Any:
    """Return a clone, with its unset seeds fixed, fitted on copies of the data."""
    fitted = clone(model) if hasattr(model, "get_params") else copy.deepcopy(model)
    if hasattr(fitted, "get_params"):
        _fix_seeds(fitted)
    weights = {} if sample_weight is None else {_weight_parameter(model): sample_weight.copy()}
    fitted.fit(private_copy(X), private_copy(y), **weights)
    return fitted


def _fix_seeds(model: Any) -> None:
    parameters = model.get_params()
    frozen = tuple(
        f"{name}__" for name, part in parameters.items() if is_a(part, "FrozenEstimator")
    )
    seeds: dict[str, Any] = {}
    for name, value in parameters.items():
        if name.startswith(frozen):
            continue
        if name.rpartition("__")[2] == "random_state":
            if value is None:
                seeds[name] = len(seeds)  # members of one ensemble must still differ
            elif isinstance(value, np.random.RandomState):
                seeds[name] = int(copy.deepcopy(value).randint(2**31 - 1))
        elif name.endswith(("param_grid", "param_distributions")):
            for grid in value if isinstance(value, list) else [value]:
                lists = [values for values in grid.values() if isinstance(values, list | tuple)]
                for candidate in (
                    c for values in lists for c in values if hasattr(c, "get_params")
                ):
                    _fix_seeds(candidate)
        elif is_a(value, "TargetEncoder") and isinstance(value.cv, int):
            if (
                getattr(value, "random_state", "deprecated") == "deprecated"
            ):  # its splitter holds the seed
                seeds[f"{name}__cv"] = _seeded_splitter(value.cv, model)
        elif (
            getattr(value, "shuffle", False) is True
            and hasattr(value, "split")
            and value.random_state is None
        ):
            seeds[name] = copy.copy(value)
            seeds[name].random_state = len(seeds)
    if seeds and not is_a(model, "FrozenEstimator"):
        model.set_params(**seeds)


def _seeded_splitter(n_splits: int, model: Any) -> Any:
    from sklearn.model_selection import KFold, StratifiedKFold

    return (StratifiedKFold if is_classifier(model) else KFold)(
        n_splits, shuffle=True, random_state=0
    )


def _weight_parameter(model: Any) -> str:
    """Return the keyword under which ``fit`` hands sample weights to the final model."""
    if get_config()["enable_metadata_routing"]:
        return "sample_weight"
    if is_a(model, "Pipeline"):
        name, final = model.steps[-1]
        return f"{name}__{_weight_parameter(final)}"
    if is_a(model, "BaseSearchCV"):
        return _weight_parameter(model.estimator)
    if is_a(model, "TransformedTargetRegressor"):
        return _weight_parameter(model.regressor)
    return "sample_weight"
