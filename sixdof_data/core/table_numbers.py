"""A whole table of numbers, whose header may be missing or in any words."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from sixdof_data.core.arrays import Floats, Ints
from sixdof_data.core.errors import SixdofError
from sixdof_data.core.table_cells import (
    LOST_VALUE,
    NO_VALUE,
    ROW_NUMBER,
    WHITESPACE,
    count_numbers,
    find_separator,
    is_number,
    is_row_of_units,
    not_a_number,
    plain,
    split_line,
    split_rows,
    to_number,
)
from sixdof_data.core.text import read_text

TOP_LINES = 100  # titles, comments and the header are looked for in these
MAX_CELLS = 50_000_000
_MIN_NUMBERS_IN_A_ROW = 3  # a title may hold a rate or a version, but seldom three numbers


@dataclass(frozen=True, slots=True, eq=False)
class NumberTable:
    """The rows under a file's titles. `numbers` gives their values, checked."""

    path: Path
    values: Floats  # (rows, columns); NaN where a cell is empty, missing or text
    line: Ints  # of each row, from 1
    header: Sequence[str] = ()  # as written; empty if there is none
    titles: Sequence[Sequence[str]] = ()  # the cells of each line above the rows that is not empty
    cells: Sequence[Sequence[str]] | None = None  # None if every cell is a number
    separator: str = ","

    def __len__(self) -> int:
        return len(self.line)

    @property
    def widths(self) -> Ints:
        """The number of cells in each row, up to the last that is not empty."""
        if self.cells is None:
            return np.full(len(self), self.values.shape[1])
        return np.array([len(row) for row in self.cells], int)

    def error(self, row: int | np.integer[Any], problem: str) -> SixdofError:
        return SixdofError(f"{self.path}, line {self.line[row]}: {problem}")

    def words(self, column: int) -> list[str]:
        """Each row's text in a column."""
        if self.cells is None:
            return [f"{value:.15g}" for value in self.values[:, column]]
        return [row[column] if column < len(row) else "" for row in self.cells]

    def numbers(self, columns: Iterable[int] | None = None, *, required: bool = True) -> Floats:
        """(rows, columns) floats. Text is an error; an empty cell is one if `required`, and NaN otherwise."""
        chosen = list(range(self.values.shape[1]) if columns is None else columns)
        values = self.values if columns is None else self.values[:, chosen]
        unknown = ~np.isfinite(values)
        if not unknown.any():
            return values
        words = {at: self.words(chosen[at]) for at in np.flatnonzero(unknown.any(axis=0))}
        for row, at in np.argwhere(unknown):
            cell = words[at][row]
            if required or not (cell in NO_VALUE or is_number(cell, self.separator)):
                raise self.error(row, not_a_number(f"column {chosen[at] + 1}", cell))
        return values


def read_numbers(path: Path, *, keep_empty_rows: bool = False) -> NumberTable:
    """A table of three or more columns of numbers, and perhaps some of text.

    With `keep_empty_rows`, a row of nothing but separators is a row of NaN: for tables in which a row's place
    is its time.
    """
    if not path.is_file():
        raise SixdofError(f"{path} is missing; restore it, or correct its name.")
    lines = read_text(path).rstrip("\n").split("\n")
    values = _read_regular(lines, ",")
    if values is not None and not _numbers_its_columns(lines[0].split(",")):
        return NumberTable(path, values, np.arange(1, len(values) + 1))

    separator = find_separator(lines[:TOP_LINES])
    top = [split_line(line, separator) for line in lines[:TOP_LINES]]
    start = first_row_of_numbers(top, separator)
    if keep_empty_rows:
        while start and not any(top[start - 1]):
            start -= 1
    titles = [_without_empty_end(cells) for cells in top[:start] if any(cells)]
    header = _header_among(titles)
    body = lines[start:]
    values = _read_regular(body if separator == "," else [plain(line, separator) for line in body], separator)
    if values is not None:
        return NumberTable(path, values, start + np.arange(1, len(values) + 1), header, titles)

    first_row = next((cells for cells in top[start:] if any(cells)), [])
    numeric = [column for column, cell in enumerate(first_row) if is_number(cell, separator)]
    rows = []
    line_numbers = []
    for line, cells in split_rows(path, body, start + 1, separator, numeric):
        is_lost_reading = keep_empty_rows and len(cells) > 1
        cells = _without_empty_end(cells)
        if (cells and cells != header) or (not cells and is_lost_reading):
            rows.append(cells)
            line_numbers.append(line)
    values = _values_of(path, rows, separator)
    return NumberTable(path, values, np.array(line_numbers, int), header, titles, rows, separator)


