"""The map from class labels to one class's coefficients in a multinomial model."""

import numpy as np

from skdual._inputs import as_dense
from skdual._typing import Array, Matrix
from skdual.operators._base import scale_rows
from skdual.operators._factored import ParameterMap
from skdual.operators._solvers import MAX_DIRECT_SIZE, Solver, cholesky, conjugate_gradients, eigen


class SoftmaxMap(ParameterMap):
    """The rows for one class of ``H^+ [d_i (x) gain_i]``, H being the softmax Hessian.

    Parameters
    ----------
    design : array or sparse array
        Rows d_i. Column 0 is the intercept, which is not penalised.
    penalty : float
    probabilities, gain : arrays of rows by classes
    weights : array over rows
    active : boolean array of design columns by classes
        The coefficients that are free to move.
    output : int
        The position of the class.
    """

    def __init__(
        self,
        design: Matrix,
        penalty: float,
        probabilities: Array,
        weights: Array,
        gain: Array,
        active: Array,
        output: int,
    ) -> None:
        self.design, self.gain = design, gain
        self.probabilities, self.weights = probabilities, weights
        self.active, self.output = active, output
        self.shape = design.shape[::-1]
        self.penalties = np.r_[0, np.full(len(active) - 1, penalty)]
        # Adding one number to every class changes no probability. A penalty on the sum
        # keeps that direction well conditioned, and changes no weight.
        variance = weights * (probabilities * (1 - probabilities)).sum(axis=1)
        squares = variance @ (design * design) / active.shape[1] ** 2
        self.gauge = np.where(active.all(axis=1), squares, 0)
        self.diagonal = np.repeat(squares + self.penalties + (squares == 0), active.sum(axis=1))
        self.solver = self._factor() if active.sum() <= MAX_DIRECT_SIZE else None

    def _factor(self) -> Solver:
        columns, classes = np.nonzero(self.active)
        hessian = np.diag(self.penalties[columns])
        hessian += (columns[:, None] == columns) * self.gauge[columns]
        places = [np.flatnonzero(classes == k) for k in range(self.active.shape[1])]
        parts = [self.design[:, columns[place]] for place in places]
        p = self.probabilities
        for k, j in zip(*np.triu_indices(len(places)), strict=True):
            curvature = self.weights * p[:, k] * ((j == k) - p[:, j])
            block = as_dense(parts[k].T @ scale_rows(parts[j], curvature))
            hessian[np.ix_(places[k], places[j])] += block
            if j != k:
                hessian[np.ix_(places[j], places[k])] += block.T
        return cholesky(hessian, 1e12) or eigen(hessian)

    def product(self, V: Array) -> Array:
        """Apply the Hessian to coefficients of shape (design columns, classes)."""
        scores, p = self.design @ V, self.probabilities
        scores = p * (scores - (p * scores).sum(axis=1, keepdims=True))
        image = self.design.T @ scale_rows(scores, self.weights)
        return np.asarray(image + self.penalties[:, None] * V)

    def _active_product(self, V: Array) -> Array:
        image, full = np.empty_like(V), np.zeros(self.active.shape)
        for j, column in enumerate(V.T):
            full[self.active] = column
            gauge = (self.gauge * full.sum(axis=1))[:, None]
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
        sums = [as_dense(self.design.T @ scale_rows(Z, gain)) for gain in self.gain.T]
        return self.solve(np.stack(sums, axis=1))[:, self.output]

    def backward(self, features: Matrix) -> Array:
        queries = np.zeros((*self.active.shape, features.shape[0]))
        queries[:, self.output] = as_dense(features).T
        solved = self.solve(queries)
        block = np.zeros((features.shape[0], self.shape[1]))
        for k, gain in enumerate(self.gain.T):
            block += solved[:, k].T @ self.design.T * gain
        return block

    def row_size(self, features: Matrix) -> float:
        return max(self.shape[1], self.active.size)
