"""Decision trees and forests."""

from collections.abc import Sequence
from functools import partial
from typing import Any

import numpy as np
from scipy import sparse
from sklearn import __version__ as sklearn_version
from sklearn import ensemble, tree
from sklearn.base import is_classifier

from skdual._errors import Cause, refuse_setting
from skdual._inputs import as_matrix, spaced_rows
from skdual._parallel import thread_map
from skdual._shapley.form import Form
from skdual._shapley.nodes import Nodes, Routed
from skdual._shapley.trees import Trees
from skdual._sklearn.private import (
    ensemble_row_count,
    tree_categories,
    tree_encoder,
    weights_steer_draws,
)
from skdual._sklearn.stock import is_stock
from skdual._tolerances import FLOAT64_SUM_EPS, SAME_NUMBER, STORED_TOTALS
from skdual._typing import Array, Matrix, Rows
from skdual.adapters import Route, TrainingData, register_adapter
from skdual.adapters._averaging.clipping import with_clipping
from skdual.adapters._checks import (
    drawn_rows,
    moved_by_rounding,
    require_close,
    require_related,
    require_row_count,
)
from skdual.adapters._quantiles import Ranked, stored_median
from skdual.adapters._route import N_PROBE_ROWS, Sample
from skdual.exceptions import ReconstructionError
from skdual.operators import Factored, MatrixMap, Terms
from skdual.operators._base import indicator
from skdual.operators._factored import Chained

_ROWS_PER_TASK = 2**16  # small trees are handled together, large ones one by one
#: Queries that reach so few leaves keep only those, and not the whole forest.
_NODES_PER_LEAF_IN_USE = 4


@register_adapter(
    tree.DecisionTreeClassifier,
    tree.DecisionTreeRegressor,
    tree.ExtraTreeClassifier,
    tree.ExtraTreeRegressor,
    route="tree",
)
def decision_tree(model: Any, data: TrainingData) -> Route:
    """Each row's share of the sample weight in the query's leaf, or of its median."""
    return _Forest(model, [model], data).route("tree")


@register_adapter(
    ensemble.RandomForestClassifier, ensemble.RandomForestRegressor, route="random_forest"
)
def random_forest(model: Any, data: TrainingData) -> Route:
    """The mean over trees of each row's share of the draws in the query's leaf, or its median."""
    return _Forest(model, model.estimators_, data).route("random_forest")


@register_adapter(ensemble.ExtraTreesClassifier, ensemble.ExtraTreesRegressor, route="extra_trees")
def extra_trees(model: Any, data: TrainingData) -> Route:
    """As the random forest."""
    return _Forest(model, model.estimators_, data).route("extra_trees")


@register_adapter("imblearn.BalancedRandomForestClassifier", route="random_forest")
def balanced_forest(model: Any, data: TrainingData) -> Route:
    """As the random forest, each tree on the rows that its sampler drew."""
    draws = [drawn_rows(sampler, data.class_codes(model.classes_)) for sampler in model.samplers_]
    if model.bootstrap:
        if data.sample_weight is not None or model.class_weight is not None:
            why = "they then steer a second draw, which is not kept"
            raise refuse_setting(model, "bootstrap=True and weights", why, "Use bootstrap=False")
        for k, member in enumerate(model.estimators_):
            size = round(member.tree_.weighted_n_node_samples[0])
            draws[k] = draws[k][
                np.random.RandomState(member.random_state).randint(0, len(draws[k]), size)
            ]
    return _Forest(model, model.estimators_, data, draws).route("random_forest")


def tree_input(X: Rows) -> Matrix:
    """Convert rows once to the form that ``Tree.apply`` takes unchecked."""
    matrix = as_matrix(X, np.float32)
    if not sparse.issparse(matrix):
        return np.ascontiguousarray(matrix)
    matrix = sparse.csr_matrix(matrix)
    matrix.indices = matrix.indices.astype(np.int32)
    matrix.indptr = matrix.indptr.astype(np.int32)
    return matrix


def tree_nodes(tree: Any) -> Nodes:
    """Describe the splits of a scikit-learn ``Tree``."""
    return Nodes(
        tree.children_left,
        tree.children_right,
        tree.feature,
        tree.threshold,
        tree.missing_go_to_left,
        tree.weighted_n_node_samples,
        categories=tree_categories(tree),
    )


