"""Read a recession probability as a path through history.

Data: statsmodels' macrodata. A recession quarter here is one in which real GDP fell.
"""

from demo import EPISODES, load
from sklearn.linear_model import LogisticRegression
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

from skdual import DualExplainer
from skdual.diagnostics import CumulativeContributions, GroupWeights

X, growth = load()
train = X[:"2007"], growth[:"2007"] < 0
model = make_pipeline(StandardScaler(), LogisticRegression(tol=1e-8)).fit(*train)
W = DualExplainer(model).fit(*train).explain(X["2009Q1":"2009Q1"])

path = CumulativeContributions().transform(W).set_index("train_index")["cumulative"]
print(f"Probability that GDP falls in 2009Q1: {model.predict_proba(X['2009Q1':])[0, 1]:.1%}")
print("\nThe same, counting history only up to:")
print(path.iloc[-1::-24][::-1].rename_axis(None).to_string(float_format="{:.1%}".format))
print("\nThe weight of each episode, and what its recessions add to the probability:")
table = GroupWeights(EPISODES).transform(W)
print(table[["episode_group", "weight", "contribution"]].round(2).to_string(index=False))
