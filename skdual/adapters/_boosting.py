"""From the description of a boosted model to its route."""

from collections.abc import Iterable, Sequence
from contextlib import suppress
from dataclasses import replace
from typing import Any

import numpy as np
from scipy import sparse

from skdual._typing import Array, Matrix, Rows
from skdual.adapters._boosted import Boosted, Cause
from skdual.adapters._diagnosis import (
    likely_cause,
    mean_weights,
    require_mean,
    require_related_scores,
)
from skdual.adapters._leaf_rules import Grown, LeafRule, leaf_rules
from skdual.adapters._replay import replay
from skdual.adapters._route import Route, TrainingData
from skdual.adapters._verify import DOUBLE
from skdual.exceptions import ReconstructionError
from skdual.operators import Factored, MatrixMap, ParameterMap, Terms
from skdual.operators._base import indicator
from skdual.operators._stages import Blend, Stage
from skdual.operators._stagewise import StagewiseMap


def boosting_route(
    model: Boosted,
    data: TrainingData,
    alternatives: Iterable[tuple[Boosted, Any]] = (),
    leaves: Any = None,
) -> Route:
    """Return the route of a boosted regressor or classifier.

    ``alternatives`` are other ways in which it may have been trained, to try in turn, each
    with the leaves of the training rows.
    """
    leaves, output = model.leaves(data.X) if leaves is None else leaves, _output(model, data)[0]
    if (cause := model.unreplayable) is not None:
        data.require_approximate(*cause)
        require_mean(model, output)
        require_related_scores(model, leaves, output)
        return _approximate_route(model, data, leaves, cause)
    try:
        return exact_route(model, data, leaves)
    except ReconstructionError as error:
        evidence = error
    for other, its_leaves in alternatives:
        with suppress(ReconstructionError):
            return exact_route(other, data, its_leaves)
    try:
        if (cause := likely_cause(model, data, leaves, output)) is None:
            raise evidence
    except ReconstructionError as error:
        raise ReconstructionError(f"{error}{model.suspects.hint}") from None
    data.allow_failed_replay(*cause)
    return _approximate_route(model, data, leaves, cause)


def exact_route(model: Boosted, data: TrainingData, leaves: Any) -> Route:
    """Return the route, having checked every leaf of every tree."""
    require_mean(model, _output(model, data)[0])
    return _route(model, data, leaves)


def _approximate_route(model: Boosted, data: TrainingData, leaves: Any, cause: Cause) -> Route:
    """Return the route of the same trees, had each been grown on all rows at its settings."""
    route = _route(replace(model, bags=None, unreplayable=cause), data, leaves)
    return replace(route, exact=False, advice=cause.remedy)


def _output(model: Boosted, data: TrainingData) -> tuple[int, int]:
    """Return which score is explained, and its sign."""
    if model.classes is None:
        return (data.column if model.outcomes.shape[1] > 1 else 0), 1
    position = data.class_position(model.classes)
    return (position, 1) if len(model.classes) > 2 else (0, 2 * position - 1)


def _route(model: Boosted, data: TrainingData, all_leaves: Any) -> Route:
    fields, (output, sign) = dict(model.fields), _output(model, data)
    if model.classes is not None:
        fields |= {"scale": "log_odds", "classes": model.classes}
    grown = list(replay(model, all_leaves, output))
    rules = leaf_rules(model, grown)
    leaf_map: ParameterMap
    if model.classes is None:
        leaf_map = StagewiseMap(stages_of(model, grown, rules, output), len(data.y), model.weights)
        constant = leaf_map.constant()
    else:
        target = data.class_target(model.classes, signed=True)
        leaf_map = _contributions(grown, rules, sign * target)
        constant = sign * np.concatenate([[model.base[output]], *(rule.shift for rule in rules)])
    kept = [number for number, tree in enumerate(model.trees) if tree.output == output]
    starts = np.cumsum([1, *(len(each.tree.values) for each in grown)])[:-1]
    gaps = _leaf_rounding(model, grown, rules, output)
    find_leaves = model.leaves

    def weights(X: Rows) -> Terms:
        found = np.asarray(find_leaves(X))
        columns = np.zeros((found.shape[1], len(kept) + 1), dtype=np.int64)
        columns[:, 1:] = found[kept].T + starts
        leaves = indicator(columns, leaf_map.shape[0])
        return Terms(Factored(leaves, leaf_map), leaves @ constant, leaves @ gaps)

    return Route(model.name, weights, **fields)


def stages_of(
    model: Boosted, grown: Sequence[Grown], rules: Sequence[LeafRule], output: int = 0
) -> list[Stage | Blend]:
    """Return the stages of a regressor. The first is its initial score, as one leaf."""
    root = np.zeros(len(model.outcomes), dtype=np.uint8)
    base = model.base[output : output + 1] if model.base.ndim == 1 else np.zeros(1)
    if model.base_is_mean:
        first = Stage(root, np.array([1 / mean_weights(model).sum()]), model.rows)
    else:
        first = Stage(root, np.zeros(1), shift=base)
    trees = [
        Stage(each.leaves, rule.step, each.bag, rule.shift if rule.shift.any() else None)
        for each, rule in zip(grown, rules, strict=True)
    ]
    together = model.per_round // model.outcomes.shape[1]
    if together == 1:
        return [first, *trees]
    rounds = range(0, len(trees), together)
    return [first, *(Blend([[tree] for tree in trees[k : k + together]]) for k in rounds)]


def _contributions(grown: Sequence[Grown], rules: Sequence[LeafRule], signs: Array) -> MatrixMap:
    """Return each row's part in each leaf's Newton step. Leaf 0 is the prior."""
    blocks: list[Matrix] = [sparse.csr_array((1, len(signs)))]
    for each, rule in zip(grown, rules, strict=True):
        parts = rule.step[each.leaves] * each.gradients * signs
        blocks.append(indicator(each.leaves, len(rule.step), parts).T.tocsr())
        blocks[-1].eliminate_zeros()
    return MatrixMap(sparse.vstack(blocks, format="csr"))


def _leaf_rounding(
    model: Boosted, grown: Sequence[Grown], rules: Sequence[LeafRule], output: int
) -> Array:
    """Return each leaf's part in a query's rounding. Leaf 0 holds what all share."""
    y = model.outcomes[:, output]
    base = np.abs(model.base[..., output]).max()
    level = base + (np.abs(y).max() if model.classes is None else 0)
    running = (model.score_unit + DOUBLE) * (2 + np.sqrt(len(grown)))
    if model.classes is None:
        # Later trees correct the rounding of earlier ones, so their gaps do not add up.
        spread = np.abs(y - model.base[..., output]).max()
        shared = running * level + (model.unit + DOUBLE * np.sqrt(len(y))) * (
            2 * level + 8 * spread
        )
        shared += 8 * model.setting_unit * spread
        # Clipped leaves repeat one value, and so round the same way every time.
        clipped = ((rule.step == 0) & (rule.shift != 0) for rule in rules)
        gaps: list[Any] = [model.score_unit * level / 2 * leaves for leaves in clipped]
    else:
        # Saturated trees repeat their values, and so round the same way every time.
        running += model.score_unit * len(grown) / 2
        shared = running * (level + 1)
        gaps = [rule.gap * (model.unreplayable is None) for rule in rules]
    sizes = [(running + model.unit) * np.abs(each.tree.values) for each in grown]
    return np.concatenate([[shared], *(gap + size for gap, size in zip(gaps, sizes, strict=True))])
