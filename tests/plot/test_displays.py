import numpy as np
import pandas as pd
import pytest
from sklearn.compose import make_column_transformer
from sklearn.ensemble import RandomForestRegressor, VotingRegressor
from sklearn.impute import SimpleImputer
from sklearn.kernel_ridge import KernelRidge
from sklearn.linear_model import Lasso, Ridge
from sklearn.neighbors import KNeighborsRegressor
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder
from sklearn.svm import SVC
from support import explain

from skdual import DualExplainer, LinearShapExplainer, WeightMatrix, explain_revision, plot
from skdual.attribution import BootstrapImportance, GlobalImportance, RightWrongProfile
from skdual.model_selection import cross_explain, leave_episode_out

pyplot = pytest.importorskip("matplotlib.pyplot")
EARLY = {"$early$ \\frac": np.arange(120) < 30}
FROM_WEIGHTS = {
    plot.WeightsDisplay: {"moving_average": 6, "groups": EARLY},
    plot.CumulativeContributionsDisplay: {"groups": EARLY},
    plot.WeightsHeatmapDisplay: {"max_bins": 7},
    plot.DiagnosticsDisplay: {},
    plot.TopObservationsDisplay: {},
    plot.GroupWeightsDisplay: {"groups": EARLY},
}
LABELS = {
    "dates": lambda dates: dates,
    "periods": lambda dates: dates.to_period("M"),
    "zoned": lambda dates: dates.tz_localize("Asia/Tokyo"),
    "panel": lambda dates: pd.MultiIndex.from_product([dates[::3], list("abc")]),
    "positions": lambda dates: range(len(dates)),
    "text": lambda dates: [f"row {k}" for k in range(len(dates))],
}


@pytest.fixture(autouse=True)
def no_show(monkeypatch):
    monkeypatch.setattr(pyplot, "show", lambda: pytest.fail("show was called"))
    yield
    pyplot.close("all")


@pytest.fixture
def W(monthly):
    return explain(Lasso(0.1), *monthly)


@pytest.mark.parametrize("labels", LABELS)
@pytest.mark.parametrize("display", FROM_WEIGHTS)
def test_displays_draw_on_given_axes_and_touch_nothing_else(W, display, labels):
    W = W.with_index(LABELS[labels](W.test_index), LABELS[labels](W.train_index))
    figure, axes = pyplot.subplots(1, 2, figsize=(9, 3))
    settings = dict(pyplot.rcParams)
    for ax in axes:
        drawn = display.from_weights(W, ax=ax, **FROM_WEIGHTS[display])
        assert (drawn.ax_, drawn.figure_) == (ax, figure)
        assert ax.has_data()
    figure.canvas.draw()
    assert pyplot.get_fignums() == [figure.number]
    assert figure.get_size_inches().tolist() == [9, 3]
    assert dict(pyplot.rcParams) == settings


def test_a_panel_is_summed_by_date(W):
    panel = W.with_index(train=LABELS["panel"](W.train_index))
    drawn = plot.WeightsDisplay.from_weights(panel, "1980-04")
    np.testing.assert_allclose(drawn.line_.get_ydata(), W.to_numpy()[3].reshape(40, 3).sum(axis=1))
    with pytest.raises(ValueError, match="matches 12 forecasts"):
        plot.WeightsDisplay.from_weights(W, "1980")


def test_each_path_ends_at_its_forecast(monthly):
    W = explain(
        VotingRegressor([("ridge", Ridge()), ("kernel", KernelRidge(kernel="rbf"))]), *monthly
    )
    models = {"all": W, **W.channels}
    drawn = plot.CumulativeContributionsDisplay.from_weights(models, 2)
    np.testing.assert_allclose(
        [line.get_ydata()[-1] for line in drawn.lines_], [m.prediction[2] for m in models.values()]
    )


