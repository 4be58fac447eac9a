"""Sums, multiples, combinations and concatenations of weight matrices, without their entries."""

from collections.abc import Sequence
from dataclasses import replace
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd
from scipy import sparse

from skdual._containers.axis import Axis, Origin
from skdual._containers.columns import line_up, on_same_columns
from skdual._containers.labels import distinct_names
from skdual._inputs import as_matrix, read_only
from skdual._typing import Array
from skdual.operators import Entries, Terms
from skdual.operators._base import indicator
from skdual.operators._queries import RunningSums

if TYPE_CHECKING:
    from skdual._containers.weights import WeightMatrix


def per_query(W: "WeightMatrix", values: Any, role: str) -> Array:
    """Return a number for each query, from one number or from one for each."""
    if np.ndim(values) > 1:
        raise ValueError(
            f"{role} must be a number, or one for each query; got shape {np.shape(values)}. "
            "For the entries, use W.to_numpy()."
        )
    matched = W.internals.queries.match(values, role, shared=True) if np.ndim(values) else values
    numbers = np.zeros(len(W)) + as_matrix(matched)
    if not np.isfinite(numbers).all():
        raise ValueError(f"{role} contains NaN or infinity. Pass a finite number for each query.")
    return np.asarray(numbers)


def _with(W: "WeightMatrix", prediction: Array, error: Array, **internals: Any) -> "WeightMatrix":
    """Any arithmetic leaves log-odds that are no longer those of the model's probability."""
    own = replace(W.internals, has_probability=False, is_derived=True, **internals)
    return replace(W, prediction=prediction, error=error, internals=own)


def scaled(W: "WeightMatrix", factors: Array) -> "WeightMatrix":
    """Multiply each query's weights, offset and prediction."""
    return _with(
        W, W.prediction * factors, W.error * factors, terms=W.internals.terms.scaled(factors)
    )


def shifted(W: "WeightMatrix", amounts: Array) -> "WeightMatrix":
    """Add to each query's offset and prediction."""
    if not amounts.any():
        return W
    return _with(W, W.prediction + amounts, W.error, terms=W.internals.terms.shifted(amounts))


def added(first: "WeightMatrix", second: "WeightMatrix") -> "WeightMatrix":
    """Return the sum. A query's window is the union of its two."""
    require_alike([first, second])
    rows = line_up(first.internals.queries, second.internals.queries)
    parts = on_same_columns([first, second if rows is None else second[rows]])
    terms, windows = [part.internals.terms for part in parts], list(map(_listed_windows, parts))
    pairs, fold = np.unique(parts[0].fold * len(windows[1]) + parts[1].fold, return_inverse=True)
    both = zip(*np.divmod(pairs, len(windows[1])), strict=True)
    # A long sum stays flat, and each model in it remains a channel.
    named = [
        item
        for part, own in zip(parts, terms, strict=True)
        for item in (
            own.channels() if own.channels and part.internals.is_sum else {part.route: own}
        ).items()
    ]
    names, summands = zip(*named, strict=True)
    return _assembled(
        parts,
        first.prediction + parts[1].prediction,
        first.error + parts[1].error,
        terms=Terms.sum(dict(zip(distinct_names(names), summands, strict=True))),
        queries=max((part.internals.queries for part in parts), key=lambda axis: axis.has_labels),
        fold=fold,
        windows=[_either([windows[0][a], windows[1][b]], parts[0].shape[1]) for a, b in both],
        has_probability=False,
        is_sum=True,
        is_derived=True,
    )


def combined(W: "WeightMatrix", L: Any) -> "WeightMatrix":
    """Return ``L @ W``. pandas objects are matched to the queries, and label the result."""
    labels = None
    if isinstance(L, pd.Series | pd.DataFrame):
        frame = L.to_frame() if isinstance(L, pd.Series) else L.T
        mix, labels = as_matrix(W.internals.queries.match(frame, "L")).T, frame.columns
        if np.count_nonzero(mix) < np.count_nonzero(as_matrix(frame)):
            raise ValueError("L gives weight to queries that W does not have. Drop those from L.")
    else:
        mix = as_matrix(L)
        mix = mix.reshape(1, -1) if mix.ndim == 1 else mix
    if mix.ndim != 2 or mix.shape[1] != len(W):
        raise ValueError(
            f"L has shape {mix.shape}, but W has {len(W)} queries. Pass a column for each."
        )
    mix = sparse.csr_array(mix, copy=True)
    mix.eliminate_zeros()
    if not np.isfinite(mix.data).all():
        raise ValueError("L contains NaN or infinity. Queries that do not count get 0.")
    n_rows = mix.shape[0]
    unlabelled = Axis(pd.RangeIndex(n_rows), Origin(n_rows, labelled=False))
    return mixed(W, Entries(mix), unlabelled if labels is None else Axis(labels))


