"""The route shared by all linear models: the hat matrix of a weighted ridge fit."""

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from skdual._inputs import as_dense
from skdual._shapley.form import Form
from skdual._tolerances import CHAINED_ROUNDINGS, SAME_NUMBER
from skdual._typing import Array, Matrix, Rows
from skdual.adapters import Route, TrainingData
from skdual.adapters._linear.coefficients import stacked_coefficients
from skdual.adapters._linear.features import Features
from skdual.operators import Factored, ParameterMap, Terms
from skdual.operators._ridge import RidgeMap
from skdual.operators._solvers import Spectral


def linear_model_parts(model: Any, data: TrainingData) -> tuple[float, Array]:
    """Return the intercept and the slopes of the chosen target."""
    params = data.pick(stacked_coefficients(model))
    return float(params[0]), params[1:]


class LinearFit(NamedTuple):
    """A model's columns, the map from outcomes to parameters, and the parameters that it stores."""

    features: Features
    coef_map: RidgeMap
    params: Array


def ridge_fit(
    model: Any,
    data: TrainingData,
    penalty: float,
    columns: Array | None = None,
    rank: int | None = None,
) -> LinearFit:
    """Describe a ridge fit on these columns; by default on all."""
    features, design = Features.fit(data.X, model.fit_intercept, columns)
    coef_map = RidgeMap(design, penalty, data.sample_weight, data.sample_weight, rank)
    return LinearFit(features, coef_map, features.parameters(*linear_model_parts(model, data)))


def has_zero_mean_residual(
    coef_map: RidgeMap, target: Array, fitted: Array, rel_eps: float
) -> bool:
    """Test the intercept, which even iterative least-squares solvers set in closed form."""
    mean = np.average(target - fitted, weights=coef_map.centred.weights)
    allowed = CHAINED_ROUNDINGS * rel_eps * np.abs(target).max() + SAME_NUMBER * target.std()
    return not coef_map.centred.inverse_total or bool(abs(mean) <= allowed)


def l1_constant(coef_map: RidgeMap, params: Array, l1: float) -> Array:
    """Return the part of the parameters that an L1 penalty puts outside the outcomes."""
    column = params[:, None]
    signs = np.r_[0, np.sign(params[1:])][:, None]
    constant = -l1 * coef_map.solve(signs)
    if not coef_map.is_full_rank and (
        not coef_map.penalty or isinstance(coef_map.solver, Spectral)
    ):
        # How duplicate columns split their coefficient is the solver's choice.
        constant += column - coef_map.solve(coef_map.product(column))
    return np.asarray(constant[:, 0])


def optimality_gaps(
    gradient: Array, params: Array, l1: float, *, penalised_intercept: bool
) -> Array:
    """Return how far the smooth gradient is from balancing L1. Row 0 is the intercept."""
    at_zero = np.maximum(np.abs(gradient) - l1, 0)
    gaps = np.where(params, np.abs(gradient - l1 * np.sign(params)), at_zero)
    if not penalised_intercept:
        gaps[0] = np.abs(gradient[0])
    return gaps


def embedding_of(
    features: Features, coef_map: ParameterMap
) -> Callable[[Rows | None], Array] | None:
    """Return the function that whitens rows, if the map has one; None stands for the design."""
    if not isinstance(coef_map, RidgeMap):
        return None
    return lambda X: as_dense(
        (coef_map.design if X is None else features(X)) @ coef_map.whitening()
    )


def linear_route(
    name: str,
    features: Features,
    coef_map: ParameterMap,
    params: Array | None,
    constant: Array | None = None,
    rounding: Callable[[Matrix], Array] | None = None,
    *,
    target: Array | None = None,
    scale: str = "response",
) -> Route:
    """Return the route of a model whose stored ``params`` are ``coef_map @ target + constant``."""
    fixed = np.zeros(coef_map.shape[0]) if constant is None else constant

    def weights(X: Rows) -> Terms:
        design = features(X)
        error = rounding(design) if rounding else np.zeros(design.shape[0])
        return Terms(Factored(design, coef_map), design @ fixed, error)

    def form() -> Form:
        return Form.sum([features.basis()], map=coef_map, constant=constant, stored=params)

    embed = embedding_of(features, coef_map)
    return Route(name, weights, target=target, scale=scale, build_form=form, embed=embed)
