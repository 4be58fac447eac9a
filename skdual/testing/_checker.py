"""Assertions that an explainer's weights are coherent, and are the right ones."""

import pickle
import warnings
from contextlib import suppress
from typing import Any

import joblib
import numpy as np
from scipy import sparse
from sklearn.base import clone

from skdual._containers import WeightMatrix, largest
from skdual._errors import NoFeatureSplit
from skdual._explainers.dual import DualExplainer, checked_route_of
from skdual._inputs import as_rows, count_rows, private_copy, read_sample_weight, take_rows
from skdual._sklearn.classes import is_sklearn
from skdual._sklearn.fitting import fit_clone, is_fitted
from skdual._tolerances import SAME_NUMBER
from skdual._typing import Array, Rows
from skdual.adapters import TrainingData
from skdual.exceptions import ReconstructionError

_N_SIMILAR_ROWS = 100


def check_explainer(
    estimator: Any,
    X: Rows,
    y: Any,
    X_new: Rows | None = None,
    *,
    sample_weight: Any = None,
    **explainer_params: Any,
) -> WeightMatrix:
    """Raise ``AssertionError`` unless the model's weights pass every check.

    The checks are: the identity; that products, slices, channels, and the dense and
    sparse forms agree; that query order and batch size do not matter; that pickles
    hold; that any split by feature has both its margins; and that nothing was
    mutated. If the model turns out to be linear in y, it is also refitted on
    other outcomes, which W must predict.

    Parameters
    ----------
    estimator : object
        A fitted or unfitted model.
    X : array-like, DataFrame or sparse matrix
        Its training rows.
    y : array-like
        One outcome for each row.
    X_new : array-like, DataFrame or sparse matrix, optional
        The queries; by default up to 50 training rows.
    sample_weight : array-like, optional
        The weights that the model was, or is to be, fitted with.
    **explainer_params
        Passed to :class:`~skdual.DualExplainer`.

    Returns
    -------
    WeightMatrix
        The weights of the queries, for further assertions.

    Examples
    --------
    >>> from sklearn.linear_model import LinearRegression
    >>> X, y = [[0.0], [1.0], [2.0]], [1.0, 2.0, 6.0]
    >>> check_explainer(LinearRegression(), X, y, [[3.0]]).shape
    (1, 3)
    """
    X = as_rows(X)
    queries = take_rows(X, np.arange(min(count_rows(X), 50))) if X_new is None else as_rows(X_new)
    inputs = (X, y, queries, sample_weight)
    before = [_contents(each) for each in inputs]
    weights = read_sample_weight(sample_weight, count_rows(X))
    model = estimator if is_fitted(estimator) else fit_clone(estimator, X, y, weights)
    state = _state(model, queries)
    try:
        explainer = DualExplainer(model, **explainer_params).fit(X, y, sample_weight)
        W = explainer.explain(queries)
    except ReconstructionError as error:
        raise AssertionError(f"The weights do not reproduce the model. {error}") from error
    entries = W.to_numpy()
    _check_identity(W, entries)
    if W.scale == "response" and hasattr(model, "get_params"):
        predicted = _predictions(model, checked_route_of(explainer).data, queries, W)
        gap = np.nan_to_num(W.prediction - predicted)
        tolerance = SAME_NUMBER * largest(predicted) + W.internals.terms.rounding
        _require_equal(gap, 0 * gap, tolerance, "W.prediction is not the model's")
    _check_forms(W, entries)
    _check_queries(explainer, queries, W, entries)
    _check_other_outcomes(explainer, queries, W, entries)
    with warnings.catch_warnings(), suppress(NoFeatureSplit):
        warnings.simplefilter("ignore")
        _check_features(explainer, queries, W, entries)
    if [_contents(each) for each in inputs] != before:
        raise AssertionError("Explaining changed X, y, the queries or the sample weights.")
    if _state(model, queries) != state:
        raise AssertionError("Explaining changed the model.")
    return W


def _predictions(model: Any, data: TrainingData, queries: Rows, W: WeightMatrix) -> Array:
    """Return the model's predictions of the target; of several quantiles, the nearest to W's."""
    values = np.asarray(model.predict(private_copy(queries))).reshape(len(W), -1)
    if data.n_targets > 1:
        return data.pick_column(values)
    return np.asarray(values[:, np.abs(values.T - W.prediction).sum(axis=1).argmin()], dtype=float)


