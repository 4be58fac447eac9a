"""No table or plot depends on how times are spelled, or on the order of dated rows."""

import datetime
import re

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from sklearn.linear_model import Ridge
from sklearn.model_selection import TimeSeriesSplit
from support import explain

from skdual import (
    DualExplainer,
    DualInterpretationResult,
    LinearShapExplainer,
    WeightMatrix,
    dual_interpretation,
    plot,
)
from skdual import attribution as at
from skdual import diagnostics as d
from skdual.model_selection import PanelTimeSeriesSplit, cross_explain, make_dual_scorer
from skdual.report._summary import summarise


def text(format):
    return lambda dates: dates.strftime(format)


def fred(dates):
    return pd.Index([f"{day.month}/{day.day}/{day.year}" for day in dates])


def quarters(pattern):
    return lambda dates: pd.Index([pattern.format(y=day.year, q=day.quarter) for day in dates])


ANY = {
    "zoned": lambda dates: dates.tz_localize("America/New_York"),
    "objects": lambda dates: pd.Index(dates.date),
    "timestamps": lambda dates: dates.astype(object),
    "categories": lambda dates: pd.CategoricalIndex(dates),
    "iso": text("%Y-%m-%d"),
    "padded": text(" %Y-%m-%d "),
    "slashes": text("%Y/%m/%d"),
    "offsets": lambda dates: dates.tz_localize("Europe/Paris").astype(str),
    "words": text("%b %d, %Y"),
    "stata": lambda dates: dates.strftime("%d%b%Y").str.lower(),
    "text_categories": lambda dates: pd.CategoricalIndex(dates.strftime("%d %B %Y")),
    "digits": text("%Y%m%d"),
    "integers": lambda dates: dates.strftime("%Y%m%d").astype(int),
}
MONTHS = {
    "periods": lambda dates: dates.to_period("M"),
    "iso_month": text("%Y-%m"),
    "eurostat": text("%YM%m"),
    "month_name": text("%b-%Y"),
    "month_year": text("%m/%Y"),
    "six_digits": lambda dates: dates.strftime("%Y%m").astype(int),
}
SPELLINGS = {
    "B": ANY | {"american": text("%m/%d/%Y"), "european": text("%d.%m.%Y"), "unpadded": fred},
    "MS": ANY | MONTHS,
    "QS": {
        "periods": lambda dates: dates.to_period("Q"),
        **{form: quarters(form) for form in ("{y}Q{q}", "{y}-Q{q}", "{y}q{q}", "Q{q} {y}")},
    },
}
CASES = [(freq, name) for freq, forms in SPELLINGS.items() for name in forms]
#: These do not settle their dates, so a message is a right answer too.
DOUBTFUL = {"fred": fred, "european": text("%d/%m/%Y"), "excel": text("%b-%y")}
N_TRAIN, N_TEST = 48, 30


def labelled(freq, spell, n_firms, seed=None):
    """Return weights with ties, under these labels, and each row's and query's number."""
    dates = pd.date_range("2007-10-01", periods=N_TRAIN + N_TEST, freq=freq)
    index = spell(dates)
    if n_firms > 1:
        index = pd.MultiIndex.from_product([index, list("ab")], names=[None, "firm"])
    rng, split = np.random.default_rng(0), n_firms * N_TRAIN
    weights = rng.integers(-3, 9, (len(index) - split, split)) / 100
    target = rng.normal(size=split)
    queries, rows = (np.arange(size) for size in weights.shape)
    if seed is not None:
        queries, rows = map(np.random.default_rng(seed).permutation, (queries, rows))
    W = WeightMatrix.from_array(
        weights[np.ix_(queries, rows)],
        target[rows],
        test_index=index[split:][queries],
        train_index=index[:split][rows],
    )
    episodes = {"early": (str(dates[6].date()), str(dates[20].date())), "late": [dates[40]]}
    return W, episodes, queries, rows


