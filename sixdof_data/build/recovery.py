"""Making a take's record again from the dataset's tables, so that a damaged one loses no sound."""

from collections import defaultdict
from collections.abc import Container
from contextlib import suppress
from pathlib import Path

import pyarrow.compute as pc

from sixdof_data.build.records import TakeRecord
from sixdof_data.core.errors import SixdofError
from sixdof_data.dataset.excluded import read_excluded
from sixdof_data.dataset.identity import FRAME_SUFFIX
from sixdof_data.dataset.index import DamagedTableError, inside, read_index_table, read_table
from sixdof_schemas import built

_UNKNOWN_PATH = "/unknown/session/take/audio.wav"


def recover_records(dataset: Path, known_ids: Container[str]) -> list[TakeRecord]:
    """A record for each take in the index that has none. It counts as out of date."""
    try:
        index, description = read_index_table(dataset)
    except DamagedTableError:
        return []
    take_ids = pc.replace_substring_regex(index["recording"], FRAME_SUFFIX, "").to_pylist()
    rows_by_take = defaultdict(list)
    for position, take_id in enumerate(take_ids):
        if take_id not in known_ids:
            rows_by_take[take_id].append(built.IndexRow(**index.slice(position, 1).to_pylist()[0]))
    if not rows_by_take:
        return []
    records = [_record(dataset, take_id, rows, description) for take_id, rows in rows_by_take.items()]
    _add_clips_and_cuts(dataset, records)
    return records


def _record(
    dataset: Path, take_id: str, rows: list[built.IndexRow], description: built.Description
) -> TakeRecord:
    inside(dataset, take_id)
    names = [row.shard for row in rows]
    for labels_folder in built.LABELS_FOLDER, built.ROOM_LABELS_FOLDER:
        names += [f"{labels_folder}/{row.recording}.csv" for row in rows]
    return TakeRecord(
        id=take_id,
        session=rows[0].session,
        take=rows[0].take,
        fps=description.fps,
        audio_path=_UNKNOWN_PATH,
        fingerprint=rows[0].fingerprint,
        classes=description.classes,
        recordings=rows,
        files=dict.fromkeys(names, (0, 0)),
    )


def _add_clips_and_cuts(dataset: Path, records: list[TakeRecord]) -> None:
    by_recording = {row.recording: record for record in records for row in record.recordings}
    with suppress(SixdofError):
        for clip in read_table(dataset / built.CLIPS_FILE, built.ClipRow).to_pylist():
            if record := by_recording.get(clip["recording"]):
                record.clips.append(built.ClipRow(**clip))
    by_name = {(record.session, record.take): record for record in records}
    with suppress(SixdofError):
        for cut in read_excluded(dataset):
            if record := by_name.get((cut.session, cut.take)):
                record.excluded.append(cut)
