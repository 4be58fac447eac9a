"""One test for each read of scikit-learn's private attributes, to fail by name."""

import numpy as np
import pytest
from sklearn import config_context, ensemble
from sklearn.calibration import CalibratedClassifierCV
from sklearn.decomposition import PCA
from sklearn.linear_model import Ridge
from sklearn.model_selection import train_test_split
from sklearn.neighbors import KNeighborsClassifier, KNeighborsRegressor
from sklearn.svm import SVR
from sklearn.tree import DecisionTreeRegressor, ExtraTreeRegressor
from support import SKLEARN, classification, regression

from skdual._sklearn import private

X, y, X_new, weights = regression(100)


@pytest.fixture(scope="module")
def hist():
    return ensemble.HistGradientBoostingRegressor(max_iter=3, early_stopping=True).fit(X, y)


@pytest.mark.parametrize("cls", [ensemble.RandomForestRegressor, ensemble.BaggingRegressor])
def test_weights_steer_draws(cls):
    model = cls(n_estimators=1).fit(X, y, sample_weight=weights)
    total = model.estimators_[0].tree_.weighted_n_node_samples[0]
    assert private.weights_steer_draws(model) == (total == len(model.estimators_samples_[0]))


@pytest.mark.parametrize("cls", [ensemble.RandomForestRegressor, ensemble.BaggingRegressor])
def test_ensemble_row_count(cls):
    assert private.ensemble_row_count(cls(n_estimators=1, max_samples=10).fit(X, y)) == 100


def test_neighbors_training_data():
    rows, outcomes = private.neighbors_training_data(KNeighborsRegressor().fit(X, y))
    np.testing.assert_array_equal(np.c_[rows, outcomes], np.c_[X, y])


def test_tree_encoder():
    model = ensemble.RandomForestRegressor(1).fit(X, y)
    assert private.tree_encoder(model)(X) is X


@pytest.mark.parametrize("cls", [DecisionTreeRegressor, ExtraTreeRegressor])
def test_tree_categories(cls):
    assert private.tree_categories(cls(max_depth=1).fit(X, y).tree_) == {}
    if SKLEARN >= (1, 10):
        codes = np.arange(100.0)[:, None] % 20
        tree = cls(max_depth=1, categorical_features=[0], random_state=0).fit(codes, y)
        goes_left = np.flatnonzero(tree.apply(codes[:20]) == tree.tree_.children_left[0])
        np.testing.assert_array_equal(private.tree_categories(tree.tree_)[0], goes_left)


def test_hist_categories():
    rows = np.column_stack([np.zeros(100), 10 * (np.arange(100) % 4)])
    model = ensemble.HistGradientBoostingRegressor(max_iter=1, categorical_features=[1])
    [bitsets], encode = private.hist_categories(model.fit(rows, rows[:, 1] == 20))
    np.testing.assert_array_equal(encode(rows[:4]), [[0, 0], [1, 0], [2, 0], [3, 0]])
    assert bitsets[0, 0] in (0b0100, 0b1011)


def test_svm_gamma():
    assert private.svm_gamma(SVR().fit(X, y)) == pytest.approx(1 / (4 * X.var()))


def test_boosting_bag():
    model = ensemble.GradientBoostingRegressor(n_estimators=1, subsample=0.4, random_state=3).fit(
        X, y
    )
    bag = private.boosting_bag(100, 40, np.random.RandomState(3))
    assert model.estimators_[0, 0].tree_.value[0, 0, 0] == pytest.approx(y[bag].mean() - y.mean())


def test_hist_split_seed_and_hist_baseline(hist):
    kept = train_test_split(y, test_size=0.1, random_state=private.hist_split_seed(hist))[0]
    assert private.hist_baseline(hist) == pytest.approx([kept.mean()])


def test_hist_nodes_and_hist_router(hist):
    pairs = zip(private.hist_nodes(hist), private.hist_router(hist)(X_new), strict=True)
    total = sum(nodes["value"][leaves] for nodes, leaves in pairs)
    np.testing.assert_allclose(private.hist_baseline(hist) + total, hist.predict(X_new))


def test_pca_is_randomized():
    assert private.pca_is_randomized(PCA(2).fit(np.random.default_rng(0).normal(size=(501, 60))))
    assert not private.pca_is_randomized(PCA(2).fit(X))


def test_has_own_request():
    with config_context(enable_metadata_routing=True):
        assert not private.has_own_request(Ridge())
        assert private.has_own_request(Ridge().set_fit_request(sample_weight=True))


def test_boosting_prior_scores():
    X, y, *_ = classification()
    model = ensemble.GradientBoostingClassifier(n_estimators=1, learning_rate=0).fit(X, y)
    assert private.boosting_prior_scores(model) == pytest.approx(model.decision_function(X[:1]))


def test_calibration_reads_log_odds():
    X, y, *_ = classification()
    model = CalibratedClassifierCV(KNeighborsClassifier(), ensemble=False).fit(X, y)
    [(member, [curve])] = private.calibrated_parts(model)
    read_as_they_are = curve.predict(member.predict_proba(X)[:, 1])
    is_transformed = not np.allclose(read_as_they_are, model.predict_proba(X)[:, 1])
    assert private.calibration_reads_log_odds() == is_transformed


def test_calibrated_parts():
    X, y, *_ = classification()
    model = CalibratedClassifierCV(KNeighborsClassifier(), method="isotonic", ensemble=False).fit(
        X, y
    )
    [(member, [curve])] = private.calibrated_parts(model)
    assert curve.predict(member.predict_proba(X)[:, 1]) == pytest.approx(
        model.predict_proba(X)[:, 1]
    )
