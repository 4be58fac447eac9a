"""From the description of a boosted model to its route."""

from collections.abc import Callable, Iterable
from typing import Any

import numpy as np

from skdual._config import require_room
from skdual._shapley.bases import Products
from skdual._shapley.form import LEVEL, OFFSET, Form, Part
from skdual._shapley.nodes import Routed
from skdual._tolerances import FLOAT64_SUM_EPS
from skdual._typing import Array, Matrix, Rows
from skdual.adapters import Route, TrainingData
from skdual.adapters._boosting.diagnosis import likely_cause
from skdual.adapters._boosting.leaf_rules import LeafSteps
from skdual.adapters._boosting.losses import SquaredError
from skdual.adapters._boosting.model import Boosted
from skdual.adapters._boosting.replay import follow, require_base, require_related_scores
from skdual.adapters._boosting.stages import Rounds, stages_of
from skdual.adapters._boosting.trees import ReplayedTree
from skdual.adapters._links import IDENTITY, LOG, SOFTMAX
from skdual.adapters._reference import FrozenFit, Output, Reference
from skdual.adapters._route import Inexact
from skdual.exceptions import ReconstructionError, UnsupportedEstimatorError
from skdual.operators import Factored, Terms
from skdual.operators._base import indicator
from skdual.operators._reweighted import ReweightedMap
from skdual.operators._stagewise import StagewiseMap

#: A leaf that moves a log by this much takes the gradients out of single precision.
_WILD_STEP = 40
#: The bytes that each row keeps for each tree, under a loss other than squared error.
_BYTES_PER_SLOPE, _BYTES_PER_CLASS_SLOPE = 16, 24


def boosting_route(
    model: Boosted,
    data: TrainingData,
    leaves: Any,
    alternatives: Iterable[tuple[Boosted, Any]] = (),
) -> Route:
    """Return the route of a boosted regressor or classifier.

    ``leaves`` are those of the training rows. ``alternatives`` are other descriptions and leaves
    that training may have had, to try in turn.
    """
    if model.loss.link is LOG and max(np.abs(t.values).max() for t in model.trees) > _WILD_STEP:
        raise UnsupportedEstimatorError(
            "This model's training diverged: single leaves multiply its predictions by over 1e17. "
            "Refit it with a lower learning rate, larger leaves or an L2 penalty."
        )
    if (cause := model.sampler.unreplayable) is not None:
        data.require_approximate(*cause)
        require_base(model)
        require_related_scores(model, leaves)
        return _route(model, data, leaves, exact=False).inexact(Inexact(cause.remedy))
    try:
        return _route(model, data, leaves, exact=True)
    except ReconstructionError as error:
        evidence = error
    for other_model, other_leaves in alternatives:
        if route := exact_route(other_model, data, other_leaves):
            return route
    try:
        if (cause := likely_cause(model, data, leaves)) is None:
            raise evidence
    except ReconstructionError as error:
        raise ReconstructionError(f"{error}{model.suspects.hint}") from None
    data.allow_failed_replay(*cause)
    return _route(model, data, leaves, exact=False).inexact(Inexact(cause.remedy))


def within_limit(model: Boosted) -> Boosted:
    """Refuse a model whose slopes would not fit. Readers ask before they route the rows."""
    if not isinstance(model.loss, SquaredError):
        n_rows, n_trees = len(model.outcomes), sum(t.output in model.outputs for t in model.trees)
        size = _BYTES_PER_CLASS_SLOPE if model.loss.link is SOFTMAX else _BYTES_PER_SLOPE
        what = f"The slopes of {n_rows:,} rows in {n_trees:,} trees"
        require_room(size * n_rows * n_trees, what, "Explain a smaller model")
    return model


def explained_output(data: TrainingData, classes: Any, n_outputs: int) -> int:
    """Return the position of the target or the class to explain, among a model's scores."""
    position = data.column if classes is None else data.class_position(classes)
    return position if n_outputs > 1 else 0


def exact_route(model: Boosted, data: TrainingData, leaves: Any) -> Route | None:
    """Return the route if every leaf is as stored, for callers that test a suspicion."""
    try:
        return _route(model, data, leaves, exact=True)
    except ReconstructionError:
        return None


