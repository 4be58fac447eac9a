"""Telling fitted models from unfitted ones, and every fit that the package makes."""

import copy
import warnings
from collections.abc import Iterator
from inspect import signature
from typing import Any

import numpy as np
from sklearn import get_config
from sklearn.base import clone, is_classifier
from sklearn.exceptions import NotFittedError
from sklearn.utils.validation import check_is_fitted

from skdual._errors import refuse_init_score
from skdual._inputs import private_copy
from skdual._sklearn.classes import is_sklearn, libraries, look_up
from skdual._sklearn.walk import is_frozen, is_search, pipeline_steps
from skdual._typing import Array, Rows

#: Libraries that take a fixed seed when given none, and so are repeatable as they are.
_SEEDED_BY_DEFAULT = {"catboost", "lightgbm", "xgboost"}
#: Models and steps whose replay needs an integer seed, and that draw from it in one stream.
_REPLAYED = ("BaseGradientBoosting", "NMF", "TargetEncoder")
#: The keyword under which each library's ``fit`` takes initial scores.
_INIT_SCORE = {
    "catboost": "baseline",
    "glum": "offset",
    "lightgbm": "init_score",
    "xgboost": "base_margin",
}
#: Wrappers that hand the keywords of ``fit`` to the model in this parameter.
_FIT_THROUGH = {
    "sklearn.TransformedTargetRegressor": "regressor",
}


def tags_of(model: Any) -> Any:
    """Return a model's scikit-learn tags; None if it has none, or they do not work."""
    try:
        return type(model).__sklearn_tags__(model)
    except AttributeError:
        return None


def is_fitted(model: Any) -> bool:
    """Say whether a model is fitted. Objects that are not estimators count as fitted."""
    if isinstance(model, type):
        raise TypeError(f"Pass an estimator, such as {model.__name__}(), and not its class.")
    if steps := pipeline_steps(model):
        # A frozen model is always fitted, and says nothing of the steps before it.
        return all(map(is_fitted, [step for _, step in steps if not is_frozen(step)][-1:]))
    if not (hasattr(type(model), "get_params") and hasattr(model, "fit")):
        return True
    for method in ("is_fitted", "__sklearn_is_fitted__"):  # the first is CatBoost's
        if callable(getattr(type(model), method, None)):
            return bool(getattr(model, method)())
    if (tags := tags_of(model)) is None or not tags.requires_fit:  # as a Gaussian process says
        return any(name.endswith("_") and not name.startswith("__") for name in vars(model))
    try:
        check_is_fitted(model)
    except NotFittedError:
        return False
    return True


def seeded_clone(model: Any, seed: int = 0) -> Any:
    """Return a clone with its unset seeds fixed, from ``seed`` on."""
    if not hasattr(model, "get_params"):
        return copy.deepcopy(model)
    twin = clone(model)
    _fix_seeds(twin, seed)
    return twin


def reseeded(model: Any, first: int) -> Any:
    """Return a clone with other seeds than the user's, from ``first`` on."""
    twin = clone(model)
    parts = {"": twin} | {f"{name}__": part for name, part in twin.get_params().items()}
    frozen = tuple(prefix for prefix, part in parts.items() if is_frozen(part))
    names = []
    for prefix, part in parts.items():
        if (
            hasattr(part, "get_params")
            and not isinstance(part, type)
            and not prefix.startswith(frozen)
        ):
            own = part.get_params(deep=False).keys() & {"random_seed", "random_state", "seed"}
            # CatBoost lists only the settings that it was given.
            names += [
                prefix + name
                for name in sorted(own) or ["random_seed"] * ("catboost" in libraries(part))
            ]
    twin.set_params(**{name: first + k for k, name in enumerate(names)})
    return twin


def fit_clone(
    model: Any,
    X: Rows,
    y: Any,
    sample_weight: Array | None,
    init_score: Array | None = None,
    *,
    seed: int = 0,
    are_copies: bool = False,
) -> Any:
    """Return a seeded clone, fitted on copies of the data, unless they are copies already."""
    twin, given = seeded_clone(model, seed), {}
    prefix, final = _final_model(model)
    if sample_weight is not None:
        given[f"{prefix}sample_weight"] = sample_weight.copy()
    if init_score is not None:
        if (library := next(iter(libraries(final) & _INIT_SCORE.keys()), None)) is None:
            raise refuse_init_score(final)
        scores = init_score[:, 0] if init_score.shape[1] == 1 else init_score
        given[prefix + _INIT_SCORE[library]] = scores.copy()
    twin.fit(*((X, y) if are_copies else (private_copy(X), private_copy(y))), **given)
    return twin


