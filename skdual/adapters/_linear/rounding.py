"""How far rounding alone may move a closed-form model from its weights.

The estimate solves a few randomly perturbed systems (a statistical condition estimate),
so that it follows the conditioning in each query's own direction.
"""

from dataclasses import dataclass
from typing import Literal

import numpy as np

from skdual._tolerances import FLOAT64_SUM_EPS, ROUNDING_SAFETY
from skdual._typing import Array, Matrix
from skdual.operators._base import scale_rows
from skdual.operators._ridge import RidgeMap
from skdual.operators._solvers import Cholesky, Spectral

#: How a model solved its equations, which decides how its rounding errors grow.
Method = Literal["cholesky", "svd", "eigen", "inverse"]

_N_PROBES = 8


class Probes:
    """Repeatable random directions, scaled so that a row's norm is a safe bound."""

    def __init__(self) -> None:
        self._generator = np.random.default_rng(0)

    def __call__(self, sizes: Array) -> Array:
        """Return perturbations whose rows have these sizes."""
        draws = self._generator.random((len(sizes), _N_PROBES))
        draws -= 0.5
        draws *= (sizes * ROUNDING_SAFETY * np.sqrt(12 / _N_PROBES))[:, None]
        return draws


@dataclass(frozen=True)
class Rounding:
    """The error of ``features @ parameters``.

    Attributes
    ----------
    noise : changes in the parameters that solving for them may have caused
    magnitude : per parameter, the error of multiplying by it
    floor : the error that all rows share
    """

    noise: Array
    magnitude: Array
    floor: float = 0.0

    def of_scores(self, features: Matrix) -> Array:
        solving = np.linalg.norm(features @ self.noise, axis=1)
        return np.asarray(solving + abs(features) @ self.magnitude + self.floor)


def running_error(rel_eps: float, n_rows: int) -> float:
    """Return the relative error of a mean, which NumPy takes down columns as a plain sum."""
    return float(rel_eps * (4 + np.sqrt(n_rows) / 4))


def linear_noise(
    coef_map: RidgeMap, shift: Array, params: Array, target: Array, rel_eps: float, method: Method
) -> Array:
    """Return changes in a least-squares model's parameters as large as rounding may cause."""
    centred, slopes, probes, norm = coef_map.centred, params[1:], Probes(), np.linalg.norm
    total = centred.total
    mean = np.average(target, weights=centred.weights) if centred.inverse_total else 0
    size, spread = (norm(scale_rows(z, centred.root)) for z in (target, target - mean))
    wide = centred.n_slopes > centred.n_rows and method != "inverse"
    # Cholesky errs column by column; other methods by the size of the whole matrix.
    columns = coef_map.column_norms()
    whole = np.full(len(columns), norm(columns))
    theirs = columns if method in ("cholesky", "inverse") and not wide else whole
    fit = norm(theirs * slopes)

    level = np.abs(shift) @ np.abs(slopes) + abs(params[0]) + np.abs(target).max()
    drift = running_error(rel_eps, len(target))

    # Errors in the normal equations: ours, then the model's.
    if isinstance(coef_map.solver, Cholesky):
        equations = FLOAT64_SUM_EPS * columns * (size + norm(columns * slopes))
    else:
        equations = FLOAT64_SUM_EPS * whole * size
    if not wide:
        equations += rel_eps * theirs * (spread + (0 if method == "svd" else fit))
    equations += drift**2 * np.abs(shift) * level * total
    # Errors that act like changes in y. The first is y itself, cast to the model's type.
    outcomes = rel_eps * (size / 2 + (4 * (fit + spread) if wide or method == "svd" else 0))
    # Errors added to the coefficients as they are.
    extent = columns / np.sqrt(total) + np.abs(shift)
    direct = FLOAT64_SUM_EPS * level / np.where(extent, extent, 1)
    direct += rel_eps * norm(slopes) * (theirs is whole)
    if coef_map.penalty and (wide or method == "eigen"):
        # Such solvers find residual / penalty first, and multiply it by the design.
        residual = norm(scale_rows(target - coef_map.design @ params, centred.root))
        dual = (spread if method == "eigen" else residual) / coef_map.penalty
        direct += rel_eps * dual * columns
        if wide and method != "svd":
            outcomes += rel_eps * residual / coef_map.penalty * norm(columns) ** 2 / len(target)
    if (
        isinstance(coef_map.solver, Spectral)
        and len(coef_map.solver.values)
        and not coef_map.is_full_rank
    ):
        # We drop the directions that the data leave open. The model has noise there.
        if not coef_map.penalty:
            direct += rel_eps * whole * norm(slopes) / np.sqrt(coef_map.solver.values.min())
        elif not wide:
            direct += equations / coef_map.penalty
    if method == "inverse":
        direct += rel_eps * np.abs(coef_map.solver.solve(np.diag(columns * size))).sum(axis=1)

    moved = coef_map.forward(probes(np.full(len(target), outcomes / np.sqrt(total))))[1:]
    noise = coef_map.solver.solve(probes(equations)) + moved + probes(direct)
    return centred.lift(noise)
