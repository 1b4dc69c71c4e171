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
from sixdof_data.checking.channel_levels import LevelMeter
from sixdof_data.core.arrays import Floats, Mask, runs
from sixdof_data.core.atomic import flush_to_disk, rename
from sixdof_data.core.geometry import continuous
from sixdof_data.core.take_fingerprint import fingerprint_audio
from sixdof_data.core.wav import AudioFile, to_sample
from sixdof_data.dataset.reading import digest_of, text_digest
from sixdof_data.labels.dcase import dcase_csv
from sixdof_data.labels.label_array import LABEL_COLUMNS, Labels, stored_label_type
from sixdof_data.takes.cuts import Cut
from sixdof_schemas import built

# Our choices. A recording is read whole to be verified, and a shard is copied or downloaded whole.
MAX_RECORDING_S = 60
SHARD_BYTES = 256 << 20
_MAX_RECORDINGS_A_SHARD = 100  # bounds the layout that is held in memory
_NAME_DIGEST_DIGITS = 8  # of the checksum, in a shard's file name
_WRITERS = 3  # so that one shard is transposed while others are flushed
Span = tuple[int, int]  # a recording's first and stop frame


@dataclass(frozen=True, slots=True, eq=False)
class TakeContent:
    """A labelled take, whatever it came from. Frames count from its start."""

    audio: AudioFile
    facts: dict[str, Any]  # the fields of `IndexRow` and `ShardAttributes` that hold for all of it
    series: dict[str, Floats]  # pose, motion and imu
    labels: Callable[[int, int], tuple[Labels, Labels]]  # of a span: head-relative and room-centred
    kept: Mask  # (frames,): those that are not cut out
    cuts: Sequence[Cut] = ()
    # (n, 4): seconds, track, azimuth_deg and elevation_deg of the sound itself, as the build heard it.
    heard: Floats = field(default_factory=lambda: np.empty((0, 4)))
    # Of a span, one for each of its labels. An import has none.
    uncertainty_deg: Callable[[int, int], Floats] | None = None
    meter: LevelMeter | None = None  # is shown the audio that is kept, as that is written
    # Of a span: (readings, 7), with seconds from its start. Only a worn IMU has them.
    imu_full: Callable[[int, int], Floats] | None = None


def write_take(blank: TakeRecord, content: TakeContent, work: Path) -> TakeRecord:
    """Files go under `work`, with the paths that they will have in the dataset."""
    record = blank.model_copy(deep=True)
    record.excluded = [
        built.ExcludedRow(
            session=blank.session,
            take=blank.take,
            start_s=cut.start_s,
            end_s=cut.end_s,
            reason=cut.reason,
            cause=cut.cause,
            size_deg=cut.size_deg,
        )
        for cut in content.cuts
    ]
    spans = list(_spans(content.kept, record.fps))
    if not spans:
        return record
    if record.fingerprint is None:
        record.fingerprint = fingerprint_audio(content.audio)
    groups = _group_into_shards(spans, content.audio, record.fps)
    meters = [LevelMeter(content.audio) if content.meter else None for _ in groups]  # one for each thread
    with ThreadPoolExecutor(_WRITERS) as writers:
        shards = writers.map(partial(_write_group, record, content, work), groups, meters)
        record.recordings = [row for rows in shards for row in rows]
    for meter in meters:
        if content.meter and meter:
            content.meter.include(meter)
    record.classes = content.facts["classes"]
    record.files |= _list_files(work)
    return record


def _spans(kept: Mask, fps: int) -> Iterator[Span]:
    """Each unbroken run of kept frames, in pieces of at most `MAX_RECORDING_S`."""
    max_frames = MAX_RECORDING_S * fps
    for start, stop in zip(*runs(kept), strict=True):
        for first in range(start, stop, max_frames):
            yield first, min(first + max_frames, int(stop))


def _group_into_shards(spans: Sequence[Span], audio: AudioFile, fps: int) -> list[list[Span]]:
    """Fill one shard after another, each with one recording at least."""
    bytes_a_frame = audio.sample_rate / fps * audio.channels * np.dtype(audio.dtype).itemsize
    groups = [[spans[0]]]
    for first, stop in spans[1:]:
        group_first, _ = groups[-1][0]
        too_large = (stop - group_first) * bytes_a_frame > SHARD_BYTES
        if too_large or len(groups[-1]) == _MAX_RECORDINGS_A_SHARD:
            groups.append([])
        groups[-1].append((first, stop))
    return groups


def _list_files(work: Path) -> dict[str, tuple[int, int]]:
    """By path in the dataset: the size, and the modification time in ns."""
    files = {}
    for path in sorted(work.glob("*/**/*.*")):
        if path.is_file():
            status = path.stat()
            files[path.relative_to(work).as_posix()] = status.st_size, status.st_mtime_ns
    return files


