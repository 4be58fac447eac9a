"""Sixty models as their libraries' documentation sets them up, explained with default arguments.

Each is a function from the training rows and outcomes to a fitted model.
"""

from functools import cache

import numpy as np
import pytest
from sklearn import calibration, datasets, ensemble, multiclass, naive_bayes, svm
from sklearn import linear_model as lm
from sklearn.discriminant_analysis import LinearDiscriminantAnalysis
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from support import quietly

from skdual import DualExplainer
from skdual.exceptions import UnsupportedEstimatorError

sm = pytest.importorskip("statsmodels.api")
smf = pytest.importorskip("statsmodels.formula.api")
lgb = pytest.importorskip("lightgbm")
xgb = pytest.importorskip("xgboost")
cb = pytest.importorskip("catboost")
glum = pytest.importorskip("glum")
optuna = pytest.importorskip("optuna")
searches = pytest.importorskip("optuna_integration")
imblearn = pytest.importorskip("imblearn")
macroforecast = pytest.importorskip("macroforecast.models")

QUIET = {"verbose": 0, "allow_writing_files": False, "thread_count": 1}
LIGHT = {"verbose": -1, "n_jobs": 1}


@cache
def load(name):
    """Return a packaged data set as rows and outcomes."""
    if name in ("diabetes", "breast_cancer", "wine"):
        return getattr(datasets, f"load_{name}")(return_X_y=True, as_frame=True)
    if name == "visits":
        data = sm.datasets.randhie.load_pandas().data[::20]
        return data.drop(columns="mdvis"), data["mdvis"]
    data = sm.datasets.fair.load_pandas().data[::6]
    X = data.drop(columns="affairs")
    if name == "affairs_by_job":
        X = X.assign(**{job: "job " + X[job].astype(str) for job in JOBS})
    return X, (data["affairs"] > 0) * 1


JOBS = ["occupation", "occupation_husb"]


def constant(X):
    return sm.add_constant(X)


def scaled(model):
    return make_pipeline(StandardScaler(), model)


def formula(build, text, **options):
    return lambda X, y: build(text, X.assign(y=y), **options).fit(disp=0)


def resampled(sampler, model):
    return imblearn.pipeline.make_pipeline(sampler, model).fit


def lightgbm_train(rounds=50, **params):
    return lambda X, y: lgb.train(params | LIGHT, lgb.Dataset(X, y), rounds)


