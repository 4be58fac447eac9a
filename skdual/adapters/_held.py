"""What some models did to their data before fitting, which users need not repeat.

statsmodels and macroforecast drop rows with gaps, formulas take their columns by name, and
statsmodels keeps its exposure.
"""

from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from scipy import sparse

from skdual._inputs import column_labels, count_rows
from skdual._sklearn.classes import libraries
from skdual._sklearn.design import named_in
from skdual._typing import Array, Rows


class Held(NamedTuple):
    """Each is None where the model takes the data as they come.

    Attributes
    ----------
    rows : the positions of the rows that it was fitted on
    columns : the labels of the columns that it reads
    init_score : of those rows
    """

    rows: Array | None = None
    columns: list[Any] | None = None
    init_score: Array | None = None


def held_by(model: Any, X: Rows, y: Any) -> Held:
    """Return what a fitted model makes of these training data."""
    owners, labels = libraries(model), column_labels(X)
    if "statsmodels" in owners and getattr(getattr(model, "model", None), "exog", None) is not None:
        inner = model.model
        dropped = getattr(inner.data, "missing_row_idx", [])
        is_whole = len(dropped) and count_rows(X) == len(inner.exog) + len(dropped)
        rows = np.delete(np.arange(count_rows(X)), dropped) if is_whole else None
        columns = _formula_columns(getattr(inner, "formula", None), labels)
        return Held(rows, columns, own_offset(inner))
    if "glum" in owners:
        return Held(
            columns=_formula_columns(model.formula, labels) if hasattr(model, "coef_") else None
        )
    if "macroforecast" in owners and "feature_names" in vars(model):
        columns = None if labels is None else list(model.feature_names)
        if labels is not None and not set(model.feature_names) <= set(labels):
            return Held(columns=columns)
        return Held(_complete_rows(X, y, columns), columns)
    return Held()


def background_rows(model: Any, X: Rows, y: Any) -> Array | None:
    """Return the rows that the model would keep of any data, not just its own; None for all."""
    if "statsmodels" not in libraries(model):
        return held_by(model, X, y).rows
    formula, labels = getattr(getattr(model, "model", None), "formula", None), column_labels(X)
    columns = named_in(formula, labels) if isinstance(formula, str) and labels is not None else None
    return _complete_rows(X, y, columns)


def _complete_rows(X: Rows, y: Any, columns: list[Any] | None) -> Array | None:
    if sparse.issparse(X):
        return None
    complete = pd.DataFrame(X if columns is None else X[columns]).notna().to_numpy().all(axis=1)
    if y is not None and np.size(y) == len(complete):
        complete = complete & np.ravel(pd.notna(y))
    return None if complete.all() or not complete.any() else np.flatnonzero(complete)


def own_offset(model: Any) -> Array | None:
    """Return a statsmodels model's offset plus its exposure, of which it holds the log."""
    parts = [part for part in map(vars(model).get, ("offset", "exposure")) if part is not None]
    return np.asarray(sum(map(np.asarray, parts))) if parts else None


def _formula_columns(formula: Any, labels: pd.Index | None) -> list[Any] | None:
    if not isinstance(formula, str) or labels is None:
        return None
    return named_in(formula.split("~", 1)[-1], labels) or None