def numbers(table, queries, rows):
    """Return a table's numbers, with the rows named and sorted as they were before shuffling."""
    for column, original in (("test_row", queries), ("train_row", rows)):
        if column in table:
            table = table.assign(**{column: np.r_[original, -1][table[column]]})
    keys = [c for c in ("test_row", "train_row", "component") if c in table]
    table = table.sort_values(keys, kind="stable")
    labels = [c for c in table if re.match("(test|train)_(?!row|y)|episode_group", c)]
    return table.drop(columns=labels).select_dtypes("number").to_numpy(dtype=float)


TABLES = [
    lambda episodes: d.ForecastDiagnostics(),
    lambda episodes: d.TopObservations(7),
    lambda episodes: d.CumulativeContributions(),
    lambda episodes: d.GroupWeights(episodes),
    lambda episodes: d.GroupWeights(pd.Grouper(freq="QS")),
    lambda episodes: d.ForecastRevision(episodes),
    lambda episodes: d.ForecastRevision(),
    lambda episodes: d.HistoricalImportance(),
]


def assert_same_table(make, clean, messy):
    expected, found = (
        numbers(make(episodes).transform(W), queries, rows)
        for W, episodes, queries, rows in (clean, messy)
    )
    np.testing.assert_allclose(found, expected, atol=1e-12)


@pytest.mark.parametrize(("freq", "name"), CASES)
def test_every_spelling_gives_the_same_tables(freq, name):
    clean, messy = labelled(freq, pd.Index, 1), labelled(freq, SPELLINGS[freq][name], 1, seed=0)
    for make in TABLES:
        assert_same_table(make, clean, messy)


@given(st.sampled_from(CASES), st.sampled_from([1, 2]), st.integers(0, 10**6))
def test_tables_depend_on_neither_spelling_nor_order(case, n_firms, seed):
    freq, name = case
    clean = labelled(freq, pd.Index, n_firms)
    messy = labelled(freq, SPELLINGS[freq][name], n_firms, seed)
    for make in TABLES:
        assert_same_table(make, clean, messy)


@pytest.mark.parametrize("name", DOUBTFUL)
@given(st.sampled_from([1, 2]), st.none() | st.integers(0, 10**6))
def test_doubtful_spellings_give_the_same_table_or_the_cure(name, n_firms, seed):
    clean, messy = labelled("MS", pd.Index, n_firms), labelled("MS", DOUBTFUL[name], n_firms, seed)
    refused = 0
    for make in TABLES:
        if isinstance(make({}), d.TopObservations) and name == "excel":
            continue  # its ties may go either way
        try:
            assert_same_table(make, clean, messy)
        except ValueError as error:
            assert "pd.to_datetime(X.index, format=" in str(error)
            refused += 1
    assert refused >= 3


@given(st.sampled_from(CASES), st.sampled_from([1, 2]), st.integers(0, 10**6))
def test_plots_depend_on_neither_spelling_nor_order(case, n_firms, seed):
    pyplot = pytest.importorskip("matplotlib.pyplot")
    freq, name = case

    def drawn(W, episodes, queries, rows):
        query = int(np.argmax(queries == 3))
        lines = [
            plot.WeightsDisplay.from_weights(W, query, moving_average=3, groups=episodes),
            plot.CumulativeContributionsDisplay.from_weights(W, query, groups=episodes),
            plot.DiagnosticsDisplay.from_weights(W),
        ]
        bars = [
            plot.TopObservationsDisplay.from_weights(W, query),
            plot.GroupWeightsDisplay.from_weights(W, episodes, query),
        ]
        values = [line.get_xydata() for each in lines for line in each.ax_.lines]
        values += [
            p.vertices for each in lines for c in each.ax_.collections for p in c.get_paths()
        ]
        values += [[bar.get_width() for bar in each.bars_] for each in bars]
        values.append(plot.WeightsHeatmapDisplay.from_weights(W, max_bins=9).image_.get_array())
        pyplot.close("all")
        return np.concatenate([np.ravel(each) for each in values])

    expected = drawn(*labelled(freq, pd.Index, n_firms))
    found = drawn(*labelled(freq, SPELLINGS[freq][name], n_firms, seed))
    np.testing.assert_allclose(found, expected, rtol=0, atol=1e-9)


