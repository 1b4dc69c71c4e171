"""The rows of a table whose layout is known, a block at a time."""

import re
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, TextIO

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv as arrow_csv

from sixdof_data.core.errors import SixdofError
from sixdof_data.core.table_block import Block
from sixdof_data.core.table_cells import (
    ROW_NUMBER,
    WHITESPACE,
    column_key,
    count_numbers,
    is_number,
    plain,
    split_line,
    split_rows,
    to_number,
)
from sixdof_data.core.text import open_text

BLOCK_BYTES = 4 << 20
MAX_LINE_BYTES = 1 << 20  # Motive writes about 40 bytes for each marker

_HASH_AT_LINE_START = re.compile(r'^[ "]*#', re.MULTILINE)
# A last line with no line end is compared with the lines before it, to tell whether it was cut.
_COMPARED_LINES = 24
_MAX_TYPED_ROWS = 10  # a log this short was typed: a recorder writes more in its first second
_MAX_TYPED_DECIMALS = 2  # people round, and programs write three decimals or more


@dataclass(frozen=True, slots=True, eq=False)
class Layout:
    """Where a table's rows start, and which of its columns are read under which names."""

    path: Path
    separator: str
    first_line: int  # counted from 1
    width: int
    positions: Mapping[str, int]  # from 0
    numeric: frozenset[int]  # the positions that hold numbers
    titles: Sequence[str] = ()  # the header as written, if there is one
    units: Mapping[str, str] = field(default_factory=dict)  # by name, from a row under the header

    def blocks(self, *, log: bool = False) -> Iterator[Block]:
        """The rows, without empty ones and comments.

        A `log` is written by a program that may have been killed, so a last line that was cut is left out.
        """
        with open_text(self.path) as file:
            for line in range(1, self.first_line):
                read_line(self.path, file, line)
            line = self.first_line
            earlier = ""
            while text := _read_whole_lines(self.path, file, line):
                if log and not text.endswith("\n") and _is_cut_short(earlier + text, self.separator):
                    text = text[: text.rfind("\n") + 1]
                line_ends = text.count("\n")
                if text and not text.isspace():
                    yield self.parse(text, line, line_ends)
                line += line_ends
                earlier = text

    def parse(self, text: str, first_line: int, line_ends: int) -> Block:
        """Some whole lines of the file."""
        if self.separator == WHITESPACE and any(mark in text for mark in ("\t", "  ", " \n", "\n ")):
            text = "\n".join(" ".join(line.split()) for line in text.split("\n"))
        row_count = line_ends if text.endswith("\n") else line_ends + 1
        table = self._parse_regular(text, row_count)
        if table is None:
            return self._parse_edited(text, first_line)
        return Block(self.path, table, first_line + np.arange(row_count), self.separator != ",")

    def _parse_regular(self, text: str, row_count: int) -> Any:
        """Arrow's reading of the text, or None unless every line is plainly one full row."""
        if "#" in text and _HASH_AT_LINE_START.search(text):
            return None
        if '"' in text and (' "' in text or text.count('"') % 2):
            return None
        wanted = [str(position) for position in sorted(set(self.positions.values()))]
        try:
            table = arrow_csv.read_csv(
                pa.py_buffer(text.encode()),
                arrow_csv.ReadOptions(
                    column_names=[str(position) for position in range(self.width)],
                    use_threads=False,
                    block_size=8 * BLOCK_BYTES,
                ),
                arrow_csv.ParseOptions(delimiter=self.separator, ignore_empty_lines=False),
                arrow_csv.ConvertOptions(
                    include_columns=wanted, column_types=dict.fromkeys(wanted, pa.string()), check_utf8=False
                ),
            )
        except pa.ArrowInvalid:
            return None
        if len(table) != row_count:  # a quote joined some lines
            return None
        first = table[wanted[0]]
        if not pc.min(pc.binary_length(first)).as_py() or pc.any(pc.starts_with(first, " ")).as_py():
            return None  # there may be an empty row
        if self.titles and pc.any(pc.equal(first, self.titles[int(wanted[0])])).as_py():
            return None  # the header may be repeated
        return pa.table({name: table[str(position)] for name, position in self.positions.items()})

    def _parse_edited(self, text: str, first_line: int) -> Block:
        """Text with empty rows, comments, short rows, notes of several lines or a repeated header."""
        header = [column_key(title) for title in self.titles]
        rows = []
        lines = []
        written = text.split("\n")
        for line, cells in split_rows(self.path, written, first_line, self.separator, self.numeric):
            if not any(cells):
                continue
            if any(cells[self.width :]):
                raise SixdofError(
                    f"{self.path}, line {line}: {len(cells)} values under {self.width} columns; "
                    f"put quotes around any text that holds {self.separator!r}, and use a point in decimals."
                )
            could_be_header = header and not cells[0][:1].isdigit()
            if could_be_header and [column_key(cell) for cell in cells] == header:
                continue
            rows.append(cells + [""] * (self.width - len(cells)))
            lines.append(line)
        if 0 in self.numeric:
            self._refuse_numbers_without_a_column(written, first_line, other_rows=bool(rows))
        elif 0 not in self.positions.values():
            self._refuse_doubtful_comments([row[0] for row in rows], lines)
        columns = {
            name: pa.array([row[position] for row in rows], pa.string())
            for name, position in self.positions.items()
        }
        return Block(self.path, pa.table(columns), np.array(lines, int), self.separator != ",")

    def _refuse_numbers_without_a_column(self, written: list[str], first_line: int, other_rows: bool) -> None:
        """Under a column of numbers, "#12,..." is a row that was commented out, unless it cannot be one."""
        for line, text in enumerate(written, first_line):
            if "#" not in text:
                continue
            cells = split_line(text, self.separator)
            is_numbered = ROW_NUMBER.fullmatch(cells[0]) and count_numbers(cells[1:], self.separator)
            if is_numbered and (not other_rows or any(cells[self.width :])):
                raise SixdofError(
                    f"{self.path}, line {line}: {cells[0]!r} stands where a plain number belongs; give row "
                    "numbers a column of their own in the header, or delete the row if it is not wanted."
                )

    def _refuse_doubtful_comments(self, first_cells: list[str], lines: list[int]) -> None:
        """In a column that is not read, a # may be a part of the text, or may comment the row out."""
        unmarked = [cell for cell in first_cells if not cell.startswith("#")]
        numbered_without_hash = any(cell.isdigit() for cell in unmarked)
        for cell, line in zip(first_cells, lines, strict=True):
            is_row_number = ROW_NUMBER.fullmatch(cell) and not numbered_without_hash
            if cell.startswith("#") and unmarked and not is_row_number:
                raise SixdofError(
                    f"{self.path}, line {line}: this row starts with #, unlike others, so it may be a "
                    "comment; remove the # to keep the row, or delete the row."
                )


