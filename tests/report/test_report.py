import re
import shutil

import pytest
from sklearn.linear_model import Ridge
from support import regression

from skdual import dual_interpretation

pytest.importorskip("jinja2")
SCRIPT = "</select><script>throw 1</script>"


@pytest.fixture
def page(monthly, tmp_path):
    X, y, X_new = monthly
    X_new = X_new.set_axis([SCRIPT, *X_new.index[1:]])
    result = dual_interpretation(Ridge(), X, y, X_new, groups={SCRIPT: ("1973", "1975")})
    result.to_html(tmp_path / "report.html", title=SCRIPT)
    return tmp_path / "report.html", result


def test_the_page_is_self_contained_and_escaped(page):
    text = page[0].read_text(encoding="utf-8")
    assert SCRIPT not in text
    assert text.count("<script>") == 1
    assert not re.search(r"https?:|src=|url\(", text)


def test_the_page_stays_small(tmp_path):
    X, y, *_ = regression(30_000)
    dual_interpretation(Ridge(), X, y, X[:500], top_n=100, groups=X[:, 0].round(2)).to_html(
        tmp_path / "big.html"
    )
    assert (tmp_path / "big.html").stat().st_size < 1_500_000
    assert "60 evenly spaced" in (tmp_path / "big.html").read_text(encoding="utf-8")


def test_a_reader_switches_forecast_in_a_browser(page):
    api = pytest.importorskip("playwright.sync_api")
    chromium = next(
        filter(None, map(shutil.which, ("chromium", "chromium-browser", "google-chrome"))), None
    )
    if chromium is None:
        pytest.skip("no browser is installed")
    path, result = page
    problems, requests = [], []
    with api.sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=chromium)
        tab = browser.new_page()
        tab.on("console", lambda message: problems.append(message.text))
        tab.on("pageerror", lambda error: problems.append(error))
        tab.on("request", lambda request: requests.append(request.url))
        tab.goto(path.as_uri())
        first = tab.locator("section:visible h2").inner_text()
        tab.select_option("#forecast", label="1980-06-01")
        shown = tab.locator("section:visible").inner_text()
        browser.close()
    assert first.startswith(SCRIPT)
    assert shown.startswith(f"1980-06-01: {result.matrix.prediction[5]:.3g}")
    assert f"{result.diagnostics['turnover'][5]:.3g}" in shown
    assert not problems
    assert requests == [path.as_uri()]
