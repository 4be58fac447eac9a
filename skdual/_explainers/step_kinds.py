"""What one fitted transformer does to its columns, as far as SHAP values care."""

import copy
import re
import warnings
from contextlib import suppress
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd
from scipy import sparse

from skdual._inputs import as_dense, as_matrix, count_rows, is_single, private_copy, take_rows
from skdual._typing import Array, Matrix, Rows
from skdual.adapters._branches import width
from skdual.adapters._unwrap import is_a

_MAX_PROBED_COLUMNS = 2000
#: Steps whose output names contain the names of the columns that they come from.
_NAMED = (
    "Binarizer",
    "KBinsDiscretizer",
    "MinMaxScaler",
    "MissingIndicator",
    "OneHotEncoder",
    "OrdinalEncoder",
    "PolynomialFeatures",
    "PowerTransformer",
    "QuantileTransformer",
    "SimpleImputer",
    "SplineTransformer",
    "TargetEncoder",
)
_RISING = ("Binarizer", "MinMaxScaler", "PowerTransformer", "QuantileTransformer", "SimpleImputer")
#: These mix columns only where values are missing, which probing may never see.
_MIXING = ("IterativeImputer", "KNNImputer")


@dataclass(frozen=True)
class Affine:
    """``output = input @ jacobian + constant``."""

    jacobian: Matrix


@dataclass(frozen=True)
class PerColumn:
    """Each output is a function of one input (-1 if of none).

    ``slope`` is 1 where it rises with that input, -1 where it falls, and else NaN.
    """

    source: Array
    slope: Array


def kind_of(step: Any, sample: Rows, output: Rows) -> Affine | PerColumn | None:
    """Classify a step, given some rows and its output. None means it mixes non-linearly."""
    if is_a(step, *_MIXING):
        return None
    if type(step).__module__.startswith("sklearn."):
        if (jacobian := _known_jacobian(step, width(sample))) is not None:
            return Affine(jacobian)
        if is_a(step, *_NAMED):
            return _from_names(step, width(sample))
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")
        try:
            return _probe(step, sample, output)
        except Exception:  # altered rows are outside the step's domain; its outputs still serve
            return None


def _known_jacobian(step: Any, n_inputs: int) -> Matrix | None:
    if is_a(step, "SelectorMixin"):
        return sparse.eye_array(n_inputs, format="csc")[:, step.get_support(indices=True)]
    if is_a(step, "FunctionTransformer") and step.func is None:
        return sparse.eye_array(n_inputs, format="csc")
    if is_a(step, "PCA", "IncrementalPCA", "TruncatedSVD", "BaseRandomProjection"):
        if not getattr(step, "whiten", False):
            return step.components_.T.astype(float)
        floor = np.finfo(step.components_.dtype).eps
        return step.components_.T / np.maximum(np.sqrt(step.explained_variance_), floor)
    if getattr(step, "clip", False):
        return None
    if is_a(step, "MinMaxScaler"):
        return sparse.diags_array(step.scale_, format="csc", dtype=float)
    if is_a(step, "StandardScaler", "RobustScaler", "MaxAbsScaler"):
        scale = np.ones(n_inputs) if step.scale_ is None else step.scale_.astype(float)
        return sparse.diags_array(1 / scale, format="csc")
    return None


def _from_names(step: Any, n_inputs: int) -> PerColumn | None:
    """Ask a step for its output names, with inputs named so that they cannot be confused."""
    unnamed = copy.copy(step)
    if getattr(step, "indicator_", None) is not None:
        unnamed.indicator_ = copy.copy(step.indicator_)
        vars(unnamed.indicator_).pop("feature_names_in_", None)
    vars(unnamed).pop("feature_names_in_", None)
    if hasattr(unnamed, "feature_name_combiner"):
        unnamed.feature_name_combiner = "concat"
    marks = np.array([f"\1{k}\2" for k in range(n_inputs)], dtype=object)
    names = unnamed.get_feature_names_out(marks)
    found = [set(re.findall("\1(\\d+)\2", name)) for name in names]
    if any(len(sources) > 1 for sources in found):
        return None
    source = np.array([int(sources.pop()) if sources else -1 for sources in found], dtype=int)
    ordinal = is_a(step, *_RISING) or getattr(step, "encode", None) == "ordinal"
    return PerColumn(source, np.where(ordinal & np.isin(names, marks), 1.0, np.nan))


