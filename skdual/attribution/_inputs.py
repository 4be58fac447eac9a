"""Reading attributions, outcomes and periods."""

from numbers import Real
from typing import Any

import numpy as np
import pandas as pd

from skdual._containers import Attribution, Axis, Timeline, as_index
from skdual._containers.axis import Origin
from skdual._containers.groups import label_each
from skdual._inputs import read_outcomes
from skdual._typing import Array


def read_attribution(source: Any) -> Attribution:
    """Return an Attribution, converting a ``shap.Explanation``."""
    attribution = source if isinstance(source, Attribution) else _from_shap(source)
    if not len(attribution):
        raise ValueError("The attribution has no rows. Check how they were selected.")
    return attribution


def _from_shap(explanation: Any) -> Attribution:
    if not (hasattr(explanation, "base_values") and hasattr(explanation, "feature_names")):
        raise TypeError(
            f"Expected an Attribution or a shap.Explanation; got {type(explanation).__name__}. "
            "Get one from explain_features, LinearShapExplainer.explain or W.attribute(groups)."
        )
    values = np.array(explanation.values, dtype=float)
    if values.ndim != 2 or not np.isfinite(values).all():
        raise ValueError(
            f"Expected finite values of rows by features; got shape {values.shape}. For "
            "several outputs choose one, as in explanation[:, :, 1]."
        )
    given = np.nan if explanation.base_values is None else explanation.base_values
    base = np.zeros(len(values)) + np.ravel(given)
    names, labels = explanation.feature_names, getattr(explanation, "instance_names", None)
    return Attribution(
        values=values,
        base_values=base,
        prediction=base + values.sum(axis=1),
        error=np.zeros(len(values)),
        data=np.full(values.shape, np.nan),
        feature_names=[f"x{k}" for k in range(values.shape[1])] if names is None else list(names),
        index=as_index(None if labels is None else list(labels), len(values), "instance_names"),
        fold=np.zeros(len(values), dtype=int),
        scale="unknown",
        origin=Origin(len(values), labelled=False) if labels is None else None,
    )


def aligned_outcomes(y: Any, rows: Axis) -> Array:
    """Return one outcome for each row."""
    matched = None if y is None else rows.match(y, "y", outcomes=True)
    outcomes = read_outcomes(matched, len(rows.index))
    if outcomes.ndim > 1:
        raise ValueError(f"y has {outcomes.shape[1]} columns. Pass the one that was explained.")
    return outcomes


def read_by(by: Any, rows: Axis, fold: Array | None) -> pd.Index:
    """Return the label that ``by`` gives each row. A result's ``fold`` is in its own order."""
    if isinstance(by, np.ndarray) and fold is not None and np.array_equal(by, fold):
        return pd.Index(by)
    return label_each(by, rows)


def periods(by: Any, rows: Axis, fold: Array | None) -> Timeline:
    """Return the rows' periods: those that ``by`` gives, or else their own times."""
    if by is None and not rows.timeline.timed:
        raise ValueError(
            f"The rows have no dates: their index is {rows.timeline}. Pass by= an index "
            "level or a period for each row, or attach dates with with_index."
        )
    return rows.timeline if by is None else Timeline(read_by(by, rows, fold), is_time=True)


def require_share(name: str, value: Any) -> float:
    """Return a parameter that must lie between 0 and 1."""
    if not isinstance(value, Real) or not 0 <= float(value) <= 1:
        raise ValueError(f"{name} must be a share between 0 and 1; got {value!r}.")
    return float(value)
