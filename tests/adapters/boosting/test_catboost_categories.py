"""CatBoost's training leaves, against the weights and values that it stores for them."""

import json

import numpy as np
import pandas as pd
import pytest
from boosters import CATBOOST, catboost
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse

from skdual.adapters._boosting.readers.catboost_categories import training_leaves
from skdual.adapters._boosting.readers.catboost_shuffle import shuffles
from skdual.exceptions import UnsupportedEstimatorError

# Under 200 iterations, CatBoost would not combine features unless asked.
SETTINGS = CATBOOST | {"iterations": 20, "depth": 5, "learning_rate": 0.3, "max_ctr_complexity": 4}


def make_data(n_rows=1201):
    """Return rows whose outcomes reward combinations of every kind of element."""
    rng = np.random.default_rng(0)
    X = pd.DataFrame({"x": rng.normal(size=n_rows), "number": rng.integers(0, 9, n_rows)})
    X["pair"] = rng.choice(["a", "é"], n_rows)
    X["letter"] = pd.Categorical(rng.choice(list("abcdefg"), n_rows))
    X["gaps"] = rng.normal(size=n_rows)
    y = 3 * ((X["pair"] == "a") ^ (X["letter"].cat.codes < 3)) + (X["pair"] == "a")
    y += X["x"] + 2 * (X["gaps"] > 0) * (X["number"] % 3) + rng.normal(size=n_rows)
    X.loc[::7, "gaps"] = np.nan
    return X, y.to_numpy()


X, y = make_data()


def fit(X=X, y=y, fit_params=None, **params):
    model = catboost.CatBoost(SETTINGS | {"cat_features": [1, 2, 3]} | params)
    return model.fit(X, y, **fit_params or {})


def both_leaves(model, X=X, y=y):
    plain = model.calc_leaf_indexes(X, thread_count=1).T.astype(np.uint8)
    return plain, training_leaves(model, X, np.asarray(y, dtype=float), plain)


def leaf_totals(model, leaves, weights=None):
    sizes = model.get_tree_leaf_counts()
    return np.concatenate([np.bincount(a, weights, b) for a, b in zip(leaves, sizes, strict=True)])


def assert_replayed(model, X=X, y=y, stored=None):
    plain, found = both_leaves(model, X, y)
    stored = model.get_leaf_weights() if stored is None else stored
    assert found.dtype == plain.dtype
    assert_array_equal(leaf_totals(model, found), stored)
    assert not np.array_equal(leaf_totals(model, plain), stored)


def exported(model, folder):
    model.save_model(str(folder / "model.json"), format="json")
    return json.loads((folder / "model.json").read_bytes())


@pytest.mark.parametrize(
    "params",
    [
        {"has_time": True},
        {"boosting_type": "Ordered"},
        {"permutation_count": 1},
        {"permutation_count": 6, "random_seed": 2**40 + 3},
        {"fold_permutation_block": 64},
        {"one_hot_max_size": 7},
        {"ignored_features": [0, 1]},
        {"grow_policy": "Depthwise"},
        {"grow_policy": "Lossguide"},
        {"ctr_target_border_count": 4},
        {"simple_ctr": "Buckets:TargetBorderCount=3", "combinations_ctr": "Buckets"},
        {"simple_ctr": "BinarizedTargetMeanValue", "combinations_ctr": "Counter"},
        {"per_feature_ctr": ["3:Borders:Prior=0.5:TargetBorderCount=3:TargetBorderType=Uniform"]},
        {"simple_ctr": ["Borders:Prior=-1:Prior=2.7:CtrBorderCount=200"]},
        {"counter_calc_method": "Full"},
        {"fit_params": {"eval_set": make_data(100)}, "early_stopping_rounds": 2},
    ],
    ids=lambda params: "-".join(params),
)
def test_leaves_hold_the_stored_counts(params):
    assert_replayed(fit(**params))


@pytest.mark.parametrize("nan_mode", ["Min", "Max"])
def test_combinations_of_every_element(nan_mode, tmp_path):
    model = fit(iterations=60, nan_mode=nan_mode, model_size_reg=0)
    ctrs = exported(model, tmp_path)["features_info"]["ctrs"]
    assert {ctr["ctr_type"] for ctr in ctrs} == {"Borders", "Counter"}
    assert len({part["combination_element"] for ctr in ctrs for part in ctr["elements"]}) == 3
    assert_replayed(model)


@pytest.mark.parametrize("loss", ["MAE", "Poisson", "Tweedie:variance_power=1.5", "Huber:delta=1"])
def test_tied_outcomes(loss):
    counts = np.random.default_rng(0).poisson(np.exp(y / 4 - 1))
    assert_replayed(fit(y=counts, loss_function=loss), y=counts)


