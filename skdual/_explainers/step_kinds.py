"""What one fitted transformer does to its columns, as far as SHAP values care."""

import re
import warnings
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd
from scipy import sparse
from sklearn.utils import _safe_indexing

from skdual._inputs import (
    as_dense,
    as_matrix,
    column_labels,
    count_rows,
    is_float32,
    private_copy,
    take_rows,
    with_columns,
)
from skdual._sklearn.branches import width
from skdual._sklearn.classes import is_sklearn
from skdual._sklearn.design import Formula, Member
from skdual._sklearn.stock import is_stock
from skdual._sklearn.walk import without_names
from skdual._typing import Array, Matrix, Rows

#: The source of an output that is a feature in its own right, as a formula's interaction is.
MIXED = -2
#: A probed Jacobian is dense.
_MAX_JACOBIAN_ROWS = 2000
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
#: These mix columns, yet each output stands for the input whose name it keeps.
_MIXING = ("IterativeImputer", "KNNImputer", "Normalizer")


@dataclass(frozen=True)
class Affine:
    """``output = input @ jacobian + constant``."""

    jacobian: Matrix


@dataclass(frozen=True)
class PerColumn:
    """Each output is a function of one input (-1 if of none), unless its source is ``MIXED``.

    Where ``is_line``, ``slope`` is its slope in that input. Elsewhere it is 1 where it rises, -1
    where it falls, and else NaN.
    """

    source: Array
    slope: Array
    is_line: Array
    #: If that was learned by probing, the test to make on all other rows.
    claim: "Claim | None" = None


@dataclass(frozen=True)
class Mixing:
    """The step mixes columns non-linearly, so its outputs are features in their own right.

    With ``renames``, an output bears the name of an input and depends on others too.
    """

    renames: bool = False
    claim: "Claim | None" = None


@dataclass(frozen=True)
class Claim:
    """That each output of a probed step depends on its ``source`` column alone, if any."""

    step: Any
    source: Array
    donor: Rows

    def holds(self, X: Rows) -> bool:
        """Test every row: replacing other columns with the donor's must not move an output."""
        traced = self.source >= 0
        if width(X) < 2 or not traced.any():
            return True
        donor = take_rows(self.donor, np.zeros(count_rows(X), dtype=int))
        with warnings.catch_warnings():
            warnings.simplefilter("ignore")
            before = self.step.transform(private_copy(X))
            for replaced in _halves(width(X)):
                try:
                    after = self.step.transform(_with_donors(X, donor, replaced))
                except Exception:  # it checks columns against each other
                    return False
                if _moved(before, after)[traced & ~replaced[np.maximum(self.source, 0)]].any():
                    return False
        return True


def _halves(n_columns: int) -> Array:
    """Return masks of columns, in pairs: those with a 0 and those with a 1 in each bit.

    Any two columns differ in some bit of their positions, so one pair parts them.
    """
    bits = np.arange(n_columns) >> np.arange(max(n_columns - 1, 1).bit_length())[:, None] & 1
    return np.stack([bits == 0, bits == 1], axis=1).reshape(-1, n_columns)


def kind_of(
    step: Any, sample: Rows, output: Rows, background: Callable[[], Rows]
) -> Affine | PerColumn | Mixing:
    """Classify a step, given some of its input rows, their output, and a way to get all rows."""
    if isinstance(step, Formula) and (labels := column_labels(sample)) is not None:
        sources = step.sources(labels.tolist())
        slopes = np.array([1 if name in labels else np.nan for name in step.names])
        source = [MIXED if len(each) > 1 else [*each, -1][0] for each in sources]
        return PerColumn(np.array(source), slopes, np.isfinite(slopes))
    if isinstance(step, Member):
        same = sparse.eye_array(width(sample), format="csc")
        return Affine(same if step.columns is None else same[:, step.columns])
    if is_sklearn(step, *_MIXING):
        return Mixing()
    if type(step).__module__.startswith("sklearn."):
        if (jacobian := _known_jacobian(step, width(sample))) is not None:
            return Affine(jacobian)
        if is_sklearn(step, *_NAMED):
            return _from_names(step, width(sample)) or Mixing()
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")
        try:
            kind = _probe(step, sample, output)
        except Exception:  # altered rows are outside the step's domain; its outputs still serve
            return Mixing(renames=True)
    if isinstance(kind, Affine):
        holds = _is_affine_on(step, kind.jacobian, background())
    else:
        holds = kind.claim is None or kind.claim.holds(background())
    return kind if holds else Mixing(renames=True)


