"""Reading any linear model as one intercept and one vector of slopes."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from importlib import import_module
from typing import Any

import numpy as np

from skdual._errors import NotLinear
from skdual._inputs import as_dense
from skdual._sklearn.classes import is_sklearn, look_up
from skdual._sklearn.walk import transform, unwrap
from skdual._tolerances import FLOAT64_SUM_EPS, stored_eps
from skdual._typing import Array, Rows
from skdual.adapters import TrainingData
from skdual.adapters._data import class_position, class_score
from skdual.adapters._linear.readers.stored import StoredModel
from skdual.adapters._registry import find_adapter
from skdual.exceptions import UnsupportedEstimatorError

_LOG_ODDS = ("LogisticRegression", "LinearDiscriminantAnalysis")
#: Other libraries' classes, and the modules that read them.
_READERS = {
    "glum.GeneralizedLinearRegressorBase": "glum",
    "statsmodels.Results": "statsmodels",
    "statsmodels.ResultsWrapper": "statsmodels",
}
_LOG_LINK = ("PoissonRegressor", "GammaRegressor")
#: The routes that no setting gives a split by feature.
_UNSPLIT = ("neighbors", "neural_network")


@dataclass(frozen=True)
class LinearModel:
    """``predict(X) = transform(steps, X) @ params[1:] + params[0]``."""

    steps: tuple[Any, ...]
    params: Array
    #: From the outermost model's input to its own output on ``scale``.
    predict: Callable[[Rows], Array]
    scale: str
    rel_eps: float
    positive_class: Any = None
    final: Any = None


def read_linear_model(model: Any, output: Any) -> LinearModel:
    """Look through a fitted model's wrappers to its coefficients for one output."""
    steps, final = unwrap(model)
    if is_sklearn(final, "RANSACRegressor"):
        linear = read_linear_model(final.estimator_, output)
    elif is_sklearn(final, "MultiOutputRegressor"):
        member = _targets(len(final.estimators_), output).pick(final.estimators_)
        linear = read_linear_model(member, None)
    elif is_sklearn(final, "TransformedTargetRegressor"):
        linear = _in_target_units(final, output)
    elif reader := look_up(_READERS, final):
        stored = import_module(f"{__package__}.readers.{reader}").read(final)
        return _from_library(stored, steps, output)
    else:
        linear = _read_final(final, output)
    inner = linear.predict

    def predict(X: Rows) -> Array:
        if linear.scale == "transformed":
            return inner(transform(steps, X))
        if linear.positive_class is not None:
            classes = final.classes_
            position = class_position(classes, output)
            return class_score(model.decision_function(X), position, len(classes))
        values = np.asarray(model.predict(X), dtype=float)
        values = _targets(values[0].size, output).pick_column(values)
        return np.log(values) if linear.scale == "log" else values

    return replace(linear, steps=(*steps, *linear.steps), predict=predict, final=final)


def stacked_coefficients(model: Any) -> Array:
    """Return a row for each output: its intercept, then its slopes."""
    coef = np.atleast_2d(as_dense(model.coef_)).astype(float)
    return np.column_stack([np.broadcast_to(model.intercept_, len(coef)), coef])


def has_log_link(model: Any) -> bool:
    """Say whether a regressor is linear in the log of its prediction."""
    link = getattr(model, "link", None)
    return is_sklearn(model, *_LOG_LINK) or link == "log" or (link == "auto" and model.power > 0)


def _targets(count: int, output: Any) -> TrainingData:
    return TrainingData(None, np.empty((0, count)), output=output)


