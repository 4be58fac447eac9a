"""How the report writes numbers, labels, forecasts and warnings."""

from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd
from scipy.special import expit

from skdual._containers import WeightMatrix
from skdual._containers.labels import short_label
from skdual._typing import Array

_MAX_LABEL, _MAX_NAMES = 80, 5
_SCALES = {
    "log_odds": "log-odds",
    "log": "logs",
    "probability": "units of probability",
    "link": "the model's link scale",
    "margin": "the model's decision score",
    "transformed": "the model's transformed scale",
}


def short(label: Any) -> str:
    """Return a label as text that fits a cell."""
    return short_label(label, _MAX_LABEL)


def decimals_of(values: Array) -> int:
    """Return the decimals that tell these values apart, whatever an outlier among them does."""
    values = values[np.isfinite(values)]
    if not len(values):
        return 0
    typical = 20 * np.median(np.abs(values - np.median(values))) or np.inf
    spread, size = min(np.ptp(values), typical), np.abs(values).max()
    return decimals_for(spread if spread > 1e-12 * size else size)


def decimals_for(size: float) -> int:
    """Return the decimals that give a number of this size three digits."""
    return int(np.clip(2 - np.floor(np.log10(size or 1)), 0, 20))


def number(value: float, decimals: int) -> str:
    """Write a number with thousands separators."""
    return f"{value:z,.{decimals}f}" if np.isfinite(value) else "n/a"


def cell(value: Any) -> str:
    """Write a feature's value."""
    if pd.api.types.is_scalar(value) and pd.isna(value):
        return "missing"
    if not isinstance(value, float | np.floating):
        return short(value)
    return f"{value:.0f}" if 1e3 <= abs(float(value)) < 1e15 else f"{value:z.4g}"


@dataclass(frozen=True)
class Headlines:
    """The forecasts as their reader thinks of them, whatever the scale of the weights."""

    values: Array
    #: The scale that ``values`` are still on, for want of a way back; else None.
    scale: str | None
    is_probability: bool
    decimals: int

    @classmethod
    def of(cls, W: WeightMatrix, noun: str, own: Array | None, average: Array) -> "Headlines":
        """Undo the link. ``own`` holds the predictions of a model with a transformed target."""
        values, scale, inner = W.prediction, None, W.internals
        is_prediction = noun in ("forecast", "prediction")
        is_probability = inner.has_probability or (W.scale == "probability" and is_prediction)
        if inner.has_probability:
            values = expit(values)
        elif own is not None or (W.scale == "log" and is_prediction and not inner.is_derived):
            values = np.exp(values) if own is None else own
        else:
            scale = None if is_probability else _SCALES.get(W.scale)
        beside = average[:1] if values is W.prediction else values[:0]
        return cls(values, scale, is_probability, decimals_of(np.r_[values, beside]))

    def text(self, value: float) -> str:
        """Write a forecast, or an outcome in the same units."""
        if not (self.is_probability and np.isfinite(value)):
            return number(value, self.decimals)
        edge = min(abs(value), abs(1 - value))  # neither 0.0% nor 100.0% for what is not
        return number(100 * value, int(np.clip(-np.log10(edge or 1), 1, 6))) + "%"


def sentence(W: WeightMatrix, headlines: Headlines, row: int, words: dict[str, Any]) -> str:
    """State one forecast. ``words`` has its ``label``, ``noun``, ``target`` and ``units``."""
    value, label = headlines.text(headlines.values[row]), W.internals.positive_class
    target = words["target"]
    if np.isnan(headlines.values[row]):
        return f"For {words['label']}, there is no {words['noun']}: no training row has any weight."
    if headlines.is_probability:
        event = (
            ""
            if label is None
            else f" that {target or 'the outcome'} is \u201c{short(label)}\u201d"
        )
        return f"For {words['label']}, the probability{event} is {value}."
    subject = f"{words['noun']}{f' of {target}' if target else ''}"
    if label is not None:
        kind = "score" if words["noun"] in ("forecast", "prediction") else words["noun"]
        subject = f"{kind} for \u201c{short(label)}\u201d"
    units = f"in {headlines.scale}" if headlines.scale else words["units"]
    gap = "" if not units or units.startswith("%") else " "
    return f"For {words['label']}, the {subject} is {value}{gap}{units or ''}."


def scale_note(W: WeightMatrix, headlines: Headlines) -> str | None:
    """Say what the breakdowns are measured in, unless it is the target's units."""
    if W.scale == "probability" and headlines.is_probability:
        return "The breakdowns are in percentage points."
    return f"The breakdowns are in {_SCALES[W.scale]}." if W.scale in _SCALES else None


def warnings_of(outside: list[Any], short_position: float, usual: float, overlap: float) -> Any:
    """Return the name and the text of each warning that one forecast earns."""
    found = []
    if outside:
        names = ", ".join(map(short, outside[:_MAX_NAMES]))
        more = f" and {len(outside) - _MAX_NAMES:,} more" * (len(outside) > _MAX_NAMES)
        text = f"No training row has a value as high, or as low, for {names}{more}."
        found.append(["Outside the training range", text])
    if short_position > usual + 0.005:
        text = (
            f"The negative weights sum to {-short_position:.0%}. For 99 in 100 training rows "
            f"they stay within {-usual:z.0%}."
        )
        found.append(["Unusual extrapolation", text])
    if overlap < 0.5:
        text = (
            f"Two halves of the ensemble agree on only {overlap:.0%} of the top rows. Rely on "
            "groups of rows, or fit more members."
        )
        found.append(["Depends on the seed", text])
    return found
