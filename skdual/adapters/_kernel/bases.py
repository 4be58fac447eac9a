"""The kernels that can be split by feature: linear ones, and products over the features."""

from typing import Any

import numpy as np
from scipy import sparse
from sklearn.gaussian_process import kernels

from skdual._errors import NoFeatureSplit, refuse_split
from skdual._inputs import as_matrix
from skdual._shapley.bases import Basis, Kernel, Level, Linear
from skdual._shapley.form import LEVEL
from skdual._typing import Array, Matrix

_POWERS = {"rbf": 2, "laplacian": 1}


def named_kernel(model: Any, name: Any, gamma: float | None, rows: Matrix, train: Matrix) -> Basis:
    """Return the basis of one of scikit-learn's pairwise kernels against these rows."""
    if name == "linear":
        return _linear(rows)
    if not isinstance(name, str) or name not in _POWERS:
        raise _refusal(f"{type(model).__name__} with kernel={name!r}")
    return _product(rows, train, 1 / rows.shape[1] if gamma is None else gamma, _POWERS[name])


def process_kernel(kernel: Any, rows: Matrix) -> tuple[list[float], list[Basis]]:
    """Return a Gaussian process's kernel as a sum of bases, and the factor of each."""
    terms = _terms(kernel, rows) or [(0.0, LEVEL)]
    return [factor for factor, _ in terms], [basis for _, basis in terms]


def _terms(kernel: Any, rows: Matrix) -> list[tuple[float, Basis]]:
    match type(kernel):  # exactly, since Matern is a subclass of RBF
        case kernels.WhiteKernel:  # it is zero between queries and training rows
            return []
        case kernels.ConstantKernel:
            return [(kernel.constant_value, LEVEL)]
        case kernels.DotProduct:
            return [(kernel.sigma_0**2, LEVEL), (1.0, _linear(rows))]
        case kernels.RBF:
            return [(1.0, _product(rows, rows, 0.5 / np.square(kernel.length_scale), 2))]
        case kernels.Sum:
            return _terms(kernel.k1, rows) + _terms(kernel.k2, rows)
        case kernels.Product:
            return [
                (a * b, _times(first, second, kernel))
                for a, first in _terms(kernel.k1, rows)
                for b, second in _terms(kernel.k2, rows)
            ]
    raise _refusal(f"A Gaussian process with the kernel {kernel}")


def _times(first: Basis, second: Basis, kernel: Any) -> Basis:
    if isinstance(first, Level) or isinstance(second, Level):
        return second if isinstance(first, Level) else first
    if isinstance(first, Kernel) and isinstance(second, Kernel):
        return Kernel(first.rows, first.mean, first.rates + second.rates, 2)
    raise _refusal(f"A Gaussian process with the kernel {kernel}")


def _linear(rows: Matrix) -> Linear:
    rows = sparse.csr_array(rows, dtype=float)
    return Linear(sparse.vstack([sparse.csr_array((1, rows.shape[0])), rows.T], "csr"))


def _product(rows: Matrix, train: Matrix, rates: Array | float, power: int) -> Kernel:
    return Kernel(as_matrix(rows), as_matrix(train).mean(axis=0), rates, power)


def _refusal(subject: str) -> NoFeatureSplit:
    why = "that kernel is neither a sum nor a product over the features"
    return refuse_split(subject, why, "Use an RBF, Laplacian or linear one")
