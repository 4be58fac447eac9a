import os
import pkgutil
from importlib import import_module

import numpy as np
import pandas as pd
import pytest
from hypothesis import HealthCheck, Phase, settings

import skdual

_COMMON = {"deadline": None, "suppress_health_check": list(HealthCheck), "database": None}
settings.register_profile("quick", max_examples=10, derandomize=True, **_COMMON)
# The problems are built from a seed, which shrinks slowly and to no purpose.
settings.register_profile("thorough", max_examples=400, phases=[Phase.generate], **_COMMON)
settings.load_profile(os.environ.get("HYPOTHESIS_PROFILE", "quick"))
os.environ["MPLBACKEND"] = "agg"

# Hypothesis draws on the constants of imported modules, so all must be there from the start.
for module in pkgutil.walk_packages(skdual.__path__, "skdual."):
    import_module(module.name)


@pytest.fixture(autouse=True)
def default_config():
    np.random.seed(0)  # for the models that are unseeded on purpose
    config = skdual.get_config()
    yield
    skdual.set_config(**config)


@pytest.fixture
def monthly():
    """120 training months from 1970, their outcomes, and 12 later months."""
    rng = np.random.default_rng(0)
    dates = pd.date_range("1970-01-01", periods=132, freq="MS", name="date")
    X = pd.DataFrame(rng.normal(size=(132, 4)), dates, ["oil", "wages", "rates", "money"])
    y = 3 + 2 * X["oil"] - X["rates"] + np.sin(2 * X["wages"]) + rng.normal(size=132) / 2
    return X.iloc[:120], y.iloc[:120].rename("inflation"), X.iloc[120:]


@pytest.fixture
def panel():
    """Sixty days of five stocks, and their returns."""
    rng = np.random.default_rng(1)
    index = pd.MultiIndex.from_product(
        [pd.bdate_range("2020-01-01", periods=60), list("ABCDE")], names=["date", "symbol"]
    )
    X = pd.DataFrame(rng.normal(size=(300, 3)), index, ["momentum", "value", "size"])
    return X, X @ [1.0, -0.4, 0.05] + rng.normal(size=300)


@pytest.fixture
def housing():
    """A frame with text, gaps and a column whose name extends another's."""
    rng = np.random.default_rng(2)
    X = pd.DataFrame(
        {
            "city": rng.choice(["Lyon", "Oslo", "Graz"], 150),
            "city_size": rng.normal(5, 2, 150),
            "age": np.where(rng.random(150) < 0.1, np.nan, rng.uniform(0, 80, 150)),
            "rooms": rng.integers(1, 7, 150),
        }
    )
    y = 2 * (X["city"] == "Oslo") + X["city_size"] + X["rooms"] + rng.normal(size=150)
    return X.iloc[:130], y.iloc[:130], X.iloc[130:]
