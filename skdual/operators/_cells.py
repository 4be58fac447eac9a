"""The boosting recursion and its adjoint, run on cells of rows where that is cheaper.

Consecutive trees cut the rows into few distinct cells. Rows of one cell share their
leaves and their bags, so those trees need only each cell's total weight, and what
they add to a cell is split among its rows by sample weight. Cells merge again in turn.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np
from scipy import sparse

from skdual._typing import Array, Matrix
from skdual.operators._base import indicator
from skdual.operators._stages import Blend, Stage, flatten

_MAX_CELL_SHARE = 0.25
_MIN_ROWS_TO_MERGE = 512
_MERGED_ROWS = 16  # in the average cell, where cells are not merged again
_MAX_TABLE_SIZE = 2**26
_MAX_DENSE_ENTRIES = 2**12  # below this, SciPy's overhead outweighs its sparsity


@dataclass(frozen=True)
class _Tree:
    leaves: slice
    step: Array
    collect: Matrix
    spread: Matrix
    mixing: Matrix

    def run(self, queries: Array, weights: Array) -> None:
        unexplained = queries[self.leaves] - self.collect @ weights
        mixed = None if self.mixing is None else self.mixing @ unexplained
        unexplained *= self.step
        if mixed is not None:
            unexplained += mixed
        weights += self.spread @ unexplained

    def boost(self, residuals: Array, values: Array, rate: float) -> None:
        sums = self.spread.T @ residuals
        own = self.step * sums if self.mixing is None else self.step * sums + self.mixing.T @ sums
        values[self.leaves] = rate * own
        residuals -= self.collect.T @ own


@dataclass(frozen=True)
class _Merged:
    steps: list["Step"]
    collect: Matrix
    spread: Matrix

    def run(self, queries: Array, weights: Array) -> None:
        before = self.collect @ weights
        totals = before.copy()
        run_backward(self.steps, queries, totals)
        totals -= before
        weights += self.spread @ totals

    def boost(self, residuals: Array, values: Array, rate: float) -> None:
        before = self.spread.T @ residuals
        residuals += self.collect.T @ (
            run_forward(self.steps, before.copy(), values, rate) - before
        )


@dataclass(frozen=True)
class _Branches:
    branches: list[list["Step"]]
    rate: float

    def run(self, queries: Array, weights: Array) -> None:
        start = weights.copy()
        for steps in self.branches:
            own = start.copy()
            run_backward(steps, queries, own)
            own -= start
            weights += self.rate * own

    def boost(self, residuals: Array, values: Array, rate: float) -> None:
        start = residuals.copy()
        for steps in self.branches:
            own = run_forward(steps, start.copy(), values, rate * self.rate)
            residuals += self.rate * (own - start)


Step = _Tree | _Merged | _Branches


def run_backward(steps: list[Step], queries: Array, weights: Array) -> None:
    """Add to ``weights`` (rows by queries) what these steps contribute."""
    for step in reversed(steps):
        step.run(queries, weights)


def run_forward(steps: list[Step], residuals: Array, values: Array, rate: float = 1.0) -> Array:
    """Fill in these steps' leaf ``values``, and return what they leave of the residuals."""
    for step in steps:
        step.boost(residuals, values, rate)
    return residuals


def plan_steps(
    stages: Sequence[Stage | Blend], weights: Array | None, first_leaf: int
) -> list[Step]:
    """Group the stages, whose leaves are the parameters from ``first_leaf`` on."""
    steps: list[Step] = []
    position = 0
    while position < len(stages):
        stage = stages[position]
        run, cells, examples = _longest_run(stages[position:])
        if len(run) > 1:
            steps.append(_merge(run, cells, examples, weights, first_leaf))
        elif isinstance(stage, Stage):
            leaves = slice(first_leaf, first_leaf + len(stage.step))
            collect, spread = stage.members().T, stage.voters(weights)
            if collect.shape[0] * collect.shape[1] <= _MAX_DENSE_ENTRIES:
                collect, spread = collect.toarray(), spread.toarray()
            mixing = None if stage.mixing is None else stage.mixing.T.tocsr()
            steps.append(_Tree(leaves, stage.step[:, None], collect, spread, mixing))
        else:
            firsts = first_leaf + np.cumsum([0, *map(_count_leaves, stage.branches)])
            branches = [
                plan_steps(branch, weights, first)
                for branch, first in zip(stage.branches, firsts, strict=False)
            ]
            steps.append(_Branches(branches, stage.rate))
        done = stages[position : position + max(len(run), 1)]
        first_leaf += _count_leaves(done)
        position += len(done)
    return steps


