"""scikit-learn's gradient boosting, against plain loops."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from models import model as settings
from oracles import dense_boosting
from sklearn import ensemble
from sklearn.base import clone
from sklearn.datasets import make_classification
from sklearn.linear_model import Lasso, Ridge
from sklearn.model_selection import train_test_split
from sklearn.tree import DecisionTreeRegressor
from support import (
    SKLEARN,
    assert_reconstructs,
    classification,
    explain,
    fit,
    quietly,
    regression,
)

from skdual import DualExplainer
from skdual.exceptions import ApproximationWarning, ReconstructionError, UnsupportedEstimatorError


def boosting_bags(model, n_rows):
    """Yield each stage's bag by sequential sampling, one row at a time."""
    rng, rows = np.random.RandomState(model.random_state), np.arange(n_rows)
    if model.n_iter_no_change:
        rows = train_test_split(rows, test_size=0.1, random_state=model.random_state)[0]
    yield np.isin(np.arange(n_rows), rows)
    while True:
        bag, wanted = np.zeros(n_rows, dtype=bool), int(model.subsample * len(rows))
        for place, (row, draw) in enumerate(zip(rows, rng.uniform(size=len(rows)), strict=True)):
            bag[row] = draw * (len(rows) - place) < wanted - bag.sum()
        rng.randint(2**31 - 1)
        yield bag


@given(
    model=settings(
        ensemble.GradientBoostingRegressor,
        n_estimators=10,
        max_depth=[1, 3],
        learning_rate=[0.1, 0.6],
        subsample=[1.0, 0.6],
        n_iter_no_change=[None, 2],
        init=[None, "zero"],
        random_state=[0, 1],
    ),
    n_rows=st.sampled_from([40, 520]),  # the larger merges rows into cells
    weighted=st.booleans(),
)
def test_gradient_boosting_matches_the_dense_recursion(model, n_rows, weighted):
    X, y, X_new, weights = regression(n_rows)
    weights = weights * (weights > 0.5) if weighted else np.ones(n_rows)
    model.fit(X, y, sample_weight=weights)
    bags = boosting_bags(model, n_rows)
    first = weights * next(bags)
    rounds = [
        [(tree.apply(X), tree.apply(X_new), weights * bag, model.learning_rate, 0.0, [])]
        for tree, bag in zip(model.estimators_[:, 0], bags, strict=False)
    ]
    expected = dense_boosting(first / first.sum() * (model.init is None), rounds, 6)
    W = explain(model, X, y, X_new, weights if weighted else None)
    np.testing.assert_allclose(W.to_numpy(), expected, atol=1e-12)


@pytest.mark.parametrize("subsample", [1.0, 0.8])
def test_merged_cells_agree_with_boosting_other_outcomes(subsample):
    X, y, X_new, weights = regression(20_000)
    model = ensemble.GradientBoostingRegressor(
        n_estimators=25, max_depth=2, subsample=subsample, random_state=0
    )
    W = explain(fit(model, X, y, weights), X, y, X_new, weights)
    other = np.random.default_rng(1).normal(size=len(y))
    np.testing.assert_allclose(W.to_numpy() @ other, W @ other, atol=1e-12)
    assert_reconstructs(W, model.predict(X_new))


@pytest.mark.parametrize(
    "init", [Ridge(), Lasso(0.1, tol=1e-7), DecisionTreeRegressor(max_depth=2)], ids=str
)
def test_boosting_from_another_estimator(init):
    X, y, X_new, _ = regression(60)
    model = ensemble.GradientBoostingRegressor(n_estimators=5, init=init, random_state=0).fit(X, y)
    W = explain(model, X, y, X_new)
    assert_reconstructs(W, model.predict(X_new), 1e-5)
    nudge = np.random.default_rng(0).normal(size=60) * 1e-3
    moved = clone(model).fit(X, y + nudge).predict(X_new) - model.predict(X_new)
    np.testing.assert_allclose(W.to_numpy() @ nudge, moved, atol=5e-6)


