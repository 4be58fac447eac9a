"""Neural networks, approximated by ridge on their last hidden layer."""

import copy
from collections.abc import Callable
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np
from scipy.optimize import minimize_scalar
from scipy.special import expit, log_softmax
from sklearn.neural_network import MLPClassifier, MLPRegressor

from skdual._errors import refuse_setting
from skdual._inputs import as_matrix, column_labels, require_same_columns
from skdual._tolerances import EPOCH_LOSS_FACTOR, STORED_LOSS
from skdual._typing import Array, Matrix, Rows
from skdual.adapters import EmbeddingModel, Route, TrainingData, register_adapter
from skdual.adapters._checks import require_related
from skdual.adapters._linear.features import Features
from skdual.adapters._linear.linked import for_each_score, frozen_map
from skdual.adapters._linear.route import linear_route
from skdual.adapters._links import LOGIT, SOFTMAX
from skdual.adapters._reference import FrozenFit, Output, Reference
from skdual.adapters._route import Inexact
from skdual.exceptions import ReconstructionError
from skdual.operators import ParameterMap, Terms
from skdual.operators._ridge import RidgeMap

_LAST_LAYER = Inexact("A network is only approximated by its last layer; see fidelity_.")
_ACTIVATIONS: dict[str, Callable[[Array], Array]] = {
    "identity": lambda z: z,
    "logistic": expit,
    "relu": lambda z: np.maximum(z, 0),
    "tanh": np.tanh,
}


@register_adapter(MLPClassifier, MLPRegressor, route="neural_network", closed_form=False)
def perceptron(model: Any, data: TrainingData) -> Route:
    """Ridge (or logistic regression) on the last hidden layer, at the best-matching penalty."""
    if getattr(model, "loss", None) == "poisson":
        raise refuse_setting(model, "loss='poisson'", "only squared error has one", "Use that loss")
    _require_approximate(data)
    frozen = copy.deepcopy(model)  # further training edits the layers in place
    classes = getattr(model, "classes_", None)

    def logits(X: Rows) -> Array:
        model.predict(X)  # validates the rows; its probabilities saturate
        return _output(model, X)

    _require_training_loss(model, data, classes)
    if classes is None:
        return _regressor_route(model.predict, partial(_hidden, frozen), data)
    route = _classifier_route(logits, partial(_hidden, frozen), classes, data)
    return replace(route, predict=None) if route.scale == "probability" else route


@register_adapter(EmbeddingModel, route="neural_network")
def embedding_model(model: EmbeddingModel, data: TrainingData) -> Route:
    """The same, for a network from any library."""
    _require_approximate(data)
    columns = column_labels(data.X)

    def predict(X: Rows) -> Any:
        require_same_columns(columns, X)
        return model.predict(X)

    if model.classes is None:
        route = _regressor_route(predict, model.embed, data)
    else:
        route = _classifier_route(predict, model.embed, model.classes, data)
    require_related(route.predict(data.X), route.target)
    return route


def _require_approximate(data: TrainingData) -> None:
    data.require_approximate("A neural network is not a weighted sum of its outcomes", "")


def _hidden(model: Any, X: Rows) -> Matrix:
    activations = as_matrix(X)
    for weights, bias in zip(model.coefs_[:-1], model.intercepts_, strict=False):
        activations = _ACTIVATIONS[model.activation](activations @ weights + bias)
    return activations


def _output(model: Any, X: Rows) -> Array:
    return np.asarray(_hidden(model, X) @ model.coefs_[-1] + model.intercepts_[-1])


def _require_training_loss(model: Any, data: TrainingData, classes: Any) -> None:
    """Compare with what the network recorded: its rows per epoch, and its final loss."""
    n_rows = len(data.y)
    if model.solver != "lbfgs" and not model.warm_start and model.n_iter_ > 1:
        held_out = int(np.ceil(model.validation_fraction * n_rows)) * model.early_stopping
        if model.t_ != model.n_iter_ * (n_rows - held_out):
            raise ReconstructionError("it was fitted on another number of rows")
    output = _output(model, data.X)
    if classes is None:
        data.pick(output.T)
        losses = ((output - data.y.reshape(n_rows, -1)) ** 2).mean(axis=1) / 2
    else:
        scores = np.column_stack([0 * output, output]) if len(classes) == 2 else output
        losses = -log_softmax(scores, axis=1)[np.arange(n_rows), data.class_codes(classes)]
    loss = np.average(losses, weights=data.sample_weight)
    if model.solver == "lbfgs":  # it records the objective at its final weights
        squares = sum((layer.astype(float) ** 2).sum() for layer in model.coefs_)
        loss += model.alpha * squares / (2 * data.weights.sum())
        matches = np.isclose(loss, model.loss_, rtol=STORED_LOSS, atol=1e-6 * np.var(output))
    else:  # an epoch's loss is a running mean, and early stopping returns to an earlier one
        recent = model.loss_curve_[-(model.n_iter_no_change + 2) :]
        slack = (0.1 if model.early_stopping else 0.01) * max(model.loss_curve_)
        matches = loss <= EPOCH_LOSS_FACTOR * max(recent) + slack
    if not matches:
        raise ReconstructionError(
            f"its loss on these data is {loss:.3g}, and was {model.loss_:.3g} in training"
        )


