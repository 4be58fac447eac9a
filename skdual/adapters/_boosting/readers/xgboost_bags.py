"""XGBoost's row subsampling on the CPU.

One Mersenne Twister, seeded with ``seed``, serves all trees. Under hist and approx a
tree takes one word, and its draws are ``word * 16807^i mod 2^63`` for i from 1. Under the
exact method each row takes two words. Column sampling may take words in between, so
each bag is searched for from where the last one ended.

How a draw becomes a uniform number is up to the C++ library. Older ones divide it by 2^63.
Those that follow P0952R2, as on Windows, discard one draw in 1,024. That shifts the rest of a
thread's block of rows, so the bag depends on the number of threads, which is searched for too.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import numpy as np

from skdual._typing import Array
from skdual.adapters._boosting.sampling import Clues
from skdual.adapters._boosting.trees import Tree

_MAX_THREADS = 128
#: Of the mass of all rows, more than rounding can put between a bag and its tree.
_ROUNDING = 1e-4
#: Stands for the older rule, under which the number of threads does not matter.
_ANY_THREADS = 0


@dataclass(frozen=True)
class Sampling:
    """The settings that decide the bags. With no ``share``, each tree's total weight sets it."""

    seed: int
    share: float | None
    method: str
    n_parallel: int
    n_features: int
    n_threads: int
    #: Whether column sampling may take words in between.
    samples_columns: bool
    #: Until 3.3, the column sampler took the first word as its seed.
    skips_first_word: bool


class _Words:
    """The generator's output, from any position that has not been passed."""

    def __init__(self, seed: int) -> None:
        self._generator = np.random.RandomState(seed % 2**32)
        self._buffer = np.empty(0, dtype=np.uint32)

    def peek(self, skip: int, count: int) -> Array:
        if (missing := skip + count - len(self._buffer)) > 0:
            more = self._generator.randint(0, 2**32, max(missing, 1024), dtype=np.uint32)
            self._buffer = np.r_[self._buffer, more]
        return self._buffer[skip : skip + count]

    def advance(self, count: int) -> None:
        self.peek(count, 0)
        self._buffer = self._buffer[count:]


class BagSearch:
    """Finds each tree's bag in turn. It is called as ``Bags`` are."""

    def __init__(self, sampling: Sampling, trees: Sequence[Tree], n_rows: int) -> None:
        self.sampling, self.trees, self.n_rows = sampling, trees, n_rows
        self.words, self.exact = _Words(sampling.seed), sampling.method == "exact"
        self.n_used = 2 * n_rows if self.exact else 1
        # The spare draws stand in for discarded ones.
        self.powers = np.cumprod(np.full(n_rows + n_rows // 100 + 64, 16807, dtype=np.uint64))
        #: The rules that may have drawn the bags, with the one that drew the latest first.
        self.rules = [_ANY_THREADS]
        if not self.exact:
            self.rules += dict.fromkeys([max(sampling.n_threads, 1), *range(1, _MAX_THREADS + 1)])
        self.skip, self.bag = int(sampling.skips_first_word and not self.exact), np.empty(0)
        self.has_failed = False
        #: The first bag found, as the arguments of ``_bag``; it rules out most other rules.
        self.first: tuple[Array, Tree, Array | None] | None = None

    def __call__(self, number: int, clues: Clues) -> Array:
        holds, mass, _ = clues
        # Under approx, the parallel trees of a round may share one bag.
        if (
            self.sampling.method == "approx"
            and number % self.sampling.n_parallel
            and holds(self.bag)
        ):
            return self.bag
        tree = self.trees[number]
        for skip, rule in self._candidates(number):
            words = self.words.peek(skip, self.n_used)
            self.bag = self._bag(words, tree, mass, rule)
            if _gap_in_total(self.bag, tree, mass) < _ROUNDING and holds(self.bag):
                self.skip = skip
                self.rules.sort(key=lambda other: other != rule)
                self.first = (words, tree, mass) if number == 0 else self.first
                break
        else:  # the nearest of the usual bags shows best what is off
            self.has_failed = True
            usual = (self.words.peek(skip, self.n_used) for skip in (0, 1))
            bags = (self._bag(words, tree, mass, self.rules[0]) for words in usual)
            self.bag = min(bags, key=lambda bag: _gap_in_total(bag, tree, mass))
        self.words.advance(self.skip + self.n_used)
        return self.bag

    def _candidates(self, number: int) -> Iterator[tuple[int, int]]:
        """Yield the numbers of words to skip and the rules, the likeliest first."""
        if number == 0:  # the model may come from another version
            yield from (
                (skip, rule) for rule in list(self.rules) for skip in (self.skip, 1 - self.skip)
            )
            return
        for skip in dict.fromkeys([self.skip * (number > 1), 0, 1]):
            yield skip, self.rules[0]
        if self.has_failed:
            return
        if self.first is not None:
            found = self._bag(*self.first, self.rules[0])
            self.rules = [r for r in self.rules if np.array_equal(self._bag(*self.first, r), found)]
            self.first = None
        per_draw = self.sampling.n_features + 4 if self.sampling.samples_columns else 2
        yield from ((skip, rule) for rule in list(self.rules) for skip in range(per_draw))
        if self.sampling.samples_columns:  # at each level or node too
            skips = range(per_draw, per_draw * (len(self.trees[number - 1].values) + 2))
            yield from ((skip, rule) for rule in self.rules[:2] for skip in skips)

    def _bag(self, words: Array, tree: Tree, mass: Array | None, rule: int) -> Array:
        draws = self._uniform(words, rule)
        if self.sampling.share is not None:
            return np.asarray(draws < float(np.float32(self.sampling.share)))
        order = np.argsort(draws)
        held = np.arange(1, self.n_rows + 1) if mass is None else np.cumsum(mass[order])
        return np.asarray(draws <= draws[order[np.abs(held - tree.totals.sum()).argmin()]])

    def _uniform(self, words: Array, n_threads: int) -> Array:
        if self.exact:
            return np.asarray((words[::2] + words[1::2] * 2.0**32) / 2.0**64)
        states = (self.powers * np.uint64(words[0]) & np.uint64(2**63 - 1)).view(np.int64)
        if n_threads == _ANY_THREADS:
            return np.asarray(states[: self.n_rows] / 2.0**63)
        kept = np.flatnonzero(states <= 1023 * 2**53)
        # A thread starts at the draw of its first row. The last one takes the remainder.
        starts = np.arange(n_threads) * (self.n_rows // n_threads)
        sizes = np.diff(starts, append=self.n_rows)
        shifts = np.repeat(np.searchsorted(kept, starts) - starts, sizes)
        return np.asarray((states[kept[np.arange(self.n_rows) + shifts]] - 1) // 1023 / 2.0**53)


def _gap_in_total(bag: Array, tree: Tree, mass: Array | None) -> float:
    """Return a cheap measure that rules out most wrong bags."""
    held, whole = (np.count_nonzero(bag), len(bag)) if mass is None else (mass @ bag, mass.sum())
    # The hessians of a saturated classifier are small, and their rounding is not.
    return float(abs(held - tree.totals.sum()) / max(whole, len(bag)))