def test_the_heatmap_bins_and_diverges_about_zero(W):
    image = plot.WeightsHeatmapDisplay.from_weights(W, max_bins=6).image_
    np.testing.assert_allclose(
        image.get_array(), W.to_numpy().reshape(6, 2, 6, 20).sum(axis=3).mean(axis=1)
    )
    assert image.norm(0) == 0.5


def test_table_displays(panel):
    pytest.importorskip("arch")
    X, y = panel
    a = LinearShapExplainer(Ridge()).fit(X, y).explain(X)
    intervals = BootstrapImportance(random_state=0).transform(a)
    drawn = plot.ImportanceDisplay.from_table(intervals)
    np.testing.assert_allclose([bar.get_width() for bar in drawn.bars_], intervals["mean_abs_shap"])
    np.testing.assert_allclose(
        np.array(drawn.intervals_.get_segments())[:, :, 0], intervals[["ci_low", "ci_high"]]
    )
    profile = RightWrongProfile(0.2).transform(a, y)
    np.testing.assert_allclose(
        [bar.get_width() for bar in plot.RightWrongDisplay.from_table(profile).bars_[1]],
        profile["shap_wrong"],
    )
    by_symbol = GlobalImportance("symbol").transform(a)
    line = plot.StabilityDisplay.from_table(by_symbol).lines_[0]
    np.testing.assert_allclose(
        line.get_ydata(), by_symbol.query("feature == 'momentum'")["mean_abs_shap"]
    )
    joint = DualExplainer(Ridge()).fit(X, y).explain_joint(X[:3], "symbol")
    image = plot.JointDisplay.from_table(joint, X.index[1]).image_
    np.testing.assert_allclose(image.get_array().sum(), a.values[1].sum())
    with pytest.raises(ValueError, match="table of RightWrongProfile"):
        plot.RightWrongDisplay.from_table(intervals)


@pytest.fixture
def without_1974(monthly):
    X, y, X_new = monthly
    return explain(Ridge(), X[X.index.year != 1974], y[y.index.year != 1974], X_new)


def test_a_gap_in_the_sample_is_a_gap_in_the_lines(without_1974):
    episodes = {"before": ("1973", "1973"), "left out": ("1974", "1974")}
    drawn = plot.WeightsDisplay.from_weights(without_1974, moving_average=5, groups=episodes)
    weights = without_1974.to_numpy()[0]
    np.testing.assert_allclose(drawn.line_.get_ydata(), np.insert(weights, 48, np.nan))
    means = [np.convolve(run, np.ones(5) / 5, "valid") for run in np.split(weights, [48])]
    np.testing.assert_allclose(drawn.ax_.lines[1].get_ydata(), np.r_[means[0], np.nan, means[1]])
    shaded = drawn.ax_.collections[0].get_paths()[0].vertices[:, 0]
    assert shaded.max() <= drawn.ax_.convert_xunits(np.datetime64("1974-01-01"))


def test_weekends_are_no_gaps_and_held_out_rows_are(panel, monthly):
    X, y = panel
    assert np.isfinite(
        plot.WeightsDisplay.from_weights(explain(Ridge(), X, y)).line_.get_ydata()
    ).all()
    middle = cross_explain(Ridge(), *monthly[:2], cv=3)[60]
    assert np.isnan(plot.WeightsDisplay.from_weights(middle).line_.get_ydata()).sum() == 1


def test_an_episode_need_only_be_in_one_of_the_samples(W, without_1974, monthly):
    X, y, X_new = monthly
    models = {
        "all": W,
        "gap": without_1974,
        "late": explain(Ridge(), X["1976":], y["1976":], X_new),
    }
    spans = []
    for order in (list(models), list(models)[::-1]):
        drawn = plot.CumulativeContributionsDisplay.from_weights(
            {name: models[name] for name in order}, groups={"oil": ("1974", "1974")}
        )
        spans.append(drawn.ax_.collections[0].get_paths()[0].vertices[:, 0])
    np.testing.assert_array_equal(*spans)
    assert np.ptp(spans[0]) == 365
    with pytest.raises(TypeError, match="Expected a WeightMatrix; got dict"):
        plot.WeightsHeatmapDisplay.from_weights(models)


