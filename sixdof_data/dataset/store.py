"""A dataset folder during a build. Every step leaves the index true, and can be done again after a kill.

.sixdof/work/<run>/<job>/    being written; thrown away at the next start
.sixdof/ready/<take>/        complete, and waiting to be published
.sixdof/takes/<take>.json    published; lists the only files that a build may delete
.sixdof/publishing           a publication has begun
"""

import shutil
from collections.abc import Iterable, Iterator
from contextlib import suppress
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.parquet as parquet
from pydantic import BaseModel, ValidationError

from sixdof_data.dataset.excluded import write_excluded
from sixdof_data.dataset.index import (
    DamagedTableError,
    arrow_schema,
    read_index_table,
    to_table,
    write_index,
    write_table,
)
from sixdof_data.dataset.reading import Place, open_shard, read_labels
from sixdof_data.dataset.records import RECORD_FILE, TakeRecord
from sixdof_data.dataset.shards import checksum
from sixdof_data.dataset.splits import follow_index
from sixdof_data.labels.table import LABEL_COLUMNS, LABEL_TYPE, Labels, without_recording
from sixdof_schemas import built
from sixdof_schemas.atomic import atomic_output, new_folder_in, rename, write_text
from sixdof_schemas.errors import SixdofError
from sixdof_schemas.lock import STATE_FOLDER

TABLES = (built.INDEX_FILE, built.LABELS_FILE, built.CLIPS_FILE, built.EXCLUDED_FILE)
_FOLDERS = (built.LABELS_FOLDER, built.ROOM_LABELS_FOLDER, "shards")
_LABELS_A_GROUP = 500_000


class _Publication(BaseModel):
    fps: int
    dropped: list[str]


def require_ours_or_unused(folder: Path) -> None:
    taken = [name for name in (*TABLES, *_FOLDERS) if (folder / name).exists()]
    if taken and not (folder / STATE_FOLDER / "takes").is_dir():
        raise SixdofError(
            f"{folder} already holds {taken[0]}, which no build in this folder wrote; name a new folder."
        )
    with suppress(DamagedTableError):  # it will be rewritten; one from a later sixdof must not be
        read_index_table(folder)


