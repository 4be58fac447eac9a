"""All the usual tables from one call."""

from collections.abc import Iterable
from os import PathLike
from pathlib import Path
from typing import Any

import pandas as pd

from skdual._config import SizeLimitError
from skdual._containers import WeightMatrix, largest, resolve_groups
from skdual._containers.dates import TimeError
from skdual._containers.record import Summarised, facts_of
from skdual._explainers.dual import DualExplainer
from skdual._inputs import as_rows, private_copy
from skdual._sklearn.walk import unwrap
from skdual._typing import Rows
from skdual.diagnostics import (
    ForecastDiagnostics,
    GroupWeights,
    ObservationContributions,
    ObservationWeights,
    TopObservations,
)
from skdual.diagnostics._base import Diagnostic, Reducer, require_weights, tabulate
from skdual.report._model import Model
from skdual.report._page import write_page
from skdual.report._storage import save_tables
from skdual.report._summary import summarise

#: The tables that are small whatever the number of training rows.
_SUMMARIES = ("forecast_diagnostics", "top_observations", "group_observation_weights")


def dual_interpretation(
    model: Any,
    X_train: Rows,
    y_train: Any,
    X_test: Rows | None = None,
    *,
    sample_weight: Any = None,
    init_score: Any = None,
    init_score_test: Any = None,
    top_n: int = 10,
    top_sort_by: str = "abs_weight",
    top_q: float = 0.05,
    groups: Any = None,
    center: bool = False,
    include_base: bool = False,
    **explainer_params: Any,
) -> "DualInterpretationResult":
    """Explain a model's predictions by its training rows, in one call.

    Parameters
    ----------
    model : object
        A fitted model, or an unfitted one to clone and fit.
    X_train : array-like, DataFrame or sparse matrix
        All training rows, in their order in training.
    y_train : array-like
        Their outcomes.
    X_test : array-like, DataFrame or sparse matrix, optional
        The queries. None stands for the training rows.
    sample_weight : array-like, optional
        The weights that the model was, or is to be, fitted with.
    init_score : array-like, optional
        The raw scores that boosting started from, such as the log of an exposure.
    init_score_test : array-like or float, optional
        The same for the rows of ``X_test``.
    top_n : int
        The number of analogies to list for each forecast.
    top_sort_by : str
        What ranks them, as ``sort_by`` in ``TopObservations``.
    top_q : float
        The share of training rows whose absolute weights make up ``concentration``.
    groups : dict, Series, index level or pandas.Grouper, optional
        The episodes of ``group_weights``.
    center : bool
        Measure the contributions of every table from the mean outcome.
    include_base : bool
        Add a row for the part of each forecast that no training row explains.
    **explainer_params
        Passed to :class:`~skdual.DualExplainer`.

    Returns
    -------
    DualInterpretationResult
        The weights and their tables.

    Examples
    --------
    >>> from sklearn.linear_model import LinearRegression
    >>> X, y = [[0.0], [1.0], [2.0]], [1.0, 2.0, 6.0]
    >>> result = dual_interpretation(LinearRegression(), X, y, [[3.0]])
    >>> result.top_observations[["train_row", "weight", "train_y"]].round(2)
       train_row  weight  train_y
    0          2    1.33      6.0
    1          0   -0.67      1.0
    2          1    0.33      2.0
    """
    if init_score is not None and X_test is not None and init_score_test is None:
        raise ValueError(
            "With an init_score, the rows of X_test need theirs: pass init_score_test."
        )
    explainer = DualExplainer(model, **explainer_params)
    explainer.fit(X_train, y_train, sample_weight, init_score)
    result = DualInterpretationResult.from_weights(
        explainer.explain(X_test, init_score_test),
        top_n=top_n,
        top_sort_by=top_sort_by,
        top_q=top_q,
        groups=groups,
        center=center,
        include_base=include_base,
    )
    steps, final = unwrap(explainer.estimator_)
    name = " > ".join(type(step).__name__ for step in (*steps, final))
    result.metadata = {"model": name} | result.metadata
    queries = None if X_test is None else private_copy(as_rows(X_test))
    target = y_train.name if isinstance(y_train, pd.Series) else None
    result._model = Model(explainer, queries, private_copy(init_score_test), target)  # noqa: SLF001
    return result