def test_the_joint_display_adds_up(monthly):
    X, y, X_new = monthly
    years = pd.Series(X.index.year, X.index)
    explainer = DualExplainer(Lasso(0.05)).fit(X, y)
    table, W = explainer.explain_joint(X_new, years), explainer.explain(X_new)
    drawn = plot.JointDisplay.from_table(table, "1980-03", max_features=2, max_groups=4)
    cells = drawn.data
    assert list(cells.index[2:]) == ["2 other features", "(intercept)", "total"]
    assert list(cells.columns[4:]) == ["6 other episodes", "base", "total"]
    np.testing.assert_allclose(cells.iloc[:-1].sum(), cells.iloc[-1])
    worth = W.attribute(years).to_frame().iloc[2].rename(str)
    np.testing.assert_allclose(cells.iloc[-1, :4], worth[cells.columns[:4]])
    assert cells.iloc[-1, -1] == pytest.approx(W.prediction[2] - W.error[2])
    assert float(drawn.ax_.texts[-1].get_text()) == pytest.approx(W.prediction[2], abs=0.05)


@pytest.mark.parametrize(
    ("times", "n_gaps"),
    [
        (
            pd.bdate_range("2020", periods=20).repeat(6)
            + pd.to_timedelta([*range(9, 15)] * 20, "h"),
            0,
        ),
        (pd.Index(np.setdiff1d(range(2005, 2024), [2009, 2020]), name="year"), 2),
    ],
    ids=["trading_hours", "years"],
)
def test_what_counts_as_a_gap(times, n_gaps):
    W = WeightMatrix.from_array(np.ones((1, len(times))), np.ones(len(times)), train_index=times)
    assert np.isnan(plot.WeightsDisplay.from_weights(W).line_.get_ydata()).sum() == n_gaps


def bars(display):
    """Return each bar's length under its label, as a reader sees them from the top down."""
    assert display.ax_.yaxis_inverted()
    labels = [label.get_text() for label in display.ax_.get_yticklabels()]
    return [(labels[round(bar.get_center()[1])], bar.get_width()) for bar in display.bars_]


SMALL = WeightMatrix.from_array(
    [[0.5, -0.25, 0.75, 0.0], [0.25, 0.25, 0.25, 0.25]], [1, 8, 2, 5], train_index=list("abcd")
)


def test_bars_show_signed_values_beside_their_names():
    top = plot.TopObservationsDisplay.from_weights(SMALL, n=3)
    assert bars(top) == [("c", 0.75), ("a", 0.5), ("b", -0.25)]
    colours = [bar.get_facecolor() for bar in top.bars_]
    assert colours[0] == colours[1] != colours[2]
    largest = plot.TopObservationsDisplay.from_weights(SMALL, n=2, sort_by="abs_contribution")
    assert bars(largest) == [("a", -1.5), ("c", -1.5)]  # pulls from the mean of 4
    assert largest.ax_.get_xlabel().endswith("average 4.00 - bars 3.00 - rest 1.00 = 0.00")
    groups = plot.GroupWeightsDisplay.from_weights(SMALL, {"second": ["b"]})
    assert bars(groups) == [("second", -0.25), ("other", 1.25)]
    assert groups.ax_.lines[-1].get_xdata().tolist() == [0.25, 0.75]  # the shares of the rows


def test_lines_are_named_for_what_they_show(W):
    lines = plot.DiagnosticsDisplay.from_weights(SMALL, ["short_position", "leverage"]).lines_
    shown = {line.get_label(): line.get_ydata().tolist() for line in lines}
    assert shown == {"short position": [-0.25, 0], "leverage": [1, 1]}
    path = plot.CumulativeContributionsDisplay.from_weights(SMALL, 1, name="mean").lines_[0]
    assert path.get_label() == "mean: 4.00"
    peak = plot.WeightsDisplay.from_weights(W, n_labels=1).ax_.texts[0]
    row = np.abs(W.to_numpy()[0]).argmax()
    assert peak.get_text() == f"{W.train_index[row]:%Y-%m}"
    assert peak.xy[1] == pytest.approx(W.to_numpy()[0, row])


