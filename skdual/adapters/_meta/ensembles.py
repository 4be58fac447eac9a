"""Voting, stacking, and one model for each target."""

from collections.abc import Mapping
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np
from sklearn.base import is_classifier
from sklearn.ensemble import StackingRegressor, VotingClassifier, VotingRegressor
from sklearn.multioutput import MultiOutputRegressor

from skdual._errors import refuse_setting
from skdual._inputs import as_matrix, count_rows
from skdual._shapley.form import Form
from skdual._sklearn.walk import unwrap
from skdual._tolerances import PREDICTION_ROUNDINGS
from skdual._typing import Rows
from skdual.adapters import Route, TrainingData, build_route, register_adapter
from skdual.adapters._linear.coefficients import read_linear_model
from skdual.adapters._meta.members import as_exact_as, class_route, member_route, members_form
from skdual.exceptions import UnsupportedEstimatorError
from skdual.operators import Terms


@register_adapter(VotingClassifier, VotingRegressor)
def voting(model: Any, data: TrainingData) -> Route:
    """The weighted mean of the members' weights."""
    if is_classifier(model) and model.voting != "soft":
        why = "a majority vote has no probability"
        raise refuse_setting(model, "voting='hard'", why, "Use voting='soft'")
    routes, scale = (
        _member_routes(model, data),
        "probability" if is_classifier(model) else "response",
    )
    given = np.ones(len(model.estimators)) if model.weights is None else model.weights
    votes = {n: vote for (n, _), vote in zip(model.estimators, given, strict=True) if n in routes}
    shares = {name: vote / sum(votes.values()) for name, vote in votes.items()}
    settings = {_settings(model.named_estimators_[name]) for name in routes}
    reseeded = len(routes) > 1 and len(settings) == len(set(shares.values())) == 1

    def weights(X: Rows) -> Terms:
        return Terms.sum(_scaled(routes, shares, X), random_members=reseeded)

    form = partial(members_form, routes, [shares[name] for name in routes])
    return as_exact_as(routes.values(), Route("voting", weights, scale=scale, build_form=form))


@register_adapter(StackingRegressor)
def stacking(model: StackingRegressor, data: TrainingData) -> Route:
    """The members' weights times the final model's coefficients, which are held fixed.

    Its intercept, and any features passed through, are the offset.
    """
    steps, final = unwrap(model.final_estimator_)
    try:
        linear = read_linear_model(final, None)
    except UnsupportedEstimatorError:
        linear = None
    if linear is None or steps or linear.scale != "response":
        setting = f"final_estimator={type(model.final_estimator_).__name__}"
        why = "only a plain linear model keeps the members' weights"
        raise refuse_setting(model, setting, why, "Use one such as RidgeCV")
    routes = _member_routes(model, data)
    intercept, slopes = linear.params[0], linear.params[1:]
    shares, passed = dict(zip(routes, slopes, strict=False)), slopes[len(routes) :]
    rel_eps, n_rows = PREDICTION_ROUNDINGS * linear.rel_eps, len(data.y)
    rounding = rel_eps * np.abs(data.outcomes).max() * (1 + np.abs(slopes).sum())

    def weights(X: Rows) -> Terms:
        offset = np.full(count_rows(X), intercept) + (as_matrix(X) @ passed if len(passed) else 0)
        rest = replace(Terms.constant(offset, n_rows), rounding=rounding + rel_eps * abs(offset))
        return Terms.sum(_scaled(routes, shares, X) | {"final_estimator": rest})

    def form() -> Form:
        rest = Form.line(np.r_[intercept, passed], n_rows)
        return Form.sum([members_form(routes, slopes[: len(routes)]), rest])

    return as_exact_as(routes.values(), Route("stacking", weights, build_form=form))


@register_adapter(MultiOutputRegressor, route="wrapper")
def one_of_several(model: MultiOutputRegressor, data: TrainingData) -> Route:
    """The weights of the chosen target's model."""
    column = data.y.reshape(len(data.y), -1)[:, data.column]
    member = data.pick(model.estimators_)
    route = build_route(member, replace(data, y=column, output=None))
    inner = route.transform_target
    return replace(route, transform_target=inner and (lambda y: inner(data.pick_column(y))))


def _member_routes(model: Any, data: TrainingData) -> dict[str, Route]:
    def route(member: Any) -> Route:
        if not is_classifier(model):
            return member_route(model, member, data, "predict")
        return class_route(
            model, member, data, data.class_position(model.classes_), "predict_proba"
        )

    members = model.named_estimators_.items()  # a text among them is "drop"
    return {name: route(member) for name, member in members if not isinstance(member, str)}


def _scaled(routes: Mapping[str, Route], shares: Mapping[str, float], X: Rows) -> dict[str, Terms]:
    return {name: route.evaluate(X).scaled(shares[name]) for name, route in routes.items()}


def _settings(model: Any) -> str:
    """Return a model's class and settings, apart from its seeds."""
    settings = {
        name: type(value) if hasattr(value, "get_params") else value
        for name, value in model.get_params().items()
        if not name.endswith(("random_state", "steps"))
    }
    return repr((type(model), settings))
