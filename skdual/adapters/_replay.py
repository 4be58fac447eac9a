"""Replaying a boosted model's training, to find and verify what each leaf saw."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from scipy.special import expit, softmax

from skdual._typing import Array
from skdual.adapters._boosted import Boosted, Tree
from skdual.adapters._verify import DOUBLE
from skdual.exceptions import ReconstructionError


class BagError(ReconstructionError):
    """A tree's leaves hold other totals than its replayed bag gives."""


@dataclass(frozen=True)
class Grown:
    """A tree beside its training rows. ``sums`` and ``hessians`` run over leaves."""

    tree: Tree
    leaves: Array
    bag: Array | None
    sums: Array
    hessians: Array
    #: How far rounding may move each leaf's sum and hessian.
    sum_slack: Array
    hessian_slack: Array
    #: The rounding of a value that has had the initial score added and taken away.
    floor: float
    #: Under log loss, each row's weighted gradient.
    gradients: Array | None


def replay(model: Boosted, all_leaves: Any, keep: int) -> Iterator[Grown]:
    """Yield the trees of output ``keep``, with gradients from the model's own scores."""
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
        bag = model.bags(number, growth.could_be_bag, growth.mass) if model.bags else model.rows
        grown, holds = growth.on(bag)
        if not holds and model.unreplayable is None:
            raise BagError(
                f"the leaves of its tree {number} hold other rows than these data give{model.hint}"
            )
        if tree.output == keep:
            yield grown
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
        self._latest: tuple[Grown, bool] | None = None

    def _sums(self, values: Array | None, bag: Array | None) -> Array:
        if bag is not None:
            values = bag if values is None else values * bag
        return np.bincount(self.places, values, len(self.tree.values))

    def on(self, bag: Array | None) -> tuple[Grown, bool]:
        """Return the tree on this bag, and whether its leaves hold the stored totals."""
        if self._latest is not None and self._latest[0].bag is bag:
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
        grown = Grown(
            self.tree,
            self.leaves,
            bag,
            self._sums(gradients, None),
            hessians,
            unit * self.spread * weight + self.drift * hessians,
            hessian_slack,
            self.drift * DOUBLE / (model.score_unit + DOUBLE),
            gradients if logistic else None,
        )
        self._latest = (grown, not (np.abs(totals - self.tree.totals) > slack).any())
        return self._latest

    def could_be_bag(self, bag: Array) -> bool:
        """Test a candidate. Totals can match by chance, so the values must match too."""
        grown, holds = self.on(bag)
        model, tree = self.model, self.tree
        if holds and model.settings_known:
            rate = _at_fitted_rate(model, grown, tree).rate
            if tree.rate_is_doubtful or np.isclose(rate, tree.rate, rtol=1e-4):
                tree = replace(tree, rate=rate)
            return _rule(model, grown, tree)[1]
        return holds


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


@dataclass(frozen=True)
class LeafRule:
    """``value = step * (sum of weighted gradients) + shift``, for each leaf of a tree."""

    step: Array
    shift: Array
    #: How far the stored values are from that; verified to be rounding.
    gap: Array


def leaf_rules(model: Boosted, grown: list[Grown]) -> list[LeafRule]:
    """Return each tree's rule, having checked that it gives the stored leaf values."""
    if model.unreplayable is not None:
        guess = model if model.settings_known else next(_guesses(model, grown), model)
        return [_rule(guess, each, _declared(model, guess, each))[0] for each in grown]
    for guess in _guesses(model, grown, declared=True):
        rules = []
        for each in grown:
            tree = _declared(model, guess, each)
            rule, matches = _rule(guess, each, tree)
            if not matches and not model.rates_known:
                rule, matches = _rule(guess, each, _at_fitted_rate(guess, each, tree))
            if not matches:
                break
            rules.append(rule)
        else:
            return rules
    raise ReconstructionError(f"its leaf values are not those that these data give{model.hint}")


def _declared(model: Boosted, guess: Boosted, grown: Grown) -> Tree:
    if guess is model:
        return grown.tree
    return replace(grown.tree, rate=guess.trees[0].rate, l2=guess.trees[0].l2)


def _rule(model: Boosted, grown: Grown, tree: Tree) -> tuple[LeafRule, bool]:
    values, sums = tree.values, grown.sums
    denominator = grown.hessians + tree.l2
    live = (denominator > 1e-150) & ~(tree.totals < model.min_hessian * (1 - 1e-7))
    step = np.divide(tree.rate, denominator, out=np.zeros(len(values)), where=live)
    slack = step * grown.sum_slack
    relative = np.divide(grown.hessian_slack, denominator, out=0 * step, where=live)
    slack += (relative + 8 * model.unit + model.setting_unit) * np.abs(values) + grown.floor
    shift = 0 * step
    if model.l1:
        step = step * (np.abs(sums) > model.l1)
        shift = -model.l1 * np.sign(sums) * step
    if model.max_step:
        limit = tree.rate * model.max_step
        clipped = np.abs(step * sums + shift) > limit
        step, shift = step * ~clipped, np.where(clipped, limit * np.sign(sums), shift)
    gap = np.abs(step * sums + shift - values)
    return LeafRule(step, shift, gap), bool((gap <= slack).all())


def _at_fitted_rate(model: Boosted, grown: Grown, tree: Tree) -> Tree:
    """Return the tree with the rate that best explains its leaves, which then verify it."""
    rule = _rule(model, grown, replace(tree, rate=1.0))[0]
    unit_values = rule.step * grown.sums + rule.shift
    weighted = unit_values * grown.hessians
    size = weighted @ unit_values
    rate = weighted @ tree.values / size if size else tree.rate
    return replace(tree, rate=rate) if rate >= 0 else tree


def _guesses(model: Boosted, grown: list[Grown], declared: bool = False) -> Iterator[Boosted]:
    """Yield the settings to try: those stored, then those that the leaves imply.

    A free leaf obeys ``value * (hessian + l2) = rate * (sum - l1 * sign)``, which is
    linear in rate, l2 and rate * l1. The other leaves must then agree.
    """
    if declared:
        yield model
    if model.settings_known:
        return
    for sample in (grown, grown[:1]):  # under a rate schedule, only one tree will do
        values, sums, hessians = (
            np.concatenate(parts)
            for parts in zip(*((g.tree.values, g.sums, g.hessians) for g in sample), strict=True)
        )
        largest = np.abs(values).max()
        at_limit = np.abs(values) >= largest * (1 - 1e-6)
        for with_l1, clipped in ((False, False), (True, False), (False, True), (True, True)):
            free = (values != 0) & ~(at_limit & clipped)
            columns = np.column_stack([sums, -values, -np.sign(values)])[free, : 2 + with_l1]
            if free.sum() <= columns.shape[1]:
                continue
            scale = 1 / (hessians[free] + 1)
            solution = np.linalg.lstsq(
                columns * scale[:, None], (values * hessians)[free] * scale, rcond=None
            )[0]
            rate, l2 = solution[:2]
            if rate > 0 and l2 > -1e-3:
                yield replace(
                    model,
                    trees=[replace(grown[0].tree, rate=rate, l2=max(l2, 0))],
                    l1=max(solution[2] / rate, 0) if with_l1 else 0.0,
                    max_step=largest / rate * clipped,
                    min_hessian=0.0,
                )
