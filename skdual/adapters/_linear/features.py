"""From a linear model's input rows to the design that its operator works on."""

from dataclasses import dataclass, replace
from typing import Any
from weakref import WeakValueDictionary

import numpy as np
from scipy import sparse

from skdual._errors import InputError
from skdual._inputs import as_dense, as_matrix, read_only
from skdual._shapley.bases import Linear
from skdual._typing import Array, Matrix, Rows
from skdual.operators._base import indicator

_in_use: WeakValueDictionary[tuple[Any, ...], Array] = WeakValueDictionary()


@dataclass(frozen=True)
class Features:
    """Builds ``[intercept, X[:, columns] @ projection - shift]``.

    Shifting dense columns to a mean of zero keeps large means out of the Gram matrix.
    Sparse columns are not shifted, and stay sparse. With a ``bias``, X first gains a column of that
    value, which stands for an intercept that is penalised like any slope.
    """

    n_inputs: int
    intercept: bool
    shift: Array
    columns: Array | None = None
    projection: Array | None = None
    bias: float = 0.0

    @classmethod
    def fit(
        cls, X: Rows, intercept: bool, columns: Array | None = None, projection: Array | None = None
    ) -> tuple["Features", Matrix]:
        """Return the features of a model trained on X, and its design."""
        matrix = as_matrix(X)
        if matrix.ndim != 2:
            raise InputError(f"X must be 2-D, rows by features; got shape {matrix.shape}.")
        chosen = _choose(matrix, columns, projection)
        means = np.full(chosen.shape[0], 1 / chosen.shape[0]) @ chosen
        if not np.isfinite(means).all():
            raise InputError(
                "Input X contains NaN or infinity, which this model cannot have been "
                "fitted on. Pass the rows as it saw them, or the whole pipeline."
            )
        shifted = intercept and not sparse.issparse(chosen)
        features = cls(matrix.shape[1], intercept, means * shifted, columns, projection)
        return features, _shared(features._design(chosen))

    @classmethod
    def fit_penalised(
        cls, X: Rows, bias: float, sparse_params: Array | None
    ) -> tuple["Features", Matrix]:
        """Do the same for liblinear. Under L1, pass its parameters to keep the non-zero ones."""
        columns = None if sparse_params is None else np.flatnonzero(sparse_params[not bias :])
        features, design = cls.fit(_widen(as_matrix(X), bias), False, columns)
        return replace(features, bias=bias), design

    def __call__(self, X: Rows) -> Matrix:
        return self._design(_choose(_widen(as_matrix(X), self.bias), self.columns, self.projection))

    def _design(self, chosen: Matrix) -> Matrix:
        level = np.full((chosen.shape[0], 1), float(self.intercept))
        if sparse.issparse(chosen) and not self.shift.any():
            return sparse.hstack([sparse.csr_array(level), chosen], format="csr")
        chosen = as_dense(chosen)
        order: Any = "F" if chosen.flags.f_contiguous else "C"
        design = np.empty((len(chosen), chosen.shape[1] + 1), order=order)
        design[:, :1] = level
        np.subtract(chosen, self.shift, out=design[:, 1:])
        return design

    def parameters(self, intercept: float, coef: Array) -> Array:
        """Return the intercept and slopes in terms of the design; they are projected already."""
        if self.bias:
            intercept, coef = 0.0, np.r_[intercept / self.bias, coef]
        slopes = np.asarray(coef if self.columns is None else coef[self.columns], dtype=float)
        return np.asarray(np.r_[intercept + self.shift @ slopes, slopes])

    def basis(self) -> Linear:
        """Return the inverse of :meth:`parameters`, which gives the intercept and all slopes."""
        slopes = sparse.eye_array(len(self.shift)) if self.projection is None else self.projection
        if self.columns is not None:
            slopes = indicator(self.columns, self.n_inputs).T @ slopes
        blocks = [[np.ones((1, 1)), -self.shift[None]], [None, sparse.csr_array(slopes)]]
        matrix = sparse.block_array(blocks, format="csr")
        if self.bias:
            matrix = sparse.vstack([matrix[[0]] + self.bias * matrix[[1]], matrix[2:]], "csr")
        return Linear(matrix)


def _shared(design: Matrix) -> Matrix:
    """Return an equal design that is in use already, as among an ensemble's members, or this."""
    if sparse.issparse(design):
        return design
    known = _in_use.setdefault((design.shape, design.strides, design[:1].tobytes()), design)
    return read_only(known if known is design or np.array_equal(known, design) else design)


def _widen(matrix: Matrix, bias: float) -> Matrix:
    if not bias:
        return matrix
    parts = [np.full((matrix.shape[0], 1), float(bias)), matrix]
    return sparse.csr_array(sparse.hstack(parts)) if sparse.issparse(matrix) else np.hstack(parts)


def _choose(matrix: Matrix, columns: Array | None, projection: Array | None) -> Matrix:
    matrix = matrix if columns is None else matrix[:, columns]
    return matrix if projection is None else matrix @ projection
