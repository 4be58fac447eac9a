"""The route shared by all linear models: the hat matrix of a weighted ridge fit."""

from collections.abc import Callable
from typing import Any, Literal

import numpy as np

from skdual._inputs import as_dense
from skdual._typing import Array, Matrix, Rows
from skdual.adapters._features import Features
from skdual.adapters._route import LinearForm, Route, TrainingData
from skdual.adapters._verify import DOUBLE, require_close
from skdual.operators import Factored, ParameterMap, RidgeMap, Terms
from skdual.operators._base import scale_rows
from skdual.operators._solvers import Cholesky

#: How a model solved its equations, which decides how its rounding errors grow.
Method = Literal["cholesky", "svd", "eigen"]

# Rounding is estimated by solving a few randomly perturbed systems (Kenney and Laub's
# statistical condition estimate), so it follows each query's direction.
_N_PROBES = 8
_SAFETY = 8.0


def probes(size: int) -> Array:
    """Return fixed random directions, scaled so that a row's norm is a safe bound."""
    draws = np.random.default_rng(0).standard_normal((size, _N_PROBES))
    return np.asarray(draws * _SAFETY / np.sqrt(_N_PROBES))


def row_norms(matrix: Array) -> Array:
    """Return the length of each row."""
    return np.asarray(np.sqrt(np.einsum("ij,ij->i", matrix, matrix)))


def linear_model_parts(model: Any, data: TrainingData) -> tuple[float, Array]:
    """Return the intercept and the slopes of the chosen target."""
    coef = np.atleast_2d(model.coef_)
    intercept = np.broadcast_to(model.intercept_, len(coef))
    return float(data.pick(intercept)), np.array(data.pick(coef))


def has_zero_mean_residual(
    hat: RidgeMap, target: Array, fitted: Array, unit: float
) -> bool:
    """Test the intercept, which even iterative least-squares solvers set in closed form."""
    mean = np.average(target - fitted, weights=hat.centred.weights)
    allowed = 64 * unit * np.abs(target).max() + 1e-9 * target.std()
    return not hat.centred.inverse_total or bool(abs(mean) <= allowed)


def gradient_size(features: Features, gradient: Array) -> float:
    """Return a gradient's largest entry in the model's own, unshifted, coordinates."""
    slopes = gradient[1:] + np.multiply.outer(features.shift, gradient[0])
    return float(max(np.abs(slopes).max(initial=0), np.abs(gradient[0]).max()))


def linear_route(
    name: str,
    features: Features,
    hat: ParameterMap,
    constant: Array | None = None,
    rounding: Callable[[Matrix], Array] | None = None,
    **fields: Any,
) -> Route:
    """Return the route of a model whose parameters are ``hat @ target + constant``."""
    fixed = np.zeros(hat.shape[0]) if constant is None else constant

    def weights(X: Rows) -> Terms:
        design = features(X)
        error = rounding(design) if rounding else np.zeros(design.shape[0])
        return Terms(Factored(design, hat), design @ fixed, error)

    def embed(X: Rows | None) -> Array:
        assert isinstance(hat, RidgeMap)
        return as_dense((hat.design if X is None else features(X)) @ hat.whitening())

    linear = LinearForm(
        lambda Z: features.coefficients(hat.forward(Z)),
        features.coefficients(fixed[:, None])[:, 0],
        embed if isinstance(hat, RidgeMap) else None,
    )
    return Route(name, weights, linear=linear, **fields)


def closed_form_route(
    name: str,
    features: Features,
    hat: RidgeMap,
    own: Array,
    target: Array,
    unit: float,
    method: Method,
    constant: Array | None = None,
    **fields: Any,
) -> Route:
    """Return an exact route, having checked that it gives the model's ``own`` parameters.

    Matching every coefficient checks the identity for all new rows at once, which
    training rows cannot do for a model that interpolates.
    """
    noise = _parameter_noise(hat, own, target, unit, method)
    level = np.abs(features.shift) @ np.abs(own[1:]) + abs(own[0])
    # Column means are plain running sums, whose error grows with the number of rows.
    floor = unit * (4 + np.sqrt(len(target)) / 4) * (level + np.abs(target).max())
    magnitude = _SAFETY * unit * np.abs(own)

    def rounding(design: Matrix) -> Array:
        return np.asarray(row_norms(design @ noise) + abs(design) @ magnitude + floor)

    tolerance = row_norms(noise) + magnitude
    tolerance[0] += floor
    rebuilt = hat.parameters(target) + (0 if constant is None else constant)
    require_close(own, rebuilt, tolerance, "coefficients")
    return linear_route(
        name, features, hat, constant, rounding, target=target, **fields
    )


def _parameter_noise(
    hat: RidgeMap, own: Array, target: Array, unit: float, method: Method
) -> Array:
    """Return changes in the parameters of the size that rounding may cause."""
    centred, slopes = hat.centred, own[1:]
    norms = hat.column_norms()
    largest = np.full(len(norms), np.linalg.norm(norms))
    mean = np.average(target, weights=centred.weights) if centred.inverse_total else 0
    size, spread = (
        np.linalg.norm(scale_rows(z, centred.root)) for z in (target, target - mean)
    )
    wide = centred.n_slopes > centred.n_rows
    directions = probes(len(norms))

    def solved(change: Array) -> Array:
        return hat.solver.solve(change[:, None] * directions)

    def through_outcomes(change: float) -> Array:
        total = centred.n_rows if centred.weights is None else centred.weights.sum()
        return hat.forward(change / np.sqrt(total) * probes(centred.n_rows))[1:]

    # First-order bounds for least squares (Higham, Accuracy and Stability, ch. 20).
    scale = norms if method == "cholesky" and not wide else largest
    ours = norms if isinstance(hat.solver, Cholesky) else largest
    noise = DOUBLE * ours * (size + np.linalg.norm(ours * slopes) * (ours is norms))
    if method == "svd" or wide:
        noise = solved(noise + unit * scale * spread * (not wide))
        noise += through_outcomes(unit * (np.linalg.norm(scale * slopes) + spread) * 4)
    else:
        noise = solved(noise + unit * scale * (np.linalg.norm(scale * slopes) + spread))
    noise += directions[::-1] * unit * np.linalg.norm(slopes) * (scale is largest)
    if hat.penalty and (method == "eigen" or wide):
        # Such solvers find residual / penalty first, and multiply it by the design.
        residual = scale_rows(target - hat.design @ own, centred.root)
        dual = np.linalg.norm(residual) if wide and method != "eigen" else spread
        noise += (
            unit * dual / hat.penalty * norms[:, None] * np.roll(directions, 1, axis=1)
        )
        if wide and method != "svd":
            noise += through_outcomes(
                unit * dual / hat.penalty * largest[0] ** 2 / len(target)
            )
    return centred.lift(noise)
