"""Asking a model for its own predictions, on a route's scale."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from skdual._inputs import count_rows, slices, take_rows
from skdual._sklearn.classes import is_sklearn
from skdual._sklearn.stock import is_row_wise, within
from skdual._typing import Array, Rows
from skdual.adapters._data import TrainingData, class_score
from skdual.operators._kernel import KERNEL_ENTRIES

#: Scales of a decision function, whose target is +1 and -1 unless the route has its own.
SCORES = ("log_odds", "margin")
METHODS = {"probability": "predict_proba"} | dict.fromkeys(SCORES, "decision_function")
_MIN_BATCH = 256  # of queries, so that the cost of a call does not count


@dataclass(frozen=True, eq=False)
class ModelOutput:
    """A model's usual method for a scale, reduced to the chosen target or class."""

    model: Any
    data: TrainingData
    scale: str
    classes: Any

    def __call__(self, X: Rows) -> Array:
        rows, step = np.arange(count_rows(X)), max(KERNEL_ENTRIES // len(self.data.y), _MIN_BATCH)
        if len(rows) <= step or not self._makes_kernel_by_row:
            return self._ask(X)
        return np.concatenate([self._ask(take_rows(X, rows[s])) for s in slices(len(rows), step)])

    @cached_property
    def _makes_kernel_by_row(self) -> bool:
        """Whether one call would hold the whole kernel, and several give the same answer."""
        kinds = ("KernelRidge", "GaussianProcessRegressor")
        return any(is_sklearn(p, *kinds) for p in within(self.model)) and is_row_wise(self.model)

    def _ask(self, X: Rows) -> Array:
        values = getattr(self.model, METHODS.get(self.scale, "predict"))(X)
        if self.classes is None:
            column = self.data.pick_column(values)
            return np.log(column) if self.scale == "log" else column
        position = self.data.class_position(self.classes)
        if self.scale == "probability":
            return np.asarray(values, dtype=float)[:, position]
        return class_score(values, position, len(self.classes))
