"""Trees that ask the same question all across each level, as CatBoost's do."""

from collections.abc import Callable, Sequence
from functools import cached_property, partial

import numpy as np
from scipy import sparse

from skdual._shapley.bases import Piece, Products
from skdual._shapley.nodes import Nodes, Routed
from skdual._shapley.trees import Grove, Trees
from skdual._typing import Array, Matrix
from skdual.operators._base import indicator


class SymmetricTrees(Products):
    """A leaf's number holds all the answers as its bits, so queries in one leaf get equal values.

    Parameters
    ----------
    levels : for each tree, the input column behind each bit, and the cover of each leaf
    starts, numbers : as in :class:`Trees`
    """

    def __init__(
        self, levels: Sequence[tuple[Array, Array]], starts: Array, numbers: Sequence[int]
    ) -> None:
        self.numbers, self.depths = np.array(numbers), np.array([len(own) for own, _ in levels])
        self.feature = np.concatenate([own for own, _ in levels]).astype(int)
        firsts = np.cumsum(self.depths) - self.depths
        self.tree = np.repeat(np.arange(len(levels)), self.depths)
        self.bit = np.arange(len(self.tree)) - firsts[self.tree]
        nodes = [_nodes(first, cover) for first, (_, cover) in zip(firsts, levels, strict=True)]
        self._build = partial(Trees, nodes, starts, range(len(nodes)))

    @cached_property
    def _together(self) -> Trees:
        return self._build(self.feature)

    @cached_property
    def _apart(self) -> Trees:
        """With features of their own, so that their values are not added up."""
        return self._build(self.feature * len(self.numbers) + self.tree)

    def _routed(self, leaves: Array) -> Routed:
        return Routed((leaves[self.tree] >> self.bit[:, None].astype(leaves.dtype) & 1).T, leaves)

    def tasks(
        self, rows: Routed, parameters: Matrix, chosen: Array | None
    ) -> list[Callable[[], Piece]]:
        leaves, n_leaves = rows.leaves[self.numbers], 2 ** int(self.depths.max())
        if chosen is not None or 2 * n_leaves > leaves.shape[1]:
            return self._together.tasks(self._routed(leaves), parameters, chosen)
        each = self._routed(np.arange(n_leaves) % 2 ** self.depths[:, None])
        parameters = sparse.csr_array(parameters)
        return [
            partial(self._piece, grove, each, parameters, leaves) for grove in self._apart.groves
        ]

    def tasks_from(
        self, start: Routed, rows: Routed, parameters: Array
    ) -> list[Callable[[], Piece]]:
        start, rows = (self._routed(each.leaves[self.numbers]) for each in (start, rows))
        return self._together.tasks_from(start, rows, parameters)

    def _piece(self, grove: Grove, each: Routed, parameters: Matrix, leaves: Array) -> Piece:
        """Work out the values in each leaf, and look up each query's."""
        piece = grove.piece(each, parameters, None, slice(None))
        feature, tree = np.divmod(piece.inputs, len(self.numbers))
        table = piece.values.swapaxes(1, 2).reshape(-1, parameters.shape[1])
        places = leaves[tree] + piece.values.shape[2] * np.arange(len(tree))[:, None]
        inputs, firsts = np.unique(feature, return_index=True)
        values = np.empty((len(inputs), table.shape[1], leaves.shape[1]))
        for own, by_tree in zip(values, np.split(places, firsts[1:]), strict=False):
            own[:] = (indicator(by_tree.T, len(table)) @ table).T
        return Piece(slice(None), inputs, values, piece.base)


def _nodes(first: int, cover: Array) -> Nodes:
    """The lowest bit is the deepest split. It reads column ``first``, and the others the next."""
    n_splits, depth = len(cover) - 1, len(cover).bit_length() - 1
    children = np.concatenate([~np.arange(len(cover)), np.arange(n_splits)])[: 2 * n_splits]
    columns, zeros = (
        first + np.repeat(np.arange(depth), 2 ** np.arange(depth)[::-1]),
        np.zeros(n_splits),
    )
    return Nodes.leaves_first(
        children[::2], children[1::2], columns, zeros, zeros, cover, n_splits - 1
    )
