"""Sparse linear models: least squares on the active set, and the shrinkage as offset."""

from typing import Any

import numpy as np
from sklearn import linear_model

from skdual._errors import refuse_setting
from skdual._inputs import as_matrix
from skdual._tolerances import PREDICTION_ROUNDINGS, SOLVER_SLACK, SUSPICIOUS
from skdual._typing import Array
from skdual.adapters import Route, TrainingData, register_adapter
from skdual.adapters._checks import fit_eps
from skdual.adapters._linear.route import (
    has_zero_mean_residual,
    l1_constant,
    linear_model_parts,
    linear_route,
    ridge_fit,
)
from skdual.adapters._linear.verify_exact import closed_form_route
from skdual.adapters._linear.verify_iterative import accept_solution, hit_max_iter, relative_gap
from skdual.operators._ridge import RidgeMap
from skdual.operators._solvers import MAX_DIRECT_SIZE, Spectral

#: Cut-offs to try on the eigenvalues of the columns' correlations. The last leaves out
#: directions that move the fit by about 3% of what one column does.
_OPEN_BELOW = 10.0 ** np.arange(-12, -2)


@register_adapter(
    linear_model.ElasticNet,
    linear_model.ElasticNetCV,
    linear_model.Lasso,
    linear_model.LassoCV,
    route="lasso, elastic_net",
    closed_form=False,
)
def elastic_net(model: Any, data: TrainingData) -> Route:
    """Ridge on the non-zero columns; the L1 shrinkage is the offset.

    With ``H = X'SX + l2 I`` on those columns, ``W = x H^-1 X'S`` and
    ``offset = -l1 x H^-1 sign(coef)``.
    """
    coef = linear_model_parts(model, data)[1]
    ratio = getattr(model, "l1_ratio_", getattr(model, "l1_ratio", 1.0))
    strength = (model.alpha_ if hasattr(model, "alpha_") else model.alpha) * data.weights.sum()
    l1, l2 = strength * ratio, strength * (1 - ratio)
    features, coef_map, params = ridge_fit(model, data, l2, np.flatnonzero(coef))
    fitted, rel_eps = coef_map.design @ params, fit_eps(model.coef_, data)
    optimal = has_zero_mean_residual(coef_map, data.outcomes, fitted, rel_eps)
    allowed = SOLVER_SLACK * (model.tol + PREDICTION_ROUNDINGS * rel_eps)
    optimal = optimal and _duality_gap(model, data, fitted, l1, l2) <= allowed
    random = model.selection == "random"
    how = accept_solution(model, data, optimal, exhausted=hit_max_iter(model), random=random)
    coef_map = _without_open_directions(coef_map, params, l1, data.outcomes)
    name = "lasso" if ratio == 1 else "elastic_net"
    return linear_route(
        name, features, coef_map, params, l1_constant(coef_map, params, l1)
    ).inexact(how)


@register_adapter(
    linear_model.LassoLars, linear_model.LassoLarsCV, linear_model.LassoLarsIC, route="lasso"
)
def lasso_lars(model: Any, data: TrainingData) -> Route:
    """As the lasso, at the penalty where the path ended."""
    if getattr(model, "jitter", None):
        raise refuse_setting(model, "jitter", "it adds noise to y", "Refit with jitter=None")
    coef = linear_model_parts(model, data)[1]
    # The path leaves rounding dust where it has just dropped a column.
    if coef.any():
        coef[np.abs(coef) <= 1e-13 * np.quantile(np.abs(coef[coef != 0]), 0.5)] = 0
    if isinstance(model, linear_model.LassoLarsIC):
        alpha = model.alpha_
    else:
        alpha = (data.pick(model.alphas_) if data.n_targets > 1 else model.alphas_)[-1]
    fit = ridge_fit(model, data, 0.0, np.flatnonzero(coef))
    constant = l1_constant(fit.coef_map, fit.params, alpha * len(data.y))
    cause = "with positive=True" if model.positive else "on collinear columns"
    advice = f"The LARS path can leave the lasso's solution {cause}: use Lasso. "
    return closed_form_route(
        "lasso",
        model,
        data,
        fit,
        "cholesky",
        constant=constant,
        n_steps=1 + len(coef),
        advice=advice,
    )


@register_adapter(
    linear_model.OrthogonalMatchingPursuit, linear_model.OrthogonalMatchingPursuitCV, route="omp"
)
def matching_pursuit(model: Any, data: TrainingData) -> Route:
    """Least squares on the chosen columns."""
    coef = linear_model_parts(model, data)[1]
    fit = ridge_fit(model, data, 0.0, np.flatnonzero(coef))
    return closed_form_route("omp", model, data, fit, "cholesky")


def _without_open_directions(coef_map: RidgeMap, params: Array, l1: float, y: Array) -> RidgeMap:
    """Treat nearly collinear columns as collinear, if the solver left their split open.

    Coordinate descent stops long before it settles a direction that hardly moves the fit,
    whereas the closed form would go far along it.
    """
    fitted = coef_map.design @ params

    def gap(candidate: RidgeMap) -> float:
        rebuilt = candidate.parameters(y) + l1_constant(candidate, params, l1)
        return relative_gap(coef_map.design @ rebuilt, fitted)

    if gap(coef_map) <= SUSPICIOUS or coef_map.centred.n_slopes > MAX_DIRECT_SIZE:
        return coef_map
    gram = coef_map.centred.gram() + coef_map.penalty * np.eye(coef_map.centred.n_slopes)
    scale = np.sqrt(np.where(gram.diagonal() > 0, gram.diagonal(), 1))
    values, vectors = np.linalg.eigh(gram / scale / scale[:, None])
    candidates = [coef_map]
    for count in np.unique(np.searchsorted(values, _OPEN_BELOW)):
        solver = Spectral(vectors[:, count:] / scale[:, None], values[count:])
        gain = coef_map.gain
        candidates.append(RidgeMap(coef_map.design, coef_map.penalty, gain, gain, solver=solver))
    gaps = np.array([gap(candidate) for candidate in candidates])
    return candidates[int(np.argmax(gaps <= max(SUSPICIOUS, 2 * gaps.min())))]


def _duality_gap(model: Any, data: TrainingData, fitted: Array, l1: float, l2: float) -> float:
    """Return coordinate descent's stopping measure: the gap over the size of y."""
    weights, y = data.weights, data.outcomes
    coef = linear_model_parts(model, data)[1].astype(float)
    residual = y - fitted
    if model.fit_intercept:
        y, residual = (v - np.average(v, weights=weights) for v in (y, residual))
    correlation = (weights * residual) @ as_matrix(data.X) - l2 * coef
    largest = (correlation if model.positive else np.abs(correlation)).max()
    shrink = l1 / largest if largest > l1 else 1.0
    squares = weights @ residual**2 + l2 * coef @ coef
    primal = squares / 2 + l1 * np.abs(coef).sum()
    gap = primal + squares * shrink**2 / 2 - shrink * weights @ (residual * y)
    return float(gap / (weights @ y**2 or 1))
