"""The report's numbers that need the model and the features."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pandas as pd

from skdual._containers.groups import Groups
from skdual._explainers.blocks import INTERCEPT
from skdual._explainers.dual import DualExplainer, checked_route_of, workings_of
from skdual._explainers.similarity import cells_alone
from skdual._inputs import count_rows, private_copy, slices, spaced_rows, take_rows
from skdual._tolerances import SAME_NUMBER
from skdual._typing import Array, Rows
from skdual.adapters import TrainingData
from skdual.diagnostics._forecast import ForecastDiagnostics, read_metrics

_N_FEATURES, _N_ALIKE, N_DESCRIBED = 6, 3, 5
_N_REFERENCE_ROWS = 300
_CELLS = 2**22


@dataclass(frozen=True)
class Model:
    """A fitted explainer and the queries that it was given; None stands for its training rows."""

    explainer: DualExplainer
    X: Rows | None
    init_score: Any
    target_name: Any

    @property
    def data(self) -> TrainingData:
        """The training data."""
        return checked_route_of(self.explainer).data

    @property
    def has_columns(self) -> bool:
        """Whether the rows are a table or texts, and not images, lists of tokens or the like."""
        X = self.data.X
        if not isinstance(X, list) or isinstance(X[0], str):
            return len(getattr(X, "shape", ())) <= 2
        return (
            all(isinstance(row, dict) for row in X)
            or len({np.shape(row) for row in X}) == np.ndim(X[0]) == 1
        )

    def take(self, rows: Array) -> "Model":
        """Keep the queries at these positions."""
        queries = workings_of(self.explainer, self.X, self.init_score).queries.take(rows)
        return replace(self, X=queries.X, init_score=queries.init_score)

    def own_predictions(self) -> Array:
        """Return what the model's ``predict`` gives, which undoes a transform of the target."""
        return self.data.pick_column(self.explainer.estimator_.predict(private_copy(self.X)))

    def outside_range(self) -> list[list[Any]]:
        """Return, for each query, the numeric inputs that lie beyond all training rows."""
        blocks, values_of = cells_alone(self.data.X, None)

        def batches(X: Rows) -> Any:
            for some in slices(count_rows(X), _CELLS // len(blocks.names)):
                values = values_of(take_rows(X, np.arange(count_rows(X))[some]))
                if values.dtype == object:
                    is_number = np.vectorize(pd.api.types.is_number, otypes=[bool])(values)
                    values = np.where(is_number, values, np.nan)
                yield values.astype(float)

        ranges = np.array([(np.fmin.reduce(X), np.fmax.reduce(X)) for X in batches(self.data.X)])
        low, high = np.fmin.reduce(ranges[:, 0]), np.fmax.reduce(ranges[:, 1])
        slack = SAME_NUMBER * np.fmax(np.abs(low), np.abs(high))
        return [
            [blocks.names[k] for k in np.flatnonzero((row < low - slack) | (row > high + slack))]
            for X in batches(self.X)
            for row in X
        ]

    def usual_short_position(self) -> float:
        """Return the sum of negative weights that 99 in 100 training rows stay within."""
        rows = spaced_rows(len(self.data.y), _N_REFERENCE_ROWS)
        sample = replace(self, X=None, init_score=None).take(rows)
        W = self.explainer.explain(sample.X, sample.init_score)
        return float(
            np.quantile(read_metrics(ForecastDiagnostics(), W, ["short_position_abs"]), 0.99)
        )

    def alike(self) -> pd.DataFrame:
        """Return the features that give each query's most similar rows most of their weight."""
        table = self.explainer.explain_similarity(self.X, N_DESCRIBED, init_score=self.init_score)
        table = table[(table["part"] > 0) & (table["feature"] != INTERCEPT)]
        ranked = table.sort_values("part", ascending=False, kind="stable")
        return ranked.groupby(["test_row", "train_row"]).head(_N_ALIKE)

    def by_feature(self, groups: Groups) -> tuple[list[Any], Array]:
        """Return the features, and queries by features by episodes and then the base."""
        table = self.explainer.explain_joint(self.X, groups, init_score=self.init_score)
        shape = (count_rows(self.X), -1, len(groups.names) + 1)
        cells = table["contribution"].to_numpy().reshape(shape)
        return list(table["feature"][: cells[0].size : shape[2]])[:-1], cells[:, :-1]


def leading_features(cells: Array) -> tuple[Array, Array]:
    """Return one query's largest features, and their rows with the others' sum as the last."""
    order = np.argsort(-np.abs(cells.sum(axis=1)), kind="stable")
    kept, rest = order[:_N_FEATURES], order[_N_FEATURES:]
    return kept, np.vstack([cells[kept], *[cells[rest].sum(axis=0)] * bool(len(rest))])
