"""Replaying a boosted model's training, to find and verify what each leaf saw."""

from collections.abc import Iterator
from typing import Any

import numpy as np

from skdual._tolerances import FLOAT64_SUM_EPS, STORED_TOTALS
from skdual._typing import Array
from skdual.adapters._boosting.leaf_rules import LeafSteps, Rows
from skdual.adapters._boosting.losses import Derivatives
from skdual.adapters._boosting.model import Boosted
from skdual.adapters._boosting.renewal import Quantile
from skdual.adapters._boosting.sampling import Clues
from skdual.adapters._boosting.trees import ReplayedTree, Tree
from skdual.adapters._checks import require_related
from skdual.adapters._links import IDENTITY, LOG
from skdual.exceptions import ReconstructionError


def follow(
    model: Boosted, leaves: Any, *, check: bool
) -> tuple[list[ReplayedTree], list[LeafSteps]]:
    """Return the trees to explain and their steps. With ``check``, all must be as stored."""
    if check:
        require_base(model)
    trees = []
    for number, tree in enumerate(replay(model, leaves, with_bags=check)):
        if check and tree.surplus.any():
            raise ReconstructionError(
                f"the leaves of its tree {number} hold other rows than these data give"
            )
        if tree.stored.output in model.outputs:
            trees.append(tree)
    return trees, model.leaf_rule.all_steps(trees, check=check)


def replay(model: Boosted, leaves: Any, *, with_bags: bool = True) -> Iterator[ReplayedTree]:
    """Yield all trees, with gradients from the model's own scores."""
    sampler, outcomes = model.sampler, model.outcomes.T
    bags = sampler.start_bags() if with_bags and sampler.start_bags else None
    scores = model.initial_scores()
    if model.precision.scores:  # so that they round as the model's did
        scores = scores.astype(np.float32)
    # Past a score of 10, the gradients of a link vanish or the means leave all range.
    reach = np.abs(outcomes).max() if model.loss.link is IDENTITY else 10.0
    spread = float(np.abs(outcomes - scores).max())
    rounding = 2 * (model.precision.scores + FLOAT64_SUM_EPS) * (np.abs(scores).max() + reach)
    notes: dict[str, Any] = {}
    for number, (tree, its_leaves) in enumerate(zip(model.trees, leaves, strict=True)):
        if number % model.per_round == 0:
            derivatives = model.loss.derivatives(outcomes, scores)
            derivatives = derivatives._replace(size=derivatives.size or spread)
        drift = rounding * np.sqrt(1 + number / model.per_round)  # one rounding for each round
        places = its_leaves.astype(np.intp)
        rows = Rows(
            model.loss,
            outcomes,
            scores,
            derivatives.gradients,
            model.weights,
            places,
            len(tree.values),
            notes,
        )
        growth = _Growth(model, tree, its_leaves, rows, derivatives, drift)
        clues = Clues(growth.could_be_bag, growth.mass, growth.weighted_derivatives)
        yield growth.on(bags(number, clues) if bags else sampler.rows)
        scores[tree.output] += tree.values.take(places)


def require_base(model: Boosted) -> None:
    """Refuse outcomes that do not give the initial score, where they should."""
    if model.base_is_estimated and not (model.starts_at_reference or model.lacks_a_class):
        kind = "quantile" if isinstance(model.loss, Quantile) else "mean outcome"
        raise ReconstructionError(f"it starts from another {kind} than these data give")


def require_related_scores(model: Boosted, leaves: Any) -> None:
    """Refuse outcomes that the trees' sums follow no better than chance would."""
    scores = model.initial_scores()[model.output]
    for tree, its_leaves in zip(model.trees, leaves, strict=True):
        if tree.output == model.output:
            scores += tree.values[its_leaves]
    require_related(scores, model.outcomes[:, model.output])


class _Growth:
    """One tree, with the gradients that it was grown on."""

    def __init__(
        self,
        model: Boosted,
        tree: Tree,
        leaves: Array,
        rows: Rows,
        derivatives: Derivatives,
        drift: float,
    ) -> None:
        self.model, self.tree, self.leaves, self.drift = model, tree, leaves, drift
        gradients, hessians, self.size, self.bend = derivatives
        self.gradient = gradients[tree.output]
        self.hessian = None if hessians is None else _times(hessians[tree.output], model.weights)
        self.rows, self.places, self.derivatives = rows, rows.places, derivatives
        #: What each row adds to the stored totals; None for ones.
        self.mass = None if model.totals == "rows" else model.weights
        if model.totals == "hessian" and self.hessian is not None:
            self.mass = self.hessian
        self._latest: ReplayedTree | None = None

    def weighted_derivatives(self) -> tuple[Array, Array]:
        """Return the gradients and the hessians of all outputs, times the row weights."""
        gradients, hessians, *_ = self.derivatives
        hessians = np.ones_like(gradients) if hessians is None else hessians
        return _times(gradients, self.model.weights), _times(hessians, self.model.weights)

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
        # The hessian of a probability is a difference, and so rounds as 1 does.
        magnitude = hessians if model.loss.link in (IDENTITY, LOG) else weight
        hessian_slack = rel_eps * magnitude + self.bend * self.drift * hessians
        if model.totals == "rows" and (
            model.weights is not None or (bag is not None and bag.dtype != bool)
        ):
            totals = self._sums(None, None if bag is None else bag > 0)
        else:
            totals = weight if self.mass is model.weights else hessians
        surplus = totals - self.tree.totals
        slack = STORED_TOTALS * self.tree.totals + hessian_slack * (model.totals == "hessian")
        slack += FLOAT64_SUM_EPS * totals.sum()  # a leaf's total may be its parent's less another
        # A stored value may have had the initial score added and taken away.
        floor = self.drift * FLOAT64_SUM_EPS / (precision.scores + FLOAT64_SUM_EPS)
        value_eps = 8 * precision.gradients + precision.settings
        gains = across = None
        if isinstance(model.loss, Quantile):
            parts = model.loss.leaf_gains(
                self.gradient, self.leaves, model.weights, bag, self.tree.output
            )
            rows = np.flatnonzero(parts)
            gains, sums = (rows, parts[rows]), self._sums(parts * self.gradient, None)
            weight = hessians = self._sums(parts, None)
            hessian_slack = 0 * hessians
        else:
            sums = self._sums(_times(self.gradient, model.weights), bag)
            hessians, across = model.leaf_rule.curvature(self.tree, self.rows, sums, hessians)
        self._latest = ReplayedTree(
            stored=self.tree,
            precision=precision,
            leaves=self.leaves,
            bag=bag,
            gains=gains,
            sums=sums,
            hessians=hessians,
            sum_slack=rel_eps * self.size * weight + self.drift * hessians,
            hessian_slack=hessian_slack,
            value_slack=value_eps * np.abs(self.tree.values)
            + floor
            + precision.nudge * self.tree.rate,
            surplus=np.where(np.abs(surplus) > slack, surplus, 0),
            across=across,
        )
        return self._latest

    def could_be_bag(self, bag: Array) -> bool:
        """Test a candidate. Totals can match by chance, so the values must match too."""
        tree, rule = self.on(bag), self.model.leaf_rule
        return not tree.surplus.any() and (not rule.is_known or bool(rule.verified_steps(tree)))


def _times(values: Array, weights: Array | None) -> Array:
    return values if weights is None else values * weights
