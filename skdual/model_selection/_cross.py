"""One explanation for all the out-of-sample forecasts of a backtest."""

from collections.abc import Mapping
from contextlib import suppress
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np
import pandas as pd

from skdual._config import require_room
from skdual._containers import Attribution, WeightMatrix
from skdual._containers.arithmetic import stacked
from skdual._containers.columns import Columns, OtherOutcomeError
from skdual._errors import NotLinear
from skdual._explainers.blocks import Blocks
from skdual._explainers.dual import DualExplainer, checked_route_of
from skdual._explainers.linear_shap import LinearShapExplainer
from skdual._explainers.refusals import require_supported
from skdual._inputs import read_only
from skdual._typing import Array, Rows
from skdual.adapters._held import held_by
from skdual.model_selection._finished import require_training_rows
from skdual.model_selection._folds import Backtest, Split
from skdual.operators._compact import compacted


def cross_explain(
    estimator: Any,
    X: Rows,
    y: Any,
    *,
    cv: Any = None,
    groups: Any = None,
    sample_weight: Any = None,
    init_score: Any = None,
    n_jobs: int | None = None,
    verbose: bool = False,
    **explainer_params: Any,
) -> WeightMatrix:
    """Explain every out-of-sample forecast by the model that made it.

    Parameters
    ----------
    estimator : estimator, or the result of ``cross_validate``
        An estimator is cloned and fitted for each split. The result of ``cross_validate(...,
        return_estimator=True, return_indices=True)`` is explained without refitting, and needs no
        ``cv``. So is a list of fitted models, with ``cv``.
    X : array-like, DataFrame or sparse matrix
        The rows of all splits.
    y : array-like
        One outcome for each row.
    cv : splitter, int, or iterable of (train, test) positions
        The splits.
    groups : array-like, optional
        Passed to the splitter.
    sample_weight : array-like, optional
        The weights that the model was, or is to be, fitted with.
    init_score : array-like, optional
        Each row's initial score in boosting, such as the log of its exposure. It serves in
        training and in forecasting.
    n_jobs : int, optional
        The number of folds to run at once, through joblib.
    verbose : bool
        Show progress.
    **explainer_params
        Passed to :class:`~skdual.DualExplainer`.

    Returns
    -------
    WeightMatrix
        Its rows are the forecasts, fold by fold. Its columns are all rows of X, with
        exact zeros outside each forecast's training window.

    Examples
    --------
    >>> from sklearn.datasets import load_diabetes
    >>> from sklearn.linear_model import Ridge
    >>> from sklearn.model_selection import TimeSeriesSplit
    >>> X, y = load_diabetes(return_X_y=True)
    >>> W = cross_explain(Ridge(), X, y, cv=TimeSeriesSplit(2, test_size=100))
    >>> W.shape, len(W.window(0)), len(W.window(199))
    ((200, 442), 242, 342)
    """
    if y is None:
        raise ValueError("cross_explain requires y to be passed, but the target y is None.")
    if not isinstance(estimator, Mapping | list | tuple):
        require_supported(estimator)
    backtest = Backtest(estimator, X, y, cv, groups, sample_weight, init_score)
    unseen = np.ones(len(backtest.index), dtype=bool)
    for fold in backtest.folds:
        unseen[fold.train] = False
    explain = partial(_explain, explainer_params, np.asarray(y)[unseen])
    columns, parts, kinds = Columns(backtest.rows), [], []
    # Each fold's outcomes and labels are let go before the next one comes.
    for fold, result in zip(backtest.folds, backtest.run(explain, n_jobs, verbose), strict=True):
        W, columns.target[unseen], kept = result
        kinds.append((W.scale, W.internals.positive_class))
        _require_alike(kinds)
        try:
            parts.append(columns.gather(W, fold.train if kept is None else fold.train[kept]))
        except OtherOutcomeError as error:
            raise ValueError(
                f"Fold {fold.number} has another target than earlier folds, by up to "
                f"{error.gap:.3g}, as when a transform of y is learned in each. Transform y once, "
                "beforehand."
            ) from None
    W = stacked(parts, backtest.queries)
    return replace(W, internals=replace(W.internals, n_jobs=n_jobs, verbose=verbose))


