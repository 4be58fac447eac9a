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
    #: Under log loss, each row's weighted gradient.
    gradients: Array | None


def replay(model: Boosted, all_leaves: Any, keep: int) -> Iterator[Grown]:
    """Yield the trees of output ``keep``, with gradients from the model's own scores."""
    y = model.outcomes
    scores = np.array(np.broadcast_to(model.base, y.shape).T, order="C")
    weights = np.ones(len(y)) if model.weights is None else model.weights
    logistic = model.classes is not None
    counts_weight = model.totals == "weight" or (
        model.totals == "hessian" and not logistic
    )
    unit, score_unit = 4 * (model.unit + DOUBLE), 2 * (model.score_unit + DOUBLE)
    level = float(np.abs(scores).max() + np.abs(y).max())
    spread = 1.0 if logistic else float(np.abs(y - scores.T).max())
    for number, (tree, stored) in enumerate(zip(model.trees, all_leaves, strict=True)):
        if number % model.per_round == 0:
            gradients, hessians = _derivatives(model, scores)
        leaves, size = stored.astype(np.intp), len(tree.values)
        gradient = gradients[tree.output]
        hessian = weights if hessians is None else hessians[tree.output]
        # Scores accumulate one rounding per round.
        drift = (
            score_unit * (level + logistic * 10) * np.sqrt(1 + number / model.per_round)
        )

        def leaf_sums(values: Array | None, bag: Array | None) -> Array:
            if bag is not None:
                values = bag if values is None else values * bag
            return np.bincount(leaves, values, size)  # noqa: B023

        mass = (
            None
            if model.totals == "rows"
            else model.weights
            if counts_weight
            else hessian
        )
        slack = (1e-6 + unit + logistic * drift) * tree.totals
        if model.totals == "hessian" and logistic:
            slack = slack + unit * leaf_sums(weights, None)
        bag = model.rows
        if model.bags is not None:
            bag = model.bags(
                number,
                lambda drawn: tree.holds(leaf_sums(mass, drawn), slack),  # noqa: B023
                weights if mass is None else mass,
            )
        totals = leaf_sums(mass, bag)
        if model.unreplayable is None and not tree.holds(totals, slack):
            raise BagError(
                f"the leaves of its tree {number} hold other rows than these data give{model.hint}"
            )
        if tree.output == keep:
            same = mass is model.weights
            weight = totals if same else leaf_sums(model.weights, bag)
            curvature = (
                weight
                if hessians is None
                else totals
                if mass is hessian
                else leaf_sums(hessian, bag)
            )
            yield Grown(
                tree,
                stored,
                bag,
                leaf_sums(gradient, bag),
                curvature,
                unit * spread * weight + drift * curvature,
                unit * weight + logistic * drift * curvature,
                (gradient if bag is None else gradient * bag) if logistic else None,
            )
        scores[tree.output] += tree.values.take(leaves)


def _derivatives(model: Boosted, scores: Array) -> tuple[Array, Array | None]:
    """Return the weighted negative gradients, and the hessians unless they are constant."""
    fitted, hessians = scores, None
    if model.classes is not None:
        fitted = expit(scores) if len(scores) == 1 else softmax(scores, axis=0)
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
    raise ReconstructionError(
        f"its leaf values are not those that these data give{model.hint}"
    )


def _declared(model: Boosted, guess: Boosted, grown: Grown) -> Tree:
    if guess is model:
        return grown.tree
    return replace(grown.tree, rate=guess.trees[0].rate, l2=guess.trees[0].l2)


def _rule(model: Boosted, grown: Grown, tree: Tree) -> tuple[LeafRule, bool]:
    values, sums = tree.values, grown.sums
    denominator = grown.hessians + tree.l2
    live = (denominator > 1e-150) & (grown.hessians >= model.min_hessian * (1 - 1e-6))
    step = np.divide(tree.rate, denominator, out=np.zeros(len(values)), where=live)
    slack = step * grown.sum_slack
    relative = np.divide(grown.hessian_slack, denominator, out=0 * step, where=live)
    slack += (relative + 8 * model.unit) * np.abs(values) + DOUBLE * np.abs(
        model.base
    ).max()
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


def _guesses(
    model: Boosted, grown: list[Grown], declared: bool = False
) -> Iterator[Boosted]:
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
            for parts in zip(
                *((g.tree.values, g.sums, g.hessians) for g in sample), strict=True
            )
        )
        largest = np.abs(values).max()
        at_limit = np.abs(values) >= largest * (1 - 1e-6)
        for with_l1, clipped in (
            (False, False),
            (True, False),
            (False, True),
            (True, True),
        ):
            free = (values != 0) & ~(at_limit & clipped)
            columns = np.column_stack([sums, -values, -np.sign(values)])[
                free, : 2 + with_l1
            ]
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
