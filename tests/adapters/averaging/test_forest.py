"""Trees and forests, against plain loops."""

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from models import BOTH, FOREST
from models import model as settings
from oracles import leaf_shares
from scipy import sparse
from sklearn import ensemble
from sklearn.linear_model import Ridge
from sklearn.tree import DecisionTreeRegressor
from support import (
    SKLEARN,
    assert_not_followed,
    assert_reconstructs,
    classification,
    explain,
    fit,
    regression,
)

from skdual import DualExplainer
from skdual.exceptions import UnsupportedEstimatorError


def tree_weights(forest, weights):
    """Yield each tree with its row weights, as scikit-learn documents them."""
    for tree, drawn in zip(forest.estimators_, forest.estimators_samples_, strict=True):
        counts = np.bincount(drawn, minlength=len(weights))
        yield (tree, counts if forest.bootstrap and SKLEARN >= (1, 9) else counts * weights)


@given(
    model=settings(ensemble.RandomForestRegressor, max_samples=[None, 0.5, 50], **FOREST)
    | settings(ensemble.ExtraTreesRegressor, bootstrap=BOTH, **FOREST),
    seed=st.integers(0, 99),
    weighted=st.booleans(),
)
def test_forest_weights_are_mean_leaf_shares(model, seed, weighted):
    X, y, X_new, weights = regression(seed=seed)
    weights[:10] = 0
    given_weights, weights = (weights, weights) if weighted else (None, np.ones(80))
    W = explain(fit(model, X, y, given_weights), X, y, X_new, given_weights).to_numpy()
    shares = [leaf_shares(t.apply(X), t.apply(X_new), w) for t, w in tree_weights(model, weights)]
    np.testing.assert_allclose(W, np.mean(shares, axis=0), atol=1e-14)
    np.testing.assert_allclose(W.sum(axis=1), 1)
    assert W.min() >= 0
    assert not W[:, weights == 0].any()


def test_single_tree_on_sparse_rows_with_several_targets():
    X, y, X_new, weights = regression()
    rows, Y = sparse.csr_matrix(X * (X > 0)), np.column_stack([y, y**2])
    model = DecisionTreeRegressor(max_depth=3).fit(rows, Y, sample_weight=weights)
    W = explain(model, rows, Y, X_new, weights, output=1)
    np.testing.assert_allclose(
        W.to_numpy(), leaf_shares(model.apply(rows), model.apply(X_new), weights)
    )
    assert_reconstructs(W, model.predict(X_new)[:, 1])


@pytest.mark.parametrize("class_weight", [None, "balanced", {"bust": 3, "calm": 1, "rally": 0.5}])
def test_forest_probabilities_are_leaf_shares_of_the_class(class_weight):
    X, y, X_new, _ = classification(3)
    model = ensemble.ExtraTreesClassifier(5, min_samples_leaf=5, class_weight=class_weight).fit(
        X, y
    )
    by_class = 1 / pd.Series(y).value_counts() if class_weight == "balanced" else class_weight
    weights = np.ones(len(y)) if by_class is None else pd.Series(y).map(by_class).to_numpy()
    shares = [leaf_shares(tree.apply(X), tree.apply(X_new), weights) for tree in model.estimators_]
    W = explain(model, X, y, X_new, output="rally")
    np.testing.assert_allclose(W.to_numpy(), np.mean(shares, axis=0), atol=1e-13)
    assert_reconstructs(W, model.predict_proba(X_new)[:, 2])


def test_missing_features():
    X, y, X_new, _ = regression(200)
    X[np.random.default_rng(0).random(X.shape) < 0.2] = X_new[0, 0] = np.nan
    model = ensemble.RandomForestRegressor(20, random_state=0).fit(X, y)
    if SKLEARN >= (1, 8):
        assert_reconstructs(explain(model, X, y, X_new), model.predict(X_new))
    else:
        assert_not_followed(model, X, y, "NaN")


@pytest.mark.filterwarnings("ignore:X does not have valid feature names")  # from its predict
@pytest.mark.skipif(SKLEARN < (1, 10), reason="trees have no categorical splits")
def test_categorical_splits(housing):
    X, y, X_new = housing
    model = ensemble.RandomForestRegressor(5, categorical_features=["city"]).fit(X, y)
    assert_reconstructs(explain(model, X, y, X_new), model.predict(X_new))


@pytest.mark.parametrize(
    "model",
    [
        ensemble.RandomForestRegressor(40, oob_score=True, random_state=0),
        ensemble.BaggingRegressor(Ridge(), 40, max_features=0.8, oob_score=True, random_state=0),
        ensemble.RandomForestClassifier(40, oob_score=True, random_state=0),
    ],
    ids=lambda m: type(m).__name__,
)
def test_out_of_bag_weights(model):
    classifies = isinstance(model, ensemble.RandomForestClassifier)
    X, y, *_ = classification() if classifies else regression()
    W = DualExplainer(model.fit(X, y)).fit(X, y).explain_oob()
    assert not W.to_numpy().diagonal().any()
    assert_reconstructs(
        W, model.oob_decision_function_[:, 1] if classifies else model.oob_prediction_
    )


def test_rows_never_out_of_bag_are_flagged():
    X, y, *_ = regression()
    model = ensemble.RandomForestRegressor(2, random_state=0).fit(X, y)
    always = np.intersect1d(*model.estimators_samples_)
    with pytest.warns(UserWarning, match=f"{len(always)} rows were never out of bag"):
        W = DualExplainer(model).fit(X, y).explain_oob()
    np.testing.assert_array_equal(np.flatnonzero(np.isnan(W.prediction)), always)
    with pytest.raises(UnsupportedEstimatorError, match="bootstrap=True"):
        DualExplainer(ensemble.ExtraTreesRegressor(2)).fit(X, y).explain_oob()


@pytest.mark.parametrize(
    ("model", "setting"),
    [
        (
            ensemble.RandomForestRegressor(
                3, monotonic_cst=[0, 1, 0, 0], criterion="absolute_error"
            ),
            "monotonic_cst",
        ),
        (ensemble.GradientBoostingRegressor(loss="huber", init=Ridge()), "an init estimator"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_settings_without_a_route_are_named(model, setting):
    X, y, *_ = regression()
    with pytest.raises(UnsupportedEstimatorError, match=setting):
        DualExplainer(model.fit(X, y)).fit(X, y)


@given(
    model=settings(
        ensemble.RandomForestRegressor,
        criterion="absolute_error",
        bootstrap=BOTH,
        max_depth=[2, None],
        **FOREST,
    ),
    digits=st.sampled_from([0, 9]),
)
def test_median_leaves_weigh_their_middle_rows(model, digits):
    X, y, X_new, _ = regression()
    y, expected = y.round(digits), np.zeros((6, 80))
    for tree, drawn in zip(model.fit(X, y).estimators_, model.estimators_samples_, strict=True):
        for query, leaf in enumerate(tree.apply(X_new)):
            inside = drawn[tree.apply(X[drawn]) == leaf]
            ordered = np.sort(y[inside])
            for middle in ordered[[(len(inside) - 1) // 2, len(inside) // 2]]:
                tied = inside[y[inside] == middle]
                np.add.at(expected[query], tied, 1 / len(tied) / 2 / model.n_estimators)
    np.testing.assert_allclose(explain(model, X, y, X_new), expected, atol=1e-12)
