"""Predictions by feature, and by feature and episode."""

import sys
from collections.abc import Callable, Iterator
from contextlib import closing, nullcontext
from operator import call
from typing import Any

import numpy as np
import pandas as pd
from scipy import sparse

from skdual._config import require_room
from skdual._containers import Attribution, Axis, label_columns, name_index, resolve_groups
from skdual._explainers.blocks import INTERCEPT, Blocks
from skdual._explainers.check import CheckedRoute, Queries
from skdual._explainers.feature_split import FeatureSplit
from skdual._inputs import count_rows, read_only, slices
from skdual._parallel import thread_map
from skdual._typing import Array, Matrix, Rows
from skdual.exceptions import UnsupportedEstimatorError
from skdual.operators._base import scale_rows

#: What is worked on at once: cells, the queries' weights on the rows of a kernel, and queries.
_CELLS, _KERNEL_ENTRIES, _QUERIES = 2**22, 2**24, 2**12
#: The parameters of this many groups take little more room than the model itself.
_FEW_GROUPS = 64


class Pass:
    """One pass over some queries, in batches, so that only its result grows with their number."""

    def __init__(
        self,
        checked: CheckedRoute,
        split: FeatureSplit,
        queries: Queries,
        rows: Axis,
        features: Any,
        verbose: bool,
    ) -> None:
        self.checked, self.split, self.queries, self.rows = checked, split, queries, rows
        self.blocks, self.n_queries = Blocks(features, split.names), len(rows.index)
        self.verbose = verbose
        self._bar: Any = None

    def batches(
        self, n_functions: int, at_most: int = sys.maxsize
    ) -> Iterator[tuple[slice, Queries]]:
        """Yield the positions of some queries, and those queries."""
        n_cells = (len(self.split.names) + 1) * n_functions
        step = min(
            _CELLS // n_cells, _KERNEL_ENTRIES // self.split.n_kernel_rows, _QUERIES, at_most
        )
        if self.verbose:
            from tqdm.auto import tqdm

            self._bar = tqdm(
                None, "Features", 100, bar_format="{l_bar}{bar}| {elapsed}<{remaining}"
            )
        with closing(self._bar) if self.verbose else nullcontext():
            for some in slices(self.n_queries, step):
                yield some, self.queries.take(np.arange(self.n_queries)[some])

    def cells(
        self,
        queries: Queries,
        parameters: list[Matrix],
        chosen: Array | None = None,
        start: Rows = None,
    ) -> tuple[Array, Array]:
        """Return the blocks and then the base, by functions by queries, and their rounding."""

        def run(tasks: list[Callable[[], Any]]) -> Iterator[Any]:
            share = 100 * count_rows(queries.X) / self.n_queries / max(len(tasks), 1)
            for result in thread_map(call, tasks, self.checked.data.n_jobs):
                if self._bar is not None:
                    self._bar.update(min(share, 100 - self._bar.n))
                yield result

        cells, rounding = self.split.cells(queries, parameters, chosen, run, start)
        return self.blocks.sum(cells), rounding


def require_sum(parts: Array, whole: Array, rounding: Array) -> Array:
    """Return what ``parts`` lack of ``whole`` over their first axis, if that is only rounding."""
    gap = whole - parts.sum(axis=0)
    if not (np.abs(gap) <= rounding).all():
        raise UnsupportedEstimatorError(
            f"The parts by feature miss their whole by up to {np.abs(gap).max():.3g}. A custom "
            "step may treat some of these rows specially, or an adapter may have changed a route's "
            "weights without Route.with_weights."
        )
    return np.asarray(gap)


def feature_attribution(work: Pass) -> Attribution:
    """Return the Shapley values of the model's own parameters."""
    checked, split, names, n_queries = work.checked, work.split, work.blocks.names, work.n_queries
    require_room(24 * n_queries * len(names), "The attribution", "Explain fewer rows at a time")
    parameters = list(split.form.own_parameters(checked.route.target))
    values, data = np.empty((n_queries, len(names))), []
    base, prediction, error = np.empty((3, n_queries))
    for some, queries in work.batches(1):
        measured = checked.explain(queries)
        cells, rounding = (each[..., 0, :] for each in work.cells(queries, parameters))
        # With approximate=True, the model's predict may alter what its parameters give.
        rounding += measured.tolerance + np.abs(measured.error) * checked.data.approximate
        error[some] = require_sum(cells, measured.prediction, rounding)
        values[some], base[some], prediction[some] = cells[:-1].T, cells[-1], measured.prediction
        data.append(work.blocks.pick(split.values(queries.X)))
    checked.warn_of(error, stacklevel=4)
    slopes = split.coefficients(parameters)
    return Attribution(
        values=read_only(values),
        base_values=base,
        prediction=prediction,
        error=error,
        data=read_only(np.concatenate(data)),
        feature_names=list(names),
        index=work.rows.index,
        origin=work.rows.origin,
        fold=np.zeros(n_queries, dtype=int),
        scale=checked.route.scale,
        positive_class=checked.positive_class,
        coefficients=None if slopes is None else work.blocks.pick(slopes),
    )


def joint_table(work: Pass, groups: Any, history: Axis) -> pd.DataFrame:
    """Return the Shapley values of the parameters that each episode's outcomes alone give."""
    checked, target = work.checked, work.checked.route.target
    episodes = resolve_groups(groups, history).require_disjoint()
    features = name_index([*work.blocks.names, INTERCEPT])
    names = name_index([*episodes.names, "base"])
    shape = (work.n_queries, len(features), len(names))
    n_bytes = 8 * (5 + work.rows.index.nlevels) * np.prod(shape, dtype=float)
    require_room(n_bytes, "The joint table", "Use fewer queries or groups, or blocks of features")
    centre = 0.0 if checked.route.has_signed_target else target.mean()
    if len(names) > _FEW_GROUPS:
        what = f"The model's parameters for each of {len(names):,} groups"
        require_room(20.0 * len(names) * work.split.size_of_column, what, "Use fewer groups")
    outcomes = [scale_rows(episodes.members, target - centre), np.full((len(target), 1), centre)]
    is_base = np.arange(len(names)) == len(episodes.names)
    parameters = list(work.split.form.parameters(sparse.hstack(outcomes, "csr"), is_base * 1.0))
    table, error = np.empty(shape), np.empty(work.n_queries)
    for some, queries in work.batches(len(names)):
        measured = checked.explain(queries)
        cells, rounding = work.cells(queries, parameters)
        rebuilt = measured.prediction - measured.error
        require_sum(cells.sum(axis=0), rebuilt, rounding.sum(axis=0) + measured.tolerance)
        table[some], error[some] = cells.transpose(2, 0, 1), measured.error
    checked.warn_of(error, stacklevel=4)
    labels = label_columns("test", work.rows.index, np.arange(shape[0]))
    columns = {name: values.repeat(table[0].size) for name, values in labels.items()}
    feature, group = (np.tile(each.ravel(), shape[0]) for each in np.indices(shape[1:]))
    columns |= {"feature": features.take(feature), "episode_group": names.take(group)}
    return pd.DataFrame(columns | {"contribution": table.ravel()}, copy=False)
