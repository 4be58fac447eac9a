"""The effect of dropping rows from a least-squares fit, without refitting.

With H the weights of the training rows' own predictions, dropping the rows g changes the queries'
predictions by ``-W[:, g] (I - H[g, g])^-1 residual[g]``. Rows are scaled by the roots of their
sample weights, which makes H symmetric.
"""

import warnings
from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

import numpy as np

from skdual._explainers.check import CheckedRoute, Queries
from skdual._explainers.dual import DualExplainer, checked_route_of
from skdual._inputs import count_rows, private_copy, slices, take_rows
from skdual._sklearn.branches import width
from skdual._sklearn.classes import is_sklearn, qualified_name
from skdual._sklearn.walk import flatten, is_frozen, transform
from skdual._tolerances import ROOM_TO_DROP
from skdual._typing import Array, Rows
from skdual.exceptions import ReconstructionError, UnsupportedEstimatorError

_MODELS = ("sklearn.KernelRidge", "sklearn.LinearRegression", "sklearn.Ridge")
_ROWS_AT_ONCE = 2**12
#: From groups by their rows, and those rows' residuals, to groups by queries.
_Downdate = Callable[[Array, Array], Array]


def downdates(
    model: Any,
    data: tuple[Rows, Any, Array | None],
    output: Any,
    X_new: Rows,
    groups: Sequence[Array],
) -> Array:
    """Return the changes as groups by queries; NaN for a group where only a refit will do."""
    changes = np.full((len(groups), count_rows(X_new)), np.nan)
    if (checked := _exact_route(model, data, output)) is None:
        return changes
    *steps, final = flatten([model])
    solve = partial(_solved, least_room=_least_room(final, len(checked.data.y)))
    root, X = np.sqrt(checked.data.weights), checked.data.X
    residual = root * (checked.route.target - checked.route.predict(private_copy(X)))
    n_columns = width(transform(steps, take_rows(X, np.arange(1))))
    if (embed := checked.route.embed) is not None and n_columns < len(root):
        downdate: _Downdate = partial(
            _by_embedding, solve, embed(None) * root[:, None], embed(X_new)
        )
    else:
        inverse_root = np.divide(1, root, out=0 * root, where=root > 0)
        own, new = (checked.explain(Queries(each)).terms.weights.entries() for each in (X, X_new))
        downdate = partial(
            _by_entries, solve, own * np.outer(root, inverse_root), new * inverse_root
        )
    sizes = np.array(list(map(len, groups)))
    for size in np.unique(sizes[sizes > 0]):
        alike = np.flatnonzero(sizes == size)
        for some in slices(len(alike), _ROWS_AT_ONCE // size):
            rows = np.array([groups[k] for k in alike[some]])
            changes[alike[some]] = downdate(rows, residual[rows])
    return changes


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


def _by_entries(solve: Any, hat: Array, weights: Array, rows: Array, residual: Array) -> Array:
    solved = solve(hat[rows[:, :, None], rows[:, None]], residual)
    return np.asarray(-np.einsum("qgi,gi->gq", weights[:, rows], solved))


def _by_embedding(solve: Any, train: Array, queries: Array, rows: Array, residual: Array) -> Array:
    """H is ``train @ train.T``, so a group needs a system only as large as the smaller side."""
    own = train[rows]
    if own.shape[1] <= own.shape[2]:
        moved = np.einsum("gi,gik->gk", solve(own @ own.swapaxes(1, 2), residual), own)
    else:
        moved = solve(own.swapaxes(1, 2) @ own, np.einsum("gi,gik->gk", residual, own))
    return np.asarray(-moved @ queries.T)


def _solved(hats: Array, values: Array, least_room: float) -> Array:
    """Return ``(I - hat)^-1 values`` for each; NaN where a group alone sets some coefficient."""
    levels, vectors = np.linalg.eigh(hats)
    room = np.where(1 - levels[:, -1:] > least_room, 1 - levels, np.nan)
    return np.asarray(
        np.einsum("gij,gj->gi", vectors, np.einsum("gij,gi->gj", vectors, values) / room)
    )
