"""The training rows that matter over all forecasts."""

import numpy as np
import pandas as pd
from scipy import sparse

from skdual._containers import WeightMatrix, labelled_table
from skdual._typing import Array, Matrix
from skdual.diagnostics._base import Diagnostic, Reducer


class HistoricalImportance(Diagnostic):
    """One row for each training row: ``mean_weight, mean_abs_weight, share``.

    The means run over all queries. ``share`` is the row's part of all absolute weight.

    Examples
    --------
    >>> from skdual import WeightMatrix
    >>> W = WeightMatrix.from_array([[0.75, 0.5, -0.25], [0.5, 0.25, 0.25]], [1.0, 2.0, 6.0])
    >>> HistoricalImportance().transform(W)[["train_row", "mean_weight", "share"]]
       train_row  mean_weight  share
    0          0        0.625    0.5
    1          1        0.375    0.3
    2          2        0.000    0.2
    """

    def reducer(self, W: WeightMatrix) -> Reducer:
        if not len(W):
            raise ValueError("W has no queries to average over. Check how they were selected.")
        return _ColumnMeans(W)


class _ColumnMeans(Reducer):
    def __init__(self, W: WeightMatrix) -> None:
        self.W = W
        self.net, self.gross = np.zeros((2, W.shape[1]))

    def update(self, rows: Array, block: Matrix) -> None:
        if sparse.issparse(block):
            self.net += np.bincount(block.indices, block.data, len(self.net))
            self.gross += np.bincount(block.indices, np.abs(block.data), len(self.net))
        elif len(block) == 1:  # a long row is not worth a copy
            self.net += block[0]
            self.gross += np.abs(block[0])
        else:
            self.net += block.sum(axis=0)
            self.gross += np.abs(block).sum(axis=0)

    def table(self) -> pd.DataFrame:
        W, share = self.W, self.gross / (self.gross.sum() or np.nan)
        means = {"mean_weight": self.net / len(W), "mean_abs_weight": self.gross / len(W)}
        return labelled_table("train", W.train_index, np.arange(W.shape[1]), **means, share=share)
