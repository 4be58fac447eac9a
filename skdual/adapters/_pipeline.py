"""Pipelines, searches, and other wrappers that only transform X or choose a model."""

from dataclasses import replace
from typing import Any

import numpy as np

from skdual._errors import ReplayError
from skdual._inputs import as_dense, as_matrix, count_rows
from skdual._typing import Array, Rows
from skdual.adapters._members import routed
from skdual.adapters._registry import build_route, register_adapter
from skdual.adapters._route import LinearForm, Route, TrainingData, refuse_setting
from skdual.adapters._training_output import MODES, RandomStepError, TrainingOutput, protected
from skdual.adapters._unwrap import is_a, is_sampler, transform, unwrap, unwrap_once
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
    _refuse_samplers(model)
    inner, training = _final_route(steps, final, data)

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


def _refuse_samplers(model: Any) -> None:
    while (parts := unwrap_once(model)) is not None:
        for _, step in model.steps if is_a(model, "Pipeline") else ():
            if is_sampler(step):
                why = "the model was fitted on rows that it drew or made up"
                remedy = "Call its fit_resample yourself and explain the last step on the result"
                raise refuse_setting(model, f"the sampler {type(step).__name__}", why, remedy)
        model = parts[1]


def _final_route(steps: list[Any], final: Any, data: TrainingData) -> tuple[Route, TrainingOutput]:
    """Return the final model's route, on the first version of its training rows that it accepts."""
    failures: list[tuple[TrainingOutput, Exception]] = []
    for mode in MODES if steps else ("usual",):
        if mode == "plain" and not failures[0][0].differs:
            continue
        if mode == "thorough" and failures[0][0].miscount:
            break
        training = TrainingOutput(data, mode)
        try:
            return _route_on(training, steps, final, replace(data, tentative=True)), training
        except (ReconstructionError, ReplayError, RandomStepError) as error:
            failures.append((training, error))
    # A reason that leaves the data possibly right outranks evidence from rows wrongly rebuilt.
    training, failure = min(failures, key=lambda pair: isinstance(pair[1], ReconstructionError))
    if isinstance(failure, ReplayError) and data.approximate and not data.tentative:
        return _route_on(training, steps, final, data), training
    if isinstance(failure, ReconstructionError) and training.miscount:
        raise ReconstructionError(f"{training.miscount}, and {failure}")
    raise failure


def _route_on(training: TrainingOutput, steps: list[Any], final: Any, data: TrainingData) -> Route:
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
