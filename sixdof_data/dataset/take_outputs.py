"""Building one take into a folder of its own. This is the work that runs in parallel."""

import errno
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.parquet as parquet

from sixdof_data.acoustics.diagnosis import Diagnosis, spot_check
from sixdof_data.dataset.index import arrow_schema
from sixdof_data.dataset.records import TAKE_LABELS_FILE, TakeRecord, signature
from sixdof_data.dataset.shards import Recording, write_shard
from sixdof_data.labels.dcase import dcase_csv, stored_label_type
from sixdof_data.labels.take import MIN_ISLAND_S, LabelledTake, label_take
from sixdof_data.takes.audio import open_audio, to_sample
from sixdof_data.takes.session import RawSession, RawTake, find_file, read_take
from sixdof_schemas import built, raw
from sixdof_schemas.arrays import Floats
from sixdof_schemas.atomic import flush_to_disk
from sixdof_schemas.errors import SixdofError, describe_os_error
from sixdof_schemas.geometry import continuous

SHARD_BYTES = 256 << 20
_WRITERS = 3  # so that one shard is transposed while others are flushed
_NO_ROOM = (errno.ENOSPC, errno.EDQUOT, errno.EFBIG)


@dataclass(frozen=True, slots=True, eq=False)
class TakeJob:
    session: RawSession
    folder: Path
    blank: TakeRecord
    work: Path  # outputs go here, under the paths that they will have in the dataset
    verify: bool


def build_take(job: TakeJob) -> TakeRecord:
    """A fault in the take comes back in the record. A full disk is raised: no other take can fare better."""
    try:
        settings = raw.Take.read(find_file(job.folder, raw.TAKE_FILE))
        if settings.rejected:
            return left_out(job.blank, job.folder, "rejected in take.toml")
        if (
            not settings.complete
            and open_audio(find_file(job.folder, raw.AUDIO_FILE)).duration_s < MIN_ISLAND_S
        ):
            return left_out(job.blank, job.folder, "stopped as it began")
        job.work.mkdir()
        take = read_take(job.session, job.folder)
        labelled = label_take(take, job.blank.fps, job.work)
        return _write_outputs(job, take, labelled, _verify(job, take, labelled))
    except SixdofError as error:
        return failed(job.blank, job.folder, str(error))
    except OSError as error:
        if error.errno in _NO_ROOM:
            raise
        return failed(
            job.blank, job.folder, f"{describe_os_error(error)}; put that right and run this again."
        )


def _verify(job: TakeJob, take: RawTake, labelled: LabelledTake) -> Diagnosis:
    if not job.verify:
        return Diagnosis("--no-verify was given")
    slow = labelled.fps < 20 and any(event.clip for event in take.events)  # too slow to follow a turn
    found = spot_check(take, label_take(take, 20, job.work) if slow else labelled)
    if found.contradicts:
        remedies = "; ".join(dict.fromkeys(fault.remedy for fault in found.faults))
        causes = f"{'; '.join(fault.cause for fault in found.faults)}. To put it right, {remedies}"
        raise SixdofError(
            f"{job.folder}: the sound contradicts the labels: {causes}. `sixdof check` shows more."
        )
    return found


def left_out(blank: TakeRecord, folder: Path, reason: str) -> TakeRecord:
    end_s = 0.0
    with suppress(SixdofError, OSError):
        end_s = open_audio(find_file(folder, raw.AUDIO_FILE)).duration_s
    row = built.ExcludedRow(session=blank.session, take=blank.take, start_s=0, end_s=end_s, reason=reason)
    return blank.model_copy(update={"excluded": [row]})


def failed(blank: TakeRecord, folder: Path, error: str) -> TakeRecord:
    portable = error.replace(str(folder.parent), blank.session)  # the dataset may be published
    return left_out(blank, folder, f"not built: {portable}").model_copy(update={"error": error})


def _write_outputs(job: TakeJob, take: RawTake, labelled: LabelledTake, sound: Diagnosis) -> TakeRecord:
    record, fps = job.blank.model_copy(deep=True), job.blank.fps
    record.notes, record.sides_m = labelled.notes, labelled.head.headband.sides_m.tolist()
    record.excluded = [
        built.ExcludedRow(
            session=record.session, take=record.take, start_s=a / fps, end_s=b / fps, reason=why
        )
        for a, b, why in labelled.cuts
    ]
    spans = list(labelled.recordings())
    if not spans:
        reasons = "; ".join(dict.fromkeys(why for _, _, why in labelled.cuts))
        record.error = f"{job.folder}: no part can be trusted ({reasons}); repeat the take, or reject it."
        return record
    record.classes, record.unverified = take.session.settings.classes, sound.unverified
    record.clip_paths = sorted({use.clip for use in labelled.clips})
    record.clip_inputs = signature(job.session.folder / clip for clip in record.clip_paths)

    bytes_a_frame = take.audio.sample_rate / fps * take.audio.channels * np.dtype(take.audio.dtype).itemsize
    groups: list[list[tuple[int, int]]] = [[]]
    for first, stop in spans:
        if (groups[-1] and (stop - groups[-1][0][0]) * bytes_a_frame > SHARD_BYTES) or len(groups[-1]) == 100:
            groups.append([])
        groups[-1].append((first, stop))
    with ThreadPoolExecutor(_WRITERS) as writers:
        shards = writers.map(partial(_write_group, job, take, labelled, sound), groups)
        _write_label_files(job, labelled, spans)
        record.recordings = [row for rows in shards for row in rows]

    starts = np.array([first for first, _ in spans])
    heard = {
        (int(recording), use.clip, use.identity)
        for use in labelled.clips
        for recording in np.unique(
            np.searchsorted(starts, use.frames[labelled.kept[use.frames]], "right") - 1
        )
    }
    record.clips = [
        built.ClipRow(recording=record.recordings[recording].recording, clip=clip, clip_id=identity)
        for recording, clip, identity in sorted(heard)
    ]
    for path in sorted(job.work.glob("*/**/*.*")):
        if path.is_file():
            status = path.stat()
            record.files[path.relative_to(job.work).as_posix()] = status.st_size, status.st_mtime_ns
    return record


