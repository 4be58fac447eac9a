"""A folder of tables with a manifest.

New tables go under unused names, and replacing the manifest is the one step that
commits them. Only then are the previous save's files removed.
"""

import hashlib
import io
import json
import os
from collections.abc import Callable, Iterator, Mapping
from functools import partial
from importlib.metadata import version
from itertools import count
from os import PathLike
from pathlib import Path
from typing import Any

import pandas as pd

from skdual._files import replacing
from skdual._optional import import_extra
from skdual._version import __version__
from skdual.report._formats import read_table, write_table

FORMAT_VERSION = 1
_KIND = "skdual tables"
_MANIFEST = "manifest.json"


def save_tables(
    directory: Path, tables: Mapping[str, pd.DataFrame], format: str, facts: dict[str, Any]
) -> None:
    """Write the tables, and a manifest that also holds ``facts``."""
    if format == "parquet":
        import_extra("pyarrow", "parquet")
    directory.mkdir(parents=True, exist_ok=True)
    earlier = {}
    if (directory / _MANIFEST).exists():
        try:
            earlier = _read_manifest(directory)["files"]
        except ValueError as error:
            raise FileExistsError(f"{error} It is left as it is; save to another folder.") from None
    written: list[Path] = []
    files = {}
    try:
        for name, table in tables.items():
            path = next(path for path in _names(directory, name, format) if not _taken(path))
            with path.open("xb") as file:
                written.append(path)
                columns = write_table(table, file, format)
                file.flush()
                os.fsync(file.fileno())
            files[name] = {
                "file": path.name,
                "shape": table.shape,
                "sha256": _digest(path),
                "columns": columns,
            }
        libraries = {name: version(name) for name in ("numpy", "pandas", "scikit-learn", "scipy")}
        manifest = {"kind": _KIND, "format_version": FORMAT_VERSION, "format": format, **facts}
        manifest |= {"versions": {"skdual": __version__} | libraries, "files": files}
        with replacing(directory / _MANIFEST) as draft:
            draft.write(json.dumps(manifest, indent=2).encode())
    except BaseException:
        if not _is_committed(directory, files):
            for path in written:
                path.unlink()
        raise
    for entry in earlier.values():
        path = directory / entry["file"]
        # A file that has been edited since is the user's now.
        if path not in written and path.is_file() and _digest(path) == entry["sha256"]:
            path.unlink()


def load_tables(directory: str | PathLike[str]) -> dict[str, pd.DataFrame]:
    """Read what ``DualInterpretationResult.save`` wrote, with the columns' types.

    The keys are those of ``to_tables()``, less any tables that were too large to save.
    """
    directory = Path(directory)
    manifest = _read_manifest(directory)
    tables = {}
    for name, entry in manifest["files"].items():
        path = directory / entry["file"]
        read = partial(read_table, path, manifest["format"], entry["columns"])
        table = read() if _digest(path) == entry["sha256"] else _if_unedited(read, entry["sha256"])
        if table is None:
            raise ValueError(
                f"{path} has changed since it was saved, so its values and types cannot be "
                "trusted: spreadsheets rewrite dates and round numbers. Save again, or read "
                "it with pandas."
            )
        tables[name] = table
    return tables


def _if_unedited(read: Callable[[], pd.DataFrame], digest: str) -> pd.DataFrame | None:
    """Return a rewritten CSV's table if only its form differs, as with Windows line ends."""
    again = io.BytesIO()
    try:
        table = read()
        write_table(table, again, "csv")
    except (TypeError, ValueError):
        return None
    return table if hashlib.sha256(again.getvalue()).hexdigest() == digest else None


def _read_manifest(directory: Path) -> dict[str, Any]:
    path = directory / _MANIFEST
    if not path.exists():
        raise FileNotFoundError(f"{directory} has no {_MANIFEST}. Pass a folder written by save.")
    try:
        manifest: dict[str, Any] = json.loads(path.read_bytes())
        ours, saved = manifest["kind"] == _KIND, int(manifest["format_version"])
    except (KeyError, TypeError, ValueError):
        ours = False
    if not ours:
        raise ValueError(f"{path} was not written by skdual, or is damaged.")
    if saved > FORMAT_VERSION:
        raise ValueError(
            f"{path} has format version {saved}, and this skdual reads up to {FORMAT_VERSION}. "
            "Upgrade skdual."
        )
    if any(Path(entry["file"]).name != entry["file"] for entry in manifest["files"].values()):
        raise ValueError(f"{path} names files outside its folder.")
    return manifest


def _is_committed(directory: Path, files: dict[str, Any]) -> bool:
    """Say whether an interruption came after the manifest was replaced."""
    if not files or not (directory / _MANIFEST).exists():
        return False
    return bool(_read_manifest(directory)["files"] == json.loads(json.dumps(files)))


def _names(directory: Path, name: str, suffix: str) -> Iterator[Path]:
    yield directory / f"{name}.{suffix}"
    yield from (directory / f"{name}.{number}.{suffix}" for number in count(2))


def _taken(path: Path) -> bool:
    return path.exists() or path.is_symlink()


def _digest(path: Path) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()
