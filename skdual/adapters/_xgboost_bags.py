"""XGBoost's row subsampling on the CPU.

One Mersenne Twister, seeded with ``seed``, serves all trees. Under hist and approx a
tree takes one word, and row i (from 1) draws ``word * 16807^i mod 2^63``. Under the
exact method each row takes two words. Column sampling may take words in between, so
each bag is searched for from where the last one ended.
"""

from collections.abc import Callable, Sequence
from itertools import chain
from typing import Any

import numpy as np

from skdual._typing import Array
from skdual.adapters._boosted import Bags, Tree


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


def replay_bags(
    config: dict[str, Any], share: float | None, trees: Sequence[Tree], n_rows: int
) -> Bags:
    """Return the source of bags. With no ``share``, each tree's total weight sets it."""
    learner = config["learner"]
    words = _Words(int(learner["generic_param"]["seed"]))
    method = learner["gradient_booster"]["gbtree_train_param"]["tree_method"]
    exact = method == "exact"
    used = 2 * n_rows if exact else 1
    powers = np.cumprod(np.full(n_rows, 16807, dtype=np.uint64))
    shares_stream = config["version"][:2] >= [3, 3]
    n_features = int(learner["learner_model_param"]["num_feature"])
    # Until then, the column sampler took one word as its seed: once, or after each exact bag.
    usual = int(not shares_stream and not exact)

    # Under approx, the parallel trees of a round may share one bag.
    parallel = int(learner["gradient_booster"]["gbtree_model_param"]["num_parallel_tree"])
    together, bag = parallel if method == "approx" else 1, np.empty(0)

    def uniform(skip: int) -> Array:
        drawn = words.peek(skip, used)
        if exact:
            return np.asarray((drawn[::2] + drawn[1::2] * 2.0**32) / 2.0**64)
        return np.asarray(
            (powers * np.uint64(drawn[0]) & np.uint64(2**63 - 1)).view(np.int64) / 2.0**63
        )

    def bag_at(skip: int, tree: Tree, mass: Array | None) -> Array:
        draws = uniform(skip)
        if share is not None:
            return np.asarray(draws < float(np.float32(share)))
        order = np.argsort(draws)
        held = np.arange(1, n_rows + 1) if mass is None else np.cumsum(mass[order])
        last = np.abs(held - tree.totals.sum()).argmin()
        return np.asarray(draws <= draws[order[last]])

    def bags(number: int, holds: Callable[[Array], bool], mass: Array | None) -> Array:
        nonlocal usual, bag
        if number % together and holds(bag):
            return bag
        nodes = len(trees[number - 1].values) if number else 0
        others = range((n_features + 4) * (nodes + 2) if shares_stream else 0)
        first = usual, bag_at(usual, trees[number], mass)
        candidates = chain([first], ((k, bag_at(k, trees[number], mass)) for k in others))
        skip, bag = next((pair for pair in candidates if holds(pair[1])), first)
        words.advance(skip + used)
        usual = skip if shares_stream else int(exact)
        return bag

    return bags
