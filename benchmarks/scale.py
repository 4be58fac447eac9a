"""Large problems, each in a fresh process so that its peak memory is its own. Linux only."""

import re
import subprocess
import sys
import time
from pathlib import Path

import numpy as np
from scipy import sparse
from sklearn.ensemble import HistGradientBoostingRegressor, RandomForestRegressor
from sklearn.linear_model import Ridge
from timing import problem, seconds

from skdual import DualExplainer, DualInterpretationResult
from skdual.diagnostics import HistoricalImportance

HEADER = ("`fit`, `explain` and the summary tables", "Time", "Peak memory above inputs and model")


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


CASES = {
    "Ridge, {:,} x 50, 1,000 queries": (Ridge(), lambda n: problem(n, 50, 1000), 1_000_000),
    "100-tree forest, {:,} rows, 10,000 queries": (
        RandomForestRegressor(max_features=2, min_samples_leaf=5, n_jobs=-1),
        lambda n: problem(n, 10, 10_000),
        200_000,
    ),
    "200 boosted trees, {:,} rows, 128 queries": (
        HistGradientBoostingRegressor(max_iter=200, early_stopping=False),
        lambda n: problem(n, 10, 128),
        200_000,
    ),
    "Ridge, {:,} documents x 100,000 terms, 20 queries": (Ridge(), documents, 50_000),
}


def memory(field):
    return 1024 * int(re.search(rf"{field}:\s+(\d+)", Path("/proc/self/status").read_text())[1])


def measure(name, n_rows):
    model, make, _ = CASES[name]
    X, y, X_new = make(n_rows)
    model.fit(X, y).set_params(**{"n_jobs": None} if hasattr(model, "n_jobs") else {})
    Path("/proc/self/clear_refs").write_text("5")  # resets the peak
    before, start = memory("VmRSS"), time.perf_counter()
    W = DualExplainer(model).fit(X, y).explain(X_new)
    result = DualInterpretationResult.from_weights(W, groups=np.arange(n_rows) * 20 // n_rows)
    assert np.allclose(result.diagnostics["leverage"], 1)
    if isinstance(model, RandomForestRegressor):
        HistoricalImportance().transform(W)
    print(time.perf_counter() - start, memory("VmHWM") - before)


def python(*arguments):
    return subprocess.run(
        [sys.executable, *arguments], capture_output=True, text=True, check=True
    ).stdout


def rows():
    for name, (_, _, largest) in CASES.items():
        for n_rows in (largest // 10, largest):
            elapsed, peak = map(float, python(__file__, name, str(n_rows)).split())
            yield name.format(n_rows), seconds(elapsed), f"{peak / 2**20:,.0f} MiB"
    code = "import sklearn, pandas, timeit; print(timeit.timeit('import skdual', number=1))"
    yield (
        "`import skdual`, after scikit-learn and pandas",
        seconds(min(float(python("-c", code)) for _ in range(5))),
        "",
    )


if __name__ == "__main__":
    measure(sys.argv[1], int(sys.argv[2]))
