"""The splits of CatBoost's trees. It is asked for their answers, and no statistic is recomputed."""

from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np

from skdual._errors import refuse_split
from skdual._inputs import private_copy
from skdual._shapley.nodes import Nodes
from skdual._shapley.symmetric import SymmetricTrees
from skdual._shapley.trees import Trees
from skdual._typing import Array, Rows
from skdual.adapters._boosting.model import Branching
from skdual.adapters._boosting.readers.catboost_json import Json, exported, leaf_order, loaded


def branching(model: Any, n_scores: int) -> Branching:
    """Return the splits of a tree for each of the model's and each score."""
    export = exported(model)
    owners = _owners(model, export["features_info"])
    if "trees" not in export:
        levels = [
            (owners([split["split_index"] for split in tree["splits"] or ()]), tree["leaf_weights"])
            for tree in export["oblivious_trees"]
        ]
        trees: list[Any] = [each for each in levels for _ in range(n_scores)]
        return Branching(trees, lambda X: None, SymmetricTrees)
    columns: dict[int, int] = {}
    sides = leaf_order(model, export["trees"])
    described = (_nonsymmetric(tree, columns, sides) for tree in export["trees"])
    trees = [each for each in described for _ in range(n_scores)]
    basis = partial(Trees, owners=owners(list(columns)))
    return Branching(trees, _answers(model, list(columns)), basis)


def _owners(model: Any, features: Json) -> Callable[[list[int]], Array]:
    """Return a function from splits to columns. Floats, values and ctrs are numbered in turn."""
    categories = {each["feature_index"]: each for each in features.get("categorical_features", ())}
    owners: list[int] = []
    for each in (*features.get("float_features", ()), *categories.values()):
        owners += [each["flat_feature_index"]] * len(each.get("borders") or each.get("values", ()))
    for ctr in features.get("ctrs", ()):
        first, *others = ctr["elements"]
        place = -1 if others else categories[first["cat_feature_index"]]["flat_feature_index"]
        owners += [place] * len(ctr["borders"])

    def columns(splits: list[int]) -> Array:
        found = np.array([owners[split] for split in splits], dtype=int)
        if (found < 0).any():
            subject = f"{type(model).__name__} with feature combinations"
            why = "one split then reads several columns at once"
            raise refuse_split(subject, why, "Refit with max_ctr_complexity=1")
        return found

    return columns


def _answers(model: Any, indices: list[int]) -> Callable[[Rows], Array]:
    """Return a function from rows to their side at these splits, from a model of those alone."""
    export, splits = exported(model, with_counts=True), [{"split_index": k} for k in indices]
    # Eight splits make a symmetric tree, whose leaf's number then holds their answers as bits.
    eights = [splits[k : k + 8] for k in range(0, len(splits) or 1, 8)]
    asked = loaded(
        {name: export[name] for name in ("ctr_data", "features_info") if name in export}
        | {"oblivious_trees": [{"leaf_values": [0] * 2 ** len(s), "splits": s} for s in eights]}
    )

    def values(X: Rows) -> Array:
        leaves = asked.calc_leaf_indexes(private_copy(X)).astype(np.uint8)
        return np.unpackbits(leaves, axis=1, bitorder="little")

    return values


def _nonsymmetric(
    tree: Json, columns: dict[int, int], sides: Callable[[Json], tuple[str, str]]
) -> Nodes:
    """Return a tree that reads the answers, and give any new split a place in ``columns``."""
    covers: list[float] = []
    splits: list[tuple[int, int, int]] = []

    def visit(node: Json) -> int:
        """Return a split's number, or the complement of a leaf's."""
        if "split" not in node:
            covers.append(node["weight"])
            return -len(covers)
        children = {side: visit(node[side]) for side in sides(node)}
        column = columns.setdefault(node["split"]["split_index"], len(columns))
        splits.append((children["left"], children["right"], column))
        return len(splits) - 1

    root = visit(tree)
    left, right, column = np.reshape(splits, (-1, 3)).astype(int).T
    return Nodes.leaves_first(left, right, column, 0 * left, 0 * left, np.array(covers), root)