def _read_final(model: Any, output: Any) -> LinearModel:
    name = type(model).__name__
    stored, classes = getattr(model, "coef_", None), getattr(model, "classes_", None)
    if stored is None or callable(stored) or not hasattr(model, "intercept_"):
        raise NotLinear(f"{name} {_other_ways(model)}")
    params, eps = stacked_coefficients(model), stored_eps(stored)
    if hasattr(model, "x_rotations_"):  # PLS stores its prediction at the mean row
        mean_row = model.inverse_transform(np.zeros((1, model.n_components)))[0]
        params[:, 0] -= params[:, 1:] @ mean_row
    if classes is None:
        targets = _targets(len(params), output)
        params = targets.pick(params)
        scale = "log" if has_log_link(model) else "response"
        return LinearModel((), params, lambda X: targets.pick_column(model.predict(X)), scale, eps)
    if len(classes) > 2 and hasattr(model, "support_vectors_"):
        raise UnsupportedEstimatorError(
            f"{name} votes among pairs of classes, so no class has a linear score. Use LinearSVC."
        )
    position = class_position(classes, output)
    params = class_score(params.T, position, len(classes))
    log_odds = is_sklearn(model, *_LOG_ODDS) or getattr(model, "loss", None) == "log_loss"
    label = np.asarray(classes).tolist()[position]
    scale = "log_odds" if log_odds else "margin"
    return LinearModel((), params, model.decision_function, scale, eps, label)


def _other_ways(model: Any) -> str:
    """Say why a model has no coefficients, and what explains it instead."""
    shap = "the shap package for its features (skdual.attribution takes a shap.Explanation)"
    try:
        entry = find_adapter(model)[1]
    except UnsupportedEstimatorError:
        return (
            f"has no coef_ and intercept_, which is how skdual reads a linear model. Use {shap}, "
            "or if it is linear, fit the same model with scikit-learn."
        )
    if not entry.is_ours or entry.route in _UNSPLIT:
        return f"is not a linear model. Use {shap}, or DualExplainer for its training rows."
    return (
        "is not a linear model. DualExplainer(model).fit(X, y).explain_features(X_new) gives the "
        "SHAP values of trees, forests, boosting, RBF and Laplacian kernels, and their ensembles."
    )


def _from_library(stored: StoredModel, steps: list[Any], output: Any) -> LinearModel:
    label = None if stored.classes is None else class_position(stored.classes, output)
    if label is None:
        _targets(1, output).pick([None])
    sign = -1 if label == 0 else 1
    return LinearModel(
        (*steps, *stored.steps),
        sign * np.r_[stored.intercept, stored.coef],
        lambda X: sign * stored.ask(transform(steps, X), True, None),
        stored.link.scale,
        FLOAT64_SUM_EPS,
        label,
    )


def _in_target_units(model: Any, output: Any) -> LinearModel:
    inner = read_linear_model(model.regressor_, output)
    targets = _targets(getattr(model.transformer_, "n_features_in_", 1), output)
    affine = affine_target(model, targets.column, targets.n_targets)
    if affine is None or inner.scale != "response":
        return replace(inner, scale="transformed")
    slope, intercept = affine
    params = slope * inner.params
    params[0] += intercept
    return replace(inner, params=params)


def transform_target(model: Any, y: Array) -> Array:
    """Return y as a TransformedTargetRegressor's regressor saw it."""
    transformed = np.asarray(model.transformer_.transform(np.array(y.reshape(len(y), -1))))
    return transformed[:, 0] if transformed.shape[1:] == (1,) else transformed


def affine_target(model: Any, column: int, n_targets: int) -> tuple[float, float] | None:
    """Return (slope, intercept) from transformed to original units, if that is a line."""
    # Far points expose clipping, and the uneven ones mixing between targets.
    points = np.r_[0, 1, -1, 0.37, 2.5, -7.3, 1e3, -1e3, 1e6]
    grid = np.sin(np.outer(points, 1 + np.arange(n_targets)))
    grid[:, column] = points
    with np.errstate(all="ignore"):
        try:
            values = np.asarray(model.transformer_.inverse_transform(grid.copy()), dtype=float)
        except ValueError:  # outside the transform's domain
            return None
        values = values.reshape(len(points), -1)[:, column]
        intercept, slope = values[0], (values[-1] - values[0]) / points[-1]
        line = slope * points + intercept
        straight = np.abs(values - line) <= 1e-12 * (abs(intercept) + np.abs(slope * points))
    is_line = np.isfinite(values).all() and straight.all() and slope
    return (float(slope), float(intercept)) if is_line else None
