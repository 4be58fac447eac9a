"""Weights of queries that are linear combinations of other queries."""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
from scipy import sparse

from skdual._inputs import as_dense
from skdual._typing import Array, Matrix
from skdual.operators._base import Entries, Operator


@dataclass(frozen=True)
class RunningSums(Operator):
    """Zeros and ones: row i sums the columns ``order[starts[i]:stops[i]]``."""

    order: Array
    starts: Array
    stops: Array

    @property
    def shape(self) -> tuple[int, int]:  # type: ignore[override]
        return len(self.starts), len(self.order)

    def take(self, rows: Array) -> "RunningSums":
        return replace(self, starts=self.starts[rows], stops=self.stops[rows])

    def entries(self) -> Matrix:
        counts = self.stops - self.starts
        ends = np.r_[0, np.cumsum(counts)]
        columns = self.order[np.arange(ends[-1]) + np.repeat(self.starts - ends[:-1], counts)]
        return sparse.csr_array((np.ones(len(columns)), columns, ends), self.shape)

    def dot(self, Z: Matrix) -> Array:
        # Each run is summed apart, so that a large one neither rounds nor spoils the next.
        sums = as_dense(Z)[self.order].astype(float)
        for run in np.split(sums, np.unique(self.starts))[1:]:
            np.cumsum(run, axis=0, out=run)
        return np.asarray(sums[self.stops - 1])

    @property
    def row_size(self) -> float:
        return float((self.stops - self.starts).max(initial=0))


class Combined(Operator):
    """``mix @ inner``, where ``mix`` has sparse entries."""

    def __init__(self, mix: Entries | RunningSums, inner: Operator) -> None:
        self.mix, self.inner = mix, inner
        self.shape = (mix.shape[0], inner.shape[1])

    def take(self, rows: Array) -> "Combined":
        return Combined(self.mix.take(rows), self.inner)

    @cached_property
    def _is_sparse(self) -> bool:
        return self.mix.row_size * self.inner.row_size < self.shape[1] / 4

    def entries(self) -> Matrix:
        mix = self.mix.entries()
        used = np.unique(mix.indices)
        if not len(used):
            return sparse.csr_array(self.shape)
        mix, inner = mix[:, used], self.inner.take(used)
        if self._is_sparse or len(used) <= self.shape[0]:
            return mix @ inner.entries()
        return inner.rdot(mix.toarray())

    def dot(self, Z: Matrix) -> Array:
        return self.mix.dot(self.inner.dot(Z))

    def rdot(self, G: Array) -> Array:
        return self.inner.rdot(self.mix.rdot(G))

    @property
    def row_size(self) -> float:
        if self._is_sparse:
            return self.mix.row_size * self.inner.row_size
        return max(self.shape[1], self.mix.row_size)
