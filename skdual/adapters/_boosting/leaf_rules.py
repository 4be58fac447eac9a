"""How each leaf's value follows from its rows, checked against the stored value."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import takewhile
from typing import Any, NamedTuple, cast

import numpy as np
from scipy import sparse

from skdual._tolerances import STORED_GAINS, STORED_TOTALS
from skdual._typing import Array, Matrix
from skdual.adapters._boosting.losses import Loss
from skdual.adapters._boosting.trees import ReplayedTree, Tree
from skdual.exceptions import ReconstructionError


@dataclass(frozen=True)
class LeafSteps:
    """``value = step * (sum of weighted gradients) + shift``, for each leaf of a tree.

    Some leaves add the sums of other leaves too, as ``mixing @ sums``. Its columns are this tree's
    leaves, or those of all classes in turn.
    """

    step: Array
    shift: Array
    #: What that gives less the stored values, and where it is more than rounding.
    gap: Array
    misses: Array
    mixing: Matrix = None


@dataclass(frozen=True)
class Rows:
    """The training rows as a tree found them. Arrays are outputs by rows, and not weighted.

    Attributes
    ----------
    places : each row's leaf
    notes : for what a rule keeps from tree to tree
    """

    loss: Loss
    outcomes: Array
    scores: Array
    gradients: Array
    weights: Array | None
    places: Array
    n_leaves: int
    notes: dict[str, Any]

    def total(self, values: Array, *, weigh: bool = True) -> Array:
        """Return each leaf's weighted sum."""
        weighted = values * self.weights if weigh and self.weights is not None else values
        return np.bincount(self.places, weighted, self.n_leaves)

    def derivatives_after(self, moves: Array) -> tuple[Array, Array]:
        """Return the leaves' gradients and hessians once a model's one score has moved so."""
        gradients, hessians, *_ = self.loss.derivatives(
            self.outcomes, self.scores + moves.take(self.places)
        )
        return self.total(gradients[0]), self.total(
            np.ones(len(self.places)) if hessians is None else hessians[0]
        )


class Curvature(NamedTuple):
    """The hessian to divide each leaf's sum by, and as in :attr:`ReplayedTree.across`."""

    hessians: Array
    across: tuple[Array, Array] | None = None


