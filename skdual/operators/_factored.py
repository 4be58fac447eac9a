"""Weights as a product: the queries' features times a map from outcomes to parameters."""

from abc import ABC, abstractmethod

import numpy as np
from scipy import sparse

from skdual._inputs import as_dense
from skdual._typing import Array, Matrix
from skdual.operators._base import Operator, scale_rows
from skdual.operators._solvers import Solver

_DENSE_SHARE = 0.25  # rows fuller than this are quicker to handle as dense arrays
_ENTRIES_TO_REMEMBER = 4  # for each outcome; a smaller map is outweighed by a copy of them


class ParameterMap(ABC):
    """A linear map A from training outcomes to a model's parameters.

    Examples
    --------
    >>> import numpy as np
    >>> from skdual.operators import MatrixMap
    >>> mean = MatrixMap(np.full((1, 4), 0.25))
    >>> isinstance(mean, ParameterMap), mean.parameters(np.array([1.0, 2.0, 3.0, 6.0]))
    (True, array([3.]))
    """

    shape: tuple[int, int]
    _latest: tuple[Array, Array] | None = None

    @abstractmethod
    def forward(self, Z: Matrix) -> Matrix:
        """Return ``A @ Z`` for a dense or sparse matrix.

        Parameters
        ----------
        Z : ndarray or sparse array
            One row for each training row.

        Returns
        -------
        ndarray or sparse array
            The parameters that each column of outcomes gives.
        """

    @abstractmethod
    def backward(self, features: Matrix) -> Matrix:
        """Return ``features @ A``.

        Parameters
        ----------
        features : ndarray or sparse array
            Queries by parameters.

        Returns
        -------
        ndarray or sparse array
            Queries by training rows.
        """

    def parameters(self, outcomes: Array) -> Array:
        """Return ``A @ outcomes``, remembered since every ``explain`` asks again.

        Parameters
        ----------
        outcomes : ndarray
            One for each training row.

        Returns
        -------
        ndarray
            The parameters.
        """
        latest = self._latest
        if latest is None or not (latest[0] is outcomes or np.array_equal(latest[0], outcomes)):
            locked = outcomes.flags.owndata and not outcomes.flags.writeable
            kept = outcomes if locked else outcomes.copy()
            latest = self._latest = (kept, self.forward(outcomes[:, None])[:, 0])
        return latest[1]

    def row_size(self, features: Matrix) -> float:
        """Return the number of entries that ``backward`` stores for each row.

        Parameters
        ----------
        features : ndarray or sparse array
            Queries by parameters.

        Returns
        -------
        float
            An estimate, which sets the size of batches.
        """
        return self.shape[1]

    def prefers_backward(self, features: Matrix, n_columns: int) -> bool:
        """Say whether ``(features @ A) @ Z`` is cheaper than ``features @ (A @ Z)``.

        Parameters
        ----------
        features : ndarray or sparse array
            Queries by parameters.
        n_columns : int
            The number of columns of Z.

        Returns
        -------
        bool
            True if the entries should be formed first.
        """
        return bool(features.shape[0] < n_columns)


class Factored(Operator):
    """Weights as ``features @ A``, with A shared by all queries.

    Parameters
    ----------
    features : ndarray or sparse array
        Queries by parameters.
    parameter_map : ParameterMap
        The map A.

    Examples
    --------
    >>> import numpy as np
    >>> from skdual.operators import MatrixMap
    >>> leaf_means = MatrixMap(np.array([[0.5, 0.5, 0.0], [0.0, 0.0, 1.0]]))
    >>> Factored(np.array([[1.0, 0.0]]), leaf_means).entries()
    array([[0.5, 0.5, 0. ]])
    """

    def __init__(self, features: Matrix, parameter_map: ParameterMap) -> None:
        self.features = features
        self.map = parameter_map
        self.shape = (features.shape[0], parameter_map.shape[1])

    def take(self, rows: Array) -> "Factored":
        return Factored(self.features[rows], self.map)

    def entries(self) -> Matrix:
        return self.map.backward(self.features)

    def dot(self, Z: Matrix) -> Array:
        if Z.ndim == 1:
            return as_dense(self.features @ self.map.parameters(Z))
        if not self.map.prefers_backward(self.features, Z.shape[1]):
            return as_dense(self.features @ self.map.forward(Z))
        product = np.empty((self.shape[0], Z.shape[1]))
        for rows in self.batches():
            product[rows] = as_dense(self.take(rows).entries() @ Z)
        return product

    def rdot(self, G: Array) -> Array:
        return as_dense(self.map.backward(G @ self.features))

    @property
    def row_size(self) -> float:
        return self.map.row_size(self.features)


