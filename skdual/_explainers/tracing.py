"""Tracing a model's input columns back through pipeline steps to the user's.

Each is owned by the one column that it comes from, or by itself if it mixes several. A linear
model's coefficients go further: they are pulled back through any affine step.
"""

from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import numpy as np
import pandas as pd
from scipy import sparse

from skdual._containers.labels import distinct_names
from skdual._explainers.step_kinds import MIXED, Affine, Claim, Mixing, kind_of
from skdual._inputs import as_matrix, column_labels, count_rows, take_rows
from skdual._sklearn.branches import Branch, branches_of, width
from skdual._sklearn.design import Member
from skdual._sklearn.walk import flatten, is_frozen, transform
from skdual._typing import Array, Matrix, Rows
from skdual.exceptions import UnsupportedEstimatorError
from skdual.operators._base import indicator

_N_SAMPLE_ROWS = 200
Path = tuple[Callable[[Rows], Rows], ...]


@dataclass(frozen=True)
class Column:
    """A column somewhere in the pipeline."""

    name: Any
    #: The feature that it is a function of; None if it is constant.
    owner: Any
    #: The positions of the user's columns behind it.
    roots: frozenset[int]
    #: Its rate of change in its owner; NaN if that has no one sign.
    slope: float = 1.0
    #: Whether it is a line in its owner, so that the slope is more than a sign.
    is_line: bool = True


@dataclass(frozen=True)
class LinearColumns:
    """Columns that the model is linear in: those at ``positions`` at the end of ``path``."""

    path: Path
    positions: Array
    columns: list[Column]
    slopes: Array

    def read(self, X: Rows) -> Matrix:
        return numeric_columns(_follow(self.path, X), self.positions)


@dataclass(frozen=True)
class _Place:
    """Where a step stands: the way there from the background, and its branches' names."""

    background: Rows
    #: What was assumed of the step at the end of each path. All places share the list.
    claims: list[tuple[Path, Claim]]
    path: Path = ()
    prefix: str = ""

    def after(self, function: Callable[[Rows], Rows], prefix: str = "") -> "_Place":
        return replace(self, path=(*self.path, function), prefix=self.prefix + prefix)


def _follow(path: Path, X: Rows) -> Rows:
    for function in path:
        X = function(X)
    return X


#: From slopes on a step's outputs to slopes on its inputs, noting any sources on the way.
Pull = Callable[[Matrix, Array, list[LinearColumns]], tuple[Matrix, Array]]


class Trace:
    """What fitted steps make of the columns of a background.

    Attributes
    ----------
    inputs : the names of the user's columns
    outputs : the columns that leave the last step
    """

    def __init__(self, steps: Sequence[Any], background: Rows) -> None:
        self.steps, self.background, self.labels = steps, background, column_labels(background)
        self.inputs = input_names(background)
        self._columns = [Column(name, name, frozenset([k])) for k, name in enumerate(self.inputs)]
        self._claims: list[tuple[Path, Claim]] = []
        sample, place = _sample(background) if steps else None, _Place(background, self._claims)
        self.outputs, self._pull = _trace_chain(steps, sample, self._columns, place)

    def pull_back(self, slopes: Matrix) -> list[LinearColumns]:
        """Turn slopes on the outputs into slopes on the earliest columns that have any."""
        sources: list[LinearColumns] = []
        direct, used = self._pull(slopes, np.ones(slopes.shape[0], dtype=bool), sources)
        return sources + _linear_columns((), self._columns, direct, used)

    def in_training_order(self, X: Rows) -> Rows:
        """Return X with the background's columns, for steps that select them by name."""
        labels = column_labels(X)
        if self.labels is None or labels is None or labels.equals(self.labels):
            return X
        if isinstance(X, pd.DataFrame):  # the model has accepted X, so absent ones are unused
            return X.reindex(columns=self.labels)
        return X[self.inputs]

    def require_holds(self, X: Rows) -> None:
        """Refuse rows on which a step does not act as it was seen to."""
        for path, claim in self._claims:
            if not claim.holds(_follow(path, X)):
                raise UnsupportedEstimatorError(
                    f"The pipeline step {type(claim.step).__name__} mixes columns on some of these "
                    "rows, and on none of the background, so their values would go to the wrong "
                    "features. Include such rows in the background."
                )


