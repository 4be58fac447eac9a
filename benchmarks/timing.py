"""Timing, data and result rows shared by the benchmarks."""

import time
from dataclasses import dataclass

import numpy as np
import pandas as pd

from skdual import DualExplainer


@dataclass
class Row:
    """A measurement beside its requirement: at least ``must``, or at most if ``within``."""

    work: str
    against: str
    ours: float
    theirs: float
    must: float | None = None
    within: bool = False

    def cells(self):
        ratio = self.ours / self.theirs if self.within else self.theirs / self.ours
        met = self.must is None or (ratio <= self.must if self.within else ratio >= self.must)
        verdict = f"{ratio:.2f}x the time" if self.within else f"{ratio:.1f}x faster"
        bound = "" if self.must is None else f"{'≤' if self.within else '≥'} {self.must:g}x"
        return (
            self.work,
            self.against,
            seconds(self.ours),
            seconds(self.theirs),
            verdict,
            bound + " **missed**" * (not met),
        )


RATIO_HEADER = ("Work", "Against", "skdual", "Other", "Ratio", "Required")


def seconds(value):
    return f"{value:.2f} s" if value >= 1 else f"{1000 * value:.3g} ms"


def timed(function, budget=1.5):
    """Return the best time of as many runs as fit the budget, and the result."""
    times = []
    while not times or (sum(times) < budget and len(times) < 200):
        start = time.perf_counter()
        result = function()
        times.append(time.perf_counter() - start)
    return min(times), result


def beside_own_fit(fit, X, y, X_new, **params):
    """Return the time of fit + explain, and its ratio to the model's own fit + predict."""

    def own():
        model = fit(X, y)
        model.predict(X)
        return model

    theirs, model = timed(own, 0.2)
    explainer = DualExplainer(model, approximate=True, **params)
    ours = timed(lambda: explainer.fit(X, y).explain(X_new), 0.2)[0]
    return seconds(ours), f"{ours / theirs:.1f}x" + " **missed**" * (ours > max(3 * theirs, 0.05))


def problem(n_rows, n_features, n_queries, frames=False):
    """Return X, a non-linear y, and queries."""
    rng = np.random.default_rng(0)
    X = rng.normal(size=(n_rows + n_queries, n_features))
    y = X[:, :5] @ [1, -1, 0.5, 0.5, 0.2] + np.sin(2 * X[:, 0]) * X[:, 1] + rng.normal(size=len(X))
    if frames:
        dates = pd.date_range("1960-01-01", periods=len(X), freq="D" if len(X) < 50_000 else "h")
        X, y = pd.DataFrame(X, dates, [f"x{k}" for k in range(n_features)]), pd.Series(y, dates)
    return X[:n_rows], y[:n_rows], X[n_rows:]


def panel(n_dates, n_symbols, n_features, n_query_dates):
    """Return the same, indexed by date and symbol."""
    X, y, X_new = problem(n_dates * n_symbols, n_features, n_query_dates * n_symbols)
    index = pd.MultiIndex.from_product(
        [
            pd.bdate_range("2000", periods=n_dates + n_query_dates),
            [f"S{k}" for k in range(n_symbols)],
        ],
        names=["date", "symbol"],
    )
    names, train, test = [f"x{k}" for k in range(n_features)], index[: len(X)], index[len(X) :]
    return pd.DataFrame(X, train, names), pd.Series(y, train), pd.DataFrame(X_new, test, names)
