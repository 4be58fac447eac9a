"""After a failed replay of a boosted model: is it the data, or something we cannot follow?

The replay takes its scores from the model, so a fault never spreads from tree to tree. A few
wrong rows spoil a few leaves here and there. Changed settings spoil whole trees, in one run.
"""

from dataclasses import replace
from itertools import takewhile
from typing import Any

import numpy as np

from skdual._typing import Array
from skdual.adapters._boosted import Boosted, Cause
from skdual.adapters._leaf_rules import (
    Grown,
    follows_other_settings,
    gain_differs,
    is_in_other_units,
    leaf_rule,
    verified_rule,
)
from skdual.adapters._replay import replay_unchecked
from skdual.adapters._route import TrainingData
from skdual.adapters._verify import DOUBLE, require_close, require_related
from skdual.exceptions import ReconstructionError

#: The share of the rows that may lie within rounding of a tree's thresholds.
_NEAR_A_SPLIT = 0.02
_ONE_CALL = "Refit it in one call, with fixed settings."


def likely_cause(model: Boosted, data: TrainingData, leaves: Any, output: int) -> Cause | None:
    """Return the setting behind a failed replay; None if the evidence is against the data."""
    suspects = model.suspects
    if suspects.evident is not None:
        if not suspects.scores_are_partial:
            require_related_scores(model, leaves, output)
        return suspects.evident
    trees = _replayed(model, leaves)
    spoiled = np.array([_spoiled_share(model, each) for each in trees])
    if not spoiled.any():
        return None
    # Bags of unknown size can match a tree by chance, so a few that do say nothing.
    if suspects.sampler and suspects.subsample is None and any(g.surplus.any() for g in trees):
        require_mean(model, output)
        require_related_scores(model, leaves, output)
        return suspects.sampler if _could_hold_bags(model, leaves) else None
    if suspects.midway and (
        _changes_midway(spoiled)
        or (not model.bags and _saw_other_rows_at_first(trees))
        or (model.bags and _changes_midway(_spoiled_without_bags(model, leaves)))
    ):
        reason = "Some of its trees follow from these data and others do not"
        return Cause(f"{reason}, as after {suspects.midway}", _ONE_CALL)
    first = trees[0]
    require_mean(model, output)
    require_related_scores(model, leaves, output)
    if stray := _strays(model, data, trees):
        return stray
    if first.surplus.any() and model.bags:
        total = first.tree.totals.sum()
        # A bag of the right total, with few rows out of place, is the right bag.
        found = abs(first.surplus.sum()) < 1e-6 * total and abs(first.surplus).sum() < total / 20
        return suspects.sampler if not found and _could_hold_bags(model, leaves) else None
    if not spoiled[0] or not _is_wholesale(spoiled):
        return None
    if not first.surplus.any():
        if is_in_other_units(model, first):
            raise ReconstructionError("it was fitted on y in other units")
        if _is_shifted(model, first):
            raise ReconstructionError("its mean outcome is another")
        recorded = not np.isnan(first.tree.gain) and not gain_differs(model, first, first.tree)
        if suspects.midway and (recorded or follows_other_settings(model, first)):
            return Cause(
                "Its splits follow from these data and its leaves do not, as after "
                + suspects.midway,
                _ONE_CALL,
            )
    elif model.classes is None or model.totals != "hessian":  # scores do not move these totals
        return None
    if suspects.throughout is None:
        return None
    return Cause(
        f"Its leaves do not follow from these data. Either they differ from its training "
        f"data, or it was trained with {suspects.throughout}",
        "Check the data, or refit without that.",
    )


def mean_weights(model: Boosted) -> Array:
    """Return each row's weight in the initial mean."""
    weights = np.ones(len(model.outcomes)) if model.weights is None else model.weights
    return weights if model.rows is None else np.asarray(weights * model.rows)


def require_mean(model: Boosted, output: int) -> None:
    """Refuse outcomes whose mean is not the initial score, where that should be so."""
    if model.classes is None and model.base_is_mean:
        y = model.outcomes[:, output]
        tolerance = 4 * (model.unit + DOUBLE * np.sqrt(len(y))) * np.abs(y).max()
        mean = np.average(y, weights=mean_weights(model))
        require_close(model.base[output], mean, tolerance, "mean outcomes")


