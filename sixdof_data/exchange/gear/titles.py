"""Finding columns in a table whose titles the user can name with an option."""

from collections.abc import Mapping, Sequence
from pathlib import Path

from sixdof_data.core.errors import SixdofError
from sixdof_data.core.tables import Layout, find_columns
from sixdof_schemas.columns import Column

_USUAL_REMEDY = "; start the file with"  # suits our own files, but nobody should edit their gear's


def find_their_columns(
    path: Path,
    columns: Sequence[Column],
    aliases: Mapping[str, Sequence[str]],
    remedy: str,
    group: int | None = None,
) -> Layout:
    """`find_columns`, with units, and with `remedy` for a column that is missing."""
    try:
        return find_columns(path, columns, aliases=aliases, group=group, units=True)
    except SixdofError as error:
        problem, lacks_columns, _ = str(error).partition(_USUAL_REMEDY)
        if not lacks_columns:
            raise
        raise SixdofError(f"{problem}; {remedy}") from None