class _Forest:
    """The trees' nodes, numbered in one sequence, and each leaf's shares of the rows."""

    def __init__(
        self,
        model: Any,
        members: Sequence[Any],
        data: TrainingData,
        draws: list[Array] | None = None,
    ) -> None:
        self.model, self.data, self.is_stock = model, data, is_stock(model, *members)
        self.trees = [member.tree_ for member in members]
        self.starts = np.cumsum([0, *(tree.node_count for tree in self.trees)])
        self.encode = tree_encoder(model)
        self.X = tree_input(self.encode(data.X))
        self.classifies = is_classifier(model)
        if self.classifies:
            self.codes = data.class_codes(model.classes_)
            self.position = data.class_position(model.classes_)
            self.target = data.class_target(model.classes_, signed=False)
        else:
            self.target = data.outcomes
        self.rounding = FLOAT64_SUM_EPS * (4 + np.sqrt(len(data.y))) * np.abs(self.target).max()
        self.warm = getattr(model, "warm_start", False)
        self.steered, self.own_draws = draws is None and weights_steer_draws(model), draws
        if draws is None and getattr(model, "bootstrap", False):
            require_row_count(ensemble_row_count(model), len(data.y))  # more would never be drawn
            draws = model.estimators_samples_
        self.bagged = draws is not None
        self.signs = (
            np.zeros(self.X.shape[1], dtype=int)
            if model.monotonic_cst is None
            else np.asarray(model.monotonic_cst)
        )
        if self.classifies and not self.position:  # constraints are on the second class
            self.signs = -self.signs
        if self.signs.any() and model.criterion == "absolute_error":
            why = "its bounds are then medians of whole branches"
            raise refuse_setting(model, "monotonic_cst and absolute_error", why, "Drop one")
        # Rows that are alike take the same branches, which processors route faster.
        self.order = np.argsort(self.trees[0].apply(self.X), kind="stable")
        tasks = self._tasks(len(data.y))
        self.remedy: str | None = None  # set if the fit cannot be followed
        try:
            shares = list(thread_map(partial(self._shares, draws), tasks, data.n_jobs))
        except ReconstructionError:
            if (cause := self._likely_cause(draws)) is None:
                raise
            data.allow_failed_replay(*cause)
            self.remedy = cause[1]
            shares = list(thread_map(partial(self._shares, draws), tasks, data.n_jobs))
        self.map = MatrixMap(sparse.vstack([each for each, _ in shares], format="csr"))
        #: From each leaf to the nodes that it is a mean of, under a monotone constraint.
        self.sources = (
            sparse.block_diag([each for _, each in shares], "csr") if self.signs.any() else None
        )

    def _tasks(self, n_rows: int) -> list[range]:
        step, n_trees = max(_ROWS_PER_TASK // n_rows, 1), len(self.trees)
        return [range(k, min(k + step, n_trees)) for k in range(0, n_trees, step)]

    def _row_weights(self, k: int, draws: list[Array] | None) -> Array:
        """Return the weight of each row in tree k."""
        weights = self.data.weights
        if draws is not None:
            counts = np.bincount(draws[k], minlength=len(weights))
            weights = counts if self.steered else counts * weights
        if self.classifies and self.model.class_weight is not None:
            # However the class weights were chosen, the root holds each class's total.
            root = self.trees[k]
            stored = root.value[0, 0] * root.weighted_n_node_samples[0]
            given = np.bincount(self.codes, weights, len(stored))
            weights = weights * (stored / np.where(given, given, 1))[self.codes]
        return weights

    def _node_values(self, k: int) -> Array:
        values = self.trees[k].value
        if self.classifies:
            return np.asarray(values[:, 0, self.position])
        return np.asarray(self.data.pick(values[:, :, 0].T))

    def _shares(self, draws: list[Array] | None, task: range) -> tuple[Matrix, Matrix]:
        """Return some trees' nodes-by-rows shares and any sources, checked against their leaves."""
        first, per_tree = self.starts[task.start], []
        for k in task:
            weights = self._row_weights(k, draws)
            rows = self.order[weights.take(self.order) > 0]
            if draws is not None and self.X.shape[1] <= 64:  # else copying costs more
                nodes = self.trees[k].apply(_take(self.X, rows))
            else:
                nodes = self.trees[k].apply(self.X)[rows]
            per_tree.append((nodes + (self.starts[k] - first), rows, weights[rows]))
        nodes, rows, weights = map(np.concatenate, zip(*per_tree, strict=True))
        totals = np.bincount(nodes, weights, self.starts[task.stop] - first)
        trees = self.trees[task.start : task.stop]
        is_leaf = np.concatenate([tree.children_left for tree in trees]) < 0
        stored = np.concatenate([tree.weighted_n_node_samples for tree in trees])
        slack = STORED_TOTALS * stored + FLOAT64_SUM_EPS * stored.max()
        other = np.abs(totals - stored * is_leaf) > slack
        if other.any() and self.remedy is None:
            raise ReconstructionError("its leaves hold other counts of rows than these data give")
        if (other & (totals == 0)).any() and draws is not None:
            return self._shares(None, task)  # the draws are not this tree's, so take all rows
        values = np.concatenate([self._node_values(k) for k in task]) * is_leaf
        if self.model.criterion == "absolute_error":
            ranked = Ranked(nodes, self.target[rows], weights)
            gains = ranked.gains(*stored_median(ranked, values[ranked.leaves], SAME_NUMBER))
            nodes, rows, weights = (each[gains > 0] for each in (nodes, rows, gains))
        else:
            weights = weights / totals[nodes]
        by_node = indicator(nodes, len(totals), weights).T.tocsr()
        columns = rows.astype(by_node.indices.dtype).take(by_node.indices)
        shape = (len(totals), len(self.target))
        shares = sparse.csr_array((by_node.data, columns, by_node.indptr), shape)
        rebuilt, sources = shares @ self.target, None
        if self.signs.any():
            shares, sources = with_clipping(trees, self.signs, shares, totals, self.target)
            rebuilt = sources @ (shares @ self.target)
        if self.remedy is None:
            weighted = self.data.sample_weight is not None
            tolerance = self.rounding + STORED_TOTALS * self.target.std() * weighted
            require_close(values, rebuilt, tolerance, "leaf values")
        return shares, sources

    def _likely_cause(self, draws: list[Array] | None) -> Cause | None:
        """Return what explains a failed check, if wrong data need not."""
        if self.warm and self._follows(len(self.trees) - 1, draws) and not self._follows(0, draws):
            return Cause(
                "Its earlier trees were grown on other rows or settings than its later ones, as "
                "warm_start allows",
                "Refit it in one call.",
            )
        has_nan = not sparse.issparse(self.X) and np.isnan(self.X).any()
        old_routing = has_nan and sklearn_version.startswith(("1.6.", "1.7."))
        if not (old_routing or self.data.rounding):
            return None
        moved, fitted = 0.0, np.zeros(len(self.target))
        for k, member in enumerate(self.trees):
            nodes, weights = member.apply(self.X), self._row_weights(k, draws)
            stored = member.weighted_n_node_samples * (member.children_left < 0)
            if not np.isclose(weights.sum(), stored.sum()):
                return None
            totals = np.bincount(nodes, weights, len(stored))
            moved = max(moved, np.abs(totals - stored).sum() / 2 / stored.sum())
            fitted += self._node_values(k)[nodes]
        require_related(fitted, self.target)
        if old_routing and moved:
            return Cause(
                "Before scikit-learn 1.8, trees route some rows with NaN differently after fitting",
                "Upgrade and refit, or impute.",
            )
        return moved_by_rounding(self.data, moved)

    def _follows(self, k: int, draws: list[Array] | None) -> bool:
        try:
            self._shares(draws, range(k, k + 1))
        except ReconstructionError:
            return False
        return True

    def _nodes(self, X: Matrix) -> Array:
        """Return each row's node in each tree, as rows by trees."""
        nodes = np.empty((len(self.trees), X.shape[0]), dtype=np.intp)

        def fill(task: range) -> None:
            for k in task:
                nodes[k] = self.trees[k].apply(X)

        list(thread_map(fill, self._tasks(X.shape[0]), self.data.n_jobs))
        nodes += self.starts[:-1, None]
        return nodes.T

    def _weights(self, X: Rows) -> Terms:
        nodes = self._nodes(tree_input(self.encode(X)))
        leaves = indicator(nodes, self.map.shape[0], 1 / len(self.trees))
        sources, shares = self.sources, self.map
        if nodes.size * _NODES_PER_LEAF_IN_USE < shares.shape[0]:
            if sources is None:
                leaves, matrix = _in_use(leaves, shares.matrix)
            else:
                leaves, sources = _in_use(leaves, sources)
                sources, matrix = _in_use(sources, shares.matrix)
            shares = MatrixMap(matrix)
        whole = Terms.of(_operator(leaves, sources, shares), 0.0, self.rounding)
        members = partial(_per_tree, leaves, sources, shares) if len(self.trees) > 1 else None
        return Terms(whole.weights, whole.offset, whole.rounding, members, members)

    def _sample(self, rows: Array) -> Sample:
        """Every leaf is verified, so a few rows serve, beside the mean of their stored leaves."""
        rows = rows[spaced_rows(len(rows), N_PROBE_ROWS)]
        leaves = indicator(self._nodes(self.X[rows]), self.map.shape[0], 1 / len(self.trees))
        terms = Terms.of(_operator(leaves, self.sources, self.map), 0.0, self.rounding)
        return Sample(rows, terms, leaves @ self._stored())

    def _stored(self) -> Array:
        return np.concatenate([self._node_values(k) for k in range(len(self.trees))])

    def _out_of_bag(self) -> tuple[Terms, Array]:
        nodes = self._nodes(self.X)
        missed = np.ones(nodes.shape, dtype=bool, order="F")
        for k, drawn in enumerate(self.own_draws or self.model.estimators_samples_):
            missed[drawn, k] = False
        counts = missed.sum(axis=1, keepdims=True)
        leaves = indicator(nodes, self.map.shape[0], missed / np.maximum(counts, 1))
        leaves.eliminate_zeros()
        own = leaves @ self._stored()
        terms = Terms.of(_operator(leaves, self.sources, self.map), 0.0, self.rounding)
        return terms, np.where(counts[:, 0], own, np.nan)

    def route(self, name: str) -> Route:
        return Route(
            name,
            self._weights,
            target=self.target,
            scale="probability" if self.classifies else "response",
            out_of_bag=self._out_of_bag if self.bagged else None,
            exact=self.remedy is None,
            advice=self.remedy or "",
            build_form=self._form,
            sample=self._sample if self.remedy is None and self.is_stock else None,
        )

    def _form(self) -> Form:
        def read(X: Rows) -> Routed:
            matrix = tree_input(self.encode(X))
            return Routed(matrix, self._nodes(matrix).T - self.starts[:-1, None])

        numbers, sources = range(len(self.trees)), self.sources
        return Form.sum(
            [Trees([tree_nodes(tree) for tree in self.trees], self.starts, numbers)],
            map=self.map if sources is None else Chained(MatrixMap(sources), self.map),
            stored=self._stored(),
            factors=[1 / len(self.trees)],
            read=read,
        )


def _take(X: Matrix, rows: Array) -> Matrix:
    return X[rows] if sparse.issparse(X) else X.take(rows, axis=0)


def _in_use(left: Matrix, right: Matrix) -> tuple[Matrix, Matrix]:
    """Return two CSR factors without the rows of ``right`` that their product never reads."""
    used, places = np.unique(left.indices, return_inverse=True)
    own = (left.data, places.astype(left.indices.dtype), left.indptr)
    return sparse.csr_array(own, (left.shape[0], len(used))), right[used]


def _operator(leaves: Matrix, sources: Matrix, shares: MatrixMap) -> Factored:
    return Factored(leaves if sources is None else leaves @ sources, shares)


def _per_tree(leaves: Matrix, sources: Matrix, shares: MatrixMap) -> dict[str, Terms]:
    nodes = leaves.indices.reshape(leaves.shape[0], -1).T
    return {
        f"tree_{k}": Terms.of(
            _operator(indicator(own, leaves.shape[1], 1 / len(nodes)), sources, shares)
        )
        for k, own in enumerate(nodes)
    }
