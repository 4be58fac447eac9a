import pickle
import subprocess
import sys
import tracemalloc

import numpy as np
import pandas as pd
import pytest
from scipy import sparse
from sklearn.ensemble import RandomForestRegressor
from sklearn.linear_model import Ridge
from support import explain, regression

import skdual
from skdual import DualExplainer, WeightMatrix
from skdual.diagnostics import (
    CumulativeContributions,
    ForecastDiagnostics,
    GroupWeights,
    HistoricalImportance,
    ObservationContributions,
    ObservationWeights,
    TopObservations,
)


@pytest.fixture
def W(monthly):
    return explain(Ridge(), *monthly)


def test_selecting_queries(W):
    frame = W.to_frame()
    mask = pd.Series(W.prediction > 3, W.test_index)
    for chosen, expected in [
        (W[3], frame.iloc[[3]]),
        (W[-1], frame.iloc[[-1]]),
        (W[2:9:3], frame.iloc[2:9:3]),
        (W[[5, 1, 5]], frame.iloc[[5, 1, 5]]),
        (W[mask.to_numpy()], frame[mask]),
        (W[mask[::-1]], frame[mask]),
        (W.loc["1980-03-01"], frame.iloc[[2]]),
        (W.loc["1980-03":"1980-05"], frame.iloc[2:5]),
        (W[::-1].loc["1980-03":"1980-05"], frame.iloc[[4, 3, 2]]),
        (W.loc[frame.index[[4, 0]]], frame.iloc[[4, 0]]),
        (W[:0], frame.iloc[:0]),
    ]:
        pd.testing.assert_frame_equal(chosen.to_frame(), expected, check_freq=False)
        np.testing.assert_allclose(chosen.prediction, expected.to_numpy() @ W.target)
    with pytest.raises(TypeError, match="loc"):
        W["1980"]
    with pytest.raises(KeyError):
        W.loc["1999"]


def test_products_follow_labels(W, monthly):
    X, y, _ = monthly
    pd.testing.assert_frame_equal(W @ X, W.to_frame() @ X)
    pd.testing.assert_series_equal(W @ y[::-1], (W.to_frame() @ y).rename("inflation"))
    for spoiled in (y.reset_index(drop=True), y[1:], y.shift(1, freq="MS")):
        with pytest.raises(ValueError, match="labels do not match"):
            W @ spoiled
    with pytest.raises(ValueError, match="120 training rows"):
        W @ np.ones(3)
    with pytest.raises(ValueError, match="NaN"):
        W @ y.mask(y > 5)


def test_the_index_of_y_counts_as_positions(monthly):
    X, y, X_new = monthly
    y = y.shift(freq="MS")  # labelled by the month that is forecast
    W = explain(Ridge(), X, y, X_new)
    np.testing.assert_allclose(W @ y, W.prediction)


def test_with_index(monthly):
    X, y, X_new = monthly
    W = explain(Ridge(), X.to_numpy(), y.to_numpy(), X_new.to_numpy())
    dated = W.with_index(test=X_new.index, train=X.index.to_numpy())
    np.testing.assert_allclose(dated @ y, W.prediction)
    assert isinstance(W.train_index, pd.RangeIndex)
    with pytest.raises(ValueError, match="12 labels for 120 rows"):
        W.with_index(train=X_new.index)


def test_it_is_immutable(W):
    for each in (W, pickle.loads(pickle.dumps(W))):
        for values in (each.prediction, each.offset, each.error, each.target, each.fold):
            with pytest.raises(ValueError, match="read-only"):
                values[0] = 1
        with pytest.raises(AttributeError):
            each.route = "other"
    W.to_numpy()[:] = 0
    assert W.to_numpy().any()
    np.testing.assert_array_equal(W.window(3), np.arange(120))


