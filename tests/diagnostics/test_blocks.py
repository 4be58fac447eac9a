"""Tables do not depend on how their queries fall into blocks and folds."""

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import sparse

from skdual import WeightMatrix, concat
from skdual import diagnostics as d
from skdual.diagnostics import _base as tables
from skdual.operators import _base


@st.composite
def backtests(draw):
    """Draw tied weights from three models on shuffled rows, with their windows and a batch size."""
    rng = np.random.default_rng(draw(st.integers(0, 10**6)))
    n_rows, fill = draw(st.sampled_from([5, 120])), draw(st.sampled_from([0.03, 1]))
    y, form = rng.normal(size=n_rows).round(1), draw(st.sampled_from([np.array, sparse.csr_array]))
    parts = [WeightMatrix.from_array(np.zeros((0, n_rows)), y, train_index=np.arange(n_rows) + 1)]
    for _ in range(3):
        rows = rng.permutation(n_rows)[: rng.integers(1, n_rows + 1)]
        shape = rng.integers(1, 5), len(rows)
        own = rng.normal(size=shape).round(1) * (rng.random(shape) < fill)
        parts.append(WeightMatrix.from_array(form(own), y[rows], train_index=rows + 1))
    W = concat(parts)
    W = W[rng.permutation(len(W))].with_index(test=range(len(W)))
    inside = np.array([np.isin(np.arange(n_rows), W.window(i)) for i in range(len(W))])
    return W, W.to_numpy(), inside, draw(st.sampled_from([1, 3, 100]))


def in_batches(function, W, n_queries):
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(_base, "_BLOCK_ENTRIES", n_queries * W.shape[1])
        patch.setattr(_base, "_EFFICIENT_ROWS", 1)
        patch.setattr(tables, "_PADDED_ENTRIES", 2 * n_queries)
        return function(W)


@given(backtests(), st.sampled_from([1, 4]), st.sampled_from(["abs_weight", "contribution"]))
def test_leaders_come_from_each_querys_window(case, n, sort_by):
    W, entries, inside, batch = case
    scores = abs(entries) if sort_by == "abs_weight" else entries * W.target
    order = np.argsort(np.where(inside, -scores, np.inf), axis=1, kind="stable")[:, :n]
    table = in_batches(d.TopObservations(n, sort_by).transform, W, batch)
    np.testing.assert_array_equal(table["train_row"], order[np.take_along_axis(inside, order, 1)])
    np.testing.assert_array_equal(table["weight"], entries[table["test_row"], table["train_row"]])


@given(backtests())
def test_revisions_between_any_two_windows(case):
    W, entries, inside, batch = case
    names = {(True, True): "shift", (False, True): "entering", (True, False): "leaving"}
    expected = []
    for i in range(1, len(W)):
        for j in np.flatnonzero(inside[i - 1] | inside[i]):
            change = (entries[i, j] - entries[i - 1, j]) * W.target[j]
            expected.append((i, j, names[inside[i - 1, j], inside[i, j]], change))
        expected.append((i, -1, "offset", 0.0))
    columns = ["test_row", "train_row", "component", "contribution"]
    table = in_batches(d.ForecastRevision().transform, W, batch)
    pd.testing.assert_frame_equal(table[columns], pd.DataFrame(expected, columns=columns))


@given(backtests())
def test_concentration_counts_each_querys_window(case):
    W, entries, inside, batch = case
    counts = np.ceil(inside.sum(axis=1) / 4).astype(int)
    top = [np.sort(abs(row))[-count:].sum() for row, count in zip(entries, counts, strict=True)]
    table = in_batches(d.ForecastDiagnostics(0.25).transform, W, batch)
    np.testing.assert_allclose(table["concentration"].fillna(0) * table["gross_leverage"], top)


@given(backtests(), st.integers(0, 100))
def test_running_sums_in_any_selection(case, seed):
    W, entries, _, batch = case
    firms = np.random.default_rng(seed).integers(0, 2, len(W))
    days = pd.date_range("2020", periods=len(W))
    sums = W.with_index(test=pd.MultiIndex.from_arrays([days, firms])).cumsum()
    expected = np.tril(firms[:, None] == firms) @ entries
    for rows in (np.arange(len(W)), np.random.default_rng(seed).integers(0, len(W), 8)):
        np.testing.assert_allclose(
            in_batches(np.array, sums[rows], batch), expected[rows], atol=1e-12
        )
    L = np.linspace(-1, 2, len(W))
    np.testing.assert_allclose((L @ sums).to_numpy()[0], L @ expected, atol=1e-12)
