"""Finding columns in a table whose titles the user can name with an option."""

from collections.abc import Mapping, Sequence
from pathlib import Path

from sixdof_data.core.tables import Layout, MissingColumnsError, find_columns
from sixdof_schemas.columns import Column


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
    except MissingColumnsError as error:
        # The usual remedy, a new header, suits our own files; nobody should have to edit their gear's.
        raise MissingColumnsError(error.problem, remedy) from None
