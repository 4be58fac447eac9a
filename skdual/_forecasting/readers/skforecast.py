"""skforecast's recursive, direct and multi-series forecasters."""

import copy
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np
import pandas as pd
from sklearn.exceptions import NotFittedError

from skdual._forecasting.reader import (
    FAR,
    Forecast,
    Levels,
    Reader,
    Training,
    behind,
    other_data,
    require_no_output,
)
from skdual._inputs import as_matrix
from skdual._sklearn.classes import look_up
from skdual._sklearn.walk import unwrap
from skdual._typing import Array
from skdual.exceptions import UnsupportedEstimatorError

_LEVEL = "_level_skforecast"


def read(forecaster: Any, data: Any, exog: Any, output: Any) -> Reader:
    """Return the reader of a forecaster."""
    name = type(forecaster).__name__
    if (reader := look_up(_READERS, forecaster)) is None:
        known = ", ".join(each.partition(".")[2] for each in _READERS)
        raise UnsupportedEstimatorError(
            f"{name} is not a regression on past cases. These are: {known}."
        )
    if not forecaster.is_fitted:
        raise NotFittedError(f"This {name} is not fitted. Call its fit first.")
    if data is None:
        raise ValueError(f"{name} does not keep its data. Pass to fit what you passed to its own.")
    if forecaster.exog_in_ != (exog is not None):
        raise other_data(forecaster, f"it had {'' if forecaster.exog_in_ else 'no '}exog")
    require_no_output(forecaster, output)
    return reader(forecaster, data, exog)


@contextmanager
def _quietly() -> Iterator[None]:
    """Its warnings were given when it was fitted, or are about scales that are undone here."""
    with warnings.catch_warnings(), np.errstate(all="ignore"):
        warnings.simplefilter("ignore")
        yield


class _Forecaster(Reader):
    """What all have in common: each series is transformed, and then differenced."""

    def __init__(self, forecaster: Any, data: Any, exog: Any) -> None:
        # Its methods cache on it, and a refit works in place.
        models = [forecaster.estimator, *getattr(forecaster, "estimators_", {}).values()]
        self.own = copy.deepcopy(forecaster, {id(model): model for model in models})
        self.is_recursive, self.data, self.exog = not hasattr(forecaster, "estimators_"), data, exog

    def _hold(self, series: dict[Any, pd.Series], transformers: list[Any], orders: Any) -> None:
        self.names, self.transformers = pd.Index(list(series), name="series"), transformers
        first, *others = (each.index for each in series.values())
        self.levels = Levels(
            np.concatenate([as_matrix(each) for each in series.values()]),
            first.append(others) if others else first,
            np.cumsum([0, *map(len, series.values())]),
            [1 * (np.asarray(orders) > k) for k in range(np.max(orders))],
        )

    def _require_same_ends(self, given: Any, first_and_last: pd.Index, window: Any) -> None:
        if not isinstance(given, pd.Series | pd.DataFrame) or not len(given):
            raise other_data(self.own, f"it had pandas data, and not a {type(given).__name__}")
        if not given.index[[0, -1]].equals(first_and_last):
            raise other_data(self.own, "its data ran from {} to {}".format(*first_and_last))
        if window is not None:
            own = given.loc[window.index[0] : window.index[-1]]
            if not np.array_equal(
                as_matrix(own).ravel(), as_matrix(window).ravel(), equal_nan=True
            ):
                raise other_data(self.own, "its data ended in other values")

    def _training(self, model: Any, X: pd.DataFrame, y: Any, weights: Any, rows: Array) -> Training:
        final = unwrap(model)[1]
        whole = final.get_cat_feature_indices() if hasattr(final, "get_cat_feature_indices") else []
        convert = partial(_as_fitted, isinstance(self, _MultiSeries), whole)
        return Training(behind(convert, model), X, np.asarray(y), weights, rows)

    def _through(self, method: str, number: int, values: Array) -> Array:
        transformer = self.transformers[number]
        if transformer is None:
            return values
        names = getattr(transformer, "feature_names_in_", None)
        column = values[:, None].copy() if names is None else pd.DataFrame(values, columns=names)
        with _quietly():
            return np.ravel(getattr(transformer, method)(column))

    def slopes(self, *, transformed: bool = False) -> Array:
        if transformed:
            return super().slopes()
        try:
            ends = self.restored(np.tile([[0], [FAR]], len(self.names)), np.arange(len(self.names)))
        except ValueError:  # outside the transform's domain
            return np.full(len(self.names), np.nan)
        return np.asarray((ends[1] - ends[0]) / FAR)

    def transformed(self) -> Levels:
        parts = enumerate(np.split(self.levels.values, self.levels.starts[1:-1]))
        return replace(
            self.levels,
            values=np.concatenate([self._through("transform", *each) for each in parts]),
        )

    def restored(self, values: Array, series: Array) -> Array:
        pairs = zip(series, values.T, strict=True)
        return np.column_stack([self._through("inverse_transform", *each) for each in pairs])

    def _asked(self, steps: Any, exog: Any) -> tuple[Any, pd.DataFrame]:
        """Return the forecasts, and the rows behind them."""
        forecasts = self.own.predict(steps, exog=exog)
        with _quietly():
            X = self.own.create_predict_X(steps, exog=exog, check_inputs=False)
        return forecasts, X.drop(columns="level") if forecasts.ndim > 1 else X


