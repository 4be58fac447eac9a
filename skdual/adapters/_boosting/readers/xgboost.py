"""XGBoost, read from its JSON model and configuration."""

import copy
import json
import re
from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np
import pandas as pd
from scipy import sparse

from skdual._errors import DART, RANKING, Cause, ReplayError, refuse_setting
from skdual._inputs import as_matrix
from skdual._shapley.form import Form
from skdual._tolerances import FLOAT32_EPS, SIX_DIGITS
from skdual._typing import Array, Rows
from skdual.adapters import Route, TrainingData, register_adapter
from skdual.adapters._boosting.leaf_rules import NewtonRule
from skdual.adapters._boosting.losses import Loss, SquaredError
from skdual.adapters._boosting.model import Boosted, Suspects
from skdual.adapters._boosting.readers import xgboost_objectives as objectives
from skdual.adapters._boosting.readers.xgboost_bags import BagSearch, Sampling
from skdual.adapters._boosting.readers.xgboost_calls import Calls, read_tree
from skdual.adapters._boosting.renewal import Quantile
from skdual.adapters._boosting.route import (
    boosting_route,
    exact_route,
    explained_output,
    within_limit,
)
from skdual.adapters._boosting.sampling import RowSampler
from skdual.adapters._boosting.trees import Precision, Tree
from skdual.adapters._checks import require_settings
from skdual.adapters._links import LOGIT, SOFTMAX
from skdual.adapters._meta.members import as_exact_as
from skdual.adapters._versions import installed_version
from skdual.exceptions import ReconstructionError
from skdual.operators import Terms

#: Settings that change how leaves are computed, and the values at which they do not.
_ALLOWED = {
    "booster": ("gbtree",),
    "objective": objectives.OBJECTIVES,
    "multi_strategy": ("one_output_per_tree",),
    "sampling_method": ("uniform",),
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
    takes_init_score=True,
)
def xgboost(model: Any, data: TrainingData) -> Route:
    """As LightGBM. A ``base_score`` set by the user is offset."""
    booster = model.get_booster() if hasattr(model, "get_booster") else model
    learner = json.loads(booster.save_config())["learner"]
    _refuse_unsupported(model, learner)
    calls = Calls(model, booster, learner)
    if not (levels := objectives.quantile_levels(learner["objective"])):
        return _route(calls, learner, data)
    position, data = objectives.level_position(levels, data.output), replace(data, output=None)
    if len(levels) == 1 or not objectives.smooths_quantiles():
        return replace(_route(calls, learner, data, position), target=data.outcomes)
    routes = [_route(calls, learner, data, level) for level in range(len(levels))]

    def answers(X: Rows, init_score: Array | None = None) -> Array:
        """Its predict sorts each row's quantiles, so where they cross another level answers."""
        chosen = calls.ask(X, True, init_score).argsort(axis=1)[:, position]
        return np.asarray(chosen == np.arange(len(levels))[:, None])

    def weights(X: Rows, **given: Array) -> Terms:
        used = [(k, own) for k, own in enumerate(answers(X, **given)) if own.any()]
        parts = {str(k): routes[k].evaluate(X, **given).scaled(own) for k, own in used}
        return replace(Terms.sum(parts), channels=None)

    def form() -> Form:
        return Form.sum([route.form() for route in routes], factors=answers)

    route = replace(routes[position], weights=weights, target=data.outcomes, build_form=form)
    return as_exact_as(routes, route)


def _route(
    calls: Calls, learner: dict[str, Any], data: TrainingData, level: int | None = None
) -> Route:
    growth = learner["gradient_booster"]
    settings = learner["generic_param"] | growth["gbtree_train_param"] | growth["tree_train_param"]
    # Poisson's limit on a step is also kept with the objective, where saving does not drop it.
    settings["max_delta_step"] = objectives.setting(
        learner["objective"], "max_delta_step", settings["max_delta_step"]
    )
    describe = partial(_describe, calls, learner, data, level)
    n_outputs = int(learner["learner_model_param"]["num_target"])
    loss, *others = objectives.losses(learner["objective"], n_outputs, data.sample_weight)
    boosted, leaves = within_limit(describe(settings, loss)), calls.leaves(data.X)
    if _was_reloaded(learner) and (held := _wrapper_settings(calls.model)):
        # They may be those of a wrapper made to load a file, so they are tested first.
        for each in (loss, *others):
            if route := exact_route(describe(settings | held, each), data, leaves):
                return route
    try:
        alternatives = ((describe(settings, other), leaves) for other in others)
        return boosting_route(boosted, data, leaves, alternatives)
    except (ReconstructionError, ReplayError):
        if not calls.wrapped:
            _refuse_code_for_missing(boosted, calls, data)
        raise


