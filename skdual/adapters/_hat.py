"""The route shared by all linear models: the hat matrix of a weighted ridge fit."""

from collections.abc import Callable
from dataclasses import replace
from typing import Any

import numpy as np

from skdual._inputs import as_dense
from skdual._typing import Array, Matrix, Rows
from skdual.adapters._features import Features
from skdual.adapters._rounding import Method, linear_rounding
from skdual.adapters._route import LinearForm, Route, TrainingData
from skdual.adapters._verify import (
    NOTICEABLE,
    model_precision,
    refits_alike,
    require_close,
)
from skdual.exceptions import ReconstructionError
from skdual.operators import Factored, ParameterMap, RidgeMap, Terms


def linear_model_parts(model: Any, data: TrainingData) -> tuple[float, Array]:
    """Return the intercept and the slopes of the chosen target."""
    coef = np.atleast_2d(model.coef_)
    intercept = np.broadcast_to(model.intercept_, len(coef))
    return float(data.pick(intercept)), np.array(data.pick(coef))


def has_zero_mean_residual(
    hat: RidgeMap, target: Array, fitted: Array, unit: float
) -> bool:
    """Test the intercept, which even iterative least-squares solvers set in closed form."""
    mean = np.average(target - fitted, weights=hat.centred.weights)
    allowed = 64 * unit * np.abs(target).max() + 1e-9 * target.std()
    return not hat.centred.inverse_total or bool(abs(mean) <= allowed)


def l1_constant(hat: RidgeMap, own: Array, l1: float) -> Array:
    """Return the part of the parameters that an L1 penalty puts outside the outcomes."""
    column = own[:, None]
    signs = np.r_[0, np.sign(own[1:])][:, None]
    constant = -l1 * hat.solve(signs)
    if not hat.penalty and not hat.is_full_rank:
        # How duplicate columns split their coefficient is the solver's choice.
        constant += column - hat.solve(hat.product(column))
    return np.asarray(constant[:, 0])


def optimality_gaps(
    gradient: Array, own: Array, l1: float, *, penalised_intercept: bool
) -> Array:
    """Return how far the smooth gradient is from balancing L1. Row 0 is the intercept."""
    at_zero = np.maximum(np.abs(gradient) - l1, 0)
    gaps = np.where(own, np.abs(gradient - l1 * np.sign(own)), at_zero)
    if not penalised_intercept:
        gaps[0] = np.abs(gradient[0])
    return gaps


def linear_route(
    name: str,
    features: Features,
    hat: ParameterMap,
    constant: Array | None = None,
    rounding: Callable[[Matrix], Array] | None = None,
    **fields: Any,
) -> Route:
    """Return the route of a model whose parameters are ``hat @ target + constant``."""
    fixed = np.zeros(hat.shape[0]) if constant is None else constant

    def weights(X: Rows) -> Terms:
        design = features(X)
        error = rounding(design) if rounding else np.zeros(design.shape[0])
        return Terms(Factored(design, hat), design @ fixed, error)

    def embed(X: Rows | None) -> Array:
        assert isinstance(hat, RidgeMap)
        return as_dense((hat.design if X is None else features(X)) @ hat.whitening())

    linear = LinearForm(
        lambda Z: features.coefficients(hat.forward(Z)),
        features.coefficients(fixed[:, None])[:, 0],
        embed if isinstance(hat, RidgeMap) else None,
    )
    return Route(name, weights, linear=linear, **fields)


def closed_form_route(
    name: str,
    model: Any,
    data: TrainingData,
    features: Features,
    hat: RidgeMap,
    own: Array,
    method: Method,
    *,
    target: Array | None = None,
    constant: Array | None = None,
    n_steps: int = 1,
    **fields: Any,
) -> Route:
    """Return an exact route, having checked that it gives the model's ``own`` parameters.

    Matching every coefficient checks the identity for all new rows at once, which
    training rows cannot do for a model that interpolates. ``n_steps`` is the number of
    solves whose rounding the model accumulates.
    """
    target = data.outcomes if target is None else target
    unit = n_steps * model_precision(model.coef_, data)
    rounding = linear_rounding(hat, features.shift, own, target, unit, method)
    rebuilt = hat.parameters(target) + (0 if constant is None else constant)
    route = linear_route(
        name, features, hat, constant, rounding.of_scores, target=target, **fields
    )
    try:
        require_close(own, rebuilt, rounding.of_parameters(), "coefficients")
    except ReconstructionError:
        if not (
            type(model).__module__.startswith("sklearn.") and refits_alike(model, data)
        ):
            raise
        # The data are right, so the model's own solver broke down on degenerate columns.
        advice = "Drop collinear columns, scale the rest or use float64, and refit. "
        if np.std(hat.design @ (rebuilt - own)) > NOTICEABLE * np.std(hat.design @ own):
            reason = f"The fit of {type(model).__name__} is partly rounding noise"
            data.require_approximate(reason, advice)
        return replace(route, exact=False, advice=advice)
    return route