def _route(model: Boosted, data: TrainingData, leaves: Any, *, exact: bool) -> Route:
    """Unless ``exact``, the trees are taken to have been grown on all rows, at their settings."""
    if isinstance(model.loss, SquaredError):
        weights, form = _squared_error(model, *follow(model, leaves, check=exact))
        predict = _predictor(model, lambda values: values[0], on_link=False)
        return Route(model.name, weights, predict=predict, build_form=form)
    trees, steps = follow(model, leaves, check=exact)
    # The model may have rounded its outcomes, and the target is the user's.
    outcomes = model.outcomes.T if model.classes is not None else data.outcomes[None]
    reference = Reference(
        model.loss.link, outcomes, model.base_weights, model.init_score_of_outputs
    )
    output = Output.chosen(reference, data, model.classes)
    weights, form = _reweighted(model, trees, steps, output, exact)
    return Route(
        model.name,
        weights,
        target=output.target,
        predict=_predictor(model, output.pick, on_link=output.on_link),
        scale=output.scale,
        classes=model.classes,
        build_form=form,
    )


def _predictor(
    model: Boosted, pick: Callable[[Array], Array], *, on_link: bool
) -> Callable[..., Array] | None:
    """Return the route's ``predict``, where the model's usual methods do not serve."""
    ask, outputs = model.ask, model.outputs
    if ask is None or (model.has_usual_methods and not on_link and model.init_score is None):
        return None

    def predict(X: Rows, init_score: Array | None = None) -> Array:
        values = np.asarray(ask(X, on_link, init_score), dtype=float)
        return pick(values.reshape(len(values), -1).T[outputs])

    return predict


def _leaf_finder(model: Boosted, first: int) -> Callable[[Rows], Matrix]:
    """Return a function from rows to indicators of their leaves, after ``first`` constant ones."""
    kept = [number for number, tree in enumerate(model.trees) if tree.output in model.outputs]
    starts = np.cumsum([first, *(len(model.trees[number].values) for number in kept)])
    find_leaves = model.leaves

    def features(X: Rows) -> Matrix:
        found = np.asarray(find_leaves(X))
        columns = np.zeros((found.shape[1], first + len(kept)), dtype=np.int64)
        columns[:, first:] = found[kept].T + starts[:-1]
        return indicator(columns, starts[-1])

    return features


def _squared_error(
    model: Boosted, trees: list[ReplayedTree], steps: list[LeafSteps]
) -> tuple[Callable[..., Terms], Callable[[], Form]]:
    """Return the functions of the weights and of the form. Leaf 0 is the initial score."""
    leaf_map = StagewiseMap(stages_of(model, trees, steps), len(model.outcomes), model.weights)
    column, find = model.output, _leaf_finder(model, 1)
    constant = leaf_map.constant(None if model.init_score is None else model.init_score[column])
    # Later trees correct the rounding of earlier ones, so their gaps do not add up.
    shared, level, sizes = _rounding(model, trees)
    # Clipped leaves repeat one value, and so round the same way every time.
    clipped = np.concatenate([(each.step == 0) & (each.shift != 0) for each in steps])
    rounding = np.r_[shared, sizes + model.precision.scores * level / 2 * clipped]
    running = _running_error(model, len(trees))

    def weights(X: Rows, init_score: Array | None = None) -> Terms:
        features, start = find(X), 0.0 if init_score is None else init_score[:, column]
        offset, error = features @ constant + start, features @ rounding + running * np.abs(start)
        return Terms(Factored(features, leaf_map), offset, error)

    def start(X: Rows, init_score: Array | None = None) -> list[Any]:
        return [0.0 if init_score is None else init_score[:, column]]

    def form() -> Form:
        (basis,), values, read = _tree_bases(model)
        given = Part(Form.sum([OFFSET], factors=start), slice(0))
        parts = [Part(LEVEL, slice(1)), Part(basis, slice(1, None)), given]
        return Form(parts, leaf_map, constant, np.r_[model.base[column], values], read=read)

    return weights, form


