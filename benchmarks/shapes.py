"""Problems of awkward shape: many classes, many queries on few rows, and many columns."""

import numpy as np
import pandas as pd
from sklearn.datasets import make_classification
from sklearn.linear_model import LinearRegression, LogisticRegression, Ridge
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import FunctionTransformer, OneHotEncoder
from timing import RATIO_HEADER, Row, problem, timed

from skdual import DualExplainer, LinearShapExplainer
from skdual.diagnostics import ForecastDiagnostics, ForecastRevision, TopObservations

HEADER = RATIO_HEADER


def many_classes():
    """The model's own fit takes few iterations on independent columns, and many on others."""
    for n_features in (140, 160, 500):
        rng = np.random.default_rng(0)
        independent = rng.normal(size=(5100, n_features))
        scores = independent @ rng.normal(size=(n_features, 20)) * 2 / np.sqrt(n_features)
        for X, y in [
            make_classification(
                5100, n_features, n_informative=n_features // 3, n_classes=20, random_state=0
            ),
            (independent, (scores + rng.gumbel(size=scores.shape)).argmax(axis=1)),
        ]:
            train, queries = (X[:5000], y[:5000]), X[5000:]
            theirs, model = timed(lambda: LogisticRegression(max_iter=2000).fit(*train))
            explainer = DualExplainer(model, output=0)
            ours, entries = timed(lambda: explainer.fit(*train).explain(queries).to_numpy())
            rebuilt = entries @ (train[1] == 0)
            np.testing.assert_allclose(rebuilt, model.predict_proba(queries)[:, 0], atol=0.02)
            work = f"Logistic, 20 classes, 5,000 x {n_features}, entries of 100 queries"
            yield Row(work, f"its fit, {model.n_iter_[0]:,} iterations", ours, theirs, 10, True)


def bare_top(W):
    entries = W.to_numpy()
    order = np.argsort(-np.abs(entries), axis=1)[:, :10]
    (query, rank), rows = np.indices(order.shape).reshape(2, -1), order.ravel()
    weight, y = entries[query, rows], W.target[rows]
    labels = {"test_row": query, "test_index": query, "train_row": rows, "train_index": rows}
    values = {"rank": rank + 1, "weight": weight, "abs_weight": np.abs(weight), "train_y": y}
    products = {"contribution": weight * y, "abs_contribution": np.abs(weight * y)}
    return pd.DataFrame(labels | values | products)


def bare_revision(W):
    changes = np.column_stack([np.diff(W.to_numpy(), axis=0) * W.target, np.diff(W.offset)])
    query, rows = np.indices(changes.shape).reshape(2, -1)
    rows[rows == W.shape[1]] = -1
    labels = {
        "test_row": query + 1,
        "test_index": query + 1,
        "train_row": rows,
        "train_index": rows,
    }
    kinds = {"component": pd.Index(["shift", "offset"]).take((rows < 0) * 1)}
    moves = {"revision": np.diff(W.prediction)[query], "error": np.diff(W.error)[query]}
    return pd.DataFrame(labels | kinds | {"contribution": changes.ravel()} | moves)


def many_queries():
    X, y, X_new = problem(30, 5, 50_000)
    W = DualExplainer(Ridge()).fit(X, y).explain(X_new)
    for table, bare in ((TopObservations(), bare_top), (ForecastRevision(), bare_revision)):
        (ours, made), (theirs, expected) = timed(lambda: table.transform(W)), timed(lambda: bare(W))
        np.testing.assert_allclose(made["contribution"], expected["contribution"], atol=1e-12)
        work = f"`{type(table).__name__}`, 30 rows, 50,000 queries"
        yield Row(work, "the table in NumPy", ours, theirs, 3, within=True)


def many_columns():
    X, y, _ = problem(1000, 2000, 0, frames=True)
    theirs, model = timed(lambda: make_pipeline(FunctionTransformer(np.tanh), Ridge()).fit(X, y))
    ours = timed(lambda: LinearShapExplainer(model).fit(X))[0]
    work = "`LinearShapExplainer.fit` behind `np.tanh`, 1,000 x 2,000"
    yield Row(work, "the model's fit", ours, theirs, 5, within=True)

    rng = np.random.default_rng(0)
    rows = OneHotEncoder().fit_transform((rng.random((20_100, 3)) ** 2 * [3000, 1000, 50]) // 1)
    X, y = rows[:20_000], rng.normal(size=20_000)

    def diagnostics(model):
        W = DualExplainer(model).fit(X, y).explain(rows[20_000:])
        return ForecastDiagnostics().transform(W)

    models = LinearRegression().fit(X, y), Ridge().fit(X, y)
    ours, theirs = (timed(lambda: diagnostics(model))[0] for model in models)
    work = f"Diagnostics, least squares, 20,000 x {X.shape[1]:,} one-hot, 100 queries"
    yield Row(work, "ridge's", ours, theirs, 5, within=True)


def rows():
    for group in (many_classes, many_queries, many_columns):
        yield from (row.cells() for row in group())
