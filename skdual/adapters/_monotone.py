"""Monotone constraints, which scikit-learn, LightGBM and XGBoost enforce in one way.

From the root down, each node's value is clipped to its bounds. A split on a constrained feature
makes the mean of its two children a new bound. So a clipped leaf is a mean of other nodes.
"""

from collections import defaultdict
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from skdual._typing import Array


@dataclass(frozen=True)
class Splits:
    """A tree's shape. Arrays run over its nodes.

    Attributes
    ----------
    left, right : the children; negative on leaves
    signs : 1 where the right child may not be below the left, -1 for the reverse, else 0
    """

    left: Array
    right: Array
    signs: Array
    root: int = 0

    @cached_property
    def _spans(self) -> tuple[Array, Array, Array]:
        """The leaves from left to right, and where each node's begin and end among them."""
        left, right = self.left.tolist(), self.right.tolist()
        starts, stops, stack = [0] * len(left), [0] * len(left), [self.root]
        leaves: list[int] = []
        while stack:
            node = stack.pop()
            if node < 0:  # back from its children
                stops[~node] = len(leaves)
                continue
            starts[node], stops[node] = len(leaves), len(leaves) + 1
            if left[node] < 0:
                leaves.append(node)
            else:
                stack += ~node, right[node], left[node]
        return np.array(leaves), np.array(starts), np.array(stops)

    def beneath(self, nodes: Array) -> tuple[Array, Array]:
        """Return pairs of a position in ``nodes`` and a leaf under that node."""
        leaves, starts, stops = self._spans
        sizes = stops[nodes] - starts[nodes]
        positions = np.repeat(np.arange(len(nodes)), sizes)
        return positions, leaves[
            np.arange(len(positions)) + (stops[nodes] - sizes.cumsum())[positions]
        ]

    @cached_property
    def _all_pairs(self) -> tuple[Array, Array]:
        return self.beneath(np.arange(len(self.left)))

    def totals(self, per_leaf: Array) -> Array:
        """Return each node's sum over its leaves."""
        nodes, leaves = self._all_pairs
        return np.bincount(nodes, per_leaf[leaves], len(self.left))

    def clipped(self, values: Array) -> tuple[Array, Array, Array]:
        """Return clipped leaves, the nodes whose free ``values`` they average, and the shares."""
        left, right, signs, free = (
            each.tolist() for each in (self.left, self.right, self.signs, values)
        )
        found: list[tuple[int, int, float]] = []
        # A value or a bound comes with its shares of the nodes.
        stack: list[tuple[int, _Mean, _Mean, _Mean]] = [
            (self.root, (free[self.root], {self.root: 1.0}), (-np.inf, {}), (np.inf, {}))
        ]
        while stack:
            node, own, low, high = stack.pop()
            if left[node] < 0:
                if own[1].get(node) != 1:
                    found += [(node, source, share) for source, share in own[1].items()]
                continue
            first, second = (
                low if free[k] < low[0] else high if free[k] > high[0] else (free[k], {k: 1.0})
                for k in (left[node], right[node])
            )
            sign = signs[node]
            middle = _middle(first, second) if sign else low
            stack.append(
                (left[node], first, middle if sign < 0 else low, middle if sign > 0 else high)
            )
            stack.append(
                (right[node], second, middle if sign > 0 else low, middle if sign < 0 else high)
            )
        table = np.reshape(found, (-1, 3))
        return table[:, 0].astype(int), table[:, 1].astype(int), table[:, 2]


_Mean = tuple[float, dict[int, float]]


def _middle(first: _Mean, second: _Mean) -> _Mean:
    shares: dict[int, float] = defaultdict(float)
    for node, share in (*first[1].items(), *second[1].items()):
        shares[node] += share / 2
    return (first[0] + second[0]) / 2, shares