def fit_twin(model: Any, X: Rows, y: Array, sample_weight: Array | None) -> Any:
    """Return scikit-learn's own class fitted with a model's settings; None if it refuses."""
    cls = next(cls for cls in type(model).__mro__ if cls.__module__.startswith("sklearn."))
    plain = cls(**{name: getattr(model, name) for name in signature(cls).parameters})
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")  # the user saw these when fitting
        try:
            return fit_clone(plain, X, y, sample_weight)
        except (TypeError, ValueError):
            return None


def _fix_seeds(model: Any, first: int) -> None:
    if is_frozen(model):
        return
    parameters = model.get_params()
    frozen = tuple(f"{name}__" for name, part in parameters.items() if is_frozen(part))
    seeds: dict[str, Any] = {}
    for name, value in parameters.items():
        if name.startswith(frozen):
            continue
        owner_name, _, setting = name.rpartition("__")
        owner = parameters.get(owner_name, model)
        seed = first + len(seeds)  # members of one ensemble must still differ
        if setting == "random_state" and value is None:
            seeds |= {} if libraries(owner) & _SEEDED_BY_DEFAULT else {name: seed}
        elif setting == "random_state" and (known := _equivalent_seed(owner, value)) is not None:
            seeds[name] = known
        elif setting in ("param_grid", "param_distributions"):
            for candidate in _candidates(value):
                _fix_seeds(candidate, first)
        elif _shuffles_without_a_seed(value):
            seeds[f"{name}__cv"] = _shuffled_folds(value.cv, model, first)
        elif _is_unseeded_splitter(value):
            seeds[name] = copy.copy(value)
            seeds[name].random_state = seed + 1
    if seeds:
        model.set_params(**seeds)


def _is_unseeded_splitter(value: Any) -> bool:
    shuffles = hasattr(value, "split") and getattr(value, "shuffle", False) is True
    return shuffles and value.random_state is None


def _candidates(grids: Any) -> Iterator[Any]:
    """Yield the estimators among a search's values."""
    for grid in grids if isinstance(grids, list) else [grids]:
        for values in grid.values():
            if isinstance(values, list | tuple):
                yield from (value for value in values if hasattr(value, "get_params"))


def _equivalent_seed(model: Any, generator: Any) -> int | None:
    """Return the seed of a generator that has not been used, if a replay needs one."""
    if not (isinstance(generator, np.random.RandomState) and is_sklearn(model, *_REPLAYED)):
        return None
    state = generator.get_state(legacy=False)["state"]
    fresh = np.random.RandomState(state["key"][0]).get_state(legacy=False)["state"]
    unused = state["pos"] == fresh["pos"] and np.array_equal(state["key"], fresh["key"])
    # Early stopping draws its split from the same generator, but from a new one if given a seed.
    stops_early = getattr(model, "n_iter_no_change", None) is not None
    return int(state["key"][0]) if unused and not stops_early else None


def _shuffles_without_a_seed(step: Any) -> bool:
    """From scikit-learn 1.9, a TargetEncoder takes its seed only through a splitter."""
    if not (is_sklearn(step, "TargetEncoder") and isinstance(step.cv, int) and step.shuffle):
        return False
    return bool(getattr(step, "random_state", "deprecated") == "deprecated")


def _shuffled_folds(n_splits: int, model: Any, seed: int) -> Any:
    from sklearn.model_selection import KFold, StratifiedKFold

    splitter = StratifiedKFold if is_classifier(model) else KFold
    return splitter(n_splits, shuffle=True, random_state=seed)


def _final_model(model: Any) -> tuple[str, Any]:
    """Return the prefix under which ``fit`` hands keywords to the final model, and that model."""
    for name, step in pipeline_steps(model)[-1:]:
        prefix, final = _final_model(step)
        return "" if get_config()["enable_metadata_routing"] else f"{name}__{prefix}", final
    holder = "estimator" if is_search(model) else look_up(_FIT_THROUGH, model)
    return ("", model) if holder is None else _final_model(getattr(model, holder))
