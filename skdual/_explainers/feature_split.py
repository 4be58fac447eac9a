"""A form's parts, traced back to the user's columns and added up there."""

from collections.abc import Callable, Iterator
from functools import cached_property, partial
from typing import Any, NamedTuple

import numpy as np
from scipy import sparse

from skdual._explainers.check import Queries
from skdual._explainers.decomposition import Decomposition
from skdual._explainers.own_values import with_own_values
from skdual._explainers.tracing import Column, Trace, feature_names, numeric_columns
from skdual._inputs import as_dense, as_matrix, count_rows, dtype_names
from skdual._shapley.bases import Basis, Kernel, Level, Linear, Piece, Products, per_query
from skdual._shapley.form import Form
from skdual._sklearn.walk import transform
from skdual._tolerances import CHAINED_ROUNDINGS, FLOAT32_EPS, FLOAT64_SUM_EPS, SUM_OF_PARTS
from skdual._typing import Array, Matrix, Rows
from skdual.operators._base import indicator


class _Way(NamedTuple):
    """The way to a basis. ``places`` are the features that its values go to; -1 for none."""

    basis: Basis
    trace: Trace
    decomposition: Decomposition | None
    places: Array


class FeatureSplit:
    """Splits a model's functions among ``names``, with the training rows as the background."""

    def __init__(self, form: Form, background: Rows) -> None:
        self.form, self.plain = form, Trace((), background)
        traces: dict[Any, Trace] = {(): self.plain}
        decompositions: dict[Any, Decomposition] = {}
        found, columns = [], list[Column]()
        for basis, steps in form.bases():
            key = () if isinstance(basis, Level) else tuple(map(id, steps))
            trace = traces[key] = traces.get(key) or Trace(steps, background)
            decomposition, owners = None, []
            if isinstance(basis, Linear):
                decomposition = decompositions[key] = decompositions.get(key) or Decomposition(
                    trace
                )
                columns, owners = columns + decomposition.columns, decomposition.names
            elif isinstance(basis, Products):
                columns, owners = columns + trace.outputs, [each.owner for each in trace.outputs]
            found.append((basis, trace, decomposition, owners))
        self.names = feature_names(self.plain.inputs, columns)
        places = {name: k for k, name in enumerate(self.names)}
        self.ways = [
            _Way(basis, trace, terms, np.array([places.get(name, -1) for name in owners], int))
            for basis, trace, terms, owners in found
        ]
        #: The entries that a query's weights hold for kernels.
        self.n_kernel_rows = 1 + sum(
            w.basis.rows.shape[0] for w in self.ways if isinstance(w.basis, Kernel)
        )

    @cached_property
    def size_of_column(self) -> int:
        """The number of parameters that one row's outcome moves."""
        one = sparse.eye_array(count_rows(self.plain.background), 1, format="csr")
        return sum(own.size for own in self.form.parameters(one, np.zeros(1)))

    def cells(
        self,
        queries: Queries,
        parameters: list[Matrix],
        chosen: Array | None,
        run: Callable[[list[Callable[[], Any]]], Iterator[Any]],
        start: Rows = None,
    ) -> tuple[Array, Array]:
        """Return the features and then the base, by functions by queries, and their rounding.

        ``parameters`` are each basis's, ``chosen`` is as in :class:`Products`, and ``run`` yields
        the results of some tasks. With rows to ``start`` from, the features split the change from
        those, and the base is of no use.
        """
        X, n_functions = queries.X, parameters[0].shape[1] if chosen is None else len(chosen)
        cells = np.zeros((len(self.names) + 1, n_functions, count_rows(X)))
        ends = [X] if start is None else [start, X]
        ordered = list(map(self.plain.in_training_order, ends))
        in_float32 = any("float32" in dtype_names(each) for each in ends)
        # Of the numbers that are added up here, and of those that the model works on.
        own_size, size = np.zeros((2, count_rows(X)))
        tasks: list[Callable[[], Piece]] = []
        targets: list[tuple[Array, Array]] = []
        inputs = self.form.inputs(*ends, **queries.given)
        for way, (rows, factor), own in zip(self.ways, inputs, parameters, strict=True):
            if not np.any(factor):
                continue
            factor, basis = np.broadcast_to(factor, size.shape), way.basis
            own_size += np.abs(factor) * abs(own).sum(axis=0).max()
            if isinstance(basis, Level):
                cells[-1] += factor * per_query(own.sum(axis=0), chosen)
                continue
            in_float32 |= "float32" in dtype_names(rows[-1])
            if isinstance(basis, Products):
                for each in ordered:
                    way.trace.require_holds(each)
                more = (
                    basis.tasks(rows[0], own, chosen)
                    if start is None
                    else basis.tasks_from(rows[0], rows[1], own)
                )
            else:
                # A linear kernel's coefficients are themselves sums that cancel.
                bound = as_dense(abs(basis.matrix) @ abs(own)).max(axis=1)
                size += np.abs(factor) * (
                    bound[0] + sum(abs(as_matrix(each)) @ bound[1:] for each in rows)
                )
                more = [partial(_linear_piece, way, ordered, as_dense(basis.matrix @ own), chosen)]
            tasks, targets = tasks + more, targets + [(way.places, factor)] * len(more)
        for piece, (places, factor) in zip(run(tasks), targets, strict=True):
            block, factor = cells[:, :, piece.queries], factor[piece.queries]
            block[-1] += factor * piece.base
            size[piece.queries] += np.abs(factor) * piece.size
            _add(block[:-1], places[piece.inputs], factor * piece.values)
        rel_eps = CHAINED_ROUNDINGS * (FLOAT32_EPS if in_float32 else FLOAT64_SUM_EPS)
        rounding = rel_eps * size + CHAINED_ROUNDINGS * FLOAT64_SUM_EPS * own_size
        return cells, rounding + (rel_eps + SUM_OF_PARTS) * np.abs(cells).sum(axis=0)

    def values(self, X: Rows) -> Array:
        """Return rows by features: the user's cells, or else what the model's steps made."""
        X, data = self.plain.in_training_order(X), np.full((count_rows(X), len(self.names)), np.nan)
        inputs = set(self.plain.inputs)
        wanted = np.array([*(name not in inputs for name in self.names), False])
        for _, trace, decomposition, places in self.ways:
            alone = np.bincount(places + 1)[places + 1] == 1
            if not len(own := np.flatnonzero(wanted[places] & alone)):
                continue
            if decomposition is None:
                values = as_dense(numeric_columns(transform(trace.steps, X), own))
            else:
                nothing = decomposition.functions(np.zeros((len(trace.outputs) + 1, 1)))
                values = decomposition.split(X, nothing)[2][:, own]
            data[:, places[own]], wanted[places[own]] = values, False
        return with_own_values(data, self.names, X, self.plain.inputs)

    def coefficients(self, parameters: list[Array]) -> Array | None:
        """Return the slope in each feature, as one row; None unless the model is linear."""
        slopes = np.zeros(len(self.names) + 1)
        for way, factor, own in zip(self.ways, self.form.fixed_factors(), parameters, strict=True):
            if isinstance(way.basis, Level) or not factor:
                continue
            if not isinstance(way.basis, Linear) or way.decomposition is None or np.isnan(factor):
                return None
            functions = way.decomposition.functions(way.basis.matrix @ own)
            slopes[way.places] += factor * way.decomposition.coefficients(functions)
        return slopes[None, :-1]


def _linear_piece(way: _Way, ends: list[Rows], coefficients: Array, chosen: Array | None) -> Piece:
    assert way.decomposition is not None
    functions = way.decomposition.functions(coefficients)
    values, size, _ = way.decomposition.split(ends[-1], functions, chosen)
    if len(ends) > 1:
        before, more, _ = way.decomposition.split(ends[0], functions)
        values, size = values - before, size + more
    base, inputs = per_query(functions.mean, chosen), np.arange(values.shape[1])
    return Piece(slice(None), inputs, values.transpose(1, 2, 0), base, size + functions.size)


def _add(cells: Array, places: Array, values: Array) -> None:
    """Add values to their features, which several may share. Constant columns have none."""
    if np.array_equal(places, np.arange(len(cells))):
        cells += values
        return
    used, codes = np.unique(places, return_inverse=True)
    sums = indicator(codes, len(used)).T @ values.reshape(len(places), cells[0].size)
    cells[used[used >= 0]] += sums[used >= 0].reshape(-1, *cells.shape[1:])
