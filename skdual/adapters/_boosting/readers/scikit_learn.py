"""scikit-learn's two gradient boosting families."""

import copy
from collections.abc import Iterator
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np
import pandas as pd
from sklearn import ensemble
from sklearn.base import is_classifier
from sklearn.model_selection import train_test_split
from sklearn.utils.class_weight import compute_sample_weight

from skdual._errors import Cause, refuse_setting
from skdual._inputs import as_matrix, column_labels, set_bits
from skdual._parallel import thread_map
from skdual._shapley.form import Form
from skdual._shapley.nodes import Nodes
from skdual._shapley.trees import Trees
from skdual._sklearn import private
from skdual._sklearn.design import Member
from skdual._tolerances import CANCELLING_SUM_EPS, FLOAT32_EPS, SIX_DIGITS
from skdual._typing import Array, Rows
from skdual.adapters import Route, TrainingData, register_adapter
from skdual.adapters._averaging.forest import tree_input, tree_nodes
from skdual.adapters._boosting.losses import LogLoss, Loss, SquaredError, Tweedie
from skdual.adapters._boosting.model import Boosted, Branching, Suspects
from skdual.adapters._boosting.renewal import HuberAroundMedian, Quantile
from skdual.adapters._boosting.route import boosting_route, explained_output, within_limit
from skdual.adapters._boosting.sampling import Bags, Clues, RowSampler, row_mask
from skdual.adapters._boosting.trees import Precision, Tree
from skdual.adapters._meta.members import as_exact_as, member_route
from skdual.adapters._monotone import Splits
from skdual.adapters._quantiles import linear, lower
from skdual.operators import Terms
from skdual.operators._combine import OnResiduals
from skdual.operators._factored import Residuals


@register_adapter(ensemble.GradientBoostingClassifier, ensemble.GradientBoostingRegressor)
def gradient_boosting(model: Any, data: TrainingData) -> Route:
    """The boosting recursion, with the loss's gains and slopes, or its quantiles, held fixed."""
    outcomes, classes = _outcomes(model, data)
    n_scores = outcomes.shape[1]
    trees = [member.tree_ for member in model.estimators_.ravel()]
    shrink = (n_scores - 1) / n_scores or 1

    def leaves(X: Rows) -> list[Array]:
        matrix = tree_input(X)

        def apply(tree: Any) -> Array:
            return np.asarray(tree.apply(matrix), dtype=np.min_scalar_type(tree.node_count))

        return list(thread_map(apply, trees, data.n_jobs if matrix.shape[0] > 2000 else None))

    sampler, rows = _sampler(model, data)
    boosted = Boosted(
        "gradient_boosting",
        [
            Tree(
                model.learning_rate * tree.value[:, 0, 0] * (tree.children_left < 0),
                tree.weighted_n_node_samples * (tree.children_left < 0),
                model.learning_rate * shrink,
                output=number % n_scores,
            )
            for number, tree in enumerate(trees)
        ],
        leaves,
        lambda: Branching([tree_nodes(tree) for tree in trees], tree_input),
        outcomes,
        np.zeros(n_scores),
        base_is_estimated=False,
        output=explained_output(data, classes, n_scores),
        classes=classes,
        weights=data.sample_weight,
        per_round=n_scores,
        loss=_loss(model, n_scores, data.sample_weight is not None, sampler.rows),
        sampler=sampler,
        suspects=_suspects(model),
    )
    return _with_init(model, boosted, data, rows)


def _sampler(model: Any, data: TrainingData) -> tuple[RowSampler, Array]:
    """Return the sampler, and the rows that were not held out, in their order in training."""
    n_rows, stops_early = len(data.y), model.n_iter_no_change is not None
    rows = np.arange(n_rows)
    if model.subsample == 1 and not stops_early:
        return RowSampler(), rows
    if not isinstance(model.random_state, int | np.integer):
        setting = "subsample" if model.subsample < 1 else "n_iter_no_change"
        remedy = "Refit with an integer random_state"
        if model.random_state is None:
            remedy += ", or hand DualExplainer the unfitted estimator"
        reason = f"The rows that {setting} chose cannot be replayed without an integer seed"
        return RowSampler(unreplayable=Cause(reason, f"{remedy}.")), rows
    if stops_early:
        rows = _training_split(model, data, int(model.random_state))
    bags = partial(_bags, model, rows, n_rows) if model.subsample < 1 else None
    return RowSampler(row_mask(rows, n_rows) if stops_early else None, bags), rows


def _suspects(model: Any) -> Suspects:
    if not model.warm_start:
        return Suspects()
    return Suspects(midway="a warm_start with other settings or other data")


