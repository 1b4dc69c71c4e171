"""A dataset folder during a build. Every step leaves the index true, and can be done again after a kill.

.sixdof/work/<run>/<job>/    being written; thrown away at the next start
.sixdof/ready/<take>/        complete, and waiting to be published
.sixdof/takes/<take>.json    published; lists the only files that a build may delete
.sixdof/publishing           a publication has begun
.sixdof/tables               the tables' checksums, as the last publication left them
"""

import shutil
from collections.abc import Iterable
from contextlib import suppress
from pathlib import Path

from pydantic import BaseModel, ValidationError

from sixdof_data.build.edits import edited_label_files, is_edited_table, set_aside
from sixdof_data.build.records import RECORD_FILE, TakeRecord
from sixdof_data.build.recovery import recover_records
from sixdof_data.build.shape_use import ShapeUse
from sixdof_data.build.table_writing import write_index_of, write_tables
from sixdof_data.core.atomic import new_folder_in, rename, write_text
from sixdof_data.core.errors import SixdofError
from sixdof_data.core.lock import STATE_FOLDER
from sixdof_data.dataset.index import DamagedTableError, read_index_table
from sixdof_data.dataset.migration import with_fingerprint
from sixdof_data.dataset.shards import checksum
from sixdof_data.splitting.splits import follow_index
from sixdof_schemas import built

TABLES = (built.INDEX_FILE, built.LABELS_FILE, built.CLIPS_FILE, built.EXCLUDED_FILE)
_FOLDERS = (built.LABELS_FOLDER, built.ROOM_LABELS_FOLDER, "shards")
_INCOMPLETE = "incomplete"  # after the checksums, if a damaged shard left labels out of the tables


class _Publication(BaseModel):
    fps: int = 20
    dropped: list[str] = []


def require_ours_or_unused(folder: Path) -> None:
    taken = [name for name in (*TABLES, *_FOLDERS) if (folder / name).exists()]
    if taken and not (folder / STATE_FOLDER / "takes").is_dir():
        raise SixdofError(
            f"{folder} already holds {taken[0]}, which no build in this folder wrote; name a new folder."
        )
    with suppress(DamagedTableError):  # it will be rewritten; one from a later sixdof must not be
        read_index_table(folder)


