"""The routes of other libraries, constraints and wrappers, as in routes.py but at 50,000 rows."""

import numpy as np
import pandas as pd
import statsmodels.api as sm
import statsmodels.formula.api as smf
from catboost import CatBoostClassifier, CatBoostRegressor
from glum import GeneralizedLinearRegressor
from imblearn.ensemble import BalancedBaggingClassifier, BalancedRandomForestClassifier
from imblearn.over_sampling import RandomOverSampler
from imblearn.pipeline import make_pipeline
from lightgbm import LGBMClassifier, LGBMRegressor
from macroforecast.models import ridge
from sklearn import ensemble
from sklearn.base import clone
from sklearn.calibration import CalibratedClassifierCV
from sklearn.discriminant_analysis import LinearDiscriminantAnalysis
from sklearn.linear_model import LogisticRegression
from sklearn.multiclass import OneVsRestClassifier
from sklearn.svm import LinearSVC, LinearSVR
from timing import beside_own_fit, problem
from xgboost import XGBRegressor

HEADER = ("Model", "500 rows", "Ratio", "50,000 rows", "Ratio")
CATBOOST = {"iterations": 200, "thread_count": 1, "verbose": 0, "allow_writing_files": False}
LIGHT = {"n_jobs": 1, "verbose": -1}
SIGNS = [1, -1, 1, 1, -1, 0, 0, 0, 0, 0]
STACKED = [("forest", ensemble.RandomForestClassifier(10)), ("svc", LinearSVC())]
FORMULA = "y ~ x0 * x1 + x2 + x3 + x4 + C(x9)"
#: For each kind of outcome, an estimator or a function that fits one.
MODELS = {
    "amounts": {
        "statsmodels OLS": lambda X, y: sm.OLS(y, X).fit(),
        "statsmodels OLS, formula": lambda X, y: smf.ols(FORMULA, X.assign(y=y)).fit(),
        "statsmodels GLM": lambda X, y: sm.GLM(y, X, sm.families.Poisson()).fit(),
        "statsmodels RLM": lambda X, y: sm.RLM(y, X).fit(),
        "statsmodels QuantReg": lambda X, y: sm.QuantReg(y, X).fit(),
        "glum": GeneralizedLinearRegressor(family="gamma", alpha=0.01, l1_ratio=0.5),
        "LinearSVR": LinearSVR(random_state=0),
        "macroforecast ridge": ridge,
        "Forest, monotone": ensemble.RandomForestRegressor(20, monotonic_cst=SIGNS),
        "HistGradientBoosting, monotone": ensemble.HistGradientBoostingRegressor(
            monotonic_cst=SIGNS
        ),
        "LightGBM, monotone": LGBMRegressor(monotone_constraints=SIGNS, **LIGHT),
        "LightGBM, goss": LGBMRegressor(data_sample_strategy="goss", **LIGHT),
        "LightGBM, rf": LGBMRegressor(boosting_type="rf", subsample=0.6, subsample_freq=1, **LIGHT),
        "XGBoost, monotone": XGBRegressor(monotone_constraints=tuple(SIGNS), n_jobs=1),
        "CatBoost, categories": CatBoostRegressor(cat_features=("x9",), **CATBOOST),
        "CatBoost, MAE": CatBoostRegressor(loss_function="MAE", **CATBOOST),
    },
    "two classes": {
        "statsmodels Probit": lambda X, y: sm.Probit(y, X).fit(disp=0),
        "LinearSVC": LinearSVC(),
        "LinearDiscriminantAnalysis": LinearDiscriminantAnalysis(),
        "LightGBM classifier, monotone": LGBMClassifier(monotone_constraints=SIGNS, **LIGHT),
        "CatBoostClassifier": CatBoostClassifier(**CATBOOST),
        "CalibratedClassifierCV": CalibratedClassifierCV(),
        "StackingClassifier": ensemble.StackingClassifier(STACKED),
        "RandomOverSampler, logistic": make_pipeline(RandomOverSampler(), LogisticRegression()),
        "BalancedRandomForestClassifier": BalancedRandomForestClassifier(20),
        "BalancedBaggingClassifier": BalancedBaggingClassifier(),
    },
    "three classes": {
        "CatBoostClassifier, three classes": CatBoostClassifier(**CATBOOST),
        "OneVsRestClassifier": OneVsRestClassifier(LogisticRegression()),
    },
}


def measure(model, kind, n_rows):
    X, y, X_new = problem(n_rows, 10, 100, frames=True)
    X, X_new = (rows.assign(x9=np.digitize(rows["x9"], [-1, -0.5, 0, 1])) for rows in (X, X_new))
    cuts = {"amounts": None, "two classes": [1], "three classes": [-1, 1]}[kind]
    y = np.exp(y / 4) if cuts is None else pd.Series(np.digitize(y, cuts), y.index)
    fit = model if callable(model) else lambda X, y: clone(model).fit(X, y)
    return beside_own_fit(fit, X, y, X_new, output=1 if kind == "three classes" else None)


def rows():
    for kind, models in MODELS.items():
        for name, model in models.items():
            yield (name, *measure(model, kind, 500), *measure(model, kind, 50_000))
