"""The side-by-side parts of a ColumnTransformer or a FeatureUnion."""

from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd
from sklearn.utils import _safe_indexing

from skdual._inputs import column_labels
from skdual._sklearn.classes import is_sklearn, look_up
from skdual._sklearn.walk import is_passthrough
from skdual._typing import Array, Rows

_COMPOSITES = {
    "sklearn.ColumnTransformer": "transformers_",
    "sklearn.FeatureUnion": "transformer_list",
}


@dataclass(frozen=True)
class Branch:
    """One part: ``output[:, outputs] = weight * transformer(X[:, inputs])``."""

    name: str
    #: None passes the columns through.
    transformer: Any
    #: The key that selects its columns; None for all of X.
    key: Any
    inputs: Array
    outputs: slice
    weight: float

    def select(self, X: Rows) -> Rows:
        """Return the columns of X that this branch receives."""
        if self.key is None:
            return X
        return _safe_indexing(
            np.array(X, dtype=object) if isinstance(X, list) else X, self.key, axis=1
        )


def parts_of(step: Any) -> list[Any]:
    """Return the fitted transformers of a composite step; none for any other."""
    holder = look_up(_COMPOSITES, step)
    return [] if holder is None else [part[1] for part in getattr(step, holder)]


def branches_of(step: Any, sample: Rows) -> list[Branch] | None:
    """Return the parts of a fitted composite step, given a few of its input rows."""
    weights = (vars(step).get("transformer_weights") if hasattr(step, "__dict__") else None) or {}
    n_inputs = width(sample)
    branches, start = [], 0
    if is_sklearn(step, "ColumnTransformer"):
        labels = column_labels(sample)
        positions = np.arange(n_inputs)[None, :]
        numbered = positions if labels is None else pd.DataFrame(positions, columns=labels)
        for name, transformer, key in step.transformers_:
            outputs = step.output_indices_[name]
            if outputs.stop > outputs.start:
                key = key.data if hasattr(key, "future_dtype") else key  # avoids a 1.6 warning
                inputs = np.ravel(_safe_indexing(numbered, key, axis=1))
                if (
                    name == "remainder"
                    and labels is not None
                    and all(isinstance(c, str) for c in labels)
                ):
                    key = labels[inputs].tolist()  # queries may hold them in another order
                fitted = None if is_passthrough(transformer) else transformer
                branches.append(Branch(name, fitted, key, inputs, outputs, weights.get(name, 1.0)))
    elif is_sklearn(step, "FeatureUnion"):
        for name, transformer in step.transformer_list:
            if isinstance(transformer, str) and transformer == "drop":
                continue
            fitted = None if is_passthrough(transformer) else transformer
            stop = start + (n_inputs if fitted is None else width(fitted.transform(sample)))
            outputs, start = slice(start, stop), stop
            branches.append(
                Branch(name, fitted, None, np.arange(n_inputs), outputs, weights.get(name, 1.0))
            )
    else:
        return None
    return branches


def width(X: Rows) -> int:
    """Return the number of columns; a list of texts or a Series is one column."""
    shape = X.shape if hasattr(X, "shape") else np.shape(np.array(X[:1], dtype=object))
    return int(shape[1]) if len(shape) > 1 else 1
