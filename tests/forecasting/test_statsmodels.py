"""AutoReg, ARDL and VAR."""

import pickle

import numpy as np
import pandas as pd
import pytest
from series import DATES, FUTURE, PANEL, PAST, SERIES, assert_explains
from sklearn.linear_model import Ridge
from support import quietly

from skdual import DualExplainer, ForecastExplainer
from skdual.exceptions import ReconstructionError, UnsupportedEstimatorError

tsa = pytest.importorskip("statsmodels.tsa.api")


@pytest.mark.parametrize(
    "settings", [{}, {"trend": "ct", "seasonal": True}, {"trend": "n", "hold_back": 20}]
)
@pytest.mark.parametrize("lags", [0, 2, [1, 12]])
@pytest.mark.parametrize("has_exog", [False, True])
def test_autoreg(settings, lags, has_exog):
    past, future = (PAST, FUTURE) if has_exog else (None, None)
    results = tsa.AutoReg(SERIES, lags, exog=past, **settings).fit()
    if not len(results.params):
        with pytest.raises(UnsupportedEstimatorError, match="no regressors"):
            ForecastExplainer(results).fit()
        return
    W = assert_explains(ForecastExplainer(results).fit(), results.forecast(6, future), future)
    assert W.test_index.equals(DATES[120:])
    pd.testing.assert_series_equal(
        pd.Series(W.target, W.train_index, name="y"), SERIES[-int(results.nobs) :], check_freq=False
    )


def test_each_step_is_least_squares_at_the_earlier_forecasts():
    results, y = tsa.AutoReg(SERIES.to_numpy(), 2).fit(), SERIES.to_numpy()
    path = np.r_[y, results.forecast(4)]
    design = np.column_stack([np.ones(122), path[1:-1], path[:-2]])
    explainer = pickle.loads(pickle.dumps(ForecastExplainer(results).fit(y)))
    W = explainer.explain(4)
    np.testing.assert_allclose(
        W.to_numpy(), design[118:] @ np.linalg.pinv(design[:118]), atol=1e-12
    )
    assert W.test_index.tolist() == [120, 121, 122, 123]
    np.testing.assert_allclose(pd.concat(explainer.inputs(4)), design[118:])


@pytest.mark.parametrize(
    "settings",
    [{"order": 2}, {"order": {"oil": [1, 3]}, "trend": "ct"}, {"order": 1, "causal": True}],
)
def test_ardl(settings):
    with quietly():
        results = tsa.ARDL(SERIES, 2, PAST, **settings).fit()
    assert_explains(
        ForecastExplainer(results).fit(SERIES, PAST), results.forecast(6, FUTURE), FUTURE
    )
    if settings.get("causal"):
        assert_explains(ForecastExplainer(results).fit(), results.forecast(1), steps=1)


def test_ardl_with_fixed_regressors():
    results = tsa.ARDL(SERIES, 2, PAST[["oil"]], 1, fixed=PAST[["rates"]]).fit()
    explainer = ForecastExplainer(results).fit()
    assert_explains(explainer, results.forecast(6, FUTURE[["oil"]], FUTURE[["rates"]]), FUTURE)
    with pytest.raises(ValueError, match=r"fixed regressors \['rates'\]"):
        explainer.explain(6, FUTURE[["oil"]])


@pytest.mark.parametrize("trend", ["n", "c", "ct", "ctt"])
@pytest.mark.parametrize("has_exog", [False, True])
def test_var(trend, has_exog):
    past, future = (PAST, FUTURE) if has_exog else (None, None)
    results = tsa.VAR(PANEL.to_period(), past if past is None else past.to_period()).fit(
        2, trend=trend
    )
    forecasts = results.forecast(PANEL.to_numpy(), 6, future)[:, 1]
    W = assert_explains(ForecastExplainer(results, output="a").fit(), forecasts, future, rtol=1e-7)
    assert W.test_index.equals(DATES[120:].to_period())
    np.testing.assert_array_equal(W.target, PANEL["a"][2:])


def test_refusals():
    results = tsa.AutoReg(SERIES[:100], 2).fit()
    with quietly():
        arima = tsa.SARIMAX(SERIES).fit(disp=0)
    for forecaster, message in (
        (arima, "SARIMAX.*AutoReg"),
        (results.model, "not fitted"),
        (results.append(SERIES[100:]), "append"),
        (Ridge(), "DualExplainer"),
    ):
        with pytest.raises(UnsupportedEstimatorError, match=message):
            ForecastExplainer(forecaster).fit()
    with pytest.raises(ReconstructionError, match="another series"):
        ForecastExplainer(results).fit(SERIES)
    with pytest.raises(ValueError, match=r"output= one of \['b', 'a', 'c'\]"):
        ForecastExplainer(tsa.VAR(PANEL).fit(1)).fit()
    with pytest.raises(ValueError, match="steps must be a whole number"):
        ForecastExplainer(results).fit().explain(0)
    for forecaster in (results, tsa.VAR(PANEL).fit(1), tsa.ARDL(SERIES, 1, PAST).fit()):
        with pytest.raises(UnsupportedEstimatorError, match="ForecastExplainer"):
            DualExplainer(forecaster).fit(PAST, SERIES)


def test_forecasts_that_are_not_the_models_are_refused(monkeypatch):
    results = tsa.VAR(PANEL).fit(1)
    explainer, forecast = ForecastExplainer(results, output=0).fit(), results.forecast
    monkeypatch.setattr(results, "forecast", lambda *args: forecast(*args) * 1.00001, raising=False)
    with pytest.raises(UnsupportedEstimatorError, match="the forecaster gives"):
        explainer.explain(1)


@pytest.mark.parametrize(
    ("index", "following"),
    [
        (pd.DatetimeIndex(DATES[:120].to_numpy()), list(DATES[120:122])),
        (pd.RangeIndex(1880, 2000), [2000, 2001]),
        (pd.RangeIndex(10, 130), [130, 131]),
    ],
)
def test_forecasts_continue_the_labels(index, following):
    data = PANEL.set_axis(index)
    with quietly():
        for results, output in (
            (tsa.VAR(data).fit(1), "a"),
            (tsa.AutoReg(data["a"], 1).fit(), None),
        ):
            assert (
                ForecastExplainer(results, output=output).fit().explain(2).test_index.tolist()
                == following
            )
