"""A block of a table's rows, and the values in its columns."""

import re
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from sixdof_data.core.arrays import Floats, Ints, Mask
from sixdof_data.core.errors import SixdofError
from sixdof_data.core.table_cells import NO_VALUE, NUMBER, not_a_number

_TRUTH = {"true": "1", "yes": "1", "y": "1", "false": "0", "no": "0", "n": "0"}


@dataclass(frozen=True, slots=True, eq=False)
class Block:
    """Rows of a CSV file as text, turned into values on demand."""

    path: Path
    table: Any  # an Arrow table of strings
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
        """The column as booleans, from 1 and 0, true and false, or yes and no."""
        words, index = self.words(name)
        meanings = [re.sub(r"[.,]0+$", "", _TRUTH.get(word.lower(), word)) for word in words]
        for position, meaning in enumerate(meanings):
            if meaning not in ("0", "1"):
                raise self.error(
                    (index == position).argmax(), f"{name} is {words[position]!r}; write 1 or 0."
                )
        return np.array([meaning == "1" for meaning in meanings], bool)[index]

    def _typed_numbers(self, name: str) -> Any:
        """Numbers as people type them: padded, with a typeset minus or a decimal comma, or left out."""
        text = pc.replace_substring(pc.utf8_trim_whitespace(self.table[name]), "−", "-")
        text = pc.if_else(pc.is_in(text, pa.array(NO_VALUE)), "nan", text)
        if self.decimal_comma:
            text = pc.replace_substring(text, ",", ".")
        try:
            return pc.cast(text, pa.float64())
        except pa.ArrowInvalid:
            is_number = pc.match_substring_regex(text, f"^(?:{NUMBER.pattern})$", ignore_case=True)
            row = max(pc.index(is_number, False).as_py(), 0)
            raise self.error(row, not_a_number(name, self.table[name][row].as_py())) from None
