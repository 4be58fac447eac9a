"""From the description of a boosted model to its route."""

from collections.abc import Iterable, Sequence
from typing import Any

import numpy as np
from scipy import sparse

from skdual._tolerances import FLOAT64_SUM_EPS
from skdual._typing import Array, Matrix, Rows
from skdual.adapters import Route, TrainingData
from skdual.adapters._boosting.diagnosis import likely_cause
from skdual.adapters._boosting.leaf_rules import LeafSteps
from skdual.adapters._boosting.model import Boosted
from skdual.adapters._boosting.replay import follow, require_mean, require_related_scores
from skdual.adapters._boosting.trees import ReplayedTree
from skdual.adapters._route import Inexact
from skdual.exceptions import ReconstructionError
from skdual.operators import Factored, MatrixMap, ParameterMap, Terms
from skdual.operators._base import indicator
from skdual.operators._stages import Blend, Stage
from skdual.operators._stagewise import StagewiseMap


def boosting_route(
    model: Boosted, data: TrainingData, leaves: Any, alternatives: Iterable[Any] = ()
) -> Route:
    """Return the route of a boosted regressor or classifier.

    ``leaves`` are those of the training rows. ``alternatives`` are others that the rows may have
    had in training, to try in turn.
    """
    output, _ = model.loss.output(data, model.outcomes.shape[1])
    if (cause := model.sampler.unreplayable) is not None:
        data.require_approximate(*cause)
        require_mean(model, output)
        require_related_scores(model, leaves, output)
        return _route(model, data, leaves, exact=False).inexact(Inexact(cause.remedy))
    try:
        return _route(model, data, leaves, exact=True)
    except ReconstructionError as error:
        evidence = error
    for other_leaves in alternatives:
        if route := exact_route(model, data, other_leaves):
            return route
    try:
        if (cause := likely_cause(model, data, leaves, output)) is None:
            raise evidence
    except ReconstructionError as error:
        raise ReconstructionError(f"{error}{model.suspects.hint}") from None
    data.allow_failed_replay(*cause)
    return _route(model, data, leaves, exact=False).inexact(Inexact(cause.remedy))


def exact_route(model: Boosted, data: TrainingData, leaves: Any) -> Route | None:
    """Return the route if every leaf is as stored, for callers that test a suspicion."""
    try:
        return _route(model, data, leaves, exact=True)
    except ReconstructionError:
        return None


def _route(model: Boosted, data: TrainingData, leaves: Any, *, exact: bool) -> Route:
    """Unless ``exact``, the trees are taken to have been grown on all rows, at their settings."""
    loss, find_leaves = model.loss, model.leaves
    output, sign = loss.output(data, model.outcomes.shape[1])
    trees, steps = follow(model, leaves, output, check=exact)
    leaf_map: ParameterMap
    if loss.is_quadratic:
        leaf_map = StagewiseMap(stages_of(model, trees, steps, output), len(data.y), model.weights)
        constant = leaf_map.constant()
    else:
        leaf_map = _contributions(trees, steps, sign * data.class_target(loss.classes, signed=True))
        constant = sign * np.concatenate([[model.base[output]], *(each.shift for each in steps)])
    kept = [number for number, tree in enumerate(model.trees) if tree.output == output]
    starts = np.cumsum([1, *(len(tree.sums) for tree in trees)])[:-1]
    rounding = _leaf_rounding(model, trees, steps, output, exact)

    def weights(X: Rows) -> Terms:
        found = np.asarray(find_leaves(X))
        columns = np.zeros((found.shape[1], len(kept) + 1), dtype=np.int64)
        columns[:, 1:] = found[kept].T + starts
        features = indicator(columns, leaf_map.shape[0])
        return Terms(Factored(features, leaf_map), features @ constant, features @ rounding)

    return Route(model.name, weights, predict=model.predict, scale=loss.scale, classes=loss.classes)


def stages_of(
    model: Boosted, trees: Sequence[ReplayedTree], steps: Sequence[LeafSteps], output: int = 0
) -> list[Stage | Blend]:
    """Return the stages of a regressor. The first is its initial score, as one leaf."""
    root = np.zeros(len(model.outcomes), dtype=np.uint8)
    base = model.base[output : output + 1] if model.base.ndim == 1 else np.zeros(1)
    if model.base_is_mean:
        first = Stage(root, np.array([1 / model.mean_weights.sum()]), model.sampler.rows)
    else:
        first = Stage(root, np.zeros(1), shift=base)
    stages = [
        Stage(tree.leaves, each.step, tree.bag, each.shift if each.shift.any() else None)
        for tree, each in zip(trees, steps, strict=True)
    ]
    together = model.per_round // model.outcomes.shape[1]
    if together == 1:
        return [first, *stages]
    rounds = range(0, len(stages), together)
    return [first, *(Blend([[stage] for stage in stages[k : k + together]]) for k in rounds)]


def _contributions(
    trees: Sequence[ReplayedTree], steps: Sequence[LeafSteps], signs: Array
) -> MatrixMap:
    """Return each row's part in each leaf's Newton step. Leaf 0 is the prior."""
    blocks: list[Matrix] = [sparse.csr_array((1, len(signs)))]
    for tree, each in zip(trees, steps, strict=True):
        parts = each.step[tree.leaves] * tree.gradients * signs
        blocks.append(indicator(tree.leaves, len(each.step), parts).T.tocsr())
        blocks[-1].eliminate_zeros()
    return MatrixMap(sparse.vstack(blocks, format="csr"))


def _leaf_rounding(
    model: Boosted, trees: list[ReplayedTree], steps: list[LeafSteps], output: int, exact: bool
) -> Array:
    """Return each leaf's part in a query's rounding. Leaf 0 holds what all share."""
    y, base, precision = model.outcomes[:, output], model.base[..., output], model.precision
    running = (precision.scores + FLOAT64_SUM_EPS) * (2 + np.sqrt(len(trees)))
    if model.loss.is_quadratic:
        # Later trees correct the rounding of earlier ones, so their gaps do not add up.
        level, spread = np.abs(base).max() + np.abs(y).max(), np.abs(y - base).max()
        summing = precision.gradients + FLOAT64_SUM_EPS * np.sqrt(len(y))
        shared = (running + 2 * summing) * level + 8 * (summing + precision.settings) * spread
        # Clipped leaves repeat one value, and so round the same way every time.
        clipped = ((each.step == 0) & (each.shift != 0) for each in steps)
        gaps: list[Any] = [precision.scores * level / 2 * leaves for leaves in clipped]
    else:
        # Saturated trees repeat their values, and so round the same way every time.
        running += precision.scores * len(trees) / 2
        shared = running * (np.abs(base).max() + 1)
        gaps = [np.abs(each.gap) * exact for each in steps]
    sizes = [(running + precision.gradients) * np.abs(tree.stored.values) for tree in trees]
    return np.concatenate([[shared], *map(np.add, gaps, sizes)])
