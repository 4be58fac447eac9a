"""The losses that boosting follows.

With m the mean that a score stands for, every negative gradient is ``gain * (y - m)``. Scores
and outcomes are arrays of outputs by rows.
"""

from dataclasses import dataclass
from typing import ClassVar, NamedTuple

import numpy as np
from scipy.special import expit

from skdual._typing import Array
from skdual.adapters._links import IDENTITY, LOG, LOGIT, SOFTMAX, Link


class Derivatives(NamedTuple):
    """A loss's negative gradients and its hessians; None stands for ones.

    Attributes
    ----------
    size : a bound on the terms of a gradient; 0 if the first round's residuals are one
    bend : a bound on the relative change of a hessian for a unit of score
    """

    gradients: Array
    hessians: Array | None = None
    size: float = 0.0
    bend: float = 0.0


class Loss:
    """By default the score is the mean, and the gain and the hessian are 1."""

    has_unit_hessian: ClassVar[bool] = True

    @property
    def link(self) -> Link:
        """From a score to its mean."""
        return IDENTITY

    def gains(self, outcomes: Array, scores: Array) -> Array | None:
        """Return the gains; None for ones."""
        return None

    def lean(self, outcomes: Array, scores: Array) -> Array | None:
        """Return each output's residual at which the gradient is zero; None if that is 0."""
        return None

    def initial_gains(
        self, outcomes: Array, weights: Array | None, rows: Array | None, output: int
    ) -> Array | None:
        """Return each row's weight in the initial score; None if that stands for their mean."""
        return None

    def derivatives(self, outcomes: Array, scores: Array) -> Derivatives:
        """Return the derivatives at these scores."""
        gains = self.gains(outcomes, scores)
        return Derivatives(outcomes - scores if gains is None else gains * (outcomes - scores))


class SquaredError(Loss):
    """The one loss under which nothing but the trees needs to be frozen."""


@dataclass(frozen=True)
class LogLoss(Loss):
    """The mean is the logistic function of one score, or the softmax of several.

    Attributes
    ----------
    hessian_factor : a library's constant on the hessian
    mean_from_gradient : whether it takes p as y less the gradient, which rounds to 0 sooner
    hessian_is_gradient : whether it takes the size of the gradient as the hessian
    """

    is_softmax: bool = False
    hessian_factor: float = 1.0
    mean_from_gradient: bool = False
    hessian_is_gradient: bool = False
    has_unit_hessian = False

    @property
    def link(self) -> Link:
        return SOFTMAX if self.is_softmax else LOGIT

    def derivatives(self, outcomes: Array, scores: Array) -> Derivatives:
        p = (SOFTMAX.mean(scores) if self.is_softmax else expit(scores)).astype(float)
        gradients = outcomes - p
        if self.mean_from_gradient:
            if not self.is_softmax:  # its gradient keeps the digits that 1 - p has lost
                gradients = np.where(outcomes == 1, expit(-scores), gradients)
            p = outcomes - gradients
        hessians = np.abs(gradients) if self.hessian_is_gradient else p * (1 - p)
        return Derivatives(gradients, self.hessian_factor * hessians, 1.0, 1.0)


@dataclass(frozen=True)
class Tweedie(Loss):
    """``gain = m^(1 - power)`` under a log link. Poisson has power 1, and Gamma 2.

    Attributes
    ----------
    hessian_factor : a library's constant on the hessian
    outcome_share : the hessian is the gain times a mix of y and m, with this share of y; by
        default ``power - 1``, which makes it the second derivative
    """

    power: float
    hessian_factor: float = 1.0
    outcome_share: float | None = None
    has_unit_hessian = False

    @property
    def link(self) -> Link:
        return LOG

    def gains(self, outcomes: Array, scores: Array) -> Array | None:
        return None if self.power == 1 else np.exp((1 - self.power) * scores, dtype=float)

    def derivatives(self, outcomes: Array, scores: Array) -> Derivatives:
        observed, fitted = outcomes, np.exp(scores, dtype=float)
        if (gains := self.gains(outcomes, scores)) is not None:
            observed, fitted = gains * observed, gains * fitted
        share = self.power - 1 if self.outcome_share is None else self.outcome_share
        hessians = self.hessian_factor * (share * observed + (1 - share) * fitted)
        return Derivatives(observed - fitted, hessians, max(observed.max(), fitted.max()), 1.0)


@dataclass(frozen=True)
class Huber(Loss):
    """``gain = min(1, delta / |residual|)``, with a hessian of 1."""

    delta: float

    def gains(self, outcomes: Array, scores: Array) -> Array:
        return np.asarray(self.delta / np.maximum(np.abs(outcomes - scores), self.delta))


