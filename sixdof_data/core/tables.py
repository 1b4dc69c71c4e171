"""The one reader of tables, as people, spreadsheets and other programs save them.

Cells may be separated by commas, semicolons, tabs, bars or spaces, and with any but the first a number may
have a decimal comma. Titles, empty rows and comments are passed over. Every other line is read as a row, or
refused with its line number. There are three ways in.

Columns known by name, in blocks of constant memory:

    for block in read_blocks(path, PlaybackRow, aliases={"onset_s": ["start", "begin time"]}):
        onset_s = block.numbers("onset_s")

    layout = find_columns(path, Row, units=True, group=1)  # to see layout.titles and layout.units first
    blocks = layout.blocks(log=True)

Columns known by position, in blocks, for a table with no header or with one of several rows:

    top = read_top(path)  # top.rows has the cells of the first lines
    layout = top.layout({"time": 0, "x": 1}, start=top.first_row_of_numbers())

A small table of numbers, whole, with or without a header:

    table = read_numbers(path)  # table.header, table.widths, table.words(0), table.numbers([1, 2])
"""

import re
from collections.abc import Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

from pydantic import BaseModel

from sixdof_data.core.errors import SixdofError
from sixdof_data.core.table_block import Block
from sixdof_data.core.table_cells import (
    SEPARATORS,
    WHITESPACE,
    column_key,
    find_separator,
    is_row_of_units,
    numbers_in,
    split_line,
)
from sixdof_data.core.table_numbers import TOP_LINES, NumberTable, first_row_of_numbers, read_numbers
from sixdof_data.core.table_rows import Layout, read_line
from sixdof_data.core.text import open_text
from sixdof_schemas.columns import Column, columns_of

__all__ = [
    "Block",
    "Layout",
    "MissingColumnsError",
    "NumberTable",
    "Top",
    "column_key",
    "find_columns",
    "read_blocks",
    "read_numbers",
    "read_top",
]

Aliases = Mapping[str, Sequence[str]]  # a column's other titles, the likeliest first

_TITLE_WITH_UNIT = re.compile(r"(?P<title>.+?)\s*[(\[](?P<unit>[^()\[\]]*)[)\]]")  # such as "Time (s)"


class MissingColumnsError(SixdofError):
    """No line of a table names every required column. A caller may give the problem another remedy."""

    def __init__(self, problem: str, remedy: str) -> None:
        super().__init__(problem, remedy)  # both, so that the error can come back from a worker process
        self.problem = problem
        self.remedy = remedy

    def __str__(self) -> str:
        return f"{self.problem}; {self.remedy}"


@dataclass(frozen=True, slots=True, eq=False)
class Top:
    """The first lines of a table."""

    path: Path
    separator: str
    rows: list[list[str]]  # rows[i] has the cells of line i + 1; an empty line has one empty cell

    def first_row_of_numbers(self) -> int:
        """The index of the first row under the titles and the header, or len(rows) if there is none."""
        return first_row_of_numbers(self.rows, self.separator)

    def layout(
        self,
        positions: Mapping[str, int],
        start: int,
        *,
        width: int | None = None,
        text: Collection[str] = (),
    ) -> Layout:
        """The rows from index `start` on, with names for the columns at `positions`.

        `text` names the columns that are not numbers. A row with over `width` values is refused; by default
        that is the width of the widest row here from `start` on.
        """
        if width is None:
            widths = [len(cells) for cells in self.rows[start:] if not cells[0].startswith("#")]
            width = max([*widths, max(positions.values()) + 1])
        numeric = frozenset(position for name, position in positions.items() if name not in text)
        return Layout(self.path, self.separator, start + 1, width, positions, numeric)


def read_top(path: Path) -> Top:
    lines = _top_lines(path)
    separator = find_separator(lines)
    return Top(path, separator, [split_line(line, separator) for line in lines])


def read_blocks(
    path: Path, row: type[BaseModel], *, log: bool = False, aliases: Aliases | None = None
) -> Iterator[Block]:
    """The rows of `path` under the columns of `row`. See `find_columns` and `Layout.blocks`."""
    yield from find_columns(path, row, aliases=aliases).blocks(log=log)


