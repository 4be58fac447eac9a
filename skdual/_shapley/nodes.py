"""How each library's reader describes its trees, and the rows that go down them."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import numpy as np
from scipy import sparse

from skdual._typing import Array, Matrix


@dataclass(frozen=True)
class Nodes:
    """A tree's splits. Arrays run over its nodes, and a leaf has the number that its library gives.

    Attributes
    ----------
    left, right : the children; negative on leaves
    column, threshold : a row goes left if its value in that column is at most the threshold
    missing_left : whether it goes left if that value is NaN
    cover : the rows, weight or hessian in each leaf, as the library's own SHAP values count them
    zero_is_missing : whether a value of 0 goes where NaN does
    categories : for some nodes, the whole values that go left instead
    """

    left: Array
    right: Array
    column: Array
    threshold: Array
    missing_left: Array
    cover: Array
    root: int = 0
    zero_is_missing: Array | None = None
    categories: Mapping[int, Array] = field(default_factory=dict)

    @classmethod
    def leaves_first(
        cls,
        left: Array,
        right: Array,
        column: Array,
        threshold: Array,
        missing_left: Array,
        cover: Array,
        root: int = 0,
        zero_is_missing: Array | None = None,
        categories: Mapping[int, Array] | None = None,
    ) -> "Nodes":
        """Return a tree whose library numbers its leaves apart from its splits.

        ``cover`` runs over the leaves, and all else over the splits. Child ``~k`` is leaf k.
        """
        n_leaves, none = len(cover), np.full(len(cover), -1)

        def widened(values: Array) -> Array:
            return np.concatenate([none, values])

        left, right = (np.where(each < 0, ~each, each + n_leaves) for each in (left, right))
        return cls(
            widened(left),
            widened(right),
            widened(column),
            widened(threshold),
            widened(missing_left),
            np.concatenate([cover, 0 * left]),
            root + n_leaves if len(left) else 0,
            None if zero_is_missing is None else widened(zero_is_missing),
            {k + n_leaves: codes for k, codes in (categories or {}).items()},
        )

    @classmethod
    def joined(cls, trees: Sequence["Nodes"]) -> tuple["Nodes", Array]:
        """Return several trees as one sequence of nodes, and where each tree begins."""
        sizes = [len(tree.left) for tree in trees]
        starts = np.cumsum([0, *sizes[:-1]])

        def join(name: str, dtype: type) -> Array:
            return np.concatenate([getattr(tree, name) for tree in trees]).astype(dtype)

        left, shift = join("left", int), np.repeat(starts, sizes)
        return cls(
            np.where(left < 0, -1, left + shift),
            join("right", int) + shift,
            join("column", int),
            join("threshold", float),
            join("missing_left", bool),
            join("cover", float),
            zero_is_missing=None
            if trees[0].zero_is_missing is None
            else join("zero_is_missing", bool),
            categories={
                start + node: codes
                for start, tree in zip(starts, trees, strict=True)
                for node, codes in tree.categories.items()
            },
        ), starts


class Routed(NamedTuple):
    """Queries as a library's trees read them.

    Attributes
    ----------
    values : queries by columns
    leaves : what the library itself reports, as trees by queries
    absent : what the gaps of a sparse matrix stand for
    """

    values: Matrix
    leaves: Any
    absent: float = 0.0

    def dense(self, positions: Array, queries: slice) -> Array:
        """Return a new array of these columns by these queries."""
        block = self.values[queries][:, positions].T
        if not sparse.issparse(block):
            return np.array(block, dtype=float, order="C")
        stored, dense = sparse.coo_array(block), np.full(block.shape, self.absent)
        stored.sum_duplicates()
        dense[stored.row, stored.col] = stored.data
        return dense
