"""mlforecast. A copy is run with stand-ins for its models, which record the rows that they get."""

import copy
import warnings
from collections.abc import Iterator
from dataclasses import replace
from typing import Any

import narwhals
import numpy as np
import pandas as pd
from sklearn.base import BaseEstimator
from sklearn.exceptions import NotFittedError

from skdual._forecasting.reader import (
    FAR,
    Forecast,
    Levels,
    Reader,
    Training,
    behind,
    chosen_output,
    other_data,
)
from skdual._sklearn.classes import lineage
from skdual._typing import Array
from skdual.exceptions import UnsupportedEstimatorError

_ROW = "_skdual_row"
_LINEAR = {
    f"mlforecast.{name}"
    for name in (
        "AutoDifferences",
        "Differences",
        "LocalMinMaxScaler",
        "LocalRobustScaler",
        "LocalStandardScaler",
    )
}


def read(forecaster: Any, data: Any, exog: Any, output: Any) -> Reader:
    """Return the reader of an ``MLForecast``."""
    if "mlforecast.MLForecast" not in lineage(forecaster):
        raise UnsupportedEstimatorError(
            f"{type(forecaster).__name__} is not an MLForecast. Pass one of its models_."
        )
    if not hasattr(forecaster, "models_"):
        raise NotFittedError("This MLForecast is not fitted. Call its fit first.")
    if exog is not None or not hasattr(data, "columns"):
        raise ValueError(
            "Pass the one frame that MLForecast was fitted on, with any exogenous columns."
        )
    return _MLForecast(forecaster, data, output)


class _Recorder(BaseEstimator):
    """Keeps what ``fit`` and ``predict`` are given. The model, if any, does the predicting."""

    def __init__(self, model: Any = None, seen: list[Any] | None = None) -> None:
        self.model, self.seen = model, seen

    def fit(self, X: Any, y: Any, sample_weight: Any) -> "_Recorder":
        self.data_ = X, np.asarray(y), np.asarray(sample_weight).astype(int)
        return self

    def predict(self, X: Any) -> Any:
        assert self.seen is not None
        self.seen.append(X)
        return self.model.predict(X)


