"""Support vector machines."""

import copy
from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np
from sklearn.metrics.pairwise import pairwise_kernels
from sklearn.svm import SVC, SVR

from skdual._errors import refuse_setting
from skdual._inputs import as_dense, as_matrix
from skdual._shapley.bases import Basis
from skdual._shapley.form import LEVEL, OFFSET, Form, Part
from skdual._sklearn.private import svm_gamma
from skdual._tolerances import CANCELLING_SUM_EPS, FLOAT32_EPS, SOLVER_SLACK, STORED_TOTALS
from skdual._typing import Array, Matrix, Rows
from skdual.adapters import Route, TrainingData, register_adapter
from skdual.adapters._checks import require_related, require_row_count, require_same_rows
from skdual.adapters._kernel.bases import named_kernel
from skdual.adapters._linear.verify_iterative import solver_gap, stopped_early
from skdual.exceptions import ReconstructionError
from skdual.operators import MatrixMap, Terms
from skdual.operators._base import indicator
from skdual.operators._factored import Chained
from skdual.operators._kernel import KERNEL_ENTRIES, kernel_terms
from skdual.operators._solvers import cholesky, eigen


@register_adapter(SVC, closed_form=False)
def svc(model: SVC, data: TrainingData) -> Route:
    """``W = |dual_coef_| k(x, X)`` on the support vectors; the intercept is the offset."""
    if len(model.classes_) != 2:
        why = "it votes among pairs of classes"
        raise refuse_setting(model, f"{len(model.classes_)} classes", why, "Fit two at a time")
    rows, dual, kernel = _support(model, data)
    sign = 1 if data.class_position(model.classes_) else -1
    target = data.class_target(model.classes_, signed=True)
    if (sign * dual * target[rows] < 0).any():
        raise ReconstructionError("its support vectors have other labels")
    by_class = model.class_weight_[data.class_codes(model.classes_)]
    _require_within(dual, model.C * (data.weights * by_class)[rows])
    intercept, n_rows = float(model.intercept_[0]), len(target)
    if model.fit_status_ == 0:
        scores, slack = _fitted(model, data, dual, kernel)
        outside = data.weights * by_class > 0
        outside[rows] = False
        if ((sign * target * scores < 1 - slack) & outside).any():
            raise ReconstructionError("rows that are not support vectors lie inside its margin")

    sizes = MatrixMap(indicator(rows, n_rows, np.abs(dual)))

    def beside(block: Array) -> tuple[float, Array]:
        size = np.abs(block) @ np.abs(dual) + abs(intercept)
        return sign * intercept, CANCELLING_SUM_EPS * size

    def weights(X: Rows) -> Terms:
        return kernel_terms(as_matrix(X), kernel, sizes, beside, is_users=callable(model.kernel))

    def form() -> Form:
        return Form.sum(
            [_basis(model, data, rows), OFFSET], map=sizes, factors=[1, sign * intercept]
        )

    return Route("svc", weights, scale="margin", build_form=form)


@register_adapter(SVR, closed_form=False)
def svr(model: SVR, data: TrainingData) -> Route:
    """Kernel interpolation of the support vectors on the tube's edge; the rest is offset.

    Their coefficients a and the intercept b solve ``K a + b = y - epsilon sign(a)`` and
    ``sum(a) = 0``, with the coefficients of rows outside the tube fixed at ``C``.
    """
    rows, dual, kernel = _support(model, data)
    y, limit = data.outcomes, model.C * data.weights[rows]
    _require_within(dual, limit)
    free = np.abs(dual) < limit * (1 - 1e-12)
    scores, slack = _fitted(model, data, dual, kernel)
    if model.fit_status_:
        require_related(scores, y)
        how = stopped_early(model, data, "max_iter=-1")
    else:
        how = solver_gap(data, "Refit SVR with a smaller tol.")
        # Beyond the tube: nothing for plain rows, zero on the edge, anything at the limit.
        beyond = np.where(data.weights > 0, np.abs(y - scores) - model.epsilon, 0)
        signed = np.sign(dual) * (y - scores)[rows] - model.epsilon
        beyond[rows] = np.where(free, np.abs(signed), -signed)
        if (beyond > slack).any():
            raise ReconstructionError("its support vectors are not those of these data")
    n_free, bound = int(free.sum()), np.where(free, 0, dual)
    inverse, constant = np.zeros((1, 0)), model.intercept_.copy()
    if n_free:  # otherwise no single outcome pins the intercept
        edge = kernel(as_matrix(data.X)[rows[free]])
        inverse, level = _bordered_inverse(edge[:, free])
        pull = -model.epsilon * np.sign(dual[free]) - edge @ bound
        constant = inverse @ pull - level * bound.sum()
    # The parameters are those of all support vectors, and then the intercept.
    place = indicator(np.flatnonzero(np.r_[free, True]), len(dual) + 1).T
    solve = Chained(MatrixMap(place), MatrixMap(inverse))
    fixed, features = place @ constant + np.r_[bound, 0], partial(_with_level, kernel)

    def beside(block: Array) -> tuple[Array, float]:
        return block @ fixed, 0.0

    def weights(X: Rows) -> Terms:
        is_users = callable(model.kernel)
        terms = kernel_terms(as_matrix(X), features, solve, beside, is_users=is_users)
        return terms.placed(rows[free], len(y))

    def form() -> Form:
        parts = [Part(_basis(model, data, rows), slice(-1)), Part(LEVEL, slice(-1, None))]
        stored = np.r_[dual, model.intercept_]
        return Form(parts, solve, fixed, stored).on_rows(rows[free], len(y))

    return Route("svr", weights, build_form=form).inexact(how)


