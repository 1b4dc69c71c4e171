"""Outputs that appear whole or not at all."""

import os
import shutil
import uuid
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from sixdof_schemas.errors import SixdofError

PARTIAL_SUFFIX = ".sixdof-partial"


def flush_to_disk(path: Path) -> None:
    with path.open("r+b") as file:
        os.fsync(file.fileno())


@contextmanager
def atomic_output(path: Path, *, contested: bool = False) -> Iterator[Path]:
    """Yield a path to write to; it replaces `path` when the block ends without an error.

    `contested` is for a file that other processes may be writing at the same moment.
    """
    path.parent.mkdir(parents=True, exist_ok=True)
    partial = path.with_name(f".{uuid.uuid4().hex if contested else path.name}{PARTIAL_SUFFIX}")
    try:
        yield partial
        flush_to_disk(partial)
        try:
            partial.replace(path)
        except PermissionError:  # Windows will not replace the winner's copy while it is being read
            if not (contested and path.exists()):
                raise
    finally:
        partial.unlink(missing_ok=True)


def write_bytes(path: Path, *parts: bytes | memoryview) -> None:
    with atomic_output(path) as partial, partial.open("wb") as file:
        file.writelines(parts)


def write_text(path: Path, text: str) -> None:
    write_bytes(path, text.encode())


@contextmanager
def atomic_folder(path: Path) -> Iterator[Path]:
    """Yield a folder to fill; it becomes `path`, which must be new or empty."""
    if path.exists() and (not path.is_dir() or any(path.iterdir())):
        raise SixdofError(f"{path} exists and is not an empty folder; name a new folder.")
    path = path.resolve()
    partial = path.with_name(f".{path.name}{PARTIAL_SUFFIX}")
    shutil.rmtree(partial, ignore_errors=True)
    partial.mkdir(parents=True)
    try:
        yield partial
        if path.exists():
            path.rmdir()
        partial.rename(path)
    finally:
        shutil.rmtree(partial, ignore_errors=True)
