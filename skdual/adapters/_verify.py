"""Tests that the given data are those a model was fitted on."""

from typing import Any

import numpy as np
from scipy import sparse

from skdual._inputs import as_matrix, is_single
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
    if not (np.ptp(fitted) and np.ptp(target)):
        return
    correlation = np.corrcoef(fitted, target)[0, 1]
    if correlation < min(3 / np.sqrt(len(target)), 0.4):
        raise ReconstructionError(
            f"its fitted values are unrelated to y (correlation {correlation:.2f}), unless it has "
            "learned next to nothing"
        )
