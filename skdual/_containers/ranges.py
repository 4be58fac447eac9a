"""Where ranges of labels begin and end among the rows' times."""

from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd

from skdual._containers import dates
from skdual._containers.dates import TimeError
from skdual._containers.labels import sorted_codes
from skdual._containers.timeline import Timeline
from skdual._typing import Array

_FOREVER = np.iinfo(np.int64).max


class ReversedError(ValueError):
    """A range starts after it ends."""


class Ranges:
    """Finds ranges among the distinct times of some rows, or else among their first level."""

    def __init__(self, timeline: Timeline) -> None:
        self.timeline = timeline

    @cached_property
    def keys(self) -> tuple[Array, pd.Index]:
        """Each row's place among the distinct, sorted labels, and those labels."""
        if self.timeline.timed:
            return self.timeline.codes, self.timeline.labels
        return sorted_codes(self.timeline.index.get_level_values(0))

    def mask(self, first: Any, stop: Any) -> Array:
        """Return which rows lie from any ``first`` place up to its ``stop``."""
        codes, labels = self.keys
        chosen = np.zeros(len(labels) + 1, dtype=bool)  # the last is for missing labels
        for places in map(slice, first, stop):
            chosen[places] = True
        return np.asarray(chosen[codes])

    def between(self, starts: Any, ends: Any) -> tuple[Array, Array]:
        """Return, for each start and inclusive end, where its labels begin and where they stop.

        A missing start or end leaves that side open.
        """
        timeline, labels = self.timeline, self.keys[1].get_level_values(0)
        is_dated = timeline.timed and timeline.calendar is not None
        if is_dated and isinstance(starts, pd.DatetimeIndex | pd.PeriodIndex):
            return self._in_calendar(starts, ends)
        starts, ends = ([None if pd.isna(x) else x for x in side] for side in (starts, ends))
        numbers = dates.read_numbers(labels) if timeline.timed else None
        given = [end for end in (*starts, *ends) if end is not None]
        # The rows' own kind of number is compared as a number, be it a date or not.
        if is_dated and (numbers is None or not all(_is_like(end, numbers[0]) for end in given)):
            settled = self.settled([*starts, *ends])
            return self._in_calendar(settled[: len(starts)], settled[len(starts) :])
        labels = labels if numbers is None else numbers
        if labels.dtype.kind in "iuf":
            starts, ends = ([_number(end, labels) for end in side] for side in (starts, ends))
            _require_forward(*(np.array(side, dtype=float) for side in (starts, ends)))
        elif labels.dtype.kind != "m" and not getattr(labels, "ordered", False):
            raise ValueError(
                "The labels are names, not dates, so they have no order to make a range of. List "
                "them, or attach dates with W.with_index(train=...)."
            )
        first, stop = np.array(
            [labels.slice_locs(*pair) for pair in zip(starts, ends, strict=True)]
        ).T
        _require_forward(first, stop)
        return first, stop

    def _in_calendar(self, starts: Any, ends: Any) -> tuple[Array, Array]:
        calendar = self.timeline.calendar
        assert calendar is not None
        zone = getattr(calendar, "tz", None)
        freq = calendar.freqstr if isinstance(calendar, pd.PeriodIndex) else ""

        def instants(labels: Any, side: int) -> Array:
            if isinstance(labels, pd.DatetimeIndex | pd.PeriodIndex):
                return dates.extents(labels, zone)[side]
            found = np.full(len(labels), _FOREVER if side else -_FOREVER)
            kinds: dict[str, dict[int, Any]] = {}
            for place, label in enumerate(labels):
                if label is not None:
                    time = dates.as_time(label, freq)
                    kind = time.freqstr if isinstance(time, pd.Period) else time.tz
                    kinds.setdefault(str(kind), {})[place] = time
            for alike in kinds.values():
                found[list(alike)] = instants(pd.Index(list(alike.values())), side)
            return found

        earliest, latest = instants(starts, 0), instants(ends, 1)
        _require_forward(earliest, latest)
        first, last = dates.extents(calendar, zone)
        return np.searchsorted(last, earliest), np.searchsorted(first, latest, "right")

    def settled(self, labels: list[Any]) -> list[Any]:
        """Return labels with any such as 12/1/2007 written year first, all read the same way."""
        texts = [x for x in labels if isinstance(x, str) and dates.DAY_AND_MONTH.match(x)]
        if not texts:
            return labels
        texts = list(dict.fromkeys(texts))
        options = dates.read_dates(pd.Index(texts)).options
        if len(options) > 1 and self.timeline.dayfirst is not None:
            options = [options[self.timeline.dayfirst]]
        elif len(options) > 1 and self._is_monthly_at_most():
            options = [option for option in options if (option.day == 1).all()]
        if len(options) != 1 or not isinstance(options[0], pd.DatetimeIndex):
            raise TimeError(
                f"Dates such as {texts[0]!r} can be read with the month first or the day first. "
                "Write the year first, as in '2008-09-15', or convert them with pd.to_datetime."
            )
        written = {
            text: stamp if ":" in text else stamp.date()
            for text, stamp in zip(texts, options[0], strict=True)
        }
        return [written.get(x, x) if isinstance(x, str) else x for x in labels]

    def _is_monthly_at_most(self) -> bool:
        calendar = self.timeline.calendar
        return calendar is not None and (12 * calendar.year + calendar.month).is_unique


def _require_forward(starts: Array, ends: Array) -> None:
    if (starts > ends).any():
        raise ReversedError("Its start comes after its end. Put the earlier one first.")


def _is_like(end: Any, label: Any) -> bool:
    """Say whether an end is a number of a label's kind: any for a year, else as long."""
    if not pd.api.types.is_number(end):
        return False
    return bool(label <= 9999 or not np.isfinite(end) or len(f"{end:.0f}") == len(f"{label:.0f}"))


def _number(end: Any, labels: pd.Index) -> Any:
    """Return an end of a range of numbers."""
    if end is None:
        return None
    if not pd.api.types.is_number(end):
        raise TypeError("Its ends are not numbers. W.with_index(train=...) adds dates.")
    leading = pd.Index([str(labels[0])[:4], str(labels[-1])[:4], str(end)])
    are_long = labels[0] > 9999 and _is_like(labels[-1], labels[0])
    if are_long and dates.read_digits(dates.read_numbers(leading)) is not None:
        raise ValueError(
            f"{end} looks like a year, and the labels are longer numbers that do not read as "
            "dates. Write the ends as the labels are written, or attach dates with with_index."
        )
    return end
