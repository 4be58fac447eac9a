"""mlforecast."""

import numpy as np
import pandas as pd
import pytest
from series import DATES, EXOG, PANEL, SERIES, assert_explains
from sklearn.ensemble import RandomForestRegressor
from sklearn.linear_model import Ridge
from sklearn.preprocessing import FunctionTransformer, StandardScaler
from support import quietly

from skdual import DualExplainer, ForecastExplainer
from skdual.exceptions import ReconstructionError, UnsupportedEstimatorError

with quietly():
    mlforecast = pytest.importorskip("mlforecast")
    import cloudpickle
    from mlforecast import lag_transforms
    from mlforecast import target_transforms as tt

pytestmark = pytest.mark.filterwarnings("ignore::Warning:(mlforecast|utilsforecast)")


def long(wide):
    return wide.rename_axis("ds").reset_index().melt("ds", var_name="unique_id", value_name="y")


DATA = long(PANEL).join(EXOG, on="ds").sample(frac=1, random_state=0)
FUTURE = long(PANEL.reindex(DATES[120:])).drop(columns="y").join(EXOG, on="ds")


def forecaster(transforms=(), model=None, freq="MS", **settings):
    models = {"m": Ridge() if model is None else model}
    return mlforecast.MLForecast(
        models, freq, lags=[1, 2], target_transforms=list(transforms) or None, **settings
    )


def forecasts(own, X_df=None, name="m"):
    return own.predict(6, X_df=X_df).sort_values(["ds", "unique_id"])[name]


TRANSFORMS = {
    "none": list,
    "differences": lambda: [tt.Differences([1, 4])],
    "standard": lambda: [tt.LocalStandardScaler()],
    "differences_then_scaler": lambda: [tt.Differences([1]), tt.LocalStandardScaler()],
    "scaler_then_differences": lambda: [tt.LocalMinMaxScaler(), tt.Differences([12])],
    "robust": lambda: [tt.Differences([1]), tt.LocalRobustScaler("iqr")],
    "auto": lambda: [tt.AutoDifferences(2), tt.AutoSeasonalDifferences(12, 1)],
    "global": lambda: [tt.GlobalSklearnTransformer(StandardScaler()), tt.Differences([1])],
}


@pytest.mark.parametrize(
    "model", [Ridge(), RandomForestRegressor(3, random_state=0)], ids=["ridge", "forest"]
)
@pytest.mark.parametrize("max_horizon", [None, 6])
@pytest.mark.parametrize("name", TRANSFORMS)
def test_transforms(name, max_horizon, model):
    features = {"lag_transforms": {1: [lag_transforms.ExpandingMean()]}, "date_features": ["month"]}
    own = forecaster(TRANSFORMS[name](), model, **features).fit(
        DATA, static_features=[], max_horizon=max_horizon
    )
    expected = forecasts(own, FUTURE)
    state = cloudpickle.dumps(vars(own.ts))
    W = assert_explains(ForecastExplainer(own).fit(DATA), expected, FUTURE, rtol=1e-7)
    assert cloudpickle.dumps(vars(own.ts)) == state
    assert W.test_index.equals(pd.MultiIndex.from_product([DATES[120:], list("abc")]))
    outcomes = pd.Series(W.target, W.train_index).xs("a", level="unique_id")
    wanted = {
        "none": PANEL,
        "standard": PANEL,
        "differences": PANEL.diff().diff(4),
        "robust": PANEL.diff(),
    }
    if name in wanted:
        np.testing.assert_allclose(outcomes, wanted[name]["a"][outcomes.index])


def test_a_direct_linear_forecasters_weights_predict_a_refit():
    data = long(SERIES.to_frame("only"))
    own = forecaster([tt.Differences([1])]).fit(data, max_horizon=3)
    W, changes = ForecastExplainer(own).fit(data).explain(3), SERIES.diff()
    other = pd.Series(np.random.default_rng(1).normal(size=126), DATES)
    lags = pd.concat([changes, changes.shift()], axis=1).set_axis(["lag1", "lag2"], axis=1)
    refits = []
    for step in (1, 2, 3):  # each is asked at its own date's lags, of which later ones are unknown
        rows = lags.shift(step).dropna()
        inputs = ForecastExplainer(own).fit(data).inputs(3)[step]
        refits.append(Ridge().fit(rows, other[rows.index]).predict(inputs)[0])
        np.testing.assert_allclose(inputs, lags[-1:])
    np.testing.assert_allclose(W @ other, np.cumsum(refits))
    assert W.test_index.equals(DATES[120:123])


