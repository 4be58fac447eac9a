"""Blocks of features, such as labour and prices, whose parts are summed."""

from collections.abc import Mapping
from numbers import Integral
from typing import Any

import numpy as np
import pandas as pd

from skdual._typing import Array
from skdual.operators._base import indicator

INTERCEPT = "(intercept)"


class Blocks:
    """What ``features=`` makes of some features. With None, each is a block of its own."""

    def __init__(self, features: Any, names: list[Any]) -> None:
        self.names, self.codes = names, None
        if INTERCEPT in names:
            raise ValueError(f"The feature name {INTERCEPT!r} is reserved. Rename that column.")
        if features is None:
            return
        if not isinstance(features, Mapping):
            raise ValueError(
                "features= takes a dict from the name of a block to its columns, such as "
                f"{{'first': {names[:2]}}}; got {type(features).__name__}."
            )
        self.names, self.codes = list(features), np.full(len(names), len(features))
        places = {name: k for k, name in enumerate(names)}
        for code, (block, members) in enumerate(features.items()):
            one = isinstance(members, tuple) and members in places
            for member in [members] if one or not pd.api.types.is_list_like(members) else members:
                place = _place(member, block, places)
                if self.codes[place] < code:
                    raise ValueError(
                        f"{member!r} is in the blocks {self.names[self.codes[place]]!r} and "
                        f"{block!r}, so it would be counted twice. Give each column one block."
                    )
                self.codes[place] = code
        has_rest = bool((self.codes == len(features)).any())
        for name in (INTERCEPT, *["other"] * has_rest):
            if name in features:
                raise ValueError(f"The block name {name!r} is reserved. Choose another.")
        self.names += ["other"] * has_rest

    def sum(self, values: Array) -> Array:
        """Sum the first axis within each block. Any entries after the features' are kept."""
        if self.codes is None:
            return values
        n_more = len(values) - len(self.codes)
        codes = np.r_[self.codes, len(self.names) + np.arange(n_more)]
        sums = indicator(codes, len(self.names) + n_more).T @ values.reshape(len(values), -1)
        return np.asarray(sums.reshape(-1, *values.shape[1:]))

    def pick(self, values: Array) -> Array:
        """Return the column of each block that has just one feature, and NaN for the others."""
        if self.codes is None:
            return values
        alone = np.bincount(self.codes)[self.codes] == 1
        picked = np.full((len(values), len(self.names)), np.nan, dtype=values.dtype)
        picked[:, self.codes[alone]] = values[:, alone]
        return picked


def _place(member: Any, block: Any, places: dict[Any, int]) -> int:
    """Find a feature by its name, or a column of an array by its position."""
    name = f"x{member}" if isinstance(member, Integral) and member not in places else member
    if name not in places or isinstance(member, bool | np.bool_):
        raise ValueError(
            f"The block {block!r} lists {member!r}, which is not among the {len(places)} features: "
            f"{list(places)[:8]}{' and others' * (len(places) > 8)}. Behind a step that mixes "
            "columns, such as PCA, the features are that step's outputs."
        )
    return places[name]
