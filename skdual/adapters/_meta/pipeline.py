"""Pipelines, searches, and other wrappers that only transform X or choose a model."""

from collections.abc import Callable
from dataclasses import replace
from functools import partial
from typing import Any, cast

import numpy as np

from skdual._errors import ReplayError, refuse_setting
from skdual._inputs import as_dense, as_matrix, count_rows, take_rows
from skdual._sklearn.stock import is_row_wise, is_stock
from skdual._sklearn.training_output import MODES, RandomStepError, TrainingOutput
from skdual._sklearn.walk import WRAPPERS, Inside, transform, unwrap_once
from skdual._typing import Array, Rows
from skdual.adapters import Route, TrainingData, build_route, register_adapter
from skdual.adapters._checks import drawn_rows
from skdual.adapters._meta.members import routed
from skdual.adapters._output import ModelOutput
from skdual.adapters._registry import find_adapter
from skdual.adapters._route import Sample
from skdual.exceptions import ReconstructionError


@register_adapter(*WRAPPERS, route="wrapper", takes_init_score=True)
def wrapped(model: Any, data: TrainingData) -> Route:
    """The weights of the model inside, on the transformed rows."""
    steps, final, samplers = _inside(model)
    for _, sampler in samplers:
        if not hasattr(sampler, "sample_indices_") or getattr(sampler, "shrinkage", None):
            why = "the model was fitted on rows that it made up, which have no outcome of their own"
            remedy = (
                "Use RandomOverSampler or class_weight, or call its fit_resample yourself and "
                "explain the last step on the result"
            )
            raise refuse_setting(model, f"the sampler {type(sampler).__name__}", why, remedy)
    embed: Callable[[Rows | None], Array] | None
    if steps or samplers:
        inner, training = _final_route(Inside(steps, final, samplers), data)
        is_as_transformed = not (samplers or training.rebuilt) and is_row_wise(steps)
        rebuilt = training.rebuilt and not samplers
        embed = inner.embed and partial(_embed, inner.embed, steps, data.X, rebuilt, bool(samplers))
    else:
        inner = build_route(final, routed(final, data))
        embed, is_as_transformed = inner.embed, True

    def predict(X: Rows, **given: Array) -> Array:
        """Score with the wrapper's present steps, where it has no method of its own to ask."""
        present = _inside(model)
        if present.model is not final:
            raise ReconstructionError("The model has changed since fit. Call fit again.")
        return np.asarray(inner.predict(transform(present.steps, X), **given))

    return inner.with_weights(
        lambda X, **given: inner.evaluate(transform(steps, X), **given),
        predict=None if isinstance(inner.predict, ModelOutput) else predict,
        out_of_bag=inner.out_of_bag,
        sample=inner.sample if is_as_transformed and _only_passes_on(model, final) else None,
        build_form=lambda: inner.form().after(*steps),
        embed=embed,
    )


def _inside(model: Any) -> Inside:
    """Open wrappers down to the first model that the registry gives another adapter."""
    inside = cast(Inside, unwrap_once(model))
    if find_adapter(inside.model)[1].adapter is not wrapped:
        return inside
    steps, final, samplers = _inside(inside.model)
    later = tuple((len(inside.steps) + place, sampler) for place, sampler in samplers)
    return Inside(inside.steps + steps, final, inside.samplers + later)


def _only_passes_on(wrapper: Any, final: Any) -> bool:
    """Say whether all the wrappers around a model are scikit-learn's, unaltered."""
    return wrapper is final or (
        is_stock(wrapper) and _only_passes_on(cast(Inside, unwrap_once(wrapper)).model, final)
    )


def _final_route(inside: Inside, data: TrainingData) -> tuple[Route, TrainingOutput]:
    """Return the final model's route, on the first version of its training rows that it accepts."""
    failures: list[tuple[TrainingOutput, Exception]] = []
    for mode in MODES:
        if mode == "plain" and not failures[0][0].differs:
            continue
        if mode == "thorough" and failures[0][0].miscount:
            break
        training = TrainingOutput(data.y, data.weights.sum(), mode)
        try:
            return _route_on(training, inside, replace(data, tentative=True)), training
        except (ReconstructionError, ReplayError, RandomStepError) as error:
            failures.append((training, error))
    # A reason that leaves the data possibly right outranks evidence from rows wrongly rebuilt.
    training, failure = min(failures, key=lambda pair: isinstance(pair[1], ReconstructionError))
    if isinstance(failure, ReplayError) and data.approximate and not data.tentative:
        return _route_on(training, inside, data), training
    if isinstance(failure, ReconstructionError) and training.miscount:
        raise ReconstructionError(f"{training.miscount}, and {failure}")
    raise failure


def _route_on(training: TrainingOutput, inside: Inside, data: TrainingData) -> Route:
    steps, final, samplers = inside
    seen, rows, done = routed(final, data), np.arange(len(data.y)), 0
    training.y, training.total_weight = data.y, data.weights.sum()
    for place, sampler in samplers:
        drawn = drawn_rows(sampler, seen.y)
        seen = replace(seen, X=training.through(steps[done:place], seen.X)).subset(drawn)
        rows, done, training.y, training.total_weight = rows[drawn], place, seen.y, len(drawn)
    design = training.through(steps[done:], seen.X)
    rounding = data.rounding + training.rounding
    doubtful = data.doubtful or training.miscount is not None
    route = build_route(final, replace(seen, X=design, rounding=rounding, doubtful=doubtful))
    if samplers:
        return replace(route.on_rows(rows, data), predict=route.predict)
    if route.sample is None and data.init_score is None:
        return replace(route, sample=partial(_sample, route, design))
    return route


def _sample(route: Route, design: Rows, rows: Array) -> Sample:
    """The training rows have passed through the steps already, and need not do so again."""
    X = take_rows(design, rows)
    prediction = route.ask(X)
    return Sample(rows, route.evaluate(X), prediction)


def _embed(
    inner: Callable[[Rows | None], Array],
    steps: list[Any],
    train: Rows,
    rebuilt: bool,
    resampled: bool,
    X: Rows | None,
) -> Array:
    if X is None:
        return inner(transform(steps, train) if resampled else None)
    rows = transform(steps, X)
    if rebuilt and count_rows(X) == count_rows(train):
        again = transform(steps, train)
        if np.allclose(as_dense(as_matrix(rows)), as_dense(as_matrix(again)), 1e-12, 0):
            return inner(None)  # as keys, the training rows are what the model saw
    return inner(rows)
