"""Displays over time."""

from collections.abc import Mapping, Sequence
from itertools import cycle, islice, product
from typing import Any, Self

import numpy as np
import pandas as pd

from skdual._containers import WeightMatrix, label_writer, resolve_groups
from skdual._containers.selection import OutsideError
from skdual._containers.timeline import gaps
from skdual._inputs import require_count
from skdual.diagnostics._forecast import METRICS, ForecastDiagnostics, read_metrics
from skdual.diagnostics._history import dated_path, outline
from skdual.plot._base import (
    BLUE,
    PALE_BLUE,
    Display,
    Models,
    decimals_for,
    forecast_name,
    format_time_axis,
    instants,
    legend_below,
    line_styles,
    models_of,
    same_forecast,
    text,
    trained_span,
)

_BINS = 1500  # more points than this cannot be told apart
_MAX_EPISODES = 12
_BANDS = ("#e4e8ec", "#f3ecdd")
_BEHIND_TEXT = {"facecolor": "white", "alpha": 0.75, "linewidth": 0, "pad": 1}


def _line(ax: Any, series: pd.Series, *, broken: bool = True, **style: Any) -> Any:
    """Draw a series over time. If ``broken``, the line stops wherever times are left out."""
    series = series.dropna()
    x, y = instants(series.index), series.to_numpy()
    ends = np.flatnonzero(gaps(series.index)) if broken else np.empty(0, dtype=int)
    kept = np.unique(np.r_[outline(y, _BINS), ends, ends + 1])
    breaks = np.searchsorted(kept, ends) + 1
    x, y = np.insert(x[kept], breaks, x[ends]), np.insert(y[kept], breaks, np.nan)
    missing = np.isnan(np.r_[np.nan, y, np.nan])
    if (alone := missing[:-2] & missing[2:]).any() and not style.get("marker"):
        style |= {"marker": ".", "markevery": alone}  # a point between gaps has no line
    return ax.plot(x, y, **style)[0]


def _episodes(models: Sequence[WeightMatrix], groups: Any) -> dict[Any, pd.Series]:
    """Return, for each episode, the dates on which any of these forecasts learned from its rows."""
    if groups is None:
        return {}
    is_dict = isinstance(groups, Mapping)
    parts = [{name: rows} for name, rows in groups.items()] if is_dict else [groups]
    found: dict[Any, list[pd.Series]] = {}
    for part in parts:
        outside = []
        for W in models:
            try:
                resolved = resolve_groups(part, W.internals.history)
            except OutsideError as error:  # another model's sample may hold it
                outside.append(error)
                continue
            timeline, columns = W.internals.history.timeline, resolved.members.tocsc()
            trained = W.internals.in_window(W.fold[0])
            for k, name in enumerate(resolved.names):
                if not isinstance(name, str) or name != "other":
                    inside = timeline.total(columns[:, [k]].toarray()[:, 0] * trained) > 0
                    found.setdefault(name, []).append(pd.Series(inside, instants(timeline.times)))
                if len(found) > _MAX_EPISODES:
                    raise ValueError(f"At most {_MAX_EPISODES} episodes can be shaded; got more.")
        if len(outside) == len(models):
            raise outside[0]
    return {name: pd.concat(each).groupby(level=0).any() for name, each in found.items()}