class _MLForecast(Reader):
    def __init__(self, forecaster: Any, data: Any, output: Any) -> None:
        from utilsforecast.processing import to_numpy

        names = list(forecaster.models_)
        models = forecaster.models_[names[chosen_output(names, output, "model")]]
        self.is_recursive = not isinstance(models, dict)
        self.own = copy.copy(forecaster)
        self.own.ts = ts = copy.deepcopy(forecaster.ts)  # predict keeps its state there
        self.models = {
            h + 1: behind(to_numpy, model) if ts.as_numpy else model
            for h, model in ({0: models} if self.is_recursive else models).items()
        }
        ts.as_numpy = False
        self.frame = frame = narwhals.from_native(data, eager_only=True)
        needed = [ts.id_col, ts.time_col, ts.target_col, *filter(None, [ts.weight_col])]
        if missing := [name for name in needed if name not in frame.columns]:
            raise other_data(forecaster, f"it had the columns {missing}")
        self.names = pd.Index(_column(ts.uids), name=ts.id_col)
        series, times = (
            self.names.get_indexer(_column(frame[ts.id_col])),
            _column(frame[ts.time_col]),
        )
        if series.min(initial=0) < 0 or not np.bincount(series, minlength=len(self.names)).all():
            raise other_data(
                forecaster,
                f"it had {len(self.names)} other series, such as {self.names[:3].tolist()}",
            )
        self.order = np.lexsort((times.factorize(sort=True)[0], series))
        self.transforms = ts.target_transforms or []
        values, starts = (
            frame[ts.target_col].to_numpy()[self.order].astype(float),
            np.r_[0, np.bincount(series).cumsum()],
        )
        self.levels = Levels(
            values, times[self.order].rename(ts.time_col), starts, _lags(self.transforms)
        )
        if not self.levels.times[starts[1:] - 1].equals(_column(ts.last_dates)):
            raise other_data(
                forecaster, "its series end on other dates, as they also do after update()"
            )
        #: The transforms up to here include the last that may not be a line.
        self.n_leading = max(
            (k + 1 for k, t in enumerate(self.transforms) if _LINEAR.isdisjoint(lineage(t))),
            default=0,
        )

    def _refitted(self, transforms: list[Any], dropna: bool, direct: bool) -> Any:
        """Fit a copy with a recorder for its model, which gets each row's number as its weight."""
        twin, ts = copy.copy(self.own), self.own.ts
        twin.ts, twin.models = copy.deepcopy(ts), {"recorder": _Recorder()}
        twin.ts.target_transforms, column = copy.deepcopy(transforms) or None, ts.weight_col or _ROW
        numbers = narwhals.new_series(
            column, np.arange(len(self.frame)), backend=self.frame.implementation
        )
        horizons = {"horizons": list(self.models), "horizon_features": ts.horizon_features_ or None}
        with warnings.catch_warnings():
            warnings.simplefilter("ignore")  # it gave them when it was fitted
            return twin.fit(
                self.frame.with_columns(numbers).to_native(),
                ts.id_col,
                ts.time_col,
                ts.target_col,
                ts.static_features,
                dropna,
                ts.keep_last_n,
                weight_col=column,
                **horizons if direct else {},
            )

    def trainings(self) -> Iterator[dict[int, Training]]:
        ts, places = self.own.ts, np.argsort(self.order)
        weights = None if ts.weight_col is None else self.frame[ts.weight_col].to_numpy()
        for dropna in (True, False):  # it does not keep that setting
            twin = self._refitted(self.transforms, dropna, not self.is_recursive)
            if twin.ts.features_order_ != ts.features_order_:
                raise other_data(self.own, f"its features were {ts.features_order_}")
            ends = [
                np.r_[each.ga.data, self._probed(each.target_transforms or []).ravel()]
                for each in (ts, twin.ts)
            ]
            if not np.array_equal(ends[0], ends[1], equal_nan=True):
                raise other_data(self.own, "its series ended in other values, or had other scales")
            recorders, found = twin.models_["recorder"], {}
            for step, model in self.models.items():
                X, y, rows = (recorders if self.is_recursive else recorders[step - 1]).data_
                found[step] = Training(
                    model, X, y, None if weights is None else weights[rows], places[rows] + step - 1
                )
            yield found

    def forecast(self, steps: int, exog: Any) -> Forecast:
        own, seen = copy.copy(self.own), list[Any]()
        recorders = {step - 1: _Recorder(model, seen) for step, model in self.models.items()}
        own.models_ = {"forecast": recorders[0] if self.is_recursive else recorders}
        forecasts = own.predict(steps, X_df=exog)
        by_step = np.arange(len(forecasts)).reshape(len(self.names), -1).T.ravel()
        times, values = (
            _column(forecasts[name])[by_step] for name in (own.ts.time_col, "forecast")
        )
        frames = [narwhals.from_native(each) for each in seen]
        return Forecast(
            range(1, steps + 1) if self.is_recursive else [k for k in self.models if k <= steps],
            np.arange(len(self.names)),
            times.rename(own.ts.time_col),
            np.asarray(values, dtype=float),
            narwhals.concat(frames).to_native() if self.is_recursive else seen,
        )

    def _undone(self, transforms: list[Any], values: Array) -> Array:
        """Undo some transforms on values of steps by series."""
        from mlforecast.grouped_array import GroupedArray

        n_steps, flat = len(values), values.T.ravel().astype(self.own.ts.ga.data.dtype)
        for transform in reversed(transforms):
            if "mlforecast.BaseTargetTransform" in lineage(transform):
                future = narwhals.from_native(self.own.make_future_dataframe(n_steps))
                column = narwhals.new_series("forecast", flat, backend=future.implementation)
                flat = transform.inverse_transform(future.with_columns(column).to_native())[
                    "forecast"
                ].to_numpy()
            else:
                flat = transform.inverse_transform(
                    GroupedArray(flat, np.arange(0, len(flat) + 1, n_steps))
                ).data
        return np.asarray(flat, dtype=float).reshape(-1, n_steps).T

    def _probed(self, transforms: list[Any]) -> Array:
        """Return each series' first forecast, had its model said zero, and had it said FAR."""
        with warnings.catch_warnings():
            warnings.simplefilter("ignore")
            try:
                return np.vstack(
                    [self._undone(transforms, np.full((1, len(self.names)), v)) for v in (0, FAR)]
                )
            except ValueError:  # outside a transform's domain
                return np.full((2, len(self.names)), np.nan)

    def slopes(self, *, transformed: bool = False) -> Array:
        ends = self._probed(self.transforms[self.n_leading * transformed :])
        return np.asarray((ends[1] - ends[0]) / FAR)

    def at_zero(self, *, transformed: bool = False) -> Array:
        return np.asarray(self._probed(self.transforms[self.n_leading * transformed :])[0])

    def transformed(self) -> Levels:
        _, y, rows = (
            self._refitted(self.transforms[: self.n_leading], False, False)
            .models_["recorder"]
            .data_
        )
        values = np.full(len(self.order), np.nan)
        values[rows] = y
        return replace(
            self.levels, values=values[self.order], lags=_lags(self.transforms[self.n_leading :])
        )

    def restored(self, values: Array, series: Array) -> Array:
        return self._undone(self.transforms[: self.n_leading], values)


def _lags(transforms: list[Any]) -> list[Array | int]:
    lags: list[Array | int] = []
    for transform in transforms:
        if "mlforecast.AutoDifferences" in lineage(transform):
            lags += transform._diffs_per_step(np.dtype(int))
        elif "mlforecast.Differences" in lineage(transform):
            lags += transform.differences
    return lags


def _column(values: Any) -> pd.Index:
    """Return a column of any library as plain labels."""
    values = narwhals.to_native(values, pass_through=True)
    index = pd.Index(values if isinstance(values, pd.Index | pd.Series) else values.to_numpy())
    return index.astype(index.categories.dtype) if isinstance(index, pd.CategoricalIndex) else index
