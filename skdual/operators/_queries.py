"""Weights of queries that are linear combinations of other queries."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np
from scipy import sparse

from skdual._inputs import as_dense, slices
from skdual._typing import Array, Matrix
from skdual.operators._base import Entries, Operator
from skdual.operators._factored import Factored

_DENSE_MIX_ENTRIES = 2**22


@dataclass(frozen=True)
class RunningSums(Operator):
    """Zeros and ones: row i sums the columns ``order[starts[i]:stops[i]]``."""

    order: Array
    starts: Array
    stops: Array

    @classmethod
    def of(cls, order: Array, follows: Array) -> "RunningSums":
        """Sum in this order, starting anew at each column that ``follows`` no other."""
        starts = np.maximum.accumulate(np.arange(len(order)) * ~follows[order])
        places = np.argsort(order)
        return cls(order, starts[places], places + 1)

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

    def rdot(self, G: Array) -> Array:
        product = np.zeros((self.shape[1], len(G)))
        np.add.at(product, self.stops - 1, G.T)
        for run in np.split(product, np.unique(self.starts))[1:]:
            np.cumsum(run[::-1], axis=0, out=run[::-1])
        return np.asarray(product[np.argsort(self.order)].T)

    def __abs__(self) -> "RunningSums":
        return self

    @property
    def row_size(self) -> float:
        return float((self.stops - self.starts).max(initial=0))


def mix_queries(mix: Entries | RunningSums, inner: Operator) -> Operator:
    """Return ``mix @ inner``, where ``mix`` has sparse entries."""
    if isinstance(inner, Factored) and not sparse.issparse(inner.features):
        return Factored(mix.dot(inner.features), inner.map)
    return Cumulated(mix, inner, {}) if isinstance(mix, RunningSums) else Combined(mix, inner)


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
        batches = slices(self.shape[0], _DENSE_MIX_ENTRIES // len(used))
        return np.vstack([inner.rdot(mix[some].toarray()) for some in batches])

    def dot(self, Z: Matrix) -> Array:
        return self.mix.dot(self.inner.dot(Z))

    def rdot(self, G: Array) -> Array:
        return self.inner.rdot(self.mix.rdot(G))

    @property
    def row_size(self) -> float:
        if self._is_sparse:
            return self.mix.row_size * self.inner.row_size
        return max(self.shape[1], self.mix.row_size)


class Cumulated(Combined):
    """Running sums of queries, each made from the one before it.

    The blocks of a pass share ``latest``: the last sum that one made, by its start and stop.
    """

    mix: RunningSums

    def __init__(self, mix: RunningSums, inner: Operator, latest: dict[str, Any]) -> None:
        super().__init__(mix, inner)
        self.latest = latest

    def take(self, rows: Array) -> "Cumulated":
        return Cumulated(self.mix.take(rows), self.inner, self.latest)

    def entries(self) -> Matrix:
        if self._is_sparse or not self.shape[0]:
            return super().entries()
        order = np.lexsort((self.mix.stops, self.mix.starts))
        starts, stops = self.mix.starts[order], self.mix.stops[order]
        is_first = np.r_[True, starts[1:] != starts[:-1]]
        begins = np.where(is_first, starts, np.roll(stops, 1))
        start, stop, carried = self.latest.get("sum", (-1, 0, 0.0))
        if resumes := start == starts[0] and stop <= stops[0]:
            begins[0] = stop
        steps = Combined(RunningSums(self.mix.order, begins, stops), self.inner)
        block = np.array(as_dense(steps.entries()))
        if resumes:
            block[0] += carried
        for run in np.split(block, np.flatnonzero(is_first))[1:]:
            np.cumsum(run, axis=0, out=run)
        self.latest["sum"] = (starts[-1], stops[-1], block[-1].copy())
        return block[np.argsort(order)]

    @property
    def row_size(self) -> float:
        return super().row_size if self._is_sparse else self.shape[1]
