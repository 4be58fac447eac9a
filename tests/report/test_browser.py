"""The page as a reader meets it, against the tables."""

import shutil

import numpy as np
import pandas as pd
import pytest
from sklearn.compose import TransformedTargetRegressor
from sklearn.ensemble import RandomForestRegressor
from sklearn.linear_model import Lasso, LogisticRegression, Ridge
from sklearn.model_selection import TimeSeriesSplit
from sklearn.neighbors import KNeighborsRegressor
from support import regression

from skdual import DualExplainer, DualInterpretationResult, dual_interpretation
from skdual.diagnostics import CumulativeContributions
from skdual.model_selection import cross_explain

api = pytest.importorskip("playwright.sync_api")
pytest.importorskip("vl_convert")
SCRIPT = "</script><img src=x onerror=throw(1)>50% +&#"
EPISODES = {"Oil": ("1973", "1975")}


@pytest.fixture(scope="module")
def browser():
    names = ("chromium", "chromium-browser", "google-chrome")
    if (chromium := next(filter(None, map(shutil.which, names)), None)) is None:
        pytest.skip("no browser is installed")
    with api.sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=chromium)


@pytest.fixture
def visit(browser, tmp_path):
    problems, requests, path = [], [], tmp_path / "report.html"

    def open_page(result, width=1000, scripts=True, **options):
        result.to_html(path, **options)
        size = {"width": width, "height": 800}
        tab = browser.new_page(viewport=size, java_script_enabled=scripts, offline=True)
        tab.on("console", lambda message: problems.append(message.text))
        tab.on("pageerror", lambda error: problems.append(error))
        tab.on("request", lambda request: requests.append(request.url))
        tab.goto(path.as_uri())
        if scripts:
            tab.wait_for_selector("body[data-ready]")
        return tab

    yield open_page
    for context in browser.contexts:
        context.close()
    assert not problems
    assert set(requests) == {path.as_uri()}


def rows(tab, name):
    cells = "rows => rows.map(row => [...row.cells].map(cell => cell.textContent))"
    found = tab.eval_on_selector_all(f"#{name} tbody tr", cells)
    return {first: rest for first, *rest in found if rest}


def number(text):
    return float(text.replace(",", "").rstrip("%"))


def assert_adds_up(tab, total):
    for name in ("breakdown", "episodes", "features"):
        if table := rows(tab, name):
            *parts, last = (number(cells[-1]) for cells in table.values())
            assert sum(parts) == pytest.approx(last)
            assert last == pytest.approx(total, abs=0.006)
            assert abs(number(table.get("Rounding", ["0"])[-1])) < 0.035


def test_tables_and_chart_show_the_same_pulls(visit, monthly):
    X, y, X_new = monthly
    result = dual_interpretation(Ridge(), X, y + 3, X_new, groups=EPISODES, center=True)
    tab = visit(result, target="inflation", units="% a year")
    tab.select_option("#forecast", "1980-06")
    W, pairs = result.matrix, result.contributions.query("test_row == 5")
    pairs = pairs.set_index(pairs["train_index"].dt.strftime("%Y-%m"))
    assert tab.inner_text("#sentence").startswith("For 1980-06, the forecast of inflation is")
    assert tab.inner_text("#sentence").endswith("% a year.")
    assert_adds_up(tab, W.prediction[5])
    path = {point["up to"]: point for point in tab.evaluate("views.path.data('path')")}
    levels = CumulativeContributions().transform(W[5])["cumulative"]
    np.testing.assert_allclose([path[date]["y"] for date in pairs.index], levels, atol=1e-3)
    for side, best in (
        ("similar", pairs["weight"].nlargest),
        ("opposite", pairs["weight"].nsmallest),
    ):
        table = list(rows(tab, side).items())[:10]
        assert [date for date, _ in table] == list(best(10).index)
        for date, cells in table:
            expected = pairs.loc[date, ["weight", "train_y", "contribution"]] * [100, 1, 1]
            assert (abs(expected - list(map(number, cells))) < [0.051, 0.051, 0.0051]).all()
            assert number(path[date]["step"]) == pytest.approx(number(cells[2]), abs=0.011)
    oil = result.group_weights.query("episode_group == 'Oil'")["contribution"].to_numpy()
    assert number(rows(tab, "episodes")["Oil"][2]) == pytest.approx(oil[5], abs=0.006)
    assert number(rows(tab, "changes")["Oil"][2]) == pytest.approx(oil[5] - oil[4], abs=0.006)
    over_time = [point["y"][0] for point in tab.evaluate("views.episodes.data('points')")]
    np.testing.assert_allclose(over_time, oil, atol=1e-3)
    turnover = number(rows(tab, "diagnostics")["Turnover"][0])
    assert turnover == pytest.approx(result.diagnostics["turnover"][5], abs=0.006)

    # The drawn line has the path's shape, and hovering gives its values.
    line = tab.get_attribute("#path-chart .mark-line path", "d")[1:].split("L")
    heights = [float(point.split(",")[1]) for point in line]
    assert np.corrcoef(heights[1:], levels)[0, 1] < -0.9999
    assert tab.locator("#overview-chart .role-axis-label text").first.text_content() == "1980-01"
    assert "Oil" in tab.text_content("#path-chart")
    tab.hover("#path-chart")
    date = tab.inner_text("#vg-tooltip-element td.value")
    assert path[date]["level"] in tab.inner_text("#vg-tooltip-element")


