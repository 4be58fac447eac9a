import re
import shutil

import numpy as np
import pytest
from sklearn.linear_model import LogisticRegression, Ridge
from support import classification, regression

from skdual import DualInterpretationResult, WeightMatrix, dual_interpretation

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


def first_section(result, folder):
    result.to_html(folder / "report.html")
    text = (folder / "report.html").read_text(encoding="utf-8")
    return text[text.index("<section") : text.index("</section>")]


@pytest.fixture
def section(tmp_path):
    W = WeightMatrix.from_array([[0.5, -0.25, 0.75, 0.0]], [1, 8, 2, 5], train_index=list("abcd"))
    return first_section(DualInterpretationResult.from_weights(W, groups={"B": ["b"]}), tmp_path)


def test_the_chart_reads_as_the_path_against_its_own_ticks(section):
    ticks = np.array(re.findall(r'<text x="-8" y="([\d.]+)"[^>]*>([^<]+)<', section), dtype=float)
    slope, intercept = np.polyfit(*ticks.T, 1)
    assert slope < 0  # a drawing's coordinates run downwards
    points = re.search(r'points="([^"]+)"', section)[1].split()
    across, down = np.array([point.split(",") for point in points], dtype=float).T
    assert (np.diff(across) > 0).all()
    np.testing.assert_allclose(slope * down + intercept, [4, 2.5, 1.5, 0, 0], atol=0.01)


def test_the_tables_show_each_number_in_its_place(section):
    rows = re.findall(r"<tr>(.*?)</tr>", section, flags=re.DOTALL)
    cells = [re.sub(r"<[^>]*>", "|", row).replace("\n", "").split("|") for row in rows]
    shown = {first: rest for first, *rest in (filter(None, row) for row in cells)}
    assert shown["b"] == ["-25.0%", "8", "-2"]
    assert shown["other"] == ["125.0%", "75.0%", "2"]
    diagnostics = {"Concentration": "50.0%", "Effective rows": "2.57", "Short position": "-0.25"}
    assert {name: shown[name][0] for name in diagnostics} == diagnostics


@pytest.mark.parametrize("output", ["bust", "calm"])
@pytest.mark.parametrize("scale", ["response", "link"])
def test_the_probability_is_that_of_the_named_class(tmp_path, output, scale):
    X, y, X_new, _ = classification()
    model = LogisticRegression().fit(X, y)
    section = first_section(
        dual_interpretation(model, X, y, X_new, output=output, scale=scale), tmp_path
    )
    probability = model.predict_proba(X_new)[0, list(model.classes_).index(output)]
    shown = float(re.search(r"a probability of ([\d.]+)%", section)[1])
    assert shown == pytest.approx(100 * probability, abs=0.06)
    assert abs(probability - 0.5) > 0.05
