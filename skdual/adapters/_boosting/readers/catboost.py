"""CatBoost."""

from dataclasses import replace
from typing import Any

import numpy as np

from skdual._errors import Cause, refuse_setting
from skdual._inputs import private_copy
from skdual._tolerances import FLOAT32_EPS
from skdual._typing import Array, Rows
from skdual.adapters import Route, TrainingData, register_adapter
from skdual.adapters._boosting.model import Boosted, Suspects
from skdual.adapters._boosting.route import boosting_route, exact_route
from skdual.adapters._boosting.trees import Precision, Tree, trees_by_rows
from skdual.adapters._checks import require_settings

#: Settings that change how leaves are computed, and the value at which they do not.
_ALLOWED = {
    "loss_function": ("RMSE",),
    "leaf_estimation_iterations": (1,),
    "langevin": (False,),
    "posterior_sampling": (False,),
    "model_shrink_rate": (0,),
    "eval_fraction": (0,),
}
_RESCALED = Cause(
    "set_scale_and_bias rescaled it after training", "Explain it as it was before that call."
)
_SHIFTED = Cause(
    "Its trees follow from these data, but its bias is not their mean. Either set_scale_and_bias "
    "moved it, or a constant has been added to y",
    "Explain it as it was trained, on the same y.",
)


@register_adapter("catboost.CatBoostRegressor", takes_init_score=True)
def catboost(model: Any, data: TrainingData) -> Route:
    """The boosting recursion on all rows, since row sampling affects only the splits.

    The penalty is ``l2_leaf_reg`` times the mean sample weight.
    """
    if "params" not in model.get_metadata():
        why = "it keeps no settings to replay"
        raise refuse_setting(
            model, "trees from sum_models", why, "Explain the models that were summed"
        )
    settings = model.get_all_params()
    why = "its leaves are not plain Newton steps"
    if settings.get("monotone_constraints"):
        raise refuse_setting(model, "monotone_constraints", why, "Refit without them")
    require_settings(model, settings, _ALLOWED, why)
    if model.get_cat_feature_indices() or model.get_text_feature_indices():
        why = "it encodes them with the outcomes, in a random order"
        raise refuse_setting(model, "cat_features or text_features", why, "One-hot encode them")
    scale, bias = model.get_scale_and_bias()
    ends = np.cumsum(model.get_tree_leaf_counts())[:-1]
    l2 = settings["l2_leaf_reg"] * data.weights.mean()
    values, totals = (
        np.split(v, ends) for v in (model.get_leaf_values(), model.get_leaf_weights())
    )
    rate = settings["learning_rate"]
    trees = [Tree(scale * v, t, rate, l2) for v, t in zip(values, totals, strict=True)]
    source = model.copy()  # a refit works in place
    size = max(len(tree.values) for tree in trees)

    def leaves(X: Rows) -> Array:
        found = source.calc_leaf_indexes(private_copy(X))  # it locks the arrays it gets
        return trees_by_rows(found, len(found), size)

    def ask(X: Rows, raw: bool, init_score: Array | None) -> Array:
        return np.asarray(model.predict(X)[:, None] + (0 if init_score is None else init_score))

    outcomes = data.pick([data.outcomes])[:, None].astype(np.float32).astype(float)
    mean = np.average(outcomes, 0, data.sample_weight)
    at_mean = bool(abs(bias - mean[0]) <= 4 * FLOAT32_EPS * np.abs(outcomes).max())
    boosted = Boosted(
        "catboost",
        trees,
        leaves,
        outcomes,
        np.array([bias]),
        # Training from an init_model switches the setting off, and keeps that model's mean.
        base_is_estimated=settings["boost_from_average"] or (at_mean and bias != 0),
        init_score=data.initial_scores(1),
        weights=data.sample_weight,
        ask=ask,
        precision=Precision(gradients=FLOAT32_EPS),
    )
    found = leaves(data.X)
    evident = _RESCALED if scale != 1 else None
    if scale == 1 and settings["boost_from_average"] and not at_mean:
        unshifted = replace(boosted, base=mean)
        evident = _SHIFTED if exact_route(unshifted, data, found) else None
    may_have_baseline = not boosted.base_is_estimated and data.init_score is None
    suspects = Suspects(
        evident=evident,
        midway="training from an init_model with other settings or other data",
        throughout="a baseline" if may_have_baseline else None,
        hint=" (or else it was trained with a baseline: pass that as init_score=)"
        * may_have_baseline,
    )
    return boosting_route(replace(boosted, suspects=suspects), data, found)
