"""Each row's time and entity. Everything that needs time asks here."""

import re
import warnings
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd

from skdual._containers import dates
from skdual._containers.dates import Reading, TimeError
from skdual._containers.labels import label_text, level_values, sorted_codes
from skdual._typing import Array

#: Names that make a level of numbers a time, and the field of a date that each stands for.
_TIME_NAMES = {
    **dict.fromkeys(("year", "fyear", "fiscal_year", "yr"), "year"),
    **dict.fromkeys(("quarter", "qtr"), "quarter"),
    **{name: name for name in ("month", "week", "day", "date", "time", "period", "t")},
}
_FIELDS = {("quarter", "year"): "Q", ("month", "year"): "M", ("day", "month", "year"): "D"}


class Timeline:
    """The times of some rows. Rows that have none keep their own order.

    Time is the first level that holds dates; failing that, the levels of numbers named
    as time; failing that, a level of digits that all read as dates, such as 200801.
    The other levels name the entity. Where labels do not settle the times, only the
    attributes that depend on them raise ``TimeError``.

    Parameters
    ----------
    index : pandas.Index
    is_time : bool
        The user gave these labels as times, so any that have an order count.

    Attributes
    ----------
    levels : list of int
        The levels that hold the time; empty if there is none.
    problem : str or None
        Why the times cannot be read, and the cure.
    dayfirst : bool or None
        Whether the labels are text with the day before the month.
    """

    def __init__(self, index: pd.Index, *, is_time: bool = False) -> None:
        self.index, self._is_time = index, is_time
        self._named = [k for k, name in enumerate(index.names) if _field(name) or is_time]
        self.levels, self._label_codes, self._labels, reading = self._find()
        self._options, self.problem = reading.options, reading.problem
        self.dayfirst = reading.dayfirst

    def _find(self) -> tuple[list[int], Array, pd.Index, Reading]:
        """Return the time levels, each row's code, the distinct labels and their times."""
        index = self.index
        levels = index.levels if isinstance(index, pd.MultiIndex) else [index]
        for k, level in enumerate(levels):
            if len(index) and dates.may_be_dates(level):
                codes, labels = _distinct(index, k)
                return [k], codes, labels, dates.read_dates(labels)
        found = {k: _distinct(index, k) for k in self._named}
        readings = {k: _read_named(labels) for k, (_, labels) in found.items()}
        timed = {k: reading for k, reading in readings.items() if reading is not None}
        if len(timed) > 1:
            return list(timed), *_read_fields(index, list(timed))
        for k, reading in timed.items():
            return [k], *found[k], reading
        for k, level in enumerate(levels):
            if _read_unnamed(dates.sample(level)) is not None:
                codes, labels = _distinct(index, k)
                if (times := _read_unnamed(labels)) is not None:
                    return [k], codes, labels, Reading([times])
        return [], np.arange(len(index)), pd.RangeIndex(len(index)), Reading([])

    @property
    def timed(self) -> bool:
        """Whether the rows have times, readable or not."""
        return bool(self.levels)

    @cached_property
    def _sorted(self) -> tuple[Array, pd.Index] | None:
        """Each label's place in time and the distinct times, if all readings agree on the order."""
        if not self.timed:
            return self._label_codes, self._labels
        orders = [pd.factorize(option, sort=True) for option in self._options]
        agree = orders and np.array_equal(orders[0][0], orders[-1][0])
        return orders[0] if agree else None

    @property
    def has_order(self) -> bool:
        """Whether the order in time is known. It often is where the dates are not."""
        return self._sorted is not None

    @cached_property
    def codes(self) -> Array:
        """Each row's place among the times; -1 if its time is missing."""
        if self._sorted is None:
            raise TimeError(self.problem)
        return np.asarray(np.r_[self._sorted[0], -1][self._label_codes])

    @property
    def times(self) -> pd.Index:
        """The distinct dates, periods or numbers in order; for rows without any, positions."""
        if self._sorted is None or self.problem:
            raise TimeError(self.problem)
        return self._sorted[1].rename(self._labels.name)

    @cached_property
    def labels(self) -> pd.Index:
        """The user's own label for each time."""
        if self._sorted is None:
            raise TimeError(self.problem)
        return self._labels[np.unique(self._sorted[0], return_index=True)[1]]

    @cached_property
    def calendar(self) -> pd.Index | None:
        """The times as dates or periods; None if they are only a count."""
        if isinstance(self.times, pd.DatetimeIndex | pd.PeriodIndex):
            return self.times
        return dates.read_digits(self.times) if self.timed else None

    @property
    def entity_levels(self) -> list[int]:
        """The levels that tell apart the rows of one time."""
        return [k for k in range(self.index.nlevels) if k not in (*self.levels, *self._counters)]

    @property
    def _counters(self) -> list[int]:
        return [
            k for k in self._named if dates.read_numbers(_distinct(self.index, k)[1]) is not None
        ]

    def complete(self) -> "Timeline":
        """Refuse missing times, and names given as times, where each row needs its place."""
        if self._is_time and not self.timed:
            raise TimeError(
                f"Labels such as {self.index[0]!r} are names, so their order in time is unknown. "
                "Convert them with pd.to_datetime, or number them in time order."
            )
        if n_missing := np.count_nonzero(self.codes < 0):
            raise TimeError(f"{n_missing} rows have no date. Drop them, or fill in their dates.")
        return self

    def total(self, values: Array) -> Array:
        """Sum values over the rows of each time."""
        return np.bincount(self.complete().codes, values, len(self.labels))

    @cached_property
    def order(self) -> Array:
        """The rows in time order, and those of one time by entity. Missing times come last."""
        if not self.timed:
            return self.codes
        times = np.where(self.codes < 0, len(self.labels), self.codes)
        for level in self.entity_levels:
            codes, labels = _distinct(self.index, level)
            times = times * (len(labels) + 1) + np.r_[sorted_codes(labels)[0], len(labels)][codes]
        return np.argsort(times, kind="stable")

    @cached_property
    def ranks(self) -> Array:
        """Each row's place in ``order``."""
        return np.argsort(self.order, kind="stable")

    def sequences(self, by: Any = None) -> tuple[Array, Array]:
        """Return an order in which each row follows its predecessor, and who has one.

        The predecessor is the same entity's row of the time before. ``by`` names the
        entity's levels.
        """
        n_rows = len(self.index)
        if n_rows < 2 and by is None:
            return np.arange(n_rows), np.zeros(n_rows, dtype=bool)
        if by is not None:
            levels = by if isinstance(by, list | tuple) else [by]
        else:
            levels = self.entity_levels if self.index.nlevels > 1 else []
            if levels and not self.timed:
                _warn("No level of the queries' index holds dates", "give its level as by=")
        names = [pd.factorize(level_values(self.index, level))[0] for level in levels]
        # Within one time, only the rows' own order is left.
        times = {key for k in self.levels for key in (k, self.index.names[k])}
        codes = np.arange(n_rows) if times & set(levels) else self.codes
        keys = np.array([codes, *names])
        order = np.lexsort(keys)
        steps = np.diff(keys[:, order]) != 0
        same_entity = ~steps[1:].any(axis=0)
        entity = np.r_[0, np.cumsum(~same_entity)][:n_rows]
        usable = same_entity & (codes[order[:-1]] >= 0)
        if (repeated := usable & ~steps[0]).any():
            _warn("Several queries have the same time", "add it to the index, or to W.with_index")
            usable &= ~np.isin(entity[1:], entity[1:][repeated])
        follows = np.zeros(n_rows, dtype=bool)
        follows[order[1:]] = usable
        return order, follows

    def span(self) -> str:
        """Return the first and the last label in time, as text. It never raises."""
        labels = self.labels if self.timed and self.has_order else self.index
        if not self.timed and labels.dtype.kind in "iuf":
            labels = labels.sort_values()
        return f"{label_text(labels[0])} to {label_text(labels[-1])}" if len(labels) else "none"

    def __str__(self) -> str:
        kind = type(self.index).__name__
        if not len(self.index):
            return f"an empty {kind}"
        return f"{'an' if kind[0] == 'I' else 'a'} {kind} from {self.span()}"


