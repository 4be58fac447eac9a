"""Each row's time and entity. Everything that needs time asks here."""

import warnings
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd

from skdual._containers import dates
from skdual._containers.dates import TimeError
from skdual._containers.labels import label_text, level_values, sorted_codes
from skdual._containers.time_levels import distinct, find_time
from skdual._typing import Array


class Timeline:
    """The times of some rows. Rows that have none keep their own order.

    Levels that do not hold the time name the entity. Where labels do not settle the times,
    only the attributes that depend on them raise ``TimeError``.

    Parameters
    ----------
    index : pandas.Index
    is_time : bool
        The user gave these labels as times, so any that have an order count.

    Attributes
    ----------
    levels : list of int
        The levels that hold the time; empty if there is none.
    problem : str or None
        Why the times cannot be read, and the cure.
    dayfirst : bool or None
        Whether the labels are text with the day before the month.
    """

    def __init__(self, index: pd.Index, *, is_time: bool = False) -> None:
        self.index, self._is_time = index, is_time
        self.levels, self._label_codes, self._labels, reading, self._others = find_time(
            index, is_time
        )
        self._options, self.problem = reading.options, reading.problem
        self.dayfirst = reading.dayfirst

    @property
    def timed(self) -> bool:
        """Whether the rows have times, readable or not."""
        return bool(self.levels)

    @cached_property
    def _sorted(self) -> tuple[Array, pd.Index] | None:
        """Each label's place in time and the distinct times, if all readings agree on the order."""
        if not self.timed:
            return self._label_codes, self._labels
        orders = [pd.factorize(option, sort=True) for option in self._options]
        agree = orders and np.array_equal(orders[0][0], orders[-1][0])
        return orders[0] if agree else None

    @property
    def has_order(self) -> bool:
        """Whether the order in time is known. It often is where the dates are not."""
        return self._sorted is not None

    @cached_property
    def codes(self) -> Array:
        """Each row's place among the times; -1 if its time is missing."""
        if self._sorted is None:
            raise TimeError(self.problem)
        return np.asarray(np.r_[self._sorted[0], -1][self._label_codes])

    @property
    def times(self) -> pd.Index:
        """The distinct dates, periods or numbers in order; for rows without any, positions."""
        if self._sorted is None or self.problem:
            raise TimeError(self.problem)
        return self._sorted[1].rename(self._labels.name)

    @cached_property
    def labels(self) -> pd.Index:
        """The user's own label for each time."""
        if self._sorted is None:
            raise TimeError(self.problem)
        return self._labels[np.unique(self._sorted[0], return_index=True)[1]]

    @cached_property
    def calendar(self) -> pd.Index | None:
        """The times as dates or periods; None if they are only a count."""
        if isinstance(self.times, pd.DatetimeIndex | pd.PeriodIndex):
            return self.times
        return dates.read_digits(self.times) if self.timed else None

    @cached_property
    def entity_levels(self) -> list[int]:
        """The levels that tell apart the rows of one time."""
        levels = [k for k in range(self.index.nlevels) if k not in self.levels]
        named = [k for k in levels if k not in self._others]
        if len(named) < len(levels) and self.index.droplevel(list(self._others)).is_unique:
            return named
        return levels

    def complete(self) -> "Timeline":
        """Refuse missing times, and names given as times, where each row needs its place."""
        if self._is_time and not self.timed:
            raise TimeError(
                f"Labels such as {self.index[0]!r} are names, so their order in time is unknown. "
                "Convert them with pd.to_datetime, or number them in time order."
            )
        if n_missing := np.count_nonzero(self.codes < 0):
            raise TimeError(f"{n_missing} rows have no date. Drop them, or fill in their dates.")
        return self

    def total(self, values: Array) -> Array:
        """Sum values over the rows of each time."""
        return np.bincount(self.complete().codes, values, len(self.labels))

    @cached_property
    def order(self) -> Array:
        """The rows in time order, and those of one time by entity. Missing times come last."""
        if not self.timed:
            return self.codes
        times = np.where(self.codes < 0, len(self.labels), self.codes)
        for level in self.entity_levels:
            codes, labels = distinct(self.index, level)
            times = times * (len(labels) + 1) + np.r_[sorted_codes(labels)[0], len(labels)][codes]
        return np.argsort(times, kind="stable")

    @cached_property
    def ranks(self) -> Array:
        """Each row's place in ``order``."""
        return np.argsort(self.order, kind="stable")

    def sequences(self, by: Any = None, *, strict: bool = False) -> tuple[Array, Array]:
        """Return an order in which each row follows its predecessor, and who has one.

        The predecessor is the same entity's row of the time before. ``by`` names the
        entity's levels. With ``strict``, doubt about who precedes whom is an error.
        """
        n_rows = len(self.index)
        if n_rows < 2 and by is None:
            return np.arange(n_rows), np.zeros(n_rows, dtype=bool)
        if by is not None:
            levels = by if isinstance(by, list | tuple) else [by]
        else:
            levels = self.entity_levels if self.index.nlevels > 1 else []
            if levels and not self.timed:
                _doubt(
                    "No level of the queries' index holds dates", "give its level as by=", strict
                )
        names = [pd.factorize(level_values(self.index, level))[0] for level in levels]
        # Within one time, only the rows' own order is left.
        times = {key for k in self.levels for key in (k, self.index.names[k])}
        codes = np.arange(n_rows) if times & set(levels) else self.codes
        keys = np.array([codes, *names])
        order = np.lexsort(keys)
        steps = np.diff(keys[:, order]) != 0
        same_entity = ~steps[1:].any(axis=0)
        entity = np.r_[0, np.cumsum(~same_entity)][:n_rows]
        usable = same_entity & (codes[order[:-1]] >= 0)
        if (repeated := usable & ~steps[0]).any():
            _doubt(
                "Several queries have the same time",
                "add it to the index, or to W.with_index",
                strict,
            )
            usable &= ~np.isin(entity[1:], entity[1:][repeated])
        follows = np.zeros(n_rows, dtype=bool)
        follows[order[1:]] = usable
        return order, follows

    def span(self) -> str:
        """Return the first and the last label in time, as text. It never raises."""
        labels = self.labels if self.timed and self.has_order else self.index
        if not self.timed and labels.dtype.kind in "iuf":
            labels = labels.sort_values()
        return f"{label_text(labels[0])} to {label_text(labels[-1])}" if len(labels) else "none"

    def __str__(self) -> str:
        kind = type(self.index).__name__
        if not len(self.index):
            return f"an empty {kind}"
        return f"{'an' if kind[0] == 'I' else 'a'} {kind} from {self.span()}"


def gaps(times: pd.Index) -> Array:
    """Return, for each pair of neighbouring times, whether times are left out between them."""
    dated = isinstance(times, pd.DatetimeIndex | pd.PeriodIndex)
    steps = np.diff(dates.extents(times)[0] / 86_400e6 if dated else np.asarray(times, dtype=float))
    if not len(steps):
        return np.zeros(0, dtype=bool)
    usual = np.quantile(steps, 0.5, method="lower")
    n_longer = np.count_nonzero(steps > 1.5 * usual)
    if dated and usual <= 1 and n_longer > len(steps) / 100:  # nights, weekends and holidays
        return np.asarray(steps > 7)
    regular = n_longer <= max(len(steps) / 5, 1)
    return np.asarray(steps > (1.5 if regular else 10) * usual)


def _doubt(cause: str, remedy: str, strict: bool) -> None:
    if strict:
        raise TimeError(
            f"{cause}, so they cannot be put in sequence. Label them by date and entity with "
            "W.with_index(test=...), or by range(len(W)) for their present order."
        )
    warnings.warn(
        f"{cause}, so they have no previous query, and turnover and revisions are missing. If "
        f"the rows belong to several entities, such as firms, name the entity: {remedy}.",
        stacklevel=6,
    )
