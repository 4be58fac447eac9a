"""The report's numbers that come from the weights alone, in one pass over them."""

from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd
from scipy import sparse

from skdual._containers import WeightMatrix
from skdual._containers.groups import Groups
from skdual._inputs import as_dense
from skdual._tolerances import SAME_NUMBER
from skdual._typing import Array, Matrix
from skdual.diagnostics import AnalogyStability, ForecastDiagnostics, GroupWeights
from skdual.diagnostics._base import Reducer, measured_outcomes, tabulate
from skdual.diagnostics._pairs import path_steps
from skdual.diagnostics._top import Leaders
from skdual.operators._base import indicator, scale_rows

#: The points of all paths together, and the most of any one.
_ALL_POINTS, _PATH_POINTS = 360_000, 1500
_MAX_EPISODES = 8


@dataclass(frozen=True)
class Pulls:
    """Each array has a row for each forecast."""

    #: The level before any training row has pulled.
    start: Array
    #: The tables of ``TopObservations``, centred, with each row's ``level`` on the path.
    similar: pd.DataFrame
    opposite: pd.DataFrame
    #: The places in time at which the paths are kept, and the pull of all rows up to each.
    ends: Array
    paths: Array
    #: The places in time of the first and the last training row.
    windows: Array
    #: The columns of ``GroupWeights``, centred.
    episodes: dict[str, Array]
    diagnostics: pd.DataFrame


def pulls_of(W: WeightMatrix, groups: Groups, codes: Array, options: dict[str, Any]) -> Pulls:
    """Return the numbers. ``codes`` are the training rows' places in time."""
    # Between series in different units, a weight says more of the units than of the rows.
    by_pull = W.internals.by_entity or options["top_sort_by"].endswith("contribution")
    sides = [_Side(W, options["top_n"], sign, by_pull) for sign in (1, -1)]
    paths = _Paths(W, codes, sides)
    others = [GroupWeights(groups, center=True), ForecastDiagnostics(options["top_q"])]
    *tables, _, episodes, diagnostics = tabulate(
        W, [*sides, paths, *(each.reducer(W) for each in others)]
    )
    similar, opposite = (
        table.assign(level=levels[side.columns >= 0]).loc[
            side.sign * table["weight"] > SAME_NUMBER * paths.heaviest[table["test_row"]]
        ]
        for table, side, levels in zip(tables, sides, paths.levels, strict=True)
    )
    folds, places = np.unique(W.fold, return_inverse=True)
    trained = (codes[W.internals.in_window(fold)] for fold in folds)
    windows = np.array([(own.min(), own.max()) for own in trained])[places]
    columns = {
        name: episodes[name].to_numpy().reshape(len(W), -1)
        for name in ("weight", "n_episodes", "contribution")
    }
    return Pulls(
        paths.start, similar, opposite, paths.ends, paths.paths, windows, columns, diagnostics
    )


def few_episodes(W: WeightMatrix, groups: Groups) -> Groups:
    """Keep the episodes that pull any forecast the most, and put the other rows in the last."""
    n_named = len(groups.names) - groups.has_rest
    if n_named <= _MAX_EPISODES:
        return groups
    outcomes, centre = measured_outcomes(W, center=True)
    members = groups.members[:, :n_named]
    pulls = as_dense(W @ scale_rows(members, outcomes)) - centre[:, None] * as_dense(W @ members)
    kept = np.sort(np.argsort(-np.abs(pulls).max(axis=0), kind="stable")[:_MAX_EPISODES])
    rest = (members[:, kept].sum(axis=1) == 0) * 1.0
    names = pd.Index([*groups.names[kept], "other"], dtype=object, tupleize_cols=False)
    return Groups(names, sparse.hstack([members[:, kept], rest[:, None]], "csr"), has_rest=True)


def seed_overlap(W: WeightMatrix, n: int) -> Array:
    """Return the share of its top rows that two halves of an ensemble agree on; else NaN."""
    split = W.internals.terms.members
    if split is None or len(split()) < 2:
        return np.full(len(W), np.nan)
    return np.asarray(AnalogyStability(n).transform(W).groupby("test_row")["overlap"].first())


class _Side(Leaders):
    """The leading rows among those whose weight has one sign."""

    def __init__(self, W: WeightMatrix, n: int, sign: int, by_pull: bool) -> None:
        super().__init__(W, n, "abs_contribution" if by_pull else "abs_weight", center=True)
        self.sign = sign

    def scores(self, rows: Array, columns: Array | None, weights: Array) -> Array:
        return np.asarray(self.sign * np.sign(weights) * super().scores(rows, columns, weights))


class _Paths(Reducer):
    """Sums the pulls over time. It reads the sides, so it comes after them in a pass."""

    def __init__(self, W: WeightMatrix, codes: Array, sides: list[_Side]) -> None:
        self.W, self.codes, self.sides, n_times = W, codes, sides, codes.max() + 1
        n_points = min(n_times, _PATH_POINTS, _ALL_POINTS // len(W))
        self.ends = np.linspace(0, n_times - 1, n_points).round().astype(int)
        self.by_time = indicator(codes, n_times)
        self.start, self.heaviest = np.empty((2, len(W)))
        self.paths = np.empty((len(W), n_points))
        self.levels = [np.empty(side.weights.shape) for side in sides]

    def update(self, rows: Array, block: Matrix) -> None:
        weights = as_dense(block)
        self.start[rows], steps = path_steps(self.W, weights, rows)
        self.heaviest[rows] = np.abs(weights).max(axis=1)
        paths = np.cumsum(steps @ self.by_time, axis=1)
        self.paths[rows] = paths[:, self.ends]
        for side, levels in zip(self.sides, self.levels, strict=True):
            levels[rows] = np.take_along_axis(paths, self.codes[side.columns[rows]], axis=1)

    def table(self) -> pd.DataFrame:
        return pd.DataFrame()
