"""skforecast's forecasters."""

import pickle

import joblib
import numpy as np
import pandas as pd
import pytest
from series import DATES, EXOG, FUTURE, PANEL, PAST, SERIES, assert_explains
from sklearn.ensemble import HistGradientBoostingRegressor, RandomForestRegressor
from sklearn.exceptions import NotFittedError
from sklearn.kernel_ridge import KernelRidge
from sklearn.linear_model import LinearRegression, Ridge
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import (
    FunctionTransformer,
    MinMaxScaler,
    PowerTransformer,
    StandardScaler,
)
from support import quietly

from skdual import DualExplainer, ForecastExplainer, diagnostics
from skdual.exceptions import ReconstructionError, UnsupportedEstimatorError

with quietly():
    recursive = pytest.importorskip("skforecast.recursive")
    from skforecast import direct, preprocessing

pytestmark = pytest.mark.filterwarnings("ignore::Warning:skforecast", "ignore:.*[Ss]kforecast")


def recent(index):
    return np.where(index.year < 2003, 0.2, 1.0)


def forecaster(kind, model=None, **settings):
    model = Ridge() if model is None else model
    if kind == "direct":
        return direct.ForecasterDirect(estimator=model, steps=6, lags=3, **settings)
    cls = (
        recursive.ForecasterRecursive
        if kind == "recursive"
        else recursive.ForecasterRecursiveMultiSeries
    )
    return cls(estimator=model, lags=3, **settings)


SETTINGS = {
    "plain": {},
    "scaled": {"transformer_y": StandardScaler(), "transformer_exog": StandardScaler()},
    "differenced": {"differentiation": 1},
    "all": {
        "transformer_y": MinMaxScaler(),
        "differentiation": 2,
        "weight_func": recent,
        "window_features": preprocessing.RollingFeatures(["mean", "std"], 5),
    },
}
MODELS = [Ridge(), KernelRidge(kernel="rbf"), RandomForestRegressor(3, random_state=0)]


@pytest.mark.parametrize("model", MODELS, ids=lambda model: type(model).__name__)
@pytest.mark.parametrize("name", SETTINGS)
@pytest.mark.parametrize("kind", ["recursive", "direct"])
def test_one_series(kind, name, model):
    own = forecaster(kind, model, **SETTINGS[name])
    past, future = (None, None) if name == "plain" else (PAST, FUTURE)
    own.fit(SERIES, past)
    forecasts, state = own.predict(6, exog=future), joblib.hash(own)
    explainer = pickle.loads(pickle.dumps(ForecastExplainer(own).fit(SERIES, past)))
    W = assert_explains(explainer, forecasts, future)
    ForecastExplainer(own).fit(SERIES, past).explain(2, future)
    assert joblib.hash(own) == state
    assert W.test_index.equals(DATES[120:])
    order = SETTINGS[name].get("differentiation", 0)
    np.testing.assert_allclose(W.target, np.diff(SERIES, order)[-W.shape[1] :], atol=1e-12)
    assert W.train_index.equals(DATES[own.window_size : 120])
    if order == 1 and not isinstance(model, KernelRidge):
        np.testing.assert_allclose(W.offset, SERIES.iloc[-1])


@pytest.mark.parametrize("settings", [{}, {"differentiation": 1, "weight_func": recent}])
def test_a_direct_linear_forecasters_weights_predict_a_refit(settings):
    own = forecaster("direct", **settings)
    own.fit(SERIES, PAST)
    W = ForecastExplainer(own).fit(SERIES, PAST).explain(6, FUTURE)
    other, inputs = (
        pd.Series(np.random.default_rng(1).normal(size=126), DATES),
        own.create_predict_X(6, exog=FUTURE),
    )
    X, y, refits = *own.create_train_X_y(SERIES, PAST), []
    for step in range(1, 7):
        rows, outcomes = own.filter_train_X_y_for_step(step, X, y, remove_suffix=True)
        refit = Ridge().fit(rows, other[outcomes.index], own.create_sample_weights(rows))
        refits.append(refit.predict(inputs)[step - 1])
        if not settings:
            assert W.train_index[W.window(step - 1)].equals(outcomes.index)
    np.testing.assert_allclose(W @ other, np.cumsum(refits) if settings else refits)


@pytest.mark.parametrize("kind", ["recursive", "direct"])
def test_a_log_gives_the_transformed_scale(kind):
    own = forecaster(kind, transformer_y=FunctionTransformer(np.log, np.exp), differentiation=1)
    own.fit(SERIES)
    W = ForecastExplainer(own).fit(SERIES).explain(6)
    assert W.scale == "transformed"
    np.testing.assert_allclose(W.to_numpy() @ W.target + W.offset, np.log(own.predict(6)))
    np.testing.assert_allclose(W.target, np.log(SERIES).diff()[4:])


@pytest.mark.parametrize("encoding", ["ordinal", "ordinal_category", "onehot", None])
@pytest.mark.parametrize(
    "differentiation", [None, 1, {"a": 2, "b": 1, "c": None, "_unknown_level": 1}]
)
@pytest.mark.parametrize("scaler", [None, StandardScaler(), MinMaxScaler()], ids=str)
def test_several_series(encoding, differentiation, scaler):
    if encoding is None and isinstance(differentiation, dict):
        pytest.skip("skforecast does not take this")
    series = {name: PANEL[name][start:] for name, start in {"b": 0, "a": 30, "c": 5}.items()}
    own = forecaster(
        "multi",
        encoding=encoding,
        differentiation=differentiation,
        transformer_series=scaler,
        weight_func=recent,
        series_weights={"a": 1, "b": 2, "c": 3},
    )
    own.fit(series, PAST)
    forecasts = own.predict(6, exog=FUTURE)
    W = assert_explains(
        ForecastExplainer(own).fit(dict(reversed(series.items())), PAST),
        forecasts["pred"],
        FUTURE,
        rtol=1e-7,
    )
    assert W.test_index.tolist() == list(zip(forecasts.index, forecasts["level"], strict=True))
    assert W.test_index.names == W.train_index.names == ["date", "series"]
    order = differentiation["a"] if isinstance(differentiation, dict) else differentiation or 0
    own_outcomes = pd.Series(W.target, W.train_index).xs("a", level="series")
    np.testing.assert_allclose(own_outcomes, np.diff(series["a"], order)[-len(own_outcomes) :])


