"""Logistic regression."""

from typing import Any, NamedTuple

import numpy as np
from scipy.special import expit, softmax
from sklearn import __version__ as sklearn_version
from sklearn.linear_model import LogisticRegression, LogisticRegressionCV
from sklearn.utils.class_weight import compute_sample_weight

from skdual._errors import refuse_setting
from skdual._inputs import as_matrix
from skdual._tolerances import NOTICEABLE, SOLVER_SLACK
from skdual._typing import Array, Matrix
from skdual.adapters import Route, TrainingData, register_adapter
from skdual.adapters._linear.coefficients import stacked_coefficients
from skdual.adapters._linear.features import Features
from skdual.adapters._linear.linked import LinkedModel, frozen_route
from skdual.adapters._linear.route import optimality_gaps
from skdual.adapters._linear.verify_iterative import accept_solution, hit_max_iter
from skdual.adapters._links import LOGIT, SOFTMAX
from skdual.adapters._reference import Output, Reference
from skdual.exceptions import ReconstructionError


class _Solution(NamedTuple):
    X: Matrix
    #: The intercept and the features by the scores: one for two classes, else one each.
    params: Array
    scores: Array
    weights: Array
    l1: float
    l2: float


@register_adapter(LogisticRegression, LogisticRegressionCV, closed_form=False)
def logistic(model: Any, data: TrainingData) -> Route:
    """The class's share, plus ``slope(x) x (X' diag(s slope) X + l2 I)^-1 X'S`` around it.

    That runs over the non-zero coefficients, and over all classes together if there are more than
    two. L1 shrinkage is the offset.
    """
    classes = model.classes_
    codes = data.class_codes(classes)
    if len(np.unique(codes)) < len(classes):
        raise ReconstructionError("y lacks some of its classes")
    _refuse_unsupported(model)
    l1, l2 = _penalties(model)
    weights = data.weights * class_weights(model, data, codes)
    params = stacked_coefficients(model).T
    X = as_matrix(data.X)
    scores = X @ params[1:] + params[0]
    solution = _Solution(X, params, scores, weights, l1, l2)
    link = LOGIT if len(classes) == 2 else SOFTMAX
    reference = Reference(link, data.class_indicators(classes).T, weights)
    used = np.abs(params).sum(axis=1) if l1 else None
    if bias := _penalised_intercept(model):
        features, design = Features.fit_penalised(X, bias, used)
    else:
        columns = None if used is None else np.flatnonzero(used[1:])
        features, design = Features.fit(X, model.fit_intercept, columns)
    params = np.column_stack([features.parameters(each[0], each[1:]) for each in params.T])
    fitted = LinkedModel(features, design, params, weights, l1, l2)
    route, gap = frozen_route("logistic", fitted, Output.chosen(reference, data, classes))
    solver, exhausted = _solver(model), hit_max_iter(model)
    stochastic = solver in ("sag", "saga")  # these have no test of optimality
    optimal = gap <= NOTICEABLE if stochastic else _is_optimal(model, data, solution)
    random = stochastic or (solver == "liblinear" and bool(l1 or _setting(model, "dual")))
    how = accept_solution(model, data, optimal, exhausted=exhausted, random=random, gap=gap)
    return route.inexact(how)


def _refuse_unsupported(model: Any) -> None:
    if not getattr(model, "refit", True):
        why = "it averages the coefficients of its folds"
        raise refuse_setting(model, "refit=False", why, "Refit with refit=True")
    scheme = getattr(model, "multi_class", "auto")
    many, liblinear = len(model.classes_) > 2, _solver(model) == "liblinear"
    if scheme == ("ovr" if many else "multinomial") or (many and liblinear):
        setting = "solver='liblinear'" if liblinear else f"multi_class={scheme!r}"
        why = "it is not the usual logistic model for this number of classes"
        raise refuse_setting(model, setting, why, "Refit with the default")


def _setting(model: Any, *names: str, default: Any = None) -> Any:
    """Return the first of these attributes that this scikit-learn has and uses."""
    for name in names:
        value = vars(model).get(name, "deprecated")
        if not (isinstance(value, str) and value == "deprecated"):
            return np.ravel(value)[0]
    return default


def _solver(model: Any) -> str:
    return str(_setting(model, "solver_", "solver"))


def _penalties(model: Any) -> tuple[float, float]:
    """Return the L1 and L2 penalties on the summed loss."""
    penalty = _setting(model, "penalty", default="elasticnet")
    if penalty is None:
        return 0.0, 0.0
    inverse = _setting(model, "C_", "C")
    strength = float(_setting(model, "alpha_", "alpha") if inverse is None else 1 / inverse)
    ratio = {"l1": 1.0, "l2": 0.0}.get(penalty, _setting(model, "l1_ratio_", "l1_ratio") or 0.0)
    return strength * ratio, strength * (1 - ratio)


def class_weights(model: Any, data: TrainingData, codes: Array) -> Array:
    """Return each row's weight from the ``class_weight`` of a linear classifier."""
    if model.class_weight != "balanced" or sklearn_version.startswith("1.6."):
        return np.asarray(compute_sample_weight(model.class_weight, data.y))
    totals = np.bincount(codes, data.weights)  # later versions balance the weights
    return np.asarray(totals.mean() / np.where(totals, totals, 1)[codes])


def _penalised_intercept(model: Any) -> float:
    is_penalised = _solver(model) == "liblinear" and model.fit_intercept
    return float(_setting(model, "intercept_scaling", default=1) * is_penalised)


def _is_optimal(model: Any, data: TrainingData, solution: _Solution) -> bool:
    """Apply the solver's own test to the gradient on the given data."""
    X, params, scores, weights, l1, l2 = solution
    binary = scores.shape[1] == 1
    labels = data.class_indicators(model.classes_)
    scaling = _penalised_intercept(model)

    def gradient(fitted: Array, coefficients: Array) -> Array:
        residual = weights[:, None] * (labels - fitted)
        level = residual.sum(axis=0) * model.fit_intercept
        penalised = coefficients.copy()
        penalised[0] = coefficients[0] / scaling if scaling else 0
        smooth = np.vstack([level * (scaling or 1), X.T @ residual]) - l2 * penalised
        return optimality_gaps(smooth, penalised, l1, penalised_intercept=bool(scaling))

    final = gradient(expit(scores) if binary else softmax(scores, axis=1), params)
    if _solver(model) != "liblinear":
        return bool(final.max() <= SOLVER_SLACK * model.tol * weights.sum())
    # liblinear compares with the gradient at zero, more strictly for rare classes.
    initial, order = gradient(np.full(scores.shape, 0.5), 0 * params), 1 if l1 else 2
    allowed = SOLVER_SLACK * model.tol * min(labels.mean(), 1 - labels.mean())
    left, at_start = (np.linalg.norm(gaps[:, 0], order) for gaps in (final, initial))
    return bool(left <= allowed * at_start)