def _name(job: TakeJob, first_frame: int) -> str:
    return f"{job.blank.stem}_{first_frame:06d}"


def _write_label_files(job: TakeJob, labelled: LabelledTake, spans: Sequence[tuple[int, int]]) -> None:
    schema, written = arrow_schema(built.LabelRow), [job.work / TAKE_LABELS_FILE]
    with written[0].open("wb") as file, parquet.ParquetWriter(file, schema, use_dictionary=False) as writer:
        for first, stop in spans:
            name, (relative, absolute) = _name(job, first), labelled.labels(first, stop)
            for folder, labels in (built.LABELS_FOLDER, relative), (built.ROOM_LABELS_FOLDER, absolute):
                written.append(job.work / folder / f"{name}.csv")
                written[-1].parent.mkdir(exist_ok=True)
                written[-1].write_bytes(dcase_csv(labels))
            columns = [pa.repeat(name, len(relative)), *(relative[column] for column in schema.names[1:])]
            writer.write_table(pa.table(columns, schema=schema))
    for path in written:
        flush_to_disk(path)


def _recording(
    job: TakeJob, take: RawTake, labelled: LabelledTake, heard: Floats, first: int, stop: int
) -> Recording:
    name, head, fps = _name(job, first), labelled.head, job.blank.fps
    relative, _ = labelled.labels(first, stop)
    labels = np.empty(len(relative), stored_label_type(len(name)))
    labels["recording"], labels[list(relative.dtype.names or ())] = name, relative
    pose = head.T_room_head[first:stop].as_array()
    pose[:, 3:] = continuous(pose[:, 3:] * (-1 if pose[0, 6] < 0 else 1))
    series = {"pose": pose, "motion": head.motion[first:stop], "imu": head.imu[first:stop]}
    series["heard"] = heard[(heard[:, 0] >= first / fps) & (heard[:, 0] < stop / fps)] - np.array(
        [first / fps, 0, 0, 0]
    )
    first_sample, stop_sample = (
        to_sample(int(frame), take.audio.sample_rate, fps) for frame in (first, stop)
    )
    arrays = {key: values.astype(np.float32, order="C") for key, values in series.items()}
    return Recording(name, first / fps, first_sample, stop_sample, {**arrays, "labels": labels})


def _write_group(
    job: TakeJob, take: RawTake, labelled: LabelledTake, sound: Diagnosis, spans: Sequence[tuple[int, int]]
) -> list[built.IndexRow]:
    session, condition, audio, fps = take.session.settings, take.settings, take.audio, job.blank.fps
    facts: dict[str, Any] = {"session": job.blank.session, "take": job.blank.take, "subject": session.subject}
    facts |= condition.model_dump(include={"subset", "snr_db", "t60_s"}) | {"sample_rate": audio.sample_rate}
    attributes = built.ShardAttributes(
        **facts,
        fps=fps,
        classes=session.classes,
        loudspeakers=list(session.rig.loudspeakers),
        microphones_m=session.rig.microphones,
        head_radius_m=session.rig.head_radius_m,
        room_centre_m=tuple(labelled.room_centre_m),
    )
    recordings = [_recording(job, take, labelled, sound.directions(take), *span) for span in spans]
    folder = Path("shards", condition.subset, f"snr{condition.snr_db:g}", f"t60_{condition.t60_s:g}")
    unnamed = job.work / folder / recordings[0].name
    unnamed.parent.mkdir(parents=True, exist_ok=True)
    offsets, digest = write_shard(unnamed, recordings, audio, attributes)
    # The checksum is in the name, so an index never points at a shard that a later build has replaced.
    shard = folder / f"{recordings[0].name}-{digest[:8]}.h5"
    shard_bytes = unnamed.rename(job.work / shard).stat().st_size
    return [
        built.IndexRow(
            **facts,
            recording=recording.name,
            start_s=recording.start_s,
            duration_s=(stop - first) / fps,
            shard=shard.as_posix(),
            planned_split=condition.split,
            measured_snr_db=condition.measured_snr_db,
            verified=not sound.unverified,
            sound_error_deg=sound.error_deg and round(sound.error_deg, 2),
            channels=audio.channels,
            audio_type=audio.dtype,
            samples=recording.stop_sample - recording.first_sample,
            frames=stop - first,
            label_rows=len(recording.arrays["labels"]),
            polyphony=np.bincount(recording.arrays["labels"]["frame"]).max(initial=0),
            shard_bytes=shard_bytes,
            shard_xxh128=digest,
            **{f"{name}_offset": offset for name, offset in offset_of.items()},
        )
        for recording, offset_of, (first, stop) in zip(recordings, offsets, spans, strict=True)
    ]
