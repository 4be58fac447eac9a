"""LightGBM's bagging and its gradient-based sampling, goss.

Each block of 1,024 rows has a congruential generator of its own.
"""

import copy
from collections.abc import Callable, Iterator, Mapping, Sequence
from functools import partial
from typing import Any

import numpy as np

from skdual._typing import Array
from skdual.adapters._boosting.sampling import Bags, Clues

_BLOCK = 1024
_MAX_THREADS = 256
_MULTIPLIERS = np.cumprod(np.full(_BLOCK, 214013), dtype=np.uint32)
_INCREMENTS = np.cumsum(
    np.r_[np.uint32(1), _MULTIPLIERS[:-1]] * np.uint32(2531011), dtype=np.uint32
)


def bag_replay(
    settings: Mapping[str, str],
    labels: Array,
    is_split: Sequence[bool],
    n_scores: int,
    *,
    is_rounded: bool,
) -> Callable[[], Bags] | None:
    """Return what starts a replay of the rows that each tree saw; None if all saw all."""
    # A round that finds no split uses up a bag, and leaves no tree.
    n_spare = min(int(settings["num_iterations"]) - len(is_split) // n_scores, 1000)
    if settings.get("data_sample_strategy") == "goss":
        first = int(1 / float(settings["learning_rate"])) * n_scores
        options = partial(_goss, settings, [])
        return partial(
            _bags, settings, len(labels), is_split, n_scores, n_spare, first, n_scores, options
        )
    shares: Any = float(settings["bagging_fraction"])
    by_class = [float(settings[f"{side}_bagging_fraction"]) for side in ("neg", "pos")]
    if settings["objective"] == "binary" and min(by_class) < 1:
        shares = np.take(by_class, labels.astype(int))
    period = int(settings["bagging_freq"]) * n_scores
    if period <= 0 or np.min(shares) >= 1:
        return None
    # A rounded fraction may lie on either side of one of the generator's 32,768 values.
    options = partial(
        _uniform, [shares + shift for shift in ((0, -5e-7, 5e-7) if is_rounded else (0,))]
    )
    return partial(_bags, settings, len(labels), is_split, n_scores, n_spare, 0, period, options)


class _Generators:
    def __init__(self, seed: int, n_rows: int) -> None:
        self.n_rows = n_rows
        self.states = (seed + np.arange(-(-n_rows // _BLOCK))).astype(np.uint32)

    def draw(self, rows: Array | None = None) -> Array:
        """Return a uniform number for each of these ascending rows; by default for all."""
        words = self.states[:, None] * _MULTIPLIERS + _INCREMENTS
        counts = np.minimum(self.n_rows - _BLOCK * np.arange(len(words)), _BLOCK)
        if rows is not None:
            counts = np.bincount(rows // _BLOCK, minlength=len(words))
        self.states = np.where(counts, words[np.arange(len(words)), counts - 1], self.states)
        used = (
            words.ravel()[: self.n_rows]
            if rows is None
            else words[np.arange(_BLOCK) < counts[:, None]]
        )
        return np.asarray((used >> 16 & 0x7FFF) / 32768)


#: From the generators to each bag that they may give next, with the generators after it.
_Options = Callable[[_Generators, Clues], Iterator[tuple[Array, _Generators]]]


def _bags(
    settings: Mapping[str, str],
    n_rows: int,
    is_split: Sequence[bool],
    n_scores: int,
    n_spare: int,
    first: int,
    period: int,
    options: _Options,
) -> Bags:
    """Draw anew every ``period`` trees from tree ``first``, and confirm at a tree that splits."""
    before = after = _Generators(int(settings["bagging_seed"]), n_rows)
    spare = iter(range(n_spare))
    # A first round without splits is kept, for its initial score, but is not counted.
    uncounted = 0 if any(is_split[:n_scores]) else n_scores
    bag, confirmed = np.ones(n_rows, dtype=bool), True

    def bags(number: int, clues: Clues) -> Array:
        nonlocal bag, before, after, confirmed
        counted = number - uncounted
        if number == first == 0 or (counted >= first and counted % period == 0):
            before, confirmed = after, False
            bag, after = next(options(before, clues))
        while is_split[number] and not confirmed:
            found = (
                (bag, after)
                if clues.holds(bag)
                else next((pair for pair in options(before, clues) if clues.holds(pair[0])), None)
            )
            if found is None and next(spare, None) is not None:
                before = after
                bag, after = next(options(before, clues))
            else:
                (bag, after), confirmed = found or (bag, after), True
        return bag

    return bags


def _uniform(
    shares: Sequence[Any], generators: _Generators, clues: Clues
) -> Iterator[tuple[Array, _Generators]]:
    generators = copy.copy(generators)
    draws = generators.draw()
    return ((draws < share, generators) for share in shares)


def _goss(
    settings: Mapping[str, str], sizes: list[int], generators: _Generators, clues: Clues
) -> Iterator[tuple[Array, _Generators]]:
    """Each thread keeps its rows of largest gradient, and weighs up a sample of the others.

    The number of threads is not recorded. ``sizes`` has the rows that each may have had, with the
    latest to have been tried first.
    """
    n_rows = generators.n_rows
    if not sizes:
        threads = [int(settings["num_threads"]) or 1, *range(1, _MAX_THREADS + 1)]
        sizes += dict.fromkeys(-(-n_rows // (max(count, 1) * _BLOCK)) * _BLOCK for count in threads)
    gradients, hessians = (np.float32(each) for each in clues.derivatives())
    importance = np.abs(gradients * hessians).sum(axis=0)
    for size in list(sizes):
        own, bag = copy.copy(generators), np.zeros(n_rows)
        parts = [importance[start : start + size] for start in range(0, n_rows, size)]
        n_tops = [max(int(len(part) * float(settings["top_rate"])), 1) for part in parts]
        bag[:] = np.concatenate(
            [part >= np.partition(part, -k)[-k] for part, k in zip(parts, n_tops, strict=True)]
        )
        draws = np.empty(n_rows)
        draws[bag == 0] = own.draw(np.flatnonzero(bag == 0))
        for start, n_top in zip(range(0, n_rows, size), n_tops, strict=True):
            _sample_others(
                bag[start : start + size],
                draws[start : start + size],
                n_top,
                float(settings["other_rate"]),
            )
        sizes.sort(key=lambda other: other != size)
        yield bag, own


def _sample_others(bag: Array, draws: Array, n_top: int, rate: float) -> None:
    """Keep each other row in turn with the chance of (still needed) / (still available)."""
    needed, others = int(len(bag) * rate), np.flatnonzero(bag == 0)
    available = len(bag) - n_top - np.arange(len(others))
    limits = needed - draws[others] * available
    kept: list[int] = []
    possible = limits > 0
    for row, limit in zip(others[possible].tolist(), limits[possible].tolist(), strict=True):
        if len(kept) < limit:
            kept.append(row)
    bag[kept] = np.float32(len(bag) - n_top) / max(needed, 1)
