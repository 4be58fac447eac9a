"""skdual beside its peers and beside the bare arithmetic. Results are compared first."""

import lightgbm
import numpy as np
import pandas as pd
import shap
from arch.bootstrap import CircularBlockBootstrap
from forestgeom import Proximity
from macroforecast.interpretation.dual import dual_interpretation as peer_interpretation
from scipy.special import expit, logit
from sklearn.base import clone
from sklearn.ensemble import GradientBoostingRegressor, RandomForestRegressor
from sklearn.impute import SimpleImputer
from sklearn.kernel_ridge import KernelRidge
from sklearn.linear_model import Ridge
from sklearn.model_selection import TimeSeriesSplit
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from timing import RATIO_HEADER, Row, panel, problem, timed

from skdual import DualExplainer, LinearShapExplainer, dual_interpretation
from skdual._sklearn.private import boosting_bag
from skdual.attribution import BootstrapImportance
from skdual.diagnostics import ForecastDiagnostics
from skdual.model_selection import cross_explain

HEADER = RATIO_HEADER


def five_tables():
    ridge = {
        "method": "ridge",
        "lambda_": 10.0,
        "add_intercept": True,
        "ridge_penalty_scale": "none",
    }
    kernel = {"method": "krr", "lambda_": 1.0, "kernel": "gaussian", "sigma": 0.002}
    forest = RandomForestRegressor(500, max_features="sqrt", min_samples_leaf=5, random_state=0)
    for name, model, settings, size, must in [
        ("ridge", Ridge(10.0), ridge, (720, 381, 60), 10),
        ("ridge, numbered rows", Ridge(10.0), ridge, (720, 381, 60), 12),
        ("kernel ridge", KernelRidge(kernel="rbf", gamma=0.002), kernel, (720, 381, 60), 10),
        ("500-tree forest", forest, {"method": "random_forest"}, (720, 381, 60), 3),
        (
            "500-tree forest, numbered rows",
            forest,
            {"method": "random_forest"},
            (720, 381, 60),
            3.5,
        ),
        ("ridge", Ridge(10.0), ridge, (5000, 50, 200), 30),
    ]:
        X, y, X_new = problem(*size, frames=True)
        if "numbered" in name:  # the peer is quicker without dates
            X, y, X_new = (each.reset_index(drop=True) for each in (X, y, X_new))
        arguments, groups = (model.fit(X, y), X, y, X_new), {"a": list(X.index[120:240])}
        ours, tables = timed(lambda: dual_interpretation(*arguments, groups=groups).to_tables())
        theirs, peer = timed(
            lambda: peer_interpretation(*arguments, groups=groups, **settings).to_tables()
        )
        for table in list(tables)[:5]:
            column = "concentration" if "diagnostics" in table else "weight"
            np.testing.assert_allclose(tables[table][column], peer[table][column], atol=1e-9)
        work = f"Five tables, {name}, {size[0]:,} x {size[1]}, {size[2]} queries"
        yield Row(work, "macroforecast", ours, theirs, must)


def sparse_forest():
    X, y, X_new = problem(30_000, 10, 5000)
    model = RandomForestRegressor(100, max_features=0.3, min_samples_leaf=5, random_state=0).fit(
        X, y
    )
    ours, W = timed(lambda: DualExplainer(model).fit(X, y).explain(X_new).to_sparse(), 4)
    theirs, peer = timed(
        lambda: Proximity(model, weight_scheme="gap").fit(X, y).transform(X_new), 4
    )
    assert abs(W - peer).max() < 1e-6
    yield Row(
        "Sparse forest weights, 30,000 rows, 100 trees, 5,000 queries",
        "forestgeom",
        ours,
        theirs,
        2,
    )
    for name, fitted, queries, entries in [
        ("forest", model, X_new, "to_sparse"),
        (
            "boosting",
            GradientBoostingRegressor(n_estimators=200, max_features=0.3).fit(X, y),
            X_new[:1000],
            "to_numpy",
        ),
    ]:

        def weights(n_jobs):
            W = DualExplainer(fitted, n_jobs=n_jobs).fit(X, y).explain(queries)
            return getattr(W, entries)()

        (one, serial), (two, threaded) = (timed(lambda: weights(n), 4) for n in (1, 2))
        assert abs(serial - threaded).max() == 0
        yield Row(f"Two threads, {name}, 30,000 rows", "one thread", two, one, 1.5)


