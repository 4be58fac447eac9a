"""Factorisations of symmetric systems, made once and applied many times."""

from dataclasses import dataclass
from typing import Any, Protocol

import numpy as np
from scipy import linalg

from skdual._typing import Array

EPSILON = float(np.finfo(np.float64).eps)
#: Forming a Gram matrix squares the condition number; past this we avoid it.
MAX_GRAM_CONDITION = 1e7
#: Sparse problems whose dimensions both pass this are solved by iteration.
MAX_DIRECT_SIZE = 3000


class Solver(Protocol):
    """The inverse, or pseudo-inverse, of a symmetric matrix."""

    def solve(self, V: Array) -> Array:
        """Apply the inverse to each column of V."""


@dataclass(frozen=True)
class Cholesky:
    """The inverse of ``lower @ lower.T``."""

    lower: Array

    def solve(self, V: Array) -> Array:
        if not V.size:
            return V
        # Transposed, the factor is in LAPACK's order and is not copied.
        factor = (self.lower, True) if self.lower.flags.f_contiguous else (self.lower.T, False)
        return np.asarray(linalg.cho_solve(factor, V, check_finite=False))

    def root(self) -> Array:
        """Return T such that ``T @ T.T`` is the inverse."""
        identity = np.eye(len(self.lower))
        return np.asarray(linalg.solve_triangular(self.lower, identity, lower=True).T)


@dataclass(frozen=True)
class Spectral:
    """The pseudo-inverse of ``vectors @ diag(values) @ vectors.T``."""

    vectors: Array
    values: Array

    def solve(self, V: Array) -> Array:
        return np.asarray(self.vectors @ (self.vectors.T @ V / self.values[:, None]))

    def root(self) -> Array:
        """Return T such that ``T @ T.T`` is the pseudo-inverse."""
        return np.asarray(self.vectors / np.sqrt(self.values))


def _with_unit_diagonal(matrix: Array) -> tuple[Array, Array]:
    """Return a copy whose columns share a scale, and each one's former scale."""
    scale = np.sqrt(np.where(matrix.diagonal() > 0, matrix.diagonal(), 1))
    scaled = matrix / scale
    scaled /= scale[:, None]
    return scaled, scale


def cholesky(matrix: Array, max_condition: float) -> Cholesky | None:
    """Factor a matrix that is well conditioned once its columns share a scale."""
    diagonal = matrix.diagonal()
    if not len(diagonal) or diagonal.min() <= 0:
        return None
    scaled, scale = _with_unit_diagonal(matrix)
    norm = linalg.lapack.dlange("1", scaled.T)
    lower, failed = linalg.lapack.dpotrf(scaled.T, lower=True, overwrite_a=True)
    if failed or linalg.lapack.dpocon(lower, norm, uplo="L")[0] * max_condition < 1:
        return None
    lower *= scale[:, None]
    return Cholesky(lower)


def eigen(matrix: Array) -> Spectral:
    """Decompose a symmetric matrix, dropping the directions that are rounding noise."""
    values, vectors = np.linalg.eigh(matrix)
    noise = EPSILON * max(len(values), 16) * np.abs(values).max(initial=0)
    kept = np.abs(values) > noise
    return Spectral(vectors[:, kept], values[kept])


def pivoted(matrix: Array) -> "Deflated | None":
    """Factor a singular Gram matrix whose other directions are well conditioned."""
    scaled, scale = _with_unit_diagonal(matrix)
    noise = EPSILON * max(len(matrix), 1024)
    lower, order, rank, _ = linalg.lapack.dpstrf(scaled.T, noise, lower=True, overwrite_a=True)
    if not rank or lower[rank - 1, rank - 1] ** 2 * MAX_GRAM_CONDITION < 1:
        return None
    kept, rest = np.split(order - 1, [rank])
    factor = Cholesky(np.tril(lower[:rank, :rank]) * scale[kept, None])
    null = np.zeros((len(matrix), len(rest)))
    null[kept], null[rest] = -factor.solve(matrix[np.ix_(kept, rest)]), np.eye(len(rest))
    return Deflated(factor, kept, np.linalg.qr(null)[0])


@dataclass(frozen=True)
class Deflated:
    """A pseudo-inverse, from any solver on the rows ``kept`` and a basis of the null space."""

    inner: Any
    kept: Array
    null: Array

    def solve(self, V: Array) -> Array:
        return self._widened(self.inner.solve((V - self.null @ (self.null.T @ V))[self.kept]))

    def root(self) -> Array:
        """Return T such that ``T @ T.T`` is the pseudo-inverse."""
        return self._widened(self.inner.root())

    def _widened(self, V: Array) -> Array:
        whole = np.zeros((len(self.null), V.shape[1]))
        whole[self.kept] = V
        return np.asarray(whole - self.null @ (self.null.T @ whole))
