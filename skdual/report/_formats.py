"""One table as CSV or Parquet, with its columns' types kept beside it."""

from pathlib import Path
from typing import BinaryIO

import numpy as np
import pandas as pd

from skdual._containers.codec import Spec, decode_column, encode_column
from skdual._optional import import_extra

# A spreadsheet runs text that starts like this. A leading apostrophe keeps it text.
_FORMULA_STARTS = ("=", "+", "-", "@", "\t", "\r", "\n", "'")
_ROWS_PER_WRITE = 2**16


def _is_plain(column: pd.Series) -> bool:
    return isinstance(column.dtype, np.dtype) and column.dtype.kind in "biuf"


def write_table(table: pd.DataFrame, file: BinaryIO, format: str) -> dict[str, Spec]:
    """Write a table, and return what :func:`read_table` needs to restore its columns."""
    specs: dict[str, Spec] = {}
    stored = {}
    for name, column in table.items():
        if _is_plain(column):
            specs[name], stored[name] = {"dtype": str(column.dtype), "plain": True}, column
            continue
        specs[name], codes, texts = encode_column(column)
        if format == "parquet" and specs[name]["dtype"] == "datetime":
            zone = specs[name]["zone"]  # under the name that can be read back
            specs[name]["plain"] = True
            stored[name] = column.dt.tz_convert(zone) if zone else column
        elif format == "parquet":
            stored[name] = pd.Index(texts, dtype="string").array.take(codes, allow_fill=True)
        else:
            stored[name] = pd.Categorical.from_codes(codes, [_field(text) for text in texts])
    frame = pd.DataFrame(stored, copy=False)
    if format == "parquet":
        frame.to_parquet(file, index=False)
    else:
        _write_csv(frame, file)
    return specs


def _field(text: str) -> str:
    """Return a label as a CSV field."""
    if text.lstrip(" ").startswith(_FORMULA_STARTS):
        text = f"'{text}"
    return '"' + text.replace('"', '""') + '"'


def _write_csv(frame: pd.DataFrame, file: BinaryIO) -> None:
    """Write numbers and ready-made fields, formatting each distinct value once.

    These tables repeat most of their values, and ``to_csv`` would format every cell.
    """
    file.write((",".join(frame.columns.map(_header)) + "\n").encode())
    for start in range(0, len(frame), _ROWS_PER_WRITE):
        columns = []
        for _, column in frame.iloc[start : start + _ROWS_PER_WRITE].items():
            codes, distinct = pd.factorize(column)
            fields = np.array([*map(str, distinct.tolist()), ""], dtype=object)
            columns.append(fields[codes].tolist())
        file.write(("\n".join(map(",".join, zip(*columns, strict=True))) + "\n").encode())


def _header(name: str) -> str:
    return name if name.isidentifier() else _field(name)


def read_table(path: Path, format: str, specs: dict[str, Spec]) -> pd.DataFrame:
    """Invert :func:`write_table`."""
    if format == "parquet":
        import_extra("pyarrow", "parquet")
        table = pd.read_parquet(path)
    else:
        # Python parses floats exactly, which pandas 2 does not do by default.
        table = pd.read_csv(
            path, header=0, names=list(specs), dtype=object, keep_default_na=False, na_values=[""]
        )
        for name, spec in specs.items():
            if spec.get("plain"):
                column, dtype = table[name], spec["dtype"]
                table[name] = column == "True" if dtype == "bool" else column.astype(dtype)
    for name, spec in specs.items():
        if not spec.get("plain"):
            codes, distinct = pd.factorize(table[name])
            texts = [text.removeprefix("'") if format == "csv" else text for text in distinct]
            table[name] = decode_column(spec, codes, texts)
        elif spec["dtype"] == "datetime":  # Parquet has no unit of seconds
            table[name] = table[name].dt.as_unit(spec["unit"])
    return table