def per_query_recursion(train_leaves, query_leaves, bags, rate):
    """The backward recursion of Geertsema and Lu, one query at a time."""
    counts = [np.bincount(leaves, bag) for leaves, bag in zip(train_leaves, bags, strict=True)]
    steps = [rate / np.maximum(count, 1) for count in counts]
    W = np.zeros((query_leaves.shape[1], train_leaves.shape[1]))
    for g, own in zip(W, query_leaves.T, strict=True):
        for t in reversed(range(len(steps))):
            c = -np.bincount(train_leaves[t], g, len(steps[t]))
            c[own[t]] += 1
            change = (c * steps[t])[train_leaves[t]]
            g += change if bags[t] is None else change * bags[t]
        g += (1 - g.sum()) / len(g)
    return W


def boosting():
    for library, n_rows, n_queries, subsample, must in [
        ("scikit-learn", 20_000, 256, 1.0, 5),
        ("scikit-learn", 200_000, 128, 1.0, 5),
        ("scikit-learn", 20_000, 256, 0.8, 3),
        ("scikit-learn", 200_000, 128, 0.8, 3),
        ("LightGBM", 20_000, 256, 1.0, 5),
        ("LightGBM", 200_000, 128, 1.0, 5),
    ]:
        X, y, X_new = problem(n_rows, 10, n_queries)
        if library == "LightGBM":
            model = lightgbm.LGBMRegressor(n_estimators=200, n_jobs=1, verbose=-1).fit(X, y)
        else:
            model = GradientBoostingRegressor(
                n_estimators=200, subsample=subsample, max_features=0.3, random_state=0
            ).fit(X, y)

        def plain():
            leaves = (
                model.predict(rows, pred_leaf=True) if library == "LightGBM" else model.apply(rows)
                for rows in (X, X_new)
            )
            rng, bags = np.random.RandomState(0), [None] * 200
            for t in range(200 if subsample < 1 else 0):
                bags[t] = boosting_bag(n_rows, int(subsample * n_rows), rng) * 1.0
                rng.randint(2**31 - 1)
            return per_query_recursion(
                *(np.ascontiguousarray(each.T, dtype=np.intp) for each in leaves), bags, 0.1
            )

        ours, W = timed(lambda: DualExplainer(model).fit(X, y).explain(X_new).to_numpy(), 3)
        theirs, expected = timed(plain)
        np.testing.assert_allclose(W, expected, atol=1e-9)
        kind = library + ", bagged" * (subsample < 1)
        work = f"Boosting, {kind}, {n_rows:,} rows, 200 trees, {n_queries} queries"
        yield Row(work, "per-query recursion", ours, theirs, must)


def per_query_probabilities(train_leaves, query_leaves, y, rate):
    """The same under log loss, where each row's slope in each tree weighs the scores."""
    prior, stages = y.mean(), []
    scores, queries = (
        np.full(each.shape[1], logit(prior)) for each in (train_leaves, query_leaves)
    )

    def slope(f):
        return (expit(f + 1e-7) - expit(logit(prior))) / (f + 1e-7 - logit(prior))

    for leaves, own in zip(train_leaves, query_leaves, strict=True):
        p = expit(scores)
        step = rate / np.bincount(leaves, p * (1 - p))
        stages.append((leaves, step, slope(scores)))
        values = step * np.bincount(leaves, y - p)
        scores, queries = scores + values[leaves], queries + values[own]
    K = np.zeros((len(queries), len(y)))
    for k, own in zip(K, query_leaves.T, strict=True):
        pulled = np.zeros(len(y))
        for (leaves, step, slopes), leaf in zip(stages[::-1], own[::-1], strict=True):
            c = -np.bincount(leaves, pulled, len(step))
            c[leaf] += 1
            change = (c * step)[leaves]
            k += change
            change *= slopes
            pulled += change
    return 1 / len(y) + slope(queries)[:, None] * (K - K.mean(axis=1, keepdims=True))


def boosted_classifier():
    for n_rows in (20_000, 200_000):
        X, y, X_new = problem(n_rows, 10, 256)
        # Labels this noisy leave no leaf so sure that its step is cut, which the peer does not do.
        y = (y + 3 * np.random.default_rng(1).normal(size=n_rows) > 0) * 1
        model = lightgbm.LGBMClassifier(n_estimators=200, n_jobs=1, verbose=-1).fit(X, y)

        def plain():
            leaves = (model.predict(rows, pred_leaf=True).T for rows in (X, X_new))
            leaves = (np.ascontiguousarray(each, dtype=np.intp) for each in leaves)
            return per_query_probabilities(*leaves, y, 0.1)

        ours, W = timed(lambda: DualExplainer(model).fit(X, y).explain(X_new).to_numpy(), 3)
        theirs, expected = timed(plain)
        np.testing.assert_allclose(W, expected, atol=1e-7)
        work = f"Boosted classifier, LightGBM, {n_rows:,} rows, 200 trees, 256 queries"
        yield Row(work, "per-query recursion", ours, theirs, 3)


