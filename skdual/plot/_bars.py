"""Bar charts of one forecast."""

from typing import Any, Self

import numpy as np
import pandas as pd

from skdual._containers import WeightMatrix, label_writer, largest
from skdual._containers.columns import unite
from skdual._inputs import require_count
from skdual._tolerances import SAME_NUMBER
from skdual.diagnostics import GroupWeights, TopObservations
from skdual.diagnostics._pairs import path_steps
from skdual.plot._base import (
    BLUE,
    ORANGE,
    Display,
    Models,
    decimals_for,
    forecast_name,
    label_rows,
    legend_below,
    line_styles,
    models_of,
    same_forecast,
    text,
)

_VALUES = ("weight", "abs_weight", "contribution", "abs_contribution")


class _Bars(Display):
    """The first ``n_models`` columns are bars, and any others are marks beside them."""

    _size = (7.0, 4.6)

    def _draw(self, ax: Any) -> None:
        n_models, rows = self.details.get("n_models", 1), np.arange(len(self.data))
        bars, height = self.data.iloc[:, :n_models], 0.8 / n_models
        for k, ((name, values), style) in enumerate(zip(bars.items(), line_styles(), strict=False)):
            look = {"color": style["color"], "label": text(name)}
            look = look if n_models > 1 else {"color": np.where(values < 0, ORANGE, BLUE)}
            self.bars_ = ax.barh(rows - 0.4 + (k + 0.5) * height, values, height, **look)
        ax.axvline(0, color="0.4", linewidth=0.6)
        for name in self.data.columns[n_models:]:
            style = {"color": "white", "markeredgecolor": "black", "markersize": 5}
            ax.plot(self.data[name].to_numpy(), rows, "D", label=name, **style)
        value = str(self.details.get("value", self.data.columns[0]))
        label = value.replace("abs_", "absolute ").replace("contribution", "pull from the average")
        label = self._in_units(label) if "pull" in label else label
        ax.set_xlabel("\n".join([label, *self.details.get("sums", [])]))
        ax.locator_params(axis="x", nbins=6)
        label_rows(ax, self.details.get("labels", self.data.index))
        self._cut_other(ax, n_models)
        if self.data.shape[1] > 1:
            legend_below(ax)

    def _cut_other(self, ax: Any, n_models: int) -> None:
        """Fit the axis to the named episodes, and write out an "other" that runs off it."""
        if len(self.data) < 2 or self.data.index[-1] != "other":
            return
        named, other = np.r_[self.data[:-1].to_numpy().ravel(), 0], self.data.iloc[-1]
        if not 0 < 2 * largest(np.nan_to_num(named)) < other.abs().max():
            return
        margin = 0.15 * (np.nanmax(named) - np.nanmin(named))
        ax.set_xlim(np.nanmin(named) - margin, np.nanmax(named) + margin)
        for bars in ax.containers[-n_models:]:
            bars[-1].set_alpha(0.25)
        values = ", ".join(f"{text(name)} {value:z,.3g}" for name, value in other.items())
        place = {"transform": ax.get_yaxis_transform(), "ha": "right", "va": "center"}
        ax.text(0.99, len(self.data) - 1, f"not to scale: {values}", size="small", **place)


def _sums(chosen: dict[str, WeightMatrix], shown: pd.DataFrame) -> list[str]:
    """Return each model's sum, from its start through the bars to its forecast."""
    lines = []
    for (name, one), (_, pulls) in zip(chosen.items(), shown.items(), strict=True):
        start, total = path_steps(one, one.to_numpy())[0][0], one.prediction[0]
        decimals = decimals_for(largest(pulls.dropna().to_numpy()) / 5)
        is_average = np.isclose(start, one.internals.centre[0], SAME_NUMBER, 0)
        start, bars, total = np.round([start, pulls.sum(), total], decimals)
        terms = [f"{'average' if is_average else 'start'} {start:z,.{decimals}f}"]
        for what, value in (("bars", bars), ("rest", round(total - start - bars, decimals))):
            terms += [f"{'-' if value < 0 else '+'} {what} {abs(value):,.{decimals}f}"] * bool(
                value
            )
        model = f"{text(name)}: " * (len(chosen) > 1)
        lines.append(f"{model}{' '.join(terms)} = {total:z,.{decimals}f}")
    return lines


