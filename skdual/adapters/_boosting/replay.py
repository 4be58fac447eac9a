"""Replaying a boosted model's training, to find and verify what each leaf saw."""

from collections.abc import Iterator
from typing import Any

import numpy as np

from skdual._tolerances import FLOAT64_SUM_EPS, STORED_TOTALS
from skdual._typing import Array
from skdual.adapters._boosting.leaf_rules import LeafSteps
from skdual.adapters._boosting.model import Boosted
from skdual.adapters._boosting.trees import ReplayedTree, Tree
from skdual.adapters._checks import require_close, require_related
from skdual.exceptions import ReconstructionError


def follow(
    model: Boosted, leaves: Any, output: int, *, check: bool
) -> tuple[list[ReplayedTree], list[LeafSteps]]:
    """Return the trees of one output and their steps. With ``check``, all must be as stored."""
    if check:
        require_mean(model, output)
    trees = []
    for number, tree in enumerate(replay(model, leaves, with_bags=check)):
        if check and tree.surplus.any():
            raise ReconstructionError(
                f"the leaves of its tree {number} hold other rows than these data give"
            )
        if tree.stored.output == output:
            trees.append(tree)
    return trees, model.leaf_rule.all_steps(trees, check=check)


def replay(model: Boosted, leaves: Any, *, with_bags: bool = True) -> Iterator[ReplayedTree]:
    """Yield all trees, with gradients from the model's own scores."""
    sampler, outcomes = model.sampler, model.outcomes.T
    bags = sampler.start_bags() if with_bags and sampler.start_bags else None
    scores = np.array(np.broadcast_to(model.base, model.outcomes.shape).T, order="C")
    if model.precision.scores:  # so that they round as the model's did
        scores = scores.astype(np.float32)
    reach, spread = model.loss.sizes(outcomes, scores)
    rounding = 2 * (model.precision.scores + FLOAT64_SUM_EPS) * (np.abs(scores).max() + reach)
    for number, (tree, its_leaves) in enumerate(zip(model.trees, leaves, strict=True)):
        if number % model.per_round == 0:
            gradients, hessians = model.loss.derivatives(outcomes, scores)
            if model.weights is not None:
                gradients *= model.weights
                hessians = None if hessians is None else hessians * model.weights
        drift = rounding * np.sqrt(1 + number / model.per_round)  # one rounding for each round
        hessian = None if hessians is None else hessians[tree.output]
        growth = _Growth(model, tree, its_leaves, gradients[tree.output], hessian, spread, drift)
        yield growth.on(bags(number, growth.could_be_bag, growth.mass) if bags else sampler.rows)
        scores[tree.output] += tree.values.take(growth.places)


def require_mean(model: Boosted, output: int) -> None:
    """Refuse outcomes whose mean is not the initial score, where that should be so."""
    if model.loss.is_quadratic and model.base_is_mean:
        y = model.outcomes[:, output]
        rel_eps = model.precision.gradients + FLOAT64_SUM_EPS * np.sqrt(len(y))
        mean = np.average(y, weights=model.mean_weights)
        require_close(model.base[output], mean, 4 * rel_eps * np.abs(y).max(), "mean outcomes")


def require_related_scores(model: Boosted, leaves: Any, output: int) -> None:
    """Refuse outcomes that the trees' sums follow no better than chance would."""
    scores = np.zeros(len(model.outcomes))
    for tree, its_leaves in zip(model.trees, leaves, strict=True):
        if tree.output == output:
            scores += tree.values[its_leaves]
    require_related(scores, model.outcomes[:, output])


class _Growth:
    """One tree, with the gradients that it was grown on."""

    def __init__(
        self,
        model: Boosted,
        tree: Tree,
        leaves: Array,
        gradient: Array,
        hessian: Array | None,
        spread: float,
        drift: float,
    ) -> None:
        self.model, self.tree, self.leaves = model, tree, leaves
        self.gradient, self.hessian = gradient, hessian
        self.spread, self.drift = spread, drift
        self.places = leaves.astype(np.intp)
        #: What each row adds to the stored totals; None for ones.
        self.mass = None if model.totals == "rows" else model.weights
        if model.totals == "hessian" and hessian is not None:
            self.mass = hessian
        self._latest: ReplayedTree | None = None

    def _sums(self, values: Array | None, bag: Array | None) -> Array:
        if bag is not None:
            values = bag if values is None else values * bag
        return np.bincount(self.places, values, len(self.tree.values))

    def on(self, bag: Array | None) -> ReplayedTree:
        """Return the tree on this bag."""
        if self._latest is not None and self._latest.bag is bag:
            return self._latest
        model, precision, curved = self.model, self.model.precision, self.hessian is not None
        weight = self._sums(model.weights, bag)
        hessians = self._sums(self.hessian, bag) if curved else weight
        rel_eps = 4 * (precision.gradients + precision.settings + FLOAT64_SUM_EPS)
        hessian_slack = rel_eps * weight + curved * self.drift * hessians
        if self.mass is model.weights:
            totals = weight
        else:
            totals = self._sums(None, bag) if self.mass is None else hessians
        surplus = totals - self.tree.totals
        slack = STORED_TOTALS * self.tree.totals + hessian_slack * (model.totals == "hessian")
        # A stored value may have had the initial score added and taken away.
        floor = self.drift * FLOAT64_SUM_EPS / (precision.scores + FLOAT64_SUM_EPS)
        value_eps = 8 * precision.gradients + precision.settings
        gradients = self.gradient if bag is None else self.gradient * bag
        self._latest = ReplayedTree(
            stored=self.tree,
            precision=precision,
            leaves=self.leaves,
            bag=bag,
            gradients=gradients if curved else None,
            sums=self._sums(gradients, None),
            hessians=hessians,
            sum_slack=rel_eps * self.spread * weight + self.drift * hessians,
            hessian_slack=hessian_slack,
            value_slack=value_eps * np.abs(self.tree.values) + floor,
            surplus=np.where(np.abs(surplus) > slack, surplus, 0),
        )
        return self._latest

    def could_be_bag(self, bag: Array) -> bool:
        """Test a candidate. Totals can match by chance, so the values must match too."""
        tree, rule = self.on(bag), self.model.leaf_rule
        return not tree.surplus.any() and (not rule.is_known or bool(rule.verified_steps(tree)))
