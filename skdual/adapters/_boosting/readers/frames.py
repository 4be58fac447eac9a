"""The codes that LightGBM and XGBoost give to the categories of a frame."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import pandas as pd

from skdual._inputs import column_labels
from skdual._typing import Rows


def category_codes(X: Rows, known: Sequence[Sequence[Any]] | None) -> Rows:
    """Return X with codes for its categories, and NaN for gaps and for those not ``known``.

    ``known`` has a list for each categorical column. Without it, the frame's own codes serve.
    """
    if column_labels(X) is None:
        return X
    frame = X.copy(deep=False) if isinstance(X, pd.DataFrame) else _as_pandas(X)
    places = [k for k, dtype in enumerate(frame.dtypes) if isinstance(dtype, pd.CategoricalDtype)]
    for number, place in enumerate(places):
        column = frame.iloc[:, place].array
        codes = (column if known is None else column.set_categories(known[number])).codes
        frame.isetitem(place, np.where(codes < 0, np.nan, codes))
    return frame


def _as_pandas(X: Rows) -> pd.DataFrame:
    import narwhals

    def converted(column: Any) -> Any:
        if column.dtype not in (narwhals.Categorical, narwhals.Enum):
            return column.cast(narwhals.Float64).to_numpy()
        return pd.Categorical(column.to_list(), column.cat.get_categories().to_list())

    columns = narwhals.from_native(X, eager_only=True).iter_columns()
    return pd.DataFrame({column.name: converted(column) for column in columns})
