"""The explainer of forecasters."""

from dataclasses import replace
from importlib import import_module
from typing import Any, Self

import numpy as np
import pandas as pd
from sklearn.base import BaseEstimator
from sklearn.utils.validation import check_is_fitted

from skdual._containers import Axis, WeightMatrix, label_text
from skdual._errors import InputError
from skdual._explainers.dual import DualExplainer
from skdual._forecasting.reader import Forecast, Reader, Training
from skdual._forecasting.units import Units, labels
from skdual._inputs import require_count, take_rows
from skdual._sklearn.classes import libraries
from skdual._tolerances import PREDICTION_ROUNDINGS, SAME_NUMBER
from skdual.exceptions import ReconstructionError, UnsupportedEstimatorError

_LIBRARIES = ("mlforecast", "skforecast", "statsmodels")


class _EveryStep(dict[int, DualExplainer]):
    """A recursive forecaster's one explainer, which also answers for any later step."""

    def __missing__(self, step: int) -> DualExplainer:
        if not isinstance(step, int | np.integer) or step < 1:
            raise KeyError(step)
        return self[1]


class ForecastExplainer(BaseEstimator):
    """Explain a forecaster's forecasts, in the series' own units, as weighted past outcomes.

    Parameters
    ----------
    forecaster : object
        A fitted recursive, direct or multi-series forecaster of skforecast, an ``MLForecast``, or
        the results of statsmodels' ``AutoReg``, ``ARDL`` or ``VAR``. It is never changed.
    output : str or int, optional
        A VAR's variable, or one of mlforecast's models.
    approximate : bool
        As in :class:`DualExplainer`.
    n_jobs : int, optional
        As in :class:`DualExplainer`.
    verbose : bool
        As in :class:`DualExplainer`.

    Attributes
    ----------
    explainers_ : dict
        From each step, counted from 1, to the :class:`DualExplainer` of its model. That works in
        the model's units, after any differences and scalers.

    Notes
    -----
    Under differencing the target is the differences, and the last known levels are offset. A
    recursive step is explained at the inputs that the forecaster built, earlier forecasts included.

    Examples
    --------
    >>> import numpy as np
    >>> from statsmodels.tsa.ar_model import AutoReg
    >>> results = AutoReg(np.array([1.0, 3.0, 2.0, 5.0, 4.0, 6.0]), lags=1).fit()
    >>> W = ForecastExplainer(results).fit().explain(steps=2)
    >>> W.to_frame().round(2)
          1    2     3     4     5
    6 -0.40  0.2 -0.10  0.80  0.50
    7 -0.18  0.2  0.01  0.58  0.39
    """

    def __init__(
        self,
        forecaster: Any,
        *,
        output: Any = None,
        approximate: bool = False,
        n_jobs: int | None = None,
        verbose: bool = False,
    ) -> None:
        self.forecaster = forecaster
        self.output = output
        self.approximate = approximate
        self.n_jobs = n_jobs
        self.verbose = verbose

    def fit(self, data: Any = None, exog: Any = None) -> Self:
        """Take in the data that the forecaster was fitted on.

        Parameters
        ----------
        data : Series, DataFrame or dict, optional
            What its own ``fit`` was given. statsmodels' results hold theirs, and need none.
        exog : Series, DataFrame or dict, optional
            The exogenous columns, for skforecast. mlforecast has them in ``data``.

        Returns
        -------
        self
            This object.

        Raises
        ------
        ReconstructionError
            If the data are not what the forecaster was fitted on.
        """
        reader, failure = _reader(self.forecaster, data, exog, self.output), None
        for trainings in reader.trainings():
            try:
                explainers = {
                    step: self._explainer(reader, each) for step, each in trainings.items()
                }
            except (InputError, ReconstructionError, UnsupportedEstimatorError) as error:
                failure = failure or error
                continue
            self._reader, self._units = reader, Units(reader, trainings)
            self.explainers_ = _EveryStep(explainers) if reader.is_recursive else explainers
            return self
        assert failure is not None
        raise failure

    def _explainer(self, reader: Reader, training: Training) -> DualExplainer:
        model, X, y, weights, rows = training
        index = labels(reader.levels.times[rows], reader.levels.series[rows], reader.names)
        explainer = DualExplainer(
            model, approximate=self.approximate, n_jobs=self.n_jobs, verbose=self.verbose
        )
        return explainer.fit(_labelled(X, index), y, weights)

    def explain(self, steps: int, exog: Any = None) -> WeightMatrix:
        """Return the weights of the forecasts, each checked against the framework's own.

        Parameters
        ----------
        steps : int
            How far ahead to forecast.
        exog : Series, DataFrame or dict, optional
            The future exogenous values, as the forecaster takes them; for mlforecast, ``X_df``.

        Returns
        -------
        WeightMatrix
            Forecasts by past outcomes, each labelled by its date, and by its series if there are
            several.
        """
        forecast, queries = self._forecast(steps, exog)
        units, inputs = self._units, forecast.X
        if self._reader.is_recursive:
            parts = {1: self.explainers_[1].explain(inputs)}
        else:
            parts = {
                k: self.explainers_[k].explain(X)
                for k, X in zip(forecast.steps, inputs, strict=True)
            }
        W = units.weights(parts, forecast, Axis(queries))
        self._require_same(W, forecast)
        prediction = W.prediction if units.is_transformed else forecast.values
        error = prediction - W @ W.target - W.offset
        scale = "transformed" if units.is_transformed else W.scale
        own = replace(W.internals, is_derived=False)  # it is the framework's own forecast
        return replace(W, prediction=prediction, error=error, scale=scale, internals=own)

    def inputs(self, steps: int, exog: Any = None) -> dict[int, Any]:
        """Return the rows that each step's model gets, for the methods of ``explainers_``.

        Parameters
        ----------
        steps : int
            How far ahead to forecast.
        exog : Series, DataFrame or dict, optional
            As in :meth:`explain`.

        Returns
        -------
        dict
            From each step to a frame with a row for each series, labelled as the forecasts are.
        """
        forecast, queries = self._forecast(steps, exog)
        rows = np.arange(len(queries)).reshape(len(forecast.steps), -1)
        frames = (
            [take_rows(forecast.X, own) for own in rows]
            if self._reader.is_recursive
            else forecast.X
        )
        return {
            k: _labelled(X, queries[own])
            for k, X, own in zip(forecast.steps, frames, rows, strict=True)
        }

    def _forecast(self, steps: int, exog: Any) -> tuple[Forecast, pd.Index]:
        check_is_fitted(self)
        reader, steps = self._reader, require_count("steps", steps)
        if not reader.is_recursive and not min(self.explainers_) <= steps <= max(self.explainers_):
            raise ValueError(
                f"This direct forecaster has models for the steps {list(self.explainers_)}; got "
                f"steps={steps}."
            )
        forecast = reader.forecast(steps, exog)
        series = np.tile(forecast.series, len(forecast.steps))
        return forecast, labels(forecast.times, series, reader.names)

    def _require_same(self, W: WeightMatrix, forecast: Forecast) -> None:
        """Compare the models' predictions, carried through the units, with the forecasts."""
        slack = W.internals.terms.rounding + SAME_NUMBER * np.abs(W.prediction)
        ends = [W.prediction - slack, W.prediction + slack]
        if self._units.is_transformed:
            shape = (len(forecast.steps), -1)
            ends = [
                self._reader.restored(each.reshape(shape), forecast.series).ravel() for each in ends
            ]
        own = PREDICTION_ROUNDINGS * self._units.rel_eps * np.abs(forecast.values)
        agrees = (np.minimum(*ends) - own <= forecast.values) & (
            forecast.values <= np.maximum(*ends) + own
        )
        if not agrees.all():
            first = int(agrees.argmin())
            raise UnsupportedEstimatorError(
                f"For {label_text(W.test_index[first])} the forecaster gives "
                f"{forecast.values[first]:.6g}, where its model's prediction leads to "
                f"{np.mean(ends, axis=0)[first]:.6g}. It may alter its forecasts, or start them "
                "from other levels, or have been refitted since this explainer's fit."
            )


def _reader(forecaster: Any, data: Any, exog: Any, output: Any) -> Reader:
    for library in sorted(libraries(forecaster).intersection(_LIBRARIES)):
        reader: Reader = import_module(f"{__package__}.readers.{library}").read(
            forecaster, data, exog, output
        )
        return reader
    raise UnsupportedEstimatorError(
        f"{type(forecaster).__name__} is not a forecaster of {', '.join(_LIBRARIES)}. Use "
        "DualExplainer on a plain model. For another framework, the manual's page on forecasters "
        "has a recipe."
    )


def _labelled(X: Any, index: pd.Index) -> Any:
    """polars frames have no labels to give."""
    if not isinstance(X, pd.DataFrame):
        return X
    X = X.copy(deep=False)
    X.index = index
    return X
