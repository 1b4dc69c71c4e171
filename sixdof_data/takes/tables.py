"""CSV files as people and spreadsheets save them, read a block at a time."""

import csv
import io
import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, BinaryIO, TextIO

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv as arrow_csv
from pydantic import BaseModel

from sixdof_schemas.arrays import Floats, Ints, Mask
from sixdof_schemas.columns import Column, columns_of
from sixdof_schemas.errors import SixdofError
from sixdof_schemas.text import open_text

BLOCK_BYTES = 4 << 20
MAX_LINE_BYTES = 1 << 16
MAX_TITLE_LINES = 30
_NO_VALUE = ["", "NA", "N/A", "n/a", "#N/A", "null", "NULL", "None", "-"]
_COMMENT = re.compile(r"#(?!#*$|[A-Z/0]+[!?]$|N/A$)|#$")  # a spreadsheet's #DIV/0! or #### is a lost value
_TRUTH = {"true": "1", "yes": "1", "y": "1", "false": "0", "no": "0", "n": "0"}


@dataclass(frozen=True, slots=True, eq=False)
class Block:
    """Rows of a CSV file as text, turned into values on demand."""

    path: Path
    table: Any
    line: Ints  # of each row, from 1
    decimal_comma: bool

    def __len__(self) -> int:
        return len(self.line)

    def __contains__(self, name: str) -> bool:
        return name in self.table.column_names

    def select(self, rows: Mask) -> "Block":
        if rows.all():
            return self
        return Block(self.path, self.table.filter(pa.array(rows)), self.line[rows], self.decimal_comma)

    def error(self, row: int | np.integer[Any], problem: str) -> SixdofError:
        return SixdofError(f"{self.path}, line {self.line[row]}: {problem}")

    def words(self, name: str) -> tuple[list[str], Ints]:
        """The column's distinct texts, and each row's index among them."""
        encoded = pc.dictionary_encode(self.table[name].combine_chunks())
        return [word.strip() for word in encoded.dictionary.to_pylist()], encoded.indices.to_numpy()

    def numbers(self, name: str, *, required: bool = True) -> Floats:
        """The column as floats. An empty cell is an error if `required`, and NaN otherwise."""
        text = self.table[name]
        try:
            values = pc.cast(text, pa.float64())
        except pa.ArrowInvalid:
            values = self._typed_numbers(name)
        numbers: Floats = values.to_numpy()
        if required and not np.isfinite(numbers).all():
            row = int(np.isfinite(numbers).argmin())
            raise self.error(row, f"{name} is {text[row].as_py()!r}; write a number there.")
        return numbers

    def truths(self, name: str) -> Mask:
        words, index = self.words(name)
        meanings = [re.sub(r"[.,]0+$", "", _TRUTH.get(word.lower(), word)) for word in words]
        for position, meaning in enumerate(meanings):
            if meaning not in ("0", "1"):
                raise self.error(
                    (index == position).argmax(), f"{name} is {words[position]!r}; write 1 or 0."
                )
        return np.array([meaning == "1" for meaning in meanings], bool)[index]

    def _typed_numbers(self, name: str) -> Any:
        text = pc.replace_substring(pc.utf8_trim_whitespace(self.table[name]), "−", "-")
        text = pc.if_else(pc.is_in(text, pa.array(_NO_VALUE)), "nan", text)
        if self.decimal_comma:
            text = pc.replace_substring(text, ",", ".")
        try:
            return pc.cast(text, pa.float64())
        except pa.ArrowInvalid:
            number = r"(?i)^[-+]?((\d+\.?\d*|\.\d+)(e[-+]?\d+)?|nan|inf|infinity)$"
            row = max(pc.index(pc.match_substring_regex(text, number), False).as_py(), 0)
            raise self.error(
                row,
                f"{name} is {self.table[name][row].as_py()[:40]!r}, which is not a plain number; "
                "write it like 1234.5, with no unit and no thousands separator.",
            ) from None


