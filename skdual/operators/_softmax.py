"""The map from class indicators to the coefficients of a multinomial model."""

from functools import cached_property, partial

import numpy as np
from scipy import sparse

from skdual._inputs import as_dense, slices
from skdual._typing import Array, Matrix
from skdual.operators._base import reciprocal, scale_rows
from skdual.operators._factored import ParameterMap
from skdual.operators._iteration import conjugate_gradients
from skdual.operators._solvers import MAX_DIRECT_SIZE, Solver, cholesky, eigen

_BATCH = 64  # of columns that are solved for together
_TILE_ENTRIES, _MIN_TILE_ROWS = 2**19, 512  # a tile's scores stay in the processor's cache
#: The operations of an iterative solve, for each entry of the design in each class.
_WORK_OF_A_SOLVE = 32
_MAX_FACTORED_SIZE = 6000
_MAX_BLOCK_ENTRIES = 2**25
_MAX_TAME_CONDITION = 1e7


class SoftmaxMap(ParameterMap):
    """``A = H^+ [gain_i I (x) d_i]``, with ``H = sum_i slope_i (x) d_i d_i' + penalty``.

    Each row gives its classes in turn, and the coefficients come class by class. A large H is
    inverted by iteration, until that has cost as much as factoring it will.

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
        size = int(active.sum())
        # The queries that iteration serves with the arithmetic that one factorisation takes.
        work = design.size * active.shape[1]
        self._break_even = (work**2 / len(gain) + size**3 / 3) / (_WORK_OF_A_SOLVE * work + 1)
        self._n_solved, self._may_factor = 0, penalty > 0 and size <= _MAX_FACTORED_SIZE
        at_once = size <= MAX_DIRECT_SIZE and (not penalty or self._break_even <= _BATCH)
        self.solver = self._factor() if at_once else None

    def _factor(self) -> Solver:
        columns, classes = np.nonzero(self.active)
        hessian = np.diag(self.penalties[columns])
        hessian += (columns[:, None] == columns) * self.gauge[columns]
        hessian += np.outer(self.level[columns], self.level[columns])
        places = [np.flatnonzero(classes == k) for k in range(self.active.shape[1])]
        parts = [_chosen(self.design, kept) for kept in self.active.T]
        p = self.shares
        for k, j in zip(*np.triu_indices(len(places)), strict=True):
            curvature = self.weights * p[:, k] * ((j == k) - p[:, j])
            block = as_dense(parts[k].T @ scale_rows(parts[j], curvature))
            hessian[np.ix_(places[k], places[j])] += block
            if j != k:
                hessian[np.ix_(places[j], places[k])] += block.T
        return cholesky(hessian, 1e12) or eigen(hessian)

    def product(self, V: Array, rough: bool = False) -> Array:
        """Apply the Hessian to an array of shape (design columns, classes, any)."""
        design = self._single if rough else self.design
        columns = V.reshape(len(V), -1).astype(design.dtype, copy=False)
        shares = self.shares.astype(design.dtype, copy=False)[:, None]
        curvatures = (self.shares * self.weights[:, None]).astype(design.dtype)[:, :, None]
        n_rows = len(shares)
        step = n_rows if sparse.issparse(design) else _TILE_ENTRIES // columns.shape[1]
        image = self.penalties[:, None, None] * V
        for rows in slices(n_rows, max(step, _MIN_TILE_ROWS)):
            tile = design if step == n_rows else design[rows]
            scores = (tile @ columns).reshape(-1, *V.shape[1:])
            scores -= shares[rows] @ scores
            scores *= curvatures[rows]
            image += (tile.T @ scores.reshape(len(scores), -1)).reshape(V.shape)
        return np.asarray(image)

    @cached_property
    def _single(self) -> Matrix:
        return self.design.astype(np.float32)

    def _gauged_product(self, V: Array, rough: bool = False) -> Array:
        V = V.reshape(*self.active.shape, -1)
        image, sums = self.product(V, rough), V.sum(axis=1)
        image += (self.gauge[:, None] * sums + np.outer(self.level, self.level @ sums))[:, None]
        image[~self.active] = 0
        return image.reshape(self.active.size, -1)

    @cached_property
    def _preconditioner(self) -> "_ByClass":
        return _ByClass(self)

    def solve(self, V: Array) -> Array:
        """Invert the Hessian on an array of shape (design columns, classes, any)."""
        self._n_solved += V.shape[2]
        if self.solver is None and self._may_factor and self._n_solved > self._break_even:
            self.solver = self._factor()
        solution = np.zeros(V.shape)
        if self.solver is not None:
            solution[self.active] = self.solver.solve(V[self.active])
            return solution
        by_class = self._preconditioner
        rough = partial(self._gauged_product, rough=True) if by_class.is_tame else None
        for some in slices(V.shape[2], min(_BATCH, _MAX_BLOCK_ENTRIES // self.shape[1])):
            given = (V[:, :, some] * self.active[:, :, None]).reshape(self.active.size, -1)
            solved = conjugate_gradients(self._gauged_product, given, by_class.solve, rough)
            solution[:, :, some] = solved.reshape(*self.active.shape, -1)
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


class _ByClass:
    """Nearly the inverse of that Hessian: each class's own, between coefficients that sum to zero.

    What ties the classes together is each row's mean score, and most of that is a shift common to
    all of them, which the sums take out. Too many columns get only the diagonals.
    """

    def __init__(self, hessian: SoftmaxMap) -> None:
        design, active, penalties = hessian.design, hessian.active, hessian.penalties
        curvatures = (hessian.shares * (1 - hessian.shares)).T * hessian.weights
        self.is_free = np.reshape(active.all(axis=1), (-1, 1, 1))
        common = active.shape[1] * (hessian.gauge + hessian.level**2) + penalties
        self.common = reciprocal(common)[:, None, None]
        #: Whether single precision is enough to make progress.
        self.is_tame = active.size * len(active) <= _MAX_BLOCK_ENTRIES
        if not self.is_tame:
            squares = (curvatures @ (design * design)).T + penalties[:, None]
            self.inverses = reciprocal(squares * active)
            return
        self.inverses = np.zeros((active.shape[1], len(active), len(active)))
        for inverse, curvature, kept in zip(self.inverses, curvatures, active.T, strict=True):
            scaled = scale_rows(_chosen(design, kept), np.sqrt(curvature))
            block = as_dense(scaled.T @ scaled) + np.diag(penalties[kept])
            if (factor := cholesky(block, _MAX_TAME_CONDITION)) is None:
                self.is_tame = False
            root = (factor or cholesky(block, 1e12) or eigen(block)).root()
            inverse[np.ix_(kept, kept)] = root @ root.T

    def solve(self, V: Array) -> Array:
        blocks = V.reshape(len(self.common), -1, V.shape[1])
        means = blocks.mean(axis=1, keepdims=True) * self.is_free
        blocks = blocks - means
        if self.inverses.ndim == 2:
            blocks *= self.inverses[:, :, None]
        else:
            blocks[:] = (self.inverses @ blocks.swapaxes(0, 1)).swapaxes(0, 1)
        blocks += means * self.common - blocks.mean(axis=1, keepdims=True) * self.is_free
        return np.asarray(blocks.reshape(V.shape))


def _chosen(design: Matrix, kept: Array) -> Matrix:
    return design if kept.all() else design[:, kept]
