"""XGBoost's objectives."""

import json
from functools import partial
from numbers import Integral, Real
from typing import Any

import numpy as np

from skdual._errors import InputError
from skdual._typing import Array
from skdual.adapters._boosting.losses import (
    LogLoss,
    Loss,
    PseudoHuber,
    SmoothAbsoluteError,
    SmoothQuantile,
    SquaredError,
    Tweedie,
)
from skdual.adapters._boosting.renewal import Quantile
from skdual.adapters._quantiles import lower, weibull
from skdual.adapters._versions import installed_version

OBJECTIVES = (
    "reg:squarederror",
    "reg:absoluteerror",
    "reg:pseudohubererror",
    "reg:quantileerror",
    "count:poisson",
    "reg:gamma",
    "reg:tweedie",
    "reg:logistic",
    "binary:logistic",
    "multi:softprob",
    "multi:softmax",
)
#: The versions that changed these.
_SMOOTH_QUANTILES, _SAFER_HESSIANS = (3, 4), (3, 5)


def smooths_quantiles() -> bool:
    """Say whether the installed version smooths the median losses, and sorts several quantiles."""
    return installed_version("xgboost") >= _SMOOTH_QUANTILES


def setting(objective: dict[str, Any], name: str, default: Any = None) -> Any:
    """Return one of the objective's settings, which a saved model keeps."""
    groups = (group for group in objective.values() if isinstance(group, dict))
    text = next((group[name] for group in groups if name in group), None)
    return (
        default
        if text is None
        else json.loads(text.replace("(", "[").replace(",)", "]").replace(")", "]"))
    )


def quantile_levels(objective: dict[str, Any]) -> list[float]:
    """Return the levels of a quantile objective; none for any other."""
    return list(np.ravel(setting(objective, "quantile_alpha", [])).tolist())


def level_position(levels: list[float], output: Any) -> int:
    """Return the position of the level that ``output`` gives, by its value or its position."""
    if output is None and len(levels) == 1:
        return 0
    if isinstance(output, Integral) and 0 <= int(output) < len(levels):
        return int(output)
    if isinstance(output, Real) and (matches := np.isclose(levels, float(output), 1e-6)).any():
        return int(matches.argmax())
    shown = [float(f"{level:.6g}") for level in levels]
    raise InputError(
        f"One quantile is explained at a time. Pass output= one of {shown}; got {output!r}."
    )


def losses(objective: dict[str, Any], n_outputs: int, weights: Array | None) -> list[Loss]:
    """Return the model's loss under the installed version, and then under another if it differs."""
    changed_in, before, after = _versions(objective, n_outputs, weights)
    if after is None:
        return [before]
    return [after, before] if installed_version("xgboost") >= changed_in else [before, after]


def _versions(
    objective: dict[str, Any], n_outputs: int, weights: Array | None
) -> tuple[tuple[int, int], Loss, Loss | None]:
    match name := objective["name"]:
        case "reg:absoluteerror" | "reg:quantileerror":
            levels = np.array(quantile_levels(objective), dtype=np.float32).astype(float)
            method = weibull if weights is None else partial(lower, dtype=np.float32)
            renewed = Quantile(levels.tolist() or [0.5] * n_outputs, method)
            if not len(levels):
                return _SMOOTH_QUANTILES, renewed, SmoothAbsoluteError(weights)
            return _SMOOTH_QUANTILES, renewed, SmoothQuantile(weights, levels[:, None], renewed)
        case "reg:pseudohubererror":
            delta = setting(objective, "huber_slope")
            return _SAFER_HESSIANS, PseudoHuber(delta), PseudoHuber(delta, hessian_is_gain=True)
        case "count:poisson" | "reg:gamma" | "reg:tweedie":
            power = setting(objective, "tweedie_variance_power", 2 if name == "reg:gamma" else 1)
            factor = np.exp(setting(objective, "max_delta_step", 0.7) * (name == "count:poisson"))
            return _SAFER_HESSIANS, Tweedie(power, factor), Tweedie(power, outcome_share=power / 3)
        case "multi:softprob" | "multi:softmax":
            later = LogLoss(is_softmax=True, hessian_is_gradient=True)
            return _SAFER_HESSIANS, LogLoss(is_softmax=True, hessian_factor=2), later
    return (0, 0), SquaredError() if name == "reg:squarederror" else LogLoss(), None