def read_line(path: Path, file: TextIO, line: int) -> str:
    """Line number `line`, with its line end; empty at the end of the file."""
    text = file.readline(MAX_LINE_BYTES)
    if len(text) == MAX_LINE_BYTES:
        raise _too_long(path, line)
    return text


def _too_long(path: Path, line: int) -> SixdofError:
    return SixdofError(f"{path}, line {line}: the line is over 1 MB; check that this is the right file.")


def _read_whole_lines(path: Path, file: TextIO, first_line: int) -> str:
    """About BLOCK_BYTES of text, ending where a line does."""
    text = file.read(BLOCK_BYTES)
    rest = file.readline(MAX_LINE_BYTES)
    if len(rest) == MAX_LINE_BYTES:
        raise _too_long(path, first_line + text.count("\n"))
    return text + rest


def _is_cut_short(text: str, separator: str) -> bool:
    """Whether the last line, which has no line end, stops earlier than each of the rows before it."""
    *before, last_line = text.rsplit("\n", _COMPARED_LINES + 1)
    if "\0" in last_line:  # a power cut leaves zero bytes
        return True
    rows = [split_line(line, separator) for line in before[-_COMPARED_LINES:]]
    rows = [cells for cells in rows if any(cells) and not cells[0].startswith("#")]
    if len(rows) <= _MAX_TYPED_ROWS:
        return False
    last = split_line(last_line, separator)
    if len(last) < min(map(len, rows)):
        return True
    cells_above = [cells[len(last) - 1] for cells in rows if len(cells) >= len(last)]
    return bool(cells_above) and _is_cut_cell(last[-1], cells_above, separator)


def _is_cut_cell(cell: str, above: Sequence[str], separator: str) -> bool:
    """Whether a cell is only the beginning of one like those above it."""
    if cell in above:
        return False
    if not is_number(cell, separator):
        starts_a_number = is_number(cell + "0", separator)
        return starts_a_number or any(other.startswith(cell) for other in above)
    if not all(is_number(other, separator) for other in above):
        return False
    usual_decimals = min(_decimals(other, separator) for other in above)
    has_grown = to_number(cell, separator) > to_number(above[-1], separator)
    if usual_decimals <= _MAX_TYPED_DECIMALS and has_grown:  # such as 10 after 9.75; a cut lowers a number
        return False
    if usual_decimals > 0:
        return _decimals(cell, separator) < usual_decimals
    return _whole_digits(cell, separator) < min(_whole_digits(other, separator) for other in above)


def _decimals(number: str, separator: str) -> int:
    return len(plain(number, separator).partition(".")[2])


def _whole_digits(number: str, separator: str) -> int:
    return len(plain(number, separator).partition(".")[0].lstrip("+-"))