@given(st.sampled_from(CASES), st.integers(0, 10**6))
def test_statistics_and_splits_depend_on_neither_spelling_nor_order(case, seed):
    pytest.importorskip("arch")
    freq, name = case
    dates, rng = pd.date_range("2007-10-01", periods=40, freq=freq), np.random.default_rng(0)
    X, y = rng.normal(size=(160, 2)), rng.normal(size=160)
    a = LinearShapExplainer(Ridge()).fit(X, y)

    def results(times, rows):
        by = times.repeat(4)[rows]
        plain = a.explain(X[rows])
        dated = plain.with_index(pd.MultiIndex.from_arrays([np.tile(list("abcd"), 40)[rows], by]))
        splits = [
            np.sort(rows[side])
            for cv in (PanelTimeSeriesSplit(2).split(X, groups=by),)
            for pair in cv
            for side in pair
        ]
        return [
            *(
                at.information_coefficient(s, y[rows], by=b).t_hac
                for s, b in ((plain, by), (dated, None))
            ),
            *at.BootstrapImportance(20, by=by, random_state=0).transform(plain)["ci_low"],
            *at.BootstrapImportance(20, "rows", 3, random_state=0).transform(dated)["ci_low"],
            *at.GlobalImportance(by).transform(plain)["mean_abs_shap"],
            *np.concatenate(splits),
        ]

    shuffled = np.random.default_rng(seed).permutation(160)
    np.testing.assert_allclose(
        results(SPELLINGS[freq][name](dates), shuffled), results(dates, np.arange(160))
    )


def test_the_report_goes_in_time_order():
    shown = []
    for seed in (None, 1):
        W, *_ = labelled("B", text("%m/%d/%Y"), 2, seed)
        summary = summarise(W, None, None, DualInterpretationResult.from_weights(W).metadata)
        shown.append(
            [
                (each["label"], each["previous"], [summary["rows"][k] for k, *_ in each["similar"]])
                for each in summary["forecasts"]
            ]
        )
    assert [each[:2] for each in shown[0][:3]] == [
        ("12/06/2007, a", -1),
        ("12/06/2007, b", -1),
        ("12/07/2007, a", 0),
    ]
    assert shown[0] == shown[1]


def n_rows(index, selection):
    W = WeightMatrix.from_array(np.ones((1, len(index))), np.ones(len(index)), train_index=index)
    return d.GroupWeights({"episode": selection}).transform(W)["n_episodes"][0]


MONTHLY = pd.date_range("1990-01-01", "2019-12-01", freq="MS")
DAILY = pd.bdate_range("2005", "2012")
SIX_DIGITS = MONTHLY.strftime("%Y%m").astype(int)
YEARS = pd.MultiIndex.from_product([["b", "a"], np.arange(1935.0, 1955)], names=["firm", "year"])


