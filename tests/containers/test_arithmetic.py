"""Arithmetic on weight matrices, against the same on their dense entries."""

import pickle
import tracemalloc
from typing import NamedTuple

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy import sparse
from sklearn.ensemble import GradientBoostingRegressor, RandomForestRegressor
from sklearn.linear_model import Lasso, LogisticRegression, Ridge
from sklearn.model_selection import TimeSeriesSplit
from sklearn.neighbors import KNeighborsRegressor

from skdual import DualExplainer, DualInterpretationResult, WeightMatrix, concat, diagnostics
from skdual.model_selection import cross_explain

DATES = pd.period_range("1990-01", periods=86, freq="M", name="date")
RNG = np.random.default_rng(0)
X = pd.DataFrame(RNG.normal(size=(86, 3)), DATES, list("abc"))
Y = 4 + X["a"] - X["b"] ** 2 + RNG.normal(size=86)


def explained(model, rows=slice(80)):
    return DualExplainer(model).fit(X[rows], Y[rows]).explain(X[80:])


MATRICES = [
    explained(Ridge()),
    explained(Lasso(0.2, tol=1e-9), slice(20, 70)),
    explained(RandomForestRegressor(2), slice(50)),
    explained(KNeighborsRegressor(1), slice(10, 80)),
    explained(GradientBoostingRegressor(n_estimators=3)),
    cross_explain(Ridge(), X, Y, cv=TimeSeriesSplit(3, test_size=2, max_train_size=30)),
]


class Dense(NamedTuple):
    """Entries and windows over all dates, and the offset, prediction and error as columns."""

    entries: np.ndarray
    windows: np.ndarray
    rest: np.ndarray

    @classmethod
    def of(cls, W):
        entries = W.to_frame().reindex(columns=DATES, fill_value=0).to_numpy()
        windows = [DATES.isin(W.train_index[W.window(i)]) for i in range(len(W))]
        return cls(entries, np.array(windows), np.column_stack([W.offset, W.prediction, W.error]))

    def mixed(self, L):
        return Dense(L @ self.entries, (L != 0) @ self.windows, L @ self.rest)


def apply(name, W, dense, other, rng):
    """Return the result of one operation, and the same in NumPy."""
    numbers, theirs = rng.uniform(1, 2, 6), Dense.of(other)
    L = rng.normal(size=(6, 6)) * (rng.random((6, 6)) < 0.3) + np.eye(6)
    match name:
        case "scale":
            return numbers * W, dense.mixed(np.diag(numbers))
        case "divide":
            return -W / 4, dense.mixed(np.eye(6) / -4)
        case "shift":
            return W - numbers, dense._replace(rest=dense.rest - np.outer(numbers, [1, 1, 0]))
        case "subtract":
            windows = dense.windows | theirs.windows
            return W - other[::-1], Dense(
                dense.entries - theirs.entries, windows, dense.rest - theirs.rest
            )
        case "mix":
            return (L @ W if L[0, 1] else W.combine(sparse.csr_array(L))).with_index(
                test=DATES[80:]
            ), dense.mixed(L)
        case "cumsum":
            return W[::-1].cumsum()[::-1], dense.mixed(np.tri(6))
    parts = (np.vstack([a[:2], b[2:]]) for a, b in zip(dense, theirs, strict=True))
    return concat([W[:2], other[2:]]), Dense(*parts)


OPERATIONS = st.sampled_from(["scale", "divide", "shift", "subtract", "mix", "cumsum", "concat"])


