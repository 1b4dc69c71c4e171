"""One writer at a time in a dataset."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import filelock

from sixdof_schemas.errors import SixdofError

STATE_FOLDER = ".sixdof"


@contextmanager
def writing(folder: Path) -> Iterator[None]:
    """The operating system releases the lock when its holder dies, so it is never stale."""
    (folder / STATE_FOLDER).mkdir(parents=True, exist_ok=True)
    lock = filelock.FileLock(folder / STATE_FOLDER / "lock", timeout=1)
    try:
        lock.acquire()
    except filelock.Timeout:
        raise SixdofError(
            f"Another sixdof command is writing to {folder}; wait for it, then run this again."
        ) from None
    try:
        yield
    finally:
        lock.release()
