"""The results of statsmodels' regressions. They keep their data, which are compared as they are."""

import re
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np
import pandas as pd

from skdual._errors import InputError, refuse_setting
from skdual._inputs import as_dense, as_matrix, column_labels, require_same_columns
from skdual._sklearn.classes import lineage
from skdual._sklearn.design import Formula, require_row_wise
from skdual._sklearn.walk import transform
from skdual._tolerances import STORED_TOTALS, SUSPICIOUS
from skdual._typing import Array, Rows
from skdual.adapters import Route, TrainingData, register_adapter
from skdual.adapters._checks import require_row_count
from skdual.adapters._held import own_offset
from skdual.adapters._linear.features import Features
from skdual.adapters._linear.glm import Generalized, generalized_route
from skdual.adapters._linear.readers.stored import OtherLink, StoredModel
from skdual.adapters._linear.route import linear_route
from skdual.adapters._linear.verify_exact import route_of_known_data
from skdual.adapters._linear.verify_iterative import relative_gap, solver_gap, stopped_early
from skdual.adapters._links import IDENTITY, LOG, LOGIT, Link
from skdual.exceptions import ReconstructionError, UnsupportedEstimatorError
from skdual.operators import MatrixMap
from skdual.operators._ridge import RidgeMap

_LEAST_SQUARES = ("OLS", "WLS", "GLS", "RLM", "QuantReg")
_GENERALIZED = ("GLM", "Logit", "Probit", "Poisson")
#: QuantReg counts a residual below this as zero.
_ON_THE_PLANE = 1e-6


@register_adapter("statsmodels.Results", "statsmodels.ResultsWrapper", takes_init_score=True)
def statsmodels(results: Any, data: TrainingData) -> Route:
    """OLS, WLS and GLS: ``W = x (X'SX)^+ X'S``, S being the model's weights or inverse ``sigma``.
    RLM and QuantReg: the same, with their final row weights. GLM, Logit, Probit and Poisson: as
    scikit-learn's GLMs.
    """
    stored, model = read(results), results.model
    _refuse_penalties(results)
    design = np.asarray(model.exog, dtype=float)
    require_row_wise(stored.steps, data.X)
    given = transform(stored.steps, data.X)
    require_row_count(len(design), len(data.y))
    _require_same(design, as_dense(as_matrix(given)), "rows, model.exog,")
    outcome = np.ravel(model.endog_names)[0]
    if isinstance(np.ravel(data.y)[0], str):
        raise InputError(
            f"statsmodels fitted a number, {outcome}, where y is text. Pass y as 1 where the model "
            "counts a success and 0 elsewhere, as in model.endog."
        )
    _require_same(model.endog, data.outcomes, f"values of {outcome}, model.endog,")
    name = type(model).__name__
    if name in _GENERALIZED:
        route = _generalized(results, stored, design, data)
    elif data.init_score is not None:
        raise InputError(f"{name} takes no offset, so it takes no init_score. Leave that out.")
    else:
        route = _least_squares(results, stored, design, data)
    return stored.wrap(replace(route, name=name.lower()), data)


def read(results: Any) -> StoredModel:
    """Return the coefficients of a model whose predictions are linear in them."""
    model = results.model
    name = type(model).__name__
    if name not in (*_LEAST_SQUARES, *_GENERALIZED):
        supported = ", ".join(_LEAST_SQUARES + _GENERALIZED)
        raise UnsupportedEstimatorError(
            f"statsmodels' {name} has no route. These do: {supported}. Fit one of them, on lagged "
            "columns if it is a time series."
        )
    if model.exog is None:
        raise refuse_setting(model, "remove_data", "it no longer has its rows", "Refit it")
    if re.search(r"\.index\b", str(getattr(model, "formula", ""))):
        why, remedy = "the index is no feature", "Make that term a column of the data, and refit"
        raise refuse_setting(model, "a formula that reads the index", why, remedy)
    columns = None if hasattr(model, "formula") else column_labels(model.data.orig_exog)
    steps = (
        (Formula(partial(_design, results), model.exog_names),) if hasattr(model, "formula") else ()
    )
    link, coef = _link(model), np.asarray(results.params, dtype=float)
    is_binary = (
        name in ("Logit", "Probit") or type(vars(model).get("family")).__name__ == "Binomial"
    )
    classes = np.arange(2) if is_binary and np.isin(model.endog, (0, 1)).all() else None

    def predict(X: Rows, raw: bool, init_score: Array | None) -> Array:
        design = as_dense(as_matrix(transform(steps, X)))
        if design.shape[1:] != coef.shape:
            raise InputError(
                f"X has shape {design.shape}, and the model has {len(coef)} coefficients. Include "
                "its constant, as with sm.add_constant(X, has_constant='add')."
            )
        require_same_columns(columns, X)  # statsmodels itself goes by position
        if not np.isfinite(design).all():
            raise InputError(
                "X contains NaN or infinity, for which there is no prediction. Drop those rows."
            )
        options = {"which": "linear"} if raw and name in _GENERALIZED else {}
        offset = {} if init_score is None else {"offset": init_score[:, 0]}
        return np.asarray(results.predict(design, transform=False, **options, **offset))

    return StoredModel(steps, 0.0, coef, link, predict, classes)