def read_blocks(path: Path, row: type[BaseModel], *, log: bool = False) -> Iterator[Block]:
    """The rows of `path` under the columns of `row`, without empty rows and comments.

    A `log` is written by a program that may have been killed, so an unfinished last line is left out.
    """
    if not path.is_file():
        raise SixdofError(f"{path} is missing; restore it, or correct its name.")
    columns = columns_of(row)
    with open_text(path) as file:
        separator, header, line = _find_header(path, file, columns)
        while text := file.read(BLOCK_BYTES):
            text += file.readline(MAX_LINE_BYTES)
            lines = text.count("\n")
            if not text.endswith("\n"):
                if file.read(1):
                    raise SixdofError(f"{path}, line {line + lines}: the line is over 64 kB; remove it.")
                if log and line + lines > 12:  # a few rows with no final newline were typed by hand
                    text = text[: text.rfind("\n") + 1]
            if text.strip():
                yield _parse(path, text, line, separator, header, columns)
            line += lines


def column_key(title: str) -> str:
    return re.sub(r"[\s-]+", "_", title.lstrip("#\ufeff").strip().lower())


def _find_header(path: Path, file: TextIO, columns: Sequence[Column]) -> tuple[str, list[str], int]:
    """The separator, the column names, and the number of the line after the header."""
    required = [column.name for column in columns if column.required]
    missing = required
    for line in range(1, MAX_TITLE_LINES + 1):
        text = file.readline(MAX_LINE_BYTES)
        for separator in ",;\t|":
            cells = next(csv.reader([text], delimiter=separator, skipinitialspace=True), [])
            header = list(map(column_key, cells))
            absent = [name for name in required if name not in header]
            if not absent:
                for column in columns:
                    if header.count(column.name) > 1:
                        raise SixdofError(
                            f"{path}, line {line}: two columns are named {column.name}; keep one."
                        )
                return separator, header, line + 1
            missing = min(missing, absent, key=len)
    raise SixdofError(
        f"{path}: no header line has the column{'s' * (len(missing) > 1)} {', '.join(missing)}; "
        f"start the file with {','.join(column.name for column in columns)}"
    )


def _parse(
    path: Path, text: str, first_line: int, separator: str, header: list[str], columns: Sequence[Column]
) -> Block:
    wanted = [column.name for column in columns if column.name in header]
    names = [name if name in wanted else f"#{position}" for position, name in enumerate(header)]
    table = _parse_regular(pa.py_buffer(text.encode()), separator, names, wanted)
    if table is not None and pc.min(pc.binary_length(table[wanted[0]])).as_py() and "#" not in text:
        line = first_line + np.arange(len(table))
        if not pc.any(pc.starts_with(table[wanted[0]], " ")).as_py() and ' "' not in text:
            return Block(path, table, line, separator != ",")
    # Hand-edited text: empty rows, comments, short rows, a repeated header.
    reader = csv.reader(io.StringIO(text), delimiter=separator, skipinitialspace=True)
    rows, lines = [], []
    try:
        for given in reader:
            cells = [cell.strip() for cell in given]
            here = first_line + reader.line_num - 1
            if not any(cells) or _COMMENT.match(cells[0]):
                continue
            if any(cells[len(header) :]):
                raise SixdofError(
                    f"{path}, line {here}: {len(cells)} values under {len(header)} columns; "
                    f"put quotes around any text that holds {separator!r}, and use a point in decimals."
                )
            if [cell.lower() for cell in cells] != header:
                rows.append(cells + [""] * (len(header) - len(cells)))
                lines.append(here)
    except csv.Error:
        raise SixdofError(
            f"{path}, line {first_line + reader.line_num - 1}: a quote is never closed."
        ) from None
    texts = {name: pa.array([row[header.index(name)] for row in rows], pa.string()) for name in wanted}
    return Block(path, pa.table(texts), np.array(lines, int), separator != ",")


def _parse_regular(data: BinaryIO, separator: str, names: list[str], wanted: list[str]) -> Any:
    """The table, or None if some row does not have one value a column."""
    try:
        return arrow_csv.read_csv(
            data,
            arrow_csv.ReadOptions(column_names=names, use_threads=False, block_size=8 * BLOCK_BYTES),
            arrow_csv.ParseOptions(delimiter=separator, ignore_empty_lines=False),
            arrow_csv.ConvertOptions(
                include_columns=wanted, column_types=dict.fromkeys(wanted, pa.string()), check_utf8=False
            ),
        )
    except pa.ArrowInvalid:
        return None
