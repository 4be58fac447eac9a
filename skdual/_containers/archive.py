"""The file format of a saved Attribution: arrays, and a JSON header for the labels."""

import json
from os import PathLike
from pathlib import Path
from typing import Any
from zipfile import BadZipFile

import numpy as np
import pandas as pd

from skdual._containers.axis import Origin
from skdual._containers.codec import decode_column, decode_value, encode_column, encode_value
from skdual._files import replacing

FORMAT_VERSION = 1
_NUMERIC = ("values", "base_values", "prediction", "error", "fold", "coefficients")


def write_archive(path: str | PathLike[str], fields: dict[str, Any]) -> None:
    """Save the fields of an Attribution."""
    arrays = {name: fields[name] for name in _NUMERIC if fields[name] is not None}
    index, data = fields["index"], fields["data"]
    columns = {f"index_{k}": index.get_level_values(k) for k in range(index.nlevels)}
    if data.dtype == object:
        frame = pd.DataFrame(data).infer_objects()
        columns |= {f"data_{k}": frame[k] for k in frame}
    else:
        arrays["data"] = data
    header: dict[str, Any] = {
        "scale": fields["scale"],
        "positive_class": encode_value(fields["positive_class"]),
        "feature_names": [encode_value(name) for name in fields["feature_names"]],
        "index_names": [encode_value(name) for name in index.names],
        "index_freq": index.freqstr if isinstance(index, pd.DatetimeIndex) else None,
        "columns": {},
    }
    if (origin := fields["origin"]) is not None:
        header["origin"] = {name: getattr(origin, name) for name in ("size", "labelled", "by_fold")}
        arrays |= {} if origin.rows is None else {"origin_rows": origin.rows}
    for name, column in columns.items():
        spec, arrays[name], texts = encode_column(column)
        header["columns"][name] = {"spec": spec, "texts": texts}
    encoded = np.frombuffer(json.dumps(header).encode(), dtype=np.uint8)
    with replacing(Path(path)) as file:
        np.savez(file, format_version=FORMAT_VERSION, header=encoded, **arrays)


def read_archive(path: str | PathLike[str]) -> dict[str, Any]:
    """Return the fields of a saved Attribution."""
    try:
        with open(path, "rb") as file:
            arrays = dict(np.load(file, allow_pickle=False))
        version, header = int(arrays["format_version"]), arrays["header"]
    except (BadZipFile, EOFError, KeyError, TypeError, ValueError) as error:
        raise ValueError(
            f"{path} is not a file written by Attribution.save, or it is damaged."
        ) from error
    if version > FORMAT_VERSION:
        raise ValueError(
            f"{path} has format version {version}, and this skdual reads up to "
            f"{FORMAT_VERSION}. Upgrade skdual."
        )
    header = json.loads(header.tobytes())
    columns = {
        name: decode_column(column["spec"], arrays[name], column["texts"])
        for name, column in header["columns"].items()
    }
    names = [decode_value(name) for name in header["index_names"]]
    levels = [columns.pop(f"index_{k}") for k in range(len(names))]
    if len(levels) > 1:
        index = pd.MultiIndex.from_arrays(levels, names=names)
    else:
        index = pd.Index(levels[0], dtype=levels[0].dtype, name=names[0])
    if header["index_freq"]:
        index = pd.DatetimeIndex(index, freq="infer")
    origin = header.get("origin")
    return {name: arrays.get(name) for name in _NUMERIC} | {
        "origin": origin and Origin(**origin, rows=arrays.get("origin_rows")),
        "data": pd.DataFrame(columns).to_numpy(dtype=object) if columns else arrays["data"],
        "index": index,
        "scale": header["scale"],
        "positive_class": decode_value(header["positive_class"]),
        "feature_names": [decode_value(name) for name in header["feature_names"]],
    }
