"""explain_revision against plain predictions."""

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from oracles import shapley_values
from scipy.special import logit
from sklearn import ensemble
from sklearn import linear_model as lm
from sklearn.base import clone
from sklearn.calibration import CalibratedClassifierCV
from sklearn.compose import TransformedTargetRegressor
from sklearn.decomposition import PCA
from sklearn.kernel_ridge import KernelRidge
from sklearn.neighbors import KNeighborsRegressor
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import PowerTransformer, StandardScaler
from sklearn.tree import DecisionTreeClassifier
from support import fit, logistic, quietly, regression, short

from skdual import DualExplainer, explain_revision

DATES = pd.period_range("2000-01", periods=70, freq="M")
GROUPS = {"first": ("2000", "2001"), "newest": ("2005", "2005")}
TREE = DecisionTreeClassifier(max_depth=3, random_state=0)


def rounds(model, seed=0, weighted=False, n_classes=0, **params):
    """A rolling window, in which the outcomes of 2001 are revised and two inputs move."""
    X, y, X_new, weights = regression(70, seed=seed)
    X, y = pd.DataFrame(X, DATES, list("abcd")), pd.Series(y, DATES)
    revised = y + 1.5 * (DATES.year == 2001)
    if n_classes:
        cuts = np.quantile(y, [0.4, 0.7][: n_classes - 1])
        y, revised = (pd.Series(np.digitize(each, cuts), DATES) for each in (y, revised))
    old = pd.DataFrame(X_new[:2], columns=X.columns)
    new = old.assign(a=X_new[2:4, 0], c=X_new[2:4, 2]).set_axis(["x", "y"])
    explainers = [
        DualExplainer(clone(model), **params).fit(
            X[rows], outcomes[rows], weights[rows] if weighted else None
        )
        for outcomes, rows in ((y, slice(60)), (revised, slice(5, 70)))
    ]
    return *explainers, old, new


def cells(table, component):
    own = table[table["component"] == component]
    return own.pivot(index="test_row", columns="source", values="contribution")[
        own["source"].unique()
    ]


def against_the_old_row(predict, old, new):
    def one(k):
        return shapley_values(
            lambda known: predict(old[k : k + 1].mask([known], new.to_numpy()[[k]]))[0], 4
        )

    return np.array([one(k)[:-1] for k in range(len(old))])


REGRESSORS = [
    lm.Ridge(),
    lm.Lasso(0.1, tol=1e-12),
    make_pipeline(StandardScaler(), PCA(2), lm.LinearRegression()),
    make_pipeline(StandardScaler(), KernelRidge(kernel="rbf")),
    ensemble.RandomForestRegressor(3, random_state=0),
    ensemble.GradientBoostingRegressor(n_estimators=5, random_state=0),
    ensemble.VotingRegressor(
        [("a", lm.Ridge()), ("b", ensemble.ExtraTreesRegressor(2, random_state=0))]
    ),
]


@pytest.mark.parametrize("model", REGRESSORS, ids=short)
@given(seed=st.integers(0, 10**6), weighted=st.booleans())
def test_regressors(model, seed, weighted):
    before, after, old, new = rounds(model, seed, weighted)
    table = explain_revision(before, after, old, new, groups=GROUPS)
    news, revised, rest = (cells(table, name) for name in table["component"].unique())
    np.testing.assert_allclose(news, against_the_old_row(before.predict, old, new), atol=1e-9)
    assert not news[["b", "d"]].any(axis=None)
    on_2001 = after.explain(new).to_frame().loc[:, "2001":"2001"].sum(axis=1)
    np.testing.assert_allclose(revised, np.outer(1.5 * on_2001, [1, 0, 0]), atol=1e-9)
    np.testing.assert_allclose(
        rest.sum(axis=1) + revised.sum(axis=1), after.predict(new) - before.predict(new), atol=1e-7
    )
    np.testing.assert_allclose(
        table.groupby("test_row")["revision"].first(), after.predict(new) - before.predict(old)
    )
    assert table["error"].abs().max() < 1e-7
    assert list(rest) == ["first", "newest", "other", "base"]


def test_re_estimation_is_the_refit_on_unrevised_outcomes():
    before, after, old, new = rounds(lm.Ridge())
    X, y, *_ = regression(70)
    table = explain_revision(before, after, old, new, groups=GROUPS)
    unrevised = lm.Ridge().fit(X[5:], y[5:]).predict(new.to_numpy())
    rest = cells(table, "re-estimation")
    np.testing.assert_allclose(rest.sum(axis=1), unrevised - before.predict(new))
    newest = after.explain(new).to_numpy()[:, -10:] @ (y[60:] - y[:60].mean())
    np.testing.assert_allclose(rest["newest"], newest)
    assert " ".join(table) == "test_row test_index component source contribution revision error"
    assert table["test_index"].unique().tolist() == ["x", "y"]


