"""LightGBM's objectives, and the ways in which its versions place a quantile."""

from collections.abc import Mapping
from fractions import Fraction

import numpy as np

from skdual._typing import Array
from skdual.adapters._boosting.losses import Fair, Huber, LogLoss, Loss, SquaredError, Tweedie
from skdual.adapters._boosting.renewal import Quantile
from skdual.adapters._quantiles import Method, Ranked, linear

OBJECTIVES = (
    "regression",
    "regression_l1",
    "huber",
    "fair",
    "quantile",
    "poisson",
    "gamma",
    "tweedie",
    "binary",
    "cross_entropy",
    "multiclass",
)
#: The least share that a class starts from.
_TINY = float(np.float32(1e-15))


def losses(settings: Mapping[str, str], n_scores: int, *, weighted: bool) -> list[Loss]:
    """Return the model's loss. It does not record its version, so there may be others to try."""
    alpha, methods = float(settings["alpha"]), _WEIGHTED if weighted else (linear, _from_the_top)
    match settings["objective"]:
        case "regression_l1":
            return [Quantile([0.5], method) for method in methods]
        case "quantile":
            simple = float(Fraction(alpha).limit_denominator(100))  # the text has 0.333333 for 1/3
            near = simple if abs(simple - alpha) < 1e-6 else alpha
            levels = dict.fromkeys(float(np.float32(level)) for level in (alpha, near))
            return [Quantile([level], method) for level in levels for method in methods]
        case "huber":
            return [Huber(alpha)]
        case "fair":
            return [Fair(float(settings["fair_c"]))]
        case "poisson":
            return [Tweedie(1, np.exp(float(settings["poisson_max_delta_step"])))]
        case "gamma":
            return [Tweedie(2)]
        case "tweedie":
            return [Tweedie(float(settings["tweedie_variance_power"]))]
        case "binary" | "cross_entropy":
            return [LogLoss()]
        case "multiclass":
            return [LogLoss(is_softmax=True, hessian_factor=n_scores / (n_scores - 1))]
    return [SquaredError()]


def initial_scores(loss: Loss, labels: Array, weights: Array | None) -> Array:
    """Return what ``boost_from_average`` starts from, rounded as LightGBM rounds it."""
    if not isinstance(loss, Quantile):
        mean = np.average(labels, axis=0, weights=weights)
        return loss.link.score(
            np.clip(mean, _TINY, 1 - _TINY) if isinstance(loss, LogLoss) else mean
        )
    ranked = Ranked(np.zeros(len(labels), dtype=np.uint8), labels[:, 0], weights)
    position, fraction = loss.method(ranked, loss.levels[0])
    low, high = (ranked.values.take(position + k, mode="clip") for k in (0, 1))
    rise = (high - low).astype(np.float32)
    score = high - rise * (1 - fraction) if weights is None else low + rise * fraction
    return np.asarray(np.where(fraction, score, low).astype(np.float32), dtype=float)


def _from_the_top(ranked: Ranked, level: float) -> tuple[Array, Array]:
    """Without weights, in 4.0."""
    return ranked.interpolated(level * ranked.counts)


def _crossing(ranked: Ranked, level: float) -> tuple[Array, Array, Array]:
    """Return the first row whose running weight passes the level, by how much, and if at an end."""
    running = ranked.running_weights()
    ranks = np.array([totals[:-1].searchsorted(level * totals[-1], "right") for totals in running])
    excess = [totals[k] - level * totals[-1] for totals, k in zip(running, ranks, strict=True)]
    return ranked.first + ranks, np.array(excess), (ranks == 0) | (ranks == ranked.counts - 1)


def _within_the_row(ranked: Ranked, level: float) -> tuple[Array, Array]:
    """With weights, from 4.7."""
    position, excess, at_end = _crossing(ranked, level)
    weight = ranked.weights[position]
    fraction = np.where(at_end | (weight < 1), 0, 1 - excess / np.maximum(weight, 1))
    return position - ~at_end, fraction


def _by_the_next_row(ranked: Ranked, level: float) -> tuple[Array, Array]:
    """With weights, before 4.7. The fraction is negative, so it extrapolates."""
    position, excess, at_end = _crossing(ranked, level)
    weight = ranked.weights.take(position + 1, mode="clip")
    between = ~at_end & (weight >= 1)
    return position - between, np.where(between, -excess / np.maximum(weight, 1), 0)


_WEIGHTED: tuple[Method, ...] = (_within_the_row, _by_the_next_row)
