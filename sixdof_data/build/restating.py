"""Writing a built take again from its own shards, when its raw audio is gone but its names have changed.

A pseudonym must reach every take, or a release would still carry the real name.
"""

from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from sixdof_data.build.records import TakeRecord
from sixdof_data.build.take_outputs import TakeContent, write_take
from sixdof_data.core.arrays import Floats
from sixdof_data.core.errors import SixdofError
from sixdof_data.core.wav import AudioFile
from sixdof_data.dataset.reading import (
    SERIES_COLUMNS,
    first_sample,
    open_shard,
    read_label_file,
    read_stored,
    read_whole,
)
from sixdof_data.dataset.shards import open_hdf5
from sixdof_data.dataset.verification import FAULTY_CHANNEL_COLUMNS, aspect_columns
from sixdof_data.labels.label_array import Labels, make_labels, uncertainty_of, without_recording
from sixdof_schemas import built

_TAKE_FACTS = (
    *("subject", "subset", "snr_db", "t60_s", "planned_split", "measured_snr_db"),
    *("simulated", "ambisonic", "imu_source", "verified", "sound_error_deg"),
    *aspect_columns({}),
    *FAULTY_CHANNEL_COLUMNS,
)
_RIG_FACTS = (
    *("classes", "loudspeakers", "microphones_m", "head_radius_m", "room_centre_m"),
    *("imu_quat_xyzw", "imu_delay_s", "imu_uncertainty_deg", "imu_delay_uncertainty_s"),
)


@dataclass(frozen=True, slots=True)
class _StoredAudio(AudioFile):
    """A take's audio as its shards hold it. `path` is the dataset, and what was cut out is silent."""

    record: TakeRecord

    def read(self, start: int, stop: int, out: NDArray[Any] | None = None) -> NDArray[Any]:
        out = np.empty((self.channels, stop - start), self.dtype) if out is None else out
        out[:] = 0
        for row, location in zip(self.record.recordings, self.record.locations, strict=True):
            first = first_sample(row.start_s, self.sample_rate)
            if first <= start and stop <= first + location.samples:
                with open_shard(self.path, location) as file:
                    for channel, values in enumerate(out):
                        read_stored(file, location, channel, start - first, values)
        return out


def restate_take(
    dataset: Path, earlier: TakeRecord, changes: Mapping[str, Any], blank: TakeRecord, work: Path
) -> TakeRecord:
    """The same sound, poses and labels, under the names of `blank` and with `changes` to its facts."""
    names = {"session": blank.session, "take": blank.take}
    content = _read_content(dataset, earlier, changes)
    record = write_take(earlier.model_copy(update=names | {"id": blank.id, "files": {}}), content, work)
    _require_same_audio(dataset, earlier, record)
    renamed = {
        old.recording: new.recording for old, new in zip(earlier.recordings, record.recordings, strict=True)
    }
    record.clips = [row.model_copy(update={"recording": renamed[row.recording]}) for row in earlier.clips]
    record.excluded = [row.model_copy(update=names) for row in earlier.excluded]
    record.audio_path = blank.audio_path
    record.inputs = ""  # if its audio comes back, it is built from that
    return record


def _require_same_audio(dataset: Path, earlier: TakeRecord, record: TakeRecord) -> None:
    """The new shards replace the only copy of this sound, so each channel's checksum must be as it was."""
    audio_start = len(built.CHECKED_PARTS) * built.CHECKSUM_DIGITS
    for old, new in zip(earlier.recordings, record.recordings, strict=True):
        same_channels = new.checksums[audio_start:].startswith(old.checksums[audio_start:])
        if new.samples != old.samples or not same_channels:
            raise SixdofError(
                f"{dataset / old.shard} could not be copied exactly under its take's new names, so it stays "
                "as it was; restore the take's audio, and build again."
            )


def _read_content(dataset: Path, record: TakeRecord, changes: Mapping[str, Any]) -> TakeContent:
    """A built take as if it had just been labelled: its recordings, each back in its place in time."""
    rows = record.recordings
    firsts = [round(row.start_s * record.fps) for row in rows]
    frames = firsts[-1] + rows[-1].frames
    kept = np.zeros(frames, bool)
    series: dict[str, Floats] = {
        name: np.zeros((frames, columns)) for name, columns in SERIES_COLUMNS.items()
    }
    labels: dict[int, tuple[Labels, Labels]] = {}
    uncertainty_deg: dict[int, Floats] = {}
    for first, location in zip(firsts, record.locations, strict=True):
        with open_shard(dataset, location) as file:
            relative, own_series = read_whole(file, location)
        labels[first] = (
            without_recording(relative),
            _parse(read_label_file(dataset, location, built.ROOM_LABELS_FOLDER)),
        )
        uncertainty_deg[first] = uncertainty_of(relative)
        kept[first : first + location.frames] = True
        for name, values in own_series.items():
            series[name][first : first + location.frames] = values
    heard = []
    imu_full: dict[int, Floats] = {}
    for shard_name, shard_xxh128 in {row.shard: row.shard_xxh128 for row in rows}.items():
        with open_hdf5(dataset / shard_name, shard_xxh128) as shard:
            rig_facts = {
                name: np.asarray(shard.attrs[name]).tolist() for name in _RIG_FACTS if name in shard.attrs
            }
            heard += [np.add(group["heard"], [group.attrs["start_s"], 0, 0, 0]) for group in shard.values()]
            for group in shard.values():
                if "imu_full" in group:
                    imu_full[round(group.attrs["start_s"] * record.fps)] = group["imu_full"][:]
    facts = rows[0].model_dump(include=set(_TAKE_FACTS)) | rig_facts | dict(changes)
    sample_rate = rows[0].sample_rate
    samples = first_sample(rows[-1].start_s, sample_rate) + rows[-1].samples
    audio = _StoredAudio(dataset, sample_rate, rows[0].channels, samples, rows[0].audio_type, 0, 0, record)
    return TakeContent(
        audio,
        facts,
        series,
        lambda first, _: labels[first],
        kept,
        heard=np.concatenate(heard),
        uncertainty_deg=lambda first, _: uncertainty_deg[first],
        imu_full=(lambda first, _: imu_full[first]) if imu_full else None,
    )


def _parse(dcase_csv: bytes) -> Labels:
    """A file that sixdof wrote: whole numbers, with distances in centimetres."""
    columns = np.array(dcase_csv.replace(b",", b" ").split(), int).reshape(-1, 6).T
    frame, class_index, track, azimuth_deg, elevation_deg, distance_cm = columns
    return make_labels(frame, class_index, track, azimuth_deg, elevation_deg, distance_cm / 100)
