"""glum's generalized linear models."""

from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np
import pandas as pd
from scipy import sparse

from skdual._errors import refuse_setting
from skdual._inputs import as_matrix, column_labels, require_same_columns
from skdual._sklearn.design import Formula
from skdual._sklearn.fitting import fit_clone
from skdual._sklearn.walk import transform
from skdual._tolerances import SAME_FIT, SOLVER_SLACK, SUSPICIOUS
from skdual._typing import Array, Matrix, Rows
from skdual.adapters import Route, TrainingData, register_adapter
from skdual.adapters._linear.glm import Generalized, generalized_route
from skdual.adapters._linear.readers.stored import OtherLink, StoredModel
from skdual.adapters._linear.route import optimality_gaps
from skdual.adapters._linear.verify_iterative import hit_max_iter, solver_gap, stopped_early
from skdual.adapters._links import IDENTITY, LOG, LOGIT
from skdual.exceptions import ReconstructionError

_CONSTRAINTS = ("lower_bounds", "upper_bounds", "A_ineq", "monotonic_constraints")
_LINKS = {"IdentityLink": IDENTITY, "LogLink": LOG, "LogitLink": LOGIT}
#: What it takes for a ``gradient_tol`` of None.
_GRADIENT_TOL = 1e-4


@register_adapter(
    "glum.GeneralizedLinearRegressor",
    "glum.GeneralizedLinearRegressorCV",
    closed_form=False,
    takes_init_score=True,
)
def glum(model: Any, data: TrainingData) -> Route:
    """As scikit-learn's GLMs, on the columns that its categories or its formula give."""
    for name in _CONSTRAINTS:
        if getattr(model, name, None) is not None:
            raise refuse_setting(model, name, "its coefficients are not free", "Refit without")
    for name in ("P1", "P2"):
        if not isinstance(getattr(model, name), str | None):
            why, remedy = (
                "only a penalty that all columns share is followed",
                "Rescale the columns instead",
            )
            raise refuse_setting(model, f"an array as {name}", why, remedy)
    stored, shares = read(model), data.weights / data.weights.sum()
    X = as_matrix(transform(stored.steps, data.X))
    if X.shape[1] != len(stored.coef):
        raise ReconstructionError(
            f"X has {X.shape[1]} columns and the model has {len(stored.coef)}"
        )
    means = shares @ X
    spread = np.sqrt(np.maximum(shares @ (X * X) - means**2, 0))
    spread = np.where(spread > 1e-7 * np.abs(means), spread, 1)
    alpha, ratio = _penalty(model)
    l1, l2 = alpha * ratio * (model.P1 is not None), alpha * (1 - ratio) * (model.P2 is not None)
    unit = spread if model.scale_predictors else np.ones(len(spread))
    intercept, variance = (
        stored.intercept if model.fit_intercept else None,
        model.family_instance.unit_variance,
    )
    fitted = Generalized(
        X, intercept, stored.coef, stored.link, variance, shares, l1, l2, stored.classes, unit
    )
    route, gap, residual = generalized_route(fitted, data)
    # Its own test is of the summed gradient in standardised columns.
    level = residual.sum() * model.fit_intercept
    gradient = (residual @ X - level * means) / unit - l2 * stored.coef * unit
    gaps = optimality_gaps(
        np.r_[level, gradient], np.r_[0, stored.coef], l1, penalised_intercept=False
    )
    optimal = gaps @ np.r_[1, unit / spread] <= SOLVER_SLACK * (model.gradient_tol or _GRADIENT_TOL)
    if gap > SUSPICIOUS or not optimal:
        twin = fit_clone(model, data.X, data.y, data.sample_weight, data.init_score)
        own, other = (np.r_[each.intercept_, each.coef_ * spread] for each in (model, twin))
        if np.linalg.norm(own - other) > SAME_FIT * np.linalg.norm(own):
            hint = " (or else it had an offset, to be passed as init_score=)" * (
                data.init_score is None
            )
            raise ReconstructionError(
                f"its coefficients do not solve its problem on these data{hint}"
            )
    how = solver_gap(data, "Refit it with a smaller gradient_tol.")
    if hit_max_iter(model) and not optimal:
        how = stopped_early(model, data, "a larger max_iter")
    return stored.wrap(replace(route, name="glum"), data).inexact(how)


def read(model: Any) -> StoredModel:
    """Return a fitted model's coefficients."""
    link = model.link_instance
    link = _LINKS.get(type(link).__name__) or OtherLink(link.inverse, link.link, link.derivative)
    encodes = model.formula is not None or bool(getattr(model, "categorical_levels_", None))
    steps = (Formula(partial(_design, model), list(model.feature_names_)),) if encodes else ()
    # Without a formula it reads columns by position, whatever their names.
    seen = vars(model).get("_feature_dtypes_") if model.formula is None else None
    columns = pd.Index(list(seen)) if seen else None

    def ask(X: Rows, raw: bool, init_score: Array | None) -> Array:
        require_same_columns(columns, X)
        offset = None if init_score is None else init_score[:, 0].copy()
        return np.asarray((model.linear_predictor if raw else model.predict)(X, offset=offset))

    return StoredModel(
        steps, float(model.intercept_), np.asarray(model.coef_, dtype=float), link, ask
    )


def _design(model: Any, X: Rows) -> Matrix:
    if column_labels(X) is None:
        return as_matrix(X)
    matrix = model._convert_from_df(X)  # noqa: SLF001
    parts = getattr(matrix, "matrices", [matrix])
    order = np.argsort(np.concatenate(matrix.indices)) if parts[0] is not matrix else slice(None)
    blocks = [sparse.csr_array(p.tocsr() if hasattr(p, "tocsr") else p.unpack()) for p in parts]
    return as_matrix(sparse.hstack(blocks, format="csr")[:, order])


def _penalty(model: Any) -> tuple[float, float]:
    """Return the strength and the share of L1 at which the coefficients were fitted."""
    if hasattr(model, "alpha_"):
        return float(model.alpha_), float(model.l1_ratio_)
    alpha = model._alphas[-1] if model.alpha_search else model.alpha  # noqa: SLF001
    return float(alpha or 0), float(model.l1_ratio)
