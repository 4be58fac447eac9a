"""XGBoost, read from its JSON model and configuration."""

import copy
import json
from dataclasses import replace
from typing import Any

import numpy as np
from scipy.special import logit

from skdual._inputs import column_labels, count_rows
from skdual._typing import Array, Rows
from skdual.adapters._boosted import Boosted, Tree, class_indicators, trees_by_rows
from skdual.adapters._boosting import boosting_route
from skdual.adapters._registry import register_adapter
from skdual.adapters._replay import BagError
from skdual.adapters._route import Route, TrainingData, class_score, refuse_setting
from skdual.adapters._verify import SINGLE
from skdual.adapters._xgboost_bags import replay_bags

_OBJECTIVES = ("reg:squarederror", "binary:logistic", "multi:softprob", "multi:softmax")
#: What the configuration shows after ``load_model``, whatever the model was trained with.
_DEFAULTS = {"eta": 0.3, "lambda": 1, "alpha": 0, "max_delta_step": 0}
_RESTORE = (
    "save_model drops subsample and the seed: restore them with set_params or set_param, "
    "or save with pickle"
)


@register_adapter(
    "xgboost.Booster",
    "xgboost.XGBClassifier",
    "xgboost.XGBRegressor",
    "xgboost.XGBRFClassifier",
    "xgboost.XGBRFRegressor",
)
def xgboost(model: Any, data: TrainingData) -> Route:
    """As LightGBM. A ``base_score`` set by the user is offset."""
    wrapped = hasattr(model, "get_booster")
    booster = model.get_booster() if wrapped else model
    config = json.loads(booster.save_config())
    learner = config["learner"]
    _refuse_unsupported(model, learner)
    settings = learner["gradient_booster"]["tree_train_param"]
    number = {name: float(settings[name]) for name in (*_DEFAULTS, "min_child_weight", "subsample")}
    stored = json.loads(booster.save_raw("json"))["learner"]["gradient_booster"]["model"]
    n_rounds = booster.num_boosted_rounds()
    if wrapped and hasattr(model, "best_iteration"):  # a bare Booster uses every tree
        n_rounds = model.best_iteration + 1
    n_trees = stored["iteration_indptr"][n_rounds]
    rate = number["eta"] / int(stored["gbtree_model_param"]["num_parallel_tree"])
    trees = [
        _tree(record, rate, number["lambda"], output)
        for record, output in zip(stored["trees"][:n_trees], stored["tree_info"], strict=False)
    ]
    outcomes, classes, base = _outcomes(model, data, learner)
    weights = data.sample_weight
    positive = float(learner["objective"].get("reg_loss_param", {}).get("scale_pos_weight", 1))
    averaged = learner["learner_model_param"]["boost_from_average"] == "1"
    if positive != 1:
        if classes is None:
            raise refuse_setting(model, "scale_pos_weight", "it is for classes", "Refit without it")
        weights = data.weights * np.where(outcomes[:, 0] == 1, positive, 1)
    wrapper, source = copy.copy(model) if wrapped else None, booster[:n_rounds]
    size = max(len(tree.values) for tree in trees)

    def leaves(X: Rows) -> Array:
        if wrapper is not None and column_labels(X) is not None:
            found = wrapper.apply(X)
        else:
            found = source.predict(_dmatrix(X, model, booster), pred_leaf=True)
        return trees_by_rows(found, count_rows(X), size)

    def predict(X: Rows) -> Array:
        scores = model.predict(X if wrapped else _dmatrix(X, model, booster), output_margin=True)
        if classes is None:
            return data.pick_column(scores)
        return class_score(scores, data.class_position(classes), len(classes))

    lost = np.allclose([number[name] for name in _DEFAULTS], list(_DEFAULTS.values()))
    boosted = Boosted(
        "xgboost",
        trees,
        leaves,
        outcomes,
        base,
        base_is_mean=averaged,
        classes=classes,
        weights=weights,
        totals="hessian",
        unit=SINGLE,
        score_unit=SINGLE,
        per_round=stored["iteration_indptr"][1],
        hessian_factor=2 if classes is not None and outcomes.shape[1] > 1 else 1,
        l1=number["alpha"],
        max_step=number["max_delta_step"],
        min_hessian=number["min_child_weight"] * (not lost),
        rates_known=False,  # a schedule leaves only its last rate behind
        settings_known=not lost,
        hint=" (base_margin is not supported)",
        fields={"predict": predict if classes is not None or not wrapped else None},
    )
    if number["subsample"] < 1:
        return _subsampled_route(boosted, data, config, number["subsample"])
    try:
        return boosting_route(boosted, data)
    except BagError as error:
        roots = [tree.totals.sum() for tree in trees]
        if not lost or (classes is None and np.ptp(roots) <= 1e-5 * roots[0]):
            raise
        # Trees that saw different totals were subsampled, with settings now lost.
        try:
            return _subsampled_route(boosted, data, config, None)
        except BagError:
            reloaded = not learner["metrics"]  # training sets one, and loading drops it
            if classes is not None and not (data.approximate and reloaded):
                raise BagError(f"{error} (if it was subsampled: {_RESTORE})") from None
            reason = "The model was subsampled, and its bags cannot be replayed"
            return boosting_route(replace(boosted, unreplayable=(reason, _RESTORE)), data)