@pytest.mark.parametrize("display", FROM_WEIGHTS)
def test_a_display_draws_its_data_alone(W, display):
    first = display.from_weights(W, **FROM_WEIGHTS[display])
    again = display(first.data).plot()
    np.testing.assert_allclose(again.ax_.dataLim.intervaly, first.ax_.dataLim.intervaly, atol=0.01)
    with pytest.raises(TypeError, match=r"takes the DataFrame that is drawn.*from_weights"):
        display(W)


def cell_texts(display):
    """Return what is written in each cell, from the top line down."""
    cells = {}
    for each in display.ax_.texts:
        column, row = each.get_position()
        cells.setdefault((round(row), column), []).append(each.get_text())
    return {place: [line for line in lines if line] for place, lines in cells.items()}


def test_the_similarity_display_shows_values_and_adds_up(housing):
    X, y, X_new = housing
    steps = make_column_transformer((OneHotEncoder(), ["city"]), remainder=SimpleImputer())
    forest = RandomForestRegressor(10, min_samples_leaf=3, random_state=0)
    table = DualExplainer(make_pipeline(steps, forest)).fit(X, y).explain_similarity(X_new, 4)
    display = plot.SimilarityDisplay.from_table(table, 2, max_features=2, max_rows=3)
    own = table.query("test_row == 2 and rank <= 3")
    data, first = display.data, own.query("rank == 1").set_index("feature")
    assert data.columns.tolist() == own["train_index"].unique().tolist()
    assert data.index[2:].tolist() == ["2 other features", "for any query", "weight"]
    np.testing.assert_allclose(data[:-1].sum(), own.groupby("rank")["weight"].first())
    assert data.index[0] == own["part"].abs().groupby(own["feature"]).sum().idxmax()
    cells = cell_texts(plot.SimilarityDisplay.from_table(table, 2))
    row = plot.SimilarityDisplay.from_table(table, 2).data.index.get_loc("city")
    assert cells[row, 0] == [X_new["city"].iloc[2]]
    assert cells[row, 1][0] == first.loc["city", "train_value"]
    assert float(cells[row, 1][1][:-1]) == pytest.approx(100 * first.loc["city", "part"], abs=0.5)
    assert float(cells[6, 1][0]) == pytest.approx(first["train_y"].iloc[0], abs=0.06)
    assert plot.SimilarityDisplay(data).plot().ax_.texts


def test_the_similarity_display_without_a_split_leaves_out_rows_without_weight(panel):
    X, y = panel
    table = DualExplainer(KNeighborsRegressor(2)).fit(X, y).explain_similarity(X[:4], 5)
    display = plot.SimilarityDisplay.from_table(table, X.index[1], max_features=2)
    assert display.data.loc["weight"].tolist() == [0.5, 0.5]
    assert X.index[1] in display.data.columns
    assert display.title.endswith("make the match. These are the first 2 of 3")
    with pytest.raises(ValueError, match="explain_similarity"):
        plot.SimilarityDisplay.from_table(table.drop(columns="part"))


def test_the_similarity_display_names_the_class_and_says_when_nothing_is_similar(monthly):
    X, y, X_new = monthly
    explainer = DualExplainer(SVC(), output="low").fit(X, np.where(y > 3, "high", "low"))
    near, far = (
        plot.SimilarityDisplay.from_table(explainer.explain_similarity(X_new + k)) for k in (0, 9)
    )
    assert near.ax_.get_yticklabels()[-1].get_text() == "outcome is low"
    assert cell_texts(near)[6, 1] == ["yes" if y[near.data.columns[0]] <= 3 else "no"]
    assert ["unlike them all" in each.title for each in (near, far)] == [False, True]


