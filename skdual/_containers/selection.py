"""The rows that a range, some labels or a mask names."""

import warnings
from typing import Any

import numpy as np
import pandas as pd

from skdual._containers.axis import Axis
from skdual._containers.dates import TimeError
from skdual._containers.labels import label_text
from skdual._containers.ranges import Ranges, ReversedError
from skdual._containers.timeline import gaps
from skdual._typing import Array


class OutsideError(ValueError):
    """An episode lies wholly before or after the rows."""


class Selector:
    """Matches selections to the rows of one axis."""

    def __init__(self, axis: Axis) -> None:
        self.axis, self.index, self.timeline = axis, axis.index, axis.timeline
        self.ranges = Ranges(self.timeline)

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
                return np.flatnonzero(self._slice(*ends))[:: key.step]
            if not self._are_own_text(ends):
                if not len(rows := np.flatnonzero(self._slice(key, key))):
                    raise KeyError(f"{key!r} is not among the queries, which have {timeline}.")
                return rows
        if isinstance(key, list) and isinstance(self.index, pd.DatetimeIndex | pd.PeriodIndex):
            settled = self.ranges.settled(key)
            key = [new if new is old else str(new) for old, new in zip(key, settled, strict=True)]
        return np.atleast_1d(positions.loc[key])

    def _slice(self, start: Any, end: Any) -> Array:
        timeline, given = self.timeline, [label for label in (start, end) if label is not None]
        if not given:
            return np.ones(len(self.index), dtype=bool)
        if timeline.problem and self._are_own_text(given):  # these need no reading
            first = 0 if start is None else timeline.labels.get_loc(start)
            last = len(timeline.labels) - 1 if end is None else timeline.labels.get_loc(end)
            return self.ranges.mask([first], [last + 1])
        try:
            return self.ranges.mask(*self.ranges.between([start], [end]))
        except ReversedError:  # which pandas takes for rows that are newest first
            newest_first = (np.diff(timeline.codes) <= 0).all()
            return np.asarray(self._slice(end, start) & newest_first)

    def _are_own_text(self, values: list[Any]) -> bool:
        own = self.index.get_level_values(next(iter(self.timeline.levels), 0))
        is_text = getattr(own, "categories", own).inferred_type == "string"
        return is_text and all(isinstance(value, str) and value in own for value in values)

    def _mask(self, name: Any, members: Any) -> Array:
        if isinstance(members, tuple | slice):
            return self._ranges([members])
        if not pd.api.types.is_list_like(members):
            members = [members]
        elif not hasattr(members, "shape"):
            members = np.asarray(members) if hasattr(members, "__array__") else list(members)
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

    def _ranges(self, ranges: list[Any]) -> Array:
        pairs = [(r.start, r.stop) if isinstance(r, slice) and not r.step else r for r in ranges]
        if not all(isinstance(pair, tuple) and len(pair) == 2 for pair in pairs):
            raise ValueError("A range is (start, end); put single labels in a list.")
        starts, ends = map(list, zip(*pairs, strict=True))
        first, stop = self.ranges.between(starts, ends)
        if ((stop == 0) | (first == len(self.ranges.keys[1]))).all():
            undated = self.index.nlevels > 1 and not self.timeline.timed
            hint = " No level is known to hold the time: name it 'year' or 'date'." * undated
            raise OutsideError(f"It lies outside them, and matches no training row.{hint}")
        return self.ranges.mask(first, stop)

    def _listed(self, name: Any, values: pd.Index) -> Array:
        """Return the rows with these labels, in whichever one level they are found."""
        values, timeline, index = values.dropna().unique(), self.timeline, self.index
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
        return self.ranges.between(values, values)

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
        inside = (first == stop) & (first > 0) & (first < len(self.ranges.keys[1]))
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
        return self.ranges.mask(first, stop)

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
