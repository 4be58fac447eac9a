"""LGB+ and LGBA+ (Goulet Coulombe, arXiv:2605.09740), as macroforecast fits them."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, field, replace
from functools import partial
from typing import Any

import numpy as np
import pandas as pd
from scipy import sparse
from sklearn.exceptions import NotFittedError

from skdual._errors import InputError
from skdual._inputs import as_matrix
from skdual._shapley.bases import Linear
from skdual._shapley.form import Form
from skdual._shapley.nodes import Routed
from skdual._shapley.trees import Trees
from skdual._sklearn.design import Member
from skdual._tolerances import CANCELLING_SUM_EPS, FLOAT32_EPS, FLOAT64_SUM_EPS
from skdual._typing import Array, Matrix, Rows
from skdual.adapters import Route, TrainingData, register_adapter
from skdual.adapters._boosting.losses import SquaredError
from skdual.adapters._boosting.readers.lightgbm_splits import tree_nodes
from skdual.adapters._boosting.readers.lightgbm_text import ModelText
from skdual.adapters._boosting.replay import follow
from skdual.adapters._boosting.sampling import row_mask
from skdual.adapters._boosting.stages import stages_of
from skdual.adapters._checks import require_close, require_related
from skdual.adapters._route import Inexact
from skdual.operators import Factored, Terms
from skdual.operators._base import indicator
from skdual.operators._combine import Sum
from skdual.operators._stages import Blend, Stage, flatten
from skdual.operators._stagewise import StagewiseMap

_CHANNELS = ("base", "tree", "linear")


@register_adapter("macroforecast.LGBPlusRegressor")
def lgb_plus(model: Any, data: TrainingData) -> Route:
    """The boosting recursion, each step being a tree or a line through the origin."""
    _require_fitted(model, "ensemble_")
    X, n_rows = _matrix(model, data.X), len(data.y)
    seeded = model.random_state is not None
    if not seeded:
        data.require_approximate(
            "The rows that each step drew cannot be replayed without a seed",
            "Refit with an integer random_state.",
        )
    members = []
    for number, stored in enumerate(model.ensemble_):
        member = _Member(model, X, data.outcomes, stored["init"], verified=seeded)
        draws = _draws(model, number, n_rows) if seeded else None
        for step in stored["steps"]:
            rows = np.arange(n_rows) if draws is None else next(draws)
            if step["type"] == "tree":
                member.add_trees(step["booster"], rows, model.learning_rate)
            else:
                column = step["feature_idx"]
                member.add_line(column, 0.0, step["coef"], rows, model.learning_rate, 1e-10)
        members.append(member)
    route = _route("lgb_plus", model, data, members, median=model.aggregation == "median")
    if seeded:
        return route
    require_related(route.predict(data.X), data.outcomes)
    return route.inexact(Inexact("Refit with an integer random_state."))


@register_adapter("macroforecast.LGBAPlusRegressor")
def lgba_plus(model: Any, data: TrainingData) -> Route:
    """The boosting recursion, alternating a block of trees with a one-variable regression."""
    _require_fitted(model, "runs_")
    X, rows = _matrix(model, data.X), np.arange(len(data.y))
    members = []
    for run in model.runs_:
        member = _Member(model, X, data.outcomes, run["init"], verified=True)
        for booster, step in zip(run["trees"], run["linear_steps"], strict=True):
            member.add_trees(booster, rows, model.lr_tree)
            # A centred column and a constant are orthogonal, so they can go in turn.
            column, slope = step["feature_idx"], step["coef"]
            mean = X[:, column].mean()
            if slope:
                member.add_line(column, mean, slope, rows, model.lr_linear)
            member.add_line(None, 0.0, step["intercept"] + slope * mean, rows, model.lr_linear)
        members.append(member)
    return _route("lgba_plus", model, data, members, median=False)


def _require_fitted(model: Any, attribute: str) -> None:
    if not hasattr(model, attribute):
        raise NotFittedError(f"Fit this {type(model).__name__} first: it cannot be cloned.")


def _matrix(model: Any, X: Rows) -> Array:
    """Return the model's columns. Its own predict would fill absent ones with zeros."""
    if isinstance(X, pd.DataFrame):
        if missing := [name for name in model.feature_names_ if name not in X.columns]:
            raise InputError(
                f"X lacks the model's feature names {missing[:5]}. Names must be text."
            )
        X = X[list(model.feature_names_)]
    return np.asarray(as_matrix(X))


