"""Replaying a boosted model's training, to find and verify what each leaf saw."""

from collections.abc import Iterator
from typing import Any

import numpy as np
from scipy.special import expit, softmax

from skdual._typing import Array
from skdual.adapters._boosted import Boosted, Tree
from skdual.adapters._leaf_rules import Grown, verified_rule
from skdual.adapters._verify import DOUBLE
from skdual.exceptions import ReconstructionError


def replay(model: Boosted, all_leaves: Any, keep: int) -> Iterator[Grown]:
    """Yield the trees of output ``keep``, having checked what the leaves of every tree hold."""
    for number, grown in enumerate(replay_unchecked(model, all_leaves)):
        if model.unreplayable is None and grown.surplus.any():
            raise ReconstructionError(
                f"the leaves of its tree {number} hold other rows than these data give"
            )
        if grown.tree.output == keep:
            yield grown


def replay_unchecked(model: Boosted, all_leaves: Any) -> Iterator[Grown]:
    """Yield all trees, with gradients from the model's own scores."""
    bags = model.bags and model.bags()
    scores = np.array(np.broadcast_to(model.base, model.outcomes.shape).T, order="C")
    logistic = model.classes is not None
    if model.score_unit:  # so that they round as the model's did
        scores = scores.astype(np.float32)
    level = np.abs(scores).max() + (10 if logistic else np.abs(model.outcomes).max())
    spread = 1.0 if logistic else float(np.abs(model.outcomes - scores.T).max())
    for number, (tree, leaves) in enumerate(zip(model.trees, all_leaves, strict=True)):
        if number % model.per_round == 0:
            gradients, hessians = _derivatives(model, scores)
        # Scores accumulate one rounding per round.
        drift = 2 * (model.score_unit + DOUBLE) * level * np.sqrt(1 + number / model.per_round)
        hessian = None if hessians is None else hessians[tree.output]
        growth = _Growth(model, tree, leaves, gradients[tree.output], hessian, spread, drift)
        yield growth.on(bags(number, growth.could_be_bag, growth.mass) if bags else model.rows)
        scores[tree.output] += tree.values.take(growth.places)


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
        self._latest: Grown | None = None

    def _sums(self, values: Array | None, bag: Array | None) -> Array:
        if bag is not None:
            values = bag if values is None else values * bag
        return np.bincount(self.places, values, len(self.tree.values))

    def on(self, bag: Array | None) -> Grown:
        """Return the tree on this bag."""
        if self._latest is not None and self._latest.bag is bag:
            return self._latest
        model, logistic = self.model, self.hessian is not None
        weight = self._sums(model.weights, bag)
        hessians = self._sums(self.hessian, bag) if logistic else weight
        unit = 4 * (model.unit + model.setting_unit + DOUBLE)
        hessian_slack = unit * weight + logistic * self.drift * hessians
        if self.mass is model.weights:
            totals = weight
        else:
            totals = self._sums(None, bag) if self.mass is None else hessians
        slack = 1e-6 * self.tree.totals + hessian_slack * (model.totals == "hessian")
        gradients = self.gradient if bag is None else self.gradient * bag
        surplus = totals - self.tree.totals
        self._latest = Grown(
            self.tree,
            self.leaves,
            bag,
            self._sums(gradients, None),
            hessians,
            unit * self.spread * weight + self.drift * hessians,
            hessian_slack,
            self.drift * DOUBLE / (model.score_unit + DOUBLE),
            gradients if logistic else None,
            np.where(np.abs(surplus) > slack, surplus, 0),
        )
        return self._latest

    def could_be_bag(self, bag: Array) -> bool:
        """Test a candidate. Totals can match by chance, so the values must match too."""
        grown, model = self.on(bag), self.model
        if grown.surplus.any():
            return False
        return not model.settings_known or verified_rule(model, model, grown) is not None


def _derivatives(model: Boosted, scores: Array) -> tuple[Array, Array | None]:
    """Return the weighted negative gradients, and the hessians unless they are constant."""
    fitted, hessians = scores, None
    if model.classes is not None:
        fitted = expit(scores) if len(scores) == 1 else softmax(scores, axis=0)
        fitted = fitted.astype(float)
        if model.hessian_from_gradient:
            fitted = model.outcomes.T - (model.outcomes.T - fitted)
        hessians = model.hessian_factor * fitted * (1 - fitted)
    gradients = model.outcomes.T - fitted
    if model.weights is not None:
        gradients *= model.weights
        hessians = None if hessians is None else hessians * model.weights
    return gradients, hessians