def find_columns(
    path: Path,
    row: type[BaseModel] | Sequence[Column],
    *,
    aliases: Aliases | None = None,
    group: int | None = None,
    units: bool = False,
) -> Layout:
    """The layout under the first line that names every required column.

    A title that occurs several times is refused, unless `group` says which occurrence to take, from 0.
    With `units`, a title may end in a unit, as "x [mm]" does, and a row of units may follow the header.
    The caller must then heed `Layout.units`.
    """
    columns = columns_of(row) if isinstance(row, type) else row
    lines = _top_lines(path)
    at, separator, places = _find_header(path, lines, columns, aliases or {}, units)
    titles = _titles(lines[at], separator)
    positions = {name: _pick(path, at + 1, name, found, group) for name, found in places.items()}
    numeric = frozenset(
        positions[column.name]
        for column in columns
        if column.kind in (int, float) and column.name in positions
    )
    _refuse_rows_above_the_header(path, lines[:at], separator, numeric)
    start = at + 1
    stated = [_title_and_unit(title)[1] if units else "" for title in titles]
    if units and start < len(lines):
        under_header = split_line(lines[start], separator)
        if is_row_of_units(under_header):
            stated[: len(under_header)] = [cell.strip("()[]") for cell in under_header]
            start += 1
    stated_units = {name: stated[position] for name, position in positions.items() if stated[position]}
    return Layout(path, separator, start + 1, len(titles), positions, numeric, titles, stated_units)


def _top_lines(path: Path) -> list[str]:
    if not path.is_file():
        raise SixdofError(f"{path} is missing; restore it, or correct its name.")
    lines: list[str] = []
    with open_text(path) as file:
        while len(lines) < TOP_LINES and (text := read_line(path, file, len(lines) + 1)):
            lines.append(text.removesuffix("\n"))
    return lines


def _find_header(
    path: Path, lines: Sequence[str], columns: Sequence[Column], aliases: Aliases, units: bool
) -> tuple[int, str, dict[str, list[int]]]:
    """The header's index in `lines`, its separator, and the positions of each column that it has."""
    required = [column.name for column in columns if column.required]
    fewest_missing = required
    for at, line in enumerate(lines):
        for separator in SEPARATORS:
            places = _places(_titles(line, separator), columns, aliases, units)
            missing = [name for name in required if name not in places]
            if places and not missing:
                return at, separator, places
            fewest_missing = min(fewest_missing, missing, key=len)
    noun = "column" if len(fewest_missing) == 1 else "columns"
    raise MissingColumnsError(
        f"{path}: no header line has the {noun} {', '.join(fewest_missing)}",
        f"start the file with {','.join(column.name for column in columns)}",
    )


def _titles(line: str, separator: str) -> list[str]:
    """A header's cells. Between spaces, the # of "# time x y z" is no column."""
    titles = split_line(line, separator)
    return titles[1:] if separator == WHITESPACE and titles[0] == "#" else titles


def _refuse_rows_above_the_header(
    path: Path, above: Sequence[str], separator: str, numeric: Collection[int]
) -> None:
    """Sorting a whole sheet moves its header down, and the rows above it must not pass for titles."""
    if len(numeric) < 2:
        return
    for line, text in enumerate(above, 1):
        cells = split_line(text, separator)
        if not text.startswith("#") and numbers_in(cells, separator, numeric) == len(numeric):
            raise SixdofError(
                f"{path}, line {line}: this row is above the header on line {len(above) + 1}; "
                "move the header to the top."
            )


def _places(
    titles: Sequence[str], columns: Sequence[Column], aliases: Aliases, units: bool
) -> dict[str, list[int]]:
    """Where each column is among the titles: under its own name, or else under its first alias there."""
    by_key: dict[str, list[int]] = {}
    for position, title in enumerate(titles):
        keys = {column_key(title)}
        if units:
            keys.add(column_key(_title_and_unit(title)[0]))
        for key in keys:
            by_key.setdefault(key, []).append(position)
    places = {}
    for column in columns:
        for name in (column.name, *aliases.get(column.name, ())):
            if column_key(name) in by_key:
                places[column.name] = by_key[column_key(name)]
                break
    return places


def _title_and_unit(title: str) -> tuple[str, str]:
    match = _TITLE_WITH_UNIT.fullmatch(title[:200])
    return (match["title"], match["unit"].strip()) if match else (title, "")


def _pick(path: Path, line: int, name: str, positions: Sequence[int], group: int | None) -> int:
    if len(positions) == 1:
        return positions[0]
    if group is None:
        raise SixdofError(f"{path}, line {line}: two columns are named {name}; keep one.")
    if not 0 <= group < len(positions):
        raise SixdofError(f"{path}, line {line}: only {len(positions)} columns are named {name}; choose one.")
    return positions[group]
