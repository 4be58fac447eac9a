"""Reading attributions, outcomes and periods."""

from numbers import Real
from typing import Any

import numpy as np
import pandas as pd

from skdual._containers.attribution import Attribution
from skdual._containers.groups import partition
from skdual._containers.labels import align, as_dates, dates_of, describe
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
            "Get one from LinearShapExplainer.explain or W.attribute(groups)."
        )
    values = np.array(explanation.values, dtype=float)
    if values.ndim != 2 or not np.isfinite(values).all():
        raise ValueError(
            f"Expected finite values of rows by features; got shape {values.shape}. For "
            "several outputs choose one, as in explanation[:, :, 1]."
        )
    given = np.nan if explanation.base_values is None else explanation.base_values
    base = np.zeros(len(values)) + np.ravel(given)
    names = explanation.feature_names
    return Attribution(
        values=values,
        base_values=base,
        prediction=base + values.sum(axis=1),
        error=np.zeros(len(values)),
        data=np.full(values.shape, np.nan),
        feature_names=[f"x{k}" for k in range(values.shape[1])] if names is None else list(names),
        index=pd.RangeIndex(len(values)),
        fold=np.zeros(len(values), dtype=int),
        scale="unknown",
    )


def aligned_outcomes(y: Any, index: pd.Index) -> Array:
    """Return one outcome for each row: by label, unless the rows have only positions."""
    unlabelled = isinstance(index, pd.RangeIndex) and index.equals(pd.RangeIndex(len(index)))
    if isinstance(y, pd.Series | pd.DataFrame) and not unlabelled:
        y = align(y, index, subset=True)
    outcomes = read_outcomes(y, len(index))
    if outcomes.ndim > 1:
        raise ValueError(f"y has {outcomes.shape[1]} columns. Pass the one that was explained.")
    return outcomes


def periods(by: Any, index: pd.Index) -> tuple[Array, pd.Index]:
    """Return each row's period, numbered in time order, and the periods' labels."""
    if by is None:
        by = dates_of(index)
        if by is None:
            raise ValueError(
                f"The rows have no dates: their index is {describe(index)}. Pass by= an index "
                "level or a period for each row, or attach dates with with_index."
            )
    codes, labels = partition(by, index)
    if codes.min() < 0:
        raise ValueError("Some rows have a missing period. Drop them, or fill in their dates.")
    if (dates := as_dates(labels)) is not None:  # dates held as objects or as categories
        order = np.argsort(dates.asi8)
        codes, labels = np.argsort(order)[codes], labels[order]
    return codes, labels


def require_share(name: str, value: Any) -> float:
    """Return a parameter that must lie between 0 and 1."""
    if not isinstance(value, Real) or not 0 <= float(value) <= 1:
        raise ValueError(f"{name} must be a share between 0 and 1; got {value!r}.")
    return float(value)
