"""Boosting in which every tree weighs every row in its own way.

Rows that share their leaves then still differ, so they cannot be merged into cells. Instead the
trees go in groups. How each tree of a group reacts to the leaves of the earlier ones is tabulated
once. The group then runs on leaf totals, and the rows are touched once for all its trees.
"""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass

import numpy as np
from scipy import linalg, sparse

from skdual._inputs import as_dense
from skdual._typing import Array, Matrix
from skdual.operators._base import indicator, scale_rows
from skdual.operators._cells import through_cells
from skdual.operators._factored import ParameterMap
from skdual.operators._stages import column_batches

_TREES_IN_A_GROUP = 12
_MIN_ROUNDS = 3


@dataclass(frozen=True)
class ReweightedTree:
    """Each leaf adds ``step * (sum of gain * outcome - pull * score)`` to one output's score.

    Attributes
    ----------
    leaves : the leaf of each training row
    step : per leaf
    gain : per row; None stands for the sample weights
    pull : per row
    output : the score that it reads and adds to
    """

    leaves: Array
    step: Array
    gain: Array | None
    pull: Array
    output: int = 0


@dataclass(frozen=True)
class Round:
    """Trees that start from the same scores, as many for each output.

    With ``coupling`` (outputs by rows), they read each row's scores less that mean of them. With
    ``mixing`` (a COO array over their leaves), each leaf also adds that much of the others' sums.
    """

    trees: Sequence[ReweightedTree]
    coupling: Array | None = None
    mixing: Matrix = None


class ReweightedMap(ParameterMap):
    """The map from outcomes to leaf values. Each row gives its outputs in turn.

    ``forward`` is boosting with the gains and pulls frozen, and ``backward`` is its adjoint.
    """

    def __init__(self, rounds: Iterable[Round], weights: Array, n_outputs: int) -> None:
        weights = np.repeat(weights, n_outputs)
        self.groups: list[_Group] = []
        n_leaves = 0
        for group in _grouped(rounds):
            self.groups.append(_Group(group, n_leaves, weights, n_outputs))
            n_leaves = self.groups[-1].leaves.stop
        self.shape = (n_leaves, len(weights))

    def boost(self, outcomes: Array, scores: Array, shifts: Array | None = None) -> Array:
        """Return the leaf values from these initial scores, with ``shifts`` added to each."""
        values, scores = np.empty((self.shape[0], outcomes.shape[1])), scores.copy()
        for group in self.groups:
            shift = 0.0 if shifts is None else shifts[group.leaves]
            values[group.leaves] = group.forward(outcomes, scores, shift)
        return values

    def forward(self, Z: Matrix) -> Array:
        values = np.empty((self.shape[0], Z.shape[1]))
        for batch in column_batches(Z.shape[1], max(self.shape)):
            outcomes = np.ascontiguousarray(as_dense(Z[:, batch]), dtype=float)
            values[:, batch] = self.boost(outcomes, np.zeros_like(outcomes))
        return values

    def backward(self, features: Matrix) -> Array:
        block = np.empty((features.shape[0], self.shape[1]))
        for batch in column_batches(len(block), max(self.shape)):
            queries = np.ascontiguousarray(as_dense(features[batch].T))
            weights, pulled = np.zeros((2, self.shape[1], queries.shape[1]))
            for group in reversed(self.groups):
                group.backward(queries[group.leaves], weights, pulled)
            block[batch] = weights.T
        return block


def _grouped(rounds: Iterable[Round]) -> Iterator[list[Round]]:
    group: list[Round] = []
    for each in rounds:
        trees = [tree for member in (*group, each) for tree in member.trees]
        table_size = sum(len(tree.step) for tree in trees) ** 2
        is_full = len(trees) > _TREES_IN_A_GROUP and len(group) >= _MIN_ROUNDS
        # Its table should take no more room than its pulls do.
        if group and (is_full or table_size > len(trees) * len(trees[0].leaves)):
            yield group
            group = []
        group.append(each)
    if group:
        yield group