def _with_level(kernel: Callable[[Matrix], Array], queries: Matrix) -> Array:
    return np.column_stack([kernel(queries), np.ones(queries.shape[0])])


def _basis(model: Any, data: TrainingData, rows: Array) -> Basis:
    X = as_matrix(data.X)
    return named_kernel(model, model.kernel, svm_gamma(model), X[rows], X)


def _require_within(dual: Array, limit: Array) -> None:
    if (np.abs(dual) > limit * (1 + STORED_TOTALS)).any():
        raise ReconstructionError("its dual coefficients exceed C times the sample weights")


def _bordered_inverse(kernel: Array) -> tuple[Array, Array]:
    """Return the (a, b) that solve ``K a + b = z, sum(a) = c``, per unit of z and of c."""
    size = len(kernel)
    means = kernel.mean(axis=0)
    # Centring K enforces the sum; the added constant removes the null direction it makes.
    centred = kernel - means - means[:, None] + means.mean()
    centred += np.trace(centred) / size**2
    centring = np.eye(size) - 1 / size
    slopes = (cholesky(centred, 1e12) or eigen(centred)).solve(centring)
    inverse = np.vstack([slopes, 1 / size - means @ slopes])
    return inverse, np.r_[np.full(size, 1 / size), 0] - inverse @ means


def _support(model: Any, data: TrainingData) -> tuple[Array, Array, Callable[[Rows], Array]]:
    """Return the support vectors' rows, their coefficients, and the kernel against them."""
    X, metric = as_matrix(data.X), model.kernel
    require_row_count(model.shape_fit_[0], X.shape[0])
    # support_ counts the rows that are left once those of zero weight are dropped.
    kept = np.flatnonzero(data.weights > 0)
    if len(model.support_) and model.support_.max() >= len(kept):
        raise ReconstructionError("it was fitted with fewer zero sample weights")
    stored = not callable(metric) and metric != "precomputed"
    if not stored and len(kept) < X.shape[0]:
        why = "scikit-learn then matches the kernel's columns to the wrong rows"
        raise refuse_setting(
            model, "its own kernel and zero sample weights", why, "Drop those rows"
        )
    rows = kept[model.support_]
    vectors = copy.deepcopy(X[rows])
    if stored:
        require_same_rows(model.support_vectors_, vectors)
        vectors = as_matrix(model.support_vectors_).copy()
    options = {"gamma": svm_gamma(model), "degree": model.degree, "coef0": model.coef0}
    # Distances from the mean keep large means out of the expanded square.
    dense = isinstance(vectors, np.ndarray) and len(rows)
    origin = vectors.mean(axis=0) if metric == "rbf" and dense else None
    vectors = vectors if origin is None else vectors - origin
    kernel = partial(_kernel_rows, metric, options, rows, vectors, origin)
    return rows, as_dense(model.dual_coef_)[0].copy(), kernel


def _kernel_rows(
    metric: Any, options: dict[str, Any], rows: Array, vectors: Matrix, origin: Any, queries: Matrix
) -> Array:
    if metric == "precomputed" or not len(rows):
        return as_dense(queries[:, rows])
    if callable(metric):
        return as_dense(metric(queries, vectors))
    left = queries if origin is None else as_dense(queries) - origin
    return as_dense(pairwise_kernels(left, vectors, metric=metric, filter_params=True, **options))


def _fitted(
    model: Any, data: TrainingData, dual: Array, kernel: Callable[[Rows], Array]
) -> tuple[Array, Array]:
    """Return the training scores, and how far the solver lets each miss its condition."""
    X, scores, slack = as_matrix(data.X), [], []
    step = max(KERNEL_ENTRIES // max(len(dual), 1), 1)
    for start in range(0, X.shape[0], step):
        block = kernel(X[start : start + step])
        scores.append(block @ dual + model.intercept_[0])
        # libsvm caches its kernel in single precision.
        slack.append(SOLVER_SLACK * model.tol + FLOAT32_EPS * (np.abs(block) @ np.abs(dual)))
    return np.concatenate(scores), np.concatenate(slack) + slack[0].max()
