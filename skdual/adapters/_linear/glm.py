"""Poisson, Gamma and Tweedie regression."""

from typing import Any

import numpy as np
from sklearn.linear_model import GammaRegressor, PoissonRegressor, TweedieRegressor

from skdual._errors import refuse_setting
from skdual._inputs import as_matrix
from skdual._tolerances import SOLVER_SLACK
from skdual.adapters import Route, TrainingData, register_adapter
from skdual.adapters._linear.coefficients import has_log_link
from skdual.adapters._linear.features import Features
from skdual.adapters._linear.linked import LinkedModel, linked_route
from skdual.adapters._linear.route import (
    l1_constant,
    linear_model_parts,
    linear_route,
    optimality_gaps,
)
from skdual.adapters._linear.verify_iterative import accept_solution, hit_max_iter, relative_gap
from skdual.adapters._links import LOG
from skdual.adapters._reference import Output, Reference
from skdual.operators._ridge import RidgeMap


@register_adapter(PoissonRegressor, GammaRegressor, TweedieRegressor, closed_form=False)
def glm(model: Any, data: TrainingData) -> Route:
    """The weighted mean, plus ``slope(x) x (X' diag(g slope) X + l2 I)^-1 X' diag(g)`` around it.

    A row's gain g is its sample weight times ``m' / m^power``, m being its fitted mean. Under the
    identity link this is ridge with weights g. L1 shrinkage is the offset.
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
    gain = data.weights * mean ** (log_link - power)
    residual = gain * (y - mean)
    gradient = np.r_[residual.sum() * model.fit_intercept, residual @ as_matrix(data.X) - l2 * coef]
    gaps = optimality_gaps(gradient, np.r_[0, coef], l1, penalised_intercept=False)
    optimal = gaps.max() <= SOLVER_SLACK * model.tol * total
    if log_link and not y @ data.weights > 0:
        why = "their mean has no logarithm to measure from"
        raise refuse_setting(
            model, "a log link on outcomes that average 0 or less", why, "Use link='identity'"
        )
    if log_link:
        output = Output.chosen(Reference(LOG, y[None], data.weights), data, None)
        fitted = LinkedModel(features, design, params[:, None], gain, l1, l2)
        route, gap = linked_route("glm", fitted, output)
    else:
        coef_map = RidgeMap(design, l2, gain, gain)
        constant = l1_constant(coef_map, params, l1) if l1 else 0 * params
        route = linear_route("glm", features, coef_map, constant)
        gap = relative_gap(design @ (coef_map.parameters(y) + constant), score)
    return route.inexact(
        accept_solution(model, data, optimal, exhausted=hit_max_iter(model), gap=gap)
    )
