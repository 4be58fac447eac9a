"""Each route's fit + explain of 100 queries, beside the model's own fit + predict."""

import numpy as np
from catboost import CatBoostRegressor
from lightgbm import LGBMClassifier, LGBMRegressor
from macroforecast.models.tree import LGBAPlusRegressor, LGBPlusRegressor
from sklearn import ensemble, linear_model, neighbors, neural_network, svm, tree
from sklearn.base import is_classifier
from sklearn.compose import TransformedTargetRegressor
from sklearn.cross_decomposition import PLSRegression
from sklearn.decomposition import PCA
from sklearn.dummy import DummyRegressor
from sklearn.feature_selection import RFE
from sklearn.gaussian_process import GaussianProcessRegressor
from sklearn.kernel_ridge import KernelRidge
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from timing import beside_own_fit, problem
from xgboost import XGBClassifier, XGBRegressor

HEADER = ("Model", "500 rows", "Ratio", "5,000 rows", "Ratio")
MEMBERS = [("ridge", linear_model.Ridge()), ("tree", tree.DecisionTreeRegressor())]
OTHER_LOSSES = ("huber", "poisson", "quantile", "reg:tweedie")
MODELS = [
    linear_model.LinearRegression(),
    linear_model.Ridge(),
    linear_model.RidgeClassifier(),
    linear_model.Lasso(0.05),
    linear_model.LassoLars(0.05),
    linear_model.OrthogonalMatchingPursuit(),
    linear_model.BayesianRidge(),
    linear_model.ARDRegression(),
    linear_model.HuberRegressor(),
    linear_model.RANSACRegressor(),
    linear_model.QuantileRegressor(alpha=0.01),
    linear_model.PoissonRegressor(),
    linear_model.LogisticRegression(),
    PLSRegression(),
    DummyRegressor(),
    KernelRidge(kernel="rbf"),
    GaussianProcessRegressor(alpha=0.1, optimizer=None),
    svm.SVR(),
    svm.SVC(),
    neighbors.KNeighborsRegressor(),
    neighbors.RadiusNeighborsRegressor(5.0),
    tree.DecisionTreeRegressor(),
    ensemble.RandomForestRegressor(max_features=0.3),
    ensemble.ExtraTreesClassifier(),
    ensemble.BaggingRegressor(),
    ensemble.VotingRegressor(MEMBERS),
    ensemble.StackingRegressor(MEMBERS),
    ensemble.GradientBoostingRegressor(),
    ensemble.GradientBoostingRegressor(loss="huber"),
    ensemble.GradientBoostingClassifier(),
    ensemble.HistGradientBoostingRegressor(),
    ensemble.HistGradientBoostingClassifier(),
    LGBMRegressor(n_jobs=1, verbose=-1),
    LGBMClassifier(n_jobs=1, verbose=-1),
    LGBMRegressor(objective="poisson", n_jobs=1, verbose=-1),
    LGBMRegressor(objective="quantile", n_jobs=1, verbose=-1),
    XGBRegressor(n_jobs=1),
    XGBRegressor(objective="reg:tweedie", n_jobs=1),
    XGBClassifier(n_jobs=1),
    CatBoostRegressor(200, thread_count=1, verbose=0, allow_writing_files=False),
    LGBPlusRegressor(n_ensemble=2, random_state=0),
    LGBAPlusRegressor(),
    neural_network.MLPRegressor(),
    neural_network.MLPClassifier(),
    RFE(linear_model.Ridge()),
    TransformedTargetRegressor(linear_model.Ridge(), transformer=StandardScaler()),
    make_pipeline(
        StandardScaler(), PCA(8, svd_solver="randomized"), linear_model.LinearRegression()
    ),
]


def measure(model, n_rows):
    X, y, X_new = problem(n_rows, 20, 100)
    y = (y > 0) * 1 if hasattr(model, "get_params") and is_classifier(model) else np.exp(y / 4)
    return beside_own_fit(model.fit, X, y, X_new)


def rows():
    for model in MODELS:
        loss = getattr(model, "objective", None) or getattr(model, "loss", None)
        name = type(model).__name__ + f", {loss}" * (loss in OTHER_LOSSES)
        yield (name, *measure(model, 500), *measure(model, 5000))