@pytest.mark.parametrize(
    ("index", "selection", "expected"),
    [
        (MONTHLY, ("12/1/2007", "6/1/2009"), 19),
        (MONTHLY, ("01/12/2007", "01/06/2009"), 19),
        (DAILY.strftime("%m/%d/%Y")[::-1], ("09/15/2008", "12/31/2008"), 78),
        (DAILY.strftime("%d/%m/%Y"), ("01/09/2008", "05/09/2008"), 5),
        (DAILY, ("09/15/2008", "10/01/2008"), 13),
        (MONTHLY, (200801, 200906), 18),
        (MONTHLY, ("200801", "200906"), 18),
        (MONTHLY, ("2008M01", "Jun-2009"), 18),
        (MONTHLY, ("2011Q3", "2012Q2"), 12),
        (MONTHLY, ["2001", ("2008", "2009"), slice("2019-07", None)], 42),
        (SIX_DIGITS, (2008, None), 144),
        (SIX_DIGITS, (200800, 200899), 12),
        (SIX_DIGITS.astype(str), [2008], 12),
        (YEARS, ("1940", 1945), 12),
        (pd.Index(["2020-W52", "2020-W53", "2021-W01"]), ("2021-01-04", None), 1),
        (
            pd.MultiIndex.from_arrays([MONTHLY.year, MONTHLY.month], names=["Year", "Month"]),
            "2008Q4",
            3,
        ),
        (fred(MONTHLY), fred(MONTHLY[:7]), 7),
        (MONTHLY, ("2018", pd.NaT), 24),
        (YEARS, (1950, np.inf), 10),
        (pd.period_range("1500", "1700", freq="Y"), ("1600", "1650"), 51),
        (pd.period_range("2000", periods=9, freq="Y-JUN"), ["2003"], 1),
        (
            pd.MultiIndex.from_product([[2001, 2002], range(1, 53)], names=["year", "week"]),
            (2001, 2001),
            52,
        ),
        (MONTHLY[MONTHLY.year != 2008], ("2008-03", "2008-09"), 0),
        (MONTHLY[MONTHLY.year != 2008], ["2008"], 0),
        (MONTHLY[MONTHLY.year != 2008], pd.Series(MONTHLY.year == 2008, MONTHLY), 0),
    ],
)
def test_episodes(index, selection, expected):
    assert n_rows(index, selection) == expected


@pytest.mark.parametrize(
    ("index", "selection", "message"),
    [
        (
            fred(MONTHLY),
            ("12/1/2007", "6/1/2009"),
            r'pd\.to_datetime\(X.index, format="%m/%d/%Y"\)',
        ),
        (DAILY, ("09/05/2008", "10/01/2008"), "month first or the day first"),
        (DAILY.strftime("%m/%d/%y"), ("2008", None), "century"),
        (pd.Index(["Transform:", *fred(MONTHLY)]), ("2008", None), "'Transform:' stands among"),
        (pd.Index(["13/01/2020", "01/13/2020", "01/14/2020"]), "2020", "written one way"),
        (pd.Index(np.arange(20071, 20095)), (2008, None), "looks like a year"),
        (MONTHLY, (8, 9), "not a date"),
        (MONTHLY, ("2009", "2008"), "start comes after"),
        (MONTHLY, ("1970", "1979"), "outside"),
        (MONTHLY, ["2008-01-31"], "falls between"),
        (pd.Index([1, "a", (2, 3)], tupleize_cols=False), (1, "a"), "names, not dates"),
        (pd.MultiIndex.from_product([MONTHLY, [7, 2008, 2009]]), [2008, 2009], "match both"),
    ],
)
def test_episodes_that_are_in_doubt(index, selection, message):
    with pytest.raises(ValueError, match=message):
        n_rows(index, selection)


@pytest.mark.parametrize(
    "names",
    [["MAR", "SAT", "T1"], ["555-2008", "555-2009"], ["2201", "1801"], ["A-2001", "A-1999"]],
)
def test_codes_are_not_taken_for_dates(names):
    W = WeightMatrix.from_array(np.eye(len(names)), np.ones(len(names)), train_index=names)
    path = d.CumulativeContributions().transform(W[:1])
    assert path["train_index"].tolist() == names


def test_a_panel_of_integer_years():
    pyplot = pytest.importorskip("matplotlib.pyplot")
    rng = np.random.default_rng(0)
    X = pd.DataFrame(rng.normal(size=(40, 2)), YEARS)
    W = explain(Ridge(), X, rng.normal(size=40), X)
    assert d.CumulativeContributions().transform(W[:1])["train_year"].is_monotonic_increasing
    drawn = plot.WeightsDisplay.from_weights(W)
    pyplot.close("all")
    assert drawn.line_.get_xdata().tolist() == list(range(1935, 1955))
    assert drawn.ax_.get_xlabel() == "year"
    np.testing.assert_allclose(drawn.line_.get_ydata(), W.to_numpy()[0].reshape(2, 20).sum(axis=0))


