"""The values that tables show beside a feature: the user's own cells, wherever there are any."""

from typing import Any

import numpy as np
import pandas as pd

from skdual._inputs import as_dense, column_labels
from skdual._typing import Array, Rows


def with_own_values(data: Array, names: list[Any], X: Rows, inputs: list[Any]) -> Array:
    """Put X's cells into the columns of ``data`` whose names are among X's ``inputs``."""
    places = {name: k for k, name in enumerate(inputs)}
    own = np.array([places.get(name, -1) for name in names], dtype=int)
    if (own < 0).all():
        return data
    if not isinstance(X, pd.DataFrame) and column_labels(X) is not None:
        import narwhals

        columns = narwhals.from_native(X, eager_only=True).iter_columns()
        X = pd.DataFrame({k: column.to_numpy() for k, column in enumerate(columns)})
    elif not isinstance(X, pd.DataFrame):
        X = pd.DataFrame(np.array(X, dtype=object) if isinstance(X, list) else as_dense(X))
        X = X.infer_objects()
    frame = X.iloc[:, own[own >= 0]]
    if all(map(pd.api.types.is_numeric_dtype, set(frame.dtypes))):
        data[:, own >= 0] = frame.to_numpy(dtype=float, na_value=np.nan)
    else:
        data = data.astype(object)
        data[:, own >= 0] = frame.to_numpy(dtype=object)
    return data