def _regressor_route(
    outputs: Callable[[Rows], Any], embed: Callable[[Rows], Any], data: TrainingData
) -> Route:
    features, design = Features.fit(embed(data.X), True)
    ridge = partial(RidgeMap, design, curvature=data.sample_weight, gain=data.sample_weight)
    fitted = data.pick_column(outputs(data.X))[None]
    coef_map = _best_match(ridge, features, design, data, data.outcomes[None], fitted)
    last_layer = linear_route("neural_network", features, coef_map, None)
    return Route(
        "neural_network",
        lambda X: last_layer.weights(embed(X)),
        target=data.outcomes,
        predict=lambda X: data.pick_column(outputs(X)),
    ).inexact(_LAST_LAYER)


def _classifier_route(
    logits: Callable[[Rows], Any], embed: Callable[[Rows], Any], classes: Any, data: TrainingData
) -> Route:
    def scores_of(X: Rows) -> Array:
        values = np.asarray(logits(X), dtype=float)
        values = values.reshape(len(values), -1).T
        return np.diff(values, axis=0) if len(values) == len(classes) == 2 else values

    features, design = Features.fit(embed(data.X), True)
    link, scores = LOGIT if len(classes) == 2 else SOFTMAX, scores_of(data.X)
    reference = Reference(link, data.class_indicators(classes).T, data.weights)
    output, n_scores = Output.chosen(reference, data, classes), len(scores)

    def common(scores: Array) -> Array:
        """The logit that all classes share, which no label can determine."""
        return np.asarray((scores - reference.level).mean(axis=0) * (link is SOFTMAX))

    slopes, active = (
        link.slopes(scores, reference.level),
        np.ones((design.shape[1], n_scores), bool),
    )
    logistic = partial(frozen_map, design, slopes, data.weights, active=active)
    moved = scores - reference.level - common(scores)
    coef_map = _best_match(logistic, features, design, data, reference.deviations, moved)
    owners = np.repeat(np.arange(n_scores), design.shape[1])
    fit = FrozenFit.of(output, coef_map, owners, np.zeros(len(owners)), np.zeros((n_scores, 1)))

    def weights(X: Rows) -> Terms:
        own = scores_of(X)
        terms = fit.terms(for_each_score(features(embed(X)), n_scores), own)
        return replace(terms, offset=terms.offset + common(own) * output.on_link)

    return Route(
        "neural_network",
        weights,
        target=output.target,
        predict=lambda X: output.pick(scores_of(X) if output.on_link else link.mean(scores_of(X))),
        scale=output.scale,
        classes=classes,
    ).inexact(_LAST_LAYER)


def _best_match(
    coef_map: Callable[[float], ParameterMap],
    features: Features,
    design: Matrix,
    data: TrainingData,
    outcomes: Array,
    fitted: Array,
) -> ParameterMap:
    """Return the map at the penalty that comes nearest to ``fitted``, which is scores by rows."""
    # Penalties are relative to the units' spread, or to their level if they hardly move.
    level = 1e-4 * data.weights.sum() * np.mean(features.shift**2)
    typical = max((data.weights @ (design * design))[1:].mean(), level) or 1.0

    def gap(exponent: float) -> float:
        params = coef_map(typical * 10**exponent).parameters(outcomes.T.ravel())
        return float(np.linalg.norm(design @ params.reshape(len(fitted), -1).T - fitted.T))

    coarse = min(np.arange(-9, 4, 1.5), key=gap)
    best = minimize_scalar(gap, bounds=(coarse - 1.5, coarse + 1.5), options={"xatol": 0.02}).x
    return coef_map(typical * 10**best)