def cross_attribute(
    estimator: Any,
    X: Rows,
    y: Any = None,
    *,
    cv: Any = None,
    groups: Any = None,
    sample_weight: Any = None,
    init_score: Any = None,
    features: Any = None,
    n_jobs: int | None = None,
    verbose: bool = False,
    **explainer_params: Any,
) -> Attribution:
    """Give every out-of-sample forecast its SHAP values, against its own training rows.

    Parameters
    ----------
    estimator : estimator, or the result of ``cross_validate``
        A model that ``explain_features`` takes, or a finished backtest as in :func:`cross_explain`.
    X : array-like, DataFrame or sparse matrix
        The rows of all splits.
    y : array-like, optional
        The outcomes. They prove that X is what a finished backtest saw, and only one of linear
        models can do without.
    cv : splitter, int, or iterable of (train, test) positions
        The splits.
    groups : array-like, optional
        Passed to the splitter.
    sample_weight : array-like, optional
        The weights that the model was, or is to be, fitted with.
    init_score : array-like, optional
        As in :func:`cross_explain`.
    features : dict, optional
        From the name of a block to its columns, whose values are summed. The rest form "other".
    n_jobs : int, optional
        The number of folds to run at once, through joblib.
    verbose : bool
        Show progress.
    **explainer_params
        Passed to :class:`~skdual.DualExplainer`. Here ``scale`` is "link" by default, so that a
        model with a link gets the SHAP values of its raw score.

    Returns
    -------
    Attribution
        The forecasts, fold by fold. A feature that a fold's model lacks has zero values there.

    Examples
    --------
    >>> from sklearn.datasets import load_diabetes
    >>> from sklearn.linear_model import Ridge
    >>> from sklearn.model_selection import TimeSeriesSplit
    >>> X, y = load_diabetes(return_X_y=True)
    >>> attribution = cross_attribute(Ridge(), X, y, cv=TimeSeriesSplit(2, test_size=100))
    >>> attribution.values.shape, attribution.coefficients.shape
    ((200, 10), (2, 10))
    """
    backtest = Backtest(estimator, X, y, cv, groups, sample_weight, init_score)
    # Without y, dates in order on rows that the splits use up are evidence enough.
    used_up = max(fold.test.max() for fold in backtest.folds) + 1 == len(backtest.index)
    confirmed = backtest.in_time_order and used_up
    check = partial(require_training_rows, confirmed=confirmed) if backtest.finished else None
    parts, kinds = [], []
    for part in backtest.run(partial(_attribute, explainer_params, check), n_jobs, verbose):
        n_values = len(backtest.fold_of_query) * len(part.feature_names)
        require_room(24 * n_values, "The attribution", "Explain fewer folds at a time")
        kinds.append((part.scale, part.positive_class))
        _require_alike(kinds)
        parts.append(part)
    names = list(dict.fromkeys(name for part in parts for name in part.feature_names))

    def joined(field: str, absent: float) -> Array:
        frames = (pd.DataFrame(getattr(part, field), columns=part.feature_names) for part in parts)
        return np.vstack([frame.reindex(columns=names, fill_value=absent) for frame in frames])

    blocks, is_linear = Blocks(features, names), all(p.coefficients is not None for p in parts)
    return replace(
        parts[0],
        values=read_only(blocks.sum(joined("values", 0.0).T).T),
        base_values=np.concatenate([part.base_values for part in parts]),
        prediction=np.concatenate([part.prediction for part in parts]),
        error=np.concatenate([part.error for part in parts]),
        data=read_only(blocks.pick(joined("data", np.nan))),
        feature_names=blocks.names,
        index=backtest.queries.index,
        origin=backtest.queries.origin,
        fold=backtest.fold_of_query,
        coefficients=blocks.pick(joined("coefficients", 0.0)) if is_linear else None,
    )


def _explain(
    params: dict[str, Any], unseen: Array, model: Any, split: Split
) -> tuple[WeightMatrix, Array, Array | None]:
    """Return a fold's weights, the target of the outcomes that no fold has, and its rows in use."""
    explainer = DualExplainer(model, **params).fit(
        split.X, split.y, split.weights, split.init_score
    )
    W = explainer.explain(split.queries, split.query_init_score)
    W = replace(W, internals=replace(W.internals, terms=compacted(W.internals.terms)))
    return W, checked_route_of(explainer).target_of(unseen), held_by(model, split.X, split.y).rows


def _attribute(params: dict[str, Any], check: Any, model: Any, split: Split) -> Attribution:
    """Linear models need no weights for their values, and so no route."""
    dual = DualExplainer(model, scale="link").set_params(**params)
    if dual.scale == "link" and split.init_score is None:
        with suppress(NotLinear):
            explainer = LinearShapExplainer(model, output=dual.output).fit(split.X, split.y)
            if check is not None:
                check(model, split.X, split.y, split.weights, explainer.output)
            return explainer.explain(split.queries)
    dual.fit(split.X, split.y, split.weights, split.init_score)
    return dual.explain_features(split.queries, init_score=split.query_init_score)


def _require_alike(kinds: list[tuple[str, Any]]) -> None:
    """Compare the latest fold's scale and class with the first one's."""
    if kinds[-1] != kinds[0]:
        raise ValueError(
            f"Folds 0 and {len(kinds) - 1} explain different things: (scale, class) is {kinds[0]} "
            f"in one and {kinds[-1]} in the other. Fix the class with output=, and search only "
            "among models of one scale."
        )
