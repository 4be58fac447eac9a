"""Tables with one row for each pair of a query and a training row."""

from collections.abc import Callable
from typing import Any

import numpy as np
import pandas as pd
from scipy.special import expit

from skdual._containers import WeightMatrix, label_columns
from skdual._inputs import as_dense
from skdual._typing import Array, Matrix
from skdual.diagnostics._base import Diagnostic, Reducer, measured_outcomes, require_table_room


class _Pairs(Reducer):
    """Collects all entries. ``build`` returns the training rows' order and the columns."""

    def __init__(
        self,
        W: WeightMatrix,
        n_columns: int,
        build: Callable[[Array], tuple[Array, dict[str, Any]]],
    ) -> None:
        require_table_room(W, len(W) * W.shape[1], n_columns)
        self.W, self.build = W, build
        self.entries = np.empty(W.shape)

    def update(self, rows: Array, block: Matrix) -> None:
        self.entries[rows] = as_dense(block)

    def table(self) -> pd.DataFrame:
        W = self.W
        train_rows, columns = self.build(self.entries)
        labels = label_columns("test", W.test_index, np.repeat(np.arange(len(W)), len(train_rows)))
        labels |= label_columns("train", W.train_index, np.tile(train_rows, len(W)))
        flat = {name: v.ravel() if isinstance(v, np.ndarray) else v for name, v in columns.items()}
        return pd.DataFrame(labels | flat, copy=False)


class ObservationWeights(Diagnostic):
    """Every weight: ``weight, abs_weight, channel``, the last being the route.

    Parameters
    ----------
    normalize : bool
        Divide each query's weights by their sum. They are NaN where that is zero.

    Examples
    --------
    >>> from skdual import WeightMatrix
    >>> W = WeightMatrix.from_array([[0.75, 0.5, -0.25], [0.5, 0.25, 0.25]], [1.0, 2.0, 6.0])
    >>> ObservationWeights().transform(W[0])[["train_row", "weight", "abs_weight"]]
       train_row  weight  abs_weight
    0          0    0.75        0.75
    1          1    0.50        0.50
    2          2   -0.25        0.25
    """

    def __init__(self, normalize: bool = False) -> None:
        self.normalize = normalize

    def reducer(self, W: WeightMatrix) -> Reducer:
        def build(weights: Array) -> tuple[Array, dict[str, Any]]:
            if self.normalize:
                sums, gross = weights.sum(axis=1), np.abs(weights).sum(axis=1)
                weights /= np.where(np.abs(sums) > 1e-12 * gross, sums, np.nan)[:, None]
            channel = pd.Index([W.route]).repeat(weights.size)
            columns = {"weight": weights, "abs_weight": np.abs(weights), "channel": channel}
            return np.arange(W.shape[1]), columns

        return _Pairs(W, 3, build)


class ObservationContributions(Diagnostic):
    """Every weight times its outcome.

    The columns are ``weight, train_y, centered_train_y, contribution, prediction,
    error, channel``.

    Parameters
    ----------
    center : bool
        Measure outcomes from their mean over the query's training window. Otherwise
        ``centered_train_y`` is ``train_y``.
    include_base : bool
        Add a row for each query, with ``train_row`` -1, that holds the offset and, if centred,
        ``mean y * leverage``. Contributions then sum to ``prediction - error``.

    Notes
    -----
    ``contribution = weight * centered_train_y``.

    Examples
    --------
    >>> from skdual import WeightMatrix
    >>> W = WeightMatrix.from_array([[0.75, 0.5, -0.25], [0.5, 0.25, 0.25]], [1.0, 2.0, 6.0])
    >>> ObservationContributions().transform(W[0])[["weight", "train_y", "contribution"]]
       weight  train_y  contribution
    0    0.75      1.0          0.75
    1    0.50      2.0          1.00
    2   -0.25      6.0         -1.50
    """

    def __init__(self, center: bool = False, include_base: bool = False) -> None:
        self.center = center
        self.include_base = include_base

    def reducer(self, W: WeightMatrix) -> Reducer:
        def build(weights: Array) -> tuple[Array, dict[str, Any]]:
            outcomes, centre = measured_outcomes(W, self.center)
            row_centre, centred = W.target - outcomes, outcomes - centre[:, None]
            columns = {
                "weight": weights,
                "train_y": np.tile(W.target, (len(W), 1)),
                "centered_train_y": centred,
                "contribution": weights * centred,
            }
            if self.include_base:
                leverage = weights.sum(axis=1)
                base = (
                    leverage,
                    centre,
                    0 * centre,
                    centre * leverage + weights @ row_centre + W.offset,
                )
                columns = {
                    name: np.column_stack([first, rest])
                    for (name, rest), first in zip(columns.items(), base, strict=True)
                }
            rows = np.arange(-bool(self.include_base), W.shape[1])
            return rows, columns | {
                "prediction": np.repeat(W.prediction, len(rows)),
                "error": np.repeat(W.error, len(rows)),
                "channel": pd.Index(["episode", "base"]).take(np.tile((rows < 0) * 1, len(W))),
            }

        return _Pairs(W, 7, build)


class CumulativeContributions(Diagnostic):
    """Each forecast as a path through history: ``cumulative, error``.

    The log-odds of two classes also get ``probability``.

    Notes
    -----
    The path starts from ``mean y * leverage + offset``, adds ``w (y - mean y)`` in time order, and
    ends at ``prediction - error``. On the margin scale, 0 stands for ``mean y``.

    Examples
    --------
    >>> from skdual import WeightMatrix
    >>> W = WeightMatrix.from_array([[0.75, 0.5, -0.25], [0.5, 0.25, 0.25]], [1.0, 2.0, 6.0])
    >>> CumulativeContributions().transform(W[0])["cumulative"].tolist()
    [1.5, 1.0, 0.25]
    """

    def reducer(self, W: WeightMatrix) -> Reducer:
        order = W.internals.history.timeline.order

        def build(weights: Array) -> tuple[Array, dict[str, Any]]:
            start, steps = path_steps(W, weights)
            path = start[:, None] + np.cumsum(steps[:, order], axis=1)
            columns = {"cumulative": path, "error": np.repeat(W.error, len(order))}
            if W.internals.has_probability:
                columns["probability"] = expit(path)
            return order, columns

        return _Pairs(W, 3, build)


def path_steps(W: WeightMatrix, weights: Array, rows: Any = slice(None)) -> tuple[Array, Array]:
    """Return where these queries' paths start, and what each training row adds to them."""
    centre, row_centre = W.internals.centre[rows], W.internals.row_centre
    start = centre * weights.sum(axis=1) + weights @ row_centre + W.offset[rows]
    return start, weights * (W.target - row_centre - centre[:, None])