def _describe(
    calls: Calls,
    learner: dict[str, Any],
    data: TrainingData,
    level: int | None,
    settings: dict[str, Any],
    loss: Loss,
) -> Boosted:
    number = {name: float(settings[name]) for name in (*_DEFAULTS, "min_child_weight", "subsample")}
    defaults = _DEFAULTS | {
        "max_delta_step": objectives.setting(learner["objective"], "max_delta_step", 0)
    }
    lost = np.allclose([number[name] for name in defaults], list(defaults.values()))
    rate = number["eta"] / calls.n_parallel
    signs = np.array(re.findall(r"-?\d+", settings["monotone_constraints"]), dtype=int)
    trees = [read_tree(*each, rate, number["lambda"], signs) for each in calls.records]
    min_hessian = 0 if lost else number["min_child_weight"]
    rule = NewtonRule(number["alpha"], number["max_delta_step"], min_hessian, is_known=not lost)
    # Poisson's limit is the library's own guard on its steps, and says nothing about the outcomes.
    rule = replace(rule, clip_shortens=bool(defaults["max_delta_step"]))
    if isinstance(loss, Quantile):
        trees, rule = [tree.as_renewed() for tree in trees], NewtonRule()
    outcomes, classes, base = _outcomes(calls.model, data, learner, loss, level is not None)
    weights, init_score = data.sample_weight, data.initial_scores(len(base))
    if (positive := objectives.setting(learner["objective"], "scale_pos_weight", 1)) != 1:
        if classes is None:
            raise refuse_setting(
                calls.model, "scale_pos_weight", "it is for classes", "Refit without it"
            )
        weights = data.weights * np.where(outcomes[:, 0] == 1, positive, 1)
    boosted = Boosted(
        "xgboost",
        trees,
        calls.leaves,
        calls.branching,
        outcomes,
        base * (init_score is None),  # which replaces it
        init_score=init_score,
        output=explained_output(data, classes, len(base)) if level is None else level,
        classes=classes,
        weights=weights,
        per_round=calls.per_round,
        totals="hessian",
        ask=calls.ask,
        has_usual_methods=calls.wrapped
        and level is None
        and hasattr(calls.model, "predict_proba") == (classes is not None),
        loss=loss,
        leaf_rule=rule,
        precision=Precision(gradients=FLOAT32_EPS, scores=FLOAT32_EPS, rates=2 * SIX_DIGITS),
    )
    sampler = _sampler(boosted, learner, settings, calls.n_parallel, lost)
    return _with_base(replace(boosted, sampler=sampler), calls, learner, data, lost)


def _with_base(
    boosted: Boosted, calls: Calls, learner: dict[str, Any], data: TrainingData, lost: bool
) -> Boosted:
    """Say whether the initial score is the outcomes', and what else may have set it."""
    base, is_squared = boosted.base, isinstance(boosted.loss, SquaredError)
    reloaded, wrapped, has_margin = (
        _was_reloaded(learner),
        calls.wrapped,
        data.init_score is not None,
    )
    averaged = learner["learner_model_param"]["boost_from_average"] == "1" and not has_margin
    if is_squared and len(base) > 1 and np.ptp(base) == 0:
        averaged = False  # before 3.1, all targets start from one number
    # Versions differ in whether scale_pos_weight counts.
    options = (boosted, replace(boosted, unbalanced_weights=data.weights))
    boosted = next((each for each in options if each.starts_at_reference), options[1])
    at_mean = averaged and boosted.starts_at_reference
    default = boosted.loss.link.score(np.array(0.5))
    unestimated = averaged and not at_mean and bool((base == default).all())
    evident = None
    if unestimated and wrapped and reloaded and boosted.loss.link is not SOFTMAX:
        evident = _LOST_BASE
    elif is_squared and not wrapped:
        unsampled = boosted.sampler.other_sampler is None
        # A custom objective skips the estimate, and has hessians of its own.
        evident = _CUSTOM if unestimated or (unsampled and _roots_vary(boosted.trees)) else None
    possible = {
        "a base_margin, to be passed as init_score=": not has_margin,
        "a custom objective": not wrapped,
        "settings that saving dropped (set_params restores them)": lost and reloaded,
    }
    unrecorded = ", or ".join(cause for cause, applies in possible.items() if applies)
    is_plausible = at_mean or boosted.classes is None or _is_newton_step(boosted)
    suspects = Suspects(
        evident=evident,
        midway="training on from an xgb_model, or a callback that changes settings",
        throughout=unrecorded if unrecorded and is_plausible and not has_margin else None,
        hint=unrecorded and f" (or else it was trained with {unrecorded})",
    )
    # Other losses start elsewhere in some versions, which is then carried as an offset.
    estimated = averaged and not unestimated if is_squared else at_mean
    return replace(boosted, base_is_estimated=estimated, suspects=suspects)


def _is_newton_step(boosted: Boosted) -> bool:
    """Say whether a classifier starts one Newton step from even odds, as in 2.1."""
    mean = np.average(boosted.outcomes, 0, boosted.weights)
    return boosted.loss.link is LOGIT and bool(np.allclose(boosted.base, 4 * mean - 2, 0, 1e-5))


