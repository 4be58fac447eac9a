import math

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import sparse
from sklearn.base import clone
from sklearn.ensemble import BaggingRegressor, GradientBoostingRegressor, RandomForestRegressor
from sklearn.kernel_ridge import KernelRidge
from sklearn.linear_model import Lasso, Ridge
from support import explain, regression

from skdual import WeightMatrix, dual_interpretation
from skdual import diagnostics as d
from skdual.operators import Factored, _base


@st.composite
def matrices(draw):
    """Draw weights with ties, zeros and empty rows, held densely or sparsely."""
    rng = np.random.default_rng(draw(st.integers(0, 10**6)))
    shape = draw(st.integers(1, 7)), draw(st.sampled_from([2, 9, 400]))
    entries = rng.normal(size=shape).round(1) * (
        rng.random(shape) < draw(st.sampled_from([0.02, 0.4, 1]))
    )
    form = draw(st.sampled_from([np.array, sparse.csr_array]))
    return entries, WeightMatrix.from_array(form(entries), rng.normal(size=shape[1]).round(1))


@given(matrices(), st.sampled_from([0.05, 0.5, 1]))
def test_forecast_diagnostics(case, top_q):
    entries, W = case
    table = d.ForecastDiagnostics(top_q).transform(W)
    k = max(1, math.ceil(top_q * W.shape[1]))
    for i, w in enumerate(entries):
        gross = abs(w).sum() or np.nan
        expected = {
            "test_row": i,
            "test_index": i,
            "concentration": np.sort(abs(w))[-k:].sum() / gross,
            "short_position": w[w < 0].sum(),
            "short_position_abs": -w[w < 0].sum(),
            "leverage": w.sum(),
            "gross_leverage": abs(w).sum(),
            "turnover": abs(w - entries[i - 1]).sum() if i else np.nan,
            "effective_n": gross**2 / ((w**2).sum() or np.nan),
            "top_q": top_q,
            "top_k": k,
            "n_train": len(w),
        }
        assert list(table) == list(expected)
        np.testing.assert_allclose(table.iloc[i], list(expected.values()), atol=1e-12)


@pytest.mark.parametrize("sort_by", ["weight", "abs_weight", "contribution", "abs_contribution"])
@given(matrices(), st.sampled_from([1, 3, 20]))
def test_top_observations(sort_by, case, n):
    entries, W = case
    scores = entries * W.target if "contribution" in sort_by else entries
    scores = abs(scores) if "abs" in sort_by else scores
    expected = np.argsort(-scores, axis=1, kind="stable")[:, :n]
    table = d.TopObservations(n, sort_by).transform(W)
    np.testing.assert_array_equal(table["train_row"], expected.ravel())
    np.testing.assert_array_equal(table[sort_by], np.take_along_axis(scores, expected, 1).ravel())
    np.testing.assert_array_equal(table["rank"], np.tile(np.arange(expected.shape[1]) + 1, len(W)))


@given(matrices(), st.booleans())
def test_group_weights_and_importance(case, scattered):
    entries, W = case
    rows = np.arange(W.shape[1])
    masks = {"a": rows % 2 == 0 if scattered else rows < len(rows) / 2, "b": rows < len(rows) / 3}
    table = d.GroupWeights(masks).transform(W).set_index("episode_group")
    for name, mask in (masks | {"other": ~(masks["a"] | masks["b"])}).items():
        w, c = entries[:, mask], (entries * W.target)[:, mask]
        expected = [w.sum(1), abs(w).sum(1), [mask.sum()] * len(W), c.sum(1), abs(c).sum(1)]
        np.testing.assert_allclose(table.loc[[name]].iloc[:, 2:].T, expected, atol=1e-12)
    importance, gross = d.HistoricalImportance().transform(W), abs(entries).sum() or np.nan
    expected = [entries.mean(0), abs(entries).mean(0), abs(entries).sum(0) / gross]
    np.testing.assert_allclose(
        importance[["mean_weight", "mean_abs_weight", "share"]].T, expected, atol=1e-12
    )


