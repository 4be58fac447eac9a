"""Differences of series, and the way back from forecasts of them to levels."""

import numpy as np

from skdual._forecasting.reader import Levels
from skdual._typing import Array
from skdual.operators._queries import RunningSums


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


def undoing(levels: Levels, series: Array, n_steps: int) -> tuple[list[RunningSums], Array]:
    """Return the sums, and then the constant, that turn forecasts of differences into levels.

    Forecasts go by step and then by series. The constant is where the last known levels would go if
    every difference were zero.
    """
    lags = [np.broadcast_to(lag, len(levels.starts) - 1)[series] for lag in levels.lags]
    path, columns = np.zeros((n_steps, len(series))), np.arange(len(series))
    steps, sums = np.indices(path.shape)[0], []
    for number, lag in reversed(list(enumerate(lags))):
        inner = differences(
            Levels(levels.values, levels.times, levels.starts, levels.lags[:number])
        )
        for step in range(n_steps):
            known = inner.take(levels.starts[series + 1] + step - lag, mode="clip")
            before = path[np.maximum(step - lag, 0), columns]
            path[step] += np.where(step >= lag, before * (lag > 0), known)
        # A series' steps that are a lag apart form one running sum.
        runs = columns * n_steps + np.where(lag > 0, steps % np.maximum(lag, 1), steps)
        follows = (steps >= lag) & (lag > 0)
        sums.append(RunningSums.of(np.argsort(runs.ravel(), kind="stable"), follows.ravel()))
    return sums, path.ravel()