def test_each_forecast_has_an_address_and_text_stays_text(visit, monthly):
    X, y, X_new = monthly
    X_new = X_new[:3].set_axis(["same", SCRIPT, "same"])
    X, X_new = (each.add_prefix(SCRIPT) for each in (X, X_new))
    result = dual_interpretation(Ridge(), X, y, X_new, groups={SCRIPT: ("1973", "1975")})
    tab = visit(result, title=SCRIPT, target=SCRIPT, units=SCRIPT)
    tab.focus("#forecast")
    for row, label in ((1, SCRIPT), (2, "same (2)")):
        tab.keyboard.press("ArrowDown")
        tab.reload()
        tab.wait_for_selector("body[data-ready]")
        assert tab.inner_text("#sentence").startswith(f"For {label},")
        assert_adds_up(tab, result.matrix.prediction[row])
        tab.focus("#forecast")
    assert tab.inner_text("h1") == SCRIPT
    assert not tab.locator("img").count()


def test_without_scripts_the_overview_shows_and_the_picker_does_not(visit, monthly):
    X, y, X_new = monthly
    result = dual_interpretation(Ridge(), X, y, X_new, groups={SCRIPT: ("1973", "1975")})
    tab = visit(result, scripts=False, actual=np.arange(len(X_new)))
    assert tab.locator("noscript svg:visible").count() == 2
    assert not tab.locator("#forecast").is_visible()
    assert not tab.locator("img").count()
    cells = tab.locator("#all td").all_text_contents()
    np.testing.assert_allclose(list(map(number, cells[::2])), result.matrix.prediction, atol=0.051)
    assert list(map(number, cells[1::2])) == list(range(len(X_new)))


def test_a_backtest_keeps_to_each_forecasts_window(visit):
    X, y, *_ = regression(480)
    X = pd.DataFrame(X, pd.date_range("1980", periods=480, freq="MS"))
    W = cross_explain(Ridge(), X, y, cv=TimeSeriesSplit(35, test_size=12))
    tab = visit(DualInterpretationResult.from_weights(W))
    assert tab.locator("#forecast option").count() == 420
    tab.select_option("#forecast", "1990-01")
    assert "120 rows, from 1980-01 to 1989-12" in tab.inner_text("#context")
    assert tab.evaluate("views.path.data('path')")[-1]["up to"] == "1989-12"
    assert list(rows(tab, "episodes"))[2].endswith("as far as 1989-12")
    assert number(rows(tab, "breakdown")["Historical average"][0]) == pytest.approx(
        y[:120].mean(), abs=0.006
    )
    assert number(rows(tab, "changes")["Forecast"][2]) == pytest.approx(
        np.diff(W.prediction)[59], abs=0.006
    )
    assert not tab.locator("#features").is_visible()


