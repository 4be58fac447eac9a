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


def smooths_quantiles() -> bool:
    """Say whether the installed version smooths the median losses, and sorts several quantiles."""
    return installed_version("xgboost") >= (3, 4)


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
    """Return the model's loss. For medians and quantiles, another version's comes second."""
    match objective["name"]:
        case "reg:absoluteerror" | "reg:quantileerror":
            levels = np.array(quantile_levels(objective), dtype=np.float32).astype(float)
            method = weibull if weights is None else partial(lower, dtype=np.float32)
            renewed = Quantile(levels.tolist() or [0.5] * n_outputs, method)
            smooth = (
                SmoothQuantile(weights, levels[:, None])
                if len(levels)
                else SmoothAbsoluteError(weights)
            )
            return [smooth, renewed] if smooths_quantiles() else [renewed, smooth]
        case "reg:pseudohubererror":
            return [PseudoHuber(setting(objective, "huber_slope"))]
        case "count:poisson":
            return [Tweedie(1, np.exp(setting(objective, "max_delta_step")))]
        case "reg:gamma":
            return [Tweedie(2)]
        case "reg:tweedie":
            return [Tweedie(setting(objective, "tweedie_variance_power"))]
        case "reg:logistic" | "binary:logistic":
            return [LogLoss()]
        case "multi:softprob" | "multi:softmax":
            return [LogLoss(is_softmax=True, hessian_factor=2)]
    return [SquaredError()]