def _contents(data: Any) -> Any:
    """Return a fingerprint of an input's values and labels."""
    if sparse.issparse(data):
        return joblib.hash(data.tocsr(copy=True).sorted_indices().data)
    values = np.asarray(data)
    labels = [
        repr(list(getattr(data, name))) for name in ("axes", "columns") if hasattr(data, name)
    ]
    return labels, repr(values.tolist()) if values.dtype == object else values.tobytes()


def _state(model: Any, queries: Rows) -> str:
    """Return a fingerprint of a model's arrays and numbers, and of its predictions."""
    stored = {k: v for k, v in vars(model).items() if isinstance(v, np.ndarray | float | str)}
    numeric = {k: v for k, v in stored.items() if getattr(v, "dtype", None) != np.dtype(object)}
    predicts = hasattr(model, "get_params") and getattr(model, "n_jobs", None) in (None, 1)
    return str(joblib.hash((numeric, model.predict(private_copy(queries)) if predicts else None)))


def _require_equal(first: Any, second: Any, tolerance: Any, claim: str) -> None:
    if np.shape(first) != np.shape(second):
        raise AssertionError(f"{claim}: the shapes are {np.shape(first)} and {np.shape(second)}.")
    gap = np.abs(np.asarray(first) - second)
    if not (gap <= tolerance).all():
        raise AssertionError(f"{claim}: the gap is {gap.max():.3g}, over {np.max(tolerance):.3g}.")


def _relative_rounding(W: WeightMatrix) -> float:
    """Return the agreement to expect between two ways of computing the same weights."""
    return 1e-7 + largest(W.internals.terms.rounding) / (W.target.std() or largest(W.target) or 1)


def _size(entries: Array) -> Array:
    return np.asarray(1 + np.abs(entries).sum(axis=1, keepdims=True))


def _check_identity(W: WeightMatrix, entries: Array) -> None:
    known = ~np.isnan(W.prediction)
    size = _size(entries)[:, 0] * largest(W.target) + np.abs(W.offset)
    tolerance = W.internals.terms.rounding + (1e-8 if W.exact else 1e-6) * size
    rebuilt = entries @ W.target + W.offset + W.error
    claim = "The entries do not give the prediction"
    _require_equal(rebuilt[known], W.prediction[known], tolerance[known], claim)