class DualInterpretationResult(Summarised):
    """A weight matrix and its tables, which are computed on first use.

    Get one from :func:`dual_interpretation` or :meth:`from_weights`.

    Attributes
    ----------
    matrix : WeightMatrix
    metadata : dict
        The route, the reconstruction error and the options.

    Examples
    --------
    >>> from skdual import WeightMatrix
    >>> W = WeightMatrix.from_array([[0.75, 0.5, -0.25], [0.5, 0.25, 0.25]], [1.0, 2.0, 6.0])
    >>> DualInterpretationResult.from_weights(W).diagnostics[["leverage", "short_position"]]
       leverage  short_position
    0       1.0           -0.25
    1       1.0            0.00
    """

    #: What the report needs to speak of features.
    _model: Model | None = None

    def __init__(
        self, matrix: WeightMatrix, transformers: dict[str, Diagnostic], metadata: dict[str, Any]
    ) -> None:
        self.matrix = matrix
        self.metadata = metadata
        self._transformers = transformers
        self._tables: dict[str, pd.DataFrame] = {}

    @classmethod
    def from_weights(
        cls,
        W: WeightMatrix,
        *,
        top_n: int = 10,
        top_sort_by: str = "abs_weight",
        top_q: float = 0.05,
        groups: Any = None,
        center: bool = False,
        include_base: bool = False,
    ) -> "DualInterpretationResult":
        """Wrap any weight matrix, such as that of ``cross_explain``.

        Parameters
        ----------
        W : WeightMatrix
            The weights, as from ``DualExplainer.explain``.
        top_n : int
            The number of analogies to list for each forecast.
        top_sort_by : str
            What ranks them, as ``sort_by`` in ``TopObservations``.
        top_q : float
            The share of training rows whose absolute weights make up ``concentration``.
        groups : dict, Series, index level or pandas.Grouper, optional
            The episodes of ``group_weights``.
        center : bool
            Measure the contributions of every table from the mean outcome.
        include_base : bool
            Add a row for the part of each forecast that no training row explains.

        Returns
        -------
        DualInterpretationResult
            The weights and their tables.
        """
        first = require_weights(W)[:1]
        # Bad options fail here, and not when a table is first used.
        ForecastDiagnostics(top_q).reducer(first)
        TopObservations(top_n, top_sort_by).reducer(first)
        transformers: dict[str, Diagnostic] = {
            "observation_weights": ObservationWeights(),
            "observation_contributions": ObservationContributions(center, include_base),
            "forecast_diagnostics": ForecastDiagnostics(min(top_q, 1)),
            "top_observations": TopObservations(top_n, top_sort_by, center),
        }
        if groups is not None:
            episodes = resolve_groups(groups, W.internals.history)
            transformers["group_observation_weights"] = GroupWeights(episodes, center)
        label = W.internals.positive_class
        metadata = {
            "route": W.route,
            "scale": W.scale,
            **({} if label is None else {"class": str(label)}),
            "exact": W.exact,
            "max_abs_error": largest(W.error),
            "n_test": W.shape[0],
            "n_train": W.shape[1],
            "top_n": int(top_n),
            "top_sort_by": top_sort_by,
            "top_q": float(min(top_q, 1)),
            "center": bool(center),
            "include_base": bool(include_base),
        }
        return cls(W, transformers, metadata)

    @property
    def weights(self) -> pd.DataFrame:
        """The table of ``ObservationWeights``."""
        return self._table("observation_weights")

    @property
    def contributions(self) -> pd.DataFrame:
        """The table of ``ObservationContributions``."""
        return self._table("observation_contributions")

    @property
    def diagnostics(self) -> pd.DataFrame:
        """The table of ``ForecastDiagnostics``."""
        return self._table("forecast_diagnostics")

    @property
    def top_observations(self) -> pd.DataFrame:
        """The table of ``TopObservations``."""
        return self._table("top_observations")

    @property
    def group_weights(self) -> pd.DataFrame | None:
        """The table of ``GroupWeights``, if groups were given."""
        name = "group_observation_weights"
        return self._table(name) if name in self._transformers else None

    def _table(self, name: str) -> pd.DataFrame:
        if name not in self._tables:  # the pass is the cost, so the small tables come along
            self._compute(required=[name], optional=_SUMMARIES, excuse=(SizeLimitError, TimeError))
        return self._tables[name]

    def _compute(
        self, required: Iterable[str], optional: Iterable[str], excuse: Any = SizeLimitError
    ) -> None:
        """Compute tables in one pass, leaving out optional ones that raise ``excuse``."""
        reducers: dict[str, Reducer] = {}
        required = list(required)
        for name in dict.fromkeys([*required, *optional]):
            if name in self._transformers and name not in self._tables:
                try:
                    reducers[name] = self._transformers[name].reducer(self.matrix)
                except excuse:
                    if name in required:
                        raise
        if reducers:
            tables = tabulate(self.matrix, list(reducers.values()))
            self._tables.update(zip(reducers, tables, strict=True))

    def _named(self, prefix: str) -> dict[str, pd.DataFrame]:
        done = {name: self._tables[name] for name in self._transformers if name in self._tables}
        values = [str(value) for value in self.metadata.values()]
        done["metadata"] = pd.DataFrame({"key": list(self.metadata), "value": values})
        return {f"{prefix}_{name}": table for name, table in done.items()}

    def to_tables(self, prefix: str = "dual") -> dict[str, pd.DataFrame]:
        """Return every table, and the metadata as text, under names that start with ``prefix``.

        Parameters
        ----------
        prefix : str
            The start of each name.

        Returns
        -------
        dict of DataFrame
            The tables by name.
        """
        self._compute(required=self._transformers, optional=())
        return self._named(prefix)

    def save(self, directory: str | PathLike[str], *, format: str = "csv") -> None:
        """Write the tables and a ``manifest.json``, for :func:`load_tables`.

        Tables past the size limit are left out, with a warning. A failed save leaves an
        earlier one intact, and files from elsewhere are never touched.

        Parameters
        ----------
        directory : path-like
            The folder, which is made if it does not exist.
        format : {"csv", "parquet"}
            The format of the tables.
        """
        if format not in ("csv", "parquet"):
            raise ValueError(f"format must be 'csv' or 'parquet'; got {format!r}.")
        self._compute(required=(), optional=self._transformers)
        omitted = [f"dual_{name}" for name in self._transformers if name not in self._tables]
        facts = {key: self.metadata[key] for key in ("route", "scale", "exact")}
        facts |= {"reconstruction_error": largest(self.matrix.error), "shape": self.matrix.shape}
        save_tables(Path(directory), self._named("dual"), format, facts | {"omitted": omitted})

    def to_html(
        self,
        path: str | PathLike[str],
        *,
        title: str = "What these forecasts rest on",
        target: str | None = None,
        units: str | None = None,
        actual: Any = None,
        train_features: bool = True,
    ) -> None:
        """Write a report: one page that needs no network.

        **The page holds training data:** the labels and outcomes of each forecast's leading rows,
        and by default some of their features' values. Of more than 1,000 forecasts it holds the
        latest, or the first if they have no dates.

        Parameters
        ----------
        path : path-like
            The file.
        title : str
            The heading of the page.
        target : str, optional
            What is forecast; by default the name of ``y_train``.
        units : str, optional
            What follows a forecast in a sentence, such as "% a year" or "dollars".
        actual : array-like, optional
            What happened, for each forecast. NaN where that is not known yet.
        train_features : bool
            Show the values that make each similar row similar. With False, the page holds no
            feature's value.
        """
        episodes = self._transformers.get("group_observation_weights")
        summary = summarise(
            self.matrix,
            getattr(episodes, "groups", None),
            self._model,
            self.metadata,
            target=target,
            units=units,
            actual=actual,
            train_features=train_features,
        )
        write_page(Path(path), title, summary, self.metadata)

    def __getstate__(self) -> dict[str, Any]:
        # The model may not pickle, and the weights and tables do without it.
        return vars(self) | {"_model": None}

    def _facts(self) -> dict[str, str]:
        tables = ["weights", "contributions", "diagnostics", "top_observations", "group_weights"]
        model = {"model": self.metadata["model"]} if "model" in self.metadata else {}
        listed = ", ".join(tables[: len(self._transformers)])
        return model | facts_of(self.matrix) | {"tables": listed}
