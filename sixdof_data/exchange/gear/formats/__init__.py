"""The formats of tracker logs. A new one is a file here, as `LogReader` describes, and a line below.

The command line imports this for its choices, so the formats themselves are loaded on demand.
"""

from __future__ import annotations

from collections.abc import Iterator
from importlib import import_module
from pathlib import Path
from typing import TYPE_CHECKING, Protocol, cast

from sixdof_data.core.errors import SixdofError

if TYPE_CHECKING:
    from sixdof_data.core.tables import Top
    from sixdof_data.exchange.gear.log_format import LogFormat
    from sixdof_data.exchange.gear.log_values import LogRows

# In the order in which they are tried on a log.
FORMAT_NAMES = (
    "motive",
    "aria",
    "unity",
    "tum",
    "table",
)


class LogReader(Protocol):
    """What a format's file defines."""

    DEFAULTS: LogFormat

    def recognises(self, top: Top) -> bool:
        """Whether a log's first lines are of this format."""

    def read(self, path: Path, form: LogFormat) -> Iterator[LogRows]:
        """The log, a block at a time. `form` is DEFAULTS with the user's options over them."""


def choose_format(path: Path, name: str | None) -> LogReader:
    """The format of that name, or else the first that recognises the log."""
    from sixdof_data.core.tables import read_top

    top = read_top(path)
    if not any(any(cells) for cells in top.rows):
        raise SixdofError(f"{path} is empty; export the log again.")
    if name is None:
        return next(reader for reader in map(_load, FORMAT_NAMES) if reader.recognises(top))
    if name not in FORMAT_NAMES:
        raise SixdofError(f"There is no log format {name!r}; use one of {', '.join(FORMAT_NAMES)}.")
    return _load(name)


def _load(name: str) -> LogReader:
    return cast(LogReader, import_module(f"{__name__}.{name}"))