def _check_forms(W: WeightMatrix, entries: Array) -> None:
    tolerance = _relative_rounding(W) * _size(entries)
    rng = np.random.default_rng(0)
    Z = rng.uniform(-1, 1, (W.shape[1], 3))
    pairs = {
        "W @ Z is not the entries times Z": (W @ Z, entries @ Z),
        "W @ z is not the entries times z": ((W @ Z[:, 0])[:, None], entries @ Z[:, :1]),
        "A sparse Z gives another product": (W @ sparse.csr_array(Z), entries @ Z),
        "The sparse form differs": (W.to_sparse().toarray(), entries),
        "The frame differs": (W.to_frame().to_numpy(), entries),
        "The channels do not sum to W": (sum(c.to_numpy() for c in W.channels.values()), entries),
        "A pickled W differs": (pickle.loads(pickle.dumps(W)).to_numpy(), entries),
    }
    for claim, (given, expected) in pairs.items():
        _require_equal(given, expected, tolerance, claim)
    for rows in (np.array([len(W) - 1]), rng.permutation(len(W))[: len(W) // 2 + 1]):
        _require_equal(W[rows].to_numpy(), entries[rows], tolerance[rows], "A slice differs")
        _require_equal(W[rows] @ Z, entries[rows] @ Z, tolerance[rows], "A slice's product differs")


def _check_queries(
    explainer: DualExplainer, queries: Rows, W: WeightMatrix, entries: Array
) -> None:
    tolerance = _relative_rounding(W) * _size(entries)
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")  # the first explanation gave any warning
        for rows, claim in (
            (np.arange(len(W))[::-1], "The order of the queries matters"),
            (np.array([len(W) // 2]), "The size of the batch matters"),
        ):
            again = explainer.explain(take_rows(queries, rows))
            # The model's own answer may differ too, as where rounding breaks a tie of neighbours.
            gaps = np.abs(again.prediction - W.prediction[rows])
            same = gaps <= tolerance[rows, 0] * largest(W.target) + W.internals.terms.rounding[rows]
            _require_equal(
                again.to_numpy()[same], entries[rows][same], tolerance[rows][same], claim
            )
        restored = pickle.loads(pickle.dumps(explainer)).explain(queries)
    _require_equal(restored.to_numpy(), entries, tolerance, "A pickled explainer differs")


def _check_features(
    explainer: DualExplainer, queries: Rows, W: WeightMatrix, entries: Array
) -> None:
    """Over features the parts must sum to W, and over rows to the joint table."""
    values, halves = explainer.explain_features(queries).values, np.arange(W.shape[1]) % 2
    joint = explainer.explain_joint(queries, halves)["contribution"].to_numpy()
    joint = joint.reshape(len(W), values.shape[1] + 1, -1)
    size = np.abs(joint).sum(axis=(1, 2))[:, None] + _size(entries) * largest(W.target)
    tolerance, claim = _relative_rounding(W) * size, "The joint table does not sum to the episodes"
    episodes = W.attribute(halves)
    by_episode = np.column_stack([episodes.values, episodes.base_values])
    _require_equal(joint.sum(axis=1), by_episode, tolerance, claim)
    first, n = take_rows(queries, np.arange(1)), min(W.shape[1], _N_SIMILAR_ROWS)
    table = explainer.explain_similarity(first, n)
    parts = table["part"].to_numpy().reshape(n, -1)
    rows, claim = table["train_row"].to_numpy()[:: parts.shape[1]], "The parts do not sum to"
    slack = _relative_rounding(W) * (1 + np.abs(parts).sum())
    _require_equal(parts.sum(axis=1), entries[0, rows], slack, f"{claim} the weights")
    if n == W.shape[1]:
        by_feature = (W.target[rows] - W.internals.centre[0]) @ parts
        slack = slack * largest(W.target)
        _require_equal(by_feature, joint[0, :, :-1].sum(axis=1), slack, f"{claim} the joint table")


def _check_other_outcomes(
    explainer: DualExplainer, queries: Rows, W: WeightMatrix, entries: Array
) -> None:
    """Where refits show that the model is linear in y, W must predict those refits."""
    model, data = explainer.estimator_, checked_route_of(explainer).data
    precise = W.exact and _relative_rounding(W) < 1e-3
    if not (precise and W.scale == "response" and _can_be_linear(model)):
        return
    rng, spread = np.random.default_rng(0), W.target.std() or largest(W.target) or 1
    given_y = np.array(data.y, dtype=float)
    first, second = (given_y + spread * rng.standard_normal(given_y.shape) for _ in range(2))
    stretch = -1e3 / min(spread, 1)  # exposes models that are linear only in pieces

    def refit(outcomes: Array) -> Array:
        twin = fit_clone(model, data.X, outcomes, data.sample_weight)
        return data.pick_column(twin.predict(private_copy(queries)))

    with warnings.catch_warnings():
        warnings.simplefilter("ignore")
        try:
            moved = refit(first)
            bends = [
                moved + refit(second) - refit(first + second - given_y) - W.prediction,
                moved - refit(stretch * first) / stretch,
                moved - refit(first - given_y) - W.prediction,
            ]
        except (RuntimeError, TypeError, ValueError):  # it takes only some outcomes
            return
    per_weight = 30 * _relative_rounding(W) * spread + 1e-12 * largest(given_y)
    tolerance = per_weight * _size(entries)[:, 0]
    if (np.abs(bends) <= np.minimum(1e-2 * tolerance, 1e-3 * largest(moved - W.prediction))).all():
        claim = "The weights add up, but do not predict a refit on other outcomes"
        expected = entries @ data.pick_column(first - given_y)
        _require_equal(expected, moved - W.prediction, tolerance, claim)


def _can_be_linear(model: Any) -> bool:
    """Trees and quantiles can look linear on few rows, yet they depend on ties in y."""
    if not hasattr(model, "get_params") or clone(model) is model:
        return False
    parts = [model, *model.get_params().values()]
    return not any(
        hasattr(each, "max_depth") or is_sklearn(each, "QuantileRegressor")
        for part in parts
        for each in (part, getattr(part, "estimator_", None))
    )
