"""Row labels: reading them, and turning them into text and columns."""

from collections import Counter
from collections.abc import Callable, Iterable
from typing import Any

import numpy as np
import pandas as pd

from skdual._typing import Array


def as_index(labels: Any, size: int, name: str) -> pd.Index:
    """Return labels as an index of the right length; None gives positions."""
    if labels is None:
        return pd.RangeIndex(size)
    if hasattr(labels, "columns"):  # a pandas or polars frame
        names = list(labels.columns)
        index = pd.MultiIndex.from_arrays(
            [as_index(labels[n], size, name) for n in names], names=names
        )
        index = index if len(names) > 1 else index.get_level_values(0)
    elif isinstance(labels, pd.Index | pd.Series | list | range):
        index = labels if isinstance(labels, pd.Index) else pd.Index(labels)
    else:
        index = pd.Index(np.array(labels))
    if len(index) != size:
        raise ValueError(f"{name} has {len(index)} labels for {size} rows. Pass one each.")
    return index


def sorted_codes(labels: Any) -> tuple[Array, pd.Index]:
    """Return each row's code (-1 if missing) and the distinct labels, sorted if they can be."""
    try:
        codes, distinct = pd.factorize(labels, sort=True)
    except TypeError:  # labels of several types
        codes, distinct = pd.factorize(labels)
    return codes, distinct


def level_values(index: pd.Index, level: Any) -> pd.Index:
    """Return one level of the index, by name or position."""
    try:
        return index.get_level_values(level)
    except (KeyError, IndexError):
        raise ValueError(
            f"The index has no level {level!r}; its levels are {list(index.names)}."
        ) from None


def label_text(label: Any) -> str:
    """Return a label as people write it: dates without a midnight."""
    if isinstance(label, tuple):
        return ", ".join(map(label_text, label))
    if isinstance(label, pd.Timestamp) and label == label.normalize():
        return str(label.date())
    return str(label)


def short_label(label: Any, length: int) -> str:
    """Return a label as text of at most this length."""
    text = label_text(label)
    return text if len(text) <= length else text[: length - 1] + "\N{HORIZONTAL ELLIPSIS}"


def label_writer(*indexes: pd.Index) -> Callable[[Any], str]:
    """Return a function from a label to its text, with dates as coarse as those of the indexes."""
    levels = [level for index in indexes for level in getattr(index, "levels", [index])]
    dated = [
        level.dropna().tz_localize(None) for level in levels if isinstance(level, pd.DatetimeIndex)
    ]
    unit = _coarsest_unit(dated[0].append(dated[1:]).unique()) if dated else None

    def write(label: Any) -> str:
        if isinstance(label, tuple):
            return ", ".join(map(write, label))
        if unit is None or not isinstance(label, pd.Timestamp):
            return label_text(label)
        return str(label.tz_localize(None).to_period(unit))

    return write


def _coarsest_unit(dates: pd.DatetimeIndex) -> str | None:
    """Return the longest period that each date starts, or that each ends. Two say too little."""
    if len(dates) < 3 or not dates.is_normalized:
        return None
    for unit, months in (("Y", 12), ("Q", 3), ("M", 1)):
        for days in (dates, dates + pd.Timedelta(days=1)):
            if (days.day == 1).all() and not np.any((days.month - 1) % months):
                return unit
    return None


def label_columns(prefix: str, index: pd.Index, rows: Array) -> dict[str, Any]:
    """Return the table columns that identify these rows. Row -1 has no label."""
    columns: dict[str, Any] = {f"{prefix}_row": rows}
    taken = {"row", "y"}  # train_row and train_y are columns in their own right
    for level, name in enumerate(index.names):
        if index.nlevels == 1:
            name = "index"
        elif name is None or str(name) in taken:
            name = f"level_{level}"
        taken.add(str(name))
        labels = index.get_level_values(level)
        if len(rows) and rows.min() < 0:
            exact = labels.dtype.kind in "iub"  # NaN would turn these into floats
            values = pd.array(labels.to_numpy()) if exact else labels.array
            columns[f"{prefix}_{name}"] = values.take(rows, allow_fill=True)
        else:
            columns[f"{prefix}_{name}"] = labels.take(rows)
    return columns


def labelled_table(side: str, index: pd.Index, rows: Array, /, **columns: Any) -> pd.DataFrame:
    """Return a table that names these "test" or "train" rows, and then has these columns."""
    return pd.DataFrame(label_columns(side, index, rows) | columns)


def distinct_names(names: Iterable[Any]) -> list[str]:
    """Return names as text, with a number after each repeat."""
    texts: dict[str, None] = {}
    seen = Counter[str]()
    for text in map(str, names):
        own = text
        while own in texts:
            seen[text] += 1
            own = f"{text} ({seen[text] + 1})"
        texts[own] = None
    return list(texts)
