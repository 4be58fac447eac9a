"""What ensembles of whole models share."""

from collections.abc import Iterable
from dataclasses import replace
from typing import Any

from skdual._errors import refuse_setting
from skdual._sklearn.private import has_own_request
from skdual.adapters import Route, TrainingData, build_route


def routed(inner: Any, data: TrainingData) -> TrainingData:
    """Return the data without sample weights, if metadata routing kept them from ``inner``."""
    if data.sample_weight is None or not has_own_request(inner):
        return data
    requests = getattr(inner.get_metadata_routing(), "fit", None)  # routers have none
    declined = requests is not None and requests.requests.get("sample_weight") is False
    return replace(data, sample_weight=None) if declined else data


def member_route(ensemble: Any, member: Any, data: TrainingData, scale: str) -> Route:
    """Return the route of a member, which must be on the scale the ensemble combines."""
    route = build_route(member, replace(routed(member, data), scale="response"))
    if route.scale != scale:
        raise refuse_setting(
            ensemble,
            f"a {type(member).__name__} member",
            f"that member's weights are on the {route.scale} scale, and members are "
            f"combined on the {scale} scale",
            "Explain the member on its own",
        )
    return route


def as_exact_as(members: Iterable[Route], ensemble: Route) -> Route:
    """Return an ensemble's route, which is only as exact and as verified as its members."""
    members = list(members)
    shortcomings = filter(None, (member.shortcoming for member in members))
    strictest = min(shortcomings, key=lambda how: how.max_gap, default=None)
    return replace(ensemble, verified=all(m.verified for m in members)).inexact(strictest)
