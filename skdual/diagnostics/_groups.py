"""Weights summed over episodes."""

from typing import Any

import numpy as np
import pandas as pd
from scipy import sparse

from skdual._containers import WeightMatrix, labelled_table, resolve_groups
from skdual._inputs import as_dense
from skdual._typing import Array, Matrix
from skdual.diagnostics._base import (
    Diagnostic,
    Reducer,
    by_value,
    measured_outcomes,
    require_table_room,
)
from skdual.operators._base import scale_rows

_MIN_RUN_LENGTH = 16  # shorter runs are quicker to sum with a sparse product


class GroupWeights(Diagnostic):
    """Each episode's total in each query.

    The columns are ``episode_group, weight, abs_weight, n_episodes, contribution,
    abs_contribution``. ``n_episodes`` counts the group's rows in the query's window.

    Parameters
    ----------
    groups : dict, Series, index level or pandas.Grouper
        A dict maps each name to labels, an inclusive ``(start, end)`` range, periods or a boolean
        mask. Groups may overlap. Rows in none form "other".
    center : bool
        Measure contributions from the mean outcome of the query's training window.

    Notes
    -----
    Over the rows of a group, ``weight = sum(w)``, ``abs_weight = sum(abs(w))``,
    ``contribution = sum(w y)`` and ``abs_contribution = sum(abs(w y))``. If centred, y
    is the outcome less its mean.

    Examples
    --------
    >>> from skdual import WeightMatrix
    >>> W = WeightMatrix.from_array([[0.75, 0.5, -0.25], [0.5, 0.25, 0.25]], [1.0, 2.0, 6.0])
    >>> GroupWeights({"early": [0, 1]}).transform(W[0])[["episode_group", "weight"]]
      episode_group  weight
    0         early    1.25
    1         other   -0.25
    """

    def __init__(self, groups: Any, center: bool = False) -> None:
        self.groups = groups
        self.center = center

    def reducer(self, W: WeightMatrix) -> Reducer:
        return _Totals(W, self.groups, self.center)


class _Totals(Reducer):
    def __init__(self, W: WeightMatrix, groups: Any, center: bool) -> None:
        self.W, self.groups = W, resolve_groups(groups, W.internals.history)
        members = self.groups.members
        require_table_room(W, len(W) * members.shape[1], 4)
        self.signed, self.absolute = np.empty((2, len(W), 2 * members.shape[1]))
        self.outcomes, self.centre = measured_outcomes(W, center)
        self._last: tuple[float, Matrix, Matrix] = (np.nan, None, None)
        # Episodes are mostly long runs of rows, which sum at the speed of memory.
        changes = np.flatnonzero(np.diff((members[1:] - members[:-1]).indptr))
        self.starts = np.r_[0, changes + 1]
        self.run_members = members[self.starts].T

    def update(self, rows: Array, block: Matrix) -> None:
        # Each fold of a backtest has its own centre.
        for centre, some, part in by_value(self.centre[rows], rows, block):
            self._add(some, part, centre)

    def _add(self, rows: Array, block: Matrix, centre: float) -> None:
        if sparse.issparse(block) or len(self.starts) * _MIN_RUN_LENGTH > block.shape[1]:
            if self._last[0] != centre:
                members = self.groups.members
                both = sparse.hstack([members, scale_rows(members, self.outcomes - centre)], "csr")
                self._last = centre, both, abs(both)
            self.signed[rows] = as_dense(block @ self._last[1])
            self.absolute[rows] = as_dense(abs(block.copy()) @ self._last[2])
            return
        contributions = block * (self.outcomes - centre if centre else self.outcomes)
        self.signed[rows] = np.hstack([self._by_run(block), self._by_run(contributions)])
        sizes = self._by_run(np.abs(contributions, out=contributions))
        self.absolute[rows] = np.hstack([self._by_run(np.abs(block, out=contributions)), sizes])

    def _by_run(self, values: Array) -> Array:
        return np.asarray((self.run_members @ np.add.reduceat(values, self.starts, axis=1).T).T)

    def table(self) -> pd.DataFrame:
        W, names = self.W, self.groups.names
        folds, places = np.unique(W.fold, return_inverse=True)
        counts = np.array([W.internals.in_window(k) @ self.groups.members for k in folds], int)
        weight, contribution = np.hsplit(self.signed, 2)
        size, abs_contribution = np.hsplit(self.absolute, 2)
        query, group = np.indices((len(W), len(names))).reshape(2, -1)
        return labelled_table(
            "test",
            W.test_index,
            query,
            episode_group=names.take(group),
            weight=weight.ravel(),
            abs_weight=size.ravel(),
            n_episodes=counts[places].ravel(),
            contribution=contribution.ravel(),
            abs_contribution=abs_contribution.ravel(),
        )
