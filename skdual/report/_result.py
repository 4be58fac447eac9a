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
from skdual.report._page import SUMMARIES, write_page
from skdual.report._storage import save_tables


def dual_interpretation(
    model: Any,
    X_train: Rows,
    y_train: Any,
    X_test: Rows | None = None,
    *,
    sample_weight: Any = None,
    top_n: int = 10,
    top_sort_by: str = "abs_weight",
    top_q: float = 0.05,
    groups: Any = None,
    center: bool = False,
    include_base: bool = False,
    **explainer_params: Any,
) -> "DualInterpretationResult":
    """Explain a model's predictions by its training rows, in one call.

    ``model``, ``sample_weight`` and ``explainer_params`` are as in :class:`DualExplainer`.
    The other options are as in :meth:`DualInterpretationResult.from_weights`. With no
    ``X_test``, the training rows are explained.
    """
    explainer = DualExplainer(model, **explainer_params).fit(X_train, y_train, sample_weight)
    result = DualInterpretationResult.from_weights(
        explainer.explain(X_test),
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
    return result


class DualInterpretationResult(Summarised):
    """A weight matrix and its tables, which are computed on first use.

    Get one from :func:`dual_interpretation` or :meth:`from_weights`.

    Attributes
    ----------
    matrix : WeightMatrix
    metadata : dict
        The route, the reconstruction error and the options.
    """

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
        top_n, top_sort_by : as ``n`` and ``sort_by`` in ``TopObservations``
        top_q : as in ``ForecastDiagnostics``
        groups : as in ``GroupWeights``
        center, include_base : as in ``ObservationContributions``
        """
        first = require_weights(W)[:1]
        # Bad options fail here, and not when a table is first used.
        ForecastDiagnostics(top_q).reducer(first)
        TopObservations(top_n, top_sort_by).reducer(first)
        transformers: dict[str, Diagnostic] = {
            "observation_weights": ObservationWeights(),
            "observation_contributions": ObservationContributions(center, include_base),
            "forecast_diagnostics": ForecastDiagnostics(min(top_q, 1)),
            "top_observations": TopObservations(top_n, top_sort_by),
        }
        if groups is not None:
            episodes = resolve_groups(groups, W.internals.history)
            transformers["group_observation_weights"] = GroupWeights(episodes)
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
            self._compute(required=[name], optional=SUMMARIES, excuse=(SizeLimitError, TimeError))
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
        """Return every table, and the metadata as text, under names that start with ``prefix``."""
        self._compute(required=self._transformers, optional=())
        return self._named(prefix)

    def save(self, directory: str | PathLike[str], *, format: str = "csv") -> None:
        """Write the tables and a ``manifest.json``, for :func:`load_tables`.

        Tables past the size limit are left out, with a warning. A failed save leaves an
        earlier one intact, and files from elsewhere are never touched.

        Parameters
        ----------
        directory : path
        format : {"csv", "parquet"}
        """
        if format not in ("csv", "parquet"):
            raise ValueError(f"format must be 'csv' or 'parquet'; got {format!r}.")
        self._compute(required=(), optional=self._transformers)
        omitted = [f"dual_{name}" for name in self._transformers if name not in self._tables]
        facts = {key: self.metadata[key] for key in ("route", "scale", "exact")}
        facts |= {"reconstruction_error": largest(self.matrix.error), "shape": self.matrix.shape}
        save_tables(Path(directory), self._named("dual"), format, facts | {"omitted": omitted})

    def to_html(
        self, path: str | PathLike[str], *, title: str = "What these forecasts rest on"
    ) -> None:
        """Write a report: one page that needs no network.

        It holds up to 60 forecasts, evenly spaced; select others with
        ``DualInterpretationResult.from_weights(W.loc[...])``.
        """
        write_page(Path(path), title, self.matrix, self._transformers, self.metadata)

    def _facts(self) -> dict[str, str]:
        tables = ["weights", "contributions", "diagnostics", "top_observations", "group_weights"]
        model = {"model": self.metadata["model"]} if "model" in self.metadata else {}
        listed = ", ".join(tables[: len(self._transformers)])
        return model | facts_of(self.matrix) | {"tables": listed}
