"""Linear models with a link: ``K = x (X' diag(gain slope) X + penalty)^-1 X' diag(gain)``."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np
from scipy import sparse

from skdual._shapley.form import Form
from skdual._typing import Array, Matrix, Rows
from skdual.adapters import Route
from skdual.adapters._linear.features import Features
from skdual.adapters._linear.route import embedding_of, l1_constant
from skdual.adapters._linear.verify_iterative import relative_gap
from skdual.adapters._links import SOFTMAX
from skdual.adapters._reference import FrozenFit, Output
from skdual.operators import ParameterMap, Terms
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


class FrozenParameters(NamedTuple):
    """The parameters are ``coef_map @ (y - m0) + constant``, with ``f0 + start`` as the level."""

    coef_map: ParameterMap
    constant: Array
    start: Array


def frozen_route(
    name: str, model: LinkedModel, output: Output, init_score: Array | None = None
) -> tuple[Route, float]:
    """Return the route, and its gap to the fitted scores as a share of their spread."""
    features, design, params, gain, l1, l2 = model
    reference, scores = output.reference, (design @ params).T
    slopes = reference.link.slopes(
        scores + (0 if init_score is None else init_score), reference.origin(init_score)
    )
    active = params != 0 if l1 else np.ones(params.shape, dtype=bool)
    active[0] = features.intercept
    coef_map = frozen_map(design, slopes, gain, l2, active)

    def fit(deviations: Array) -> Array:
        return np.asarray(coef_map.forward(deviations.T.reshape(-1, 1)).reshape(len(scores), -1).T)

    # A free intercept takes the reference score. Without one, the slopes must make up for it.
    start = 0 * reference.level if features.intercept else -reference.level
    given = start + reference.beyond(init_score)
    if reference.link is SOFTMAX:
        given = given - (slopes * given).sum(axis=0) / slopes.sum(axis=0)
    constant = fit(-slopes * given) if given.any() else np.zeros(params.shape)
    relative = params - np.eye(len(params), 1) * (reference.level + start).T
    constant += _outside(coef_map, relative, constant, l1, l2)
    rebuilt = (design @ (fit(reference.deviations) + constant)).T + reference.level + start
    route = linked_route(
        name, features, params, FrozenParameters(coef_map, constant, start), output
    )
    return route, relative_gap(output.contrast @ rebuilt, output.contrast @ scores)


def linked_route(
    name: str,
    features: Features,
    params: Array,
    frozen: FrozenParameters,
    output: Output,
    rounding: Callable[[Matrix], Array] | None = None,
) -> Route:
    """Return the route of a model with these parameters, as design columns by scores."""
    reference, (n_columns, n_scores) = output.reference, params.shape
    owners = np.repeat(np.arange(n_scores), n_columns)
    fit = FrozenFit.of(output, frozen.coef_map, owners, frozen.constant.T.ravel(), frozen.start)

    def scores_of(rows: Matrix, own: Array | None) -> Array:
        return np.asarray((rows @ params).T + (0 if own is None else own))

    def weights(X: Rows, init_score: Array | None = None) -> Terms:
        rows, own = features(X), None if init_score is None else init_score.T
        scores = scores_of(rows, own)
        return fit.terms(for_each_score(rows, n_scores), scores, rounding and rounding(rows), own)

    def form() -> Form:
        stored = params - np.eye(n_columns, 1) * (reference.level + frozen.start).T
        bases = [features.basis()] * n_scores
        return fit.form(bases, stored.T.ravel(), lambda X, own: scores_of(features(X), own))

    return Route(
        name,
        weights,
        target=output.target,
        scale=output.scale,
        classes=output.classes,
        build_form=form,
        embed=embedding_of(features, frozen.coef_map),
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
    seen = coef_map.solve(coef_map.product(params[:, :, None]) + l1 * signs[:, :, None])[:, :, 0]
    return np.asarray(params - seen)
