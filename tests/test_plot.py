import numpy as np
import pandas as pd
import pytest
from sklearn.ensemble import VotingRegressor
from sklearn.kernel_ridge import KernelRidge
from sklearn.linear_model import Lasso, Ridge
from support import explain

from skdual import DualExplainer, LinearShapExplainer, plot
from skdual.attribution import BootstrapImportance, GlobalImportance, RightWrongProfile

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
