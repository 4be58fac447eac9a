import joblib
import numpy as np
import pandas as pd
import pytest
import sklearn
from hypothesis import given
from hypothesis import strategies as st
from sklearn.compose import TransformedTargetRegressor, make_column_transformer
from sklearn.ensemble import (
    GradientBoostingClassifier,
    GradientBoostingRegressor,
    RandomForestClassifier,
    RandomForestRegressor,
)
from sklearn.kernel_ridge import KernelRidge
from sklearn.linear_model import Lasso, LogisticRegression, Ridge
from sklearn.metrics.pairwise import rbf_kernel
from sklearn.model_selection import (
    GridSearchCV,
    KFold,
    TimeSeriesSplit,
    cross_val_predict,
    cross_validate,
)
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder, PowerTransformer, StandardScaler
from support import assert_reconstructs, explain, logistic, quietly, regression

from skdual import DualExplainer, LinearShapExplainer
from skdual import diagnostics as d
from skdual.attribution import GlobalImportance, SignConsistency
from skdual.exceptions import ReconstructionError
from skdual.model_selection import (
    PanelTimeSeriesSplit,
    cross_attribute,
    cross_explain,
    make_dual_scorer,
)

ROLLING = TimeSeriesSplit(4, test_size=2, max_train_size=50)
MODELS = [
    Ridge(),
    Lasso(0.1),
    RandomForestRegressor(3, random_state=0),
    GridSearchCV(Ridge(), {"alpha": [1, 50]}, cv=2),
]


@given(
    model=st.sampled_from(MODELS),
    cv=st.builds(
        TimeSeriesSplit,
        st.integers(2, 4),
        gap=st.integers(0, 3),
        max_train_size=st.sampled_from([None, 12]),
    ),
    weighted=st.booleans(),
)
def test_each_row_is_its_own_folds_explanation(model, cv, weighted):
    X, y, _, weights = regression()
    with quietly():
        W = cross_explain(model, X, y, cv=cv, sample_weight=weights if weighted else None)
        for number, (train, test) in enumerate(cv.split(X)):
            alone = explain(
                model, X[train], y[train], X[test], weights[train] if weighted else None
            )
            part, expected = W[W.fold == number], np.zeros((len(test), 80))
            expected[:, train] = alone
            np.testing.assert_array_equal(part.to_numpy() == 0, expected == 0)
            np.testing.assert_allclose(part, expected, atol=1e-14)
            np.testing.assert_array_equal(part.test_index, test)
            np.testing.assert_array_equal(part.window(0), train)
            np.testing.assert_allclose([part.offset, part.error], [alone.offset, alone.error])
            assert train.max() < test.min()
    order = np.random.default_rng(0).permutation(len(W))
    np.testing.assert_allclose(W[order][::2], W.to_numpy()[order][::2], atol=1e-14)
    np.testing.assert_allclose(W[order] @ X, W.to_numpy()[order] @ X, atol=1e-12)


@pytest.mark.parametrize("model", MODELS[:3], ids=["ridge", "lasso", "forest"])
def test_diagnostics_use_each_forecasts_own_window(monthly, model):
    X, y, _ = monthly
    W = cross_explain(model, X, y, cv=ROLLING)
    train, test = list(ROLLING.split(X))[2]
    alone = explain(model, X.iloc[train], y.iloc[train], X.iloc[test])
    part, groups = W[W.fold == 2], {"late": ("1978", "1979")}
    for transformer in (d.ForecastDiagnostics(), d.TopObservations(70), d.GroupWeights(groups)):
        ours, expected = (
            transformer.transform(each).drop(columns="train_row", errors="ignore")
            for each in (part, alone)
        )
        pd.testing.assert_frame_equal(ours, expected)
    np.testing.assert_allclose(
        W.attribute(groups).values[4:6], alone.attribute(groups).values, atol=1e-12
    )
    centred = d.ObservationContributions(center=True).transform(W).query("test_row == 4")
    np.testing.assert_allclose(centred["centered_train_y"], y - y.iloc[train].mean())
    turnover = d.ForecastDiagnostics().transform(W)["turnover"]
    np.testing.assert_allclose(turnover[1:], abs(np.diff(W, axis=0)).sum(axis=1))
    np.testing.assert_allclose(
        sum(channel.to_numpy() for channel in W.channels.values()), W, atol=1e-14
    )


