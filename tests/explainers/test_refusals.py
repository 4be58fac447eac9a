"""A refusal tells the truth: only evidence about the data blames the data."""

import re

import numpy as np
import pandas as pd
import pytest
from sklearn import linear_model as lm
from sklearn.base import BaseEstimator, RegressorMixin, clone
from sklearn.decomposition import PCA
from sklearn.ensemble import (
    GradientBoostingRegressor,
    HistGradientBoostingRegressor,
    RandomForestRegressor,
)
from sklearn.exceptions import ConvergenceWarning
from sklearn.kernel_ridge import KernelRidge
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler, TargetEncoder
from sklearn.svm import SVR
from support import (
    assert_not_followed,
    assert_reconstructs,
    classification,
    explain,
    fit,
    logistic,
    quietly,
    regression,
    short,
)

from skdual import DualExplainer, LinearShapExplainer, dual_interpretation
from skdual.exceptions import ReconstructionError, UnsupportedEstimatorError
from skdual.model_selection import cross_attribute, cross_explain


class Untagged:
    """Has scikit-learn's methods, and none of its base classes."""

    def get_params(self, deep=True):
        return {}

    def fit(self, X, y):
        self.fitted_ = True
        return self

    def predict(self, X):
        return np.zeros(len(X))


class OnlyAMixin(RegressorMixin, Untagged):
    """Its tags raise, as the base class is missing."""


class AnswersAnything:
    def __getattr__(self, name):
        if name.startswith("__"):
            raise AttributeError(name)
        return lambda *args, **options: []


class Unknown(RegressorMixin, Untagged, BaseEstimator):
    pass


@pytest.mark.parametrize(
    "model",
    [Untagged(), OnlyAMixin(), AnswersAnything(), Unknown(), "ridge", None, np.mean, np.ones(3)],
    ids=lambda model: type(model).__name__,
)
def test_any_object_is_refused_by_name(model):
    X, y, *_ = regression()
    for call in (
        lambda: DualExplainer(model).fit(X, y),
        lambda: DualExplainer(make_pipeline(StandardScaler(), model)).fit(X, y),
        lambda: dual_interpretation(model, X, y),
        lambda: cross_explain(model, X, y, cv=2),
        lambda: cross_explain([model, model], X, y, cv=2),
        lambda: LinearShapExplainer(model).fit(X, y),
    ):
        with pytest.raises(UnsupportedEstimatorError, match=type(model).__name__):
            call()


def test_a_model_that_cannot_be_read_is_refused_by_name():
    X, y, *_ = regression()
    model = lm.Ridge().fit(X, y)
    del model.solver_
    with pytest.raises(UnsupportedEstimatorError, match=r"cannot read this Ridge.*solver_"):
        DualExplainer(model).fit(X, y)


def test_rows_that_the_model_rejects_get_its_own_message():
    X, y, *_ = regression()
    with pytest.raises(ValueError, match=r"convert|strings"):
        DualExplainer(lm.Ridge().fit(X, y)).fit(np.full(X.shape, "a"), y)


def test_a_model_of_another_library_is_not_called_non_linear():
    class Line:
        def predict(self, X):
            return X[:, 0]

    with pytest.raises(UnsupportedEstimatorError, match="no coef_") as caught:
        LinearShapExplainer(Line()).fit(regression()[0])
    assert not re.search("not a linear model|DualExplainer", str(caught.value))


def test_several_outputs_at_once():
    X, y, *_ = regression()
    for explainer in (DualExplainer, LinearShapExplainer):
        with pytest.raises(ValueError, match="one target or one class"):
            explainer(lm.Ridge(), output=["a", "b"]).fit(X, pd.DataFrame({"a": y, "b": -y}))


class Clipped(lm.Ridge):
    def predict(self, X):
        return np.minimum(super().predict(X), self.alpha)


def test_a_predict_of_its_own_is_not_blamed_on_the_data():
    X, y, *_ = regression()
    assert_not_followed(Clipped(7.0).fit(X, y), X, y, "clipping")
    explainer = DualExplainer(Clipped(50.0)).fit(X, y)
    with pytest.raises(UnsupportedEstimatorError, match="clipping"):
        explainer.explain(100 * X)


@pytest.mark.parametrize(
    ("model", "change"),
    [
        (GradientBoostingRegressor(n_estimators=20), {"n_estimators": 40, "learning_rate": 0.3}),
        (
            GradientBoostingRegressor(n_estimators=20, random_state=0),
            {"n_estimators": 40, "subsample": 0.6},
        ),
        (HistGradientBoostingRegressor(max_iter=20), {"max_iter": 40, "l2_regularization": 9}),
        (RandomForestRegressor(8, min_samples_leaf=5), {"n_estimators": 16, "max_samples": 0.5}),
    ],
    ids=short,
)
def test_a_warm_start_with_other_settings(model, change):
    X, y, *_ = regression(300)
    model = clone(model).set_params(warm_start=True).fit(X, y)
    model.set_params(**change).fit(X, y)
    assert_not_followed(model, X, y, "warm_start")
    with pytest.raises(ReconstructionError):
        DualExplainer(model, approximate=True).fit(X, y[::-1])


