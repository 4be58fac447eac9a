"""Calibration, one-versus-rest and stacking, which turn classifiers' outputs into a probability."""

from collections.abc import Callable
from dataclasses import replace
from functools import partial
from numbers import Integral
from typing import Any

import numpy as np
from scipy.special import expit, logit
from sklearn import get_config
from sklearn.calibration import CalibratedClassifierCV
from sklearn.ensemble import StackingClassifier
from sklearn.model_selection import check_cv
from sklearn.multiclass import OneVsRestClassifier
from sklearn.utils.validation import has_fit_parameter

from skdual._errors import refuse_setting
from skdual._inputs import as_matrix, take_rows
from skdual._sklearn.private import calibrated_parts, calibration_reads_log_odds
from skdual._sklearn.walk import is_frozen, unwrap
from skdual._typing import Array, Rows
from skdual.adapters import Route, TrainingData, register_adapter
from skdual.adapters._linear.coefficients import read_linear_model
from skdual.adapters._links import IDENTITY, LOGIT, SOFTMAX
from skdual.adapters._meta.members import as_exact_as, class_route, member_route, members_form
from skdual.adapters._meta.on_top import Head, route_on_top
from skdual.exceptions import ReconstructionError, UnsupportedEstimatorError
from skdual.operators import Terms


@register_adapter(CalibratedClassifierCV, route="calibrated")
def calibrated(model: CalibratedClassifierCV, data: TrainingData) -> Route:
    """The mean over folds of the classifier's weights, times the slope of its calibration curve.

    The curve is held fixed. What it gives where all outcomes are neutral, less the class's share,
    is the offset.
    """
    parts, classes = calibrated_parts(model), model.classes_
    positions = range(len(classes)) if len(classes) > 2 else [1]
    routes = []
    for (member, calibrators), rows in zip(
        parts, _training_rows(model, data, len(parts)), strict=True
    ):
        seen = data if rows is None else data.subset(rows)
        takes_weights = (
            get_config()["enable_metadata_routing"]
            or is_frozen(member)
            or has_fit_parameter(member, "sample_weight")
        )
        seen = seen if takes_weights else replace(seen, sample_weight=None)
        inputs = []
        for position in positions:
            try:
                route = class_route(model, member, seen, position, _method_read(member))
            except ReconstructionError as error:
                hint = " (a frozen classifier needs its own rows, not those of the calibration)"
                raise ReconstructionError(f"{error}{hint * is_frozen(member)}") from None
            if rows is not None:
                own = replace(data, output=classes[position])
                route = replace(route.on_rows(rows, own, classes), predict=route.predict)
            inputs.append((route, position))
        curves = _curves(model, member, calibrators, data.X)
        head = Head(SOFTMAX if len(classes) > 2 else IDENTITY, np.eye(len(inputs)), curves=curves)
        routes.append(route_on_top("calibrated", inputs, head, data, classes))

    def weights(X: Rows) -> Terms:
        return Terms.sum({name: r.evaluate(X).scaled(1 / len(folds)) for name, r in folds.items()})

    folds = {f"fold_{k}": route for k, route in enumerate(routes)}
    form = partial(members_form, folds, np.full(len(routes), 1 / len(routes)))
    return as_exact_as(routes, Route("calibrated", weights, scale="probability", build_form=form))


def _training_rows(model: Any, data: TrainingData, n_folds: int) -> list[Array | None]:
    """Return the rows that each fold's classifier was fitted on; None for all."""
    if not model.ensemble or is_frozen(model.estimator) or isinstance(model.cv, str):
        return [None] * n_folds
    splitter = check_cv(model.cv, data.y, classifier=True)
    shuffles = getattr(splitter, "shuffle", hasattr(splitter, "random_state"))
    try:
        splits = (
            []
            if shuffles and not isinstance(splitter.random_state, Integral)
            else list(splitter.split(data.X, data.y))
        )
    except ValueError:  # it needs groups
        splits = []
    if len(splits) != n_folds:
        why = "its folds cannot be drawn again"
        remedy = "Give cv an integer random_state, or a list of splits, or use ensemble=False"
        raise refuse_setting(model, f"cv={type(model.cv).__name__}", why, remedy)
    if max(np.max(rows) for rows, _ in splits) >= len(data.y):
        raise ReconstructionError("its splits name more rows")
    return [np.arange(len(data.y))[rows] for rows, _ in splits]


