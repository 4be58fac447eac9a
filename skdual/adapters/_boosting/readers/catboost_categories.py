"""The leaves that CatBoost's training rows had, where it encodes categories with statistics.

A statistic, or ctr, groups the rows by some categories and splits, and gives the share of a
row's group that lies in some classes of y. In prediction it counts all training rows. In
training it counted only those before the row, in one fixed order, so the leaves differ.
"""

from collections import defaultdict
from collections.abc import Callable, Iterator
from functools import cache
from typing import Any

import numpy as np
import pandas as pd
from scipy import sparse

from skdual._errors import refuse_setting
from skdual._inputs import column_labels
from skdual._typing import Array, Rows
from skdual.adapters._boosting.readers.catboost_json import Json, exported, leaf_order, loaded
from skdual.adapters._boosting.readers.catboost_shuffle import shuffles


def training_leaves(model: Any, X: Rows, y: Array, leaves: Array) -> Array:
    """Return the leaves, as trees by rows, on which the leaf values were estimated.

    ``y`` holds the outcomes or the positions of the classes, and ``leaves`` is what
    ``calc_leaf_indexes`` gives for X.

    Check the result against the leaf values, since the order also depends on facts about the
    Pool that a model does not record: group ids, timestamps under ``has_time``, and, past
    200,000 rows, whether its float borders were chosen beforehand.
    """
    if model.get_text_feature_indices() or model.get_embedding_feature_indices():
        why = "the features that it derives from them in training are not replayed"
        remedy = "Turn them into numeric columns before fitting"
        raise refuse_setting(model, "text_features or embedding_features", why, remedy)
    if not model.get_cat_feature_indices():
        return leaves
    export = exported(model)
    ctrs = export["features_info"].get("ctrs")
    if not ctrs:
        return leaves
    _require_replayable(model, export, len(y))
    columns = _Columns(X, export["features_info"])
    classes = _target_classes(model, export["model_info"]["params"], columns, y)
    first, last = shuffles(model, len(y))
    bins = _statistics(ctrs, columns, classes, first[last])
    # Splits are numbered through the float borders, the one-hot values and the ctr borders.
    owners = [number for number, ctr in enumerate(ctrs) for _ in ctr["borders"]]

    def goes_right(split: Json) -> Array:
        if split["split_type"] != "OnlineCtr":
            return columns.goes_right(split)
        owner = owners[split["split_index"] - columns.n_splits]
        return np.asarray(bins[owner] >= round(split["border"]))  # it is stored as bin - 1e-6

    if "trees" in export:
        return _nonsymmetric_leaves(model, export["trees"], goes_right, leaves)
    found = leaves.copy()
    for row, tree in zip(found, export["oblivious_trees"], strict=True):
        for depth, split in enumerate(tree["splits"] or ()):
            if split["split_type"] == "OnlineCtr":
                bit = found.dtype.type(1 << depth)
                row &= ~bit
                row |= goes_right(split) * bit
    return found


def _require_replayable(model: Any, export: Json, n_rows: int) -> None:
    settings = model.get_all_params()
    if settings["task_type"] != "CPU":
        why = "only the CPU's statistics for cat_features are replayed"
        raise refuse_setting(model, "task_type='GPU'", why, "Refit with task_type='CPU'")
    if settings.get("eval_fraction"):
        why = "the rows that it held out from its statistics are not known"
        raise refuse_setting(model, "eval_fraction", why, "Refit with an eval_set instead")
    if settings["ctr_leaf_count_limit"] < n_rows:
        why = "its merging of rare categories is not replayed"
        raise refuse_setting(model, "ctr_leaf_count_limit", why, "Refit without it")
    if (
        settings["counter_calc_method"] == "Full"
        and any(name.startswith("validation") for name in model.get_evals_result())
        and any(ctr["ctr_type"] == "Counter" for ctr in export["features_info"]["ctrs"])
    ):
        why = "its statistics also counted the rows of the eval_set"
        remedy = "Refit with counter_calc_method='SkipTest'"
        raise refuse_setting(model, "counter_calc_method='Full'", why, remedy)
    info = export["model_info"]
    fits = [_recipe(info[key]) for key in info if key.replace("initModel:", "") == "params"]
    if any(fit != fits[0] for fit in fits):
        setting = "an init_model of another random_seed, has_time or ctr settings"
        why = "its trees then rest on different statistics"
        raise refuse_setting(model, setting, why, "Keep those settings when training further")


