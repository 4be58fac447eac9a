"""XGBoost, against a dense reference recursion."""

import numpy as np
import pandas as pd
import pytest
from boosters import (
    KNOWN_WARNINGS,
    XGBOOST,
    extreme,
    frozen_leaves,
    lgb,
    light,
    mixed_frame,
    xgb,
    xgboost_bags,
)
from hypothesis import given
from hypothesis import strategies as st
from models import model as settings
from oracles import dense_boosting
from sklearn.datasets import load_breast_cancer
from sklearn.decomposition import PCA
from sklearn.model_selection import cross_val_predict
from sklearn.pipeline import make_pipeline
from support import assert_not_followed, assert_reconstructs, explain, fit, quietly, regression

from skdual import DualExplainer
from skdual.exceptions import ReconstructionError, UnsupportedEstimatorError
from skdual.model_selection import cross_explain

pytestmark = KNOWN_WARNINGS


@given(
    model=settings(xgb.XGBRegressor, base_score=[None, 2.0], num_parallel_tree=[1, 2], **XGBOOST),
    seed=st.integers(0, 99),
    weighted=st.booleans(),
)
def test_xgboost_matches_the_dense_recursion(model, seed, weighted):
    X, y, X_new, weights = regression(40, seed=seed)
    weights = weights if weighted else np.ones(40)
    model.fit(X, y, sample_weight=weights)
    together = model.num_parallel_tree
    nodes = model.get_booster().trees_to_dataframe().query("Feature == 'Leaf'")
    described = []
    for number, bag in enumerate(xgboost_bags(model, X, 6 * together)):
        values = together * nodes[nodes["Tree"] == number].set_index("Node")["Gain"]
        leaves = [model.apply(rows)[:, number].astype(int) for rows in (X, X_new)]
        rate = model.learning_rate / together
        described.append(
            (*leaves, weights * bag, rate, model.reg_lambda, frozen_leaves(values, model))
        )
    rounds = [described[k : k + together] for k in range(0, len(described), together)]
    first = weights / weights.sum() * (model.base_score is None)
    W = explain(model, X, y, X_new, weights)
    np.testing.assert_allclose(W.to_numpy(), dense_boosting(first, rounds, 6), atol=2e-6)
    assert_reconstructs(W, model.predict(X_new), 1e-5)


def test_xgboost_early_stopping_and_schedule():
    X, y, X_new, _ = regression(260)
    schedule = xgb.callback.LearningRateScheduler(lambda k: 6 / (7 + k))
    model = extreme(n_estimators=80, early_stopping_rounds=4, subsample=0.8, callbacks=[schedule])
    model.fit(X[:200], y[:200], eval_set=[(X[200:], y[200:])], verbose=False)
    assert model.best_iteration + 1 < model.get_booster().num_boosted_rounds()
    assert_reconstructs(explain(model, X[:200], y[:200], X_new), model.predict(X_new), 1e-5)
    booster = model.get_booster()
    assert_reconstructs(
        explain(booster, X[:200], y[:200], X_new), booster.predict(xgb.DMatrix(X_new)), 1e-5
    )


@pytest.mark.parametrize(
    "params",
    [
        {},
        {"learning_rate": 0.1, "reg_lambda": 9},
        {"learning_rate": 0.1, "reg_alpha": 2, "max_delta_step": 0.8},
        {"base_score": 1.0, "max_depth": 1, "learning_rate": 0.5},
        {"subsample": 0.8, "learning_rate": 0.2},
    ],
    ids=str,
)
@pytest.mark.parametrize("kind", [xgb.XGBRegressor, xgb.Booster])
def test_xgboost_reloaded_from_a_file(tmp_path, params, kind):
    X, y, X_new, _ = regression(200)
    model, reloaded = extreme(**params).fit(X, y), kind()
    model.save_model(tmp_path / "model.json")
    reloaded.load_model(tmp_path / "model.json")
    expected = explain(model, X, y, X_new).to_numpy()
    np.testing.assert_allclose(explain(reloaded, X, y, X_new).to_numpy(), expected, atol=1e-6)


