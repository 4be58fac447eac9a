"""After a failed replay of a boosted model: is it the data, or something we cannot follow?

The replay takes its scores from the model, so a fault never spreads from tree to tree. A few
wrong rows spoil a few leaves here and there. Changed settings spoil whole trees, in one run.
The thresholds here choose between refusals, and accept nothing as exact.
"""

from dataclasses import replace
from typing import Any

import numpy as np

from skdual._errors import Cause
from skdual._tolerances import STORED_TOTALS
from skdual._typing import Array
from skdual.adapters import TrainingData
from skdual.adapters._boosting.leaf_rules import NewtonRule
from skdual.adapters._boosting.model import Boosted
from skdual.adapters._boosting.replay import replay, require_base, require_related_scores
from skdual.adapters._boosting.trees import ReplayedTree
from skdual.adapters._checks import moved_by_rounding
from skdual.exceptions import ReconstructionError

#: A tree is wholly off if more than this share of its leaves is.
_MOST = 0.5
#: With fewer leaves, a rate and two penalties fit almost any values.
_MIN_LEAVES_TO_SOLVE = 5
_ONE_CALL = "Refit it in one call, with fixed settings."


def likely_cause(model: Boosted, data: TrainingData, leaves: Any) -> Cause | None:
    """Return the setting behind a failed replay; None if the evidence is against the data."""
    suspects, sampler = model.suspects, model.sampler
    if suspects.evident is not None:
        if not suspects.scores_are_partial:
            require_related_scores(model, leaves)
        return suspects.evident
    trees, spoiled = _spoiled_shares(model, leaves, with_bags=True)
    if not spoiled.any():
        return None
    # Bags of unknown size can match a tree by chance, so a few that do say nothing.
    lost_bags = sampler.other_sampler and not sampler.share and any(t.surplus.any() for t in trees)
    if suspects.midway and not lost_bags and _changed_midway(model, leaves, trees, spoiled):
        reason = "Some of its trees follow from these data and others do not"
        return Cause(f"{reason}, as after {suspects.midway}", _ONE_CALL)
    require_base(model)
    require_related_scores(model, leaves)
    if not lost_bags and (stray := _strays(model, data, trees, spoiled)):
        return stray
    if lost_bags or (sampler.start_bags and trees[0].surplus.any()):
        doubtful = lost_bags or not _is_the_right_bag(trees[0])
        return sampler.other_sampler if doubtful and _could_hold_bags(model, leaves) else None
    return _cause_from_the_start(model, trees[0]) if spoiled[0] and _is_wholesale(spoiled) else None


def _cause_from_the_start(model: Boosted, first: ReplayedTree) -> Cause | None:
    """Return why even the first tree is wholly off."""
    suspects, rule = model.suspects, model.leaf_rule
    if not first.surplus.any():
        _require_same_units(rule, first)
        recorded = not np.isnan(first.stored.gain) and not rule.gain_differs(first)
        if suspects.midway and (recorded or _follows_other_settings(rule, first)):
            reason = "Its splits follow from these data and its leaves do not"
            return Cause(f"{reason}, as after {suspects.midway}", _ONE_CALL)
    elif (
        model.loss.has_unit_hessian or model.totals != "hessian"
    ):  # scores do not move these totals
        return None
    if suspects.throughout is None:
        return None
    return Cause(
        "Its leaves do not follow from these data. Either they differ from its training data, or "
        f"it was trained with {suspects.throughout}",
        "Check the data, and pass any scores that training started from as init_score=.",
    )