class _OneSeries(_Forecaster):
    """A recursive or a direct forecaster. Other series may be among its inputs."""

    def __init__(self, forecaster: Any, data: Any, exog: Any) -> None:
        super().__init__(forecaster, data, exog)
        own, level = self.own, getattr(forecaster, "level", None)
        window = own.last_window_
        if level is not None and not set(own.series_names_in_) <= set(getattr(data, "columns", ())):
            raise other_data(own, f"it had the columns {own.series_names_in_}")
        self._require_same_ends(
            data if level is None or window is None else data[window.columns],
            own.training_range_,
            window,
        )
        transformer = own.transformer_y if level is None else own.transformer_series_[level]
        self._hold(
            {level: data if level is None else data[level]}, [transformer], own.differentiation or 0
        )

    def trainings(self) -> Iterator[dict[int, Training]]:
        own, found = self.own, {}
        with _quietly():
            X, y = own.create_train_X_y(self.data, self.exog)
            for step, model in (
                {1: own.estimator} if self.is_recursive else own.estimators_
            ).items():
                rows, outcomes = (
                    (X, y)
                    if self.is_recursive
                    else own.filter_train_X_y_for_step(
                        step, X.copy(deep=False), y, remove_suffix=True
                    )
                )
                places = self.levels.times.get_indexer(outcomes.index)
                found[int(step)] = self._training(
                    model, rows, outcomes, own.create_sample_weights(rows), places
                )
        yield found

    def forecast(self, steps: int, exog: Any) -> Forecast:
        own = (
            range(1, steps + 1)
            if self.is_recursive
            else sorted(int(k) for k in self.own.estimators_ if k <= steps)
        )
        forecasts, X = self._asked(steps if self.is_recursive else own, exog)
        values = as_matrix(forecasts if forecasts.ndim == 1 else forecasts["pred"])
        inputs = X if self.is_recursive else [X.iloc[k : k + 1] for k in range(len(X))]
        return Forecast(
            own,
            np.zeros(1, dtype=int),
            forecasts.index.rename(self.levels.times.name),
            values,
            inputs,
        )


class _MultiSeries(_Forecaster):
    """One recursive model of many series."""

    def __init__(self, forecaster: Any, data: Any, exog: Any) -> None:
        from skforecast.utils import check_preprocess_series

        super().__init__(forecaster, data, exog)
        own = self.own
        with _quietly():
            given = check_preprocess_series(data)[0]
        if set(given) != set(own.series_names_in_):
            raise other_data(
                own,
                f"it had other series, such as {own.series_names_in_[:3]}",
            )
        self.data = {
            name: given[name] for name in own.series_names_in_
        }  # in their order in training
        series = {}
        for name in sorted(given):
            self._require_same_ends(
                given[name], own.training_range_[name], (own.last_window_ or {}).get(name)
            )
            known = np.flatnonzero(~np.isnan(as_matrix(given[name])))
            series[name] = given[name].iloc[known[0] : known[-1] + 1]
        keys = [name if own.encoding else "_unknown_level" for name in series]
        orders = [getattr(own.differentiator_[name], "order", 0) for name in series]
        self._hold(series, [own.transformer_series_[key] for key in keys], orders)

    def trainings(self) -> Iterator[dict[int, Training]]:
        own, levels = self.own, self.levels
        with _quietly():
            # Under encoding=None, the public method drops the column that tells the series.
            X, y, *_ = own._create_train_X_y(dict(self.data), self.exog, store_last_window=False)
            weights = own.create_sample_weights(own.series_names_in_, X)
        by_code = self.names.get_indexer(
            sorted(own.encoding_mapping_, key=own.encoding_mapping_.get)
        )
        codes = (
            X[self.names[by_code]].to_numpy().argmax(axis=1)
            if own.encoding == "onehot"
            else X[_LEVEL]
        )
        series, (times, distinct) = (
            by_code[np.asarray(codes, dtype=int)],
            levels.times.factorize(sort=True),
        )
        rows = np.searchsorted(
            levels.series * len(distinct) + times,
            series * len(distinct) + distinct.get_indexer(X.index),
        )
        X = X if own.encoding else X.drop(columns=_LEVEL)
        self.categories = {name: dtype for name, dtype in X.dtypes.items() if dtype == "category"}
        yield {1: self._training(own.estimator, X, y, weights, rows)}

    def forecast(self, steps: int, exog: Any) -> Forecast:
        forecasts, X = self._asked(steps, exog)
        series = self.names.get_indexer(forecasts["level"].iloc[: len(forecasts) // steps])
        times, values = forecasts.index.rename(self.levels.times.name), as_matrix(forecasts["pred"])
        return Forecast(range(1, steps + 1), series, times, values, X.astype(self.categories))


def _as_fitted(keeps_frame: bool, whole: list[int], X: pd.DataFrame) -> Any:
    """Return rows as skforecast hands them to its model. CatBoost's categories must be whole."""
    if whole:
        X = X.copy()
        for k in whole:
            X.isetitem(k, np.nan_to_num(as_matrix(X.iloc[:, k]), nan=-1).astype(int))
    return X if keeps_frame else X.to_numpy(object) if whole else as_matrix(X)


_READERS: dict[str, type[_Forecaster]] = {
    "skforecast.ForecasterRecursive": _OneSeries,
    "skforecast.ForecasterDirect": _OneSeries,
    "skforecast.ForecasterDirectMultiVariate": _OneSeries,
    "skforecast.ForecasterRecursiveMultiSeries": _MultiSeries,
}
