"""Which rows each tree saw."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from skdual._errors import Cause
from skdual._typing import Array


class Clues(NamedTuple):
    """What a replay knows when it needs a tree's bag.

    Attributes
    ----------
    holds : tests a bag against the tree
    mass : what each row adds to the leaf totals; None for ones
    derivatives : returns the weighted gradients and hessians of all outputs
    """

    holds: Callable[[Array], bool]
    mass: Array | None
    derivatives: Callable[[], tuple[Array, Array]]


#: From a tree's number to the rows that it saw: a mask, or a factor on each row's weight.
Bags = Callable[[int, Clues], Array]


@dataclass(frozen=True)
class RowSampler:
    """By default, every tree saw all rows.

    Attributes
    ----------
    rows : the rows that were not held out for early stopping
    start_bags : starts a replay of subsampling
    unreplayable : why the rows cannot be replayed, if that is known beforehand
    other_sampler : what else may have drawn the bags, should the replay fail
    share : the share of the rows that a bag should then hold, if that is known
    """

    rows: Array | None = None
    start_bags: Callable[[], Bags] | None = None
    unreplayable: Cause | None = None
    other_sampler: Cause | None = None
    share: float | None = None


def row_mask(rows: Array, n_rows: int) -> Array:
    """Return which of all rows are among ``rows``."""
    mask = np.zeros(n_rows, dtype=bool)
    mask[rows] = True
    return mask
