"""How a boosted model is described to the stagewise operator."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from skdual._inputs import slices
from skdual._typing import Array, Matrix
from skdual.operators._base import indicator

_BATCH_ENTRIES = 2**21  # columns carried together should stay in the processor's cache
_MIN_BATCH = 16


@dataclass(frozen=True)
class Stage:
    """One tree: each leaf adds ``step * (weighted sum of its residuals) + shift``.

    Attributes
    ----------
    leaves : the leaf of each training row
    step : per leaf, the learning rate over the leaf's weight plus its penalty
    bag : which rows the tree saw, or a factor on each row's weight; None for all
    shift : per leaf, the part of its value that does not move with the outcomes
    basis : per row, the regressor of a linear step; None for a tree's ones
    mixing : leaves by leaves, what each also adds of the others' sums
    """

    leaves: Array
    step: Array
    bag: Array | None = None
    shift: Array | None = None
    basis: Array | None = None
    mixing: Matrix = None

    def members(self) -> Matrix:
        """Return the rows-by-leaves matrix that applies the leaf values to the rows."""
        values = 1.0 if self.basis is None else self.basis
        return indicator(self.leaves, len(self.step), values)

    def voters(self, weights: Array | None) -> Matrix:
        """Return the rows-by-leaves matrix that sums the residuals in each leaf."""
        matrix = self.members()
        for factor in (weights, self.bag):
            if factor is not None:
                matrix.data *= factor
        return matrix


@dataclass(frozen=True)
class Blend:
    """Branches that start from the same residuals, and are added at ``rate``."""

    branches: Sequence[Sequence["Stage | Blend"]]
    rate: float = 1.0


def flatten(stages: Sequence[Stage | Blend]) -> Iterator[Stage]:
    """Yield every stage, in the order in which its leaves appear as parameters."""
    for stage in stages:
        if isinstance(stage, Stage):
            yield stage
        else:
            for branch in stage.branches:
                yield from flatten(branch)


def column_batches(count: int, length: int) -> list[slice]:
    """Split ``count`` columns of this length into those to carry through the trees together."""
    return slices(count, max(_BATCH_ENTRIES // length, _MIN_BATCH))