def test_previous_means_earlier_in_time(monthly):
    X, y, X_new = monthly
    W = explain(Ridge(), X, y, X_new[::-1])
    revisions = d.ForecastRevision().transform(W).groupby("test_index")["revision"].first()
    expected = pd.Series(Ridge().fit(X, y).predict(X_new), X_new.index).diff().dropna()
    np.testing.assert_allclose(revisions, expected)


def test_repeated_times_without_an_entity_have_no_previous_query(panel):
    X, y = (part.droplevel("symbol") for part in panel)
    W = explain(Ridge(), X, y, X[-20:])
    with pytest.warns(UserWarning, match="name the entity"):
        assert d.ForecastDiagnostics().transform(W)["turnover"].isna().all()
    named = d.ForecastDiagnostics().transform(W.with_index(test=panel[0].index[-20:]))
    assert named["turnover"].isna().sum() == 5


def test_what_needs_no_time_works_on_any_labels(monthly):
    X, y, X_new = (part.set_axis(part.index.strftime("%b-%y")) for part in monthly)
    X_new = X_new[::-1]
    result = dual_interpretation(Ridge(), X, y, X_new)
    assert len(result.top_observations) == 120
    assert "Jan-70 to Dec-79" in repr(result)
    with pytest.raises(ValueError, match="to_datetime"):
        result.diagnostics  # noqa: B018
    assert make_dual_scorer("leverage")(DualExplainer(Ridge()).fit(X, y), X_new) == pytest.approx(
        -1
    )


def test_a_missing_date_has_no_place_in_time(monthly):
    X, y, X_new = monthly
    W = explain(Ridge(), X, y, X_new.set_axis([*X_new.index[:4], pd.NaT, *X_new.index[5:]]))
    turnover = d.ForecastDiagnostics().transform(W)["turnover"]
    assert np.flatnonzero(turnover.isna()).tolist() == [0, 4]
    assert turnover[5] == pytest.approx(np.abs(W.to_numpy()[5] - W.to_numpy()[3]).sum())


@pytest.mark.parametrize("name", SPELLINGS["MS"])
def test_loc_takes_a_range_of_times_in_any_order(name):
    W, _, queries, _ = labelled("MS", SPELLINGS["MS"][name], 1, seed=0)
    wanted = (queries >= 3) & (queries < 15)  # the queries start in October 2011
    for key in (slice("2012-01", "2012-12"), "2012", slice(datetime.date(2012, 1, 1), "2012Q4")):
        np.testing.assert_array_equal(W.loc[key].prediction, W.prediction[wanted])
    with pytest.raises(KeyError):
        W.loc["1999"]


def test_loc_takes_the_rows_own_labels_unread():
    W = labelled("MS", fred, 1, seed=0)[0]
    assert (len(W.loc["1/1/2012":"12/1/2012"]), len(W.loc["3/1/2012"])) == (12, 1)


def test_names_are_never_sorted_into_a_time_order(panel):
    pytest.importorskip("arch")
    X, y = panel
    a, names = LinearShapExplainer(Ridge()).fit(X, y).explain(X), [f"p{k // 5}" for k in range(300)]
    for call in (
        lambda: at.information_coefficient(a, y, by=names),
        lambda: at.BootstrapImportance(by=names).transform(a),
        lambda: list(PanelTimeSeriesSplit().split(X, groups=names)),
    ):
        with pytest.raises(ValueError, match="order in time is unknown"):
            call()
    assert len(at.BootstrapImportance(by=names, block_size=1).transform(a)) == 3


