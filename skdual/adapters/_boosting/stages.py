"""From replayed trees to what the operators take."""

from collections.abc import Iterator, Sequence
from dataclasses import replace

import numpy as np
from scipy import sparse

from skdual._typing import Array, Matrix
from skdual.adapters._boosting.leaf_rules import LeafSteps
from skdual.adapters._boosting.model import Boosted
from skdual.adapters._boosting.trees import ReplayedTree
from skdual.adapters._links import IDENTITY, SOFTMAX
from skdual.adapters._reference import Reference
from skdual.operators._reweighted import ReweightedTree, Round
from skdual.operators._stages import Blend, Stage

#: A frozen leaf that closes more than this many times its gap leaves a wider one than it found.
_STABLE_RATE = 2.0
#: The share of its gap that such a leaf closes instead.
_CUT_RATE = 0.5


def stages_of(
    model: Boosted, trees: Sequence[ReplayedTree], steps: Sequence[LeafSteps]
) -> list[Stage | Blend]:
    """Return the stages under squared error. The first is the initial score, as one leaf."""
    root = np.zeros(len(model.outcomes), dtype=np.uint8)
    if model.base_is_estimated:
        first = Stage(root, np.array([1 / model.base_weights.sum()]), model.sampler.rows)
    else:
        first = Stage(root, np.zeros(1), shift=model.base[model.outputs])
    stages = [
        Stage(
            tree.leaves,
            each.step,
            tree.bag,
            each.shift if each.shift.any() else None,
            mixing=each.mixing,
        )
        for tree, each in zip(trees, steps, strict=True)
    ]
    together = model.per_round // model.outcomes.shape[1]
    if together == 1:
        return [first, *stages]
    rounds = range(0, len(stages), together)
    return [first, *(Blend([[stage] for stage in stages[k : k + together]]) for k in rounds)]


