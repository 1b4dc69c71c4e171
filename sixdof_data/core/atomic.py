"""Outputs that appear whole or not at all."""

import os
import shutil
import time
import uuid
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from sixdof_data.core.errors import SixdofError

PARTIAL_SUFFIX = ".sixdof-partial"
_PAUSES_S = (0.01, 0.03, 0.1, 0.3, 1, 3)


def flush_to_disk(path: Path) -> None:
    with path.open("r+b") as file:
        os.fsync(file.fileno())


def rename(source: Path, destination: Path) -> Path:
    """Windows refuses while a virus scanner or an indexer has a new file open, so wait for it."""
    for pause_s in _PAUSES_S:
        with suppress(PermissionError):
            return source.replace(destination)
        time.sleep(pause_s)
    return source.replace(destination)


def new_folder_in(parent: Path) -> Path:
    """One that no other process has. Its name is short, for Windows' limit on paths."""
    (folder := parent / uuid.uuid4().hex[:12]).mkdir()
    return folder


@contextmanager
def atomic_output(path: Path, *, contested: bool = False) -> Iterator[Path]:
    """Yield a path to write to; it replaces `path` when the block ends without an error.

    `contested` is for a new file that other processes may be writing, with the same bytes, at that moment.
    """
    path.parent.mkdir(parents=True, exist_ok=True)
    partial = path.with_name(f".{uuid.uuid4().hex if contested else path.name}{PARTIAL_SUFFIX}")
    try:
        yield partial
        if not (contested and path.exists()):
            flush_to_disk(partial)
            rename(partial, path)
    except OSError as error:
        if not (contested and path.exists()):  # Windows will not replace the winner's copy while it is read
            error.filename = str(path) if error.filename in (None, str(partial)) else error.filename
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
    """Yield a folder to fill; it becomes `path`, which must be new or empty.

    What earlier attempts left is cleared. If one of them is still running, it fails and publishes nothing.
    """
    if path.exists() and (not path.is_dir() or any(path.iterdir())):
        raise SixdofError(f"{path} exists and is not an empty folder; name a new folder.")
    whole = path.resolve()
    (attempts := whole.with_name(f".{whole.name}{PARTIAL_SUFFIX}")).mkdir(parents=True, exist_ok=True)
    own = new_folder_in(attempts)
    try:
        (own / "claim").touch()
        (own / "old").mkdir()
        for other in set(attempts.iterdir()) - {own}:
            with suppress(OSError):
                other.rename(own / "old" / other.name)  # in one step, so that it is never published in part
        shutil.rmtree(own / "old", ignore_errors=True)
        (partial := own / "new").mkdir()
        yield partial
        if not (own / "claim").exists():
            raise SixdofError(f"Another sixdof command has taken over {path}; wait for it.")
        if whole.exists():
            whole.rmdir()
        rename(partial, whole)
    except OSError as error:
        error.filename = error.filename or str(path)
        raise
    finally:
        shutil.rmtree(own, ignore_errors=True)
        with suppress(OSError):
            attempts.rmdir()
