"""Linear functions of a pipeline's output, split by feature and centred on a background."""

from typing import NamedTuple

import numpy as np

from skdual._explainers.tracing import Trace, feature_names
from skdual._inputs import as_dense, as_matrix, count_rows, take_rows
from skdual._sklearn.walk import transform
from skdual._typing import Array, Matrix, Rows
from skdual.operators._base import indicator


class Functions(NamedTuple):
    """Linear functions of the terms.

    Attributes
    ----------
    slopes : for each source of terms, its columns by functions
    intercepts, mean : each function where all terms are zero, and its mean over the background
    size : a bound on the numbers that were added up for those
    """

    slopes: list[Array]
    intercepts: Array
    mean: Array
    size: float


class Decomposition:
    """The terms that a linear model is a sum of: the earliest columns that it is linear in."""

    def __init__(self, trace: Trace) -> None:
        self.trace, self.sources = trace, trace.pull_back(np.zeros((len(trace.outputs), 0)))
        self.columns = [column for source in self.sources for column in source.columns]
        self.names = feature_names(trace.inputs, self.columns)
        places = {name: k for k, name in enumerate(self.names)}
        self.owners = [np.array([places[c.owner] for c in s.columns]) for s in self.sources]
        owners = np.concatenate([np.empty(0, int), *self.owners])
        self._n_terms = np.bincount(owners, minlength=len(self.names))
        self.means = []
        for source in self.sources:
            values = source.read(trace.background)
            self.means.append(np.full(values.shape[0], 1 / values.shape[0]) @ values)
        if not all(np.isfinite(mean).all() for mean in self.means):
            raise ValueError(
                "The background contains NaN or infinity that reach the model. Drop or "
                "impute those rows, or pass the whole pipeline."
            )
        # Affine steps add constants. One row, through the steps themselves, gives their sum.
        row = take_rows(trace.background, np.arange(1))
        self._output = as_dense(as_matrix(transform(trace.steps, row)))[0]
        self._terms = [as_dense(source.read(row))[0] for source in self.sources]

    def functions(self, coefficients: Matrix) -> Functions:
        """Pull back a column for each function: its intercept, then its slopes on the outputs."""
        level, outer = as_dense(coefficients[:1])[0], coefficients[1:]
        slopes = [source.slopes for source in self.trace.pull_back(outer)]
        added, at_mean = self._output @ outer, np.zeros(outer.shape[1])
        size = np.abs(level).max() + (np.abs(self._output) @ abs(outer)).max()
        for terms, means, own in zip(self._terms, self.means, slopes, strict=True):
            added, at_mean = added - terms @ own, at_mean + means @ own
            size += (np.abs(terms) + np.abs(means)) @ as_dense(abs(own).max(axis=1)).ravel()
        intercepts = level + added
        return Functions(slopes, intercepts, intercepts + at_mean, size)

    def split(
        self, X: Rows, functions: Functions, chosen: Array | None = None
    ) -> tuple[Array, Array, Array]:
        """Return rows x features x functions of centred terms, the terms' size, and data.

        If each row has functions of its own, ``chosen`` lists them, as functions by rows.
        """
        self.trace.require_holds(X)
        n_functions = len(functions.mean if chosen is None else chosen)
        values = np.zeros((count_rows(X), len(self.names), n_functions))
        size, data = np.zeros(len(values)), np.full(values.shape[:2], np.nan)
        each = zip(self.sources, self.owners, self.means, functions.slopes, strict=True)
        for source, owners, mean, slopes in each:
            terms = source.read(X)
            size += abs(terms) @ np.abs(slopes).max(axis=1)
            slopes = slopes if chosen is None else slopes[:, chosen.T].swapaxes(0, 1)
            if (self._n_terms[owners] == 1).all():
                terms = as_dense(terms)
                in_order = np.array_equal(owners, np.arange(len(self.names)))
                place = slice(None) if in_order else owners
                values[:, place] = (terms - mean)[:, :, None] * slopes
                data[:, place] = terms
                continue
            for j in range(n_functions):
                if chosen is None:
                    gather = indicator(owners, len(self.names), slopes[:, j])
                    values[:, :, j] += as_dense(terms @ gather) - mean @ gather
                else:
                    parts = (as_dense(terms) - mean) * slopes[:, :, j]
                    values[:, :, j] += parts @ indicator(owners, len(self.names))
        return values, size, data

    def coefficients(self, functions: Functions) -> Array:
        """Return the first function's slope in each feature; NaN if it has several terms."""
        slopes = np.zeros(len(self.names))
        for source, owners, own in zip(self.sources, self.owners, functions.slopes, strict=True):
            slopes[owners] = own[:, 0] * [column.slope for column in source.columns]
        return np.where(self._n_terms > 1, np.nan, slopes)