def test_standardised_series_are_measured_from_their_own_means():
    """A series' size must not show up as an offset, nor as the pull of an episode."""
    found = []
    for data in (PANEL, PANEL.assign(a=PANEL["a"] * 50 + 1e6)):
        own = forecaster("multi", transformer_series=StandardScaler())
        own.fit(data)
        W = ForecastExplainer(own).fit(data).explain(3).loc[:, "b"]
        assert not W.offset.any()
        np.testing.assert_allclose(
            W @ pd.get_dummies(W.train_index.get_level_values(1)).to_numpy(),
            [[0, 1, 0]] * 3,
            atol=1e-12,
        )
        a = W.attribute(pd.Grouper(freq="YS"))
        np.testing.assert_allclose(a.base_values, PANEL["b"].mean())
        path = diagnostics.CumulativeContributions().transform(W[0])["cumulative"]
        assert path.iloc[-1] == pytest.approx(W.prediction[0])
        found.append(np.r_[a.values.ravel(), path])
    np.testing.assert_allclose(*found, atol=1e-8)


def test_series_in_long_form_with_gaps_a_flat_one_and_one_that_has_ended():
    wide = PANEL.assign(flat=7.0, line=np.arange(120.0))
    wide.iloc[40, 0] = wide.iloc[-5:, 2] = np.nan
    long = (
        wide.rename_axis(columns="id")
        .stack(future_stack=True)
        .swaplevel()
        .sort_index()
        .to_frame("value")
    )
    own = forecaster(
        "multi", transformer_series=StandardScaler(), differentiation=1, dropna_from_series=True
    )
    own.fit(long)
    W = assert_explains(ForecastExplainer(own).fit(long), own.predict(6)["pred"])
    assert "c" in W.train_index.unique(1).difference(W.test_index.unique(1))


def test_other_series_as_inputs():
    own = direct.ForecasterDirectMultiVariate(
        estimator=Ridge(), level="a", steps=6, lags=2, differentiation=1
    )
    own.fit(PANEL, PAST)
    W = assert_explains(
        ForecastExplainer(own).fit(PANEL, PAST), own.predict(6, exog=FUTURE)["pred"], FUTURE
    )
    np.testing.assert_allclose(W.target, PANEL["a"].diff()[3:])


@pytest.mark.parametrize("name", ["lightgbm", "catboost", "hist", "pipeline"])
@pytest.mark.parametrize("kind", ["recursive", "direct", "multi"])
def test_categories_among_the_exogenous_columns(kind, name):
    model = {
        "lightgbm": lambda: pytest.importorskip("lightgbm").LGBMRegressor(
            n_estimators=5, verbose=-1
        ),
        "catboost": lambda: pytest.importorskip("catboost").CatBoostRegressor(
            5, verbose=0, allow_writing_files=False
        ),
        "hist": lambda: HistGradientBoostingRegressor(max_iter=5),
        "pipeline": lambda: make_pipeline(StandardScaler(), LinearRegression()),
    }[name]()
    exog = EXOG.assign(
        season=pd.Categorical(np.array(list("wxyz"))[DATES.quarter - 1]), count=DATES.month
    )
    own, data = forecaster(kind, model), PANEL.rank() if kind == "multi" else SERIES
    own.fit(data, exog[:120])
    forecasts = own.predict(6, exog=exog[120:])
    forecasts = forecasts["pred"] if kind == "multi" else forecasts
    assert_explains(ForecastExplainer(own).fit(data, exog[:120]), forecasts, exog[120:], rtol=1e-6)


@pytest.mark.parametrize("kind", ["recursive", "direct", "multi"])
def test_other_data_are_refused(kind):
    own, data = forecaster(kind, differentiation=1), PANEL if kind == "multi" else SERIES
    with pytest.raises(NotFittedError):
        ForecastExplainer(own).fit(data)
    own.fit(data, PAST)
    revised = data.copy()
    revised.iloc[50] *= 1.01
    for wrong, exog in (
        (data + 1, PAST),
        (revised, PAST),
        (data[1:], PAST[1:]),
        (data.shift(1, "MS"), PAST.shift(1, "MS")),
        (data, None),
        (data, -PAST),
    ):
        with pytest.raises(ReconstructionError, match="not the data"):
            ForecastExplainer(own).fit(wrong, exog)
    with pytest.raises(UnsupportedEstimatorError, match="ForecastExplainer"):
        DualExplainer(own).fit(data, None)


def test_other_refusals():
    own = forecaster("direct", transformer_y=PowerTransformer())
    own.fit(SERIES)
    with pytest.raises(ValueError, match=r"steps \[1, 2, 3, 4, 5, 6\]"):
        ForecastExplainer(own).fit(SERIES).explain(7)
    with pytest.raises(ValueError, match="does not keep its data"):
        ForecastExplainer(own).fit()
    with pytest.raises(UnsupportedEstimatorError, match=r"EquivalentDate.*ForecasterRecursive"):
        ForecastExplainer(recursive.ForecasterEquivalentDate(1)).fit(SERIES)
