"""Links from a raw score f to the mean m(f) that it stands for. Arrays are outputs by rows."""

import numpy as np
from scipy.special import log_softmax, logit

from skdual._typing import Array

#: Below this gap between two scores, the tangent is more accurate than their difference.
_SHORT_CHORD = 1e-5
#: Keeps the score of a mean of 0 or 1 finite.
_LEAST_MEAN = 1e-16


class Link:
    """The identity."""

    #: The name of the scale of the scores.
    scale = "response"

    def mean(self, scores: Array) -> Array:
        """Return the means that these scores stand for."""
        return scores

    def score(self, means: Array) -> Array:
        """Return the scores of these means."""
        return means

    def tangent(self, means: Array) -> Array:
        """Return the derivative of each mean in its own score."""
        return np.ones_like(means)

    def slopes(self, scores: Array, origin: Array) -> Array:
        """Return ``(m(scores) - m(origin)) / (scores - origin)``."""
        means, start, run = self.mean(scores), self.mean(origin), scores - origin
        short = np.abs(run) < _SHORT_CHORD
        if not short.any():
            return np.asarray((means - start) / run)
        tangents = self.tangent((means + start) / 2)
        return np.asarray(np.divide(means - start, run, out=tangents, where=~short))

    def slopes_of(self, position: int, scores: Array, origin: Array) -> Array:
        """Return the slopes of one class's probability in each score. Of two, 0 is the other."""
        return self.slopes(scores, origin) * (1 if position else -1)


class Log(Link):
    """For counts and amounts."""

    scale = "log"

    def mean(self, scores: Array) -> Array:
        return np.exp(scores)

    def score(self, means: Array) -> Array:
        return np.log(np.where(means > 0, means, _LEAST_MEAN))

    def tangent(self, means: Array) -> Array:
        return means


class Logit(Link):
    """For the probability of one of two classes."""

    scale = "log_odds"

    def mean(self, scores: Array) -> Array:
        with np.errstate(over="ignore"):  # several times faster than expit
            return np.asarray(1 / (1 + np.exp(-scores)))

    def score(self, means: Array) -> Array:
        return np.asarray(logit(np.clip(means, _LEAST_MEAN, 1 - _LEAST_MEAN)))

    def tangent(self, means: Array) -> Array:
        return np.asarray(means * (1 - means))


class Softmax(Logit):
    """For a score for each class. A number added to all of them changes no probability."""

    def mean(self, scores: Array) -> Array:
        odds = np.exp(scores - scores.max(axis=0))
        return np.asarray(odds / odds.sum(axis=0))

    def score(self, means: Array) -> Array:
        return LOG.score(means)

    def slopes(self, scores: Array, origin: Array) -> Array:
        """Return L, the logarithmic mean of each class's two probabilities.

        Then ``m(scores) - m(origin) = (diag(L) - L L' / sum(L)) @ (scores - origin)``.
        """
        return LOG.slopes(log_softmax(scores, axis=0), log_softmax(origin, axis=0))

    def slopes_of(self, position: int, scores: Array, origin: Array) -> Array:
        means = self.slopes(scores, origin)
        own = np.eye(len(means))[:, [position]]
        return np.asarray(means[position] * (own - means / means.sum(axis=0)))


IDENTITY, LOG, LOGIT, SOFTMAX = Link(), Log(), Logit(), Softmax()
