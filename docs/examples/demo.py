"""What did forecasts of US GDP growth in 2008-09 rest on?

Usage: python demo.py [REPORT.html]

Data: statsmodels' macrodata, US quarterly series from 1959 to 2009 (public domain).
"""

import sys

import numpy as np
import pandas as pd
from sklearn.ensemble import RandomForestRegressor
from sklearn.linear_model import Ridge
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from statsmodels.datasets import macrodata

from skdual import dual_interpretation

EPISODES = {
    "1973-75 recession": ("1973Q4", "1975Q1"),
    "1980-82 recessions": ("1980Q1", "1982Q4"),
    "1990-91 recession": ("1990Q3", "1991Q1"),
    "2001 recession": ("2001Q1", "2001Q4"),
}


def load():
    """Return two lags of eight indicators, and annualised GDP growth."""
    data = macrodata.load_pandas().data
    data.index = pd.period_range("1959Q1", periods=len(data), freq="Q")
    growth = 400 * np.log(data[["realgdp", "realcons", "realinv", "realdpi", "cpi", "m1"]]).diff()
    series = growth.join(data[["unemp", "tbilrate"]].diff())
    X = pd.concat([series.shift(lag).add_suffix(f"_{lag}") for lag in (1, 2)], axis=1).dropna()
    return X, growth.loc[X.index, "realgdp"]


def main(report=None):
    X, y = load()
    models = {
        "Ridge": make_pipeline(StandardScaler(), Ridge(alpha=30)),
        "Forest": RandomForestRegressor(500, min_samples_leaf=3, random_state=0),
    }
    for name, model in models.items():
        model.fit(X[:"2007"], y[:"2007"])
        result = dual_interpretation(model, X[:"2007"], y[:"2007"], X["2008":], groups=EPISODES)
        W = result.matrix
        print(f"\n== {name}: the weights match its forecasts to {abs(W.error).max():.0e} ==\n")
        closest = result.top_observations.query("weight > 0").groupby("test_index")["train_index"]
        table = pd.DataFrame({"forecast": W.prediction, "actual": y["2008":]}).round(1)
        table["closest quarters"] = closest.agg(lambda dates: ", ".join(map(str, dates.head(3))))
        print(table.to_string(), "\n\nWeight on each episode:")
        weights = result.group_weights.pivot(
            index="test_index", columns="episode_group", values="weight"
        )
        print(weights.rename_axis(index=None, columns=None).to_string(float_format="{:.0%}".format))
    if report:
        result.to_html(
            report,
            title="US GDP growth in 2008-09",
            target="GDP growth",
            units="% a year",
            actual=y,
        )
        print(f"\nThe forest's report is in {report}")


if __name__ == "__main__":
    main(*sys.argv[1:])
