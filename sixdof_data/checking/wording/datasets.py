"""The sentences for a damaged dataset."""

from __future__ import annotations

from pathlib import Path

from sixdof_data.core.errors import SixdofError
from sixdof_schemas import built
from sixdof_schemas.findings import Fault, FaultKind


def damaged_file(error: SixdofError) -> Fault:
    """A reader's message, laid out as a cause and a remedy."""
    cause, _, remedy = str(error).rstrip(".").partition("; ")
    return _damaged(cause, remedy)


def repeated_recording() -> Fault:
    return _damaged(f"{built.INDEX_FILE} names a recording twice")


def unindexed_recording(recording: str) -> Fault:
    return _damaged(f"the tables name {recording}, which {built.INDEX_FILE} lacks")


def incomplete_scheme(name: str) -> Fault:
    return _damaged(f"the split scheme {name!r} lacks some takes", "copy it again, or run `sixdof split`")


def stale_split_list(path: Path) -> Fault:
    return _damaged(
        f"{path} is missing, or disagrees with its scheme", "run `sixdof split` to write it again"
    )


def table_disagrees(table: str, shard: str, recording: str) -> Fault:
    return _damaged(f"{table} disagrees with {shard} about {recording}")


def label_file_differs(path: Path) -> Fault:
    return _damaged(f"{path} differs from the shard's labels")


def _damaged(cause: str, remedy: str = "") -> Fault:
    from sixdof_data.dataset.reading import REPAIR  # slow to import, and only a dataset needs it

    return Fault(kind=FaultKind.DAMAGED, cause=cause, remedy=remedy or REPAIR)
