"""What ensembles of whole models share."""

from collections.abc import Iterable, Mapping
from dataclasses import replace
from typing import Any

import numpy as np

from skdual._errors import refuse_setting
from skdual._shapley.form import Form
from skdual._sklearn.design import Member
from skdual._sklearn.private import has_own_request
from skdual.adapters import Route, TrainingData, build_route

#: The scales on which a route explains each method.
_SCALES = {
    "predict": ("response",),
    "predict_proba": ("probability",),
    "decision_function": ("log_odds", "margin"),
}


def routed(inner: Any, data: TrainingData) -> TrainingData:
    """Return the data without sample weights, if metadata routing kept them from ``inner``."""
    if data.sample_weight is None or not has_own_request(inner):
        return data
    requests = getattr(inner.get_metadata_routing(), "fit", None)  # routers have none
    declined = requests is not None and requests.requests.get("sample_weight") is False
    return replace(data, sample_weight=None) if declined else data


def member_route(ensemble: Any, member: Any, data: TrainingData, method: str) -> Route:
    """Return the route of what a member's method gives, which is what the ensemble combines."""
    scale = "link" if method == "decision_function" else "response"
    route = build_route(member, replace(routed(member, data), scale=scale))
    if route.scale not in _SCALES[method]:
        raise refuse_setting(
            ensemble,
            f"a {type(member).__name__} member",
            f"that member's weights are on the {route.scale} scale, and it is its {method} that "
            "counts here",
            "Explain the member on its own",
        )
    return route


def class_route(
    ensemble: Any, member: Any, data: TrainingData, position: int, method: str
) -> Route:
    """Return that route for one of the ensemble's classes. A member may have seen their codes."""
    classes = ensemble.classes_
    if np.array_equal(member.classes_, classes):
        return member_route(ensemble, member, replace(data, output=classes[position]), method)
    coded = replace(data, y=data.class_codes(classes), output=position)
    return member_route(ensemble, member, coded, method)


def members_form(routes: Mapping[str, Route], factors: Any) -> Form:
    """Return the form of a sum of named members, each with its factor."""
    return Form.sum([route.form().after(Member(n)) for n, route in routes.items()], factors=factors)


def as_exact_as(members: Iterable[Route], ensemble: Route) -> Route:
    """Return an ensemble's route, which is only as exact and as verified as its members."""
    members = list(members)
    shortcomings = filter(None, (member.shortcoming for member in members))
    strictest = min(shortcomings, key=lambda how: how.max_gap, default=None)
    return replace(ensemble, verified=all(m.verified for m in members)).inexact(strictest)
