import numpy as np
import pytest
from sklearn.linear_model import Ridge
from sklearn.model_selection import TimeSeriesSplit
from sklearn.neighbors import KNeighborsRegressor
from support import regression

from skdual import DualInterpretationResult
from skdual.model_selection import cross_explain


@pytest.mark.parametrize("model", [Ridge(), KNeighborsRegressor(7)], ids=["dense", "sparse"])
@pytest.mark.parametrize("run_length", [1, 40])
def test_every_table_measures_from_the_mean_of_its_window(model, run_length):
    X, y, *_ = regression(120)
    y, groups = y + 100 + np.arange(120) / 10, np.arange(120) // run_length % 3
    W = cross_explain(model, X, y, cv=TimeSeriesSplit(4))
    means = np.array([y[W.window(i)].mean() for i in range(len(W))])
    pulls = W.to_numpy() * (y[: W.shape[1]] - means[:, None])
    result = DualInterpretationResult.from_weights(
        W, top_n=3, top_sort_by="abs_contribution", groups=groups[: W.shape[1]], center=True
    )
    top = result.top_observations
    np.testing.assert_allclose(top["contribution"], pulls[top["test_row"], top["train_row"]])
    np.testing.assert_allclose(top["abs_contribution"], -np.sort(-abs(pulls))[:, :3].ravel())
    np.testing.assert_array_equal(top["train_y"], y[top["train_row"]])
    members = np.eye(3)[groups[: W.shape[1]]]
    for name, values in (("contribution", pulls), ("abs_contribution", abs(pulls))):
        np.testing.assert_allclose(
            result.group_weights[name], (values @ members).ravel(), atol=1e-9
        )
    np.testing.assert_allclose(result.contributions["contribution"], pulls.ravel(), atol=1e-9)
