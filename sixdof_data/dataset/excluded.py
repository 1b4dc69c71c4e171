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


def write_excluded(folder: Path, rows: Iterable[ExcludedRow]) -> None:
    """A name that a spreadsheet would run as a formula gets an apostrophe in front."""
    lines: list[Sequence[object]] = [column_names(ExcludedRow)]
    for row in rows:
        names = (re.sub(r"^(?='*[-=+@\t\r])", "'", name) for name in (row.session, row.take))
        lines.append([*names, round(row.start_s, 6), round(row.end_s, 6), row.reason, row.cause])
    write_bytes(folder / EXCLUDED_FILE, csv_bytes(lines))


def read_excluded(folder: Path) -> list[ExcludedRow]:
    """Read exactly as written, not as a typed table: a take's name may start with # or end in a space."""
    path = folder / EXCLUDED_FILE
    try:
        with path.open(encoding="utf-8-sig", newline="") as file:
            return [
                ExcludedRow.model_validate(
                    {key: re.sub(r"^'(?='*[-=+@\t\r])", "", cell) for key, cell in row.items()}
                )
                for row in csv.DictReader(file, strict=True)
            ]
    except (FileNotFoundError, ValidationError, UnicodeDecodeError, TypeError, csv.Error):
        raise SixdofError(
            f"{path} is missing or was changed; rerun build-labels to write it again."
        ) from None