@pytest.mark.parametrize(
    "settings",
    [
        {"weight_col": "w"},
        {"weight_col": "w", "max_horizon": 6, "as_numpy": True},
        {"dropna": False},
        {"keep_last_n": 20, "fitted": True},
        {"horizons": [1, 6]},
        {"max_horizon": 6, "horizon_features": {2: ["oil"], 3: ["rates"]}},
    ],
    ids=str,
)
def test_settings_of_fit(settings):
    lightgbm = pytest.importorskip("lightgbm")
    data = DATA.assign(
        kind=DATA["unique_id"].astype("category"), unique_id=DATA["unique_id"].astype("category")
    )
    data = data.assign(w=1.0 + data["ds"].dt.year % 3) if "weight_col" in settings else data
    static = [] if settings.get("as_numpy") else ["kind"]
    data = data if static else data.drop(columns="kind")
    own = forecaster([tt.LocalStandardScaler()], lightgbm.LGBMRegressor(n_estimators=5, verbose=-1))
    with quietly():
        own.fit(data, static_features=static, **settings)
        assert_explains(ForecastExplainer(own).fit(data), forecasts(own, FUTURE), FUTURE, rtol=1e-6)


@pytest.mark.parametrize("form", ["polars", "float32", "whole", "numbered", "renamed"])
@pytest.mark.parametrize("max_horizon", [None, 6])
def test_forms_of_data(form, max_horizon):
    data, freq, names = long(PANEL * [100, 1, 1e4]), "MS", {}
    if form == "polars":
        data, freq = pytest.importorskip("polars").from_pandas(data), "1mo"
    elif form == "numbered":
        data, freq = data.assign(ds=data["ds"].rank(method="dense").astype(int)), 1
    elif form == "renamed":
        names = {"id_col": "shop", "time_col": "month", "target_col": "sales"}
        data = data.set_axis(["month", "shop", "sales"], axis=1)
    else:
        data = data.astype({"y": "float32" if form == "float32" else int})
    own = forecaster([tt.Differences([1]), tt.LocalStandardScaler()], freq=freq)
    own.fit(data, max_horizon=max_horizon, **names)
    expected = own.predict(6)["m"].to_numpy().reshape(3, 6).T.ravel()
    W = assert_explains(ForecastExplainer(own).fit(data), expected, rtol=1e-6)
    assert W.internals.history.timeline.timed


@pytest.mark.parametrize("after", [True, False])
def test_other_transforms_give_the_transformed_scale(after):
    data = long(PANEL)
    if after:
        curve = tt.GlobalSklearnTransformer(
            FunctionTransformer(np.arcsinh, np.sinh, check_inverse=False)
        )
        own = forecaster([tt.Differences([1]), curve]).fit(data)
        expected = np.arcsinh(np.diff(np.r_[PANEL["a"].iloc[-1], forecasts(own)[::3]]))
    else:
        curve = tt.GlobalSklearnTransformer(FunctionTransformer(np.log, np.exp))
        own = forecaster([curve, tt.Differences([1]), tt.LocalStandardScaler()]).fit(data)
        expected = np.log(forecasts(own)[::3])
    W = ForecastExplainer(own).fit(data).explain(6)[::3]
    assert W.scale == "transformed"
    np.testing.assert_allclose(W.to_numpy() @ W.target + W.offset, expected)


def test_box_cox():
    own = forecaster([tt.LocalBoxCox(), tt.Differences([1])]).fit(long(PANEL))
    W = ForecastExplainer(own).fit(long(PANEL)).explain(6)
    assert W.scale == "transformed"
    np.testing.assert_allclose(W.to_numpy() @ W.target + W.offset, W.prediction)


def test_output_picks_a_model():
    data, models = long(PANEL), {"ridge": Ridge(), "forest": RandomForestRegressor(3)}
    own = mlforecast.MLForecast(models, "MS", lags=[1]).fit(data)
    assert_explains(
        ForecastExplainer(own, output="forest").fit(data), forecasts(own, name="forest")
    )
    with pytest.raises(ValueError, match=r"output= one of \['ridge', 'forest'\]"):
        ForecastExplainer(own).fit(data)


@pytest.mark.parametrize("name", ["differences", "standard"])
def test_other_data_are_refused(name):
    data = long(PANEL)
    own = forecaster(TRANSFORMS[name]()).fit(data)
    for wrong in (
        data.assign(y=data["y"] + 64),
        data.assign(y=data["y"] * 2),
        data.assign(y=data["y"].mask(data.index == 50, 1.0)),
        data.assign(ds=data["ds"] + pd.DateOffset(years=1)),
        data.assign(more=1.0),
        data[data["unique_id"] != "a"],
        data[1:],
        data.drop(columns="y"),
    ):
        with pytest.raises(ReconstructionError, match="not the data"):
            ForecastExplainer(own).fit(wrong)
    with pytest.raises(UnsupportedEstimatorError, match="ForecastExplainer"):
        DualExplainer(own).fit(data, data["y"])


def test_a_series_too_young_to_train_on_is_forecast_too():
    lightgbm = pytest.importorskip("lightgbm")
    data = long(PANEL.assign(new=PANEL["b"][-2:])).dropna()
    own = forecaster([tt.LocalStandardScaler()], lightgbm.LGBMRegressor(n_estimators=5, verbose=-1))
    with quietly():
        W = assert_explains(ForecastExplainer(own.fit(data)).fit(data), forecasts(own), rtol=1e-6)
    by_series = W[-1].attribute("unique_id")
    assert by_series.base_values == pytest.approx(PANEL["b"][-2:].mean())
