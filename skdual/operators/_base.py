"""The operator protocol."""

from abc import ABC, abstractmethod

import numpy as np
from scipy import sparse

from skdual._inputs import as_dense
from skdual._typing import Array, Matrix

_BLOCK_ENTRIES = 2**20
_LARGEST_BLOCK_ENTRIES = 2**25
_EFFICIENT_ROWS = 32  # below this, a matrix product is bound by memory traffic


class Operator(ABC):
    """A matrix of queries by training rows that need not hold its entries.

    Examples
    --------
    >>> import numpy as np
    >>> from skdual.operators import Entries
    >>> W = Entries(np.array([[0.75, 0.25], [0.5, 0.5]]))
    >>> isinstance(W, Operator), W.dot(np.array([1.0, 5.0]))
    (True, array([2., 3.]))
    """

    shape: tuple[int, int]

    @abstractmethod
    def take(self, rows: Array) -> "Operator":
        """Return the operator of the queries at these positions.

        Parameters
        ----------
        rows : ndarray of int
            Positions among the queries.

        Returns
        -------
        Operator
            These queries by all training rows.
        """

    @abstractmethod
    def entries(self) -> Matrix:
        """Return all entries, as a NumPy or CSR array that must not be modified.

        Returns
        -------
        ndarray or csr_array
            Queries by training rows.
        """

    @abstractmethod
    def dot(self, Z: Matrix) -> Array:
        """Return ``W @ Z`` for a vector, or for a dense or sparse matrix.

        Parameters
        ----------
        Z : ndarray or sparse array
            One row for each training row.

        Returns
        -------
        ndarray
            One row for each query.
        """

    @property
    def row_size(self) -> float:
        """The number of entries that a row is expected to store."""
        return self.shape[1]

    def batches(self, rows: Array | None = None) -> list[Array]:
        """Split query positions into batches whose entries fit in memory.

        Parameters
        ----------
        rows : ndarray of int, optional
            The positions to split; by default all.

        Returns
        -------
        list of ndarray
            The batches, in order.
        """
        rows = np.arange(self.shape[0]) if rows is None else rows
        size = max(self.row_size, 1)
        efficient = min(_EFFICIENT_ROWS, int(_LARGEST_BLOCK_ENTRIES / size))
        step = max(int(_BLOCK_ENTRIES / size), efficient, 1)
        return [rows[start : start + step] for start in range(0, len(rows), step)]

    def rdot(self, G: Array) -> Array:
        """Return ``G @ W`` for a dense matrix.

        Parameters
        ----------
        G : ndarray
            One column for each query.

        Returns
        -------
        ndarray
            One column for each training row.
        """
        product = np.zeros((len(G), self.shape[1]))
        for rows in self.batches():
            product += G[:, rows] @ self.take(rows).entries()
        return product


class Entries(Operator):
    """Weights held entry by entry, in a NumPy or CSR array.

    Parameters
    ----------
    matrix : ndarray or csr_array
        Queries by training rows.

    Examples
    --------
    >>> import numpy as np
    >>> Entries(np.array([[0.75, 0.25], [0.5, 0.5]])).take(np.array([1])).entries()
    array([[0.5, 0.5]])
    """

    def __init__(self, matrix: Matrix) -> None:
        self.matrix = matrix
        self.shape = matrix.shape

    def take(self, rows: Array) -> "Entries":
        return Entries(self.matrix[rows])

    def entries(self) -> Matrix:
        return self.matrix

    def dot(self, Z: Matrix) -> Array:
        return as_dense(self.matrix @ Z)

    def __abs__(self) -> "Entries":
        return Entries(abs(self.matrix))

    @property
    def row_size(self) -> float:
        if sparse.issparse(self.matrix):
            return float(self.matrix.nnz / max(self.shape[0], 1))
        return self.shape[1]


def scale_rows(matrix: Matrix, factors: Array | None) -> Matrix:
    """Multiply each row of a vector or matrix by its factor; None stands for ones."""
    if factors is None:
        return matrix
    if sparse.issparse(matrix):
        matrix = sparse.csr_array(matrix)
        data = matrix.data * np.repeat(factors, np.diff(matrix.indptr))
        return sparse.csr_array((data, matrix.indices, matrix.indptr), matrix.shape)
    return (matrix.T * factors).T


def reciprocal(values: Array) -> Array:
    """Return one over each positive value, and zero for any other."""
    return np.asarray(np.divide(1, values, out=np.zeros(values.shape), where=values > 0))


def indicator(columns: Array, n_columns: int, values: Matrix = 1.0) -> Matrix:
    """Return a CSR array with ``values`` at the columns listed for each row."""
    columns = columns[:, None] if columns.ndim == 1 else columns
    n_rows, per_row = columns.shape
    index_type = np.int32 if max(n_columns, columns.size) < 2**31 else np.int64
    data = np.empty(columns.shape)
    data[:] = values[:, None] if np.ndim(values) == 1 else values
    starts = np.arange(n_rows + 1, dtype=index_type) * per_row
    indices = columns.astype(index_type, order="C").ravel()
    return sparse.csr_array((data.ravel(), indices, starts), shape=(n_rows, n_columns))
