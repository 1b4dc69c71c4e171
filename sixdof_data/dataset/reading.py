"""Reading a shard's arrays at the byte offsets in the index. Whatever is read whole is verified."""

import io
import os
from bisect import bisect_left
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, fields
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np
import xxhash
from numpy.typing import NDArray

from sixdof_data.core.errors import SixdofError
from sixdof_data.core.sound import FULL_SCALE
from sixdof_data.dataset.index import inside
from sixdof_data.labels.label_array import Labels, stored_label_type
from sixdof_schemas.built import CHECKED_PARTS, CHECKSUM_DIGITS

if TYPE_CHECKING:
    import pandas as pd

REPAIR = "copy it again, or delete it and rerun build-labels"
SERIES_COLUMNS = {"pose": 7, "motion": 6, "imu": 6}  # float32 arrays with a row for each label frame
_FLOAT32_BYTES = 4
_BLOCK_VALUES = 4 << 20  # of all channels together; bounds the memory for reading a whole recording


@dataclass(frozen=True, slots=True)
class RecordingLocation:
    """Where a recording's arrays lie in its shard: the columns of `IndexRow` that reading needs."""

    recording: str
    shard: str
    shard_format: int
    shard_bytes: int
    shard_xxh128: str
    sample_rate: int
    channels: int
    audio_type: str
    samples: int
    frames: int
    label_rows: int
    audio_offset: int
    pose_offset: int
    motion_offset: int
    imu_offset: int
    labels_offset: int
    checksums: str

    @staticmethod
    def of(row: Mapping[Any, Any]) -> "RecordingLocation":
        return RecordingLocation(*(row[field.name] for field in fields(RecordingLocation)))

    def verify(self, path: object, part: str | int, digest: str) -> None:
        """Raise if `digest` is not the index's. `part` is one of `CHECKED_PARTS`, or a channel."""
        position = CHECKED_PARTS.index(part) if isinstance(part, str) else len(CHECKED_PARTS) + part
        start = position * CHECKSUM_DIGITS
        expected = self.checksums[start : start + CHECKSUM_DIGITS]  # empty if the index has no checksums
        if not digest.startswith(expected):
            what = part if isinstance(part, str) else f"channel {part}"
            raise SixdofError(f"{path} is damaged (in {self.recording}, {what}); {REPAIR}.")


def locations_of(folder: Path, index: "pd.DataFrame") -> list[RecordingLocation]:
    """One for each row. Raises if a shard's path leads out of the folder."""
    for shard in set(index["shard"].tolist()):
        inside(folder, shard)
    columns = [index[field.name].tolist() for field in fields(RecordingLocation)]
    return list(map(RecordingLocation, *columns))


def first_sample(start_s: float, sample_rate: int) -> int:
    """Of a recording, in its take: the nearest sample, and the later one at a tie, as `to_sample` rounds."""
    return int(round(start_s * sample_rate, 3) + 0.5)


def digest_of(array: NDArray[Any]) -> str:
    return xxhash.xxh3_64_hexdigest(array.reshape(-1).view(np.uint8).data)


def text_digest(text: bytes) -> str:
    """The same with Windows' line endings."""
    return xxhash.xxh3_64_hexdigest(text.replace(b"\r", b""))


def open_shard(folder: Path, location: RecordingLocation) -> io.FileIO:
    path = f"{folder}{os.sep}{location.shard}"  # pathlib would cost a twentieth of a read
    try:
        file = io.FileIO(path)
    except FileNotFoundError:
        raise SixdofError(
            f"{path} is missing; if the dataset was rebuilt, load it again, and otherwise rerun build-labels."
        ) from None
    if file.seek(0, os.SEEK_END) != location.shard_bytes:
        file.close()
        raise SixdofError(f"{path} is not the size that it was built; {REPAIR}.")
    return file


