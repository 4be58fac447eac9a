"""The route shared by all linear models: the hat matrix of a weighted ridge fit."""

from collections.abc import Callable
from typing import Any

import numpy as np

from skdual._inputs import as_dense
from skdual._typing import Array, Matrix, Rows
from skdual.adapters._coefficients import stacked_coefficients
from skdual.adapters._features import Features
from skdual.adapters._route import LinearForm, Route, TrainingData
from skdual.operators import Factored, ParameterMap, Terms
from skdual.operators._ridge import RidgeMap
from skdual.operators._solvers import Spectral


def linear_model_parts(model: Any, data: TrainingData) -> tuple[float, Array]:
    """Return the intercept and the slopes of the chosen target."""
    own = data.pick(stacked_coefficients(model))
    return float(own[0]), own[1:]


def has_zero_mean_residual(hat: RidgeMap, target: Array, fitted: Array, unit: float) -> bool:
    """Test the intercept, which even iterative least-squares solvers set in closed form."""
    mean = np.average(target - fitted, weights=hat.centred.weights)
    allowed = 64 * unit * np.abs(target).max() + 1e-9 * target.std()
    return not hat.centred.inverse_total or bool(abs(mean) <= allowed)


def l1_constant(hat: RidgeMap, own: Array, l1: float) -> Array:
    """Return the part of the parameters that an L1 penalty puts outside the outcomes."""
    column = own[:, None]
    signs = np.r_[0, np.sign(own[1:])][:, None]
    constant = -l1 * hat.solve(signs)
    if not hat.is_full_rank and (not hat.penalty or isinstance(hat.solver, Spectral)):
        # How duplicate columns split their coefficient is the solver's choice.
        constant += column - hat.solve(hat.product(column))
    return np.asarray(constant[:, 0])


def optimality_gaps(gradient: Array, own: Array, l1: float, *, penalised_intercept: bool) -> Array:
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
