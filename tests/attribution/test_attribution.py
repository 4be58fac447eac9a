from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from scipy import stats
from scipy.signal import lfilter
from scipy.stats import spearmanr
from scipy.stats import t as student
from sklearn.linear_model import Ridge
from support import logistic

from skdual import Attribution, LinearShapExplainer
from skdual import attribution as at


def attribution(values, index=None, **fields):
    values = np.array(values, dtype=float)
    zeros = np.zeros(len(values))
    return Attribution(
        values=values,
        base_values=zeros,
        prediction=values.sum(axis=1),
        error=zeros,
        data=values,
        feature_names=list("abcdefgh")[: values.shape[1]],
        index=pd.RangeIndex(len(values)) if index is None else index,
        fold=zeros.astype(int),
        **{"scale": "response"} | fields,
    )


@pytest.fixture
def explained(panel):
    X, y = panel
    return LinearShapExplainer(Ridge()).fit(X, y).explain(X), y


def test_global_importance(explained):
    a, _ = explained
    table = at.GlobalImportance().transform(a)
    expected = a.to_frame().abs().mean().sort_values(ascending=False)
    assert table.to_dict("list") == {
        "feature": list(expected.index),
        "mean_abs_shap": pytest.approx(list(expected)),
        "rank": [1, 2, 3],
    }
    grouped = (
        at.GlobalImportance("symbol")
        .transform(a)
        .pivot(index="group", columns="feature", values="mean_abs_shap")
    )
    np.testing.assert_allclose(
        grouped[a.feature_names], a.to_frame().abs().groupby("symbol").mean()
    )


def test_sign_consistency(explained):
    a, _ = explained
    table = at.SignConsistency({"momentum": "+", "value": 1}).transform(a)
    assert table["actual"].tolist() == [1, -1]
    assert table["consistent"].tolist() == [True, False]
    summed = replace(a, coefficients=np.array([[np.nan, 1, 1]]))
    assert at.SignConsistency({"momentum": 1}).transform(summed)["consistent"].isna().all()
    for expected, source, message in [
        ({"beta": 1}, a, r"unknown features \['beta'\]"),
        ({"value": 0}, a, "1 or -1"),
        ({"a": 1}, attribution([[1]]), "need coefficients"),
    ]:
        with pytest.raises(ValueError, match=message):
            at.SignConsistency(expected).transform(source)


CALLS = attribution([[4, 1], [1, 2], [-4, 0], [6, -1], [0.1, 0], [0, -0.1]])
OUTCOMES = np.array([1, 2, -3, -1, -1, 1.0])


def test_right_and_wrong_by_hand():
    summary = at.ConvictionSummary(0.3).transform(CALLS, OUTCOMES)
    assert summary.to_dict("index") == {
        "right": {
            "n": 3,
            "share": 0.75,
            "baseline_share": 0.5,
            "mean_abs_prediction": 4,
            "mean_actual": 0,
            "median_row": 2,
        },
        "wrong": {
            "n": 1,
            "share": 0.25,
            "baseline_share": 0.5,
            "mean_abs_prediction": 5,
            "mean_actual": -1,
            "median_row": 3,
        },
    }
    profile = at.RightWrongProfile(0.3).fit_transform(CALLS, OUTCOMES).set_index("feature")
    np.testing.assert_allclose(profile.loc["a"], [15.1 / 6, 3, 6, 2, 1 / 3, 6, 17 / 3])


def test_no_wrong_calls_gives_nan():
    assert at.RightWrongProfile().transform(CALLS, CALLS.prediction)["shap_wrong"].isna().all()
    wrong = at.ConvictionSummary().transform(CALLS, CALLS.prediction).loc["wrong"]
    assert wrong["n"] == 0
    assert wrong[["mean_actual", "median_row"]].isna().all()


def test_outcomes_are_aligned_or_refused(explained):
    a, y = explained
    summary = at.ConvictionSummary()
    pd.testing.assert_frame_equal(summary.transform(a, y[::-1]), summary.transform(a, y.to_numpy()))
    more = pd.concat([y.rename(str.lower, level="symbol"), y])
    pd.testing.assert_frame_equal(summary.transform(a, more), summary.transform(a, y))
    for spoiled, message in [
        (y.reset_index(drop=True), "labels do not match"),
        (y.to_numpy()[1:], "300 rows"),
        (y.mask(y > 2), "NaN"),
        (y + 100, "one sign"),
    ]:
        with pytest.raises(ValueError, match=message):
            summary.transform(a, spoiled)


