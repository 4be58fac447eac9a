"""Losses whose leaves are renewed: a tree is grown, and each leaf then takes a quantile.

A quantile is one or two rows' residuals, so those rows' interpolation weights are the gains.
"""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from skdual._typing import Array
from skdual.adapters._boosting.losses import Loss
from skdual.adapters._quantiles import Method, Ranked


@dataclass(frozen=True)
class Quantile(Loss):
    """Each leaf takes a quantile of its residuals.

    Attributes
    ----------
    levels : one for each output
    method : how the library places a quantile in a leaf
    initial_method : the same for the initial score, if it differs
    weighs_leaves : False if the row weights count in the initial score alone
    """

    levels: Sequence[float]
    method: Method
    initial_method: Method | None = None
    weighs_leaves: bool = True

    def leaf_gains(
        self, residuals: Array, leaves: Array, weights: Array | None, bag: Array | None, output: int
    ) -> Array:
        """Return each row's weight in the value of its leaf."""
        weights = weights if self.weighs_leaves else None
        return _gains(self.method, self.levels[output], residuals, leaves, weights, bag)

    def initial_gains(
        self, outcomes: Array, weights: Array | None, rows: Array | None, output: int
    ) -> Array:
        method, root = self.initial_method or self.method, np.zeros(len(outcomes), dtype=np.uint8)
        return _gains(method, self.levels[output], outcomes, root, weights, rows)


@dataclass(frozen=True, kw_only=True)
class HuberAroundMedian(Quantile):
    """Each leaf takes its median, plus the mean of the clipped distances from that.

    Attributes
    ----------
    share : they are clipped at this quantile of the absolute residuals of ``rows``
    """

    share: float
    rows: Array | None

    def leaf_gains(
        self, residuals: Array, leaves: Array, weights: Array | None, bag: Array | None, output: int
    ) -> Array:
        sizes = np.abs(residuals)
        delta = _gains(self.method, self.share, sizes, 0 * leaves, weights, self.rows) @ sizes
        on_median = super().leaf_gains(residuals, leaves, weights, bag, output)
        distances = np.abs(residuals - np.bincount(leaves, on_median * residuals)[leaves])
        shares = np.ones(len(leaves)) if weights is None else weights
        shares = shares if bag is None else shares * bag
        shares = shares / np.maximum(np.bincount(leaves, shares), 1e-300)[leaves]
        shares *= np.divide(delta, distances, out=np.ones(len(leaves)), where=distances > delta)
        return np.asarray(shares + (1 - np.bincount(leaves, shares))[leaves] * on_median)


def _gains(
    method: Method,
    level: float,
    values: Array,
    leaves: Array,
    weights: Array | None,
    bag: Array | None,
) -> Array:
    rows = slice(None) if bag is None else np.flatnonzero(bag)
    gains = np.zeros(len(values))
    if bag is None or bag.any():
        ranked = Ranked(leaves[rows], values[rows], None if weights is None else weights[rows])
        gains[rows] = ranked.gains(*method(ranked, level))
    return gains