class Store:
    """Use it only while holding the folder's lock."""

    def __init__(self, folder: Path) -> None:
        self.folder = folder
        self._state = folder / STATE_FOLDER
        self._takes, self._ready = self._state / "takes", self._state / "ready"
        self._marker = self._state / "publishing"
        self.clear_work()
        for path in self._takes, self._ready, self._state / "work":
            path.mkdir(parents=True, exist_ok=True)
        self.work = new_folder_in(self._state / "work")  # a killed build's workers may still be writing
        self.damaged: list[Path] = []  # records, which count as absent
        self.unreadable: dict[str, str] = {}  # takes whose labels the last publication could not read; why
        self.published = self._read_records(self._takes.glob("*.json"))
        self.ready = self._read_records(self._ready.glob(f"*/{RECORD_FILE}"))
        if self._marker.exists():
            try:
                publication = _Publication.model_validate_json(self._marker.read_bytes())
            except ValidationError:  # the build works out again what to drop
                publication = _Publication(fps=20, dropped=[])
            self._complete(publication)

    def _read_records(self, paths: Iterable[Path]) -> dict[str, TakeRecord]:
        records = {path: TakeRecord.read(path) for path in paths}
        self.damaged += [path for path, record in records.items() if not record]
        return {record.stem: record for record in records.values() if record}

    def clear_work(self) -> None:
        shutil.rmtree(self._state / "work", ignore_errors=True)

    def tables_intact(self) -> bool:
        """Whether the tables are as the last publication left them."""
        stamp = self._state / "tables"
        if not (stamp.exists() and all((self.folder / name).exists() for name in TABLES)):
            return False
        return stamp.read_bytes() == self._tables_checksum().encode()

    def files_intact(self, record: TakeRecord) -> bool:
        """Whether a published take's files are all there. One with a new date is read to be sure."""
        checksums = {row.shard: row.shard_xxh128 for row in record.recordings}
        redated = {}
        for name, (size, modified_ns) in record.files.items():
            try:
                status = (path := self.folder / name).stat()
            except FileNotFoundError:
                return False
            if status.st_size != size:
                return False
            if status.st_mtime_ns != modified_ns:
                if name not in checksums or checksum(path) != checksums[name]:
                    return False
                redated[name] = size, status.st_mtime_ns
        if redated:
            record.files |= redated
            record.write(self._takes / f"{record.stem}.json")
        return True

    def discard_ready(self, stem: str) -> None:
        (self._ready / stem / RECORD_FILE).unlink(missing_ok=True)
        shutil.rmtree(self._ready / stem, ignore_errors=True)
        self.ready.pop(stem, None)

    def accept(self, record: TakeRecord, work: Path) -> None:
        """Keep a finished take, whose files are in `work`, until the next publication."""
        if not record.files:
            shutil.rmtree(work, ignore_errors=True)
        record.write(work / RECORD_FILE)
        self.discard_ready(record.stem)
        rename(work, self._ready / record.stem)
        self.ready[record.stem] = record

    def publish(self, fps: int, dropped: Iterable[str] = ()) -> None:
        """Put the ready takes in place of their earlier selves, drop some, and rewrite the tables."""
        publication = _Publication(fps=fps, dropped=sorted(dropped))
        write_text(self._marker, publication.model_dump_json())
        self._complete(publication)

    def _complete(self, publication: _Publication) -> None:
        leaving = self.published.keys() & {*self.ready, *publication.dropped}
        if any(self.published[stem].recordings for stem in leaving):
            self._write_index(
                [one for stem, one in self.published.items() if stem not in leaving], publication.fps
            )
        for stem in leaving:
            kept = self.ready[stem].files if stem in self.ready else {}
            for name in self.published.pop(stem).files.keys() - kept.keys():
                self._delete(name)
            (self._takes / f"{stem}.parquet").unlink(missing_ok=True)  # 0.1.0 kept its labels there
            if not kept:
                (self._takes / f"{stem}.json").unlink()
        for stem, record in list(self.ready.items()):
            moves = {name: self.folder / name for name in record.files}
            moves[RECORD_FILE] = self._takes / f"{stem}.json"
            for name, destination in moves.items():
                if (self._ready / stem / name).exists():
                    destination.parent.mkdir(parents=True, exist_ok=True)
                    rename(self._ready / stem / name, destination)
            self.published[stem] = record
            self.discard_ready(stem)
        self._write_tables(publication.fps)
        self._marker.unlink()

    def _delete(self, name: str) -> None:
        parts = Path(name).parts
        if parts[0] in _FOLDERS and ".." not in parts:
            (self.folder / name).unlink(missing_ok=True)
            with suppress(OSError):  # stops at the first folder that is not empty
                for depth in range(len(parts) - 1, 1, -1):
                    self.folder.joinpath(*parts[:depth]).rmdir()

    def _write_index(self, records: Iterable[TakeRecord], fps: int) -> None:
        records = sorted((record for record in records if record.recordings), key=_in_order)
        description = built.Description(
            fps=records[0].fps if records else fps,
            classes=max((record.classes for record in records), key=len, default=[]),
        )
        rows = (row for record in records for row in record.recordings)
        write_index(self.folder, to_table(built.IndexRow, rows), description)

    def _write_tables(self, fps: int) -> None:
        records = sorted(self.published.values(), key=_in_order)
        for name in _FOLDERS:
            (self.folder / name).mkdir(exist_ok=True)
        self._write_labels(records)
        clips = (row for record in records for row in record.clips)
        write_table(self.folder / built.CLIPS_FILE, to_table(built.ClipRow, clips))
        write_excluded(self.folder, (row for record in records for row in record.excluded))
        self._write_index(records, fps)
        follow_index(self.folder)
        write_text(self._state / "tables", "" if self.unreadable else self._tables_checksum())

    def _write_labels(self, records: Iterable[TakeRecord]) -> None:
        schema = arrow_schema(built.LabelRow)
        with (
            atomic_output(self.folder / built.LABELS_FILE) as partial,
            partial.open("wb") as file,
            parquet.ParquetWriter(
                file, schema, use_dictionary=schema.names[:4], write_page_checksum=True
            ) as writer,
        ):
            waiting, rows = dict[str, Labels](), 0
            for name, labels in self._stored_labels(records):
                waiting[name], rows = labels, rows + len(labels)
                if rows > _LABELS_A_GROUP:
                    writer.write_table(_label_table(waiting, schema))
                    waiting, rows = {}, 0
            writer.write_table(_label_table(waiting, schema))

    def _stored_labels(self, records: Iterable[TakeRecord]) -> Iterator[tuple[str, Labels]]:
        """A damaged shard must not stop a publication, or no build could replace it."""
        self.unreadable = {}
        for record in records:
            for place in (Place.of(vars(row)) for row in record.recordings):
                try:
                    with open_shard(self.folder, place) as file:
                        labels = read_labels(file, place, 0, place.frames)
                except SixdofError as error:
                    self.unreadable[record.key] = str(error)
                else:
                    yield place.recording, without_recording(labels)

    def _tables_checksum(self) -> str:
        return " ".join(checksum(self.folder / name) for name in TABLES)


def _in_order(record: TakeRecord) -> tuple[str, str]:
    return record.session, record.take


def _label_table(by_recording: dict[str, Labels], schema: Any) -> Any:
    labels = np.concatenate([np.empty(0, LABEL_TYPE), *by_recording.values()])
    which = np.repeat(np.arange(len(by_recording)), list(map(len, by_recording.values())))
    names = pa.array(list(by_recording), pa.string()).take(which)
    return pa.table([names, *(labels[column] for column in LABEL_COLUMNS)], schema=schema)
