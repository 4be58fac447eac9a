"""What all displays share: axes, colours, labels and the choice of a forecast."""

import re
from abc import ABC, abstractmethod
from collections.abc import Iterable, Iterator, Mapping
from itertools import cycle
from numbers import Integral
from typing import Any, Self

import numpy as np
import pandas as pd

from skdual._containers import Axis, WeightMatrix, as_index, label_writer, largest
from skdual._containers.labels import short_label
from skdual._containers.selection import Selector
from skdual._optional import import_extra
from skdual._typing import Array
from skdual.diagnostics._base import require_weights

# Okabe and Ito's colours. The first two also differ in lightness, for grey print.
BLUE, ORANGE = "#0072b2", "#e69f00"
PALE_BLUE = "#8fbfdc"
_COLOURS = (BLUE, ORANGE, "#000000", "#009e73", "#cc79a7", "#56b4e9", "#d55e00")
_DASHES = ("-", "--", "-.", ":")
_MAX_LABEL, _FEW_DATES = 32, 48
Models = WeightMatrix | Mapping[str, WeightMatrix]


class Display(ABC):
    """Holds the numbers of a plot, and draws them.

    Attributes
    ----------
    data : DataFrame
        What is drawn.
    ax_ : matplotlib Axes
    figure_ : matplotlib Figure
    """

    _size = (8.0, 4.2)

    units: str | None = None

    def __init__(self, data: pd.DataFrame, *, title: str = "", **details: Any) -> None:
        if not isinstance(data, pd.DataFrame) or not len(data.columns):
            raise TypeError(
                f"{type(self).__name__}(data) takes the DataFrame that is drawn; got "
                f"{type(data).__name__}. To plot a result, call from_weights or from_table."
            )
        self.data = data
        self.title = title
        self.details = details

    def plot(self, ax: Any = None, *, title: str | None = None, units: str | None = None) -> Self:
        """Draw on ``ax``, or on a new figure.

        Parameters
        ----------
        ax : matplotlib Axes, optional
            Where to draw; by default on a new figure.
        title : str, optional
            A title in place of the display's own.
        units : str, optional
            The target's units, for an axis that is in them.

        Returns
        -------
        self
            The display, with its artists.
        """
        if ax is None:
            pyplot = import_extra("matplotlib.pyplot", "plot")
            ax = pyplot.subplots(figsize=self._size, layout="constrained")[1]
        self.ax_, self.figure_ = ax, ax.figure
        self.title = self.title if title is None else text(title, len(title))
        self.units = units or self.units
        ax.spines[["top", "right"]].set_visible(False)
        ax.set_title(self.title, loc="left")
        self._draw(ax)
        return self

    def _in_units(self, label: str) -> str:
        """Return an axis label with the user's units, or else any scale but the target's own."""
        scale = self.details.get("scale", "response")
        own = None if scale == "response" else f"{scale.replace('_', '-')} scale"
        return f"{label} ({text(self.units or own)})" if self.units or own else label

    @abstractmethod
    def _draw(self, ax: Any) -> None: ...


def line_styles() -> Iterator[dict[str, Any]]:
    """Yield styles that tell lines apart, in colour and in grey."""
    for colour, dashes in zip(cycle(_COLOURS), cycle(_DASHES)):
        yield {"color": colour, "linestyle": dashes}


def text(label: Any, length: int = _MAX_LABEL) -> str:
    """Return a label that is short, and that matplotlib will not read as mathematics."""
    return short_label(label, length).replace("$", r"\$")


def plain_texts(labels: Iterable[Any]) -> list[str]:
    """Return labels as text, with dates as coarse as they all are, also where they came as text."""
    own = [
        pd.Timestamp(label) if isinstance(label, str) and _is_day(label) else label
        for label in labels
    ]
    parts = [part for label in own for part in (label if isinstance(label, tuple) else [label])]
    dates = [part.tz_localize(None) for part in parts if isinstance(part, pd.Timestamp)]
    return list(map(label_writer(pd.DatetimeIndex(dates)), own))


def _is_day(label: str) -> bool:
    return (
        bool(re.fullmatch(r"\d{4}-\d\d-\d\d", label))
        and pd.to_datetime(label, errors="coerce") is not pd.NaT
    )


def texts(labels: Iterable[Any], length: int = _MAX_LABEL) -> list[str]:
    """Return those, made safe and short."""
    return [text(label, length) for label in plain_texts(labels)]


def one_forecast(W: WeightMatrix, query: Any) -> WeightMatrix:
    """Return one query: by position if ``query`` is an integer, else by label."""
    return W[find_query(require_weights(W).internals.queries, query)]


def find_query(queries: Axis, query: Any) -> int:
    """Return the position of one query, given that or its label."""
    n_queries = len(queries.index)
    if isinstance(query, Integral):
        if not -n_queries <= int(query) < n_queries:
            raise IndexError(
                f"query={query} is a position, and there are {n_queries} forecasts. "
                f"For an integer label, select it first, as in W.loc[{query}]."
            )
        return int(query)
    chosen = Selector(queries).loc(query)
    if len(chosen) != 1:
        raise ValueError(
            f"query={query!r} matches {len(chosen)} forecasts. Name one, or pass its position."
        )
    return int(chosen[0])


