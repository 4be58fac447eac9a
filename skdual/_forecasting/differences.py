"""Differences of series, and the way back from forecasts of them to levels."""

import numpy as np
from scipy import sparse

from skdual._config import require_room
from skdual._forecasting.reader import Levels
from skdual._typing import Array, Matrix


def differences(levels: Levels) -> Array:
    """Return the values after all differences; NaN where a series is too young to have one."""
    values, series = levels.values, levels.series
    for lag in levels.lags:
        own = np.broadcast_to(lag, len(levels.starts) - 1)[series]
        earlier = np.arange(len(values)) - own
        taken = np.where(
            earlier >= levels.starts[series], values.take(earlier, mode="clip"), np.nan
        )
        values = np.where(own > 0, values - taken, values)
    return values


def undoing(levels: Levels, series: Array, n_steps: int) -> tuple[Matrix, Array]:
    """Return L and c such that the levels are ``L @ differences + c``, by step and then by series.

    c is where the last known levels would go if every difference were zero.
    """
    require_room(8 * len(series) * n_steps**2, f"Cumulating {n_steps:,} steps", "Explain fewer")
    lags = [np.broadcast_to(lag, len(levels.starts) - 1)[series] for lag in levels.lags]
    # Two runs: from the known levels with no change, and from nothing with a change in step one.
    paths, columns = np.zeros((2, n_steps, len(series))), np.arange(len(series))
    paths[1, 0] = 1
    for number, lag in reversed(list(enumerate(lags))):
        inner = differences(
            Levels(levels.values, levels.times, levels.starts, levels.lags[:number])
        )
        for step in range(n_steps):
            known = inner.take(levels.starts[series + 1] + step - lag, mode="clip")
            before = paths[:, np.maximum(step - lag, 0), columns]
            paths[:, step] += np.where(step >= lag, before * (lag > 0), [known, 0 * columns])
    later, earlier = np.tril_indices(n_steps)
    rows, columns = (steps[:, None] * len(series) + columns for steps in (later, earlier))
    L = sparse.csr_array((paths[1, later - earlier].ravel(), (rows.ravel(), columns.ravel())))
    L.eliminate_zeros()
    return L, paths[0].ravel()