def _is_affine_on(step: Any, jacobian: Matrix, X: Rows) -> bool:
    """Test a probed Jacobian on all rows. Queries are tested by their predictions."""
    output = step.transform(private_copy(X))
    values = as_dense(as_matrix(output))
    gap = np.ptp(values - as_matrix(X) @ jacobian, axis=0)
    return bool((gap <= 10 * _affine_tolerance(output) * np.abs(values).max(axis=0)).all())


def _affine_tolerance(output: Rows) -> float:
    return 1e-5 if is_float32(output) else 1e-10


def _known_jacobian(step: Any, n_inputs: int) -> Matrix | None:
    if is_sklearn(step, "SelectorMixin"):
        return sparse.eye_array(n_inputs, format="csc")[:, step.get_support(indices=True)]
    if is_sklearn(step, "FunctionTransformer") and step.func is None:
        return sparse.eye_array(n_inputs, format="csc")
    if is_sklearn(step, "PCA", "IncrementalPCA", "TruncatedSVD", "BaseRandomProjection"):
        if not getattr(step, "whiten", False):
            return step.components_.T.astype(float)
        floor = np.finfo(step.components_.dtype).eps
        return step.components_.T / np.maximum(np.sqrt(step.explained_variance_), floor)
    if getattr(step, "clip", False):
        return None
    if is_sklearn(step, "MinMaxScaler"):
        return sparse.diags_array(step.scale_, format="csc", dtype=float)
    if is_sklearn(step, "StandardScaler", "RobustScaler", "MaxAbsScaler"):
        scale = np.ones(n_inputs) if step.scale_ is None else step.scale_.astype(float)
        return sparse.diags_array(1 / scale, format="csc")
    return None


def _from_names(step: Any, n_inputs: int) -> PerColumn | None:
    """Ask a step for its output names, with inputs named so that they cannot be confused."""
    unnamed = without_names(step)
    if hasattr(unnamed, "feature_name_combiner"):
        unnamed.feature_name_combiner = "concat"
    marks = np.array([f"\1{k}\2" for k in range(n_inputs)], dtype=object)
    names = unnamed.get_feature_names_out(marks)
    found = [set(re.findall("\1(\\d+)\2", name)) for name in names]
    if any(len(sources) > 1 for sources in found):
        return None
    source = np.array([int(sources.pop()) if sources else -1 for sources in found], dtype=int)
    ordinal = is_sklearn(step, *_RISING) or getattr(step, "encode", None) == "ordinal"
    kept = np.isin(names, marks)
    is_line = kept & is_sklearn(step, "SimpleImputer", "PolynomialFeatures")
    return PerColumn(source, np.where(is_line | (ordinal & kept), 1.0, np.nan), is_line)


