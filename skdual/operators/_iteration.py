"""Solving symmetric systems that are too large to factor, by products alone."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property

import numpy as np
from scipy.sparse.linalg import LinearOperator, lsmr

from skdual._inputs import slices
from skdual._typing import Array
from skdual.exceptions import UnsupportedEstimatorError
from skdual.operators._base import reciprocal, scale_rows
from skdual.operators._centred import CentredDesign
from skdual.operators._solvers import Deflated, Solver, pivoted

Product = Callable[[Array], Array]

#: The squared residual at which to stop, as a share of the first.
_GOAL = 1e-26
#: The same for one round of products in single precision.
_ROUGH_GOAL = 1e-13
#: Each direction that a design leaves open costs a solve, so more than these are not sought.
_NULL_TRIALS = (8, 24, 96, 384)
_NULL_STEPS = 1000
#: Of a random vector, what is left beyond the solver's error lies in the null space.
_NULL_SHARE = 1e-7
#: What the design may make of such a vector, beside the size of the terms that cancel.
_NULL_IMAGE = 1e-9
#: Where they are more, a Gram matrix of up to this size is factored after all.
_MAX_PIVOTED_SIZE = 6000


def conjugate_gradients(
    product: Product,
    V: Array,
    precondition: Product,
    rough: Product | None = None,
    max_steps: int | None = None,
) -> Array:
    """Solve a positive definite system for all columns of V at once.

    A ``rough`` product, in single precision, does most of the work. ``product`` has the last word.
    """
    solution, residual = np.zeros(V.shape), np.array(V, order="C")
    goal = _GOAL * _dots(residual, precondition(residual))
    max_steps = max_steps or 10 * len(V) + 100
    if rough is not None:
        for _ in range(2):
            solution += _iterate(rough, residual, precondition, goal, _ROUGH_GOAL, max_steps)
            residual = V - product(solution)
    return np.asarray(solution + _iterate(product, residual, precondition, goal, 0, max_steps))


def _dots(first: Array, second: Array) -> Array:
    return np.asarray(np.einsum("ij,ij->j", first, second))


def _iterate(
    product: Product, residual: Array, precondition: Product, goal: Array, share: float, steps: int
) -> Array:
    """Reduce the residual, in place, to ``goal`` or to this share of its size."""
    solution, direction = np.zeros(residual.shape), precondition(residual)
    size = _dots(residual, direction)
    goal = np.maximum(goal, share * size)
    for _ in range(steps):
        active = size > goal
        if not active.any():
            return solution
        image = product(direction)
        step = np.divide(size, _dots(direction, image), out=np.zeros_like(size), where=active)
        solution += step * direction
        residual -= step * image
        scaled = precondition(residual)
        previous, size = size, _dots(residual, scaled)
        direction *= np.divide(size, previous, out=np.zeros_like(size), where=active)
        direction += scaled
    raise UnsupportedEstimatorError(
        "The model's equations are too ill-conditioned to solve by iteration. Scale "
        "the features or raise the penalty, and refit."
    )


@dataclass(frozen=True)
class Iterative:
    """The pseudo-inverse of a large sparse design's centred and penalised Gram matrix."""

    centred: CentredDesign
    penalty: float

    def solve(self, V: Array) -> Array:
        if self.penalty:
            return conjugate_gradients(self.product, V, self.precondition)
        if self._pseudo_inverse is not None:
            return self._pseudo_inverse.solve(V)
        return np.column_stack([self._least_norm(column) for column in V.T])

    def product(self, V: Array) -> Array:
        image = self.centred.tdot(scale_rows(self.centred.dot(V), self.centred.weights))
        return np.asarray(image + self.penalty * V if self.penalty else image)

    def precondition(self, V: Array) -> Array:
        return np.asarray(V * self._inverse_diagonal)

    @cached_property
    def _inverse_diagonal(self) -> Array:
        """It is zero for an empty column, which so stays out of every solution."""
        return reciprocal(self.centred.squares()[:, None] + self.penalty)

    @cached_property
    def _pseudo_inverse(self) -> Solver | None:
        solver = self._deflated()
        if solver is None and self.centred.n_slopes <= _MAX_PIVOTED_SIZE:
            solver = pivoted(self.centred.gram())
        if solver is None:
            return None
        # Both square the design, and so take nearly collinear columns for collinear ones.
        sizes = np.sqrt(self.centred.squares() @ solver.null**2)
        for some in slices(len(sizes), _NULL_TRIALS[0]):
            image = scale_rows(self.centred.dot(solver.null[:, some]), self.centred.root)
            if (np.linalg.norm(image, axis=0) > _NULL_IMAGE * sizes[some]).any():
                return None
        return solver

    def _deflated(self) -> Deflated | None:
        """Find the directions that the design leaves open, as one-hot columns do, if they are few.

        What a solve does not give back of a random vector lies in them.
        """
        root, generator = np.sqrt(self._inverse_diagonal), np.random.default_rng(0)
        if np.count_nonzero(root) - self.centred.n_rows > sum(_NULL_TRIALS):
            return None
        left = np.empty((len(root), 0))
        for count in _NULL_TRIALS:
            trials = root * generator.normal(size=(len(root), count))
            try:
                trials -= conjugate_gradients(
                    self.product, self.product(trials), self.precondition, max_steps=_NULL_STEPS
                )
            except UnsupportedEstimatorError:
                return None
            left = np.hstack([left, trials / np.where(root, root, 1)])
            vectors, values, _ = np.linalg.svd(left, full_matrices=False)
            null = vectors[:, values > _NULL_SHARE * np.sqrt(len(root))]
            if null.shape[1] < left.shape[1]:
                filled = _Filled(self, null / np.where(root, root, 1))
                return Deflated(filled, np.arange(len(root)), np.linalg.qr(root * null)[0])
        return None

    def _least_norm(self, vector: Array) -> Array:
        # The system may be singular, where conjugate gradients diverge.
        centred, root = self.centred, self.centred.root
        design = LinearOperator(
            (centred.n_rows, centred.n_slopes),
            matvec=lambda v: scale_rows(centred.dot(v.reshape(-1, 1)), root),
            rmatvec=lambda z: centred.tdot(scale_rows(z.reshape(-1, 1), root)),
            dtype=float,
        )
        limits = {"atol": 1e-13, "btol": 1e-13, "maxiter": 10 * min(design.shape)}
        over_rows = lsmr(design.T, vector, **limits)[0]
        return np.asarray(lsmr(design, over_rows, **limits)[0])


@dataclass(frozen=True)
class _Filled:
    """A singular system, made definite by adding ``filling @ filling.T``."""

    singular: Iterative
    filling: Array

    def solve(self, V: Array) -> Array:
        return conjugate_gradients(self._product, V, self.singular.precondition)

    def _product(self, V: Array) -> Array:
        return np.asarray(self.singular.product(V) + self.filling @ (self.filling.T @ V))