def test_a_finished_backtest_is_not_refitted(monthly):
    X, y, _ = monthly
    done = cross_validate(
        RandomForestRegressor(4), X, y, cv=ROLLING, return_estimator=True, return_indices=True
    )
    W = cross_explain(done, X, y)
    pairs = zip(done["estimator"], done["indices"]["test"], strict=True)
    assert_reconstructs(W, np.concatenate([model.predict(X.iloc[test]) for model, test in pairs]))
    np.testing.assert_array_equal(cross_explain(done["estimator"], X, y, cv=ROLLING), W)
    assert len(d.AnalogyStability(2).transform(W)) == 16
    with pytest.raises(
        ReconstructionError, match=r"Fold 0 \(trained on .*1975-03-01 to 1979-04-01"
    ):
        cross_explain(done, X, y * 2)
    with pytest.raises(ValueError, match="return_estimator=True"):
        cross_explain({"test_score": []}, X, y)


def test_the_latest_outcomes_may_be_unknown(monthly):
    X, y, _ = monthly
    np.testing.assert_array_equal(
        cross_explain(Ridge(), X, y.mask(y.index > "1979-10"), cv=ROLLING),
        cross_explain(Ridge(), X, y, cv=ROLLING),
    )


def test_classifiers_and_precomputed_kernels(monthly):
    X, y, _ = monthly
    labels, forest = np.where(y > 3, "high", "low"), RandomForestClassifier(3, random_state=0)
    W = cross_explain(forest, X, labels, cv=KFold(3), output="high")
    assert_reconstructs(
        W, cross_val_predict(forest, X, labels, cv=KFold(3), method="predict_proba")[:, 0]
    )
    model, K = KernelRidge(kernel="precomputed"), rbf_kernel(X)
    assert_reconstructs(cross_explain(model, K, y, cv=3), cross_val_predict(model, K, y, cv=3))


def test_folds_that_differ_in_target_or_scale_are_refused(monthly):
    X, y, _ = monthly
    learned = TransformedTargetRegressor(Ridge(), transformer=PowerTransformer())
    with quietly(), pytest.raises(ValueError, match="another target"):
        cross_explain(learned, X, y, cv=ROLLING)
    splits = list(ROLLING.split(X))[:2]
    models = [
        m.fit(X.iloc[train], y.iloc[train] > 3)
        for m, (train, _) in zip((logistic(), RandomForestClassifier(2)), splits, strict=True)
    ]
    with pytest.raises(ValueError, match="different things"):
        cross_explain(models, X, y > 3, cv=splits, scale="link")


@pytest.mark.filterwarnings("ignore")
def test_dask_workers_give_the_serial_result(monthly, tmp_path):
    distributed = pytest.importorskip("distributed")
    X, y, _ = monthly
    model = make_pipeline(StandardScaler(), RandomForestRegressor(4))
    serial = cross_explain(model, X, y, cv=ROLLING)
    cluster = distributed.LocalCluster(
        n_workers=2,
        threads_per_worker=1,
        processes=True,
        host="127.0.0.1",
        dashboard_address=None,
        local_directory=str(tmp_path),
    )
    with cluster, distributed.Client(cluster), joblib.parallel_config(backend="dask"):
        spread = cross_explain(model, X, y, cv=ROLLING, n_jobs=-1)
        tops = joblib.Parallel(n_jobs=-1)(
            joblib.delayed(d.TopObservations().transform)(serial[k : k + 4]) for k in (0, 4)
        )
        with pytest.raises(ValueError, match=r"Fold \d \(trained on"):
            cross_explain(model, X, y.mask(y.index == "1979-01"), cv=ROLLING, n_jobs=-1)
    np.testing.assert_array_equal(spread, serial)
    np.testing.assert_array_equal(
        pd.concat(tops)["weight"], d.TopObservations().transform(serial)["weight"]
    )


def test_progress(monthly, capsys):
    cross_explain(Ridge(), *monthly[:2], cv=ROLLING, verbose=True)
    assert "4/4" in capsys.readouterr().err


def test_cross_attribute(panel):
    X, y = panel
    X = X.assign(sector=np.where(np.arange(300) < 200, "old", "new"))
    columns = make_column_transformer(
        (OneHotEncoder(handle_unknown="ignore"), ["sector"]),
        (StandardScaler(), ["momentum", "value"]),
    )
    model, cv = make_pipeline(columns, Ridge()), PanelTimeSeriesSplit(3)
    a = cross_attribute(model, X, y, cv=cv)
    train, test = list(cv.split(X))[2]
    alone = LinearShapExplainer(model).fit(X.iloc[train], y.iloc[train]).explain(X.iloc[test])
    pd.testing.assert_frame_equal(a.to_frame()[a.fold == 2], alone.to_frame())
    assert (
        GlobalImportance(by=a.fold).transform(a).query("rank == 1")["feature"].tolist()
        == ["momentum"] * 3
    )
    signs = SignConsistency({"value": -1}).transform(a)
    assert signs["fold"].tolist() == [0, 1, 2]
    assert signs["coefficient"][2] == alone.coefficients[0, 1]