def test_undated_rows_get_comparables_and_no_timeline(visit):
    X, y, X_new, _ = regression()
    tab = visit(dual_interpretation(KNeighborsRegressor(3), X, y, X_new))
    tab.select_option("#forecast", "row 1")
    nearest = np.argsort(np.linalg.norm(X - X_new[1], axis=1))[:3]
    assert set(rows(tab, "similar")) - {"Together", "Rounding"} == {f"row {k}" for k in nearest}
    text = tab.inner_text("body")
    assert "Comparables" in text
    assert not any(word in text for word in ("through history", "Turnover", "Opposite", "previous"))


def test_the_heading_is_in_the_readers_terms(visit):
    X, y, X_new, _ = regression()
    y = (y - y.mean()) / y.std()
    model = TransformedTargetRegressor(Ridge(), func=np.log, inverse_func=np.exp)
    prices = pd.Series(4e5 * np.exp(y / 5), name="price")
    tab = visit(dual_interpretation(model.fit(X, prices), X, prices, X_new), units="dollars")
    assert f"of price is {model.predict(X_new)[0]:,.0f} dollars" in tab.inner_text("#sentence")

    result = dual_interpretation(Ridge(), X, 100 + y / 100, X_new)
    shown = list(map(number, visit(result).locator("#all td").all_text_contents()))
    np.testing.assert_allclose(shown, result.matrix.prediction, atol=1e-4)

    labels = np.array(["low", "middle", "high"])[np.digitize(y, [-0.5, 0.5])]
    model = LogisticRegression().fit(X, labels)
    tab = visit(dual_interpretation(model, X, labels, X_new, output="middle"))
    probability = model.predict_proba(X_new)[0, 2]
    assert f"“middle” is {probability:.1%}" in tab.inner_text("#sentence")
    for name, cells in list(rows(tab, "similar").items())[:10]:
        assert cells[1] == labels[int(name.removeprefix("row "))]


@pytest.mark.parametrize("groups", [EPISODES, EPISODES | {"Long": ("1974", "1978")}])
def test_a_lassos_episodes_add_up(visit, monthly, groups):
    result = dual_interpretation(Lasso(0.3), *monthly, groups=groups)
    tab = visit(result)
    assert_adds_up(tab, result.matrix.prediction[-1])
    own = rows(tab, "episodes")["Set by the model, apart from any row"][2]
    assert number(own) == pytest.approx(result.matrix.offset[-1], abs=0.006)


def test_a_panel_is_searched_and_compared_with_the_same_firm(visit):
    X, y, *_ = regression(120)
    firms = ["Acme", "Birch", "Cedar", "Delta"]
    X = pd.DataFrame(
        X, pd.MultiIndex.from_product([range(1990, 2020), firms], names=["year", "firm"])
    )
    tab = visit(dual_interpretation(Ridge(), X[:100], y[:100], X[100:]))
    tab.fill("#search", "birch 2017")
    tab.press("#search", "Enter")
    assert tab.inner_text("#sentence").startswith("For 2017, Birch,")
    assert tab.locator("#changes thead th").all_inner_texts()[1] == "2016, Birch"


def test_it_fits_a_phone_and_a_sheet(visit, monthly):
    tab = visit(dual_interpretation(Ridge(), *monthly, groups=EPISODES), width=390)
    cut = "all => all.filter(box => box.scrollWidth > box.clientWidth + 1).length"
    assert not tab.eval_on_selector_all("html, .scroll, .chart", cut)
    heights = "all => all.map(label => label.getBoundingClientRect().height)"
    assert min(tab.eval_on_selector_all(".role-axis-label text", heights)) >= 11
    tab.emulate_media(media="print")
    assert not tab.locator("#picker").is_visible()
    breaks = "all => all.map(heading => getComputedStyle(heading).breakAfter)"
    assert set(tab.eval_on_selector_all("h2, h3", breaks)) == {"avoid"}


def test_a_row_without_a_prediction_gets_no_breakdown(visit):
    X, y, *_ = regression()
    with pytest.warns(UserWarning, match="never out of bag"):
        W = DualExplainer(RandomForestRegressor(3, random_state=0)).fit(X, y).explain_oob()
    tab = visit(DualInterpretationResult.from_weights(W))
    assert tab.locator("#breakdown").is_visible()
    tab.select_option("#forecast", f"row {np.isnan(W.prediction).argmax()}")
    assert "there is no prediction" in tab.inner_text("#sentence")
    assert not tab.locator("#breakdown").is_visible()
