"""The Shapley values of a product, which is what a leaf and a kernel entry both are.

Each factor moves from its ``start`` to its ``end`` when its feature becomes known. Factor j gets

    (end_j - start_j) * integral over t from 0 to 1 of the product of the other factors,

each factor being ``start + t * (end - start)``. The integrand is a polynomial, so Gauss-Legendre
with half as many points as factors is exact.
"""

from functools import cache
from typing import Any

import numpy as np

from skdual._typing import Array

#: A factor that starts from nothing starts here, which has a logarithm and changes no digit.
_LEAST_START = 1e-20
_LOG_ROUNDING = float(np.log(np.finfo(float).eps))


@cache
def _quadrature(n_points: int) -> tuple[Array, Array]:
    points, weights = np.polynomial.legendre.leggauss(n_points)
    return (points + 1) / 2, weights / 2


def _at(point: Any, weight: Any, start: Any, move: Any) -> tuple[Array, Array]:
    """Return the factors at a point, and the multiple of their product that each one gets there."""
    factors = point * move
    factors += start
    shares = weight * move
    shares /= factors
    return factors, shares


def product_values(start: Array, end: Array) -> Array:
    """Return each factor's Shapley value. Factors run down the first axis, and none is negative."""
    start, end = (np.maximum(each, np.finfo(float).tiny / _LEAST_START) for each in (start, end))
    move = end - start
    values = np.zeros_like(move)
    for point, weight in zip(*_quadrature(_points_needed(start, end)), strict=True):
        factors, shares = _at(point, weight, start, move)
        shares *= factors.prod(axis=0)
        values += shares
    return values


def _points_needed(start: Array, end: Array) -> int:
    """Return the fewest points that reach rounding, as many factors that move little allow.

    Within d of the interval the product grows by at most ``exp(d * travel)``. Gauss's error with n
    points is then of the order of ``(e * travel / (8 n)) ** (2 n)``.
    """
    travel = (np.abs(end - start) / np.maximum(start, end)).sum(axis=0).max(initial=1e-3)
    counts = np.arange(1, (len(end) + 1) // 2 + 1)
    enough = 2 * counts * np.log(np.e * travel / (8 * counts)) < _LOG_ROUNDING
    return int(counts[enough][0] if enough.any() else counts[-1])


class Switches:
    """Products whose factors end at 0 or 1, as a leaf's do. Arrays are products by factors.

    In logs such a product is linear in the ends, so many queries take two matrix products. The
    last factor of each starts and ends at 1: it carries the constants, and its value is of no use.
    """

    def __init__(self, start: Array) -> None:
        start = np.maximum(start, _LEAST_START)
        points, weights = (each[:, None, None] for each in _quadrature(start.shape[1] // 2))
        on, self.shares = _at(points, weights, start, 1 - start)
        # On the way to 0 a factor is a multiple of its start, which leaves its share the same.
        multiple, if_off = _at(points, weights, 1.0, -1.0)
        self.shares -= if_off
        self.shares[..., -1:] = if_off
        on /= multiple * start
        self.logs = np.log(on, out=on)
        all_off = np.log(start).sum(axis=1) + (start.shape[1] - 1) * np.log(multiple[:, 0])
        self.logs[..., -1] = all_off

    def values(self, ends: Array) -> Array:
        """Return the Shapley values for these ends, which have a last axis over queries."""
        ends = ends.astype(float)
        products = self.logs.swapaxes(0, 1) @ ends
        values = self.shares.transpose(1, 2, 0) @ np.exp(products, out=products)
        values *= ends
        values += np.repeat(values[:, -1:], values.shape[1], axis=1)
        return np.asarray(values)
