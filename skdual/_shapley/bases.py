"""The kinds of features that a model's parameters multiply."""

from abc import ABC, abstractmethod
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from skdual._inputs import as_dense, as_matrix, slices
from skdual._shapley.formula import product_values
from skdual._typing import Array, Matrix, Rows

#: Arrays of this many numbers stay in the processor's cache between passes.
CACHED_ENTRIES = 2**15
_ENTRIES_PER_TASK = 2**24


class Piece(NamedTuple):
    """Part of the split of some functions, each of which is ``features(x) @ parameters``.

    Attributes
    ----------
    queries, inputs : the queries, and the positions of the input columns, that it is about
    values : inputs by functions by queries
    base : functions by queries, or by one; the value with no column known
    size : for each query, a bound on the terms that the model adds up in its own precision
    """

    queries: slice
    inputs: Array
    values: Array
    base: Array
    size: Array | float = 0.0


@dataclass(frozen=True)
class Level:
    """Features that are 1 for every row, as an intercept's is.

    An offset takes no parameters: its factor is outside both the outcomes and the features.
    """

    is_offset: bool = False


@dataclass(frozen=True)
class Linear:
    """The input columns themselves. ``matrix @ parameters`` is the intercept, then the slopes."""

    matrix: Matrix


class Products(ABC):
    """Features that are each a product of one factor for each input column."""

    @abstractmethod
    def tasks(
        self, rows: Any, parameters: Matrix, chosen: Array | None
    ) -> list[Callable[[], Piece]]:
        """Return the work whose pieces add up to the split of each column of ``parameters``.

        If each query has functions of its own, ``chosen`` lists them, as functions by queries.
        """

    @abstractmethod
    def tasks_from(self, start: Any, rows: Any, parameters: Array) -> list[Callable[[], Piece]]:
        """Do the same for one function, with each unknown column as in the query's ``start``."""


Basis = Level | Linear | Products


def per_query(values: Array, chosen: Array | None) -> Array:
    """Turn a last axis over the columns of the parameters into functions by queries."""
    return values[..., None] if chosen is None else values[..., chosen]


@dataclass(frozen=True)
class Kernel(Products):
    """``exp(-sum of rates * abs(x - row) ** power)`` for each row, against x at ``mean``."""

    rows: Matrix
    mean: Array
    rates: Array | float
    power: int

    def tasks(
        self, rows: Rows, parameters: Matrix, chosen: Array | None
    ) -> list[Callable[[], Piece]]:
        return self._tasks(None, as_matrix(rows), as_dense(parameters), chosen)

    def tasks_from(self, start: Rows, rows: Rows, parameters: Array) -> list[Callable[[], Piece]]:
        return self._tasks(as_matrix(start), as_matrix(rows), parameters, None)

    def _tasks(
        self, start: Matrix, X: Matrix, parameters: Array, chosen: Array | None
    ) -> list[Callable[[], Piece]]:
        step = max(_ENTRIES_PER_TASK // max(np.prod(self.rows.shape), 1), 4)
        return [
            partial(self._piece, start, X, parameters, chosen, queries)
            for queries in slices(X.shape[0], step)
        ]

    def _factors(self, X: Array, rows: Array) -> Array:
        """Return inputs by queries by rows, from both as inputs by their own rows."""
        distances = np.abs(X[:, :, None] - rows[:, None]) ** self.power
        distances *= -np.reshape(self.rates, (-1, 1, 1))
        return np.asarray(np.exp(distances, out=distances))

    def _piece(
        self, start: Matrix, X: Matrix, parameters: Array, chosen: Array | None, queries: slice
    ) -> Piece:
        X, chosen = as_dense(X[queries]).T, None if chosen is None else chosen[:, queries]
        start, (n_inputs, n_queries) = (
            None if start is None else as_dense(start[queries]).T,
            X.shape,
        )
        n_functions = parameters.shape[1] if chosen is None else len(chosen)
        values, base = np.zeros((n_inputs, n_queries, n_functions)), np.zeros(parameters.shape[1])
        n_rows = max(min(CACHED_ENTRIES // n_inputs, len(parameters)), 1)
        for chunk in slices(len(parameters), n_rows):
            rows = np.ascontiguousarray(as_dense(self.rows[chunk]).T, dtype=float)
            own, at_mean = parameters[chunk], self._factors(self.mean[:, None], rows)
            base += at_mean.prod(axis=0)[0] @ own
            for some in slices(n_queries, CACHED_ENTRIES // rows.size):
                unknown = at_mean if start is None else self._factors(start[:, some], rows)
                parts = product_values(unknown, self._factors(X[:, some], rows))
                if chosen is None:
                    values[:, some] += np.tensordot(parts, own, 1)
                else:
                    values[:, some] += np.einsum("jqi,ifq->jqf", parts, own[:, chosen[:, some]])
        # The model's distances are differences of squared lengths.
        size = np.abs(parameters).sum(axis=0).max() * (1 + (self.rates * X.T**2).sum(axis=1))
        values, base = values.swapaxes(1, 2), per_query(base, chosen)
        return Piece(queries, np.arange(n_inputs), values, base, size)
