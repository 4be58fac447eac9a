"""Every form of ``groups``, on every kind of index."""

import datetime

import numpy as np
import pandas as pd
import pytest

from skdual import WeightMatrix
from skdual.diagnostics import GroupWeights

DATES = pd.date_range("1970-01-01", periods=36, freq="MS", name="date")
INDEXES = {
    "dates": DATES,
    "zoned": DATES.tz_localize("Europe/Paris"),
    "periods": DATES.to_period("M"),
    "date_objects": pd.Index(DATES.date),
    "iso_text": DATES.strftime("%Y-%m-%d"),
    "reversed": DATES[::-1],
    "panel": pd.MultiIndex.from_product([["A", "B"], DATES], names=["symbol", "date"]),
}
IN_1971 = pd.Series(DATES.year == 1971, DATES)
LONGER = pd.date_range("1960-01-01", "1990-01-01", freq="MS")


def members(groups, index):
    """Return the rows of each group, read off the weights of an identity matrix."""
    W = WeightMatrix.from_array(np.eye(len(index)), np.ones(len(index)), train_index=index)
    table = GroupWeights(groups).transform(W)
    return {
        name: rows["test_row"].tolist()
        for name, rows in table[table["weight"] == 1].groupby("episode_group")
    }


@pytest.mark.parametrize("kind", INDEXES)
@pytest.mark.parametrize(
    "selection",
    [
        ("1971", "1971"),
        ("1971-01", "1971-12"),
        slice("1971-01-01", "1971-12-01"),
        (1971, 1971),
        (pd.Timestamp("1971-01-01"), datetime.date(1971, 12, 15)),
        (pd.Period("1971Q1"), pd.Period("1971Q4")),
        "1971",
        ["1971"],
        [f"1971-{month:02}" for month in range(1, 13)],
        DATES[12:24],
        list(DATES[12:24]),
        pd.period_range("1971Q1", "1971Q4", freq="Q"),
        IN_1971,
        IN_1971[::-1],
        pd.Series((LONGER.year == 1971) * 1, LONGER),
    ],
    ids=lambda selection: type(selection).__name__,
)
def test_ways_to_name_a_year(kind, selection):
    index = INDEXES[kind]
    expected = [*range(12, 24), *range(48, 60)][: len(index) // 3]
    found = members({"year": selection}, index)
    assert found["year"] == expected
    assert len(found["other"]) == 2 * len(expected)


def test_masks_positions_and_text_labels():
    assert members({"a": np.arange(5) > 2, "b": [0, 3], "c": (1, 2)}, pd.RangeIndex(5)) == {
        "a": [3, 4],
        "b": [0, 3],
        "c": [1, 2],
    }
    assert members({"a": {"x"}, "b": ["y", "z"]}, pd.Index(list("zyxx"))) == {
        "a": [2, 3],
        "b": [0, 1],
    }
    assert members({"a": (None, "1970-02")}, DATES)["a"] == [0, 1]
    assert members({"a": [("B", DATES[1])]}, INDEXES["panel"])["a"] == [37]


def test_whole_argument_forms():
    panel = INDEXES["panel"]
    assert members("symbol", panel) == {"A": list(range(36)), "B": list(range(36, 72))}
    assert members(pd.Grouper(level="symbol"), panel) == members("symbol", panel)
    for kind in ("dates", "periods", "panel"):
        years = members(pd.Grouper(freq="YS"), INDEXES[kind])
        assert years[pd.Timestamp("1971")][:12] == list(range(12, 24))
        assert len(years) == 3
    names = pd.Series("mid", DATES).where(IN_1971)
    assert members(names[::-1], DATES)["mid"] == list(range(12, 24))
    assert len(members(names, DATES)["other"]) == 24
    sectors = pd.Series({"A": "banks", "B": "oil", "C": "cars"}).rename_axis("symbol")
    assert members(sectors, panel)["oil"] == list(range(36, 72))


@pytest.mark.parametrize(
    ("groups", "index", "message"),
    [
        ({"a": ("1990", "1999")}, DATES, "DatetimeIndex from 1970-01-01 to 1972-12-01"),
        ({"a": ("1970", "1979")}, pd.RangeIndex(36), "RangeIndex from 0 to 35.*with_index"),
        ({"a": ("1970", "1979")}, DATES.strftime("%m/%d/%Y"), 'to_datetime.*"%m/%d/%Y"'),
        ({"a": ("y", "z")}, pd.Index(list("zyxx")), "names, not dates"),
        ({"a": ["oil"]}, DATES, "cannot be matched"),
        ({"a": ("1970", "1971", "1972")}, DATES, "in a list"),
        ({"a": [True, False]}, DATES, "all 36 rows"),
        ({"a": IN_1971[5:]}, DATES, "one value for each row"),
        ({"a": IN_1971.reset_index(drop=True)}, DATES, "one value for each row"),
        ({"other": ["1970"]}, DATES, "reserved"),
        ({"base": ["1970"]}, DATES, "reserved"),
        ("sector", DATES, "no level 'sector'"),
        (pd.Grouper(freq="YS"), pd.RangeIndex(36), "needs dates"),
        (None, DATES, "dict of groups"),
    ],
)
def test_bad_groups(groups, index, message):
    with pytest.raises(ValueError, match=message):
        members(groups, index)


@pytest.mark.parametrize("convert", [list, pd.DatetimeIndex])
def test_only_labels_inside_the_span_warn(convert):
    assert members({"a": convert(["1950-01-01", "1970-02-01"])}, DATES)["a"] == [1]
    with pytest.warns(UserWarning, match="1 labels of group 'a'.*1971-01-31"):
        members({"a": convert(["1971-01-31", "1970-02-01"])}, DATES)


def test_forms_that_suit_panels():
    panel = INDEXES["panel"]
    assert members({"a": panel[:2], "b": ["B"]}, panel)["a"] == [0, 1]
    assert members({"b": ["B"]}, panel)["b"] == list(range(36, 72))
    spans = [("1970-01", "1970-02"), ("1972-12", None)]
    assert members({"a": spans}, DATES)["a"] == [0, 1, 35]
    assert members({"a": spans}, panel)["a"] == [0, 1, 35, 36, 37, 71]
    yearly = pd.MultiIndex.from_product([["at", "de"], [1990, 1991, 1992]], names=["id", "year"])
    assert members({"a": (1991, 1995), "b": [1990]}, yearly) == {"a": [1, 2, 4, 5], "b": [0, 3]}


def test_a_day_includes_its_hours():
    closes = pd.date_range("2020-01-01 16:00", periods=9)
    days = (datetime.date(2020, 1, 1), datetime.date(2020, 1, 3))
    assert members({"a": days}, closes)["a"] == [0, 1, 2]
