"""Bar charts of one forecast."""

from typing import Any, Self

import numpy as np
import pandas as pd

from skdual._containers import WeightMatrix
from skdual._inputs import require_count
from skdual.diagnostics import GroupWeights, TopObservations
from skdual.plot._base import (
    BLUE,
    ORANGE,
    Display,
    forecast_name,
    label_rows,
    legend_below,
    one_forecast,
)

_VALUES = ("weight", "abs_weight", "contribution", "abs_contribution")


class _Bars(Display):
    _size = (7.0, 4.6)

    def _draw(self, ax: Any) -> None:
        values = self.data.iloc[:, 0]
        self.bars_ = ax.barh(range(len(values)), values, color=np.where(values < 0, ORANGE, BLUE))
        ax.axvline(0, color="0.4", linewidth=0.6)
        ax.set_xlabel(str(values.name).replace("abs_", "absolute "))
        ax.locator_params(axis="x", nbins=6)
        label_rows(ax, self.data.index)
        for name in self.data.columns[1:]:
            style = {"color": "white", "markeredgecolor": "black", "markersize": 5}
            ax.plot(self.data[name], range(len(values)), "D", label=name, **style)
            legend_below(ax)


class TopObservationsDisplay(_Bars):
    """The training rows that matter most to one forecast.

    Parameters
    ----------
    data : DataFrame
        Training rows by one column, the length of their bars.
    title : str
        The title of the plot.
    **details
        What else is drawn. The class methods fill these in.

    Examples
    --------
    >>> from skdual import WeightMatrix
    >>> W = WeightMatrix.from_array([[0.75, 0.5, -0.25], [0.5, 0.25, 0.25]], [1.0, 2.0, 6.0])
    >>> display = TopObservationsDisplay.from_weights(W, query=0, n=2)
    >>> display.data
       weight
    0    0.75
    1    0.50
    """

    @classmethod
    def from_weights(
        cls,
        W: WeightMatrix,
        query: Any = 0,
        *,
        n: int = 10,
        sort_by: str = "abs_weight",
        ax: Any = None,
    ) -> Self:
        """Plot the top analogies of one forecast.

        Parameters
        ----------
        W : WeightMatrix
            The weights, as from ``DualExplainer.explain``.
        query : int or label
            The forecast: an integer is its position, and anything else its label.
        n : int
            The number of training rows to show.
        sort_by : str
            What ranks them, as in ``TopObservations``. The bars keep their signs.
        ax : matplotlib Axes, optional
            Where to draw; by default on a new figure.

        Returns
        -------
        Display
            The display, already drawn.
        """
        one = one_forecast(W, query)
        top = TopObservations(n, sort_by).transform(one)
        data = top[[sort_by.removeprefix("abs_")]].set_axis(W.train_index[top["train_row"]])
        return cls(data, title=f"Top analogies of {forecast_name(one)}").plot(ax)


class GroupWeightsDisplay(_Bars):
    """Each episode's weight in one forecast, beside its share of the rows.

    Parameters
    ----------
    data : DataFrame
        Episodes by the length of their bars, and then any values to mark beside them.
    title : str
        The title of the plot.
    **details
        What else is drawn. The class methods fill these in.

    Examples
    --------
    >>> from skdual import WeightMatrix
    >>> W = WeightMatrix.from_array([[0.75, 0.5, -0.25], [0.5, 0.25, 0.25]], [1.0, 2.0, 6.0])
    >>> display = GroupWeightsDisplay.from_weights(W, {"early": [0, 1]})
    >>> display.data.round(2)
                   weight  share of rows
    episode_group
    early            1.25           0.67
    other           -0.25           0.33
    """

    @classmethod
    def from_weights(
        cls,
        W: WeightMatrix,
        groups: Any,
        query: Any = 0,
        *,
        value: str = "weight",
        max_groups: int = 18,
        ax: Any = None,
    ) -> Self:
        """Plot a column of ``GroupWeights(groups)``, for one forecast.

        Parameters
        ----------
        W : WeightMatrix
            The weights, as from ``DualExplainer.explain``.
        groups : dict, Series, index level or pandas.Grouper
            The episodes, as :class:`~skdual.diagnostics.GroupWeights` takes them.
        query : int or label
            The forecast: an integer is its position, and anything else its label.
        value : {"weight", "abs_weight", "contribution", "abs_contribution"}
            The column to plot.
        max_groups : int
            Of more episodes than this, the largest are shown.
        ax : matplotlib Axes, optional
            Where to draw; by default on a new figure.

        Returns
        -------
        Display
            The display, already drawn.
        """
        if value not in _VALUES:
            raise ValueError(f"value must be one of {_VALUES}; got {value!r}.")
        one = one_forecast(W, query)
        table = GroupWeights(groups).transform(one)
        count = require_count("max_groups", max_groups)
        kept = table[value].abs().nlargest(count).index.sort_values()
        data = pd.DataFrame(table[value])
        if value == "weight" and W.scale in ("response", "probability"):
            data["share of rows"] = table["n_episodes"] / one.internals.window_sizes[0]
        shown = "Episodes"
        if len(kept) < len(table):
            shown = f"Largest {len(kept)} of {len(table)} episodes"
        data = data.set_axis(table["episode_group"]).iloc[kept]
        return cls(data, title=f"{shown} in {forecast_name(one)}").plot(ax)
