"""What happened, in the training rows and in the queries, as the report shows it."""

from typing import Any

import numpy as np
import pandas as pd

from skdual._containers import WeightMatrix
from skdual._typing import Array
from skdual.report._wording import Headlines, decimals_of, number, short


def outcome_texts(W: WeightMatrix, own: Array | None, rows: Array) -> list[str]:
    """Return these training rows' outcomes. ``own`` is the user's y, where W's target is not."""
    if (label := W.internals.positive_class) is None:
        values = W.target if own is None else own
        decimals = decimals_of(values[rows]) * bool(np.any(values % 1))
        return [number(value, decimals) for value in values[rows]]
    if own is None:
        return ["not " * bool(value <= 0) + short(label) for value in W.target[rows]]
    return list(map(short, own[rows]))


def actual_outcomes(
    W: WeightMatrix, own: Array | None, actual: Array | None, headlines: Headlines
) -> list[tuple[str | None, float | None]]:
    """Return each query's outcome as text, and its height on the chart if it has one."""
    if actual is None:
        return [(None, None)] * len(W)
    known = pd.notna(actual)
    if (label := W.internals.positive_class) is None:
        values = pd.to_numeric(pd.Series(actual)).to_numpy(float, na_value=np.nan)
        texts = list(map(headlines.text, values))
    else:
        _require_classes(actual[known], label, own)
        values = 100.0 * (np.where(known, actual, np.nan) == label)
        texts = list(map(short, actual))
    drawn = known & np.isfinite(values) & (headlines.scale is None)
    return [
        (text if is_known else None, round(value, headlines.decimals + 2) if is_drawn else None)
        for text, value, is_known, is_drawn in zip(
            texts, values.tolist(), known, drawn, strict=True
        )
    ]


def _require_classes(actual: Array, label: Any, own: Array | None) -> None:
    """Refuse outcomes in another coding, which would all show as "did not happen"."""
    classes = [label] if own is None else pd.unique(own).tolist()
    is_alike = all(isinstance(each, str) == isinstance(label, str) for each in actual)
    if not is_alike or (own is not None and len(actual) and set(actual).isdisjoint(classes)):
        raise ValueError(
            f"actual holds {actual[0]!r}, and the model has classes such as {classes[:3]}. "
            "Pass the outcomes as the labels that it was trained on."
        )