def attributions():
    X, y, X_new = panel(3000, 100, 57, 250)
    model = Ridge().fit(X, y)
    ours, a = timed(lambda: LinearShapExplainer(model).fit(X).explain(X_new))
    theirs, peer = timed(
        lambda: shap.LinearExplainer(model, shap.maskers.Independent(X, max_samples=len(X)))(X_new)
    )
    np.testing.assert_allclose(a.values, peer.values, atol=1e-10)
    yield Row("Linear SHAP, 300,000 x 57, 25,000 queries", "shap, full background", ours, theirs, 8)

    def gathering():
        rows = np.arange(len(a)).reshape(250, 100)
        sampler = CircularBlockBootstrap(21, np.arange(250), seed=np.random.default_rng(0))
        sizes = np.abs(a.values)
        draws = [sizes[rows[dates].ravel()].mean(axis=0) for (dates,), _ in sampler.bootstrap(200)]
        return pd.Series(np.quantile(draws, 0.025, axis=0), a.feature_names)

    ours, table = timed(
        lambda: BootstrapImportance(block_size=21, random_state=np.random.default_rng(0)).transform(
            a
        )
    )
    theirs, low = timed(gathering)
    np.testing.assert_allclose(table["ci_low"], low[table["feature"]])
    yield Row("Bootstrap, 25,000 x 57, 200 draws", "gathering rows per draw", ours, theirs, 10)


def limits():
    X, y, X_new = problem(300_000, 57, 25_000, frames=True)
    fitting, model = timed(lambda: Ridge().fit(X, y))
    explainer = DualExplainer(model).fit(X, y)

    def large():
        W = DualExplainer(model).fit(X, y).explain(X_new)
        return W @ y, W.attribute(pd.Grouper(freq="YS"))

    work = "`fit`, `explain`, `W @ Z`, `attribute` by year, 300,000 x 57, 25,000 queries"
    yield Row(work, "`Ridge.fit`", timed(large)[0], fitting, 3, within=True)
    W = explainer.explain(X_new[:500])
    left, right = explainer.embed(X_new[:500]).to_numpy(), explainer.embed().to_numpy().T

    def bare():
        blocks = (left[k : k + 32] @ right for k in range(0, 500, 32))
        return np.concatenate(
            [
                np.partition(np.abs(block, out=block), -15_000)[:, -15_000:].sum(axis=1)
                for block in blocks
            ]
        )

    ours, table = timed(lambda: ForecastDiagnostics().transform(W), 3)
    theirs, top = timed(bare, 3)
    np.testing.assert_allclose(table["concentration"] * table["gross_leverage"], top)
    yield Row(
        "`ForecastDiagnostics`, ridge, 300,000 x 57, 500 queries",
        "product and partition",
        ours,
        theirs,
        2,
        within=True,
    )


def small_calls():
    X, y, X_new = problem(840, 381, 1, frames=True)
    ridge = make_pipeline(SimpleImputer(), StandardScaler(), Ridge())
    for name, model in [
        ("ridge pipeline", ridge),
        ("forest", RandomForestRegressor(max_features="sqrt")),
    ]:
        explainer = DualExplainer(model.fit(X, y)).fit(X, y)
        ours, W = timed(lambda: explainer.explain(X_new))
        theirs, prediction = timed(lambda: model.predict(X_new))
        np.testing.assert_allclose(W @ y, prediction)
        yield Row(f"`explain`, one query, {name}", "`predict`", ours, theirs, 3, within=True)
    cv = TimeSeriesSplit(120, test_size=1)

    def explained():
        W = cross_explain(ridge, X, y, cv=cv)
        return W, ForecastDiagnostics().transform(W)

    def alone():
        return [
            clone(ridge).fit(X.iloc[train], y.iloc[train]).predict(X.iloc[test])[0]
            for train, test in cv.split(X)
        ]

    (ours, (W, _)), (theirs, predictions) = timed(explained, 6), timed(alone, 3)
    np.testing.assert_allclose(W @ y, predictions)
    yield Row(
        "120 refits of a ridge pipeline, with diagnostics",
        "fit and predict",
        ours,
        theirs,
        2.5,
        within=True,
    )


def rows():
    for group in (
        five_tables,
        sparse_forest,
        boosting,
        boosted_classifier,
        attributions,
        limits,
        small_calls,
    ):
        yield from (row.cells() for row in group())
