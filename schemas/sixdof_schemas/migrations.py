"""What data from earlier releases lacks, and what stands in for it. Readers see only the current formats.

Dataset format 1 is releases 0.1.0 and 0.2.0.
"""

from typing import Any

from sixdof_schemas.cuts import CutCause

# By table: the columns that format 1 may lack, and the value that each row then has.
FORMAT_1_COLUMNS: dict[str, dict[str, Any]] = {
    "index.parquet": {"checksums": "", "fingerprint": None, "ambisonic": False},
    "clips.parquet": {"fingerprint": None},
}


def migrate_excluded_row(row: Any) -> Any:
    """Format 1 gives the cause only in words."""
    if not isinstance(row, dict) or "cause" in row:
        return row
    reason = str(row.get("reason"))
    matches = (cause for cause in CutCause if reason.startswith(cause.words.partition("{}")[0]))
    return row | {"cause": next(matches, CutCause.OTHER)}


def migrate_run(stored: dict[str, Any]) -> dict[str, Any]:
    """The contents of a run.json of any earlier format, in the current one."""
    if stored.get("format", 1) == 1:
        return stored | {"format": 2, "learnt": None}
    return stored
