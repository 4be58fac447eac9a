"""The table of predictions by feature and by episode."""

from typing import Any

import numpy as np
import pandas as pd

from skdual._config import require_room
from skdual._containers import WeightMatrix, label_columns, name_index, resolve_groups
from skdual._explainers.check import Queries
from skdual._explainers.tracing import Decomposition
from skdual._sklearn.walk import transform
from skdual._typing import Rows
from skdual.adapters._route import LinearForm
from skdual.operators._base import scale_rows


def joint_table(
    W: WeightMatrix, linear: LinearForm, train: Rows, queries: Queries, groups: Any
) -> pd.DataFrame:
    """Return ``(x_j - mean_j) * sum over the group's rows of A[j, i] (y_i - mean y)``.

    A maps outcomes to coefficients, so each group has coefficients of its own, and the
    cells are their SHAP values. Under a link, each query's slope multiplies them.
    """
    X = queries.X
    episodes = resolve_groups(groups, W.internals.history).require_disjoint()
    centre = W.internals.centre[0]
    by_group = linear.coefficients(scale_rows(episodes.members, W.target - centre))
    base = linear.constant + linear.coefficients(np.full((W.shape[1], 1), centre))[..., 0]
    coefficients = np.concatenate([by_group, base[..., None]], axis=-1)
    decomposition = Decomposition(linear.steps, train, coefficients.reshape(len(base), -1))
    features = name_index([*decomposition.names, "(intercept)"])
    names = name_index([*episodes.names, "base"])
    shape = (len(W), len(features), len(names))
    n_bytes = (64 + 16 * base[0].size) * np.prod(shape, dtype=float)
    require_room(n_bytes, "The joint table", "Use fewer queries or groups")
    cells = np.empty((*shape[:2], decomposition.n_functions))
    cells[:, :-1] = decomposition.split(decomposition.in_training_order(X))[0]
    cells[:, -1] = decomposition.mean
    if linear.factors is not None:
        factors = linear.factors(transform(linear.steps, X), **queries.given)
        cells = np.einsum("qfkg,qk->qfg", cells.reshape(*shape[:2], -1, shape[2]), factors)
    query, feature, group = np.indices(shape).reshape(3, -1)
    columns = {"feature": features.take(feature), "episode_group": names.take(group)}
    labels = label_columns("test", W.test_index, query)
    return pd.DataFrame(labels | columns | {"contribution": cells.ravel()}, copy=False)
