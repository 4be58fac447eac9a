"""Running one explainer for each split."""

from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass
from functools import partial
from typing import Any, NamedTuple, TypeVar

import numpy as np
import pandas as pd
from sklearn.model_selection import check_cv

from skdual._containers import Axis, Timeline, label_text, require_same_order
from skdual._inputs import as_rows, count_rows, read_init_score, read_sample_weight, take_rows
from skdual._sklearn.fitting import fit_clone, tags_of
from skdual._typing import Array, Rows
from skdual.model_selection._tasks import name_failure, run_tasks

Result = TypeVar("Result")


@dataclass(frozen=True)
class Fold:
    """One split. ``model`` is fitted already if it came from ``cross_validate``."""

    number: int
    model: Any
    fitted: bool
    train: Array
    test: Array


class Split(NamedTuple):
    """A fold's training data, and its queries."""

    X: Rows
    y: Any
    weights: Array | None
    init_score: Array | None
    queries: Rows
    query_init_score: Array | None


class Backtest:
    """The data and the splits of a walk-forward explanation."""

    def __init__(
        self,
        estimator: Any,
        X: Rows,
        y: Any,
        cv: Any,
        groups: Any,
        sample_weight: Any,
        init_score: Any = None,
    ) -> None:
        self.X, self.y = as_rows(X), y
        n_rows = count_rows(self.X)
        if y is not None and count_rows(y) != n_rows:
            raise ValueError(
                f"X has {n_rows} rows but y has {count_rows(y)}. Pass one outcome for each."
            )
        self.weights = read_sample_weight(sample_weight, n_rows)
        self.init_score = read_init_score(init_score, n_rows)
        self.rows = Axis.of(self.X, y)
        self.index = self.rows.index
        self.finished = fitted = isinstance(estimator, Mapping | list | tuple)
        require_same_order(
            X, y=y, sample_weight=sample_weight, groups=groups, init_score=init_score
        )
        if not (fitted or hasattr(estimator, "fit")):
            raise TypeError(
                f"{type(estimator).__name__} has no fit method, so it cannot be refitted. Pass a "
                "list with a fitted model for each split."
            )
        models, splits = _finished(estimator, cv) if fitted else (None, None)
        if splits is None:
            if cv is None:
                raise ValueError("Pass cv, such as TimeSeriesSplit() or PanelTimeSeriesSplit().")
            tags = tags_of(models[0] if models else estimator)
            classifies = bool(tags and tags.estimator_type == "classifier")
            splits = check_cv(cv, y, classifier=classifies).split(self.X, y, groups)
        positions = np.arange(n_rows, dtype=np.int32)
        splits = [(_chosen(positions, train), _chosen(positions, test)) for train, test in splits]
        models = models or [estimator] * len(splits)
        if not splits or len(models) != len(splits):
            raise ValueError(f"There are {len(models)} models for {len(splits)} splits.")
        self.folds = [Fold(k, model, fitted, *splits[k]) for k, model in enumerate(models)]
        #: Whether the dates confirm that the rows are in the order that the splits take.
        self.in_time_order = self._check_time_order()
        test_rows = np.concatenate([fold.test for fold in self.folds], dtype=int)
        self.queries = self.rows.take(test_rows, by_fold=True)
        self.fold_of_query = np.repeat(np.arange(len(splits)), [len(f.test) for f in self.folds])

    def _check_time_order(self) -> bool:
        """Refuse splits that walk forward through the rows, unless they do so in time too."""
        folds = [fold for fold in self.folds if len(fold.train) and len(fold.test)]
        if any(fold.train.max() >= fold.test.min() for fold in folds):
            return False
        timeline = self.rows.origin.find_timeline()
        if timeline is None:
            return False
        if len(folds) == 1:  # one split may hold out firms, unless all that it tests comes first
            tested, trained = (timeline.codes[rows] for rows in (folds[0].test, folds[0].train))
            if tested.max() > trained.min() and tested.min() < trained.max():
                return False
        for fold in folds:
            tested = timeline.codes[fold.test]
            last, first = timeline.codes[fold.train].max(), tested[tested >= 0].min(initial=2**62)
            if last > first:
                ends = [label_text(timeline.labels[k]) for k in (first, last)]
                remedy = (
                    "Pass X in the order that the backtest saw. If this is that order, the "
                    "backtest looked ahead: sort by date and run it again."
                    if self.finished
                    else "Sort X and y by date, oldest first, or use PanelTimeSeriesSplit."
                )
                raise ValueError(
                    f"The splits take the rows to be in time order, and they are not: fold "
                    f"{fold.number} would forecast {ends[0]} from {ends[1]}. {remedy}"
                )
        return True

    def run(
        self, explain: Callable[..., Result], n_jobs: int | None, verbose: bool
    ) -> Iterator[Result]:
        """Yield ``explain(model, split)`` for each fold."""
        tasks = (partial(_run_fold, explain, fold, *self._parts(fold)) for fold in self.folds)
        return run_tasks(tasks, len(self.folds), "fold", n_jobs, verbose)

    def _parts(self, fold: Fold) -> tuple[Any, ...]:
        train, test = take_rows(self.X, fold.train), take_rows(self.X, fold.test)
        if (tags := tags_of(fold.model)) and tags.input_tags.pairwise:
            train, test = (np.asarray(part)[:, fold.train] for part in (train, test))
        y, weights, scores = (
            None if values is None else take_rows(values, fold.train)
            for values in (self.y, self.weights, self.init_score)
        )
        query_scores = None if self.init_score is None else self.init_score[fold.test]
        split = Split(train, y, weights, scores, test, query_scores)
        return self.index[fold.train], self.index[fold.test], split


def _chosen(positions: Array, selection: Any) -> Array:
    """Return a split's rows. A run of them is a view, so that a thousand windows cost nothing."""
    try:
        rows = positions[selection]
    except IndexError:
        raise ValueError(
            f"The splits name rows beyond the {len(positions)} of X. Pass the X that they were "
            "made on."
        ) from None
    return positions[rows[0] : rows[-1] + 1] if len(rows) and (np.diff(rows) == 1).all() else rows


def _finished(results: Any, cv: Any) -> tuple[list[Any], list[Any] | None]:
    """Return the fitted models of a finished backtest, and its splits if it kept them."""
    if not isinstance(results, Mapping):
        return list(results), None
    if "estimator" not in results or ("indices" not in results and cv is None):
        raise ValueError("Run cross_validate with return_estimator=True and return_indices=True.")
    indices = results.get("indices")
    splits = indices and list(zip(indices["train"], indices["test"], strict=True))
    return list(results["estimator"]), splits


def _run_fold(
    explain: Callable[..., Any],
    fold: Fold,
    train_labels: pd.Index,
    test_labels: pd.Index,
    split: Split,
) -> Any:
    try:
        model = (
            fold.model
            if fold.fitted
            else fit_clone(fold.model, split.X, split.y, split.weights, split.init_score)
        )
        return explain(model, split)
    except Exception as error:
        trained, tested = Timeline(train_labels), Timeline(test_labels)
        where = f"Fold {fold.number} (trained on {trained}; tested on {tested})"
        name_failure(error, where)
        raise
