"""What an XGBoost wrapper or Booster says when asked: its trees, leaves and scores."""

import json
from itertools import pairwise
from typing import Any

import numpy as np
from scipy import sparse

from skdual._errors import InputError
from skdual._inputs import as_matrix, column_labels, count_rows
from skdual._shapley.nodes import Nodes
from skdual._typing import Array, Matrix, Rows
from skdual.adapters._boosting.model import Branching
from skdual.adapters._boosting.readers.frames import category_codes
from skdual.adapters._boosting.trees import Tree, trees_by_rows
from skdual.adapters._links import SOFTMAX
from skdual.adapters._monotone import Splits


class Calls:
    """Asks a wrapper or a Booster for its trees, for leaves and for scores."""

    def __init__(self, model: Any, booster: Any, learner: dict[str, Any]) -> None:
        self.model, self.wrapped = model, model is not booster
        # A Booster trains on in place. A slice would lose the categories that it has seen.
        self.booster = booster if self.wrapped else booster.copy()
        stored = json.loads(booster.save_raw("json"))["learner"]["gradient_booster"]["model"]
        self.n_rounds = booster.num_boosted_rounds()
        if self.wrapped and hasattr(model, "best_iteration"):  # a bare Booster uses every tree
            self.n_rounds = model.best_iteration + 1
        records = stored["trees"][: stored["iteration_indptr"][self.n_rounds]]
        self.records = list(zip(records, stored["tree_info"], strict=False))
        self.size = max(len(record["left_children"]) for record in records)
        self.per_round = stored["iteration_indptr"][1]
        self.n_parallel = int(stored["gbtree_model_param"]["num_parallel_tree"])
        self.gives_labels = learner["objective"]["name"] == "multi:softmax"
        #: From 3.1 it keeps the categories of each column, and recodes the queries' to match.
        self.encodings = stored.get("cats", {}).get("enc", [])
        self.missing = getattr(model, "missing", None)

    def leaves(self, X: Rows) -> Array:
        found = self._predict(self.booster, X, pred_leaf=True, iteration_range=(0, self.n_rounds))
        return trees_by_rows(found, count_rows(X), self.size)

    def branching(self) -> Branching:
        """Return the trees' splits."""
        known = [_categories(each) for each in self.encodings if any(map(np.size, each.values()))]

        def values(X: Rows) -> Matrix:
            matrix = as_matrix(category_codes(X, known or None), np.float32).copy()
            stored = matrix.data if sparse.issparse(matrix) else matrix
            stored[stored == np.float32(self.missing)] = np.nan
            return matrix

        return Branching([_described(record) for record, _ in self.records], values, absent=np.nan)

    def ask(self, X: Rows, raw: bool, init_score: Array | None) -> Array:
        """Return the model's raw scores or its means, as rows by outputs."""
        if self.gives_labels and not raw:
            return SOFTMAX.mean(self.ask(X, True, init_score).T.astype(float)).T
        if not self.wrapped:
            values = self._predict(self.model, X, init_score, output_margin=raw)
        elif raw or not hasattr(self.model, "predict_proba"):
            values = self.model.predict(X, output_margin=raw, base_margin=init_score)
        else:  # one score gives two columns
            n_scores = self.per_round // self.n_parallel
            values = self.model.predict_proba(X, base_margin=init_score)[:, -n_scores:]
        return np.reshape(values, (len(values), -1))

    def _predict(self, booster: Any, X: Rows, margin: Array | None = None, **options: Any) -> Any:
        from xgboost import DMatrix

        # Rows without names go by position, as they do in the wrapper's predict.
        described = {"feature_names": booster.feature_names, "feature_types": booster.feature_types}
        if column_labels(X) is not None:
            types = getattr(self.model, "feature_types", None) if self.wrapped else None
            described = {"feature_types": types}
        try:
            rows = DMatrix(
                X, base_margin=margin, missing=self.missing, enable_categorical=True, **described
            )
            return booster.predict(rows, **options)
        except ValueError as error:
            raise InputError(f"XGBoost does not accept X: {error}") from error


def _categories(encoding: dict[str, Any]) -> list[Any]:
    if "offsets" not in encoding:
        return list(encoding["values"])
    text = np.array(encoding["values"]).astype(np.uint8).tobytes()
    return [text[start:stop].decode() for start, stop in pairwise(encoding["offsets"])]


def _described(record: dict[str, Any]) -> Nodes:
    left, right = np.array(record["left_children"]), np.array(record["right_children"])
    # It lists the categories that go right, and sends left what is less than a threshold.
    turned = (np.array(record["split_type"]) == 1) & (left >= 0)
    below = np.nextafter(
        np.array(record["split_conditions"], dtype=np.float32), np.float32(-np.inf)
    )
    sets = np.split(np.array(record["categories"]), record["categories_segments"])[1:]
    return Nodes(
        np.where(turned, right, left),
        np.where(turned, left, right),
        np.array(record["split_indices"]),
        below,
        np.array(record["default_left"], dtype=bool) ^ turned,
        np.array(record["sum_hessian"]),
        categories=dict(zip(record["categories_nodes"], sets, strict=True)),
    )


def read_tree(record: dict[str, Any], output: int, rate: float, l2: float, signs: Array) -> Tree:
    """Return the tree in one of ``Calls.records``."""
    left, right = np.array(record["left_children"]), np.array(record["right_children"])
    reachable = np.zeros(len(left), dtype=bool)  # pruned nodes stay in the record
    reachable[np.r_[0, left[left >= 0], right[left >= 0]]] = True
    is_leaf = reachable & (left < 0)
    values, totals = (
        np.where(is_leaf, np.array(record[name], dtype=np.float32), 0).astype(float)
        for name in ("split_conditions", "sum_hessian")
    )
    if signs.any():  # the list may stop short of the last features
        features = np.minimum(record["split_indices"], len(signs))
        splits = Splits(left, right, np.r_[signs, 0][features])
        return Tree(values, totals, rate, l2, output, rate_is_doubtful=True, splits=splits)
    gain = np.array(record["loss_changes"])[reachable & (left >= 0)].sum()
    return Tree(values, totals, rate, l2, output, rate_is_doubtful=True, gain=gain)
