"""What results have in common: they are immutable, and they describe themselves."""

from abc import ABC, abstractmethod
from html import escape
from typing import Any

import numpy as np


class Summarised(ABC):
    """Short representations for a terminal and for a notebook."""

    @abstractmethod
    def _facts(self) -> dict[str, str]:
        """Return what to show, by heading."""

    def __repr__(self) -> str:
        lines = (f"\n  {name}: {value}" for name, value in self._facts().items())
        return type(self).__name__ + "".join(lines)

    def _repr_html_(self) -> str:
        rows = "".join(
            f'<tr><th>{escape(name)}</th><td style="text-align:left">{escape(value)}</td></tr>'
            for name, value in self._facts().items()
        )
        return f"<table><caption>{type(self).__name__}</caption>{rows}</table>"


def facts_of(result: Summarised) -> dict[str, str]:
    """Return what a result shows, for one that holds it."""
    return result._facts()  # noqa: SLF001


class Record:
    """A frozen dataclass whose arrays are read-only too, also after unpickling."""

    def __post_init__(self) -> None:
        for value in vars(self).values():
            if isinstance(value, np.ndarray):
                value.flags.writeable = False

    def __setstate__(self, state: dict[str, Any]) -> None:
        vars(self).update(state)
        self.__post_init__()
