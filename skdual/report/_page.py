"""The HTML report: a summary, handed to a template."""

from functools import cache
from importlib.resources import files
from pathlib import Path
from typing import Any

from skdual._files import replacing
from skdual._optional import import_extra
from skdual._version import __version__
from skdual.report._charts import charts_of

_STATIC_WIDTH = 640


def write_page(path: Path, title: str, summary: dict[str, Any], metadata: dict[str, Any]) -> None:
    """Write the report of this summary."""
    jinja2, converter = import_extra("jinja2", "plot"), import_extra("vl_convert", "plot")
    environment = jinja2.Environment(autoescape=True, trim_blocks=True, lstrip_blocks=True)
    environment.policies["json.dumps_kwargs"] = {"separators": (",", ":"), "allow_nan": False}
    template, style, script = (
        files(__package__).joinpath(f"page.{kind}").read_text("utf-8")
        for kind in ("html", "css", "js")
    )
    charts = charts_of(summary)
    # What a reader sees with scripts off.
    drawn = {
        name: converter.vegalite_to_svg(chart | {"width": _STATIC_WIDTH}, allowed_base_urls=[])
        for name, chart in charts.items()
        if name != "path"
    }
    page = environment.from_string(template).render(
        title=title,
        s=summary,
        metadata=metadata,
        charts=charts,
        drawn=drawn,
        style=style,
        script=script,
        library=_chart_library(),
        version=__version__,
    )
    with replacing(path) as file:
        file.write(page.encode())


@cache
def _chart_library() -> str:
    return str(import_extra("vl_convert", "plot").javascript_bundle())