def _method_read(member: Any) -> str:
    """Return the method whose output the calibrators were fitted to."""
    methods = ["decision_function", "predict_proba"]
    order = reversed(methods) if calibration_reads_log_odds() else methods
    return next(method for method in order if hasattr(member, method))


def _curves(
    model: Any, member: Any, calibrators: list[Any], X: Rows
) -> list[Callable[[Array], Array]]:
    """Return the map to the probability of two classes, or to each log before it is normalised."""
    n_classes, has_scores = len(model.classes_), _method_read(member) == "decision_function"
    edge = 0.0  # where probabilities are clipped, if their logs are taken
    if not has_scores and calibration_reads_log_odds():
        edge = float(np.finfo(member.predict_proba(take_rows(X, np.arange(1))).dtype).eps)

    def curve(calibrator: Any, outputs: Array) -> Array:
        if edge and model.method == "sigmoid":
            outputs = logit(np.clip(outputs, edge, 1 - edge))
        return np.asarray(calibrator.predict(outputs))

    def tempered(outputs: Array) -> Array:
        if not has_scores:
            outputs = np.log(np.clip(outputs, edge, 1 - edge) if edge else outputs + 1e-12)
        return float(calibrators[0].beta_) * outputs

    if model.method != "temperature":
        curves = [partial(curve, each) for each in calibrators]
        return [each if n_classes == 2 else partial(_log, each) for each in curves]
    if n_classes == 2:
        return [lambda s: expit(tempered(s) - tempered(-s if has_scores else 1 - s))]
    return [tempered] * n_classes


def _log(curve: Callable[[Array], Array], outputs: Array) -> Array:
    return np.log(np.maximum(curve(outputs), 1e-300, dtype=float))


@register_adapter(OneVsRestClassifier, route="one_vs_rest")
def one_vs_rest(model: OneVsRestClassifier, data: TrainingData) -> Route:
    """The weights of the class's own model. Where probabilities are normalised, those of all
    classes, times the slopes of that normalisation.
    """
    classes, codes = model.classes_, data.class_codes(model.classes_)
    position = data.class_position(classes)
    by_score = not hasattr(model, "predict_proba") or (
        data.scale == "link" and hasattr(model, "decision_function")
    )
    method = "decision_function" if by_score else "predict_proba"

    def route_of(k: int) -> Route:
        is_binary = len(classes) == 2
        own = replace(data, y=1 * (codes == (1 if is_binary else k)), output=k if is_binary else 1)
        return member_route(model, model.estimators_[0 if is_binary else k], own, method)

    if by_score or len(classes) == 2:
        route = route_of(position)
        return route.with_weights(route.evaluate, classes=classes, build_form=route.form)
    inputs = [(route_of(k), k) for k in range(len(classes))]
    head = Head(SOFTMAX, np.eye(len(classes)), curves=[partial(_log, np.asarray)] * len(classes))
    return route_on_top("one_vs_rest", inputs, head, data, classes)


@register_adapter(StackingClassifier, route="stacking")
def stacking_classifier(model: StackingClassifier, data: TrainingData) -> Route:
    """The members' weights, times the slopes of the final logistic model, which is held fixed.

    Any features passed through are offset.
    """
    classes, (steps, final) = model.classes_, unwrap(model.final_estimator_)
    data.class_codes(classes)  # refuses several label columns
    positions = range(len(classes)) if len(classes) > 2 else [1]
    try:
        scores = [read_linear_model(final, position) for position in positions]
    except UnsupportedEstimatorError:
        scores = []
    if not scores or steps or scores[0].scale != "log_odds":
        setting = f"final_estimator={type(model.final_estimator_).__name__}"
        why = "only a plain logistic model keeps the members' weights"
        raise refuse_setting(model, setting, why, "Use LogisticRegression")
    inputs = [
        (class_route(model, member, data, position, method), position)
        for member, method in zip(model.estimators_, model.stack_method_, strict=True)
        for position in positions
    ]
    intercepts, mix, slopes = np.hsplit(
        np.array([each.params for each in scores]), [1, 1 + len(inputs)]
    )
    head = Head(SOFTMAX if len(classes) > 2 else LOGIT, mix, intercepts)
    if slopes.size:
        mean = (as_matrix(data.X) @ slopes.T).mean(axis=0)[:, None]
        head = replace(head, intercepts=intercepts + mean, passed=np.hstack([-mean, slopes]))
    return route_on_top("stacking", inputs, head, data, classes)
