"""A dataset's tables, and selecting recordings from its index."""

import re
from collections.abc import Iterable, Mapping
from contextlib import suppress
from pathlib import Path, PureWindowsPath
from typing import TYPE_CHECKING, Any

import pyarrow as pa
import pyarrow.parquet as parquet
import xxhash
from pydantic import BaseModel, ValidationError

from sixdof_data.core.atomic import atomic_output
from sixdof_data.core.errors import SixdofError
from sixdof_schemas.built import DATASET_FORMAT, INDEX_FILE, Description, IndexRow
from sixdof_schemas.columns import columns_of
from sixdof_schemas.migrations import column_defaults, column_overrides
from sixdof_schemas.names import suggest
from sixdof_schemas.raw import spell_subset

if TYPE_CHECKING:
    import pandas as pd

Filters = dict[str, list[Any]]
_ARROW_TYPES = {bool: pa.bool_(), int: pa.int64(), float: pa.float64(), str: pa.string()}
_DESCRIPTION_KEY = b"sixdof"
_DESCRIPTION_CHECKSUM_KEY = b"sixdof_xxh3"
_MAX_VALUES_SHOWN = 12  # in a message
_REBUILD = "copy it again, or rerun build-labels"


class DamagedTableError(SixdofError):
    """A table is missing or unreadable. A build writes it again."""


def arrow_schema(row: type[BaseModel]) -> Any:
    return pa.schema([(column.name, _ARROW_TYPES[column.kind]) for column in columns_of(row)])


def to_table(row: type[BaseModel], rows: Iterable[BaseModel]) -> Any:
    return pa.Table.from_pylist([vars(one) for one in rows], arrow_schema(row))


def write_table(path: Path, table: Any) -> None:
    with atomic_output(path) as partial, partial.open("wb") as file:
        parquet.write_table(table, file, write_page_checksum=True)


def read_table(path: Path, row: type[BaseModel], columns: list[str] | None = None) -> Any:
    """An Arrow table in the current format, checked against its page checksums and the model of its rows."""
    try:
        with path.open("rb") as file:
            stored = parquet.ParquetFile(file, page_checksum_verification=True)
            table = stored.read(columns, use_threads=False)
        expected = [column for column in arrow_schema(row) if not columns or column.name in columns]
        stated_format = _stated_format(path, stored.schema_arrow)
        table = _with_default_columns(table, expected, column_defaults(path.name, stated_format))
        table = _with_overridden_columns(table, column_overrides(path.name, stated_format))
        if len(table) != stored.metadata.num_rows or not set(expected) <= set(table.schema):
            raise ValueError("it lacks rows or columns")
    except (FileNotFoundError, NotADirectoryError):
        raise DamagedTableError(
            f"{path} is missing; name the folder that `sixdof build-labels` wrote."
        ) from None
    except (pa.ArrowException, OSError, ValueError) as error:
        cause = " ".join(re.sub(r"[^ -~]|;", " ", str(error)).split())
        raise DamagedTableError(f"{path} cannot be read ({cause}); {_REBUILD}.") from None
    return table


def _stated_format(path: Path, schema: Any) -> int | None:
    """Only an index states one."""
    try:
        return _description(path, schema.metadata).format
    except ValidationError:
        return None


def _with_default_columns(table: Any, expected: list[Any], defaults: Mapping[str, Any]) -> Any:
    for column in expected:
        if column.name in defaults and column.name not in table.schema.names:
            default = pa.scalar(defaults[column.name], column.type)
            table = table.append_column(column, pa.repeat(default, len(table)))
    return table


def _with_overridden_columns(table: Any, overrides: Mapping[str, Any]) -> Any:
    for position, name in enumerate(table.schema.names):
        if name in overrides:
            table = table.set_column(position, name, pa.repeat(overrides[name], len(table)))
    return table


def write_index(folder: Path, table: Any, description: Description) -> None:
    """The description travels inside the index, so that the two change in one step."""
    text = description.model_dump_json().encode()
    metadata = {_DESCRIPTION_KEY: text, _DESCRIPTION_CHECKSUM_KEY: xxhash.xxh3_64_hexdigest(text)}
    write_table(folder / INDEX_FILE, table.replace_schema_metadata(metadata))


