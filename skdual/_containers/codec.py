"""Columns of labels as plain text and back, for files that hold no pickles."""

import datetime
import decimal
import json
from typing import Any

import numpy as np
import pandas as pd

from skdual._typing import Array

Spec = dict[str, Any]


def encode_value(value: Any) -> Any:
    """Return one label as JSON data that records its type."""
    if isinstance(value, np.datetime64):
        value = pd.Timestamp(value)
    elif isinstance(value, np.generic):
        value = value.item()
    if value is pd.NA or value is pd.NaT:
        return None
    if value is None or isinstance(value, str | int | float):
        return value
    if isinstance(value, tuple):
        return {"tuple": [encode_value(part) for part in value]}
    if isinstance(value, pd.Period):
        return {"period": [value.ordinal, value.freqstr]}
    if isinstance(value, pd.Interval):
        return {"interval": [encode_value(value.left), encode_value(value.right), value.closed]}
    if isinstance(value, datetime.datetime):
        return {"timestamp": [value.isoformat(), _zone_name(value.tzinfo)]}
    if isinstance(value, datetime.date):
        return {"date": value.isoformat()}
    if isinstance(value, datetime.timedelta):
        return {"timedelta": str(pd.Timedelta(value))}
    if isinstance(value, decimal.Decimal):
        return {"decimal": str(value)}
    raise TypeError(
        f"A label of type {type(value).__name__} cannot be saved. Replace the labels "
        "with text, numbers or dates through with_index."
    )


def decode_value(data: Any) -> Any:
    """Invert :func:`encode_value`."""
    match data:
        case {"tuple": parts}:
            return tuple(map(decode_value, parts))
        case {"period": [ordinal, freq]}:
            return pd.Period(ordinal=ordinal, freq=freq)
        case {"interval": [left, right, closed]}:
            return pd.Interval(decode_value(left), decode_value(right), closed)
        case {"timestamp": [text, zone]}:
            return _in_zone([text], zone)[0]
        case {"date": text}:
            return datetime.date.fromisoformat(text)
        case {"timedelta": text}:
            return pd.Timedelta(text)
        case {"decimal": text}:
            return decimal.Decimal(text)
    return data


def _zone_name(zone: Any) -> str | None:
    if zone is None:
        return None
    # dateutil's zones print as the path of their file.
    _, from_file, name = str(zone).rstrip("')").partition("zoneinfo/")
    if from_file or hasattr(zone, "key") or (offset := zone.utcoffset(None)) is None:
        return name or str(zone)
    return str(datetime.timezone(offset))  # whatever it calls itself, as in "UTC+01:00"


def _in_zone(texts: list[str], zone: str | None) -> pd.DatetimeIndex:
    """Read timestamps. Each has its offset, which serves if the zone's name is unknown here."""
    dates = pd.to_datetime(texts, format="ISO8601", utc=zone is not None)
    try:
        return dates if zone is None else dates.tz_convert(zone)
    except (KeyError, ValueError):
        offsets = {pd.Timestamp(text).utcoffset() for text in texts}
        return dates.tz_convert(datetime.timezone(offsets.pop())) if len(offsets) == 1 else dates


def encode_column(values: Any) -> tuple[Spec, Array, list[str]]:
    """Return a column's type, each row's code (-1 if missing) and each code's text."""
    column = pd.Index(values, dtype=values.dtype, tupleize_cols=False)
    spec: Spec = {"dtype": str(column.dtype)}
    if isinstance(column, pd.CategoricalIndex):
        inner, _, texts = encode_column(column.categories)
        spec |= {"categories": inner, "texts": texts, "ordered": bool(column.ordered)}
        return spec, column.codes, texts
    codes, distinct = pd.factorize(column)
    if isinstance(column, pd.DatetimeIndex):
        spec = {"dtype": "datetime", "unit": column.unit, "zone": _zone_name(column.tz)}
    elif (
        not (
            isinstance(column, pd.PeriodIndex)
            or pd.api.types.infer_dtype(distinct) in ("string", "empty")
            or (isinstance(column.dtype, np.dtype) and column.dtype.kind in "iuf")
        )
        or "" in distinct
    ):  # as plain text, "" would read back as missing
        spec["json"] = True
        return spec, codes, [json.dumps(encode_value(value)) for value in distinct]
    return spec, codes, distinct.astype(str).tolist()


def decode_column(spec: Spec, codes: Array, texts: list[str]) -> pd.Series:
    """Invert :func:`encode_column`."""
    dtype = spec["dtype"]
    if dtype == "category":
        known = spec["texts"]
        categories = decode_column(spec["categories"], np.arange(len(known)), known)
        places = np.r_[pd.Index(known, dtype=object).get_indexer(texts), -1]
        return pd.Series(pd.Categorical.from_codes(places[codes], categories, spec["ordered"]))
    if dtype == "datetime":
        distinct = _in_zone(texts, spec["zone"]).as_unit(spec["unit"])
    elif spec.get("json"):
        values = [decode_value(json.loads(text)) for text in texts]
        distinct = pd.Series(values, dtype=object).astype(dtype)
    else:
        # Before pandas 3, "str" means NumPy's fixed-width text.
        dtype = pd.Series([""]).dtype if dtype == "str" else dtype
        distinct = pd.Series(texts, dtype=object).astype(dtype)
    column = distinct.array.take(codes, allow_fill=bool((codes < 0).any()))
    return pd.Series(column, dtype=distinct.dtype)