def test_xgboost_lost_seed_is_refused_until_restored(tmp_path):
    X, y, X_new, _ = regression(200)
    model, reloaded = (
        extreme(subsample=0.8, random_state=7, learning_rate=0.2).fit(X, y),
        xgb.XGBRegressor(),
    )
    model.save_model(tmp_path / "model.json")
    reloaded.load_model(tmp_path / "model.json")
    with pytest.raises(UnsupportedEstimatorError, match=r"set_params.*approximate=True"):
        DualExplainer(reloaded).fit(X, y)
    with quietly():
        rough = DualExplainer(reloaded, approximate=True).fit(X, y)
    assert 0.98 < rough.fidelity_ < 1
    reloaded.set_params(subsample=0.8, random_state=7)
    assert_reconstructs(explain(reloaded, X, y, X_new), model.predict(X_new), 1e-5)


def test_xgboost_with_several_targets():
    X, y, X_new, _ = regression(100)
    Y = np.column_stack([y, X[:, 0] ** 2])
    model = extreme(subsample=0.8).fit(X, Y)
    assert_reconstructs(explain(model, X, Y, X_new, output=1), model.predict(X_new)[:, 1], 1e-5)


@pytest.mark.parametrize("min_child_weight", [0, 1e-3, 1e-2])
def test_a_saturated_xgboost_classifier(min_child_weight):
    X, y = load_breast_cancer(return_X_y=True)
    model = xgb.XGBClassifier(n_estimators=300, min_child_weight=min_child_weight, reg_lambda=1e-3)
    W = explain(model.fit(X, y), X, y, X[:50], scale="link")
    assert_reconstructs(W, model.predict(X[:50], output_margin=True), 1e-3)


def test_xgboost_fitted_on_a_frame_takes_arrays(monthly):
    X, y, X_new = monthly
    model = extreme().fit(X, y)
    expected = explain(model, X, y, X_new)
    for source in (model, model.get_booster()):
        np.testing.assert_array_equal(explain(source, X.to_numpy(), y, X_new.to_numpy()), expected)


def test_xgboost_after_randomized_pca_in_float32():
    X, y, X_new, _ = regression(600, 80)
    X, X_new = np.float32(X), np.float32(X_new)
    model = make_pipeline(PCA(8, random_state=0), extreme(n_estimators=40)).fit(X, y)
    assert_reconstructs(explain(model, X, y, X_new), model.predict(X_new), 1e-4)


def test_many_clipped_leaves_round_alike():
    X, y, X_new, _ = regression(300)
    model = extreme(n_estimators=800, max_depth=6, max_delta_step=0.003).fit(X, y)
    assert_reconstructs(explain(model, X, y, X_new), model.predict(X_new), 1e-3)


