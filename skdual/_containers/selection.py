"""The rows that one entry of a dict of groups names: a range, labels, periods or a mask."""

import datetime
import warnings
from collections.abc import Sequence
from numbers import Integral
from typing import Any

import numpy as np
import pandas as pd

from skdual._containers.labels import (
    as_dates,
    dates_of,
    describe,
    label_text,
    locate_dates,
    look_up,
    time_levels,
)
from skdual._typing import Array


class Selector:
    """Matches selections to one index."""

    def __init__(self, index: pd.Index, positional: Sequence[pd.Index]) -> None:
        self.index, self.positional = index, positional
        dates = dates_of(index)
        self.dated = dates is not None
        keys = index.get_level_values(next(iter(time_levels(index)), 0)) if dates is None else dates
        # Matching distinct, sorted labels makes unsorted rows and panels ordinary.
        self.codes, self.labels = pd.factorize(keys, sort=True)

    def rows(self, name: Any, members: Any) -> Array:
        try:
            rows = np.flatnonzero(self._mask(name, members))
        except (KeyError, TypeError, ValueError) as error:
            raise ValueError(
                f"Group {name!r} cannot be matched to the training rows, which have "
                f"{describe(self.index)}: {error}"
            ) from error
        if not len(rows):
            raise ValueError(
                f"Group {name!r} matches no training row. The rows have "
                f"{describe(self.index)}; use labels of that kind, or attach others "
                "with W.with_index(train=...)."
            )
        return rows

    def _mask(self, name: Any, members: Any) -> Array:
        if isinstance(members, tuple | slice):
            return self._expand(self._span(members))
        if not pd.api.types.is_list_like(members):
            members = [members]
        elif isinstance(members, set | frozenset):
            members = list(members)
        values = members if isinstance(members, pd.Index) else pd.Index(members)
        if values.nlevels == 2 and not (self.index.nlevels == 2 and self.index.isin(values).any()):
            return np.asarray(np.any([self._expand(self._span(ends)) for ends in values], axis=0))
        if not self._is_mask(members, values):
            return self._listed(name, values)
        if isinstance(members, pd.Series):
            values = look_up(members, self.index, self.positional)
        if len(values) != len(self.index) or values.isna().any():
            raise ValueError(f"a mask needs True or False for all {len(self.index)} rows.")
        return np.asarray(values, dtype=bool)

    def _is_mask(self, members: Any, values: pd.Index) -> bool:
        if pd.api.types.infer_dtype(values) == "boolean":
            return True
        # Indicators are often stored as 0 and 1. No list of labels repeats those two.
        whole = isinstance(members, pd.Series) or len(values) == len(self.index)
        numeric = values.dtype.kind in "iuf"
        return bool(whole and numeric and len(values) > 2 and values.dropna().isin([0, 1]).all())

    def _expand(self, chosen: Any) -> Array:
        mask = np.zeros(len(self.labels) + 1, dtype=bool)  # the last is for missing labels
        mask[:-1][chosen] = True
        return np.asarray(mask[self.codes])

    def _span(self, span: tuple[Any, ...] | slice) -> Any:
        ends = (span.start, span.stop) if isinstance(span, slice) else span
        if len(ends) != 2 or getattr(span, "step", None) is not None:
            raise ValueError("a range is (start, end); put single labels in a list.")
        given = [end for end in ends if end is not None]
        if self.dated:
            start = self.labels.slice_locs(start=self._date(ends[0], False))[0]
            return slice(start, self.labels.slice_locs(end=self._date(ends[1], True))[1])
        if self.labels.dtype.kind in "iuf":
            if not all(map(pd.api.types.is_number, given)):
                raise TypeError("its ends are not numbers. W.with_index(train=...) adds dates.")
        elif absent := [end for end in given if end not in self.labels]:
            raise ValueError(f"the labels are not dates, and {absent[0]!r} is not among them.")
        return self.labels.slice_indexer(*ends)

    def _date(self, label: Any, is_end: bool) -> Any:
        """Return a label in a form that the date index can look up."""
        if label is None or isinstance(label, str):
            return label
        if isinstance(label, Integral) or type(label) is datetime.date:  # a whole year or day
            return str(label)
        if isinstance(label, pd.Period):
            label = label.end_time.floor("us") if is_end else label.start_time
        stamp = pd.Timestamp(label)
        if isinstance(self.labels, pd.PeriodIndex):
            return stamp.tz_localize(None).to_period(self.labels.freq)
        return stamp if stamp.tz else stamp.tz_localize(self.labels.tz)

    def _listed(self, name: Any, values: pd.Index) -> Array:
        values = values.unique()
        labels = self.index
        if values.nlevels == 1 < labels.nlevels:  # entities, such as symbols, or else times
            others = [k for k in range(labels.nlevels) if k not in time_levels(labels)]
            named = [k for k in others if labels.levels[k].astype(object).isin(values).any()]
            labels = labels.get_level_values([*named, *time_levels(labels), 0][0])
        if values.nlevels == 1 and self.dated and dates_of(labels) is not None:
            chosen, unmatched = self._listed_dates(values)
            mask = self._expand(chosen)
        else:
            mask, unmatched = labels.isin(values), values[~values.isin(labels)]
            if labels.dtype.kind in "iuf" and values.dtype.kind in "iuf":
                unmatched = unmatched[(unmatched > labels.min()) & (unmatched < labels.max())]
        if len(unmatched) and mask.any():
            warnings.warn(
                f"{len(unmatched)} labels of group {name!r} match no training row, such "
                f"as {label_text(unmatched[0])}. The rows have {describe(self.index)}.",
                stacklevel=2,
            )
        return np.asarray(mask)

    def _listed_dates(self, values: pd.Index) -> tuple[Array, Any]:
        """Return the chosen labels, and the values inside their span that match none."""
        dates = None if values.inferred_type == "string" else as_dates(values)
        if dates is None:  # partial dates such as "2008", each of which is a span
            spans = [self._span((value, value)) for value in values]
            chosen = np.zeros(len(self.labels), dtype=bool)
            for span in spans:
                chosen[span] = True
            inside = [0 < s.start == s.stop < len(self.labels) for s in spans]
            return chosen, values[np.array(inside, dtype=bool)]
        if isinstance(self.labels, pd.PeriodIndex) and isinstance(dates, pd.DatetimeIndex):
            dates = dates.tz_localize(None).to_period(self.labels.freq).unique()
        places = locate_dates(dates, self.labels)
        unmatched = dates.delete(np.unique(places[places >= 0]))
        starts, span = _instants(unmatched), _instants(self.labels[[0, -1]])
        return places >= 0, unmatched[(starts > span[0]) & (starts < span[1])]


def _instants(dates: pd.Index) -> pd.DatetimeIndex:
    return dates.to_timestamp() if isinstance(dates, pd.PeriodIndex) else dates.tz_localize(None)
