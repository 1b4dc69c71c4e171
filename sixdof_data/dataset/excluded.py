"""excluded.csv, which people open in spreadsheets."""

import csv
import re
from collections.abc import Iterable, Sequence
from pathlib import Path

from pydantic import ValidationError

from sixdof_data.core.atomic import write_bytes
from sixdof_data.core.errors import SixdofError
from sixdof_data.core.text import csv_bytes
from sixdof_schemas.built import EXCLUDED_FILE, ExcludedRow
from sixdof_schemas.columns import column_names
from sixdof_schemas.migrations import migrate_excluded_row

_BEFORE_FORMULA = re.compile(r"^(?='*[-=+@\t\r])")
_ADDED_APOSTROPHE = re.compile(r"^'(?='*[-=+@\t\r])")


def write_excluded(folder: Path, rows: Iterable[ExcludedRow]) -> None:
    """A name that a spreadsheet would run as a formula gets an apostrophe in front."""
    lines: list[Sequence[object]] = [column_names(ExcludedRow)]
    for row in rows:
        names = (_BEFORE_FORMULA.sub("'", name) for name in (row.session, row.take))
        size_deg = "" if row.size_deg is None else round(row.size_deg, 2)
        lines.append([*names, round(row.start_s, 6), round(row.end_s, 6), row.reason, row.cause, size_deg])
    write_bytes(folder / EXCLUDED_FILE, csv_bytes(lines))


def read_excluded(folder: Path) -> list[ExcludedRow]:
    """Read exactly as written, not as a typed table: a take's name may start with # or end in a space."""
    path = folder / EXCLUDED_FILE
    try:
        with path.open(encoding="utf-8-sig", newline="") as file:
            return [_parse_row(cells) for cells in csv.DictReader(file, strict=True)]
    except (FileNotFoundError, ValidationError, UnicodeDecodeError, TypeError, csv.Error):
        raise SixdofError(
            f"{path} is missing or was changed; rerun build-labels to write it again."
        ) from None


def _parse_row(cells: dict[str, str]) -> ExcludedRow:
    unescaped = {column: _ADDED_APOSTROPHE.sub("", cell) for column, cell in cells.items()}
    size_deg = unescaped.get("size_deg") or None
    return ExcludedRow.model_validate(migrate_excluded_row(unescaped) | {"size_deg": size_deg})