def _spoiled_shares(
    model: Boosted, leaves: Any, *, with_bags: bool
) -> tuple[list[ReplayedTree], Array]:
    """Return the trees that split, and the share of each one's leaves that is not as stored."""
    rule, trees, shares = model.leaf_rule, [], []
    by_totals = replace(model, leaf_rule=replace(rule, is_known=False))  # takes a bag on those
    for tree in replay(by_totals, leaves, with_bags=with_bags):
        if (n_leaves := np.count_nonzero(tree.stored.is_leaf)) < 2:
            continue
        wrong = tree.surplus != 0
        if not wrong.any() and not rule.verified_steps(tree):
            solved = not rule.is_known and _follows_other_settings(rule, tree)
            wrong = rule.steps(tree).misses & (not solved)
        trees.append(tree)
        shares.append(np.count_nonzero(wrong) / n_leaves)
        if with_bags and model.sampler.other_sampler and tree.surplus.any():
            break  # each bag is searched for from where the last one ended
    return trees, np.array(shares)


def _follows_other_settings(rule: NewtonRule, tree: ReplayedTree) -> bool:
    enough = np.count_nonzero(tree.stored.values) >= _MIN_LEAVES_TO_SOLVE
    return bool(enough) and any(other.verified_steps(tree) for other in rule.solutions([tree]))


def _is_wholesale(spoiled: Array) -> bool:
    return bool(np.median(spoiled[spoiled > 0]) > _MOST)


def _changed_midway(model: Boosted, leaves: Any, trees: list[ReplayedTree], spoiled: Array) -> bool:
    """Say whether some trees are intact, and the others, in one or two runs, are wholly off."""

    def in_runs(shares: Array) -> bool:
        return bool(1 <= np.diff(shares > 0).sum() <= 2 and _is_wholesale(shares))

    if in_runs(spoiled):
        return True
    if model.sampler.start_bags:
        return in_runs(_spoiled_shares(model, leaves, with_bags=False)[1])
    # Or the last tree saw as much as these rows weigh, and the first clearly did not.
    first, last = (abs(t.surplus.sum()) / t.stored.totals.sum() for t in (trees[0], trees[-1]))
    return bool(first > 0.01 and last < first / 20)


def _require_same_units(rule: NewtonRule, first: ReplayedTree) -> None:
    """Refuse outcomes that give the first tree only if rescaled, or only if shifted."""
    for candidate in rule.candidates([first]):
        rate = candidate.best_rate(first)
        if rate and not candidate.steps(first, rate).misses.any():
            if candidate.gain_differs(first):
                raise ReconstructionError("it was fitted on y in other units")
            break
    gaps = rule.steps(first).gap[first.stored.is_leaf]
    if np.ptp(gaps) < 1e-3 * np.abs(gaps).max():
        raise ReconstructionError("its mean outcome is another")


def _strays(
    model: Boosted, data: TrainingData, trees: list[ReplayedTree], spoiled: Array
) -> Cause | None:
    """Return the cause, if the only fault is that a few rows fall in other leaves."""
    moved = 0.0
    for tree, share in zip(trees, spoiled, strict=True):
        total = np.nansum(tree.stored.totals)
        other_rows = model.totals != "hessian" and abs(tree.surplus.sum()) > STORED_TOTALS * total
        if other_rows or (share > _MOST and not tree.surplus.any()):
            return None
        moved = max(moved, np.abs(tree.surplus).sum() / 2 / (total or 1))
    if 0 < moved <= model.suspects.stray_share:
        return model.suspects.strays
    return moved_by_rounding(data, moved)


def _is_the_right_bag(tree: ReplayedTree) -> bool:
    """Say whether a bag has the right total, and few rows out of place."""
    total, surplus = tree.stored.totals.sum(), tree.surplus
    return bool(abs(surplus.sum()) < STORED_TOTALS * total and abs(surplus).sum() < total / 20)


def _could_hold_bags(model: Boosted, leaves: Any) -> bool:
    """Say whether each leaf's rows could contain its bag, and bags have their usual size."""
    shares, expected = [], model.sampler.share
    for tree in replay(model, leaves, with_bags=False):
        if (tree.surplus < -1e-3 * tree.stored.totals).any():
            return False
        stored = tree.stored.totals.sum()
        shares.append(stored / (stored + tree.surplus.sum() or 1))
    if expected is None or len(shares) < 5:
        return True
    return bool(abs(np.mean(shares) - expected) <= 6 * np.std(shares) / np.sqrt(len(shares)))