def input_names(X: Rows) -> list[Any]:
    """Return the labels of X's columns, or else x0, x1 and so on."""
    labels = column_labels(X)
    return [f"x{k}" for k in range(width(X))] if labels is None else labels.tolist()


def feature_names(inputs: list[Any], columns: Sequence[Column]) -> list[Any]:
    """Return the user's columns, less those that only reach the model mixed, and the mixtures."""
    owners = dict.fromkeys(column.owner for column in columns if column.owner is not None)
    reaching = frozenset().union(*{column.roots for column in columns})
    own = [name for k, name in enumerate(inputs) if name in owners or k not in reaching]
    if len(set(own)) < len(own):
        raise ValueError("X has several columns of one name. Give each its own.")
    return list(dict.fromkeys([*own, *owners]))


def _sample(X: Rows) -> Rows:
    n_rows = count_rows(X)
    return take_rows(X, np.sort(np.random.default_rng(0).permutation(n_rows)[:_N_SAMPLE_ROWS]))


def numeric_columns(X: Rows, positions: Array) -> Matrix:
    """Return the columns at these sorted positions, as numbers."""
    if len(positions) == width(X):
        return as_matrix(X)
    if isinstance(X, pd.DataFrame):
        return as_matrix(X.iloc[:, positions])
    X = np.array(X, dtype=object) if isinstance(X, list) else X
    return as_matrix(sparse.csr_array(X)[:, positions] if sparse.issparse(X) else X[:, positions])


def _linear_columns(
    path: Path, columns: list[Column], slopes: Array, used: Array
) -> list[LinearColumns]:
    positions = np.flatnonzero(used & np.array([c.owner is not None for c in columns], dtype=bool))
    chosen = [columns[k] for k in positions]
    return [LinearColumns(path, positions, chosen, slopes[positions])] if chosen else []


def _trace_chain(
    steps: Sequence[Any], sample: Rows, columns: list[Column], place: _Place
) -> tuple[list[Column], Pull]:
    pulls = []
    for step in flatten(steps):
        output = transform([step], sample)
        columns, pull = _trace_step(step, sample, output, columns, place)
        prefix = f"{step.name}__" if isinstance(step, Member) and step.name else ""
        sample, place = output, place.after(partial(transform, [step]), prefix)
        pulls.append(pull)

    def pull_all(slopes: Array, used: Array, sources: list[LinearColumns]) -> tuple[Array, Array]:
        for pull in reversed(pulls):
            slopes, used = pull(slopes, used, sources)
        return slopes, used

    return columns, pull_all


