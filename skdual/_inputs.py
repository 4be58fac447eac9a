"""Reading X, y and parameters as users have them."""

import copy
from numbers import Integral
from typing import Any

import numpy as np
import pandas as pd
from scipy import sparse
from sklearn.utils import _safe_indexing

from skdual._errors import InputError
from skdual._typing import Array, Matrix, Rows


def count_rows(X: Rows) -> int:
    """Return the number of rows, refusing anything that is not a collection of rows."""
    shape = getattr(X, "shape", None)
    if shape:
        return int(shape[0])
    if isinstance(X, list | tuple):
        return len(X)
    raise TypeError(
        "X must be a data frame, an array, a sparse matrix or a list of rows; got "
        f"{type(X).__name__}. Pass the rows themselves, not a library's dataset object."
    )


def as_rows(X: Rows) -> Rows:
    """Return X in a form whose rows can be selected; frames and arrays pass as is."""
    if sparse.issparse(X):
        return X if X.format in ("csr", "csc") else X.tocsr()
    if hasattr(X, "__array__") and not hasattr(X, "shape"):
        return np.asarray(X)
    return X


def private_copy(X: Rows) -> Rows:
    """Return a copy that neither the user nor an in-place transformer can affect."""
    return list(X) if _is_texts(X) else copy.deepcopy(X)


def _is_texts(X: Rows) -> bool:
    return isinstance(X, list) and bool(X) and isinstance(X[0], str)


def take_rows(X: Rows, rows: Array) -> Rows:
    """Select rows by position."""
    return X[rows] if isinstance(X, pd.Index) else _safe_indexing(X, rows)


def spaced_rows(n_rows: int, at_most: int) -> Array:
    """Return evenly spaced positions, from the first row to the last."""
    return np.unique(np.linspace(0, n_rows - 1, min(n_rows, at_most)).astype(int))


def slices(count: int, step: int) -> list[slice]:
    """Cut ``range(count)`` into slices of ``step`` each, or of one."""
    return [slice(start, start + max(step, 1)) for start in range(0, count, max(step, 1))]


def row_labels(X: Rows) -> pd.Index | None:
    """Return the pandas index of X, if it has one."""
    return X.index if isinstance(X, pd.DataFrame | pd.Series) else None


def column_labels(X: Rows) -> pd.Index | None:
    """Return the column labels of a pandas or polars frame."""
    columns = getattr(X, "columns", None)
    return columns if columns is None or isinstance(columns, pd.Index) else pd.Index(columns)


def require_same_columns(expected: pd.Index | None, X: Rows) -> None:
    """Refuse a frame whose columns differ from those of the training frame."""
    columns = column_labels(X)
    if expected is None or columns is None or columns.equals(expected):
        return
    missing = expected.difference(columns, sort=False).tolist()
    unknown = columns.difference(expected, sort=False).tolist()
    difference = "the same names in another order"
    if missing or unknown:
        difference = f"missing {missing[:5]}, unexpected {unknown[:5]}"
    raise InputError(
        f"The feature names of X differ from those seen in training: {difference}. "
        "Select the training columns, in their order."
    )


def named_columns(X: Rows, names: list[Any] | None) -> Rows:
    """Return these columns of a frame; all for None, and any other rows as they are."""
    columns = column_labels(X)
    if names is None or columns is None:
        return X
    if missing := [name for name in names if name not in columns]:
        raise InputError(f"X lacks the columns {missing[:5]}, which the model reads by name.")
    return X[names]


def as_matrix(X: Rows, dtype: Any = np.float64) -> Matrix:
    """Return X as a numeric array or CSR array, without copying where possible."""
    if sparse.issparse(X):
        return sparse.csr_array(X, dtype=dtype)
    if isinstance(X, pd.DataFrame | pd.Series):
        try:
            return X.to_numpy(dtype=dtype)
        except (TypeError, ValueError):  # pd.NA has no float value of its own
            return X.astype(object).where(X.notna(), np.nan).to_numpy(dtype=dtype)
    return np.asarray(X, dtype=dtype)


def dtype_names(X: Rows) -> set[str]:
    """Return the types of X's columns, under NumPy's names whatever the container."""
    dtypes = set(X.dtypes) if column_labels(X) is not None else [getattr(X, "dtype", None)]
    return {str(dtype).lower() for dtype in dtypes}


def is_float32(X: Rows) -> bool:
    """Say whether NumPy would hold these rows in single precision."""
    names = dtype_names(X)
    return "float32" in names and not names & {"float64", "int64", "int32"}


