"""Heatmaps that diverge about zero."""

from typing import Any, Self

import numpy as np
import pandas as pd

from skdual._containers import Axis, Timeline, WeightMatrix, as_index, largest
from skdual._inputs import require_count
from skdual._optional import import_extra
from skdual._typing import Array
from skdual.diagnostics._base import require_weights
from skdual.operators._base import indicator
from skdual.plot._base import (
    ORANGE,
    Display,
    find_query,
    label_rows,
    require_columns,
    text,
    texts,
    trained_span,
)


def _image(ax: Any, values: Array, limit: float, label: str) -> Any:
    colors = import_extra("matplotlib.colors", "plot")
    # Only large positive values are dark, so that the sign survives in grey.
    colours = [ORANGE, "#f5dca6", "white", "#4a9ac8", "#00304d"]
    palette = colors.LinearSegmentedColormap.from_list("signed", colours)
    limit = limit or 1
    scale = colors.Normalize(-limit, limit)
    image = ax.imshow(values, palette, scale, aspect="auto", interpolation="nearest")
    clipped = largest(values) > limit
    ax.figure.colorbar(image, ax=ax, label=label, extend="both" if clipped else "neither")
    return image


def _bins(timeline: Timeline, limit: int) -> tuple[Array, pd.Index, int]:
    """Return each row's bin of consecutive dates, the bins' first labels, and their size."""
    size = -(-len(timeline.times) // require_count("max_bins", limit))
    return timeline.complete().codes // size, timeline.times[::size], size


def _some_ticks(axis: Any, labels: pd.Index, count: int) -> None:
    places = np.arange(0, len(labels), -(-len(labels) // count))
    axis.set_ticks(places, np.take(texts(labels), places))


class WeightsHeatmapDisplay(Display):
    """All forecasts against all history.

    Parameters
    ----------
    data : DataFrame
        Forecasts by training dates.
    title : str
        The title of the plot.
    **details
        What else is drawn. The class methods fill these in.

    Examples
    --------
    >>> from skdual import WeightMatrix
    >>> W = WeightMatrix.from_array([[0.75, 0.5, -0.25], [0.5, 0.25, 0.25]], [1.0, 2.0, 6.0])
    >>> display = WeightsHeatmapDisplay.from_weights(W)
    >>> display.data
          0     1     2
    0  0.75  0.50 -0.25
    1  0.50  0.25  0.25
    """

    @classmethod
    def from_weights(cls, W: WeightMatrix, *, max_bins: int = 240, ax: Any = None) -> Self:
        """Plot W, with at most ``max_bins`` cells on each side.

        A cell sums the weights of consecutive training dates, and averages over
        consecutive forecasts. The colours saturate at the 99.5th percentile.

        Parameters
        ----------
        W : WeightMatrix
            The weights, as from ``DualExplainer.explain``.
        max_bins : int
            The most cells on each side.
        ax : matplotlib Axes, optional
            Where to draw; by default on a new figure.

        Returns
        -------
        Display
            The display, already drawn.
        """
        if not len(require_weights(W)):
            raise ValueError("W has no forecasts to plot. Check how they were selected.")
        history, forecasts = W.internals.history.timeline, W.internals.queries.timeline
        columns, column_labels, size = _bins(history, max_bins)
        rows, row_labels, _ = _bins(forecasts, max_bins)
        means = indicator(rows, len(row_labels), 1 / np.bincount(rows)[rows]).T
        cells = means @ (W @ indicator(columns, len(column_labels)))
        unit = "dates" if history.timed else "rows"
        return cls(
            pd.DataFrame(cells, row_labels, column_labels).iloc[:, trained_span(W, columns)],
            title="Weights of each forecast over history",
            label="weight" + f", summed over {size} {unit}" * (size > 1),
        ).plot(ax)

    def _draw(self, ax: Any) -> None:
        values = self.data.to_numpy()
        limit = float(np.quantile(np.abs(values), 0.995)) or largest(values)
        self.image_ = _image(ax, values, limit, self.details.get("label", "weight"))
        _some_ticks(ax.xaxis, self.data.columns, 5)
        _some_ticks(ax.yaxis, self.data.index, 8)
        ax.set(xlabel="history", ylabel="forecast")


class JointDisplay(Display):
    """One forecast, by feature and by episode.

    Parameters
    ----------
    data : DataFrame
        Features by episodes, with totals in the last row and the last column.
    title : str
        The title of the plot.
    **details
        What else is drawn. The class methods fill these in.

    Examples
    --------
    >>> from sklearn.linear_model import LinearRegression
    >>> from skdual import DualExplainer
    >>> X, y = [[0.0], [1.0], [2.0]], [1.0, 2.0, 6.0]
    >>> table = DualExplainer(LinearRegression()).fit(X, y).explain_joint([[3.0]], {"late": [2]})
    >>> display = JointDisplay.from_table(table)
    >>> display.data.loc["total"].round(2).to_dict()
    {'late': 4.0, 'other': 1.0, 'base': 3.0, 'total': 8.0}
    """

    _size = (8.0, 5.2)

    @classmethod
    def from_table(
        cls,
        table: pd.DataFrame,
        query: Any = 0,
        *,
        max_features: int = 12,
        max_groups: int = 10,
        ax: Any = None,
    ) -> Self:
        """Plot the table of ``explain_joint``, for the query at a position or label.

        The largest features and episodes are shown, and the others are summed, so that each
        row and column adds up to its total. The last cell is the forecast.

        Parameters
        ----------
        table : DataFrame
            The table of ``DualExplainer.explain_joint``.
        query : int or label
            The forecast: an integer is its position, and anything else its label.
        max_features : int
            The number of features to show, from the largest down.
        max_groups : int
            The number of episodes to show, from the largest down.
        ax : matplotlib Axes, optional
            Where to draw; by default on a new figure.

        Returns
        -------
        Display
            The display, already drawn.
        """
        require_columns(
            table, "explain_joint", "test_row", "feature", "episode_group", "contribution"
        )
        labels = table.drop_duplicates("test_row").set_index("test_row").filter(regex="^test_")
        labels = labels.rename(columns=lambda name: name.removeprefix("test_"))
        queries = as_index(labels, len(labels), "table")
        position = find_query(Axis(queries), query)
        rows = table[table["test_row"] == labels.index[position]]
        cells = rows.pivot_table("contribution", "feature", "episode_group", sort=False)
        n_features = require_count("max_features", max_features)
        cells = _summed_up(cells, n_features, "(intercept)", "features")
        cells = _summed_up(cells.T, require_count("max_groups", max_groups), "base", "episodes").T
        title = f"Forecast for {text(queries[position])}, by feature and episode"
        return cls(cells, title=title).plot(ax)

    def _draw(self, ax: Any) -> None:
        values = self.data.to_numpy()
        # Totals and the base are of another size than the cells, so they get no colour.
        coloured = values.copy()
        coloured[-1] = coloured[:, -1] = 0
        coloured[np.ix_(self.data.index == "(intercept)", self.data.columns == "base")] = 0
        limit = largest(coloured)
        self.image_ = _image(ax, coloured, limit, "contribution")
        label_rows(ax, self.data.index)
        names = texts(self.data.columns)
        slant = {"rotation": 35, "ha": "right", "rotation_mode": "anchor"}
        ax.set_xticks(range(len(names)), names, **slant if sum(map(len, names)) > 40 else {})
        ax.axhline(len(values) - 1.5, color="black", linewidth=0.8)
        ax.axvline(len(names) - 1.5, color="black", linewidth=0.8)
        # One number of decimals for all, so that the cells can be added up by eye.
        decimals = int(np.clip(1 - np.floor(np.log10(0.5 * limit or 1)), 0, 12))
        for (row, column), value in np.ndenumerate(values):
            is_total = row == len(values) - 1 or column == len(names) - 1
            if is_total or round(value, decimals):
                weight = "bold" if is_total else "normal"
                colour = "white" if coloured[row, column] > 0.55 * limit else "black"
                style = {"ha": "center", "va": "center", "size": "x-small", "weight": weight}
                ax.text(column, row, f"{value:+z,.{decimals}f}", color=colour, **style)


def _summed_up(cells: pd.DataFrame, n_kept: int, apart: str, plural: str) -> pd.DataFrame:
    """Return the largest rows, the sum of the others, the row ``apart``, and the total."""
    is_apart = cells.index == apart
    own = cells[~is_apart]
    ranked = np.argsort(-own.abs().sum(axis=1).to_numpy(), kind="stable")
    # Features go by size. Episodes keep their order, which is usually that of time.
    kept = ranked[:n_kept] if plural == "features" else np.sort(ranked[:n_kept])
    parts = [own.iloc[kept]]
    if len(rest := own.iloc[ranked[n_kept:]]):
        parts.append(rest.sum().to_frame(f"{len(rest)} other {plural}").T)
    return pd.concat([*parts, cells[is_apart], cells.sum().to_frame("total").T])