def cumulated(W: "WeightMatrix") -> "WeightMatrix":
    """Return each query plus all its predecessors."""
    order, follows = W.internals.queries.timeline.complete().sequences(strict=True)
    return mixed(W, RunningSums.of(order, follows), W.internals.queries)


def mixed(W: "WeightMatrix", mix: Entries | RunningSums, queries: Axis) -> "WeightMatrix":
    """Return these combinations of W's queries. Each one's window is the union of theirs."""
    windows, n_rows = W.internals.windows, W.shape[1]
    fold = np.zeros(mix.shape[0], dtype=int)
    if windows is not None:
        draws_on = abs(mix).dot(indicator(W.fold, len(windows))) > 0
        draws_on[~draws_on.any(axis=1), W.fold[:1]] = True  # a window cannot be empty
        fold = pd.factorize(np.array([row.tobytes() for row in draws_on], dtype=object))[0]
        members = np.array([W.internals.in_window(k) for k in range(len(windows))], np.float32)
        held = draws_on[np.unique(fold, return_index=True)[1]].astype(np.float32) @ members
        windows = _windows([np.flatnonzero(row) for row in held], n_rows)
    terms = W.internals.terms.mixed(mix)
    prediction, error = mix.dot(W.prediction), mix.dot(W.error)
    return _with(W, prediction, error, terms=terms, queries=queries, fold=fold, windows=windows)


def stacked(parts: Sequence["WeightMatrix"], queries: Axis) -> "WeightMatrix":
    """Return the queries of several matrices over the same columns, one after another."""
    windows = list(map(_listed_windows, parts))
    firsts = np.cumsum([0, *map(len, windows)])
    return _assembled(
        parts,
        np.concatenate([part.prediction for part in parts]),
        np.concatenate([part.error for part in parts]),
        terms=Terms.stack([part.internals.terms for part in parts]),
        queries=queries,
        fold=np.concatenate(
            [part.fold + first for part, first in zip(parts, firsts, strict=False)]
        ),
        windows=[window for own in windows for window in own],
        has_probability=all(part.internals.has_probability for part in parts),
    )


def require_alike(parts: Sequence["WeightMatrix"]) -> None:
    """Refuse matrices that explain different kinds of number."""
    kinds = [(part.scale, part.internals.positive_class) for part in parts]
    if other := next((kind for kind in kinds if kind != kinds[0]), None):
        raise ValueError(
            f"The matrices explain different things: (scale, class) is {kinds[0]} in one and "
            f"{other} in another. Explain them with the same scale= and output=."
        )


def _assembled(
    parts: Sequence["WeightMatrix"],
    prediction: Array,
    error: Array,
    windows: list[Array],
    **internals: Any,
) -> "WeightMatrix":
    first = parts[0]
    routes = (name for part in parts for name in part.route.split("+"))
    internals.setdefault("is_derived", any(part.internals.is_derived for part in parts))
    own = replace(
        first.internals,
        by_entity=any(part.internals.by_entity for part in parts),
        windows=_windows(windows, first.shape[1]),
        **internals,
    )
    route, exact = "+".join(dict.fromkeys(routes)), all(part.exact for part in parts)
    return replace(
        first, prediction=prediction, error=error, route=route, exact=exact, internals=own
    )


def _listed_windows(W: "WeightMatrix") -> tuple[Array, ...]:
    return W.internals.windows or (np.arange(W.shape[1]),)


def _either(windows: Sequence[Array], n_rows: int) -> Array:
    return np.flatnonzero(np.bincount(np.concatenate(windows), minlength=n_rows))


def _windows(windows: list[Array], n_rows: int) -> tuple[Array, ...] | None:
    """Return None where one model has all the rows."""
    if len(windows) == 1 and np.array_equal(windows[0], np.arange(n_rows)):
        return None
    return tuple(map(read_only, windows))