def windows_bag(word, n_rows, n_threads, share):
    """Draw one bag, a row at a time, as XGBoost does under P0952R2's generate_canonical."""
    bag, size = [], n_rows // n_threads
    for thread in range(n_threads):
        state = word * pow(16807, thread * size, 2**63) % 2**63
        for _ in range(size if thread < n_threads - 1 else n_rows - thread * size):
            state = state * 16807 % 2**63
            while state - 1 >= 1023 * 2**53:
                state = state * 16807 % 2**63
            bag.append((state - 1) // 1023 / 2**53 < float(np.float32(share)))
    return np.array(bag, dtype=float)


@pytest.mark.parametrize("skipped", [0, 1])
@pytest.mark.parametrize(("n_rows", "n_threads"), [(60, 4), (700, 1), (3001, 6), (3001, 16)])
def test_subsampling_as_on_windows(n_rows, n_threads, skipped):
    """Rows outside each emulated bag get no gradient, as rows outside a real one do."""
    X, y, X_new, _ = regression(n_rows)
    words = np.random.RandomState(42).randint(0, 2**32, 30 + skipped, dtype=np.uint32)[skipped:]
    bags = [windows_bag(int(word), n_rows, n_threads, 0.7) for word in words]
    each = iter(bags)

    def gradients(scores, _):
        bag = next(each)
        return (scores - y) * bag, bag

    settings = {"max_depth": 3, "eta": 0.2, "base_score": 5, "nthread": 1}
    booster = xgb.train(settings, xgb.DMatrix(X, y), 30, obj=gradients)
    booster.set_param({"subsample": 0.7, "seed": 42})
    W = explain(booster, X, y, X_new)
    assert W.exact
    assert_reconstructs(W, booster.predict(xgb.DMatrix(X_new)), 1e-5)
    if n_rows < 1000:
        leaves = [booster.predict(xgb.DMatrix(r), pred_leaf=True).astype(int) for r in (X, X_new)]
        rounds = [
            [(a, b, bag, 0.2, 1, [])]
            for a, b, bag in zip(*(v.T for v in leaves), bags, strict=True)
        ]
        np.testing.assert_allclose(W.to_numpy(), dense_boosting(0 * y, rounds, 6), atol=2e-6)


def test_bags_that_cannot_be_found_do_not_blame_the_data():
    X, y, *_ = regression(300)
    model = extreme(subsample=0.7, random_state=1).fit(X, y)
    model.get_booster().set_param({"seed": 2})
    assert_not_followed(model, X, y, "another sampler")
    for rows, outcomes in ((X, y[::-1]), (X[:200], y[:200]), (2 * X, y)):
        with pytest.raises(ReconstructionError):
            DualExplainer(model, approximate=True).fit(rows, outcomes)


def test_a_wrapper_restores_the_settings_that_its_booster_lost():
    X, y, X_new, _ = regression(200)
    model = extreme(subsample=0.8, random_state=42, learning_rate=0.1, colsample_bytree=0.7)
    expected = explain(model.fit(X, y), X, y, X_new)
    model._Booster = xgb.Booster(model_file=model.get_booster().save_raw())  # as across versions
    np.testing.assert_allclose(explain(model, X, y, X_new), expected, atol=1e-7)


@pytest.mark.parametrize("reloaded", [False, True])
@pytest.mark.parametrize("factor", [100, 1.05])
def test_a_solved_rate_does_not_absorb_the_units_of_y(factor, reloaded):
    X, y, *_ = regression(200)
    y = y - y.mean()
    with quietly():
        forest = xgb.XGBRFRegressor(n_estimators=5, n_jobs=1, subsample=1)
    for model in (forest, extreme(n_estimators=1), extreme(max_depth=1), light(n_estimators=1)):
        fit(model, X, y)
        if reloaded and hasattr(model, "get_booster"):
            model = xgb.Booster(model_file=model.get_booster().save_raw())
        assert explain(model, X, y).exact
        with pytest.raises(ReconstructionError):
            DualExplainer(model, approximate=True).fit(X, factor * y)


@pytest.mark.parametrize("wrapped", [True, False])
def test_categories(wrapped):
    X, y = mixed_frame()
    model = extreme(enable_categorical=True, subsample=0.8).fit(X, y)
    source = model if wrapped else model.get_booster()
    assert_reconstructs(explain(source, X, y, X[:9]), model.predict(X[:9]), 1e-5)
    if not xgb.__version__.startswith(("2.", "3.0")):  # these go by codes, whatever they stand for
        few = X[X["few"] != "a"][:9]
        fewer = few.assign(few=few["few"].cat.remove_unused_categories())
        assert_reconstructs(explain(source, X, y, fewer), model.predict(few), 1e-5)


@pytest.mark.parametrize("container", [np.asarray, pd.DataFrame])
@pytest.mark.parametrize("wrapped", [True, False])
def test_a_code_for_missing_values(wrapped, container):
    X, y, *_ = regression(300)
    X[(y > 6) & (np.arange(300) % 2 == 0), 0] = -999
    X = container(X)
    model = extreme(missing=-999).fit(X, y)
    source, expected = model if wrapped else model.get_booster(), model.predict(X)
    if not wrapped:
        with pytest.raises(UnsupportedEstimatorError, match="Replace -999 with NaN"):
            DualExplainer(source).fit(X, y)
        X = np.where(X == -999, np.nan, X)
    assert_reconstructs(explain(source, X, y, X), expected, 1e-5)


def test_the_old_name_of_squared_error():
    X, y, X_new, _ = regression()
    model = fit(extreme(objective="reg:linear"), X, y)
    with quietly():
        assert_reconstructs(explain(model, X, y, X_new), model.predict(X_new), 1e-5)


@pytest.mark.parametrize("setting", ["base_margin", "custom objective", "xgb_model"])
def test_fits_that_cannot_be_followed(setting):
    X, y, *_ = regression(400)
    rows = xgb.DMatrix(X, y, base_margin=5 + X[:, 0] / 9 if setting == "base_margin" else None)
    options = {
        "custom objective": {"obj": lambda f, _: (np.tanh(f - y), np.full(400, 0.5))},
        "xgb_model": {"xgb_model": xgb.train({"lambda": 30, "max_depth": 3}, rows, 5)},
    }
    model = xgb.train({"lambda": 2, "max_depth": 3}, rows, 9, **options.get(setting, {}))
    assert_not_followed(model, X, y, setting)


@pytest.mark.parametrize(("make", "version"), [(light, "3.3.5"), (extreme, "2.1.3")])
def test_old_versions_are_refused_by_version(make, version, monkeypatch):
    X, y, *_ = regression()
    model = make().fit(X, y)
    monkeypatch.setattr(lgb if make is light else xgb, "__version__", version)
    with pytest.raises(UnsupportedEstimatorError, match=rf"{version}.*pip install"):
        DualExplainer(model).fit(X, y)


@pytest.mark.parametrize(
    "model",
    [light(subsample=0.6, subsample_freq=1), extreme(subsample=0.6, colsample_bytree=0.6)],
    ids=["lightgbm", "xgboost"],
)
def test_an_unfitted_model_keeps_its_librarys_default_seed(model):
    X, y, *_ = regression(200)
    model = make_pipeline(PCA(4), model)
    W = cross_explain(model, X, y, cv=3)
    np.testing.assert_allclose(W.prediction, cross_val_predict(model, X, y, cv=3))


@pytest.mark.parametrize("depth", [1, 6])
def test_a_lost_seed_is_named_however_large_the_leaves(depth):
    X, y, *_ = regression(3000)
    model = extreme(n_estimators=3, max_depth=depth, subsample=0.8, random_state=42).fit(X, y)
    reloaded = xgb.Booster(model_file=model.get_booster().save_raw())
    assert_not_followed(reloaded, X, y, "dropped the seed")


def test_a_wrapper_made_to_load_a_file_does_not_impose_its_settings(tmp_path):
    X, y, X_new, _ = regression(300)
    model = extreme(subsample=0.7, reg_lambda=5).fit(X, y)
    model.save_model(tmp_path / "model.json")
    reloaded = xgb.XGBRegressor(learning_rate=0.1)
    reloaded.load_model(tmp_path / "model.json")
    assert_reconstructs(explain(reloaded, X, y, X_new), model.predict(X_new), 1e-5)


@pytest.mark.parametrize("classifies", [False, True])
def test_training_on_over_a_longer_window(classifies):
    X, y, *_ = regression(400)
    cls, y = (xgb.XGBClassifier, (y > 5) * 1) if classifies else (xgb.XGBRegressor, y)
    first = cls(n_estimators=6, max_depth=3).fit(X[:300], y[:300])
    model = cls(n_estimators=6, max_depth=3).fit(X, y, xgb_model=first)
    assert_not_followed(model, X, y, "xgb_model")