def _count_leaves(stages: Sequence[Stage | Blend]) -> int:
    return sum(len(stage.step) for stage in flatten(stages))


def _longest_run(stages: Sequence[Stage | Blend]) -> tuple[list[Stage], Array, Array]:
    """Return the leading trees worth merging, each row's cell, and a row of each cell."""
    run: list[Stage] = []
    cells: Array = np.zeros(1, dtype=np.int32)
    examples = cells
    for stage in stages:
        if isinstance(stage, Blend) or stage.basis is not None:
            break
        if stage.bag is not None and stage.bag.dtype != bool:
            break
        n_rows = len(stage.leaves)
        n_codes = len(stage.step) * (1 if stage.bag is None else 2)
        if n_rows < _MIN_ROWS_TO_MERGE or len(examples) * n_codes > _MAX_TABLE_SIZE:
            break
        codes = stage.leaves if stage.bag is None else stage.leaves + stage.bag * len(stage.step)
        finer, survivors = _split(cells, len(examples), codes, n_codes)
        if len(survivors) > _MAX_CELL_SHARE * n_rows:
            break
        cells, examples = finer, survivors
        run.append(stage)
    return run, cells, examples


def _split(cells: Array, n_cells: int, codes: Array, n_codes: int) -> tuple[Array, Array]:
    """Return each row's cell once rows of other codes are apart, and a row of each cell."""
    keys = np.add(cells * n_codes, codes, dtype=np.intp)
    # Writing every row under its key leaves one row per cell, without sorting.
    rows = np.arange(len(keys), dtype=np.int32)
    table = np.empty(n_cells * n_codes, dtype=np.int32)
    table[keys] = rows
    survivors = np.flatnonzero(table.take(keys) == rows)
    table[keys[survivors]] = rows[: len(survivors)]
    return table.take(keys), survivors


def through_cells(columns: Array, n_columns: int) -> list[Matrix]:
    """Return factors of ``indicator(columns, n_columns)`` that hold fewer entries than it does."""
    n_rows, n_trees = columns.shape
    if n_rows < _MIN_ROWS_TO_MERGE * _MERGED_ROWS or n_trees == 1:
        return [indicator(columns, n_columns)]
    runs: list[tuple[int, Array, Array]] = []  # the first tree, the cells, and a row of each
    for number, leaves in enumerate(columns.T):
        codes = leaves - leaves.min()
        n_codes = int(codes.max()) + 1
        if runs and len(runs[-1][2]) * n_codes <= _MAX_TABLE_SIZE:
            first, cells, examples = runs[-1]
            cells, examples = _split(cells, len(examples), codes, n_codes)
            if len(examples) * _MERGED_ROWS <= n_rows:
                runs[-1] = (first, cells, examples)
                continue
        runs.append((number, *_split(np.zeros(1, dtype=np.int32), 1, codes, n_codes)))
    firsts, cells_of_runs, rows_of_runs = zip(*runs, strict=True)
    parts = zip(np.split(columns, firsts[1:], axis=1), rows_of_runs, strict=True)
    on_cells = sparse.vstack([indicator(part[rows], n_columns) for part, rows in parts], "csr")
    starts = np.cumsum([0, *map(len, rows_of_runs)])
    return [indicator(np.transpose(cells_of_runs) + starts[:-1], starts[-1]), on_cells]


def _merge(
    run: list[Stage], cells: Array, examples: Array, weights: Array | None, first_leaf: int
) -> _Merged:
    totals = np.bincount(cells, weights).astype(float)
    shares = (1 if weights is None else weights) / np.where(totals, totals, 1)[cells]
    bags = [None if stage.bag is None else stage.bag[examples] for stage in run]
    on_cells = [replace(s, leaves=s.leaves[examples], bag=bags[k]) for k, s in enumerate(run)]
    return _Merged(
        plan_steps(on_cells, totals, first_leaf),
        indicator(cells, len(totals)).T,
        indicator(cells, len(totals), shares),
    )
