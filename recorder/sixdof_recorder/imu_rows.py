"""Rows in imu.csv's format, read as they arrive from a growing file, a pipe or standard input."""

import io
import math
import sys
import threading
import time
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from queue import Empty, Full, Queue
from typing import Self

import numpy as np

from sixdof_data.core.arrays import Floats
from sixdof_data.core.errors import SixdofError
from sixdof_data.core.table_cells import NO_VALUE, SEPARATORS, column_key, is_number, split_line, to_number
from sixdof_schemas.columns import column_names
from sixdof_schemas.raw import ImuRow

STANDARD_INPUT = Path("-")
_COLUMNS = column_names(ImuRow)

# All of these are our choices.
_MAX_LINE_BYTES = 1 << 16
_MAX_LINES_ABOVE_HEADER = 100
_MAX_WAITING_ROWS = 100_000  # over ten seconds of the fastest sensors; the reader then waits
_LOOK_EVERY_S = 0.002  # at a file's end, for more


@dataclass(frozen=True, slots=True, eq=False)
class ArrivedRows:
    rows: Floats  # (n, 7): time_s, ax, ay, az, gx, gy, gz
    arrived_host_s: Floats  # (n,), by time.perf_counter


@dataclass(frozen=True, slots=True)
class _Header:
    separator: str
    titles: list[str]

    @staticmethod
    def of(line: str) -> "_Header | None":
        for separator in SEPARATORS:
            titles = [column_key(title) for title in split_line(line.lstrip("# "), separator)]
            if all(titles.count(name) == 1 for name in _COLUMNS):
                return _Header(separator, titles)
        return None


def parse_rows(lines: Iterator[str], source: str) -> Iterator[list[float]]:
    """Each row's seven numbers. Titles, comments, empty rows and rows that lack a value are passed over."""
    header = None
    for number, line in enumerate(lines, 1):
        if header is None:
            header = _Header.of(line)
            if header is None and number >= _MAX_LINES_ABOVE_HEADER:
                break
            continue
        cells = split_line(line, header.separator)
        if not any(cells) or cells[0].startswith("#"):
            continue
        if len(cells) < len(header.titles) or any(cells[len(header.titles) :]):
            raise SixdofError(
                f"{source}, line {number}: {len(cells)} values under {len(header.titles)} columns; "
                "send one whole row a line."
            )
        cells = [cells[header.titles.index(name)] for name in _COLUMNS]
        row = [to_number(cell, header.separator) for cell in cells]
        if all(map(math.isfinite, row)):
            yield row
        elif (new_header := _Header.of(line)) is not None:  # the sender has started again
            header = new_header
        else:
            _require_numbers(cells, header.separator, f"{source}, line {number}")
    if header is None:
        raise SixdofError(f"{source} has no header with all columns; start it with {','.join(_COLUMNS)}.")


def _require_numbers(cells: list[str], separator: str, place: str) -> None:
    for name, cell in zip(_COLUMNS, cells, strict=True):
        if cell not in NO_VALUE and not is_number(cell, separator):
            raise SixdofError(f"{place}: {name} is {cell[:40]!r}; send a number there.")


class ImuRows:
    """Reads in a thread of its own, so that each row's arrival is timed and a silent pipe blocks nothing.

    With `follow`, a file gives the rows that are added to it from now on, and never ends.
    """

    def __init__(self, source: Path, *, follow: bool) -> None:
        if source != STANDARD_INPUT and (not source.exists() or source.is_dir()):
            raise SixdofError(f"{source} is no file or pipe; correct its name, or give - for standard input.")
        self.name = "Standard input" if source == STANDARD_INPUT else str(source)
        self.has_ended = False
        self._source = source
        self._follow = follow and source != STANDARD_INPUT and source.is_file()
        self._old_bytes_left = source.stat().st_size if self._follow else -1
        self._closed = threading.Event()
        # A row with its arrival; then None at the end, or the error.
        self._waiting: Queue[list[float] | SixdofError | None] = Queue(_MAX_WAITING_ROWS)

    def __enter__(self) -> Self:
        threading.Thread(target=self._read, daemon=True).start()
        return self

    def __exit__(self, *_: object) -> None:
        self._closed.set()

    def take(self, wait_s: float = 0) -> ArrivedRows:
        """The rows since the last call, after waiting up to `wait_s` for the first. Raises at a bad row."""
        arrived: list[list[float]] = []
        while not self.has_ended and len(arrived) < _MAX_WAITING_ROWS:
            try:
                item = self._waiting.get(timeout=0 if arrived else wait_s)
            except Empty:
                break
            if isinstance(item, SixdofError):
                raise item
            if item is None:
                self.has_ended = True
            else:
                arrived.append(item)
        table = np.array(arrived).reshape(-1, len(_COLUMNS) + 1)
        return ArrivedRows(table[:, :-1], table[:, -1])

    def _read(self) -> None:
        try:
            for row in parse_rows(self._lines(), self.name):
                if self._old_bytes_left < 0:
                    self._hand_over([*row, time.perf_counter()])
            self._hand_over(None)
        except SixdofError as error:
            self._hand_over(error)
        except UnicodeDecodeError:
            self._hand_over(SixdofError(f"{self.name} is not UTF-8 text; send rows as imu.csv has them."))
        except OSError as error:
            self._hand_over(SixdofError(f"{self.name} cannot be read ({error}); check the sensor's program."))

    def _hand_over(self, item: list[float] | SixdofError | None) -> None:
        while not self._closed.is_set():
            try:
                self._waiting.put(item, timeout=_LOOK_EVERY_S)
                return
            except Full:
                continue

    def _lines(self) -> Iterator[str]:
        """Whole lines only: a last one with no line end may have been cut inside a number."""
        # Unbuffered, since Python cannot exit while a thread waits inside a buffered read of standard input.
        is_standard = self._source == STANDARD_INPUT
        with io.FileIO(sys.stdin.fileno() if is_standard else self._source, closefd=not is_standard) as file:
            unfinished = b""
            while not self._closed.is_set():
                piece = file.read(_MAX_LINE_BYTES)
                if not piece:
                    if not self._follow:
                        return
                    time.sleep(_LOOK_EVERY_S)
                    continue
                self._old_bytes_left -= len(piece)
                *lines, unfinished = (unfinished + piece).split(b"\n")
                if len(unfinished) > _MAX_LINE_BYTES:
                    raise SixdofError(f"{self.name} has a line of over 64 kB; end each row with a line feed.")
                for line in lines:
                    yield line.decode("utf-8-sig").rstrip("\r")
