"""Episodes: named groups of training rows, from every form that users give."""

from collections.abc import Mapping
from dataclasses import dataclass
from numbers import Integral
from typing import Any

import numpy as np
import pandas as pd
from scipy import sparse

from skdual._containers.axis import Axis
from skdual._containers.labels import label_text, level_values, sorted_codes
from skdual._containers.selection import Selector
from skdual._containers.timeline import Timeline
from skdual._inputs import row_labels
from skdual._typing import Array, Matrix

_RESERVED = ("other", "base")


@dataclass(frozen=True)
class Groups:
    """Group names, and a sparse 0/1 matrix of training rows by groups."""

    names: pd.Index
    members: Matrix
    #: Whether the last is "other", which holds the rows that the user put in none.
    has_rest: bool = False

    @property
    def overlap(self) -> bool:
        """Whether any row is in several groups."""
        return bool((np.diff(self.members.indptr) > 1).any())

    def require_disjoint(self) -> "Groups":
        """Refuse groups that share rows, where the parts must sum to a whole."""
        if self.overlap:
            shared = np.flatnonzero(np.diff(self.members.indptr) > 1)
            names = self.names[self.members[shared[:1]].indices].tolist()
            raise ValueError(
                f"The groups {names} overlap, so their contributions would be counted "
                "twice. Give each row one group, or use GroupWeights, which reports "
                "overlapping groups whole."
            )
        return self


def resolve_groups(groups: Any, axis: Axis) -> Groups:
    """Match ``groups`` to the training rows. Rows in no group form "other"."""
    if isinstance(groups, Groups):
        return groups
    if isinstance(groups, Mapping):
        names = list(groups)
        selector = Selector(axis)
        chosen = [selector.episode(name, members) for name, members in groups.items()]
        rows = np.concatenate([np.empty(0, dtype=int), *chosen])
        codes = np.repeat(np.arange(len(names)), [len(part) for part in chosen])
    else:
        codes, labels = partition(label_each(groups, axis))
        names = labels.tolist()
        rows = np.flatnonzero(codes >= 0)
        codes = codes[rows]
    if reserved := [name for name in names if isinstance(name, str) and name in _RESERVED]:
        raise ValueError(f"The group name {reserved[0]!r} is reserved. Choose another.")
    n_rows = len(axis.index)
    rest = np.flatnonzero(np.bincount(rows, minlength=n_rows) == 0)
    if len(rest):
        rows, codes = np.r_[rows, rest], np.r_[codes, np.full(len(rest), len(names))]
        names.append("other")
    members = sparse.csr_array((np.ones(len(rows)), (rows, codes)), (n_rows, len(names)))
    return Groups(name_index(names), members, bool(len(rest)))


def name_index(names: list[Any]) -> pd.Index:
    """Return names as an index of one type, so that a table of them can be stored."""
    index = pd.Index(names, tupleize_cols=False)
    return pd.Index(map(label_text, names)) if index.dtype == object else index


def partition(labels: pd.Index) -> tuple[Array, pd.Index]:
    """Return each row's group number (-1 for none) and the groups: in time order, or sorted."""
    timeline = Timeline(labels)
    if timeline.timed and timeline.has_order:
        return timeline.codes, timeline.labels
    return sorted_codes(labels)


def label_each(by: Any, axis: Axis) -> pd.Index:
    """Return the label that an index level, a ``pd.Grouper`` or the user's values give each row."""
    if isinstance(by, pd.Grouper):
        return _label_by_grouper(by, axis)
    if isinstance(by, str | Integral):
        return level_values(axis.index, by)
    if not (isinstance(by, list | tuple | range) or len(getattr(by, "shape", ())) == 1):
        raise ValueError(
            "Expected a dict of groups, a Series of labels, an index level's name, a "
            f"pd.Grouper or one label for each of the {len(axis.index)} rows; got "
            f"{type(by).__name__}."
        )
    if row_labels(by) is None and not isinstance(by, pd.Index):
        by = pd.Index(by if isinstance(by, np.ndarray) else list(by), tupleize_cols=False)
    levels = (axis.index.get_level_values(k) for k in range(axis.index.nlevels))
    if isinstance(by, pd.Index) and any(by.dtype == own.dtype and by.equals(own) for own in levels):
        return by  # taken from the rows themselves, so in their order
    return pd.Index(axis.match(by, "The grouping", shared=True), tupleize_cols=False)


def _label_by_grouper(grouper: pd.Grouper, axis: Axis) -> pd.Index:
    level = grouper.level if grouper.key is None else grouper.key
    if grouper.freq is None:
        return level_values(axis.index, level or 0)
    timeline = axis.timeline if level is None else Timeline(level_values(axis.index, level))
    if (calendar := timeline.calendar) is None:
        raise ValueError(
            f"Grouping by frequency needs dates, but the rows have {timeline}. "
            "Attach dates with W.with_index(train=...)."
        )
    stamps = calendar.to_timestamp() if isinstance(calendar, pd.PeriodIndex) else calendar
    options = {name: getattr(grouper, name) for name in ("closed", "label", "origin", "offset")}
    sizes = pd.Series(0, stamps.rename(None)).resample(grouper.freq, **options).size()
    return sizes.index.repeat(sizes).take(timeline.codes, fill_value=pd.NaT)
