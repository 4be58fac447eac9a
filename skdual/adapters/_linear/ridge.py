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
from skdual.adapters._checks import fit_eps
from skdual.adapters._data import TrainingData, class_score
from skdual.adapters._linear.coefficients import stacked_coefficients
from skdual.adapters._linear.features import Features
from skdual.adapters._linear.rounding import Method
from skdual.adapters._linear.route import has_zero_mean_residual, linear_model_parts, linear_route
from skdual.adapters._linear.verify_exact import closed_form_route
from skdual.adapters._linear.verify_iterative import accept_solution
from skdual.adapters._registry import register_adapter
from skdual.adapters._route import Route
from skdual.exceptions import ReconstructionError
from skdual.operators._base import scale_rows
from skdual.operators._ridge import RidgeMap

_CLOSED_FORMS: dict[str, Method] = {"cholesky": "cholesky", "svd": "svd", "gcv": "eigen"}


@register_adapter(LinearRegression, route="ols")
def least_squares(model: LinearRegression, data: TrainingData) -> Route:
    """``W = x (X'SX)^+ X'S`` on centred columns, cut at the model's rank.

    S holds the sample weights. With ``positive``, only non-zero columns count.
    """
    intercept, coef = linear_model_parts(model, data)
    columns = np.flatnonzero(coef) if model.positive else None
    features, design = Features.fit(data.X, model.fit_intercept, columns)
    rank = None if model.positive else getattr(model, "rank_", None)
    coef_map = RidgeMap(design, 0.0, data.sample_weight, data.sample_weight, rank)
    params = features.parameters(intercept, coef)
    if rank is None and not model.positive:  # sparse X, solved by LSQR
        tol = getattr(model, "tol", 1e-6)
        optimal = _is_optimal(
            "lsqr", tol, coef_map, params, data.outcomes, fit_eps(model.coef_, data)
        )
        return linear_route("ols", features, coef_map).inexact(
            accept_solution(model, data, optimal)
        )
    if rank is not None and len(model.singular_) != min(design.shape[0], len(coef)):
        raise ReconstructionError("it was fitted on another number of rows")
    return closed_form_route("ols", model, data, features, coef_map, params, "svd")


@register_adapter(Ridge, RidgeCV, route="ridge")
def ridge(model: Ridge | RidgeCV, data: TrainingData) -> Route:
    """``W = x (X'SX + alpha I)^-1 X'S`` on centred columns, plus the weighted mean."""
    alphas = np.ravel(_alpha(model))
    alpha = alphas[0] if len(alphas) == 1 else data.pick(alphas)
    parts = linear_model_parts(model, data)
    return _ridge_route(model, data, alpha, *parts, data.outcomes, data.sample_weight)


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
    return _ridge_route(model, data, alpha, params[0], params[1:], target, weights, scale="margin")


def _alpha(model: Any) -> Any:
    return model.alpha_ if hasattr(model, "alpha_") else model.alpha


def _ridge_route(
    model: Any,
    data: TrainingData,
    alpha: float,
    intercept: float,
    coef: Array,
    target: Array,
    weights: Array | None,
    scale: str = "response",
) -> Route:
    columns = np.flatnonzero(coef) if getattr(model, "positive", False) else None
    features, design = Features.fit(data.X, model.fit_intercept, columns)
    coef_map = RidgeMap(design, float(alpha), weights, weights)
    params = features.parameters(intercept, coef)
    solver = _solver(model, sparse.issparse(design))
    rel_eps = fit_eps(model.coef_, data)
    if solver in _CLOSED_FORMS:
        method = _CLOSED_FORMS[solver]
        return closed_form_route(
            "ridge", model, data, features, coef_map, params, method, target=target, scale=scale
        )
    if solver == "lbfgs":
        residual = scale_rows(target - design @ params, weights)
        gradient = residual @ as_matrix(data.X) - alpha * coef
        optimal = np.where(coef > 0, abs(gradient), gradient).max() <= SOLVER_SLACK * model.tol
    else:
        optimal = _is_optimal(
            solver, getattr(model, "tol", 1e-4), coef_map, params, target, rel_eps
        )
    random = solver in ("sag", "saga")
    limit = getattr(model, "max_iter", None) or (1000 if random else None)
    used = getattr(model, "n_iter_", None)  # some solvers keep no count
    exhausted = limit is not None and (used is None or np.max(used) >= limit)
    how = accept_solution(model, data, optimal, exhausted=exhausted, random=random)
    return linear_route("ridge", features, coef_map, target=target, scale=scale).inexact(how)


def _solver(model: Any, is_sparse: bool) -> str:
    if hasattr(model, "alpha_"):
        # Given a cv, these search over plain Ridge and keep its coefficients.
        return "gcv" if model.cv is None else "sparse_cg" if is_sparse else "cholesky"
    return str(model.solver_)


def _is_optimal(
    solver: str, tol: float, coef_map: RidgeMap, params: Array, target: Array, rel_eps: float
) -> bool:
    """Apply an iterative least-squares solver's own stopping rule to the given data."""
    centred, norm = coef_map.centred, np.linalg.norm
    fitted, slopes = coef_map.design @ params, params[1:]
    if solver in ("sag", "saga"):  # these watch their steps, and have no such rule
        return bool(
            norm(coef_map.design @ coef_map.parameters(target) - fitted)
            <= NOTICEABLE * norm(fitted - fitted.mean())
        )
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
    return bool(
        gradient <= tol * norm(centred.tdot(scale_rows(outcomes, centred.weights)[:, None]))
    )
