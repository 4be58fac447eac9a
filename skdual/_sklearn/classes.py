"""Looking things up by a model's class, without importing that class."""

from collections.abc import Mapping
from functools import cache
from typing import Any, TypeVar

Value = TypeVar("Value")


def qualified_name(cls: type | str) -> str:
    """Return a class's top-level package and name, such as "sklearn.Pipeline"."""
    return cls if isinstance(cls, str) else f"{cls.__module__.split('.')[0]}.{cls.__name__}"


@cache
def _lineage(cls: Any) -> tuple[str, ...]:
    return tuple(map(qualified_name, cls.__mro__))


def lineage(model: Any) -> tuple[str, ...]:
    """Return the qualified names of a model's class and its bases, the nearest first."""
    cls: Any = type(model)
    return _lineage(cls)


def look_up(table: Mapping[str, Value], model: Any) -> Value | None:
    """Return the entry for a model's nearest class."""
    return next((table[name] for name in lineage(model) if name in table), None)


def is_sklearn(model: Any, *names: str) -> bool:
    """Say whether a model is of one of scikit-learn's classes. A namesake is not."""
    return any(f"sklearn.{name}" in lineage(model) for name in names)


def libraries(model: Any) -> set[str]:
    """Return the packages that a model's class and its bases come from."""
    return {name.partition(".")[0] for name in lineage(model)}