def _write_group(
    record: TakeRecord, content: TakeContent, work: Path, spans: Sequence[Span], meter: LevelMeter | None
) -> list[built.IndexRow]:
    """Write one shard and its recordings' label files. Gives their rows of the index."""
    audio = content.audio
    facts = content.facts | {"session": record.session, "take": record.take, "sample_rate": audio.sample_rate}
    if "imu_source" not in facts:  # an import, which has no sensor
        facts["imu_source"] = "computed" if content.series["motion"].any() else "none"
    attributes = built.ShardAttributes(**facts, fps=record.fps)
    prepared = [_prepare_recording(record, content, work, span) for span in spans]
    recordings = [recording for recording, _ in prepared]

    folder = _shard_folder(attributes)
    unnamed = work / folder / recordings[0].name
    unnamed.parent.mkdir(parents=True, exist_ok=True)
    written = write_shard(unnamed, recordings, audio, attributes, meter)
    # The checksum is in the name, so an index never points at a shard that a later build has replaced.
    shard = folder / f"{recordings[0].name}-{written.xxh128[:_NAME_DIGEST_DIGITS]}.h5"
    shard_bytes = rename(unnamed, work / shard).stat().st_size

    rows = []
    for (first, stop), (recording, part_digests) in zip(spans, prepared, strict=True):
        labels = recording.arrays["labels"]
        digests = part_digests + written.channel_digests[recording.name]
        offsets = {f"{array}_offset": offset for array, offset in written.offsets[recording.name].items()}
        row = built.IndexRow(
            **facts,
            **offsets,
            recording=recording.name,
            start_s=recording.start_s,
            duration_s=(stop - first) / record.fps,
            shard=shard.as_posix(),
            channels=audio.channels,
            audio_type=audio.dtype,
            samples=recording.samples,
            frames=stop - first,
            label_rows=len(labels),
            polyphony=np.bincount(labels["frame"]).max(initial=0),
            worst_uncertainty_deg=_worst_uncertainty_deg(labels),
            shard_bytes=shard_bytes,
            shard_xxh128=written.xxh128,
            fingerprint=record.first_fingerprint or record.fingerprint,
            checksums="".join(digest[: built.CHECKSUM_DIGITS] for digest in digests),
        )
        rows.append(row)
    return rows


def _worst_uncertainty_deg(stored: Labels) -> float | None:
    uncertainty_deg = stored["uncertainty_deg"]
    if not len(uncertainty_deg) or np.isnan(uncertainty_deg).any():
        return None
    return float(uncertainty_deg.max())


def _shard_folder(attributes: built.ShardAttributes) -> Path:
    snr = "unknown" if attributes.snr_db is None else f"{attributes.snr_db:g}"
    t60 = "unknown" if attributes.t60_s is None else f"{attributes.t60_s:g}"
    return Path("shards", attributes.subset, f"snr{snr}", f"t60_{t60}")


def _prepare_recording(
    record: TakeRecord, content: TakeContent, work: Path, span: Span
) -> tuple[Recording, list[str]]:
    """Write its label files, and give what goes into the shard, with the digests of `CHECKED_PARTS`."""
    first, stop = span
    fps = record.fps
    name = f"{record.id}_{first:06d}"
    head_labels, room_labels = content.labels(first, stop)
    arrays = _series_between(content.series, first, stop)
    arrays["heard"] = _heard_between(content.heard, first / fps, stop / fps)
    if content.imu_full:
        arrays["imu_full"] = content.imu_full(first, stop).astype(np.float32)
    uncertainty_deg = content.uncertainty_deg(first, stop) if content.uncertainty_deg else np.nan
    arrays["labels"] = _stored_labels(head_labels, name, uncertainty_deg)

    digests = {key: digest_of(values) for key, values in arrays.items()}
    for folder, labels in (built.LABELS_FOLDER, head_labels), (built.ROOM_LABELS_FOLDER, room_labels):
        digests[f"{folder}/"] = _write_label_file(work / folder / f"{name}.csv", labels)
    first_sample = to_sample(first, content.audio.sample_rate, fps)
    stop_sample = to_sample(stop, content.audio.sample_rate, fps)
    recording = Recording(name, first / fps, first_sample, stop_sample, arrays)
    return recording, [digests[part] for part in built.CHECKED_PARTS]


def _series_between(series: dict[str, Floats], first: int, stop: int) -> dict[str, Any]:
    """Float32 copies of these frames. The pose's quaternions start with w >= 0, and never jump in sign."""
    arrays = {key: values[first:stop].astype(np.float32, order="C") for key, values in series.items()}
    quat_xyzw = arrays["pose"][:, 3:]
    if quat_xyzw[0, 3] < 0:
        quat_xyzw *= -1
    quat_xyzw[:] = continuous(quat_xyzw)
    return arrays


def _heard_between(heard: Floats, start_s: float, stop_s: float) -> Floats:
    """The rows of `TakeContent.heard` in this stretch, with times from its start."""
    time_s = heard[:, 0]
    rows: Floats = heard[(time_s >= start_s) & (time_s < stop_s)].astype(np.float32)
    rows[:, 0] -= start_s
    return rows


def _stored_labels(labels: Labels, name: str, uncertainty_deg: Floats | float) -> Labels:
    """As a shard stores them, with the recording's name in each row."""
    stored = np.empty(len(labels), stored_label_type(len(name), built.DATASET_FORMAT))
    stored["recording"] = name
    stored[LABEL_COLUMNS] = labels
    stored["uncertainty_deg"] = uncertainty_deg
    return stored


def _write_label_file(path: Path, labels: Labels) -> str:
    """Gives its digest."""
    text = dcase_csv(labels)
    path.parent.mkdir(exist_ok=True)
    path.write_bytes(text)
    flush_to_disk(path)
    return text_digest(text)
