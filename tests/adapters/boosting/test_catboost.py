"""CatBoost's classifiers, losses and categories."""

import numpy as np
import pandas as pd
import pytest
from boosters import CATBOOST, catboost
from oracles import MEANS, around_reference, dense_reweighted, references, slope
from support import assert_reconstructs, classification, explain, regression

from skdual import DualExplainer
from skdual.exceptions import ReconstructionError, UnsupportedEstimatorError
from skdual.testing import check_explainer


def staged_scores(model, rows):
    later = [np.reshape(f, (len(rows), -1)) for f in model.staged_predict(rows, "RawFormulaVal")]
    return [0 * later[0] + model.get_scale_and_bias()[1], *later]


@pytest.mark.parametrize("n_steps", [1, 10])
@pytest.mark.parametrize(
    ("loss", "link", "gain"),
    [
        ("Logloss", "logit", lambda y, m: 1),
        ("Poisson", "log", lambda y, m: 1),
        ("Tweedie:variance_power=1.5", "log", lambda y, m: m**-0.5),
        ("Huber:delta=1", "identity", lambda y, m: 1 / np.maximum(abs(y - m), 1)),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_each_leaf_is_a_step_along_its_gradient(loss, link, gain, n_steps):
    X, y, X_new, weights = regression(60)
    y = {"logit": 1.0 * (y > 5), "log": np.exp(y / 3), "identity": y - 4}[link]
    if link == "identity" and n_steps > 1:
        pytest.skip("CatBoost then takes no step at all")
    params = CATBOOST | {"loss_function": loss, "leaf_estimation_iterations": n_steps, "eta": 0.3}
    model = catboost.train(catboost.Pool(X, y, weight=weights), params)
    rows, Y, ones = np.vstack([X, X_new]), y[:, None], np.ones(66)
    staged, rounds = staged_scores(model, rows), []
    for number, leaves in enumerate(model.calc_leaf_indexes(rows).T):
        m, move = MEANS[link](staged[number][:60, 0]), (staged[number + 1] - staged[number])[:60, 0]
        gains = weights * gain(y, m)
        inside = {leaf: leaves[:60] == leaf for leaf in np.unique(leaves[:60])}
        steps = {k: move[own][0] / (gains * own @ (y - m)) for k, own in inside.items()}
        rounds.append([(0, leaves, gains, steps)])
    K = dense_reweighted(link, Y, references(Y, weights, ones), staged, rounds)
    expected = around_reference(K, link, Y, weights, staged[-1][60:], 0, "response", ones)
    W = explain(model, X, y, X_new, weights)
    np.testing.assert_allclose(W, expected, atol=1e-5)
    assert_reconstructs(W, MEANS[link](staged[-1][60:, 0]), 1e-5)
    with pytest.raises(ReconstructionError):
        DualExplainer(model).fit(X, y[::-1], weights)


def test_several_classes_are_solved_together():
    X, y, X_new, _ = classification(3, 60)
    model = catboost.CatBoostClassifier(
        eta=0.3, class_weights={"rally": 2, "bust": 1, "calm": 1}, **CATBOOST
    )
    rows, Y = np.vstack([X, X_new]), 1.0 * (y[:, None] == model.fit(X, y).classes_)
    weights, K = 1.0 + (y == "rally"), np.zeros((66, 3, 180))
    staged, prior = staged_scores(model, rows), np.average(Y, axis=0, weights=weights)
    for scores, leaves in zip(staged, model.calc_leaf_indexes(rows).T, strict=False):
        residuals = np.eye(180).reshape(60, 3, -1) - [
            slope("softmax", scores[i], prior) @ K[i] for i in range(60)
        ]
        p = np.array([MEANS["softmax"](f) for f in scores[:60]])
        for leaf in np.unique(leaves):
            u = weights * (leaves[:60] == leaf)
            hessian = np.diag(u @ p) - p.T * u @ p + 3 * weights.mean() * np.eye(3)
            K[leaves == leaf] += 0.3 * np.linalg.solve(hessian, np.tensordot(u, residuals, 1))
    K, position = K[60:].reshape(6, 3, 60, 3), list(model.classes_).index("calm")
    expected = around_reference(
        K, "softmax", Y, weights, staged[-1][60:], position, "response", np.ones(66)
    )
    W = explain(model, X, y, X_new, output="calm")
    np.testing.assert_allclose(W, expected, atol=1e-6)
    assert_reconstructs(W, model.predict_proba(X_new)[:, position], 1e-6)
    with pytest.raises(ReconstructionError):
        DualExplainer(model, output="calm").fit(X[1:], y[1:])


def with_categories(n_rows=150):
    X, y, _, weights = regression(n_rows)
    y = y + 4 * X[:, 0]
    X = pd.DataFrame(X, columns=list("abcd"))
    return X.assign(a=pd.qcut(X["a"], 8, labels=list("stuvwxyz")).astype(str)), y - 5, weights


@pytest.mark.parametrize("loss", ["RMSE", "MAE", "Quantile:alpha=0.8"])
@pytest.mark.parametrize("weighted", [False, True])
def test_weights_with_categories_predict_a_refit_on_nudged_outcomes(loss, weighted):
    X, y, weights = with_categories()
    weights = weights if weighted else None

    def fit(outcomes):
        params = CATBOOST | {"eta": 0.3, "random_strength": 0, "bootstrap_type": "No"}
        return catboost.CatBoostRegressor(loss_function=loss, cat_features=["a"], **params).fit(
            X, outcomes, sample_weight=weights
        )

    W, nudge = explain(fit(y), X, y, X[:20], weights), np.random.default_rng(0).normal(size=150)
    moved = fit(y + 3e-4 * nudge).predict(X[:20]) - W.prediction
    np.testing.assert_allclose(W @ nudge, moved / 3e-4, atol=0.02)
    assert W.exact
    with pytest.raises(ReconstructionError):
        DualExplainer(fit(y)).fit(X[::-1], y[::-1], weights)


@pytest.mark.parametrize("cls", [catboost.CatBoostClassifier, catboost.CatBoost])
@pytest.mark.parametrize("n_classes", [2, 3])
def test_a_classifier_with_categories_from_a_file(cls, n_classes, tmp_path):
    X, y, weights = with_categories()
    labels = np.array(list("nmk"))[pd.qcut(y, n_classes, labels=False)]
    model = catboost.CatBoostClassifier(
        auto_class_weights="Balanced", cat_features=["a"], **CATBOOST
    )
    model.fit(X, labels, sample_weight=weights).save_model(tmp_path / "model.cbm")
    loaded = cls()
    loaded.load_model(tmp_path / "model.cbm")
    W = check_explainer(loaded, X, labels, sample_weight=weights, output="m")
    assert_reconstructs(W, model.predict_proba(X[:50])[:, list(model.classes_).index("m")], 1e-6)


@pytest.mark.parametrize(
    ("params", "named"),
    [
        ({"loss_function": "MAPE"}, "loss_function=MAPE"),
        (
            {"loss_function": "Poisson", "leaf_estimation_method": "Gradient"},
            "leaf_estimation_method",
        ),
        ({"loss_function": "Logloss", "target_border": 5}, "target_border"),
        ({"monotone_constraints": [1, 0, 0, 0], "model_shrink_rate": 0}, "monotone_constraints"),
        ({"final_ctr_computation_mode": "Skip"}, "final_ctr_computation_mode"),
    ],
)
def test_settings_without_a_route_are_named(params, named):
    X, y, *_ = regression()
    with pytest.raises(UnsupportedEstimatorError, match=named):
        DualExplainer(catboost.CatBoost(CATBOOST | params).fit(X, abs(y))).fit(X, abs(y))
