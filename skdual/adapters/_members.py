"""What ensembles of whole models share."""

from collections.abc import Iterable
from dataclasses import replace
from typing import Any

from skdual.adapters._registry import build_route
from skdual.adapters._route import Route, TrainingData, refuse_setting
from skdual.adapters._sklearn_private import has_own_request


def routed(inner: Any, data: TrainingData) -> TrainingData:
    """Return the data without sample weights, if metadata routing kept them from ``inner``."""
    if data.sample_weight is None or not has_own_request(inner):
        return data
    requests = getattr(inner.get_metadata_routing(), "fit", None)  # routers have none
    declined = requests is not None and requests.requests.get("sample_weight") is False
    return replace(data, sample_weight=None) if declined else data


def member_route(ensemble: Any, member: Any, data: TrainingData, scale: str) -> Route:
    """Return the route of a member, which must be on the scale the ensemble combines."""
    route = build_route(member, routed(member, data))
    if route.scale != scale:
        raise refuse_setting(
            ensemble,
            f"a {type(member).__name__} member",
            f"that member's weights are on the {route.scale} scale, and members are "
            f"combined on the {scale} scale",
            "Explain the member on its own",
        )
    return route


def merged_fields(routes: Iterable[Route]) -> dict[str, Any]:
    """Return the route fields of an ensemble that is only as exact as its members."""
    routes = list(routes)
    fields: dict[str, Any] = {"verified": all(route.verified for route in routes)}
    if inexact := [route for route in routes if not route.exact]:
        worst = min(inexact, key=lambda route: route.max_gap)
        fields |= {name: getattr(worst, name) for name in ("exact", "advice", "warning", "max_gap")}
    return fields
