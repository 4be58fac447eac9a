"""Putting the queries of several weight matrices one after another."""

from collections.abc import Iterable, Mapping
from typing import Any

import numpy as np
import pandas as pd

from skdual._containers.arithmetic import require_alike, stacked
from skdual._containers.axis import Axis, Origin, label_kinds
from skdual._containers.columns import on_same_columns
from skdual._containers.time_levels import KEY
from skdual._containers.weights import WeightMatrix


def concat(matrices: Iterable[WeightMatrix] | Mapping[Any, WeightMatrix]) -> WeightMatrix:
    """Return the queries of several weight matrices as one.

    The columns are the union of their training rows, matched by label. Each query keeps its own
    training window, and ``fold`` tells the models apart.

    Parameters
    ----------
    matrices : list or dict of WeightMatrix
        All on one scale, with the same outcome for any training row that they share. The keys of a
        dict become the first level of the queries' index, "key".

    Returns
    -------
    WeightMatrix
        Their queries, in order.

    Examples
    --------
    >>> from skdual import WeightMatrix
    >>> early = WeightMatrix.from_array([[0.5, 0.5]], [1.0, 2.0], train_index=["a", "b"])
    >>> late = WeightMatrix.from_array([[0.25, 0.75]], [2.0, 6.0], train_index=["b", "c"])
    >>> concat({"early": early, "late": late}).to_frame()
               a     b     c
    key
    early 0  0.5  0.50  0.00
    late  0  0.0  0.25  0.75
    """
    keys = list(matrices) if isinstance(matrices, Mapping) else None
    if isinstance(matrices, WeightMatrix):
        raise TypeError("concat takes a list or a dict of matrices, as in concat([W1, W2]).")
    parts = list(matrices.values() if isinstance(matrices, Mapping) else matrices)
    if not parts or not all(isinstance(part, WeightMatrix) for part in parts):
        found = sorted({type(part).__name__ for part in parts}) or "none"
        raise TypeError(f"concat takes one or more WeightMatrix objects; got {found}.")
    require_alike(parts)
    axes = [part.internals.queries for part in parts if len(part)] or [parts[0].internals.queries]
    if other := next((a for a in axes if label_kinds(a.index) != label_kinds(axes[0].index)), None):
        raise ValueError(
            f"One matrix's queries have {axes[0].timeline}, and another's have {other.timeline}. "
            "Give them labels of one kind, with W.with_index(test=...)."
        )
    size = sum(map(len, parts))
    if keys is not None:
        rows = [pd.Series(np.zeros(len(part)), part.test_index) for part in parts]
        queries = Axis(
            pd.concat(rows, keys=keys, names=[KEY] * (not isinstance(keys[0], tuple)) or None).index
        )
    elif any(axis.origin.labelled for axis in axes):
        queries = Axis(axes[0].index.append([axis.index for axis in axes[1:]]))
    else:
        queries = Axis(pd.RangeIndex(size), Origin(size, labelled=False))
    return stacked(on_same_columns(parts), queries)
