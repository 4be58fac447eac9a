"""What the two explainers share."""

from typing import Any, Self

import numpy as np
import pandas as pd
from sklearn.base import BaseEstimator, clone

from skdual._inputs import as_rows, column_labels, count_rows, named_columns, require_same_columns
from skdual._typing import Rows


class Explainer(BaseEstimator):
    """An estimator that holds the user's model, and never edits it."""

    estimator: Any
    output: Any
    _columns: pd.Index | None
    #: Whether the model picks those columns out of wider frames.
    _by_name: bool

    def set_params(self, **params: Any) -> Self:
        """Set parameters. Those of the model go to an unfitted clone of it.

        Parameters
        ----------
        **params
            Names and values, such as ``estimator__alpha=10``.

        Returns
        -------
        self
            This object.
        """
        if any(name.startswith("estimator__") for name in params):
            params["estimator"] = clone(params.get("estimator", self.estimator))
        super().set_params(**params)
        return self

    def _read_queries(self, X: Rows) -> Rows:
        X = as_rows(X)
        if not count_rows(X):
            raise ValueError("X has 0 rows, so there is nothing to explain. Check its selection.")
        columns = self._columns
        X = named_columns(X, columns.tolist()) if self._by_name and columns is not None else X
        # scikit-learn compares names only where all of them are text.
        if columns is not None and not (
            columns.inferred_type == "string" and hasattr(self.estimator_, "feature_names_in_")
        ):
            require_same_columns(columns, X)
        return X


def chosen_output(output: Any, y: Any) -> Any:
    """Return ``output``, with a target's name replaced by its position."""
    if pd.api.types.is_list_like(output) and not isinstance(output, tuple):
        raise ValueError(
            f"output= takes one target or one class; got {output!r}. Make an explainer for each."
        )
    names = column_labels(y)
    if names is None or len(names) == 1:
        name = getattr(y, "name", None) if names is None else names[0]
        # A class may bear the name of its column, and then it is the class that is meant.
        named = output is not None and output == name
        return None if named and name not in set(np.ravel(y).tolist()) else output
    if output is not None and output in names:
        return names.get_loc(output)
    if output is None or isinstance(output, str):
        raise ValueError(
            f"One target is explained at a time. Pass output= one of {names.tolist()}; "
            f"got {output!r}."
        )
    return output
