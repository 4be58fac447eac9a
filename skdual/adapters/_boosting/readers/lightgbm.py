"""The adapter of LightGBM's wrappers and boosters."""

import copy
import re
from dataclasses import replace
from typing import Any

import numpy as np
from sklearn.utils.class_weight import compute_sample_weight

from skdual._errors import Cause
from skdual._inputs import column_labels, count_rows, require_same_columns
from skdual._tolerances import FLOAT32_EPS
from skdual._typing import Array, Rows
from skdual.adapters import Route, TrainingData, register_adapter
from skdual.adapters._boosting.losses import Loss
from skdual.adapters._boosting.model import Boosted, Suspects
from skdual.adapters._boosting.readers.lightgbm_objectives import losses
from skdual.adapters._boosting.readers.lightgbm_text import ModelText
from skdual.adapters._boosting.route import boosting_route, explained_output, within_limit
from skdual.adapters._links import IDENTITY
from skdual.exceptions import ReconstructionError

_INIT_SCORE = Cause(
    "It was trained with an init_score, which it does not keep",
    "Pass it to fit as init_score=, and that of the queries to explain.",
)
#: Of the rows, the share in which two features of one bundle may both be set.
_BUNDLE_CONFLICTS = 1e-4


@register_adapter(
    "lightgbm.Booster", "lightgbm.LGBMClassifier", "lightgbm.LGBMRegressor", takes_init_score=True
)
def lightgbm(model: Any, data: TrainingData) -> Route:
    """As gradient boosting, with L2 in each leaf. L1 shrinkage and clipping are offset."""
    booster = getattr(model, "booster_", model)
    columns = column_labels(data.X)
    _require_feature_names(booster, columns)
    text = ModelText(model, booster)
    weights = data.sample_weight
    classes = _classes(model, text, data)
    if classes is None:
        outcomes = data.pick([data.outcomes])[:, None]
    else:
        outcomes = data.class_indicators(classes, text.n_scores)
    if getattr(model, "class_weight", None) is not None:
        weights = data.weights * compute_sample_weight(model.class_weight, data.y)
    source, n_rounds = copy.copy(model) if model is not booster else booster, text.n_rounds

    def leaves(X: Rows) -> Array:
        require_same_columns(columns, X)  # LightGBM itself goes by position
        found = source.predict(X, pred_leaf=True, num_iteration=n_rounds)
        return text.compact(found, count_rows(X))

    init_score = data.initial_scores(text.n_scores)
    is_classifier = hasattr(model, "predict_proba")

    def describe(loss: Loss) -> Boosted:
        def ask(X: Rows, raw: bool, init_score: Array | None) -> Any:
            require_same_columns(columns, X)
            if init_score is None:
                # A forest's raw score is its trees' sum, and its prediction follows their mean.
                return model.predict(X, raw_score=raw) / (n_rounds if raw and text.is_forest else 1)
            scores = model.predict(X, raw_score=True).reshape(init_score.shape) + init_score
            return scores if raw else loss.link.mean(scores.T).T

        boosted = text.describe(leaves, outcomes, weights, loss, init_score)
        usual = model is not booster and is_classifier == (classes is not None)
        output = explained_output(data, classes, text.n_scores)
        boosted = replace(boosted, output=output, classes=classes, ask=ask, has_usual_methods=usual)
        return replace(boosted, suspects=_suspects(model, booster, text, boosted, weights is None))

    # LightGBM drops weights that are all one.
    weights = None if weights is None or (weights == 1).all() else weights
    first, *others = losses(text.settings, text.n_scores, weighted=weights is not None)
    boosted, found = within_limit(describe(first)), leaves(data.X)
    return boosting_route(boosted, data, found, ((describe(loss), found) for loss in others))


def _classes(model: Any, text: ModelText, data: TrainingData) -> Any:
    """Return the class labels; None in regression, also of shares between 0 and 1."""
    objective = text.settings["objective"]
    if objective not in ("binary", "cross_entropy", "multiclass"):
        return None
    if hasattr(model, "classes_"):
        return model.classes_
    labels = np.unique(data.y)
    if objective == "cross_entropy" and not np.isin(labels, (0, 1)).all():
        return None
    # A binary Booster takes any two labels about zero.
    signed = text.n_scores == 1 and len(labels) == 2 and labels.dtype.kind in "if" and labels[0] < 0
    return labels if signed else np.arange(max(text.n_scores, 2))


def _suspects(
    model: Any, booster: Any, text: ModelText, boosted: Boosted, unweighted: bool
) -> Suspects:
    settings, reloaded, evident = text.settings, text.was_reloaded, None
    first = text.records[0]
    hessians, counts = text.first_totals()
    # In a first tree all rows have one hessian, unless they have weights or scores of their own.
    uneven = len(counts) > 1 and np.ptp(hessians / counts) > 1e-3 * hessians.sum() / counts.sum()
    has_scores = boosted.init_score is not None
    size = np.abs(boosted.outcomes).max() if boosted.loss.link is IDENTITY else 1
    bare_classifier = model is booster and boosted.classes is not None
    if "refit_decay_rate" in booster.params and not reloaded:
        evident = Cause(
            "Booster.refit blended its leaves with those of other data",
            "Explain the booster as it was before refit.",
        )
    elif uneven and unweighted and not has_scores and not text.weighs_labels and bare_classifier:
        evident = Cause(
            "It was trained with class_weight, sample weights or an init_score, which a Booster "
            "does not keep",
            "Pass the LGBMClassifier itself, or pass sample_weight= or init_score= to fit.",
        )
    elif first["shrinkage"] != "1" and abs(boosted.base[0]) > FLOAT32_EPS * size:
        # The mean would have been folded into the first tree, which then reports a rate of 1.
        evident = _INIT_SCORE
    strays = Cause(
        "A few rows were trained in other leaves than they are predicted in, as enable_bundle "
        "allows where two sparse features are both set",
        "Refit with enable_bundle=False.",
    )
    possible = {
        "refit blended its leaves with those of other data": reloaded,
        "its bagging changed during training": boosted.sampler.start_bags is not None,
        "it had a class_weight, which a Booster does not keep": bare_classifier,
    }
    others = [cause for cause, applies in possible.items() if applies]
    return Suspects(
        evident=evident,
        scores_are_partial=evident is _INIT_SCORE,
        midway="a reset_parameter schedule such as of lambda_l2, an init_model, or refit"
        + ", or with goss" * ("data_sample_strategy" not in settings)
        + ", or with its rows in another order" * (settings.get("data_sample_strategy") == "goss"),
        throughout=None if first["shrinkage"] == "1" or has_scores else "an init_score",
        hint=f" (or else {', or '.join(others)})" if others else "",
        strays=strays if settings["enable_bundle"] == "1" else None,
        # Each of several bundles may have its conflicts, and a bag holds only part of the rows.
        stray_share=10 * _BUNDLE_CONFLICTS * (len(boosted.outcomes) * _BUNDLE_CONFLICTS >= 1),
    )


def _require_feature_names(booster: Any, columns: Any) -> None:
    names = booster.feature_name()
    if columns is not None and names[0] != "Column_0":
        given = [re.sub(r"\s", "_", str(name)) for name in columns]
        if given != names and sorted(given) == sorted(names):
            raise ReconstructionError("the columns of X are its feature names in another order")