def _reweighted(
    model: Boosted, trees: list[ReplayedTree], steps: list[LeafSteps], output: Output, exact: bool
) -> tuple[Callable[..., Terms], Callable[[], Form]]:
    """Return the same under any other loss."""
    reference, outputs = output.reference, model.outputs
    rounds = Rounds(model, trees, steps, reference)
    leaf_map = ReweightedMap(rounds, model.row_weights, len(outputs))
    base = model.base[outputs, None]
    start = base - reference.level
    common = start.mean() * (reference.link is SOFTMAX)  # to all classes, and so of no effect
    rounded_start = (start - common) * model.starts_at_reference
    start = np.full_like(start, common) if model.starts_at_reference else start
    # Two runs at once: of all that is not from the outcomes, and of the verified rounding.
    outcomes, scores = np.zeros((2, *reference.outcomes.shape, 2))
    scores[..., 0] = start - common + reference.beyond(model.init_score_of_outputs)
    outcomes[..., 1], scores[..., 1] = (
        reference.outcomes - model.outcomes.T[outputs],
        -rounded_start,
    )
    gaps = np.concatenate([each.gap for each in steps])
    shifts = np.column_stack([np.concatenate(rounds.shifts), gaps])
    outcomes, scores = (each.swapaxes(0, 1).reshape(-1, 2) for each in (outcomes, scores))
    constant, drift = leaf_map.boost(outcomes, scores, shifts).T

    owners = np.concatenate([[outputs.index(t.stored.output)] * len(t.sums) for t in trees])
    fit = FrozenFit.of(output, leaf_map, owners, constant, start)
    values = np.concatenate([tree.stored.values for tree in trees])
    shared, _, sizes = _rounding(model, trees)
    shared, sizes = shared + np.abs(rounded_start), sizes + 2 * np.abs(drift) * exact
    find, running = _leaf_finder(model, 0), _running_error(model, len(trees))

    def weights(X: Rows, init_score: Array | None = None) -> Terms:
        features = find(X)
        own = None if init_score is None else init_score.T[outputs]
        initial = base if own is None else base + own
        rounding = fit.by_score(features, sizes) + shared + running * np.abs(initial)
        return fit.terms(features, initial + fit.by_score(features, values), rounding, own)

    def scores_of(X: Rows, own: Array | None) -> Array:
        return np.asarray(base + fit.by_score(find(X), values) + (0 if own is None else own))

    def form() -> Form:
        bases, stored, read = _tree_bases(model)
        return fit.form(bases, stored, scores_of, read, outputs)

    return weights, form


def _tree_bases(model: Boosted) -> tuple[list[Products], Array, Callable[[Rows], Routed]]:
    """Return each output's trees, the values of all their leaves, and what reads rows for them."""
    branching, bases = model.branching(), []
    for output in model.outputs:
        numbers = [number for number, tree in enumerate(model.trees) if tree.output == output]
        starts = np.cumsum([0, *(len(model.trees[number].values) for number in numbers)])
        bases.append(branching.basis([branching.trees[k] for k in numbers], starts, numbers))
    values = np.concatenate([tree.values for tree in model.trees if tree.output in model.outputs])
    return (
        bases,
        values,
        lambda X: Routed(branching.values(X), np.asarray(model.leaves(X)), branching.absent),
    )


def _running_error(model: Boosted, n_trees: int) -> float:
    """Return the relative error of a running score."""
    n_rounds, precision = n_trees / len(model.outputs), model.precision
    # Saturated and clipped trees repeat their values, and so round the same way every time.
    repeated = 0 if isinstance(model.loss, SquaredError) else precision.scores * n_rounds / 2
    return float((precision.scores + FLOAT64_SUM_EPS) * (2 + np.sqrt(n_rounds)) + repeated)


def _rounding(model: Boosted, trees: list[ReplayedTree]) -> tuple[float, float, Array]:
    """Return the rounding that all queries share, the size of a score, and each leaf's part."""
    precision, running = model.precision, _running_error(model, len(trees))
    y, initial = model.outcomes.T[model.outputs], model.initial_scores()[model.outputs]
    summing = precision.gradients + FLOAT64_SUM_EPS * np.sqrt(y.shape[1])
    level, spread = np.abs(initial).max() + 1, 1.0
    if model.loss.link is IDENTITY:
        level, spread = np.abs(initial).max() + np.abs(y).max(), np.abs(y - initial).max()
    shared = (running + 2 * summing) * level + 8 * (summing + precision.settings) * spread
    values = np.concatenate([tree.stored.values for tree in trees])
    return shared, level, (running + precision.gradients) * np.abs(values)