def _sampler(
    boosted: Boosted, learner: dict[str, Any], settings: dict[str, Any], n_parallel: int, lost: bool
) -> RowSampler:
    share = float(settings["subsample"]) if float(settings["subsample"]) < 1 else None
    reloaded, other = _was_reloaded(learner), None if share is None else _OTHER_BAGS
    if share is None and lost and reloaded and _saw_part_of_the_rows(boosted):
        other = _LOST_BAGS
    if other is None:
        return RowSampler()
    if share is not None and (settings["device"] != "cpu" or settings["seed_per_iteration"] != "0"):
        return RowSampler(unreplayable=_UNKNOWN_BAGS, other_sampler=other, share=share)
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
    bags = partial(BagSearch, sampling, boosted.trees, len(boosted.outcomes))
    return RowSampler(start_bags=bags, other_sampler=other, share=share)


def _was_reloaded(learner: dict[str, Any]) -> bool:
    """Say whether the settings were dropped. Training sets a metric, which goes with them."""
    return not learner["metrics"]


def _wrapper_settings(model: Any) -> dict[str, Any]:
    """Return the settings that a wrapper holds, as it does after a pickle from another version."""
    held = vars(model) | (getattr(model, "kwargs", None) or {})
    names = (*_DEFAULTS, "min_child_weight", "subsample", "seed", "tree_method")
    values = {name: held.get(name, held.get(_WRAPPER_NAMES.get(name, name))) for name in names}
    return {k: v for k, v in values.items() if isinstance(v, int | float | str | np.number)}


def _roots_vary(trees: Sequence[Tree]) -> bool:
    """Say whether nearly every tree saw another total, as no change of data explains."""
    roots = np.array([tree.totals.sum() for tree in trees])
    return bool(np.count_nonzero(np.abs(np.diff(roots)) > 1e-5 * roots[0]) > len(roots) / 2)


def _saw_part_of_the_rows(boosted: Boosted) -> bool:
    """Say whether a model that has lost its settings was subsampled."""
    roots = np.array([tree.totals.sum() for tree in boosted.trees])
    hessians = boosted.loss.derivatives(boosted.outcomes.T, boosted.initial_scores()).hessians
    if hessians is None and np.ptp(roots) > 1e-5 * roots[0]:
        return True
    total = boosted.row_weights.sum() if hessians is None else boosted.row_weights @ hessians[0]
    return bool(roots[0] < (1 - 1e-4) * total)


def _refuse_code_for_missing(boosted: Boosted, calls: Calls, data: TrainingData) -> None:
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


def _refuse_unsupported(model: Any, learner: dict[str, Any]) -> None:
    why, train = "its leaves are not plain Newton steps", learner["learner_train_param"]
    objective = getattr(model, "objective", None)
    if callable(objective):
        raise refuse_setting(model, "a custom objective", why, "Use reg:squarederror")
    settings = learner["gradient_booster"].get("tree_train_param", {})
    chosen = train | settings | learner["gradient_booster"].get("dart_train_param", {})
    chosen["objective"] = learner["objective"]["name"]  # with aliases such as reg:linear resolved
    if chosen["objective"].startswith("rank:"):
        raise refuse_setting(model, f"objective={chosen['objective']}", *RANKING)
    if chosen["booster"] == "dart" or (
        chosen.get("rate_drop", "0"),
        chosen.get("one_drop", "0"),
    ) != ("0", "0"):
        raise refuse_setting(model, "dart", *DART)
    require_settings(model, chosen, _ALLOWED, why)
    is_median = chosen["objective"] in ("reg:absoluteerror", "reg:quantileerror")
    if is_median and not objectives.smooths_quantiles():
        method = learner["gradient_booster"]["gbtree_train_param"]["tree_method"]
        if method == "exact":
            why = "under this objective its leaves then count signs, and are not quantiles"
            raise refuse_setting(model, "tree_method=exact", why, "Use tree_method=hist")


def _outcomes(
    model: Any, data: TrainingData, learner: dict[str, Any], loss: Loss, has_levels: bool
) -> tuple[Array, Any, Array]:
    """Return the outcomes, the classes if any, and the initial scores."""
    sizes = learner["learner_model_param"]
    base = np.array(sizes["base_score"].strip("[]").split(","), dtype=np.float32).astype(float)
    n_scores = max(int(sizes["num_class"]), int(sizes["num_target"]))
    base = np.clip(base, 1e-6, 1 - 1e-6) if loss.link is LOGIT else base  # as XGBoost does
    base = np.broadcast_to(base if loss.link is SOFTMAX else loss.link.score(base), n_scores)
    is_binary = hasattr(model, "predict_proba") or np.isin(data.y, (0, 1)).all()
    if loss.link is SOFTMAX or (loss.link is LOGIT and is_binary):
        classes = np.arange(max(n_scores, 2))
        return data.class_indicators(classes, n_scores), classes, base
    data.pick(range(1 if has_levels else n_scores))
    outcomes = data.y.reshape(len(data.y), -1).astype(np.float32).astype(float)
    return np.broadcast_to(outcomes, (len(outcomes), n_scores)), None, base