def test_class_labels_count_as_signs(panel):
    X, y = panel
    labels = np.where(y > 0, "up", "down")
    explainer = LinearShapExplainer(logistic()).fit(X, labels)
    summary = at.ConvictionSummary(0).transform(explainer.explain(X), labels)
    assert summary.loc["right", "share"] == explainer.estimator_.score(X, labels)
    with pytest.raises(ValueError, match="never holds"):
        at.ConvictionSummary().transform(explainer.explain(X), y > 0)
    with pytest.raises(ValueError, match="continuous"):
        at.ConvictionSummary().transform(explainer.explain(X), y)
    with pytest.raises(ValueError, match="look like probabilities"):
        at.ConvictionSummary().transform(attribution([[0.2], [0.9]], scale="unknown"), [-1, 1])


def test_concentration_risk():
    a = attribution([[1, -7, 2], [3, 3, 4], [0, 0, 0]])
    table = at.ConcentrationRisk().transform(a)
    assert table["top_feature"].tolist()[:2] == ["b", "c"]
    np.testing.assert_allclose(table["share"], [0.7, 0.4, np.nan])
    assert table["concentrated"].tolist() == [True, False, False]
    assert at.ConcentrationRisk(top_k=2).transform(a)["concentrated"].tolist() == [
        True,
        True,
        False,
    ]


def test_a_shap_explanation_serves_too(explained):
    pytest.importorskip("shap")
    a, y = explained
    pd.testing.assert_frame_equal(
        at.GlobalImportance().transform(a.to_shap()), at.GlobalImportance().transform(a)
    )
    pd.testing.assert_frame_equal(
        at.RightWrongProfile().transform(a.to_shap(), y), at.RightWrongProfile().transform(a, y)
    )


def test_the_bootstrap_equals_gathering_whole_dates(explained):
    arch = pytest.importorskip("arch.bootstrap")
    a = explained[0]
    frame = a.to_frame().abs().sample(250, random_state=0)  # unsorted and unbalanced
    dates = np.sort(frame.index.unique("date"))
    sampler = arch.CircularBlockBootstrap(7, np.arange(len(dates)), seed=np.random.default_rng(0))
    by_date = dict(list(frame.groupby("date")))
    draws = np.array(
        [
            pd.concat([by_date[pd.Timestamp(day)] for day in dates[picked]]).mean()
            for (picked,), _ in sampler.bootstrap(30)
        ]
    )
    a = attribution(frame, frame.index)
    table = at.BootstrapImportance(
        30, block_size=7, random_state=np.random.default_rng(0)
    ).transform(a)
    np.testing.assert_allclose(
        table[["ci_low", "ci_median", "ci_high"]].T, np.quantile(draws, [0.025, 0.5, 0.975], axis=0)
    )
    ranking = at.RankingTest(30, block_size=7, random_state=np.random.default_rng(0)).transform(a)
    np.testing.assert_allclose(
        ranking["gap_low"], np.quantile(draws[:, :1] - draws[:, 1:], 0.025, axis=0)
    )


def test_a_ranking_is_claimed_only_where_the_interval_excludes_zero():
    pytest.importorskip("arch")
    values = np.random.default_rng(0).normal(size=(400, 3)) * [1, 1, 0.3]
    assert at.RankingTest(by="rows", random_state=0).transform(attribution(values))[
        "outranks"
    ].tolist() == [False, True]


def test_intervals_cover_on_autocorrelated_panels():
    pytest.importorskip("arch")
    rng, n_dates, n_symbols = np.random.default_rng(0), 250, 4
    index = pd.MultiIndex.from_product([pd.bdate_range("2000", periods=n_dates), range(n_symbols)])
    covered = {"auto": [], 1: []}
    for seed in range(120):
        shocks = rng.normal(size=(n_dates + 100, n_symbols, 3)) + rng.normal(
            size=(n_dates + 100, 1, 3)
        )
        values = lfilter([np.sqrt((1 - 0.9**2) / 2)], [1, -0.9], shocks, axis=0)[100:]
        for size, hits in covered.items():
            table = at.BootstrapImportance(block_size=size, random_state=seed).transform(
                attribution(values.reshape(-1, 3), index)
            )
            hits += list(
                (table["ci_low"] < np.sqrt(2 / np.pi)) & (np.sqrt(2 / np.pi) < table["ci_high"])
            )
    assert np.mean(covered["auto"]) >= 0.85
    assert np.mean(covered[1]) < 0.6


def test_the_bootstrap_needs_periods(explained):
    pytest.importorskip("arch")
    a = explained[0]
    for transformer, source, message in [
        (at.BootstrapImportance(), a.with_index(range(300)), "no dates.*by='rows'"),
        (at.BootstrapImportance(by=np.zeros(300)), a, "one date"),
        (at.BootstrapImportance(block_size=60), a, "fewer than two blocks"),
        (at.BootstrapImportance(confidence=95), a, "between 0 and 1"),
    ]:
        with pytest.raises(ValueError, match=message):
            transformer.transform(source)


