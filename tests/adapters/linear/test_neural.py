"""Neural networks."""

import numpy as np
import pytest
from oracles import by_refitting
from scipy.special import expit, softmax
from sklearn import linear_model as lm
from sklearn.metrics import r2_score
from sklearn.neural_network import MLPClassifier, MLPRegressor
from support import classification, explain, fit, logistic, quietly, regression

from skdual import DualExplainer
from skdual.adapters import EmbeddingModel
from skdual.exceptions import ApproximationWarning, ReconstructionError, UnsupportedEstimatorError


def test_a_converged_network_is_ridge_on_its_last_layer():
    X, y, X_new, _ = regression(150)
    model = MLPRegressor(
        hidden_layer_sizes=8,
        activation="tanh",
        solver="lbfgs",
        alpha=1.0,
        tol=1e-9,
        max_iter=5000,
        random_state=0,
    )
    fit(model, X, y)
    with pytest.raises(UnsupportedEstimatorError, match="approximate=True"):
        DualExplainer(model).fit(X, y)
    explainer = DualExplainer(model, approximate=True).fit(X, y)
    hidden, hidden_new = (
        np.tanh(rows @ model.coefs_[0] + model.intercepts_[0]) for rows in (X, X_new)
    )
    W = explainer.explain(X_new)
    np.testing.assert_allclose(
        W.to_numpy(), by_refitting(lm.Ridge(1.0), hidden, hidden_new), atol=2e-3
    )
    assert not W.exact
    assert explainer.fidelity_ > 0.9999


@pytest.mark.parametrize("n_classes", [2, 3])
@pytest.mark.parametrize("scale", ["response", "link"])
def test_a_classifying_network_reports_its_gap(n_classes, scale):
    X, y, *_ = classification(n_classes, 300)
    model = fit(MLPClassifier(hidden_layer_sizes=12, max_iter=400, random_state=0), X, y)
    with pytest.warns(ApproximationWarning):
        explainers = [
            DualExplainer(model, approximate=True, output=c, scale=scale).fit(X, y)
            for c in model.classes_
        ]
        matrices = [explainer.explain() for explainer in explainers]
    found = np.column_stack([W.prediction for W in matrices])
    if scale == "link":
        found = expit(found) if n_classes == 2 else softmax(found, axis=1)
    np.testing.assert_allclose(found, model.predict_proba(X), atol=1e-12)
    W = matrices[0]
    assert explainers[0].fidelity_ == pytest.approx(r2_score(W.prediction, W @ W.target + W.offset))
    assert explainers[0].fidelity_ > 0.8


@pytest.mark.parametrize("n_classes", [2, 3])
def test_a_logistic_head_gets_its_own_weights(n_classes):
    X, y, X_new, _ = classification(n_classes)
    head = logistic(C=0.3, solver="newton-cg", tol=1e-10).fit(np.tanh(X), y)
    network = EmbeddingModel(lambda X: head.decision_function(np.tanh(X)), np.tanh, head.classes_)
    W = explain(network, X, y, X_new, approximate=True, output="bust")
    np.testing.assert_allclose(
        W, explain(head, np.tanh(X), y, np.tanh(X_new), output="bust"), atol=1e-3
    )


def test_a_network_written_in_numpy():
    X, y, X_new, _ = regression(150)
    layer = np.random.default_rng(0).normal(size=(4, 30))

    def embed(rows):
        return np.maximum(rows @ layer, 0)

    head = lm.Ridge(7.0).fit(embed(X), y)
    network = EmbeddingModel(lambda rows: head.predict(embed(rows))[:, None], embed)
    W = explain(network, X, y, X_new, approximate=True)
    np.testing.assert_allclose(W.to_numpy(), by_refitting(head, embed(X), embed(X_new)), atol=2e-3)
    with quietly(), pytest.raises(ReconstructionError, match="unrelated"):
        DualExplainer(network, approximate=True).fit(X, y[::-1])