class Rounds:
    """The rounds under any other loss, with the gains and slopes at the model's own scores.

    They hold numbers for each row and tree, so they are made one at a time. ``shifts`` collects
    each tree's as it goes.
    """

    def __init__(
        self,
        model: Boosted,
        trees: Sequence[ReplayedTree],
        steps: Sequence[LeafSteps],
        reference: Reference,
    ) -> None:
        self.model, self.reference = model, reference
        self.trees = list(zip(trees, steps, strict=True))
        self.shifts: list[Array] = []

    def __iter__(self) -> Iterator[Round]:
        model, loss, outputs = self.model, self.model.loss, self.model.outputs
        outcomes, scores = model.outcomes.T, model.initial_scores()
        origin = self.reference.origin(model.init_score_of_outputs)
        per_round = model.per_round * len(outputs) // len(scores)
        for start in range(0, len(self.trees), per_round):
            gains, lean = loss.gains(outcomes, scores), loss.lean(outcomes, scores)
            own = scores[outputs]
            slopes = None if loss.link is IDENTITY else loss.link.slopes(own, origin)
            coupling = (
                slopes / slopes.sum(axis=0) if slopes is not None and loss.link is SOFTMAX else None
            )
            replayed, steps = zip(*self.trees[start : start + per_round], strict=True)
            trees, effects = [], []
            for tree, each in zip(replayed, steps, strict=True):
                position = outputs.index(tree.stored.output)
                gain = self._gain(tree, None if gains is None else gains[tree.stored.output])
                weights = self.model.row_weights if gain is None else gain
                pull = weights if slopes is None else weights * slopes[position]
                trees.append(ReweightedTree(tree.leaves, each.step, gain, pull, position))
                # Other classes move at the same time, which at most doubles a leaf's effect.
                effect = pull if coupling is None else 2 * pull * (1 - coupling[position])
                effects.append(np.bincount(tree.leaves, effect, len(each.step)))
            step, mixing, cut = _stable_steps(steps, np.concatenate(effects))
            moved = loss.link.mean(own) - loss.link.mean(origin) if cut.any() else None
            first = 0
            for k, (tree, each) in enumerate(zip(replayed, steps, strict=True)):
                leaves = slice(first, first := first + len(each.step))
                trees[k], shift = replace(trees[k], step=step[leaves]), each.shift * ~cut[leaves]
                if lean is not None:
                    total = np.bincount(tree.leaves, trees[k].pull, len(shift))
                    shift = shift - lean[tree.stored.output] * _times_steps(
                        step[leaves], each, cut[leaves], total
                    )
                if moved is not None and cut[leaves].any():
                    excess = tree.stored.values + each.gap - step[leaves] * tree.sums
                    trees[k] = self._rescaling(
                        trees[k], excess * cut[leaves], moved[trees[k].output]
                    )
                self.shifts.append(shift)
                scores[tree.stored.output] += tree.stored.values.take(tree.leaves)
            yield Round(trees, coupling, mixing)

    def _gain(self, tree: ReplayedTree, gain: Array | None) -> Array | None:
        if tree.gains is not None:
            return np.bincount(*tree.gains, len(tree.leaves))
        if tree.bag is not None:
            gain = tree.bag if gain is None else gain * tree.bag
        return None if gain is None else gain * self.model.row_weights

    def _rescaling(self, tree: ReweightedTree, excess: Array, moved: Array) -> ReweightedTree:
        """Return the tree with ``excess`` added to its leaves, in proportion to ``m - m0``.

        Where a model is nearly sure, its hessians vanish and the slopes do not. The frozen step
        would overshoot, and the weights grow without bound. So it is cut to half a step, and the
        rest of the leaf's value scales up the explanation that its rows already have.
        """
        leaves, size = tree.leaves.astype(np.intp), len(excess)
        gain = self.model.row_weights if tree.gain is None else tree.gain
        deviations = self.reference.deviations[tree.output]
        explained, observed = (np.bincount(leaves, gain * v * v, size) for v in (moved, deviations))
        # Rows that have hardly moved have nothing to scale up, so their outcomes take part.
        unmoved = (excess != 0) & (explained < observed / 4)
        total = tree.step * (explained + unmoved * observed)
        factors = np.divide(excess, total, out=0 * excess, where=total > 0)
        tree = replace(tree, pull=tree.pull * (1 - factors.take(leaves) * moved))
        if not unmoved.any():
            return tree
        return replace(tree, gain=gain * (1 + (factors * unmoved).take(leaves) * deviations))


def _times_steps(step: Array, steps: LeafSteps, cut: Array, sums: Array) -> Array:
    """Return what one tree's leaves make of these sums, some of its steps having been cut."""
    return np.asarray(step * sums + (0 if steps.mixing is None else (steps.mixing @ sums) * ~cut))


def _stable_steps(steps: Sequence[LeafSteps], effects: Array) -> tuple[Array, Matrix, Array]:
    """Return a round's steps and their mixing, and which leaves were cut so as not to overshoot.

    ``effects`` are how far each leaf's sum falls for a unit of its score.
    """
    step = np.concatenate([each.step for each in steps])
    starts = np.cumsum([0, *(len(each.step) for each in steps)])
    # A tree's own leaves start where it does, and those of all classes where the round does.
    parts = [
        (m.row + start, m.col + start * (m.shape[0] == m.shape[1]), m.data)
        for each, start in zip(steps, starts, strict=False)
        if (m := each.mixing) is not None
    ]
    rates = step * effects
    if not parts:
        cut, mixing = rates > _STABLE_RATE, None
    else:
        rows, columns, values = map(np.concatenate, zip(*parts, strict=True))
        rates += np.bincount(rows, values * effects[columns], len(step)) * (step == 0)
        cut = rates > _STABLE_RATE
        # A cut leaf's sum changes, so the leaves that read it must stand alone too.
        while (reading := rows[cut[columns] & ~cut[rows]]).size:
            cut[reading] = True
        kept = ~cut[rows]
        mixing = sparse.coo_array(
            (values[kept], (rows[kept], columns[kept])), (len(step), len(step))
        )
    return (
        np.divide(np.minimum(rates, _CUT_RATE), effects, out=step, where=cut & (effects > 0)),
        mixing,
        cut,
    )
