"""Episodes: named groups of training rows, from every form that users give."""

import warnings
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from numbers import Integral
from typing import Any

import numpy as np
import pandas as pd
from scipy import sparse

from skdual._containers.labels import (
    as_dates,
    dates_of,
    describe,
    label_text,
    level_values,
    locate_dates,
    look_up,
)
from skdual._typing import Array, Matrix

_RESERVED = ("other", "base")


@dataclass(frozen=True)
class Groups:
    """Group names, and a sparse 0/1 matrix of training rows by groups."""

    names: pd.Index
    members: Matrix

    def require_disjoint(self) -> "Groups":
        """Refuse groups that share rows, where the parts must sum to a whole."""
        shared = np.flatnonzero(np.diff(self.members.indptr) > 1)
        if len(shared):
            names = self.names[self.members[shared[:1]].indices].tolist()
            raise ValueError(
                f"The groups {names} overlap, so their contributions would be counted "
                "twice. Give each row one group, or use GroupWeights, which reports "
                "overlapping groups whole."
            )
        return self


def resolve_groups(groups: Any, index: pd.Index, positional: Sequence[pd.Index] = ()) -> Groups:
    """Match ``groups`` to the training rows. Rows in no group form "other"."""
    if isinstance(groups, Groups):
        return groups
    if isinstance(groups, Mapping):
        names = list(groups)
        selector = _Selector(index, positional)
        chosen = [selector.rows(name, members) for name, members in groups.items()]
        rows = np.concatenate([np.empty(0, dtype=int), *chosen])
        codes = np.repeat(np.arange(len(names)), [len(part) for part in chosen])
    else:
        codes, labels = partition(groups, index, positional)
        names = labels.tolist()
        rows = np.flatnonzero(codes >= 0)
        codes = codes[rows]
    if reserved := [name for name in names if isinstance(name, str) and name in _RESERVED]:
        raise ValueError(f"The group name {reserved[0]!r} is reserved. Choose another.")
    rest = np.flatnonzero(np.bincount(rows, minlength=len(index)) == 0)
    if len(rest):
        rows, codes = np.r_[rows, rest], np.r_[codes, np.full(len(rest), len(names))]
        names.append("other")
    members = sparse.csr_array((np.ones(len(rows)), (rows, codes)), (len(index), len(names)))
    return Groups(name_index(names), members)


def name_index(names: list[Any]) -> pd.Index:
    """Return names as an index of one type, so that a table of them can be stored."""
    index = pd.Index(names, tupleize_cols=False)
    return pd.Index(map(label_text, names)) if index.dtype == object else index


def partition(
    by: Any, index: pd.Index, positional: Sequence[pd.Index] = ()
) -> tuple[Array, pd.Index]:
    """Return each row's group number (-1 for none) and the sorted group labels."""
    if isinstance(by, pd.Grouper):
        return _partition_by_grouper(by, index)
    if isinstance(by, pd.Series):
        labels = look_up(by, index, positional)
    elif isinstance(by, str | Integral):
        labels = level_values(index, by)
    elif np.shape(by) == (len(index),):
        labels = pd.Index(by)
    else:
        raise ValueError(
            "Expected a dict of groups, a Series of labels, an index level's name, a "
            f"pd.Grouper or one label for each of the {len(index)} rows; got "
            f"{type(by).__name__} of shape {np.shape(by)}."
        )
    codes, names = pd.factorize(labels, sort=True)
    return codes, pd.Index(names)


def _partition_by_grouper(grouper: pd.Grouper, index: pd.Index) -> tuple[Array, pd.Index]:
    level = grouper.level if grouper.key is None else grouper.key
    if grouper.freq is None:
        return partition(level or 0, index)
    dates = dates_of(index if level is None else level_values(index, level))
    if dates is None:
        raise ValueError(
            f"Grouping by frequency needs dates, but the rows have {describe(index)}. "
            "Attach dates with W.with_index(train=...)."
        )
    codes, distinct = pd.factorize(dates, sort=True)
    stamps = distinct.to_timestamp() if isinstance(distinct, pd.PeriodIndex) else distinct
    options = {name: getattr(grouper, name) for name in ("closed", "label", "origin", "offset")}
    sizes = pd.Series(0, stamps).resample(grouper.freq, **options).size()
    sizes = sizes[sizes > 0]
    bins = np.repeat(np.arange(len(sizes)), sizes)
    return np.where(codes < 0, -1, bins[codes]), sizes.index


class _Selector:
    """Finds the rows that one entry of a dict of groups names."""

    def __init__(self, index: pd.Index, positional: Sequence[pd.Index]) -> None:
        self.index, self.positional = index, positional
        dates = dates_of(index)
        self.dated = dates is not None
        # Matching distinct, sorted labels makes unsorted rows and panels ordinary.
        self.codes, self.labels = pd.factorize(index if dates is None else dates, sort=True)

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
        values = pd.Index(members)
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
            return self.labels.slice_indexer(self._date(ends[0], False), self._date(ends[1], True))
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
        if isinstance(label, Integral):  # a year
            return str(label)
        if isinstance(label, pd.Period):
            label = label.end_time.floor("us") if is_end else label.start_time
        stamp = pd.Timestamp(label)
        if isinstance(self.labels, pd.PeriodIndex):
            return stamp.tz_localize(None).to_period(self.labels.freq)
        return stamp if stamp.tz else stamp.tz_localize(self.labels.tz)

    def _listed(self, name: Any, values: pd.Index) -> Array:
        values = values.unique()
        if self.dated and values.nlevels == 1:
            chosen, unmatched = self._listed_dates(values)
            mask = self._expand(chosen)
        else:
            mask, unmatched = self.index.isin(values), values[~values.isin(self.index)]
            if self.index.dtype.kind in "iuf" and values.dtype.kind in "iuf":
                unmatched = unmatched[(unmatched > self.labels[0]) & (unmatched < self.labels[-1])]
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
