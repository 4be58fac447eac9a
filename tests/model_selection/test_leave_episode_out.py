"""leave_episode_out against plain refits."""

import tracemalloc

import joblib
import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import sparse
from sklearn import ensemble, svm
from sklearn import linear_model as lm
from sklearn.base import clone
from sklearn.decomposition import PCA
from sklearn.kernel_ridge import KernelRidge
from sklearn.model_selection import GridSearchCV
from sklearn.naive_bayes import GaussianNB
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import PolynomialFeatures, StandardScaler
from support import classification, regression

from skdual.exceptions import ReconstructionError
from skdual.model_selection import _leave_out, leave_episode_out

GROUPS = {"early": list(range(12)), "overlapping": list(range(8, 11)), "one": [30]}


def refit(model, X, y, weights, X_new, dropped=(), predict=lambda model, X: model.predict(X)):
    kept = np.delete(np.arange(len(y)), list(dropped))
    keyword = f"{model.steps[-1][0]}__sample_weight" if hasattr(model, "steps") else "sample_weight"
    return predict(
        clone(model).fit(X[kept], y[kept], **{} if weights is None else {keyword: weights[kept]}),
        X_new,
    )


def assert_matches_refits(table, dropped, *arguments, **options):
    without = np.transpose([refit(*arguments, rows, **options) for rows in dropped])
    full = refit(*arguments, **options)[:, None]
    np.testing.assert_allclose(table["prediction_without"], without.ravel(), atol=1e-7)
    np.testing.assert_allclose(table["change"], (without - full).ravel(), atol=1e-7)
    assert not table["noise"].any()


@pytest.fixture
def n_fits(monkeypatch):
    calls, fit = [], _leave_out.fit_clone
    monkeypatch.setattr(_leave_out, "fit_clone", lambda *a, **k: calls.append(1) or fit(*a, **k))
    return calls


BY_FORMULA = [
    lm.LinearRegression(),
    lm.LinearRegression(fit_intercept=False),
    lm.Ridge(5),
    lm.Ridge(0.1, fit_intercept=False),
    KernelRidge(kernel="rbf"),
    make_pipeline(PolynomialFeatures(), lm.Ridge()),
]
BY_REFITS = [
    lm.Lasso(0.1),
    lm.RidgeCV(),
    lm.LinearRegression(positive=True),
    make_pipeline(StandardScaler(), lm.Ridge(20)),
    make_pipeline(PCA(1), lm.LinearRegression()),
    GridSearchCV(lm.Ridge(), {"alpha": [0.1, 100]}, cv=2),
]


@pytest.mark.filterwarnings("ignore:The scoring.*does not support sample_weight")
@pytest.mark.parametrize("model", BY_FORMULA + BY_REFITS, ids=str)
@given(
    seed=st.integers(0, 10**6),
    n_features=st.sampled_from([1, 4, 35, 50]),
    weighted=st.booleans(),
    by_row=st.booleans(),
)
def test_regressors(model, seed, n_features, weighted, by_row):
    X, y, X_new, weights = regression(40, n_features if model in BY_FORMULA else 4, seed)
    weights = weights * (np.arange(40) != 9) if weighted else None
    by_row &= model in BY_FORMULA
    table = leave_episode_out(model, X, y, X_new, None if by_row else GROUPS, sample_weight=weights)
    assert_matches_refits(
        table, np.arange(40)[:, None] if by_row else GROUPS.values(), model, X, y, weights, X_new
    )


@pytest.mark.parametrize("model", BY_FORMULA, ids=str)
def test_the_formula_needs_one_fit_and_one_check(model, n_fits):
    leave_episode_out(model, *regression()[:3], GROUPS)
    assert len(n_fits) == 2


def test_an_episode_that_alone_sets_a_coefficient_is_refitted(n_fits):
    X, y, X_new, _ = regression()
    X[:, 0] *= np.arange(80) < 12
    table = leave_episode_out(lm.LinearRegression(), X, y, X_new, GROUPS)
    assert_matches_refits(table, GROUPS.values(), lm.LinearRegression(), X, y, None, X_new)
    assert len(n_fits) == 4  # two seeds, the formula's check, and that episode