class ExactHuber(Huber):
    """The same with its second derivative, which is 0 on the clipped rows."""

    has_unit_hessian = False

    def derivatives(self, outcomes: Array, scores: Array) -> Derivatives:
        is_inside = np.abs(outcomes - scores) < self.delta
        return Derivatives(
            super().derivatives(outcomes, scores).gradients, 1.0 * is_inside, self.delta
        )


@dataclass(frozen=True)
class Fair(Loss):
    """``gain = delta / (|residual| + delta)``, whose square is the hessian."""

    delta: float
    has_unit_hessian = False

    def gains(self, outcomes: Array, scores: Array) -> Array:
        return np.asarray(self.delta / (np.abs(outcomes - scores) + self.delta))

    def derivatives(self, outcomes: Array, scores: Array) -> Derivatives:
        gains = self.gains(outcomes, scores)
        return Derivatives(gains * (outcomes - scores), gains**2, self.delta, 2 / self.delta)


@dataclass(frozen=True)
class PseudoHuber(Loss):
    """``gain = delta / hypot(delta, residual)``, whose cube is the second derivative."""

    delta: float
    hessian_is_gain: bool = False
    has_unit_hessian = False

    def gains(self, outcomes: Array, scores: Array) -> Array:
        return np.asarray(1 / np.sqrt(1 + ((outcomes - scores) / self.delta) ** 2))

    def derivatives(self, outcomes: Array, scores: Array) -> Derivatives:
        gains = self.gains(outcomes, scores)
        hessians = gains if self.hessian_is_gain else gains * gains * gains
        return Derivatives(gains * (outcomes - scores), hessians, self.delta, 1.5 / self.delta)


@dataclass(frozen=True)
class SmoothAbsoluteError(Loss):
    """Pseudo-Huber at the residuals' own scale, with the gain as the hessian."""

    weights: Array | None
    has_unit_hessian = False

    def _scale(self, residuals: Array) -> Array:
        roots = np.average(np.sqrt(np.abs(residuals)), 1, self.weights, keepdims=True)
        return np.asarray(np.maximum(roots**2, 1e-150))

    def gains(self, outcomes: Array, scores: Array) -> Array:
        residuals = outcomes - scores
        return np.asarray(1 / np.sqrt(1 + (residuals / self._scale(residuals)) ** 2))

    def derivatives(self, outcomes: Array, scores: Array) -> Derivatives:
        gains, residuals = self.gains(outcomes, scores), outcomes - scores
        scale = self._scale(residuals)
        return Derivatives(gains * residuals, gains, scale.max(), 1 / scale.min())


@dataclass(frozen=True)
class SmoothQuantile(SmoothAbsoluteError):
    """The gradient is ``scale / 2 * (tanh(residual / width) + 2 level - 1)``.

    It is zero at a small residual, the lean, from which the gain is measured.
    """

    #: One for each output, as a column.
    levels: Array
    #: The loss whose quantile it starts from.
    start: Loss
    _WIDTH: ClassVar[float] = 0.04  # of the scale

    def initial_gains(
        self, outcomes: Array, weights: Array | None, rows: Array | None, output: int
    ) -> Array | None:
        return self.start.initial_gains(outcomes, weights, rows, output)

    def lean(self, outcomes: Array, scores: Array) -> Array:
        centre = np.arctanh(np.clip(1 - 2 * self.levels, -1 + 1e-16, 1 - 1e-16))
        return np.asarray(self._WIDTH * self._scale(outcomes - scores) * centre)

    def gains(self, outcomes: Array, scores: Array) -> Array:
        run = outcomes - scores - self.lean(outcomes, scores)
        tangent = 2 * self.levels * (1 - self.levels) / self._WIDTH + 0 * run
        is_long = np.abs(run) > 1e-9 * self._scale(outcomes - scores)
        gradients = self.derivatives(outcomes, scores).gradients
        return np.asarray(np.divide(gradients, run, out=tangent, where=is_long))

    def derivatives(self, outcomes: Array, scores: Array) -> Derivatives:
        scale = self._scale(outcomes - scores)
        steps = (outcomes - scores) / (self._WIDTH * scale)
        bent = np.tanh(steps)
        chords = np.divide(bent, steps, out=np.ones_like(steps), where=steps != 0)
        hessians = np.maximum(chords, 3e-4) / (2 * self._WIDTH)
        gradients = scale / 2 * (bent + 2 * self.levels - 1)
        return Derivatives(gradients, hessians, scale.max(), 1 / (self._WIDTH * scale.min()))
