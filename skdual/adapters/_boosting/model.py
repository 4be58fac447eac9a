"""The description of a boosted model that each library's reader fills in."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from typing import Any, Literal

import numpy as np

from skdual._errors import Cause
from skdual._typing import Array, Rows
from skdual.adapters._boosting.leaf_rules import NewtonRule
from skdual.adapters._boosting.losses import Loss, SquaredError
from skdual.adapters._boosting.sampling import RowSampler
from skdual.adapters._boosting.trees import Precision, Tree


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
class Boosted:
    """A boosted model, and the outcomes that it is said to have been trained on.

    Attributes
    ----------
    trees : in the order in which they were grown
    leaves : from rows to their leaf in each tree, as trees by rows
    outcomes : rows by outputs; class indicators under log loss
    base : the initial score of each output, or of each row and output
    base_is_mean : whether that is the weighted mean outcome, and not a constant
    weights : the row weights; None for ones
    per_round : the number of consecutive trees that share their gradients
    totals : what :attr:`Tree.totals` counts
    predict : as in a route
    """

    name: str
    trees: Sequence[Tree]
    leaves: Callable[[Rows], Any]
    outcomes: Array
    base: Array
    base_is_mean: bool = True
    weights: Array | None = None
    per_round: int = 1
    totals: Literal["rows", "weight", "hessian"] = "weight"
    predict: Callable[[Rows], Array] | None = None
    loss: Loss = field(default_factory=SquaredError)
    leaf_rule: NewtonRule = field(default_factory=NewtonRule)
    sampler: RowSampler = field(default_factory=RowSampler)
    precision: Precision = field(default_factory=Precision)
    suspects: Suspects = field(default_factory=Suspects)

    @property
    def mean_weights(self) -> Array:
        """Each row's weight in the initial mean."""
        weights = np.ones(len(self.outcomes)) if self.weights is None else self.weights
        return weights if self.sampler.rows is None else np.asarray(weights * self.sampler.rows)