@pytest.mark.parametrize("center", [False, True])
@pytest.mark.parametrize(
    "model", [Lasso(0.2, tol=1e-2), KernelRidge(kernel="rbf")], ids=["offset", "levered"]
)
def test_contributions_sum_to_the_prediction_less_the_error(monthly, model, center):
    W = explain(model, *monthly)
    table = d.ObservationContributions(center, include_base=True).transform(W)
    np.testing.assert_allclose(
        table.groupby("test_row")["contribution"].sum(), W.prediction - W.error, atol=1e-12
    )
    base, episodes = table[table["channel"] == "base"], table[table["channel"] == "episode"]
    assert (base["train_row"] == -1).all()
    assert base["train_index"].isna().all()
    expected = W.to_numpy() * (W.target - center * W.target.mean())
    np.testing.assert_allclose(episodes["contribution"], expected.ravel())


def test_the_path_runs_in_time_order(monthly):
    X, y, X_new = monthly
    W = explain(Lasso(0.2), X[::-1], y[::-1], X_new[:1])
    w = W.to_frame().iloc[0].sort_index()
    expected = y.mean() * w.sum() + W.offset[0] + (w * (y - y.mean())).cumsum()
    table = d.CumulativeContributions().transform(W)
    np.testing.assert_allclose(table["cumulative"], expected)
    assert table["train_index"].tolist() == X.index.tolist()


def test_normalised_weights():
    W = WeightMatrix.from_array([[1, 3], [1, -1]], [0, 1])
    np.testing.assert_array_equal(
        d.ObservationWeights(True).transform(W)["weight"], [0.25, 0.75, np.nan, np.nan]
    )


@pytest.mark.parametrize("model", [Ridge(), RandomForestRegressor(2)], ids=["dense", "sparse"])
def test_turnover_follows_each_entity_across_blocks(panel, model, monkeypatch):
    X, y = panel
    W = explain(model, X[:250], y[:250], X[250:].drop(X.index[262]))
    expected = W.to_frame().groupby("symbol").diff().abs().sum(axis=1, min_count=1)
    monkeypatch.setattr(_base, "_BLOCK_ENTRIES", 1)
    monkeypatch.setattr(_base, "_EFFICIENT_ROWS", 4)
    table = d.ForecastDiagnostics().transform(W)
    assert list(table)[:3] == ["test_row", "test_date", "test_symbol"]
    np.testing.assert_allclose(table["turnover"], expected)
    by_date = W.to_frame().groupby("date").diff().abs().sum(axis=1, min_count=1)
    np.testing.assert_allclose(d.ForecastDiagnostics(by="date").transform(W)["turnover"], by_date)


def test_bad_parameters(monthly):
    W = explain(Ridge(), *monthly)
    with pytest.warns(UserWarning, match="is a share"):
        assert (d.ForecastDiagnostics(5).transform(W)["top_k"] == 120).all()
    for transformer, message in [
        (d.ForecastDiagnostics(0), "top_q"),
        (d.ForecastDiagnostics(by="symbol"), "no level"),
        (d.TopObservations(0), "n must be"),
        (d.TopObservations(sort_by="size"), "sort_by"),
        (d.AnalogyStability(), "differ only by chance"),
    ]:
        with pytest.raises(ValueError, match=message):
            transformer.transform(W)
    with pytest.raises(TypeError, match="from_array"):
        d.TopObservations().transform(W.to_numpy())


@pytest.mark.parametrize("name", d.__all__)
def test_tables_are_plain_frames(panel, name, tmp_path):
    pytest.importorskip("pyarrow")
    X, y = panel
    W = explain(RandomForestRegressor(4), X[:250], y[:250], X[250:260])
    groups = (
        {"groups": pd.Grouper(freq="4W")} if name in ("GroupWeights", "ForecastRevision") else {}
    )
    options = {"include_base": True} if name == "ObservationContributions" else groups
    table = clone(getattr(d, name)(**options)).fit_transform(W)
    assert type(table) is pd.DataFrame
    assert not table.attrs
    table.to_parquet(tmp_path / "table.parquet")
    pd.testing.assert_frame_equal(
        pd.read_parquet(tmp_path / "table.parquet").dropna(), table.dropna(), check_dtype=False
    )


