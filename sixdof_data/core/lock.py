"""One writer at a time in a folder."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import filelock

from sixdof_data.core.errors import SixdofError

STATE_FOLDER = ".sixdof"


@contextmanager
def writing(folder: Path) -> Iterator[None]:
    """The operating system releases the lock when its holder dies, so it is never stale."""
    if folder.is_file():
        raise SixdofError(f"{folder} is a file; name a folder.")
    (folder / STATE_FOLDER).mkdir(parents=True, exist_ok=True)
    try:
        lock = filelock.FileLock(folder / STATE_FOLDER / "lock").acquire(timeout=1)
    except filelock.Timeout:
        raise SixdofError(
            f"Another sixdof command is writing to {folder}; wait for it, then run this again."
        ) from None
    with lock:
        yield
