"""Factorisations of symmetric systems, made once and applied many times."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Protocol

import numpy as np
from scipy import linalg

from skdual._typing import Array
from skdual.exceptions import UnsupportedEstimatorError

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


def cholesky(matrix: Array, max_condition: float) -> Cholesky | None:
    """Factor a matrix that is well conditioned once its columns share a scale."""
    diagonal = matrix.diagonal()
    if not len(diagonal) or diagonal.min() <= 0:
        return None
    scale = np.sqrt(diagonal)
    scaled = matrix / scale
    scaled /= scale[:, None]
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


def conjugate_gradients(product: Callable[[Array], Array], V: Array, diagonal: Array) -> Array:
    """Solve a positive definite system for all columns of V at once."""
    solution, residual = np.zeros(V.shape), np.array(V, order="C")
    direction = residual / diagonal[:, None]
    size = np.einsum("ij,ij->j", residual, direction)
    goal = 1e-26 * size
    for _ in range(10 * len(V) + 100):
        active = size > goal
        if not active.any():
            return solution
        image = product(direction)
        curvature = np.einsum("ij,ij->j", direction, image)
        step = np.divide(size, curvature, out=np.zeros_like(size), where=active)
        solution += step * direction
        residual -= step * image
        scaled = residual / diagonal[:, None]
        previous, size = size, np.einsum("ij,ij->j", residual, scaled)
        direction *= np.divide(size, previous, out=np.zeros_like(size), where=active)
        direction += scaled
    raise UnsupportedEstimatorError(
        "The model's equations are too ill-conditioned to solve by iteration. Scale "
        "the features or raise the penalty, and refit."
    )
