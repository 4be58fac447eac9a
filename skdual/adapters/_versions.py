"""The oldest releases of other libraries whose models the readers are tested on."""

import re
import sys
from typing import Any

from skdual._sklearn.classes import libraries
from skdual.exceptions import UnsupportedEstimatorError

OLDEST = {"lightgbm": (4, 0, 0), "xgboost": (2, 1, 4)}


def installed_version(library: str) -> tuple[int, ...]:
    """Return the version of a library that a model has already imported."""
    return tuple(map(int, re.findall(r"\d+", sys.modules[library].__version__)[:3]))


def require_recent(model: Any) -> None:
    """Refuse a model whose library is older than that."""
    for library in OLDEST.keys() & libraries(model):
        installed = sys.modules[library].__version__
        if installed_version(library) < OLDEST[library]:
            oldest = ".".join(map(str, OLDEST[library]))
            raise UnsupportedEstimatorError(
                f"This {type(model).__name__} is from {library} {installed}, and skdual reads "
                f'{oldest} and later. Run pip install "{library}>={oldest}", then load or refit it.'
            )
