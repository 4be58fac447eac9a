"""The report's charts, in Vega-Lite. Users' text reaches them only as data."""

from typing import Any

import pandas as pd

_BLUE, _ORANGE = "#0072b2", "#d55e00"
_COLOURS = [_BLUE, "#e69f00", "#009e73", "#cc79a7", "#56b4e9", _ORANGE, "#000000", "#7b5ea7"]
_CONFIG = {
    "font": "system-ui, sans-serif",
    "view": {"stroke": None},
    "axis": {"labelFontSize": 12, "titleFontSize": 12, "gridColor": "#ececec", "title": None},
    "legend": {"orient": "bottom", "title": None, "labelFontSize": 12, "labelLimit": 140},
    "mark": {"aria": False},
}
Spec = dict[str, Any]


def charts_of(summary: dict[str, Any]) -> dict[str, Spec]:
    """Return the charts that these data call for. The page fills in that of the path."""
    charts = {"overview": _overview(summary)}
    if summary["episodes"] and len({forecast["x"] for forecast in summary["forecasts"]}) > 1:
        charts["episodes"] = _episodes(summary)
    if summary["history_axis"]:
        charts["path"] = _path(summary["history_axis"])
    frame = {"width": "container", "height": 260, "config": _CONFIG}
    ticks = {str(x): text for x, text in zip(*summary["query_times"], strict=True)}
    for name in charts.keys() - {"path"}:
        charts[name]["params"] = [{"name": "ticks", "value": ticks}]
    return {name: frame | chart for name, chart in charts.items()}


def _across(kind: str | None) -> Spec:
    axis = {"grid": False, "tickCount": {"expr": "max(3, width / 110)"}, "labelOverlap": True}
    if kind == "dates":
        return {"field": "x", "type": "temporal", "scale": {"type": "utc"}, "axis": axis}
    axis |= {"format": "d", "tickMinStep": 1, "labels": kind == "numbers", "ticks": False}
    scale = {"zero": False, "nice": False}
    return {"field": "x", "type": "quantitative", "scale": scale, "axis": axis}


def _across_forecasts(summary: dict[str, Any]) -> Spec:
    """With few dates, the ticks are those dates, written as elsewhere on the page."""
    x = _across(summary["query_axis"])
    if summary["query_times"] and summary["query_axis"] == "dates":
        x["axis"] |= {"values": summary["query_times"][0], "labelSeparation": 14}
        x["axis"]["labelExpr"] = "ticks[toString(toNumber(datum.value))]"
    return x


def _up(*, from_zero: bool = False) -> Spec:
    return {"field": "y", "type": "quantitative", "scale": {"zero": from_zero}}


def _colour(field: str, colours: list[str]) -> Spec:
    legend = {"columns": {"expr": "max(2, floor(width / 160))"}}
    return {"field": field, "sort": None, "scale": {"range": colours}, "legend": legend}


def _overview(summary: dict[str, Any]) -> Spec:
    """Forecasts over time, or undated ones from the lowest to the highest."""
    forecasts, kind = summary["forecasts"], summary["query_axis"]
    ranks = pd.Series([each["value"] for each in forecasts], dtype=float).rank(method="first")
    points = [
        {
            "x": each["x"] if kind else rank,
            "y": y,
            "series": name,
            "label": each["label"],
            "text": text,
        }
        for name in (summary["noun"], "actual")
        for each, rank in zip(forecasts, ranks.fillna(0), strict=True)
        for text, y in [each["actual"] if name == "actual" else (each["text"], each["value"])]
        if y is not None
    ]
    tooltip = [
        {"field": "label", "title": "for"},
        {"field": "series", "title": "what"},
        {"field": "text", "title": "value"},
    ]
    size = 50 if len(forecasts) < 100 else 16
    dots = {
        "mark": {"type": "circle", "size": size, "cursor": "pointer"},
        "encoding": {"tooltip": tooltip},
    }
    lines = [{"mark": {"type": "line", "strokeWidth": 1.5}}] * bool(
        kind and not summary["is_panel"]
    )
    return {
        "datasets": {"points": points},
        "data": {"name": "points"},
        "encoding": {
            "x": _across_forecasts(summary),
            "y": _up(),
            "color": _colour("series", [_BLUE, "#999999"]),
        },
        "layer": [*lines, dots],
    }


