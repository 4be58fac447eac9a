"""What tables, plots and backtests need of a weight matrix, beyond what its users see."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd

from skdual._containers.axis import Axis
from skdual._containers.record import Record
from skdual._parallel import thread_map
from skdual._typing import Array, Matrix
from skdual.operators import Terms


@dataclass(frozen=True, eq=False, kw_only=True)
class Internals(Record):
    """The package's own interface to a weight matrix, as ``W.internals``.

    Attributes
    ----------
    terms : the operator, with its offset, rounding and parts
    queries, history : the labels and times of the queries and of the training rows
    fold : which model made each prediction
    windows : the training rows of each fold; None for one model trained on all
    target_to_centre : the target; None where it codes classes as +1 and -1
    by_entity : whether each series has its own mean outcome, from which contributions are measured
    positive_class : the class explained; None in regression
    has_probability : whether the logistic function turns the prediction into a probability
    is_sum : whether the channels are matrices that the user added
    is_derived : whether arithmetic made it, so that it may be no model's own prediction
    noun : what a query is called
    n_jobs, verbose : how to make passes over the entries
    """

    terms: Terms
    queries: Axis
    history: Axis
    fold: Array
    target_to_centre: Array | None
    windows: tuple[Array, ...] | None = None
    by_entity: bool = False
    positive_class: Any = None
    has_probability: bool = False
    is_sum: bool = False
    is_derived: bool = False
    noun: str = "forecast"
    n_jobs: int | None = None
    verbose: bool = False

    def take(self, rows: Array) -> "Internals":
        """Keep the queries at these positions."""
        terms, queries = self.terms.take(rows), self.queries.take(rows)
        return replace(self, terms=terms, queries=queries, fold=self.fold[rows])

    def blocks(
        self, order: Array | None = None, then: Callable[[Array, Matrix], Any] | None = None
    ) -> Iterator[tuple[Array, Matrix]]:
        """Yield query positions and their entries, a batch at a time.

        With ``then``, yield what it makes of those two, in the thread that made the entries.
        """
        operator = self.terms.weights
        batches = operator.batches(order)

        def make(rows: Array) -> Matrix:
            block = operator.take(rows).entries()
            return block if then is None else then(rows, block)

        blocks = thread_map(make, batches, self.n_jobs)
        if self.verbose:
            from tqdm.auto import tqdm

            blocks = iter(tqdm(blocks, "Weights", len(batches), unit="block"))
        return zip(batches, blocks, strict=True)

    def in_window(self, fold: int) -> Array:
        """Return which training rows a fold's model was trained on."""
        n_rows = len(self.history.index)
        if self.windows is None:
            return np.ones(n_rows, dtype=bool)
        return np.asarray(np.bincount(self.windows[fold], minlength=n_rows) > 0)

    @cached_property
    def in_any_window(self) -> Array:
        """Which training rows any fold's model was trained on."""
        used = np.zeros(len(self.history.index), dtype=bool)
        for rows in self.windows or [slice(None)]:
            used[rows] = True
        return used

    @cached_property
    def window_sizes(self) -> Array:
        """The number of rows that each query's model was trained on."""
        sizes = [len(window) for window in self.windows or [self.history.index]]
        return np.asarray(np.array(sizes)[self.fold])

    @cached_property
    def centre(self) -> Array:
        """Each query's mean target over its window; zero where it is +1 and -1, or by entity."""
        if self.target_to_centre is None or self.by_entity:
            return np.zeros(len(self.fold))
        means = [self.target_to_centre[rows].mean() for rows in self.windows or [slice(None)]]
        return np.asarray(np.array(means)[self.fold])

    @cached_property
    def row_centre(self) -> Array:
        """The mean target of each training row's entity, where those serve instead; else zeros."""
        index = self.history.index
        if self.target_to_centre is None or not self.by_entity:
            return np.zeros(len(index))
        levels = self.history.timeline.entity_levels
        keys = [index.get_level_values(level) for level in levels] or np.zeros(len(index))
        return np.asarray(pd.Series(self.target_to_centre).groupby(keys).transform("mean"))
