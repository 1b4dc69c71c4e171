"""A dataset folder during a build. Every step leaves the index true, and can be done again after a kill.

.sixdof/work/<run>/<take>/   being written; thrown away at the next start
.sixdof/ready/<take>/        complete, and waiting to be published
.sixdof/takes/<take>.json    published; lists the only files that a build may delete
.sixdof/publishing           a publication has begun
"""

import shutil
import uuid
from collections.abc import Iterable
from contextlib import suppress
from pathlib import Path

import pyarrow as pa
import pyarrow.parquet as parquet
from pydantic import BaseModel, ValidationError

from sixdof_data.dataset.excluded import write_excluded
from sixdof_data.dataset.index import (
    DamagedTableError,
    arrow_schema,
    read_index_table,
    read_table,
    to_table,
    write_index,
    write_table,
)
from sixdof_data.dataset.records import RECORD_FILE, TAKE_LABELS_FILE, TakeRecord
from sixdof_data.dataset.shards import checksum
from sixdof_data.dataset.splits import follow_index
from sixdof_schemas import built
from sixdof_schemas.atomic import atomic_output, write_text
from sixdof_schemas.errors import SixdofError
from sixdof_schemas.lock import STATE_FOLDER

TABLES = (built.INDEX_FILE, built.LABELS_FILE, built.CLIPS_FILE, built.EXCLUDED_FILE)
_FOLDERS = (built.LABELS_FOLDER, built.ROOM_LABELS_FOLDER, "shards")
_LABELS_A_GROUP = 500_000


class _Publication(BaseModel):
    fps: int
    dropped: list[str]


def require_ours_or_unused(folder: Path) -> None:
    if folder.exists() and not folder.is_dir():
        raise SixdofError(f"{folder} is a file; name a folder for the dataset.")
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
        self.work = self._state / "work" / uuid.uuid4().hex  # a killed build's workers may still be writing
        self.clear_work()
        for path in self._takes, self._ready, self.work:
            path.mkdir(parents=True, exist_ok=True)
        self.published = _read_records(self._takes.glob("*.json"))
        self.ready = _read_records(self._ready.glob(f"*/{RECORD_FILE}"))
        if self._marker.exists():
            self._complete(_Publication.model_validate_json(self._marker.read_bytes()))

    def clear_work(self) -> None:
        shutil.rmtree(self.work.parent, ignore_errors=True)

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
            path = self.folder / name
            status = path.stat() if path.exists() else None
            if status is None or status.st_size != size:
                return False
            if status.st_mtime_ns != modified_ns:
                if name not in checksums or checksum(path) != checksums[name]:
                    return False
                redated[name] = size, status.st_mtime_ns
        if redated:
            record.files |= redated
            write_text(self._takes / f"{record.stem}.json", record.model_dump_json())
        return not record.recordings or (self._takes / f"{record.stem}.parquet").exists()

    def discard_ready(self, stem: str) -> None:
        (self._ready / stem / RECORD_FILE).unlink(missing_ok=True)
        shutil.rmtree(self._ready / stem, ignore_errors=True)
        self.ready.pop(stem, None)

    def accept(self, record: TakeRecord) -> None:
        """Keep a finished take, whose files are in `work`, until the next publication."""
        work = self.work / record.stem
        if not record.files:
            shutil.rmtree(work, ignore_errors=True)
        write_text(work / RECORD_FILE, record.model_dump_json())
        self.discard_ready(record.stem)
        work.rename(self._ready / record.stem)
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
            if not kept:
                (self._takes / f"{stem}.parquet").unlink(missing_ok=True)
                (self._takes / f"{stem}.json").unlink()
        for stem, record in list(self.ready.items()):
            moves = {name: self.folder / name for name in record.files}
            moves |= {
                TAKE_LABELS_FILE: self._takes / f"{stem}.parquet",
                RECORD_FILE: self._takes / f"{stem}.json",
            }
            for name, destination in moves.items():
                if (self._ready / stem / name).exists():
                    destination.parent.mkdir(parents=True, exist_ok=True)
                    (self._ready / stem / name).replace(destination)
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
        self._write_labels(record for record in records if record.recordings)
        clips = (row for record in records for row in record.clips)
        write_table(self.folder / built.CLIPS_FILE, to_table(built.ClipRow, clips))
        write_excluded(self.folder, (row for record in records for row in record.excluded))
        self._write_index(records, fps)
        follow_index(self.folder)
        write_text(self._state / "tables", self._tables_checksum())

    def _write_labels(self, records: Iterable[TakeRecord]) -> None:
        schema = arrow_schema(built.LabelRow)
        with (
            atomic_output(self.folder / built.LABELS_FILE) as partial,
            partial.open("wb") as file,
            parquet.ParquetWriter(file, schema, use_dictionary=schema.names[:4]) as writer,
        ):
            waiting, rows = [schema.empty_table()], 0
            for record in records:
                waiting.append(read_table(self._takes / f"{record.stem}.parquet"))
                rows += len(waiting[-1])
                if rows > _LABELS_A_GROUP:
                    writer.write_table(pa.concat_tables(waiting))
                    waiting, rows = waiting[:1], 0
            writer.write_table(pa.concat_tables(waiting))

    def _tables_checksum(self) -> str:
        return " ".join(checksum(self.folder / name) for name in TABLES)


def _in_order(record: TakeRecord) -> tuple[str, str]:
    return record.session, record.take


def _read_records(paths: Iterable[Path]) -> dict[str, TakeRecord]:
    """A damaged record counts as absent, so its take is built again."""
    records = {}
    for path in paths:
        with suppress(ValidationError):
            record = TakeRecord.model_validate_json(path.read_bytes())
            records[record.stem] = record
    return records
