"""Running one explainer for each split."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Any, TypeVar

import numpy as np
import pandas as pd
from sklearn.base import is_classifier
from sklearn.model_selection import check_cv
from sklearn.utils import get_tags
from sklearn.utils.parallel import Parallel, delayed

from skdual._containers.labels import as_index, describe
from skdual._explainers.fitting import fit_clone
from skdual._inputs import as_rows, count_rows, read_sample_weight, row_labels, take_rows
from skdual._typing import Array, Rows

Result = TypeVar("Result")


@dataclass(frozen=True)
class Fold:
    """One split. ``model`` is fitted already if it came from ``cross_validate``."""

    number: int
    model: Any
    fitted: bool
    train: Array
    test: Array


class Backtest:
    """The data and the splits of a walk-forward explanation."""

    def __init__(
        self, estimator: Any, X: Rows, y: Any, cv: Any, groups: Any, sample_weight: Any
    ) -> None:
        self.X, self.y = as_rows(X), y
        n_rows = count_rows(self.X)
        if y is not None and count_rows(y) != n_rows:
            raise ValueError(
                f"X has {n_rows} rows but y has {count_rows(y)}. Pass one outcome for each."
            )
        self.weights = read_sample_weight(sample_weight, n_rows)
        self.labels = [index for index in (row_labels(X), row_labels(y)) if index is not None]
        self.index: pd.Index = as_index(next(iter(self.labels), None), n_rows, "X")
        fitted = isinstance(estimator, Mapping | list | tuple)
        models, splits = _finished(estimator, cv) if fitted else (None, None)
        if splits is None:
            if cv is None:
                raise ValueError("Pass cv, such as TimeSeriesSplit() or PanelTimeSeriesSplit().")
            first = models[0] if models else estimator
            splitter = check_cv(cv, y, classifier=_has_tags(first) and is_classifier(first))
            splits = list(splitter.split(self.X, y, groups))
        models = models or [estimator] * len(splits)
        if not splits or len(models) != len(splits):
            raise ValueError(f"There are {len(models)} models for {len(splits)} splits.")
        positions = np.arange(n_rows)
        self.folds = [
            Fold(number, model, fitted, positions[train], positions[test])
            for number, (model, (train, test)) in enumerate(zip(models, splits, strict=True))
        ]
        self.test_rows = np.concatenate([fold.test for fold in self.folds])
        self.fold_of_query = np.repeat(
            np.arange(len(splits)), [len(fold.test) for fold in self.folds]
        )

    def run(
        self, explain: Callable[..., Result], n_jobs: int | None, verbose: bool
    ) -> list[Result]:
        """Return ``explain(model, X_train, y_train, weights, X_test)`` for each fold."""
        tasks = (delayed(_run_fold)(explain, fold, *self._parts(fold)) for fold in self.folds)
        outcomes = Parallel(n_jobs=n_jobs, return_as="generator_unordered")(tasks)
        if verbose:
            from tqdm.auto import tqdm

            outcomes = tqdm(outcomes, "Folds", len(self.folds), unit="fold")
        results = dict(outcomes)
        return [results[fold.number] for fold in self.folds]

    def _parts(self, fold: Fold) -> tuple[Any, ...]:
        train, test = take_rows(self.X, fold.train), take_rows(self.X, fold.test)
        if _has_tags(fold.model) and get_tags(fold.model).input_tags.pairwise:
            train, test = (np.asarray(part)[:, fold.train] for part in (train, test))
        y = None if self.y is None else take_rows(self.y, fold.train)
        weights = None if self.weights is None else self.weights[fold.train]
        return self.index[fold.train], self.index[fold.test], train, y, weights, test


def _has_tags(model: Any) -> bool:
    return hasattr(model, "__sklearn_tags__")


def _finished(results: Any, cv: Any) -> tuple[list[Any], list[Any] | None]:
    """Return the fitted models of a finished backtest, and its splits if it kept them."""
    if not isinstance(results, Mapping):
        return list(results), None
    if "estimator" not in results or ("indices" not in results and cv is None):
        raise ValueError("Run cross_validate with return_estimator=True and return_indices=True.")
    indices = results.get("indices")
    return list(results["estimator"]), indices and list(
        zip(indices["train"], indices["test"], strict=True)
    )


def _run_fold(
    explain: Callable[..., Any],
    fold: Fold,
    train_labels: pd.Index,
    test_labels: pd.Index,
    X: Rows,
    y: Any,
    weights: Array | None,
    queries: Rows,
) -> tuple[int, Any]:
    try:
        model = fold.model if fold.fitted else fit_clone(fold.model, X, y, weights)
        return fold.number, explain(model, X, y, weights, queries)
    except Exception as error:
        where = (
            f"Fold {fold.number} (trained on {describe(train_labels)}; "
            f"tested on {describe(test_labels)})"
        )
        if len(error.args) == 1 and isinstance(error.args[0], str):
            error.args = (f"{where} failed: {error.args[0]}",)
        else:
            error.add_note(f"{where} failed.")
        raise
