"""The path-dependent Shapley values of the indicators of leaves."""

from collections.abc import Callable, Sequence
from functools import cached_property, partial

import numpy as np
from scipy import sparse

from skdual._errors import refuse_split
from skdual._inputs import slices
from skdual._shapley.bases import Piece, Products, per_query
from skdual._shapley.formula import Switches, product_values
from skdual._shapley.leaves import Leaves
from skdual._shapley.nodes import Nodes, Routed
from skdual._shapley.paths import Paths
from skdual._typing import Array, Matrix

_NODES_PER_GROVE = 2**15
#: A task holds a few bytes for each of its nodes and queries.
_NODES_BY_QUERIES = 2**25
_CONDITIONS_AT_ONCE, _TABLE_ENTRIES = 2**12, 2**18


class Trees(Products):
    """A leaf is a product over features: of whether the query meets the conditions on each.

    Until a feature is known, its factor is the share of the cover that meets them.

    Parameters
    ----------
    trees : their splits
    starts : where each tree's leaves begin among the parameters
    numbers : their positions among the trees whose leaves the library reports
    owners : the input column behind each column that the trees read, if those differ
    """

    def __init__(
        self,
        trees: Sequence[Nodes],
        starts: Array,
        numbers: Sequence[int],
        owners: Array | None = None,
    ) -> None:
        grove = np.cumsum([len(tree.left) for tree in trees]) // _NODES_PER_GROVE
        self.groves = [
            Grove([trees[k] for k in own], starts[own], np.take(numbers, own), owners)
            for own in np.split(np.arange(len(trees)), np.flatnonzero(np.diff(grove)) + 1)
        ]

    def tasks(
        self, rows: Routed, parameters: Matrix, chosen: Array | None
    ) -> list[Callable[[], Piece]]:
        parameters, n_queries = sparse.csr_array(parameters), rows.values.shape[0]
        return [
            partial(grove.piece, rows, parameters, chosen, queries)
            for grove in self.groves
            for queries in slices(n_queries, grove.n_queries)
        ]

    def tasks_from(
        self, start: Routed, rows: Routed, parameters: Array
    ) -> list[Callable[[], Piece]]:
        return [
            partial(grove.piece_from, start, rows, parameters[:, 0], queries)
            for grove in self.groves
            for queries in slices(rows.values.shape[0], grove.n_queries // 8)
        ]


class Grove:
    """As many trees as are worth handling together."""

    def __init__(
        self, trees: list[Nodes], starts: Array, numbers: Array, owners: Array | None
    ) -> None:
        self.nodes, self.firsts = Nodes.joined(trees)
        self.roots = self.firsts + [tree.root for tree in trees]
        self.numbers, self.owners = numbers, owners
        sizes = [len(tree.left) for tree in trees]
        self.parameter = np.arange(sum(sizes)) + np.repeat(starts - self.firsts, sizes)
        self.n_queries = _NODES_BY_QUERIES // sum(sizes)

    @cached_property
    def paths(self) -> Paths:
        return Paths(self.nodes, self.roots, self.owners)

    def piece(
        self, rows: Routed, parameters: Matrix, chosen: Array | None, queries: slice
    ) -> Piece:
        paths, meets = self.paths, self._conditions_met(rows, queries)
        chosen, n_queries = None if chosen is None else chosen[:, queries], meets.shape[1]
        n_functions = parameters.shape[1] if chosen is None else len(chosen)
        values = np.zeros((len(paths.inputs), n_functions, n_queries))
        base = np.zeros(parameters.shape[1])
        for leaves, conditions in paths.groups:
            places, n_ways = self.parameter[leaves], 2 ** (conditions.shape[1] - 1)
            used = np.flatnonzero(parameters.indptr[places + 1] > parameters.indptr[places])
            looks_up = chosen is None and 2 * n_ways <= n_queries
            # Each batch adds to all the values, so it should not be smaller than they are.
            at_once = max(_CONDITIONS_AT_ONCE, 2 * values[..., 0].size)
            at_once = _TABLE_ENTRIES // n_ways if looks_up else at_once
            for some in slices(len(used), at_once // conditions.shape[1]):
                own, met = parameters[places[used[some]]], conditions[used[some]]
                base += paths.share[met].prod(axis=1) @ own
                if n_ways == 1:  # a tree without a split
                    continue
                batch = Leaves(Switches(paths.share[met]), met, paths.feature[met], own)
                if looks_up:
                    batch.add_from_table(values, meets)
                else:
                    batch.add(values, meets, chosen)
        return Piece(queries, paths.inputs, values, per_query(base, chosen))

    def piece_from(self, start: Routed, rows: Routed, parameters: Array, queries: slice) -> Piece:
        """Until a feature is known, its factor is whether the start meets its conditions."""
        paths = self.paths
        before, after = (self._conditions_met(each, queries) for each in (start, rows))
        either, values = before | after, np.zeros((len(paths.inputs) + 1, after.shape[1]))
        for leaves, conditions in paths.groups:
            # Only the leaves that some mixture of the two rows reaches have any values.
            pairs = np.nonzero(either[conditions].all(axis=1))
            for some in slices(len(pairs[0]), _TABLE_ENTRIES // conditions.shape[1]):
                leaf, query = (each[some] for each in pairs)
                met = conditions[leaf].T
                parts = product_values(1.0 * before[met, query], 1.0 * after[met, query])
                np.add.at(
                    values,
                    (paths.feature[met], query),
                    parts * parameters[self.parameter[leaves[leaf]]],
                )
        return Piece(queries, paths.inputs, values[:-1, None], np.zeros((1, 1)))

    def _conditions_met(self, rows: Routed, queries: slice) -> Array:
        meets, reaches = self.paths.follow(rows, queries)
        leaves = self.firsts[:, None] + np.asarray(rows.leaves)[self.numbers, queries]
        agrees = reaches.take(leaves * meets.shape[1] + np.arange(meets.shape[1]))
        if n_wrong := np.count_nonzero(~agrees.all(axis=0)):
            why = f"the splits that it stores send {n_wrong} rows to other leaves than it reports"
            remedy = "Pass the rows in the form and the types that it was trained on"
            raise refuse_split("On these rows, the model", why, remedy)
        return meets