def test_the_panel_splitter_counts_dates(panel):
    X = panel[0].sample(260, random_state=0)
    dates = X.index.get_level_values("date")
    distinct, options = (
        dates.unique().sort_values(),
        {"gap": 4, "test_size": 6, "max_train_size": 20},
    )
    splits = list(PanelTimeSeriesSplit(3, **options).split(X))
    for ours, theirs in zip(splits, TimeSeriesSplit(3, **options).split(distinct), strict=True):
        for rows, days in zip(ours, theirs, strict=True):
            np.testing.assert_array_equal(np.sort(rows), np.flatnonzero(dates.isin(distinct[days])))
            assert dates[rows].is_monotonic_increasing
    by_groups = PanelTimeSeriesSplit(3, **options).split(X.to_numpy(), groups=dates.to_numpy())
    np.testing.assert_array_equal(next(by_groups)[0], splits[0][0])
    for arguments, message in [
        ((X.to_numpy(),), "as groups"),
        ((X, None, dates.strftime("%m/%d/%y")), "to_datetime"),
    ]:
        with pytest.raises(ValueError, match=message):
            list(PanelTimeSeriesSplit().split(*arguments))


def test_a_search_trades_accuracy_against_shorts(monthly):
    X, y, _ = monthly
    scoring = {"fit": "r2", "shorts": make_dual_scorer("short_position_abs")}
    grid = {"estimator__alpha": [0.1, 1e4]}
    search = GridSearchCV(
        DualExplainer(Ridge()), grid, scoring=scoring, refit="shorts", cv=KFold(2)
    ).fit(X, y)
    assert search.best_params_ == {"estimator__alpha": 1e4}
    assert search.cv_results_["rank_test_fit"].tolist() == [1, 2]
    W = explain(Ridge(0.1), X[60:], y[60:], X[:60]).to_numpy()
    assert search.cv_results_["split0_test_shorts"][0] == pytest.approx(
        np.minimum(W, 0).sum(axis=1).mean()
    )
    inside = make_pipeline(StandardScaler(), DualExplainer(Ridge())).fit(X, y)
    assert make_dual_scorer("leverage", greater_is_better=True)(inside, X, y) == pytest.approx(1)
    with pytest.raises(TypeError, match="Search over DualExplainer"):
        scoring["shorts"](Ridge().fit(X, y), X, y)


@pytest.mark.parametrize("requester", ["model", "explainer"])
def test_sample_weights_follow_metadata_routing(requester):
    X, y, _, weights = regression()
    with sklearn.config_context(enable_metadata_routing=True):
        explainer = DualExplainer(Ridge())
        (explainer.estimator if requester == "model" else explainer).set_fit_request(
            sample_weight=True
        )
        scorer = make_dual_scorer("concentration").set_score_request(sample_weight=True)
        search = GridSearchCV(
            explainer, {"estimator__alpha": [1.0]}, scoring=scorer, cv=KFold(2), error_score="raise"
        )
        search.fit(X, y, sample_weight=weights)
    table = d.ForecastDiagnostics().transform(
        explain(Ridge(), X[40:], y[40:], X[:40], weights[40:])
    )
    assert search.cv_results_["split0_test_score"][0] == pytest.approx(
        -np.average(table["concentration"], weights=weights[:40])
    )


def test_revisions_by_hand(monthly):
    X, y, _ = monthly
    W = cross_explain(Lasso(0.1), X, y, cv=ROLLING)
    table = d.ForecastRevision().transform(W)
    totals = table.groupby("test_row")["contribution"].sum()
    np.testing.assert_allclose(totals, np.diff(W.prediction - W.error), atol=1e-12)
    old, new = W.to_numpy()[1:3] * y.to_numpy()
    parts = table[table["test_row"] == 2].groupby("component")["contribution"].sum()
    assert parts.to_dict() == pytest.approx(
        {
            "shift": (new - old)[64:112].sum(),
            "entering": new[112:114].sum(),
            "leaving": -old[62:64].sum(),
            "offset": W.offset[2] - W.offset[1],
        }
    )
    grouped = d.ForecastRevision({"1979": ["1979"]}).transform(W).query("test_row == 2")
    pd.testing.assert_series_equal(grouped.groupby("component")["contribution"].sum(), parts)
    assert grouped["episode_group"].tolist() == ["1979", "1979", "other", "other", "base"]


