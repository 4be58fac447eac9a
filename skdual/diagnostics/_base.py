"""One pass over the weights, feeding any number of tables."""

from abc import ABC, abstractmethod
from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np
import pandas as pd
from scipy import sparse

from skdual._config import require_room
from skdual._containers import WeightMatrix
from skdual._containers.weights import STREAMING
from skdual._inputs import slices
from skdual._transformer import TableTransformer
from skdual._typing import Array, Matrix

_CACHED_ENTRIES = 2**16
_PADDED_ENTRIES = 2**21


class Reducer(ABC):
    """Builds one table from blocks of rows, which it must not modify."""

    #: The order in which it needs the queries, if any.
    order: Array | None = None

    @abstractmethod
    def update(self, rows: Array, block: Matrix) -> None:
        """Take in the entries of the queries at these positions."""

    @abstractmethod
    def table(self) -> pd.DataFrame:
        """Return the result."""


class Diagnostic(TableTransformer):
    """A transformer that reads a weight matrix block by block."""

    def transform(self, W: WeightMatrix) -> pd.DataFrame:
        """Return the table of these weights.

        Parameters
        ----------
        W : WeightMatrix
            The weights, as from ``DualExplainer.explain``.

        Returns
        -------
        DataFrame
            The table, with the columns that the class lists.
        """
        return tabulate(W, [self.reducer(require_weights(W))])[0]

    def reducer(self, W: WeightMatrix) -> Reducer:
        """Return what builds the table, so that several tables can share one pass.

        :meta private:
        """
        raise NotImplementedError


def require_weights(W: Any) -> WeightMatrix:
    """Refuse anything but a weight matrix."""
    if not isinstance(W, WeightMatrix):
        raise TypeError(
            f"Expected a WeightMatrix; got {type(W).__name__}. Get one from "
            "DualExplainer.explain, or wrap an array with WeightMatrix.from_array."
        )
    return W


def tabulate(W: WeightMatrix, reducers: Sequence[Reducer]) -> list[pd.DataFrame]:
    """Return the reducers' tables, producing each block of weights once."""
    order = next((each.order for each in reducers if each.order is not None), None)
    for rows, block in W.internals.blocks(order):
        for some, part in in_parts(rows, block):
            for reducer in reducers:
                reducer.update(some, part)
    return [reducer.table() for reducer in reducers]


def in_parts(rows: Array, block: Matrix) -> Iterator[tuple[Array, Matrix]]:
    """Split a block for reducers, which read it several times and pad its sparse rows."""
    if sparse.issparse(block):
        step = _PADDED_ENTRIES // np.diff(block.indptr).max(initial=1)
    else:
        step, block = _CACHED_ENTRIES // block.shape[1], np.ascontiguousarray(block)
    for some in slices(len(rows), step):
        yield rows[some], block if step >= len(rows) else block[some]


def measured_outcomes(W: WeightMatrix, center: bool) -> tuple[Array, Array]:
    """Return a and b such that row j contributes ``W[i, j] * (a[j] - b[i])`` to query i."""
    if not center:
        return W.target, np.zeros(len(W))
    return W.target - W.internals.row_centre, W.internals.centre


def require_table_room(W: WeightMatrix, n_rows: float, n_columns: int) -> None:
    """Refuse a table past the size limit. The label columns are added here."""
    n_columns += 2 + W.test_index.nlevels + W.train_index.nlevels
    require_room(8 * n_rows * n_columns, f"A table of {int(n_rows):,} rows", STREAMING)


def by_value(keys: Array, rows: Array, block: Matrix) -> Iterator[tuple[Any, Array, Matrix]]:
    """Yield each distinct key, such as a fold, with its rows and its part of the block."""
    if len(keys) and (keys == keys[0]).all():
        yield keys[0], rows, block
        return
    order = np.argsort(keys, kind="stable")
    distinct, starts = np.unique(keys[order], return_index=True)
    for key, some in zip(distinct, np.split(order, starts[1:]), strict=False):
        yield key, rows[some], block[some]


def padded(values: Array, counts: Array, fill: float) -> Array:
    """Return rows of these lengths, given end to end, as one array."""
    is_held = np.arange(counts.max(initial=0)) < counts[:, None]
    rows = np.full(is_held.shape, fill, dtype=values.dtype)
    rows[is_held] = values
    return rows
