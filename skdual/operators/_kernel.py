"""Weights whose features are kernel rows, which are made a block at a time and not kept."""

from collections.abc import Callable, Iterator

import numpy as np

from skdual._config import require_room
from skdual._inputs import as_dense
from skdual._typing import Array, Matrix
from skdual.operators._base import Operator
from skdual.operators._factored import Factored, ParameterMap
from skdual.operators._terms import Terms

#: A kernel of up to this many entries is made in one piece.
KERNEL_ENTRIES = 2**22


class KernelRows(Operator):
    """``kernel(queries) @ A``."""

    def __init__(
        self, queries: Matrix, kernel: Callable[[Matrix], Array], parameter_map: ParameterMap
    ) -> None:
        self.queries, self.kernel, self.map = queries, kernel, parameter_map
        self.shape = (queries.shape[0], parameter_map.shape[1])

    def take(self, rows: Array) -> "KernelRows":
        return KernelRows(self.queries[rows], self.kernel, self.map)

    def blocks(self) -> Iterator[tuple[Array, Array]]:
        """Yield query positions and their kernel rows."""
        return ((rows, self.kernel(self.queries[rows])) for rows in self.batches())

    def entries(self) -> Matrix:
        if not self.shape[0]:
            return np.empty(self.shape)
        return self.map.backward(self.kernel(self.queries))

    def dot(self, Z: Matrix) -> Array:
        product = np.empty((self.shape[0], *Z.shape[1:]))
        if Z.ndim == 2 and self.shape[0] < Z.shape[1]:
            for rows, block in self.blocks():
                product[rows] = self.map.backward(block) @ Z
            return product
        parameters = self.map.parameters(Z) if Z.ndim == 1 else as_dense(self.map.forward(Z))
        for rows, block in self.blocks():
            product[rows] = block @ parameters
        return product

    def rdot(self, G: Array) -> Array:
        features = np.zeros((len(G), self.map.shape[0]))
        for rows, block in self.blocks():
            features += G[:, rows] @ block
        return as_dense(self.map.backward(features))

    @property
    def row_size(self) -> float:
        return max(self.map.shape)


def kernel_terms(
    queries: Matrix,
    kernel: Callable[[Matrix], Array],
    parameter_map: ParameterMap,
    beside: Callable[[Array], tuple[Array | float, Array | float]],
    *,
    is_users: bool = False,
) -> Terms:
    """Return the terms of some queries. ``beside`` gives kernel rows' offset and rounding.

    A kernel that ``is_users`` may be slow or may change, so its rows are made once and kept.
    """
    n_queries, width = queries.shape[0], parameter_map.shape[0]
    if is_users or n_queries * width <= KERNEL_ENTRIES:
        if 8 * n_queries * width > 2**30:  # these are factors, so 1 GiB always passes
            what = f"The kernel between {n_queries:,} queries and {width:,} training rows"
            require_room(8 * n_queries * width, what, "Explain fewer rows at a time")
        features = kernel(queries)
        return Terms.of(Factored(features, parameter_map), *beside(features))
    weights = KernelRows(queries.copy(), kernel, parameter_map)
    offset, rounding = np.empty((2, n_queries))
    for rows, block in weights.blocks():
        offset[rows], rounding[rows] = beside(block)
    return Terms(weights, offset, rounding)
