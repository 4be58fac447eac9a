"""The training rows of several weight matrices, as one set of columns."""

from collections.abc import Sequence
from contextlib import suppress
from dataclasses import replace
from typing import TYPE_CHECKING

import numpy as np
import pandas as pd

from skdual._containers.axis import Axis, label_kinds, same_labels
from skdual._containers.labels import label_text
from skdual._inputs import read_only
from skdual._tolerances import SAME_OUTCOME
from skdual._typing import Array

if TYPE_CHECKING:
    from skdual._containers.weights import WeightMatrix


class OtherOutcomeError(ValueError):
    """Two matrices give one training row different outcomes, by up to ``gap``."""

    gap: float


class Columns:
    """All the rows, to which matrices are widened one by one. These share its ``target``."""

    def __init__(self, history: Axis, target: Array | None = None) -> None:
        self.history = history
        self.target = np.zeros(len(history.index)) if target is None else target
        #: The rows whose outcomes were gathered from a model that was trained on them.
        self.seen = np.zeros(len(history.index), dtype=bool)

    def gather(self, part: "WeightMatrix", places: Array) -> "WeightMatrix":
        """Take in a matrix's outcomes, which must agree with those so far, and widen it."""
        target, seen = self.target, self.seen
        # Outside its windows a backtest may hold a zero for an unknown outcome.
        known = part.internals.in_any_window
        gaps = np.abs(target[places] - part.target) * (seen[places] & known)
        if gaps.max() > SAME_OUTCOME * np.abs(part.target).max():
            worst = gaps.argmax()
            error = OtherOutcomeError(
                f"The training row {label_text(self.history.index[places[worst]])} has the outcome "
                f"{target[places[worst]]:.10g} in one matrix and {part.target[worst]:.10g} in "
                "another. Weights on different targets, such as a level and its change or two "
                "vintages, cannot be combined. If it is the labels that differ, such as the "
                "date of the inputs and that of the outcome, set them with "
                "W.with_index(train=...)."
            )
            error.gap = gaps.max()
            raise error
        fresh = ~seen[places] & (known | (part.target != 0))
        target[places[fresh]], seen[places[known]] = part.target[fresh], True
        return self.widen(part, places)

    def widen(self, part: "WeightMatrix", places: Array) -> "WeightMatrix":
        """Return a matrix over all the columns, among which its own are at ``places``."""
        own, target = part.internals, self.target.view()  # a matrix locks the array it is given
        terms, windows = own.terms, own.windows
        if not np.array_equal(places, np.arange(len(target))):
            terms = terms.placed(read_only(places), len(target))
            windows = tuple(read_only(places[rows]) for rows in windows) if windows else (places,)
        centred = None if own.target_to_centre is None else target
        internals = replace(
            own, terms=terms, windows=windows, history=self.history, target_to_centre=centred
        )
        return replace(part, target=target, internals=internals)


def on_same_columns(parts: Sequence["WeightMatrix"]) -> list["WeightMatrix"]:
    """Return the matrices over the union of their columns, matched by label."""
    history, places = unite([part.internals.history for part in parts])
    return list(map(Columns(history).gather, map(_without_idle_folds, parts), places))


def _without_idle_folds(W: "WeightMatrix") -> "WeightMatrix":
    """A slice of a backtest has the windows of all its folds."""
    if (windows := W.internals.windows) is None or not len(W):
        return W
    used, fold = np.unique(W.fold, return_inverse=True)
    own = replace(W.internals, fold=fold, windows=tuple(windows[k] for k in used))
    return replace(W, internals=own)


def unite(axes: Sequence[Axis]) -> tuple[Axis, list[Array]]:
    """Return the union of some training rows, and where each one's rows are in it."""
    history = _union(axes)
    return history, [_places(history, axis) for axis in axes]


def _union(axes: Sequence[Axis]) -> Axis:
    widest = max(axes, key=lambda axis: (len(axis.index), axis.has_labels))
    others = [axis for axis in axes if not _is_same(axis, widest)]
    for axis in others:
        if axis.has_labels != widest.has_labels or label_kinds(axis.index) != label_kinds(
            widest.index
        ):
            raise ValueError(
                f"One matrix's training rows have {widest.timeline}, and another's have "
                f"{axis.timeline}. Give them labels of one kind, with W.with_index(train=...)."
            )
        if not (axis.index.is_unique and widest.index.is_unique):
            raise ValueError(
                "The matrices have different training rows, whose labels repeat and so cannot be "
                "matched. Add the entity to the index, or use W.with_index(train=...)."
            )
    index = (
        widest.index.append([axis.index for axis in others]).unique() if others else widest.index
    )
    if len(index) == len(widest.index):
        return widest
    if label_kinds(index) != label_kinds(widest.index) or index.dtype != widest.index.dtype:
        raise ValueError(
            "The matrices' training rows are dated in different frequencies or time zones. Give "
            "them labels of one kind, with W.with_index(train=...)."
        )
    timeline = Axis(index).timeline
    return Axis(index[timeline.order] if timeline.timed and timeline.has_order else index)


def _is_same(first: Axis, second: Axis) -> bool:
    """Rows without labels are taken to be those of any matrix with as many."""
    if not (first.has_labels and second.has_labels):
        return len(first.index) == len(second.index)
    return same_labels(first.index, second.index)


def _places(history: Axis, own: Axis) -> Array:
    if _is_same(history, own):
        return np.arange(len(own.index))
    return np.asarray(history.index.get_indexer(own.index))


def line_up(first: Axis, second: Axis) -> Array | None:
    """Return the second's position of each of the first's queries; None if they are in order."""
    if _is_same(first, second):
        return None
    positions = pd.Series(np.arange(len(second.index)), second.index)
    if len(first.index) == len(second.index) and first.index.is_unique:
        with suppress(ValueError):
            return np.asarray(Axis(first.index).match(positions, "W"))
    starts = [list(map(label_text, each.index[:1])) for each in (first, second)]
    raise ValueError(
        f"The queries do not line up: one matrix has {len(first.index)}, labelled by "
        f"{first.timeline}, and the other {len(second.index)}, labelled by {second.timeline}. They "
        f"begin with {starts[0]} and {starts[1]}. "
        "Select the same ones with W.loc[...], or relabel them with W.with_index(test=...). To put "
        "one's queries after the other's, use skdual.concat."
    )
