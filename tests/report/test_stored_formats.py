"""Files that a release wrote load, whole, in every later one."""

from pathlib import Path

import numpy as np
import pandas as pd
import pytest

from skdual import Attribution, load_tables

SAVED = Path(__file__).parents[1] / "saved" / "version_1"
DATES = pd.to_datetime(["2001-01-31", "2001-02-28"]).tz_localize("Europe/Paris")


@pytest.mark.parametrize("format", ["csv", "parquet"])
def test_tables(format):
    if format == "parquet":
        pytest.importorskip("pyarrow")
    tables = load_tables(SAVED / format)
    assert len(tables) == 6
    weights = tables["dual_observation_weights"]
    assert weights["weight"].tolist() == [0.25, 0.75]
    assert weights["test_index"].tolist() == [pd.Period("2002Q1")] * 2
    assert weights["train_date"].tolist() == DATES.tolist()
    assert weights["train_symbol"].tolist() == ["=A", "NA"]
    assert tables["dual_observation_contributions"]["train_date"].isna().tolist() == [
        True,
        False,
        False,
    ]
    assert tables["dual_group_observation_weights"]["contribution"].tolist() == [1, 6]


def test_attribution():
    a = Attribution.load(SAVED / "attribution.npz")
    assert a.index.tolist() == list(zip(DATES, ["=A", "NA"], strict=True))
    assert (a.feature_names, a.scale, a.positive_class) == (["city", 7], "log_odds", "up")
    assert a.data.tolist() == [["Oslo", 1.5], ["Graz", 2.5]]
    np.testing.assert_array_equal(a.values, [[1, 2], [3, 4]])
    np.testing.assert_array_equal(
        [a.base_values, a.prediction, a.error, a.fold], [[1, 1], [4, 8], [0, 0], [0, 1]]
    )
    np.testing.assert_array_equal(a.coefficients, [[np.nan, 2], [np.nan, 3]])


def test_an_offset_under_dateutils_name():
    days = ["2001-01-31T00:00:00+01:00", "2001-02-28T00:00:00+01:00"]
    weights = load_tables(SAVED / "offset")["dual_observation_weights"]
    for found in (weights["train_index"], Attribution.load(SAVED / "offset.npz").index):
        assert [day.isoformat() for day in found] == days[: len(found)]
