"""XGBoost, read from its JSON model and configuration."""

import copy
import json
from collections.abc import Callable
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np
import pandas as pd
from scipy import sparse
from scipy.special import expit, logit

from skdual._errors import Cause, InputError, ReplayError, refuse_setting
from skdual._inputs import as_matrix, column_labels, count_rows
from skdual._tolerances import FLOAT32_EPS, SIX_DIGITS
from skdual._typing import Array, Rows
from skdual.adapters import Route, TrainingData, register_adapter
from skdual.adapters._boosting.leaf_rules import NewtonRule
from skdual.adapters._boosting.losses import LogLoss, SquaredError
from skdual.adapters._boosting.model import Boosted, Suspects
from skdual.adapters._boosting.readers.xgboost_bags import BagSearch, Sampling
from skdual.adapters._boosting.route import boosting_route, exact_route
from skdual.adapters._boosting.sampling import RowSampler
from skdual.adapters._boosting.trees import Precision, Tree, trees_by_rows
from skdual.adapters._checks import require_settings
from skdual.adapters._data import class_score
from skdual.adapters._versions import installed_version
from skdual.exceptions import ReconstructionError

#: Settings that change how leaves are computed, and the values at which they do not.
_ALLOWED = {
    "booster": ("gbtree",),
    "objective": ("reg:squarederror", "binary:logistic", "multi:softprob", "multi:softmax"),
    "multi_strategy": ("one_output_per_tree",),
    "sampling_method": ("uniform",),
    "rate_drop": ("0",),
    "one_drop": ("0",),
}
#: What the configuration shows after ``load_model``, whatever the model was trained with.
_DEFAULTS = {"eta": 0.3, "lambda": 1, "alpha": 0, "max_delta_step": 0}
#: The wrapper's names for settings, which it holds even if its booster has lost them.
_WRAPPER_NAMES = {
    "eta": "learning_rate",
    "lambda": "reg_lambda",
    "alpha": "reg_alpha",
    "seed": "random_state",
}
_COLUMN_SHARES = ("colsample_bytree", "colsample_bylevel", "colsample_bynode")
_LOST_BASE = Cause(
    "Its base_score has the default value, as when it was saved by a later XGBoost than this one",
    "Load it with the version that trained it, since its predictions are off too.",
)
_LOST_BAGS = Cause(
    "It was subsampled, and save_model or a pickle from another version dropped the seed",
    "Restore subsample and the seed with set_params or set_param.",
)
_OTHER_BAGS = Cause(
    "Its bags could not be replayed. Either the rows are in another order than in training, or "
    "it was trained on a GPU, with a base_margin, or by an XGBoost with another sampler",
    "Check the order of the rows, or refit with subsample=1.",
)
_UNKNOWN_BAGS = Cause(
    "Bags drawn on a GPU or with seed_per_iteration cannot be replayed",
    "Refit on the CPU without that setting, or with subsample=1.",
)
_CUSTOM = Cause(
    "It was trained with a custom objective, which a Booster does not keep",
    "Refit with a built-in objective.",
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
    booster = model.get_booster() if hasattr(model, "get_booster") else model
    learner = json.loads(booster.save_config())["learner"]
    _refuse_unsupported(model, learner)
    growth = learner["gradient_booster"]
    settings = learner["generic_param"] | growth["gbtree_train_param"] | growth["tree_train_param"]
    boosted, calls = _describe(model, booster, learner, settings, data)
    leaves = boosted.leaves(data.X)
    if _was_reloaded(learner) and (held := _wrapper_settings(model)):
        # They may be those of a wrapper made to load a file, so they are tested first.
        restored = _describe(model, booster, learner, settings | held, data)[0]
        if route := exact_route(restored, data, leaves):
            return route
    try:
        return boosting_route(boosted, data, leaves)
    except (ReconstructionError, ReplayError):
        if model is booster:
            _refuse_code_for_missing(boosted, calls, data)
        raise


def _describe(
    model: Any, booster: Any, learner: dict[str, Any], settings: dict[str, Any], data: TrainingData
) -> tuple[Boosted, "_Calls"]:
    wrapped = model is not booster
    number = {name: float(settings[name]) for name in (*_DEFAULTS, "min_child_weight", "subsample")}
    stored = json.loads(booster.save_raw("json"))["learner"]["gradient_booster"]["model"]
    n_rounds = booster.num_boosted_rounds()
    if wrapped and hasattr(model, "best_iteration"):  # a bare Booster uses every tree
        n_rounds = model.best_iteration + 1
    n_trees = stored["iteration_indptr"][n_rounds]
    n_parallel = int(stored["gbtree_model_param"]["num_parallel_tree"])
    trees = [
        _tree(record, number["eta"] / n_parallel, number["lambda"], output)
        for record, output in zip(stored["trees"][:n_trees], stored["tree_info"], strict=False)
    ]
    outcomes, classes, base = _outcomes(model, data, learner)
    weights = data.sample_weight
    positive = float(learner["objective"].get("reg_loss_param", {}).get("scale_pos_weight", 1))
    if positive != 1:
        if classes is None:
            raise refuse_setting(model, "scale_pos_weight", "it is for classes", "Refit without it")
        weights = data.weights * np.where(outcomes[:, 0] == 1, positive, 1)
    averaged = learner["learner_model_param"]["boost_from_average"] == "1"
    if classes is None and outcomes.shape[1] > 1 and np.ptp(base) == 0:
        averaged = False  # before 3.1, all targets start from one number
    at_mean = averaged and _is_estimated(base, outcomes, data.sample_weight, weights, classes)
    unestimated = averaged and not at_mean and bool((base == (0.5 if classes is None else 0)).all())
    reloaded = _was_reloaded(learner)
    lost = np.allclose([number[name] for name in _DEFAULTS], list(_DEFAULTS.values()))
    calls = _Calls(model, booster, n_rounds, max(len(tree.values) for tree in trees))
    hessian_factor = 2 if outcomes.shape[1] > 1 else 1
    min_hessian = 0 if lost else number["min_child_weight"]
    boosted = Boosted(
        "xgboost",
        trees,
        calls.leaves,
        outcomes,
        base,
        base_is_mean=averaged and not unestimated,
        weights=weights,
        per_round=stored["iteration_indptr"][1],
        totals="hessian",
        predict=calls.predictor(data, classes),
        loss=SquaredError() if classes is None else LogLoss(classes, hessian_factor),
        leaf_rule=NewtonRule(
            number["alpha"], number["max_delta_step"], min_hessian, is_known=not lost
        ),
        precision=Precision(gradients=FLOAT32_EPS, scores=FLOAT32_EPS, rates=2 * SIX_DIGITS),
    )
    share = number["subsample"] if number["subsample"] < 1 else None
    evident, sampler = None, None if share is None else _OTHER_BAGS
    if share is None and lost and reloaded and _saw_part_of_the_rows(boosted):
        sampler = _LOST_BAGS
    if unestimated and wrapped and reloaded:
        evident = _LOST_BASE
    elif classes is None and not wrapped and (unestimated or (not sampler and _roots_vary(trees))):
        evident = _CUSTOM  # it skips the estimate, and has hessians of its own
    unrecorded = "a base_margin" if wrapped else "a base_margin or a custom objective"
    if lost and reloaded:
        unrecorded += ", or settings that saving dropped (set_params restores them)"
    suspects = Suspects(
        evident=evident,
        midway="training on from an xgb_model, or a callback that changes settings",
        throughout=unrecorded if at_mean or classes is None else None,
        hint=f" (or else it was trained with {unrecorded})",
    )
    row_sampler = RowSampler(other_sampler=sampler, share=share)
    if share is not None and (settings["device"] != "cpu" or settings["seed_per_iteration"] != "0"):
        row_sampler = replace(row_sampler, unreplayable=_UNKNOWN_BAGS)
    elif sampler is not None:
        sampling = Sampling(
            seed=int(settings["seed"]),
            share=share,
            method=settings["tree_method"],
            n_parallel=n_parallel,
            n_features=int(learner["learner_model_param"]["num_feature"]),
            n_threads=int(settings["nthread"]),
            skips_first_word=installed_version("xgboost") < (3, 3),
            samples_columns=reloaded or any(float(settings[name]) < 1 for name in _COLUMN_SHARES),
        )
        bags = partial(BagSearch, sampling, trees, len(data.y))
        row_sampler = replace(row_sampler, start_bags=bags)
    return replace(boosted, sampler=row_sampler, suspects=suspects), calls


def _was_reloaded(learner: dict[str, Any]) -> bool:
    """Say whether the settings were dropped. Training sets a metric, which goes with them."""
    return not learner["metrics"]


def _wrapper_settings(model: Any) -> dict[str, Any]:
    """Return the settings that a wrapper holds, as it does after a pickle from another version."""
    held = vars(model) | (getattr(model, "kwargs", None) or {})
    names = (*_DEFAULTS, "min_child_weight", "subsample", "seed", "tree_method")
    values = {name: held.get(name, held.get(_WRAPPER_NAMES.get(name, name))) for name in names}
    return {k: v for k, v in values.items() if isinstance(v, int | float | str | np.number)}


def _is_estimated(
    base: Array, outcomes: Array, given: Array | None, weights: Array | None, classes: Any
) -> bool:
    """Say whether the initial scores are what XGBoost estimates from these outcomes."""
    for each in (given, weights):
        mean = np.average(outcomes, axis=0, weights=each)
        if classes is None:
            return bool(np.allclose(base, mean, 0, 4 * FLOAT32_EPS * np.abs(outcomes).max()))
        if len(classes) > 2:
            logs = np.log(np.maximum(mean, 1e-16))
            return bool(np.ptp(base - logs) < 1e-4)
        means = [mean, expit(4 * mean - 2)]  # 2.1 takes one Newton step
        if np.isclose(expit(base), means, 0, 1e-6).any():
            return True
    return False


def _roots_vary(trees: list[Tree]) -> bool:
    """Say whether nearly every tree saw another total, as no change of data explains."""
    roots = np.array([tree.totals.sum() for tree in trees])
    return bool(np.count_nonzero(np.abs(np.diff(roots)) > 1e-5 * roots[0]) > len(roots) / 2)


def _saw_part_of_the_rows(boosted: Boosted) -> bool:
    """Say whether a model that has lost its settings was subsampled."""
    roots = np.array([tree.totals.sum() for tree in boosted.trees])
    hessians = boosted.loss.derivatives(boosted.outcomes[:1].T, boosted.base[:, None])[1]
    if hessians is None and np.ptp(roots) > 1e-5 * roots[0]:
        return True
    hessian = 1.0 if hessians is None else hessians[0, 0]
    total = len(boosted.outcomes) if boosted.weights is None else boosted.weights.sum()
    return bool(roots[0] < (1 - 1e-4) * hessian * total)


def _refuse_code_for_missing(boosted: Boosted, calls: "_Calls", data: TrainingData) -> None:
    """Name a value of X that was missing in training. A Booster keeps no such code."""
    X = data.X.select_dtypes("number") if isinstance(data.X, pd.DataFrame) else data.X
    values = np.empty(0) if sparse.issparse(X) else as_matrix(X)
    values = values[np.isfinite(values)]
    for code in dict.fromkeys([values.min(initial=0), values.max(initial=0), 0.0, -1.0]):
        if np.count_nonzero(values == code) > 1:
            own = copy.copy(calls)
            own.missing = code
            if exact_route(boosted, data, own.leaves(data.X)):
                why = "it saw those entries of X as missing, and a Booster does not keep that code"
                remedy = f"Replace {code:g} with NaN, in X and in the queries"
                raise refuse_setting(calls.model, f"missing={code:g}", why, remedy) from None


class _Calls:
    """Asks a wrapper or a Booster for leaves and for scores."""

    def __init__(self, model: Any, booster: Any, n_rounds: int, size: int) -> None:
        self.model, self.wrapped = model, model is not booster
        # A Booster trains on in place. A slice would lose the categories that it has seen.
        self.booster = booster if self.wrapped else booster.copy()
        self.n_rounds, self.size = n_rounds, size
        self.missing = getattr(model, "missing", None)

    def leaves(self, X: Rows) -> Array:
        found = self._predict(self.booster, X, pred_leaf=True, iteration_range=(0, self.n_rounds))
        return trees_by_rows(found, count_rows(X), self.size)

    def predictor(self, data: TrainingData, classes: Any) -> Callable[[Rows], Array] | None:
        """Return the route's ``predict``, where the model's own does not serve."""

        def predict(X: Rows) -> Array:
            ask = self.model.predict if self.wrapped else partial(self._predict, self.model)
            scores = ask(X, output_margin=True)
            if classes is None:
                return data.pick_column(scores)
            return class_score(scores, data.class_position(classes), len(classes))

        return None if classes is None and self.wrapped else predict

    def _predict(self, booster: Any, X: Rows, **options: Any) -> Any:
        from xgboost import DMatrix

        # Rows without names go by position, as they do in the wrapper's predict.
        described = {"feature_names": booster.feature_names, "feature_types": booster.feature_types}
        if column_labels(X) is not None:
            types = getattr(self.model, "feature_types", None) if self.wrapped else None
            described = {"feature_types": types}
        try:
            rows = DMatrix(X, missing=self.missing, enable_categorical=True, **described)
            return booster.predict(rows, **options)
        except ValueError as error:
            raise InputError(f"XGBoost does not accept X: {error}") from error


def _refuse_unsupported(model: Any, learner: dict[str, Any]) -> None:
    why, train = "its leaves are not plain Newton steps", learner["learner_train_param"]
    objective = getattr(model, "objective", None)
    if callable(objective):
        raise refuse_setting(model, "a custom objective", why, "Use reg:squarederror")
    settings = learner["gradient_booster"].get("tree_train_param", {})
    chosen = train | settings | learner["gradient_booster"].get("dart_train_param", {})
    chosen["objective"] = learner["objective"]["name"]  # with aliases such as reg:linear resolved
    require_settings(model, chosen, _ALLOWED, why)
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
    gain = np.array(record["loss_changes"])[reachable & (left >= 0)].sum()
    return Tree(values, totals, rate, l2, output, rate_is_doubtful=True, gain=gain)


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
    outcomes = data.class_indicators(classes)
    return outcomes, classes, logit(base) if n_scores == 1 else np.broadcast_to(base, n_scores)
