"""liblinear's support vector machines, as ridge with their rows' gains held fixed."""

from typing import Any

import numpy as np
from sklearn.svm import LinearSVC, LinearSVR

from skdual._errors import refuse_setting
from skdual._inputs import as_dense
from skdual._tolerances import NOTICEABLE, SUSPICIOUS
from skdual._typing import Array, Matrix
from skdual.adapters import Route, TrainingData, register_adapter
from skdual.adapters._data import class_score
from skdual.adapters._linear.coefficients import stacked_coefficients
from skdual.adapters._linear.features import Features
from skdual.adapters._linear.logistic import class_weights
from skdual.adapters._linear.route import l1_constant, linear_route
from skdual.adapters._linear.verify_iterative import accept_solution, hit_max_iter, relative_gap
from skdual.operators._ridge import RidgeMap

#: How near the edge of the loss a row may be and count as on it, as shares of the target's spread.
_BANDS = 10.0 ** np.arange(-5, 0)


@register_adapter(LinearSVC, closed_form=False)
def linear_svc(model: LinearSVC, data: TrainingData) -> Route:
    """Ridge on labels coded +1 and -1, over the rows inside the margin.

    Under ``loss="hinge"`` each of them weighs one over its distance from the margin.
    """
    classes = model.classes_
    if model.multi_class == "crammer_singer":
        why = "its classes share one margin"
        raise refuse_setting(model, "multi_class='crammer_singer'", why, "Use 'ovr'")
    target, position = data.class_target(classes, signed=True), data.class_position(classes)
    by_class = class_weights(model, data, data.class_codes(classes))
    # Against the rest, only the class itself has its weight.
    costs = (
        model.C
        * data.weights
        * (by_class if len(classes) == 2 else np.where(target > 0, by_class, 1))
    )
    stored = class_score(stacked_coefficients(model).T, position, len(classes))
    return _route("linear_svc", model, data, stored, target, costs, "margin")


@register_adapter(LinearSVR, closed_form=False)
def linear_svr(model: LinearSVR, data: TrainingData) -> Route:
    """Ridge with row weights ``C / |residual|`` outside the tube, and none inside it.

    Under the squared loss they are ``2 C (1 - epsilon / |residual|)``.
    """
    stored = data.pick(stacked_coefficients(model))
    return _route(
        "linear_svr", model, data, stored, data.outcomes, model.C * data.weights, "response"
    )


def _route(
    name: str,
    model: Any,
    data: TrainingData,
    stored: Array,
    target: Array,
    costs: Array,
    scale: str,
) -> Route:
    is_l1 = getattr(model, "penalty", "l2") == "l1"
    bias = model.intercept_scaling * model.fit_intercept
    features, design = Features.fit_penalised(data.X, bias, stored if is_l1 else None)
    params = features.parameters(stored[0], stored[1:])
    fitted = design @ params
    residual, epsilon = target - fitted, getattr(model, "epsilon", 0)
    # How far each row is into the part of the loss that is not flat.
    beyond = target * residual if scale == "margin" else np.abs(residual) - epsilon
    spread = target.std() or 1
    sizes = np.maximum(np.abs(residual), _BANDS[0] * spread)

    def fit(gain: Array) -> tuple[float, RidgeMap, Array]:
        coef_map = RidgeMap(design, 0.0 if is_l1 else 1.0, gain, gain)
        constant = l1_constant(coef_map, params, 1.0) if is_l1 else 0 * params
        return (
            relative_gap(design @ (coef_map.parameters(target) + constant), fitted),
            coef_map,
            constant,
        )

    if model.loss.startswith("squared"):
        fits = [fit(2 * costs * (beyond > 0) * (1 - epsilon / sizes))]
    else:
        fits, signs = [], np.sign(target if scale == "margin" else residual)
        for band in _BANDS * spread:
            fits.append(
                fit(
                    _pulls(
                        design,
                        params,
                        costs,
                        signs,
                        beyond,
                        band,
                        two_sided=scale != "margin" and not epsilon,
                    )
                    / sizes
                )
            )
            if fits[-1][0] <= SUSPICIOUS / 10:
                break
    gap, coef_map, constant = min(fits, key=lambda each: each[0])
    # Its dual solvers and its L1 solver visit rows or columns in a random order.
    random = (
        is_l1
        or not model.loss.startswith("squared")
        or model.dual is True
        or design.shape[0] < design.shape[1]
    )
    how = accept_solution(
        model, data, gap <= NOTICEABLE, exhausted=hit_max_iter(model), random=random, gap=gap
    )
    return linear_route(
        name, features, coef_map, params, constant, target=target, scale=scale
    ).inexact(how)


def _pulls(
    design: Matrix,
    params: Array,
    costs: Array,
    signs: Array,
    beyond: Array,
    band: float,
    *,
    two_sided: bool,
) -> Array:
    """Return the size of each row's dual coefficient, which is not stored.

    It is the row's cost past the edge and zero short of it. The rows on it balance the rest.
    """
    pulls = costs * (beyond > band)
    edge = np.flatnonzero((np.abs(beyond) <= band) & (costs > 0))
    missing = params - (pulls * signs) @ design
    solved = np.linalg.lstsq(as_dense(design[edge]).T, missing, rcond=None)[0]
    pulls[edge] = np.clip(np.abs(solved) if two_sided else solved * signs[edge], 0, costs[edge])
    return pulls