def _trace_step(
    step: Any, sample: Rows, output: Rows, columns: list[Column], place: _Place
) -> tuple[list[Column], Pull]:
    if is_frozen(step):
        return _trace_chain([step.estimator], sample, columns, place)
    if (branches := branches_of(step, sample)) is not None:
        return _trace_branches(branches, sample, columns, place)
    kind = kind_of(step, sample, output, partial(_follow, place.path, place.background))

    def mixed() -> list[Column]:
        """Return outputs that are features in their own right."""
        roots = frozenset().union(*{column.roots for column in columns})
        names, prefix = _names(step, columns, output), place.prefix
        if isinstance(kind, Mixing) and kind.renames:  # else a reader takes them for the inputs
            taken, own = {str(column.name) for column in columns}, type(step).__name__.lower()
            return [
                Column(n, f"{prefix}{own}__{n}" if n in taken else prefix + n, roots) for n in names
            ]
        return [Column(name, prefix + name, roots) for name in names]

    if isinstance(kind, Affine):
        return _trace_affine(kind.jacobian, columns, mixed)
    if kind.claim is not None:
        place.claims.append((place.path, kind.claim))
    if isinstance(kind, Mixing):
        outputs = mixed()
    else:
        sources = [*columns, Column(None, None, frozenset())]  # -1 is a constant
        each = zip(
            _names(step, columns, output), kind.source, kind.slope, kind.is_line, strict=True
        )
        own = mixed() if MIXED in kind.source else []
        outputs = [
            own[j]
            if k == MIXED
            else replace(
                sources[k],
                name=n,
                slope=sources[k].slope * rate,
                is_line=bool(sources[k].is_line and is_line),
            )
            for j, (n, k, rate, is_line) in enumerate(each)
        ]

    def stop(slopes: Array, used: Array, sources: list[LinearColumns]) -> tuple[Array, Array]:
        sources += _linear_columns(
            place.after(partial(transform, [step])).path, outputs, slopes, used
        )
        return _zeros(slopes, len(columns)), np.zeros(len(columns), dtype=bool)

    return outputs, stop


def _zeros(slopes: Matrix, n_columns: int) -> Matrix:
    """Return no slopes on these columns, for as many functions and in the same form."""
    return (sparse.csr_array if sparse.issparse(slopes) else np.zeros)((n_columns, slopes.shape[1]))


def _trace_affine(
    jacobian: Matrix, columns: list[Column], mixed: Callable[[], list[Column]]
) -> tuple[list[Column], Pull]:
    pattern = sparse.csc_array(jacobian)
    if (np.diff(pattern.indptr) == 1).all():
        pairs = zip(pattern.indices, pattern.data, strict=True)
        outputs = [replace(columns[k], slope=columns[k].slope * rate) for k, rate in pairs]
    else:
        outputs = mixed()

    def pull(slopes: Array, used: Array, sources: list[LinearColumns]) -> tuple[Array, Array]:
        matrix = pattern.tocsr() if sparse.issparse(slopes) else jacobian
        return matrix @ slopes, abs(pattern) @ used > 0

    return outputs, pull


def _names(step: Any, columns: list[Column], output: Rows) -> list[str]:
    """Return distinct names for a step's outputs: its own, if it has any."""
    names: Any = column_labels(output)
    if hasattr(step, "get_feature_names_out"):
        given = (
            None
            if hasattr(step, "feature_names_in_")
            else distinct_names([c.name for c in columns])
        )
        with suppress(AttributeError, TypeError, ValueError):  # many custom steps cannot say
            names = step.get_feature_names_out(given)
    if names is None or len(names) != width(output):
        names = [f"{type(step).__name__.lower()}{k}" for k in range(width(output))]
    return distinct_names(names)


def _trace_branches(
    branches: list[Branch], sample: Rows, columns: list[Column], place: _Place
) -> tuple[list[Column], Pull]:
    outputs, pulls = [], []
    for branch in branches:
        inputs = [columns[k] for k in branch.inputs]
        within = place.after(branch.select, f"{branch.name}__")
        own, pull = _trace_chain([branch.transformer], branch.select(sample), inputs, within)
        outputs += [replace(column, slope=column.slope * branch.weight) for column in own]
        pulls.append(pull)

    def pull_all(slopes: Array, used: Array, sources: list[LinearColumns]) -> tuple[Array, Array]:
        total = _zeros(slopes, len(columns))
        reached = np.zeros(len(columns), dtype=bool)
        for branch, pull in zip(branches, pulls, strict=True):
            part, own = pull(branch.weight * slopes[branch.outputs], used[branch.outputs], sources)
            total = total + indicator(np.asarray(branch.inputs), len(columns)).T @ part
            reached[branch.inputs[own]] = True
        return total, reached

    return outputs, pull_all
