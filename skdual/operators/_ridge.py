"""The map from outcomes to the coefficients of a weighted ridge regression."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy import sparse

from skdual._config import require_room
from skdual._inputs import as_dense
from skdual._typing import Array, Matrix
from skdual.operators._base import scale_rows
from skdual.operators._centred import CentredDesign
from skdual.operators._factored import ParameterMap
from skdual.operators._iteration import Iterative
from skdual.operators._solvers import (
    MAX_DIRECT_SIZE,
    MAX_GRAM_CONDITION,
    Cholesky,
    Solver,
    Spectral,
    cholesky,
    eigen,
    pivoted,
)


@dataclass(frozen=True)
class _Woodbury:
    """Solve over rows, for designs with more columns than rows."""

    centred: CentredDesign
    penalty: float
    over_rows: Solver

    def dual(self, Z: Array) -> Array:
        root = self.centred.root
        return np.asarray(scale_rows(self.over_rows.solve(scale_rows(Z, root)), root))

    def solve(self, V: Array) -> Array:
        return np.asarray((V - self.centred.tdot(self.dual(self.centred.dot(V)))) / self.penalty)


class RidgeMap(ParameterMap):
    """``A = (D' C D + penalty)^+ D' G``, with the intercept unpenalised.

    Parameters
    ----------
    design : array or sparse array
        D. Column 0 is the intercept: ones, or zeros if there is none.
    penalty : float
    curvature, gain : arrays over rows, optional
        The diagonals C and G. In least squares both are the sample weights.
    rank : int, optional
        The number of singular directions to keep.
    solver : optional
        The inverse of the centred, penalised Gram matrix, if the model stores it.
    """

    def __init__(
        self,
        design: Matrix,
        penalty: float,
        curvature: Array | None = None,
        gain: Array | None = None,
        rank: int | None = None,
        solver: Solver | None = None,
    ) -> None:
        self.design = design
        self.penalty = penalty
        self.gain = gain
        self.shape = design.shape[::-1]
        self.centred = CentredDesign(design, curvature)
        self._squares: Array | None = None
        self.solver = solver or self._factor(rank)
        self._rotated: tuple[Array, Array] | None = None
        if isinstance(self.solver, Spectral) and not sparse.issparse(design):
            self._rotated = self._rotate(self.solver)

    def _rotate(self, spectrum: Spectral) -> tuple[Array, Array]:
        """Return T and B with ``A = T B' G``, B being the design in its singular basis.

        Weak directions magnify rounding. Fixed in B, it is the same forward and backward.
        """
        centred = self.centred
        basis = centred.dot(spectrum.vectors)
        basis -= scale_rows(basis, centred.weights).sum(axis=0) * centred.inverse_total
        level = np.eye(self.shape[0], 1) * centred.inverse_total
        outer = np.hstack([level, centred.lift(spectrum.vectors / spectrum.values)])
        return outer, np.hstack([self.design[:, :1], basis])

    def _factor(self, rank: int | None) -> Solver:
        centred, penalty = self.centred, self.penalty
        n_rows, n_slopes = centred.n_rows, centred.n_slopes
        if n_slopes == 0 or rank == 0:
            return Spectral(np.empty((n_slopes, 0)), np.empty(0))
        is_sparse = sparse.issparse(self.design)
        if is_sparse and min(n_rows, n_slopes) > MAX_DIRECT_SIZE:
            return Iterative(centred, penalty)
        if n_slopes <= n_rows:
            gram = centred.gram()
            if not is_sparse:
                self._squares = gram.diagonal().copy()
            gram.flat[:: n_slopes + 1] += penalty
            if rank in (None, n_slopes) and (factor := cholesky(gram, MAX_GRAM_CONDITION)):
                return factor
            if is_sparse and n_rows * n_slopes > MAX_DIRECT_SIZE**2:
                return (None if penalty else pivoted(gram)) or eigen(gram)
        elif penalty:
            kernel = centred.kernel()
            condition = np.abs(kernel).sum(axis=0).max() / penalty
            kernel.flat[:: n_rows + 1] += penalty
            if condition < MAX_GRAM_CONDITION and (factor := cholesky(kernel, np.inf)):
                return _Woodbury(centred, penalty, factor)
        if is_sparse and n_rows * n_slopes > MAX_DIRECT_SIZE**2:
            return Iterative(centred, penalty)
        return centred.spectrum(penalty, rank)

    @property
    def is_full_rank(self) -> bool:
        """Whether every direction of the slopes is known to be determined."""
        if isinstance(self.solver, Spectral):
            return bool(len(self.solver.values) == self.centred.n_slopes)
        return isinstance(self.solver, Cholesky)

    def column_norms(self) -> Array:
        """Return the weighted length of each slope column."""
        return np.sqrt(self.centred.squares() if self._squares is None else self._squares)

    def solve(self, V: Array, solver: Solver | None = None) -> Array:
        """Apply ``(D' C D + penalty)^+`` to each column of V."""
        solution = self.centred.lift((solver or self.solver).solve(self.centred.lower(V)))
        solution[0] += V[0] * self.centred.inverse_total
        return solution

    def product(self, V: Array) -> Array:
        """Apply ``D' C D + penalty`` to each column of V."""
        image = self.design.T @ scale_rows(self.design @ V, self.centred.weights)
        image[1:] += self.penalty * V[1:]
        return np.asarray(image)

    @property
    def _over_rows(self) -> "_Woodbury | None":
        """The solver over rows, if it gives A directly and so without cancellation."""
        direct = self.gain is self.centred.weights
        return self.solver if direct and isinstance(self.solver, _Woodbury) else None

    def forward(self, Z: Matrix) -> Array:
        if self._rotated is not None:
            outer, basis = self._rotated
            return np.asarray(outer @ (scale_rows(Z, self.gain).T @ basis).T)
        if (wide := self._over_rows) is None:
            return self.solve(as_dense(scale_rows(Z, self.gain).T @ self.design).T)
        level = self._shares @ Z
        parameters = self.centred.lift(self.centred.tdot(wide.dual(as_dense(Z) - level)))
        parameters[0] += level
        return parameters

    def backward(self, features: Matrix) -> Array:
        queries = as_dense(features).T
        if (wide := self._over_rows) is not None:
            block = wide.dual(self.centred.dot(self.centred.lower(queries))).T
            return np.asarray(block + np.outer(queries[0] - block.sum(axis=1), self._shares))
        if self._rotated is not None:
            block = queries.T @ self._rotated[0] @ self._rotated[1].T
        else:
            # A stored inverse is symmetric only up to its own rounding.
            solved = self.solve(queries, getattr(self.solver, "transposed", None))
            block = np.ascontiguousarray(solved.T @ self.design.T)
        if self.gain is not None:
            block *= self.gain
        return np.asarray(block)

    @property
    def _shares(self) -> Array:
        """Each row's weight in the intercept."""
        ones = np.full(self.shape[1], self.centred.inverse_total)
        return np.asarray(scale_rows(ones, self.gain))

    def prefers_backward(self, features: Matrix, n_columns: int) -> bool:
        # Forming as many rows of weights as there are parameters costs more than any columns do.
        return bool(features.shape[0] < min(n_columns, self.shape[0]))

    def row_size(self, features: Matrix) -> float:
        return max(self.shape)  # each query is solved for as a dense vector

    def whitening(self) -> Array:
        """Return T with ``W = (features @ T) @ (design @ T).T @ G``."""
        solver: Any = self.solver
        if isinstance(solver, _Woodbury | Iterative):
            size, instead = (
                24 * self.shape[0] * self.shape[1],
                "Use explain, which needs no embedding",
            )
            require_room(size, "The embedding of this design", instead)
            solver = self.centred.spectrum(self.penalty, None)
        slopes = self.centred.lift(solver.root())
        if not self.centred.inverse_total:
            return slopes
        level = np.eye(self.shape[0], 1) * np.sqrt(self.centred.inverse_total)
        return np.hstack([level, slopes])