class MatrixMap(ParameterMap):
    """A held as a NumPy or CSR array, such as each leaf's shares of the rows.

    Parameters
    ----------
    matrix : ndarray or csr_array
        Parameters by training rows.

    Examples
    --------
    >>> import numpy as np
    >>> MatrixMap(np.array([[0.5, 0.5]])).forward(np.array([[1.0], [3.0]]))
    array([[2.]])
    """

    def __init__(self, matrix: Matrix) -> None:
        self.matrix = matrix
        self.shape = matrix.shape

    def forward(self, Z: Matrix) -> Matrix:
        return self.matrix @ Z

    def parameters(self, outcomes: Array) -> Array:
        if self.matrix.size > _ENTRIES_TO_REMEMBER * len(outcomes):
            return super().parameters(outcomes)
        return np.asarray(self.matrix @ outcomes)

    def backward(self, features: Matrix) -> Matrix:
        block = features @ self.matrix
        if sparse.issparse(block) and block.nnz > _DENSE_SHARE * np.prod(block.shape):
            return block.toarray()
        return block

    def row_size(self, features: Matrix) -> float:
        return min(self._work(features) / max(features.shape[0], 1), self.shape[1])

    def prefers_backward(self, features: Matrix, n_columns: int) -> bool:
        return bool(self._work(features) < self.matrix.size)

    def _work(self, features: Matrix) -> float:
        if not (sparse.issparse(features) and sparse.issparse(self.matrix)):
            return float(features.shape[0] * self.matrix.size)
        starts, used = self.matrix.indptr, features.indices
        return float((starts[used + 1] - starts[used]).sum())


class InverseMap(ParameterMap):
    """``A = R M^-1 R`` for a symmetric M and a diagonal R: a kernel method's solve."""

    def __init__(self, solver: Solver, size: int, root: Array | None = None) -> None:
        self.solver = solver
        self.root = root
        self.shape = (size, size)

    def forward(self, Z: Matrix) -> Matrix:
        solved = self.solver.solve(scale_rows(as_dense(Z), self.root))
        return scale_rows(solved, self.root)

    def backward(self, features: Matrix) -> Matrix:
        return self.forward(features.T).T


class Chained(ParameterMap):
    """``outer @ inner``: one map, on what another makes of the outcomes."""

    def __init__(self, outer: ParameterMap, inner: ParameterMap) -> None:
        self.outer, self.inner = outer, inner
        self.shape = (outer.shape[0], inner.shape[1])

    def forward(self, Z: Matrix) -> Matrix:
        return self.outer.forward(self.inner.forward(Z))

    def backward(self, features: Matrix) -> Matrix:
        return self.inner.backward(self.outer.backward(features))


class Residuals(ParameterMap):
    """``I - fitted``: what a model leaves of the outcomes."""

    def __init__(self, fitted: Operator) -> None:
        self.fitted, self.shape = fitted, fitted.shape

    def forward(self, Z: Matrix) -> Array:
        return np.asarray(as_dense(Z) - self.fitted.dot(Z))

    def backward(self, features: Matrix) -> Array:
        return np.asarray(as_dense(features) - self.fitted.rdot(as_dense(features)))