def _details(chosen: dict[str, WeightMatrix], shown: pd.DataFrame, value: str) -> dict[str, Any]:
    sums = _sums(chosen, shown.iloc[:, : len(chosen)]) if value == "contribution" else []
    scale = next(iter(chosen.values())).scale
    return {"n_models": len(chosen), "value": value, "sums": sums, "scale": scale}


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
        W: Models,
        query: Any = 0,
        *,
        n: int = 10,
        sort_by: str = "abs_weight",
        title: str | None = None,
        units: str | None = None,
        ax: Any = None,
    ) -> Self:
        """Plot the top analogies of one forecast.

        Parameters
        ----------
        W : WeightMatrix, or a dict of them
            The weights, or those of several models by name.
        query : int or label
            The forecast: an integer is its position, and anything else its label.
        n : int
            The number of training rows to show.
        sort_by : str
            What ranks them, as in ``TopObservations(center=True)``. The bars keep their signs.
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
        value = str(sort_by).removeprefix("abs_")
        chosen = same_forecast(models_of(W, value), query)
        history, places = unite([one.internals.history for one in chosen.values()])
        leaders, entries = [], np.full((len(history.index), len(chosen)), np.nan)
        for k, (one, own) in enumerate(zip(chosen.values(), places, strict=True)):
            leaders.append(
                own[TopObservations(n, sort_by, center=True).transform(one)["train_row"]]
            )
            weights = one.to_numpy()
            entries[own, k] = weights if value == "weight" else path_steps(one, weights)[1]
        rows = pd.unique(np.concatenate(leaders))
        data = pd.DataFrame(entries[rows], history.index[rows], list(chosen))
        heading = f"Top analogies of {forecast_name(one)}"
        labels = list(map(label_writer(history.index, one.test_index), data.index))
        return cls(data, title=heading, labels=labels, **_details(chosen, data, value)).plot(
            ax, title=title, units=units
        )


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
        W: Models,
        groups: Any,
        query: Any = 0,
        *,
        value: str = "weight",
        max_groups: int = 18,
        title: str | None = None,
        units: str | None = None,
        ax: Any = None,
    ) -> Self:
        """Plot a column of ``GroupWeights(groups)``, for one forecast.

        Parameters
        ----------
        W : WeightMatrix, or a dict of them
            The weights, or those of several models by name.
        groups : dict, Series, index level or pandas.Grouper
            The episodes, as :class:`~skdual.diagnostics.GroupWeights` takes them.
        query : int or label
            The forecast: an integer is its position, and anything else its label.
        value : {"weight", "abs_weight", "contribution", "abs_contribution"}
            The column to plot. Contributions are measured from the mean outcome.
        max_groups : int
            Of more episodes than this, the largest are shown.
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
        if value not in _VALUES:
            raise ValueError(f"value must be one of {_VALUES}; got {value!r}.")
        chosen = same_forecast(models_of(W, value), query)
        tables = {
            name: GroupWeights(groups, center=True).transform(one).set_index("episode_group")
            for name, one in chosen.items()
        }
        data = pd.concat({name: table[value] for name, table in tables.items()}, axis=1, sort=False)
        sizes = pd.Series(data.abs().max(axis=1).to_numpy())
        kept = sizes.nlargest(require_count("max_groups", max_groups)).index.sort_values()
        one = next(iter(chosen.values()))
        shares = [
            tables[name]["n_episodes"] / own.internals.window_sizes[0]
            for name, own in chosen.items()
        ]
        same_rows = all(shares[0].equals(each) for each in shares)
        if value == "weight" and one.scale in ("response", "probability") and same_rows:
            data["share of rows"] = shares[0].array
        shown = (
            f"Largest {len(kept)} of {len(data)} episodes" if len(kept) < len(data) else "Episodes"
        )
        data = data.iloc[kept]
        return cls(
            data, title=f"{shown} in {forecast_name(one)}", **_details(chosen, data, value)
        ).plot(ax, title=title, units=units)
