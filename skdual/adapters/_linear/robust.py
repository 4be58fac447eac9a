"""Robust regression, with its verdict on each row held fixed."""

import numpy as np
from sklearn.linear_model import HuberRegressor, QuantileRegressor, RANSACRegressor

from skdual._errors import refuse_setting
from skdual._inputs import as_matrix
from skdual._tolerances import CANCELLING_SUM_EPS, LBFGS_GAIN, LINEAR_PROGRAM, SAME_NUMBER
from skdual._typing import Array
from skdual.adapters import Route, TrainingData, build_route, register_adapter
from skdual.adapters._checks import require_row_count
from skdual.adapters._linear.features import Features
from skdual.adapters._linear.route import (
    LinearFit,
    l1_constant,
    linear_model_parts,
    linear_route,
    optimality_gaps,
)
from skdual.adapters._linear.verify_exact import closed_form_route
from skdual.adapters._linear.verify_iterative import accept_solution, hit_max_iter, is_reproduced
from skdual.exceptions import ReconstructionError, UnsupportedEstimatorError
from skdual.operators._ridge import RidgeMap

#: Further rows are on a quantile's plane too, if at most this many times further from it.
_TIE_FACTOR = 1e3


@register_adapter(HuberRegressor, closed_form=False)
def huber(model: HuberRegressor, data: TrainingData) -> Route:
    """Ridge with row weights ``min(1, epsilon scale_ / |residual|)``.

    The penalty is ``alpha scale_``.
    """
    require_row_count(len(model.outliers_), len(data.y))
    features, design = Features.fit(data.X, model.fit_intercept)
    params = features.parameters(*linear_model_parts(model, data))
    residual = data.outcomes - design @ params
    cutoff = model.epsilon * model.scale_
    weights = data.weights * cutoff / np.maximum(np.abs(residual), cutoff)
    coef_map = RidgeMap(design, model.alpha * model.scale_, weights, weights)
    step = (coef_map.parameters(data.outcomes) - params)[:, None]
    gain = (step * coef_map.product(step)).sum() / (weights @ residual**2 or 1)
    how = accept_solution(model, data, gain <= LBFGS_GAIN, exhausted=hit_max_iter(model))
    return linear_route("huber", features, coef_map, params).inexact(how)


@register_adapter(QuantileRegressor, closed_form=False)
def quantile(model: QuantileRegressor, data: TrainingData) -> Route:
    """Least squares on the non-zero columns, through the rows that lie on the fitted plane.

    The other rows only decide which those are.
    """
    intercept, coef = linear_model_parts(model, data)
    features, design = Features.fit(data.X, model.fit_intercept, np.flatnonzero(coef))
    params = features.parameters(intercept, coef)
    residual = data.outcomes - design @ params
    size = np.abs(data.outcomes) + abs(intercept) + abs(as_matrix(data.X)) @ np.abs(coef)
    size += np.median(size) or 1
    distances = np.where(data.weights > 0, np.abs(residual) / size, np.inf)
    # The plane passes through as many rows as it has parameters, up to the solver's tolerance.
    n_free = min(np.count_nonzero(coef) + model.fit_intercept, len(residual))
    needed = np.partition(distances, n_free - 1)[n_free - 1] if n_free else np.inf
    tied = np.clip(_TIE_FACTOR * needed, CANCELLING_SUM_EPS, SAME_NUMBER)
    reach = max(tied, needed if needed <= LINEAR_PROGRAM or not n_free else 0)
    weights = data.weights * (distances <= reach)
    coef_map = RidgeMap(design, 0.0, weights, weights) if weights.any() else None
    is_optimal = coef_map is not None and _is_optimal(model, data, coef_map, residual)
    if not (is_optimal or is_reproduced(model, data)):
        raise ReconstructionError("its coefficients do not solve its problem on these data")
    if coef_map is None:
        raise UnsupportedEstimatorError(
            "This QuantileRegressor passes through none of its rows, so the fit is rounding noise: "
            "its solver takes outcomes below about 1e-7 for zero. Refit with y in smaller units."
        )
    fit, constant = LinearFit(features, coef_map, params), l1_constant(coef_map, params, 0.0)
    return closed_form_route("quantile", model, data, fit, "svd", constant=constant)


def _is_optimal(
    model: QuantileRegressor, data: TrainingData, coef_map: RidgeMap, residual: Array
) -> bool:
    """Say whether the rows on the plane can balance the others, and the penalty.

    Where more rows lie on it than it needs, only the evenest way to do so is tried.
    """
    coef, on_plane = linear_model_parts(model, data)[1], np.asarray(coef_map.gain)
    l1, total = model.alpha * data.weights.sum(), data.weights.sum()
    pulls = data.weights * (model.quantile - np.where(on_plane, 0.5, residual < 0))
    unbalanced = l1 * np.r_[0, np.sign(coef[coef != 0])] - pulls @ coef_map.design
    extra = coef_map.backward(unbalanced[None])[0]
    X, pulls = as_matrix(data.X), pulls + extra
    gaps = optimality_gaps(
        np.r_[pulls.sum() * model.fit_intercept, pulls @ X],
        np.r_[0, coef],
        l1,
        penalised_intercept=False,
    )
    balanced = (gaps <= LINEAR_PROGRAM * np.r_[total, data.weights @ abs(X)]).all()
    return bool(balanced and (np.abs(extra) <= (0.5 + LINEAR_PROGRAM) * on_plane).all())


@register_adapter(RANSACRegressor, route="wrapper")
def ransac(model: RANSACRegressor, data: TrainingData) -> Route:
    """The final model's weights on the inliers, and zero on the outliers."""
    require_row_count(len(model.inlier_mask_), len(data.y))
    rows = np.flatnonzero(model.inlier_mask_)
    inner = build_route(model.estimator_, data.subset(rows))
    if inner.scale == "transformed":
        why = "the outliers have no transformed outcome"
        raise refuse_setting(model, "a transformed target inside", why, "Transform y outside it")
    return inner.on_rows(rows, data)