def test_removals_are_drawn_with_their_noise(monthly):
    X, y, X_new = monthly
    table = leave_episode_out(RandomForestRegressor(3), X, y, X_new, pd.Grouper(freq="YS"))
    display = plot.LeaveEpisodeOutDisplay.from_table(table, "1980-03", max_groups=4)
    own = table.query("test_row == 2")
    own = own.loc[own["change"].abs().nlargest(4).index.sort_values()]
    np.testing.assert_allclose([bar.get_width() for bar in display.bars_], own["change"])
    whiskers = display.ax_.collections[0].get_segments()
    np.testing.assert_allclose([np.ptp(each[:, 0]) for each in whiskers], 4 * own["noise"])
    assert "largest 4 of 10" in display.title
    by_row = plot.LeaveEpisodeOutDisplay.from_table(leave_episode_out(Ridge(), X, y, X_new))
    assert by_row.data.index.isin(X.index).all()
    assert by_row.ax_.get_legend() is None


def test_the_waterfall_runs_from_the_old_forecast_to_the_new(monthly):
    X, y, X_new = monthly
    before, after = (DualExplainer(Ridge()).fit(X[:n], y[:n] + n / 100) for n in (100, 120))
    table = explain_revision(before, after, X_new[:2], X_new[2:4], groups=pd.Grouper(freq="YS"))
    display = plot.RevisionDisplay.from_table(table, 1, max_sources=2)
    first, last = display.bars_[0], display.bars_[-1]
    assert first.get_x() == pytest.approx(before.predict(X_new)[1])
    assert last.get_x() + last.get_width() == pytest.approx(after.predict(X_new)[3])
    assert display.data.index[[2, 5]].tolist() == ["news: 2 more", "revised outcomes: 7 more"]
    assert display.data.index[3].startswith("revised outcomes: 197")
    assert len(display.data.index[3]) == len("revised outcomes: 1970")
    same = plot.RevisionDisplay.from_table(explain_revision(before, before, X_new, X_new))
    assert same.data.empty


@pytest.mark.parametrize(
    "display", [d for d in FROM_WEIGHTS if d is not plot.WeightsHeatmapDisplay]
)
def test_a_dict_of_models_shows_what_each_shows_alone(monthly, display):
    models = {"ridge": explain(Ridge(), *monthly), "lasso": explain(Lasso(0.1), *monthly)}
    options = {"groups": EARLY} if display is plot.GroupWeightsDisplay else {}
    both = display.from_weights(models, title="$1 or $2", **options)
    assert both.ax_.get_title("left") == r"\$1 or \$2"
    for name, W in models.items():
        alone = display.from_weights(W, **options).data.iloc[:, 0]
        own = both.data.filter(like=name).iloc[:, 0]
        np.testing.assert_allclose(own.loc[alone.index], alone)


def test_peaks_are_named_beside_themselves_and_episodes_on_their_bands(W):
    ax = plot.WeightsDisplay.from_weights(W, n_labels=5, groups={"Oil": ("1973", "1975")}).ax_
    ax.figure.canvas.draw()
    *peaks, episode = ax.texts
    boxes = [each.get_window_extent() for each in peaks]
    assert all(box.count_overlaps(boxes) == 1 for box in boxes)
    assert all(np.hypot(*each.xyann) < 40 for each in peaks)
    assert (episode.get_text(), episode.xy[0]) == ("Oil", np.datetime64("1973-01-01"))
    assert ax.get_title("left").endswith("for 1980-01")


def test_other_rows_do_not_dwarf_the_named_episodes(W):
    shown = plot.GroupWeightsDisplay.from_weights(W, {"Oil": ("1973-10", "1974-03")})
    assert shown.ax_.get_xlim()[1] < 0.5 * shown.data["weight"]["other"]
    assert f"weight {shown.data['weight']['other']:.3g}" in shown.ax_.texts[0].get_text()
    assert (
        "(dollars)"
        in plot.CumulativeContributionsDisplay.from_weights(W, units="dollars").ax_.get_ylabel()
    )
