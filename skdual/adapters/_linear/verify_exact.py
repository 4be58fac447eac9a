"""Proving that a linear model's coefficients are the closed form of the given data."""

from typing import Any

import numpy as np

from skdual._tolerances import FLOAT64_SUM_EPS, NOTICEABLE, PREDICTION_ROUNDINGS
from skdual._typing import Array, Matrix
from skdual.adapters import Route, TrainingData
from skdual.adapters._checks import fit_eps
from skdual.adapters._linear.features import Features
from skdual.adapters._linear.rounding import Method, Rounding, linear_noise, running_error
from skdual.adapters._linear.route import LinearFit, linear_route
from skdual.adapters._linear.verify_iterative import is_reproduced
from skdual.adapters._route import Inexact
from skdual.exceptions import ReconstructionError
from skdual.operators import ParameterMap


def closed_form_route(
    name: str,
    model: Any,
    data: TrainingData,
    fit: LinearFit,
    method: Method,
    *,
    target: Array | None = None,
    constant: Array | None = None,
    n_steps: int = 1,
    scale: str = "response",
    advice: str = "Drop collinear columns, scale the rest or use float64, and refit. ",
) -> Route:
    """Return an exact route, having checked that it gives the model's ``params``.

    Matching every coefficient checks the identity for all new rows at once, which
    training rows cannot do for a model that interpolates. ``n_steps`` is the number of
    solves whose rounding the model accumulates.
    """
    features, coef_map, params = fit
    target = data.outcomes if target is None else target
    rel_eps = n_steps * fit_eps(model.coef_, data)
    rebuilt = coef_map.parameters(target) + (0 if constant is None else constant)
    gap = params - rebuilt
    measured = _as_rounding(features, params, gap, target, rel_eps)
    rounding, magnitude, floor = measured.of_scores, measured.magnitude, measured.floor
    route = linear_route(name, *fit, constant, rounding, target=target, scale=scale)

    # The gap is measured by its effect on a typical row; a constant column has its level.
    extent = coef_map.column_norms() / np.sqrt(coef_map.centred.total)
    extent = np.where(extent, extent, np.abs(features.shift))
    effect = np.linalg.norm(gap * np.r_[1, extent])
    if effect <= floor:
        return route
    noise = linear_noise(coef_map, features.shift, params, target, rel_eps, method)
    bound = np.linalg.norm(noise, axis=1)
    bound[0] += floor
    bounded = (np.abs(gap) <= bound + magnitude).all()
    if bounded and effect <= np.sqrt(rel_eps) * target.std() + floor:
        return route

    # On ill-conditioned data the bound is wide enough to hide a fault, and degenerate
    # solvers exceed it. A twin fitted on these data shows what rounding really does.
    if not is_reproduced(model, data):
        raise ReconstructionError(
            "its coefficients differ from those that these data give by up to "
            f"{np.abs(gap).max():.3g}"
        )
    if bounded:
        return route
    rms_gap = np.linalg.norm(coef_map.design @ gap) / np.sqrt(len(target))
    if rms_gap > NOTICEABLE * np.std(coef_map.design @ rebuilt):
        why = f"The fit of {type(model).__name__} is off its closed form, or partly rounding noise"
        data.require_approximate(why, advice)
    return route.inexact(Inexact(advice))


def route_of_known_data(
    name: str,
    features: Features,
    coef_map: ParameterMap,
    design: Matrix,
    params: Array,
    data: TrainingData,
) -> Route:
    """Return the route of a closed form whose data have been compared with the model's own."""
    target, gap = data.outcomes, params - coef_map.parameters(data.outcomes)
    rounding = _as_rounding(features, params, gap, target, FLOAT64_SUM_EPS)
    route = linear_route(name, features, coef_map, params, rounding=rounding.of_scores)
    # Each column's part is measured, since those of collinear ones cancel on the training rows.
    effect = np.linalg.norm(gap * abs(design).max(axis=0))
    if effect <= np.sqrt(FLOAT64_SUM_EPS) * target.std() + rounding.floor:
        return route
    advice = "Drop collinear columns or scale the rest, and refit. "
    how = Inexact(advice, max_gap=np.inf if data.approximate else NOTICEABLE)
    return linear_route(name, features, coef_map, params).inexact(how)


def _as_rounding(
    features: Features, params: Array, gap: Array, target: Array, rel_eps: float
) -> Rounding:
    """Once the gap is shown to be rounding, it is all that any query may miss by."""
    level = np.abs(features.shift) @ np.abs(params[1:]) + abs(params[0]) + np.abs(target).max()
    magnitude = PREDICTION_ROUNDINGS * rel_eps * np.abs(params) + FLOAT64_SUM_EPS * np.abs(gap)
    return Rounding(2 * gap[:, None], magnitude, running_error(rel_eps, len(target)) * level)
