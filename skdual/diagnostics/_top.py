"""The training rows that matter most to each forecast."""

from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd
from scipy import sparse

from skdual._containers import WeightMatrix, label_columns
from skdual._inputs import require_count
from skdual._typing import Array, Matrix
from skdual.diagnostics._base import (
    Diagnostic,
    Reducer,
    by_value,
    measured_outcomes,
    padded,
    require_table_room,
)

_SORT_KEYS = ("weight", "abs_weight", "contribution", "abs_contribution")
_SORTED_WHOLE = 8  # rows of up to this many times n are sorted without a first cut


class TopObservations(Diagnostic):
    """Each query's closest analogies, from its own training window.

    The columns are ``rank, weight, abs_weight, train_y, contribution,
    abs_contribution``.

    Parameters
    ----------
    n : int
        The number of training rows to list for each query.
    sort_by : {"abs_weight", "weight", "contribution", "abs_contribution"}
        Descending, with ties going to the training row that is earlier in time.
    center : bool
        Measure contributions from the mean outcome of the query's training window.

    Examples
    --------
    >>> from skdual import WeightMatrix
    >>> W = WeightMatrix.from_array([[0.75, 0.5, -0.25], [0.5, 0.25, 0.25]], [1.0, 2.0, 6.0])
    >>> TopObservations(2, "abs_contribution").transform(W[0])[["train_row", "contribution"]]
       train_row  contribution
    0          2          -1.5
    1          1           1.0
    """

    def __init__(self, n: int = 10, sort_by: str = "abs_weight", center: bool = False) -> None:
        self.n = n
        self.sort_by = sort_by
        self.center = center

    def reducer(self, W: WeightMatrix) -> Reducer:
        if self.sort_by not in _SORT_KEYS:
            raise ValueError(f"sort_by must be one of {_SORT_KEYS}; got {self.sort_by!r}.")
        return Leaders(W, require_count("n", self.n), self.sort_by, self.center)


class Leaders(Reducer):
    """Keeps the leading ``n`` training rows of each query; -1 pads a short window."""

    def __init__(
        self, W: WeightMatrix, n: int, sort_by: str = "abs_weight", center: bool = False
    ) -> None:
        self.W, self.n, self.sort_by = W, min(n, W.shape[1]), sort_by
        self.outcomes, self.centre = measured_outcomes(W, center)
        require_table_room(W, len(W) * self.n, 6)
        self.columns = np.full((len(W), self.n), -1)
        self.weights = np.zeros((len(W), self.n))

    def update(self, rows: Array, block: Matrix) -> None:
        own = self.W.internals
        for fold, some, part in by_value(own.fold[rows], rows, block):
            if sparse.issparse(part):
                self._rank(some, *self._stored(some, part, fold))
            elif own.windows is None:
                self._rank(some, None, part)
            else:
                window = np.flatnonzero(own.in_window(fold))
                weights = part.take(window, axis=1)
                self._rank(some, np.broadcast_to(window, weights.shape), weights)

    def _stored(self, rows: Array, block: Matrix, fold: int) -> tuple[Array, Array]:
        """Return the columns and weights of sparse rows, with any zeros that are in the running."""
        counts = np.diff(block.indptr)
        columns, weights = padded(block.indices, counts, -1), padded(block.data, counts, 0.0)
        if (self.scores(rows, columns, weights) > 0).sum(axis=1).min() >= self.n:
            return columns, weights
        in_time = self._time_order
        early = in_time[self.W.internals.in_window(fold)[in_time]][: columns.shape[1] + self.n]
        columns[np.isin(columns, early)] = -1
        columns = np.hstack([columns, np.tile(early, (len(rows), 1))])
        return columns, np.hstack([weights, block[:, early].toarray()])

    def _rank(self, rows: Array, columns: Array | None, weights: Array) -> None:
        """Keep the leaders. ``columns`` is None for all, and -1 where a place is empty."""
        scores = self.scores(rows, columns, weights)
        if columns is not None:
            scores = np.where(columns < 0, -np.inf, scores)
        each = np.arange(len(rows))[:, None]
        places = _candidates(scores, self.n)
        losses = -scores if places is None else np.where(places < 0, np.inf, -scores[each, places])
        # One more than is kept shows a tie for the last place.
        order = np.argsort(losses, axis=1)[:, : self.n + 1]
        ranked = losses[each, order]
        tied = np.flatnonzero(((ranked[:, 1:] == ranked[:, :-1]) & (ranked[:, 1:] < np.inf)).any(1))
        if len(tied):
            held = np.tile(np.arange(losses.shape[1]), (len(tied), 1))
            held = held if places is None else places[tied]
            times = self._time_ranks[held if columns is None else columns[tied[:, None], held]]
            order[tied] = np.lexsort((times, losses[tied]), axis=1)[:, : self.n + 1]
        order, is_held = order[:, : self.n], ranked[:, : self.n] < np.inf
        best = order if places is None else places[each, order]
        kept = rows, slice(best.shape[1])
        self.columns[kept] = np.where(is_held, best if columns is None else columns[each, best], -1)
        self.weights[kept] = np.where(is_held, weights[each, best], 0)

    @cached_property
    def _time_order(self) -> Array:
        """What breaks ties. Any choice is right, so unreadable dates need not stop the table."""
        timeline = self.W.internals.history.timeline
        return timeline.order if timeline.has_order else np.arange(self.W.shape[1])

    @cached_property
    def _time_ranks(self) -> Array:
        timeline = self.W.internals.history.timeline
        return timeline.ranks if timeline.has_order else self._time_order

    def scores(self, rows: Array, columns: Array | None, weights: Array) -> Array:
        """Return what ranks these training rows for these queries."""
        if self.sort_by.endswith("contribution"):
            outcomes = self.outcomes if columns is None else self.outcomes[columns]
            weights = weights * (outcomes - self.centre[rows, None])
        return np.abs(weights) if self.sort_by.startswith("abs") else weights

    def identify(self) -> dict[str, Any]:
        """Return the label columns, ``rank`` and ``weight``."""
        query, rank = np.nonzero(self.columns >= 0)
        labels = label_columns("test", self.W.test_index, query)
        labels |= label_columns("train", self.W.train_index, self.columns[query, rank])
        return labels | {"rank": rank + 1, "weight": self.weights[query, rank]}

    def table(self) -> pd.DataFrame:
        columns = self.identify()
        weight, rows = columns["weight"], columns["train_row"]
        contribution = weight * (self.outcomes[rows] - self.centre[columns["test_row"]])
        columns |= {"abs_weight": np.abs(weight), "train_y": self.W.target[rows]}
        columns |= {"contribution": contribution, "abs_contribution": np.abs(contribution)}
        return pd.DataFrame(columns, copy=False)


def _candidates(scores: Array, n: int) -> Array | None:
    """Return each row's places that include its n largest scores and their ties; None for all."""
    width = scores.shape[1]
    if width <= _SORTED_WHOLE * n:
        return None
    # The n-th largest of a sample is a floor, and spares partitioning the whole row.
    sample = scores[:, :: max(int(np.sqrt(width / n) / 4), 1)]
    floor = np.maximum(np.partition(sample, -n, axis=1)[:, -n], np.finfo(float).min)
    rows, places = np.divmod(np.flatnonzero(scores >= floor[:, None]), width)
    return padded(places, np.bincount(rows, minlength=len(scores)), -1)
