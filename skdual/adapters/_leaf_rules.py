"""How each leaf's value follows from its rows, checked against the stored value."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from itertools import takewhile
from typing import cast

import numpy as np

from skdual._typing import Array
from skdual.adapters._boosted import Boosted, Tree
from skdual.exceptions import ReconstructionError

_RATE_ROUNDING = 1e-5  # LightGBM's text keeps six digits
_GAIN_ROUNDING = 1e-3  # gains are differences of float32 numbers, or have six digits each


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
    #: What the leaves hold less what the tree stores; 0 where that is only rounding.
    surplus: Array


@dataclass(frozen=True)
class LeafRule:
    """``value = step * (sum of weighted gradients) + shift``, for each leaf of a tree."""

    step: Array
    shift: Array
    #: How far the stored values are from that, and where that is more than rounding.
    gap: Array
    misses: Array


def leaf_rules(model: Boosted, grown: list[Grown]) -> list[LeafRule]:
    """Return each tree's rule, having checked that it gives the stored leaf values."""
    if model.unreplayable is not None:
        guess = model if model.settings_known else next(_guesses(model, grown), model)
        return [leaf_rule(guess, each, _declared(model, guess, each))[0] for each in grown]
    for guess in _guesses(model, grown, declared=True):
        rules = list(takewhile(bool, (verified_rule(model, guess, each) for each in grown)))
        if len(rules) == len(grown):
            return cast(list[LeafRule], rules)
    raise ReconstructionError("its leaf values are not those that these data give")


def verified_rule(model: Boosted, guess: Boosted, grown: Grown) -> LeafRule | None:
    """Return a tree's rule under these settings, if it gives the stored values."""
    tree = _declared(model, guess, grown)
    rule, matches = leaf_rule(guess, grown, tree)
    if not matches and (tree.rate_is_doubtful or model.rates_rounded):
        tree = at_fitted_rate(guess, grown, tree)
        rule, matches = leaf_rule(guess, grown, tree)
    # A rate that was solved for would absorb any scale of y. The gain does not.
    solved = abs(tree.rate - grown.tree.rate) > _RATE_ROUNDING * grown.tree.rate
    if solved and matches:
        matches = grown.tree.rate_is_doubtful and not gain_differs(guess, grown, tree)
    return rule if matches else None


def follows_other_settings(model: Boosted, grown: Grown) -> bool:
    """Say whether some rate and penalties give a tree's values, with leaves to spare."""
    free = replace(model, settings_known=False)
    enough = bool(np.count_nonzero(grown.tree.values) > 4)
    return enough and any(verified_rule(free, guess, grown) for guess in _guesses(free, [grown]))


def is_in_other_units(model: Boosted, grown: Grown) -> bool:
    """Say whether the rows give a tree's values only at a rate that its gain rules out."""
    for guess in _guesses(model, [grown], declared=True):
        tree = at_fitted_rate(guess, grown, _declared(model, guess, grown))
        if tree.rate and leaf_rule(guess, grown, tree)[1]:
            return gain_differs(guess, grown, tree)
    return False


def gain_differs(model: Boosted, grown: Grown, tree: Tree) -> bool:
    """Say whether the rows contradict the gain that a tree's splits recorded."""

    def gains(sums: Array, hessians: Array, l1: float) -> float:
        shrunk = np.maximum(np.abs(sums) - model.l1, 0)
        step = np.divide(shrunk, hessians, out=0 * shrunk, where=hessians > 0)
        step = np.minimum(step, model.max_step or np.inf)
        return float(step @ (2 * (np.abs(sums) - l1) - hessians * step))

    sums, hessians = grown.sums, grown.hessians + tree.l2
    root = sums.sum(keepdims=True), grown.hessians.sum(keepdims=True) + np.min(tree.l2)
    for l1 in {model.l1, 0.0 if model.max_step else model.l1}:  # XGBoost drops it if it clips
        leaves = gains(sums, hessians, l1)
        slack = gains(np.abs(sums) + grown.sum_slack, hessians, l1) - leaves
        # scikit-learn does not take off the root's own gain.
        gap = min(abs(tree.gain - leaves + gains(*root, l1)), abs(tree.gain - leaves))
        if not gap > _GAIN_ROUNDING * leaves + 2 * slack:
            return False
    return True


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
    misses = ~(gap <= slack)
    return LeafRule(step, shift, gap, misses), not misses.any()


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
