"""Accepting a linear model's coefficients as the solution on the given data."""

import warnings
from dataclasses import replace
from inspect import signature
from typing import Any

import numpy as np
from scipy import sparse
from sklearn.base import clone
from sklearn.exceptions import ConvergenceWarning

from skdual._inputs import as_matrix, is_single, private_copy
from skdual._typing import Array
from skdual.adapters._route import TrainingData
from skdual.adapters._verify import NOTICEABLE, precision, require_related
from skdual.exceptions import ReconstructionError
from skdual.operators._base import scale_rows

#: Weights that miss a converged solver by this share of the spread explain another model.
_MEANINGLESS = 0.5


def accept_solution(
    model: Any,
    data: TrainingData,
    optimal: bool,
    *,
    exhausted: bool = False,
    random: bool = False,
    gap: float = 0.0,
) -> dict[str, Any]:
    """Accept an iterative solver's result, and return the fields of its route.

    ``optimal`` says whether the data meet the solver's optimality test. Solvers also stop
    for other reasons (no progress, ``exhausted`` iterations), so data that fail get a second
    test: a twin fitted on them must have the same coefficients. So do data that pass with a
    visible relative ``gap``, since a flat loss has small gradients on wrong data too.
    """
    name = type(model).__name__
    unsolved = "its coefficients do not solve its problem on these data"
    advice = f"Refit {name} with a smaller tol, or on scaled features."
    unseeded = random and not isinstance(model.random_state, int | np.integer)
    repeatable = not (unseeded or getattr(model, "warm_start", False))
    # A model that tuned itself may have had folds or groups that a twin would not.
    doubtful = (data.doubtful or gap > NOTICEABLE / 10) and not hasattr(model, "cv")
    if repeatable and (doubtful or not optimal) and not is_reproduced(model, data):
        raise ReconstructionError(unsolved)
    if not (optimal or repeatable):
        _require_related_scores(model, data)
    if not optimal and exhausted:
        return stopped_early(model, data, "a larger max_iter, or on scaled features")
    if not (optimal or repeatable):
        data.allow_failed_replay(
            f"The coefficients of {name} do not solve its problem on these data. If they are its "
            "training data, its solver stopped early, in a way that cannot be repeated",
            "Refit with a smaller tol, an integer random_state and no warm_start.",
        )
    return inexact_fields(data, advice)


def stopped_early(model: Any, data: TrainingData, remedy: str) -> dict[str, Any]:
    """Return the route fields of a solver that ran out of iterations. Its gap decides."""
    advice = f"{type(model).__name__} stopped at max_iter before it converged: refit with {remedy}."
    return inexact_fields(data, advice, NOTICEABLE)


def inexact_fields(
    data: TrainingData, advice: str, max_gap: float = _MEANINGLESS
) -> dict[str, Any]:
    """Return the route fields of an iterative solver."""
    return {
        "exact": False,
        "advice": advice,
        "warning": ConvergenceWarning,
        "max_gap": np.inf if data.approximate else max_gap,
    }


def relative_gap(rebuilt: Array, fitted: Array) -> float:
    """Return the rms gap to a model's fitted scores, over their spread."""
    gap = np.sqrt(np.mean((rebuilt - fitted) ** 2))
    return float(gap / (fitted.std() or np.abs(fitted).max() or 1))


def hit_max_iter(model: Any) -> bool:
    """Say whether a solver used all of its iterations."""
    used, limit = getattr(model, "n_iter_", None), getattr(model, "max_iter", None)
    return used is not None and limit is not None and bool(np.max(used) >= limit)


def _require_related_scores(model: Any, data: TrainingData) -> None:
    if not hasattr(model, "classes_"):
        require_related(data.pick_column(model.predict(data.X)), data.outcomes)
        return
    scores = model.decision_function(data.X)
    scores = np.column_stack([-scores, scores]) if scores.ndim == 1 else scores
    labels = np.eye(len(model.classes_))[data.class_codes(model.classes_)]
    require_related((scores - scores.mean(0)).ravel(), (labels - labels.mean(0)).ravel())


def is_reproduced(model: Any, data: TrainingData) -> bool:
    """Say whether a linear model's twin, fitted on these data, has its coefficients.

    Some fits amplify rounding, which differs between machines and memory layouts. So
    the twin need only be about as close as twins whose rows differ in the last digit.
    """
    twin = refit_twin(model, data)
    if twin is None or np.shape(twin.coef_) != np.shape(model.coef_):
        return False
    gap, close = _distance(model, twin, model), max(1e-6, 100 * precision(model.coef_))
    if gap <= close:
        return True
    X = as_matrix(data.X, np.float32 if is_single(data.X) else np.float64)
    X = X if sparse.issparse(X) else np.ascontiguousarray(X)
    for size in range(4):
        nudges = np.random.default_rng(size).integers(-size, size + 1, X.shape[0])
        nudged = scale_rows(X, 1 + nudges * (np.finfo(X.dtype).eps + data.rounding)).astype(X.dtype)
        other = refit_twin(model, replace(data, X=nudged))
        if other is not None and gap <= 10 * _distance(other, twin, model):
            return True
    return False


def _distance(first: Any, second: Any, unit: Any) -> float:
    """Return the gap in the slopes, or with the intercept, relative to those of ``unit``."""
    a, b, size = (
        np.r_[np.ravel(m.coef_), np.ravel(m.intercept_)].astype(float)
        for m in (first, second, unit)
    )
    parts, norm = (slice(np.size(unit.coef_)), slice(None)), np.linalg.norm
    return float(max(norm((a - b)[part]) / (norm(size[part]) or 1e-100) for part in parts))


def refit_twin(model: Any, data: TrainingData) -> Any:
    """Return scikit-learn's own class fitted with the model's settings; None if it refuses."""
    cls = next(cls for cls in type(model).__mro__ if cls.__module__.startswith("sklearn."))
    twin = clone(cls(**{name: getattr(model, name) for name in signature(cls).parameters}))
    if getattr(twin, "random_state", 0) is None:
        twin.set_params(random_state=0)  # leaves the global generator alone
    weights = {} if data.sample_weight is None else {"sample_weight": data.sample_weight}
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")  # the user saw these when fitting
        try:
            return twin.fit(private_copy(data.X), data.y.copy(), **weights)
        except (TypeError, ValueError):
            return None
