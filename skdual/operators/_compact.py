"""Trading factors for entries where a few queries would keep a whole model's data alive."""

from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np

from skdual.operators._base import Entries, Operator
from skdual.operators._terms import Parts, Terms

#: Factors are quicker to multiply by, so they stay unless entries are this many times smaller.
_WORTH_IT = 2
#: Roughly what the Python objects of one channel take.
_BYTES_PER_CHANNEL = 2**10


def compacted(terms: Terms) -> Terms:
    """Return the same terms, as entries if those take far less memory, channels included."""
    held, needed = _held_bytes(terms, set()), _entry_bytes(terms.weights)
    if held <= _WORTH_IT * needed:
        return terms
    splits = {parts: parts() for parts in {terms.channels, terms.members} if parts is not None}
    for named in splits.values():
        needed += sum(_entry_bytes(part.weights) + _BYTES_PER_CHANNEL for part in named.values())
    if held <= _WORTH_IT * needed:
        return terms
    kept: dict[Parts | None, Parts] = {
        parts: partial(dict, {name: compacted(part) for name, part in named.items()})
        for parts, named in splits.items()
    }
    weights = Entries(terms.weights.entries())
    return replace(
        terms, weights=weights, channels=kept.get(terms.channels), members=kept.get(terms.members)
    )


def _entry_bytes(operator: Operator) -> float:
    """A sparse entry needs its column too."""
    return operator.shape[0] * min(12 * operator.row_size, 8 * operator.shape[1])


def _held_bytes(value: Any, seen: set[int]) -> int:
    """Return the size of the arrays that an object keeps alive, and that are not yet counted."""
    if id(value) in seen or isinstance(value, type):
        return 0
    seen.add(id(value))
    if isinstance(value, np.ndarray):
        return _held_bytes(value.base, seen) if isinstance(value.base, np.ndarray) else value.nbytes
    if isinstance(value, partial):
        value = value.args
    if not isinstance(value, list | tuple):
        value = (value if isinstance(value, dict) else getattr(value, "__dict__", {})).values()
    return sum(_held_bytes(each, seen) for each in value)
