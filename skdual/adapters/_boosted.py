"""The description of a boosted model that each library's reader fills in."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from typing import Any, Literal, NamedTuple

import numpy as np

from skdual._typing import Array, Rows


@dataclass
class Tree:
    """One tree as its library stores it. Arrays run over its leaves, or all its nodes.

    Attributes
    ----------
    values : what each leaf adds to the score; 0 on other nodes
    totals : the rows, weight or hessian that each leaf held; 0 on other nodes, and NaN
        where none was recorded
    rate : the learning rate
    l2 : the penalty, for the tree or for each leaf
    output : which score the tree adds to
    rate_is_doubtful : whether ``rate`` is only the last of what may have been a schedule
    gain : the sum of its splits' gains, which does not depend on the rate; NaN if unknown
    """

    values: Array
    totals: Array
    rate: float
    l2: Any = 0.0
    output: int = 0
    rate_is_doubtful: bool = False
    gain: float = np.nan


class Cause(NamedTuple):
    """Why a fit cannot be followed, and what to do about it."""

    reason: str
    remedy: str


#: Given a tree's number, a test of a bag, and what each row adds to the leaf totals
#: (None for ones), returns the rows that the tree saw, or None for all.
Bags = Callable[[int, Callable[[Array], bool], Array | None], Array | None]


@dataclass(frozen=True)
class Suspects:
    """The settings that can make a replay fail on the right data. Each may be None.

    Attributes
    ----------
    evident : one that the model itself shows signs of
    scores_are_partial : whether the trees then only add to scores that are not kept
    midway : those that change how trees are grown part of the way through
    throughout : those that change every tree and leave no record
    sampler : what else may have drawn the bags
    strays : what lets a few rows train in another leaf than they are predicted in
    stray_share : the share of the rows that it can move in a tree
    subsample : the share of the rows that a bag should hold
    hint : added where the data are blamed
    """

    evident: Cause | None = None
    scores_are_partial: bool = False
    midway: str | None = None
    throughout: str | None = None
    sampler: Cause | None = None
    strays: Cause | None = None
    stray_share: float = 0.0
    subsample: float | None = None
    hint: str = ""


@dataclass
class Boosted:
    """A boosted model.

    Attributes
    ----------
    trees : in the order in which they were grown
    leaves : from rows to their leaf in each tree, as trees by rows
    outcomes : rows by outputs; class indicators under log loss
    base : the initial score of each output, or of each row and output
    base_is_mean : whether that is the weighted mean outcome, and not a constant
    weights : the row weights; None for ones
    rows : the rows it was trained on, if some were held out
    bags : starts a replay of row subsampling
    totals : what :attr:`Tree.totals` counts
    unit : the relative rounding of its gradients
    score_unit : the relative rounding of its running scores
    setting_unit : the relative rounding of its settings, if they were saved as short text
    hessian_from_gradient : whether it takes p as y less the gradient, which rounds to 0 sooner
    per_round : the number of consecutive trees that share their gradients
    hessian_factor : a constant on the log-loss hessian
    l1, max_step, min_hessian : how leaf values are shrunk, clipped and zeroed
    rates_rounded : whether the learning rates were saved as short text
    settings_known : False if the penalties were lost when the model was saved
    unreplayable : why the bags cannot be replayed, if that is known beforehand
    suspects : what else than wrong data can make the replay fail
    """

    name: str
    trees: Sequence[Tree]
    leaves: Callable[[Rows], Any]
    outcomes: Array
    base: Array
    base_is_mean: bool = True
    classes: Any = None
    weights: Array | None = None
    rows: Array | None = None
    bags: Callable[[], Bags] | None = None
    totals: Literal["rows", "weight", "hessian"] = "weight"
    unit: float = 0.0
    score_unit: float = 0.0
    setting_unit: float = 0.0
    hessian_from_gradient: bool = False
    per_round: int = 1
    hessian_factor: float = 1.0
    l1: float = 0.0
    max_step: float = 0.0
    min_hessian: float = 0.0
    rates_rounded: bool = False
    settings_known: bool = True
    unreplayable: Cause | None = None
    suspects: Suspects = field(default_factory=Suspects)
    fields: dict[str, Any] = field(default_factory=dict)


def class_indicators(codes: Array, n_classes: int) -> Array:
    """Return rows by scores: one column for two classes, else one for each."""
    return np.asarray(
        codes[:, None] == (1 if n_classes == 2 else np.arange(n_classes)), dtype=float
    )


def trees_by_rows(leaves: Array, n_rows: int, size: int) -> Array:
    """Return each row's leaves as trees by rows, in the smallest type that holds ``size``."""
    return np.ascontiguousarray(leaves.reshape(n_rows, -1).astype(np.min_scalar_type(size)).T)


def row_mask(rows: Array, n_rows: int) -> Array:
    """Return which of all rows are among ``rows``."""
    mask = np.zeros(n_rows, dtype=bool)
    mask[rows] = True
    return mask