def test_bags_without_a_seed_are_refused_with_three_ways_out():
    X, y, X_new, _ = regression(200)
    model = ensemble.GradientBoostingRegressor(subsample=0.8)
    assert explain(model, X, y, X_new).exact
    model.fit(X, y)
    state = np.random.get_state()[1].copy()
    with pytest.raises(
        UnsupportedEstimatorError, match=r"random_state.*unfitted.*approximate=True"
    ):
        DualExplainer(model).fit(X, y)
    with pytest.warns(ApproximationWarning):
        W = explain(model, X, y, X_new, approximate=True)
    assert not W.exact
    assert not W.offset.any()
    assert_reconstructs(W, model.predict(X_new) - W.error)
    np.testing.assert_array_equal(np.random.get_state()[1], state)
    with pytest.raises(ReconstructionError):
        DualExplainer(model, approximate=True).fit(X, y[::-1])


@given(l2=st.sampled_from([0.0, 3.0]), seed=st.integers(0, 99))
def test_hist_gradient_boosting_matches_the_dense_recursion(l2, seed):
    X, y, X_new, weights = regression(seed=seed)
    model = ensemble.HistGradientBoostingRegressor(
        max_iter=5, min_samples_leaf=8, l2_regularization=l2
    )
    model.fit(X, y, sample_weight=weights)
    # Rows share a leaf where a tree adds the same amount to them.
    staged = [
        np.full(86, np.average(y, weights=weights)),
        *model.staged_predict(np.vstack([X, X_new])),
    ]
    rounds = [
        [(step[:80], step[80:], weights, 0.1, l2, [])] for step in np.diff(staged, axis=0).round(11)
    ]
    W = explain(model, X, y, X_new, weights)
    np.testing.assert_allclose(
        W.to_numpy(), dense_boosting(weights / weights.sum(), rounds, 6), atol=1e-7
    )


@pytest.mark.parametrize(("n_rows", "held_out"), [(10_000, 0), (10_001, 1001)])
def test_automatic_early_stopping_gives_held_out_rows_no_weight(n_rows, held_out):
    X, y, X_new, _ = regression(n_rows)
    model = ensemble.HistGradientBoostingRegressor().fit(X, y)
    W = explain(model, X, y, X_new)
    assert_reconstructs(W, model.predict(X_new), 1e-6)
    assert (W.to_numpy() == 0).all(axis=0).sum() == held_out


@pytest.mark.skipif(SKLEARN < (1, 7), reason="fit takes no X_val")
def test_early_stopping_on_given_validation_rows():
    X, y, X_new, _ = regression(300)
    model = ensemble.HistGradientBoostingRegressor(early_stopping=True, max_iter=20)
    model.fit(X[:250], y[:250], X_val=X[250:], y_val=y[250:])
    assert_reconstructs(explain(model, X[:250], y[:250], X_new), model.predict(X_new), 1e-6)


def test_native_categories_with_gaps_and_an_unseen_level(housing):
    X, y, X_new = housing
    X = X.assign(city=X["city"].astype("category").mask(X["rooms"] == 1))
    X_new = X_new.assign(city=X_new["city"].replace("Graz", "Bern").astype("category"))
    model = ensemble.HistGradientBoostingRegressor(min_samples_leaf=5).fit(X, y)
    assert_reconstructs(explain(model, X, y, X_new), model.predict(X_new), 1e-6)


@pytest.mark.parametrize(
    "model",
    [
        ensemble.GradientBoostingClassifier(n_iter_no_change=3, subsample=0.8, random_state=0),
        ensemble.HistGradientBoostingClassifier(early_stopping=True),
    ],
    ids=lambda m: type(m).__name__,
)
def test_classifiers_hold_out_a_stratified_split(model):
    X, y, X_new, _ = classification(3, 300)
    with quietly():
        W = explain(model.fit(X, y), X, y, X_new, output="bust")
    assert_reconstructs(W, model.predict_proba(X_new)[:, 0], 1e-6)


@pytest.mark.parametrize("seed", range(3))
def test_saturated_leaves_on_imbalanced_classes(seed):
    X, y = make_classification(600, weights=[0.95], random_state=0)
    model = ensemble.GradientBoostingClassifier(learning_rate=0.3, subsample=0.5, random_state=seed)
    with quietly():
        W = explain(model.fit(X, y), X, y, X[:20], scale="link")
    np.testing.assert_allclose(W @ W.target + W.offset, model.decision_function(X[:20]), rtol=1e-6)