def _subsampled_route(
    boosted: Boosted, data: TrainingData, config: dict[str, Any], share: float | None
) -> Route:
    learner = config["learner"]
    if (
        learner["generic_param"]["device"] != "cpu"
        or learner["generic_param"]["seed_per_iteration"] != "0"
    ):
        reason = "Bags drawn on a GPU or with seed_per_iteration cannot be replayed"
        remedy = "Refit on the CPU without that setting, or with subsample=1"
        return boosting_route(replace(boosted, unreplayable=(reason, remedy)), data)
    bags = replay_bags(config, share, boosted.trees, len(data.y))
    hint = " (base_margin, and subsampling continued from an earlier model, are not supported)"
    return boosting_route(replace(boosted, bags=bags, hint=hint), data)


def _dmatrix(X: Rows, model: Any, booster: Any) -> Any:
    from xgboost import DMatrix

    # Rows without names go by position, as they do in the wrapper's predict.
    described = {"feature_names": booster.feature_names, "feature_types": booster.feature_types}
    described = described if column_labels(X) is None else {}
    return DMatrix(X, missing=getattr(model, "missing", None), enable_categorical=True, **described)


def _refuse_unsupported(model: Any, learner: dict[str, Any]) -> None:
    why, train = "its leaves are not plain Newton steps", learner["learner_train_param"]
    objective = getattr(model, "objective", None)
    if callable(objective):
        raise refuse_setting(model, "a custom objective", why, f"Use {_OBJECTIVES[0]}")
    allowed = {
        "booster": ("gbtree",),
        "objective": _OBJECTIVES,
        "multi_strategy": ("one_output_per_tree",),
    }
    settings = learner["gradient_booster"].get("tree_train_param", {})
    allowed |= {"sampling_method": ("uniform",), "rate_drop": ("0",), "one_drop": ("0",)}
    chosen = train | settings | learner["gradient_booster"].get("dart_train_param", {})
    for name, values in allowed.items():
        if chosen.get(name, values[0]) not in values:
            raise refuse_setting(
                model, f"{name}={chosen[name]!r}", why, f"Use {' or '.join(values)}"
            )
    if "1" in settings["monotone_constraints"]:
        raise refuse_setting(model, "monotone_constraints", why, "Refit without them")


def _tree(record: dict[str, Any], rate: float, l2: float, output: int) -> Tree:
    left, right = np.array(record["left_children"]), np.array(record["right_children"])
    reachable = np.zeros(len(left), dtype=bool)  # pruned nodes stay in the record
    reachable[np.r_[0, left[left >= 0], right[left >= 0]]] = True
    is_leaf = reachable & (left < 0)
    values, totals = (
        np.where(is_leaf, np.array(record[name], dtype=np.float32), 0).astype(float)
        for name in ("split_conditions", "sum_hessian")
    )
    return Tree(values, totals, rate, l2, output)


def _outcomes(model: Any, data: TrainingData, learner: dict[str, Any]) -> tuple[Array, Any, Array]:
    """Return the outcomes, the classes if any, and the initial scores."""
    sizes = learner["learner_model_param"]
    base = np.array(sizes["base_score"].strip("[]").split(","), dtype=np.float32).astype(float)
    if learner["objective"]["name"] == "reg:squarederror":
        data.pick(range(int(sizes["num_target"])))
        outcomes = data.y.reshape(len(data.y), -1).astype(np.float32).astype(float)
        return outcomes, None, np.broadcast_to(base, outcomes.shape[1])
    n_scores = max(int(sizes["num_class"]), 1)
    if n_scores == 2:
        raise refuse_setting(model, "num_class=2", "it has two scores", "Use binary:logistic")
    classes = np.arange(max(n_scores, 2))
    outcomes = class_indicators(data.class_codes(classes), len(classes))
    return outcomes, classes, logit(base) if n_scores == 1 else np.broadcast_to(base, n_scores)
