"""A design matrix whose columns are centred without a copy."""

import numpy as np
from scipy import linalg, sparse

from skdual._inputs import as_dense
from skdual._typing import Array, Matrix
from skdual.operators._base import scale_rows
from skdual.operators._solvers import EPSILON, Spectral


class CentredDesign:
    """A design's slope columns, centred on their weighted means without a copy.

    Column 0 of ``design`` is the intercept: ones, or zeros if there is none.
    """

    def __init__(self, design: Matrix, weights: Array | None) -> None:
        self.design = design
        self.weights = weights
        self.n_rows, self.n_slopes = design.shape[0], design.shape[1] - 1
        sums = (np.ones(self.n_rows) if weights is None else weights) @ design
        self.total = self.n_rows if weights is None else weights.sum()
        self.inverse_total = 1 / sums[0] if sums[0] else 0.0
        self.mean = sums[1:] * self.inverse_total

    def lift(self, slopes: Array) -> Array:
        """Add the intercepts under which the design gives centred values."""
        return np.vstack([-self.mean @ slopes, slopes])

    def lower(self, sums: Array) -> Array:
        """Turn column sums of the design into those of the centred slopes."""
        return np.asarray(sums[1:] - np.outer(self.mean, sums[0]))

    def dot(self, slopes: Array) -> Array:
        return np.asarray(self.design @ self.lift(slopes))

    def tdot(self, Z: Array) -> Array:
        return self.lower(self.design.T @ Z)

    @property
    def root(self) -> Array | None:
        return None if self.weights is None else np.sqrt(self.weights)

    def gram(self) -> Array:
        """Return the weighted cross-products of the centred columns."""
        scaled = scale_rows(self.design, self.root)
        raw = as_dense(scaled.T @ scaled)
        gram = self.lower(raw)[:, 1:]
        # What centring leaves of a constant column is noise, not a direction.
        constant = np.abs(gram.diagonal()) <= 1e3 * EPSILON * raw.diagonal()[1:]
        gram[constant] = gram[:, constant] = 0
        return gram

    def kernel(self) -> Array:
        """Return the weighted inner products of the centred rows."""
        slopes = self.design[:, 1:]
        along_mean = slopes @ self.mean
        kernel = as_dense(slopes @ slopes.T) - along_mean
        kernel -= (along_mean - self.mean @ self.mean)[:, None]
        return np.asarray(scale_rows(scale_rows(kernel, self.root).T, self.root))

    def squares(self) -> Array:
        """Return each slope column's weighted sum of squares, before centring."""
        weights = np.ones(self.n_rows) if self.weights is None else self.weights
        if sparse.issparse(self.design):
            return np.asarray(weights @ self.design.power(2))[1:]
        return np.asarray(np.einsum("i,ij,ij->j", weights, self.design, self.design))[1:]

    def spectrum(self, penalty: float, rank: int | None) -> Spectral:
        """Decompose the penalised Gram matrix through the SVD of the design."""
        matrix = scale_rows(as_dense(self.design)[:, 1:] - self.mean, self.root)
        if self.n_rows > 2 * self.n_slopes:
            matrix = np.linalg.qr(matrix, mode="r")
        _, singular, vectors = linalg.svd(matrix, full_matrices=False)
        if rank is None:
            rank = int((singular > 1e-13 * singular[0]).sum())
        rank = min(rank, int(np.count_nonzero(singular**2)))
        return Spectral(vectors[:rank].T, singular[:rank] ** 2 + penalty)
