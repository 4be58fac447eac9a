"""CatBoost."""

import json
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np

from skdual._errors import Cause, refuse_setting
from skdual._inputs import private_copy
from skdual._tolerances import FLOAT32_EPS
from skdual._typing import Array, Rows
from skdual.adapters import Route, TrainingData, register_adapter
from skdual.adapters._boosting.leaf_rules import NewtonRule
from skdual.adapters._boosting.losses import ExactHuber, LogLoss, Loss, SquaredError, Tweedie
from skdual.adapters._boosting.model import Boosted, Suspects
from skdual.adapters._boosting.readers.catboost_categories import training_leaves
from skdual.adapters._boosting.readers.catboost_splits import branching
from skdual.adapters._boosting.renewal import Quantile
from skdual.adapters._boosting.route import (
    boosting_route,
    exact_route,
    explained_output,
    within_limit,
)
from skdual.adapters._boosting.solved_leaves import IteratedRule, JointRule
from skdual.adapters._boosting.trees import Precision, Tree, trees_by_rows
from skdual.adapters._checks import require_settings
from skdual.adapters._links import IDENTITY, LOG
from skdual.adapters._quantiles import lower

_LOSSES = (
    "RMSE",
    "MAE",
    "Quantile",
    "Huber",
    "Poisson",
    "Tweedie",
    "Logloss",
    "CrossEntropy",
    "MultiClass",
)
#: Settings that change how leaves are computed, and the value at which they do not.
_ALLOWED = {
    "loss_function": _LOSSES,
    "langevin": (False,),
    "posterior_sampling": (False,),
    "model_shrink_rate": (0,),
    "eval_fraction": (0,),
    "approx_on_full_history": (False,),
}
_RESCALED = Cause(
    "set_scale_and_bias rescaled it after training", "Explain it as it was before that call."
)
_SHIFTED = Cause(
    "Its trees follow from these data, but its bias is not their mean. Either set_scale_and_bias "
    "moved it, or a constant has been added to y",
    "Explain it as it was trained, on the same y.",
)


@register_adapter(
    "catboost.CatBoost",
    "catboost.CatBoostClassifier",
    "catboost.CatBoostRegressor",
    takes_init_score=True,
)
def catboost(model: Any, data: TrainingData) -> Route:
    """The boosting recursion on all rows, since row sampling affects only the splits.

    The penalty is ``l2_leaf_reg`` times the mean row weight. Categories' encodings are held fixed.
    """
    settings, options = _settings(model)
    loss = _loss(settings["loss_function"], options)
    scale, bias = model.get_scale_and_bias()
    base = np.ravel(bias).astype(float)
    outcomes, classes, weights = _outcomes(model, settings, data, len(base))
    weights = None if weights is None else weights.astype(np.float32).astype(float)
    source, sizes = model.copy(), model.get_tree_leaf_counts()  # a refit works in place

    def tree_leaves(X: Rows) -> Array:
        found = source.calc_leaf_indexes(private_copy(X))  # it locks the arrays it gets
        return trees_by_rows(found, len(found), sizes.max())

    def ask(X: Rows, raw: bool, init_score: Array | None) -> Array:
        kind = "RawFormulaVal"
        if not raw and init_score is None and loss.link is not IDENTITY:
            kind = "Exponent" if loss.link is LOG else "Probability"
        values = np.asarray(model.predict(X, prediction_type=kind))
        values = values.reshape(len(values), -1)[:, -len(base) :]  # one score gives two columns
        if init_score is None:
            return values
        return values + init_score if raw else loss.link.mean((values + init_score).T).T

    labels = outcomes[:, 0] if len(base) == 1 else outcomes.argmax(axis=1)
    boosted = Boosted(
        "catboost",
        _trees(model, settings, scale, len(base), weights),
        lambda X: tree_leaves(X).repeat(len(base), axis=0),
        partial(branching, source, len(base)),
        outcomes,
        base,
        init_score=data.initial_scores(len(base)),
        output=explained_output(data, classes, len(base)),
        classes=classes,
        weights=weights,
        per_round=len(base),
        ask=ask,
        has_usual_methods=hasattr(model, "score")
        and hasattr(model, "predict_proba") == (classes is not None),
        loss=loss,
        leaf_rule=_leaf_rule(model, settings, loss),
        precision=Precision(
            gradients=FLOAT32_EPS, nudge=options.get("delta", 1e-6) * isinstance(loss, Quantile)
        ),
    )
    within_limit(boosted)
    found = training_leaves(model, data.X, labels, tree_leaves(data.X)).repeat(len(base), axis=0)
    # Training from an init_model switches the setting off, and keeps that model's mean.
    at_mean, averaged = boosted.starts_at_reference, settings.get("boost_from_average", False)
    boosted = replace(boosted, base_is_estimated=averaged or (at_mean and bool(base.any())))
    evident = _RESCALED if scale != 1 else None
    if scale == 1 and averaged and not at_mean:
        unshifted = replace(boosted, base=np.average(outcomes, 0, boosted.base_weights))
        evident = _SHIFTED if exact_route(unshifted, data, found) else None
    may_have_baseline = not boosted.base_is_estimated and data.init_score is None
    others = ["a baseline, to be passed as init_score="] * may_have_baseline
    # Encodings follow the order of the rows, so in another order only some trees are spoiled.
    encodes = bool(model.get_cat_feature_indices())
    others += ["an init_model, or a Pool with group_id or timestamps"] * encodes
    suspects = Suspects(
        evident=evident,
        midway=None if encodes else "training from an init_model with other settings or other data",
        throughout="a baseline" if may_have_baseline and classes is None else None,
        hint=f" (or else it was trained with {', or '.join(others)})" * bool(others),
    )
    return boosting_route(replace(boosted, suspects=suspects), data, found)