def first_row_of_numbers(top: Sequence[Sequence[str]], separator: str) -> int:
    """The index of the first line that is neither a title, a header nor a comment; len(top) if none is."""
    candidates = [at for at, cells in enumerate(top) if not _is_comment_or_numbering(cells)]
    start = next((at for at in candidates if _is_mostly_numbers(top[at], separator)), None)
    if start is None:  # the rows have more text than numbers, or each has a mistake in it
        start = next((at for at in candidates if count_numbers(top[at], separator) >= 2), None)
    if start is None:
        return len(top)
    # A row with a mistake in it has fewer numbers, and must not pass for a title.
    width = len(_without_empty_end(top[start]))
    for at in reversed([at for at in candidates if at < start and any(top[at])]):
        cells = _without_empty_end(top[at])
        numbers = count_numbers(cells, separator)
        is_short_row = numbers == len(cells) >= 2
        is_mistyped_row = len(cells) == width and (numbers >= 2 or is_number(cells[0], separator))
        if not (is_short_row or is_mistyped_row):
            break
        start = at
    return start


def _is_comment_or_numbering(cells: Sequence[str]) -> bool:
    if cells[0].startswith("#"):
        return not (ROW_NUMBER.fullmatch(cells[0]) or LOST_VALUE.fullmatch(cells[0]))
    return _numbers_its_columns(cells)


def _is_mostly_numbers(cells: Sequence[str], separator: str) -> bool:
    numbers = count_numbers(cells, separator)
    words = sum(map(bool, cells)) - numbers
    return numbers >= _MIN_NUMBERS_IN_A_ROW and numbers >= words


def _numbers_its_columns(cells: Sequence[str]) -> bool:
    """Whether this is the header 0,1,2,3... that pandas gives to columns with no names."""
    titles = [cell.strip() for cell in cells if cell.strip()]
    return len(titles) > _MIN_NUMBERS_IN_A_ROW and all(
        title == str(column) for column, title in enumerate(titles)
    )


def _header_among(titles: Sequence[list[str]]) -> list[str]:
    """The fullest line above the rows. Of equally full ones the last, unless that is a row of units."""
    named = [cells for cells in titles if not is_row_of_units(cells)]
    header = max(reversed(named), key=lambda cells: sum(map(bool, cells)), default=[])
    if header[:1] == ["#"] and len(header) > 1:
        return header[1:]
    return header if sum(map(bool, header)) >= _MIN_NUMBERS_IN_A_ROW else []


def _without_empty_end(cells: Sequence[str]) -> list[str]:
    kept = list(cells)
    while kept and not kept[-1]:
        kept.pop()
    return kept


def _read_regular(lines: Sequence[str], separator: str) -> Floats | None:
    """NumPy's reading of the lines, or None unless each is one full row of numbers."""
    if not lines or not lines[0].strip():
        return None
    try:
        values = np.loadtxt(
            lines, delimiter=None if separator == WHITESPACE else separator, ndmin=2, comments=None
        )
    except ValueError:
        return None
    return values if len(values) == len(lines) else None


def _values_of(path: Path, rows: Sequence[Sequence[str]], separator: str) -> Floats:
    width = max(map(len, rows), default=0)
    if len(rows) * width > MAX_CELLS:
        raise SixdofError(f"{path} has over {MAX_CELLS:,} cells; check that it is the right file.")
    values = np.full((len(rows), width), np.nan)
    for row, cells in enumerate(rows):
        values[row, : len(cells)] = [to_number(cell, separator) for cell in cells]
    return values