def trained_span(W: WeightMatrix, codes: Array) -> slice:
    """Return the range of the training rows' ``codes`` that W's models were trained on."""
    used = codes[np.any([W.internals.in_window(fold) for fold in np.unique(W.fold)], axis=0)]
    return slice(used.min(), used.max() + 1)


def forecast_name(W: WeightMatrix) -> str:
    """Return the words for W's one forecast, with its date as coarse as those of history."""
    write = label_writer(W.train_index, W.test_index)
    return f"the {W.internals.noun} for {text(write(W.test_index[0]))}"


def models_of(W: Models, name: str) -> Mapping[str, WeightMatrix]:
    """Return models by name. A single one gets ``name``."""
    if isinstance(W, Mapping) and not W:
        raise ValueError("The dict of models is empty.")
    return W if isinstance(W, Mapping) else {name: require_weights(W)}


def same_forecast(models: Mapping[str, WeightMatrix], query: Any) -> dict[str, WeightMatrix]:
    """Return one forecast of each model, if they can share an axis."""
    chosen = {name: one_forecast(W, query) for name, W in models.items()}
    if len(kinds := {(one.scale, one.test_index[0]) for one in chosen.values()}) != 1:
        raise ValueError(
            f"One axis needs one scale and one forecast; got {kinds}. Select by label."
        )
    return chosen


def require_columns(table: Any, source: str, *columns: str) -> None:
    """Refuse a table that is not from ``source``."""
    if not isinstance(table, pd.DataFrame) or not set(columns) <= set(table) or table.empty:
        raise ValueError(f"Expected the table of {source}, with the columns {list(columns)}.")


def instants(labels: pd.Index) -> Array:
    """Return dates, periods or positions as values for an axis."""
    if isinstance(labels, pd.PeriodIndex):
        labels = labels.to_timestamp()
    return np.asarray(labels.tz_localize(None) if isinstance(labels, pd.DatetimeIndex) else labels)


def format_time_axis(ax: Any, labels: pd.Index, undated: str) -> None:
    """Give the horizontal axis ticks that do not collide."""
    is_dated = isinstance(labels, pd.DatetimeIndex | pd.PeriodIndex)
    if is_dated and 0 < len(labels) <= _FEW_DATES:  # ticks between them would be too fine
        step = -(-len(labels) // 5)
        ax.set_xticks(instants(labels)[::step], texts(labels)[::step])
    elif is_dated:
        dates = import_extra("matplotlib.dates", "plot")
        locator = dates.AutoDateLocator(minticks=3, maxticks=8)
        ax.xaxis.set(major_locator=locator, major_formatter=dates.ConciseDateFormatter(locator))
    else:
        ax.locator_params(axis="x", integer=True, nbins=6)
        ax.ticklabel_format(axis="x", style="plain", useOffset=False)
        ax.set_xlabel(undated if labels.name is None else text(labels.name))


def label_rows(ax: Any, labels: Iterable[Any], length: int = _MAX_LABEL) -> None:
    """Name the rows of a horizontal chart, from the top down."""
    names = texts(labels, length)
    ax.set_yticks(range(len(names)), names)
    ax.set_ylim(len(names) - 0.5, -0.5)
    ax.tick_params(axis="y", length=0)


def legend_below(ax: Any, n_columns: int = 4) -> None:
    """Put the legend under the axis labels, where it covers nothing."""
    transforms = import_extra("matplotlib.transforms", "plot")
    drop = 0.3 + 0.2 * len(ax.get_xlabel().splitlines())  # inches
    place = ax.transAxes + transforms.ScaledTranslation(0, -drop, ax.figure.dpi_scale_trans)
    anchor = {"bbox_to_anchor": (0.5, 0), "bbox_transform": place}
    ax.legend(loc="upper center", ncols=n_columns, frameon=False, **anchor)


def signed_image(ax: Any, values: Array, limit: float, label: str) -> Any:
    """Draw values in colours that diverge about zero, with a colour bar."""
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


def one_query(table: pd.DataFrame, query: Any) -> tuple[pd.DataFrame, str]:
    """Return one query's rows of a long table, and its label as text."""
    firsts = table.drop_duplicates("test_row")
    queries = table_labels(firsts, "test")
    position = find_query(Axis(queries), query)
    rows = table[table["test_row"] == firsts["test_row"].iloc[position]]
    return rows, label_writer(queries)(queries[position])


def table_labels(table: pd.DataFrame, side: str) -> pd.Index:
    """Return the labels of the "test" or "train" rows that a table names."""
    labels = table.filter(regex=f"^{side}_(?!(row|y|value)$)")
    labels = labels.rename(columns=lambda name: name.removeprefix(f"{side}_"))
    return as_index(labels, len(labels), "table")


def decimals_for(limit: float) -> int:
    """Return one number of decimals for all cells, so that they can be added up by eye."""
    return int(np.clip(1 - np.floor(np.log10(0.5 * limit or 1)), 0, 12))
