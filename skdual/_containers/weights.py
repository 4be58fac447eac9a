"""The labelled, matrix-free weight matrix."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pandas as pd
from scipy import sparse

from skdual._config import require_room
from skdual._containers.arithmetic import added, combined, cumulated, per_query, scaled, shifted
from skdual._containers.attribution import Attribution
from skdual._containers.axis import Axis
from skdual._containers.groups import resolve_groups
from skdual._containers.internals import Internals
from skdual._containers.labels import as_index
from skdual._containers.record import Record, Summarised
from skdual._containers.selection import Selector
from skdual._inputs import as_dense, as_matrix, column_labels, read_only, read_outcomes, row_labels
from skdual._typing import Array, Matrix
from skdual.operators import Terms
from skdual.operators._base import scale_rows

STREAMING = (
    "Select queries first (W[a:b]), or use W @ Z, ForecastDiagnostics, TopObservations "
    "or GroupWeights, which stream"
)


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class WeightMatrix(Record, Summarised):
    """The weight of each training row in each prediction.

    ``prediction = W @ target + offset + error``. The matrix is immutable and holds
    factors, not entries. Get one from :meth:`DualExplainer.explain` or
    :meth:`from_array`. ``W[i]``, ``W[a:b]``, ``W[mask]`` and ``W.loc[labels]`` select
    queries. ``W @ Z`` multiplies by any vector or matrix over the training rows.
    ``a * W``, ``W + c``, ``W1 + W2`` and ``L @ W`` give the weights of those predictions.

    Attributes
    ----------
    prediction, error : arrays over queries
        The model's own output, and what the identity leaves of it.
    target : array over training rows
    route : str
        The formula used, such as "ridge" or "random_forest".
    scale : str
        "response", "probability", "log_odds", "margin", "log", "link" or "transformed".
    exact : bool
        Whether ``error`` is rounding alone.

    Examples
    --------
    >>> W = WeightMatrix.from_array([[0.75, 0.5, -0.25], [0.5, 0.25, 0.25]], [1.0, 2.0, 6.0])
    >>> W.prediction
    array([0.25, 2.5 ])
    >>> W[0].to_numpy()
    array([[ 0.75,  0.5 , -0.25]])
    >>> W @ [1, 1, 0]  # the weight on the first two rows
    array([1.25, 0.75])
    """

    prediction: Array
    error: Array
    target: Array
    route: str
    scale: str
    exact: bool
    #: :meta private:
    internals: Internals

    @classmethod
    def from_array(
        cls,
        weights: Any,
        target: Any,
        *,
        offset: Any = None,
        test_index: Any = None,
        train_index: Any = None,
    ) -> "WeightMatrix":
        """Wrap weights computed elsewhere. The prediction is ``weights @ target + offset``.

        Labels default to those of a DataFrame of weights, then to the target's.

        Parameters
        ----------
        weights : array-like, DataFrame or sparse matrix
            Queries by training rows.
        target : array-like
            One outcome for each training row.
        offset : float or array-like, optional
            The part of each prediction outside the outcomes.
        test_index : array-like, optional
            The labels of the queries.
        train_index : array-like, optional
            The labels of the training rows.

        Returns
        -------
        WeightMatrix
            A copy of the weights, with the route "external".
        """
        matrix = as_matrix(weights)
        if not np.isfinite(matrix.data if sparse.issparse(matrix) else matrix).all():
            raise ValueError("The weights contain NaN or infinity. Absent rows weigh 0.")
        terms = Terms.of(matrix)
        n_queries, n_rows = terms.weights.shape
        if np.shape(target) not in ((n_rows,), (n_rows, 1)) or not n_rows:
            raise ValueError(
                f"The weights have {n_rows} columns but target has shape "
                f"{np.shape(target)}. Pass one outcome for each training row."
            )
        columns, labels = column_labels(weights), row_labels(target)
        if isinstance(columns, pd.RangeIndex):  # unnamed columns
            columns = None
        if columns is not None and not isinstance(labels, pd.RangeIndex | None):
            target = Axis(columns).match(target, "target")
        outcomes = read_outcomes(target, n_rows).astype(float)
        queries, history = Axis.of(weights), Axis.of(outcomes if labels is None else target)
        if test_index is not None:
            queries = Axis(as_index(test_index, n_queries, "test_index"))
        if (train_index := columns if train_index is None else train_index) is not None:
            origin = None if labels is None else history.origin
            history = Axis(as_index(train_index, n_rows, "train_index"), origin)
        W = cls(
            prediction=terms.weights.dot(outcomes),
            error=np.zeros(n_queries),
            target=outcomes,
            route="external",
            scale="response",
            exact=True,
            internals=Internals(
                terms=terms,
                queries=queries,
                history=history,
                fold=np.zeros(n_queries, dtype=int),
                target_to_centre=outcomes,
            ),
        )
        if offset is None:
            return W
        W = shifted(W, per_query(W, offset, "offset"))
        return replace(W, internals=replace(W.internals, is_derived=False))  # a model's own offset

    @property
    def test_index(self) -> pd.Index:
        """The labels of the queries."""
        return self.internals.queries.index

    @property
    def train_index(self) -> pd.Index:
        """The labels of the training rows."""
        return self.internals.history.index

    @property
    def fold(self) -> Array:
        """Which model made each prediction; all 0 for one model."""
        return self.internals.fold

    @property
    def shape(self) -> tuple[int, int]:
        """The numbers of queries and of training rows."""
        return self.internals.terms.weights.shape

    @property
    def offset(self) -> Array:
        """The part of each prediction that the model puts outside the outcomes."""
        view = self.internals.terms.offset.view()
        view.flags.writeable = False
        return view

    @property
    def channels(self) -> dict[str, "WeightMatrix"]:
        """Parts that sum to W: ensemble members, or base, tree and linear steps.

        A channel's ``prediction`` is its share of the reconstruction; ``error`` stays
        with the whole.
        """
        if self.internals.terms.channels is None:
            return {self.route: self}
        return {
            name: replace(
                self,
                prediction=terms.weights.dot(self.target) + terms.offset,
                error=np.zeros(len(self)),
                route=name,
                # A part of the log-odds has no probability.
                internals=replace(self.internals, terms=terms, has_probability=False),
            )
            for name, terms in self.internals.terms.channels().items()
        }

    @property
    def loc(self) -> "_ByLabel":
        """Select queries by label, as in pandas. A range of times works in any row order."""
        return _ByLabel(self)

    def window(self, i: int) -> Array:
        """Return the positions of the rows that query ``i``'s model was trained on.

        Parameters
        ----------
        i : int
            The position of a query.

        Returns
        -------
        ndarray of int
            Positions among the training rows.
        """
        fold, windows = self.fold[i], self.internals.windows
        return np.arange(self.shape[1]) if windows is None else windows[fold].astype(int)

    def with_index(self, test: Any = None, train: Any = None) -> "WeightMatrix":
        """Return the same weights with these labels for the queries or training rows.

        Parameters
        ----------
        test : array-like, optional
            One label for each query, in order.
        train : array-like, optional
            One label for each training row, in order.

        Returns
        -------
        WeightMatrix
            The relabelled weights. This matrix is unchanged.
        """
        queries, history = self.internals.queries, self.internals.history
        queries = queries if test is None else queries.relabel(test, "test")
        history = history if train is None else history.relabel(train, "train")
        return replace(self, internals=replace(self.internals, queries=queries, history=history))

    def attribute(self, groups: Any) -> Attribution:
        """Split each prediction among episodes that do not overlap.

        Parameters
        ----------
        groups : dict, Series, index level or pandas.Grouper
            The episodes, as :class:`~skdual.diagnostics.GroupWeights` takes them.

        Returns
        -------
        Attribution
            Queries by episodes.

        Notes
        -----
        An episode's value is ``sum w (y - mean y)`` over its rows. The base value is
        ``mean y * leverage + offset``. On the margin scale, 0 stands for ``mean y``.
        """
        episodes = resolve_groups(groups, self.internals.history).require_disjoint()
        require_room(24 * len(self) * len(episodes.names), "The attribution", "Use fewer groups")
        centre = self.internals.centre[:, None]
        # Centring before the product keeps a large mean from swamping small values.
        common = centre[0, 0] if len(self) else 0.0
        row_centre = self.internals.row_centre
        columns = [
            scale_rows(episodes.members, self.target - row_centre - common),
            episodes.members,
        ]
        values, weights = np.hsplit(self @ sparse.hstack(columns, format="csr"), 2)
        base = self @ row_centre if row_centre.any() else centre[:, 0] * weights.sum(axis=1)
        return Attribution(
            values=read_only(values - (centre - common) * weights),
            base_values=base + self.offset,
            prediction=self.prediction,
            error=self.error,
            data=weights,
            feature_names=episodes.names.tolist(),
            index=self.test_index,
            fold=self.fold,
            scale=self.scale,
            positive_class=self.internals.positive_class,
            origin=self.internals.queries.origin,
        )

    def __len__(self) -> int:
        return self.shape[0]

    def __getitem__(self, key: Any) -> "WeightMatrix":
        if isinstance(key, pd.Series) and key.dtype.kind == "b":
            key = self.internals.queries.match_mask(key)
        if isinstance(key, tuple) and len(key) == 2 and key[1] is Ellipsis:
            key = key[0]
        if isinstance(key, tuple | str):
            raise TypeError(
                "W[...] selects queries by position. Use W.loc[...] for labels, and "
                "W.to_frame() for single entries."
            )
        rows = np.atleast_1d(np.arange(len(self))[key])
        internals, error = self.internals.take(rows), self.error[rows]
        return replace(self, prediction=self.prediction[rows], error=error, internals=internals)

    def __matmul__(self, Z: Any) -> Any:
        labelled = isinstance(Z, pd.Series | pd.DataFrame)
        matrix = as_matrix(self.internals.history.match(Z, "Z") if labelled else Z)
        if matrix.ndim not in (1, 2) or matrix.shape[0] != self.shape[1]:
            raise ValueError(
                f"Z has shape {matrix.shape}, but W has {self.shape[1]} training rows. "
                "Pass one row of Z for each."
            )
        if not np.isfinite(matrix.data if sparse.issparse(matrix) else matrix).all():
            raise ValueError("Z contains NaN or infinity. Fill those entries first.")
        require_room(8 * len(self) * np.prod(matrix.shape[1:]), "W @ Z", "Use fewer columns of Z")
        if sparse.issparse(matrix) and matrix.ndim == 1:
            matrix = matrix.toarray()
        product = self.internals.terms.weights.dot(matrix)
        if isinstance(Z, pd.Series):
            return pd.Series(product, self.test_index, name=Z.name)
        return pd.DataFrame(product, self.test_index, Z.columns) if labelled else product

    def __mul__(self, factor: Any) -> "WeightMatrix":
        if isinstance(factor, WeightMatrix):
            raise TypeError("A product of two predictions is not a weighted sum of outcomes.")
        return scaled(self, per_query(self, factor, "The factor"))

    def __truediv__(self, divisor: Any) -> "WeightMatrix":
        if isinstance(divisor, WeightMatrix):
            raise TypeError("A ratio of two predictions is not a weighted sum of outcomes.")
        numbers = per_query(self, divisor, "The divisor")
        if not numbers.all():
            raise ZeroDivisionError("The divisor is zero for some queries.")
        return scaled(self, 1 / numbers)

    def __neg__(self) -> "WeightMatrix":
        return self * -1

    def __add__(self, other: Any) -> "WeightMatrix":
        if isinstance(other, WeightMatrix):
            return added(self, other)
        return shifted(self, per_query(self, other, "The amount"))

    def __sub__(self, other: Any) -> "WeightMatrix":
        if isinstance(other, WeightMatrix):
            return added(self, -other)
        return shifted(self, -per_query(self, other, "The amount"))

    def __rsub__(self, other: Any) -> "WeightMatrix":
        return (-self).__add__(other)

    def __rmatmul__(self, L: Any) -> "WeightMatrix":
        return self.combine(L)

    __rmul__, __radd__ = __mul__, __add__
    # So that arrays and Series on the left leave the operation to this class.
    __array_priority__ = __pandas_priority__ = 5000

    def combine(self, L: Any) -> "WeightMatrix":
        """Return linear combinations of the queries, such as a year's mean of its months.

        For an array this is ``L @ W``. A Series, a frame or a sparse matrix needs the method, since
        pandas and SciPy take ``@`` for themselves.

        Parameters
        ----------
        L : array-like, sparse matrix, Series or DataFrame
            A row for each combination, and a column for each query. A frame's columns are matched
            to the queries by label, and its index labels the result.

        Returns
        -------
        WeightMatrix
            The combinations by training rows.

        Examples
        --------
        >>> W = WeightMatrix.from_array([[0.75, 0.5, -0.25], [0.5, 0.25, 0.25]], [1.0, 2.0, 6.0])
        >>> W.combine([[0.5, 0.5]]).to_numpy()
        array([[0.625, 0.375, 0.   ]])
        """
        return combined(self, L)

    def cumsum(self) -> "WeightMatrix":
        """Return each query plus all earlier ones, such as growth rates cumulated into a level.

        Dated queries are summed in time order, and a panel's for each entity. Others go in order.

        Returns
        -------
        WeightMatrix
            The running sums, under the same labels.

        Examples
        --------
        >>> W = WeightMatrix.from_array([[0.75, 0.5, -0.25], [0.5, 0.25, 0.25]], [1.0, 2.0, 6.0])
        >>> (W.cumsum() + 100).prediction
        array([100.25, 102.75])
        """
        return cumulated(self)

    def __array__(self, dtype: Any = None, copy: bool | None = None) -> Array:
        if copy is False:
            raise ValueError("A WeightMatrix holds no array to share; use to_numpy().")
        return np.asarray(self.to_numpy(), dtype=dtype)

    def to_numpy(self) -> Array:
        """Return the entries as a new array.

        Returns
        -------
        ndarray
            Queries by training rows.
        """
        n_queries, n_rows = self.shape
        what = f"A dense {n_queries:,} x {n_rows:,} matrix"
        require_room(8 * n_queries * n_rows, what, STREAMING)
        entries = np.empty(self.shape)

        def fill(rows: Array, block: Matrix) -> None:
            entries[rows[0] : rows[-1] + 1] = as_dense(block)

        list(self.internals.blocks(then=fill))
        return entries

    def to_frame(self) -> pd.DataFrame:
        """Return the entries, labelled by query and by training row.

        Returns
        -------
        DataFrame
            Queries by training rows.
        """
        return pd.DataFrame(self.to_numpy(), self.test_index, self.train_index, copy=False)

    def to_sparse(self) -> Matrix:
        """Return the non-zero entries as a SciPy CSR array.

        Returns
        -------
        scipy.sparse.csr_array
            Queries by training rows.
        """
        blocks, n_done, n_stored = [sparse.csr_array((0, self.shape[1]))], 0, 0
        for rows, block in self.internals.blocks(then=lambda _, block: sparse.csr_array(block)):
            blocks.append(block)
            n_done, n_stored = n_done + len(rows), n_stored + blocks[-1].nnz
            require_room(12 * n_stored * len(self) / n_done, "The sparse matrix", STREAMING)
        matrix = sparse.vstack(blocks, format="csr")
        matrix.eliminate_zeros()
        return matrix

    def _facts(self) -> dict[str, str]:
        facts = {
            "route": f"{self.route} ({'exact' if self.exact else 'inexact'})",
            "scale": self.scale,
            "queries": f"{len(self):,}, {self.internals.queries.timeline}",
            "training rows": f"{self.shape[1]:,}, {self.internals.history.timeline}",
            "largest error": f"{largest(self.error):.1e}",
        }
        windows = self.internals.windows
        return facts if windows is None else facts | {"folds": str(len(windows))}


def largest(values: Array) -> float:
    """Return the largest absolute value, passing over missing predictions."""
    return float(np.nanmax(np.abs(values), initial=0))


@dataclass(frozen=True)
class _ByLabel:
    matrix: WeightMatrix

    def __getitem__(self, labels: Any) -> WeightMatrix:
        return self.matrix[Selector(self.matrix.internals.queries).loc(labels)]