@settings(max_examples=6 * settings().max_examples)
@given(names=st.lists(OPERATIONS, min_size=1, max_size=4), seed=st.integers(0, 10**6))
def test_any_chain_of_operations_matches_numpy(names, seed):
    rng = np.random.default_rng(seed)
    W = MATRICES[rng.integers(6)]
    dense = Dense.of(W)
    for name in names:
        W, dense = apply(name, W, dense, MATRICES[rng.integers(6)], rng)
    for found, expected in zip(Dense.of(pickle.loads(pickle.dumps(W))), dense, strict=True):
        np.testing.assert_allclose(found, expected, atol=1e-10)
    entries, Z = W.to_numpy(), rng.normal(size=(W.shape[1], 2))
    np.testing.assert_allclose(entries @ W.target + W.offset + W.error, W.prediction, atol=1e-9)
    np.testing.assert_allclose(W @ Z, entries @ Z, atol=1e-10)
    np.testing.assert_allclose(W[[4, 1]].to_numpy(), entries[[4, 1]], atol=1e-10)
    np.testing.assert_allclose(W.to_sparse().toarray(), entries, atol=1e-10)
    channels = W.channels.values()
    np.testing.assert_allclose(sum(each.to_numpy() for each in channels), entries, atol=1e-10)
    np.testing.assert_allclose(sum(each.offset for each in channels), W.offset, atol=1e-10)
    assert W.train_index.is_monotonic_increasing


def test_every_table_and_the_report_work_on_a_combination():
    ridge, lasso, forest = MATRICES[:3]
    W = (0.5 * ridge + 0.5 * forest).cumsum() + 100
    assert (W.route, W.exact, (ridge + lasso).exact) == ("ridge+random_forest", True, False)
    assert list(W.channels) == ["ridge", "random_forest", "constant"]
    groups = {"early": ("1990", "1992")}
    tables = DualInterpretationResult.from_weights(W, groups=groups).to_tables()
    assert len(tables["dual_forecast_diagnostics"]) == 6
    path = diagnostics.CumulativeContributions().transform(W[5])["cumulative"]
    assert path.iloc[-1] == pytest.approx(100 + (ridge.prediction + forest.prediction).sum() / 2)
    assert diagnostics.ForecastRevision(groups).transform(W)["contribution"].notna().all()


def test_a_difference_says_why_two_models_disagree():
    ridge, boosting, groups = MATRICES[0], MATRICES[4], pd.Grouper(freq="YS")
    a = (ridge - boosting).attribute(groups)
    np.testing.assert_allclose(
        a.values, ridge.attribute(groups).values - boosting.attribute(groups).values, atol=1e-12
    )
    np.testing.assert_allclose(a.values.sum(axis=1), ridge.prediction - boosting.prediction)


def test_pandas_operands_are_matched_by_label():
    W = MATRICES[0]
    factors = pd.Series(np.arange(1.0, 7), W.test_index)[::-1]
    for result in (W * factors, factors * W, np.float64(1) * (W / (1 / factors))):
        np.testing.assert_allclose(result.prediction, W.prediction * np.arange(1, 7))
    np.testing.assert_allclose((factors - W).prediction, np.arange(1, 7) - W.prediction)
    L = pd.DataFrame([[1, 1, 1, 0, 0, 0], [0, 0, 0, 0, 0, 3]], ["late", "first"], factors.index) / 3
    mixed = W.combine(L)
    assert mixed.test_index.tolist() == ["late", "first"]
    np.testing.assert_allclose(mixed.prediction, [W.prediction[3:].mean(), W.prediction[0]])
    assert (np.full(6, 1 / 6) @ W).prediction == pytest.approx([W.prediction.mean()])
    with pytest.raises(ValueError, match="queries that W does not have"):
        W[:5].combine(L)


def test_a_panel_is_cumulated_for_each_entity(panel):
    X, y = panel
    W = DualExplainer(Ridge()).fit(X[:250], y[:250]).explain(X[250:].sample(frac=1, random_state=0))
    expected = W.to_frame().sort_index().groupby("symbol").cumsum().loc[W.test_index]
    pd.testing.assert_frame_equal(W.cumsum().to_frame(), expected)
    with pytest.raises(ValueError, match="cannot be put in sequence"):
        W.with_index(test=W.test_index.get_level_values("date")).cumsum()


