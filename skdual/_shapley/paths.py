"""The way to each leaf, as one condition for each feature that is split on along it.

A condition is named by the last node on the way that a split on its feature leads to. All trees
are walked together, level by level.
"""

from collections import defaultdict
from typing import NamedTuple

import numpy as np

from skdual._inputs import slices
from skdual._shapley.bases import CACHED_ENTRIES
from skdual._shapley.nodes import Nodes, Routed
from skdual._typing import Array


class _Level(NamedTuple):
    """The splits at one depth, and for each the condition so far on its feature, or -1."""

    splits: Array
    earlier: Array


class Paths:
    """The leaves of some trees. ``owners`` gives the input feature behind each column.

    Attributes
    ----------
    inputs : the input features that are split on
    feature : for each condition, the position of its feature in ``inputs``
    share : for each condition, the share of the cover that meets it
    groups : leaves with the same number of conditions, and those as leaves by conditions.
        Each leaf's last is -1.
    """

    def __init__(self, nodes: Nodes, roots: Array, owners: Array | None) -> None:
        self.nodes, self.roots = nodes, roots
        is_split = nodes.left >= 0
        columns = nodes.column[is_split]
        # Arrays over the nodes have one more entry, so that -1 is a condition that all rows meet.
        split_on = np.full(len(is_split), -1, dtype=np.int32)
        self.inputs, split_on[is_split] = np.unique(
            columns if owners is None else owners[columns], return_inverse=True
        )
        self.feature = np.full(len(is_split) + 1, -1, dtype=np.int32)
        self.levels: list[_Level] = []
        self.groups = self._descend(split_on)
        self.share = self._shares()
        self._decisions = _Decisions(nodes, np.concatenate([each.splits for each in self.levels]))

    def _descend(self, split_on: Array) -> list[tuple[Array, Array]]:
        nodes, level = self.nodes, self.roots
        conditions, counts = np.full((len(level), 1), -1, dtype=np.int32), np.zeros_like(level)
        found = defaultdict(list)
        while len(level):
            goes_on = nodes.left[level] >= 0
            for count in np.flatnonzero(np.bincount(counts[~goes_on])):
                ending = ~goes_on & (counts == count)
                found[count].append((level[ending], conditions[ending, : count + 1]))
            level, counts = level[goes_on], counts[goes_on]
            widened = np.full((len(level), counts.max(initial=0) + 2), -1, dtype=np.int32)
            kept = min(conditions.shape[1], widened.shape[1])
            widened[:, :kept] = conditions[goes_on, :kept]
            rows, features = np.arange(len(level)), split_on[level]
            # A feature that is met again keeps its place, and a new one takes the first free one.
            same = self.feature.take(widened) == features[:, None]
            same[rows, counts] = True
            place = same.argmax(axis=1)
            self.levels.append(_Level(level, widened[rows, place]))
            level = np.concatenate([nodes.left[level], nodes.right[level]])
            conditions, counts = np.tile(widened, (2, 1)), np.tile(counts + (place == counts), 2)
            conditions[np.arange(len(level)), np.tile(place, 2)] = level
            self.feature[level] = np.tile(features, 2)
        pairs = (zip(*parts, strict=True) for parts in found.values())
        return [(np.concatenate(leaves), np.concatenate(each)) for leaves, each in pairs]

    def _shares(self) -> Array:
        nodes, cover, share = self.nodes, self.nodes.cover.copy(), np.ones(len(self.feature))
        for splits, _ in reversed(self.levels):
            cover[splits] = cover[nodes.left[splits]] + cover[nodes.right[splits]]
        for splits, earlier in self.levels:
            whole = cover[splits]
            for children in (nodes.left[splits], nodes.right[splits]):
                own = np.divide(cover[children], whole, out=0 * whole + 0.5, where=whole > 0)
                share[children] = share[earlier] * own
        return share

    def follow(self, rows: Routed, queries: slice) -> tuple[Array, Array]:
        """Return which conditions the queries meet, and which nodes they reach."""
        nodes, goes_left = self.nodes, self._decisions.go_left(rows, queries)
        meets, reaches = np.empty((2, len(self.feature), goes_left.shape[1]), dtype=bool)
        meets[-1] = reaches[self.roots] = True
        start = 0
        for splits, earlier in self.levels:
            left = goes_left[start : (start := start + len(splits))]
            for state, so_far in ((meets, meets[earlier]), (reaches, reaches[splits])):
                state[nodes.left[splits]] = so_far & left
                state[nodes.right[splits]] = so_far > left
        return meets, reaches


class _Decisions:
    """Some splits, arranged so that each way to read a column is worked out once."""

    def __init__(self, nodes: Nodes, splits: Array) -> None:
        zero_is_missing = 0 if nodes.zero_is_missing is None else nodes.zero_is_missing[splits]
        ways = 4 * nodes.column[splits] + 2 * zero_is_missing + nodes.missing_left[splits]
        self.ways, self.way = np.unique(ways, return_inverse=True)
        self.threshold = nodes.threshold[splits, None]
        by_way = defaultdict(list)
        for place in np.flatnonzero(np.isin(splits, list(nodes.categories))):
            by_way[self.way[place]].append(place)
        #: For splits on categories: their way, their places, the known codes and which go left.
        self.tables = []
        for way, places in by_way.items():
            sets = [nodes.categories[node] for node in splits[places]]
            known, codes = np.unique(np.concatenate([[-np.inf], *sets]), return_inverse=True)
            table = np.zeros((len(sets), len(known) + 1), dtype=bool)
            table[np.repeat(np.arange(len(sets)), list(map(len, sets))), codes[1:]] = True
            table[:, 0] = True
            self.tables.append((way, places, np.r_[known, np.nan], table))

    def go_left(self, rows: Routed, queries: slice) -> Array:
        """Return splits by queries."""
        values = rows.dense(self.ways // 4, queries)
        values[(self.ways & 2 > 0)[:, None] & (values == 0)] = np.nan
        # NaN fails every comparison and so goes right. Minus infinity passes them all.
        values[(self.ways & 1 > 0)[:, None] & np.isnan(values)] = -np.inf
        left = np.empty((len(self.way), values.shape[1]), dtype=bool)
        for some in slices(len(left), CACHED_ENTRIES // values.shape[1]):
            np.less_equal(values[self.way[some]], self.threshold[some], out=left[some])
        for way, places, known, table in self.tables:
            codes = np.trunc(values[way])
            found = np.searchsorted(known, codes)
            left[places] = table[:, np.where(known[found] == codes, found, -1)]
        return left