def _design(results: Any, X: Rows) -> Array:
    if column_labels(X) is None:
        raise InputError(
            "A model fitted from a formula takes a data frame, with its columns by name."
        )
    frame = X.reset_index(drop=True) if isinstance(X, pd.DataFrame) else X.to_pandas()
    try:
        return np.asarray(results._transform_predict_exog(frame)[0], dtype=float)  # noqa: SLF001
    except Exception as error:  # each formula engine has its own
        raise InputError(
            f"X does not fit the model's formula: {error.__cause__ or error}"
        ) from error


def _link(model: Any) -> Link:
    if type(model).__name__ in _LEAST_SQUARES:
        return IDENTITY
    if type(model).__name__ == "Poisson":
        return LOG
    link = model.family.link if hasattr(model, "family") else model.link
    known = {"identity": IDENTITY, "log": LOG, "logit": LOGIT}.get(type(link).__name__.lower())
    return known or OtherLink(link.inverse, link, link.deriv)


def _refuse_penalties(results: Any) -> None:
    is_refit = getattr(results, "regularized", False)
    if is_refit or any("Regularized" in name or ".L1" in name for name in lineage(results)):
        why, remedy = (
            "it keeps no record of its penalty",
            "Use fit, or scikit-learn's penalised models",
        )
        raise refuse_setting(results.model, "fit_regularized", why, remedy)
    if hasattr(results, "constraints"):
        why, remedy = "its coefficients are not free", "Build the constraints into its columns"
        raise refuse_setting(results.model, "fit_constrained", why, remedy)


def _require_same(stored: Array, given: Array, what: str) -> None:
    if stored.shape != given.shape:
        raise ReconstructionError(
            f"the {what} that it keeps have shape {stored.shape}, not {given.shape}"
        )
    # One side may have been through single precision.
    if not (np.abs(stored - given) <= STORED_TOTALS * np.abs(stored).max(axis=0)).all():
        raise ReconstructionError(f"the {what} that it keeps are others, or in another order")


def _own_weights(weights: Any, data: TrainingData) -> Array:
    """Return the model's row weights, which any that the user gives must be."""
    own = np.broadcast_to(np.asarray(weights, dtype=float), len(data.y))
    if data.sample_weight is not None:
        _require_same(own / own.sum(), data.weights / data.weights.sum(), "weights")
    return own


def _least_squares(results: Any, stored: StoredModel, design: Array, data: TrainingData) -> Route:
    model, name = results.model, type(results.model).__name__
    features, design = Features.fit(design, False)
    sigma = np.asarray(1.0 if vars(model).get("sigma") is None else model.sigma)
    weights = _own_weights(
        model.weights if name == "WLS" else 1 / sigma if sigma.ndim == 1 else 1, data
    )
    params = np.r_[0, stored.coef]
    if name == "QuantReg":
        return _quantile(results, features, design, params, data)
    if sigma.ndim == 2:
        whitened = RidgeMap(model.cholsigmainv @ design, 0.0)
        coef_map = MatrixMap(whitened.backward(np.eye(len(params))) @ model.cholsigmainv)
        route = route_of_known_data(name, features, coef_map, design, params, data)

        def embed(X: Rows | None) -> Array:
            return np.asarray((design if X is None else features(X)) @ whitened.whitening())

        return replace(route, embed=embed)
    weights = np.asarray(results.weights) if name == "RLM" else weights
    own = None if (weights == 1).all() else weights
    return route_of_known_data(
        name, features, RidgeMap(design, 0.0, own, own), design, params, data
    )


def _quantile(
    results: Any, features: Features, design: Array, params: Array, data: TrainingData
) -> Route:
    """It is solved by reweighting. Once that has converged, only the rows on the plane count."""
    fitted = design @ params
    residual = data.outcomes - fitted
    sizes = np.maximum(np.abs(residual), _ON_THE_PLANE)
    on_plane = sizes <= max(np.sort(sizes)[: results.model.rank].max(), 2 * _ON_THE_PLANE)
    for weights in (on_plane * 1.0, 1 / sizes / np.where(residual < 0, results.q, 1 - results.q)):
        coef_map = RidgeMap(design, 0.0, weights, weights)
        if relative_gap(design @ coef_map.parameters(data.outcomes), fitted) <= SUSPICIOUS:
            break
    how = solver_gap(data, "Refit QuantReg with a larger max_iter, or a smaller p_tol.")
    return linear_route("quantreg", features, coef_map, params).inexact(how)


def _generalized(results: Any, stored: StoredModel, design: Array, data: TrainingData) -> Route:
    model = results.model
    if type(model).__name__ == "GLM":
        # iweights is the product of its frequency and variance weights.
        weights, variance = (
            _own_weights(model.iweights, data) * model.n_trials,
            model.family.variance,
        )
        converged = getattr(results, "converged", None)
    else:
        weights, converged = _own_weights(1, data), None
        variance = (lambda m: m) if stored.link is LOG else lambda m: m * (1 - m)
    own = own_offset(model)
    given = 0 * weights if data.init_score is None else data.init_score[:, 0]
    _require_same(0 * weights + (0 if own is None else own), given, "offset and log exposure")
    route = generalized_route(
        Generalized(
            design, None, stored.coef, stored.link, variance, weights, classes=stored.classes
        ),
        data,
    )[0]
    if converged is None:
        converged = results.mle_retvals.get("converged", True)
    if converged:
        return route.inexact(
            solver_gap(data, "Refit it with a smaller tol, or by Newton's method.")
        )
    return route.inexact(stopped_early(model, data, "a larger maxiter"))
