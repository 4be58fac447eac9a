"""The rows of a result, and the one rule that matches a user's values to them."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd

from skdual._containers.dates import extents
from skdual._containers.labels import as_index
from skdual._containers.timeline import Timeline
from skdual._inputs import as_rows, count_rows, row_labels, take_rows
from skdual._typing import Array
from skdual.exceptions import ReconstructionError


@dataclass(frozen=True)
class Origin:
    """Where some rows stand in the data that the user gave.

    Attributes
    ----------
    size : the number of rows in those data
    indexes : their labels, such as those of X and of y
    former : labels that they had before they were given others
    labelled : False if the rows' index is only their positions
    rows : the rows' positions in those data; None for all, in order
    by_fold : whether a splitter has put them in another order
    """

    size: int
    indexes: tuple[pd.Index, ...] = ()
    labelled: bool = True
    former: tuple[pd.Index, ...] = ()
    rows: Array | None = None
    by_fold: bool = False

    @property
    def known_as(self) -> tuple[pd.Index, ...]:
        """The indexes that list the user's data in order."""
        return self.indexes if self.labelled else (pd.RangeIndex(self.size),)

    def find_timeline(self) -> Timeline | None:
        """Return the times of the first index that has any, be it that of X or of y."""
        return next((each for each in map(Timeline, self.indexes) if each.timed), None)


class Axis:
    """The queries or the training rows of a result: their labels, times and origin."""

    def __init__(self, index: pd.Index, origin: Origin | None = None) -> None:
        self.index = index
        self.origin = origin or Origin(len(index), (index,))

    @classmethod
    def of(cls, *data: Any) -> "Axis":
        """Return the rows of X, and of any y beside it."""
        indexes = tuple(index for index in map(row_labels, data) if index is not None)
        size = count_rows(as_rows(data[0]))
        origin = Origin(size, indexes, bool(indexes))
        return cls(indexes[0] if indexes else pd.RangeIndex(size), origin)

    def take(self, rows: Array, *, by_fold: bool = False) -> "Axis":
        """Keep the rows at these positions. With ``by_fold``, a splitter chose them."""
        origin = self.origin
        places = rows if origin.rows is None else origin.rows[rows]
        by_fold = (by_fold or origin.by_fold) and bool((np.diff(places) < 0).any())
        return Axis(self.index[rows], replace(origin, rows=places, by_fold=by_fold))

    @cached_property
    def timeline(self) -> Timeline:
        """The rows' times."""
        return Timeline(self.index)

    @property
    def has_labels(self) -> bool:
        """Whether the index says more than 0, 1, 2, ... would."""
        numbered = same_labels(self.index, pd.RangeIndex(len(self.index)))
        return self.origin.labelled and not numbered

    def relabel(self, labels: Any, name: str) -> "Axis":
        """Return the same rows under other labels. Their earlier ones still match."""
        origin = self.origin
        former = (*origin.former, *origin.known_as, *[self.index] * (origin.rows is None))
        index = as_index(labels, len(self.index), name)
        return Axis(index, replace(origin, indexes=(), former=former, labelled=True))

    def match(self, values: Any, name: str, *, shared: bool = False, outcomes: bool = False) -> Any:
        """Return the user's values for these rows, in their order.

        pandas objects are matched by label, and may hold further rows. Anything else is
        matched by position. With ``shared``, one value may serve many rows, as a month's does
        for its days or its firms. ``outcomes`` also go by position if the rows have no labels,
        as y does in scikit-learn.
        """
        values = as_rows(values)
        if (own := row_labels(values)) is None:
            rows = self._by_position(count_rows(values), name)
        else:
            rows = self._by_index(own, name, shared, outcomes)
        return values if rows is None else take_rows(values, rows)

    def _by_index(self, own: pd.Index, name: str, shared: bool, outcomes: bool) -> Array | None:
        origin, n_rows = self.origin, len(self.index)
        if any(same_labels(own, index) for index in origin.known_as):
            return origin.rows
        if same_labels(own, self.index):
            return None
        if origin.labelled and (rows := self._by_label(own, shared)) is not None:
            return rows
        if any(same_labels(own, index) for index in origin.former):
            return origin.rows
        if (
            origin.rows is not None
            and len(own) == origin.size
            and same_labels(own[origin.rows], self.index)
        ):
            return origin.rows  # repeated labels, which only their places tell apart
        given = f"{name} has {len(own)} rows, labelled by {Timeline(own)}"
        if self.has_labels:
            raise ValueError(
                f"The labels do not match: {given}, which does not give one value for each row "
                f"of {self.timeline}. Reindex it to those rows, or pass an array to match by "
                "position."
            )
        shuffled = own.nlevels == 1 and len(own) == n_rows and own.isin(self.index).all()
        if not outcomes or shuffled or len(own) not in (n_rows, origin.size):
            raise ValueError(
                f"{given}, but the {n_rows} rows have no labels to match, only positions. Pass an "
                "array in the order of those rows, or attach their labels with with_index."
            )
        return self._by_position(len(own), name)

    def _by_position(self, n_given: int, name: str) -> Array | None:
        origin, n_rows = self.origin, len(self.index)
        if n_given not in (n_rows, origin.size):
            raise ValueError(f"{name} has {n_given} rows, and needs a value for all {n_rows} rows.")
        if n_given != n_rows:
            return origin.rows
        if origin.by_fold:
            raise ValueError(
                f"These results go fold by fold, which is not the order of X, and {name} has no "
                "labels to say which order it is in. Make it a Series, with the index of X (or "
                "0, 1, 2, ... if X has none) or with that of the results."
            )
        return None

    def match_mask(self, mask: pd.Series) -> Array:
        """Return which rows a mask selects. It may come from X, or from a table of these rows."""
        if self.origin.by_fold and same_labels(mask.index, pd.RangeIndex(len(self.index))):
            raise ValueError(
                "These results go fold by fold, and a mask labelled 0, 1, 2, ... may be in their "
                "order or in that of X. For their order, pass mask.to_numpy(); for that of X, "
                "mask.loc[W.test_index].to_numpy()."
            )
        return np.asarray(self.match(mask, "The mask"), dtype=bool)

    def _by_label(self, own: pd.Index, shared: bool) -> Array | None:
        """Return the place of each row's label in ``own``; None unless all have one."""
        index = self.index
        if own.nlevels > 1 and None not in own.names and set(own.names) == set(index.names):
            own = own.reorder_levels(index.names)
        if not own.is_unique:
            return None
        places = None
        if own.nlevels == 1 < index.nlevels and own.name is not None and own.name in index.names:
            places = _locate(own, index.get_level_values(own.name))
        elif own.nlevels == index.nlevels:
            places = _locate(own, index)
        if places is None and (theirs := Timeline(own)).timed and self.timeline.timed:
            places = _locate_times(theirs, self.timeline)
        if places is None or shared:
            return places
        n_found = np.count_nonzero(np.bincount(places))
        return places if n_found == len(index) or n_found == index.nunique(dropna=False) else None


