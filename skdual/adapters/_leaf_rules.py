"""How each leaf's value follows from its rows, checked against the stored value."""

from collections.abc import Iterator
from dataclasses import dataclass, replace

import numpy as np

from skdual._typing import Array
from skdual.adapters._boosted import Boosted, Tree
from skdual.exceptions import ReconstructionError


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
        return [leaf_rule(guess, each, _declared(model, guess, each))[0] for each in grown]
    for guess in _guesses(model, grown, declared=True):
        rules = []
        for each in grown:
            tree = _declared(model, guess, each)
            rule, matches = leaf_rule(guess, each, tree)
            if not matches and not model.rates_known:
                rule, matches = leaf_rule(guess, each, at_fitted_rate(guess, each, tree))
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


def leaf_rule(model: Boosted, grown: Grown, tree: Tree) -> tuple[LeafRule, bool]:
    """Return the rule at this tree's settings, and whether it gives the stored values."""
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


def at_fitted_rate(model: Boosted, grown: Grown, tree: Tree) -> Tree:
    """Return the tree with the rate that best explains its leaves, which then verify it."""
    rule = leaf_rule(model, grown, replace(tree, rate=1.0))[0]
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
