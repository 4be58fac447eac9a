"""Heatmaps that diverge about zero."""

from typing import Any, Self

import numpy as np
import pandas as pd

from skdual._containers import Timeline, WeightMatrix, label_writer, largest
from skdual._inputs import require_count
from skdual._typing import Array
from skdual.diagnostics._base import require_weights
from skdual.operators._base import indicator
from skdual.plot._base import (
    Display,
    signed_image,
    text,
    texts,
    trained_span,
)


def _bins(timeline: Timeline, limit: int) -> tuple[Array, pd.Index, int]:
    """Return each row's bin of consecutive dates, the bins' first labels, and their size."""
    size = -(-len(timeline.times) // require_count("max_bins", limit))
    return timeline.complete().codes // size, timeline.times[::size], size


def _some_ticks(axis: Any, labels: list[str], count: int) -> None:
    places = np.arange(0, len(labels), -(-len(labels) // count))
    axis.set_ticks(places, np.take(labels, places))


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
    def from_weights(
        cls,
        W: WeightMatrix,
        *,
        max_bins: int = 240,
        title: str | None = None,
        ax: Any = None,
    ) -> Self:
        """Plot W, with at most ``max_bins`` cells on each side.

        A cell sums the weights of consecutive training dates, and averages over
        consecutive forecasts. The colours saturate at the 99.5th percentile.

        Parameters
        ----------
        W : WeightMatrix
            The weights, as from ``DualExplainer.explain``.
        max_bins : int
            The most cells on each side.
        title : str, optional
            A title in place of the display's own.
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
        data = pd.DataFrame(cells, row_labels, column_labels).iloc[:, trained_span(W, columns)]
        write = label_writer(history.times, forecasts.times)  # the bins' own dates are coarser
        return cls(
            data,
            labels=[[text(write(label)) for label in each] for each in data.axes],
            title="Weights of each forecast over history",
            label="weight" + f", summed over {size} {unit}" * (size > 1),
        ).plot(ax, title=title)

    def _draw(self, ax: Any) -> None:
        values = self.data.to_numpy()
        limit = float(np.quantile(np.abs(values), 0.995)) or largest(values)
        self.image_ = signed_image(ax, values, limit, self.details.get("label", "weight"))
        labels = self.details.get("labels") or [texts(each) for each in self.data.axes]
        _some_ticks(ax.xaxis, labels[1], 5)
        _some_ticks(ax.yaxis, labels[0], 8)
        ax.set(xlabel="history", ylabel="forecast")