def gaps(times: pd.Index) -> Array:
    """Return, for each pair of neighbouring times, whether times are left out between them."""
    dated = isinstance(times, pd.DatetimeIndex | pd.PeriodIndex)
    steps = np.diff(dates.extents(times)[0] / 86_400e6 if dated else np.asarray(times, dtype=float))
    if not len(steps):
        return np.zeros(0, dtype=bool)
    usual = np.quantile(steps, 0.5, method="lower")
    if dated and usual == 1:  # weekends and holidays are no gaps
        return np.asarray(steps > 7)
    n_longer = np.count_nonzero(steps > 1.5 * usual)
    regular = n_longer <= max(len(steps) / 10, 1)
    return np.asarray(steps > (1.5 if regular else 10) * usual)


def _warn(cause: str, remedy: str) -> None:
    warnings.warn(
        f"{cause}, so they have no previous query, and turnover and revisions are missing. If "
        f"the rows belong to several entities, such as firms, name the entity: {remedy}.",
        stacklevel=6,
    )


def _field(name: Any) -> str | None:
    return _TIME_NAMES.get(str(name).strip().lower().replace(" ", "_"))


def _distinct(index: pd.Index, level: int) -> tuple[Array, pd.Index]:
    """Return each row's code (-1 if missing) and the labels that a level uses."""
    if isinstance(index, pd.MultiIndex):
        codes, labels = index.codes[level], index.levels[level]
        used = np.bincount(codes.astype(np.intp) + 1, minlength=len(labels) + 1)[1:] > 0
        return np.r_[np.cumsum(used) - 1, -1][codes], labels[used]
    codes, labels = index.factorize()
    return codes, labels.rename(index.name)


