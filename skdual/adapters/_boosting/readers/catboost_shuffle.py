"""The order in which CatBoost, on the CPU, visits the rows of a model with target statistics.

It shuffles the rows once. Each fold but the first then shuffles blocks of that order, and
the leaves are estimated on the last fold. One pair of PCG generators serves all shuffles,
and the samples that it draws in between from more than 100,000 rows.
"""

import json
from typing import Any

import numpy as np

from skdual._typing import Array

_MULTIPLIER = 6364136223846793005
#: Each fold samples this many rows to bin its text features, even if there are none.
_FOLD_SAMPLE = 100_000


def shuffles(model: Any, n_rows: int) -> tuple[Array, Array]:
    """Return the shuffles of the rows and of the last fold. Its order is ``first[last]``."""
    settings = model.get_all_params()
    if settings["has_time"]:
        return np.arange(n_rows), np.arange(n_rows)
    size = min(settings["fold_permutation_block"] or min(256, n_rows // 1000 + 1), n_rows)
    n_blocks = -(-n_rows // size)
    n_earlier_folds = max(1, settings["permutation_count"] - 1)
    border_sample = _border_sample(model, settings)
    spare = 2 * (min(border_sample, n_rows) + n_earlier_folds * min(_FOLD_SAMPLE, n_rows))
    words = _words(settings["random_seed"], n_rows + n_earlier_folds * n_blocks + spare)
    first, words = _shuffle(words[: n_rows - 1]), words[n_rows - 1 :]
    words = _after_sample(words, border_sample, n_rows)
    for _ in range(n_earlier_folds):  # each draws its sample, and then the next one shuffles
        latest, words = np.split(_after_sample(words, _FOLD_SAMPLE, n_rows), [n_blocks - 1])
    last = (_shuffle(latest)[:, None] * size + np.arange(size)).ravel()
    return first, last[last < n_rows]


def _border_sample(model: Any, settings: dict[str, Any]) -> int:
    """Return the most rows from which it chose the borders of float features, if it has any."""
    others = {*model.get_cat_feature_indices(), *settings.get("ignored_features", ())}
    # After drop_unused_features, only the borders tell.
    if len(model.feature_names_) <= len(others) and not any(model.get_borders().values()):
        return 0
    options = json.loads(model.get_metadata()["params"])["data_processing_options"]
    return int(options["float_features_binarization"]["dev_max_subset_size_for_build_borders"])


def _after_sample(words: Array, size: int, n_rows: int) -> Array:
    """Return the words that are left after drawing a sample of the rows."""
    if not 0 < size < n_rows:
        return words
    if n_rows / np.log2(size) < size:
        return words[size:]
    # A small share of the rows is drawn with replacement, until enough are distinct.
    _, firsts = np.unique(words[: 2 * size] % np.uint64(n_rows), return_index=True)
    return words[np.sort(firsts)[size - 1] + 1 :]


def _shuffle(words: Array) -> Array:
    """Shuffle one more position than there are words."""
    order = list(range(len(words) + 1))
    # CatBoost would redraw a word that biases the remainder, in one of 10^7 fits to 10^6 rows.
    partners = words % np.arange(2, len(words) + 2, dtype=np.uint64)
    for i, j in enumerate(partners.tolist(), 1):
        order[i], order[j] = order[j], order[i]
    return np.array(order)


def _words(seed: int, count: int) -> Array:
    """Return 64-bit words. A third generator seeds the two that give their halves."""
    high, low = (
        _pcg(lower | upper << 32, 2 * stream + 1, count)
        for lower, upper, stream in _pcg(seed, 1, 6).reshape(2, 3).tolist()
    )
    return np.asarray(high << np.uint64(32) | low)


def _pcg(state: int, increment: int, count: int) -> Array:
    """Return the first outputs of PCG32, from the closed form of its states modulo 2^64."""
    powers = np.cumprod(np.full(count, _MULTIPLIER, dtype=np.uint64))
    series = np.cumsum(powers) - powers + np.uint64(1)
    states = powers * np.uint64(state) + series * np.uint64(increment)
    mixed, turn = (states >> 18 ^ states) >> 27 & 0xFFFFFFFF, states >> 59
    return np.asarray((mixed >> turn | mixed << 32 - turn) & 0xFFFFFFFF)