def _shade(ax: Any, episodes: dict[Any, pd.Series]) -> None:
    """Draw each episode as light bands, and write its name in the widest."""
    drawn, empty = {each.get_gid() for each in ax.collections}, []
    for (name, dates), colour in zip(episodes.items(), cycle(_BANDS)):
        if f"episode {name}" in drawn:  # by an earlier call on these axes
            continue
        x, step = instants(dates.index), -(-len(dates) // _BINS)
        # A date reaches to the next, unless a gap follows it.
        before_gap = np.r_[gaps(dates.index), True]
        reach = np.where(before_gap, x, np.roll(x, -1))
        firsts = np.union1d(np.arange(0, len(x), step), np.flatnonzero(before_gap[:-1]) + 1)
        lasts = np.r_[firsts[1:], len(x)] - 1
        inside = np.add.reduceat(dates.to_numpy(), firsts) > 0
        joined = inside[:-1] & inside[1:] & ~before_gap[lasts[:-1]]
        left = x[firsts[inside & ~np.r_[False, joined]]]
        right = reach[lasts[inside & ~np.r_[joined, False]]]
        ax.broken_barh(
            list(zip(left, right - left, strict=True)),
            (0, 1),
            transform=ax.get_xaxis_transform(),
            facecolor=colour,
            alpha=0.8,
            linewidth=0,
            gid=f"episode {name}",
            zorder=0,
        )
        if len(left):
            place, style = (left[np.argmax(right - left)], 1), {"size": "small", "color": "0.3"}
            coordinates = {"xycoords": ("data", "axes fraction"), "textcoords": "offset points"}
            ax.annotate(text(name), place, (2, -3), rotation=90, va="top", **coordinates, **style)
        else:
            empty.append(text(name))
    if empty:
        corner = {"transform": ax.transAxes, "ha": "right", "va": "bottom"}
        ax.text(1, 0, f"No rows in {', '.join(empty)}", size="small", color="0.3", **corner)


class WeightsDisplay(Display):
    """One forecast's weights over history. A panel's are summed by date.

    Parameters
    ----------
    data : DataFrame
        Dates by the weight, and then any moving averages of it.
    title : str
        The title of the plot.
    **details
        What else is drawn. The class methods fill these in.

    Examples
    --------
    >>> from skdual import WeightMatrix
    >>> W = WeightMatrix.from_array([[0.75, 0.5, -0.25], [0.5, 0.25, 0.25]], [1.0, 2.0, 6.0])
    >>> display = WeightsDisplay.from_weights(W, query=0)
    >>> display.data
       weight
    0    0.75
    1    0.50
    2   -0.25
    """

    @classmethod
    def from_weights(
        cls,
        W: Models,
        query: Any = 0,
        *,
        moving_average: int | None = None,
        groups: Any = None,
        n_labels: int = 3,
        title: str | None = None,
        ax: Any = None,
    ) -> Self:
        """Plot the weights of one forecast.

        Parameters
        ----------
        W : WeightMatrix, or a dict of them
            The weights, or those of several models by name.
        query : int or label
            The forecast: an integer is its position, and anything else its label.
        moving_average : int, optional
            The length of a centred moving average, in dates.
        groups : object, optional
            Up to twelve episodes to shade.
        n_labels : int
            The number of dates to name, by absolute weight.
        title : str, optional
            A title in place of the display's own.
        ax : matplotlib Axes, optional
            Where to draw; by default on a new figure.

        Returns
        -------
        Display
            The display, already drawn.
        """
        models = models_of(W, "weight")
        chosen, lines = same_forecast(models, query), {}
        for name, one in chosen.items():
            timeline = models[name].internals.history.timeline
            weights = pd.Series(timeline.total(one.to_numpy()[0]), timeline.times)
            lines[name] = weights.where(timeline.total(one.internals.in_window(one.fold[0])) > 0)
        data, smoothed = _on_one_axis(lines), ""
        if moving_average is not None:
            window = require_count("moving_average", moving_average)
            runs = data.groupby(np.r_[0, np.cumsum(gaps(data.index))])
            means = runs.rolling(window, center=True).mean().set_axis(data.index)
            if len(models) == 1:
                data[f"moving average of {window}"] = means.iloc[:, 0].array
            else:
                data, smoothed = means, f", moving average of {window}"
        return cls(
            data,
            title=f"Weights of {forecast_name(one)}{smoothed}",
            episodes=_episodes(list(chosen.values()), groups),
            n_labels=require_count("n_labels", n_labels, 0),
            several=len(models) > 1,
        ).plot(ax, title=title)

    def _draw(self, ax: Any) -> None:
        styles: list[dict[str, Any]] = [{"color": BLUE, "linewidth": 0.8}]
        if self.details.get("several"):
            styles = [each | {"linewidth": 1} for each in islice(line_styles(), self.data.shape[1])]
        elif self.data.shape[1] > 1:
            smooth = [{"color": "#003a5c", "linewidth": 1.8}] * (self.data.shape[1] - 1)
            styles = [{"color": PALE_BLUE, "linewidth": 0.8}, *smooth]
        self.line_, *others = (
            _line(ax, values, label=text(name), **style)
            for (name, values), style in zip(self.data.items(), styles, strict=True)
        )
        ax.axhline(0, color="0.4", linewidth=0.6)
        ax.set_ylabel("weight")
        ax.margins(x=0.01, y=0.08)
        format_time_axis(ax, self.data.index, "training row")
        self._name_peaks(ax, self.data if self.details.get("several") else self.data.iloc[:, :1])
        _shade(ax, self.details.get("episodes", {}))
        if others:
            legend_below(ax)

    def _name_peaks(self, ax: Any, lines: pd.DataFrame) -> None:
        """Name each top date beside its peak, on the nearest side that is free."""
        values = lines.fillna(0).to_numpy()
        y = values[np.arange(len(values)), np.abs(values).argmax(axis=1)]
        sizes = pd.Series(np.abs(y))
        peaks = sizes[sizes > 0].nlargest(self.details.get("n_labels", 3)).index.to_numpy()
        x, write, boxes = instants(lines.index), label_writer(lines.index), list[Any]()
        ax.plot(x[peaks], y[peaks], "o", color="black", markersize=3.5)
        ax.autoscale_view()
        style = {"textcoords": "offset points", "va": "center", "size": "small"}
        for peak in peaks:
            label = ax.annotate(text(write(lines.index[peak])), (x[peak], y[peak]), (0, 0), **style)
            label.set_bbox(_BEHIND_TEXT)
            for shift, side in product(range(0, 12 * len(peaks), 12), (1, -1)):
                label.set(
                    position=(5 * side, -np.sign(y[peak]) * shift),
                    ha="left" if side > 0 else "right",
                )
                box = label.get_window_extent().padded(1)
                if ax.bbox.x0 <= box.x0 and box.x1 <= ax.bbox.x1 and not box.count_overlaps(boxes):
                    break
            boxes.append(box)


def _on_one_axis(paths: dict[str, pd.Series]) -> pd.DataFrame:
    """Join paths on their times, even if one has periods and another has dates."""
    if len({path.index.dtype for path in paths.values()}) > 1:
        paths = {name: path.set_axis(instants(path.index)) for name, path in paths.items()}
        if len({path.index.dtype.kind == "M" for path in paths.values()}) > 1:
            raise ValueError("Only some of the models have dates. Attach them with with_index.")
    return pd.DataFrame(paths)


class CumulativeContributionsDisplay(Display):
    """Forecasts as paths through history, each ending at ``prediction - error``.

    Parameters
    ----------
    data : DataFrame
        Dates by models, holding the level of each path.
    title : str
        The title of the plot.
    **details
        What else is drawn. The class methods fill these in.

    Examples
    --------
    >>> from skdual import WeightMatrix
    >>> W = WeightMatrix.from_array([[0.75, 0.5, -0.25], [0.5, 0.25, 0.25]], [1.0, 2.0, 6.0])
    >>> display = CumulativeContributionsDisplay.from_weights(W, query=0, name="mine")
    >>> display.data
       mine
    0  1.50
    1  1.00
    2  0.25
    """

    @classmethod
    def from_weights(
        cls,
        W: Models,
        query: Any = 0,
        *,
        groups: Any = None,
        name: str | None = None,
        title: str | None = None,
        units: str | None = None,
        ax: Any = None,
    ) -> Self:
        """Plot the path of one forecast.

        Parameters
        ----------
        W : WeightMatrix, or a dict of them
            Several models by name, or ``W.channels``.
        query : int or label
            The forecast: an integer is its position, and anything else its label.
        groups : object, optional
            Up to twelve episodes to shade.
        name : str, optional
            The name of a single model in the legend; by default its route.
        title : str, optional
            A title in place of the display's own.
        units : str, optional
            The target's units, for the axis that is in them.
        ax : matplotlib Axes, optional
            Where to draw; by default on a new figure.

        Returns
        -------
        Display
            The display, already drawn.
        """
        models = models_of(W, name or getattr(W, "route", ""))
        chosen = same_forecast(models, query)
        paths = {}
        for label, one in chosen.items():
            timeline = models[label].internals.history.timeline
            path = pd.Series(dated_path(one, timeline)[1:], timeline.times)
            paths[label] = path.iloc[trained_span(one, timeline.codes)]
        first = next(iter(chosen.values()))
        return cls(
            _on_one_axis(paths),
            title=f"How history builds {forecast_name(first)}",
            episodes=_episodes(list(chosen.values()), groups),
            scale=first.scale,
            predictions={label: one.prediction[0] for label, one in chosen.items()},
        ).plot(ax, title=title, units=units)

    def _draw(self, ax: Any) -> None:
        # Models drawn by earlier calls keep their styles to themselves.
        styles = islice(line_styles(), sum(line.get_gid() == "path" for line in ax.lines), None)
        self.lines_ = []
        for (name, path), style in zip(self.data.items(), styles, strict=False):
            prediction = self.details.get("predictions", self.data.ffill().iloc[-1])[name]
            decimals = decimals_for(np.ptp(path.dropna().to_numpy()) / 5)
            label = f"{text(name)}: {prediction:z,.{decimals}f}"
            line = _line(ax, path, broken=False, linewidth=1.5, label=label, gid="path", **style)
            ax.plot(line.get_xdata()[-1:], [prediction], "o", color=style["color"], clip_on=False)
            self.lines_.append(line)
        _shade(ax, self.details.get("episodes", {}))
        ax.set_ylabel(self._in_units("level, as the pulls add up"))
        ax.margins(x=0.01)
        format_time_axis(ax, self.data.index, "training row")
        legend_below(ax)


class DiagnosticsDisplay(Display):
    """Diagnostics from one forecast to the next. A panel's are averaged by date.

    Parameters
    ----------
    data : DataFrame
        Dates of forecasts by metrics.
    title : str
        The title of the plot.
    **details
        What else is drawn. The class methods fill these in.

    Examples
    --------
    >>> from skdual import WeightMatrix
    >>> W = WeightMatrix.from_array([[0.75, 0.5, -0.25], [0.5, 0.25, 0.25]], [1.0, 2.0, 6.0])
    >>> display = DiagnosticsDisplay.from_weights(W, "gross_leverage")
    >>> display.data
       gross_leverage
    0             1.5
    1             1.0
    """

    @classmethod
    def from_weights(
        cls,
        W: Models,
        metrics: str | Sequence[str] = ("concentration", "short_position_abs", "turnover"),
        *,
        top_q: float = 0.05,
        title: str | None = None,
        ax: Any = None,
    ) -> Self:
        """Plot columns of ``ForecastDiagnostics``.

        Parameters
        ----------
        W : WeightMatrix, or a dict of them
            The weights, or those of several models by name.
        metrics : str or sequence of str
            They share one axis, which is logarithmic if their sizes are far apart.
        top_q : float
            The share of training rows whose absolute weights make up ``concentration``.
        title : str, optional
            A title in place of the display's own.
        ax : matplotlib Axes, optional
            Where to draw; by default on a new figure.

        Returns
        -------
        Display
            The display, already drawn.
        """
        names = [metrics] if isinstance(metrics, str) else list(metrics)
        if not names or not set(names) <= set(METRICS):
            raise ValueError(f"metrics must be among {METRICS}; got {names}.")
        lines, averaged = dict[str, pd.Series](), ""
        for model, own in models_of(W, "").items():
            table = read_metrics(ForecastDiagnostics(top_q), own, names)
            timeline = own.internals.queries.timeline
            means = table.groupby(timeline.complete().codes).mean().set_axis(timeline.times)
            prefix = f"{model}: " * isinstance(W, Mapping)
            lines |= {prefix + name: values for name, values in means.items()}
            averaged = ", mean by date" if len(means) < len(own) else averaged
        return cls(_on_one_axis(lines), title=f"Forecast diagnostics{averaged}").plot(
            ax, title=title
        )

    def _draw(self, ax: Any) -> None:
        marker = "o" if len(self.data) <= 40 else ""
        self.lines_ = [
            _line(
                ax,
                values,
                marker=marker,
                markersize=3,
                label=text(name.replace("_", " "), 48),
                **style,
            )
            for (name, values), style in zip(self.data.items(), line_styles(), strict=False)
        ]
        sizes = self.data.max()
        if self.data.min().min() > 0 and sizes.max() > 10 * sizes.min():
            ax.set_yscale("log")  # else the small ones would lie flat on the axis
            ax.yaxis.set_major_formatter("{x:g}")
        format_time_axis(ax, self.data.index, "forecast")
        legend_below(ax)