def _read_named(labels: pd.Index) -> Reading | None:
    """Read labels that their name, or the user, declares to be times."""
    if not len(labels):
        return None
    if (numbers := dates.read_numbers(labels)) is not None:
        calendar = dates.read_digits(numbers) if numbers.min() > 9999 else None
        return Reading([numbers if calendar is None else calendar])
    if isinstance(labels, pd.TimedeltaIndex):
        return Reading([pd.Index(labels.total_seconds())])
    if getattr(labels, "ordered", False):
        return Reading([pd.Index(labels.codes)])
    if re.search(r"\d{4}", str(labels[0])):
        return Reading([], dates.unreadable(labels[0], "pandas cannot read them"))
    return None


def _read_unnamed(labels: pd.Index) -> pd.Index | None:
    """Read digits that can hardly be anything but dates. Row numbers may look like years."""
    numbers = None if isinstance(labels, pd.RangeIndex) else dates.read_numbers(labels)
    calendar = None if numbers is None else dates.read_digits(numbers)
    if numbers is None or calendar is None or numbers.min() > 9999:
        return calendar
    return None if pd.api.types.is_numeric_dtype(labels.dtype) else numbers


def _read_fields(index: pd.Index, levels: list[int]) -> tuple[Array, pd.Index, Reading]:
    """Read a time that is spread over levels, such as a year and a month."""
    names = [index.names[k] for k in levels]
    codes, labels = pd.MultiIndex.from_arrays(
        [index.get_level_values(k) for k in levels]
    ).factorize()
    fields: dict[str, Any] = {
        str(_field(name)): dates.read_numbers(labels.get_level_values(k))
        for k, name in enumerate(names)
    }
    try:
        freq = _FIELDS[tuple(sorted(fields))]
        if "quarter" in fields:
            fields["month"] = 3 * fields.pop("quarter")
        days = pd.DatetimeIndex(pd.to_datetime(pd.DataFrame({"day": 1} | fields)))
        return codes, labels, Reading([days.to_period(freq)])
    except (KeyError, TypeError, ValueError):
        problem = (
            f"The time is spread over the levels {names}, which do not make a date. Replace "
            "them with one level of dates, or rename those that are not the time."
        )
        return codes, labels, Reading([], problem)
