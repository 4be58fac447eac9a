"""Robust regression, with its verdict on each row held fixed."""

from dataclasses import replace

import numpy as np
from sklearn.linear_model import HuberRegressor, RANSACRegressor

from skdual._errors import refuse_setting
from skdual._tolerances import LBFGS_GAIN
from skdual.adapters import Route, TrainingData, build_route, register_adapter
from skdual.adapters._checks import require_row_count
from skdual.adapters._linear.features import Features
from skdual.adapters._linear.route import linear_model_parts, linear_route
from skdual.adapters._linear.verify_iterative import accept_solution, hit_max_iter
from skdual.operators._ridge import RidgeMap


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
    return linear_route("huber", features, coef_map).inexact(how)


@register_adapter(RANSACRegressor, route="wrapper")
def ransac(model: RANSACRegressor, data: TrainingData) -> Route:
    """The final model's weights on the inliers, and zero on the outliers."""
    n_rows = len(data.y)
    require_row_count(len(model.inlier_mask_), n_rows)
    rows = np.flatnonzero(model.inlier_mask_)
    inner = build_route(model.estimator_, data.subset(rows))
    if inner.scale == "transformed":
        why = "the outliers have no transformed outcome"
        raise refuse_setting(model, "a transformed target inside", why, "Transform y outside it")
    linear = inner.linear
    if linear is not None:
        on_inliers, embed = linear.coefficients, linear.embed
        linear = replace(
            linear,
            coefficients=lambda Z: on_inliers(Z[rows]),
            embed=embed and (lambda X: embed(data.X if X is None else X)),
        )
    return inner.with_weights(
        lambda X: inner.evaluate(X).placed(rows, n_rows), target=None, linear=linear
    )
