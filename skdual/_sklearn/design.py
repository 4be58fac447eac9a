"""A model's own ways from the user's columns to what it is fitted on, as pipeline steps."""

import re
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from skdual._inputs import as_dense, count_rows, spaced_rows, take_rows
from skdual._typing import Array, Matrix, Rows
from skdual.exceptions import UnsupportedEstimatorError

_N_PROBES = 32


@dataclass(frozen=True)
class Formula:
    """A formula, or an encoding of categories. ``names`` are those of the design's columns."""

    transform: Callable[[Rows], Matrix]
    names: Sequence[str]

    def get_feature_names_out(self, input_features: Any = None) -> Sequence[str]:
        """Return the names of the design's columns."""
        return self.names

    def sources(self, columns: Sequence[Any]) -> list[list[int]]:
        """Return, for each column of the design, the positions of those that it is made from."""
        places = {name: position for position, name in enumerate(columns)}
        terms = [
            name if name in places else re.sub(r"\[.*?\](?=:|$)", "", name) for name in self.names
        ]
        found = {term: [term] if term in places else named_in(term, columns) for term in set(terms)}
        return [[places[name] for name in found[term]] for term in terms]


@dataclass(frozen=True)
class Member:
    """The way into one member of an ensemble. ``columns`` are those that ``transform`` picks."""

    name: str
    transform: Callable[[Rows], Rows] = lambda X: X
    columns: Array | None = None


def require_row_wise(steps: Sequence[Any], X: Rows) -> None:
    """Refuse a leading formula in which a row's design depends on the rows beside it."""
    if not (steps and isinstance(steps[0], Formula)) or count_rows(X) < 2:
        return
    rows = spaced_rows(count_rows(X), _N_PROBES)
    together, apart = (
        as_dense(steps[0].transform(take_rows(X, each))) for each in (rows, rows[:0:-2])
    )
    differs = ~np.isclose(together[:0:-2], apart, equal_nan=True).all(axis=0)
    if differs.any():
        term = steps[0].names[int(differs.argmax())]
        raise UnsupportedEstimatorError(
            f"The formula's term {term} depends on other rows, as a lag, a difference or a mean "
            "does. Make it a column of the data, and refit."
        )


def named_in(text: str, columns: Iterable[Any]) -> list[Any]:
    """Return the columns that a formula's text names."""
    quoted = r"""Q\(["'](.*?)["']\)|`(.*?)`"""
    names = {"".join(groups) for groups in re.findall(quoted, text)}
    # A name before a bracket is a function's, and one after a dot an attribute's.
    names |= set(re.findall(r"(?<![\w.])\w+\b(?!\()", re.sub(quoted, "", text)))
    return [name for name in columns if name in names]