def require_related_scores(model: Boosted, leaves: Any, output: int) -> None:
    """Refuse outcomes that the trees' sums follow no better than chance would."""
    scores = np.zeros(len(model.outcomes))
    for tree, own in zip(model.trees, leaves, strict=True):
        if tree.output == output:
            scores += tree.values[own]
    require_related(scores, model.outcomes[:, output])


def moved_by_rounding(data: TrainingData, share: float) -> Cause | None:
    """Return the cause of a share of rows in other leaves, if rounding in X can be that."""
    if not (data.rounding and 0 < share <= max(_NEAR_A_SPLIT, 3 / len(data.y))):
        return None
    return Cause(
        "A few rows near its splits fall in other leaves, since what its randomized PCA gave it "
        "in training is known only up to rounding",
        "Give the PCA a random_state, or use float64, and refit.",
    )


def _replayed(model: Boosted, leaves: Any) -> list[Grown]:
    """Return the trees that split, up to the first whose bag is not found."""
    trees: list[Grown] = []
    by_totals = replace(model, settings_known=False)  # accepts a bag whatever its values
    search_is_cheap = model.bags is None or model.suspects.sampler is None
    for each in takewhile(
        lambda _: search_is_cheap or not (trees and trees[-1].surplus.any()),
        replay_unchecked(by_totals, leaves),
    ):
        if np.count_nonzero(each.tree.totals > 0) > 1:
            trees.append(each)
    return trees


def _spoiled_share(model: Boosted, grown: Grown) -> float:
    """Return the share of a tree's leaves that hold other rows, or have another value."""
    if grown.surplus.any():
        wrong = grown.surplus != 0
    elif verified_rule(model, model, grown) or (
        not model.settings_known and follows_other_settings(model, grown)
    ):
        return 0.0
    else:
        wrong = leaf_rule(model, grown, grown.tree)[0].misses
    return float(np.count_nonzero(wrong) / np.count_nonzero(grown.tree.totals > 0))


def _spoiled_without_bags(model: Boosted, leaves: Any) -> Array:
    whole = replace(model, bags=None)
    return np.array([_spoiled_share(whole, each) for each in _replayed(whole, leaves)])


def _is_wholesale(spoiled: Array) -> bool:
    return bool(np.median(spoiled[spoiled > 0]) > 0.5)


def _changes_midway(spoiled: Array) -> bool:
    """Say whether some trees are intact, and the others, in one or two runs, are wholly off."""
    n_changes = np.diff(spoiled > 0).sum()
    return bool(1 <= n_changes <= 2 and _is_wholesale(spoiled))


def _saw_other_rows_at_first(trees: list[Grown]) -> bool:
    """Say whether the last tree saw as much as these rows weigh, and the first did not."""
    first, last = (abs(g.surplus.sum()) / g.tree.totals.sum() for g in (trees[0], trees[-1]))
    return bool(first > 0.01 and last < first / 20)


def _is_shifted(model: Boosted, first: Grown) -> bool:
    """Say whether all leaves of a first tree that holds the mean are off by one constant."""
    rule = leaf_rule(model, first, first.tree)[0]
    gaps = (rule.step * first.sums + rule.shift - first.tree.values)[first.tree.totals > 0]
    return bool(np.ptp(gaps) < 1e-3 * np.abs(gaps).max())


def _strays(model: Boosted, data: TrainingData, trees: list[Grown]) -> Cause | None:
    """Return the cause, if the only fault is that a few rows fall in other leaves."""
    moved = []
    for each in trees:
        total = np.nansum(each.tree.totals)
        if not each.surplus.any() and _spoiled_share(model, each) > 0.5:
            return None
        if model.totals != "hessian" and abs(each.surplus.sum()) > 1e-6 * total:
            return None
        moved.append(np.abs(each.surplus).sum() / 2 / total)
    if 0 < max(moved) <= model.suspects.stray_share:
        return model.suspects.strays
    return moved_by_rounding(data, max(moved))


def _could_hold_bags(model: Boosted, leaves: Any) -> bool:
    """Say whether each leaf's rows could contain its bag, and bags have their usual size."""
    shares: list[float] = []
    for each in replay_unchecked(replace(model, bags=None), leaves):
        if (each.surplus < -1e-3 * each.tree.totals).any():
            return False
        shares.append(each.tree.totals.sum() / (each.hessians.sum() or 1))
    expected = model.suspects.subsample
    if expected is None or len(shares) < 5:
        return True
    return bool(abs(np.mean(shares) - expected) <= 6 * np.std(shares) / np.sqrt(len(shares)))