def read_series(file: io.FileIO, location: RecordingLocation, first: int, frames: int) -> dict[str, Any]:
    """Pose, motion and imu from label frame `first` on, each (frames, columns)."""
    offsets = {"pose": location.pose_offset, "motion": location.motion_offset, "imu": location.imu_offset}
    series = {}
    for name, columns in SERIES_COLUMNS.items():
        offset = offsets[name] + first * columns * _FLOAT32_BYTES
        series[name] = read_into(file, offset, np.empty((frames, columns), np.float32))
    if frames == location.frames:
        for name, values in series.items():
            location.verify(file.name, name, digest_of(values))
    return series


def read_labels(file: io.FileIO, location: RecordingLocation, first: int, frames: int) -> Labels:
    """The labels of some frames, which still count from the recording's start."""
    labels = np.empty(location.label_rows, stored_label_type(len(location.recording), location.shard_format))
    read_into(file, location.labels_offset, labels.view(np.uint8))
    if frames == location.frames:
        location.verify(file.name, "labels", digest_of(labels))
    start_row = bisect_left(labels["frame"], first)
    stop_row = bisect_left(labels["frame"], first + frames, start_row)
    return labels[start_row:stop_row]


def read_whole(file: io.FileIO, location: RecordingLocation) -> tuple[Labels, dict[str, Any]]:
    """A recording's labels and series."""
    return read_labels(file, location, 0, location.frames), read_series(file, location, 0, location.frames)


def read_label_file(folder: Path, location: RecordingLocation, labels_folder: str) -> bytes:
    path = inside(folder, f"{labels_folder}/{location.recording}.csv")
    if not path.is_file():
        raise SixdofError(f"{path} is missing; copy it again, or rerun build-labels.")
    text = path.read_bytes()
    location.verify(path, f"{labels_folder}/", text_digest(text))
    return text


def read_audio(
    file: io.FileIO, location: RecordingLocation, channels: Sequence[int], start: int, samples: int
) -> NDArray[np.float32]:
    """(channels, samples) at full scale 1, from sample `start` of the recording."""
    audio = np.empty((len(channels), samples), np.float32)
    present = min(samples, location.samples - start)  # one short at most, where frames are not whole samples
    audio[:, present:] = 0
    is_float = location.audio_type == "float32"
    stored = np.empty(present, location.audio_type)
    scale = 1 / FULL_SCALE[location.audio_type]
    for row, channel in zip(audio[:, :present], channels, strict=True):
        values = read_stored(file, location, channel, start, row if is_float else stored)
        if present == location.samples:
            location.verify(file.name, channel, digest_of(values))
        if not is_float:
            row[:] = stored  # two passes beat NumPy's buffered mixed multiply
            row *= scale
    return audio


def stored_blocks(
    file: io.FileIO, location: RecordingLocation, channels: Sequence[int]
) -> Iterator[NDArray[Any]]:
    """A recording's audio as it is stored, in (channels, samples) blocks; verified after the last."""
    digests = [xxhash.xxh3_64() for _ in channels]
    step = max(_BLOCK_VALUES // len(channels), 1)
    for start in range(0, location.samples, step):
        block = np.empty((len(channels), min(step, location.samples - start)), location.audio_type)
        for row, channel, digest in zip(block, channels, digests, strict=True):
            digest.update(read_stored(file, location, channel, start, row).data)
        yield block
    for channel, digest in zip(channels, digests, strict=True):
        location.verify(file.name, channel, digest.hexdigest())


def read_stored(
    file: io.FileIO, location: RecordingLocation, channel: int, start: int, out: NDArray[Any]
) -> NDArray[Any]:
    """Fill `out` from one channel, unscaled and unverified. Channels lie one after another in a shard."""
    samples_before = channel * location.samples + start
    return read_into(file, location.audio_offset + samples_before * out.itemsize, out)


def read_into(file: io.FileIO, offset: int, array: NDArray[Any]) -> NDArray[Any]:
    file.seek(offset)
    if file.readinto(array.data) != array.nbytes:
        raise SixdofError(f"{file.name} ends early; {REPAIR}.")
    return array
