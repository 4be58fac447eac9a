"""Adding up, by feature, the Shapley values of leaves that have equally many conditions."""

from itertools import pairwise
from typing import NamedTuple

import numpy as np
from scipy import sparse

from skdual._inputs import slices
from skdual._shapley.bases import CACHED_ENTRIES
from skdual._shapley.formula import Switches
from skdual._typing import Array, Matrix

_MIN_QUERIES = 32


class Leaves(NamedTuple):
    """``conditions`` and their ``features`` are leaves by conditions, and both end in -1.

    The methods add to ``values``, which is features by functions by queries. ``meets`` is
    conditions by queries.
    """

    switches: Switches
    conditions: Array
    features: Array
    parameters: Matrix

    def add(self, values: Array, meets: Array, chosen: Array | None) -> None:
        """Work out each query's values."""
        n_inputs, _, n_queries = values.shape
        own = None if chosen is None else self.parameters.toarray()
        ones = sparse.csr_array(np.ones((len(self.conditions), 1))) if chosen is not None else None
        collect = _collector(self.features, self.parameters if ones is None else ones, n_inputs)
        for some in slices(n_queries, max(CACHED_ENTRIES // self.conditions.size, _MIN_QUERIES)):
            parts = self.switches.values(meets[self.conditions, some])
            if own is not None and chosen is not None:
                parts = parts[:, :, None] * own[:, None, chosen[:, some]]
            added = collect @ parts.reshape(self.conditions.size, -1)
            values[:, :, some] += added.reshape(values[:, :, some].shape)

    def add_from_table(self, values: Array, meets: Array) -> None:
        """Work out the values for each way to meet the conditions, and look up each query's."""
        n_leaves, width = self.conditions.shape
        ways = np.arange(2 ** (width - 1), 2**width) >> np.arange(width)[:, None] & 1
        table = self.switches.values(ways)
        codes = np.zeros((n_leaves, meets.shape[1]), dtype=np.min_scalar_type(ways.shape[1] - 1))
        for conditions in self.conditions.T[-2::-1]:
            codes += codes
            codes += meets[conditions].view(np.uint8)
        features, parameters = self.features.ravel(), self.parameters.toarray()
        order = np.argsort(features, kind="stable")[n_leaves:]
        # One feature at a time, so that the sum over its conditions is a matrix product.
        edges = np.flatnonzero(np.diff(features[order], prepend=-1, append=-1))
        for start, stop in pairwise(edges.tolist()):
            for some in slices(stop - start, 4 * CACHED_ENTRIES // meets.shape[1]):
                rows = order[start:stop][some]
                leaves = rows // width
                places = codes[leaves].astype(np.intp)
                places += rows[:, None] * ways.shape[1]
                values[features[rows[0]]] += parameters[leaves].T @ table.take(places, mode="clip")


def _collector(features: Array, parameters: Matrix, n_inputs: int) -> Matrix:
    """Return the matrix from each leaf's conditions to each feature's functions."""
    n_functions = parameters.shape[1]
    counts = (np.diff(parameters.indptr)[:, None] * (features >= 0)).ravel()
    ends = np.cumsum(counts)
    firsts = np.repeat(parameters.indptr[:-1], features.shape[1])
    entries = np.arange(ends[-1]) + np.repeat(firsts - ends + counts, counts)
    rows = np.repeat(features.ravel() * n_functions, counts) + parameters.indices[entries]
    shape = (n_inputs * n_functions, features.size)
    return sparse.csc_array((parameters.data[entries], rows, np.r_[0, ends]), shape)
