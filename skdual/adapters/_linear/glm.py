"""Generalized linear models."""

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np
from scipy import sparse
from sklearn.linear_model import GammaRegressor, PoissonRegressor, TweedieRegressor

from skdual._inputs import as_matrix
from skdual._tolerances import SOLVER_SLACK
from skdual._typing import Array, Matrix
from skdual.adapters import Route, TrainingData, register_adapter
from skdual.adapters._linear.coefficients import has_log_link
from skdual.adapters._linear.features import Features
from skdual.adapters._linear.linked import LinkedModel, frozen_route
from skdual.adapters._linear.route import (
    l1_constant,
    linear_model_parts,
    linear_route,
    optimality_gaps,
)
from skdual.adapters._linear.verify_iterative import accept_solution, hit_max_iter, relative_gap
from skdual.adapters._links import IDENTITY, LOG, Link
from skdual.adapters._reference import Output, Reference
from skdual.exceptions import UnsupportedEstimatorError
from skdual.operators._ridge import RidgeMap


@register_adapter(PoissonRegressor, GammaRegressor, TweedieRegressor, closed_form=False)
def glm(model: Any, data: TrainingData) -> Route:
    """The weighted mean, plus ``slope(x) x (X' diag(g slope) X + l2 I)^-1 X' diag(g)`` around it.

    A row's gain g is its sample weight times ``m' / m^power``, m being its fitted mean. Under the
    identity link this is ridge with weights g. L1 shrinkage is the offset.
    """
    power = getattr(model, "power", 1 if isinstance(model, PoissonRegressor) else 2)
    total, ratio = data.weights.sum(), getattr(model, "l1_ratio", 0)
    l1, l2 = model.alpha * total * ratio, model.alpha * total * (1 - ratio)
    intercept, coef = linear_model_parts(model, data)
    X, link = as_matrix(data.X), LOG if has_log_link(model) else IDENTITY
    own = intercept if model.fit_intercept else None
    fitted = Generalized(X, own, coef, link, lambda mean: mean**power, data.weights, l1, l2)
    route, gap, residual = generalized_route(fitted, data)
    gradient = np.r_[residual.sum() * model.fit_intercept, residual @ X - l2 * coef]
    gaps = optimality_gaps(gradient, np.r_[0, coef], l1, penalised_intercept=False)
    optimal = gaps.max() <= SOLVER_SLACK * model.tol * total
    return route.inexact(
        accept_solution(model, data, optimal, exhausted=hit_max_iter(model), gap=gap)
    )


class Generalized(NamedTuple):
    """A fitted GLM of any library.

    Attributes
    ----------
    intercept : None if it has none
    variance : as a function of the mean
    l1, l2 : the penalties on the summed loss
    classes : 0 and 1, if the outcomes are those
    units : what each coefficient is multiplied by before it is penalised
    """

    X: Matrix
    intercept: float | None
    coef: Array
    link: Link
    variance: Callable[[Array], Array]
    weights: Array
    l1: float = 0.0
    l2: float = 0.0
    classes: Any = None
    units: Array | None = None


def generalized_route(model: Generalized, data: TrainingData) -> tuple[Route, float, Array]:
    """Return the route, its relative gap to the fitted scores, and each row's negative gradient."""
    link, y, init_score = model.link, data.outcomes, data.initial_scores(1)
    if link is LOG and not y @ model.weights > 0:
        raise UnsupportedEstimatorError(
            "These outcomes average 0 or less, which a log link cannot stand for. Use the "
            "identity link."
        )
    columns = np.flatnonzero(model.coef) if model.l1 else np.arange(len(model.coef))
    scaling = (
        None if model.units is None else sparse.diags_array(1 / model.units[columns], format="csr")
    )
    features, design = Features.fit(
        model.X, model.intercept is not None, columns if model.l1 else None, scaling
    )
    params = features.parameters(
        model.intercept or 0.0, model.coef * (1 if model.units is None else model.units)
    )
    score = design @ params
    mean = link.mean(score if init_score is None else score + init_score[0])
    # Where a probability rounds to 0 or 1 both vanish, and under the usual links they cancel.
    tangent, variance = link.tangent(mean), model.variance(mean)
    has_digits = (variance != 0) & (tangent != 0)
    gain = model.weights * np.divide(tangent, variance, out=np.ones(len(y)), where=has_digits)
    if link is IDENTITY and init_score is None and model.classes is None:
        coef_map = RidgeMap(design, model.l2, gain, gain)
        constant = l1_constant(coef_map, params, model.l1) if model.l1 else 0 * params
        route = linear_route("glm", features, coef_map, params, constant)
        gap = relative_gap(design @ (coef_map.parameters(y) + constant), score)
    else:
        output = Output.chosen(
            Reference(link, y[None], model.weights, init_score), data, model.classes
        )
        fitted = LinkedModel(features, design, params[:, None], gain, model.l1, model.l2)
        route, gap = frozen_route("glm", fitted, output, init_score)
    return route, gap, gain * (y - mean)