@pytest.mark.parametrize("final", [lm.Ridge(), RandomForestRegressor(3)], ids=short)
@pytest.mark.parametrize("kind", ["pca", "pca_on_more_rows", "encoder"])
def test_a_pipeline_of_steps_fitted_one_by_one(kind, final):
    X, y, X_new, _ = regression(600, 80)
    if kind == "encoder":
        X, X_new = X[:, :3].round(), X_new[:, :3].round()
        step = TargetEncoder().fit(X, y)
    else:
        step = PCA(8, svd_solver="randomized").fit(X if kind == "pca" else np.vstack([X, X_new]))
    model = make_pipeline(step, clone(final).fit(step.transform(X), y))
    assert_reconstructs(explain(model, X, y, X_new), model.predict(X_new))
    with pytest.raises(ReconstructionError if kind != "encoder" else UnsupportedEstimatorError):
        DualExplainer(model).fit(X, y[::-1])


def test_a_singular_kernel_in_float32():
    rng = np.random.default_rng(0)
    X = np.float32(rng.normal(1, 0.4, (506, 13)) * np.geomspace(0.1, 700, 13))
    y = np.float32(rng.normal(22, 9, 506))
    with pytest.raises(UnsupportedEstimatorError, match=r"singular.*scaled features"):
        DualExplainer(fit(KernelRidge(), X, y)).fit(X, y)


@pytest.mark.parametrize("noise", [1e-7, 1e-4, 1e-3, 1e-2])
@pytest.mark.parametrize("model", [lm.Lasso(0.01), lm.ElasticNet(0.01, l1_ratio=0.9999)], ids=short)
def test_a_lasso_with_a_total_beside_its_parts(model, noise):
    for seed in range(12):
        rng = np.random.default_rng(seed)
        parts = rng.normal(size=(220, 4))
        X = np.column_stack([parts, parts[:, :3].sum(axis=1) + noise * rng.normal(size=220)])
        y = parts @ rng.normal(size=4) + rng.normal(size=220) / 2
        fitted = fit(clone(model), X[:200], y[:200])
        W = explain(fitted, X[:200], y[:200], X[200:])
        assert_reconstructs(W, fitted.predict(X[200:]), 0.01 * y.std())
        assert np.abs(W.offset).max() < 0.1 * y.std()


@pytest.mark.parametrize(
    "model",
    [
        lm.Lasso(1e-3, max_iter=4, tol=1e-14),
        lm.Ridge(solver="sparse_cg", max_iter=3, tol=1e-14, alpha=300),
        lm.HuberRegressor(max_iter=12, tol=1e-14),
        lm.PoissonRegressor(max_iter=7, tol=1e-14),
        logistic(max_iter=8, tol=1e-14),
        SVR(max_iter=150, tol=1e-12),
    ],
    ids=short,
)
def test_a_solver_stopped_by_max_iter_is_judged_by_its_gap(model):
    X, y, X_new, _ = classification() if hasattr(model, "predict_proba") else regression()
    y = np.abs(y) if isinstance(model, lm.PoissonRegressor) else y
    with quietly():
        model.fit(X, y)
    assert getattr(model, "n_iter_", None) is None or np.max(model.n_iter_) >= model.max_iter
    W = explain(model, X, y, X_new)
    assert not W.exact
    assert np.abs(W.error).max() < 0.01 * W.prediction.std()


def test_a_solver_far_from_its_optimum_needs_consent():
    X, y, *_ = classification()
    model = fit(logistic(max_iter=2), X, y)
    with pytest.raises(UnsupportedEstimatorError, match=r"max_iter.*approximate=True.*\d%"):
        DualExplainer(model).fit(X, y)
    with pytest.warns(ConvergenceWarning):
        DualExplainer(model, approximate=True).fit(X, y)


def test_samplers():
    pipeline = pytest.importorskip("imblearn.pipeline")
    from imblearn.ensemble import RUSBoostClassifier
    from imblearn.over_sampling import SMOTE

    X, y, X_new, _ = classification()
    model = pipeline.make_pipeline(StandardScaler(), SMOTE(), logistic()).fit(X, y)
    with pytest.raises(UnsupportedEstimatorError, match="sampler SMOTE"):
        DualExplainer(model).fit(X, y)
    a = LinearShapExplainer(model).fit(X).explain(X_new)
    np.testing.assert_allclose(a.values, (X_new - X.mean(0)) / X.std(0) * model[-1].coef_)
    assert len(cross_attribute(model, X, y, cv=2)) == len(X)
    with pytest.raises(UnsupportedEstimatorError, match="RUSBoostClassifier"):
        DualExplainer(RUSBoostClassifier(n_estimators=5).fit(X, y)).fit(X, y)
    plain = pipeline.make_pipeline(StandardScaler(), lm.RidgeClassifier()).fit(X, y)
    assert explain(plain, X, y, X_new).exact


@pytest.mark.parametrize(
    "final", [lm.Ridge(), HistGradientBoostingRegressor(max_iter=5)], ids=short
)
def test_skrub(housing, final):
    skrub = pytest.importorskip("skrub")
    X, y, X_new = (
        part.rename(columns={"rooms": "x"}) if part.ndim > 1 else part for part in housing
    )
    model = skrub.tabular_pipeline(final).fit(X, y)
    assert_reconstructs(explain(model, X, y, X_new), model.predict(X_new), 1e-4)
    if isinstance(final, lm.Ridge):
        a = LinearShapExplainer(model).fit(X).explain(X_new)
        np.testing.assert_allclose(a.base_values + a.values.sum(1), model.predict(X_new), atol=1e-4)
