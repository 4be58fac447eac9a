"""Least squares and ridge, for regression and classification."""

from typing import Any

import numpy as np
from scipy import sparse
from sklearn.linear_model import (
    LinearRegression,
    Ridge,
    RidgeClassifier,
    RidgeClassifierCV,
    RidgeCV,
)
from sklearn.utils.class_weight import compute_sample_weight

from skdual._inputs import as_matrix
from skdual._tolerances import NOTICEABLE, PREDICTION_ROUNDINGS, SOLVER_SLACK, SUSPICIOUS
from skdual._typing import Array
from skdual.adapters import Route, TrainingData, register_adapter
from skdual.adapters._checks import fit_eps
from skdual.adapters._data import class_score
from skdual.adapters._linear.coefficients import stacked_coefficients
from skdual.adapters._linear.features import Features
from skdual.adapters._linear.rounding import Method
from skdual.adapters._linear.route import (
    LinearFit,
    has_zero_mean_residual,
    linear_model_parts,
    linear_route,
    ridge_fit,
)
from skdual.adapters._linear.verify_exact import closed_form_route
from skdual.adapters._linear.verify_iterative import accept_solution
from skdual.exceptions import ReconstructionError
from skdual.operators._base import scale_rows
from skdual.operators._ridge import RidgeMap

_CLOSED_FORMS: dict[str, Method] = {"cholesky": "cholesky", "svd": "svd", "gcv": "eigen"}


@register_adapter(LinearRegression, route="ols")
def least_squares(model: LinearRegression, data: TrainingData) -> Route:
    """``W = x (X'SX)^+ X'S`` on centred columns, cut at the model's rank.

    S holds the sample weights. With ``positive``, only non-zero columns count.
    """
    coef = linear_model_parts(model, data)[1]
    rank = None if model.positive else getattr(model, "rank_", None)
    fit = ridge_fit(model, data, 0.0, np.flatnonzero(coef) if model.positive else None, rank)
    if rank is None and not model.positive:  # sparse X, solved by LSQR
        tol, rel_eps = getattr(model, "tol", 1e-6), fit_eps(model.coef_, data)
        how = accept_solution(model, data, _is_optimal("lsqr", tol, fit, data.outcomes, rel_eps))
        return linear_route("ols", *fit).inexact(how)
    if rank is not None and len(model.singular_) != min(len(data.y), len(coef)):
        raise ReconstructionError("it was fitted on another number of rows")
    return closed_form_route("ols", model, data, fit, "svd")


@register_adapter(Ridge, RidgeCV, route="ridge")
def ridge(model: Ridge | RidgeCV, data: TrainingData) -> Route:
    """``W = x (X'SX + alpha I)^-1 X'S`` on centred columns, plus the weighted mean."""
    alphas = np.ravel(_alpha(model))
    alpha = alphas[0] if len(alphas) == 1 else data.pick(alphas)
    stored = data.pick(stacked_coefficients(model))
    return _ridge_route(model, data, alpha, stored, data.outcomes, data.sample_weight)


@register_adapter(RidgeClassifier, RidgeClassifierCV, route="ridge")
def ridge_classifier(model: Any, data: TrainingData) -> Route:
    """Ridge on labels coded +1 and -1. Class weights multiply the sample weights."""
    classes = model.classes_
    target = data.class_target(classes, signed=True)
    position = data.class_position(classes)
    params = class_score(stacked_coefficients(model).T, position, len(classes))
    weights = data.sample_weight
    if model.class_weight:
        weights = data.weights * compute_sample_weight(model.class_weight, data.y)
    alphas = np.ravel(_alpha(model))
    alpha = alphas[position if len(alphas) > 1 else 0]
    return _ridge_route(model, data, alpha, params, target, weights, scale="margin")


def _alpha(model: Any) -> Any:
    return model.alpha_ if hasattr(model, "alpha_") else model.alpha


