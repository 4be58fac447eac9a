"""ForecastExplainer's fit and explain, beside each forecaster's own fit and predict.

It needs skforecast and mlforecast, which hold pandas below 3.
"""

import numpy as np
import pandas as pd
from lightgbm import LGBMRegressor
from mlforecast import MLForecast
from mlforecast.target_transforms import Differences, LocalStandardScaler
from skforecast.direct import ForecasterDirect
from skforecast.recursive import ForecasterRecursive, ForecasterRecursiveMultiSeries
from sklearn.linear_model import Ridge
from sklearn.preprocessing import StandardScaler
from statsmodels.tsa import api as tsa
from timing import seconds, timed

from skdual import ForecastExplainer

HEADER = ("Forecaster, 12 steps", "Series", "skdual", "Its own", "Ratio")
MODELS = {"ridge": Ridge(), "LightGBM": LGBMRegressor(verbose=-1)}


def series(n_series, n_dates):
    values = np.random.default_rng(0).normal(size=(n_dates, n_series)).cumsum(axis=0)
    dates = pd.date_range("1960", periods=n_dates, freq="MS", name="ds")
    return pd.DataFrame(100 + values, dates).add_prefix("s")


def skforecast(forecaster, data):
    forecaster.fit(data)
    forecaster.predict(12)
    return forecaster, data


def mlforecast(model, data, max_horizon):
    transforms = [Differences([1]), LocalStandardScaler()]
    forecaster = MLForecast([model], "MS", lags=range(1, 13), target_transforms=transforms)
    forecaster.fit(data, max_horizon=max_horizon).predict(12)
    return forecaster, data


def statsmodels(results, *arguments):
    results.forecast(*arguments, 12)
    return results, None


def cases():
    one, many, few = series(1, 720), series(500, 120), series(6, 720)
    shared = {"lags": 12, "differentiation": 1}
    for name, model in MODELS.items():
        single = {"estimator": model, "transformer_y": StandardScaler(), **shared}
        yield (
            f"skforecast, recursive, {name}",
            1,
            lambda: skforecast(ForecasterRecursive(**single), one["s0"]),
        )
        yield (
            f"skforecast, direct, {name}",
            1,
            lambda: skforecast(ForecasterDirect(steps=12, **single), one["s0"]),
        )
        several = {"estimator": model, "transformer_series": StandardScaler(), **shared}
        yield (
            f"skforecast, recursive, {name}",
            500,
            lambda: skforecast(ForecasterRecursiveMultiSeries(**several), many),
        )
        for wide in (one, many):
            long = wide.reset_index().melt("ds", var_name="unique_id", value_name="y")
            for kind, horizon in (("recursive", None), ("direct", 12)):
                yield (
                    f"mlforecast, {kind}, {name}",
                    wide.shape[1],
                    lambda: mlforecast(model, long, horizon),
                )
    yield "AutoReg", 1, lambda: statsmodels(tsa.AutoReg(one["s0"], 12).fit())
    yield "ARDL", 1, lambda: statsmodels(tsa.ARDL(one["s0"], 12).fit())
    yield "VAR", 6, lambda: statsmodels(tsa.VAR(few).fit(12), few.to_numpy())


def rows():
    for name, n_series, run in cases():
        theirs, (forecaster, data) = timed(run, 1)
        explainer = ForecastExplainer(forecaster, output=0 if name == "VAR" else None)
        ours = timed(lambda: explainer.fit(data).explain(12), 1)[0]
        missed = " **missed**" * (ours > max(3 * theirs, 0.05))
        yield name, str(n_series), seconds(ours), seconds(theirs), f"{ours / theirs:.1f}x{missed}"
