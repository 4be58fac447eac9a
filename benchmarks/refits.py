"""leave_episode_out beside the refits that it stands for."""

import numpy as np
import statsmodels.api as sm
from sklearn.base import clone
from sklearn.ensemble import RandomForestRegressor
from sklearn.linear_model import LinearRegression, Ridge
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from timing import RATIO_HEADER, Row, problem, timed

from skdual.model_selection import leave_episode_out

HEADER = RATIO_HEADER


def bare(model, X, y, X_new, years):
    fits = (clone(model).fit(X[years != year], y[years != year]) for year in np.unique(years))
    return np.transpose([each.predict(X_new) for each in fits]).ravel()


def rows():
    X, y, X_new = problem(720, 381, 24, frames=True)
    years = np.arange(720) // 12
    for work, model, must, within in [
        ("ridge", Ridge(10.0), 10, False),
        ("ridge pipeline, refitted", make_pipeline(StandardScaler(), Ridge(10.0)), 1.2, True),
        (
            "forest, refitted",
            RandomForestRegressor(10, max_features="sqrt", random_state=0),
            1.2,
            True,
        ),
    ]:
        ours, table = timed(lambda: leave_episode_out(model, X, y, X_new, years, n_repeats=1), 4)
        theirs, without = timed(lambda: bare(model, X, y, X_new, years), 4)
        np.testing.assert_allclose(table["prediction_without"], without, atol=1e-8)
        yield Row(
            f"Each of 60 years, 720 x 381, {work}", "60 refits", ours, theirs, must, within
        ).cells()
    X, y, X_new = problem(5000, 20, 24)
    ours, table = timed(lambda: leave_episode_out(LinearRegression(), X, y, X_new))
    results = sm.OLS(y, sm.add_constant(X)).fit()

    def dfbetas():
        influence = results.get_influence()
        return influence.dfbetas, influence.params_not_obsi

    theirs, (_, params) = timed(dfbetas)
    np.testing.assert_allclose(
        table["prediction_without"], (sm.add_constant(X_new) @ params.T).ravel()
    )
    yield Row(
        "Each of 5,000 rows, least squares", "statsmodels' `dfbetas`", ours, theirs, 20
    ).cells()
