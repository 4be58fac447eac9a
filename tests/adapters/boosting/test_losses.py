"""Every loss in every library, against one dense recursion."""

from dataclasses import dataclass, field

import numpy as np
import pytest
from boosters import KNOWN_WARNINGS, extreme, lgb, light, lightgbm_bags, xgb, xgboost_bags
from hypothesis import assume, given
from hypothesis import strategies as st
from oracles import MEANS, SCORES, around_reference, dense_reweighted, references
from sklearn import ensemble
from sklearn.base import clone
from sklearn.datasets import load_breast_cancer, load_digits
from support import assert_reconstructs, explain, fit, quietly, regression

import skdual
from skdual import DualExplainer
from skdual.exceptions import ReconstructionError, UnsupportedEstimatorError
from skdual.operators import _cells
from skdual.testing import check_explainer

pytestmark = KNOWN_WARNINGS
VERSION = tuple(map(int, xgb.__version__.split(".")[:2]))
SMOOTHS = VERSION >= (3, 4)


@dataclass
class Loss:
    """The gain and the hessian as functions of y and its fitted mean; None for a quantile."""

    link: str
    gain: object = None
    hessian: object = None
    params: dict = field(default_factory=dict)


def one(y, m):
    return np.ones_like(m)


def tweedie(power, factor=1, **params):
    def hessian(y, m):
        return factor * ((power - 1) * y * m ** (1 - power) + (2 - power) * m ** (2 - power))

    return Loss("log", lambda y, m: m ** (1 - power), hessian, params)


def log_loss(link, factor=1):
    return Loss(link, one, lambda y, m: factor * m * (1 - m))


def fair(y, m):
    return 2 / (abs(y - m) + 2)


def pseudo_huber(y, m):
    return 2 / np.hypot(2, y - m)


LIGHTGBM = {
    "binary": log_loss("logit"),
    "multiclass": log_loss("softmax", 3 / 2),
    "poisson": tweedie(1, np.exp(0.7)),
    "gamma": tweedie(2),
    "tweedie": tweedie(1.3, tweedie_variance_power=1.3),
    "huber": Loss("identity", lambda y, m: 0.7 / np.maximum(abs(y - m), 0.7), one, {"alpha": 0.7}),
    "fair": Loss("identity", fair, lambda y, m: fair(y, m) ** 2, {"fair_c": 2}),
    "l1": Loss("identity"),
    "quantile": Loss("identity", params={"alpha": 0.8}),
}
XGBOOST = {
    "binary:logistic": log_loss("logit"),
    "multi:softprob": log_loss("softmax", 2),
    "count:poisson": tweedie(1, np.exp(0.7)),
    "reg:gamma": tweedie(2),
    "reg:tweedie": tweedie(1.5),
    "reg:pseudohubererror": Loss(
        "identity", pseudo_huber, lambda y, m: pseudo_huber(y, m) ** 3, {"huber_slope": 2}
    ),
}
if not SMOOTHS:
    XGBOOST["reg:absoluteerror"] = Loss("identity")
    XGBOOST["reg:quantileerror"] = Loss("identity", params={"quantile_alpha": 0.8})
if VERSION >= (3, 5):
    XGBOOST["multi:softprob"].hessian = lambda y, m: abs(y - m)
    XGBOOST["count:poisson"].hessian = lambda y, m: (y + 2 * m) / 3
    XGBOOST["reg:gamma"].hessian = lambda y, m: (2 * y / m + 1) / 3
    XGBOOST["reg:pseudohubererror"].hessian = pseudo_huber


def problem(link, seed, n_rows=60):
    X, y, X_new, weights = regression(n_rows, seed=seed)
    noisy = (y - y.mean()) / y.std() + np.random.default_rng(seed).normal(size=n_rows) / 2
    y = {
        "identity": np.float32(2 * noisy).astype(float),
        "log": np.exp(noisy / 2),
        "logit": (noisy > 0.3) * 1,
        "softmax": np.digitize(noisy, [-0.5, 0.3]),
    }[link]
    return X, y, X_new, weights