@dataclass(frozen=True)
class NewtonRule:
    """``value = rate * (sum - l1 * sign) / (hessian + l2)``, clipped at ``rate * max_step``.

    Attributes
    ----------
    clip_shortens : whether a clipped leaf counts as a shorter step, and not as a constant
    min_hessian : leaves with less are zero, in some versions
    is_known : False if the settings were lost when the model was saved
    solved : the rate and l2 that replace those of the trees
    """

    l1: float = 0.0
    max_step: float = 0.0
    min_hessian: float = 0.0
    is_known: bool = True
    clip_shortens: bool = False
    solved: tuple[float, float] | None = None

    def curvature(self, tree: Tree, rows: Rows, sums: Array, hessians: Array) -> Curvature:
        """Return what a tree's steps follow from, given its leaves' own hessians."""
        return Curvature(hessians)

    def all_steps(self, trees: Sequence[ReplayedTree], *, check: bool) -> list[LeafSteps]:
        """Return each tree's steps. With ``check``, they must give the stored values."""
        if not check:
            rule = self if self.is_known else next(self.solutions(trees), self)
            return [rule.steps(tree) for tree in trees]
        for rule in self.candidates(trees):
            steps = list(takewhile(bool, map(rule.verified_steps, trees)))
            if len(steps) == len(trees):
                return cast(list[LeafSteps], steps)
        raise ReconstructionError("its leaf values are not those that these data give")

    def steps(self, tree: ReplayedTree, rate: float | None = None) -> LeafSteps:
        """Return a tree's steps, at its declared rate or at another."""
        stored = tree.stored
        declared, l2 = self.solved or (stored.rate, stored.l2)
        rate = declared if rate is None else rate
        size = len(tree.sums)
        totals = tree.sums, tree.hessians, tree.sum_slack, tree.hessian_slack
        step, shift, slack = self._free_steps(rate, np.ravel(l2)[:size], *totals)
        too_light = (stored.totals < self.min_hessian * (1 - 1e-7)) & (stored.values == 0)
        step, shift = step * ~too_light, shift * ~too_light
        gap, mixing = step * tree.sums + shift - stored.values, None
        slack = slack + tree.value_slack
        if tree.across is not None:
            steps, sums = rate * tree.across[0], tree.across[1]
            gap, slack = (
                gap + (steps * sums).sum(axis=0),
                slack + np.abs(steps).sum(axis=0) * tree.sum_slack,
            )
            mixing = sparse.coo_array(
                (steps.ravel(), (np.tile(np.arange(size), len(steps)), np.arange(steps.size)))
            )
        elif stored.splits is not None and (np.abs(gap) > slack).any():
            on_nodes = [stored.splits.totals(each) for each in totals]
            node_steps, node_shifts, node_slacks = self._free_steps(rate, l2, *on_nodes)
            values = node_steps * on_nodes[0] + node_shifts
            leaves, nodes, shares = stored.splits.clipped(values)
            is_free = np.bincount(leaves, minlength=size) == 0
            mean, mean_shift, mean_slack = (
                np.bincount(leaves, shares * each[nodes], size)
                for each in (values, node_shifts, node_slacks)
            )
            gap, slack = np.where(is_free, gap, mean - stored.values), slack + mean_slack
            step, shift = step * is_free, shift * is_free + mean_shift
            pairs, beneath = stored.splits.beneath(nodes)
            mixing = sparse.coo_array(
                ((shares * node_steps[nodes])[pairs], (leaves[pairs], beneath)), (size, size)
            )
        return LeafSteps(step, shift, gap, ~(np.abs(gap) <= slack), mixing)

    def _free_steps(
        self,
        rate: float,
        l2: Any,
        sums: Array,
        hessians: Array,
        sum_slack: Array,
        hessian_slack: Array,
    ) -> tuple[Array, Array, Array]:
        """Return the step and the shift of nodes with these totals, and their value's rounding."""
        denominator = hessians + l2
        live = denominator > 1e-150
        step = np.divide(rate, denominator, out=np.zeros(len(sums)), where=live)
        relative = np.divide(hessian_slack, denominator, out=0 * step, where=live)
        slack = step * sum_slack
        shift = 0 * step
        if self.l1:
            step = step * (np.abs(sums) > self.l1)
            shift = -self.l1 * np.sign(sums) * step
        if self.max_step:
            limit = rate * self.max_step
            size = np.abs(step * sums + shift)
            clipped = size > limit
            if self.clip_shortens:
                share = np.divide(limit, size, out=np.ones(len(size)), where=clipped)
                step, shift = step * share, shift * share
            else:
                step, shift = step * ~clipped, np.where(clipped, limit * np.sign(sums), shift)
        return step, shift, slack + relative * np.abs(step * sums + shift)

    def verified_steps(self, tree: ReplayedTree) -> LeafSteps | None:
        """Return a tree's steps, if they give its stored values."""
        stored, rounding = tree.stored, tree.precision.rates
        rate = self.solved[0] if self.solved else stored.rate
        steps = self.steps(tree)
        if steps.misses.any() and (stored.rate_is_doubtful or rounding):
            rate = self.best_rate(tree)
            steps = self.steps(tree, rate)
        if steps.misses.any():
            return None
        if abs(rate - stored.rate) <= rounding * stored.rate:
            return steps
        # A rate that was solved for would absorb any scale of y. The gain does not.
        return steps if stored.rate_is_doubtful and not self.gain_differs(tree) else None

    def best_rate(self, tree: ReplayedTree) -> float:
        """Return the rate that best explains a tree's leaves, which can then verify it."""
        at_one = self.steps(tree, 1.0).gap + tree.stored.values
        weighted = at_one * tree.hessians
        size = weighted @ at_one
        rate = weighted @ tree.stored.values / size if size else -1.0
        return float(rate if rate >= 0 else tree.stored.rate)

    def gain_differs(self, tree: ReplayedTree) -> bool:
        """Say whether the rows contradict the gain that a tree's splits recorded."""

        def gain(sums: Array, hessians: Array, l1: float) -> float:
            shrunk = np.maximum(np.abs(sums) - self.l1, 0)
            step = np.divide(shrunk, hessians, out=0 * shrunk, where=hessians > 0)
            step = np.minimum(step, self.max_step or np.inf)
            return float(step @ (2 * (np.abs(sums) - l1) - hessians * step))

        l2, recorded = self.solved[1] if self.solved else tree.stored.l2, tree.stored.gain
        l2 = np.ravel(l2)[: len(tree.sums)]
        root = tree.sums.sum(keepdims=True), tree.hessians.sum(keepdims=True) + np.min(l2)
        for l1 in {self.l1, 0.0 if self.max_step else self.l1}:  # XGBoost drops it if it clips
            leaves = gain(tree.sums, tree.hessians + l2, l1)
            slack = gain(np.abs(tree.sums) + tree.sum_slack, tree.hessians + l2, l1) - leaves
            # scikit-learn does not take off the root's own gain.
            gap = min(abs(recorded - leaves + gain(*root, l1)), abs(recorded - leaves))
            if not gap > STORED_GAINS * leaves + 2 * slack:
                return False
        return True

    def candidates(self, trees: Sequence[ReplayedTree]) -> Iterator["NewtonRule"]:
        """Yield this rule, and then any that the leaves imply if its settings were lost."""
        yield self
        if not self.is_known:
            yield from self.solutions(trees)

    def solutions(self, trees: Sequence[ReplayedTree]) -> Iterator["NewtonRule"]:
        """Yield the rules that the leaves imply.

        A free leaf obeys ``value * (hessian + l2) = rate * (sum - l1 * sign)``, which is
        linear in rate, l2 and rate * l1. The other leaves must then agree.
        """
        for sample in (trees, trees[:1]):  # under a rate schedule, only one tree will do
            values = np.concatenate([tree.stored.values for tree in sample])
            sums = np.concatenate([tree.sums for tree in sample])
            hessians = np.concatenate([tree.hessians for tree in sample])
            largest = np.abs(values).max()
            at_limit = np.abs(values) >= largest * (1 - STORED_TOTALS)
            for with_l1, clipped in ((False, False), (True, False), (False, True), (True, True)):
                free = (values != 0) & ~(at_limit & clipped)
                columns = np.column_stack([sums, -values, -np.sign(values)])[free, : 2 + with_l1]
                if free.sum() <= columns.shape[1]:
                    continue
                scale = 1 / (hessians[free] + 1)
                known = (values * hessians)[free] * scale
                rate, l2, *rest = np.linalg.lstsq(columns * scale[:, None], known, rcond=None)[0]
                if rate > 0 and l2 > -1e-3:
                    l1 = max(rest[0] / rate, 0) if with_l1 else 0.0
                    limit, solved = largest / rate * clipped, (rate, max(l2, 0))
                    yield replace(self, l1=l1, max_step=limit, min_hessian=0.0, solved=solved)