def _draws(model: Any, member: int, n_rows: int) -> Iterator[Array]:
    """Yield the rows of each step, drawing what the model drew in the same order."""
    pool = np.arange(n_rows)
    if model.selection_method == "validation" and model.val_fraction > 0:
        n_held_out = int(n_rows * model.val_fraction)
        held_out = np.random.default_rng(model.random_state).choice(
            n_rows, n_held_out, replace=False
        )
        pool = np.setdiff1d(pool, held_out)
    generator = np.random.default_rng(model.random_state + member)
    n_candidates = max(1, int(model.n_features_ * model.linear_candidate_fraction))
    while True:
        yield generator.choice(pool, max(1, int(len(pool) * model.subsample)), replace=False)
        generator.choice(model.n_features_, n_candidates, replace=False)


@dataclass
class _Member:
    """One boosted sequence, rebuilt step by step on its own residuals."""

    model: Any
    X: Array
    y: Array
    init: float
    verified: bool
    stages: list[Stage | Blend] = field(default_factory=list)
    #: Per step: its channel, and a function from rows to (leaves, factors) per stage.
    readers: list[tuple[str, Callable[[Array], tuple[Array, Any]]]] = field(default_factory=list)
    #: By the position of their stage: each tree's record, and each line's column and origin.
    records: dict[int, dict[str, str]] = field(default_factory=dict)
    lines: list[tuple[int, int | None, float]] = field(default_factory=list)

    def __post_init__(self) -> None:
        slack = 16 * FLOAT64_SUM_EPS * np.abs(self.y).max()
        require_close(np.array(self.init), self.y.mean(), slack, "mean outcomes")
        self.residual = self.y - self.init
        self.root = np.zeros(len(self.y), dtype=np.uint8)
        self.stages.append(Stage(self.root, np.array([1 / len(self.y)])))
        self.lines.append((0, None, 0.0))
        self.readers.append(("base", lambda X: (np.zeros((1, len(X)), dtype=int), 1.0)))

    def add_trees(self, booster: Any, rows: Array, rate: float) -> None:
        text = ModelText(self.model, booster)

        def leaves(X: Array) -> Array:
            found = text.compact(booster.predict(X, pred_leaf=True), len(X))
            return np.vstack([np.zeros_like(found[:1]), found])  # first, its own mean

        everywhere = leaves(self.X)
        boosted = text.describe(leaves, self.residual[rows, None], None, SquaredError())
        trees, steps = follow(boosted, everywhere[1:, rows], check=self.verified)
        inner = list(flatten(stages_of(boosted, trees, steps)))
        bags = [row_mask(rows if s.bag is None else rows[s.bag], len(self.y)) for s in inner]
        widened = [replace(s, leaves=everywhere[k], bag=bags[k]) for k, s in enumerate(inner)]
        self.lines.append((self._n_stages(), None, 0.0))
        self.records |= dict(enumerate(text.records, self._n_stages()))
        self.stages.append(Blend([widened], rate))
        self.readers.append(("tree", lambda X: (leaves(X), 1.0)))
        update = sum(tree.values[everywhere[k]] for k, tree in enumerate(boosted.trees, 1))
        self.residual = self.residual - rate * (boosted.base[0] + update)

    def add_line(
        self,
        column: int | None,
        origin: float,
        slope: float,
        rows: Array,
        rate: float,
        l2: float = 0.0,
    ) -> None:
        def regressor(X: Array) -> Array:
            return np.ones(len(X)) if column is None else X[:, column] - origin

        x = regressor(self.X)
        squares = x[rows] @ x[rows] + l2
        if self.verified:
            tolerance = 1e-7 * np.abs(x[rows]).sum() * np.abs(self.y).max() / squares
            rebuilt = x[rows] @ self.residual[rows] / squares
            require_close(np.array(slope), rebuilt, tolerance, "linear steps")
        step = np.array([rate / squares])
        self.lines.append((self._n_stages(), column, origin))
        self.stages.append(Stage(self.root, step, row_mask(rows, len(x)), basis=x))
        self.readers.append(("linear", lambda X: (np.zeros((1, len(X)), dtype=int), regressor(X))))
        self.residual = self.residual - rate * slope * x

    def _n_stages(self) -> int:
        return len(self.lines) + len(self.records)

    def form(self, leaf_map: StagewiseMap, constant: Array) -> Form:
        """Return the lines as one linear model, plus the trees."""
        lines, starts = sparse.lil_array((self.X.shape[1] + 1, leaf_map.shape[0])), leaf_map.starts
        for stage, column, origin in self.lines:
            lines[0, starts[stage]] = 1 if column is None else -origin
            if column is not None:
                lines[column + 1, starts[stage]] = 1

        def read(X: Array) -> Routed:
            return Routed(X, np.vstack([reader(X)[0] for _, reader in self.readers]))

        parts: list[Form | Linear] = [Linear(lines.tocsr())]
        if stages := list(self.records):
            trees = Trees(list(map(tree_nodes, self.records.values())), starts[stages], stages)
            parts.append(Form.sum([trees], read=read))
        return Form.sum(parts, map=leaf_map, constant=constant)

    def features(self, X: Array, starts: Array) -> dict[str, Matrix]:
        """Return, for each channel, the queries' factor on each leaf."""
        leaves, factors, channels = [], [], []
        for channel, read in self.readers:
            found, factor = read(X)
            leaves.append(found)
            factors.append(np.broadcast_to(factor, found.shape))
            channels += [channel] * len(found)
        columns, values = np.vstack(leaves).T + starts[:-1], np.vstack(factors).T
        masks = {name: np.array(channels) == name for name in _CHANNELS}
        return {n: indicator(columns[:, m], starts[-1], values[:, m]) for n, m in masks.items()}


