"""A label file's numbers and column titles, before a dialect gives them meaning."""

import re
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path

import numpy as np

from sixdof_data.core.arrays import Floats
from sixdof_data.core.errors import SixdofError
from sixdof_data.core.table_numbers import NumberTable, read_numbers

_FEWEST_COLUMNS = 4
_MOST_COLUMNS = 7
_EVENT_COLUMNS = 6
_ROW_INDEX_TITLES = ("", "unnamed: 0", "index")  # as pandas and R head their row numbers
# What the title of each polar column contains, in DCASE's order.
_POLAR_TITLES = {
    "frame": "frame",
    "class": "class",
    "track": "track|source",
    "azimuth": "azi",
    "elevation": "ele",
    "distance": "dist",
}
# Likewise for DCASE 2019's list of events, which has all of these.
_EVENT_TITLES = ("sound_event|class|label", "start|onset", r"(?<![a-z])end|offset", "ele", "azi", "dist")


@dataclass(frozen=True, slots=True, eq=False)
class LabelFile:
    path: Path
    values: Floats  # (rows, columns); (0, 0) if there are no rows
    header: list[str] = field(default_factory=list)  # in lower case
    names: list[str] = field(default_factory=list)  # the first column, where that is text

    @property
    def width(self) -> int:
        return int(self.values.shape[1])

    def title(self, column: int) -> str:
        """Empty if the file gives none."""
        return self.header[column] if column < len(self.header) else ""


def read_label_file(path: Path) -> LabelFile:
    """Columns that a header names are put in DCASE's order, and any others are then left out."""
    table = _without_numbered_header(read_numbers(path))
    header = [title.lstrip("# ").lower() for title in table.header]
    if len(header) < _FEWEST_COLUMNS:
        header = []
    if not len(table):
        _require_nothing_but_a_header(table, header)
        return LabelFile(path, np.empty((0, 0)), header)

    columns = _event_columns(header) or _polar_columns(header)
    if columns:
        _require_a_value_under_each_title(table, len(header), max(columns))
    else:
        columns = _columns_by_position(table, header)
    header = [header[column] for column in columns if column < len(header)]
    if len(columns) == _EVENT_COLUMNS and np.isnan(table.values[:, columns[0]]).all():
        times_and_places = table.numbers(columns[1:])
        return LabelFile(path, np.insert(times_and_places, 0, 0, axis=1), header, table.words(columns[0]))
    return LabelFile(path, table.numbers(columns), header)


def class_names_in(files: Iterable[LabelFile]) -> list[str]:
    """In alphabetical order, which need not be that of their indices."""
    return sorted({name for file in files for name in file.names})


def _without_numbered_header(table: NumberTable) -> NumberTable:
    """A header may be the columns' numbers, from 0 or 1, and joining files repeats it among the rows."""
    width = table.values.shape[1]
    if width < _FEWEST_COLUMNS:
        return table
    is_header = np.zeros(len(table), bool)
    if list(table.header) == [str(column) for column in range(width)]:
        is_header = (table.values == np.arange(width)).all(axis=1)
    elif len(table) and not table.header and table.values[0].tolist() == list(range(1, width + 1)):
        is_header = (table.values == table.values[0]).all(axis=1)
    if not is_header.any():
        return table
    rows = np.flatnonzero(~is_header)
    cells = None if table.cells is None else [table.cells[row] for row in rows.tolist()]
    return replace(table, values=table.values[rows], line=table.line[rows], cells=cells)


def _require_nothing_but_a_header(table: NumberTable, header: Sequence[str]) -> None:
    has_text = any(not cells[0].startswith("#") for cells in table.titles)
    has_faulty_row = any(re.fullmatch(r"[1-9]\d*", cells[0]) for cells in table.titles)
    if has_faulty_row or (has_text and not header):
        raise SixdofError(
            f"{table.path} has no rows of labels; write them as frame,class,track,azimuth,elevation,distance."
        )


def _event_columns(header: Sequence[str]) -> list[int]:
    """Where a header of events has each column, in DCASE 2019's order; empty if it is no such header."""
    places = [_columns_titled(header, pattern) for pattern in _EVENT_TITLES]
    columns = [found[0] for found in places if len(found) == 1]
    return columns if len(set(columns)) == _EVENT_COLUMNS else []


def _columns_titled(header: Sequence[str], pattern: str) -> list[int]:
    return [column for column, title in enumerate(header) if re.search(pattern, title)]


def _polar_columns(header: Sequence[str]) -> list[int]:
    """Where a header of polar labels has each column, in DCASE's order; empty if it is no such header."""
    places = {name: _columns_titled(header, pattern) for name, pattern in _POLAR_TITLES.items()}
    if any(len(places[name]) != 1 for name in ("frame", "class", "azimuth", "elevation")):
        return []
    columns = [found[0] for found in places.values() if found]
    return columns if len(set(columns)) == len(columns) else []


def _require_a_value_under_each_title(table: NumberTable, titles: int, last_column: int) -> None:
    widths = table.widths
    wrong = (widths <= last_column) | (widths > titles)
    if wrong.any():
        row = wrong.argmax()
        raise table.error(row, f"{widths[row]} values under {titles} titles; give each column one of each.")


def _columns_by_position(table: NumberTable, header: Sequence[str]) -> list[int]:
    widths = table.widths
    first = 1 if header and header[0] in _ROW_INDEX_TITLES and len(header) == widths[0] else 0
    wrong = (widths != widths[0]) | (widths - first < _FEWEST_COLUMNS) | (widths - first > _MOST_COLUMNS)
    if wrong.any():
        row = wrong.argmax()
        raise table.error(
            row,
            f"{widths[row]} values; give every row the same {_FEWEST_COLUMNS} to {_MOST_COLUMNS} columns.",
        )
    return list(range(first, widths[0]))
