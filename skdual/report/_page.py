"""The HTML report: a summary of each forecast, handed to a template."""

from dataclasses import replace
from importlib.resources import files
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from scipy.special import expit

from skdual._containers import Timeline, WeightMatrix, label_text, largest
from skdual._files import replacing
from skdual._optional import import_extra
from skdual._tolerances import SAME_NUMBER
from skdual._typing import Array
from skdual._version import __version__
from skdual.diagnostics._base import Diagnostic, tabulate
from skdual.diagnostics._history import dated_path, outline

#: The tables that are small whatever the number of training rows.
SUMMARIES = ("forecast_diagnostics", "top_observations", "group_observation_weights")
_MAX_FORECASTS = 60
_MAX_ROWS = 20
_MAX_LABEL = 80
_PATH_BINS = 200
_WIDTH, _HEIGHT = 700, 220


def write_page(
    path: Path,
    title: str,
    W: WeightMatrix,
    transformers: dict[str, Diagnostic],
    metadata: dict[str, Any],
) -> None:
    """Write the report of these weights."""
    jinja2 = import_extra("jinja2", "plot")
    if not len(W):
        raise ValueError("There are no forecasts to report on. Check how they were selected.")
    environment = jinja2.Environment(autoescape=True, trim_blocks=True, lstrip_blocks=True)
    environment.filters |= {"number": _number, "percent": _percent, "label": _label}
    template = environment.from_string(files(__package__).joinpath("page.html").read_text("utf-8"))
    places = np.linspace(0, len(W) - 1, min(len(W), _MAX_FORECASTS)).round().astype(int)
    queries = W.internals.queries.timeline
    shown = queries.order[places] if queries.has_order else places
    page = template.render(
        title=title,
        metadata=metadata,
        history=W.internals.history.timeline.span(),
        spread=float(np.nanstd(W.prediction)),
        no_order=None if queries.has_order or len(W) == 1 else queries.problem,
        has_offset=largest(W.offset) > SAME_NUMBER * largest(W.prediction),
        forecasts=_forecasts(W, shown, transformers),
        width=_WIDTH,
        height=_HEIGHT,
        version=__version__,
    )
    with replacing(path) as file:
        file.write(page.encode())


def _forecasts(
    W: WeightMatrix, shown: Array, transformers: dict[str, Diagnostic]
) -> list[dict[str, Any]]:
    # Turnover needs each forecast's predecessor, whether or not that is shown.
    queries = W.internals.queries.timeline
    unknown = np.arange(len(W)), np.zeros(len(W), dtype=bool)
    order, follows = queries.sequences() if queries.has_order else unknown
    places = np.argsort(order)[shown]
    needed = np.union1d(places, places[follows[shown]] - 1)
    part = W[order[needed]].with_index(test=range(len(needed)))
    part = replace(part, internals=replace(part.internals, verbose=False))
    names = [name for name in SUMMARIES if name in transformers]
    tables = tabulate(part, [transformers[name].reducer(part) for name in names])
    timeline, forecasts = W.internals.history.timeline, []
    for query, row in zip(shown, np.searchsorted(needed, places), strict=True):
        diagnostics, top, *groups = (table[table["test_row"] == row] for table in tables)
        prediction = part.prediction[row]
        top = top.head(_MAX_ROWS)
        forecasts.append(
            {
                "label": W.test_index[query],
                "prediction": prediction,
                "probability": expit(prediction) if W.internals.has_probability else None,
                "offset": part.offset[row],
                "error": part.error[row],
                "chart": _chart(dated_path(part[row], timeline), timeline),
                "diagnostics": diagnostics.to_dict("records")[0]
                | ({} if follows[query] else {"turnover": np.nan}),
                "top": _with_bars(top.assign(name=list(W.train_index[top["train_row"]]))),
                "groups": _with_bars(_heaviest(groups[0])) if groups else [],
                "n_groups": len(groups[0]) if groups else 0,
            }
        )
    return forecasts


def _heaviest(groups: pd.DataFrame) -> pd.DataFrame:
    kept = groups["weight"].abs().nlargest(_MAX_ROWS).index.sort_values()
    return groups.loc[kept].rename(columns={"episode_group": "name"})


def _with_bars(table: pd.DataFrame) -> list[dict[str, Any]]:
    scale = largest(table["weight"].to_numpy()) or 1
    return list(table.assign(bar=50 * table["weight"] / scale).to_dict("records"))


def _chart(path: Array, timeline: Timeline) -> dict[str, Any]:
    """Return a path's line and ticks, in the coordinates of the page's drawing."""
    low, high = path.min(), path.max()
    margin = 0.08 * ((high - low) or abs(high) or 1)
    low, high = low - margin, high + margin

    def height(value: Any) -> Any:
        return np.round(_HEIGHT * (high - value) / (high - low), 1)

    kept = outline(path, _PATH_BINS)
    across = np.round(_WIDTH * kept / (len(path) - 1), 1)
    rough = (high - low) / 5
    unit = 10 ** np.floor(np.log10(rough))
    step = unit * next(size for size in (1, 2, 5, 10) if size * unit >= rough)
    levels = step * np.arange(np.ceil(low / step), np.floor(high / step) + 1)
    labels = timeline.labels
    dates = np.unique(np.linspace(0, len(labels) - 1, 5).round().astype(int))
    return {
        "points": " ".join(f"{x:g},{y:g}" for x, y in zip(across, height(path[kept]), strict=True)),
        "start": path[0],
        "end": path[-1],
        "start_y": height(path[0]),
        "end_y": height(path[-1]),
        "levels": [(height(level), f"{level + 0:.10g}") for level in levels],
        "dates": [(round(_WIDTH * (k + 1) / len(labels), 1), labels[k]) for k in dates],
    }


def _label(label: Any) -> str:
    text = label_text(label)
    return text if len(text) <= _MAX_LABEL else text[: _MAX_LABEL - 1] + "\N{HORIZONTAL ELLIPSIS}"


def _number(value: float) -> str:
    if np.isnan(value):
        return "n/a"
    return f"{value:,.0f}" if 1e3 <= abs(value) < 1e12 else f"{value + 0:.3g}"


def _percent(value: float) -> str:
    if np.isnan(value):
        return "n/a"
    return f"{100 * value + 0:.2g}%" if abs(value) < 0.01 else f"{value:.1%}"
