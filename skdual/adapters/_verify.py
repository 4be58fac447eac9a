"""Tests that the given data are those a model was fitted on."""

import warnings
from inspect import signature
from typing import Any

import numpy as np
from scipy import sparse
from sklearn.base import clone
from sklearn.exceptions import ConvergenceWarning

from skdual._inputs import as_matrix, is_single, private_copy
from skdual._typing import Array, Matrix
from skdual.adapters._route import TrainingData
from skdual.exceptions import ReconstructionError

#: The relative error allowed to double precision arithmetic, over a long sum.
DOUBLE = 32 * float(np.finfo(np.float64).eps)
SINGLE = float(np.finfo(np.float32).eps)
#: Allowed on a solver's own stopping rule, which it evaluates in other arithmetic.
SLACK = 2.0
#: Errors past this share of the spread are worth a warning.
NOTICEABLE = 0.01


def precision(stored: Any) -> float:
    """Return the relative rounding of the float type that a model computed in."""
    return SINGLE if getattr(stored, "dtype", None) == np.float32 else DOUBLE


def model_precision(coefficients: Array, data: TrainingData) -> float:
    """Return the relative rounding of a fit. Some store float64 yet compute in X's type."""
    return (SINGLE if is_single(data.X) else precision(coefficients)) + data.rounding


def require_close(stored: Array, rebuilt: Array, tolerance: Any, what: str) -> None:
    """Refuse data that do not give the numbers that the model stores."""
    gap = np.abs(stored - rebuilt)
    if not (gap <= tolerance).all():
        raise ReconstructionError(
            f"its {what} differ from those that these data give by up to {gap.max():.3g}"
        )


def require_row_count(stored: int, given: int) -> None:
    """Refuse another number of rows than the model recorded."""
    if stored != given:
        raise ReconstructionError(f"it was fitted on {stored:,} rows, and got {given:,}")


def require_same_rows(stored: Matrix, given: Any) -> None:
    """Refuse rows other than those that the model keeps."""
    stored, given = as_matrix(stored), as_matrix(given)
    require_row_count(stored.shape[0], given.shape[0])
    if stored.shape != given.shape:
        raise ReconstructionError(f"it keeps rows of shape {stored.shape}, got {given.shape}")
    if not sparse.issparse(stored) and not sparse.issparse(given):
        stored, given = np.nan_to_num(stored), np.nan_to_num(given)
    # Pipeline steps may round differently in fit_transform and in transform.
    if stored.size and abs(stored - given).max() > 1e-5 * abs(stored).max():
        raise ReconstructionError("the rows that it keeps are other rows, or in another order")


def require_related(fitted: Array, target: Array) -> None:
    """Refuse outcomes that the fitted values follow no better than chance would.

    This is all that can be tested of an approximated model that stores nothing.
    """
    if not (fitted.std() and target.std()):
        return
    correlation = np.corrcoef(fitted, target)[0, 1]
    if correlation < min(3 / np.sqrt(len(target)), 0.4):
        raise ReconstructionError(
            f"its fitted values are unrelated to y (correlation {correlation:.2f})"
        )


def accept_solution(
    model: Any, data: TrainingData, optimal: bool, *, exhausted: bool = False, random: bool = False
) -> dict[str, Any]:
    """Accept an iterative solver's result, and return the fields of its route.

    ``optimal`` says whether the data meet the solver's optimality test. Solvers also
    stop for other reasons (no progress, ``exhausted`` iterations), so data that fail
    get a second test: a clone fitted on them must arrive at the same coefficients.
    """
    name = type(model).__name__
    advice = f"Refit {name} with a smaller tol, or on scaled features."
    repeatable = not getattr(model, "warm_start", False) and not (
        random and not isinstance(model.random_state, int | np.integer)
    )
    if not optimal or (data.doubtful and repeatable):
        if repeatable and not same_coefficients(model, refit(model, data)):
            raise ReconstructionError("its coefficients do not solve its problem on these data")
        if not optimal and exhausted:
            data.require_approximate(
                f"{name} stopped at max_iter before it converged",
                "Refit with a larger max_iter, or on scaled features. ",
            )
            advice = f"Refit {name} with a larger max_iter, or on scaled features."
            if not repeatable:
                _require_related_scores(model, data)
        elif not repeatable:
            raise ReconstructionError(
                "its coefficients do not solve its problem on these data (or its solver "
                "stopped early: refit with a smaller tol, or with an integer random_state)"
            )
    return {"exact": False, "advice": advice, "warning": ConvergenceWarning}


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


def refit(model: Any, data: TrainingData) -> Any:
    """Return scikit-learn's own class fitted on these data with the model's settings.

    None means that it does not take these data.
    """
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


def same_coefficients(model: Any, twin: Any) -> bool:
    """Say whether two linear models arrived at the same coefficients."""
    if twin is None:
        return False
    tolerance = max(1e-6, 100 * precision(model.coef_))
    own, other = (np.r_[np.ravel(m.coef_), np.ravel(m.intercept_)] for m in (model, twin))
    slopes = np.size(model.coef_)
    return own.shape == other.shape and all(
        np.linalg.norm((own - other)[part]) <= tolerance * np.linalg.norm(own[part])
        for part in (slice(slopes), slice(None))
    )
