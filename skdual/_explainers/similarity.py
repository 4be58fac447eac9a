"""The table of each query's similar rows, feature by feature."""

from collections.abc import Callable
from typing import Any

import numpy as np
import pandas as pd
from scipy import sparse

from skdual._config import require_room
from skdual._containers import WeightMatrix, name_index
from skdual._errors import NoFeatureSplit
from skdual._explainers.blocks import INTERCEPT, Blocks
from skdual._explainers.by_feature import Pass, require_sum
from skdual._explainers.own_values import with_own_values
from skdual._explainers.tracing import Trace
from skdual._inputs import count_rows, require_count, slices, take_rows
from skdual._sklearn.branches import width
from skdual._typing import Array, Rows
from skdual.diagnostics import TopObservations
from skdual.operators._base import indicator

#: The parameters held at once, for all the training rows whose weights are being split.
_PARAMETERS = 2**24


def similarity_table(
    start: Callable[[], Pass],
    explain: Callable[[], WeightMatrix],
    X: Rows,
    train: Rows,
    n: int,
    features: Any,
) -> pd.DataFrame:
    """Return the table. ``start`` begins a pass over the queries X, and ``explain`` weighs them."""
    n, n_queries = min(require_count("n", n), count_rows(train)), count_rows(X)
    try:
        work: Pass | None = start()
    except NoFeatureSplit:
        work = None
    blocks, values_of = (work.blocks, work.split.values) if work else cells_alone(train, features)
    names = name_index([*blocks.names, *[INTERCEPT] * bool(work)])
    n_bytes = 128 * float(n_queries) * n * len(names)
    require_room(
        n_bytes, "The similarity table", "Use fewer queries or rows, or blocks of features"
    )
    top = TopObservations(n, "weight").transform(W := explain())
    top = top.rename(columns={"train_value": "train_level_value"})  # from a level of that name
    rows, weights = (top[name].to_numpy().reshape(-1, n) for name in ("train_row", "weight"))
    parts = _parts(work, rows, weights) if work else np.nan

    def cells(X: Rows, chosen: Array) -> Array:
        """Return these rows' values, with a gap for the intercept."""
        distinct, codes = np.unique(chosen, return_inverse=True)
        batches = slices(len(distinct), _PARAMETERS // 8 // width(X))
        values = np.concatenate(
            [blocks.pick(values_of(take_rows(X, distinct[b]))) for b in batches]
        )
        gaps = np.full((len(values), len(names) - values.shape[1]), np.nan)
        return np.hstack([values, gaps])[codes.ravel()].ravel()

    identity = top.loc[:, :"weight"].assign(train_y=top["train_y"])
    table = identity.take(np.arange(len(top)).repeat(len(names))).reset_index(drop=True)
    table.attrs["train_y"] = _outcome_name(W)
    return table.assign(
        feature=names.take(np.tile(np.arange(len(names)), len(top))),
        value=cells(X, top["test_row"].to_numpy()),
        train_value=cells(train, rows),
        part=parts,
    )


def _outcome_name(W: WeightMatrix) -> str:
    if (label := W.internals.positive_class) is not None:
        return f"outcome is {label}"
    return "outcome, transformed" if W.scale == "transformed" else "outcome"


def cells_alone(train: Rows, features: Any) -> tuple[Blocks, Callable[[Rows], Array]]:
    """Return the user's columns, and a function from rows to their values in those."""
    plain = Trace((), train)

    def values(X: Rows) -> Array:
        empty = np.full((count_rows(X), len(plain.inputs)), np.nan)
        return with_own_values(empty, plain.inputs, plain.in_training_order(X), plain.inputs)

    return Blocks(features, plain.inputs), values


def _parts(work: Pass, rows: Array, weights: Array) -> Array:
    """Split each weight, as the prediction for an outcome of 1 in that row and 0 in all others."""
    n_rows, n = len(work.checked.route.target), rows.shape[1]
    at_once = _PARAMETERS // (n * max(work.split.size_of_column, n_rows))
    parts = np.empty((*rows.shape, len(work.blocks.names) + 1))
    for some, queries in work.batches(n, at_once):
        distinct, chosen = np.unique(rows[some], return_inverse=True)
        ones = sparse.csr_array(indicator(distinct, n_rows).T)
        parameters = list(work.split.form.parameters(ones, np.zeros(len(distinct))))
        cells, rounding = work.cells(queries, parameters, chosen.reshape(-1, n).T)
        require_sum(cells, weights[some].T, rounding)
        parts[some] = cells.T
    return parts.ravel()