class _Group:
    """Consecutive rounds, as sparse matrices of rows and outputs by leaves."""

    def __init__(self, rounds: list[Round], first: int, weights: Array, n_outputs: int) -> None:
        trees = [tree for each in rounds for tree in each.trees]
        starts = np.cumsum([0, *(len(tree.step) for tree in trees)])
        self.leaves = slice(first, first + starts[-1])
        self.step = np.concatenate([tree.step for tree in trees])[:, None]
        self.mixing = _mixing(rounds, starts[:: len(rounds[0].trees)])
        columns = np.add([tree.leaves for tree in trees], starts[:-1, None], dtype=np.intp)
        self.table = self._stepped(_tabulate(rounds, columns, starts)) if len(rounds) > 1 else None
        by_output = np.argsort([tree.output for tree in trees], kind="stable")

        def by_row(per_tree: Sequence[Array] | Array) -> Array:
            stacked = np.array([per_tree[k] for k in by_output])
            return stacked.T.reshape(len(weights), -1)

        def matrix(per_tree: Sequence[Array]) -> Matrix:
            entries = indicator(places, starts[-1], by_row(per_tree))
            if rounds[0].coupling is None:  # else its layout is needed
                entries.eliminate_zeros()
            return entries

        places = by_row(columns)
        #: These two are held as factors, to be multiplied from the right.
        self.members = through_cells(places, starts[-1])
        self.pull = matrix([tree.pull for tree in trees])
        if all(tree.gain is None for tree in trees):
            self.gain = [scale_rows(self.members[0], weights), *self.members[1:]]
        elif all(tree.gain is tree.pull for tree in trees):
            self.gain = [self.pull]
        else:
            usual = weights[::n_outputs]
            self.gain = [matrix([usual if tree.gain is None else tree.gain for tree in trees])]
        self.coupling = None
        if rounds[0].coupling is not None:  # as rows by outputs by rounds
            self.coupling = np.array([each.coupling for each in rounds]).T.copy()

    def forward(self, outcomes: Array, scores: Array, shift: Array | float) -> Array:
        """Return the leaf values, and add them to the scores."""
        for factor in self.gain:
            outcomes = factor.T @ outcomes
        sums = outcomes - self.pull.T @ scores
        if self.coupling is not None:
            means = self.coupling.transpose(0, 2, 1) @ scores.reshape(*self.coupling.shape[:2], -1)
            sums += self._pull_by_round().T @ means.reshape(-1, scores.shape[1])
        values = self._solve(self._stepped(sums) + shift, "N")
        scores += _product(self.members, values)
        return values

    def backward(self, queries: Array, weights: Array, pulled: Array) -> None:
        """Add to the weights on the outcomes, and to what the trees take off the scores."""
        totals = pulled
        for factor in self.members:
            totals = factor.T @ totals
        unexplained = self._stepped(self._solve(queries - totals, "T"), backward=True)
        change = self.pull @ unexplained
        pulled += change
        weights += change if self.gain[0] is self.pull else _product(self.gain, unexplained)
        if self.coupling is not None:
            by_round = (self._pull_by_round() @ unexplained).reshape(*self.coupling.shape[::2], -1)
            pulled -= (self.coupling @ by_round).reshape(pulled.shape)

    def _stepped(self, sums: Array, *, backward: bool = False) -> Array:
        if self.mixing is None:
            return np.asarray(self.step * sums)
        return np.asarray(self.step * sums + (self.mixing.T if backward else self.mixing) @ sums)

    def _solve(self, sums: Array, trans: str) -> Array:
        if self.table is None:
            return sums
        options = {"lower": True, "unit_diagonal": True, "check_finite": False}
        return np.ascontiguousarray(linalg.solve_triangular(self.table, sums, trans, **options))

    def _pull_by_round(self) -> Matrix:
        """Return the pulls with a row for each training row and round. It is not worth keeping."""
        assert self.coupling is not None
        shape, n_rows = (*self.coupling.shape, -1), self.coupling[:, 0].size
        columns, values = (
            part.reshape(shape).swapaxes(1, 2).reshape(n_rows, -1)
            for part in (self.pull.indices, self.pull.data)
        )
        return indicator(columns, len(self.step), values)


def _mixing(rounds: list[Round], starts: Array) -> Matrix:
    parts = [
        (m.data, m.row + start, m.col + start)
        for each, start in zip(rounds, starts, strict=False)
        if (m := each.mixing) is not None
    ]
    if not parts:
        return None
    values, *places = map(np.concatenate, zip(*parts, strict=True))
    return sparse.csr_array((values, places), (starts[-1], starts[-1]))


def _tabulate(rounds: list[Round], columns: Array, starts: Array) -> Array:
    """Return how far each leaf's sum falls for a unit in each leaf of an earlier round."""
    table, number = np.zeros((starts[-1], starts[-1])), len(rounds[0].trees)
    outputs = [tree.output for each in rounds for tree in each.trees]
    for each in rounds[1:]:
        n_earlier, width = number, starts[number]
        for tree in each.trees:
            pulls = tree.pull[None] if each.coupling is None else -tree.pull * each.coupling
            if each.coupling is not None:
                pulls[tree.output] += tree.pull
            keys, size = tree.leaves * np.full(1, width), len(tree.step) * width
            sums = np.zeros(size)
            for earlier, output in zip(columns[:n_earlier], outputs, strict=False):
                sums += np.bincount(keys + earlier, pulls[output], size)
            table[starts[number] : starts[number + 1], :width] = sums.reshape(-1, width)
            number += 1
    return table


def _product(factors: Sequence[Matrix], values: Array) -> Array:
    for factor in reversed(factors):
        values = factor @ values
    return values
