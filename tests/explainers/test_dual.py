"""DualExplainer as a scikit-learn estimator, and what it does with bad input."""

import pickle
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor

import joblib
import numpy as np
import pandas as pd
import pytest
from sklearn.base import clone
from sklearn.ensemble import GradientBoostingRegressor, RandomForestRegressor, VotingRegressor
from sklearn.exceptions import NotFittedError
from sklearn.kernel_ridge import KernelRidge
from sklearn.linear_model import Lasso, Ridge, SGDRegressor
from sklearn.model_selection import GridSearchCV, KFold
from sklearn.neighbors import KNeighborsRegressor
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.tree import DecisionTreeClassifier
from sklearn.utils.estimator_checks import parametrize_with_checks
from support import assert_reconstructs, explain, regression, short

from skdual import DualExplainer
from skdual.diagnostics import ForecastDiagnostics
from skdual.exceptions import ReconstructionError, UnsupportedEstimatorError

MODELS = [
    make_pipeline(StandardScaler(), Ridge()),
    Lasso(0.1),
    KernelRidge(kernel="rbf"),
    KNeighborsRegressor(),
    RandomForestRegressor(5, random_state=0),
    GradientBoostingRegressor(n_estimators=8),
]


EXPECTED_FAILURES = {
    "check_classifier_multioutput": "Several label columns have no route.",
    "check_regressor_multioutput": "Several targets need output=, and the check sets none.",
    "check_sample_weight_equivalence_on_dense_data": "W has a column for each repeated row.",
    "check_sample_weight_equivalence_on_sparse_data": "W has a column for each repeated row.",
}


@pytest.mark.filterwarnings("ignore")
@parametrize_with_checks(
    [DualExplainer(Ridge()), DualExplainer(DecisionTreeClassifier(random_state=0))],
    expected_failed_checks=lambda explainer: EXPECTED_FAILURES,
)
def test_scikit_learn_checks(estimator, check):
    check(estimator)


def test_a_fitted_model_is_used_as_it_is(monthly):
    X, y, _ = monthly
    model = Ridge().fit(X, y)
    before = pickle.dumps(model)
    explainer = DualExplainer(model).fit(X, y)
    assert explainer.estimator_ is model
    explainer.set_params(estimator__alpha=50.0).fit(X, y)
    assert explainer.estimator_.alpha == 50
    assert pickle.dumps(model) == before
    assert not hasattr(clone(DualExplainer(model)).estimator, "coef_")


def test_an_unfitted_model_is_cloned_and_seeded(monthly):
    X, y, X_new = monthly
    model = VotingRegressor([(name, RandomForestRegressor(3)) for name in "ab"])
    first, second = (explain(model, X, y, X_new) for _ in range(2))
    np.testing.assert_array_equal(first, second)
    assert not np.array_equal(first.channels["a"], first.channels["b"])
    assert model.estimators[0][1].random_state is None
    assert not hasattr(model, "estimators_")


def test_it_works_in_pipelines_and_searches(monthly):
    X, y, X_new = monthly
    pipeline = make_pipeline(DualExplainer(Ridge()), ForecastDiagnostics()).set_output(
        transform="pandas"
    )
    table = pipeline.fit(X, y).transform(X_new)
    pd.testing.assert_frame_equal(
        table, ForecastDiagnostics().transform(explain(Ridge(), X, y, X_new))
    )
    search = GridSearchCV(DualExplainer(Ridge()), {"estimator__alpha": [0.1, 1e4]}).fit(X, y)
    assert search.best_params_ == {"estimator__alpha": 0.1}
    assert_reconstructs(search.transform(X_new), search.predict(X_new))


def test_labels_come_from_x_and_else_from_y(monthly):
    X, y, _ = monthly
    pd.testing.assert_index_equal(explain(Ridge(), X, y.to_numpy()).train_index, X.index)
    W = explain(Ridge(), X.to_numpy(), y)
    pd.testing.assert_index_equal(W.train_index, y.index)
    pd.testing.assert_index_equal(W.test_index, y.index)


@pytest.mark.parametrize(
    ("spoil", "error", "message"),
    [
        (lambda X, y: (X, y.mask(y > 7)), ValueError, "NaN or infinity"),
        (lambda X, y: (X, y[:-1]), ValueError, "120 rows but y has"),
        (lambda X, y: (X, None), ValueError, "requires y"),
        (lambda X, y: (X, y.iloc[::-1]), ReconstructionError, r"different order.*y.loc\[X.index\]"),
        (lambda X, y: (X.iloc[:, ::-1], y), ValueError, "another order"),
        (lambda X, y: (X.rename(columns={"oil": "gas"}), y), ValueError, r"missing \['oil'\]"),
        (lambda X, y: (X.to_numpy()[:, :3], y), ReconstructionError, "4 features"),
        (lambda X, y: (X.mask(X > 2), y), ValueError, "X contains NaN"),
        (lambda X, y: (X[:0], y[:0]), ValueError, "0 samples"),
        (lambda X, y: (X, y, -np.ones(120)), ValueError, "not negative"),
        (lambda X, y: (X, y, np.ones(3)), ValueError, "one weight for each row"),
        (lambda X, y: (iter(X), y), TypeError, "data frame"),
    ],
)
def test_bad_training_input_names_its_cause_and_loses_nothing(monthly, spoil, error, message):
    X, y, X_new = monthly
    explainer = DualExplainer(Ridge().fit(X, y)).fit(X, y)
    with pytest.raises(error, match=message):
        explainer.fit(*spoil(X, y))
    assert_reconstructs(explainer.explain(X_new), explainer.predict(X_new))


