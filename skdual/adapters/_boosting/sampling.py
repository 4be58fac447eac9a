"""Which rows each tree saw."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from skdual._errors import Cause
from skdual._typing import Array

#: Given a tree's number, a test of a bag, and what each row adds to the leaf totals
#: (None for ones), returns the rows that the tree saw.
Bags = Callable[[int, Callable[[Array], bool], Array | None], Array]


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
