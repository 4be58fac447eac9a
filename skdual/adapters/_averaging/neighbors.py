"""Averages over neighbours, and over all rows."""

import copy
from typing import Any

import numpy as np
from scipy import sparse
from sklearn import neighbors
from sklearn.base import is_classifier
from sklearn.dummy import DummyRegressor

from skdual._errors import refuse_setting
from skdual._inputs import count_rows
from skdual._shapley.form import LEVEL, Form
from skdual._sklearn.private import neighbors_training_data
from skdual._tolerances import PREDICTION_ROUNDINGS, stored_eps
from skdual._typing import Array, Rows
from skdual.adapters import Route, TrainingData, register_adapter
from skdual.adapters._checks import require_close, require_same_rows
from skdual.operators import Factored, MatrixMap, Terms
from skdual.operators._base import scale_rows


@register_adapter(
    neighbors.KNeighborsClassifier,
    neighbors.KNeighborsRegressor,
    neighbors.RadiusNeighborsClassifier,
    neighbors.RadiusNeighborsRegressor,
    route="neighbors",
)
def nearest_neighbors(model: Any, data: TrainingData) -> Route:
    """Each neighbour's share of the votes: equal, or by inverse distance."""
    rows, outcomes = neighbors_training_data(model)
    require_same_rows(rows, data.X)
    classifies = is_classifier(model)
    given = data.class_codes(model.classes_) if classifies else data.outcomes
    stored = outcomes if classifies else data.pick_column(outcomes)
    rounding = 4 * max(stored_eps(outcomes), stored_eps(rows)) * np.abs(given).max()
    require_close(stored, given, rounding, "outcomes")
    model = copy.copy(model)  # a refit must not change the answers
    outliers = getattr(model, "outlier_label_", None)
    chosen = model.classes_[data.class_position(model.classes_)] if classifies else None
    when_alone = float(outliers is not None and outliers[0] == chosen)

    def weights(X: Rows) -> Terms:
        search = model.kneighbors if hasattr(model, "kneighbors") else model.radius_neighbors
        if model.weights in ("uniform", None):  # as predict does, for the same ties
            found = search(X, return_distance=False)
            votes = np.ones(sum(map(len, found)))
        else:
            distances, found = search(X)
            votes = _votes(distances, model.weights)
        counts = np.fromiter(map(len, found), dtype=int)
        starts = np.r_[0, np.cumsum(counts)]
        block = sparse.csr_array((votes, np.concatenate(found), starts), (len(found), len(given)))
        totals = block.sum(axis=1)
        shares = scale_rows(block, 1 / np.where(totals, totals, 1))
        return Terms.of(shares, when_alone * (counts == 0), rounding * (1 + np.sqrt(counts)))

    return Route("neighbors", weights, scale="probability" if classifies else "response")


def _votes(distances: Any, rule: Any) -> Array:
    if callable(rule):
        return np.concatenate(rule(distances)).astype(float)
    flat = np.concatenate(distances).astype(float)
    query = np.repeat(np.arange(len(distances)), list(map(len, distances)))
    touching = np.bincount(query, flat == 0, len(distances))[query] > 0
    return np.where(touching, flat == 0, 1 / np.where(flat, flat, 1))


@register_adapter(DummyRegressor, route="mean")
def dummy_mean(model: DummyRegressor, data: TrainingData) -> Route:
    """Each row's share of the sample weights."""
    if model.strategy != "mean":
        setting = f"strategy={model.strategy!r}"
        raise refuse_setting(model, setting, "it is not an average", "Use strategy='mean'")
    shares = MatrixMap(data.weights[None, :] / data.weights.sum())
    rounding = PREDICTION_ROUNDINGS * stored_eps(model.constant_) * np.abs(data.outcomes).max()
    mean = np.average(data.outcomes, weights=data.sample_weight)
    stored = data.pick(np.ravel(model.constant_))
    require_close(stored, mean, PREDICTION_ROUNDINGS * rounding, "mean outcomes")
    return Route(
        "mean",
        lambda X: Terms.of(Factored(np.ones((count_rows(X), 1)), shares), 0.0, rounding),
        build_form=lambda: Form.sum([LEVEL], map=shares),
    )
