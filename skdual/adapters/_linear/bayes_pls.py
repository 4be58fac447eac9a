"""Linear models that learn their own penalty or their own directions."""

from dataclasses import dataclass, replace

import numpy as np
from sklearn.cross_decomposition import PLSRegression
from sklearn.linear_model import ARDRegression, BayesianRidge

from skdual._inputs import as_matrix, is_float32
from skdual._tolerances import FLOAT32_EPS
from skdual._typing import Array, Rows
from skdual.adapters import Route, TrainingData, register_adapter
from skdual.adapters._checks import require_row_count
from skdual.adapters._linear.features import Features
from skdual.adapters._linear.route import LinearFit, linear_model_parts, ridge_fit
from skdual.adapters._linear.verify_exact import closed_form_route
from skdual.operators import Terms
from skdual.operators._ridge import RidgeMap
from skdual.operators._solvers import Spectral


@register_adapter(BayesianRidge)
def bayesian_ridge(model: BayesianRidge, data: TrainingData) -> Route:
    """Ridge with the learned penalty ``lambda_ / alpha_``."""
    fit = ridge_fit(model, data, float(model.lambda_) / float(model.alpha_))
    return closed_form_route("bayesian_ridge", model, data, fit, "eigen")


@dataclass(frozen=True)
class _StoredInverse:
    inverse: Array

    def solve(self, V: Array) -> Array:
        return np.asarray(self.inverse @ V)

    @property
    def transposed(self) -> "_StoredInverse":
        return _StoredInverse(self.inverse.T)

    def root(self) -> Array:
        values, vectors = np.linalg.eigh(self.inverse)
        return Spectral(vectors[:, values > 0], 1 / values[values > 0]).root()


@register_adapter(ARDRegression, route="ard")
def relevance_determination(model: ARDRegression, data: TrainingData) -> Route:
    """``W = x (alpha_ sigma_) X'`` on the centred columns that were kept."""
    kept = np.flatnonzero(model.lambda_ < model.threshold_lambda)
    features, design = Features.fit(data.X, model.fit_intercept, kept)
    inverse = _StoredInverse(float(model.alpha_) * model.sigma_.astype(float))
    params = features.parameters(*linear_model_parts(model, data))
    fit = LinearFit(features, RidgeMap(design, 0.0, solver=inverse), params)
    return closed_form_route("ard", model, data, fit, "inverse")


@register_adapter(PLSRegression, route="pls")
def partial_least_squares(model: PLSRegression, data: TrainingData) -> Route:
    """Least squares on the model's scores, which are held fixed."""
    X = as_matrix(data.X)
    require_row_count(len(model.x_scores_), len(X))
    spread = X.std(axis=0, ddof=1) if model.scale else np.ones(X.shape[1])
    directions = model.x_rotations_ / np.where(spread, spread, 1)[:, None]
    features, design = Features.fit(X, True, projection=directions)
    level, coef = linear_model_parts(model, data)
    # The model's intercept_ is its prediction at the mean row.
    slopes = data.pick(model.y_loadings_) * (data.outcomes.std(ddof=1) or 1 if model.scale else 1)
    fit = LinearFit(features, RidgeMap(design, 0.0), np.r_[level, slopes])
    means = np.abs(X.mean(axis=0))
    route = closed_form_route("pls", model, data, fit, "svd", n_steps=1 + model.n_components)

    def weights(queries: Rows) -> Terms:
        terms: Terms = route.weights(queries)
        if not is_float32(queries):
            return terms
        # Its predict centres the queries in their own float type.
        centring = 2 * FLOAT32_EPS * (np.abs(as_matrix(queries)) + means) @ np.abs(coef)
        return replace(terms, rounding=terms.rounding + centring)

    return replace(route, weights=weights)
