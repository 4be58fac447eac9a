"""Which signals drive a 21-day stock forecast, and can the answer be trusted?

Data: daily prices of 20 US stocks from 1990 to 2022, as shipped with skfolio.
"""

import pandas as pd
from skfolio.datasets import load_sp500_dataset
from sklearn.linear_model import Ridge
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

from skdual import DualExplainer
from skdual import attribution as at
from skdual.model_selection import PanelTimeSeriesSplit, cross_attribute, cross_explain

HORIZON = 21


def load():
    """Return price signals by date and symbol, and the forward return."""
    prices = load_sp500_dataset().rename_axis(index="date", columns="symbol")
    daily = prices / prices.shift() - 1
    wide = {
        "reversal_5": prices / prices.shift(5) - 1,
        "reversal_21": prices / prices.shift(21) - 1,
        "momentum_126": prices.shift(21) / prices.shift(126) - 1,
        "momentum_252": prices.shift(21) / prices.shift(252) - 1,
        "volatility_21": daily.rolling(21).std(),
        "volatility_126": daily.rolling(126).std(),
        "from_high": prices / prices.rolling(252).max() - 1,
        "forward": prices.shift(-HORIZON) / prices - 1,
    }
    panel = pd.DataFrame(
        {name: frame.stack(future_stack=True) for name, frame in wide.items()}
    ).dropna()
    return panel.drop(columns="forward"), panel["forward"]


def main():
    X, y = load()
    model = make_pipeline(StandardScaler(), Ridge(alpha=100))
    cv = PanelTimeSeriesSplit(5, gap=HORIZON)
    a = cross_attribute(model, X, y, cv=cv)
    outcomes = y.loc[a.index]
    expected = {"reversal_21": -1, "momentum_252": 1}
    by_year = cross_explain(model, X, y, cv=cv).attribute(pd.Grouper(freq="YS"))
    recent = DualExplainer(model).fit(X[:"2021-11"], y[:"2021-11"])
    joint = recent.explain_joint(X.iloc[[-1]], pd.Grouper(freq="YS")).query(
        "feature != '(intercept)'"
    )
    tables = {
        "Importance": at.BootstrapImportance(random_state=0).transform(a),
        "Does the leader lead?": at.RankingTest(random_state=0).transform(a),
        "The leader in each fold": at.GlobalImportance(by=a.fold).transform(a).query("rank == 1"),
        "Signs": at.SignConsistency(expected).transform(a),
        "Confident calls": at.ConvictionSummary().transform(a, outcomes),
        "Right against wrong": at.RightWrongProfile().transform(a, outcomes),
        "Calls that rest on one signal": at.ConcentrationRisk()
        .transform(a)[["concentrated"]]
        .mean(),
        "Years behind confident calls": at.RightWrongProfile().transform(by_year, outcomes).head(),
        "The last call, by signal and year": joint.loc[
            joint["contribution"].abs().nlargest(5).index
        ],
    }
    print(at.information_coefficient(a, outcomes, horizon=HORIZON))
    for title, table in tables.items():
        print(f"\n{title}\n{table.to_string(float_format='{:.3g}'.format)}")


if __name__ == "__main__":
    main()
