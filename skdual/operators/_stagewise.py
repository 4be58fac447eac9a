"""The map from outcomes to the leaf values of a boosted model."""

from collections.abc import Sequence
from threading import Lock

import numpy as np

from skdual._inputs import as_dense
from skdual._typing import Array, Matrix
from skdual.operators._base import scale_rows
from skdual.operators._cells import Step, plan_steps, run_backward, run_forward
from skdual.operators._factored import ParameterMap
from skdual.operators._stages import Blend, Stage, column_batches, flatten

_planning = Lock()
#: For fewer, grouping the rows into cells costs more than it saves.
_MIN_COLUMNS_TO_PLAN = 24


class StagewiseMap(ParameterMap):
    """Boosting under squared error, with the trees frozen.

    ``forward`` is boosting itself, run on other outcomes. ``backward`` is its adjoint
    (Geertsema and Lu, arXiv:2301.01864): it visits the trees last to first, at a cost
    of trees x rows for each query.
    """

    def __init__(
        self, stages: Sequence[Stage | Blend], n_rows: int, weights: Array | None = None
    ) -> None:
        self.stages = stages
        self.weights = weights
        #: Where each stage's leaves begin among the parameters.
        self.starts = np.cumsum([0, *(len(stage.step) for stage in flatten(stages))])
        self.shape = (int(self.starts[-1]), n_rows)
        self._steps: list[Step] | None = None

    def constant(self, scores: Array | None = None) -> Array:
        """Return the leaf values that the shifts alone produce, and any initial scores."""
        if scores is None and all(stage.shift is None for stage in flatten(self.stages)):
            return np.zeros(self.shape[0])
        residuals = np.zeros((self.shape[1], 1)) if scores is None else -scores[:, None]
        return np.vstack(self._boost(self.stages, residuals, shifted=True))[:, 0]

    def forward(self, Z: Matrix) -> Array:
        values = np.empty((self.shape[0], Z.shape[1]))
        for batch in column_batches(Z.shape[1], max(self.shape)):
            residuals = np.array(as_dense(Z[:, batch]), dtype=float, order="C")
            if Z.shape[1] < _MIN_COLUMNS_TO_PLAN:
                values[:, batch] = np.vstack(self._boost(self.stages, residuals, shifted=False))
            else:
                run_forward(self._planned(), residuals, values[:, batch])
        return values

    def _planned(self) -> list[Step]:
        with _planning:
            if self._steps is None:
                self._steps = plan_steps(self.stages, self.weights, 0)
        return self._steps

    def _boost(
        self, stages: Sequence[Stage | Blend], residuals: Array, shifted: bool
    ) -> list[Array]:
        """Return each stage's leaf values, and leave the final residuals in place."""
        values = []
        for stage in stages:
            if isinstance(stage, Blend):
                start = residuals.copy()
                for branch in stage.branches:
                    own = start.copy()
                    values += [stage.rate * v for v in self._boost(branch, own, shifted)]
                    residuals += stage.rate * (own - start)
                continue
            sums = stage.voters(self.weights).T @ residuals
            value = stage.step[:, None] * sums
            if stage.mixing is not None:
                value += stage.mixing @ sums
            if shifted and stage.shift is not None:
                value += stage.shift[:, None]
            residuals -= scale_rows(value.take(stage.leaves, axis=0), stage.basis)
            values.append(value)
        return values

    def backward(self, features: Matrix) -> Array:
        block = np.empty((features.shape[0], self.shape[1]))
        for batch in column_batches(len(block), max(self.shape)):
            queries = np.ascontiguousarray(as_dense(features[batch].T))
            weights = np.zeros((self.shape[1], queries.shape[1]))
            run_backward(self._planned(), queries, weights)
            block[batch] = weights.T
        return block
