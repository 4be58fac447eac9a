"""What a forecast would have been without an episode."""

from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import numpy as np
import pandas as pd

from skdual._config import require_room
from skdual._containers import Axis, label_columns, label_text, require_same_order, resolve_groups
from skdual._explainers.base import chosen_output
from skdual._inputs import (
    as_rows,
    count_rows,
    private_copy,
    read_outcomes,
    read_sample_weight,
    require_count,
    spaced_rows,
    take_rows,
)
from skdual._sklearn.fitting import fit_clone, is_fitted, reseeded, tags_of
from skdual._sklearn.walk import flatten
from skdual._tolerances import NOTICEABLE, SAME_NUMBER
from skdual._typing import Array, Rows
from skdual.adapters import TrainingData
from skdual.adapters._data import class_position, class_score
from skdual.exceptions import ReconstructionError
from skdual.model_selection._downdate import downdates
from skdual.model_selection._tasks import name_failure, run_tasks

_MAX_REFITS_BY_ROW = 1000
#: Each repeat's seeds begin this far after the last one's.
_SEED_STEP = 1000
#: The share of a change by which the formula may differ from a refit.
_AGREEMENT = 1e-3
_N_MARK_ROWS = 100


def leave_episode_out(
    estimator: Any,
    X: Rows,
    y: Any,
    X_new: Rows,
    groups: Any = None,
    *,
    sample_weight: Any = None,
    output: Any = None,
    n_repeats: int = 3,
    n_jobs: int | None = None,
    verbose: bool = False,
) -> pd.DataFrame:
    """Refit without each episode, and report how far the predictions move.

    The refits are real, preprocessing and searches included. Least squares, ridge and kernel ridge
    with nothing learned ahead of them get the same result from a formula.

    Parameters
    ----------
    estimator : estimator
        Any that can be cloned, fitted or not. It is never changed.
    X : array-like, DataFrame or sparse matrix
        The training rows.
    y : array-like
        One outcome for each row.
    X_new : array-like, DataFrame or sparse matrix
        The queries.
    groups : dict, Series, index level or pandas.Grouper, optional
        The episodes, which may overlap. Rows in none are never dropped. By default each row is
        dropped in turn, which is refused past 1,000 refits.
    sample_weight : array-like, optional
        The weights to fit with.
    output : int, str or class label, optional
        The target or the class, as in :class:`~skdual.DualExplainer`. A classifier is followed by
        its probability, or else by its decision function.
    n_repeats : int
        The number of seeds for a model with randomness. The first is the estimator's own.
    n_jobs : int, optional
        The number of refits to run at once, through joblib.
    verbose : bool
        Show progress.

    Returns
    -------
    DataFrame
        For each query and ``episode_group``: ``n_episodes``, the number of its rows, and
        ``prediction, prediction_without, change, noise``. Row by row, ``train_row`` and
        ``train_index`` replace the first two.

    Notes
    -----
    With randomness, each seed is used on both sides, the predictions and ``change`` are means over
    the seeds, and ``noise`` is the standard error of ``change``: NaN for one seed. Otherwise it
    is 0.

    Examples
    --------
    >>> from sklearn.linear_model import LinearRegression
    >>> X, y = [[0.0], [1.0], [2.0]], [1.0, 2.0, 6.0]
    >>> table = leave_episode_out(LinearRegression(), X, y, [[3.0]], {"late": [2]})
    >>> table.loc[:, "prediction":].round(2)
       prediction  prediction_without  change  noise
    0         8.0                 4.0    -4.0    0.0
    """
    if isinstance(estimator, type) or not hasattr(estimator, "get_params"):
        raise TypeError(
            f"leave_episode_out refits clones, so it needs an estimator with get_params; got "
            f"{estimator!r:.60}. For statsmodels' OLS, LinearRegression is the same model."
        )
    X, X_new, n_repeats = as_rows(X), as_rows(X_new), require_count("n_repeats", n_repeats)
    history, queries, n_rows = Axis.of(X, y), Axis.of(X_new), count_rows(X)
    read_outcomes(y, n_rows)
    require_same_order(X, y=y, sample_weight=sample_weight)
    if groups is None:
        dropped, names = list(np.arange(n_rows)[:, None]), history.index
        identity = label_columns("train", names, np.arange(n_rows))
    else:
        episodes = resolve_groups(groups, history)
        members = episodes.members.tocsc()
        n_named = len(episodes.names) - episodes.has_rest
        dropped, names = (
            np.split(members.indices, members.indptr[1:])[:n_named],
            episodes.names[:n_named],
        )
        identity = {"episode_group": names, "n_episodes": np.diff(members.indptr)[:n_named]}
    shape = (len(queries.index), len(dropped))
    require_room(
        8.0 * (9 + 2 * n_repeats) * shape[0] * shape[1], "The table", "Use fewer queries or groups"
    )

    weights = read_sample_weight(sample_weight, n_rows)
    refit = _Refit(estimator, X, y, weights, X_new, chosen_output(output, y))
    model = refit.fit(0, None)
    if len(getattr(model, "classes_", ())):  # CatBoost's regressors have an empty list
        refit = replace(refit, classes=model.classes_)
    changes = downdates(model, (X, y, weights), refit.output, X_new, dropped)
    full, what = [refit.predict(model)], "row" if groups is None else "episode"
    spread = np.std(refit.target) if refit.classes is None else 1
    if (sizes := np.nan_to_num(np.abs(changes)).max(axis=1, initial=0)).any():
        # Where the solver loses digits, the formula parts from the refits. The largest shows it.
        k = sizes.argmax()
        real = refit(0, dropped[k], f"the {what} {label_text(names[k])}") - full[0]
        if np.abs(real - changes[k]).max() > _AGREEMENT * (sizes[k] + 0.01 * spread):
            changes[:] = np.nan
    changes[[not len(rows) for rows in dropped]] = 0
    left, is_random = np.flatnonzero(np.isnan(changes).any(axis=1)), False
    if groups is None:
        _require_few(len(left))
    if len(left):
        full.append(refit.predict(other := refit.fit(1, None)))
        pairs = [full, *zip(refit.marks(model), refit.marks(other), strict=True)]
        is_random = any(
            np.ptp(two, axis=0).max() > SAME_NUMBER * np.abs(two).max() for two in pairs
        )
    if is_fitted(estimator) and not is_random:  # else its own seed may have been any
        _require_same_model(refit.predict(estimator), full[0], spread)
    n_seeds = n_repeats if is_random else 1
    if groups is None:
        _require_few(len(left) * n_seeds)
    tasks = [partial(refit, seed, None, "") for seed in range(len(full), n_seeds)]
    tasks += [
        partial(refit, seed, dropped[k], f"the {what} {label_text(names[k])}")
        for seed in range(n_seeds)
        for k in left
    ]
    results = np.array([*full[:n_seeds], *run_tasks(tasks, len(tasks), "refit", n_jobs, verbose)])
    by_seed = results[n_seeds:].reshape(n_seeds, len(left), shape[0]) - results[:n_seeds, None]
    changes[left], noise = by_seed.mean(axis=0), np.zeros_like(changes)
    if is_random:
        noise[left] = by_seed.std(axis=0, ddof=1) / np.sqrt(n_seeds) if n_seeds > 1 else np.nan

    query, group = np.indices(shape).reshape(2, -1)
    prediction, change = results[:n_seeds].mean(axis=0)[query], changes.T.ravel()
    columns = label_columns("test", queries.index, query)
    columns |= {name: values.take(group) for name, values in identity.items()}
    columns |= {"prediction": prediction, "prediction_without": prediction + change}
    return pd.DataFrame(columns | {"change": change, "noise": noise.T.ravel()})


