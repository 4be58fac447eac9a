"""Why a forecast moved from one query to the next."""

from typing import Any

import numpy as np
import pandas as pd
from scipy import sparse

from skdual._containers import WeightMatrix, label_columns, name_index, resolve_groups
from skdual._inputs import as_dense
from skdual._typing import Array, Matrix
from skdual.diagnostics._base import Diagnostic, Reducer, by_value, require_table_room

_COMPONENTS = pd.Index(["shift", "entering", "leaving", "offset"])


class ForecastRevision(Diagnostic):
    """Split the change from each query's predecessor, by training row or by episode.

    The columns are ``component, contribution, revision, error``. The components are
    "shift" (weights changing on rows in both windows), "entering" and "leaving" (rows
    in one window only), and "offset". A query's contributions sum to ``revision -
    error``: the change in ``prediction`` less the change in ``W.error``. The earliest
    query has no rows. On a panel, each entity is followed separately.

    Parameters
    ----------
    groups : object, optional
        Episodes that do not overlap, in any form that :class:`GroupWeights` takes. The offset is
        then the ``episode_group`` "base"; otherwise it is ``train_row`` -1.
    by : index level or list of levels, optional
        As in :class:`ForecastDiagnostics`.

    Notes
    -----
    A training row's contribution is ``(w - previous w) * y``. "entering" is only the weight that
    the new rows have, and not the effect of re-estimating: for that, see ``explain_revision``.

    Examples
    --------
    >>> from skdual import WeightMatrix
    >>> W = WeightMatrix.from_array([[0.75, 0.5, -0.25], [0.5, 0.25, 0.25]], [1.0, 2.0, 6.0])
    >>> ForecastRevision().transform(W)[["train_row", "component", "contribution"]]
       train_row component  contribution
    0          0     shift         -0.25
    1          1     shift         -0.50
    2          2     shift          3.00
    3         -1    offset          0.00
    """

    def __init__(self, groups: Any = None, by: Any = None) -> None:
        self.groups = groups
        self.by = by

    def reducer(self, W: WeightMatrix) -> Reducer:
        return _Changes(W, self.groups, self.by)


class _Changes(Reducer):
    def __init__(self, W: WeightMatrix, groups: Any, by: Any) -> None:
        self.W = W
        self.order, self.follows = W.internals.queries.timeline.sequences(by)
        self.before = np.zeros(len(W), dtype=int)
        self.before[self.order[1:]] = self.order[:-1]
        episodes = None if groups is None else resolve_groups(groups, W.internals.history)
        self.groups = None if episodes is None else episodes.require_disjoint()
        self.units = np.arange(W.shape[1]) if self.groups is None else self.groups.members.indices
        require_table_room(W, self.follows.sum() * (self.units.max() + 2.0), 4)
        self.previous = np.empty(0)
        #: Some queries, the keys of their cells, and the change in each.
        self.parts: list[tuple[Array, Array, Array]] = []
        self._layout: tuple[tuple[int, int], Array, Matrix] | None = None

    def _cells(self, folds: tuple[int, int]) -> tuple[Array, Matrix]:
        """Return the (unit, component) keys between two folds, and the sums that fill them."""
        if self._layout is None or self._layout[0] != folds:
            old, new = (self.W.internals.in_window(fold) for fold in folds)
            rows = np.flatnonzero(old | new)
            component = np.where(old & new, 0, np.where(new, 1, 2))[rows]
            keys, cells = np.unique(4 * self.units[rows] + component, return_inverse=True)
            sums = sparse.csr_array((self.W.target[rows], (cells, rows)), (len(keys), len(old)))
            self._layout = (folds, keys, sums)
        return self._layout[1:]

    def update(self, rows: Array, block: Matrix) -> None:
        first = as_dense(block[:1])
        if self.follows[rows[0]]:
            self._add(rows[:1], first - self.previous)
        if len(later := np.flatnonzero(self.follows[rows[1:]])):
            changes = block[1:] - block[:-1]
            self._add(rows[1:][later], changes if len(later) == len(rows) - 1 else changes[later])
        self.previous = as_dense(block[-1:])

    def _add(self, rows: Array, changes: Matrix) -> None:
        fold, n_folds = self.W.fold, len(self.W.internals.windows or [None])
        pairs = fold[self.before[rows]] * n_folds + fold[rows]
        for pair, some, part in by_value(pairs, rows, changes):
            keys, sums = self._cells(divmod(pair, n_folds))
            self.parts.append((some, keys, as_dense(sums @ part.T).T))

    def table(self) -> pd.DataFrame:
        W, counts = self.W, np.zeros(len(self.W), dtype=int)
        for rows, own_keys, _ in self.parts:
            counts[rows] = len(own_keys) + 1
        ends = np.cumsum(counts)
        keys, changes = np.full(counts.sum(), -1), np.empty(counts.sum())  # unit -1, component 3
        for rows, own_keys, own_changes in self.parts:
            places = ends[rows, None] + np.arange(-len(own_keys) - 1, -1)
            keys[places], changes[places] = own_keys, own_changes
        changes[ends[self.follows] - 1] = (W.offset - W.offset[self.before])[self.follows]
        query, units = np.repeat(np.arange(len(W)), counts), keys >> 2
        columns = label_columns("test", W.test_index, query)
        if self.groups is None:
            columns |= label_columns("train", W.train_index, units)
        else:
            columns["episode_group"] = name_index([*self.groups.names, "base"]).take(units)
        columns |= {"component": _COMPONENTS.take(keys & 3), "contribution": changes}
        columns["revision"] = (W.prediction - W.prediction[self.before])[query]
        columns["error"] = (W.error - W.error[self.before])[query]
        return pd.DataFrame(columns, copy=False)
