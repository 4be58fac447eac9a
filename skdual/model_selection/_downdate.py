"""The effect of dropping rows from a least-squares fit, without refitting.

With H the weights of the training rows' own predictions, dropping the rows g changes the queries'
predictions by ``-W[:, g] (I - H[g, g])^-1 residual[g]``. Rows are scaled by the roots of their
sample weights, which makes H symmetric.
"""

import warnings
from collections.abc import Iterator, Sequence
from functools import partial
from typing import Any

import numpy as np
from scipy import sparse

from skdual._explainers.check import CheckedRoute, Queries
from skdual._explainers.dual import DualExplainer, checked_route_of
from skdual._inputs import count_rows, slices, take_rows
from skdual._sklearn.branches import width
from skdual._sklearn.classes import is_sklearn, qualified_name
from skdual._sklearn.walk import flatten, is_frozen, transform
from skdual._tolerances import ROOM_TO_DROP
from skdual._typing import Array, Rows
from skdual.exceptions import ReconstructionError, UnsupportedEstimatorError
from skdual.operators._base import indicator, reciprocal

_MODELS = ("sklearn.KernelRidge", "sklearn.LinearRegression", "sklearn.Ridge")
_ROWS_AT_ONCE = 2**12
#: With fewer groups, refitting a large kernel model costs less than forming H.
_REFITS_IN_A_HAT_MATRIX, _SMALL_KERNEL = 12, 300


def downdates(
    model: Any,
    data: tuple[Rows, Any, Array | None],
    output: Any,
    X_new: Rows,
    groups: Sequence[Array],
) -> Array:
    """Return the changes as groups by queries; NaN for a group where only a refit will do."""
    changes = np.full((len(groups), count_rows(X_new)), np.nan)
    *steps, final = flatten([model])
    is_large_kernel = is_sklearn(final, "KernelRidge") and count_rows(data[0]) > _SMALL_KERNEL
    if is_large_kernel and len(groups) < _REFITS_IN_A_HAT_MATRIX:
        return changes
    if (checked := _exact_route(model, data, output)) is None:
        return changes
    solve = partial(_solved, least_room=_least_room(final, len(checked.data.y)))
    root, X = np.sqrt(checked.data.weights), checked.data.X
    residual = root * (checked.route.target - checked.route.ask(X))
    n_columns = width(transform(steps, take_rows(X, np.arange(1))))
    if (embed := checked.route.embed) is not None and n_columns < len(root):
        train, queries = embed(None) * root[:, None], embed(X_new)
        for numbers, rows in _alike(groups):
            changes[numbers] = -_moved(solve, train[rows], residual[rows]) @ queries.T
        return changes
    inverse_root = reciprocal(root)
    own, new = (checked.explain(Queries(each)).terms.weights for each in (X, X_new))
    hat = np.empty(own.shape)
    for rows in own.batches():
        hat[rows] = own.take(rows).entries() * np.outer(root[rows], inverse_root)
    for numbers, rows in _alike(groups):
        solved = solve(hat[rows[:, :, None], rows[:, None]], residual[rows]) * inverse_root[rows]
        is_known = ~np.isnan(solved[:, 0])
        Z = sparse.csr_array(indicator(rows[is_known], len(root), solved[is_known]).T)
        changes[numbers[is_known]] = -new.dot(Z).T
    return changes


def _alike(groups: Sequence[Array]) -> Iterator[tuple[Array, Array]]:
    """Yield the numbers of some groups of one size, and their rows."""
    sizes = np.array(list(map(len, groups)))
    for size in np.unique(sizes[sizes > 0]):
        numbers = np.flatnonzero(sizes == size)
        for some in slices(len(numbers), _ROWS_AT_ONCE // size):
            yield numbers[some], np.array([groups[k] for k in numbers[some]])


def _exact_route(
    model: Any, data: tuple[Rows, Any, Array | None], output: Any
) -> CheckedRoute | None:
    """Return the route, if a refit would learn nothing anew but its solution."""
    *steps, final = flatten([model])
    if qualified_name(type(final)) not in _MODELS or getattr(final, "positive", False):
        return None
    if not all(map(_learns_nothing, steps)):
        return None
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")  # they are about weights, which nobody asked for
        try:
            checked = checked_route_of(DualExplainer(model, output=output).fit(*data))
        except (ReconstructionError, UnsupportedEstimatorError):
            return None
    return checked if checked.exact else None


def _least_room(model: Any, n_rows: int) -> float:
    """Return the least eigenvalue of ``I - H[g, g]`` at which a refit surely keeps its rank.

    ``LinearRegression`` cuts small singular values, and a drop shrinks none by more than that root.
    """
    values = getattr(model, "singular_", None)
    if values is None or not values.any():
        return ROOM_TO_DROP
    values, rounding = values / values[0], np.finfo(values.dtype).eps * max(n_rows, len(values))
    if (values[model.rank_ :] > rounding).any():  # a real direction was cut, and may come back
        return np.inf
    cutoff = max(getattr(model, "tol", 0), rounding)
    return float(max(ROOM_TO_DROP, (cutoff / values[model.rank_ - 1]) ** 2))


def _learns_nothing(step: Any) -> bool:
    if is_sklearn(step, "FunctionTransformer"):
        return step.func is None or isinstance(step.func, np.ufunc)
    return is_frozen(step) or is_sklearn(step, "Normalizer", "PolynomialFeatures")


def _moved(solve: Any, own: Array, residual: Array) -> Array:
    """H is ``own @ own.T``, so a group needs a system only as large as the smaller side."""
    if own.shape[1] <= own.shape[2]:
        return np.asarray(np.einsum("gi,gik->gk", solve(own @ own.swapaxes(1, 2), residual), own))
    return np.asarray(solve(own.swapaxes(1, 2) @ own, np.einsum("gi,gik->gk", residual, own)))


def _solved(hats: Array, values: Array, least_room: float) -> Array:
    """Return ``(I - hat)^-1 values`` for each; NaN where a group alone sets some coefficient."""
    levels, vectors = np.linalg.eigh(hats)
    room = np.where(1 - levels[:, -1:] > least_room, 1 - levels, np.nan)
    return np.asarray(
        np.einsum("gij,gj->gi", vectors, np.einsum("gij,gi->gj", vectors, values) / room)
    )
