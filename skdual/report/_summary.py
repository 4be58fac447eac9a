"""Everything that the report shows, as plain lists and dicts."""

from collections.abc import Callable
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd

from skdual._config import SizeLimitError
from skdual._containers import WeightMatrix, label_writer, largest
from skdual._containers.groups import Groups
from skdual._containers.labels import distinct_names
from skdual._tolerances import SAME_NUMBER
from skdual._typing import Array
from skdual.exceptions import ReconstructionError, UnsupportedEstimatorError
from skdual.report import _wording as wording
from skdual.report._model import Model, leading_features
from skdual.report._outcomes import actual_outcomes, outcome_texts
from skdual.report._pulls import few_episodes, pulls_of, seed_overlap
from skdual.report._time import Clock
from skdual.report._wording import Headlines, short

MAX_FORECASTS, _MAX_ROWS, _FEW_DATES = 1000, 10, 48
_DIAGNOSTICS = ["concentration", "effective_n", "short_position", "leverage", "turnover"]


def summarise(
    W: WeightMatrix,
    groups: Groups | None,
    model: Model | None,
    options: dict[str, Any],
    *,
    target: str | None = None,
    units: str | None = None,
    actual: Any = None,
    train_features: bool = True,
) -> dict[str, Any]:
    """Return the summary. ``options`` are the result's metadata."""
    if not len(W):
        raise ValueError("There are no forecasts to report on. Check how they were selected.")
    queries = W.internals.queries
    dated = Clock.of(queries.timeline).kind is not None
    shown = queries.timeline.order[-MAX_FORECASTS:] if dated else np.arange(len(W))[:MAX_FORECASTS]
    if actual is not None:
        actual = np.asarray(queries.match(actual, "actual", outcomes=True), dtype=object)
        if actual.size != len(W):
            raise ValueError("actual has several columns. Pass that of the explained target.")
        actual = actual.ravel()[shown]
    part = W[shown]
    part = replace(part, internals=replace(part.internals, verbose=False))
    if target is None and model is not None and model.target_name is not None:
        target = short(model.target_name)
    summary = _Summary(part, groups, options | {"top_n": min(options["top_n"], _MAX_ROWS)})
    summary.add_model(model, shown, train_features)
    return summary.finish(target, units, actual)


def _plain(values: Any, decimals: int = 4) -> Any:
    """Return numbers as JSON holds them."""
    values = np.round(np.asarray(values, dtype=float), decimals) + 0.0
    return np.where(np.isfinite(values), values, np.array(None)).tolist()


