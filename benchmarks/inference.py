"""How often the bootstrap's intervals cover, and the information coefficient's tests reject."""

import numpy as np
import pandas as pd
from scipy.signal import lfilter

from skdual import Attribution
from skdual.attribution import BootstrapImportance, information_coefficient

HEADER = ("Event", "Series", "Share of runs")
N_RUNS = 2000


def persistent(rng, rho, n_dates, n_columns):
    """Return standard normal series with this autocorrelation."""
    shocks = rng.normal(size=(n_dates + 500, n_columns))
    return lfilter([np.sqrt(1 - rho**2)], [1, -rho], shocks, axis=0)[500:]


def covers(rng, n_dates, rho):
    values, zeros = persistent(rng, rho, n_dates, 1), np.zeros(n_dates)
    a = Attribution(
        values=values,
        data=values,
        feature_names=["x"],
        index=pd.date_range("2000", periods=n_dates),
        scale="response",
        **dict.fromkeys(("base_values", "prediction", "error", "fold"), zeros),
    )
    row = BootstrapImportance(random_state=rng).transform(a).iloc[0]
    return row["ci_low"] < np.sqrt(2 / np.pi) < row["ci_high"]


def rejects(rng, n_dates, horizon):
    prices = rng.normal(size=(n_dates + horizon, 20)).cumsum(axis=0)
    forecast, outcomes = persistent(rng, 0.99, n_dates, 20), prices[horizon:] - prices[:-horizon]
    dates = np.repeat(np.arange(n_dates), 20)
    result = information_coefficient(forecast.ravel(), outcomes.ravel(), by=dates, horizon=horizon)
    return result.p_value < 0.05, abs(result.t_hac) > 1.96


def rows():
    rng = np.random.default_rng(0)
    for n_dates, rho in ((120, 0), (120, 0.5), (60, 0.95), (120, 0.95), (250, 0.9), (1000, 0.9)):
        share = np.mean([covers(rng, n_dates, rho) for _ in range(N_RUNS)])
        yield "A 95% interval covers", f"{n_dates:,} dates, autocorrelation {rho}", f"{share:.0%}"
    for n_dates, horizon in ((120, 12), (250, 20)):
        shares = np.mean([rejects(rng, n_dates, horizon) for _ in range(N_RUNS)], axis=0)
        for test, share in zip(
            ("`p_value` is under 5%", "`t_hac` passes 1.96"), shares, strict=True
        ):
            yield test, f"{n_dates} dates, `horizon={horizon}`", f"{share:.1%}"