def _bags(model: Any, rows: Array, n_rows: int) -> Bags:
    generator = np.random.RandomState(model.random_state)
    size, n_scores = max(1, int(model.subsample * len(rows))), model.estimators_.shape[1]
    bag = np.empty(0)

    def bags(number: int, clues: Clues) -> Array:
        nonlocal bag
        if number % n_scores == 0:
            bag = np.zeros(n_rows, dtype=bool)
            bag[rows] = private.boosting_bag(len(rows), size, generator)
        generator.randint(0, 2**31 - 1)  # each tree draws the seed of its splitter
        return bag

    return bags


def _with_init(model: Any, boosted: Boosted, data: TrainingData, rows: Array) -> Route:
    init, leaves = model.init_, within_limit(boosted).leaves(data.X)
    if isinstance(init, str):  # "zero"
        return boosting_route(boosted, data, leaves)
    if model.init is None:
        if boosted.classes is None:
            base = np.ravel(init.constant_)
        else:
            base = private.boosting_prior_scores(model)
        boosted = replace(boosted, base=base, base_is_estimated=True)
        if boosted.sampler.unreplayable and model.n_iter_no_change is not None:
            # Its rows are unknown, so all rows stand in for them.
            mean = np.average(boosted.outcomes, 0, boosted.base_weights)
            moved = boosted.loss.link.score(mean) - base
            boosted = replace(boosted, base=base + moved - moved.mean() * (len(base) > 1))
        return boosting_route(boosted, data, leaves)
    if not isinstance(boosted.loss, SquaredError):
        why = "its scores are not a sum over rows under this loss"
        raise refuse_setting(model, "an init estimator", why, "Use init=None or 'zero'")
    X, n_rows = tree_input(data.X), len(data.y)
    first = member_route(model, init, replace(data, X=X).subset(rows), "predict")
    fitted = first.evaluate(X).placed(rows, n_rows)
    trees = boosting_route(replace(boosted, init_score=first.predict(X)[None]), data, leaves)
    shift = fitted.offset[:, None] if fitted.offset.any() else None

    def weights(queries: Rows) -> Terms:
        later = trees.evaluate(queries)
        offset = 0 * later.offset if shift is None else -later.weights.dot(shift)[:, 0]
        rounding = later.rounding + 4 * fitted.rounding.max()
        base = first.evaluate(tree_input(queries)).placed(rows, n_rows)
        on_residuals = OnResiduals(later.weights, fitted.weights)
        return Terms.sum({"base": base, "tree": Terms(on_residuals, offset, rounding)})

    def form() -> Form:
        later, residuals = trees.form(), Residuals(fitted.weights)
        base = first.form().on_rows(rows, n_rows).after(Member("init", tree_input))
        on_residuals = [replace(later, constant=None)]
        return Form.sum([base, Form.sum(on_residuals, map=residuals, constant=-fitted.offset)])

    return as_exact_as([trees, first], Route(trees.name, weights, build_form=form))


@register_adapter(ensemble.HistGradientBoostingClassifier, ensemble.HistGradientBoostingRegressor)
def hist_gradient_boosting(model: Any, data: TrainingData) -> Route:
    """As gradient boosting. Rows held out for early stopping get zero weight."""
    outcomes, classes = _outcomes(model, data)
    signs = _monotone_signs(model)
    n_rows, n_scores = outcomes.shape
    loss = _loss(model, n_scores, data.sample_weight is not None)
    renews = isinstance(loss, Quantile)
    trees = [
        Tree(
            nodes["value"] * nodes["is_leaf"],
            nodes["count"] * nodes["is_leaf"].astype(float),
            model.learning_rate * (renews or len(nodes) > 1),  # else an unsplit tree adds nothing
            0.0 if renews else model.l2_regularization + 1e-15,
            number % n_scores,
            rate_is_doubtful=model.warm_start,
            gain=np.nan if renews or signs.any() else nodes["gain"][nodes["is_leaf"] == 0].sum(),
            splits=_splits(nodes, signs) if signs.any() and not renews else None,
        )
        for number, nodes in enumerate(private.hist_nodes(model))
    ]
    weights, rows = data.sample_weight, None
    if getattr(model, "class_weight", None) is not None:
        codes = outcomes.argmax(axis=1) if n_scores > 1 else outcomes[:, 0].astype(int)
        weights = data.weights * compute_sample_weight(model.class_weight, codes)
    # With X_val the flags are the same but no rows are held out, so count them.
    if model.do_early_stopping_ and model.validation_fraction and trees[0].totals.sum() < n_rows:
        rows = row_mask(_training_split(model, data, private.hist_split_seed(model)), n_rows)
    boosted = Boosted(
        "hist_gradient_boosting",
        trees,
        private.hist_router(model),
        partial(_hist_branching, copy.copy(model)),
        outcomes,
        private.hist_baseline(model),
        output=explained_output(data, classes, n_scores),
        classes=classes,
        weights=weights,
        per_round=n_scores,
        totals="rows",
        loss=loss,
        sampler=RowSampler(rows),
        precision=Precision(gradients=FLOAT32_EPS, rates=2 * SIX_DIGITS * model.warm_start),
        suspects=_suspects(model),
    )
    leaves = within_limit(boosted).leaves(data.X)
    return boosting_route(boosted, data, leaves, _lowered(model, boosted, data))


