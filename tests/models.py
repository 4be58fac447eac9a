"""Hypothesis strategies for the settings of every scikit-learn route."""

import numpy as np
from hypothesis import strategies as st
from sklearn import ensemble, linear_model, neighbors, svm, tree
from sklearn.compose import TransformedTargetRegressor
from sklearn.cross_decomposition import PLSRegression
from sklearn.decomposition import PCA
from sklearn.dummy import DummyRegressor
from sklearn.feature_selection import RFE
from sklearn.gaussian_process import GaussianProcessRegressor, kernels
from sklearn.kernel_ridge import KernelRidge
from sklearn.model_selection import GridSearchCV
from sklearn.neural_network import MLPClassifier, MLPRegressor
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import MinMaxScaler, StandardScaler
from support import logistic


def model(build, **choices):
    """Draw each setting from its list; anything else is fixed."""
    return st.builds(
        build,
        **{
            name: st.sampled_from(value) if isinstance(value, list) else st.just(value)
            for name, value in choices.items()
        },
    )


def scaled(models):
    return models.map(lambda final: make_pipeline(StandardScaler(), final))


BOTH = [True, False]
ALPHAS = [1e-3, 1.0, 100.0]
CLASS_WEIGHTS = [None, "balanced"]
SEEDS = [0, 1, 2]
FOREST = {"n_estimators": 4, "min_samples_leaf": [1, 3], "random_state": SEEDS}
BOOSTING = {
    "n_estimators": 6,
    "subsample": [1.0, 0.7],
    "max_features": [None, 0.5],
    "learning_rate": [0.1, 1 / 3],
    "init": [None, "zero"],
    "random_state": SEEDS,
}
HIST = {"max_iter": 6, "min_samples_leaf": [2, 20], "l2_regularization": [0.0, 2.0]}
NETWORK = {"hidden_layer_sizes": [(6,), (5, 4)], "max_iter": 30, "random_state": SEEDS}
MEMBERS = (
    ("ridge", linear_model.Ridge()),
    ("tree", tree.DecisionTreeRegressor(max_depth=3, random_state=0)),
)

