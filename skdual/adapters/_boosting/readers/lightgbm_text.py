"""The settings and trees in LightGBM's model text, which also survives saving and loading."""

import re
from collections.abc import Callable
from functools import partial
from numbers import Real
from typing import Any

import numpy as np

from skdual._errors import DART, RANKING, Cause, refuse_setting
from skdual._tolerances import FLOAT32_EPS, SIX_DIGITS
from skdual._typing import Array, Rows
from skdual.adapters._boosting.leaf_rules import NewtonRule
from skdual.adapters._boosting.losses import Loss
from skdual.adapters._boosting.model import Boosted
from skdual.adapters._boosting.readers.lightgbm_bags import bag_replay
from skdual.adapters._boosting.readers.lightgbm_objectives import OBJECTIVES, initial_scores
from skdual.adapters._boosting.readers.lightgbm_splits import branching, numbers, tree_nodes
from skdual.adapters._boosting.renewal import Quantile
from skdual.adapters._boosting.sampling import RowSampler
from skdual.adapters._boosting.trees import Precision, Tree, trees_by_rows
from skdual.adapters._checks import require_settings
from skdual.adapters._monotone import Splits

#: Settings that change how leaves are computed, and the values at which they do not.
_ALLOWED = {
    "objective": OBJECTIVES,
    "reg_sqrt": ("0",),
    "sigmoid": ("1",),
    "bagging_by_query": ("0",),
}
_REFUSED = {
    "boosting": (("gbdt", "goss", "rf"), DART),
    "linear_tree": (
        ("0",),
        Cause(
            "each leaf is a regression of its own",
            "Refit without, or put trees on top of a linear init_score",
        ),
    ),
    "path_smooth": (
        ("0",),
        Cause(
            "each leaf is blended with its ancestors by estimated counts", "Use lambda_l2 instead"
        ),
    ),
}
#: The numbers that a replay needs, and the other names under which users may give them.
_NUMBERS = {
    "lambda_l1": ("reg_alpha", "l1_regularization"),
    "lambda_l2": ("reg_lambda", "lambda", "l2_regularization"),
    "cat_l2": (),
    "max_delta_step": ("max_tree_output", "max_leaf_output"),
    "scale_pos_weight": (),
    "alpha": (),
    "top_rate": (),
    "other_rate": (),
    "fair_c": (),
    "poisson_max_delta_step": (),
    "tweedie_variance_power": (),
    "bagging_fraction": ("sub_row", "subsample", "bagging"),
    "pos_bagging_fraction": ("pos_sub_row", "pos_subsample", "pos_bagging"),
    "neg_bagging_fraction": ("neg_sub_row", "neg_subsample", "neg_bagging"),
    "learning_rate": ("shrinkage_rate", "eta"),
}
_ALTER_GAINS = (
    "feature_contri",
    "use_quantized_grad",
    "cegb_penalty_split",
    "cegb_penalty_feature_lazy",
    "cegb_penalty_feature_coupled",
)


