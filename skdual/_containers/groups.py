"""Episodes: named groups of training rows, from every form that users give."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from numbers import Integral
from typing import Any

import numpy as np
import pandas as pd
from scipy import sparse

from skdual._containers.labels import (
    dates_of,
    describe,
    label_text,
    level_values,
    look_up,
)
from skdual._containers.selection import Selector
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
        selector = Selector(index, positional)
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