INEXACT = {"ridge_iterative", "ridge_positive", "elastic_net", "lasso_cv", "huber", "svr"}
INEXACT |= {"tweedie_identity", "network"}
REGRESSORS = {
    "ols": model(linear_model.LinearRegression, fit_intercept=BOTH, positive=BOTH),
    "ridge": model(
        linear_model.Ridge, alpha=ALPHAS, fit_intercept=BOTH, solver=["cholesky", "svd"]
    ),
    "ridge_iterative": model(
        linear_model.Ridge,
        alpha=ALPHAS,
        fit_intercept=BOTH,
        solver=["lsqr", "sparse_cg", "sag", "saga"],
        random_state=0,
    ),
    "ridge_positive": model(linear_model.Ridge, alpha=ALPHAS, positive=True),
    "ridge_cv": model(linear_model.RidgeCV, fit_intercept=BOTH, cv=[None, None, 2]),
    "elastic_net": model(
        linear_model.ElasticNet,
        alpha=[0.01, 0.2],
        l1_ratio=[0.3, 1.0],
        positive=BOTH,
        fit_intercept=BOTH,
    ),
    "lasso_cv": scaled(model(linear_model.LassoCV, cv=2, alphas=(0.3, 0.03))),
    "lasso_lars": model(linear_model.LassoLars, alpha=[0.01, 0.2], fit_intercept=BOTH),
    "lasso_lars_tuned": scaled(
        model(linear_model.LassoLarsCV, cv=2) | model(linear_model.LassoLarsIC, noise_variance=1.0)
    ),
    "omp": model(linear_model.OrthogonalMatchingPursuit, fit_intercept=BOTH),
    "bayesian_ridge": model(linear_model.BayesianRidge, fit_intercept=BOTH),
    "ard": model(linear_model.ARDRegression, fit_intercept=BOTH, max_iter=20),
    "huber": scaled(model(linear_model.HuberRegressor, alpha=[1e-4, 1.0])),
    "quantile": model(
        linear_model.QuantileRegressor, quantile=[0.5, 0.9], alpha=[0, 0.05], fit_intercept=BOTH
    ),
    "median_forest": model(ensemble.RandomForestRegressor, criterion="absolute_error", **FOREST),
    "robust_boosting": model(
        ensemble.GradientBoostingRegressor,
        loss=["huber", "absolute_error", "quantile"],
        n_iter_no_change=[None, 2],
        **BOOSTING,
    ),
    "quantile_hist_boosting": model(
        ensemble.HistGradientBoostingRegressor,
        loss="quantile",
        quantile=[0.1, 0.5],
        early_stopping=BOTH,
        random_state=SEEDS,
        **HIST,
    ),
    "pls": model(PLSRegression, n_components=[1, 2], scale=BOTH),
    "tweedie_identity": model(linear_model.TweedieRegressor, alpha=[0.01, 1.0]),
    "krr": model(
        KernelRidge, alpha=ALPHAS, kernel=["linear", "rbf", "laplacian", "sigmoid", "cosine"]
    ),
    "krr_polynomial": scaled(model(KernelRidge, alpha=ALPHAS, kernel="poly")),
    "gaussian_process": model(
        GaussianProcessRegressor,
        kernel=[kernels.RBF(3.0), kernels.Matern() + kernels.WhiteKernel(0.1)],
        alpha=[1e-6, 0.1],
        normalize_y=BOTH,
        optimizer=None,
    ),
    "svr": scaled(model(svm.SVR, kernel=["rbf", "linear", "poly"], C=[0.3, 3.0])),
    "neighbors": model(neighbors.KNeighborsRegressor, weights=["uniform", "distance"]),
    "radius": scaled(
        model(
            neighbors.RadiusNeighborsRegressor, radius=[2.0, 9.0], weights=["uniform", "distance"]
        )
    ),
    "mean": model(DummyRegressor),
    "tree": model(
        tree.DecisionTreeRegressor, max_depth=[2, None], ccp_alpha=[0.0, 0.01], random_state=0
    ),
    "random_forest": model(ensemble.RandomForestRegressor, max_samples=[None, 0.5, 10], **FOREST),
    "extra_trees": model(ensemble.ExtraTreesRegressor, bootstrap=BOTH, **FOREST),
    "gradient_boosting": model(
        ensemble.GradientBoostingRegressor, n_iter_no_change=[None, 2], **BOOSTING
    ),
    "hist_gradient_boosting": model(
        ensemble.HistGradientBoostingRegressor, early_stopping=BOTH, random_state=SEEDS, **HIST
    ),
    "bagging": model(
        ensemble.BaggingRegressor,
        estimator=[
            None,
            linear_model.Ridge(),
            neighbors.KNeighborsRegressor(2, algorithm="kd_tree"),
        ],
        n_estimators=3,
        max_features=[1.0, 0.6],
        bootstrap_features=BOTH,
        random_state=SEEDS,
    ),
    "voting": st.builds(ensemble.VotingRegressor, st.just(list(MEMBERS)), weights=st.just([1, 3])),
    "stacking": st.builds(
        ensemble.StackingRegressor, st.just(list(MEMBERS)), cv=st.just(2), passthrough=st.booleans()
    ),
    "ransac": model(
        linear_model.RANSACRegressor,
        estimator=linear_model.Ridge(),
        min_samples=0.7,
        random_state=0,
    ),
    "rfe": model(RFE, estimator=linear_model.Ridge(), step=0.5),
    "transformed_target": model(
        TransformedTargetRegressor,
        regressor=[linear_model.Ridge(), KernelRidge(kernel="rbf"), MEMBERS[1][1]],
        transformer=[StandardScaler(), MinMaxScaler()],
    ),
    "principal_components": st.builds(
        make_pipeline,
        model(StandardScaler),
        model(
            PCA, n_components=[1, 3], whiten=BOTH, svd_solver=["full", "randomized"], random_state=0
        ),
        model(linear_model.Ridge) | model(linear_model.LinearRegression),
    ),
    "search": model(
        GridSearchCV, estimator=KernelRidge(kernel="rbf"), param_grid={"alpha": ALPHAS}, cv=2
    ),
    "network": scaled(model(MLPRegressor, solver=["adam", "lbfgs"], **NETWORK)),
}

