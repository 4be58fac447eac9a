"""Searches of any library, macroforecast's ModelFit, and imbalanced-learn."""

import numpy as np
import pytest
from oracles import by_refitting, leaf_shares
from sklearn.base import BaseEstimator, clone
from sklearn.linear_model import Ridge
from sklearn.neighbors import KNeighborsClassifier
from sklearn.preprocessing import StandardScaler
from support import assert_reconstructs, classification, explain, fit, logistic, quietly, regression

from skdual import DualExplainer, LinearShapExplainer
from skdual.exceptions import ReconstructionError, UnsupportedEstimatorError
from skdual.testing import check_explainer


class Tuner(BaseEstimator):
    def __init__(self, estimator, refit=True):
        self.estimator, self.refit = estimator, refit

    def fit(self, X, y, **params):
        self.best_params_ = {"alpha": 7.0}
        if self.refit:
            self.best_estimator_ = clone(self.estimator).set_params(alpha=7.0).fit(X, y, **params)
        return self

    def predict(self, X):
        return self.best_estimator_.predict(X)


def test_any_search_with_a_best_estimator():
    X, y, X_new, weights = regression()
    W = explain(Tuner(Ridge()), X, y, X_new, weights)
    np.testing.assert_allclose(W, by_refitting(Ridge(7.0), X, X_new, weights), atol=1e-12)
    with pytest.raises(ReconstructionError):
        DualExplainer(Tuner(Ridge()).fit(X, y)).fit(X, y[::-1])
    with pytest.raises(UnsupportedEstimatorError, match="refit=False"):
        DualExplainer(Tuner(Ridge(), refit=False)).fit(X, y)


def test_optunas_search():
    optuna, searches = map(pytest.importorskip, ("optuna", "optuna_integration"))
    X, y, X_new, _ = classification()
    with quietly():
        space = {"tol": optuna.distributions.FloatDistribution(1e-11, 1e-10)}
        model = searches.OptunaSearchCV(logistic(solver="newton-cg"), space, n_trials=2).fit(X, y)
    assert_reconstructs(explain(model, X, y, X_new), model.predict_proba(X_new)[:, 1], 1e-7)
    assert LinearShapExplainer(model).fit(X).explain(X_new).scale == "log_odds"


def test_a_model_fit_drops_its_gaps_and_needs_its_columns(monthly):
    X, y, X_new = monthly
    X, y = X.assign(oil=X["oil"].shift()), y.shift(-1)
    model = pytest.importorskip("macroforecast.models").ridge(X, y, alpha=3.0)
    explainer = DualExplainer(model).fit(X, y)
    W = explainer.explain(X_new.assign(extra=1))
    assert W.train_index.equals(X.index[1:-1])
    np.testing.assert_allclose(W, by_refitting(Ridge(3.0), X[1:-1], X_new), atol=1e-12)
    np.testing.assert_allclose(
        LinearShapExplainer(model).fit(X, y).explain(X_new).prediction, W.prediction
    )
    with pytest.raises(ValueError, match="lacks the columns"):  # it would fill them with zeros
        explainer.explain(X_new.drop(columns="oil"))
    with pytest.raises(ReconstructionError):
        DualExplainer(model).fit(X[5:], y[5:])


@pytest.fixture
def imblearn():
    return pytest.importorskip("imblearn")


@pytest.mark.parametrize("scaler_first", [False, True])
@pytest.mark.parametrize(
    "name", ["RandomOverSampler", "RandomUnderSampler", "TomekLinks", "NearMiss"]
)
def test_a_row_drawn_twice_gets_both_weights(imblearn, name, scaler_first):
    X, y, X_new, _ = classification()
    sampler = getattr(imblearn.over_sampling if "Over" in name else imblearn.under_sampling, name)()
    steps = [StandardScaler(), sampler][:: 1 if scaler_first else -1]
    model = imblearn.pipeline.make_pipeline(*steps, KNeighborsClassifier(7)).fit(X, y)
    drawn = model[int(scaler_first)].sample_indices_
    graph = model[-1].kneighbors_graph(model[int(not scaler_first)].transform(X_new)).toarray()
    W = check_explainer(model, X, y, X_new)
    np.testing.assert_allclose(W, graph @ np.eye(120)[drawn] / 7, atol=1e-15)
    for wrong in ((X[9:], y[9:]), (X, y[::-1]), (np.r_[X, X], np.r_[y, y])):
        with pytest.raises(ReconstructionError):
            DualExplainer(model).fit(*wrong)


@pytest.mark.parametrize("scale", ["response", "link"])
def test_a_resampled_linear_model_has_its_joint_table(imblearn, scale):
    X, y, X_new, _ = classification()
    steps = imblearn.over_sampling.RandomOverSampler(), logistic(solver="newton-cg", tol=1e-11)
    explainer = DualExplainer(imblearn.pipeline.make_pipeline(*steps), scale=scale).fit(X, y)
    W, joint = explainer.explain(X_new), explainer.explain_joint(X_new, {"early": (0, 49)})
    np.testing.assert_allclose(joint.groupby("test_row")["contribution"].sum(), W.prediction)
    np.testing.assert_array_equal(W.target, y == "calm")
    assert len(explainer.embed()) == 120


def test_a_balanced_forest_weighs_the_rows_that_each_tree_drew(imblearn):
    X, y, X_new, _ = classification()
    model = fit(
        imblearn.ensemble.BalancedRandomForestClassifier(4, max_depth=3, random_state=0), X, y
    )
    shares = [
        leaf_shares(
            tree.apply(X), tree.apply(X_new), np.bincount(sampler.sample_indices_, minlength=120)
        )
        for tree, sampler in zip(model.estimators_, model.samplers_, strict=True)
    ]
    np.testing.assert_allclose(explain(model, X, y, X_new), np.mean(shares, axis=0), atol=1e-15)
    with pytest.raises(ReconstructionError):
        DualExplainer(model).fit(X, y[::-1])


@pytest.mark.parametrize(
    ("name", "params"),
    [
        ("BalancedRandomForestClassifier", {"bootstrap": True}),
        ("BalancedBaggingClassifier", {}),
        ("EasyEnsembleClassifier", {"estimator": logistic(solver="newton-cg", tol=1e-11)}),
    ],
)
def test_balanced_ensembles(imblearn, name, params):
    X, y, X_new, _ = classification(3)
    model = fit(getattr(imblearn.ensemble, name)(n_estimators=4, random_state=0, **params), X, y)
    assert_reconstructs(
        explain(model, X, y, X_new, output="bust"), model.predict_proba(X_new)[:, 0], 1e-7
    )
