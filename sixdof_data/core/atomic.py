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
_PAUSES_S = (0.01, 0.03, 0.1, 0.3, 1, 3)  # between attempts to rename; our choice, 4.4 s in all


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
    folder = parent / uuid.uuid4().hex[:12]
    folder.mkdir()
    return folder


@contextmanager
def atomic_output(path: Path, *, contested: bool = False) -> Iterator[Path]:
    """Yield a path to write to; it replaces `path` when the block ends without an error.

    `contested` is for a new file that other processes may be writing, with the same bytes, at that moment.
    """
    path.parent.mkdir(parents=True, exist_ok=True)
    own_name = uuid.uuid4().hex if contested else path.name
    partial = path.with_name(f".{own_name}{PARTIAL_SUFFIX}")

    def another_process_won() -> bool:
        return contested and path.exists()

    try:
        yield partial
        if not another_process_won():
            flush_to_disk(partial)
            rename(partial, path)
    except OSError as error:
        if another_process_won():
            return  # Windows will not replace the winner's copy while it is read
        if error.filename in (None, str(partial)):
            error.filename = str(path)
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
    attempts = whole.with_name(f".{whole.name}{PARTIAL_SUFFIX}")
    attempts.mkdir(parents=True, exist_ok=True)
    own = new_folder_in(attempts)
    claim = own / "claim"  # it vanishes if a later attempt clears this one
    try:
        claim.touch()
        _clear_other_attempts(attempts, own)
        partial = own / "new"
        partial.mkdir()
        yield partial
        if not claim.exists():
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


def _clear_other_attempts(attempts: Path, own: Path) -> None:
    """Each is moved away in one step before it is deleted, so that it can never be published in part."""
    discarded = own / "old"
    discarded.mkdir()
    for other in set(attempts.iterdir()) - {own}:
        with suppress(OSError):
            other.rename(discarded / other.name)
    shutil.rmtree(discarded, ignore_errors=True)
