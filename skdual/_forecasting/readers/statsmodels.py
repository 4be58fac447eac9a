"""statsmodels' AutoReg, ARDL and VAR, each of which is least squares on rows of lags."""

from collections.abc import Iterator
from typing import Any

import numpy as np
import pandas as pd

from skdual._forecasting.reader import (
    Forecast,
    Levels,
    Reader,
    Training,
    chosen_output,
    other_data,
    require_no_output,
)
from skdual._inputs import as_matrix
from skdual._tolerances import SAME_FIT
from skdual._typing import Array
from skdual.exceptions import UnsupportedEstimatorError


def read(results: Any, data: Any, exog: Any, output: Any) -> Reader:
    """Return the reader of some results."""
    if not hasattr(results, "params") and hasattr(results, "fit"):
        raise UnsupportedEstimatorError(
            f"{type(results).__name__} is not fitted. Pass the result of its fit()."
        )
    kind = type(results.model).__name__
    if kind not in ("AutoReg", "ARDL", "VAR"):
        raise UnsupportedEstimatorError(
            f"{kind} is not a regression on lags that forecasts them. State-space models such as "
            "SARIMAX weigh recent values, and not past cases: use AutoReg, ARDL or VAR. For OLS "
            "and its kin, use DualExplainer."
        )
    for given, own, name in ((data, "orig_endog", "series"), (exog, "orig_exog", "exog")):
        held = getattr(results.model.data, own)
        if given is not None and (held is None or not _are_same(given, held)):
            raise other_data(results.model, f"it holds another {name}, so fit() needs none")
    return (_VectorAutoregression if kind == "VAR" else _Autoregression)(results, output)


def _are_same(first: Any, second: Any) -> bool:
    return np.array_equal(as_matrix(first).squeeze(), as_matrix(second).squeeze(), equal_nan=True)


def _following(times: pd.Index, count: int) -> pd.Index:
    """Return the next labels. Its own are positions for some indexes, which may be labels too."""
    if isinstance(times, pd.PeriodIndex):
        return pd.period_range(times[-1] + 1, periods=count)
    if isinstance(times, pd.DatetimeIndex) and (freq := times.freq or times.inferred_freq):
        return pd.date_range(times[-1], periods=count + 1, freq=freq)[1:]
    if times.dtype.kind in "iu" and len(steps := np.unique(np.diff(times))) == 1:
        return pd.Index(times[-1] + steps[0] * np.arange(1, count + 1))
    return pd.Index([f"step {k + 1}" for k in range(count)])


class _LeastSquares(Reader):
    is_recursive = True

    def __init__(
        self, results: Any, series: Array, design: Array, columns: Any, params: Array
    ) -> None:
        from statsmodels.regression.linear_model import OLS

        self.results, self.names, self.columns = results, pd.Index([None]), list(columns)
        times = results.model.data.row_labels
        times = pd.RangeIndex(len(series)) if times is None else times[-len(series) :]
        self.levels = Levels(np.array(series, dtype=float), times, np.array([0, len(series)]))
        rows, X = (
            np.arange(len(series) - len(design), len(series)),
            pd.DataFrame(design, columns=self.columns),
        )
        if not design.shape[1]:
            raise UnsupportedEstimatorError("This model has no regressors, so nothing to explain.")
        model = OLS(self.levels.values[rows], X).fit()
        if np.abs(design @ (model.params - params)).max() > SAME_FIT * np.abs(series).max():
            raise UnsupportedEstimatorError(
                "Its coefficients were estimated on other data than it holds, as after append or "
                "apply. Explain the results of the fit, or use refit=True."
            )
        self.training = Training(model, X, self.levels.values[rows], None, rows)

    def trainings(self) -> Iterator[dict[int, Training]]:
        yield {1: self.training}

    def _described(self, values: Array, X: Array) -> Forecast:
        times = _following(self.levels.times, len(values))
        steps, inputs = range(1, len(values) + 1), pd.DataFrame(X, columns=self.columns)
        return Forecast(
            steps, np.zeros(1, dtype=int), times.rename(self.levels.times.name), values, inputs
        )


class _Autoregression(_LeastSquares):
    """AutoReg and ARDL keep their designs in private."""

    def __init__(self, results: Any, output: Any) -> None:
        model = results.model
        require_no_output(model, output)
        super().__init__(
            results, np.ravel(model.endog), model._x, model.exog_names, np.asarray(results.params)
        )

    def forecast(self, steps: int, exog: Any) -> Forecast:
        model, n_known = self.results.model, len(self.levels.values)
        if type(model).__name__ == "AutoReg":
            values = self.results.forecast(steps, exog)
            X = model._setup_oos_forecast(
                steps, None if exog is None else as_matrix(exog).reshape(len(exog), -1)
            )
        else:
            exog, fixed = self._apart(exog)
            values = self.results.forecast(steps, exog, fixed)
            if model.exog is not None:  # lagged columns need not be given for every step
                given = np.empty((0, model.exog.shape[1])) if exog is None else as_matrix(exog)
                exog = np.vstack([given, np.full((steps, given.shape[1]), np.nan)])
            X = model._forecasting_x(n_known, n_known + steps - 1, steps, None, exog, None, fixed)
        path = np.r_[self.levels.values, values]
        for lag in model.ar_lags or ():
            X[:, self.columns.index(f"{model.endog_names}.L{lag}")] = path[n_known - lag : -lag]
        return self._described(np.asarray(values), X)

    def _apart(self, exog: Any) -> tuple[Any, Any]:
        """Return an ARDL's future ``exog`` and ``fixed``, which come as columns of one frame."""
        names = self.results.model._fixed_names
        if not names:
            return exog, None
        if not set(names) <= set(getattr(exog, "columns", ())):
            raise ValueError(
                f"Pass the fixed regressors {names} too, as columns of the frame exog."
            )
        rest = exog.drop(columns=names)
        return rest if rest.shape[1] else None, exog[names]


class _VectorAutoregression(_LeastSquares):
    def __init__(self, results: Any, output: Any) -> None:
        self.position = k = chosen_output(results.names, output, "variable")
        params = np.asarray(results.params)[:, k]
        super().__init__(
            results, results.endog[:, k], results.endog_lagged, results.exog_names, params
        )

    def forecast(self, steps: int, exog: Any) -> Forecast:
        results, n_known = self.results, len(self.levels.values)
        future = None if exog is None else as_matrix(exog).reshape(len(exog), -1)
        values = results.forecast(results.endog, steps, future)
        path = np.vstack([results.endog, values])
        trend = (n_known + 1.0 + np.arange(steps))[:, None] ** np.arange(results.k_trend)
        lags = [path[n_known - lag : -lag] for lag in range(1, results.k_ar + 1)]
        X = np.hstack([trend, *([] if future is None else [future]), *lags])
        return self._described(values[:, self.position], X)
