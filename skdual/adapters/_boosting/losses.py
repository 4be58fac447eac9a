"""The losses that boosting follows.

With m the mean that a score stands for, every negative gradient is ``gain * (y - m)``.
"""

from abc import ABC, abstractmethod
from dataclasses import dataclass
from typing import Any, ClassVar

import numpy as np
from scipy.special import expit, softmax

from skdual._typing import Array
from skdual.adapters import TrainingData


class Loss(ABC):
    """Scores and outcomes are arrays of outputs by rows."""

    scale: ClassVar[str]
    #: Whether the hessian is 1, which makes every leaf linear in the outcomes.
    is_quadratic: ClassVar[bool] = False
    classes: Any = None

    @abstractmethod
    def derivatives(self, outcomes: Array, scores: Array) -> tuple[Array, Array | None]:
        """Return the negative gradients, and the hessians unless they are 1."""

    @abstractmethod
    def output(self, data: TrainingData, n_outputs: int) -> tuple[int, int]:
        """Return which score the user wants explained, and its sign."""

    @abstractmethod
    def sizes(self, outcomes: Array, scores: Array) -> tuple[float, float]:
        """Return bounds on how far the initial scores move, and on a gradient."""


class SquaredError(Loss):
    """The score is the mean."""

    scale, is_quadratic = "response", True

    def derivatives(self, outcomes: Array, scores: Array) -> tuple[Array, None]:
        return outcomes - scores, None

    def output(self, data: TrainingData, n_outputs: int) -> tuple[int, int]:
        return data.column if n_outputs > 1 else 0, 1

    def sizes(self, outcomes: Array, scores: Array) -> tuple[float, float]:
        return np.abs(outcomes).max(), float(np.abs(outcomes - scores).max())


@dataclass(frozen=True)
class LogLoss(Loss):
    """The mean is the logistic function of one score, or the softmax of several.

    Attributes
    ----------
    hessian_factor : a library's constant on the hessian
    mean_from_gradient : whether it takes p as y less the gradient, which rounds to 0 sooner
    """

    classes: Any = None
    hessian_factor: float = 1.0
    mean_from_gradient: bool = False
    scale = "log_odds"

    def derivatives(self, outcomes: Array, scores: Array) -> tuple[Array, Array]:
        p = (expit(scores) if len(scores) == 1 else softmax(scores, axis=0)).astype(float)
        p = outcomes - (outcomes - p) if self.mean_from_gradient else p
        return outcomes - p, self.hessian_factor * p * (1 - p)

    def output(self, data: TrainingData, n_outputs: int) -> tuple[int, int]:
        position = data.class_position(self.classes)
        return (position, 1) if n_outputs > 1 else (0, 2 * position - 1)

    def sizes(self, outcomes: Array, scores: Array) -> tuple[float, float]:
        return 10.0, 1.0  # past log-odds of 10, the gradients vanish
