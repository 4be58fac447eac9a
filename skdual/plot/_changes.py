"""How one forecast would change without an episode, and why it did change."""

from typing import Any, Self

import numpy as np
import pandas as pd

from skdual._containers import largest
from skdual._inputs import require_count
from skdual._tolerances import SAME_NUMBER
from skdual.plot._base import (
    BLUE,
    ORANGE,
    Display,
    decimals_for,
    label_rows,
    legend_below,
    one_query,
    plain_texts,
    require_columns,
    table_labels,
    text,
)


class LeaveEpisodeOutDisplay(Display):
    """How far one forecast moves without each episode, beside how far the seed alone moves that.

    Parameters
    ----------
    data : DataFrame
        Episodes by ``change`` and ``noise``.
    title : str
        The title of the plot.
    **details
        What else is drawn. The class methods fill these in.

    Examples
    --------
    >>> from sklearn.linear_model import LinearRegression
    >>> from skdual.model_selection import leave_episode_out
    >>> X, y = [[0.0], [1.0], [2.0]], [1.0, 2.0, 6.0]
    >>> table = leave_episode_out(LinearRegression(), X, y, [[3.0]], {"late": [2]})
    >>> LeaveEpisodeOutDisplay.from_table(table).data.round(2)
          change  noise
    late    -4.0    0.0
    """

    _size = (7.0, 4.6)

    @classmethod
    def from_table(
        cls,
        table: pd.DataFrame,
        query: Any = 0,
        *,
        max_groups: int = 18,
        title: str | None = None,
        units: str | None = None,
        ax: Any = None,
    ) -> Self:
        """Plot the table of ``leave_episode_out``, for the query at a position or label.

        Whiskers reach two standard errors each way, and a bar that they outreach is pale.

        Parameters
        ----------
        table : DataFrame
            The table of ``leave_episode_out``.
        query : int or label
            The forecast: an integer is its position, and anything else its label.
        max_groups : int
            Of more episodes or rows than this, the largest changes are shown.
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
        require_columns(table, "leave_episode_out", "test_row", "prediction", "change", "noise")
        rows, label = one_query(table, query)
        what = "episode" if "episode_group" in rows else "row"
        names = rows["episode_group"] if what == "episode" else table_labels(rows, "train")
        ranked = np.argsort(-rows["change"].abs().to_numpy(), kind="stable")
        kept = np.sort(ranked[: require_count("max_groups", max_groups)])
        data = rows[["change", "noise"]].set_axis(list(names)).iloc[kept]
        shown = "" if len(kept) == len(rows) else f"\nThe largest {len(kept)} of {len(rows)}"
        heading = f"The forecast for {text(label)}, refitted without each {what}{shown}"
        return cls(data, title=heading, prediction=rows["prediction"].iloc[0]).plot(
            ax, title=title, units=units
        )

    def _draw(self, ax: Any) -> None:
        change, reach, rows = self.data["change"], 2 * self.data["noise"], range(len(self.data))
        self.bars_ = ax.barh(rows, change, color=np.where(change < 0, ORANGE, BLUE))
        for bar, is_noise in zip(self.bars_, change.abs() < reach, strict=True):
            bar.set_alpha(0.35 if is_noise else 1)
        if (reach > 0).any():
            label = "two standard errors of the seed's noise"
            ax.errorbar(change, rows, xerr=reach, fmt="none", color="black", capsize=3, label=label)
        ax.axvline(0, color="0.4", linewidth=0.6)
        start = self.details.get("prediction")
        decimals = decimals_for(largest(change))
        ax.set_xlabel(
            self._in_units("change" if start is None else f"change from {start:z,.{decimals}f}")
        )
        ax.locator_params(axis="x", nbins=6)
        label_rows(ax, self.data.index)
        if (reach > 0).any():
            legend_below(ax)


class RevisionDisplay(Display):
    """A waterfall from the old forecast to the new.

    Parameters
    ----------
    data : DataFrame
        The steps, by name, with their ``contribution``.
    title : str
        The title of the plot.
    **details
        What else is drawn. The class methods fill these in.

    Examples
    --------
    >>> from sklearn.linear_model import LinearRegression
    >>> from skdual import DualExplainer, explain_revision
    >>> X, y = [[0.0], [1.0], [2.0], [3.0]], [1.0, 2.0, 6.0, 6.0]
    >>> before = DualExplainer(LinearRegression()).fit(X[:3], y[:3])
    >>> after = DualExplainer(LinearRegression()).fit(X, y)
    >>> table = explain_revision(before, after, [[3.0]], [[4.0]])
    >>> RevisionDisplay.from_table(table).data.round(2)
                   contribution
    news: x0                2.5
    re-estimation          -2.0
    """

    _size = (8.0, 5.2)

    @classmethod
    def from_table(
        cls,
        table: pd.DataFrame,
        query: Any = 0,
        *,
        max_sources: int = 5,
        title: str | None = None,
        units: str | None = None,
        ax: Any = None,
    ) -> Self:
        """Plot the table of ``explain_revision``, for the query at a position or label.

        Parameters
        ----------
        table : DataFrame
            The table of ``explain_revision``.
        query : int or label
            The forecast: an integer is its position, and anything else its label.
        max_sources : int
            The number of sources to name in each component. The others are summed, and those
            that are zero are left out.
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
        require_columns(
            table, "explain_revision", "test_row", "component", "source", "contribution", "revision"
        )
        rows, label = one_query(table, query)
        rounding, count = (
            SAME_NUMBER * largest(rows["contribution"]),
            require_count("max_sources", max_sources),
        )
        rows, steps = rows.assign(source=plain_texts(rows["source"])), []
        for component, own in rows[rows["contribution"].abs() > rounding].groupby(
            "component", sort=False
        ):
            own = own.sort_values("contribution", key=abs, ascending=False)
            named, rest = (own, own[:0]) if len(own) <= count + 1 else (own[:count], own[count:])
            for source, value in zip(named["source"], named["contribution"], strict=True):
                steps.append(
                    (
                        component if source == "(all)" else f"{component}: {source}",
                        value,
                    )
                )
            if len(rest):
                steps.append((f"{component}: {len(rest)} more", rest["contribution"].sum()))
        unexplained = rows["revision"].iloc[0] - rows["contribution"].sum()
        steps += [("unexplained", unexplained)] * bool(abs(unexplained) > 1e3 * rounding)
        data = pd.DataFrame(
            {"contribution": [value for _, value in steps]}, [name for name, _ in steps]
        )
        before = table.attrs.get("before")
        start = None if before is None else before[rows["test_row"].iloc[0]]
        scale, heading = (
            table.attrs.get("scale", "response"),
            f"Why the forecast for {text(label)} changed",
        )
        return cls(data, title=heading, start=start, scale=scale).plot(ax, title=title, units=units)

    def _draw(self, ax: Any) -> None:
        steps, start = self.data["contribution"].to_numpy(), self.details.get("start")
        levels, last = (start or 0) + np.r_[0, np.cumsum(steps)], len(steps) + 1
        colours = np.where(steps < 0, ORANGE, BLUE)
        self.bars_ = ax.barh(range(1, last), steps, 0.7, levels[:-1], color=colours)
        ax.vlines(
            levels, np.arange(last), np.arange(last) + 1, color="0.5", linewidth=0.6, zorder=0
        )
        ax.plot(levels[[0, -1]], [0, last], "ko")
        decimals = decimals_for(largest(steps) / 5)
        style = {"xytext": (7, 0), "textcoords": "offset points", "va": "center", "size": "small"}
        for row, step in enumerate(steps, 1):
            ax.annotate(f"{step:+z,.{decimals}f}", (max(levels[row - 1 : row + 1]), row), **style)
        for row, level in ((0, levels[0]), (last, levels[-1])):
            ax.annotate(f"{level:z,.{decimals}f}", (level, row), weight="bold", **style)
        ends = ("start", "revision") if start is None else ("old forecast", "new forecast")
        label_rows(ax, [ends[0], *self.data.index, ends[1]], 45)
        ax.set_xlabel(self._in_units("forecast"))
        ax.use_sticky_edges = False
        ax.margins(x=0.12)
        ax.ticklabel_format(axis="x", useOffset=False)
