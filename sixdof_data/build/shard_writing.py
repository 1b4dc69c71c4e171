"""Writing shards: plain HDF5 whose arrays are contiguous, so that a channel is one run of bytes."""

import io
import os
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import h5py
import numpy as np
import xxhash
from numpy.typing import NDArray

from sixdof_data.core.wav import AudioFile
from sixdof_data.dataset.shards import checksum
from sixdof_schemas.built import ShardAttributes

_BLOCK_BYTES = 6 << 20
_ALIGNMENT_BYTES = 4096
_COLUMNS = {
    "pose": "x, y, z (m), qx, qy, qz, qw: head to room, at the frame's centre",
    "motion": "velocity x, y, z (m/s), angular velocity x, y, z (rad/s): head axes, causal",
    "heard": "seconds, track, azimuth_deg, elevation_deg: the sound's direction, in the build's spot check",
    "imu": "specific force x, y, z (m/s^2), angular velocity x, y, z (rad/s): head axes, causal",
}


@dataclass(frozen=True, slots=True, eq=False)
class Recording:
    name: str
    start_s: float
    first_sample: int
    stop_sample: int
    arrays: dict[str, NDArray[Any]]  # pose, motion, imu and labels


def write_shard(
    path: Path, recordings: Sequence[Recording], audio: AudioFile, attributes: ShardAttributes
) -> tuple[list[dict[str, int]], list[list[str]], str]:
    """Write and flush a shard.

    Returns each recording's byte offsets by array, its channels' digests, and the file's checksum.
    """
    layout = _Layout()
    offsets = _lay_out(layout, recordings, audio, attributes)
    with path.open("wb") as file:
        for offset, data in layout.writes:
            file.seek(offset)
            file.write(data)
        digests = [
            _copy_audio(file, offset_of["audio"], recording, audio)
            for recording, offset_of in zip(recordings, offsets, strict=True)
        ]
        file.truncate(layout.size)
        file.flush()
        os.fsync(file.fileno())
    return offsets, digests, checksum(path)


class _Layout(io.RawIOBase):
    """A file that only remembers what was written where.

    HDF5 lays the shard out in this, and Python writes it: HDF5 can crash the process when a write fails.
    """

    def __init__(self) -> None:
        self.writes: list[tuple[int, bytes]] = []
        self.size = self._at = 0

    def seek(self, offset: int, whence: int = 0) -> int:
        self._at = offset + (0, self._at, self.size)[whence]
        return self._at

    def write(self, data: Any) -> int:
        self.writes.append((self._at, bytes(data)))
        self._at += len(data)
        self.size = max(self.size, self._at)
        return len(data)

    def readinto(self, buffer: Any) -> int:
        start, stop = self._at, self._at + len(buffer)
        view = memoryview(buffer).cast("B")
        view[:] = bytes(len(buffer))
        for offset, data in self.writes:
            low, high = max(start, offset), min(stop, offset + len(data))
            if low < high:
                view[low - start : high - start] = data[low - offset : high - offset]
        self._at = stop
        return len(buffer)

    def truncate(self, size: int | None = None) -> int:
        self.size = self._at if size is None else size
        return self.size


def _lay_out(
    layout: _Layout, recordings: Sequence[Recording], audio: AudioFile, attributes: ShardAttributes
) -> list[dict[str, int]]:
    unwritten = h5py.h5p.create(h5py.h5p.DATASET_CREATE)
    unwritten.set_alloc_time(h5py.h5d.ALLOC_TIME_EARLY)
    stated = attributes.model_dump(exclude_none=True)
    offsets = []
    with h5py.File(
        layout, "w", libver=("v108", "v108"), alignment_threshold=1 << 20, alignment_interval=_ALIGNMENT_BYTES
    ) as shard:
        shard.attrs.update(stated)
        for recording in recordings:
            group = shard.create_group(recording.name)
            group.attrs.update(stated | {"start_s": recording.start_s})
            shape = audio.channels, recording.stop_sample - recording.first_sample
            group.create_dataset("audio", shape, audio.dtype, dcpl=unwritten, fill_time="never")
            for name, array in recording.arrays.items():
                dataset = group.create_dataset(name, data=array)
                if name in _COLUMNS:
                    dataset.attrs["columns"] = _COLUMNS[name]
            offsets.append({name: group[name].id.get_offset() or 0 for name in group})
    return offsets


def _copy_audio(file: io.BufferedWriter, offset: int, recording: Recording, audio: AudioFile) -> list[str]:
    digests = [xxhash.xxh3_64() for _ in range(audio.channels)]
    samples = recording.stop_sample - recording.first_sample
    width = np.dtype(audio.dtype).itemsize
    step = max(_BLOCK_BYTES // (audio.channels * width) // _ALIGNMENT_BYTES, 1) * _ALIGNMENT_BYTES
    buffer = np.empty(
        (audio.channels, min(step, samples) + 32), audio.dtype
    )  # rows that do not share cache sets
    for at in range(0, samples, step):
        count = min(step, samples - at)
        start = recording.first_sample + at
        for channel, values in enumerate(audio.read(start, start + count, buffer[:, :count])):
            file.seek(offset + (channel * samples + at) * width)
            file.write(values.data)
            digests[channel].update(values.data)
    return [digest.hexdigest() for digest in digests]
