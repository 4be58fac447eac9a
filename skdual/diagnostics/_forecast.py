"""Each forecast as a portfolio of training rows."""

import warnings
from numbers import Real
from typing import Any

import numpy as np
import pandas as pd
from scipy import sparse

from skdual._containers import WeightMatrix, labelled_table
from skdual._typing import Array, Matrix
from skdual.diagnostics._base import Diagnostic, Reducer, by_value, padded, require_weights

METRICS = (
    "concentration",
    "short_position",
    "short_position_abs",
    "leverage",
    "gross_leverage",
    "turnover",
    "effective_n",
    "top_q",
    "top_k",
    "n_train",
)


class ForecastDiagnostics(Diagnostic):
    """How concentrated, short, levered and changeable each forecast is.

    The columns are ``concentration, short_position, short_position_abs, leverage,
    gross_leverage, turnover, effective_n, top_q, top_k, n_train``.

    Parameters
    ----------
    top_q : float
        The share of training rows whose absolute weights make up ``concentration``.
    by : index level or list of levels, optional
        Turnover compares each query with the one of the same ``by`` that comes before it in time.
        On a panel it defaults to the levels that are not the time.

    Notes
    -----
    For one forecast's weights w, ``leverage = sum(w)``, ``gross_leverage = sum(abs(w))``,
    ``short_position = sum(min(w, 0))`` and ``effective_n = sum(abs(w))^2 / sum(w^2)``.
    ``concentration`` is the share of ``gross_leverage`` in the ``top_k = ceil(top_q * n_train)``
    largest absolute weights. ``turnover = sum(abs(w - previous w))``.

    Examples
    --------
    >>> from skdual import WeightMatrix
    >>> W = WeightMatrix.from_array([[0.75, 0.5, -0.25], [0.5, 0.25, 0.25]], [1.0, 2.0, 6.0])
    >>> ForecastDiagnostics().transform(W)[["concentration", "short_position", "turnover"]]
       concentration  short_position  turnover
    0            0.5           -0.25       NaN
    1            0.5            0.00       1.0
    """

    def __init__(self, top_q: float = 0.05, by: Any = None) -> None:
        self.top_q = top_q
        self.by = by

    def reducer(self, W: WeightMatrix) -> Reducer:
        if not isinstance(self.top_q, Real) or not self.top_q > 0:
            raise ValueError(f"top_q must be a share above 0, such as 0.05; got {self.top_q!r}.")
        if self.top_q > 1:
            warnings.warn(
                f"top_q is a share, so {self.top_q} counts as 1. For 5%, pass 0.05.", stacklevel=3
            )
        return _Portfolio(W, min(float(self.top_q), 1.0), self.by)


def read_metrics(diagnostics: ForecastDiagnostics, W: WeightMatrix, names: list[str]) -> Any:
    """Return some columns of the table. Only turnover asks anything of the queries' labels."""
    if "turnover" not in names:
        diagnostics = ForecastDiagnostics(diagnostics.top_q)
        W = require_weights(W).with_index(test=range(len(W)))
    return diagnostics.transform(W)[names]


class _Portfolio(Reducer):
    def __init__(self, W: WeightMatrix, top_q: float, by: Any) -> None:
        self.W, self.top_q = W, top_q
        self.order, self.follows = W.internals.queries.timeline.sequences(by)
        # Rounding first keeps 0.07 * 100 at 7.
        counts = np.ceil(np.round(top_q * W.internals.window_sizes, 9))
        self.top_k = np.maximum(counts, 1).astype(int)
        self.net, self.gross, self.squares, self.top, self.turnover = np.zeros((5, len(W)))
        self.previous: Matrix = None

    def update(self, rows: Array, block: Matrix) -> None:
        if self.previous is not None:
            self.turnover[rows[0]] = abs(block[:1] - self.previous).sum()
        if len(rows) > 1:
            self.turnover[rows[1:]] = _magnitude(block[1:] - block[:-1]).sum(axis=1)
        self.previous = block[-1:]
        if sparse.issparse(block):
            sizes = padded(np.abs(block.data), np.diff(block.indptr), 0.0)
        else:
            sizes = np.abs(block)
        self.net[rows], self.gross[rows] = block.sum(axis=1), sizes.sum(axis=1)
        self.squares[rows] = np.einsum("ij,ij->i", sizes, sizes)
        for count, some, values in by_value(self.top_k[rows], rows, sizes):
            rest = max(sizes.shape[1] - count, 0)
            if rest:
                values.partition(rest, axis=1)
            self.top[some] = values[:, rest:].sum(axis=1)

    def table(self) -> pd.DataFrame:
        W = self.W
        gross = np.where(self.gross > 0, self.gross, np.nan)
        short = np.minimum(self.net - self.gross, 0) / 2
        values = (
            np.minimum(self.top / gross, 1),
            short,
            np.abs(short),
            self.net,
            self.gross,
            np.where(self.follows, self.turnover, np.nan),
            gross**2 / np.where(self.squares > 0, self.squares, np.nan),
            self.top_q,
            self.top_k,
            W.internals.window_sizes,
        )
        columns = dict(zip(METRICS, values, strict=True))
        return labelled_table("test", W.test_index, np.arange(len(W)), **columns)


def _magnitude(scratch: Matrix) -> Matrix:
    """Take absolute values in place. SciPy's ``abs`` would sort the indices first."""
    values = scratch.data if sparse.issparse(scratch) else scratch
    np.abs(values, out=values)
    return scratch