def _recipe(params: Json) -> list[Any]:
    """Return the settings of one fit that decide its statistics."""
    folds = [params["boosting_options"][k] for k in ("permutation_count", "fold_permutation_block")]
    has_time = params["data_processing_options"]["has_time"]
    return [params["random_seed"], has_time, folds, params["cat_feature_params"]]


class _Columns:
    """The columns of X as CatBoost reads them, by their numbers among those of their kind."""

    def __init__(self, X: Rows, features: Json) -> None:
        self.X: Rows = np.array(X, dtype=object) if isinstance(X, list | tuple) else X
        self.floats = {f["feature_index"]: f for f in features.get("float_features", ())}
        self.categories = {f["feature_index"]: f for f in features["categorical_features"]}
        self.n_splits = sum(len(f["borders"] or ()) for f in self.floats.values())
        self.n_splits += sum(len(f.get("values", ())) for f in self.categories.values())
        # CatBoost finds the columns of a frame by name.
        labels = column_labels(X)
        self.places = {} if labels is None else {str(label): k for k, label in enumerate(labels)}
        self.numbers, self.levels = cache(self._numbers), cache(self._levels)

    def goes_right(self, split: Json) -> Array:
        """Apply a split on a float feature, or on one value of a category."""
        if "value" in split:
            codes, hashes = self.levels(split["cat_feature_index"])
            return np.asarray((hashes == split["value"])[codes])
        return np.asarray(self.numbers(split["float_feature_index"]) > np.float32(split["border"]))

    def groups(self, elements: list[Json]) -> Array:
        """Return a number for each row, which is equal where all the elements are."""
        groups, size = np.zeros(self.X.shape[0], dtype=np.int64), 1
        for element in elements:
            if element["combination_element"] == "cat_feature_value":
                codes, hashes = self.levels(element["cat_feature_index"])
                count = len(hashes)
            else:
                codes, count = self.goes_right(element), 2
            groups, size = groups * count + codes, size * count
            if size > 2**16:
                groups, distinct = pd.factorize(groups)
                size = len(distinct)
        return groups.astype(np.min_scalar_type(size - 1))  # up to 16 bits sort in linear time

    def _column(self, feature: Json) -> Array:
        place = self.places.get(feature["feature_id"], feature["flat_feature_index"])
        if sparse.issparse(self.X):
            return np.asarray(self.X.tocsc()[:, [place]].toarray()[:, 0])
        return np.array((self.X.iloc if isinstance(self.X, pd.DataFrame) else self.X)[:, place])

    def _numbers(self, number: int) -> Array:
        from catboost import Pool

        feature = self.floats[number]
        values = Pool(self._column(feature)[:, None], thread_count=1).get_features()[:, 0]
        missing = np.inf if feature["nan_value_treatment"] == "AsTrue" else -np.inf
        return np.where(np.isnan(values), np.float32(missing), values)

    def _levels(self, number: int) -> tuple[Array, Array]:
        """Return each row's level, and the hashes that are all that CatBoost knows of the levels.

        Among 10,000 values, two share a hash in one case in a hundred.
        """
        codes, values = pd.factorize(self._column(self.categories[number]))
        texts = [_text(value) for value in values.tolist()]
        known = _hashes(texts)
        levels, hashes = pd.factorize(np.array([known[text] for text in texts]).astype(np.int32))
        return levels[codes], hashes


def _text(category: Any) -> str:
    if isinstance(category, bytes):
        return category.decode()
    return category if isinstance(category, str) else str(int(category))  # True is "1"


def _hashes(texts: list[str]) -> dict[str, int]:
    """Return the hashes of categories. CatBoost tells them only in an export, so make a model."""
    from catboost import Pool

    column = {"feature_index": 0, "flat_feature_index": 0, "feature_id": "", "values": [0]}
    stump = {
        "features_info": {"categorical_features": [column]},
        "oblivious_trees": [{"leaf_values": [0, 0], "splits": [{"split_index": 0}]}],
    }
    pool = Pool(np.array(texts, dtype=object)[:, None], cat_features=[0], thread_count=1)
    entries = exported(loaded(stump), pool)["features_info"]["cat_features_hash"]
    found = {entry["value"]: entry["hash"] for entry in entries}
    missing = [text for text in texts if text not in found]  # it lists one text for each hash
    return found | _hashes(missing) if missing else found