POSITIVE_REGRESSORS = {
    "poisson": scaled(model(linear_model.PoissonRegressor, solver=["lbfgs", "newton-cholesky"])),
    "gamma": scaled(model(linear_model.GammaRegressor, alpha=[0.01, 1.0])),
    "tweedie": scaled(model(linear_model.TweedieRegressor, power=[1.5, 3], fit_intercept=BOTH)),
    "hist_boosting": model(
        ensemble.HistGradientBoostingRegressor, loss=["poisson", "gamma"], **HIST
    ),
    "poisson_forest": model(ensemble.RandomForestRegressor, criterion="poisson", **FOREST),
    "log_target": model(
        TransformedTargetRegressor, regressor=linear_model.Ridge(), func=np.log, inverse_func=np.exp
    ),
}

CLASSIFIERS = {
    "logistic": model(
        logistic,
        C=[0.05, 1.0],
        solver=["lbfgs", "newton-cg", "newton-cholesky"],
        class_weight=CLASS_WEIGHTS,
        fit_intercept=BOTH,
    ),
    "logistic_sparse": scaled(
        model(logistic, l1_ratio=[0.5, 1.0], solver="saga", max_iter=500, random_state=0)
    ),
    "ridge_classifier": model(linear_model.RidgeClassifier, class_weight=CLASS_WEIGHTS)
    | model(linear_model.RidgeClassifierCV, class_weight=CLASS_WEIGHTS),
    "tree": model(
        tree.DecisionTreeClassifier, max_depth=3, class_weight=CLASS_WEIGHTS, random_state=0
    ),
    "random_forest": model(
        ensemble.RandomForestClassifier,
        class_weight=[*CLASS_WEIGHTS, "balanced_subsample"],
        bootstrap=BOTH,
        **FOREST,
    ),
    "extra_trees": model(ensemble.ExtraTreesClassifier, **FOREST),
    "neighbors": model(neighbors.KNeighborsClassifier, weights=["uniform", "distance"]),
    "radius": scaled(
        model(neighbors.RadiusNeighborsClassifier, radius=[1.0, 6.0], outlier_label="most_frequent")
    ),
    "bagging": model(
        ensemble.BaggingClassifier,
        estimator=[None, neighbors.KNeighborsClassifier(2, algorithm="kd_tree"), logistic()],
        n_estimators=3,
        random_state=SEEDS,
    ),
    "voting": st.builds(
        ensemble.VotingClassifier,
        st.just(
            [(str(d), tree.DecisionTreeClassifier(max_depth=d, random_state=0)) for d in (1, 3)]
        ),
        voting=st.just("soft"),
    ),
    "gradient_boosting": model(ensemble.GradientBoostingClassifier, **BOOSTING),
    "hist_gradient_boosting": model(
        ensemble.HistGradientBoostingClassifier, class_weight=CLASS_WEIGHTS, **HIST
    ),
    "network": scaled(model(MLPClassifier, activation=["relu", "tanh"], **NETWORK)),
}

BINARY_CLASSIFIERS = {
    "liblinear": model(
        logistic,
        l1_ratio=[0.0, 1.0],
        solver="liblinear",
        intercept_scaling=[1, 5],
        class_weight=CLASS_WEIGHTS,
        random_state=0,
    ),
    "svc": scaled(model(svm.SVC, kernel=["rbf", "linear", "sigmoid"], class_weight=CLASS_WEIGHTS)),
}
