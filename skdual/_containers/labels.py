"""Row labels: finding their dates, matching them, and turning them into columns."""

import datetime
import re
from collections.abc import Sequence
from typing import Any

import numpy as np
import pandas as pd

from skdual._typing import Array

_TIME_NAMES = ("year", "quarter", "month", "week", "day", "date", "time", "period", "t")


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


def as_dates(labels: pd.Index) -> pd.Index | None:
    """Return the labels as dates or periods, if that is what they hold."""
    if isinstance(labels, pd.DatetimeIndex | pd.PeriodIndex):
        return labels
    first = labels[0] if len(labels) else None
    try:
        if isinstance(first, pd.Period):
            return pd.PeriodIndex(labels)
        if isinstance(first, datetime.date):
            return pd.DatetimeIndex(labels.astype(object))
        if isinstance(first, str) and re.fullmatch(r"\d{4}-?Q[1-4]", first):
            return pd.PeriodIndex(labels, freq="Q")
        if isinstance(first, str) and re.match(r"\d{4}-\d\d($|-\d\d)", first):
            return pd.to_datetime(labels.astype(object), format="ISO8601")
    except (TypeError, ValueError):  # only the first label looked like a date
        pass
    return None


def time_levels(index: pd.Index) -> list[int]:
    """Return the levels that hold dates; failing those, any whose name says it is time."""
    levels = index.levels if isinstance(index, pd.MultiIndex) else [index]
    dated = [k for k, level in enumerate(levels) if as_dates(level) is not None]
    return dated or [k for k, name in enumerate(index.names) if str(name).lower() in _TIME_NAMES]


def dates_of(index: pd.Index) -> pd.Index | None:
    """Return each row's date, from the index or from its date level."""
    if not isinstance(index, pd.MultiIndex):
        return as_dates(index)
    levels = time_levels(index)
    return as_dates(index.get_level_values(levels[0])) if levels else None


def time_order(index: pd.Index) -> Array:
    """Return the positions that sort rows by date; without dates, their own order."""
    dates = dates_of(index)
    if dates is None:
        return np.arange(len(index))
    return np.argsort(dates.asi8, kind="stable")


def level_values(index: pd.Index, level: Any) -> pd.Index:
    """Return one level of the index, by name or position."""
    try:
        return index.get_level_values(level)
    except (KeyError, IndexError):
        raise ValueError(
            f"The index has no level {level!r}; its levels are {list(index.names)}."
        ) from None


def describe(index: pd.Index) -> str:
    """Return an index's type and span, for messages."""
    dates = dates_of(index)
    labels = index if dates is None else dates
    if not len(labels):
        return f"an empty {type(index).__name__}"
    try:
        first, last = labels.min(), labels.max()
    except TypeError:
        first, last = labels[0], labels[-1]
    return f"a {type(index).__name__} from {label_text(first)} to {label_text(last)}"


def label_text(label: Any) -> str:
    """Return a label as people write it: dates without a midnight."""
    if isinstance(label, tuple):
        return ", ".join(map(label_text, label))
    if isinstance(label, pd.Timestamp) and label == label.normalize():
        return str(label.date())
    return str(label)


def _is_among(own: pd.Index, candidates: Sequence[pd.Index]) -> bool:
    # pandas is about to stop comparing date objects with datetimes, so convert them.
    first, *others = (
        as_dates(index) if index.inferred_type == "date" else index for index in (own, *candidates)
    )
    return any(other.equals(first) for other in others if other is not None)


def align(
    values: Any, index: pd.Index, positional: Sequence[pd.Index] = (), *, subset: bool = False
) -> Any:
    """Return a pandas object's rows in the order of ``index``.

    They are taken by position if its index is ``index`` or one of ``positional``.
    With ``subset`` it may hold further rows.
    """
    own = values.index
    if _is_among(own, (index, *positional)):
        return values
    if own.is_unique and (subset or (len(own) == len(index) and index.is_unique)):
        positions = own.get_indexer(index) if own.nlevels == index.nlevels else [-1]
        if np.min(positions) >= 0:
            return values.iloc[positions]
    raise ValueError(
        f"The labels do not match: got {describe(own)} with {len(own)} rows, expected "
        f"{describe(index)} with {len(index)}. Pass the same unique labels in any "
        "order, or an array to match by position."
    )


def look_up(values: pd.Series, index: pd.Index, positional: Sequence[pd.Index] = ()) -> pd.Series:
    """Return a Series' value for each row. It may cover more rows, or one level."""
    own = values.index
    if _is_among(own, (index, *positional)):
        return values
    if own.is_unique:
        positions: Any
        own_dates, dates = as_dates(own), dates_of(index)
        if own_dates is not None and dates is not None:
            positions = locate_dates(own_dates, dates)
        elif own.nlevels == 1 and own.name is not None and own.name in index.names:
            positions = own.get_indexer(index.get_level_values(own.name))
        else:
            positions = own.get_indexer(index) if own.nlevels == index.nlevels else [-1]
        if np.min(positions) >= 0:
            return values.iloc[positions]
    raise ValueError(
        f"The Series is labelled by {describe(own)}, which does not give one value for "
        f"each row of {describe(index)}. Reindex it to those rows, or pass an array to "
        "match by position."
    )


def locate_dates(among: pd.Index, dates: pd.Index) -> Array:
    """Return where each date is among unique dates or inside periods; -1 if nowhere."""
    if isinstance(among, pd.PeriodIndex):
        if isinstance(dates, pd.PeriodIndex):
            dates = dates.asfreq(among.freq)
        else:
            dates = dates.tz_localize(None).to_period(among.freq)
    elif isinstance(dates, pd.PeriodIndex):
        among = among.tz_localize(None).to_period(dates.freq)
        if not among.is_unique:
            return np.full(len(dates), -1)
    elif (among.tz is None) != (dates.tz is None):
        among, dates = among.tz_localize(None), dates.tz_localize(None)
    return np.asarray(among.get_indexer(dates))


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
