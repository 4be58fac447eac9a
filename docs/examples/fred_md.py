"""Which history did forecasts of US inflation in 2021-22 borrow from?

Usage: python fred_md.py PATH/TO/FRED-MD.csv

Data: FRED-MD (McCracken and Ng 2016), from the Federal Reserve Bank of St. Louis.
"""

import sys

import numpy as np
import pandas as pd
from sklearn.decomposition import PCA
from sklearn.ensemble import RandomForestRegressor
from sklearn.impute import SimpleImputer
from sklearn.kernel_ridge import KernelRidge
from sklearn.linear_model import LinearRegression, Ridge
from sklearn.model_selection import GridSearchCV, TimeSeriesSplit
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

from skdual import DualExplainer
from skdual.diagnostics import ForecastRevision, GroupWeights, TopObservations
from skdual.model_selection import cross_explain

EPISODES = {"1970s": ("1970", "1979"), "Volcker": ("1980", "1983"), "2008-09": ("2008", "2009")}
TRANSFORMS = {
    1: lambda x: x,
    2: lambda x: x.diff(),
    3: lambda x: x.diff().diff(),
    4: np.log,
    5: lambda x: np.log(x).diff(),
    6: lambda x: np.log(x).diff().diff(),
    7: lambda x: (x / x.shift()).diff(),
}


def load(path):
    """Return three lags of every series, and annualised monthly CPI inflation."""
    table = pd.read_csv(path, index_col=0).dropna(how="all")
    if "CPIAUCSL" not in table or not table.iloc[0].isin(TRANSFORMS).all():
        raise SystemExit(f"{path} is not FRED-MD as published: names, then transform codes.")
    codes, levels = table.iloc[0], table.iloc[1:]
    levels.index = pd.to_datetime(levels.index, format="%m/%d/%Y").rename("date")
    y = 1200 * np.log(levels["CPIAUCSL"]).diff()
    series = {name: TRANSFORMS[codes[name]](levels[name]) for name in levels} | {"inflation": y}
    lags = [pd.DataFrame(series).shift(lag).add_suffix(f"_{lag}") for lag in (1, 2, 3)]
    return pd.concat(lags, axis=1)["1960":"2022"], y["1960":"2022"]


def pipeline(*steps):
    return make_pipeline(SimpleImputer(keep_empty_features=True), StandardScaler(), *steps)


def one_fit(X, y):
    """Train on 1960-2019, and explain 2021-22."""
    train = X[:"2019"], y[:"2019"]
    models = {
        "ridge": pipeline(Ridge(alpha=300)),
        "factors": pipeline(PCA(8), LinearRegression()),
        "kernel ridge": pipeline(KernelRidge(kernel="rbf", gamma=5e-4)),
        "forest": pipeline(RandomForestRegressor(100, max_features=1 / 3, random_state=0)),
        "search": GridSearchCV(
            pipeline(Ridge()), {"ridge__alpha": [30, 300, 3000]}, cv=TimeSeriesSplit()
        ),
    }
    for name, model in models.items():
        W = DualExplainer(model.fit(*train)).fit(*train).explain(X["2021":])
        top = TopObservations(3, "weight").transform(W.loc["2022-06"])["train_index"]
        seventies = GroupWeights(EPISODES).transform(W.loc["2022-06"])["weight"][0]
        print(
            f"{name:>12}: error {abs(W.error).max():.0e}; June 2022 puts {seventies:4.0%} on the "
            f"1970s, and is most like {', '.join(top.dt.strftime('%Y-%m'))}"
        )


def monthly_refits(X, y):
    """Refit every month of 2021-22, and explain the largest revision."""
    W = cross_explain(pipeline(Ridge(alpha=300)), X, y, cv=TimeSeriesSplit(24, test_size=1))
    table = ForecastRevision(EPISODES).transform(W)
    largest = table[table["revision"].abs() == table["revision"].abs().max()]
    month, revision = largest.iloc[0][["test_index", "revision"]]
    print(f"\nThe largest revision was {revision:+.2f} points, in {month:%Y-%m}:")
    print(largest[["episode_group", "component", "contribution"]].round(2).to_string(index=False))


if __name__ == "__main__":
    if len(sys.argv) != 2:
        raise SystemExit(__doc__)
    data = load(sys.argv[1])
    one_fit(*data)
    monthly_refits(*data)
