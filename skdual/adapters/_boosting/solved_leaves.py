"""Leaves that take more than one plain Newton step, as CatBoost's do."""

from collections.abc import Iterator
from dataclasses import dataclass
from heapq import heappop, heappush
from itertools import count, islice

import numpy as np

from skdual._typing import Array
from skdual.adapters._boosting.leaf_rules import Curvature, NewtonRule, Rows
from skdual.adapters._boosting.trees import Tree

#: How near a path's end must come to the stored values, as a share of the largest.
_SAME_PATH = 1e-7
#: The most steps to try for one tree. Ten steps have 1,023 ends.
_MAX_TRIALS = 1100


@dataclass(frozen=True)
class JointRule(NewtonRule):
    """A leaf's values for all classes solve ``(sum of (diag(p) - p p') + l2 I) v = gradients``."""

    def curvature(self, tree: Tree, rows: Rows, sums: Array, hessians: Array) -> Curvature:
        if tree.output == 0:  # the other classes of the round share it
            p, size = rows.outcomes - rows.gradients, len(sums)
            weighted = p * (1 if rows.weights is None else rows.weights)
            matrix = np.empty((size, len(p), len(p)))
            for k, j in zip(*np.triu_indices(len(p)), strict=True):
                matrix[:, k, j] = matrix[:, j, k] = rows.total(
                    weighted[k] * ((j == k) - p[j]), weigh=False
                )
            inverse = np.linalg.inv(matrix + max(tree.l2, 1e-20) * np.eye(len(p)))
            rows.notes.update(inverse=inverse, sums=np.array([*map(rows.total, rows.gradients)]))
        across = rows.notes["inverse"][:, tree.output].T.copy()
        own, across[tree.output] = across[tree.output].copy(), 0
        return Curvature(1 / own - tree.l2, (across, rows.notes["sums"]))


@dataclass(frozen=True)
class IteratedRule(NewtonRule):
    """Several Newton steps, each halved until the loss falls. A halving uses up a step.

    Together they move a leaf along its first gradient, so they count as one step, under the
    hessian that would have taken it as far.
    """

    n_steps: int = 1
    backtracks: bool = True

    def curvature(self, tree: Tree, rows: Rows, sums: Array, hessians: Array) -> Curvature:
        goal, denominators = tree.values / tree.rate, hessians + float(tree.l2)
        # Once a whole search has failed, the data are in doubt, and others would only take time.
        n_trials = self.n_steps if rows.notes.get("has_failed") else _MAX_TRIALS
        nearest, moves = np.abs(goal).max(), 0 * goal  # it may have taken no step at all
        limit = _SAME_PATH * nearest
        for end in islice(self._ends(tree.l2, rows, sums / (denominators + 1e-300)), n_trials):
            if (distance := np.abs(end - goal).max()) < nearest:
                nearest, moves = distance, end
            if nearest <= limit:
                break
        rows.notes["has_failed"] = rows.notes.get("has_failed") or nearest > 100 * limit
        denominators = np.divide(sums, moves, out=denominators, where=sums * moves > 0)
        return Curvature((denominators if moves.any() else denominators + 1e100) - tree.l2)

    def _ends(self, l2: float, rows: Rows, first: Array) -> Iterator[Array]:
        """Yield every place where the steps may have ended, those with the fewest halvings first.

        CatBoost's loss is approximate, so which steps it took cannot be computed.
        """
        pending, order = [(0, 0, np.zeros(len(first)), first, self.n_steps)], count(1)
        while pending:
            n_halvings, _, start, step, left = heappop(pending)
            yield (moves := start + step)
            if left > 1:
                if self.backtracks:
                    heappush(pending, (n_halvings + 1, next(order), start, step / 2, left - 1))
                gradients, hessians = rows.derivatives_after(moves)
                step = gradients / (hessians + l2 + 1e-300)
                heappush(pending, (n_halvings, next(order), moves, step, left - 1))
