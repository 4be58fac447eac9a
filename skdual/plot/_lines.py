"""Displays over time."""

from collections.abc import Mapping, Sequence
from itertools import cycle
from typing import Any, Self

import numpy as np
import pandas as pd

from skdual._containers.weights import WeightMatrix
from skdual._inputs import require_count
from skdual._typing import Array
from skdual.diagnostics._base import in_window, require_weights
from skdual.diagnostics._forecast import METRICS, ForecastDiagnostics
from skdual.diagnostics._history import Timeline, dated_path, outline
from skdual.plot._base import (
    BLUE,
    COLOURS,
    DASHES,
    Display,
    forecast_name,
    format_time_axis,
    instants,
    legend_below,
    one_forecast,
    text,
    trained_span,
)

_BINS = 1500  # more points than this cannot be told apart
_HATCHES = ("", "///", "...", "\\\\\\", "xx", "--")


def _line(ax: Any, series: pd.Series, **style: Any) -> Any:
    series = series.dropna()
    kept = outline(series.to_numpy(), _BINS)
    return ax.plot(instants(series.index)[kept], series.to_numpy()[kept], **style)[0]


def _episodes(W: WeightMatrix, groups: Any, timeline: Timeline) -> dict[Any, Array]:
    """Return, for each episode, which dates hold any of its rows."""
    if groups is None:
        return {}
    resolved = W._groups(groups)
    named = [
        (k, name)
        for k, name in enumerate(resolved.names)
        if not isinstance(name, str) or name != "other"
    ]
    if len(named) > len(_HATCHES):
        raise ValueError(f"At most {len(_HATCHES)} episodes can be shaded; got {len(named)}.")
    columns = resolved.members.tocsc()
    return {name: timeline.total(columns[:, [k]].toarray()[:, 0]) > 0 for k, name in named}


