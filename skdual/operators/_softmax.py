"""The map from class indicators to the coefficients of a multinomial model."""

import numpy as np

from skdual._inputs import as_dense
from skdual._typing import Array, Matrix
from skdual.operators._base import scale_rows
from skdual.operators._factored import ParameterMap
from skdual.operators._solvers import MAX_DIRECT_SIZE, Solver, cholesky, conjugate_gradients, eigen


class SoftmaxMap(ParameterMap):
    """``A = H^+ [gain_i I (x) d_i]``, with ``H = sum_i slope_i (x) d_i d_i' + penalty``.

    Each row gives its classes in turn, and the coefficients come class by class.

    Parameters
    ----------
    design : array or sparse array
        Rows d_i. Column 0 is the intercept, which is not penalised.
    penalty : float
    slopes : array of rows by classes
        Each row's L, which stands for the matrix ``gain * (diag(L) - L L' / sum(L))``.
    gain : array over rows
    active : boolean array of design columns by classes
        The coefficients that are free to move.
    """

    def __init__(
        self, design: Matrix, penalty: float, slopes: Array, gain: Array, active: Array
    ) -> None:
        self.design, self.gain, self.active = design, gain, active
        self.shares = slopes / slopes.sum(axis=1, keepdims=True)
        self.weights = gain * slopes.sum(axis=1)
        self.shape = (active.size, slopes.size)
        self.penalties = np.r_[0, np.full(len(active) - 1, penalty)]
        # Adding one number to every class changes no probability. A penalty on the sum
        # keeps that direction well conditioned.
        variance = self.weights * (self.shares * (1 - self.shares)).sum(axis=1)
        squares = variance @ (design * design) / active.shape[1] ** 2
        self.gauge = np.where(active.all(axis=1), squares, 0)
        # The intercepts' sum is taken at the mean row, so that it is the same for sparse rows,
        # which are not centred. Under L1, the weights of a raw score depend on that.
        self.level = np.sqrt(self.gauge[0]) * np.ravel(design.mean(axis=0))
        self.gauge[0] = 0
        self.diagonal = np.repeat(squares + self.penalties + (squares == 0), active.sum(axis=1))
        self.solver = self._factor() if active.sum() <= MAX_DIRECT_SIZE else None

    def _factor(self) -> Solver:
        columns, classes = np.nonzero(self.active)
        hessian = np.diag(self.penalties[columns])
        hessian += (columns[:, None] == columns) * self.gauge[columns]
        hessian += np.outer(self.level[columns], self.level[columns])
        places = [np.flatnonzero(classes == k) for k in range(self.active.shape[1])]
        parts = [self.design[:, columns[place]] for place in places]
        p = self.shares
        for k, j in zip(*np.triu_indices(len(places)), strict=True):
            curvature = self.weights * p[:, k] * ((j == k) - p[:, j])
            block = as_dense(parts[k].T @ scale_rows(parts[j], curvature))
            hessian[np.ix_(places[k], places[j])] += block
            if j != k:
                hessian[np.ix_(places[j], places[k])] += block.T
        return cholesky(hessian, 1e12) or eigen(hessian)

    def product(self, V: Array) -> Array:
        """Apply the Hessian to coefficients of shape (design columns, classes)."""
        scores, p = self.design @ V, self.shares
        scores = p * (scores - (p * scores).sum(axis=1, keepdims=True))
        image = self.design.T @ scale_rows(scores, self.weights)
        return np.asarray(image + self.penalties[:, None] * V)

    def _active_product(self, V: Array) -> Array:
        image, full = np.empty_like(V), np.zeros(self.active.shape)
        for j, column in enumerate(V.T):
            full[self.active] = column
            sums = full.sum(axis=1)
            gauge = (self.gauge * sums + self.level * (self.level @ sums))[:, None]
            image[:, j] = (self.product(full) + gauge)[self.active]
        return image

    def solve(self, V: Array) -> Array:
        """Invert the Hessian on an array of shape (design columns, classes, any)."""
        solution = np.zeros(V.shape)
        solution[self.active] = (
            self.solver.solve(V[self.active])
            if self.solver
            else conjugate_gradients(self._active_product, V[self.active], self.diagonal)
        )
        return solution

    def forward(self, Z: Matrix) -> Array:
        n_classes = self.active.shape[1]
        by_class = (scale_rows(Z[k::n_classes], self.gain) for k in range(n_classes))
        sums = np.stack([as_dense(self.design.T @ outcomes) for outcomes in by_class], axis=1)
        return self.solve(sums).swapaxes(0, 1).reshape(self.shape[0], -1)

    def backward(self, features: Matrix) -> Array:
        n_columns, n_classes = self.active.shape
        solved = self.solve(as_dense(features).reshape(-1, n_classes, n_columns).T)
        by_row = scale_rows(self.design @ solved.reshape(n_columns, -1), self.gain)
        return np.asarray(by_row.reshape(self.shape[1], -1).T)

    def row_size(self, features: Matrix) -> float:
        return max(self.shape)