def read_index_table(folder: Path) -> tuple[Any, Description]:
    path = folder / INDEX_FILE
    _refuse_later_format(path)
    table = read_table(path, IndexRow)
    try:
        description = _description(path, table.schema.metadata)
    except ValidationError:
        raise DamagedTableError(
            f"{path} was not written by sixdof, or was saved again; rerun build-labels."
        ) from None
    return table, description


def _description(path: Path, metadata: dict[bytes, bytes] | None) -> Description:
    metadata = metadata or {}
    text = metadata.get(_DESCRIPTION_KEY, b"")
    checksum = metadata.get(_DESCRIPTION_CHECKSUM_KEY)
    if checksum and checksum != xxhash.xxh3_64_hexdigest(text).encode():
        raise DamagedTableError(f"{path} is damaged (in its rate or classes); {_REBUILD}.")
    return Description.model_validate_json(text)


def _refuse_later_format(path: Path) -> None:
    """Its columns may differ, and it must not be taken for a damaged one and rewritten."""
    with suppress(pa.ArrowException, OSError, ValueError), path.open("rb") as file:
        found = _stated_format(path, parquet.read_schema(file))
        if found is not None and found > DATASET_FORMAT:
            raise SixdofError(f"{path} has format {found}, from a later sixdof; upgrade sixdof.")


def read_index(folder: Path) -> "tuple[pd.DataFrame, Description]":
    table, description = read_index_table(folder)
    return table.to_pandas(use_threads=False), description


def inside(folder: Path, name: str) -> Path:
    """A path that the index gives. A dataset may come from anyone, so it must not lead out of the folder."""
    path = PureWindowsPath(name)  # knows both separators
    if path.anchor or ".." in path.parts:
        raise SixdofError(f"{folder / INDEX_FILE} names {name!r}, outside the dataset; rerun build-labels.")
    return folder / name


def take_keys(index: "pd.DataFrame") -> "pd.Series[str]":
    return index["session"] + "/" + index["take"]


def clean_filters(given: Mapping[str, Any]) -> Filters:
    """A sorted list of values for each column that is filtered on."""
    kinds = {column.name: column.kind for column in columns_of(IndexRow)}
    filters: Filters = {}
    for column, value in given.items():
        if column not in kinds:
            raise SixdofError(f"The index has no column {column!r} to filter on; {suggest(column, kinds)}")
        if value is None:
            continue
        values = list(value) if isinstance(value, Iterable) and not isinstance(value, str) else [value]
        try:
            cleaned = {_filter_value(column, kinds[column], one) for one in values}
            filters[column] = sorted(cleaned, key=lambda one: (str(type(one)), one))
        except (TypeError, ValueError):
            raise SixdofError(
                f"The filter {column}={value!r} needs a number, or a list of numbers."
            ) from None
    return filters


def _filter_value(column: str, kind: type, value: Any) -> Any:
    """A value as the index spells it."""
    if column == "subset":
        return spell_subset(value)
    return str(value) if kind is str else float(value)


def select(index: "pd.DataFrame", filters: Filters) -> "pd.DataFrame":
    for column, values in filters.items():
        index = index[index[column].isin(values)]
    return index


def require_recordings(folder: Path, index: "pd.DataFrame", split: str = "") -> None:
    if index.empty:
        what = f"{split} recording".strip()
        raise SixdofError(f"{folder} has no {what} that matches; `sixdof info` shows what it holds.")


def require_known_values(folder: Path, index: "pd.DataFrame", filters: Filters) -> None:
    """A value that no recording has is more likely a slip than a wish for an empty dataset."""
    for column, values in filters.items():
        known = set(index[column].dropna())
        for value in values:
            if value not in known:
                shown = ", ".join(map(str, sorted(known)[:_MAX_VALUES_SHOWN])) or "none"
                raise SixdofError(f"{folder} has no recording with {column} {value}; it has {shown}.")
