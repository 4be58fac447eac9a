"""The leaves of a forest under a monotone constraint."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from scipy import sparse

from skdual._typing import Array, Matrix
from skdual.adapters._monotone import Splits


def with_clipping(
    trees: Sequence[Any], signs: Array, shares: Matrix, totals: Array, target: Array
) -> tuple[Matrix, Matrix]:
    """Return the nodes' shares of the rows, and each leaf's shares of the nodes.

    ``shares`` and ``totals`` are those of the leaves. The nodes that bound a leaf get theirs too.
    """
    means, start, widened, sources = shares @ target, 0, [], []
    for member in trees:
        size, is_leaf = member.node_count, member.children_left < 0
        splits = Splits(
            member.children_left, member.children_right, signs[member.feature * ~is_leaf]
        )
        own, held = slice(start, start + size), totals[start : start + size]
        node_totals = np.maximum(splits.totals(held), 1e-300)
        leaves, nodes, parts = splits.clipped(splits.totals(held * means[own]) / node_totals)
        needed = np.union1d(nodes, np.flatnonzero(is_leaf))
        places, beneath = splits.beneath(needed)
        entries = held[beneath] / node_totals[needed[places]], (needed[places], beneath)
        widened.append(sparse.csr_array(entries, (size, size)) @ shares[own])
        free = np.setdiff1d(np.flatnonzero(is_leaf), leaves)
        entries = np.r_[parts, np.ones(len(free))], (np.r_[leaves, free], np.r_[nodes, free])
        sources.append(sparse.csr_array(entries, (size, size)))
        start += size
    return sparse.vstack(widened, format="csr"), sparse.block_diag(sources, "csr")