def test_concat_labels_and_folds():
    W = concat({"ridge": MATRICES[0], "backtest": MATRICES[5]})
    assert W.test_index[7] == ("backtest", DATES[81])
    assert W.fold.tolist() == [0] * 6 + [1, 1, 2, 2, 3, 3]
    plain = WeightMatrix.from_array([[0.5, 0.5]], [1.0, 2.0], offset=3)
    assert concat([plain, plain]).test_index.tolist() == [0, 1]
    assert concat([plain, plain]).prediction.tolist() == [4.5, 4.5]


def test_long_sums_stay_flat_and_cumulating_forms_no_square():
    total = sum([MATRICES[0]] * 400)
    np.testing.assert_allclose(
        pickle.loads(pickle.dumps(total)).to_numpy(), 400 * MATRICES[0].to_numpy()
    )
    W = DualExplainer(Ridge()).fit(X.to_numpy(), Y).explain(np.resize(X, (20_000, 3)))
    tracemalloc.start()
    last = W.cumsum()[-1]
    assert last.to_numpy() @ Y == pytest.approx(W.prediction.sum())
    assert tracemalloc.get_traced_memory()[1] < 2e7
    tracemalloc.stop()


def other_target():
    return DualExplainer(Ridge()).fit(X[:80], 2 * Y[:80]).explain(X[80:])


@pytest.mark.parametrize(
    ("operation", "error", "message"),
    [
        (lambda W: W + other_target(), ValueError, "199.-.. has the outcome"),
        (lambda W: concat([W, other_target()]), ValueError, "different targets"),
        (lambda W: W + W[:3], ValueError, "do not line up.*concat"),
        (lambda W: W[:3] + W[3:], ValueError, "do not line up"),
        (
            lambda W: W + W.with_index(train=DATES[:80].to_timestamp()),
            ValueError,
            "labels of one kind",
        ),
        (
            lambda W: W + W.with_index(train=DATES[:80].asfreq("D")),
            ValueError,
            "labels of one kind",
        ),
        (
            lambda W: W + W.with_index(train=DATES[:80].asfreq("Y").asfreq("M")),
            ValueError,
            "labels repeat",
        ),
        (
            lambda W: W + DualExplainer(LogisticRegression()).fit(X, Y > 3).explain(X[80:]),
            ValueError,
            "scale",
        ),
        (
            lambda W: concat([W, W.with_index(test=list("abcdef"))]),
            ValueError,
            "labels of one kind",
        ),
        (lambda W: W * W, TypeError, "product of two"),
        (lambda W: W / 0, ZeroDivisionError, "zero"),
        (lambda W: W * np.ones(80), ValueError, "all 6 rows"),
        (lambda W: W * np.ones((6, 80)), ValueError, "to_numpy"),
        (lambda W: W + np.nan, ValueError, "NaN"),
        (lambda W: np.ones((2, 5)) @ W, ValueError, "6 queries"),
        (lambda W: concat([]), TypeError, "one or more"),
        (lambda W: concat(W), TypeError, "list or a dict"),
    ],
)
def test_refusals(operation, error, message):
    with pytest.raises(error, match=message):
        operation(MATRICES[0])


def test_dates_as_keys_are_origins_and_not_the_time():
    W = MATRICES[0].with_index(test=DATES[80:].to_timestamp().rename("ds"))
    both = concat({pd.Timestamp("1996-08-31"): W[:3], pd.Timestamp("1996-09-30"): W[1:4]})
    expected = np.r_[W.prediction[:3].cumsum(), W.prediction[1:4].cumsum()]
    np.testing.assert_allclose(both.cumsum().prediction, expected)
    last_levels = pd.Series([10.0, 20.0], both.test_index.unique("key"))
    np.testing.assert_allclose((both + last_levels).offset, [10] * 3 + [20] * 3)