class Store:
    """Use it only while holding the folder's lock. Takes are known by their ids."""

    def __init__(self, folder: Path) -> None:
        self.folder = folder
        self._state = folder / STATE_FOLDER
        self._takes = self._state / "takes"
        self._ready = self._state / "ready"
        self._marker = self._state / "publishing"
        self._stamp = self._state / "tables"
        self.clear_work()
        for path in self._takes, self._ready, self._state / "work":
            path.mkdir(parents=True, exist_ok=True)
        self.work = new_folder_in(self._state / "work")  # a killed build's workers may still be writing
        self.notes: list[str] = []
        self.unreadable: dict[str, str] = {}  # takes whose labels the last publication could not read; why
        self.published = _read_records(self._takes.glob("*.json"))
        self.ready = _read_records(self._ready.glob(f"*/{RECORD_FILE}"))
        self._recover_lost_records()
        if self._marker.exists():
            self._complete(self._interrupted_publication())
        self._add_missing_fingerprints()

    def _recover_lost_records(self) -> None:
        for record in recover_records(self.folder, self.published):
            self.notes.append(f"{self._record_path(record.id)} was damaged, and is made again from the index")
            self.published[record.id] = record
            record.write(self._record_path(record.id))

    def _interrupted_publication(self) -> _Publication:
        try:
            return _Publication.model_validate_json(self._marker.read_bytes())
        except ValidationError:  # the build works out again what to drop
            return _Publication()

    def _add_missing_fingerprints(self) -> None:
        """Publish such takes once under their old names, which ties their splits to their sounds."""
        old = [
            record for record in self.published.values() if record.recordings and record.fingerprint is None
        ]
        if not old:
            return
        for record in old:
            record.recordings = with_fingerprint(self.folder, record.recordings)
            record.fingerprint = record.recordings[0].fingerprint
        for take_id in list(self.ready):
            self.discard_ready(take_id)
        self.publish(old[0].fps)
        for record in old:
            record.write(self._record_path(record.id))
            (self._takes / f"{record.id}.parquet").unlink(missing_ok=True)  # 0.1.0's copy of the labels

    def _record_path(self, take_id: str) -> Path:
        return self._takes / f"{take_id}.json"

    def clear_work(self) -> None:
        shutil.rmtree(self._state / "work", ignore_errors=True)

    def tables_intact(self) -> bool:
        """Whether the tables are whole, and as the last publication left them."""
        return self._stamped_checksums() == self._table_checksums()

    def _stamped_checksums(self) -> list[str]:
        return self._stamp.read_text("ascii", "replace").split() if self._stamp.exists() else []

    def _table_checksums(self) -> list[str]:
        paths = (self.folder / name for name in TABLES)
        return [checksum(path) if path.exists() else "missing" for path in paths]

    def files_intact(self, take_id: str) -> bool:
        """Whether a published take's files are all there. A shard with a new date is read to be sure."""
        record = self.published[take_id]
        checksums = {row.shard: row.shard_xxh128 for row in record.recordings}
        redated = {}
        for name, (size, modified_ns) in record.files.items():
            path = self.folder / name
            try:
                status = path.stat()
            except FileNotFoundError:
                return False
            if status.st_size != size:
                return False
            if status.st_mtime_ns != modified_ns:
                if name not in checksums or checksum(path) != checksums[name]:
                    return False
                redated[name] = size, status.st_mtime_ns
        if redated:
            record.files = record.files | redated
            record.write(self._record_path(take_id))
        return True

    def note_place(self, take_id: str, audio_path: str) -> None:
        """Remember where a published take's raw audio is now."""
        record = self.published[take_id]
        if record.audio_path != audio_path:
            record.audio_path = audio_path
            record.write(self._record_path(take_id))

    def note_shape(self, take_id: str, shape: ShapeUse | None) -> None:
        """Remember what a published take was last compared with, so that the next build need not look."""
        record = self.published[take_id]
        if record.shape != shape:
            record.shape = shape
            record.write(self._record_path(take_id))

    def discard_ready(self, take_id: str) -> None:
        (self._ready / take_id / RECORD_FILE).unlink(missing_ok=True)
        shutil.rmtree(self._ready / take_id, ignore_errors=True)
        self.ready.pop(take_id, None)

    def accept(self, record: TakeRecord, work: Path) -> None:
        """Keep a finished take, whose files are in `work`, until the next publication."""
        if not record.files:
            shutil.rmtree(work, ignore_errors=True)
        record.write(work / RECORD_FILE)
        self.discard_ready(record.id)
        rename(work, self._ready / record.id)
        self.ready[record.id] = record

    def publish(self, fps: int, dropped: Iterable[str] = ()) -> None:
        """Put the ready takes in place of those with their ids, drop some, and rewrite the tables."""
        # If this is done again after a kill, a ready take's id may already belong to the new take.
        publication = _Publication(fps=fps, dropped=sorted(set(dropped) - self.ready.keys()))
        self._set_edits_aside(self.published.keys() & {*self.ready, *publication.dropped})
        write_text(self._marker, publication.model_dump_json())
        self._complete(publication)

    def _set_edits_aside(self, leaving_ids: Iterable[str]) -> None:
        edited = self._edited_tables()
        for take_id in sorted(leaving_ids):
            edited += edited_label_files(self.folder, self.published[take_id], self._ready / take_id)
        self.notes += [set_aside(self.folder, name) for name in edited]

    def _edited_tables(self) -> list[str]:
        checksums = zip(TABLES, self._stamped_checksums(), self._table_checksums(), strict=False)
        changed = [name for name, stamped, now in checksums if now not in (stamped, "missing")]
        return [name for name in changed if is_edited_table(self.folder / name)]

    def _complete(self, publication: _Publication) -> None:
        leaving_ids = self.published.keys() & {*self.ready, *publication.dropped}
        if any(self.published[take_id].recordings for take_id in leaving_ids):
            staying = [record for record in self.published.values() if record.id not in leaving_ids]
            write_index_of(self.folder, staying, publication.fps)
        for take_id in leaving_ids:
            self._remove(take_id)
        for record in list(self.ready.values()):
            self._move_in(record)
        for name in _FOLDERS:
            (self.folder / name).mkdir(exist_ok=True)
        self.unreadable = write_tables(self.folder, self.published.values(), publication.fps)
        follow_index(self.folder)
        stamp = self._table_checksums() + ([_INCOMPLETE] if self.unreadable else [])
        write_text(self._stamp, " ".join(stamp))
        self._marker.unlink()

    def _remove(self, take_id: str) -> None:
        """All of a published take but the files that its successor overwrites, or already has."""
        overwritten = self.ready[take_id].files if take_id in self.ready else {}
        for name in self.published.pop(take_id).files.keys() - overwritten.keys():
            self._delete(name)
        if not overwritten:
            self._record_path(take_id).unlink()

    def _move_in(self, record: TakeRecord) -> None:
        moves = {name: self.folder / name for name in record.files}
        moves[RECORD_FILE] = self._record_path(record.id)
        for name, destination in moves.items():
            if (self._ready / record.id / name).exists():
                destination.parent.mkdir(parents=True, exist_ok=True)
                rename(self._ready / record.id / name, destination)
        self.published[record.id] = record
        self.discard_ready(record.id)

    def _delete(self, name: str) -> None:
        parts = Path(name).parts
        if parts[0] in _FOLDERS and ".." not in parts:
            (self.folder / name).unlink(missing_ok=True)
            with suppress(OSError):  # stops at the first folder that is not empty
                for depth in range(len(parts) - 1, 1, -1):
                    self.folder.joinpath(*parts[:depth]).rmdir()


def _read_records(paths: Iterable[Path]) -> dict[str, TakeRecord]:
    """By id. A damaged record counts as absent."""
    return {record.id: record for path in paths if (record := TakeRecord.read(path))}
