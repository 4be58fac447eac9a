"""How the time and memory of users' calls grow, with ten times as much of one thing."""

import tracemalloc

import numpy as np
import pandas as pd
from lightgbm import LGBMClassifier, LGBMRegressor
from sklearn.ensemble import RandomForestRegressor
from sklearn.linear_model import LogisticRegression, Ridge
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from timing import problem, timed

from skdual import DualExplainer, DualInterpretationResult, explain_revision
from skdual.diagnostics import ForecastDiagnostics, ForecastRevision

USUAL = {"rows": 3000, "columns": 12, "queries": 60, "trees": 30, "classes": 3, "groups": 10}
HEADER = ("Model", *(f"{size:,} {name}" for name, size in USUAL.items()))
LIGHT = {"num_leaves": 15, "n_jobs": 1, "verbose": -1}
#: From a number of trees to the model, and the dimensions that it lacks.
MODELS = {
    "Ridge pipeline": (lambda _: make_pipeline(StandardScaler(), Ridge()), ("trees", "classes")),
    "Logistic": (lambda _: LogisticRegression(max_iter=1000), ("trees",)),
    "Forest": (
        lambda n: RandomForestRegressor(n, max_features=3, max_leaf_nodes=200, random_state=0),
        ("classes",),
    ),
    "LightGBM": (lambda n: LGBMRegressor(n_estimators=n, **LIGHT), ("classes",)),
    "LightGBM classifier": (lambda n: LGBMClassifier(n_estimators=n, **LIGHT), ()),
}


def calls(name, size):
    make, lacks = MODELS[name]
    X, y, X_new = problem(size["rows"], size["columns"], size["queries"], frames=True)
    output = None if "classes" in lacks else 1
    y = y if output is None else pd.qcut(y, size["classes"], labels=False)
    model, groups = make(size["trees"]).fit(X, y), np.arange(len(y)) * size["groups"] // len(y)
    explainer = DualExplainer(model, output=output).fit(X, y)
    W = explainer.explain(X_new)
    return {
        "fit": lambda: DualExplainer(model, output=output).fit(X, y),
        "explain": lambda: explainer.explain(X_new),
        "tables": lambda: DualInterpretationResult.from_weights(W, groups=groups).diagnostics,
        "attribute": lambda: W.attribute(groups),
        "cumsum": lambda: ForecastDiagnostics().transform(W.cumsum()),
        "ForecastRevision": lambda: ForecastRevision(groups).transform(W),
        "explain_features": lambda: explainer.explain_features(X_new),
        "explain_joint": lambda: explainer.explain_joint(X_new, groups),
        "explain_similarity": lambda: explainer.explain_similarity(X_new),
        "explain_revision": lambda: explain_revision(explainer, explainer, X_new[::-1], X_new),
    }


def costs(name, size):
    """Return each call's seconds and peak bytes."""
    found = {}
    for call, function in calls(name, size).items():
        elapsed = timed(function, 0.4)[0]
        tracemalloc.start()
        function()
        found[call] = elapsed, tracemalloc.get_traced_memory()[1]
        tracemalloc.stop()
    return pd.DataFrame(found, ["time", "memory"])


def rows():
    """Each cell has the largest ratios of time and of memory, and names any call past 12."""
    for name, (_, lacks) in MODELS.items():
        usual, cells = costs(name, USUAL), []
        for dimension, size in USUAL.items():
            if dimension in lacks:
                cells.append("")
                continue
            ratios = costs(name, USUAL | {dimension: 10 * size}) / usual
            texts = [
                f"{own.max():.0f}" + f" (`{own.idxmax()}`)" * bool(own.max() >= 12.5)
                for _, own in ratios.iterrows()
            ]
            cells.append(" / ".join(texts))
        yield name, *cells
