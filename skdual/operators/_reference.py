"""Maps that measure the outcomes from their mean before a model sees them."""

from functools import cached_property

import numpy as np
from scipy import sparse

from skdual._inputs import as_dense
from skdual._typing import Array, Matrix
from skdual.operators._base import indicator
from skdual.operators._factored import ParameterMap
from skdual.operators._stages import column_batches


class AroundMean(ParameterMap):
    """The mean ``u'y`` as parameter 0, and then those of ``inner`` on ``y - exposure * u'y``."""

    def __init__(self, inner: ParameterMap, shares: Array, exposure: Array) -> None:
        self.inner, self.shares, self.exposure = inner, shares, exposure
        self.shape = (inner.shape[0] + 1, inner.shape[1])

    def forward(self, Z: Matrix) -> Array:
        mean = self.shares @ Z
        if sparse.issparse(Z):  # centring would fill it in
            rest = self.inner.forward(Z) - np.outer(self.inner.parameters(self.exposure), mean)
        else:
            rest = self.inner.forward(Z - np.outer(self.exposure, mean))
        return np.vstack([mean, rest])

    def backward(self, features: Matrix) -> Array:
        block = as_dense(self.inner.backward(features[:, 1:]))
        shortfall = as_dense(features[:, :1])[:, 0] - block @ self.exposure
        for row, missing in zip(block, shortfall, strict=True):
            row += missing * self.shares
        return block

    def row_size(self, features: Matrix) -> float:
        return self.inner.row_size(features)


class OneClass(ParameterMap):
    """A map over rows and classes, as a map over one class's indicator.

    ``inner`` takes each row's classes in turn. Row i stands for ``ratios[i]`` in all classes for
    each unit in the chosen one, and the mean over rows is then taken off.
    """

    def __init__(self, inner: ParameterMap, ratios: Array, shares: Array) -> None:
        self.inner, self.ratios = inner, ratios
        self.shares = ratios * shares[:, None]
        self.shape = (inner.shape[0], len(ratios))

    @cached_property
    def _of_means(self) -> Array:
        n_rows, n_classes = self.ratios.shape
        classes = indicator(np.tile(np.arange(n_classes), n_rows), n_classes)
        return as_dense(self.inner.forward(classes))

    def forward(self, Z: Matrix) -> Array:
        n_rows, n_classes = self.ratios.shape
        widen = indicator(np.repeat(np.arange(n_rows), n_classes), n_rows, self.ratios.ravel())
        means = self.shares.T @ Z
        if sparse.issparse(Z) and Z.shape[1] > n_classes:  # centring would fill it in
            return np.asarray(self.inner.forward(widen @ Z) - self._of_means @ means)
        parameters = np.empty((self.shape[0], Z.shape[1]))
        for some in column_batches(Z.shape[1], self.ratios.size):
            centred = widen @ as_dense(Z[:, some]) - np.tile(means[:, some], (n_rows, 1))
            parameters[:, some] = self.inner.forward(centred)
        return parameters

    def backward(self, features: Matrix) -> Array:
        block = self.inner.backward(features).reshape(-1, *self.ratios.shape)
        totals = np.ones(self.shape[1]) @ block
        own = np.einsum("qik,ik->qi", block, self.ratios)
        return np.asarray(np.subtract(own, totals @ self.shares.T, order="C"))

    def row_size(self, features: Matrix) -> float:
        return self.inner.row_size(features)
