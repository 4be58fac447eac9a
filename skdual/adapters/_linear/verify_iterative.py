"""Accepting a linear model's coefficients as the solution on the given data."""

from typing import Any

import numpy as np
from scipy import sparse
from sklearn.exceptions import ConvergenceWarning

from skdual._inputs import as_dense, as_matrix, is_float32
from skdual._sklearn.fitting import fit_twin
from skdual._tolerances import (
    MEANINGLESS,
    NOTICEABLE,
    SAME_FIT,
    SUSPICIOUS,
    TWIN_SCATTER,
    stored_eps,
)
from skdual._typing import Array
from skdual.adapters import TrainingData
from skdual.adapters._checks import require_related
from skdual.adapters._route import Inexact
from skdual.exceptions import ReconstructionError
from skdual.operators._base import scale_rows

_DENSE_ENTRIES = 2**24


def accept_solution(
    model: Any,
    data: TrainingData,
    optimal: bool,
    *,
    exhausted: bool = False,
    random: bool = False,
    gap: float = 0.0,
) -> Inexact:
    """Accept an iterative solver's result, and say how its route falls short.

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
    doubtful = (data.doubtful or gap > SUSPICIOUS) and not hasattr(model, "cv")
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
    return solver_gap(data, advice)


def stopped_early(model: Any, data: TrainingData, remedy: str) -> Inexact:
    """Describe a solver that ran out of iterations. Its gap decides."""
    advice = f"{type(model).__name__} stopped at max_iter before it converged: refit with {remedy}."
    return solver_gap(data, advice, NOTICEABLE)


def solver_gap(data: TrainingData, advice: str, max_gap: float = MEANINGLESS) -> Inexact:
    """Describe a solver that stopped near its optimum."""
    return Inexact(advice, ConvergenceWarning, np.inf if data.approximate else max_gap)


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
    twin = fit_twin(model, data.X, data.y, data.sample_weight)
    if twin is None or np.shape(twin.coef_) != np.shape(model.coef_):
        return False
    gap, close = _distance(model, twin, model), max(SAME_FIT, 100 * stored_eps(model.coef_))
    if gap <= close:
        return True
    X = as_matrix(data.X, np.float32 if is_float32(data.X) else np.float64)
    X = X if sparse.issparse(X) else np.ascontiguousarray(X)
    if getattr(model, "solver", None) in ("sag", "saga") and np.prod(X.shape) <= _DENSE_ENTRIES:
        # These take other steps on sparse rows, and the model may have had them in the other form.
        rows = as_dense(X) if sparse.issparse(X) else sparse.csr_matrix(X)
        other = fit_twin(model, rows, data.y, data.sample_weight)
        if other is not None and _distance(model, other, model) <= close:
            return True
    for size in range(4):
        nudges = np.random.default_rng(size).integers(-size, size + 1, X.shape[0])
        nudged = scale_rows(X, 1 + nudges * (np.finfo(X.dtype).eps + data.rounding)).astype(X.dtype)
        other = fit_twin(model, nudged, data.y, data.sample_weight)
        if other is not None and gap <= TWIN_SCATTER * _distance(other, twin, model):
            return True
    return False


def _distance(first: Any, second: Any, reference: Any) -> float:
    """Return the gap in the slopes, or with the intercept, relative to those of a reference."""
    a, b, size = (
        np.r_[np.ravel(m.coef_), np.ravel(m.intercept_)].astype(float)
        for m in (first, second, reference)
    )
    parts, norm = (slice(np.size(reference.coef_)), slice(None)), np.linalg.norm
    return float(max(norm((a - b)[part]) / (norm(size[part]) or 1e-100) for part in parts))
