"""Linear models with a link: ``K = x (X' diag(gain slope) X + penalty)^-1 X' diag(gain)``."""

from dataclasses import replace
from typing import NamedTuple

import numpy as np
from scipy import sparse

from skdual._typing import Array, Matrix, Rows
from skdual.adapters import Route
from skdual.adapters._linear.features import Features
from skdual.adapters._linear.route import embedding_of, l1_constant
from skdual.adapters._linear.verify_iterative import relative_gap
from skdual.adapters._links import SOFTMAX
from skdual.adapters._reference import FrozenFit, Output, Reference
from skdual.adapters._route import LinearForm
from skdual.operators import Terms
from skdual.operators._ridge import RidgeMap
from skdual.operators._softmax import SoftmaxMap
from skdual.operators._solvers import Cholesky


class LinkedModel(NamedTuple):
    """A fitted model. ``params`` are design columns by scores, and ``gain`` runs over rows."""

    features: Features
    design: Matrix
    params: Array
    gain: Array
    l1: float
    l2: float


def frozen_map(
    design: Matrix, slopes: Array, gain: Array, l2: float, active: Array
) -> RidgeMap | SoftmaxMap:
    """Return the map from the deviations to the parameters, score by score."""
    if len(slopes) > 1:
        return SoftmaxMap(design, l2, slopes.T, gain, active)
    return RidgeMap(design, l2, gain * slopes[0], gain)


def for_each_score(design: Matrix, n_scores: int) -> Matrix:
    """Return the features of those parameters."""
    if n_scores == 1:
        return design
    if sparse.issparse(design):
        return sparse.hstack([design] * n_scores, format="csr")
    return np.tile(design, n_scores)


def linked_route(name: str, model: LinkedModel, output: Output) -> tuple[Route, float]:
    """Return the route, and its gap to the fitted scores as a share of their spread."""
    features, design, params, gain, l1, l2 = model
    reference, n_scores = output.reference, params.shape[1]
    scores = (design @ params).T
    slopes = reference.link.slopes(scores, reference.level)
    active = params != 0 if l1 else np.ones(params.shape, dtype=bool)
    active[0] = features.intercept
    coef_map = frozen_map(design, slopes, gain, l2, active)
    # A free intercept takes the reference score. Without one, the slopes must make up for it.
    start = np.zeros((n_scores, 1)) if features.intercept else -reference.level
    relative = params - np.eye(len(params), 1) * (reference.level + start).T
    constant = (
        np.zeros(params.shape) if features.intercept else _of_level(coef_map, slopes, reference)
    )
    constant += _outside(coef_map, relative, constant, l1, l2)
    owners = np.repeat(np.arange(n_scores), len(params))
    fit = FrozenFit.of(output, coef_map, owners, constant.T.ravel(), start)

    def weights(X: Rows) -> Terms:
        rows = features(X)
        return fit.terms(for_each_score(rows, n_scores), (rows @ params).T)

    def by_factor(parameters: Array) -> Array:
        """Return the coefficients of the rate, which has an intercept alone, and of each score."""
        rate = np.eye(features.n_inputs + 1, 1) * parameters[0]
        parts = np.split(parameters[1:], n_scores)
        return np.stack([rate, *map(features.coefficients, parts)], axis=1)

    fixed = by_factor(np.r_[0, fit.constant][:, None])[:, :, 0]
    fixed[0, 1:] += (start + reference.level * output.on_link)[:, 0]
    linear = LinearForm(
        lambda Z: by_factor(fit.target_map.forward(Z)),
        fixed,
        embedding_of(features, coef_map),
        factors=lambda X: output.factors((features(X) @ params).T).T,
    )
    route = Route(name, weights, target=output.target, scale=output.scale, linear=linear)
    rebuilt = fit.target_map.parameters(output.target)[1:] + fit.constant
    rebuilt = (design @ rebuilt.reshape(n_scores, -1).T).T + reference.level + start
    gap = relative_gap(output.contrast @ rebuilt, output.contrast @ scores)
    return replace(route, classes=output.classes), gap


def _of_level(coef_map: RidgeMap | SoftmaxMap, slopes: Array, reference: Reference) -> Array:
    """Return the parameters that come nearest to the reference score."""
    level = reference.level
    if reference.link is SOFTMAX:
        level = level - (slopes * level).sum(axis=0) / slopes.sum(axis=0)
    return np.asarray(
        coef_map.forward((slopes * level).T.reshape(-1, 1)).reshape(len(slopes), -1).T
    )


def _outside(
    coef_map: RidgeMap | SoftmaxMap, params: Array, constant: Array, l1: float, l2: float
) -> Array:
    """Return L1 shrinkage, and what no outcome can determine, such as a term in every class."""
    determined = not l1 and (l2 > 0 or isinstance(coef_map.solver, Cholesky))
    if isinstance(coef_map, RidgeMap):
        return 0 * params if determined else l1_constant(coef_map, params[:, 0], l1)[:, None]
    if determined:
        return np.asarray((params - constant).mean(axis=1, keepdims=True))
    signs = np.vstack([0 * params[0], np.sign(params[1:])])
    seen = coef_map.solve((coef_map.product(params) + l1 * signs)[:, :, None])[:, :, 0]
    return np.asarray(params - seen)