def lightgbm_ranker(X, y):
    return lgb.LGBMRanker(**LIGHT).fit(X, y, group=[len(y) // 2, len(y) - len(y) // 2])


def catboost_with_early_stopping(X, y):
    model = cb.CatBoostClassifier(300, 0.1, eval_metric="AUC", early_stopping_rounds=20, **QUIET)
    return model.fit(X, y, cat_features=JOBS, eval_set=(X[::3], y[::3]))


def catboost_from_a_file(X, y):
    blob = cb.CatBoostRegressor(50, **QUIET).fit(X, y)._serialize_model()
    return cb.CatBoostRegressor().load_model(blob=blob)


def optuna_search(X, y):
    space = {"alpha": optuna.distributions.FloatDistribution(1e-3, 10, log=True)}
    return searches.OptunaSearchCV(lm.Ridge(), space, n_trials=3, random_state=0).fit(X, y)


RISING = [0, 0, 1, 1, 0, 0, -1, 0, 1, 0]
STACKED = [
    ("rf", ensemble.RandomForestClassifier(10, random_state=42)),
    ("svr", scaled(svm.LinearSVC(random_state=42))),
]
#: Data whose name ends in "+1" get a constant column, as statsmodels' array interface asks.
CATALOGUE = {
    "ols": ("diabetes+1", lambda X, y: sm.OLS(y, X).fit()),
    "ols_hac": (
        "diabetes+1",
        lambda X, y: sm.OLS(y, X).fit(cov_type="HAC", cov_kwds={"maxlags": 4}),
    ),
    "ols_formula": ("diabetes", formula(smf.ols, "y ~ bmi * bp + I(age ** 2) + C(sex)")),
    "ols_regularized": ("diabetes+1", lambda X, y: sm.OLS(y, X).fit_regularized(alpha=0.1)),
    "wls": ("diabetes+1", lambda X, y: sm.WLS(y, X, weights=1 / (1 + 9 * X["bmi"].abs())).fit()),
    "gls": (
        "diabetes+1",
        lambda X, y: sm.GLS(y, X, sigma=0.4 ** abs(np.subtract.outer(*[range(len(y))] * 2))).fit(),
    ),
    "glm_gamma": ("diabetes+1", lambda X, y: sm.GLM(y, X, family=sm.families.Gamma()).fit()),
    "glm_binomial": ("affairs+1", lambda X, y: sm.GLM(y, X, family=sm.families.Binomial()).fit()),
    "glm_negative_binomial": (
        "visits",
        formula(
            smf.glm, "y ~ lpi + disea + C(idp)", family=sm.families.NegativeBinomial(alpha=1.0)
        ),
    ),
    "logit": ("affairs_by_job", formula(smf.logit, "y ~ occupation + educ + rate_marriage + age")),
    "probit": ("affairs+1", lambda X, y: sm.Probit(y, X).fit(disp=0)),
    "poisson": ("visits+1", lambda X, y: sm.Poisson(y, X).fit(disp=0)),
    "mnlogit": ("wine+1", lambda X, y: sm.MNLogit(y, X).fit(disp=0, method="bfgs")),
    "rlm": ("diabetes+1", lambda X, y: sm.RLM(y, X, M=sm.robust.norms.HuberT()).fit()),
    "quantreg": ("diabetes", lambda X, y: smf.quantreg("y ~ bmi + bp", X.assign(y=y)).fit(q=0.5)),
    "catboost_classifier": (
        "breast_cancer",
        cb.CatBoostClassifier(2, 1, 2, loss_function="Logloss", **QUIET).fit,
    ),
    "catboost_ten_steps": ("affairs", cb.CatBoostClassifier(200, **QUIET).fit),
    "catboost_categories": ("affairs_by_job", catboost_with_early_stopping),
    "catboost_balanced": (
        "affairs",
        cb.CatBoostClassifier(50, auto_class_weights="Balanced", **QUIET).fit,
    ),
    "catboost_multiclass": (
        "wine",
        cb.CatBoostClassifier(10, 1, 2, loss_function="MultiClass", **QUIET).fit,
    ),
    "catboost_regressor_categories": (
        "affairs_by_job",
        cb.CatBoostRegressor(50, cat_features=JOBS, **QUIET).fit,
    ),
    "catboost_mae": ("diabetes", cb.CatBoostRegressor(50, loss_function="MAE", **QUIET).fit),
    "catboost_poisson": ("visits", cb.CatBoostRegressor(50, loss_function="Poisson", **QUIET).fit),
    "catboost_train": (
        "diabetes",
        lambda X, y: cb.train(cb.Pool(X, y), {"iterations": 50} | QUIET),
    ),
    "catboost_file": ("diabetes", catboost_from_a_file),
    "catboost_uncertainty": (
        "diabetes",
        cb.CatBoostRegressor(20, loss_function="RMSEWithUncertainty", **QUIET).fit,
    ),
    "lightgbm_simple_example": (
        "diabetes",
        lightgbm_train(
            20, learning_rate=0.05, feature_fraction=0.9, bagging_fraction=0.8, bagging_freq=5
        ),
    ),
    "lightgbm_monotone": ("diabetes", lgb.LGBMRegressor(monotone_constraints=RISING, **LIGHT).fit),
    "lightgbm_goss": ("affairs", lgb.LGBMClassifier(data_sample_strategy="goss", **LIGHT).fit),
    "lightgbm_rf": (
        "diabetes",
        lightgbm_train(boosting="rf", bagging_fraction=0.6, bagging_freq=1),
    ),
    "lightgbm_quantile": (
        "diabetes",
        lgb.LGBMRegressor(objective="quantile", alpha=0.9, **LIGHT).fit,
    ),
    "lightgbm_dart": ("diabetes", lgb.LGBMRegressor(boosting_type="dart", **LIGHT).fit),
    "lightgbm_linear_tree": ("diabetes", lightgbm_train(linear_tree=True)),
    "lightgbm_ranker": ("affairs", lightgbm_ranker),
    "xgboost_monotone": (
        "diabetes",
        xgb.XGBRegressor(monotone_constraints={"bmi": 1, "s3": -1}, n_jobs=1).fit,
    ),
    "xgboost_credit": (
        "affairs",
        xgb.XGBClassifier(
            max_depth=4,
            learning_rate=0.05,
            subsample=0.8,
            colsample_bytree=0.8,
            scale_pos_weight=2,
            monotone_constraints={"rate_marriage": -1},
            n_jobs=1,
        ).fit,
    ),
    "xgboost_multiclass": ("wine", xgb.XGBClassifier(n_estimators=30, n_jobs=1).fit),
    "xgboost_tweedie": ("visits", xgb.XGBRegressor(objective="reg:tweedie", n_jobs=1).fit),
    "forest_monotone": (
        "diabetes",
        ensemble.RandomForestRegressor(20, monotonic_cst=RISING, random_state=0).fit,
    ),
    "hist_monotone": (
        "affairs",
        ensemble.HistGradientBoostingClassifier(monotonic_cst={"rate_marriage": -1, "age": 1}).fit,
    ),
    "calibrated_svc": (
        "breast_cancer",
        calibration.CalibratedClassifierCV(scaled(svm.LinearSVC())).fit,
    ),
    "calibrated_forest": (
        "affairs",
        calibration.CalibratedClassifierCV(
            ensemble.RandomForestClassifier(20, random_state=0), method="isotonic", cv=3
        ).fit,
    ),
    "calibrated_naive_bayes": (
        "affairs",
        calibration.CalibratedClassifierCV(naive_bayes.GaussianNB(), cv=2).fit,
    ),
    "one_vs_rest_logistic": (
        "wine",
        scaled(multiclass.OneVsRestClassifier(lm.LogisticRegression())).fit,
    ),
    "one_vs_rest_svc": ("wine", multiclass.OneVsRestClassifier(svm.SVC()).fit),
    "stacking": (
        "breast_cancer",
        ensemble.StackingClassifier(STACKED, lm.LogisticRegression()).fit,
    ),
    "linear_svc": ("breast_cancer", scaled(svm.LinearSVC(random_state=0, tol=1e-5)).fit),
    "linear_svr": ("diabetes", scaled(svm.LinearSVR(random_state=0, tol=1e-5)).fit),
    "lda": ("breast_cancer", LinearDiscriminantAnalysis().fit),
    "lda_three_classes": ("wine", LinearDiscriminantAnalysis().fit),
    "glum_poisson": (
        "visits",
        glum.GeneralizedLinearRegressor(family="poisson", alpha=0.001, l1_ratio=1).fit,
    ),
    "glum_gamma": (
        "diabetes",
        glum.GeneralizedLinearRegressor(
            family="gamma", alpha_search=True, l1_ratio=1, n_alphas=10
        ).fit,
    ),
    "optuna": ("diabetes", optuna_search),
    "macroforecast_ridge": ("diabetes", macroforecast.ridge),
    "macroforecast_forest": (
        "diabetes",
        lambda X, y: macroforecast.random_forest(X, y, n_estimators=20),
    ),
    "undersampling": (
        "affairs",
        resampled(
            imblearn.under_sampling.RandomUnderSampler(random_state=0),
            lm.LogisticRegression(max_iter=1000),
        ),
    ),
    "oversampling": (
        "affairs",
        resampled(
            imblearn.over_sampling.RandomOverSampler(random_state=0),
            ensemble.RandomForestClassifier(20),
        ),
    ),
    "smote": (
        "affairs",
        resampled(
            imblearn.over_sampling.SMOTE(random_state=0), ensemble.RandomForestClassifier(20)
        ),
    ),
    "balanced_forest": (
        "affairs",
        imblearn.ensemble.BalancedRandomForestClassifier(20, random_state=0).fit,
    ),
    "balanced_bagging": (
        "affairs",
        imblearn.ensemble.BalancedBaggingClassifier(random_state=0).fit,
    ),
}
#: What each refusal must name.
REFUSED = {
    "ols_regularized": "fit_regularized.*Use fit",
    "mnlogit": "MNLogit has no route. These do",
    "catboost_uncertainty": "RMSEWithUncertainty.*Use loss_function=RMSE",
    "lightgbm_dart": "dart.*drops and rescales",
    "lightgbm_linear_tree": "linear_tree.*Refit without",
    "lightgbm_ranker": "pairs of rows.*regressor",
    "calibrated_naive_bayes": "GaussianNB.*products.*LogisticRegression",
    "lda_three_classes": "3 classes.*OneVsRestClassifier",
    "smote": "SMOTE.*made up.*RandomOverSampler",
}


@pytest.mark.parametrize("name", CATALOGUE)
def test_each_is_explained_or_clearly_refused(name):
    data, train = CATALOGUE[name]
    X, y = load(data.removesuffix("+1"))
    X = constant(X) if data.endswith("+1") else X
    is_query = np.arange(len(y)) % 10 == 0
    X, y, X_new = X[~is_query], y[~is_query], X[is_query]
    with quietly():
        explainer = DualExplainer(train(X, y), output=1 if "wine" in data else None)
        if name in REFUSED:
            with pytest.raises(UnsupportedEstimatorError, match=REFUSED[name]):
                explainer.fit(X, y)
            return
        W = explainer.fit(X, y).explain(X_new)
    gap = W.to_numpy() @ W.target + W.offset - W.prediction
    assert abs(gap).max() <= (1e-4 if W.exact else 0.02) * W.prediction.std()


def test_four_in_five_are_explained():
    assert len(CATALOGUE) == 60
    assert len(REFUSED) <= 12