def with_columns(X: Rows, positions: Any, values: Rows) -> Rows:
    """Return a copy of dense rows, in their own container, with the columns of ``values`` there."""
    if isinstance(X, np.ndarray):
        X = X.copy()
        X[:, positions] = values
        return X
    if isinstance(X, pd.DataFrame):  # narwhals needs distinct names, which pandas does not
        values, dtypes = pd.DataFrame(values), list(X.dtypes)
        if len(set(dtypes)) == 1 and isinstance(dtypes[0], np.dtype) and dtypes[0].kind in "biuf":
            whole = with_columns(X.to_numpy(), positions, values.to_numpy(dtypes[0]))
            return pd.DataFrame(whole, X.index, X.columns, copy=False)
        X = X.copy()
        for k, position in enumerate(positions):
            X.isetitem(position, values.iloc[:, k].astype(dtypes[position]).array)
        return X
    import narwhals

    frame = narwhals.from_native(X, eager_only=True)
    names = [frame.columns[position] for position in positions]
    if isinstance(values, np.ndarray):
        values = narwhals.from_numpy(values, backend=frame.implementation)
    pairs = zip(names, narwhals.from_native(values, eager_only=True).iter_columns(), strict=True)
    return frame.with_columns(*(new.cast(frame.schema[n]).alias(n) for n, new in pairs)).to_native()


def as_dense(matrix: Matrix) -> Array:
    """Return the entries of a dense or sparse matrix as a NumPy array."""
    return np.asarray(matrix.toarray() if sparse.issparse(matrix) else matrix)


def read_outcomes(y: Any, n_rows: int) -> Array:
    """Return a read-only copy of y: 1-D, unless it has several columns."""
    if y is None:
        raise ValueError(
            "This call requires y to be passed, but the target y is None. Pass the "
            "outcomes that the model was fitted on."
        )
    outcomes = np.array(as_dense(y))
    if outcomes.ndim not in (1, 2) or len(outcomes) != n_rows:
        raise ValueError(
            f"X has {n_rows} rows but y has shape {outcomes.shape}: inconsistent "
            "numbers of samples. Pass one outcome for each row."
        )
    invalid = np.isinf(outcomes) if outcomes.dtype.kind == "f" else False
    invalid = np.nonzero(pd.isna(outcomes) | invalid)[0]
    if len(invalid):
        raise ValueError(
            f"Input y contains NaN or infinity in {len(invalid)} places, first at row "
            f"{invalid[0]}. Drop those rows from both X and y."
        )
    return read_only(outcomes[:, 0] if outcomes.shape[1:] == (1,) else outcomes)


def read_sample_weight(sample_weight: Any, n_rows: int) -> Array | None:
    """Return a copy of the sample weights, one for each row."""
    if sample_weight is None:
        return None
    weights = np.array(as_matrix(sample_weight))
    if weights.ndim == 0:
        weights = np.full(n_rows, weights)
    if weights.shape != (n_rows,):
        raise ValueError(
            f"sample_weight has shape {weights.shape}, expected ({n_rows},). Pass one "
            "weight for each row."
        )
    if not (np.isfinite(weights).all() and weights.min() >= 0 and weights.any()):
        raise ValueError(
            "Sample weights must be finite and not negative, and must contain at least "
            "one non-zero number."
        )
    return weights


def read_init_score(init_score: Any, n_rows: int) -> Array | None:
    """Return a copy of the initial scores, as rows by outputs. A number stands for every row."""
    if init_score is None:
        return None
    scores = np.array(as_dense(as_matrix(init_score)))
    scores = np.full(n_rows, scores) if scores.ndim == 0 else scores
    if scores.ndim > 2 or len(scores) != n_rows:
        raise ValueError(
            f"init_score has shape {scores.shape}, and X has {n_rows} rows. Pass one score for "
            "each row, or a column of them for each class."
        )
    if not np.isfinite(scores).all():
        raise ValueError(
            "init_score contains NaN or infinity, as the log of an exposure of 0 does. Drop those "
            "rows."
        )
    return read_only(scores.reshape(n_rows, -1))


def set_bits(words: Array) -> Array:
    """Return the members of a set that is stored as the bits of 32-bit words."""
    return np.flatnonzero(np.unpackbits(words.astype("<u4").view(np.uint8), bitorder="little"))


def read_only(values: Array) -> Array:
    """Lock an array that this package owns."""
    values.flags.writeable = False
    return values


def require_count(name: str, value: Any, minimum: int = 1) -> int:
    """Return a parameter that must be a whole number of at least ``minimum``."""
    if isinstance(value, bool) or not isinstance(value, Integral) or int(value) < minimum:
        raise ValueError(f"{name} must be a whole number of at least {minimum}; got {value!r}.")
    return int(value)
