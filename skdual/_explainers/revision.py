"""Why a forecast changed from one round to the next."""

from typing import Any

import numpy as np
import pandas as pd

from skdual._config import require_room
from skdual._containers import Axis, WeightMatrix, label_columns, name_index, resolve_groups
from skdual._containers.arithmetic import require_alike
from skdual._containers.columns import unite
from skdual._errors import NoFeatureSplit
from skdual._explainers.by_feature import require_sum
from skdual._explainers.check import CheckedRoute
from skdual._explainers.dual import DualExplainer, Workings, checked_route_of, workings_of
from skdual._inputs import as_dense, column_labels, count_rows, take_rows
from skdual._sklearn.branches import width
from skdual._tolerances import SAME_NUMBER
from skdual._typing import Array, Rows
from skdual.operators._base import scale_rows

_ALL = "(all)"
_COMPARED_CELLS = 2**20


def explain_revision(
    before: DualExplainer,
    after: DualExplainer,
    X_before: Rows,
    X_after: Rows,
    *,
    groups: Any = None,
    features: Any = None,
    init_score: Any = None,
) -> pd.DataFrame:
    """Split the change in a forecast into news, revised outcomes and re-estimation.

    Parameters
    ----------
    before : DualExplainer
        The earlier round's, fitted.
    after : DualExplainer
        The later round's, fitted. Training rows are matched by label. It may be ``before`` itself.
    X_before : array-like, DataFrame or sparse matrix
        The queries as they were known in the earlier round.
    X_after : array-like, DataFrame or sparse matrix
        The queries in the later round, paired with those by position.
    groups : dict, Series, index level or pandas.Grouper, optional
        Episodes that do not overlap, over the rows of both samples. By default one, "(all)".
    features : dict, optional
        Blocks of features, as in :meth:`DualExplainer.explain_features`.
    init_score : array-like or float, optional
        The queries' initial scores in both rounds, if the models were trained with some.

    Returns
    -------
    DataFrame
        For each query, ``component`` and ``source``, a ``contribution``. They sum to ``revision -
        error``. The queries are labelled as in ``X_after``. All is on the explainers' scale, such
        as logs for a target that the model logs, and ``attrs["scale"]`` names it.

    Notes
    -----
    "news" is the old model at the new inputs less at the old ones, by feature: Shapley values
    against the old row, so an input that did not move gets 0. Behind a step that mixes columns,
    such as ``Normalizer``, the features are its outputs. "revised outcomes" is the new weights
    times the changes in outcomes that both samples hold, by episode. "re-estimation" is the rest of
    the new model's difference from the old at the new inputs: by episode, the change in the weights
    times the outcomes less their mean, and as "base" the change in leverage and offset.

    Examples
    --------
    >>> from sklearn.linear_model import LinearRegression
    >>> from skdual import DualExplainer
    >>> X, y = [[0.0], [1.0], [2.0], [3.0]], [1.0, 2.0, 6.0, 6.0]
    >>> before = DualExplainer(LinearRegression()).fit(X[:3], y[:3])
    >>> after = DualExplainer(LinearRegression()).fit(X, y)
    >>> table = explain_revision(before, after, [[3.0]], [[4.0]])
    >>> table.groupby("component")["contribution"].sum().round(2).to_dict()
    {'news': 2.5, 're-estimation': -2.0, 'revised outcomes': 0.0}
    """
    if not (isinstance(before, DualExplainer) and isinstance(after, DualExplainer)):
        raise TypeError(
            "explain_revision takes two fitted explainers, such as DualExplainer(model).fit(X, y); "
            f"got {type(before).__name__} and {type(after).__name__}."
        )
    if count_rows(X_before) != count_rows(X_after):
        raise ValueError(
            f"X_before has {count_rows(X_before)} rows and X_after has {count_rows(X_after)}. They "
            "are paired by position, so pass one of each for every forecast."
        )
    X_between = _in_old_columns(X_after, checked_route_of(before))
    old, between = (before.explain(X, init_score) for X in (X_before, X_between))
    new = after.explain(X_after, init_score)
    require_alike([old, new])
    if None not in (before.output, after.output) and before.output != after.output:
        raise ValueError(
            f"The rounds explain different outputs, {before.output!r} and {after.output!r}. Pass "
            "the same output to both explainers."
        )
    _require_same_rows(old, new, checked_route_of(before), checked_route_of(after))
    start, end = (workings_of(before, X, init_score) for X in (X_before, X_between))
    by_episode = _by_episode(between, new, groups)
    n_others = sum(len(sources) for sources, _ in by_episode.values())
    tables = {"news": _news(start, end, old, between, features, n_others), **by_episode}
    values = np.hstack([own for _, own in tables.values()])
    query, place = np.indices(values.shape).reshape(2, -1)
    components = pd.Index([name for name, (sources, _) in tables.items() for _ in sources])
    sources = name_index([source for own, _ in tables.values() for source in own])
    revision = new.prediction - old.prediction
    table = pd.DataFrame(
        label_columns("test", new.test_index, query)
        | {"component": components.take(place), "source": sources.take(place)}
        | {"contribution": values.ravel(), "revision": revision[query]}
        | {"error": (revision - values.sum(axis=1))[query]}
    )
    table.attrs["before"] = old.prediction.tolist()  # where a waterfall starts
    table.attrs["scale"] = new.scale
    return table


