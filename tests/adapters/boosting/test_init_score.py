"""Exposure, and other scores that boosting starts from."""

import pickle

import numpy as np
import pandas as pd
import pytest
from boosters import CATBOOST, KNOWN_WARNINGS, catboost, extreme, light
from sklearn.base import clone
from sklearn.ensemble import VotingRegressor
from sklearn.linear_model import PoissonRegressor
from sklearn.model_selection import GridSearchCV, KFold
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from support import assert_reconstructs, explain, quietly, regression

from skdual import DualExplainer, dual_interpretation
from skdual.exceptions import ReconstructionError, UnsupportedEstimatorError
from skdual.model_selection import cross_explain

pytestmark = KNOWN_WARNINGS
COUNTS = {
    "lightgbm": (light(objective="poisson", n_estimators=120, num_leaves=4), "init_score"),
    "xgboost": (extreme(objective="count:poisson", n_estimators=60), "base_margin"),
}


@pytest.fixture
def claims():
    """400 policies and 30 later ones, their claims, and the log of their exposure."""
    rng = np.random.default_rng(0)
    X, exposure = pd.DataFrame(rng.normal(size=(430, 3))), rng.uniform(0.1, 2, 430)
    y = rng.poisson(exposure * np.exp(X[0] / 2 - 0.5))
    return X.add_prefix("x"), pd.Series(y), pd.Series(np.log(exposure))


def expected_counts(model, X, init_score):
    if hasattr(model, "booster_"):
        return np.exp(model.predict(X, raw_score=True) + init_score)
    return model.predict(X, base_margin=init_score)


@pytest.mark.parametrize("library", COUNTS)
def test_a_count_is_a_weighted_sum_of_counts_at_the_querys_exposure(library, claims):
    (X, y, score), (model, keyword) = claims, COUNTS[library]
    model = clone(model).fit(X[:400], y[:400], **{keyword: score[:400]})
    explainer = DualExplainer(model).fit(X[:400], y[:400], init_score=score[:400])
    W = pickle.loads(pickle.dumps(explainer)).explain(X[400:], init_score=score[400:])
    assert_reconstructs(W, expected_counts(model, X[400:], score[400:]), 1e-5)
    np.testing.assert_allclose(W @ np.exp(score[:400]), np.exp(score[400:]))
    assert W.offset.std() < 0.05 * W.prediction.std()
    assert_reconstructs(explainer.explain(), expected_counts(model, X[:400], score[:400]), 1e-5)
    assert_reconstructs(explainer.explain(X[400:], 0), W.prediction / np.exp(score[400:]), 1e-5)
    assert explainer.fidelity_ == 1
    again = DualExplainer(model).fit_transform(X[:400], y[:400], init_score=score[:400])
    np.testing.assert_array_equal(
        again.prediction, explainer.transform(X[:400], score[:400]).prediction
    )


@pytest.mark.parametrize("library", COUNTS)
def test_a_start_at_the_pooled_rate_leaves_no_offset(library, claims):
    X, y, score = claims
    score = score + np.log(y.sum() / np.exp(score).sum())
    W = DualExplainer(COUNTS[library][0]).fit(X, y, init_score=score).explain()
    assert abs(W.offset).max() < 1e-12


@pytest.mark.parametrize("library", COUNTS)
def test_a_missing_or_wrong_init_score_is_named(library, claims):
    (X, y, score), (model, keyword) = claims, COUNTS[library]
    model = clone(model).fit(X, y, **{keyword: score})
    with pytest.raises(UnsupportedEstimatorError, match="init_score="):
        DualExplainer(model).fit(X, y)
    with pytest.raises(ReconstructionError, match="log of an exposure"):
        DualExplainer(model).fit(X, y, init_score=np.exp(score))
    with pytest.raises(ReconstructionError, match=r"init_score.*different order"):
        DualExplainer(model).fit(X, y, init_score=score[::-1])
    explainer = DualExplainer(model).fit(X, y, init_score=score)
    for wrong, message in (
        (None, "trained with an init_score"),
        (score[:4], "shape"),
        (np.zeros((5, 2)), "needs a score"),
        (-np.inf, "exposure of 0"),
        (score[4::-1], "different order"),
    ):
        with pytest.raises(ValueError, match=message):
            explainer.explain(X[:5], init_score=wrong)
    with pytest.raises(ValueError, match="training rows had none"):
        DualExplainer(clone(model)).fit(X, y).explain(X, init_score=score)


@pytest.mark.parametrize("library", COUNTS)
def test_pipelines_searches_backtests_and_the_one_call(library, claims):
    (X, y, score), (model, keyword) = claims, COUNTS[library]
    pipeline = make_pipeline(StandardScaler(), model)
    W = cross_explain(pipeline, X, y, cv=KFold(2), init_score=score)
    scaler = StandardScaler().fit(X[:215])
    own = clone(model).fit(scaler.transform(X[:215]), y[:215], **{keyword: score[:215]})
    expected = expected_counts(own, scaler.transform(X[215:]), score[215:])
    assert_reconstructs(W[215:], expected, 1e-5)
    search = GridSearchCV(pipeline, {}, cv=2)
    scores = {"init_score": score[:215], "init_score_test": score[215:]}
    result = dual_interpretation(search, X[:215], y[:215], X[215:], **scores)
    np.testing.assert_allclose(result.matrix, W[215:].to_numpy()[:, :215], atol=1e-12)
    with pytest.raises(ValueError, match="init_score_test"):
        dual_interpretation(search, X, y, X, init_score=score)


@pytest.mark.parametrize(
    "model",
    [light(), extreme(), catboost.CatBoostRegressor(**CATBOOST)],
    ids=lambda m: type(m).__name__,
)
def test_under_squared_error_it_is_taken_off_the_outcomes(model):
    X, y, X_new, _ = regression()
    score, new_score = 5 + X[:, 0], 5 + X_new[:, 0]
    W = DualExplainer(model).fit(X, y, init_score=score).explain(X_new, new_score)
    from_zero = {"base_score": 0} if hasattr(model, "base_score") else {"boost_from_average": False}
    with quietly():
        plain = explain(clone(model).set_params(**from_zero), X, y - score, X_new)
    np.testing.assert_allclose(W, plain, atol=1e-6)
    assert_reconstructs(W, plain.prediction + new_score, 1e-5)


@pytest.mark.parametrize("is_fitted", [False, True])
@pytest.mark.parametrize("model", [PoissonRegressor(), VotingRegressor([("one", light())])])
def test_models_that_take_none_say_so(model, is_fitted, claims):
    X, y, score = claims
    model = clone(model).fit(X, y) if is_fitted else model
    with pytest.raises(ValueError, match=f"{type(model).__name__} takes no init_score"):
        DualExplainer(model).fit(X, y, init_score=score)
