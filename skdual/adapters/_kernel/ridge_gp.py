"""Kernel ridge and Gaussian processes."""

import copy
from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np
from sklearn.gaussian_process import GaussianProcessRegressor
from sklearn.kernel_ridge import KernelRidge
from sklearn.metrics.pairwise import pairwise_kernels
from sklearn.utils import check_array
from sklearn.utils.extmath import row_norms

from skdual._errors import refuse_setting
from skdual._inputs import as_dense, as_matrix
from skdual._shapley.form import Form
from skdual._sklearn.fitting import fit_twin
from skdual._sklearn.stock import is_stock
from skdual._tolerances import FLOAT64_SUM_EPS, PREDICTION_ROUNDINGS, stored_eps
from skdual._typing import Array, Matrix, Rows
from skdual.adapters import Route, TrainingData, register_adapter
from skdual.adapters._checks import require_close, require_row_count, require_same_rows
from skdual.adapters._kernel.bases import named_kernel, process_kernel
from skdual.adapters._linear.rounding import Probes, Rounding
from skdual.exceptions import ReconstructionError
from skdual.operators import Terms
from skdual.operators._base import scale_rows
from skdual.operators._factored import InverseMap
from skdual.operators._kernel import kernel_terms
from skdual.operators._solvers import Cholesky, Solver, cholesky, eigen


@register_adapter(KernelRidge, route="krr")
def kernel_ridge(model: KernelRidge, data: TrainingData) -> Route:
    """``W = k(x, X) R (R K R + alpha I)^-1 R``, R holding the root sample weights."""
    require_same_rows(model.X_fit_, data.X)
    rows, metric = copy.deepcopy(model.X_fit_), model.kernel
    options = {"gamma": model.gamma, "degree": model.degree, "coef0": model.coef0}
    options = (model.kernel_params or {}) if callable(metric) else options
    kernel = partial(_pairwise, rows, metric, options)
    alphas = np.ravel(model.alpha)
    alpha = alphas[0] if len(alphas) == 1 else data.pick(alphas)
    root = None if data.sample_weight is None else np.sqrt(data.sample_weight)
    system = scale_rows(scale_rows(kernel(rows), root).T, root)
    system.flat[:: len(system) + 1] += alpha
    solver: Solver | None = cholesky(system, 1 / FLOAT64_SUM_EPS)
    if solver is None:  # kernels such as the sigmoid are not positive definite
        solver = eigen(system)
        if len(solver.values) < len(system):
            why = "its kernel matrix is singular, so the fit itself is rounding noise"
            remedy = "Refit with a larger alpha, or on scaled features"
            raise refuse_setting(model, f"alpha={alpha:g}", why, remedy)
    inverse = InverseMap(solver, len(system), root)
    params = data.pick_column(model.dual_coef_)
    size = np.sqrt(np.abs(system.diagonal())) if isinstance(solver, Cholesky) else 1.0
    size = size * np.sqrt(max(1, np.abs(system).max() / np.max(size) ** 2))
    rel_eps = stored_eps(rows)
    if metric == "rbf":  # its distances are differences of squared lengths
        longest = row_norms(as_matrix(rows)).max()
        rel_eps += FLOAT64_SUM_EPS * (model.gamma or 1 / rows.shape[1]) * longest**2
    outcomes = scale_rows(data.outcomes, root)

    def solves(dual: Array) -> tuple[bool, Array]:
        """Say whether the model's equations hold, and return the rounding in each."""
        solved = dual if root is None else np.divide(dual, root, out=0 * dual, where=root > 0)
        slack = rel_eps * (size * np.linalg.norm(size * solved) + np.abs(outcomes))
        gap = np.abs(system @ solved - outcomes)
        return bool((gap <= (PREDICTION_ROUNDINGS + np.sqrt(len(dual))) * slack).all()), slack

    # The model's own equations test y and the weights, however ill-conditioned they are.
    holds, slack = solves(params)
    if not holds:
        twin = fit_twin(model, rows, data.y, data.sample_weight)
        if twin is None or solves(data.pick_column(twin.dual_coef_))[0]:
            raise ReconstructionError("its coefficients do not give these outcomes")
        why = f"in {rows.dtype} its kernel matrix is singular, so the fit itself is rounding noise"
        remedy = "Refit on scaled features, in float64, or with a larger alpha"
        raise refuse_setting(model, f"alpha={alpha:g}", why, remedy)
    beside = _beside(inverse, params, slack, rel_eps)

    def evaluate(X: Rows) -> Terms:
        queries = check_array(X, accept_sparse="csr")
        return kernel_terms(queries, kernel, inverse, beside, is_users=callable(metric))

    def form() -> Form:
        basis = named_kernel(model, metric, model.gamma, rows, rows)
        return Form.sum([basis], map=inverse, stored=params)

    return Route("krr", evaluate, build_form=form)


@register_adapter(GaussianProcessRegressor, route="gaussian_process")
def gaussian_process(model: GaussianProcessRegressor, data: TrainingData) -> Route:
    """``W = k(x, X) (K + alpha I)^-1``; ``normalize_y`` spreads ``1 - sum(W)`` evenly."""
    (kernel, rows), y = copy.deepcopy((model.kernel_, model.X_train_)), data.outcomes
    require_row_count(len(rows), len(y))
    if kernel.requires_vector_input:
        require_same_rows(rows, data.X)
    mean, spread = (y.mean(), y.std() if np.ptp(y) else 1) if model.normalize_y else (0, 1)
    stored = data.pick_column(model.y_train_) * spread
    rel_eps = stored_eps(model.y_train_)
    require_close(stored, y - mean, 16 * rel_eps * np.abs(y).max(), "outcomes")
    inverse = InverseMap(Cholesky(model.L_), len(y))
    params = data.pick_column(model.alpha_) * spread
    size = np.linalg.norm(model.L_, axis=1)
    slack = rel_eps * (size * np.linalg.norm(size * params) + np.abs(y - mean))
    beside, centred = _beside(inverse, params, slack, rel_eps), model.normalize_y
    is_users = not is_stock(kernel, *filter(callable, kernel.get_params().values()))

    def evaluate(X: Rows) -> Terms:
        X = check_array(X) if kernel.requires_vector_input else np.asarray(X)
        terms = kernel_terms(
            X, partial(_covariances, kernel, rows), inverse, beside, is_users=is_users
        )
        return terms.around_mean(rel_eps * np.abs(y).max()) if centred else terms

    def form() -> Form:
        factors, bases = process_kernel(kernel, rows)
        own = Form.sum(bases, map=inverse, stored=params, factors=factors)
        return own.around_mean(np.full(len(y), 1 / len(y))) if centred else own

    return Route("gaussian_process", evaluate, build_form=form)


def _pairwise(rows: Matrix, metric: Any, options: dict[str, Any], X: Matrix) -> Array:
    if metric == "precomputed":
        return np.array(as_dense(X), dtype=float)
    values = pairwise_kernels(X, rows, metric=metric, filter_params=True, **options)
    return np.asarray(values, dtype=float)


def _covariances(kernel: Any, rows: Rows, X: Rows) -> Array:
    return np.asarray(kernel(X, rows), dtype=float)


def _beside(
    inverse: InverseMap, params: Array, slack: Array, rel_eps: float
) -> Callable[[Array], tuple[float, Array]]:
    """Return a function from kernel rows to their offset and rounding, given each equation's."""
    noise = scale_rows(inverse.solver.solve(Probes()(slack)), inverse.root)
    rounding = Rounding(noise, 4 * rel_eps * np.abs(params))
    return lambda kernel: (0.0, rounding.of_scores(kernel))