def _probe(step: Any, sample: Rows, output: Rows) -> Affine | PerColumn | None:
    """Learn what an unknown step does by shuffling one column at a time."""
    n_inputs, n_rows = width(sample), count_rows(sample)
    flat = len(getattr(sample, "shape", ())) < 2
    if flat or sparse.issparse(sample) or n_inputs > _MAX_PROBED_COLUMNS:
        return None
    before = pd.DataFrame(as_dense(output))
    rolled = take_rows(sample, np.roll(np.arange(n_rows), 1))
    depends = np.zeros((n_inputs, before.shape[1]), dtype=bool)
    for k in range(n_inputs):
        after = pd.DataFrame(as_dense(step.transform(_with_column(sample, rolled, k))))
        depends[k] = (before.ne(after) & (before.notna() | after.notna())).any()
    if depends.sum(axis=0).max(initial=0) > 1:
        return _probe_affine(step, sample, output)
    source = np.where(depends.any(axis=0), depends.argmax(axis=0), -1)
    if (source < 0).any():  # an output that never moved is traced only by its place
        in_place = np.arange(len(source))
        if len(source) != n_inputs or ((source >= 0) & (source != in_place)).any():
            return None
        source = in_place
    inputs = pd.DataFrame(np.asarray(sample))
    return PerColumn(
        source, np.array([_direction(inputs[k], before[j]) for j, k in enumerate(source)])
    )


def _direction(x: pd.Series, z: pd.Series) -> float:
    """Return the slope if z is a line in x; else 1 or -1 if it only rises or falls."""
    pairs = pd.DataFrame({"x": x, "z": z}).apply(pd.to_numeric, errors="coerce").astype(float)
    pairs = pairs.dropna().drop_duplicates("x").sort_values("x")
    slopes = np.diff(pairs["z"]) / np.diff(pairs["x"])
    if not len(slopes) or slopes.min() < 0 < slopes.max():
        return np.nan
    return float(slopes[0] if np.allclose(slopes, slopes[0], 1e-6, 0) else np.sign(slopes.sum()))


def _with_column(X: Rows, donor: Rows, k: int) -> Rows:
    X = private_copy(X)
    if isinstance(X, pd.DataFrame):
        X.isetitem(k, donor.iloc[:, k].array)
    elif isinstance(X, np.ndarray):
        X[:, k] = donor[:, k]
    else:  # polars
        X = X.replace_column(k, donor[:, k])
    return X


def _probe_affine(step: Any, sample: Rows, output: Rows) -> Affine | None:
    X = as_matrix(sample)
    centre, steps = X.mean(axis=0), np.where(np.ptp(X, axis=0), np.ptp(X, axis=0), 1)

    def image(points: Any) -> Array:
        if isinstance(sample, pd.DataFrame):
            points = pd.DataFrame(
                points, sample.index[np.arange(len(points)) % len(X)], sample.columns
            )
        elif not isinstance(sample, np.ndarray):
            points = type(sample)(points, schema=sample.columns, orient="row")
        return as_dense(as_matrix(step.transform(points)))

    images = image(np.vstack([centre, centre + np.diag(steps)]))
    jacobian = (images[1:] - images[0]) / steps[:, None]
    tolerance = 1e-5 if is_single(output) else 1e-10
    far = centre + 1e4 * (X - centre)  # exposes clipping
    for points, values in ((X, as_dense(as_matrix(output))), (far, image(far.copy()))):
        gap = np.abs((points - centre) @ jacobian + images[0] - values).max(axis=0)
        if not (gap <= tolerance * np.abs(values).max(axis=0)).all():
            return None
    with suppress(ValueError):  # a step that fills gaps is not affine on rows that have them
        if not np.isnan(image(np.full((1, len(centre)), np.nan))[0, jacobian.any(axis=0)]).all():
            return None
    return Affine(jacobian)