class ModelText:
    """The settings and trees in a booster's text form."""

    def __init__(self, model: Any, booster: Any) -> None:
        body, _, settings = booster.model_to_string().partition("\nend of trees")
        head, *blocks = body.split("\nTree=")
        self.settings = dict(re.findall(r"^\[(\w+): (.*)\]$", settings, flags=re.MULTILINE))
        self.header, *self.records = (
            dict(line.split("=", 1) for line in block.splitlines() if "=" in line)
            for block in (head, *blocks)
        )
        self.categories = booster.pandas_categorical
        self.n_scores = int(self.header["num_tree_per_iteration"])
        self.n_rounds = len(self.records) // self.n_scores
        if "goss" in [value for value in booster.params.values() if isinstance(value, str)]:
            self.settings["data_sample_strategy"] = "goss"  # the text of 4.0 leaves it out
        self.was_reloaded = booster.params.keys() >= _NUMBERS.keys()  # it then lists every setting
        self.is_forest = self.settings["boosting"] == "rf"
        self.signs = np.array(
            re.findall(r"-?\d+", self.settings["monotone_constraints"]), dtype=int
        )
        self._refuse_unsupported(model)
        # The text keeps six digits. A booster that was not reloaded still has them all.
        for name, aliases in _NUMBERS.items():
            for value in map(booster.params.get, (*aliases, name)):
                if isinstance(value, Real) and f"{value:g}" == f"{float(self.settings[name]):g}":
                    self.settings[name] = repr(float(value))
        self.rounded = [
            name
            for name in _NUMBERS.keys() - {"learning_rate"}  # rates are solved for
            if re.fullmatch(r"[1-9]\d{3,5}", _digits(self.settings[name]))
        ]

    def _refuse_unsupported(self, model: Any) -> None:
        settings, why = self.settings, "its leaves are not plain Newton steps"
        if settings["objective"] in ("lambdarank", "rank_xendcg"):
            raise refuse_setting(model, f"objective={settings['objective']}", *RANKING)
        for name, (plain, cause) in _REFUSED.items():
            if settings[name] not in plain:
                raise refuse_setting(model, f"{name}={settings[name]}", *cause)
        require_settings(model, settings, _ALLOWED, why)
        if self.signs.any():
            why = "its bounds then depend on the order in which leaves were split"
            require_settings(model, settings, {"monotone_constraints_method": ("basic",)}, why)
        if settings.get("data_sample_strategy") == "goss" and settings["objective"] in (
            "regression_l1",
            "quantile",
        ):
            why = "it then ranks rows by the signs of residuals, which rounding can flip"
            raise refuse_setting(model, "goss under a quantile loss", why, "Use bagging")
        if self.is_forest and any(record["num_leaves"] == "1" for record in self.records):
            why = "such a tree predicts zero, and not the mean"
            raise refuse_setting(
                model, "boosting=rf and trees without a split", why, "Lower min_child_samples"
            )
        if settings.get("use_quantized_grad") == "1" and settings["quant_train_renew_leaf"] == "0":
            raise refuse_setting(
                model, "use_quantized_grad", why, "Add quant_train_renew_leaf=True"
            )

    def first_totals(self) -> tuple[Array, Array]:
        """Return the hessian and the count of each leaf in the first tree."""
        return numbers(self.records[0], "leaf_weight"), numbers(self.records[0], "leaf_count")

    def compact(self, found: Array, n_rows: int) -> Array:
        """Return predicted leaves as trees by rows, in the smallest integer type."""
        size = max(int(record["num_leaves"]) for record in self.records)
        return trees_by_rows(found, n_rows, size)

    def describe(
        self,
        leaves: Callable[[Rows], Any],
        outcomes: Array,
        weights: Array | None,
        loss: Loss,
        init_score: Array | None = None,
    ) -> Boosted:
        """Return the model as trained on these outcomes."""
        l1, max_step = (float(self.settings[name]) for name in ("lambda_l1", "max_delta_step"))
        # LightGBM rounds labels and weights on input.
        labels = outcomes.astype(np.float32).astype(float)
        weights = None if weights is None else weights.astype(np.float32).astype(float)
        unsplit = all(record["num_leaves"] == "1" for record in self.records[: self.n_scores])
        averaged = (self.settings["boost_from_average"] == "1" or unsplit) and init_score is None
        base = initial_scores(loss, labels, weights) * averaged
        trees = [self._tree(k, base) for k in range(len(self.records))]
        rule = NewtonRule(l1, max(max_step, 0))
        if isinstance(loss, Quantile):
            trees, rule = [tree.as_renewed() for tree in trees], NewtonRule()
        is_split, is_rounded = (
            [len(tree.values) > 1 for tree in trees],
            "bagging_fraction" in self.rounded,
        )
        bags = bag_replay(
            self.settings, labels[:, 0], is_split, self.n_scores, is_rounded=is_rounded
        )
        unbalanced = None
        if self.settings["objective"] == "binary" and self.weighs_labels:
            unbalanced = np.ones(len(labels)) if weights is None else weights
            weights = self._label_weights(labels[:, 0]) * unbalanced
        return Boosted(
            "lightgbm",
            trees,
            leaves,
            partial(branching, self.records, self.categories),
            labels,
            base,
            base_is_estimated=averaged,
            init_score=init_score,
            weights=weights,
            unbalanced_weights=unbalanced,
            per_round=len(trees) if self.is_forest else self.n_scores,
            totals="rows",
            loss=loss,
            leaf_rule=rule,
            sampler=RowSampler(start_bags=bags),
            precision=Precision(
                gradients=FLOAT32_EPS,
                settings=SIX_DIGITS * bool(self.rounded),
                rates=2 * SIX_DIGITS,
            ),
        )

    @property
    def weighs_labels(self) -> bool:
        """Whether a binary model's settings weigh one class more."""
        return self.settings["is_unbalance"] == "1" or float(self.settings["scale_pos_weight"]) != 1

    def _label_weights(self, labels: Array) -> Array:
        positive, negative = labels.sum(), (1 - labels).sum()
        factors = np.array([1.0, float(self.settings["scale_pos_weight"])])
        if self.settings["is_unbalance"] == "1" and positive and negative:
            factors *= max(positive, negative) / np.array([negative, positive])
        return np.asarray(factors[labels.astype(int)])

    def _tree(self, number: int, base: Array) -> Tree:
        record, output = self.records[number], number % self.n_scores

        field = partial(numbers, record)

        # The initial score is folded into the first round, and into every tree of a forest.
        values, first = field("leaf_value"), number < self.n_scores or self.is_forest
        values -= base[output] * first
        if len(values) == 1:  # a tree that found no split adds nothing, and keeps no count
            return Tree(values, np.full(1, np.nan), 0.0, output=output)
        l2, splits = float(self.settings["lambda_l2"]), None
        if record["num_cat"] != "0" or self.signs.any():
            splits, l2 = self._nodes(record, l2)
        unrecorded = bool(first and base[output])
        rate = float(self.settings["learning_rate"] if unrecorded else record["shrinkage"])
        doubtful = unrecorded and self.n_rounds > 1 and not self.is_forest
        if self.is_forest:
            values, rate = values / self.n_rounds, 1 / self.n_rounds
        altered = any(self.settings.get(name, "0") not in ("", "0") for name in _ALTER_GAINS)
        gain = np.nan if altered or splits is not None else field("split_gain").sum()
        splits = splits if self.signs.any() else None
        return Tree(values, field("leaf_count"), rate, l2, output, doubtful, gain, splits)

    def _nodes(self, record: dict[str, str], l2: float) -> tuple[Splits, Any]:
        """Return a tree's shape, with its leaves numbered first, and each node's penalty."""
        nodes, n_leaves = tree_nodes(record), int(record["num_leaves"])
        features = nodes.column[n_leaves:].astype(int)
        bins = [info.count(":") + 1 for info in self.header["feature_infos"].split()]
        many = np.take(bins, features) > int(self.settings["max_cat_to_onehot"])
        is_sorted = many & (numbers(record, "decision_type") % 2 == 1)
        penalties, sorting = np.full(len(nodes.left), l2), n_leaves + np.flatnonzero(is_sorted)
        penalties[np.r_[nodes.left[sorting], nodes.right[sorting]]] += float(
            self.settings["cat_l2"]
        )
        signs = self.signs[features] if self.signs.any() else 0 * features
        signs = np.r_[np.zeros(n_leaves, dtype=int), signs]
        return Splits(nodes.left, nodes.right, signs, nodes.root), penalties


def _digits(number: str) -> str:
    return number.partition("e")[0].replace(".", "").lstrip("0")
