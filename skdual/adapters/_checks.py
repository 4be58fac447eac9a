"""Tests that the given data are those a model was fitted on."""

from collections.abc import Mapping
from typing import Any

import numpy as np
from scipy import sparse

from skdual._errors import Cause, refuse_setting
from skdual._inputs import as_matrix, is_float32
from skdual._sklearn.classes import lineage
from skdual._tolerances import (
    FLOAT32_EPS,
    RELATED_CORRELATION,
    RELATED_STANDARD_ERRORS,
    STORED_ROWS,
    stored_eps,
)
from skdual._typing import Array, Matrix
from skdual.adapters._data import TrainingData
from skdual.exceptions import ReconstructionError


def fit_eps(coefficients: Array, data: TrainingData) -> float:
    """Return the relative rounding of a fit. Some store float64 yet compute in X's type."""
    return (FLOAT32_EPS if is_float32(data.X) else stored_eps(coefficients)) + data.rounding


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


def drawn_rows(sampler: Any, y: Array) -> Array:
    """Return the rows that an imbalanced-learn sampler picked, if they can be of these outcomes."""
    rows = np.asarray(sampler.sample_indices_)
    # It leaves out rows only of the classes that it is to make smaller.
    shrinks = "imblearn.BaseOverSampler" not in lineage(sampler)
    may_go = np.isin(y, list(sampler.sampling_strategy_)) & shrinks
    if rows.max() >= len(y) or not (may_go | (np.bincount(rows, minlength=len(y)) > 0)).all():
        raise ReconstructionError(f"its {type(sampler).__name__} picked from other rows")
    return rows


def require_same_rows(stored: Matrix, given: Any) -> None:
    """Refuse rows other than those that the model keeps."""
    stored, given = as_matrix(stored), as_matrix(given)
    require_row_count(stored.shape[0], given.shape[0])
    if stored.shape != given.shape:
        raise ReconstructionError(f"it keeps rows of shape {stored.shape}, got {given.shape}")
    if not sparse.issparse(stored) and not sparse.issparse(given):
        stored, given = np.nan_to_num(stored), np.nan_to_num(given)
    if stored.size and abs(stored - given).max() > STORED_ROWS * abs(stored).max():
        raise ReconstructionError("the rows that it keeps are other rows, or in another order")


def require_related(fitted: Array, target: Array) -> None:
    """Refuse outcomes that the fitted values follow no better than chance would.

    This is all that can be tested of an approximated model that stores nothing.
    """
    if not (np.ptp(fitted) and np.ptp(target)):
        return
    correlation = np.corrcoef(fitted, target)[0, 1]
    if correlation < min(RELATED_STANDARD_ERRORS / np.sqrt(len(target)), RELATED_CORRELATION):
        raise ReconstructionError(
            f"its fitted values are unrelated to y (correlation {correlation:.2f}), unless it has "
            "learned next to nothing"
        )


def moved_by_rounding(data: TrainingData, share: float) -> Cause | None:
    """Return the cause, if rebuilt rows explain why this share of them is in other leaves."""
    if not (data.rounding and 0 < share <= max(0.02, 3 / len(data.y))):
        return None
    return Cause(
        "A few rows near its splits fall in other leaves, since what its randomized PCA gave it "
        "in training is known only up to rounding",
        "Give the PCA a random_state, or use float64, and refit.",
    )


def require_settings(
    model: Any, settings: Mapping[str, Any], allowed: Mapping[str, tuple[Any, ...]], why: str
) -> None:
    """Refuse settings outside their allowed values. An absent one has the first of these."""
    for name, values in allowed.items():
        if settings.get(name, values[0]) not in values:
            remedy = "Use " + " or ".join(f"{name}={value}" for value in values)
            raise refuse_setting(model, f"{name}={settings[name]}", why, remedy)
