"""The splits in the records of LightGBM's model text."""

from functools import partial
from typing import Any

import numpy as np
from scipy import sparse

from skdual._inputs import as_matrix, column_labels, set_bits
from skdual._shapley.nodes import Nodes
from skdual._typing import Array, Matrix, Rows
from skdual.adapters._boosting.model import Branching
from skdual.adapters._boosting.readers.frames import category_codes

#: What a split takes for a missing value, if anything.
_ZERO, _NAN = 1, 2


def numbers(record: dict[str, str], name: str) -> Array:
    """Return one of a tree's lists."""
    return np.array(record.get(name, "").split(), dtype=float)


def branching(records: list[dict[str, str]], categories: list[list[Any]] | None) -> Branching:
    """Return the trees' splits, given the categories of the frame that they were trained on."""
    return Branching(list(map(tree_nodes, records)), partial(_values, categories))


def tree_nodes(record: dict[str, str]) -> Nodes:
    """Return one tree's splits. Its own SHAP values count the rows in each leaf."""
    left, right, kinds, bounds = (
        numbers(record, name).astype(int)
        for name in ("left_child", "right_child", "decision_type", "cat_boundaries")
    )
    threshold, on_categories = numbers(record, "threshold"), kinds & 1 > 0
    missing, words = np.where(on_categories, _NAN, kinds >> 2), numbers(record, "cat_threshold")
    return Nodes.leaves_first(
        left,
        right,
        numbers(record, "split_feature"),
        threshold,
        # A column that had no gaps in training reads NaN as 0. Among categories, NaN goes right.
        np.where(missing, kinds & 2 > 0, threshold >= 0) & ~on_categories,
        numbers(record, "leaf_count") if len(left) else np.ones(1),
        zero_is_missing=missing == _ZERO,
        categories={
            k: set_bits(words[bounds[int(threshold[k])] : bounds[int(threshold[k]) + 1]])
            for k in np.flatnonzero(on_categories).tolist()
        },
    )


def _values(categories: list[list[Any]] | None, X: Rows) -> Matrix:
    """Return the numbers that LightGBM makes of X. Arrays of other types become float32."""
    if column_labels(X) is not None:
        return as_matrix(category_codes(X, categories))
    X = X if sparse.issparse(X) else np.asarray(X)
    return as_matrix(X, np.float64 if X.dtype == np.float64 else np.float32)