def _ridge_route(
    model: Any,
    data: TrainingData,
    alpha: float,
    stored: Array,
    target: Array,
    weights: Array | None,
    scale: str = "response",
) -> Route:
    intercept, coef = stored[0], stored[1:]
    columns = np.flatnonzero(coef) if getattr(model, "positive", False) else None
    features, design = Features.fit(data.X, model.fit_intercept, columns)
    coef_map = RidgeMap(design, float(alpha), weights, weights)
    params = features.parameters(intercept, coef)
    fit, solver = LinearFit(features, coef_map, params), _solver(model, sparse.issparse(design))
    if solver in _CLOSED_FORMS:
        method = _CLOSED_FORMS[solver]
        return closed_form_route("ridge", model, data, fit, method, target=target, scale=scale)
    if solver == "lbfgs":
        residual = scale_rows(target - design @ params, weights)
        gradient = residual @ as_matrix(data.X) - alpha * coef
        optimal = np.where(coef > 0, abs(gradient), gradient).max() <= SOLVER_SLACK * model.tol
    else:
        tol, rel_eps = getattr(model, "tol", 1e-4), fit_eps(model.coef_, data)
        optimal = _is_optimal(solver, tol, fit, target, rel_eps)
    random = solver in ("sag", "saga")
    limit = getattr(model, "max_iter", None) or (1000 if random else None)
    used = getattr(model, "n_iter_", None)  # some solvers keep no count
    exhausted = limit is not None and (used is None or np.max(used) >= limit)
    how = accept_solution(model, data, optimal, exhausted=exhausted, random=random)
    return linear_route("ridge", *fit, target=target, scale=scale).inexact(how)


def _solver(model: Any, is_sparse: bool) -> str:
    if hasattr(model, "alpha_"):
        # Given a cv, these search over plain Ridge and keep its coefficients.
        return "gcv" if model.cv is None else "sparse_cg" if is_sparse else "cholesky"
    return str(model.solver_)


def _is_optimal(solver: str, tol: float, fit: LinearFit, target: Array, rel_eps: float) -> bool:
    """Apply an iterative least-squares solver's own stopping rule to the given data."""
    _, coef_map, params = fit
    centred, norm = coef_map.centred, np.linalg.norm
    fitted, slopes = coef_map.design @ params, params[1:]
    if solver in ("sag", "saga"):  # these watch their steps, and have no such rule
        gap = norm(coef_map.design @ coef_map.parameters(target) - fitted)
        return bool(gap <= NOTICEABLE * norm(fitted - fitted.mean()))
    if not has_zero_mean_residual(coef_map, target, fitted, rel_eps):
        return False
    tol = SOLVER_SLACK * (tol + PREDICTION_ROUNDINGS * rel_eps)
    if not coef_map.penalty:  # iterations stay in the span of the rows
        spanned = coef_map.forward(fitted[:, None])[1:, 0]
        if norm(spanned - slopes) > SUSPICIOUS * norm(slopes):
            return False
    weighted = scale_rows(target - fitted, centred.weights)[:, None]
    gradient = norm(centred.tdot(weighted)[:, 0] - coef_map.penalty * slopes)
    outcomes = target - np.average(target, weights=centred.weights) * bool(centred.inverse_total)
    size = norm(scale_rows(outcomes, centred.root))
    width = np.sqrt(norm(coef_map.column_norms()) ** 2 + coef_map.penalty * len(slopes))
    if solver == "lsqr":
        residual = np.sqrt(weighted[:, 0] @ (target - fitted) + coef_map.penalty * slopes @ slopes)
        return bool(gradient <= tol * width * residual or residual <= tol * size)
    if centred.n_slopes > centred.n_rows:
        return bool(gradient <= tol * width * size)
    at_zero = centred.tdot(scale_rows(outcomes, centred.weights)[:, None])
    return bool(gradient <= tol * norm(at_zero))