@pytest.mark.parametrize("model", [lm.LogisticRegression(), GaussianNB(), svm.SVC()], ids=str)
@given(seed=st.integers(0, 1000), n_classes=st.sampled_from([2, 3]))
def test_classifiers(model, seed, n_classes):
    X, y, X_new, weights = classification(n_classes, 60, seed)

    def predict(own, X):
        if hasattr(own, "predict_proba"):
            return own.predict_proba(X)[:, 0]
        return own.decision_function(X)[:, 0] if n_classes > 2 else -own.decision_function(X)

    table = leave_episode_out(model, X, y, X_new, GROUPS, sample_weight=weights, output="bust")
    assert_matches_refits(table, GROUPS.values(), model, X, y, weights, X_new, predict=predict)


def test_a_class_that_goes_with_its_episode_has_no_probability():
    X, y, X_new, _ = classification(3)
    table = leave_episode_out(
        GaussianNB(), X, y, X_new, {"busts": np.flatnonzero(y == "bust").tolist()}, output="bust"
    )
    np.testing.assert_allclose(table["prediction_without"], 0, atol=1e-15)


@pytest.mark.parametrize("own_seed", [None, 7])
def test_seeds_are_paired_and_their_noise_is_measured(own_seed):
    X, y, X_new, _ = regression()
    model = make_pipeline(
        StandardScaler(), ensemble.RandomForestRegressor(5, random_state=own_seed)
    )
    table = leave_episode_out(model, X, y, X_new, {"early": GROUPS["early"]}, n_jobs=2)
    changes = []
    for seed in (own_seed or 0, 1000, 2000):
        seeded = clone(model).set_params(randomforestregressor__random_state=seed)
        changes.append(
            refit(seeded, X, y, None, X_new, range(12)) - refit(seeded, X, y, None, X_new)
        )
    np.testing.assert_allclose(table["change"], np.mean(changes, axis=0))
    np.testing.assert_allclose(table["noise"], np.std(changes, axis=0, ddof=1) / np.sqrt(3))
    once = leave_episode_out(model, X, y, X_new, {"early": GROUPS["early"]}, n_repeats=1)
    np.testing.assert_allclose(once["change"], changes[0])
    assert once["noise"].isna().all()


@pytest.mark.parametrize(
    ("name", "is_random"),
    [("lightgbm", False), ("lightgbm_bagged", True), ("xgboost_bagged", True), ("catboost", True)],
)
@pytest.mark.filterwarnings("ignore")
def test_the_boosting_libraries_are_reseeded(name, is_random):
    model = pytest.importorskip("boosters").MODELS[name]()
    assert leave_episode_out(model, *regression()[:3], GROUPS)["noise"].any() == is_random


def test_labels_and_that_a_fitted_model_is_left_alone(monthly, capsys):
    X, y, X_new = monthly
    model = make_pipeline(StandardScaler(), lm.Ridge()).fit(X, y)
    state = joblib.hash(model)
    table = leave_episode_out(
        model,
        X,
        y,
        X_new,
        {"a": ("1970", "1971"), "none": ("1972-01-05", "1972-01-06")},
        verbose=True,
    )
    assert (
        " ".join(table)
        == "test_row test_index episode_group n_episodes prediction prediction_without change noise"
    )
    assert table[:2][["episode_group", "n_episodes"]].to_numpy().tolist() == [
        ["a", 24],
        ["none", 0],
    ]
    assert not table["change"][1::2].any()
    np.testing.assert_allclose(table["prediction"][::2], model.predict(X_new))
    assert joblib.hash(model) == state
    assert "Refits: 100%" in capsys.readouterr().err
    by_row = leave_episode_out(
        lm.Ridge(), X, pd.concat([y, -y.rename("other")], axis=1), X_new[:1], output="other"
    )
    assert by_row["train_index"].tolist() == X.index.tolist()
    assert list(by_row)[2:5] == ["train_row", "train_index", "prediction"]
    np.testing.assert_allclose(
        by_row["change"], -leave_episode_out(lm.Ridge(), X, y, X_new[:1])["change"]
    )
    with pytest.raises(ReconstructionError, match="another model's"):
        leave_episode_out(model, X, -y, X_new, {"a": ("1970", "1971")})