class _Summary:
    """Gathers the numbers. ``forecasts`` has a dict for each, which the methods fill in."""

    def __init__(self, W: WeightMatrix, groups: Groups | None, options: dict[str, Any]) -> None:
        inner, self.W, self.options = W.internals, W, options
        self.clock, self.query_clock = (
            Clock.of(a.timeline) for a in (inner.history, inner.queries)
        )
        self.notes = [
            f"The {name} have no known order. {axis.timeline.problem or 'Some lack a date.'}"
            for name, axis, clock in (
                ("training rows", inner.history, self.clock),
                ("forecasts", inner.queries, self.query_clock),
            )
            if axis.timeline.timed and clock.kind is None
        ]
        self.shaded = groups is not None
        self.has_episodes = groups is not None or self.clock.kind is not None
        self.groups = self.clock.stretches() if groups is None else few_episodes(W, groups)
        self.previous = np.full(len(W), -1)
        if self.query_clock.kind:
            order, follows = inner.queries.timeline.sequences()
            self.previous[order[1:]] = np.where(follows[order[1:]], order[:-1], -1)
        unordered = W if self.query_clock.kind else W.with_index(test=range(len(W)))
        self.pulls = pulls = pulls_of(unordered, self.groups, self.clock.codes, options)
        self.overlap = seed_overlap(unordered, options["top_n"])

        # A forecast starts from the mean outcome only on its scale, and if the weights sum to 1.
        leverage = pulls.diagnostics["leverage"].to_numpy()[np.isfinite(W.prediction)]
        is_average = bool(np.all(np.abs(leverage - 1) < (1e-3 if inner.is_derived else 0.5)))
        self.noun = (
            inner.noun if self.query_clock.kind else inner.noun.replace("forecast", "prediction")
        )
        if inner.is_derived and not is_average and inner.noun == "forecast":
            self.noun = "combined value"
            self.notes.append("Each value is a sum, a difference or a multiple of forecasts.")
        self.has_average = is_average and W.scale in ("response", "probability", "transformed")
        self.average = pulls.start - W.offset if inner.by_entity else inner.centre
        self.average = self.average if self.has_average else pulls.start
        self.factor = (
            100 if W.scale == "probability" and self.noun in ("forecast", "prediction") else 1
        )
        reach = np.abs(pulls.paths + (pulls.start - self.average)[:, None]).max(axis=1)
        reach = reach[reach > SAME_NUMBER * 1e-3 * np.abs(self.average)]
        self.decimals = wording.decimals_for(
            self.factor * (np.median(reach) if len(reach) else largest(self.average))
        )
        self.forecasts: list[dict[str, Any]] = [{} for _ in range(len(W))]
        self.own: Array | None = None
        self.outcomes: Array | None = None
        self.outside: list[list[Any]] = [[]] * len(W)
        self.usual, self.alike = np.inf, dict[tuple[int, int], list[Any]]()
        self.features: dict[str, int] = {}

    def amounts(self, values: Any) -> Any:
        """Return parts of a forecast as shown, with digits to spare for sums and small pulls."""
        return _plain(self.factor * np.asarray(values), self.decimals + 2)

    def feature(self, name: Any) -> int:
        """Return a feature's place in the page's list of names."""
        return self.features.setdefault(short(name), len(self.features))

    def add_model(self, model: Model | None, shown: Array, train_features: bool) -> None:
        """Add what needs the features, or say why it is missing."""
        if model is None:
            self.notes.append("Made from weights alone, so it says nothing of the features.")
            return
        try:
            model = model.take(shown)
            self.usual = model.usual_short_position()
        except ReconstructionError as error:  # the weights still stand
            self.notes.append(f"The features are left out. {error}")
            return
        if self.W.scale == "transformed":
            self.own, self.outcomes = model.own_predictions(), model.data.outcomes
        elif self.W.internals.positive_class is not None:
            self.outcomes = model.data.y if model.data.y.ndim == 1 else None
        if not model.has_columns:
            self.notes.append("The features are left out, since the rows are not a table.")
            return
        self.outside = model.outside_range()
        if train_features:
            self._attempt("What makes rows alike", self._add_alike, model)
        self._attempt("The table of features", self._add_features, model)

    def _attempt(self, what: str, add: Callable[[Model], None], model: Model) -> None:
        try:
            add(model)
        except (UnsupportedEstimatorError, SizeLimitError) as error:
            self.notes.append(f"{what} is left out. {error}")

    def _add_alike(self, model: Model) -> None:
        columns = ["test_row", "train_row", "feature", "value", "train_value"]
        for query, row, name, *values in model.alike()[columns].itertuples(index=False):
            described = [self.feature(name), *map(wording.cell, values)]
            self.alike.setdefault((query, row), []).append(described)

    def _add_features(self, model: Model) -> None:
        if self.groups.overlap:
            self.notes.append("The table of features is left out, since the episodes overlap.")
            return
        names, cells = model.by_feature(self.groups)
        idle = {name for k, name in enumerate(names) if not cells[:, k].any()}
        self.outside = [[name for name in own if name not in idle] for own in self.outside]
        for forecast, own, before in zip(self.forecasts, cells, self.previous, strict=True):
            kept, rows = leading_features(own)
            forecast["features"] = [self.feature(names[k]) for k in kept]
            forecast["cells"] = self.amounts(rows)
            if before >= 0:
                kept, rows = leading_features(own - cells[before])
                changes = self.amounts(rows.sum(axis=1))
                forecast["news"] = [
                    [self.feature(names[k]), change]
                    for k, change in zip(kept[:3], changes, strict=False)
                ]

    def _add_rows(self, write: Callable[[Any], str]) -> dict[int, Any]:
        """Add each forecast's similar and opposite rows, and return what they all refer to."""
        W, rows = self.W, np.empty(0, dtype=int)
        for name in ("similar", "opposite"):
            table = getattr(self.pulls, name)
            rows = np.union1d(rows, table["train_row"])
            for forecast in self.forecasts:
                forecast[name] = []
            numbers = (
                _plain(table["weight"], 5),
                *map(self.amounts, table[["contribution", "level"]].T.to_numpy()),
            )
            for query, row, *own in zip(
                table["test_row"], table["train_row"], *numbers, strict=True
            ):
                self.forecasts[query][name].append([row, *own, self.alike.get((query, row), [])])
        outcomes = outcome_texts(W, self.outcomes, rows)
        labels = [short(write(label)) for label in _named(W.train_index[rows])]
        x = self.clock.x[self.clock.codes[rows]].tolist()
        return dict(
            zip(rows.tolist(), map(list, zip(labels, outcomes, x, strict=True)), strict=True)
        )

    def finish(self, target: str | None, units: str | None, actual: Array | None) -> dict[str, Any]:
        """Return the whole summary."""
        W, pulls, clock, times = self.W, self.pulls, self.clock, self.query_clock
        headlines = Headlines.of(W, self.noun, self.own, self.average)
        write = label_writer(W.train_index, W.test_index)
        labels = distinct_names(short(write(label)) for label in _named(W.test_index))
        rows, actuals = self._add_rows(write), actual_outcomes(W, self.outcomes, actual, headlines)
        diagnostics = pulls.diagnostics[_DIAGNOSTICS].copy()
        diagnostics.loc[self.previous < 0, "turnover"] = np.nan
        own = pulls.start - self.average
        own[np.abs(own) <= SAME_NUMBER * largest(pulls.start)] = 0
        columns = {
            "label": labels,
            "x": self.query_clock.x[self.query_clock.codes].tolist(),
            "text": list(map(headlines.text, headlines.values)),
            "value": _plain(
                headlines.values * (1 + 99 * headlines.is_probability), headlines.decimals + 2
            ),
            "actual": actuals,
            "previous": self.previous.tolist(),
            "total": self.amounts(W.prediction),
            "average": self.amounts(self.average),
            "own": self.amounts(own),
            "error": self.amounts(W.error * (not W.exact)),
            "pulls": self.amounts(pulls.episodes["contribution"]),
            "weights": _plain(pulls.episodes["weight"]),
            "shares": _plain(pulls.episodes["n_episodes"] / W.internals.window_sizes[:, None]),
            "n_rows": W.internals.window_sizes.tolist(),
            "diagnostics": _plain(diagnostics),
        }
        starts, stops = (clock.texts(each) for each in pulls.windows.T)
        for k, forecast in enumerate(self.forecasts):
            forecast |= {name: values[k] for name, values in columns.items()}
            words = {"label": labels[k], "noun": self.noun, "target": target, "units": units}
            forecast["sentence"] = wording.sentence(W, headlines, k, words)
            forecast["warnings"] = wording.warnings_of(
                self.outside[k], -diagnostics["short_position"].iloc[k], self.usual, self.overlap[k]
            )
            if clock.kind:
                first, last = np.searchsorted(pulls.ends, pulls.windows[k])
                forecast["window"] = [starts[k], stops[k], *clock.x[pulls.windows[k]].tolist()]
                forecast["path"] = [int(first), self.amounts(pulls.paths[k, first : last + 1])]
        names = list(map(short, map(label_writer(self.groups.names), self.groups.names)))
        if self.groups.has_rest:
            names[-1] = "All other rows"
        return {
            "noun": self.noun,
            "target": target,
            "units": "%" if headlines.is_probability else headlines.scale or units,
            "class": None
            if W.internals.positive_class is None
            else short(W.internals.positive_class),
            "scale_note": wording.scale_note(W, headlines),
            "in_other_units": headlines.values is not W.prediction,
            "has_average": self.has_average,
            "decimals": self.decimals,
            "top_q": self.options["top_q"],
            "history_axis": clock.kind,
            "query_axis": self.query_clock.kind,
            "is_panel": len(self.query_clock.x) < len(W) and self.query_clock.kind is not None,
            "times": [clock.x[pulls.ends].tolist(), clock.texts(pulls.ends)],
            "query_times": [times.x.tolist(), times.texts(slice(None))]
            * (len(times.x) <= _FEW_DATES),
            "every_time": len(pulls.ends) == len(clock.x),
            "episodes": distinct_names(names) if self.has_episodes else [],
            "overlap": self.groups.overlap,
            "bands": clock.bands(self.groups) if clock.kind else [],
            "shaded": self.shaded,
            "features": list(self.features),
            "rows": rows,
            "forecasts": self.forecasts,
            "notes": self.notes,
        }


def _named(index: pd.Index) -> list[Any]:
    """Say what a bare number is the number of."""
    if index.nlevels > 1 or index.dtype.kind not in "iu":
        return list(index)
    return [f"{'row' if index.name is None else index.name} {label}" for label in index]
