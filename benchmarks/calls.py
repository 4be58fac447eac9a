"""Every call that users make, on a small frame and on a large panel."""

import tempfile
from pathlib import Path

import numpy as np
import pandas as pd
from matplotlib.figure import Figure
from sklearn.ensemble import RandomForestRegressor
from sklearn.linear_model import Ridge
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from timing import panel, problem, seconds, timed

import skdual
from skdual import attribution, diagnostics, plot
from skdual.model_selection import PanelTimeSeriesSplit, cross_attribute, cross_explain

HEADER = ("Call", "Ridge, 720 x 57", "Ridge, panel of 300,000 x 57", "Forest, the same panel")
YEARS = pd.Grouper(freq="YS")


def drawn(display, *arguments):
    figure = Figure(layout="constrained")
    display.from_weights(*arguments, ax=figure.subplots())
    figure.draw_without_rendering()


def calls(model, X, y, X_new, folder):
    """Yield each call's name and function. W has 100 queries; ``few`` has 2 of them."""
    explainer = skdual.DualExplainer(model).fit(X, y)
    W, from_weights = explainer.explain(X_new), skdual.DualInterpretationResult.from_weights
    few, Z = W[:2], np.random.default_rng(0).normal(size=(len(X), 5))
    yield "`DualExplainer.fit`", lambda: skdual.DualExplainer(model).fit(X, y)
    yield "`explain`", lambda: explainer.explain(X_new)
    yield "`W @ Z`, 5 columns", lambda: W @ Z
    yield "`to_numpy`", W.to_numpy
    yield "`attribute` by year", lambda: W.attribute(YEARS)
    for name in (
        "ForecastDiagnostics",
        "TopObservations",
        "HistoricalImportance",
        "GroupWeights",
        "ForecastRevision",
    ):
        arguments = [YEARS] if name in ("GroupWeights", "ForecastRevision") else []
        yield f"`{name}`", lambda: getattr(diagnostics, name)(*arguments).transform(W)
    for name in ("ObservationWeights", "ObservationContributions", "CumulativeContributions"):
        yield (f"`{name}`, 2 queries", lambda: getattr(diagnostics, name)().transform(few))
    yield ("Three summary tables at once", lambda: from_weights(W, groups=YEARS).diagnostics)
    for name in (
        "Weights",
        "CumulativeContributions",
        "WeightsHeatmap",
        "Diagnostics",
        "TopObservations",
        "GroupWeights",
    ):
        arguments = [YEARS] if name == "GroupWeights" else []
        yield (f"`{name}Display`", lambda: drawn(getattr(plot, f"{name}Display"), W, *arguments))
    yield ("`to_html`", lambda: from_weights(W, groups=YEARS).to_html(folder / "report.html"))
    for format in ("csv", "parquet"):
        yield (
            f"`save`, {format}, 2 queries",
            lambda: from_weights(few).save(folder, format=format),
        )
        yield f"`load_tables`, {format}", lambda: skdual.load_tables(folder)
    if isinstance(model, RandomForestRegressor):
        yield "`AnalogyStability`", lambda: diagnostics.AnalogyStability().transform(W)
        yield "`explain_oob`", explainer.explain_oob
        return
    cv = PanelTimeSeriesSplit(3)
    yield "`explain_joint` by year", lambda: explainer.explain_joint(X_new, YEARS)
    yield "`cross_explain`, 3 folds", lambda: cross_explain(model, X, y, cv=cv)
    yield "`cross_attribute`, 3 folds", lambda: cross_attribute(model, X, y, cv=cv)
    yield (
        "`LinearShapExplainer`, all rows",
        lambda: skdual.LinearShapExplainer(model).fit(X).explain(X),
    )
    a = skdual.LinearShapExplainer(model).fit(X).explain(X)
    for name in (
        "GlobalImportance",
        "ConcentrationRisk",
        "BootstrapImportance",
        "RightWrongProfile",
        "ConvictionSummary",
    ):
        arguments = [y] if name in ("RightWrongProfile", "ConvictionSummary") else []
        yield f"`{name}`", lambda: getattr(attribution, name)().transform(a, *arguments)
    yield "`Attribution.save`", lambda: a.save(folder / "a.npz")


def rows():
    ridge = make_pipeline(StandardScaler(), Ridge())
    forest = RandomForestRegressor(20, max_features=3, min_samples_leaf=10)
    large, times = panel(6000, 50, 57, 2), {}
    for column, (model, (X, y, X_new)) in enumerate(
        [(ridge, problem(720, 57, 100, frames=True)), (ridge, large), (forest, large)]
    ):
        with tempfile.TemporaryDirectory() as folder:
            for name, call in calls(model.fit(X, y), X, y, X_new, Path(folder)):
                times.setdefault(name, [""] * 3)[column] = seconds(timed(call, 0.3)[0])
    yield from ((name, *cells) for name, cells in times.items())
