"""Which levels of an index hold the time, and how they read."""

import calendar
import re
from typing import NamedTuple

import numpy as np
import pandas as pd

from skdual._containers import dates
from skdual._containers.dates import Reading
from skdual._typing import Array

#: Words that make a level of numbers a time, from the longest unit to the shortest.
_UNITS = {
    "year": ("year", "years", "fyear", "yr"),
    "quarter": ("quarter", "qtr"),
    "month": ("month",),
    "week": ("week",),
    "day": ("day",),
    "date": ("date", "datadate"),
    "period": ("period",),
    "time": ("time", "t"),
}
#: The level that ``concat`` adds. Dates in it, such as forecast origins, name the parts.
KEY = "key"
_CYCLES = {"quarter": 4, "month": 12, "week": 52}
_CALENDARS = {("year", "quarter"): "Q", ("year", "month"): "M", ("year", "month", "day"): "D"}
_MONTHS = {name.lower(): number for number, name in enumerate(calendar.month_abbr)}


class TimeLevels(NamedTuple):
    """The levels that hold the time, each row's code, the distinct labels and their reading."""

    levels: list[int]
    codes: Array
    labels: pd.Index
    reading: Reading
    #: Further levels that look like times. They name an entity only where times repeat.
    others: tuple[int, ...] = ()


def find_time(index: pd.Index, is_time: bool) -> TimeLevels:
    """Return the level of dates; else those named as time; else one of digits such as 200801."""
    levels = index.levels if isinstance(index, pd.MultiIndex) else [index]
    units = ["time" if is_time else _unit(name) for name in index.names]
    named = [k for k, unit in enumerate(units) if unit]
    if dated := [k for k, level in enumerate(levels) if len(index) and dates.may_be_dates(level)]:
        dated = [k for k in dated if index.names[k] != KEY] or dated
        # Beside a date, its own quarter or year adds nothing.
        fine = [k for k in dated if not isinstance(levels[k], pd.PeriodIndex)] or dated
        best = next((k for k in fine if units[k] in ("date", "time")), fine[0])
        codes, labels = distinct(index, best)
        others = tuple(sorted({*dated, *named} - {best}))
        return TimeLevels([best], codes, labels, dates.read_dates(labels), others)
    if len(named) > 1 and (found := _read_parts(index, {str(units[k]): k for k in named})):
        return found
    for k in named:
        codes, labels = distinct(index, k)
        if (reading := _read_named(labels, str(units[k]))) is not None:
            return TimeLevels([k], codes, labels, reading)
    for k, level in enumerate(levels):
        if dates.read_numbers(dates.sample(level)) is not None and _may_be_digits(level):
            codes, labels = distinct(index, k)
            if (times := _read_unnamed(labels)) is not None:
                return TimeLevels([k], codes, labels, Reading([times]))
    return TimeLevels([], np.arange(len(index)), pd.RangeIndex(len(index)), Reading([]))


def distinct(index: pd.Index, level: int) -> tuple[Array, pd.Index]:
    """Return each row's code (-1 if missing) and the labels that a level uses."""
    if isinstance(index, pd.MultiIndex):
        codes, labels = index.codes[level], index.levels[level]
        used = np.bincount(codes.astype(np.intp) + 1, minlength=len(labels) + 1)[1:] > 0
        return np.r_[np.cumsum(used) - 1, -1][codes], labels[used]
    codes, labels = index.factorize()
    return codes, labels.rename(index.name)


def _unit(name: object) -> str | None:
    words = re.split(r"[\W_]+", str(name).strip().lower())
    return next((unit for unit, own in _UNITS.items() if set(own) & set(words)), None)


def _read_named(labels: pd.Index, unit: str) -> Reading | None:
    """Read labels that their name, or the user, declares to be times."""
    if not len(labels):
        return None
    if (numbers := dates.read_numbers(labels)) is not None:
        if (numbers.min(), numbers.max()) == (1, _CYCLES.get(unit)) and len(
            numbers
        ) < numbers.max():
            return Reading([], f"The {unit}s may belong to two years. Add the year to the index.")
        days = dates.read_digits(numbers) if numbers.min() > 9999 else None
        return Reading([numbers if days is None else days])
    if isinstance(labels, pd.TimedeltaIndex):
        return Reading([pd.Index(labels.total_seconds())])
    if getattr(labels, "ordered", False):
        return Reading([pd.Index(labels.codes)])
    if re.search(r"\d{4}", str(labels[0])):
        return dates.read_order(labels, "pandas cannot read them")
    return None


def _may_be_digits(labels: pd.Index) -> bool:
    few = dates.read_numbers(dates.sample(labels))
    return not isinstance(labels, pd.RangeIndex) and dates.read_digits(few) is not None


def _read_unnamed(labels: pd.Index) -> pd.Index | None:
    """Read digits that can hardly be anything but dates. Row numbers and codes look like years."""
    numbers = dates.read_numbers(labels)
    days = None if numbers is None else dates.read_digits(numbers)
    if numbers is None or days is None or numbers.min() > 9999:
        return days
    is_text = not pd.api.types.is_numeric_dtype(labels.dtype)
    return numbers if is_text and np.ptp(numbers) < 2 * len(numbers) else None


def _read_parts(index: pd.Index, by_unit: dict[str, int]) -> TimeLevels | None:
    """Read a time that is spread over levels, such as a year and a month."""
    units = [unit for unit in _UNITS if unit in by_unit]
    levels = [by_unit[unit] for unit in units]
    parts = pd.MultiIndex.from_arrays([index.get_level_values(k) for k in levels])
    codes, labels = parts.factorize()
    numbers = {unit: _part_numbers(labels.get_level_values(k)) for k, unit in enumerate(units)}
    if len(units) < 2 or any(each is None for each in numbers.values()):
        return None
    table = pd.DataFrame(numbers)
    if freq := _CALENDARS.get(tuple(units)):
        fields = {"month": 3 * table.get("quarter", 0), "day": 1} | dict(table)
        days = pd.to_datetime(pd.DataFrame(fields)[["year", "month", "day"]], errors="coerce")
        if days.notna().all():
            return TimeLevels(levels, codes, labels, Reading([pd.PeriodIndex(days, freq=freq)]))
    # Each shorter unit counts as a fraction of the one before, as in 2008.5.
    times = np.zeros(len(table))
    for unit in units[:0:-1]:
        times = (table[unit] - table[unit].min() + times) / (np.ptp(table[unit]) + 1)
    return TimeLevels(levels, codes, labels, Reading([pd.Index(table[units[0]] + times)]))


def _part_numbers(labels: pd.Index) -> pd.Index | None:
    """Return numbers, also from labels such as Q1, M01 or Jan."""
    if (numbers := dates.read_numbers(labels)) is not None:
        return numbers
    texts = labels.astype(str).str.lower()
    months = texts.str[:3].map(_MONTHS.get)
    return dates.read_numbers(texts.str.lstrip("qmwhs") if months.hasnans else months)
