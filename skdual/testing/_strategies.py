"""Hypothesis strategies for small, awkward, valid data sets."""

from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from skdual._optional import import_extra
from skdual._typing import Array

_QUIRKS = (
    "collinear",
    "constant",
    "duplicate_columns",
    "duplicate_rows",
    "ties",
    "scales",
    "large_means",
)
_INDEXES = (None, "range", "dates", "zoned", "unsorted", "periods", "panel", "text")


@dataclass(frozen=True, eq=False)
class Problem:
    """Training data and queries: the arguments of :func:`check_explainer`.

    Parameters
    ----------
    X : ndarray or DataFrame
        The training rows.
    y : array-like
        One outcome for each row.
    X_new : ndarray or DataFrame
        The queries.
    sample_weight : ndarray or None
        One weight for each training row.

    Examples
    --------
    >>> Problem([[0.0], [1.0]], [1.0, 2.0], [[3.0]], None).X_new
    [[3.0]]
    """

    X: Any
    y: Any
    X_new: Any
    sample_weight: Array | None


def regression_problems(
    *, max_rows: int = 60, max_features: int = 30, weighted: bool = True
) -> Any:
    """Return a strategy of regression :class:`Problem` objects.

    They are wide and tall; have collinear, constant and duplicated columns, duplicated
    rows, ties and extreme scales; come in float32 and float64, as arrays or as frames
    with every kind of index; and, if ``weighted``, may have sample weights with zeros.

    Parameters
    ----------
    max_rows : int
        The most training rows to draw.
    max_features : int
        The most columns to draw.
    weighted : bool
        Whether problems may have sample weights.

    Returns
    -------
    hypothesis strategy
        For use with ``given``.

    Examples
    --------
    >>> from hypothesis import given, settings
    >>> @settings(max_examples=5, deadline=None, database=None)
    ... @given(regression_problems(max_rows=20))
    ... def test(problem):
    ...     assert len(problem.X) == len(problem.y) <= 20
    >>> test()
    """
    st = import_extra("hypothesis.strategies", "testing")
    targets = st.sampled_from([(1, 0), (1, 1000), (1e-8, 0), (1e6, 0)])
    return st.builds(_regression, _ingredients(st, max_rows, max_features, weighted), targets)


def classification_problems(
    *, max_rows: int = 60, max_features: int = 30, max_classes: int = 3, weighted: bool = True
) -> Any:
    """Return a strategy of classification :class:`Problem` objects.

    The features are as in :func:`regression_problems`. Labels are integers or text, and
    every class has rows of positive weight.

    Parameters
    ----------
    max_rows : int
        The most training rows to draw.
    max_features : int
        The most columns to draw.
    max_classes : int
        The most classes to draw.
    weighted : bool
        Whether problems may have sample weights.

    Returns
    -------
    hypothesis strategy
        For use with ``given``.

    Examples
    --------
    >>> from hypothesis import given, settings
    >>> @settings(max_examples=5, deadline=None, database=None)
    ... @given(classification_problems(max_classes=2))
    ... def test(problem):
    ...     assert len(set(problem.y)) == 2
    >>> test()
    """
    st = import_extra("hypothesis.strategies", "testing")
    ingredients = _ingredients(st, max_rows, max_features, weighted)
    return st.builds(_classification, ingredients, st.integers(2, max_classes), st.booleans())


@dataclass(frozen=True)
class _Ingredients:
    seed: int
    n_rows: int
    n_features: int
    n_queries: int
    quirks: frozenset[str]
    dtype: str
    index: str | None
    weights: str | None


def _ingredients(st: Any, max_rows: int, max_features: int, weighted: bool) -> Any:
    return st.builds(
        _Ingredients,
        st.integers(0, 2**32 - 1),
        st.integers(12, max_rows),
        st.integers(1, max_features),
        st.integers(1, 6),
        st.frozensets(st.sampled_from(_QUIRKS), max_size=3),
        st.sampled_from(["float64", "float64", "float32"]),
        st.sampled_from(_INDEXES),
        st.sampled_from([None, "uneven", "zeros"] if weighted else [None]),
    )


def _features(spec: _Ingredients) -> tuple[Array, Array]:
    """Return the training and query rows together, and a noisy signal for the former."""
    rng, quirks = np.random.default_rng(spec.seed), spec.quirks
    X = rng.standard_normal((spec.n_rows + spec.n_queries, spec.n_features))
    if "ties" in quirks:
        X = X.round()
    if "duplicate_rows" in quirks:
        X[1 : spec.n_rows // 3] = X[0]
        X[-1] = X[0]
    signal = (X @ rng.standard_normal(spec.n_features) / np.sqrt(spec.n_features))[: spec.n_rows]
    signal += 0.5 * rng.standard_normal(spec.n_rows)
    if "collinear" in quirks and spec.n_features > 2:
        X[:, 2] = X[:, 0] - 2 * X[:, 1]
    if "scales" in quirks:
        X *= 10.0 ** rng.integers(-3, 4, spec.n_features)
    if "large_means" in quirks:
        X += 100 * X.std(axis=0)
    if "duplicate_columns" in quirks and spec.n_features > 1:
        X[:, -1] = X[:, 0]
    if "constant" in quirks and spec.n_features > 1:
        X[:, 1] = 3
    return X.astype(spec.dtype), signal.round() if "ties" in quirks else signal


def _regression(spec: _Ingredients, target: tuple[float, float]) -> Problem:
    X, signal = _features(spec)
    return _problem(spec, X, target[0] * signal + target[1], np.arange(3))


def _classification(spec: _Ingredients, n_classes: int, named: bool) -> Problem:
    X, signal = _features(spec)
    codes = signal.argsort().argsort() * n_classes // len(signal)
    labels = np.array([f"class_{k}" for k in range(n_classes)])[codes] if named else codes
    return _problem(spec, X, labels, np.unique(codes, return_index=True)[1])


def _problem(spec: _Ingredients, X: Array, y: Array, counted: Array) -> Problem:
    rng, n_rows = np.random.default_rng(spec.seed + 1), spec.n_rows
    weights = None
    if spec.weights is not None:
        weights = rng.uniform(0.2, 3, n_rows)
        if spec.weights == "zeros":
            weights[np.setdiff1d(rng.choice(n_rows, n_rows // 4), counted)] = 0
    if spec.index is None:
        return Problem(X[:n_rows], y, X[n_rows:], weights)
    frame = pd.DataFrame(X, _index(spec.index, len(X), rng), [f"x{k}" for k in range(X.shape[1])])
    return Problem(
        frame.iloc[:n_rows], pd.Series(y, frame.index[:n_rows]), frame.iloc[n_rows:], weights
    )


def _index(kind: str, size: int, rng: np.random.Generator) -> pd.Index:
    dates = pd.date_range("2000-01-01", periods=size, freq="MS")
    rows = np.arange(size)
    return {
        "range": pd.RangeIndex(size),
        "dates": dates,
        "zoned": dates.tz_localize("UTC"),
        "unsorted": dates[rng.integers(0, size // 2, size)],
        "periods": dates.to_period("M"),
        "panel": pd.MultiIndex.from_arrays(
            [dates[rows // 3], np.array(["a", "b", "c"])[rows % 3]], names=["date", "symbol"]
        ),
        "text": pd.Index([f"row {k}" for k in rows]),
    }[kind]
