"""The description of a boosted model that each library's reader fills in."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any, Literal

import numpy as np

from skdual._errors import Cause
from skdual._shapley.bases import Products
from skdual._shapley.trees import Trees
from skdual._tolerances import FLOAT64_SUM_EPS
from skdual._typing import Array, Matrix, Rows
from skdual.adapters._boosting.leaf_rules import NewtonRule
from skdual.adapters._boosting.losses import Loss, SquaredError
from skdual.adapters._boosting.sampling import RowSampler
from skdual.adapters._boosting.trees import Precision, Tree
from skdual.adapters._links import IDENTITY, SOFTMAX


@dataclass(frozen=True)
class Suspects:
    """The settings that can make a replay fail on the right data. Each may be None.

    Attributes
    ----------
    evident : one that the model itself shows signs of
    scores_are_partial : whether the trees then only add to scores that are not kept
    midway : those that change how trees are grown part of the way through
    throughout : those that change every tree and leave no record
    strays : what lets a few rows train in another leaf than they are predicted in
    stray_share : the share of the rows that it can move in a tree
    hint : added where the data are blamed
    """

    evident: Cause | None = None
    scores_are_partial: bool = False
    midway: str | None = None
    throughout: str | None = None
    strays: Cause | None = None
    stray_share: float = 0.0
    hint: str = ""


@dataclass(frozen=True)
class Branching:
    """The splits of a boosted model's trees, in their order.

    Attributes
    ----------
    trees : as ``basis`` takes them
    values : from rows to the columns that the splits read
    basis : from some trees, where their leaves begin, and their positions
    absent : what the gaps of a sparse matrix stand for
    """

    trees: Sequence[Any]
    values: Callable[[Rows], Matrix]
    basis: Callable[[Sequence[Any], Array, Sequence[int]], Products] = Trees
    absent: float = 0.0


@dataclass(frozen=True)
class Boosted:
    """A boosted model, and the outcomes that it is said to have been trained on.

    Attributes
    ----------
    trees : in the order in which they were grown
    leaves : from rows to their leaf in each tree, as trees by rows
    branching : reads the splits, which only a split by feature needs
    outcomes : rows by outputs; class indicators under log loss
    base : the initial score of each output
    base_is_estimated : whether that is the mean outcome's score, or the loss's quantile, and
        not a constant
    init_score : what the user added to it, as outputs by rows
    output : the one to explain; under a softmax all count, and this is the class
    classes : their labels; None in regression
    weights : the row weights; None for ones
    per_round : the number of consecutive trees that share their gradients
    totals : what :attr:`Tree.totals` counts
    unbalanced_weights : the row weights in the initial score, where those leave out class weights
    ask : from rows, whether raw scores are wanted, and any initial scores, to the library's own
        output, as rows by outputs; None if its usual methods give all
    has_usual_methods : whether ``predict`` or ``predict_proba`` gives the mean to explain
    """

    name: str
    trees: Sequence[Tree]
    leaves: Callable[[Rows], Any]
    branching: Callable[[], Branching]
    outcomes: Array
    base: Array
    base_is_estimated: bool = True
    init_score: Array | None = None
    output: int = 0
    classes: Any = None
    weights: Array | None = None
    per_round: int = 1
    totals: Literal["rows", "weight", "hessian"] = "weight"
    unbalanced_weights: Array | None = None
    ask: Callable[[Rows, bool, Array | None], Any] | None = None
    has_usual_methods: bool = True
    loss: Loss = field(default_factory=SquaredError)
    leaf_rule: NewtonRule = field(default_factory=NewtonRule)
    sampler: RowSampler = field(default_factory=RowSampler)
    precision: Precision = field(default_factory=Precision)
    suspects: Suspects = field(default_factory=Suspects)

    @property
    def outputs(self) -> list[int]:
        """The outputs whose trees make up the one to explain."""
        return list(range(len(self.base))) if self.loss.link is SOFTMAX else [self.output]

    @property
    def init_score_of_outputs(self) -> Array | None:
        """Their part of ``init_score``, if there is one."""
        return None if self.init_score is None else self.init_score[self.outputs]

    @cached_property
    def row_weights(self) -> Array:
        """The row weights, or ones."""
        return np.ones(len(self.outcomes)) if self.weights is None else self.weights

    @cached_property
    def base_weights(self) -> Array:
        """Each row's weight in the initial score; its weight in the mean, if that is a constant."""
        rows = self.sampler.rows
        gains = self.loss.initial_gains(
            self.outcomes[:, self.output], self.weights, rows, self.output
        )
        if gains is not None and self.base_is_estimated:
            return gains
        weights = self.row_weights if self.unbalanced_weights is None else self.unbalanced_weights
        return weights if rows is None else np.asarray(weights * rows)

    @cached_property
    def lacks_a_class(self) -> bool:
        """Whether a class has no weight. Each library then starts it from some small share."""
        if self.classes is None:
            return False
        shares = np.average(self.outcomes, 0, self.base_weights)
        return bool(shares.min() == 0 or shares.max() == 1)

    @cached_property
    def starts_at_reference(self) -> bool:
        """Whether the initial score should stand for the outcomes under those weights, and does."""
        if not self.base_is_estimated or self.lacks_a_class:
            return False
        outcomes, link = self.outcomes[:, self.outputs], self.loss.link
        base, mean = self.base[self.outputs], np.average(outcomes, 0, self.base_weights)
        rel_eps = 4 * (self.precision.gradients + FLOAT64_SUM_EPS * np.sqrt(len(outcomes)))
        size = np.abs(outcomes).max() if link is IDENTITY else mean.max() * (2 + np.abs(base).max())
        return bool((np.abs(link.mean(base) - mean) <= rel_eps * size + self.precision.nudge).all())

    def initial_scores(self) -> Array:
        """Return a new array of the scores that training started from, as outputs by rows."""
        added = np.zeros(self.outcomes.T.shape) if self.init_score is None else self.init_score
        return np.ascontiguousarray(self.base[:, None] + added)