@pytest.mark.parametrize(
    "model", [logistic(tol=1e-10), ensemble.GradientBoostingClassifier(n_estimators=5)], ids=short
)
@given(seed=st.integers(0, 1000), weighted=st.booleans())
def test_under_a_link_news_has_the_slope_between_the_two_scores(model, seed, weighted):
    before, after, old, new = rounds(model, seed, weighted, 2)
    table = explain_revision(before, after, old, new)
    low, high = (before.predict_proba(rows)[:, 1] for rows in (old, new))
    slope = np.divide(
        high - low, logit(high) - logit(low), out=low * (1 - low), where=abs(high - low) > 1e-12
    )
    raw = against_the_old_row(before.decision_function, old, new)
    np.testing.assert_allclose(cells(table, "news"), slope[:, None] * raw, atol=1e-8)
    total = table.groupby("test_row")["contribution"].sum()
    np.testing.assert_allclose(total, after.predict_proba(new)[:, 1] - low, atol=1e-5)
    assert list(cells(table, "re-estimation")) == ["(all)", "base"]


@pytest.mark.parametrize("n_classes", [2, 3])
@pytest.mark.parametrize(
    "model",
    [
        logistic(tol=1e-10),
        CalibratedClassifierCV(TREE, cv=2),
        ensemble.StackingClassifier([("a", TREE), ("b", logistic(tol=1e-10))], passthrough=True),
    ],
    ids=short,
)
def test_news_of_other_classifiers_adds_up(model, n_classes):
    before, after, old, new = rounds(model, n_classes=n_classes, output=0)
    news = cells(explain_revision(before, after, old, new, features={"moved": ["a", "c"]}), "news")
    change = before.predict_proba(new)[:, 0] - before.predict_proba(old)[:, 0]
    np.testing.assert_allclose(news, np.c_[change, 0 * change], atol=1e-7)


@pytest.mark.parametrize("name", ["lightgbm", "xgboost", "catboost"])
def test_news_of_the_boosting_libraries(name):
    with quietly():
        before, after, old, new = rounds(pytest.importorskip("boosters").MODELS[name]())
        news = cells(explain_revision(before, after, old, new), "news")
        np.testing.assert_allclose(news, against_the_old_row(before.predict, old, new), atol=1e-5)


def test_a_family_with_no_split_has_all_its_news_in_one():
    before, _, old, new = rounds(KNeighborsRegressor())
    table = explain_revision(before, before, old, new)
    np.testing.assert_allclose(
        cells(table, "news")["(all)"], before.predict(new) - before.predict(old)
    )
    assert not table.query("component != 'news'")["contribution"].any()


def test_the_new_round_may_have_another_column(monthly):
    X, y, X_new = monthly
    before, after = (DualExplainer(lm.Ridge()).fit(rows, y) for rows in (X[["oil"]], X))
    table = explain_revision(before, after, X_new[["oil"]], X_new)
    assert not cells(table, "news").any(axis=None)
    assert table["error"].abs().max() < 1e-12


def test_refusals():
    before, after, old, new = rounds(lm.Ridge())
    with pytest.raises(ValueError, match="paired by position"):
        explain_revision(before, after, old, new[:1])
    with pytest.raises(TypeError, match="two fitted explainers"):
        explain_revision(before.estimator_, after, old, new)
    with pytest.raises(ValueError, match="different things"):
        explain_revision(before, rounds(logistic(), n_classes=2)[1], old, new)
    with pytest.raises(ValueError, match="its own transform"):
        explain_revision(
            *rounds(TransformedTargetRegressor(lm.Ridge(), transformer=PowerTransformer()))
        )
    X, y, X_new, _ = regression()
    first, longer, rolled = (
        DualExplainer(fit(lm.Ridge(), X[r], y[r])).fit(X[r], y[r])
        for r in (slice(70), slice(80), slice(1, 71))
    )
    assert not cells(explain_revision(first, longer, X_new, X_new), "revised outcomes").any(
        axis=None
    )
    with pytest.raises(ValueError, match="rolling window"):
        explain_revision(first, rolled, X_new, X_new)


def revise(X_old, y_old, X_new, y_new, outputs=(None, None)):
    before, after = (
        DualExplainer(lm.LinearRegression(), output=output).fit(X, y)
        for X, y, output in zip((X_old, X_new), (y_old, y_new), outputs, strict=True)
    )
    return explain_revision(before, after, X_old[-1:], X_new[-1:])


def test_rows_that_cannot_be_matched_are_refused():
    rng = np.random.default_rng(0)
    X, y = rng.normal(size=(60, 3)), rng.normal(size=60)
    with pytest.raises(ValueError, match="same places"):
        revise(X[:50], y[:50], np.delete(X, 40, axis=0), np.delete(y, 40))
    rebased = revise(X[:50], y[:50], X * [1.01, 1, 1], y)
    assert not rebased.query("component == 'revised outcomes'")["contribution"].any()
    panel = pd.DataFrame(X, pd.period_range("2000", periods=20, freq="Y").repeat(3), list("abc"))
    order = np.arange(60).reshape(20, 3)[:, ::-1].ravel()
    with pytest.raises(ValueError, match="by entity too"):
        revise(panel, y, panel.iloc[order], y[order])
    starts, ends = (panel.set_axis(pd.date_range("2000", periods=60, freq=f)) for f in ("QS", "QE"))
    with pytest.raises(ValueError, match="share no date"):
        revise(starts, y, ends, y)
    with pytest.raises(ValueError, match="different outputs"):
        revise(X, np.c_[y, 2 * y], X, np.c_[y, 2 * y], (0, 1))
    with pytest.raises(ValueError, match=r"X_after lacks \['c'\]"):
        revise(starts, y, starts[["a", "b"]], y)