def label_kinds(index: pd.Index) -> list[str]:
    """Return the kind of each level. Across kinds, pandas would parse text in its own way."""
    levels = index.levels if isinstance(index, pd.MultiIndex) else [index]
    kinds = (getattr(level, "categories", level).inferred_type for level in levels)
    return ["integer" if kind == "floating" else kind for kind in kinds]


def same_labels(first: pd.Index, second: pd.Index) -> bool:
    """Say whether two indexes hold the same labels, in the same order."""
    if first is second:
        return True
    return (
        len(first) == len(second)
        and label_kinds(first) == label_kinds(second)
        and first.equals(second)
    )


def _locate(among: pd.Index, labels: pd.Index) -> Array | None:
    if label_kinds(among) != label_kinds(labels) or not among.is_unique:
        return None
    places = among.get_indexer(labels)
    return None if (places < 0).any() else np.asarray(places)


def _locate_times(theirs: Timeline, ours: Timeline) -> Array | None:
    """Match rows whose times are spelled differently, or fall inside the other's periods."""
    if theirs.calendar is None or ours.calendar is None:
        places = _locate(theirs.times, ours.times)
    else:
        zones = [getattr(each.calendar, "tz", None) for each in (theirs, ours)]
        zone = None if None in zones else zones[0]
        (starts, stops), (first, last) = (extents(each.calendar, zone) for each in (theirs, ours))
        places = np.searchsorted(stops, first)
        places = places if (np.searchsorted(starts, last, "right") == places + 1).all() else None
    if places is None or (ours.codes < 0).any():
        return None
    entities = [
        [each.index.get_level_values(k) for k in each.entity_levels] for each in (theirs, ours)
    ]
    if entities[0] and len(entities[0]) != len(entities[1]):
        return None
    return _locate(
        pd.MultiIndex.from_arrays([theirs.codes, *entities[0]]),
        pd.MultiIndex.from_arrays([places[ours.codes], *entities[1][: len(entities[0])]]),
    )


def require_same_order(X: Any, **others: Any) -> None:
    """Refuse y, or anything else that is taken by position, if its labels say otherwise."""
    index = row_labels(X)
    for name, values in others.items():
        own = row_labels(values)
        if index is None or own is None or len(own) != len(index) or same_labels(own, index):
            continue
        if (
            label_kinds(own) == label_kinds(index)
            and own.isin(index).all()
            and index.isin(own).all()
        ):
            fault = "the same labels"
        elif _times_disagree(Timeline(index), Timeline(own)):
            fault = "times"
        else:
            continue
        raise ReconstructionError(
            f"X and {name} carry {fault} in a different order, and {name} is taken by position. "
            f"If their rows already belong together, pass {name}.to_numpy(). If the labels say "
            f"which do, pass {name}.loc[X.index]."
        )


def _times_disagree(first: Timeline, second: Timeline) -> bool:
    """Say whether going forward in one goes back in the other. Shifted dates do not."""
    if not all(each.timed and each.has_order for each in (first, second)):
        return False
    order = np.lexsort((second.codes, first.codes))
    known = (first.codes[order] >= 0) & (second.codes[order] >= 0)
    ours, theirs = (each.codes[order][known] for each in (first, second))
    # On a panel, each entity's next date may differ, so only a wide disagreement counts.
    return bool((np.diff(theirs) < 0).any() and np.corrcoef(ours, theirs)[0, 1] < 0.9)