def _route(
    name: str, model: Any, data: TrainingData, members: list[_Member], median: bool
) -> Route:
    y = data.outcomes
    maps = [StagewiseMap(member.stages, len(y)) for member in members]
    constants = [leaf_map.constant() for leaf_map in maps]

    def shares_of(X: Array) -> Array:
        if not median:
            return np.full((len(members), len(X)), 1 / len(members))
        # Each query takes its middle member, or the mean of two.
        ranks = model.predict_individual(X).argsort(axis=0).argsort(axis=0)
        middle = np.abs(ranks - (len(members) - 1) / 2) < 1
        return np.asarray(middle / middle.sum(axis=0))

    def form() -> Form:
        is_frame = isinstance(data.X, pd.DataFrame)
        columns = data.X.columns.get_indexer(model.feature_names_) if is_frame else None
        each = list(map(_Member.form, members, maps, constants))
        return Form.sum(each, factors=shares_of).after(
            Member(name, partial(_matrix, model), columns)
        )

    def weights(queries: Rows) -> Terms:
        X = _matrix(model, queries)
        split = [member.features(X, m.starts) for member, m in zip(members, maps, strict=True)]
        whole = [sum(parts.values()) for parts in split]
        shares = shares_of(X)

        def combined(features: list[Matrix]) -> Terms:
            operator = Sum(list(map(Factored, features, maps)), list(shares))
            offsets = [own @ constant for own, constant in zip(features, constants, strict=True)]
            return Terms.of(operator, (shares * offsets).sum(axis=0))

        terms = combined(whole)
        channels = {channel: combined([parts[channel] for parts in split]) for channel in _CHANNELS}
        reach = max(abs(whole[k] @ np.abs(m.parameters(y))).max() for k, m in enumerate(maps))
        rounding = 16 * FLOAT32_EPS * (np.ptp(y) + reach - abs(y.mean()))
        rounding += CANCELLING_SUM_EPS * np.abs(y).max()
        each = {
            f"member_{k}": Terms.of(Factored(own, leaf_map)).scaled(1 / len(maps))
            for k, (own, leaf_map) in enumerate(zip(whole, maps, strict=True))
        }
        return replace(
            terms,
            rounding=terms.rounding + rounding,
            channels=partial(dict, channels),
            members=partial(dict, each) if len(maps) > 1 and not median else None,
        )

    return Route(name, weights, predict=lambda X: model.predict(_matrix(model, X)), build_form=form)
