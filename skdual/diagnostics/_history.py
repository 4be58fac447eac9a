"""Weights summed by date, for displays."""

import numpy as np

from skdual._containers import Timeline, WeightMatrix
from skdual._typing import Array
from skdual.diagnostics._pairs import path_steps


def dated_path(W: WeightMatrix, timeline: Timeline) -> Array:
    """Return the cumulative path of W's one query: its start, then its level after each date."""
    start, steps = path_steps(W, W.to_numpy())
    return np.asarray(np.cumsum(np.r_[start, timeline.total(steps[0])]))


def outline(values: Array, n_bins: int) -> Array:
    """Return the positions of the ends, and of each bin's extremes: enough to draw a line."""
    if len(values) <= 2 * n_bins:
        return np.arange(len(values))
    size = -(-len(values) // n_bins)
    bins = np.pad(values, (0, -len(values) % size), mode="edge").reshape(-1, size)
    extremes = np.array([bins.argmin(axis=1), bins.argmax(axis=1)]) + size * np.arange(len(bins))
    return np.unique(np.r_[0, np.minimum(extremes.ravel(), len(values) - 1), len(values) - 1])
