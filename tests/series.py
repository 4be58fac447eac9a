"""Series and checks for the tests of forecasters."""

import pickle

import numpy as np
import pandas as pd

DATES = pd.date_range("2000-01-01", periods=126, freq="MS", name="date")
_rng = np.random.default_rng(0)
EXOG = pd.DataFrame({"oil": _rng.normal(size=126), "rates": _rng.normal(size=126)}, DATES)
#: Three series of very different sizes, with trends and seasons.
PANEL = pd.DataFrame(
    {
        name: size
        * (50 + (0.2 + _rng.normal(size=126) + EXOG["oil"] / 2).cumsum() + np.sin(DATES.month))
        for name, size in {"b": 1.0, "a": 300.0, "c": 0.01}.items()
    }
)[:120]
SERIES, PAST, FUTURE = PANEL["b"].rename("y"), EXOG[:120], EXOG[120:]


def assert_explains(explainer, forecasts, exog=None, steps=6, rtol=1e-9):
    """The entries give the framework's forecasts, and the inner explainers work on the inputs."""
    W = explainer.explain(steps, exog)
    np.testing.assert_allclose(W.prediction, forecasts, rtol=1e-9)
    np.testing.assert_allclose(W.to_numpy() @ W.target + W.offset, forecasts, rtol=rtol)
    np.testing.assert_allclose(sum(each.offset for each in W.channels.values()), W.offset)
    assert (W.scale, W.exact) == ("response", True)
    step, rows = explainer.inputs(steps, exog).popitem()
    assert explainer.explainers_[step].explain_features(rows).feature_names == list(rows.columns)
    np.testing.assert_array_equal(pickle.loads(pickle.dumps(W)).to_numpy(), W.to_numpy())
    return W