def test_sparse_rows_and_a_precomputed_kernel():
    X, y, X_new, _ = regression()
    table = leave_episode_out(lm.Ridge(), sparse.csr_array(X), y, X_new, GROUPS)
    assert_matches_refits(table, GROUPS.values(), lm.Ridge(), sparse.csr_array(X), y, None, X_new)
    for own, plain in (
        (KernelRidge(kernel="precomputed"), KernelRidge()),
        (svm.SVR(kernel="precomputed", tol=1e-9), svm.SVR(kernel="linear", tol=1e-9)),
    ):
        table = leave_episode_out(own, X @ X.T, y, X_new @ X.T, GROUPS)
        assert_matches_refits(table, GROUPS.values(), plain, X, y, None, X_new)


def test_row_by_row_forms_no_square_matrix():
    X, y, X_new, _ = regression(20_000)
    tracemalloc.start()
    assert len(leave_episode_out(lm.LinearRegression(), X, y, X_new[:1])) == 20_000
    assert tracemalloc.get_traced_memory()[1] < 3e7
    tracemalloc.stop()


def test_refusals(n_fits):
    X, y, X_new, _ = regression(1001)
    with pytest.raises(ValueError, match=r"1,001 refits, over the limit of 1,000.*groups"):
        leave_episode_out(lm.Lasso(), X, y, X_new)
    assert len(n_fits) <= 1
    with pytest.raises(ValueError, match="1,200 refits"):
        leave_episode_out(ensemble.RandomForestRegressor(1), X[:400], y[:400], X_new)
    with pytest.raises(ValueError, match=r"refit without the episode highs failed: .*class"):
        leave_episode_out(
            lm.LogisticRegression(), X, y > 5, X_new, {"highs": np.flatnonzero(y > 5).tolist()}
        )
    with pytest.raises(ValueError, match="without the episode all failed: no rows are left"):
        leave_episode_out(lm.Ridge(), X, y, X_new, {"all": (0, 1000)})
    with pytest.raises(TypeError, match="get_params"):
        leave_episode_out(object(), X, y, X_new)


@pytest.mark.parametrize("top", [1e4, 1e6, 4e6, 5e6, 1e9])
@pytest.mark.parametrize("squares", [False, True])
@pytest.mark.filterwarnings("ignore::scipy.linalg.LinAlgWarning")
def test_columns_in_levels_give_the_refits_change(top, squares):
    rng = np.random.default_rng(0)
    X = np.c_[rng.normal(size=(60, 3)), np.linspace(top / 4, top, 60)]
    y, groups = X[:, :3] @ [1, 2, -1] + rng.normal(size=60), np.arange(60) // 20
    model = make_pipeline(PolynomialFeatures(2), lm.Ridge()) if squares else lm.LinearRegression()
    table = leave_episode_out(model, X, y, X[-1:], groups)
    refits = [clone(model).fit(X[groups != k], y[groups != k]).predict(X[-1:])[0] for k in range(3)]
    np.testing.assert_allclose(table["prediction_without"], refits, atol=5e-3)


@pytest.mark.parametrize("forest", [ensemble.RandomForestClassifier, ensemble.ExtraTreesClassifier])
def test_a_tie_between_two_seeds_does_not_hide_the_noise(forest):
    X = np.random.default_rng(0).normal(size=(60, 3))
    y, model, groups = X[:, 0] + 0.5 * X[:, 1] > 1, forest(5, random_state=0), {"g": range(24)}
    together = leave_episode_out(model, X, y, X[:8] + 0.2, groups)
    alone = pd.concat(leave_episode_out(model, X, y, [row + 0.2], groups) for row in X[:8])
    assert together["noise"].any()
    np.testing.assert_allclose(alone[["change", "noise"]], together[["change", "noise"]])


@pytest.mark.parametrize(("n_groups", "expected"), [(2, 4), (20, 2)])
def test_a_large_kernel_is_refitted_for_few_groups(n_groups, expected, n_fits):
    X, y, X_new, _ = regression(400)
    model, groups = KernelRidge(kernel="rbf"), np.arange(400) % n_groups
    table = leave_episode_out(model, X, y, X_new, groups)
    assert len(n_fits) == expected
    dropped = [np.flatnonzero(groups == k) for k in range(n_groups)]
    assert_matches_refits(table, dropped, model, X, y, None, X_new)