@pytest.mark.parametrize("spell", [pd.Index, fred])
def test_a_walk_forward_must_go_forward_in_time(monthly, spell):
    X, y = (part.set_axis(spell(part.index))[::-1] for part in monthly[:2])
    for cv in (TimeSeriesSplit(3), list(TimeSeriesSplit(3).split(X))):
        with pytest.raises(ValueError, match=r"would forecast .*197.* from .*1979.*oldest first"):
            cross_explain(Ridge(), X, y, cv=cv)
    assert len(cross_explain(Ridge(), X, y, cv=PanelTimeSeriesSplit(3))) == 90


def parts(names, *levels):
    return pd.MultiIndex.from_product(levels, names=names)


QUARTERS = pd.date_range("1999", periods=12, freq="MS")
IN_ORDER = {
    "month_names": parts(["year", "month"], [1999, 2000], ["Jan", "Feb", "Mar", "Apr"]),
    "quarter_names": parts(["fiscal_year", "Quarter"], [1999, 2000], ["Q1", "Q2", "Q3", "Q4"]),
    "weeks": parts(["year", "week"], [1999, 2000], range(1, 12)),
    "quarter_and_date": pd.MultiIndex.from_arrays([QUARTERS.to_period("Q"), QUARTERS]),
    "origin_and_target": pd.MultiIndex.from_arrays([QUARTERS, QUARTERS.shift(1)]),
    "weekly_text": pd.period_range("1999", periods=12, freq="W").astype(str),
    "fiscal_years": pd.Index([f"{year}-{year % 100 + 1:02}" for year in range(2000, 2020)]),
    "colons": pd.Index([f"{day.year}:{day.month}" for day in MONTHLY[:24]]),
    "halves": pd.Index(["1999H1", "1999H2", "2000H1"]),
    "year_and_name": pd.Index(MONTHLY[:24].strftime("%Y%b")),
    "clock_change": pd.date_range("2020-10-25", periods=9, freq="h", tz="Europe/Paris").astype(str),
}


@pytest.mark.parametrize("name", IN_ORDER)
def test_other_ways_to_write_times_have_their_order(name):
    index = IN_ORDER[name]
    rows = np.random.default_rng(0).permutation(len(index))
    weights = np.diag(1.0 + np.arange(len(index)))[np.ix_(rows, rows)]
    W = WeightMatrix.from_array(weights, rows, test_index=index[rows], train_index=index[rows])
    assert rows[d.CumulativeContributions().transform(W[:1])["train_row"]].tolist() == sorted(rows)
    turnover = d.ForecastDiagnostics().transform(W)["turnover"]
    np.testing.assert_allclose(turnover, np.where(rows, 2 * rows + 1, np.nan))


@pytest.mark.parametrize("format", ["%b-%y", "%m/%d/%y"])
def test_years_of_two_digits_are_in_order_if_they_ascend(format):
    W = WeightMatrix.from_array(np.eye(360), np.ones(360), test_index=MONTHLY.strftime(format))
    assert d.ForecastDiagnostics().transform(W)["turnover"][1:].eq(2).all()
    with pytest.raises(ValueError, match="century"):
        d.ForecastDiagnostics().transform(W[::-1])


def test_fiscal_quarters_are_read_as_the_rows_have_them():
    index = pd.period_range("2000Q1", periods=20, freq="Q-MAR")
    W = WeightMatrix.from_array(np.eye(20), np.ones(20), test_index=index)
    assert W.loc["2003Q1":"2003Q4"].test_index.equals(index[12:16])
    assert (len(W.loc["2003Q4":"2003Q1"]), len(W[::-1].loc["2003Q4":"2003Q1"])) == (0, 4)


def test_one_split_that_tests_only_earlier_dates(monthly):
    X, y = (part[::-1] for part in monthly[:2])
    with pytest.raises(ValueError, match="would forecast"):
        cross_explain(Ridge(), X, y, cv=[(np.arange(100), np.arange(100, 120))])