def _settings(model: Any) -> tuple[dict[str, Any], dict[str, float]]:
    """Return the model's settings and those of its loss, unless they have no route."""
    metadata = model.get_metadata()
    if "params" not in metadata:
        why = "it keeps no settings to replay"
        raise refuse_setting(
            model, "trees from sum_models", why, "Explain the models that were summed"
        )
    settings, why = model.get_all_params(), "its leaves are not plain Newton steps"
    settings["loss_function"], _, options = settings["loss_function"].partition(":")
    require_settings(model, settings, _ALLOWED, why)
    method = "Exact" if settings["loss_function"] in ("MAE", "Quantile") else "Newton"
    methods = (method, "Gradient") if settings["loss_function"] == "RMSE" else (method,)
    require_settings(model, settings, {"leaf_estimation_method": methods}, why)
    if settings.get("monotone_constraints"):
        why = "it then fits each tree's leaves together"
        raise refuse_setting(
            model, "monotone_constraints", why, "Refit without, or use LightGBM's or XGBoost's"
        )
    if "target_border" in settings:
        why = "its classes are not the values of y"
        raise refuse_setting(model, "target_border", why, "Fit it to y > target_border")
    if json.loads(metadata.get("output_options", "{}")).get("final_ctr_computation_mode") == "Skip":
        why = "it cannot predict without its encodings"
        raise refuse_setting(model, "final_ctr_computation_mode=Skip", why, "Refit without it")
    pairs = (option.split("=") for option in options.split(";") if option)
    return settings, {name: float(value) for name, value in pairs if name != "use_weights"}


def _loss(name: str, options: dict[str, float]) -> Loss:
    match name:
        case "MAE" | "Quantile":
            return Quantile([options.get("alpha", 0.5)], lower, weighs_leaves=False)
        case "Huber":
            return ExactHuber(options["delta"])
        case "Poisson" | "Tweedie":
            return Tweedie(options.get("variance_power", 1))
        case "Logloss" | "CrossEntropy" | "MultiClass":
            return LogLoss(is_softmax=name == "MultiClass")
    return SquaredError()


def _leaf_rule(model: Any, settings: dict[str, Any], loss: Loss) -> NewtonRule:
    n_steps = settings["leaf_estimation_iterations"]
    if settings["loss_function"] == "MultiClass":
        require_settings(
            model,
            settings,
            {"leaf_estimation_iterations": (1,)},
            "several classes are followed for one step",
        )
        return JointRule()
    if n_steps == 1 or isinstance(loss, Quantile):
        return NewtonRule()
    return IteratedRule(
        n_steps=n_steps, backtracks=settings["leaf_estimation_backtracking"] != "No"
    )


def _outcomes(
    model: Any, settings: dict[str, Any], data: TrainingData, n_scores: int
) -> tuple[Array, Any, Array | None]:
    """Return the outcomes, the classes if any, and the row weights."""
    name, weights = settings["loss_function"], data.sample_weight
    if name in ("Logloss", "MultiClass") or (
        name == "CrossEntropy" and np.isin(data.y, (0, 1)).all()
    ):
        classes = model.classes_ if len(model.classes_) else np.arange(2)
        if by_class := settings.get("class_weights"):
            weights = data.weights * np.take(by_class, data.class_codes(classes))
        return data.class_indicators(classes, n_scores), classes, weights
    return data.pick([data.outcomes])[:, None].astype(np.float32).astype(float), None, weights


def _trees(
    model: Any, settings: dict[str, Any], scale: float, n_scores: int, weights: Array | None
) -> list[Tree]:
    """Return a tree for each of the model's and each score."""
    ends = np.cumsum(model.get_tree_leaf_counts())
    values = scale * model.get_leaf_values().reshape(-1, n_scores)
    # It gives no totals for several scores, and credits weights to other rows once it has shuffled.
    has_totals = n_scores == 1 and (weights is None or not model.get_cat_feature_indices())
    totals = model.get_leaf_weights() if has_totals else np.full(len(values), np.nan)
    l2 = settings["l2_leaf_reg"] * (1 if weights is None else weights.mean())
    l2 *= settings["leaf_estimation_method"] != "Exact"
    return [
        Tree(own[:, output], held, settings["learning_rate"], l2, output)
        for own, held in zip(np.split(values, ends[:-1]), np.split(totals, ends[:-1]), strict=True)
        for output in range(n_scores)
    ]