def _episodes(summary: dict[str, Any]) -> Spec:
    """Each episode's pull over time. A panel's is the mean over its entities."""
    forecasts, names = summary["forecasts"], summary["episodes"]
    pulls = pd.DataFrame([each["pulls"] for each in forecasts], dtype=float)
    means = pulls.groupby([each["x"] for each in forecasts]).mean().round(summary["decimals"] + 2)
    colours = [*_COLOURS, "#999999"][: len(names)]
    if names[-1] == "All other rows":
        colours[-1] = "#999999"
    # One row for each time keeps the page small; the chart unfolds it.
    wide = [
        {"x": x, "y": row}
        for x, row in zip(means.index.tolist(), means.to_numpy().tolist(), strict=True)
    ]
    return {
        "datasets": {
            "points": wide,
            "names": [{"k": k + 1, "episode": name} for k, name in enumerate(names)],
        },
        "data": {"name": "points"},
        "transform": [
            {"flatten": ["y"]},
            {"window": [{"op": "row_number", "as": "k"}], "groupby": ["x"]},
            {"lookup": "k", "from": {"data": {"name": "names"}, "key": "k", "fields": ["episode"]}},
        ],
        "mark": {"type": "line", "strokeWidth": 1.5, "point": len(wide) <= 40},
        "encoding": {
            "x": _across_forecasts(summary),
            "y": _up(from_zero=True),
            "color": _colour("episode", colours),
            "tooltip": [{"field": "episode"}, {"field": "y", "title": "pull"}],
        },
    }


def _path(kind: str) -> Spec:
    x, y = _across(kind), _up()
    hover = {"type": "point", "on": "pointerover", "clear": "pointerout", "fields": ["k"]}
    tooltip = [{"field": name} for name in ("up to", "level", "step")]
    names = {
        "type": "text",
        "angle": 270,
        "align": "right",
        "baseline": "top",
        "dy": 2,
        "limit": 150,
    }
    sides = {"domain": ["similar", "opposite"], "range": [_BLUE, _ORANGE]}
    return {
        "layer": [
            {
                "data": {"name": "bands"},
                "mark": {"type": "rect", "color": "#e8ecf0", "stroke": "white"},
                "encoding": {"x": x, "x2": {"field": "end"}},
            },
            {
                "data": {"name": "bands"},
                "mark": names | {"color": "#555555", "fontSize": 12},
                "encoding": {"x": x, "y": {"value": 4}, "text": {"field": "name"}},
            },
            {
                "data": {"name": "start"},
                "mark": {"type": "rule", "strokeDash": [4, 4], "color": "#777777"},
                "encoding": {"y": y},
            },
            {
                "data": {"name": "path"},
                "mark": {"type": "line", "color": "#22303a", "strokeWidth": 1.5},
                "encoding": {"x": x, "y": y, "order": {"field": "k"}},
            },
            {
                "data": {"name": "tops"},
                "mark": {"type": "point", "filled": True, "size": 60, "opacity": 1},
                "encoding": {
                    "x": x,
                    "y": y,
                    "color": {"field": "side", "scale": sides},
                    "shape": {"field": "side", "scale": sides | {"range": ["circle", "diamond"]}},
                },
            },
            {
                "data": {"name": "path"},
                "params": [{"name": "hover", "select": hover}],
                "mark": {"type": "rect", "color": "#999999", "stroke": "#999999"},
                "encoding": {
                    "x": x,
                    "x2": {"field": "since"},
                    "tooltip": tooltip,
                    "opacity": {
                        "condition": {"param": "hover", "empty": False, "value": 0.5},
                        "value": 0,
                    },
                },
            },
        ]
    }
