"""The one exception family for problems that a user can put right."""

from collections.abc import Iterator
from contextlib import contextmanager


class SixdofError(Exception):
    """A problem in data or a device. The message gives the place, the cause and the remedy."""


def describe_os_error(error: OSError) -> str:
    """Say what the operating system refused, without Python's own notation."""
    place = f"{error.filename}: " if error.filename else ""
    return f"{place}{error.strerror or error}"


@contextmanager
def resumable(doing: str) -> Iterator[None]:
    """For work that the operating system may stop, as on a full disk, and that loses nothing by it."""
    try:
        yield
    except KeyboardInterrupt as interrupt:
        interrupt.add_note(f"{doing} is not finished; the same command goes on.")
        raise
    except OSError as error:
        raise SixdofError(
            f"{doing} stopped: {describe_os_error(error)}. Put that right and run the same command; "
            "what was finished is kept."
        ) from None
