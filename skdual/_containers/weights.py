"""The labelled, matrix-free weight matrix."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd
from scipy import sparse

from skdual._config import require_room
from skdual._containers.attribution import Attribution
from skdual._containers.axis import Axis, Origin
from skdual._containers.groups import Groups, resolve_groups
from skdual._containers.labels import as_index
from skdual._containers.record import Record
from skdual._containers.selection import Selector
from skdual._inputs import as_dense, as_matrix, column_labels, read_only, read_outcomes, row_labels
from skdual._parallel import thread_map
from skdual._typing import Array, Matrix
from skdual.operators import Terms
from skdual.operators._base import scale_rows

#: Scales whose target is +1 and -1, and on which nothing is centred.
SIGNED_SCALES = ("log_odds", "margin")
STREAMING = (
    "Select queries first (W[a:b]), or use W @ Z, ForecastDiagnostics, TopObservations "
    "or GroupWeights, which stream"
)


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class WeightMatrix(Record):
    """The weight of each training row in each prediction.

    ``prediction = W @ target + offset + error``. The matrix is immutable and holds
    factors, not entries. Get one from :meth:`DualExplainer.explain` or
    :meth:`from_array`. ``W[i]``, ``W[a:b]``, ``W[mask]`` and ``W.loc[labels]`` select
    queries. ``W @ Z`` multiplies by any vector or matrix over the training rows.

    Attributes
    ----------
    prediction, error : arrays over queries
        The model's own output, and what the identity leaves of it.
    target : array over training rows
    test_index, train_index : pandas.Index
    route : str
        The formula used, such as "ridge" or "random_forest".
    scale : str
        "response", "probability", "log_odds", "margin", "log" or "transformed".
    exact : bool
        Whether ``error`` is rounding alone.
    fold : array over queries
        Which model made each prediction; all 0 for one model.
    """

    prediction: Array
    error: Array
    target: Array
    test_index: pd.Index
    train_index: pd.Index
    route: str
    scale: str
    exact: bool
    fold: Array
    _terms: Terms
    #: The training rows of each fold; None for one model trained on all.
    _windows: tuple[Array, ...] | None = None
    _test_origin: Origin | None = None
    _train_origin: Origin | None = None
    #: The class explained, and the number of classes; None and 0 in regression.
    _positive_class: Any = None
    _n_classes: int = 0
    _n_jobs: int | None = None
    _verbose: bool = False

    @property
    def _has_probability(self) -> bool:
        """Whether the logistic function turns the prediction into a probability."""
        return self.scale == "log_odds" and self._n_classes == 2

    @classmethod
    def from_array(
        cls, weights: Any, target: Any, *, test_index: Any = None, train_index: Any = None
    ) -> "WeightMatrix":
        """Wrap weights computed elsewhere. The prediction is ``weights @ target``.

        Labels default to those of a DataFrame of weights, then to the target's.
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
        if train_index is None:
            train_index = labels if columns is None else columns
        test_index = row_labels(weights) if test_index is None else test_index
        test_origin = Origin(n_queries, labelled=False) if test_index is None else None
        train_origin = Origin(n_rows, labelled=False) if train_index is None else None
        if labels is not None:
            train_origin = Origin.of(target)
        return cls(
            prediction=terms.weights.dot(outcomes),
            error=np.zeros(n_queries),
            target=outcomes,
            test_index=as_index(test_index, n_queries, "test_index"),
            train_index=as_index(train_index, n_rows, "train_index"),
            route="external",
            scale="response",
            exact=True,
            fold=np.zeros(n_queries, dtype=int),
            _terms=terms,
            _test_origin=test_origin,
            _train_origin=train_origin,
        )

    @property
    def shape(self) -> tuple[int, int]:
        """The numbers of queries and of training rows."""
        return self._terms.weights.shape

    @property
    def offset(self) -> Array:
        """The part of each prediction that the model puts outside the outcomes."""
        view = self._terms.offset.view()
        view.flags.writeable = False
        return view

    @property
    def channels(self) -> dict[str, "WeightMatrix"]:
        """Parts that sum to W: ensemble members, or base, tree and linear steps.

        A channel's ``prediction`` is its share of the reconstruction; ``error`` stays
        with the whole.
        """
        if self._terms.channels is None:
            return {self.route: self}
        return {
            name: replace(
                self,
                prediction=terms.weights.dot(self.target) + terms.offset,
                error=np.zeros(len(self)),
                route=name,
                _terms=terms,
                _n_classes=0,  # a part of the log-odds has no probability
            )
            for name, terms in self._terms.channels().items()
        }

    @property
    def loc(self) -> "_ByLabel":
        """Select queries by label, as in pandas. A range of times works in any row order."""
        return _ByLabel(self)

    def window(self, i: int) -> Array:
        """Return the positions of the rows that query ``i``'s model was trained on."""
        fold = self.fold[i]
        return np.arange(self.shape[1]) if self._windows is None else self._windows[fold].copy()

    def with_index(self, test: Any = None, train: Any = None) -> "WeightMatrix":
        """Return the same weights with these labels for the queries or training rows."""
        W = self
        if test is not None:
            axis = self._test.relabel(test, "test")
            W = replace(W, test_index=axis.index, _test_origin=axis.origin)
        if train is not None:
            axis = self._train.relabel(train, "train")
            W = replace(W, train_index=axis.index, _train_origin=axis.origin)
        return W

    def attribute(self, groups: Any) -> Attribution:
        """Split each prediction among episodes that do not overlap.

        An episode's value is ``sum w (y - mean y)`` over its rows. The base value is
        ``mean y * leverage + offset``.
        """
        episodes = self._groups(groups).require_disjoint()
        require_room(24 * len(self) * len(episodes.names), "The attribution", "Use fewer groups")
        centre = self._centre[:, None]
        # Centring before the product keeps a large mean from swamping small values.
        common = centre[0, 0] if len(self) else 0.0
        columns = [scale_rows(episodes.members, self.target - common), episodes.members]
        values, weights = np.hsplit(self @ sparse.hstack(columns, format="csr"), 2)
        return Attribution(
            values=read_only(values - (centre - common) * weights),
            base_values=centre[:, 0] * weights.sum(axis=1) + self.offset,
            prediction=self.prediction,
            error=self.error,
            data=weights,
            feature_names=episodes.names.tolist(),
            index=self.test_index,
            fold=self.fold,
            scale=self.scale,
            positive_class=self._positive_class,
            _origin=self._test.origin,
        )

    def __len__(self) -> int:
        return self.shape[0]

    def __getitem__(self, key: Any) -> "WeightMatrix":
        if isinstance(key, pd.Series) and key.dtype.kind == "b":
            key = self._test.match_mask(key)
        if isinstance(key, tuple) and len(key) == 2 and key[1] is Ellipsis:
            key = key[0]
        if isinstance(key, tuple | str):
            raise TypeError(
                "W[...] selects queries by position. Use W.loc[...] for labels, and "
                "W.to_frame() for single entries."
            )
        rows = np.atleast_1d(np.arange(len(self))[key])
        chosen = replace(
            self,
            prediction=self.prediction[rows],
            error=self.error[rows],
            test_index=self.test_index[rows],
            fold=self.fold[rows],
            _terms=self._terms.take(rows),
            _test_origin=self._test.origin.take(rows),
        )
        vars(chosen)["_train"] = self._train  # so that its dates are read only once
        return chosen

    def __matmul__(self, Z: Any) -> Any:
        labelled = isinstance(Z, pd.Series | pd.DataFrame)
        matrix = as_matrix(self._train.match(Z, "Z") if labelled else Z)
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
        product = self._terms.weights.dot(matrix)
        if isinstance(Z, pd.Series):
            return pd.Series(product, self.test_index, name=Z.name)
        return pd.DataFrame(product, self.test_index, Z.columns) if labelled else product

    def __array__(self, dtype: Any = None, copy: bool | None = None) -> Array:
        if copy is False:
            raise ValueError("A WeightMatrix holds no array to share; use to_numpy().")
        return np.asarray(self.to_numpy(), dtype=dtype)

    def to_numpy(self) -> Array:
        """Return the entries as a new array."""
        n_queries, n_rows = self.shape
        what = f"A dense {n_queries:,} x {n_rows:,} matrix"
        require_room(8 * n_queries * n_rows, what, STREAMING)
        entries = np.empty(self.shape)
        for rows, block in self._blocks():
            entries[rows[0] : rows[-1] + 1] = as_dense(block)
        return entries

    def to_frame(self) -> pd.DataFrame:
        """Return the entries, labelled by query and by training row."""
        return pd.DataFrame(self.to_numpy(), self.test_index, self.train_index, copy=False)

    def to_sparse(self) -> Matrix:
        """Return the non-zero entries as a SciPy CSR array."""
        blocks, n_done, n_stored = [sparse.csr_array((0, self.shape[1]))], 0, 0
        for rows, block in self._blocks():
            blocks.append(sparse.csr_array(block))
            n_done, n_stored = n_done + len(rows), n_stored + blocks[-1].nnz
            require_room(12 * n_stored * len(self) / n_done, "The sparse matrix", STREAMING)
        matrix = sparse.vstack(blocks, format="csr")
        matrix.eliminate_zeros()
        return matrix

    def _blocks(self, order: Array | None = None) -> Iterator[tuple[Array, Matrix]]:
        """Yield query positions and their entries, a batch at a time."""
        operator = self._terms.weights
        batches = operator.batches(order)
        blocks = thread_map(lambda rows: operator.take(rows).entries(), batches, self._n_jobs)
        if self._verbose:
            from tqdm.auto import tqdm

            blocks = iter(tqdm(blocks, "Weights", len(batches), unit="block"))
        return zip(batches, blocks, strict=True)

    def _groups(self, groups: Any) -> Groups:
        return resolve_groups(groups, self._train)

    @cached_property
    def _test(self) -> Axis:
        return Axis(self.test_index, self._test_origin)

    @cached_property
    def _train(self) -> Axis:
        return Axis(self.train_index, self._train_origin)

    @cached_property
    def _window_sizes(self) -> Array:
        """The number of rows that each query's model was trained on."""
        if self._windows is None:
            return np.full(len(self), self.shape[1])
        return np.asarray(np.array([len(window) for window in self._windows])[self.fold])

    @cached_property
    def _centre(self) -> Array:
        """Each query's mean target over its window; zero on the signed scales."""
        if self.scale in SIGNED_SCALES:
            return np.zeros(len(self))
        windows = self._windows or (slice(None),)
        return np.asarray(np.array([self.target[w].mean() for w in windows])[self.fold])

    def _facts(self) -> dict[str, str]:
        facts = {
            "route": f"{self.route} ({'exact' if self.exact else 'inexact'})",
            "scale": self.scale,
            "queries": f"{len(self):,}, {self._test.timeline}",
            "training rows": f"{self.shape[1]:,}, {self._train.timeline}",
            "largest error": f"{largest(self.error):.1e}",
        }
        return facts if self._windows is None else facts | {"folds": str(len(self._windows))}


def largest(values: Array) -> float:
    """Return the largest absolute value, passing over missing predictions."""
    return float(np.nanmax(np.abs(values), initial=0))


@dataclass(frozen=True)
class _ByLabel:
    matrix: WeightMatrix

    def __getitem__(self, labels: Any) -> WeightMatrix:
        return self.matrix[Selector(self.matrix._test).loc(labels)]
