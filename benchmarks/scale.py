"""Large problems, each in a fresh process so that its peak memory is its own. Linux only."""

import re
import subprocess
import sys
import time
from functools import partial
from pathlib import Path

import numpy as np
from scipy import sparse
from sklearn.ensemble import HistGradientBoostingRegressor, RandomForestRegressor
from sklearn.kernel_ridge import KernelRidge
from sklearn.linear_model import Ridge
from sklearn.model_selection import TimeSeriesSplit
from timing import problem, seconds

from skdual import DualExplainer, DualInterpretationResult
from skdual.diagnostics import ForecastDiagnostics, HistoricalImportance
from skdual.model_selection import cross_explain

HEADER = ("Work", "Time", "Peak memory above inputs and model")


def documents(n_rows):
    """Return unit-length rows of 100,000 terms with Zipf's frequencies, like TF-IDF."""
    rng = np.random.default_rng(0)
    terms = (100_000 ** rng.random((n_rows + 20, 100))).astype(np.int32)
    X = sparse.csr_array(
        (np.log1p(terms).ravel(), terms.ravel(), np.arange(0, terms.size + 1, 100)),
        (len(terms), 100_000),
    )
    X.sum_duplicates()
    X = sparse.csr_array(X / sparse.linalg.norm(X, axis=1)[:, None])
    return X[:n_rows], X[:n_rows] @ rng.normal(size=100_000), X[n_rows:]


def tables(model, X, y, X_new):
    """Fit the model, and return the work of explaining it in the summary tables."""
    model.fit(X, y).set_params(**{"n_jobs": None} if hasattr(model, "n_jobs") else {})

    def work():
        W = DualExplainer(model).fit(X, y).explain(X_new)
        result = DualInterpretationResult.from_weights(W, groups=np.arange(len(y)) * 20 // len(y))
        assert np.allclose(result.diagnostics["leverage"], 1)
        if isinstance(model, RandomForestRegressor):
            HistoricalImportance().transform(W)

    return work


def kernel(n_queries):
    X, y, X_new = problem(3000, 20, n_queries)
    return partial(DualExplainer(KernelRidge(kernel="rbf")).fit(X, y).explain, X_new)


def backtest(n_folds):
    X, y, _ = problem(20_000, 50, 0, frames=True)
    cv = TimeSeriesSplit(n_folds, test_size=1)
    return lambda: ForecastDiagnostics().transform(cross_explain(Ridge(), X, y, cv=cv))


FOREST = RandomForestRegressor(max_features=2, min_samples_leaf=5, n_jobs=-1)
BOOSTED = HistGradientBoostingRegressor(max_iter=200, early_stopping=False)
#: From a size to the work, and the largest size.
CASES = {
    "Tables, ridge, {:,} x 50, 1,000 queries": (
        lambda n: tables(Ridge(), *problem(n, 50, 1000)),
        1_000_000,
    ),
    "Tables, 100-tree forest, {:,} rows, 10,000 queries": (
        lambda n: tables(FOREST, *problem(n, 10, 10_000)),
        200_000,
    ),
    "Tables, 200 boosted trees, {:,} rows, 128 queries": (
        lambda n: tables(BOOSTED, *problem(n, 10, 128)),
        200_000,
    ),
    "Tables, ridge, {:,} documents x 100,000 terms, 20 queries": (
        lambda n: tables(Ridge(), *documents(n)),
        50_000,
    ),
    "`explain`, kernel ridge, 3,000 rows, {:,} queries": (kernel, 30_000),
    "`cross_explain` and diagnostics, ridge, 20,000 x 50, {:,} folds": (backtest, 1000),
}


def memory(field):
    return 1024 * int(re.search(rf"{field}:\s+(\d+)", Path("/proc/self/status").read_text())[1])


def measure(name, size):
    work = CASES[name][0](size)
    Path("/proc/self/clear_refs").write_text("5")  # resets the peak
    before, start = memory("VmRSS"), time.perf_counter()
    work()
    print(time.perf_counter() - start, memory("VmHWM") - before)


def python(*arguments):
    return subprocess.run(
        [sys.executable, *arguments], capture_output=True, text=True, check=True
    ).stdout


def rows():
    for name, (_, largest) in CASES.items():
        for size in (largest // 10, largest):
            elapsed, peak = map(float, python(__file__, name, str(size)).split())
            yield name.format(size), seconds(elapsed), f"{peak / 2**20:,.0f} MiB"
    code = "import sklearn, pandas, timeit; print(timeit.timeit('import skdual', number=1))"
    yield (
        "`import skdual`, after scikit-learn and pandas",
        seconds(min(float(python("-c", code)) for _ in range(5))),
        "",
    )


if __name__ == "__main__":
    measure(sys.argv[1], int(sys.argv[2]))