def _shade(ax: Any, episodes: dict[Any, Array], labels: pd.Index) -> None:
    x = instants(labels)
    for (name, inside), hatch in zip(episodes.items(), _HATCHES, strict=False):
        step = -(-len(x) // _BINS)
        inside = np.add.reduceat(inside, np.arange(0, len(x), step)) > 0
        edges = np.r_[x[::step], x[-1]]
        starts, stops = np.flatnonzero(np.diff(np.r_[0, inside, 0])).reshape(-1, 2).T
        ax.broken_barh(
            list(zip(edges[starts], edges[stops] - edges[starts], strict=True)),
            (0, 1),
            transform=ax.get_xaxis_transform(),
            facecolor="none" if hatch else "0.88",
            edgecolor="0.75",
            linewidth=0,
            hatch=hatch,
            label=text(name),
            zorder=0.5 if hatch else 0,
        )


class WeightsDisplay(Display):
    """One forecast's weights over history. A panel's are summed by date."""

    @classmethod
    def from_weights(
        cls,
        W: WeightMatrix,
        query: Any = 0,
        *,
        moving_average: int | None = None,
        groups: Any = None,
        n_labels: int = 3,
        ax: Any = None,
    ) -> Self:
        """Plot the weights of one forecast.

        Parameters
        ----------
        W : WeightMatrix
        query : position or label
        moving_average : int, optional
            The length of a centred moving average, in dates.
        groups : optional
            Up to six episodes to shade.
        n_labels : int
            The number of dates to name, by absolute weight.
        ax : matplotlib Axes, optional
        """
        one, timeline = one_forecast(W, query), Timeline(W.train_index)
        weights = pd.Series(timeline.total(one.to_numpy()[0]), timeline.labels)
        data = weights.where(timeline.total(in_window(one, one.fold[0])) > 0).to_frame("weight")
        if moving_average is not None:
            window = require_count("moving_average", moving_average)
            data[f"moving average of {window}"] = data["weight"].rolling(window, center=True).mean()
        return cls(
            data,
            title=f"Weights of {forecast_name(one)}",
            episodes=_episodes(W, groups, timeline),
            n_labels=require_count("n_labels", n_labels, 0),
        ).plot(ax)

    def _draw(self, ax: Any) -> None:
        weights, smoothed = self.data["weight"], self.data.shape[1] > 1
        self.line_ = _line(
            ax, weights, color="#8fbfdc" if smoothed else BLUE, linewidth=0.8, label="weight"
        )
        for name in self.data.columns[1:]:
            _line(ax, self.data[name], color="#003a5c", linewidth=1.8, label=name)
        ax.axhline(0, color="0.4", linewidth=0.6)
        _shade(ax, self.details["episodes"], self.data.index)
        ax.set_ylabel("weight")
        ax.margins(x=0.01)
        format_time_axis(ax, self.data.index, "training row")
        self._name_peaks(ax, weights)
        if smoothed or self.details["episodes"]:
            legend_below(ax)

    def _name_peaks(self, ax: Any, weights: pd.Series) -> None:
        """Name the top dates in a column beside the plot, where labels cannot collide."""
        sizes = pd.Series(weights.abs().to_numpy())
        peaks = sizes[sizes > 0].nlargest(self.details["n_labels"]).index.to_numpy()
        if not len(peaks):
            return
        low, high = ax.get_ylim()
        peaks = peaks[np.argsort(weights.to_numpy()[peaks])]
        x, y = instants(weights.index)[peaks], weights.to_numpy()[peaks]
        spacing = min(0.07, 1 / len(peaks)) * np.arange(len(peaks))
        heights = np.maximum.accumulate((y - low) / (high - low) - spacing)
        heights = np.minimum(heights, 0.98 - spacing[-1]) + spacing
        ax.plot(x, y, "o", color="black", markersize=3.5)
        for peak, point, height in zip(peaks, zip(x, y, strict=True), heights, strict=True):
            ax.annotate(
                text(weights.index[peak]),
                point,
                (1.02, height),
                textcoords="axes fraction",
                va="center",
                fontsize="small",
                arrowprops={
                    "arrowstyle": "-",
                    "color": "0.55",
                    "linewidth": 0.5,
                    "relpos": (0, 0.5),
                },
            )


class CumulativeContributionsDisplay(Display):
    """Forecasts as paths through history, each ending at ``prediction - error``."""

    @classmethod
    def from_weights(
        cls,
        W: WeightMatrix | Mapping[str, WeightMatrix],
        query: Any = 0,
        *,
        groups: Any = None,
        name: str | None = None,
        ax: Any = None,
    ) -> Self:
        """Plot the path of one forecast.

        Parameters
        ----------
        W : WeightMatrix, or a dict of them
            Several models by name, or ``W.channels``.
        query : position or label
        groups : optional
            Up to six episodes to shade.
        name : str, optional
            The name of a single model in the legend; by default its route.
        ax : matplotlib Axes, optional
        """
        models = W if isinstance(W, Mapping) else {name or require_weights(W).route: W}
        chosen = {label: one_forecast(each, query) for label, each in models.items()}
        kinds = {(one.scale, one.test_index[0]) for one in chosen.values()}
        if len(kinds) != 1:
            raise ValueError(
                f"One axis needs one scale and one forecast; got {kinds}. Select by label."
            )
        timelines = {label: Timeline(one.train_index) for label, one in chosen.items()}
        paths = {
            label: pd.Series(dated_path(chosen[label], timeline)[1:], timeline.labels).iloc[
                trained_span(chosen[label], timeline.codes)
            ]
            for label, timeline in timelines.items()
        }
        first, timeline = next(iter(chosen.values())), next(iter(timelines.values()))
        return cls(
            pd.DataFrame(paths),
            title=f"How history builds {forecast_name(first)}",
            episodes=_episodes(first, groups, timeline),
            dates=timeline.labels,
            scale=first.scale,
            predictions={label: one.prediction[0] for label, one in chosen.items()},
        ).plot(ax)

    def _draw(self, ax: Any) -> None:
        styles = zip(cycle(COLOURS), cycle(DASHES))
        for _ in range(sum(line.get_gid() == "path" for line in ax.lines)):
            next(styles)  # models drawn by earlier calls keep their styles to themselves
        self.lines_ = []
        for (name, path), (colour, dashes) in zip(self.data.items(), styles, strict=False):
            prediction = self.details["predictions"][name]
            label = f"{text(name)}: {prediction:.3g}"
            line = _line(
                ax, path, color=colour, linestyle=dashes, linewidth=1.5, label=label, gid="path"
            )
            ax.plot(line.get_xdata()[-1:], [prediction], "o", color=colour, clip_on=False)
            self.lines_.append(line)
        _shade(ax, self.details["episodes"], self.details["dates"])
        scale = self.details["scale"]
        ax.set_ylabel(
            "cumulative contribution" + f" ({scale.replace('_', '-')})" * (scale != "response")
        )
        ax.margins(x=0.01)
        format_time_axis(ax, self.data.index, "training row")
        legend_below(ax)


class DiagnosticsDisplay(Display):
    """Diagnostics from one forecast to the next. A panel's are averaged by date."""

    @classmethod
    def from_weights(
        cls,
        W: WeightMatrix,
        metrics: str | Sequence[str] = ("concentration", "short_position_abs", "turnover"),
        *,
        top_q: float = 0.05,
        ax: Any = None,
    ) -> Self:
        """Plot columns of ``ForecastDiagnostics``.

        Parameters
        ----------
        W : WeightMatrix
        metrics : str or sequence of str
            They share one axis, which is logarithmic if their sizes are far apart.
        top_q : float
        ax : matplotlib Axes, optional
        """
        names = [metrics] if isinstance(metrics, str) else list(metrics)
        if not names or not set(names) <= set(METRICS):
            raise ValueError(f"metrics must be among {METRICS}; got {names}.")
        table, timeline = ForecastDiagnostics(top_q).transform(W), Timeline(W.test_index)
        data = table[names].groupby(timeline.codes).mean().set_axis(timeline.labels)
        averaged = ", mean by date" * (len(timeline) < len(W))
        return cls(data, title=f"Forecast diagnostics{averaged}").plot(ax)

    def _draw(self, ax: Any) -> None:
        marker = "o" if len(self.data) <= 40 else ""
        styles = zip(self.data.items(), cycle(COLOURS), cycle(DASHES))
        self.lines_ = [
            _line(
                ax,
                values,
                color=colour,
                linestyle=dashes,
                marker=marker,
                markersize=3,
                label=name.replace("_", " "),
            )
            for (name, values), colour, dashes in styles
        ]
        sizes = self.data.max()
        if self.data.min().min() > 0 and sizes.max() > 10 * sizes.min():
            ax.set_yscale("log")  # else the small ones would lie flat on the axis
            ax.yaxis.set_major_formatter("{x:g}")
        format_time_axis(ax, self.data.index, "forecast")
        legend_below(ax)