@pytest.mark.parametrize(("loss", "cuts"), [("Logloss", [3]), ("MultiClass", [1, 3, 6])])
def test_classes(loss, cuts, tmp_path):
    positions = np.digitize(y, cuts)
    names = list("zbxa")[: len(cuts) + 1]
    model = fit(y=np.array(names)[positions], loss_function=loss, class_names=names)
    trees = exported(model, tmp_path)["oblivious_trees"]  # get_leaf_weights fails on MultiClass
    assert_replayed(model, y=positions, stored=np.concatenate([t["leaf_weights"] for t in trees]))


def test_weighted_leaves_give_the_stored_values_and_weights():
    weights = np.random.default_rng(0).integers(0, 4, len(y)).astype(float)
    model = fit(fit_params={"sample_weight": weights})
    _, found = both_leaves(model)
    residuals, values = y - model.get_scale_and_bias()[1], []
    for leaves, size in zip(found, model.get_tree_leaf_counts(), strict=True):
        sums, totals = (np.bincount(leaves, weights * v, size) for v in (residuals, 1))
        values.append(0.3 * sums / (totals + 3 * weights.mean()))
        residuals -= values[-1][leaves]
    assert_allclose(np.concatenate(values), model.get_leaf_values(), atol=1e-6)
    # In adding up the weights of a leaf, CatBoost applies the last shuffle once too often.
    first, last = shuffles(model, len(y))
    scrambled = np.empty(len(y))
    scrambled[first[last[last]]] = weights[first]
    assert_array_equal(leaf_totals(model, found, scrambled), model.get_leaf_weights())


@pytest.mark.parametrize("ignored", [[0], [0, 4]], ids=["floats", "no_floats"])
def test_samples_drawn_between_the_shuffles(ignored):
    X, y = make_data(200_001)
    assert_replayed(fit(X, y, iterations=2, ignored_features=ignored, one_hot_max_size=1), X, y)


@pytest.mark.parametrize("kind", ["objects", "lists", "polars", "sparse", "mixed", "booleans"])
def test_containers(kind):
    columns = {name: X[name].tolist() for name in X}
    rows = {
        "objects": lambda: X.to_numpy(),
        "lists": lambda: X.to_numpy().tolist(),
        "polars": lambda: pytest.importorskip("polars").DataFrame(columns),
        "sparse": lambda: sparse.csr_matrix(X.apply(lambda c: pd.factorize(c)[0]).to_numpy()),
        "mixed": lambda: X.assign(number=[v if i % 2 else str(v) for i, v in X["number"].items()]),
        "booleans": lambda: X.assign(pair=X["pair"] == "a"),
    }[kind]()
    assert_replayed(fit(rows, grow_policy="Depthwise"), rows)  # it reads every column anew


def test_columns_are_found_by_name():
    assert_replayed(fit(), X[["gaps", "letter", "pair", "number", "x"]])


def test_dropped_features():
    model = fit(ignored_features=[0, 1])
    model.drop_unused_features()
    assert_replayed(model)


def test_categories_that_share_a_hash_are_one():
    rows = X.assign(letter=X["letter"].cat.rename_categories({"a": "k6140", "g": "k175548"}))
    assert_replayed(fit(rows), rows)


@pytest.mark.parametrize("file_format", ["cbm", "json"])
def test_loaded_models(file_format, tmp_path):
    path = str(tmp_path / "model")
    fit(grow_policy="Lossguide").save_model(path, format=file_format)
    assert_replayed(catboost.CatBoost().load_model(path, format=file_format))


def test_continued_training():
    earlier = {"init_model": fit()}
    assert_replayed(fit(fit_params=earlier, depth=3))
    with pytest.raises(UnsupportedEstimatorError, match="init_model"):
        both_leaves(fit(fit_params=earlier, random_seed=1))


def test_leaves_stand_without_statistics():
    assert_array_equal(*both_leaves(fit(one_hot_max_size=9)))
    numbers = X[["x", "gaps"]]
    assert_array_equal(*both_leaves(fit(numbers, cat_features=[]), numbers))


@pytest.mark.parametrize(
    ("params", "named"),
    [
        ({"ctr_leaf_count_limit": 5}, "ctr_leaf_count_limit"),
        ({"eval_fraction": 0.2}, "eval_fraction"),
        ({"simple_ctr": ["Borders", "Borders:TargetBorderCount=3"]}, "TargetBorderCount"),
        ({"simple_ctr": "BinarizedTargetMeanValue:TargetBorderCount=3"}, "more than two classes"),
        (
            {
                "counter_calc_method": "Full",
                "simple_ctr": "Counter",
                "fit_params": {"eval_set": make_data(100)},
            },
            "counter_calc_method",
        ),
    ],
)
def test_refusals(params, named):
    with pytest.raises(UnsupportedEstimatorError, match=named):
        both_leaves(fit(**params))


def test_text_features_are_refused():
    rows = X.assign(text=[f"word{number} word{number % 2}" for number in X["number"]])
    model = fit(rows, text_features=["text"], iterations=2)
    with pytest.raises(UnsupportedEstimatorError, match="text_features"):
        training_leaves(model, rows, y, np.zeros((2, len(y)), dtype=np.uint8))