def _hist_branching(model: Any) -> Branching:
    def described(nodes: Array, bitsets: Array) -> Nodes:
        left = np.where(nodes["is_leaf"], -1, nodes["left"].astype(int))
        on_categories = np.flatnonzero(nodes["is_categorical"] * (left >= 0)).tolist()
        return Nodes(
            left,
            nodes["right"],
            nodes["feature_idx"],
            nodes["num_threshold"],
            nodes["missing_go_to_left"],
            nodes["count"],
            categories={k: set_bits(bitsets[nodes["bitset_idx"][k]]) for k in on_categories},
        )

    bitsets, values = private.hist_categories(model)
    trees = list(map(described, private.hist_nodes(model), bitsets))
    return Branching(trees, values, partial(Trees, owners=_column_order(model)))


def _column_order(model: Any) -> Array:
    """Return the features in the order of its trees: the categorical ones first."""
    if model.is_categorical_ is None:
        return np.arange(model.n_features_in_)
    return np.argsort(~model.is_categorical_, kind="stable")


def _monotone_signs(model: Any) -> Array:
    """Return each feature's constraint, in the order of its trees."""
    signs = model.monotonic_cst
    if isinstance(signs, dict):
        signs = [signs.get(name, 0) for name in model.feature_names_in_]
    signs = np.zeros(model.n_features_in_, dtype=int) if signs is None else np.asarray(signs)
    return np.asarray(signs[_column_order(model)])


def _splits(nodes: Array, signs: Array) -> Splits:
    left = np.where(nodes["is_leaf"], -1, nodes["left"].astype(int))
    return Splits(left, nodes["right"], signs[nodes["feature_idx"]])


def _lowered(model: Any, boosted: Boosted, data: TrainingData) -> Iterator[Any]:
    """Yield the leaves with the training rows that sat on a threshold sent left, as they were.

    Its thresholds are training values, so a pipeline step's last digit can move such a row.
    """
    if model.is_categorical_ is None:
        X = as_matrix(data.X)
        lowered = X - (CANCELLING_SUM_EPS + data.rounding) * np.nanmax(np.abs(X), axis=0, initial=0)
        if (columns := column_labels(data.X)) is not None:
            lowered = pd.DataFrame(lowered, columns=columns)
        yield boosted, boosted.leaves(lowered)


def _loss(model: Any, n_scores: int, weighted: bool, rows: Array | None = None) -> Loss:
    is_hist = not hasattr(model, "estimators_")
    # GradientBoosting gives its leaves weights of one, and its initial score none.
    initial = lower if weighted else linear
    method = initial if is_hist else lower
    match model.loss:
        case "squared_error":
            return SquaredError()
        case "log_loss":
            return LogLoss(is_softmax=n_scores > 1, mean_from_gradient=not is_hist)
        case "poisson" | "gamma":
            return Tweedie(1 if model.loss == "poisson" else 2)
        case "absolute_error":
            return Quantile([0.5], method, initial)
        case "quantile":  # levels round as percentages
            return Quantile(
                [100 * (model.quantile if is_hist else model.alpha) / 100], method, initial
            )
        case "huber":
            return HuberAroundMedian(
                [0.5], method, initial, share=100 * model.alpha / 100, rows=rows
            )
    why = "its gradient is not a multiple of the outcome less the mean"
    remedy = f"Refit with loss={'log_loss' if is_classifier(model) else 'squared_error'!r}"
    raise refuse_setting(model, f"loss={model.loss!r}", why, remedy)


def _outcomes(model: Any, data: TrainingData) -> tuple[Array, Any]:
    if not is_classifier(model):
        return data.pick([data.outcomes])[:, None], None
    return data.class_indicators(model.classes_), model.classes_


def _training_split(model: Any, data: TrainingData, seed: int) -> Array:
    """Return the rows left after holding out the validation set, in their new order."""
    classes = data.class_codes(model.classes_) if is_classifier(model) else None
    rows, share = np.arange(len(data.y)), model.validation_fraction
    return np.asarray(
        train_test_split(rows, test_size=share, random_state=seed, stratify=classes)[0]
    )