def test_revisions_follow_each_entity(panel):
    X, y = panel
    W = cross_explain(Ridge(), X, y, cv=PanelTimeSeriesSplit(2, test_size=2))
    totals = d.ForecastRevision("symbol").transform(W).groupby("test_row")["contribution"].sum()
    expected = pd.Series(W.prediction, W.test_index).groupby("symbol").diff().dropna()
    np.testing.assert_allclose(totals, expected)


def test_forests_of_different_sizes_have_no_common_members(monthly):
    X, y, _ = monthly
    splits = list(ROLLING.split(X))[:2]
    forests = [
        RandomForestRegressor(2 + k).fit(X.iloc[train], y.iloc[train])
        for k, (train, _) in enumerate(splits)
    ]
    with pytest.raises(ValueError, match="same size"):
        d.AnalogyStability().transform(cross_explain(forests, X, y, cv=splits))


def test_the_last_outcomes_of_a_backtest_on_logs(monthly):
    X, y = monthly[0], np.exp(monthly[1])
    y.iloc[-1] = np.nan
    model = TransformedTargetRegressor(Ridge(), func=np.log, inverse_func=np.exp)
    for wrapper in (model, make_pipeline(StandardScaler(), model)):
        W = cross_explain(wrapper, X, y, cv=ROLLING)
        np.testing.assert_allclose(W.target, np.log(y).fillna(0))


def test_a_backend_that_cannot_stream(monthly):
    X, y, _ = monthly
    with quietly(), joblib.parallel_config("multiprocessing"):
        W = cross_explain(Ridge(), X, y, cv=3, n_jobs=2)
    np.testing.assert_allclose(W.prediction, cross_val_predict(Ridge(), X, y, cv=3))


@pytest.mark.parametrize("n_used", [0, 5])
def test_a_generator_as_seed_gives_the_users_own_models(monthly, n_used):
    X, y, _ = monthly
    state = np.random.RandomState(3)
    state.rand(n_used)
    models = [RandomForestRegressor(3, random_state=state)]
    if not n_used:
        models.append(GradientBoostingRegressor(n_estimators=5, subsample=0.6, random_state=state))
    for model in models:
        W = cross_explain(model, X, y, cv=3)
        np.testing.assert_allclose(W.prediction, cross_val_predict(model, X, y, cv=3))


@pytest.mark.parametrize("finished", [False, True])
def test_cross_attribute_gives_each_folds_tree_values(monthly, finished):
    X, y, _ = monthly
    model, cv = RandomForestRegressor(5, random_state=0), TimeSeriesSplit(3, test_size=10)
    source = cross_validate(model, X, y, cv=cv, return_estimator=True, return_indices=True)
    a = cross_attribute(source if finished else model, X, y, cv=cv)
    expected = [
        DualExplainer(own).fit(X.iloc[train], y.iloc[train]).explain_features(X.iloc[test]).values
        for own, (train, test) in zip(source["estimator"], cv.split(X), strict=True)
    ]
    np.testing.assert_allclose(a.values, np.vstack(expected))
    assert a.coefficients is None
    assert a.index.equals(X.index[90:])
    assert GlobalImportance().transform(a)["feature"][0] == "oil"
    blocks = cross_attribute(source, X, y, features={"real": ["oil", "wages"]})
    np.testing.assert_allclose(blocks.to_frame()["real"], a.values[:, :2].sum(axis=1))
    with pytest.raises(ValueError, match="requires y"):
        cross_attribute(source, X)
    with pytest.raises(ReconstructionError):
        cross_attribute(source, X, -y)


@pytest.mark.parametrize(
    "model", [LogisticRegression(), GradientBoostingClassifier(n_estimators=9)]
)
def test_cross_attribute_is_on_the_link_scale_unless_asked(monthly, model):
    X, y, _ = monthly
    cv = TimeSeriesSplit(2, test_size=10)
    raw, chance = (
        cross_attribute(model, X, y > 3, cv=cv, **p) for p in ({}, {"scale": "response"})
    )
    assert (raw.scale, chance.scale) == ("log_odds", "probability")
    total = chance.base_values + chance.values.sum(axis=1)
    np.testing.assert_allclose(total, 1 / (1 + np.exp(-raw.prediction)), atol=1e-7)
