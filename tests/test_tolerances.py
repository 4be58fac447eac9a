"""Each tolerance refuses a fault that is small, yet well past the rounding that it stands for."""

import numpy as np
import pytest
from sklearn.gaussian_process import GaussianProcessRegressor
from sklearn.kernel_ridge import KernelRidge
from sklearn.linear_model import Lasso, Ridge
from sklearn.neighbors import KNeighborsRegressor
from sklearn.neural_network import MLPRegressor
from sklearn.tree import DecisionTreeRegressor
from support import explain, fit, quietly, regression

from skdual import DualExplainer, LinearShapExplainer, register_adapter
from skdual.adapters import EmbeddingModel, Route, _registry
from skdual.exceptions import ApproximationWarning, ReconstructionError, UnsupportedEstimatorError

X, y, X_new, weights = regression()
NOISE = np.random.default_rng(1).normal(size=len(y))


def off_by(cls, amount):
    """Return a subclass whose predictions are not quite those of its fit."""

    def predict(self, rows):
        return cls.predict(self, rows) + amount

    return type(f"Off{cls.__name__}", (cls,), {"predict": predict})


@pytest.mark.parametrize(
    ("cls", "params", "amount"),
    [
        (Ridge, {}, 1e-10),
        (DecisionTreeRegressor, {"max_depth": 3}, 1e-10),
        (KernelRidge, {"kernel": "rbf"}, 1e-9),
        (GaussianProcessRegressor, {"alpha": 1.0}, 1e-9),
    ],
    ids=["ridge", "tree", "kernel", "process"],
)
def test_exact_means_to_rounding(cls, params, amount):
    assert explain(off_by(cls, 0)(**params), X, y, X_new).exact
    with pytest.raises(UnsupportedEstimatorError, match="the weights miss its fitted values"):
        explain(off_by(cls, amount)(**params), X, y, X_new)


def test_shap_values_add_up_to_rounding():
    with pytest.raises(ReconstructionError, match="SHAP values miss"):
        LinearShapExplainer(off_by(Ridge, 1e-9)()).fit(X, y)


def test_kept_rows_are_compared_closely():
    with pytest.raises(ReconstructionError, match="rows that it keeps"):
        explain(KNeighborsRegressor().fit(X, y), X * 1.0001, y)


def test_leaf_totals_are_compared_closely():
    tree = DecisionTreeRegressor(max_depth=3).fit(X, y, weights)
    with pytest.raises(ReconstructionError, match="other counts of rows"):
        explain(tree, X, y, sample_weight=weights * 1.0001)


def test_a_networks_loss_is_compared_closely():
    network = fit(MLPRegressor(hidden_layer_sizes=3, solver="lbfgs", random_state=0), X, y)
    fitted = network.predict(X)
    with pytest.raises(ReconstructionError, match="its loss on these data"):
        explain(network, X, fitted + 1.01 * (y - fitted), approximate=True)


def test_a_solver_is_held_to_its_own_stopping_rule_and_to_its_twin():
    centred = X - X.mean(axis=0)  # so that the intercept gives nothing away
    with pytest.raises(ReconstructionError, match="do not solve its problem"):
        explain(Ridge(solver="sparse_cg", tol=1e-6).fit(X, y), X * (1 + 1e-4), y)
    with pytest.raises(ReconstructionError, match="do not solve its problem"):
        explain(Lasso(0.1, tol=1e-6).fit(centred, y), centred * 1.001, y)


def test_a_model_that_stores_nothing_must_follow_y():
    network = EmbeddingModel(lambda rows: rows[:, 0], lambda rows: rows)
    unrelated = NOISE - X[:, 0] * np.polyfit(X[:, 0], NOISE, 1)[0]
    with pytest.raises(ReconstructionError, match=r"unrelated to y \(correlation 0.2"):
        explain(network, X, unrelated + 0.22 * X[:, 0], approximate=True)


class Stretched:
    """Weights of the identity miss it by this share of its spread."""

    def __init__(self, share):
        self.share = share

    def predict(self, rows):
        return y.mean() + (y[rows[:, 0]] - y.mean()) / (1 - self.share)


@pytest.fixture
def positions(monkeypatch):
    monkeypatch.setattr(_registry, "_entries", dict(_registry._entries))

    @register_adapter(Stretched)
    def identity(model, data):
        data.require_approximate("It is stretched", "")
        return Route("identity", lambda rows: np.eye(len(y))[rows[:, 0]], exact=False)

    return np.arange(len(y))[:, None]


def test_a_gap_warns_from_one_percent(positions):
    DualExplainer(Stretched(0.008), approximate=True).fit(positions, y)
    with pytest.warns(ApproximationWarning, match="1.2% of the spread"):
        DualExplainer(Stretched(0.012), approximate=True).fit(positions, y)


@pytest.mark.parametrize(
    ("share", "verdict"), [(0.45, "Pass approximate=True.* 45%"), (0.55, "little use.* 55%")]
)
def test_approximate_weights_are_offered_up_to_half_the_spread(positions, share, verdict):
    with quietly(), pytest.raises(UnsupportedEstimatorError, match=verdict):
        DualExplainer(Stretched(share)).fit(positions, y)
