"""The training rows that matter most to each forecast."""

from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd

from skdual._containers import WeightMatrix, label_columns
from skdual._inputs import require_count
from skdual._typing import Array, Matrix
from skdual.diagnostics._base import (
    Diagnostic,
    Reducer,
    measured_outcomes,
    require_table_room,
    stored_rows,
)

_SORT_KEYS = ("weight", "abs_weight", "contribution", "abs_contribution")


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
        self._window: tuple[int, Array] = (-1, np.empty(0))

    def update(self, rows: Array, block: Matrix) -> None:
        for row, (columns, weights) in zip(rows, stored_rows(block), strict=True):
            if columns is None and self.W.internals.windows is not None:
                columns = self._window_of(row)
                weights = weights[columns]
            elif (
                columns is not None
                and np.count_nonzero(self.scores(row, columns, weights) > 0) < self.n
            ):
                # Unstored zeros are then in the running, earliest first.
                zeros = np.setdiff1d(self._window_of(row)[: len(columns) + self.n], columns)
                columns, weights = np.r_[columns, zeros], np.r_[weights, np.zeros(len(zeros))]
            scores = self.scores(row, columns, weights)
            best = _candidates(scores, self.n)
            places = best if columns is None else columns[best]
            ranked = np.argsort(-scores[best])
            if not np.diff(scores[best[ranked]]).all():
                ranked = np.lexsort((self._time_ranks[places], -scores[best]))
            ranked = ranked[: self.n]
            self.columns[row, : len(ranked)] = places[ranked]
            self.weights[row, : len(ranked)] = weights[best[ranked]]

    @cached_property
    def _time_ranks(self) -> Array:
        """What breaks ties. Any choice is right, so unreadable dates need not stop the table."""
        timeline = self.W.internals.history.timeline
        return timeline.ranks if timeline.has_order else np.arange(self.W.shape[1])

    def _window_of(self, row: int) -> Array:
        fold = self.W.fold[row]
        if self._window[0] != fold:
            rows = np.flatnonzero(self.W.internals.in_window(fold))
            self._window = (fold, rows[np.argsort(self._time_ranks[rows], kind="stable")])
        return self._window[1]

    def scores(self, row: int, columns: Array | None, weights: Array) -> Array:
        """Return what ranks these training rows for one query."""
        if self.sort_by.endswith("contribution"):
            outcomes = self.outcomes if columns is None else self.outcomes[columns]
            weights = weights * (outcomes - self.centre[row])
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
        return pd.DataFrame(columns)


def _candidates(scores: Array, n: int) -> Array:
    """Return positions that include the n largest scores and all that tie with them."""
    if len(scores) <= n:
        return np.arange(len(scores))
    # The n-th largest of a sample is a floor, and spares partitioning the whole row.
    sample = scores[:: max(int(np.sqrt(len(scores) / n) / 4), 1)]
    above = np.flatnonzero(scores >= np.partition(sample, -n)[-n])
    return np.asarray(above[scores[above] >= np.partition(scores[above], -n)[-n]])
