"""Late imports of the libraries that extras install."""

from importlib import import_module
from typing import Any


def import_extra(module: str, extra: str) -> Any:
    """Import ``module``, or say which extra installs it."""
    try:
        return import_module(module)
    except ModuleNotFoundError as error:
        package = module.partition(".")[0].replace("vl_convert", "vl-convert-python")
        raise ImportError(
            f'This needs {package}: pip install {package}, or ".[{extra}]" in the skdual checkout.'
        ) from error