def _require_table_room(n_queries: int, n_sources: int) -> None:
    remedy = "Use fewer queries or groups, or blocks of features"
    require_room(64.0 * n_queries * n_sources, "The table", remedy)


def _in_old_columns(X: Rows, checked: CheckedRoute) -> Rows:
    """The new round may have columns that the old model never saw."""
    old, new = column_labels(checked.data.X), column_labels(X)
    if old is None or new is None or new.equals(old):
        return X
    if len(missing := old.difference(new, sort=False)):
        raise ValueError(
            f"X_after lacks {missing[:5].tolist()}, which the old model uses: the news is that "
            "model at the new inputs. Keep those columns in X_after, and let the new model drop "
            "them in a ColumnTransformer."
        )
    return X[old.tolist()]


def _require_same_rows(
    old: WeightMatrix, new: WeightMatrix, first: CheckedRoute, second: CheckedRoute
) -> None:
    """Refuse samples in which a mismatch would pass for revised outcomes."""
    if old.scale == "transformed":
        gap = np.abs(first.target_of(second.data.y) - new.target).max()
        if gap > SAME_NUMBER * np.abs(new.target).max():
            raise ValueError(
                "Each round learned its own transform of y, so their forecasts are in different "
                "units. Transform y once, beforehand."
            )
    samples = old.internals.history, new.internals.history
    if all(each.has_labels and each.index.is_unique for each in samples):
        _require_shared_dates(*samples)
    elif not _line_up(first.data.X, second.data.X):
        raise ValueError(
            "The training rows have no labels of their own, and the two samples do not hold the "
            "same rows in the same places, as under a rolling window. Fit both explainers on "
            "frames that are indexed by date, and in a panel by entity too."
        )


def _require_shared_dates(old: Axis, new: Axis) -> None:
    dates = [each.index for each in (old, new) if isinstance(each.index, pd.DatetimeIndex)]
    if len(dates) < 2 or dates[0].tz != dates[1].tz or old.index.isin(new.index).any():
        return
    if max(each.min() for each in dates) < min(each.max() for each in dates):
        raise ValueError(
            "The two samples cover the same time and share no date, as when one has the starts of "
            "quarters and the other their ends. Give both the same dates, as with to_period."
        )


def _line_up(first: Rows, second: Rows) -> bool:
    """Say whether the longer sample begins with the shorter, but for revised values."""
    n_rows, n_columns = (min(size(first), size(second)) for size in (count_rows, width))
    rows = np.arange(n_rows)[-max(_COMPARED_CELLS // n_columns, 2) :]  # a shift lasts to the end
    old, new = (
        pd.util.hash_array(
            as_dense(take_rows(X, rows)).reshape(len(rows), -1)[:, :n_columns].ravel()
        ).reshape(len(rows), -1)
        for X in (first, second)
    )
    unrevised = np.mean(old == new, axis=0) >= 0.5
    old, new = (
        pd.util.hash_pandas_object(pd.DataFrame(each[:, unrevised | ~unrevised.any()]), index=False)
        for each in (old, new)
    )
    return bool(unrevised.mean() >= 0.5 and not new[new != old].isin(old).any())


def _news(
    start: Workings,
    end: Workings,
    old: WeightMatrix,
    between: WeightMatrix,
    features: Any,
    n_others: int,
) -> tuple[list[Any], Array]:
    change = between.prediction - old.prediction
    slack: Any = sum(
        W.internals.terms.rounding + np.abs(W.error) * end.checked.data.approximate
        for W in (old, between)
    )
    try:
        work = end.start_pass(features)
        _require_table_room(len(old), len(work.blocks.names) + n_others)
        parameters = list(work.split.form.own_parameters(old.target))
        values = np.empty((len(old), len(work.blocks.names)))
        for some, queries in work.batches(1):
            rows = start.queries.take(np.arange(len(old))[some]).X
            cells, rounding = work.cells(queries, parameters, start=rows)
            require_sum(cells[:-1, 0], change[some], rounding[0] + slack[some])
            values[some] = cells[:-1, 0].T
    except NoFeatureSplit:
        return [_ALL], change[:, None]
    return work.blocks.names, values


def _by_episode(
    old: WeightMatrix, new: WeightMatrix, groups: Any
) -> dict[str, tuple[list[Any], Array]]:
    history, (first, second) = unite([old.internals.history, new.internals.history])
    episodes = resolve_groups({} if groups is None else groups, history).require_disjoint()
    names, members = [_ALL] if groups is None else episodes.names.tolist(), episodes.members
    _require_table_room(len(old), 2 * len(names) + 2)
    # Each row's outcome as it was first known.
    outcomes = np.empty(len(history.index))
    outcomes[second], outcomes[first] = new.target, old.target
    centre = old.internals.centre[0]

    def pull(W: WeightMatrix, rows: Array) -> Array:
        by_episode = W @ scale_rows(members[rows], outcomes[rows] - centre)
        return np.column_stack([by_episode, centre * (W @ np.ones(len(rows))) + W.offset])

    return {
        "revised outcomes": (
            names,
            new @ scale_rows(members[second], new.target - outcomes[second]),
        ),
        "re-estimation": ([*names, "base"], pull(new, second) - pull(old, first)),
    }
