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

#: Libraries that take a fixed seed when given none, and so are repeatable as they are.
_SEEDED_BY_DEFAULT = ("catboost", "lightgbm", "xgboost")
#: Models and steps whose replay needs an integer seed, and that draw from it in one stream.
_REPLAYED = ("BaseGradientBoosting", "NMF", "TargetEncoder")


def tags_of(model: Any) -> Any:
    """Return a model's scikit-learn tags; None if it has none, or they do not work."""
    if not hasattr(type(model), "__sklearn_tags__"):
        return None
    try:
        return model.__sklearn_tags__()
    except AttributeError:
        return None


def is_fitted(model: Any) -> bool:
    """Say whether a model is fitted. Objects that are not estimators count as fitted."""
    if isinstance(model, type):
        raise TypeError(f"Pass an estimator, such as {model.__name__}(), and not its class.")
    if is_a(model, "Pipeline"):
        steps = [step for _, step in model.steps if not is_passthrough(step)]
        # A frozen model is always fitted, and says nothing of the steps before it.
        thawed = [step for step in steps if not is_a(step, "FrozenEstimator")]
        return all(map(is_fitted, thawed[-1:]))
    if not (hasattr(type(model), "get_params") and hasattr(model, "fit")):
        return True
    if callable(getattr(type(model), "is_fitted", None)):  # CatBoost
        return bool(model.is_fitted())
    if tags_of(model) is None:
        if hasattr(model, "__sklearn_is_fitted__"):
            return bool(model.__sklearn_is_fitted__())
        return any(name.endswith("_") and not name.startswith("__") for name in vars(model))
    try:
        check_is_fitted(model)
    except NotFittedError:
        return False
    return True


def require_supported(model: Any) -> None:
    """Refuse a class without a route before anything is asked of it."""
    if not isinstance(model, type):
        find_adapter(model)
        if is_a(model, "Pipeline"):
            require_supported(model.steps[-1][1])


def fit_clone(model: Any, X: Rows, y: Any, sample_weight: Array | None, seed: int = 0) -> Any:
    """Return a clone, with its unset seeds fixed from ``seed`` on, fitted on copies of the data."""
    fitted = clone(model) if hasattr(model, "get_params") else copy.deepcopy(model)
    if hasattr(fitted, "get_params"):
        _fix_seeds(fitted, seed)
    weights = {} if sample_weight is None else {_weight_parameter(model): sample_weight.copy()}
    fitted.fit(private_copy(X), private_copy(y), **weights)
    return fitted


def _fix_seeds(model: Any, first: int) -> None:
    parameters = model.get_params()
    frozen = tuple(
        f"{name}__" for name, part in parameters.items() if is_a(part, "FrozenEstimator")
    )
    seeds: dict[str, Any] = {}
    for name, value in parameters.items():
        if name.startswith(frozen):
            continue
        if name.rpartition("__")[2] == "random_state":
            owner = parameters.get(name.rpartition("__")[0], model)
            if value is None and not _is_seeded_by_default(owner):
                seeds[name] = first + len(seeds)  # members of one ensemble must still differ
            elif (seed := _equivalent_seed(owner, value)) is not None:
                seeds[name] = seed
        elif name.endswith(("param_grid", "param_distributions")):
            for grid in value if isinstance(value, list) else [value]:
                lists = [values for values in grid.values() if isinstance(values, list | tuple)]
                for candidate in (
                    c for values in lists for c in values if hasattr(c, "get_params")
                ):
                    _fix_seeds(candidate, first)
        elif is_a(value, "TargetEncoder") and isinstance(value.cv, int) and value.shuffle:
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
            seeds[name].random_state = first + len(seeds)
    if seeds and not is_a(model, "FrozenEstimator"):
        model.set_params(**seeds)


def _is_seeded_by_default(model: Any) -> bool:
    return any(cls.__module__.split(".")[0] in _SEEDED_BY_DEFAULT for cls in type(model).__mro__)


def _equivalent_seed(model: Any, state: Any) -> int | None:
    """Return the seed of a generator that has not been used, if a replay needs one."""
    if not (isinstance(state, np.random.RandomState) and is_a(model, *_REPLAYED)):
        return None
    key, position = state.get_state(legacy=False)["state"].values()
    fresh_key, fresh_position = (
        np.random.RandomState(key[0]).get_state(legacy=False)["state"].values()
    )
    same = position == fresh_position and np.array_equal(key, fresh_key)
    # Early stopping draws its split from the same generator, but from a new one if given a seed.
    return int(key[0]) if same and getattr(model, "n_iter_no_change", None) is None else None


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