@pytest.mark.parametrize(
    "model",
    [RandomForestRegressor(8, min_samples_leaf=3), BaggingRegressor(Ridge(), 8)],
    ids=["forest", "bagging"],
)
def test_analogy_stability(model):
    X, y, X_new, _ = regression()
    W = explain(model, X, y, X_new)
    members = 8 * np.array([channel.to_numpy() for channel in W.channels.values()])
    table = d.AnalogyStability(4).transform(W)
    top = d.TopObservations(4).transform(W)
    pd.testing.assert_frame_equal(table.iloc[:, :6], top.iloc[:, :6])
    errors = members.std(axis=0, ddof=1) / np.sqrt(8)
    np.testing.assert_allclose(table["standard_error"], errors[top["test_row"], top["train_row"]])
    first, second = (
        np.argsort(-abs(sum(half / 8)), axis=1, kind="stable")[:, :4]
        for half in (members[:4], members[4:])
    )
    overlap = [len(set(a) & set(b)) / 4 for a, b in zip(first, second, strict=True)]
    np.testing.assert_allclose(table["overlap"], np.repeat(overlap, 4))
    with pytest.raises(ValueError, match="gradient_boosting route"):
        d.AnalogyStability().transform(explain(GradientBoostingRegressor(n_estimators=2), X, y))


def test_tables_are_lazy_and_share_one_pass(monthly, monkeypatch):
    produced, entries = [], Factored.entries
    monkeypatch.setattr(
        Factored, "entries", lambda self: produced.append(self.shape[0]) or entries(self)
    )
    result = dual_interpretation(Ridge(), *monthly, groups={"early": ("1970", "1972")}, top_n=3)
    assert not produced
    tables = result.to_tables("gdp")
    assert produced == [12]
    assert list(tables) == [
        "gdp_observation_weights",
        "gdp_observation_contributions",
        "gdp_forecast_diagnostics",
        "gdp_top_observations",
        "gdp_group_observation_weights",
        "gdp_metadata",
    ]
    pd.testing.assert_frame_equal(
        result.top_observations, d.TopObservations(3).transform(result.matrix)
    )
    assert dual_interpretation(Ridge(), *monthly).group_weights is None
    with pytest.raises(ValueError, match="matches no training row"):
        dual_interpretation(Ridge(), *monthly, groups={"late": ("1999", "2000")})


@pytest.mark.parametrize(
    ("model", "settings"),
    [
        (
            Ridge(2.0),
            {
                "method": "ridge",
                "lambda_": 2.0,
                "add_intercept": True,
                "ridge_penalty_scale": "none",
            },
        ),
        (
            KernelRidge(0.5, kernel="rbf", gamma=0.2),
            {"method": "krr", "lambda_": 0.5, "kernel": "gaussian", "sigma": 0.2},
        ),
        (
            RandomForestRegressor(30, min_samples_leaf=5, random_state=0),
            {"method": "random_forest"},
        ),
    ],
    ids=["ridge", "krr", "forest"],
)
@pytest.mark.filterwarnings("ignore:::macroforecast")
def test_tables_agree_with_macroforecast(monthly, model, settings):
    peer = pytest.importorskip("macroforecast.interpretation.dual")
    X, y, X_new = monthly
    options = {"groups": {"early": list(X.index[:30])}, "center": False, "top_n": 3}
    ours = dual_interpretation(model.fit(X, y), X, y, X_new, **options).to_tables()
    theirs = peer.dual_interpretation(model, X, y, X_new, **settings, **options).to_tables()
    assert list(ours) == list(theirs)
    for name in list(ours)[:-1]:
        shared = [c for c in ours[name] if c in theirs[name] and c != "channel"]
        assert len(shared) >= 6
        pd.testing.assert_frame_equal(
            ours[name][shared], theirs[name][shared], check_dtype=False, atol=1e-9
        )


def test_turnover_on_panels_without_a_date_type():
    index = pd.MultiIndex.from_product([[1990, 1991], ["at", "de"]], names=["year", "country"])
    W = WeightMatrix.from_array([[1], [2], [4], [9]], [1], test_index=index)
    turnover = d.ForecastDiagnostics().transform(W)["turnover"]
    np.testing.assert_array_equal(turnover, [np.nan, np.nan, 3, 7])
    with pytest.warns(UserWarning, match="by="):
        table = d.ForecastDiagnostics().transform(W.with_index(index.set_names(["a", "b"])))
    assert table["turnover"].isna().all()
