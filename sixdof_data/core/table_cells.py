"""From a table's lines to its cells: separators, quotes, comments and numbers."""

import csv
import math
import re
from collections.abc import Collection, Iterator, Sequence
from pathlib import Path

from sixdof_data.core.errors import SixdofError

WHITESPACE = " "  # as a separator: any run of spaces and tabs
SEPARATORS = (";", "\t", "|", ",", WHITESPACE)  # of two that fit a line equally, the earlier wins
NO_VALUE = ("", "NA", "N/A", "n/a", "#N/A", "null", "NULL", "None", "-")
NUMBER = re.compile(r"[-+]?((\d+\.?\d*|\.\d+)(e[-+]?\d+)?|nan|inf|infinity)", re.IGNORECASE | re.ASCII)
ROW_NUMBER = re.compile(r"# ?\d+[a-z]?\.?", re.IGNORECASE)  # such as #1, # 2 or #3b

LOST_VALUE = re.compile(r"##+|#[A-Z/0]+[!?]|#N/A")  # a spreadsheet's ####, #DIV/0! or #REF!
_UNIT = re.compile(
    r"[(\[]?([mµμun]?s|secs?|(milli|micro|nano)?seconds?|[cm]?m|(centi|milli)?met(er|re)s?|deg(rees?)?|°"
    r"|rad(ians?)?|hz|db|frames|samples|ticks|-)(/s.?.?)?[)\]]?",
    re.IGNORECASE,
)
_VOTING_LINES = 12
_VOTING_CHARACTERS = 2_000  # of each line


def column_key(title: str) -> str:
    """A column's title, in the form in which titles are compared."""
    return re.sub(r"[\s-]+", "_", title.lstrip("#\ufeff").strip().lower())


def plain(cell: str, separator: str) -> str:
    """The cell with an ASCII minus and, unless commas separate the cells, a decimal point for a comma."""
    cell = cell.replace("−", "-")
    return cell if separator == "," else cell.replace(",", ".")


def is_number(cell: str, separator: str) -> bool:
    return NUMBER.fullmatch(plain(cell, separator)) is not None


def to_number(cell: str, separator: str) -> float:
    """The cell's value, or NaN if it is no number."""
    cell = plain(cell, separator)
    return float(cell) if NUMBER.fullmatch(cell) else math.nan


def count_numbers(cells: Sequence[str], separator: str) -> int:
    return sum(is_number(cell, separator) for cell in cells)


def is_row_of_units(cells: Sequence[str]) -> bool:
    filled = [cell for cell in cells if cell]
    return bool(filled) and all(_UNIT.fullmatch(cell) for cell in filled)


def not_a_number(column: str, cell: str) -> str:
    return (
        f"{column} is {cell[:40]!r}, which is not a plain number; "
        "write it like 1234.5, with no unit and no thousands separator."
    )


def split_line(line: str, separator: str) -> list[str]:
    """The cells of one line, without the spaces around them. A quote that is left open ends with the line."""
    if separator == WHITESPACE:
        line = " ".join(line.split())
    if '"' not in line:
        return [cell.strip() for cell in line.split(separator)]
    try:
        cells = next(csv.reader([line], delimiter=separator, skipinitialspace=True))
    except csv.Error:  # a cell of over 128 kB, which is no quoted text
        cells = line.split(separator)
    return [cell.strip() for cell in cells]


def find_separator(lines: Sequence[str]) -> str:
    """The separator that turns the last of these lines into the most numbers.

    Each line votes with the share of its cells that are numbers, so a title has little say.
    """
    filled = [line[:_VOTING_CHARACTERS] for line in lines if line.strip()]
    uncommented = [line for line in filled if not line.startswith("#")]
    voters = (uncommented or filled)[-_VOTING_LINES:]
    votes = dict.fromkeys(SEPARATORS, 0.0)
    for line in voters:
        cells = {separator: split_line(line, separator) for separator in SEPARATORS}
        numbers = {separator: count_numbers(cells[separator], separator) for separator in SEPARATORS}
        if len(cells["\t"]) > 1 and numbers[WHITESPACE] < len(cells[WHITESPACE]):
            numbers[WHITESPACE] = 0  # the spaces are inside a cell of text
        best = max(SEPARATORS, key=numbers.__getitem__)
        if numbers[best] >= 2:
            votes[best] += numbers[best] / len(cells[best])
    if any(votes.values()):
        return max(SEPARATORS, key=votes.__getitem__)
    text = "".join(voters)
    return max(",;\t|", key=text.count)


def split_rows(
    path: Path, lines: Sequence[str], first_line: int, separator: str, numeric: Collection[int]
) -> Iterator[tuple[int, list[str]]]:
    """The line number and cells of each row, empty ones included, and comments left out.

    `numeric` has the columns that hold numbers, by which a row is told from a comment or a line of a note.
    """
    numbered = enumerate(lines, first_line)
    for number, line in numbered:
        cells = split_line(line, separator)
        if cells[0].startswith("#") and _is_comment(cells, separator, numeric):
            continue
        if '"' in line and _ends_inside_quotes(line, separator):
            joined = _lines_of_one_row(line, numbered, separator, numeric)
            if joined is None:
                raise SixdofError(f'{path}, line {number}: a quote (") is never closed; close or remove it.')
            cells = next(csv.reader(["\n".join(joined)], delimiter=separator, skipinitialspace=True))
            cells = [cell.strip() for cell in cells]
        yield number, cells


def numbers_in(cells: Sequence[str], separator: str, numeric: Collection[int]) -> int:
    """How many of the columns for numbers hold one."""
    return sum(is_number(cells[column], separator) for column in numeric if column < len(cells))


def _is_comment(cells: Sequence[str], separator: str, numeric: Collection[int]) -> bool:
    """Whether a line that starts with # is a comment, and not a row whose first cell starts with #."""
    if LOST_VALUE.fullmatch(cells[0]):
        return not numbers_in(cells, separator, numeric)
    if 0 in numeric:  # no number starts with #
        return True
    if ROW_NUMBER.fullmatch(cells[0]):
        return not any(cells[1:])
    return cells[0].startswith("# ") or not numbers_in(cells, separator, numeric)


def _ends_inside_quotes(line: str, separator: str) -> bool:
    if len(line) >= csv.field_size_limit():
        return line.count('"') % 2 == 1
    cells = next(csv.reader([line + "\n"], delimiter=separator, skipinitialspace=True))
    return cells[-1].endswith("\n")


def _lines_of_one_row(
    first: str, following: Iterator[tuple[int, str]], separator: str, numeric: Collection[int]
) -> list[str] | None:
    """A row with line breaks in a quoted note. None if the quote never ends, or would join two rows."""
    lines = [first]
    length = len(first)
    for _, line in following:
        lines.append(line)
        length += len(line) + 1
        if length >= csv.field_size_limit():
            return None
        if not _ends_inside_quotes('"' + line, separator):
            rows = sum(_looks_like_a_row(line, separator, numeric) for line in lines)
            return lines if rows <= 1 else None
    return None


def _looks_like_a_row(line: str, separator: str, numeric: Collection[int]) -> bool:
    """Whether the line has numbers where rows do, with its quotes or without them."""
    enough = 2 if len(numeric) > 1 else 1
    return any(
        numbers_in(split_line(text, separator), separator, numeric) >= enough
        for text in (line, line.replace('"', ""))
    )
