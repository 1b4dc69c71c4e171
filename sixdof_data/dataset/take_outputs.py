"""Writing one take's shards and label files into a folder of its own."""

import errno
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.parquet as parquet

from sixdof_data.dataset.index import arrow_schema
from sixdof_data.dataset.records import TAKE_LABELS_FILE, TakeRecord
from sixdof_data.dataset.shards import Recording, write_shard
from sixdof_data.labels.dcase import dcase_csv
from sixdof_data.labels.table import Labels, stored_label_type
from sixdof_data.takes.audio import AudioFile, to_sample
from sixdof_schemas import built
from sixdof_schemas.arrays import Floats, Mask, runs
from sixdof_schemas.atomic import flush_to_disk
from sixdof_schemas.errors import SixdofError, describe_os_error
from sixdof_schemas.geometry import continuous

MAX_RECORDING_S = 60
SHARD_BYTES = 256 << 20
_WRITERS = 3  # so that one shard is transposed while others are flushed
_NO_ROOM = (errno.ENOSPC, errno.EDQUOT, errno.EFBIG)
Span = tuple[int, int]  # a recording's first and stop frame


@dataclass(frozen=True, slots=True, eq=False)
class Content:
    """A labelled take, whatever it came from. Frames count from its start."""

    audio: AudioFile
    facts: dict[str, Any]  # the fields of `IndexRow` and `ShardAttributes` that hold for all of it
    series: dict[str, Floats]  # pose, motion and imu
    labels: Callable[[int, int], tuple[Labels, Labels]]  # of a span: head-relative and room-centred
    kept: Mask
    cuts: Sequence[tuple[int, int, str]] = ()
    heard: Floats = field(default_factory=lambda: np.empty((0, 4)))


def or_failure(work: Callable[[], TakeRecord], failure: Callable[[str], TakeRecord]) -> TakeRecord:
    """One bad take never stops the others. A full disk does, since none of them can fare better."""
    try:
        return work()
    except SixdofError as error:
        return failure(str(error))
    except OSError as error:
        if error.errno in _NO_ROOM:
            raise
        return failure(f"{describe_os_error(error)}; put that right and run this again.")


def write_take(blank: TakeRecord, content: Content, work: Path) -> TakeRecord:
    """Files go under `work`, with the paths that they will have in the dataset."""
    record, fps, audio = blank.model_copy(deep=True), blank.fps, content.audio
    record.excluded = [
        built.ExcludedRow(session=blank.session, take=blank.take, start_s=a / fps, end_s=b / fps, reason=why)
        for a, b, why in content.cuts
    ]
    if not (spans := list(_spans(content.kept, fps))):
        return record
    bytes_a_frame = audio.sample_rate / fps * audio.channels * np.dtype(audio.dtype).itemsize
    groups: list[list[Span]] = [[]]
    for first, stop in spans:
        if (groups[-1] and (stop - groups[-1][0][0]) * bytes_a_frame > SHARD_BYTES) or len(groups[-1]) == 100:
            groups.append([])
        groups[-1].append((first, stop))
    with ThreadPoolExecutor(_WRITERS) as writers:
        shards = writers.map(partial(_write_group, blank, content, work), groups)
        _write_label_files(blank, content, work, spans)
        record.recordings = [row for rows in shards for row in rows]
    record.classes = content.facts["classes"]
    for path in sorted(work.glob("*/**/*.*")):
        if path.is_file():
            status = path.stat()
            record.files[path.relative_to(work).as_posix()] = status.st_size, status.st_mtime_ns
    return record


def _spans(kept: Mask, fps: int) -> Iterator[Span]:
    for start, stop in zip(*runs(kept), strict=True):
        for first in range(start, stop, MAX_RECORDING_S * fps):
            yield first, min(first + MAX_RECORDING_S * fps, int(stop))


def _name(blank: TakeRecord, first_frame: int) -> str:
    return f"{blank.stem}_{first_frame:06d}"


def _write_label_files(blank: TakeRecord, content: Content, work: Path, spans: Sequence[Span]) -> None:
    schema, written = arrow_schema(built.LabelRow), [work / TAKE_LABELS_FILE]
    with written[0].open("wb") as file, parquet.ParquetWriter(file, schema, use_dictionary=False) as writer:
        for first, stop in spans:
            name, (relative, absolute) = _name(blank, first), content.labels(first, stop)
            for folder, labels in (built.LABELS_FOLDER, relative), (built.ROOM_LABELS_FOLDER, absolute):
                written.append(work / folder / f"{name}.csv")
                written[-1].parent.mkdir(exist_ok=True)
                written[-1].write_bytes(dcase_csv(labels))
            columns = [pa.repeat(name, len(relative)), *(relative[column] for column in schema.names[1:])]
            writer.write_table(pa.table(columns, schema=schema))
    for path in written:
        flush_to_disk(path)


def _recording(blank: TakeRecord, content: Content, first: int, stop: int) -> Recording:
    name, fps, heard = _name(blank, first), blank.fps, content.heard
    relative, _ = content.labels(first, stop)
    labels = np.empty(len(relative), stored_label_type(len(name)))
    labels["recording"], labels[list(relative.dtype.names or ())] = name, relative
    arrays = {key: values[first:stop].astype(np.float32, order="C") for key, values in content.series.items()}
    quat_xyzw = arrays["pose"][:, 3:]
    quat_xyzw[:] = continuous(quat_xyzw * (-1 if quat_xyzw[0, 3] < 0 else 1))
    arrays["heard"] = heard[(heard[:, 0] >= first / fps) & (heard[:, 0] < stop / fps)].astype(np.float32)
    arrays["heard"][:, 0] -= first / fps
    first_sample, stop_sample = (to_sample(frame, content.audio.sample_rate, fps) for frame in (first, stop))
    return Recording(name, first / fps, first_sample, stop_sample, {**arrays, "labels": labels})


def _write_group(
    blank: TakeRecord, content: Content, work: Path, spans: Sequence[Span]
) -> list[built.IndexRow]:
    audio, fps = content.audio, blank.fps
    facts = content.facts | {"session": blank.session, "take": blank.take, "sample_rate": audio.sample_rate}
    attributes = built.ShardAttributes(**facts, fps=fps)
    recordings = [_recording(blank, content, *span) for span in spans]
    snr, t60 = (
        "unknown" if value is None else f"{value:g}" for value in (attributes.snr_db, attributes.t60_s)
    )
    folder = Path("shards", attributes.subset, f"snr{snr}", f"t60_{t60}")
    unnamed = work / folder / recordings[0].name
    unnamed.parent.mkdir(parents=True, exist_ok=True)
    offsets, digest = write_shard(unnamed, recordings, audio, attributes)
    # The checksum is in the name, so an index never points at a shard that a later build has replaced.
    shard = folder / f"{recordings[0].name}-{digest[:8]}.h5"
    shard_bytes = unnamed.rename(work / shard).stat().st_size
    return [
        built.IndexRow(
            **facts,
            recording=recording.name,
            start_s=recording.start_s,
            duration_s=(stop - first) / fps,
            shard=shard.as_posix(),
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