@pytest.mark.parametrize("names", [list("abcd"), [3, 1, 4, 2]], ids=["text", "numbers"])
@pytest.mark.parametrize("model", MODELS, ids=short)
def test_bad_queries(monthly, model, names):
    X, y, X_new = monthly
    X, X_new = X.set_axis(names, axis=1), X_new.set_axis(names, axis=1)
    explainer = DualExplainer(model).fit(X, y)
    for spoiled in (
        X_new.iloc[:, ::-1],
        X_new.iloc[:, 1:],
        X_new.iloc[:, [0, 1, 2, 3, 3]].set_axis([*names, names[0] * 7], axis=1),
    ):
        with pytest.raises(ValueError, match="feature names"):
            explainer.explain(spoiled)
    with pytest.raises(ValueError, match="0 rows"):
        explainer.explain(X_new[:0])


def test_unsupported_and_unfitted(monthly):
    X, y, _ = monthly
    with pytest.raises(UnsupportedEstimatorError, match=r"SGDRegressor.*register_adapter"):
        DualExplainer(make_pipeline(StandardScaler(), SGDRegressor())).fit(X, y)
    with pytest.raises(TypeError, match=r"Ridge\(\)"):
        DualExplainer(Ridge).fit(X, y)
    with pytest.raises(NotFittedError):
        DualExplainer(Ridge()).explain(X)


@pytest.mark.parametrize("model", MODELS, ids=short)
def test_results_outlive_edits_and_refits(model):
    X, y, X_new, _ = regression()
    model = clone(model).fit(X.copy(), y.copy())
    explainer = DualExplainer(model).fit(X, y)
    W = explainer.explain(X_new)
    expected, queries, in_sample = W.to_numpy(), X_new.copy(), explainer.explain().to_numpy()
    X[:], y[:], X_new[:] = 0, 0, 0
    np.testing.assert_array_equal(explainer.explain(), in_sample)
    model.fit(*regression(seed=1)[:2])
    np.testing.assert_array_equal(W, expected)
    assert_reconstructs(W, W.prediction - W.error)
    with pytest.raises(ReconstructionError, match="fit again"):
        explainer.explain(queries)


@pytest.mark.parametrize("model", MODELS, ids=short)
def test_threads_give_the_serial_results(model):
    X, y, *_ = regression(600)
    batches = np.split(X, 24)
    serial = [explain(model, X, y, X)[k * 25 : (k + 1) * 25].to_numpy() @ y**2 for k in (0, 23)]
    explainer = DualExplainer(model, n_jobs=2).fit(X, y)

    def work(rows):
        W = explainer.explain(rows)
        return W.to_numpy() @ y**2, W @ y**2, W.error

    with ThreadPoolExecutor(4) as pool:
        entries, products, errors = zip(*pool.map(work, batches), strict=True)
    np.testing.assert_allclose([entries[0], entries[-1]], serial)
    np.testing.assert_allclose(products, entries)
    assert np.abs(errors).max() < 1e-3


def test_a_model_and_an_explainer_load_in_another_process(monthly, tmp_path):
    X, y, X_new = monthly
    model = make_pipeline(StandardScaler(), RandomForestRegressor(5)).fit(X, y)
    explainer = DualExplainer(model).fit(X, y)
    joblib.dump((model, explainer, X, y, X_new), tmp_path / "saved.joblib")
    code = (
        "import joblib, numpy, skdual\n"
        "model, explainer, X, y, X_new = joblib.load('saved.joblib')\n"
        "fresh = skdual.DualExplainer(model).fit(X, y)\n"
        "numpy.save('W', [each.explain(X_new).to_numpy() for each in (fresh, explainer)])"
    )
    subprocess.run([sys.executable, "-c", code], cwd=tmp_path, check=True)
    np.testing.assert_array_equal(np.load(tmp_path / "W.npy"), [explainer.explain(X_new)] * 2)


def test_importing_loads_no_optional_library():
    code = (
        "import sys, skdual, skdual.plot, skdual.attribution, skdual.testing; print(*sys.modules)"
    )
    loaded = subprocess.run(
        [sys.executable, "-c", code], capture_output=True, text=True, check=True
    ).stdout.split()
    optional = {
        "lightgbm",
        "xgboost",
        "catboost",
        "shap",
        "matplotlib",
        "arch",
        "hypothesis",
        "jinja2",
    }
    assert not (optional | {"sklearn.ensemble", "sklearn.linear_model"}) & set(loaded)


def test_a_seeded_splitter_uses_up_no_seed(monthly):
    folds = KFold(2, shuffle=True, random_state=5)
    search = GridSearchCV(RandomForestRegressor(2), {}, cv=folds)
    fitted = DualExplainer(search).fit(*monthly[:2]).estimator_
    assert (fitted.best_estimator_.random_state, fitted.cv.random_state) == (0, 5)