def _probe(step: Any, sample: Rows, output: Rows) -> Affine | PerColumn | Mixing:
    """Learn what an unknown step does by shuffling half of the columns at a time."""
    n_inputs, n_rows = width(sample), count_rows(sample)
    flat = len(getattr(sample, "shape", ())) < 2
    if flat or sparse.issparse(sample):
        return Mixing()
    if isinstance(getattr(step, "func", None), np.ufunc) and is_stock(step):
        return PerColumn(np.arange(n_inputs), *_directions(_numbers(sample), _numbers(output)))
    rolled = take_rows(sample, np.roll(np.arange(n_rows), 1))
    halves = _halves(n_inputs)
    moved = np.array(
        [_moved(output, step.transform(_with_donors(sample, rolled, half))) for half in halves]
    )
    # An output of one column moves with one half of each pair, and those spell its position.
    has_source, spelled = moved.any(axis=0), 2 ** np.arange(len(halves) // 2) @ moved[1::2]
    mixes = (has_source & ((moved[::2] == moved[1::2]).any(axis=0) | (spelled >= n_inputs))).any()
    donor = private_copy(take_rows(sample, np.arange(1)))
    source = np.where(has_source, spelled, -1)
    in_place = np.arange(len(source))
    # An output that never moved is traced only by its place.
    untraced = bool((source < 0).any())
    if untraced and len(source) == n_inputs and ((source < 0) | (source == in_place)).all():
        source, untraced = in_place, False
    if untraced and n_inputs == 1:  # there is nothing else that it could come from
        source, untraced = 0 * in_place, False
    if mixes and (affine := _probe_affine(step, sample, output)) is not None:
        return affine
    if mixes or (untraced and (source < 0).all()):
        namesakes = _namesakes(step, sample, output)
        named = np.flatnonzero(namesakes >= 0)
        renames = bool((moved[:, named] & ~halves[:, namesakes[named]]).any())
        return Mixing(renames, None if renames else Claim(step, namesakes, donor))
    slopes, is_line = _directions(_numbers(sample)[:, np.maximum(source, 0)], _numbers(output))
    if untraced:  # such an output goes with any input whose name it bears, or stands for itself
        namesakes = _namesakes(step, sample, output)
        source = np.where(source >= 0, source, np.where(namesakes >= 0, namesakes, MIXED))
    return PerColumn(source, slopes, is_line, Claim(step, source, donor))


def _namesakes(step: Any, sample: Rows, output: Rows) -> Array:
    """Return the input whose name each output bears; -1 for none."""
    inputs, names = column_labels(sample), column_labels(output)
    if names is None:
        with suppress(AttributeError, TypeError, ValueError):
            names = pd.Index(step.get_feature_names_out())
    if inputs is None:
        inputs = pd.Index([f"x{k}" for k in range(width(sample))])
    return np.full(width(output), -1) if names is None else np.asarray(inputs.get_indexer(names))


def _moved(before: Rows, after: Rows) -> Array:
    """Return which columns differ in any row."""
    first, second = as_dense(before), as_dense(after)
    if first.dtype.kind == second.dtype.kind == "f":
        differs, gaps = first != second, np.isnan(first)
        return np.asarray((differs & ~(gaps & np.isnan(second)) if gaps.any() else differs).any(0))
    known = pd.notna(first), pd.notna(second)
    differs = np.where(known[0], first, 0) != np.where(known[1], second, 0)
    return np.asarray((differs | (known[0] != known[1])).any(axis=0))


def _numbers(X: Rows) -> Array:
    """Return a dense copy, with NaN for whatever is not a number."""
    values = as_dense(X)
    if values.dtype.kind in "biuf":
        return values.astype(float)
    return as_dense(as_matrix(pd.DataFrame(values).apply(pd.to_numeric, errors="coerce")))


def _directions(x: Array, z: Array) -> tuple[Array, Array]:
    """Return each column of z's slope in that of x, and whether it is a line, for ``PerColumn``."""
    x = np.where(np.isnan(z), np.nan, x)
    order = np.argsort(x, axis=0)  # gaps come last
    runs, rises = (np.diff(np.take_along_axis(each, order, axis=0), axis=0) for each in (x, z))
    slopes = np.divide(rises, runs, out=np.full(runs.shape, np.nan), where=runs > 0)
    low, high = (f.reduce(slopes, axis=0, initial=np.nan) for f in (np.fmin, np.fmax))
    first = slopes[(runs > 0).argmax(axis=0), np.arange(len(low))] if len(runs) else low
    is_line = np.maximum(high - first, first - low) <= 1e-6 * np.abs(first)
    signs = np.where((low < 0) & (high > 0), np.nan, np.sign(low + high))
    with np.errstate(invalid="ignore"):  # from end to end, a line's slope is least rounded
        overall = rises.sum(axis=0, where=runs > 0) / runs.sum(axis=0, where=runs > 0)
    return np.where(is_line, overall, signs), is_line


def _with_donors(X: Rows, donor: Rows, replaced: Array) -> Rows:
    positions = np.flatnonzero(replaced).tolist()
    return (
        with_columns(X, positions, _safe_indexing(donor, positions, axis=1))
        if positions
        else private_copy(X)
    )


def _probe_affine(step: Any, sample: Rows, output: Rows) -> Affine | None:
    if width(sample) > _MAX_JACOBIAN_ROWS:
        return None
    X = as_matrix(sample)
    centre, steps = X.mean(axis=0), np.where(np.ptp(X, axis=0), np.ptp(X, axis=0), 1)

    def image(points: Any) -> Array:
        if not isinstance(sample, np.ndarray):
            import narwhals

            rows = narwhals.from_native(take_rows(sample, np.arange(len(points)) % len(X)))
            floats = rows.select(narwhals.all().cast(narwhals.Float64)).to_native()
            points = with_columns(floats, range(len(centre)), points)
        return as_dense(as_matrix(step.transform(points)))

    images = image(np.vstack([centre, centre + np.diag(steps)]))
    jacobian = (images[1:] - images[0]) / steps[:, None]
    tolerance = _affine_tolerance(output)
    far = centre + 1e4 * (X - centre)  # exposes clipping
    for points, values in ((X, as_dense(as_matrix(output))), (far, image(far.copy()))):
        gap = np.abs((points - centre) @ jacobian + images[0] - values).max(axis=0)
        if not (gap <= tolerance * np.abs(values).max(axis=0)).all():
            return None
    with suppress(ValueError):  # a step that fills gaps is not affine on rows that have them
        if not np.isnan(image(np.full((1, len(centre)), np.nan))[0, jacobian.any(axis=0)]).all():
            return None
    return Affine(jacobian)
