"""Writing a file so that a failure leaves the earlier one intact."""

import os
import re
import uuid
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import BinaryIO


def new_draft(path: Path) -> Path:
    """Return a hidden name under which to write ``path``. Drafts of killed runs are removed."""
    pattern = re.compile(rf"\.{re.escape(path.name)}\.[0-9a-f]{{32}}\.tmp")
    for name in filter(pattern.fullmatch, os.listdir(path.parent)):
        path.with_name(name).unlink(missing_ok=True)
    return path.with_name(f".{path.name}.{uuid.uuid4().hex}.tmp")


@contextmanager
def writing(path: Path) -> Iterator[BinaryIO]:
    """Yield a new file, which is on the disk once the block ends."""
    with path.open("xb") as file:
        yield file
        file.flush()
        os.fsync(file.fileno())


@contextmanager
def replacing(path: Path) -> Iterator[BinaryIO]:
    """Yield a new file that takes the place of ``path`` once it is complete."""
    if not path.parent.is_dir():
        raise FileNotFoundError(f"The folder {path.parent} does not exist. Create it first.")
    draft = new_draft(path)
    try:
        with writing(draft) as file:
            yield file
        draft.replace(path)
    finally:
        draft.unlink(missing_ok=True)