def interpolation(values, counted, quantile):
    """Return the weights on the one or two counted values that a quantile lies between."""
    gaps, gain = np.where(counted, values - quantile, np.nan), np.zeros(len(values))
    # Single precision does not say how a quantile divides between two values that nearly tie.
    assume(np.count_nonzero(abs(gaps) < 2e-3) < 2)
    if not (gaps < 0).any() or not (gaps > 0).any() or (gaps == 0).any():
        gain[np.nanargmin(abs(gaps))] = 1
    else:
        low, high = (np.nanargmin(np.where(side > 0, side, np.nan)) for side in (-gaps, gaps))
        gain[[low, high]] = np.array([gaps[high], -gaps[low]]) / (gaps[high] - gaps[low])
    return gain


def expected_weights(loss, y, weights, staged, leaves, bags, settings, position, scale, exposure):
    """Return W from what the library reports: its scores before each round, and its leaves."""
    n_rows, (rate, l1, l2, limit) = len(y), settings
    Y = np.eye(3)[y] if loss.link == "softmax" else y[:, None] * 1.0
    shares = weights
    if loss.gain is None and exposure is None:
        shares = interpolation(y, weights > 0, staged[0][0, 0])
    exposure = (
        np.exp(exposure) if exposure is not None and loss.link == "log" else 1 + 0 * leaves[0]
    )
    rounds = []
    for number, (own, bag) in enumerate(zip(leaves, bags, strict=True)):
        k, before = number % Y.shape[1], staged[number // Y.shape[1]][:n_rows]
        if k == 0:
            rounds.append([])
        m = np.array([MEANS[loss.link](f) for f in before])[:, k]
        gain, steps = np.zeros(n_rows), {}
        for leaf in np.unique(own[:n_rows]):
            inside = weights * bag * (own[:n_rows] == leaf)
            if loss.gain is None:
                value = (staged[number + 1] - staged[number])[own == leaf][0, 0]
                gain, steps[leaf] = gain + interpolation(y - m, inside > 0, value / rate), rate
                continue
            gain += inside * loss.gain(Y[:, k], m)
            total = abs(inside @ (loss.gain(Y[:, k], m) * (Y[:, k] - m)))
            assume(not l1 or abs(total - l1) > 1e-5)  # else rounding decides
            step = (total >= l1) / (inside @ loss.hessian(Y[:, k], m) + l2)
            steps[leaf] = rate * step / max(step * (total - l1) / limit, 1)
        rounds[-1].append((k, own, gain, steps))
    K = dense_reweighted(loss.link, Y, references(Y, shares, exposure), staged, rounds, l1)
    scale = "response" if loss.link == "identity" else scale
    return around_reference(K, loss.link, Y, shares, staged[-1][n_rows:], position, scale, exposure)


CASES = st.fixed_dictionaries(
    {
        "seed": st.integers(0, 99),
        "weighted": st.booleans(),
        "scale": st.sampled_from(["response", "link"]),
        "has_init_score": st.booleans(),
        "output": st.integers(0, 2),
        "learning_rate": st.sampled_from([0.1, 0.3]),
        "reg_lambda": st.sampled_from([0.01, 2.5]),
        "reg_alpha": st.sampled_from([0.0, 0.0, 0.4]),
        "subsample": st.sampled_from([1.0, 0.7]),
    }
)
SETTINGS = ("learning_rate", "reg_alpha", "reg_lambda", "subsample")


def prepare(loss, case):
    X, y, X_new, weights = problem(loss.link, case["seed"])
    rows, n_scores = np.vstack([X, X_new]), 3 if loss.link == "softmax" else 1
    init = np.sin(rows[:, :n_scores]) / 2 if case["has_init_score"] else None
    return rows, y, weights if case["weighted"] else None, init


def compare(model, loss, case, staged, leaves, bags, limit=np.inf, weight_unit=1):
    rows, y, weights, init = prepare(loss, case)
    weights = None if weights is None else weights * weight_unit
    position = case["output"] if loss.link == "softmax" else 0
    output = position if loss.link == "softmax" else None
    explainer = DualExplainer(model, scale=case["scale"], output=output)
    explainer.fit(rows[:60], y, weights, None if init is None else init[:60])
    W = explainer.explain(rows[60:], None if init is None else init[60:])
    settings = (*(case[name] for name in SETTINGS[:3]), limit)
    weights, exposure = (
        np.ones(60) if weights is None else weights,
        None if init is None else init[:, 0],
    )
    expected = expected_weights(
        loss, y, weights, staged, leaves, bags, settings, position, case["scale"], exposure
    )
    np.testing.assert_allclose(W.to_numpy(), expected, atol=1e-4 * abs(expected).max() + 1e-6)
    final = staged[-1][60:]
    assume(abs(final).max() < 50)  # it diverged, and single precision has no digits to compare
    final = final if case["scale"] == "link" else np.array([MEANS[loss.link](f) for f in final])
    assert_reconstructs(W, final[:, position], 2e-5)
    assert W.exact


@pytest.mark.parametrize("objective", LIGHTGBM)
@given(case=CASES)
def test_lightgbm(objective, case):
    loss = LIGHTGBM[objective]
    rows, y, weights, init = prepare(loss, case)
    unit = 0.3 if lgb.__version__ < "4.7" else 1  # else its quantiles extrapolate
    weights = None if weights is None else weights * unit
    params = {name: case[name] for name in SETTINGS} | loss.params
    params |= {"objective": objective, "bagging_freq": 1, "num_leaves": 5, "min_data": 4}
    params |= {"num_class": 3 if loss.link == "softmax" else 1, "verbose": -1, "num_threads": 1}
    given_init = None if init is None else init[:60].squeeze()
    booster = lgb.train(params, lgb.Dataset(rows[:60], y, weight=weights, init_score=given_init), 7)
    leaves = booster.predict(rows, pred_leaf=True).T
    assume(len(leaves) == 7 * params["num_class"] and np.ptp(leaves, axis=1).all())
    staged = [booster.predict(rows, 0, k, raw_score=True).reshape(66, -1) for k in range(1, 8)]
    if init is not None:
        staged = [init, *(scores + init for scores in staged)]
    elif loss.gain is None:  # a model that cannot split holds its initial score alone
        stump = lgb.train(params | {"min_data": 99}, lgb.Dataset(rows[:60], y, weight=weights), 1)
        staged.insert(0, stump.predict(rows)[:, None])
    else:
        mean = np.average(np.eye(3)[y] if loss.link == "softmax" else y, 0, weights)
        staged.insert(0, np.tile(SCORES[loss.link](mean), (66, 1)))
    bags = np.repeat(lightgbm_bags(booster, 60, 7), params["num_class"], axis=0)
    compare(booster, loss, case, staged, leaves, bags, weight_unit=unit)


@pytest.mark.parametrize("objective", XGBOOST)
@given(case=CASES)
def test_xgboost(objective, case):
    loss = XGBOOST[objective]
    rows, y, weights, init = prepare(loss, case)
    params = {name: case[name] for name in SETTINGS} | loss.params
    params |= {"n_estimators": 7, "max_depth": 2, "min_child_weight": 0, "n_jobs": 1}
    cls = xgb.XGBClassifier if loss.link in ("logit", "softmax") else xgb.XGBRegressor
    margin = None if init is None else init[:60]
    model = cls(objective=objective, **params)
    model.fit(rows[:60], y, sample_weight=weights, base_margin=margin)
    still = clone(model).set_params(learning_rate=0)
    still.fit(rows[:60], y, sample_weight=weights, base_margin=margin)
    staged = [
        source.predict(rows, output_margin=True, base_margin=init, iteration_range=(0, k))
        for source, k in [(still, 1), *((model, k) for k in range(1, 8))]
    ]
    staged, leaves = [np.float64(f).reshape(66, -1) for f in staged], model.apply(rows).T
    bags = xgboost_bags(model, rows[:60], len(leaves))
    limit = 0.7 if "poisson" in objective and VERSION < (3, 5) else np.inf
    compare(model, loss, case, staged, leaves, bags, limit)


@pytest.mark.parametrize("link", ["logit", "softmax"])
@given(case=CASES, rate=st.sampled_from([0.1, 0.6]))
def test_gradient_boosting_classifier(link, case, rate):
    case |= {"has_init_score": False, "learning_rate": rate, "reg_lambda": 0, "reg_alpha": 0}
    loss = log_loss(link, 3 / 2 if link == "softmax" else 1)
    rows, y, weights, _ = prepare(loss, case)
    model = ensemble.GradientBoostingClassifier(n_estimators=12, learning_rate=rate, max_depth=2)
    model.fit(rows[:60], y, sample_weight=weights)
    prior = SCORES[link](
        model.init_.class_prior_[1:] if link == "logit" else model.init_.class_prior_
    )
    staged = [np.tile(prior, (66, 1)), *model.staged_decision_function(rows)]
    leaves = model.apply(rows).reshape(66, -1).T
    compare(model, loss, case, staged, leaves, np.ones((len(leaves), 60)))


@pytest.mark.parametrize(("name", "loss"), [("poisson", tweedie(1)), ("gamma", tweedie(2))])
@given(case=CASES)
def test_hist_gradient_boosting(name, loss, case):
    case |= {"has_init_score": False, "reg_alpha": 0}
    rows, y, weights, _ = prepare(loss, case)
    model = ensemble.HistGradientBoostingRegressor(
        name,
        max_iter=7,
        min_samples_leaf=6,
        learning_rate=case["learning_rate"],
        l2_regularization=case["reg_lambda"],
    ).fit(rows[:60], y, sample_weight=weights)
    means = [np.full(66, np.average(y, weights=weights)), *model.staged_predict(rows)]
    staged = np.log(means)[:, :, None]
    # Rows that move alike share a leaf.
    moves = np.diff(staged[:, :, 0], axis=0)
    leaves = [np.isclose(move, move[:, None], 0, 1e-12).argmax(axis=1) for move in moves]
    compare(model, loss, case, staged, np.array(leaves), np.ones((7, 60)))


@pytest.mark.parametrize(
    "model",
    [
        ensemble.GradientBoostingRegressor(loss="absolute_error", subsample=0.7),
        ensemble.GradientBoostingRegressor(loss="quantile", alpha=0.8, n_iter_no_change=9),
        ensemble.HistGradientBoostingRegressor("absolute_error", min_samples_leaf=6),
        ensemble.HistGradientBoostingRegressor("quantile", quantile=0.2, min_samples_leaf=6),
    ],
    ids=lambda model: f"{type(model).__name__}-{model.loss}",
)
@pytest.mark.parametrize("weighted", [False, True])
def test_quantile_weights_predict_a_refit_on_nudged_outcomes(model, weighted):
    X, y, X_new, weights = regression()
    weights = weights if weighted else None
    size = "max_iter" if hasattr(model, "max_iter") else "n_estimators"
    model = clone(model).set_params(random_state=0, **{size: 15})
    W = explain(fit(model, X, y, weights), X, y, X_new, weights)
    for nudge in np.random.default_rng(0).normal(size=(3, len(y))):
        moved = fit(clone(model), X, y + 1e-7 * nudge, weights).predict(X_new) - W.prediction
        np.testing.assert_allclose(W @ nudge, 1e7 * moved, atol=1e-6)
    assert not W.offset.any()


@pytest.mark.parametrize("weighted", [False, True])
def test_scikit_learns_huber_is_a_median_plus_a_clipped_mean(weighted):
    X, y, X_new, weights = regression()
    weights = weights if weighted else np.ones(80)
    model = ensemble.GradientBoostingRegressor(loss="huber", alpha=0.6, n_estimators=8)
    model.fit(X, y, sample_weight=weights)

    def quantile(values, counts, level):
        order = np.argsort(values)
        return order[np.argmax(np.cumsum(counts[order]) >= level * counts.sum())]

    rows, first = np.vstack([X, X_new]), np.eye(80)[quantile(y, weights, 0.5)]
    W = np.tile(first, (86, 1))
    for leaves in model.apply(rows).T:
        residuals = np.eye(80) - W[:80]
        r = residuals @ y
        delta = abs(r)[quantile(abs(r), weights, 0.6)]
        for leaf in np.unique(leaves):
            inside = weights * (leaves[:80] == leaf)
            median = quantile(r, inside, 0.5)
            gain = inside / inside.sum() * delta / np.maximum(abs(r - r[median]), delta)
            W[leaves == leaf] += 0.1 * (residuals[median] + gain @ (residuals - residuals[median]))
    np.testing.assert_allclose(explain(model, X, y, X_new, weights), W[80:], atol=1e-12)


def test_tied_outcomes_share_the_weight_of_a_median():
    X, y = np.repeat([[0.0], [1.0]], 5, axis=0), np.array([0, 1, 1, 1, 9, 0, 3, 3, 7, 9.0])
    model = ensemble.GradientBoostingRegressor(
        loss="absolute_error", learning_rate=1, n_estimators=1
    )
    W = explain(model.fit(X, y), X, y, [[0.0], [1.0]]).to_numpy()
    np.testing.assert_allclose(W, [(y == 1) / 3, (y == 3) / 2], atol=1e-12)


@pytest.mark.parametrize("objective", ["l1", "quantile"])
@pytest.mark.parametrize("weights", [None, np.arange(300) % 4 + 0.5])
def test_lightgbm_quantiles_of_counts(objective, weights):
    X, y, X_new, _ = regression(300)
    model = light(objective=objective, n_estimators=40).fit(X, y.round(), sample_weight=weights)
    assert_reconstructs(explain(model, X, y.round(), X_new, weights), model.predict(X_new), 1e-5)


@pytest.mark.skipif(SMOOTHS, reason="its smooth loss works under every method")
def test_xgboosts_exact_method_takes_no_medians():
    X, y, *_ = regression()
    with pytest.raises(UnsupportedEstimatorError, match="tree_method=exact"):
        DualExplainer(extreme(objective="reg:absoluteerror", tree_method="exact")).fit(X, y)


@pytest.mark.parametrize("source", ["wrapper", "booster", "file"])
def test_xgboost_with_several_quantiles(source, tmp_path):
    X, y, X_new, _ = regression(200)
    levels = np.array([0.1, 0.5, 0.55])
    model = extreme(objective="reg:quantileerror", quantile_alpha=levels, learning_rate=0.5)
    expected = model.fit(X, y).predict(X[:40])
    model.save_model(tmp_path / "model.json")
    model = {
        "wrapper": model,
        "booster": model.get_booster(),
        "file": xgb.Booster(model_file=tmp_path / "model.json"),
    }[source]
    for output, column in ((0.1, 0), (0.55, 2), (1, 1)):
        W = explain(model, X, y, X[:40], output=output)
        assert_reconstructs(W, expected[:, column], 1e-5)
        np.testing.assert_allclose(W @ np.ones(200), 1)
    with pytest.raises(ValueError, match=r"output= one of \[0.1, 0.5, 0.55\]"):
        explain(model, X, y, X_new)


@pytest.mark.parametrize("objective", [*XGBOOST, "reg:absoluteerror"])
def test_xgboost_losses_after_load_model(objective, tmp_path):
    loss = XGBOOST.get(objective, Loss("identity"))
    X, y, X_new, _ = problem(loss.link, 0, 200)
    params = {"objective": objective, "eta": 0.2, "lambda": 3, "max_depth": 3} | loss.params
    params |= {"num_class": 3} if loss.link == "softmax" else {}
    booster = xgb.train(params, xgb.DMatrix(X, y), 10)
    booster.save_model(tmp_path / "model.json")
    found, expected = (
        explain(source, X, y, X_new, output=1 if loss.link == "softmax" else None)
        for source in (xgb.Booster(model_file=tmp_path / "model.json"), booster)
    )
    np.testing.assert_allclose(found, expected, atol=1e-5)


@pytest.mark.parametrize("objective", LIGHTGBM | XGBOOST)
def test_wrong_data_are_refused(objective):
    loss = (LIGHTGBM | XGBOOST)[objective]
    X, y, X_new, _ = problem(loss.link, 0, 150)
    model = (light if objective in LIGHTGBM else extreme)(objective=objective, **loss.params)
    if loss.link in ("logit", "softmax"):
        model = (lgb.LGBMClassifier if objective in LIGHTGBM else xgb.XGBClassifier)(
            **model.get_params()
        )
    output = 1 if loss.link == "softmax" else None
    with quietly():
        check_explainer(model.fit(X, y), X, y, X_new, output=output)
    for rows, outcomes in ((X[:-1], y[:-1]), (X, y[::-1]), (X, np.roll(y, 1))):
        with pytest.raises(ReconstructionError, match="not the data"):
            DualExplainer(model, output=output).fit(rows, outcomes)


@pytest.mark.parametrize("make", [lgb.LGBMClassifier, xgb.XGBClassifier])
def test_two_classes_with_a_score_each(make):
    X, y, X_new, _ = problem("logit", 0, 200)
    if make is lgb.LGBMClassifier and lgb.__version__.startswith("4.0."):
        pytest.skip("its own predict_proba fails")
    objective = "multiclass" if make is lgb.LGBMClassifier else "multi:softprob"
    model = fit(make(objective=objective, num_class=2, n_estimators=9, verbosity=0), X, y)
    p = model.predict_proba(X_new)
    assert_reconstructs(explain(model, X, y, X_new, output=0), p[:, 0], 1e-6)
    assert_reconstructs(explain(model, X, y, X_new, scale="link"), np.log(p[:, 1] / p[:, 0]), 1e-5)


@pytest.mark.parametrize("model", [light(objective="xentropy"), extreme(objective="reg:logistic")])
def test_shares_between_zero_and_one(model):
    X, y, X_new, _ = regression()
    y = MEANS["logit"](y - 5)
    W = explain(model.fit(X, y), X, y, X_new)
    assert W.scale == "response"
    assert_reconstructs(W, model.predict(X_new), 1e-6)
    assert_reconstructs(
        explain(model, X, y, X_new, scale="link"), SCORES["logit"](W.prediction), 1e-5
    )


@pytest.mark.parametrize("load", [load_breast_cancer, load_digits])
def test_weights_stay_bounded_where_the_model_is_sure(load):
    X, y = load(return_X_y=True)
    X, y = X[y < 4], y[y < 4]
    model = lgb.LGBMClassifier(verbose=-1, n_jobs=1).fit(X[40:], y[40:])
    W = explain(model, X[40:], y[40:], X[:40], output=1)
    assert_reconstructs(W, model.predict_proba(X[:40])[:, 1], 1e-6)
    assert np.median(abs(W.to_numpy()).sum(axis=1)) < 10
    assert not W.offset.any()
    sure = W.prediction > 0.99
    assert W.target[W.to_numpy()[sure].argsort()[:, -5:]].mean() > 0.95


@pytest.mark.parametrize("link", ["logit", "softmax"])
def test_cells_change_nothing(link, monkeypatch):
    X, y, X_new, weights = problem(link, 0, 900)
    model = lgb.LGBMClassifier(n_estimators=30, num_leaves=4, verbose=-1).fit(X, y, weights)
    expected = explain(model, X, y, X_new, weights, output=1).to_numpy()
    monkeypatch.setattr(_cells, "_MIN_ROWS_TO_MERGE", 1)
    np.testing.assert_allclose(explain(model, X, y, X_new, weights, output=1), expected, atol=1e-13)


def test_slopes_past_the_size_limit_are_refused():
    X, y, *_ = problem("log", 0, 1000)
    model = light(objective="poisson").fit(X, y)
    skdual.set_config(max_bytes=10**5)
    with pytest.raises(MemoryError, match="1,000 rows in 12 trees"):
        DualExplainer(model).fit(X, y)


@pytest.mark.parametrize(
    "member",
    [
        lgb.LGBMClassifier(n_estimators=5, verbose=-1),
        xgb.XGBClassifier(n_estimators=5),
        ensemble.HistGradientBoostingClassifier(max_iter=5),
    ],
    ids=lambda model: type(model).__name__,
)
def test_bagged_members_that_drew_one_class(member):
    X = regression(300)[0]
    y = 1 * (X[:, 0] >= np.sort(X[:, 0])[-3])
    model = fit(ensemble.BaggingClassifier(member, 6, max_samples=0.2, random_state=0), X, y)
    assert not all(y[drawn].any() for drawn in model.estimators_samples_)
    assert_reconstructs(explain(model, X, y, X[:9]), model.predict_proba(X[:9])[:, 1], 1e-6)


def test_a_reloaded_lightgbm_model_of_a_third():
    X, y, X_new, _ = regression(600)
    weights = np.arange(600) % 3 + 1.0
    model = light(objective="quantile", alpha=1 / 3).fit(X, y, sample_weight=weights)
    booster = lgb.Booster(model_str=model.booster_.model_to_string())
    assert_reconstructs(explain(booster, X, y, X_new, weights), model.predict(X_new), 1e-5)


def test_a_model_that_diverged_is_named():
    X, y, *_ = regression(300)
    model = light(objective="gamma", learning_rate=0.5).fit(X, np.exp(2 * y))
    with pytest.raises(UnsupportedEstimatorError, match="diverged"):
        DualExplainer(model).fit(X, np.exp(2 * y))
