"""What a framework's reader says about a forecaster."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from sklearn.pipeline import Pipeline

from skdual._sklearn.design import Member
from skdual._typing import Array, Rows
from skdual.exceptions import ReconstructionError

#: A prediction so large that no series' level takes digits from its slope.
FAR = 2.0**40


@dataclass(frozen=True)
class Levels:
    """Each series' values in time order, one series after another.

    Attributes
    ----------
    starts : where each series begins, and where the last ends
    lags : the lag of each difference that is taken, for all series or for each; 0 for none
    """

    values: Array
    times: pd.Index
    starts: Array
    lags: Sequence[Array | int] = ()

    @property
    def series(self) -> Array:
        """The series of each value."""
        return np.repeat(np.arange(len(self.starts) - 1), np.diff(self.starts))


class Training(NamedTuple):
    """A step's fitted model and its data. ``rows`` are where its outcomes are among the levels."""

    model: Any
    X: Rows
    y: Array
    weights: Array | None
    rows: Array


class Forecast(NamedTuple):
    """The framework's forecasts, by step and then by series, and the rows that its models got.

    ``series`` are those that were forecast. ``X`` is one frame, or for a direct forecaster one
    for each step.
    """

    steps: Sequence[int]
    series: Array
    times: pd.Index
    values: Array
    X: Any


class Reader(ABC):
    """Holds a copy of the forecaster, and the data that it was fitted on.

    Attributes
    ----------
    names : of the series
    levels : in the user's units
    is_recursive : whether one model serves every step
    """

    names: pd.Index
    levels: Levels
    is_recursive: bool

    @abstractmethod
    def trainings(self) -> Iterator[dict[int, Training]]:
        """Yield each step's training, in each way that the forecaster may have built it."""

    @abstractmethod
    def forecast(self, steps: int, exog: Any) -> Forecast:
        """Ask the framework for its forecasts."""

    def slopes(self, *, transformed: bool = False) -> Array:
        """Return how far each series' first level moves with its model's prediction."""
        return np.ones(len(self.names))

    def at_zero(self, *, transformed: bool = False) -> Array | None:
        """Return each series' first level had its model said 0, if one may lack training rows."""
        return None

    def transformed(self) -> Levels:
        """Return the levels after the last transform that is not a line."""
        return self.levels

    def restored(self, values: Array, series: Array) -> Array:
        """Undo that transform on forecasts, which are steps by series."""
        return values


def behind(convert: Callable[[Rows], Rows], model: Any) -> Pipeline:
    """Return a model behind the conversion that its forecaster applies, so that rows keep names."""
    return Pipeline([("rows", Member("", convert)), ("model", model)])


def other_data(forecaster: Any, evidence: str) -> ReconstructionError:
    """Return the error for data that a forecaster was not fitted on."""
    return ReconstructionError(
        f"These are not the data that this {type(forecaster).__name__} was fitted on: {evidence}. "
        "Pass to fit what you passed to the forecaster's own."
    )


def require_no_output(forecaster: Any, output: Any) -> None:
    """Refuse a choice where there is nothing to choose."""
    if output is not None:
        raise ValueError(
            f"output= picks a VAR's variable or one of mlforecast's models, and this "
            f"{type(forecaster).__name__} has neither. For one of several series, use W.loc."
        )


def chosen_output(names: Sequence[Any], output: Any, what: str) -> int:
    """Return the position of ``output``, which is a name or a position."""
    if output is None and len(names) == 1:
        return 0
    if output in names:
        return list(names).index(output)
    if isinstance(output, int) and 0 <= output < len(names):
        return output
    raise ValueError(
        f"One {what} is explained at a time. Pass output= one of {list(names)}; got {output!r}."
    )
