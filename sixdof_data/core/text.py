"""Text files, which are UTF-8."""

import csv
import io
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any, TextIO

from sixdof_data.core.errors import SixdofError


@contextmanager
def open_text(path: Path) -> Iterator[TextIO]:
    """Another encoding is refused: guessing would change people's names and classes."""
    try:
        with path.open(encoding="utf-8-sig") as file:
            yield file
    except UnicodeDecodeError:
        kind = "CSV UTF-8" if path.suffix.lower() == ".csv" else "UTF-8"
        raise SixdofError(f"{path} is not UTF-8 text; save it as {kind}.") from None


def read_text(path: Path, limit_mib: int = 256) -> str:
    if path.stat().st_size > limit_mib << 20:
        raise SixdofError(f"{path} is over the limit of {limit_mib} MiB; check that it is the right file.")
    with open_text(path) as file:
        text = file.read()
    if "\0" in text:
        line = text.count("\n", 0, text.index("\0")) + 1
        raise SixdofError(f"{path}, line {line} has zero bytes; restore the file, or save it as UTF-8.")
    return text


def csv_bytes(rows: Iterable[Sequence[Any]]) -> bytes:
    text = io.StringIO()
    csv.writer(text, lineterminator="\n").writerows(rows)
    return text.getvalue().encode()