@pytest.mark.parametrize("form", [np.array, sparse.coo_matrix, pd.DataFrame])
def test_from_array(form):
    weights = np.array([[0.5, 0, 0.5], [-1, 2, 0]])
    given = form(weights)
    W = WeightMatrix.from_array(given, pd.Series([1, 2, 5], list("abc")), test_index=["x", "y"])
    given *= 0
    np.testing.assert_array_equal(W, [[0.5, 0, 0.5], [-1, 2, 0]])
    np.testing.assert_array_equal(W.prediction, [3, 3])
    assert W.train_index.tolist() == list("abc")
    with pytest.raises(ValueError, match="3 columns"):
        WeightMatrix.from_array(weights, [1, 2])


def test_from_a_labelled_frame_aligns_the_target():
    weights = pd.DataFrame([[1.0, 0]], columns=["a", "b"])
    assert WeightMatrix.from_array(weights, pd.Series({"b": 2, "a": 7})).prediction[0] == 7


def test_representations_are_short_and_escaped(W):
    assert "ridge (exact)" in repr(W)
    assert "1970-01-01 to 1979-12-01" in repr(W)
    assert len(repr(W).splitlines()) < 8
    assert "<b>" not in W.with_index(test=["<b>"] * 12)._repr_html_()


@pytest.mark.parametrize(
    "request_",
    [
        WeightMatrix.to_numpy,
        WeightMatrix.to_frame,
        WeightMatrix.to_sparse,
        np.asarray,
        ObservationWeights().transform,
        ObservationContributions().transform,
        CumulativeContributions().transform,
    ],
    ids=lambda function: getattr(function, "__self__", function).__class__.__name__,
)
def test_size_limit(W, request_):
    skdual.set_config(max_bytes=10_000)
    with pytest.raises(MemoryError, match=r"KiB, over the limit of 9.8 KiB.*TopObservations"):
        request_(W)
    assert len(ForecastDiagnostics().transform(W)) == 12


@pytest.mark.skipif(sys.platform != "linux", reason="needs a limit on address space")
def test_a_60_gb_matrix_is_ordinary_under_a_memory_cap():
    code = """
import os, resource
os.environ["OPENBLAS_NUM_THREADS"] = "1"
import numpy as np, skdual
from sklearn.linear_model import Ridge
from skdual.diagnostics import ObservationWeights
used = int(open("/proc/self/statm").read().split()[0]) * resource.getpagesize()
resource.setrlimit(resource.RLIMIT_AS, (used + 2**30,) * 2)
X = np.random.default_rng(0).normal(size=(300_000, 5))
W = skdual.DualExplainer(Ridge()).fit(X, X[:, 0]).explain(X[:25_000])
assert np.allclose(W @ np.ones(300_000), 1)
for request in (np.asarray, type(W).to_sparse, ObservationWeights().transform):
    try:
        request(W)
    except MemoryError as error:
        print(error)
"""
    printed = subprocess.run(
        [sys.executable, "-c", code], capture_output=True, text=True, check=True
    ).stdout
    assert printed.count("over the limit of 4.0 GiB") == 3
    assert "55.9 GiB" in printed


def test_forest_weights_stay_sparse_on_50_000_rows():
    X, y, *_ = regression(50_000)
    model = RandomForestRegressor(3, random_state=0).fit(X, y)
    tracemalloc.start()
    explainer = DualExplainer(model).fit(X, y)
    W = explainer.explain(X[:2000])
    for transformer in (
        ForecastDiagnostics(),
        TopObservations(),
        GroupWeights({"a": (0, 99)}),
        HistoricalImportance(),
    ):
        transformer.transform(W)
    matrix = W.to_sparse()
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 8 * 2000 * 50_000 / 20
    assert abs(matrix[500:600] - explainer.explain(X[500:600]).to_sparse()).max() == 0


def test_progress_is_shown_on_request(monthly, capsys):
    explain(Ridge(), *monthly).to_numpy()
    assert not capsys.readouterr().err
    explain(Ridge(), *monthly, verbose=True).to_numpy()
    assert "Weights" in capsys.readouterr().err
