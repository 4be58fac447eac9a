"""Pipelines, searches, and other wrappers that only transform X or choose a model."""

from dataclasses import replace
from typing import Any

import numpy as np

from skdual._inputs import as_dense, as_matrix, count_rows
from skdual._typing import Array, Rows
from skdual.adapters._members import routed
from skdual.adapters._registry import build_route, register_adapter
from skdual.adapters._route import LinearForm, Route, TrainingData
from skdual.adapters._training_output import TrainingOutput, protected
from skdual.adapters._unwrap import transform, unwrap
from skdual.exceptions import ReconstructionError


@register_adapter(
    "sklearn.Pipeline",
    "sklearn.BaseSearchCV",
    "sklearn.GridSearchCV",
    "sklearn.RandomizedSearchCV",
    "sklearn.HalvingGridSearchCV",
    "sklearn.HalvingRandomSearchCV",
    "sklearn.FrozenEstimator",
    "sklearn.FixedThresholdClassifier",
    "sklearn.TunedThresholdClassifierCV",
    "sklearn.RFE",
    "sklearn.RFECV",
    "skdual.DualExplainer",
    route="wrapper",
)
def wrapped(model: Any, data: TrainingData) -> Route:
    """The weights of the model inside, on the transformed rows."""
    steps, final = unwrap(model)
    training = TrainingOutput(data, thorough=False)
    try:
        inner = _final_route(steps, final, data, training)
    except ReconstructionError as error:
        if training.miscount:
            raise ReconstructionError(f"{training.miscount}, and {error}") from None
        # A step may have given the model other values than its transform does.
        training = TrainingOutput(data, thorough=True)
        try:
            inner = _final_route(steps, final, data, training)
        except ReconstructionError as again:
            if not training.unseeded:
                raise
            raise ReconstructionError(
                f"{again} (or the model depends on the last digits of its unseeded "
                f"{training.unseeded}: give that a random_state, and refit)"
            ) from None

    def prepare(X: Rows) -> Rows:
        return transform(steps, protected(steps, X))

    def predict(X: Rows) -> Array:
        """Score with the wrapper's present steps, where it has no method of its own to ask."""
        present, last = unwrap(model)
        if last is not final:
            raise ReconstructionError("The model has changed since fit. Call fit again.")
        return np.asarray(inner.predict(transform(present, X)))

    linear = inner.linear and _through_steps(inner.linear, steps, data.X, training.rebuilt)
    return inner.with_weights(
        lambda X: inner.evaluate(prepare(X)),
        predict=None if inner.predict.usual else predict,
        out_of_bag=inner.out_of_bag,
        linear=linear,
    )


def _final_route(
    steps: list[Any], final: Any, data: TrainingData, training: TrainingOutput
) -> Route:
    design = training.through(steps, data.X)
    rounding = data.rounding + training.rounding
    doubtful = data.doubtful or training.miscount is not None
    return build_route(
        final, replace(routed(final, data), X=design, rounding=rounding, doubtful=doubtful)
    )


def _through_steps(linear: LinearForm, steps: list[Any], train: Rows, rebuilt: bool) -> LinearForm:
    inner = linear.embed

    def embed(X: Rows | None) -> Array:
        assert inner is not None
        if X is None:
            return inner(None)
        rows = transform(steps, protected(steps, X))
        if rebuilt and count_rows(X) == count_rows(train):
            again = transform(steps, protected(steps, train))
            if np.allclose(as_dense(as_matrix(rows)), as_dense(as_matrix(again)), 1e-12, 0):
                return inner(None)  # as keys, the training rows are what the model saw
        return inner(rows)

    return replace(linear, embed=inner and embed, steps=(*steps, *linear.steps))
