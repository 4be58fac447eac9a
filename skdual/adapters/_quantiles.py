"""A quantile of each leaf, as weights on the one or two values that it lies between.

Libraries place a quantile in different ways. Each method here returns, for each leaf that has
rows, a position among the ranked rows and the fraction of the way to the next.
"""

from collections.abc import Callable

import numpy as np

from skdual._typing import Array


class Ranked:
    """Rows in the order of their leaves, and within a leaf of their values."""

    def __init__(self, leaves: Array, values: Array, weights: Array | None = None) -> None:
        # Among equal values, only weights make the order matter.
        order = np.argsort(values, kind="quicksort" if weights is None else "stable")
        self.order = order[np.argsort(leaves[order], kind="stable")]
        leaves, self.values = leaves[self.order], values[self.order]
        self.weights = np.ones(len(order)) if weights is None else weights[self.order]
        self._starts_leaf = np.r_[True, leaves[1:] != leaves[:-1]]
        self.first = np.flatnonzero(self._starts_leaf)
        self.counts = np.diff(self.first, append=len(order))
        #: The leaves that have rows.
        self.leaves = leaves[self.first]

    def gains(self, positions: Array, fractions: Array) -> Array:
        """Return each row's weight in its leaf's quantile. Rows of equal value share theirs."""
        ties = np.cumsum(self._starts_leaf | np.r_[True, self.values[1:] != self.values[:-1]]) - 1
        following = np.minimum(positions + 1, self.first + self.counts - 1)
        both = np.r_[ties[positions], ties[following]]
        totals = np.bincount(both, np.r_[1 - fractions, fractions], ties[-1] + 1)
        weights = np.maximum(self.weights, 1e-150)
        gains = np.empty(len(ties))
        gains[self.order] = (totals / np.bincount(ties, weights))[ties] * weights
        return gains

    def interpolated(self, places: Array) -> tuple[Array, Array]:
        """Return the position at a real-valued rank in each leaf, the lowest being 0."""
        fractions, whole = np.modf(np.clip(places, 0, self.counts - 1))
        return self.first + whole.astype(int), fractions

    def running_weights(self, dtype: type = float) -> list[Array]:
        """Return each leaf's cumulative weights, rounded as when a library sums that leaf."""
        weights: Array = self.weights.astype(dtype)
        return [weights[a : a + n].cumsum() for a, n in zip(self.first, self.counts, strict=True)]


Method = Callable[[Ranked, float], tuple[Array, Array]]


def linear(ranked: Ranked, level: float) -> tuple[Array, Array]:
    """NumPy's default."""
    return ranked.interpolated(level * (ranked.counts - 1))


def weibull(ranked: Ranked, level: float) -> tuple[Array, Array]:
    """NumPy's method of that name."""
    return ranked.interpolated(level * (ranked.counts + 1) - 1)


def lower(ranked: Ranked, level: float, dtype: type = float) -> tuple[Array, Array]:
    """The first value whose cumulative weight reaches the level."""
    ranks = [
        totals.searchsorted(dtype(max(level * float(totals[-1]), 1e-30)))
        for totals in ranked.running_weights(dtype)
    ]
    return ranked.interpolated(np.array(ranks))


def stored_median(ranked: Ranked, stored: Array, slack: float) -> tuple[Array, Array]:
    """Return the weighted median, which is halfway between two values that halve the weight.

    Whether they do so exactly is up to rounding, so within ``slack`` the stored value decides.
    """
    totals = np.add.reduceat(ranked.weights, ranked.first)
    # In shares of their leaf, so that heavy leaves cost light ones no digits.
    running = np.cumsum(ranked.weights / np.repeat(totals, ranked.counts))
    half = np.r_[0, running][ranked.first] + 0.5
    low, high = running.searchsorted(half - slack), running.searchsorted(half + slack)
    rise = ranked.values[np.minimum(high, low + 1)] - ranked.values[low]
    share = np.divide(stored - ranked.values[low], rise, out=0 * rise, where=rise > 0)
    return low, np.clip(np.round(2 * share), 0, 2) / 2
