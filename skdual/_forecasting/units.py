"""From weights on what the models were fitted to, to weights on each series' own outcomes.

A model's outcome is ``z = (d - shift) / slope``, d being the series after any differences. So
its weight w on a row of series i is ``w * slope[q] / slope[i]`` on d, for a forecast of series q.
"""

from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd

from skdual._containers import Axis, WeightMatrix
from skdual._containers.arithmetic import mixed, stacked
from skdual._containers.columns import Columns
from skdual._forecasting.differences import differences, undoing
from skdual._forecasting.reader import Forecast, Levels, Reader, Training
from skdual._tolerances import PREDICTION_ROUNDINGS, stored_eps
from skdual._typing import Array
from skdual.exceptions import UnsupportedEstimatorError
from skdual.operators import Factored, MatrixMap, Operator, Terms
from skdual.operators._base import indicator
from skdual.operators._combine import OnResiduals, ScaledColumns, Sum


def labels(times: pd.Index, series: Array, names: pd.Index) -> pd.Index:
    """Return the times, with a level for the series if there are several."""
    if len(names) == 1:
        return times
    codes, distinct = times.factorize(sort=True)
    # Whole numbers are read as time only under such a name.
    name = "time" if times.dtype.kind in "iu" else times.name or "date"
    return pd.MultiIndex([distinct, names], [codes, series], names=[name, names.name])


class Units:
    """The line from each series' outcomes to its model's, and the columns that all steps share."""

    def __init__(self, reader: Reader, trainings: dict[int, Training]) -> None:
        self.rel_eps = stored_eps(next(iter(trainings.values())).y)
        fitted = np.full(len(reader.levels.values), np.nan)
        for each in trainings.values():
            fitted[each.rows] = each.y
        self.is_transformed = not self._measure(reader.levels, fitted, reader.slopes())
        if self.is_transformed and not self._measure(
            reader.transformed(), fitted, reader.slopes(transformed=True)
        ):
            raise UnsupportedEstimatorError(
                "This forecaster's models were not fitted to differences and multiples of one "
                "transform of the series. Explain its inner model with DualExplainer."
            )
        series, is_known = self.levels.series, ~np.isnan(self.outcomes)
        young = np.flatnonzero(np.bincount(series, ~np.isnan(fitted)) == 0)
        if len(young) and (at_zero := reader.at_zero(transformed=self.is_transformed)) is not None:
            self.shifts[young] = at_zero[young] - undoing(self.levels, young, 1)[1]
        means = _means(series, self.outcomes, is_known)
        #: Whether each series was centred on its own mean, which is a weighted sum too.
        self.is_centred = len(reader.names) > 1 and self._is_rounding(means - self.shifts).all()
        self.is_centred &= not self._is_rounding(self.shifts).all()
        rows = np.flatnonzero(is_known if self.is_centred else ~np.isnan(fitted))
        self.series, self.target = series[rows], self.outcomes[rows]
        self.history = Axis(labels(self.levels.times[rows], self.series, reader.names))
        self.places = {step: np.searchsorted(rows, each.rows) for step, each in trainings.items()}

    def _measure(self, levels: Levels, fitted: Array, slopes: Array) -> bool:
        """Keep these levels and slopes, and say whether they give the models' outcomes."""
        self.levels, self.outcomes, self.slopes = levels, differences(levels), slopes
        series, is_fitted = levels.series, ~np.isnan(fitted)
        if not (np.isfinite(slopes) & (slopes != 0)).all():
            return False
        sizes = np.fmax.reduceat(np.abs(levels.values), levels.starts[:-1])
        if np.allclose(slopes, slopes[0], atol=0):  # one scaler may serve all, with one shift
            sizes = np.full(len(sizes), sizes.max())
        #: How far rounding may move an outcome of each series.
        self.rounding = PREDICTION_ROUNDINGS * self.rel_eps * 2 ** len(levels.lags) * sizes
        gaps = self.outcomes - slopes[series] * fitted
        self.shifts = _means(series, gaps, is_fitted)
        return bool((np.abs(gaps - self.shifts[series]) <= self.rounding[series])[is_fitted].all())

    def _is_rounding(self, amounts: Array) -> Any:
        return np.abs(amounts) <= self.rounding

    def weights(
        self, parts: dict[int, WeightMatrix], forecast: Forecast, queries: Axis
    ) -> WeightMatrix:
        """Return the forecasts' weights, from those of each step's model.

        The prediction is the models' own, carried through these units.
        """
        widen = Columns(self.history, self.target).widen
        W = stacked([widen(part, self.places[step]) for step, part in parts.items()], queries)
        series = np.tile(forecast.series, len(forecast.steps))
        prediction = W.prediction * self.slopes[series] + self.shifts[series]
        terms = self._unscaled(W.internals.terms, series)
        internals = replace(W.internals, terms=terms, by_entity=len(self.slopes) > 1)
        if self.is_centred:  # every row has a part in its series' mean
            internals = replace(internals, windows=(np.arange(len(self.target)),) * len(parts))
        W = replace(W, prediction=prediction, internals=internals)
        if not self.levels.lags:
            return W
        sums, start = undoing(self.levels, forecast.series, len(forecast.steps))
        for each in sums:
            W = mixed(W, each, queries)
        return W + start

    def _unscaled(self, terms: Terms, series: Array) -> Terms:
        slopes, shifts = self.slopes[series], self.shifts[series]
        weights: Operator = terms.weights
        rounding = np.abs(slopes) * terms.rounding + self.rounding[series]
        offset, is_plain = slopes * terms.offset, bool((self.slopes == self.slopes[0]).all())
        if not is_plain:
            weights = Sum([ScaledColumns(weights, 1 / self.slopes[self.series])], [slopes])
        if self.is_centred:
            size = len(self.slopes)
            shares = 1 / np.bincount(self.series, minlength=size)[self.series]
            means = MatrixMap(indicator(self.series, size, shares).T.tocsr())
            centred = OnResiduals(weights, Factored(indicator(self.series, size), means))
            own = Factored(indicator(series, size), means)
            return Terms(Sum([centred, own], [np.ones(len(series))] * 2), offset, rounding)
        if not self._is_rounding(self.shifts).all():
            offset = offset + shifts - weights.dot(self.shifts[self.series][:, None])[:, 0]
        keeps_channels = is_plain and np.array_equal(offset, terms.offset)
        channels, members = terms.channels if keeps_channels else None, terms.members
        return Terms(weights, offset, rounding, channels, members if is_plain else None)


def _means(series: Array, values: Array, counted: Array) -> Array:
    size = series[-1] + 1
    counts = np.bincount(series[counted], minlength=size)
    return np.bincount(series[counted], values[counted], size) / np.maximum(counts, 1)
