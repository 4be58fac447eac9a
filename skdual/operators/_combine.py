"""Operators built from other operators."""

from collections.abc import Sequence

import numpy as np
from scipy import sparse

from skdual._inputs import as_dense
from skdual._typing import Array, Matrix
from skdual.operators._base import Operator, indicator, scale_rows
from skdual.operators._factored import Factored
from skdual.operators._stages import column_batches


class Sum(Operator):
    """A sum of operators, each with a factor per query."""

    def __init__(self, parts: Sequence[Operator], factors: Sequence[Array]) -> None:
        self.parts: list[tuple[Operator, Array]] = []
        for part, factor in zip(parts, factors, strict=True):
            inner = part.parts if isinstance(part, Sum) else [(part, 1.0)]
            self.parts += [(each, factor * own) for each, own in inner]
        self.shape = parts[0].shape

    def take(self, rows: Array) -> "Sum":
        parts, factors = zip(*self.parts, strict=True)
        return Sum([part.take(rows) for part in parts], [f[rows] for f in factors])

    def entries(self) -> Matrix:
        blocks = (scale_rows(part.entries(), factor) for part, factor in self.parts)
        return sum(blocks, next(blocks))

    def dot(self, Z: Matrix) -> Array:
        return np.asarray(sum(scale_rows(p.dot(Z), factor) for p, factor in self.parts))

    def rdot(self, G: Array) -> Array:
        return np.asarray(sum(part.rdot(G * factor) for part, factor in self.parts))

    @property
    def row_size(self) -> float:
        sizes = [part.row_size for part, _ in self.parts]
        return max(min(sum(sizes), self.shape[1]), *sizes)


class Placed(Operator):
    """An operator over some training rows, widened to all. Repeated rows add up."""

    def __init__(self, inner: Operator, columns: Array, n_columns: int) -> None:
        self.inner = inner
        self.columns = columns
        self.shape = (inner.shape[0], n_columns)

    def take(self, rows: Array) -> "Placed":
        return Placed(self.inner.take(rows), self.columns, self.shape[1])

    def entries(self) -> Matrix:
        return self._widen(self.inner.entries())

    def rdot(self, G: Array) -> Array:
        return as_dense(self._widen(self.inner.rdot(G)))

    def _widen(self, block: Matrix) -> Matrix:
        if sparse.issparse(block) or len(block) > self.shape[1]:
            return block @ indicator(self.columns, self.shape[1])
        wide = np.empty((len(block), self.shape[1]))
        for out, row in zip(wide, block, strict=True):
            out[:] = np.bincount(self.columns, row, self.shape[1])
        return wide

    def dot(self, Z: Matrix) -> Array:
        return self.inner.dot(Z[self.columns])

    @property
    def row_size(self) -> float:
        size = self.inner.row_size
        return size if size < self.inner.shape[1] / 4 else max(size, self.shape[1])


class ScaledColumns(Operator):
    """An operator with a factor for each training row."""

    def __init__(self, inner: Operator, factors: Array) -> None:
        self.inner, self.factors, self.shape = inner, factors, inner.shape

    def take(self, rows: Array) -> "ScaledColumns":
        return ScaledColumns(self.inner.take(rows), self.factors)

    def entries(self) -> Matrix:
        block = self.inner.entries()
        return (
            block @ sparse.diags_array(self.factors)
            if sparse.issparse(block)
            else block * self.factors
        )

    def rdot(self, G: Array) -> Array:
        return np.asarray(self.inner.rdot(G) * self.factors)

    @property
    def row_size(self) -> float:
        return self.inner.row_size

    def dot(self, Z: Matrix) -> Array:
        return self.inner.dot(scale_rows(Z, self.factors))


class Stack(Operator):
    """The queries of several operators, in the order given by ``order``."""

    def __init__(self, parts: Sequence[Operator], order: Array | None = None) -> None:
        self.parts = parts
        self.starts = np.cumsum([0, *(part.shape[0] for part in parts)])
        self.order = order
        self.shape = (int(self.starts[-1]), parts[0].shape[1])

    def take(self, rows: Array) -> Operator:
        rows = rows if self.order is None else self.order[rows]
        owners = np.searchsorted(self.starts, rows, side="right") - 1
        used = np.unique(owners) if len(rows) else np.array([0])
        parts: list[Operator] = [
            self.parts[k].take(rows[owners == k] - self.starts[k]) for k in used
        ]
        if len(parts) == 1:
            return parts[0]
        if (np.diff(owners) >= 0).all():
            return Stack(parts)
        return Stack(parts, np.argsort(np.argsort(owners, kind="stable")))

    def entries(self) -> Matrix:
        return self._join([part.entries() for part in self.parts])

    def dot(self, Z: Matrix) -> Array:
        return as_dense(self._join([part.dot(Z) for part in self.parts]))

    def rdot(self, G: Array) -> Array:
        G = G if self.order is None else G[:, np.argsort(self.order)]
        product = np.zeros((len(G), self.shape[1]))
        for part, own in zip(self.parts, np.split(G, self.starts[1:-1], axis=1), strict=True):
            rows = np.flatnonzero(own.any(axis=1))
            if len(rows) > part.shape[0]:
                product[rows] += own[rows] @ part.entries()
            elif len(rows):
                product[rows] += part.rdot(own[rows])
        return product

    def _join(self, blocks: list[Matrix]) -> Matrix:
        if all(map(sparse.issparse, blocks)):
            joined = sparse.vstack(blocks, format="csr")
        else:
            joined = np.concatenate([as_dense(block) for block in blocks])
        return joined if self.order is None else joined[self.order]

    @property
    def row_size(self) -> float:
        return max(part.row_size for part in self.parts)


class OnResiduals(Operator):
    """``outer @ (I - fitted)``: a model trained on another model's residuals."""

    def __init__(self, outer: Operator, fitted: Operator) -> None:
        self.outer = outer
        self.fitted = fitted
        self.shape = outer.shape

    def take(self, rows: Array) -> "OnResiduals":
        return OnResiduals(self.outer.take(rows), self.fitted)

    def entries(self) -> Matrix:
        block = as_dense(self.outer.entries())
        return block - self.fitted.rdot(block)

    def dot(self, Z: Matrix) -> Array:
        outer, fitted = self.outer, self.fitted
        if not sparse.issparse(Z):
            return outer.dot(Z - fitted.dot(Z))
        # The residuals of Z are dense, so they are never all formed.
        if isinstance(fitted, Factored) and sparse.issparse(fitted.features):
            return np.asarray(outer.dot(Z) - outer.dot(fitted.features) @ fitted.map.forward(Z))
        product = np.empty((self.shape[0], Z.shape[1]))
        if self.shape[0] < Z.shape[1]:
            for rows in self.batches():
                product[rows] = self.take(rows).entries() @ Z
        else:
            for some in column_batches(Z.shape[1], Z.shape[0]):
                product[:, some] = self.dot(Z[:, some].toarray())
        return product

    def rdot(self, G: Array) -> Array:
        block = self.outer.rdot(G)
        return block - self.fitted.rdot(block)
