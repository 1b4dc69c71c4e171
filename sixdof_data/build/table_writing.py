"""Writing a dataset's tables from its takes' records."""

from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.parquet as parquet

from sixdof_data.build.records import TakeRecord
from sixdof_data.core.atomic import atomic_output
from sixdof_data.core.errors import SixdofError
from sixdof_data.dataset.excluded import write_excluded
from sixdof_data.dataset.index import arrow_schema, to_table, write_index, write_table
from sixdof_data.dataset.reading import open_shard, read_labels
from sixdof_data.labels.label_array import TABLE_LABEL_COLUMNS, TABLE_LABEL_TYPE, Labels, as_table_labels
from sixdof_schemas import built

_LABELS_A_GROUP = 500_000  # a Parquet row group, which bounds the memory


def write_tables(folder: Path, records: Iterable[TakeRecord], fps: int) -> dict[str, str]:
    """The index last. Gives the takes whose labels could not be read from their shards, and why."""
    records = sorted(records, key=_in_order)
    unreadable: dict[str, str] = {}
    _write_labels(folder, _stored_labels(folder, records, unreadable))
    clips = (row for record in records for row in record.clips)
    write_table(folder / built.CLIPS_FILE, to_table(built.ClipRow, clips))
    write_excluded(folder, (row for record in records for row in record.excluded))
    write_index_of(folder, records, fps)
    return unreadable


def write_index_of(folder: Path, records: Iterable[TakeRecord], fps: int) -> None:
    """`fps` is stated only if there is no take to give the rate."""
    records = sorted((record for record in records if record.recordings), key=_in_order)
    description = built.Description(
        fps=records[0].fps if records else fps,
        classes=max((record.classes for record in records), key=len, default=[]),
    )
    rows = (row for record in records for row in record.recordings)
    write_index(folder, to_table(built.IndexRow, rows), description)


def _in_order(record: TakeRecord) -> tuple[str, str, str]:
    return record.session, record.take, record.id


def _stored_labels(
    folder: Path, records: Iterable[TakeRecord], unreadable: dict[str, str]
) -> Iterator[tuple[str, Labels]]:
    """By recording. A damaged shard must not stop a publication, or no build could replace it."""
    for record in records:
        for location in record.locations:
            try:
                with open_shard(folder, location) as file:
                    labels = read_labels(file, location, 0, location.frames)
            except SixdofError as error:
                unreadable[record.key] = str(error)
            else:
                yield location.recording, as_table_labels(labels)


def _write_labels(folder: Path, recordings: Iterable[tuple[str, Labels]]) -> None:
    schema = arrow_schema(built.LabelRow)
    with (
        atomic_output(folder / built.LABELS_FILE) as partial,
        partial.open("wb") as file,
        parquet.ParquetWriter(
            file, schema, use_dictionary=schema.names[:4], write_page_checksum=True
        ) as writer,
    ):
        waiting: dict[str, Labels] = {}
        rows = 0
        for name, labels in recordings:
            waiting[name] = labels
            rows += len(labels)
            if rows > _LABELS_A_GROUP:
                writer.write_table(_label_table(waiting, schema))
                waiting.clear()
                rows = 0
        writer.write_table(_label_table(waiting, schema))


def _label_table(by_recording: dict[str, Labels], schema: Any) -> Any:
    labels = np.concatenate([np.empty(0, TABLE_LABEL_TYPE), *by_recording.values()])
    which = np.repeat(np.arange(len(by_recording)), list(map(len, by_recording.values())))
    names = pa.array(list(by_recording), pa.string()).take(which)
    return pa.table([names, *(labels[column] for column in TABLE_LABEL_COLUMNS)], schema=schema)
