"""Robust regression, with its verdict on each row held fixed."""

from dataclasses import replace

import numpy as np
from sklearn.linear_model import HuberRegressor, RANSACRegressor

from skdual.adapters._features import Features
from skdual.adapters._hat import linear_model_parts, linear_route
from skdual.adapters._registry import build_route, register_adapter
from skdual.adapters._route import Route, TrainingData, refuse_setting
from skdual.adapters._solutions import accept_solution, hit_max_iter
from skdual.adapters._verify import require_row_count
from skdual.operators._ridge import RidgeMap

_LBFGS_RELATIVE_GAIN = 2.2e-9  # L-BFGS-B stops once a step gains less than this


@register_adapter(HuberRegressor, closed_form=False)
def huber(model: HuberRegressor, data: TrainingData) -> Route:
    """Ridge with row weights ``min(1, epsilon scale_ / |residual|)``.

    The penalty is ``alpha scale_``.
    """
    require_row_count(len(model.outliers_), len(data.y))
    features, design = Features.fit(data.X, model.fit_intercept)
    own = features.parameters(*linear_model_parts(model, data))
    residual = data.outcomes - design @ own
    cutoff = model.epsilon * model.scale_
    weights = data.weights * cutoff / np.maximum(np.abs(residual), cutoff)
    hat = RidgeMap(design, model.alpha * model.scale_, weights, weights)
    step = (hat.parameters(data.outcomes) - own)[:, None]
    gain = (step * hat.product(step)).sum() / (weights @ residual**2 or 1)
    optimal = gain <= 10 * _LBFGS_RELATIVE_GAIN
    fields = accept_solution(model, data, optimal, exhausted=hit_max_iter(model))
    return linear_route("huber", features, hat, **fields)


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
