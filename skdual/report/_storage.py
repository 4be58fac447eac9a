"""A folder of tables with a manifest.

Tables are written in a hidden folder, and then moved to unused names. Replacing the
manifest is the one step that commits them. A journal in the hidden folder lists the old
files and the new, so that wherever a save stops, the losing side can be removed.
"""

import hashlib
import io
import json
import shutil
import tempfile
import warnings
from collections.abc import Callable, Iterator, Mapping
from functools import partial
from importlib.metadata import version
from itertools import count
from os import PathLike
from pathlib import Path
from typing import Any

import pandas as pd

from skdual._files import replacing, writing
from skdual._optional import import_extra
from skdual._version import __version__
from skdual.report._formats import read_table, write_table

FORMAT_VERSION = 1
_KIND = "skdual tables"
_MANIFEST = "manifest.json"
_STAGE = ".skdual-saving-"
_JOURNAL = "journal.json"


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
    for stage in directory.glob(f"{_STAGE}*"):  # of saves that were killed
        _close(stage)
    stage = Path(tempfile.mkdtemp(prefix=_STAGE, dir=directory))
    try:
        files = {}
        for name, table in tables.items():
            free = next(path for path in _names(directory, name, format) if not _taken(path))
            with writing(stage / free.name) as file:
                columns = write_table(table, file, format)
            files[name] = {
                "file": free.name,
                "shape": table.shape,
                "sha256": _digest(stage / free.name),
                "columns": columns,
            }
        with replacing(stage / _JOURNAL) as file:
            file.write(json.dumps([*earlier.values(), *files.values()]).encode())
        for entry in files.values():
            if _taken(directory / entry["file"]):
                raise FileExistsError(f"{entry['file']} appeared during this save. Save again.")
            (stage / entry["file"]).rename(directory / entry["file"])
        libraries = {name: version(name) for name in ("numpy", "pandas", "scikit-learn", "scipy")}
        manifest = {"kind": _KIND, "format_version": FORMAT_VERSION, "format": format, **facts}
        manifest |= {"versions": {"skdual": __version__} | libraries, "files": files}
        with writing(stage / _MANIFEST) as file:
            file.write(json.dumps(manifest, indent=2).encode())
        (stage / _MANIFEST).replace(directory / _MANIFEST)
    finally:
        _close(stage)
    _warn_of_omitted(facts["omitted"], stacklevel=4)


def _close(stage: Path) -> None:
    """Remove a save's hidden folder, and the files in its journal that the manifest lacks."""
    directory = stage.parent
    listed = json.loads((stage / _JOURNAL).read_bytes()) if (stage / _JOURNAL).exists() else []
    current = _read_manifest(directory)["files"] if (directory / _MANIFEST).exists() else {}
    in_use = {entry["file"] for entry in current.values()}
    for entry in listed:
        path = directory / Path(entry["file"]).name
        # A file that has been edited since is the user's now.
        if path.name not in in_use and path.is_file() and _digest(path) == entry["sha256"]:
            path.unlink()
    shutil.rmtree(stage, ignore_errors=True)


def load_tables(directory: str | PathLike[str]) -> dict[str, pd.DataFrame]:
    """Read what ``DualInterpretationResult.save`` wrote, with the columns' types.

    Parameters
    ----------
    directory : path-like
        The folder of the save.

    Returns
    -------
    dict of DataFrame
        The tables of ``to_tables()``, less any that were too large to save, which a warning names.

    Examples
    --------
    >>> from skdual import DualInterpretationResult, WeightMatrix
    >>> W = WeightMatrix.from_array([[0.75, 0.25]], [1.0, 2.0])
    >>> DualInterpretationResult.from_weights(W).save("tables")
    >>> load_tables("tables")["dual_observation_weights"]["weight"].tolist()
    [0.75, 0.25]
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
    _warn_of_omitted(manifest["omitted"], stacklevel=3)
    return tables


def _warn_of_omitted(names: list[str], stacklevel: int) -> None:
    if names:
        warnings.warn(
            f"The tables {names} passed the size limit, and were not saved. To have them, save "
            "fewer queries, or raise the limit with skdual.set_config(max_bytes=...).",
            stacklevel=stacklevel,
        )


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


def _names(directory: Path, name: str, suffix: str) -> Iterator[Path]:
    yield directory / f"{name}.{suffix}"
    yield from (directory / f"{name}.{number}.{suffix}" for number in count(2))


def _taken(path: Path) -> bool:
    return path.exists() or path.is_symlink()


def _digest(path: Path) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()
