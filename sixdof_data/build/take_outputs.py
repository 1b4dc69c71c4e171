"""Writing one take's shards and label files into a folder of its own."""

from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

from sixdof_data.build.records import TakeRecord
from sixdof_data.build.shard_writing import Recording, write_shard
from sixdof_data.core.arrays import Floats, Mask, runs
from sixdof_data.core.atomic import flush_to_disk, rename
from sixdof_data.core.geometry import continuous
from sixdof_data.core.take_fingerprint import fingerprint_audio
from sixdof_data.core.wav import AudioFile, to_sample
from sixdof_data.dataset.reading import digest_of, text_digest
from sixdof_data.labels.dcase import dcase_csv
from sixdof_data.labels.label_array import Labels, stored_label_type
from sixdof_data.takes.cuts import Cut
from sixdof_schemas import built

MAX_RECORDING_S = 60
SHARD_BYTES = 256 << 20
_WRITERS = 3  # so that one shard is transposed while others are flushed
Span = tuple[int, int]  # a recording's first and stop frame


@dataclass(frozen=True, slots=True, eq=False)
class Content:
    """A labelled take, whatever it came from. Frames count from its start."""

    audio: AudioFile
    facts: dict[str, Any]  # the fields of `IndexRow` and `ShardAttributes` that hold for all of it
    series: dict[str, Floats]  # pose, motion and imu
    labels: Callable[[int, int], tuple[Labels, Labels]]  # of a span: head-relative and room-centred
    kept: Mask
    cuts: Sequence[Cut] = ()
    heard: Floats = field(default_factory=lambda: np.empty((0, 4)))


def write_take(blank: TakeRecord, content: Content, work: Path) -> TakeRecord:
    """Files go under `work`, with the paths that they will have in the dataset."""
    record, fps, audio = blank.model_copy(deep=True), blank.fps, content.audio
    record.excluded = [
        built.ExcludedRow(
            session=blank.session,
            take=blank.take,
            start_s=cut.start_s,
            end_s=cut.end_s,
            reason=cut.reason,
            cause=cut.cause,
        )
        for cut in content.cuts
    ]
    if not (spans := list(_spans(content.kept, fps))):
        return record
    if record.fingerprint is None:
        record.fingerprint = fingerprint_audio(audio)
    bytes_a_frame = audio.sample_rate / fps * audio.channels * np.dtype(audio.dtype).itemsize
    groups: list[list[Span]] = [[]]
    for first, stop in spans:
        if (groups[-1] and (stop - groups[-1][0][0]) * bytes_a_frame > SHARD_BYTES) or len(groups[-1]) == 100:
            groups.append([])
        groups[-1].append((first, stop))
    with ThreadPoolExecutor(_WRITERS) as writers:
        shards = writers.map(partial(_write_group, record, content, work), groups)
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
    return f"{blank.id}_{first_frame:06d}"


def _write_label_file(path: Path, labels: Labels) -> str:
    path.parent.mkdir(exist_ok=True)
    path.write_bytes(text := dcase_csv(labels))
    flush_to_disk(path)
    return text_digest(text)


def _recording(
    blank: TakeRecord, content: Content, work: Path, first: int, stop: int
) -> tuple[Recording, list[str]]:
    """Write its label files, and give what goes into the shard, with the digests of `CHECKED_PARTS`."""
    name, fps, heard = _name(blank, first), blank.fps, content.heard
    relative, absolute = content.labels(first, stop)
    labels = np.empty(len(relative), stored_label_type(len(name)))
    labels["recording"], labels[list(relative.dtype.names or ())] = name, relative
    arrays: dict[str, Any] = {
        key: values[first:stop].astype(np.float32, order="C") for key, values in content.series.items()
    }
    quat_xyzw = arrays["pose"][:, 3:]
    quat_xyzw[:] = continuous(quat_xyzw * (-1 if quat_xyzw[0, 3] < 0 else 1))
    arrays["heard"] = heard[(heard[:, 0] >= first / fps) & (heard[:, 0] < stop / fps)].astype(np.float32)
    arrays["heard"][:, 0] -= first / fps
    first_sample, stop_sample = (to_sample(frame, content.audio.sample_rate, fps) for frame in (first, stop))
    arrays["labels"] = labels
    digests = {key: digest_of(values) for key, values in arrays.items()}
    for folder, own in (built.LABELS_FOLDER, relative), (built.ROOM_LABELS_FOLDER, absolute):
        digests[f"{folder}/"] = _write_label_file(work / folder / f"{name}.csv", own)
    recording = Recording(name, first / fps, first_sample, stop_sample, arrays)
    return recording, [digests[part] for part in built.CHECKED_PARTS]


def _write_group(
    blank: TakeRecord, content: Content, work: Path, spans: Sequence[Span]
) -> list[built.IndexRow]:
    audio, fps = content.audio, blank.fps
    facts = content.facts | {"session": blank.session, "take": blank.take, "sample_rate": audio.sample_rate}
    attributes = built.ShardAttributes(**facts, fps=fps)
    recordings, parts = zip(*(_recording(blank, content, work, *span) for span in spans), strict=True)
    snr, t60 = (
        "unknown" if value is None else f"{value:g}" for value in (attributes.snr_db, attributes.t60_s)
    )
    folder = Path("shards", attributes.subset, f"snr{snr}", f"t60_{t60}")
    unnamed = work / folder / recordings[0].name
    unnamed.parent.mkdir(parents=True, exist_ok=True)
    offsets, channels, digest = write_shard(unnamed, recordings, audio, attributes)
    # The checksum is in the name, so an index never points at a shard that a later build has replaced.
    shard = folder / f"{recordings[0].name}-{digest[:8]}.h5"
    shard_bytes = rename(unnamed, work / shard).stat().st_size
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
            fingerprint=blank.first_fingerprint or blank.fingerprint,
            checksums="".join(one[: built.CHECKSUM_DIGITS] for one in [*parts[at], *channels[at]]),
            **{f"{name}_offset": offset for name, offset in offsets[at].items()},
        )
        for at, (recording, (first, stop)) in enumerate(zip(recordings, spans, strict=True))
    ]
