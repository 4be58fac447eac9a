"""One tree: as its library stores it, and beside its training rows."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from skdual._typing import Array
from skdual.adapters._monotone import Splits


@dataclass(frozen=True)
class Tree:
    """Arrays run over a tree's leaves, or over all its nodes.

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
    splits : its shape, if it has a monotone constraint. The penalty is then for each node.
    """

    values: Array
    totals: Array
    rate: float
    l2: Any = 0.0
    output: int = 0
    rate_is_doubtful: bool = False
    gain: float = np.nan
    splits: Splits | None = None

    def as_renewed(self) -> "Tree":
        """Return it with quantiles as leaves. Penalties and constraints then shape only splits."""
        return replace(self, l2=0.0, gain=np.nan, splits=None)

    @property
    def is_leaf(self) -> Array:
        """Which entries are leaves that may have held rows."""
        return np.asarray(~(self.totals <= 0))


@dataclass(frozen=True)
class Precision:
    """The relative rounding in a library's numbers. Zero stands for double precision.

    Attributes
    ----------
    gradients, scores : of its gradients, and of its running scores
    settings, rates : of its penalties and its learning rates, if saved as short text
    nudge : how far it moves each quantile on purpose, in the units of y
    """

    gradients: float = 0.0
    scores: float = 0.0
    settings: float = 0.0
    rates: float = 0.0
    nudge: float = 0.0


@dataclass(frozen=True)
class ReplayedTree:
    """A tree beside its training rows.

    Attributes
    ----------
    leaves, bag : each row's leaf, and whether the tree saw it (None for all)
    gains : where leaves are renewed, the rows that have a part in them, and their parts
    sums, hessians : each leaf's totals of the weighted negative gradients and of their hessians
    sum_slack, hessian_slack : how far rounding may move these
    value_slack : how far it may move each stored value
    surplus : what the leaves hold less what the tree stores; 0 where that is only rounding
    across : where a leaf is solved for all classes at once, its step on each other class's sum
        at a rate of 1, and those sums, both as classes by leaves
    """

    stored: Tree
    precision: Precision
    leaves: Array
    bag: Array | None
    gains: tuple[Array, Array] | None
    sums: Array
    hessians: Array
    sum_slack: Array
    hessian_slack: Array
    value_slack: Array
    surplus: Array
    across: tuple[Array, Array] | None = None


def trees_by_rows(leaves: Array, n_rows: int, size: int) -> Array:
    """Return each row's leaves as trees by rows, in the smallest type that holds ``size``."""
    return np.ascontiguousarray(leaves.reshape(n_rows, -1).astype(np.min_scalar_type(size)).T)
