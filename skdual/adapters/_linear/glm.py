"""Poisson, Gamma and Tweedie regression."""

from typing import Any

import numpy as np
from sklearn.linear_model import GammaRegressor, PoissonRegressor, TweedieRegressor

from skdual._inputs import as_matrix
from skdual._tolerances import SOLVER_SLACK
from skdual.adapters import Route, TrainingData, register_adapter
from skdual.adapters._linear.coefficients import has_log_link
from skdual.adapters._linear.features import Features
from skdual.adapters._linear.route import (
    l1_constant,
    linear_model_parts,
    linear_route,
    optimality_gaps,
)
from skdual.adapters._linear.verify_iterative import accept_solution, hit_max_iter, relative_gap
from skdual.operators._ridge import RidgeMap


@register_adapter(PoissonRegressor, GammaRegressor, TweedieRegressor, closed_form=False)
def glm(model: Any, data: TrainingData) -> Route:
    """``W = x H^-1 X' diag(s m' / m^power)`` on the link scale, H the observed Hessian.

    Here m is the fitted mean and m' its derivative in the score. The offset is the rest
    of one Newton step from the fitted scores, and any L1 shrinkage.
    """
    power = getattr(model, "power", 1 if isinstance(model, PoissonRegressor) else 2)
    log_link = has_log_link(model)
    total, ratio = data.weights.sum(), getattr(model, "l1_ratio", 0)
    l1, l2 = model.alpha * total * ratio, model.alpha * total * (1 - ratio)
    intercept, coef = linear_model_parts(model, data)
    columns = np.flatnonzero(coef) if l1 else None
    features, design = Features.fit(data.X, model.fit_intercept, columns)
    params = features.parameters(intercept, coef)
    y, score = data.outcomes, design @ params
    mean = np.exp(score) if log_link else score
    # The loss falls at gain * (y - mean) per unit of score; bend is d log(gain) / d score.
    if log_link:
        gain, slope, bend = data.weights * mean ** (1 - power), mean, 1 - power
    else:
        gain, slope, bend = data.weights / mean**power, 1, power and -power / mean
    curvature = gain * (slope - bend * (y - mean))
    coef_map = RidgeMap(design, l2, curvature, gain)
    constant = coef_map.solve((design.T @ (curvature * score - gain * mean))[:, None])[:, 0]
    if l1:
        constant += l1_constant(coef_map, params, l1)
    residual = gain * (y - mean)
    gradient = np.r_[residual.sum() * model.fit_intercept, residual @ as_matrix(data.X) - l2 * coef]
    gaps = optimality_gaps(gradient, np.r_[0, coef], l1, penalised_intercept=False)
    optimal = gaps.max() <= SOLVER_SLACK * model.tol * total
    gap = relative_gap(design @ (coef_map.parameters(y) + constant), score)
    how = accept_solution(model, data, optimal, exhausted=hit_max_iter(model), gap=gap)
    scale = "log" if log_link else "response"
    return linear_route("glm", features, coef_map, constant, scale=scale).inexact(how)