def _target_classes(
    model: Any, params: Json, columns: _Columns, y: Array
) -> Callable[[Json], Array]:
    """Return a function from a ctr to the classes into which it cuts y."""
    from catboost.utils import calculate_quantization_grid

    options, outcomes = params["cat_feature_params"], y.astype(np.float32)

    @cache
    def cut(count: int, method: str) -> Array:
        if params["loss_function"]["type"].startswith("MultiClass"):
            return np.asarray(np.minimum(np.unique(y, return_inverse=True)[1], count))
        borders = calculate_quantization_grid(outcomes, count, method)
        return np.searchsorted(np.sort(np.array(borders, dtype=np.float32)), outcomes)

    def classes(ctr: Json) -> Array:
        described = options["combinations_ctrs"]
        if len(ctr["elements"]) == 1:
            place = columns.categories[ctr["elements"][0]["cat_feature_index"]][
                "flat_feature_index"
            ]
            described = options["per_feature_ctrs"].get(str(place), options["simple_ctrs"])
        kind = ctr["ctr_type"]
        cuts = [entry["target_binarization"] for entry in described if entry["ctr_type"] == kind]
        if any(other != cuts[0] for other in cuts):
            why = "its export does not say which of them a split uses"
            setting = f"{kind} ctrs that differ in TargetBorderCount or TargetBorderType"
            raise refuse_setting(model, setting, why, "Refit with only one of them")
        found = cut(cuts[0]["border_count"], cuts[0]["border_type"])
        if kind == "BinarizedTargetMeanValue" and found.max() > 1:
            why = "the rounding of their running sums is not replayed"
            setting = f"{kind} ctrs over more than two classes of y"
            raise refuse_setting(model, setting, why, "Refit with Borders ctrs")
        return found

    return classes


def _statistics(
    ctrs: list[Json], columns: _Columns, classes: Callable[[Json], Array], order: Array
) -> Array:
    """Return the bin of each ctr, as ctrs by rows, when the rows are visited in this order."""
    bins = np.empty((len(ctrs), len(order)), dtype=np.uint8)
    by_elements = defaultdict(list)
    for ctr, row in zip(ctrs, bins, strict=True):
        by_elements[str(ctr["elements"])].append((ctr, row))
    for members in by_elements.values():
        groups = columns.groups(members[0][0]["elements"])
        rows = order[np.argsort(groups[order], kind="stable")]
        sizes = np.bincount(groups)
        starts = np.repeat(np.cumsum(sizes) - sizes, sizes)
        n_earlier = np.arange(len(rows)) - starts
        for ctr, row in members:
            if ctr["ctr_type"] == "Counter":  # the size of the whole group, against the largest
                row[:] = _bins(ctr, sizes, sizes.max())[groups]
                continue
            compare = np.equal if ctr["ctr_type"] == "Buckets" else np.greater
            hits = compare(classes(ctr), ctr["target_border_idx"])[rows]
            before = np.cumsum(hits) - hits
            row[rows] = _bins(ctr, before - before[starts], n_earlier)
    return bins


def _bins(ctr: Json, hits: Array, totals: Array) -> Array:
    """Bin the smoothed shares. Many fall on a border, so each step rounds as in training."""
    prior, shift = np.float32(ctr["prior_numerator"]), np.float32(ctr["shift"])
    width = np.maximum(prior, np.float32(1)) + shift
    shares = (hits.astype(np.float32) + prior) / (totals + 1).astype(np.float32)
    return np.asarray((shares + shift) / width * round(ctr["scale"] * width), dtype=np.uint8)


def _nonsymmetric_leaves(
    model: Any, trees: list[Json], goes_right: Callable[[Json], Array], leaves: Array
) -> Array:
    """Send the rows down the trees of the Depthwise and Lossguide policies."""

    def descend(node: Json, reached: Array) -> Iterator[Array]:
        if "split" not in node:
            yield reached
            return
        right = reached & goes_right(node["split"])
        for side in sides(node):
            yield from descend(node[side], right if side == "right" else reached ^ right)

    sides = leaf_order(model, trees)
    found = np.zeros_like(leaves)
    for row, tree in zip(found, trees, strict=True):
        for number, reached in enumerate(descend(tree, np.ones(len(row), dtype=bool))):
            row |= reached * found.dtype.type(number)
    return found