def test_information_coefficient(explained):
    api = pytest.importorskip("statsmodels.api")
    a, y = explained
    prediction = pd.Series(a.prediction.round(), a.index)  # with ties
    prediction.iloc[:5] = 0
    result = at.information_coefficient(prediction, y[::-1], horizon=10)
    pairs = pd.DataFrame({"p": prediction, "y": y}).groupby("date")
    expected = np.array(
        [spearmanr(day["p"], day["y"])[0] for _, day in pairs if day["p"].nunique() > 1]
    )
    np.testing.assert_allclose(result.by_date.dropna(), expected, atol=1e-12)
    assert (result.lags, result.n_dates) == (9, len(expected))
    assert result.t_naive == pytest.approx(
        expected.mean() / expected.std(ddof=1) * np.sqrt(len(expected))
    )
    variance = api.stats.sandwich_covariance.S_hac_simple(expected - expected.mean(), 9).item()
    assert result.t_hac == pytest.approx(expected.sum() / np.sqrt(variance))
    assert at.information_coefficient(a, y).mean == at.information_coefficient(a.prediction, y).mean
    with pytest.raises(ValueError, match="at least two dates"):
        at.information_coefficient(prediction[5:10], y[5:10])


def persistent(rng, rho, shape):
    return lfilter(
        [np.sqrt(1 - rho**2)], [1, -rho], rng.normal(size=(shape[0] + 200, *shape[1:])), 0
    )[200:]


def test_intervals_cover_on_short_persistent_series():
    pytest.importorskip("arch")
    rng, dates = np.random.default_rng(0), pd.date_range("2000", periods=120, freq="MS")
    covered, claimed = [], []
    for seed in range(200):
        a = attribution(persistent(rng, 0.95, (120, 2)), dates)
        table = at.BootstrapImportance(60, random_state=seed).transform(a)
        covered += list(
            (table["ci_low"] < np.sqrt(2 / np.pi)) & (np.sqrt(2 / np.pi) < table["ci_high"])
        )
        claimed += list(at.RankingTest(60, random_state=seed).transform(a)["outranks"])
    assert np.mean(covered) >= 0.88
    assert np.mean(claimed) <= 0.1


def test_intervals_stay_tight_on_independent_periods():
    pytest.importorskip("arch")
    values = np.random.default_rng(0).normal(size=(500, 5))
    a = attribution(values, pd.date_range("2000", periods=500))
    widths = at.BootstrapImportance(2000, random_state=0).transform(a)["ci_width"]
    assert widths.mean() == pytest.approx(2 * 1.96 * np.sqrt((1 - 2 / np.pi) / 500), rel=0.1)


@pytest.mark.parametrize(("n_dates", "horizon"), [(250, 20), (120, 12)])
def test_a_persistent_forecast_without_skill_is_seldom_significant(n_dates, horizon):
    pytest.importorskip("statsmodels")
    rng, dates = np.random.default_rng(0), np.repeat(np.arange(n_dates), 12)
    results = []
    for _ in range(500):
        returns = rng.normal(size=(n_dates + horizon, 12)).cumsum(axis=0)
        forecast = persistent(rng, 0.99, (n_dates, 12))
        outcomes = returns[horizon:] - returns[:-horizon]
        results.append(
            at.information_coefficient(
                forecast.ravel(), outcomes.ravel(), by=dates, horizon=horizon
            )
        )
    assert 0.02 <= np.mean([result.p_value < 0.05 for result in results]) <= 0.08
    assert np.mean([abs(result.t_hac) > 1.96 for result in results]) > 0.1


def test_the_p_value_is_that_of_a_regression_on_cosines(explained):
    pytest.importorskip("statsmodels")
    result = at.information_coefficient(*explained, horizon=6)
    waves = np.sqrt(2 / 60) * np.cos(np.pi * np.outer(np.arange(1, 6), np.arange(60) + 0.5) / 60)
    t = np.sqrt(60) * result.mean / np.sqrt(np.mean((waves @ result.by_date.to_numpy()) ** 2))
    assert result.p_value == pytest.approx(2 * student.sf(abs(t), 5))
    assert "p_value" in repr(result)
    assert np.isnan(at.information_coefficient(*explained, horizon=31).p_value)


def test_few_independent_rows_get_students_interval():
    pytest.importorskip("arch")
    values = 5 + np.random.default_rng(0).normal(size=(8, 1))
    table = at.BootstrapImportance(20_000, by="rows", random_state=0).transform(attribution(values))
    low, high = stats.ttest_1samp(values[:, 0], 0).confidence_interval()
    assert table["ci_width"][0] == pytest.approx(high - low, rel=0.05)
