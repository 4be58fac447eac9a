"""The rows that a range, some labels or a mask names."""

import warnings
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd

from skdual._containers import dates
from skdual._containers.axis import Axis
from skdual._containers.dates import TimeError
from skdual._containers.labels import label_text, sorted_codes
from skdual._containers.timeline import gaps
from skdual._typing import Array

_FOREVER = np.iinfo(np.int64).max


class OutsideError(ValueError):
    """An episode lies wholly before or after the rows."""


class Selector:
    """Matches selections to the rows of one axis."""

    def __init__(self, axis: Axis) -> None:
        self.axis, self.index, self.timeline = axis, axis.index, axis.timeline

    def episode(self, name: Any, members: Any) -> Array:
        """Return the rows of one entry of a dict of groups. Inside their span it may be empty."""
        try:
            return np.flatnonzero(self._mask(name, members))
        except (KeyError, TypeError, ValueError) as error:
            kind = type(error) if isinstance(error, OutsideError | TimeError) else ValueError
            raise kind(
                f"Group {name!r} cannot be matched to the training rows, which have "
                f"{self.timeline}. {error}"
            ) from None

    def loc(self, key: Any) -> Array:
        """Return the rows that pandas' ``loc`` would, were they sorted and their dates parsed."""
        timeline, positions = self.timeline, pd.Series(np.arange(len(self.index)), self.index)
        ends = [key.start, key.stop] if isinstance(key, slice) else [key]
        if timeline.levels == [0] and all(map(pd.api.types.is_scalar, ends)):
            if isinstance(key, slice):
                if ends == [None, None]:
                    return np.arange(len(self.index))[key]
                places = self._places(ends)
                if places.start > places.stop:  # as pandas has it for rows that are newest first
                    places = self._places(ends[::-1])
                return np.flatnonzero(self._expand(places))[:: key.step]
            if not self._are_own_text(ends):
                if not len(rows := np.flatnonzero(self._expand(self._places(ends * 2)))):
                    raise KeyError(f"{key!r} is not among the queries, which have {timeline}.")
                return rows
        if isinstance(key, list) and isinstance(self.index, pd.DatetimeIndex | pd.PeriodIndex):
            key = self._settled(key)
        return np.atleast_1d(positions.loc[key])

    def _are_own_text(self, values: list[Any]) -> bool:
        own = self.index.get_level_values(next(iter(self.timeline.levels), 0))
        is_text = getattr(own, "categories", own).inferred_type == "string"
        return is_text and all(isinstance(value, str) and value in own for value in values)

    def _places(self, ends: list[Any]) -> slice:
        """Return the times between two ends. The rows' own labels need no reading."""
        if self.timeline.problem and self._are_own_text([end for end in ends if end is not None]):
            first, last = (
                None if end is None else self.timeline.labels.get_loc(end) for end in ends
            )
            return slice(first or 0, len(self.timeline.labels) if last is None else last + 1)
        return slice(*(int(place[0]) for place in self._between([ends[0]], [ends[1]])))

    def _mask(self, name: Any, members: Any) -> Array:
        if isinstance(members, tuple | slice):
            return self._ranges([members])
        if not pd.api.types.is_list_like(members):
            members = [members]
        elif not hasattr(members, "shape"):
            members = list(members)
        values = (
            pd.Index(members, tupleize_cols=False) if not isinstance(members, pd.Index) else members
        )
        if self._is_mask(members, values):
            mask = pd.Index(self.axis.match(members, "The mask", shared=True))
            if mask.hasnans:
                raise ValueError(f"A mask needs True or False for all {len(self.index)} rows.")
            return np.asarray(mask, dtype=bool)
        if values.dtype != object:
            return self._listed(name, values)
        is_pair = np.array([isinstance(value, tuple | slice) for value in values], dtype=bool)
        pairs, singles = values[is_pair].tolist(), values[~is_pair].tolist()
        if not pairs:
            return self._listed(name, pd.Index(singles))
        whole = self.index.nlevels > 1 and all(np.size(p) == self.index.nlevels for p in pairs)
        if not (whole and (mask := self.index.isin(pairs)).any()):
            mask = self._ranges(pairs)
        elif unmatched := [pair for pair in pairs if pair not in self.index]:
            self._warn(name, unmatched)
        return np.asarray(mask | self._listed(name, pd.Index(singles)) if singles else mask)

    def _is_mask(self, members: Any, values: pd.Index) -> bool:
        if pd.api.types.infer_dtype(values) == "boolean":
            return True
        # Indicators are often stored as 0 and 1. No list of labels repeats those two.
        whole = isinstance(members, pd.Series) or len(values) == len(self.index)
        numeric = values.dtype.kind in "iuf"
        return bool(whole and numeric and len(values) > 2 and values.dropna().isin([0, 1]).all())

    @cached_property
    def _keys(self) -> tuple[Array, pd.Index]:
        """Each row's place among the distinct, sorted labels that ranges refer to."""
        if self.timeline.timed:
            return self.timeline.codes, self.timeline.labels
        return sorted_codes(self.index.get_level_values(0))

    def _expand(self, *places: slice) -> Array:
        codes, labels = self._keys
        chosen = np.zeros(len(labels) + 1, dtype=bool)  # the last is for missing labels
        for each in places:
            chosen[each] = True
        return np.asarray(chosen[codes])

    def _ranges(self, ranges: list[Any]) -> Array:
        pairs = [(r.start, r.stop) if isinstance(r, slice) and not r.step else r for r in ranges]
        if not all(isinstance(pair, tuple) and len(pair) == 2 for pair in pairs):
            raise ValueError("A range is (start, end); put single labels in a list.")
        starts, ends = map(list, zip(*pairs, strict=True))
        first, stop = self._between(starts, ends)
        if (first > stop).any():
            raise ValueError("Its start comes after its end. Put the earlier one first.")
        if ((stop == 0) | (first == len(self._keys[1]))).all():
            raise OutsideError("It lies outside them, and matches no training row.")
        return self._expand(*map(slice, first, stop))

    def _between(self, starts: Any, ends: Any) -> tuple[Array, Array]:
        """Return, for each start and inclusive end, where its labels begin and where they stop."""
        timeline, given = self.timeline, [end for end in (*starts, *ends) if end is not None]
        times = timeline.times if timeline.timed else self._keys[1]
        numbers = dates.read_numbers(timeline.labels) if timeline.timed else None
        if timeline.timed and timeline.calendar is not None:
            # The rows' own kind of number is compared as a number, be it a date or not.
            if numbers is None or not all(_same_digits(end, numbers[0]) for end in given):
                settled = self._settled([*starts, *ends])
                return self._in_calendar(settled[: len(starts)], settled[len(starts) :])
            times = numbers
        elif timeline.timed and numbers is None:  # durations, or ordered categories
            times = timeline.labels
        if times.dtype.kind in "iuf":
            starts, ends = ([_number(end, times) for end in side] for side in (starts, ends))
        elif times.dtype.kind != "m" and not getattr(times, "ordered", False):
            raise ValueError(
                "The labels are names, not dates, so they have no order to make a range of. List "
                "them, or attach dates with W.with_index(train=...)."
            )
        places = [times.slice_locs(*pair) for pair in zip(starts, ends, strict=True)]
        return np.array(places).T[0], np.array(places).T[1]

    def _in_calendar(self, starts: Any, ends: Any) -> tuple[Array, Array]:
        calendar = self.timeline.calendar
        assert calendar is not None
        zone = getattr(calendar, "tz", None)

        def instants(labels: Any, side: int) -> Array:
            if isinstance(labels, pd.DatetimeIndex | pd.PeriodIndex):
                return dates.extents(labels, zone)[side]
            found = np.full(len(labels), _FOREVER if side else -_FOREVER)
            kinds: dict[Any, dict[int, Any]] = {}
            for place, label in enumerate(labels):
                if label is not None:
                    time = dates.as_time(label)
                    kind = time.freqstr if isinstance(time, pd.Period) else time.tz
                    kinds.setdefault(str(kind), {})[place] = time
            for alike in kinds.values():
                found[list(alike)] = instants(pd.Index(list(alike.values())), side)
            return found

        first, last = dates.extents(calendar, zone)
        return (
            np.searchsorted(last, instants(starts, 0)),
            np.searchsorted(first, instants(ends, 1), "right"),
        )

    def _settled(self, labels: list[Any]) -> list[Any]:
        """Return labels with any such as 12/1/2007 written year first, all read the same way."""
        texts = [x for x in labels if isinstance(x, str) and dates.DAY_AND_MONTH.match(x)]
        if not texts:
            return labels
        options = dates.read_dates(pd.Index(texts)).options
        if len(options) > 1 and self.timeline.dayfirst is not None:
            options = [options[self.timeline.dayfirst]]
        elif len(options) > 1 and self._is_monthly_at_most():
            options = [option for option in options if (option.day == 1).all()]
        if len(options) != 1:
            raise TimeError(
                f"Dates such as {texts[0]!r} can be read with the month first or the day first. "
                "Write the year first, as in '2008-09-15', or convert them with pd.to_datetime."
            )
        written = {
            text: str(stamp if ":" in text else stamp.date())
            for text, stamp in zip(texts, options[0], strict=True)
        }
        return [written.get(x, x) if isinstance(x, str) else x for x in labels]

    def _is_monthly_at_most(self) -> bool:
        calendar = self.timeline.calendar
        return calendar is not None and (12 * calendar.year + calendar.month).is_unique

    def _listed(self, name: Any, values: pd.Index) -> Array:
        """Return the rows with these labels, in whichever one level they are found."""
        values, timeline, index = values.unique(), self.timeline, self.index
        levels = timeline.entity_levels if timeline.timed else range(index.nlevels)
        named = [k for k in levels if _isin(index.unique(k), values).any()]
        if timeline.timed and not named:
            return self._listed_times(name, values)
        if not named:
            raise ValueError(
                "It matches no training row. Use labels of that kind, or attach others with "
                "W.with_index(train=...)."
            )
        if len(named) > 1 or (timeline.timed and self._match_times(values)):
            other = f"level {index.names[named[1]]!r}" if len(named) > 1 else "the times"
            raise ValueError(
                f"Its labels match both level {index.names[named[0]]!r} and {other}. Give times "
                f"as (start, end), and entities as a mask: X.index.isin([...], level={named[0]})."
            )
        labels = index.get_level_values(named[0])
        unmatched = values[~_isin(values, labels.unique())]
        if labels.dtype.kind in "iuf" and values.dtype.kind in "iuf":
            unmatched = unmatched[(unmatched > labels.min()) & (unmatched < labels.max())]
        self._warn(name, unmatched)
        return _isin(labels, values)

    def _locate_times(self, values: pd.Index) -> tuple[Array, Array]:
        if self.timeline.problem and self._are_own_text(values.tolist()):
            places = self.timeline.labels.get_indexer(values)
            return places, places + 1
        if (
            isinstance(values, pd.DatetimeIndex | pd.PeriodIndex)
            and self.timeline.calendar is not None
        ):
            return self._in_calendar(values, values)
        return self._between(values, values)

    def _match_times(self, values: pd.Index) -> bool:
        try:
            first, stop = self._locate_times(values)
        except (KeyError, TypeError, ValueError):  # they are not times at all
            return False
        return bool((stop > first).any())

    def _listed_times(self, name: Any, values: pd.Index) -> Array:
        if not self.timeline.has_order and self._are_own_text(values.tolist()):
            return _isin(self.index.get_level_values(self.timeline.levels[0]), values)
        first, stop = self._locate_times(values)
        inside = (first == stop) & (first > 0) & (first < len(self._keys[1]))
        stray = inside.copy()
        if inside.any():  # in a gap of the sample there is nothing that they could have meant
            stray[inside] = ~gaps(self.timeline.times)[first[inside] - 1]
        if (stop > first).any():
            self._warn(name, values[stray])
        elif stray.any():
            raise ValueError(
                f"It matches no training row: {label_text(values[stray][0])} falls between two. "
                "Use the rows' own dates, or periods such as '2008-09'."
            )
        elif not inside.any():
            raise OutsideError("It lies outside them, and matches no training row.")
        return self._expand(*map(slice, first, stop))

    def _warn(self, name: Any, unmatched: Any) -> None:
        if len(unmatched):
            warnings.warn(
                f"{len(unmatched)} labels of group {name!r} match no training row, such "
                f"as {label_text(unmatched[0])}. The rows have {self.timeline}.",
                stacklevel=3,
            )


def _isin(labels: pd.Index, values: pd.Index) -> Array:
    """Compare labels as they are. pandas would parse text to compare it with dates."""
    if labels.dtype == values.dtype:
        return np.asarray(labels.isin(values))
    return np.asarray(labels.astype(object).isin(values.astype(object)))


def _same_digits(end: Any, number: Any) -> bool:
    return pd.api.types.is_number(end) and len(f"{end:.0f}") == len(f"{number:.0f}")


def _number(end: Any, labels: pd.Index) -> Any:
    """Return an end of a range of numbers."""
    if end is None:
        return None
    if not pd.api.types.is_number(end):
        raise TypeError("Its ends are not numbers. W.with_index(train=...) adds dates.")
    leading = pd.Index([str(labels[0])[:4], str(labels[-1])[:4], str(end)])
    years = dates.read_numbers(leading) if _same_digits(labels[0], labels[-1]) else None
    if labels[0] > 9999 and years is not None and dates.read_digits(years) is not None:
        raise ValueError(
            f"{end} looks like a year, and the labels are longer numbers that do not read as "
            "dates. Write the ends as the labels are written, or attach dates with with_index."
        )
    return end
