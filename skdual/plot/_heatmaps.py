"""Heatmaps that diverge about zero."""

from numbers import Integral
from typing import Any, Self

import numpy as np
import pandas as pd

from skdual._containers.labels import label_text
from skdual._containers.weights import WeightMatrix, largest
from skdual._inputs import require_count
from skdual._optional import import_extra
from skdual._typing import Array
from skdual.diagnostics._base import require_weights
from skdual.diagnostics._history import Timeline
from skdual.operators._base import indicator
from skdual.plot._base import (
    ORANGE,
    Display,
    label_rows,
    require_columns,
    text,
    texts,
    trained_span,
)


def _image(ax: Any, values: Array, limit: float, label: str) -> Any:
    colors = import_extra("matplotlib.colors", "plot")
    # Only large positive values are dark, so that the sign survives in grey.
    palette = colors.LinearSegmentedColormap.from_list(
        "signed", [ORANGE, "#f5dca6", "white", "#4a9ac8", "#00304d"]
    )
    limit = limit or 1
    image = ax.imshow(
        values, cmap=palette, vmin=-limit, vmax=limit, aspect="auto", interpolation="nearest"
    )
    clipped = largest(values) > limit
    ax.figure.colorbar(image, ax=ax, label=label, extend="both" if clipped else "neither")
    return image


def _bins(timeline: Timeline, limit: int) -> tuple[Array, pd.Index, int]:
    """Return each row's bin of consecutive dates, the bins' first labels, and their size."""
    size = -(-len(timeline) // require_count("max_bins", limit))
    return timeline.codes // size, timeline.labels[::size], size


def _some_ticks(axis: Any, labels: pd.Index, count: int) -> None:
    places = np.arange(0, len(labels), -(-len(labels) // count))
    axis.set_ticks(places, np.take(texts(labels), places))


class WeightsHeatmapDisplay(Display):
    """All forecasts against all history."""

    @classmethod
    def from_weights(cls, W: WeightMatrix, *, max_bins: int = 240, ax: Any = None) -> Self:
        """Plot W, with at most ``max_bins`` cells on each side.

        A cell sums the weights of consecutive training dates, and averages over
        consecutive forecasts. The colours saturate at the 99.5th percentile.
        """
        if not len(require_weights(W)):
            raise ValueError("W has no forecasts to plot. Check how they were selected.")
        history, forecasts = Timeline(W.train_index), Timeline(W.test_index)
        columns, column_labels, size = _bins(history, max_bins)
        rows, row_labels, _ = _bins(forecasts, max_bins)
        means = indicator(rows, len(row_labels), 1 / np.bincount(rows)[rows]).T
        cells = means @ (W @ indicator(columns, len(column_labels)))
        unit = "dates" if history.dated else "rows"
        return cls(
            pd.DataFrame(cells, row_labels, column_labels).iloc[:, trained_span(W, columns)],
            title="Weights of each forecast over history",
            label="weight" + f", summed over {size} {unit}" * (size > 1),
        ).plot(ax)

    def _draw(self, ax: Any) -> None:
        values = self.data.to_numpy()
        limit = float(np.quantile(np.abs(values), 0.995)) or largest(values)
        self.image_ = _image(ax, values, limit, self.details["label"])
        _some_ticks(ax.xaxis, self.data.columns, 5)
        _some_ticks(ax.yaxis, self.data.index, 8)
        ax.set(xlabel="history", ylabel="forecast")


class JointDisplay(Display):
    """One forecast, by feature and by episode."""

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

        The largest features and episodes are shown. The intercept is left out, as is
        "base" where it holds nothing else.
        """
        require_columns(
            table, ("test_row", "feature", "episode_group", "contribution"), "explain_joint"
        )
        labels = table.drop_duplicates("test_row").set_index("test_row").filter(regex="^test_")
        names = pd.Series(
            [label_text(row) for row in labels.itertuples(index=False, name=None)], labels.index
        )
        chosen = (
            names.iloc[[query]]
            if isinstance(query, Integral)
            else names[names.str.startswith(label_text(query))]
        )
        if len(chosen) != 1:
            raise ValueError(
                f"query={query!r} matches {len(chosen)} forecasts. Name one, or pass its position."
            )
        rows = table[(table["test_row"] == chosen.index[0]) & (table["feature"] != "(intercept)")]
        cells = rows.pivot_table("contribution", "feature", "episode_group", sort=False)
        if "base" in cells and largest(cells["base"].to_numpy()) <= 1e-9 * largest(
            cells.to_numpy()
        ):
            cells = cells.drop(columns="base")
        features = (
            cells.abs().sum(axis=1).nlargest(require_count("max_features", max_features)).index
        )
        groups = cells.abs().sum().nlargest(require_count("max_groups", max_groups)).index
        data = cells.loc[features, cells.columns.isin(groups)]
        shown = (
            f"top {len(data)} of {len(cells)} features" if len(data) < len(cells) else "features"
        )
        among = (
            f"top {len(groups)} of {cells.shape[1]} episodes"
            if len(groups) < cells.shape[1]
            else "episode"
        )
        return cls(data, title=f"Forecast for {text(chosen.iloc[0])}: {shown} by {among}").plot(ax)

    def _draw(self, ax: Any) -> None:
        values = self.data.to_numpy()
        limit = largest(values)
        self.image_ = _image(ax, values, limit, "contribution")
        label_rows(ax, self.data.index)
        names = texts(self.data.columns)
        slant = (
            {"rotation": 35, "ha": "right", "rotation_mode": "anchor"}
            if sum(map(len, names)) > 40
            else {}
        )
        ax.set_xticks(range(len(names)), names, **slant)
        for (row, column), value in np.ndenumerate(values):
            if abs(value) > 0.1 * limit:
                colour = "white" if value > 0.55 * limit else "black"
                number = f"{value:+.0f}" if abs(value) >= 10 else f"{value:+.2g}"
                ax.text(
                    column, row, number, ha="center", va="center", fontsize="x-small", color=colour
                )