@dataclass(frozen=True)
class _Refit:
    """The data, and the way to fit a clone on some of them. ``classes`` are those of all rows."""

    estimator: Any
    X: Rows
    y: Any
    weights: Array | None
    X_new: Rows
    output: Any
    classes: Any = None

    def __call__(self, repeat: int, dropped: Array | None, name: str) -> Array:
        try:
            kept = None if dropped is None else np.delete(np.arange(count_rows(self.X)), dropped)
            return self.predict(self.fit(repeat, kept), kept)
        except Exception as error:
            name_failure(
                error, f"The refit without {name}" if name else "The fit with another seed"
            )
            raise

    @property
    def target(self) -> Array:
        return TrainingData(None, np.asarray(self.y), output=self.output).outcomes

    def fit(self, repeat: int, kept: Array | None) -> Any:
        X, y, weights = (
            each if each is None or kept is None else take_rows(each, kept)
            for each in (self.X, self.y, self.weights)
        )
        if kept is not None and not len(kept):
            raise ValueError("no rows are left.")
        X, seed = self._against(X, kept), repeat * _SEED_STEP
        model = reseeded(self.estimator, seed) if repeat else self.estimator
        return fit_clone(model, X, y, weights, seed=seed, are_copies=kept is not None)

    def marks(self, model: Any) -> list[Any]:
        """Return more that a seed may change, since votes on a few queries often tie."""
        rows = take_rows(self.X, spaced_rows(count_rows(self.X), _N_MARK_ROWS))
        importances = getattr(flatten([model])[-1], "feature_importances_", [0.0])
        return [replace(self, X_new=rows).predict(model), importances]

    def _against(self, X: Rows, kept: Array | None) -> Rows:
        """A precomputed kernel loses the dropped rows' columns too."""
        tags = None if kept is None else tags_of(self.estimator)
        return np.asarray(X)[:, kept] if tags and tags.input_tags.pairwise else X

    def predict(self, model: Any, kept: Array | None = None) -> Array:
        X = private_copy(self._against(self.X_new, kept))
        if self.classes is None:
            return TrainingData(None, np.asarray(self.y), output=self.output).pick_column(
                model.predict(X)
            )
        label, own = self.classes[class_position(self.classes, self.output)], list(model.classes_)
        if hasattr(model, "predict_proba"):
            # A class that went with the episode has no probability left.
            return np.asarray(model.predict_proba(X) @ np.equal(own, label), dtype=float)
        if len(own) < len(self.classes):
            raise ValueError("a class went with it, so the decision function is another one.")
        return class_score(model.decision_function(X), own.index(label), len(own))


def _require_few(n_refits: int) -> None:
    if n_refits > _MAX_REFITS_BY_ROW:
        raise ValueError(
            f"Dropping each row in turn would take {n_refits:,} refits, over the limit of "
            f"{_MAX_REFITS_BY_ROW:,}. Pass groups, such as pd.Grouper(freq='YS'), or a dict of the "
            "rows that matter. Only least squares, ridge and kernel ridge need no refits, and only "
            "if their columns are of like size."
        )


def _require_same_model(own: Array, refit: Array, spread: Any) -> None:
    """Refuse to report on another model than the fitted one."""
    if (gap := np.abs(own - refit).max()) > NOTICEABLE * spread:
        raise ReconstructionError(
            f"A refit on these data predicts up to {gap:.3g} away from the fitted model, so its "
            "changes would be another model's. Pass the X, y and sample_weight that it was fitted "
            "on. If its fit took more, such as an eval_set, pass sklearn.clone(model), with "
            "n_estimators set to its best iteration."
        )
