"""Run the code in the manual's pages, and write what it prints and draws back into the manual.

Usage: python docs/render.py [PAGE.md ...]

A block of Python that prints is followed by a ``text`` block, which is rewritten. Figures that a
page both saves and shows go to ``docs/figures``, and a report NAME.html is shown as NAME.png.
Every page continues from getting-started.md.
"""

import contextlib
import io
import re
import shutil
import sys
import tempfile
from pathlib import Path

import matplotlib
import pandas as pd

DOCS = Path(__file__).parent.resolve()
BLOCK = re.compile(r"(?s)```python\n(.*?)```\n(\n```text\n.*?```\n)?")


def run(text, names):
    """Return a page's text with fresh output."""

    def with_output(block):
        with contextlib.redirect_stdout(io.StringIO()) as printed:
            exec(block[1], names)
        lines = [line.rstrip() for line in printed.getvalue().strip("\n").splitlines()]
        output = "\n```text\n" + "\n".join(lines) + "\n```\n" if lines else ""
        return f"```python\n{block[1]}```\n{output}"

    return BLOCK.sub(with_output, text)


def photograph(report, name):
    from playwright.sync_api import sync_playwright

    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=shutil.which("chromium"))
        tab = browser.new_page(viewport={"width": 940, "height": 2350})
        tab.goto(report.resolve().as_uri())
        tab.wait_for_selector("body[data-ready]")
        tab.screenshot(path=name)


def render(page):
    names = {"__name__": "page"}
    with tempfile.TemporaryDirectory() as folder, contextlib.chdir(folder):
        run((DOCS / "getting-started.md").read_text("utf-8"), names)
        text = run(page.read_text("utf-8"), names)
        for name in re.findall(r"\(figures/(.*?\.png)\)", text):
            if (report := Path(name).with_suffix(".html")).exists():
                photograph(report, name)
            if Path(name).exists():
                shutil.copy(name, DOCS / "figures")
    page.write_text(text, "utf-8")


if __name__ == "__main__":
    matplotlib.use("agg")
    matplotlib.rcParams |= {"savefig.dpi": 90, "figure.max_open_warning": 0}
    pd.set_option(
        "display.width", 110, "display.max_columns", 20, "display.float_format", "{:.3f}".format
    )
    for page in [Path(name).resolve() for name in sys.argv[1:]] or sorted(DOCS.glob("*.md")):
        try:
            render(page)
        except ModuleNotFoundError as error:
            print(f"{page.name} is left as it was: {error}")
