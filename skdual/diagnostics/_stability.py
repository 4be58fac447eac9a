"""How much an ensemble's top analogies owe to chance."""

import numpy as np
import pandas as pd

from skdual._containers import WeightMatrix
from skdual._inputs import as_dense, require_count
from skdual._transformer import TableTransformer
from skdual.diagnostics._base import in_parts, require_weights, tabulate
from skdual.diagnostics._top import Leaders


class AnalogyStability(TableTransformer):
    """Say whether the top analogies of an averaging ensemble would survive a new seed.

    The columns are ``rank, weight, standard_error, overlap``. ``standard_error`` is the
    Monte Carlo error of the weight, across members. ``overlap``, the same in all of a
    query's rows, is the share of the top ``n`` on which the first and the second half
    of the members agree.

    Parameters
    ----------
    n : int
        The number of top training rows, by absolute weight.

    Examples
    --------
    >>> from sklearn.datasets import load_diabetes
    >>> from sklearn.ensemble import RandomForestRegressor
    >>> from skdual import DualExplainer
    >>> X, y = load_diabetes(return_X_y=True)
    >>> W = DualExplainer(RandomForestRegressor(50)).fit(X[1:], y[1:]).explain(X[:1])
    >>> table = AnalogyStability(n=3).transform(W)
    >>> table.columns[-4:].tolist(), len(table)
    (['rank', 'weight', 'standard_error', 'overlap'], 3)
    """

    def __init__(self, n: int = 10) -> None:
        self.n = n

    def transform(self, W: WeightMatrix) -> pd.DataFrame:
        """Return the table of these weights.

        Parameters
        ----------
        W : WeightMatrix
            The weights, as from ``DualExplainer.explain``.

        Returns
        -------
        DataFrame
            The table, with the columns that the class lists.
        """
        n = require_count("n", self.n)
        split = require_weights(W).internals.terms.members
        members = [terms.weights for terms in split().values()] if split else []
        if len(members) < 2:
            raise ValueError(
                f"The {W.route} route is not an average of members that differ only by "
                "chance. Use a forest, bagging, LGB+, or a vote among reseeded copies, of the "
                "same size in every fold."
            )
        whole, middle = Leaders(W, n), len(members) // 2
        halves = {Leaders(W, n): members[:middle], Leaders(W, n): members[middle:]}
        tabulate(W, [whole])
        count, deviations = len(members), np.zeros(whole.weights.shape)
        for rows in W.internals.terms.weights.batches():
            top = (np.arange(len(rows))[:, None], np.maximum(whole.columns[rows], 0))
            for leaders, half in halves.items():
                total = None
                for member in half:
                    block = member.take(rows).entries()
                    # A member's terms already carry its 1 / count.
                    deviations[rows] += (count * as_dense(block[top]) - whole.weights[rows]) ** 2
                    total = block if total is None else total + block
                for some, part in in_parts(rows, total):
                    leaders.update(some, part)
        first, second = (np.where(half.weights != 0, half.columns, -1) for half in halves)
        both = np.sort(np.hstack([first, second]), axis=1)
        shared = ((np.diff(both, axis=1) == 0) & (both[:, 1:] >= 0)).sum(axis=1)
        sizes = np.maximum((first >= 0).sum(axis=1), (second >= 0).sum(axis=1))
        columns = whole.identify()
        columns["standard_error"] = np.sqrt(deviations / (count * (count - 1)))[whole.columns >= 0]
        columns["overlap"] = (shared / np.where(sizes, sizes, np.nan))[columns["test_row"]]
        return pd.DataFrame(columns)
