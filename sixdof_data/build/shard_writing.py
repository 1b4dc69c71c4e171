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

from sixdof_data.checking.channel_levels import LevelMeter
from sixdof_data.core.wav import AudioFile
from sixdof_data.dataset.shards import checksum
from sixdof_schemas.built import ShardAttributes

_BLOCK_BYTES = 6 << 20  # of audio that is turned from interleaved to channel by channel at once
_ALIGNMENT_BYTES = 4096  # a page of memory
_ALIGNED_FROM_BYTES = 1 << 20  # smaller arrays are packed
_ROW_PADDING_SAMPLES = 32  # so that a block's rows do not share the processor's cache sets
_HDF5_VERSIONS = ("v108", "v108")  # the earliest and the latest file format to use
_COLUMNS = {
    "pose": "x, y, z (m), qx, qy, qz, qw: head to room, at the frame's centre",
    "motion": "velocity x, y, z (m/s), angular velocity x, y, z (rad/s): head axes, causal",
    "heard": "seconds, track, azimuth_deg, elevation_deg: the sound's direction, as the build heard it",
    "imu": "specific force x, y, z (m/s^2), angular velocity x, y, z (rad/s): head axes, causal",
    "imu_full": "seconds into the recording, less the sensor's delay, then the columns of imu: every reading",
}


@dataclass(frozen=True, slots=True, eq=False)
class Recording:
    """A stretch of a take, ready for a shard. Its times and samples count from the take's start."""

    name: str
    start_s: float
    first_sample: int
    stop_sample: int
    arrays: dict[str, NDArray[Any]]  # pose, motion, imu, heard, labels and perhaps imu_full

    @property
    def samples(self) -> int:
        return self.stop_sample - self.first_sample


@dataclass(frozen=True, slots=True)
class WrittenShard:
    offsets: dict[str, dict[str, int]]  # by recording and array: the byte at which it starts
    channel_digests: dict[str, list[str]]  # by recording
    xxh128: str  # of the whole file


def write_shard(
    path: Path,
    recordings: Sequence[Recording],
    audio: AudioFile,
    attributes: ShardAttributes,
    meter: LevelMeter | None = None,
) -> WrittenShard:
    """Write and flush a shard: first all that HDF5 lays out, then the audio in the gaps that it left.

    `meter` is shown all of the audio on its way.
    """
    layout = _Layout()
    offsets = _lay_out(layout, recordings, audio, attributes)
    with path.open("wb") as file:
        for offset, data in layout.writes:
            file.seek(offset)
            file.write(data)
        digests = {
            recording.name: _copy_audio(file, offsets[recording.name]["audio"], recording, audio, meter)
            for recording in recordings
        }
        file.truncate(layout.size)
        file.flush()
        os.fsync(file.fileno())
    return WrittenShard(offsets, digests, checksum(path))


class _Layout(io.RawIOBase):
    """A file that only remembers what was written where.

    HDF5 lays the shard out in this, and Python writes it: HDF5 can crash the process when a write fails.
    """

    def __init__(self) -> None:
        self.writes: list[tuple[int, bytes]] = []
        self.size = 0
        self._position = 0

    def seek(self, offset: int, whence: int = os.SEEK_SET) -> int:
        origins = {os.SEEK_SET: 0, os.SEEK_CUR: self._position, os.SEEK_END: self.size}
        self._position = origins[whence] + offset
        return self._position

    def write(self, data: Any) -> int:
        self.writes.append((self._position, bytes(data)))
        self._position += len(data)
        self.size = max(self.size, self._position)
        return len(data)

    def readinto(self, buffer: Any) -> int:
        """Zeros, overlaid with every write that overlaps them, in order."""
        start = self._position
        stop = start + len(buffer)
        view = memoryview(buffer).cast("B")
        view[:] = bytes(len(buffer))
        for offset, data in self.writes:
            low = max(start, offset)
            high = min(stop, offset + len(data))
            if low < high:
                view[low - start : high - start] = data[low - offset : high - offset]
        self._position = stop
        return len(buffer)

    def truncate(self, size: int | None = None) -> int:
        self.size = self._position if size is None else size
        return self.size


def _lay_out(
    layout: _Layout, recordings: Sequence[Recording], audio: AudioFile, attributes: ShardAttributes
) -> dict[str, dict[str, int]]:
    """Let HDF5 write everything but the audio, for which it reserves room. Gives the arrays' offsets."""
    unwritten = h5py.h5p.create(h5py.h5p.DATASET_CREATE)
    unwritten.set_alloc_time(h5py.h5d.ALLOC_TIME_EARLY)
    stated = attributes.model_dump(exclude_none=True)
    offsets = {}
    with h5py.File(
        layout,
        "w",
        libver=_HDF5_VERSIONS,
        alignment_threshold=_ALIGNED_FROM_BYTES,
        alignment_interval=_ALIGNMENT_BYTES,
    ) as shard:
        shard.attrs.update(stated)
        for recording in recordings:
            group = shard.create_group(recording.name)
            group.attrs.update(stated | {"start_s": recording.start_s})
            shape = audio.channels, recording.samples
            group.create_dataset("audio", shape, audio.dtype, dcpl=unwritten, fill_time="never")
            for name, array in recording.arrays.items():
                dataset = group.create_dataset(name, data=array)
                if name in _COLUMNS:
                    dataset.attrs["columns"] = _COLUMNS[name]
            offsets[recording.name] = {name: group[name].id.get_offset() or 0 for name in group}
    return offsets


def _copy_audio(
    file: io.BufferedWriter, offset: int, recording: Recording, audio: AudioFile, meter: LevelMeter | None
) -> list[str]:
    """Write (channels, samples) at byte `offset`, a block of time at once. Gives each channel's digest."""
    digests = [xxhash.xxh3_64() for _ in range(audio.channels)]
    samples = recording.samples
    sample_bytes = np.dtype(audio.dtype).itemsize
    fitting_samples = _BLOCK_BYTES // (audio.channels * sample_bytes)
    block_samples = max(fitting_samples // _ALIGNMENT_BYTES, 1) * _ALIGNMENT_BYTES  # whole pages
    buffer = np.empty((audio.channels, min(block_samples, samples) + _ROW_PADDING_SAMPLES), audio.dtype)
    for done in range(0, samples, block_samples):
        count = min(block_samples, samples - done)
        start = recording.first_sample + done
        block = audio.read(start, start + count, buffer[:, :count])
        if meter:
            meter.add(block)
        for channel, values in enumerate(block):
            file.seek(offset + (channel * samples + done) * sample_bytes)
            file.write(values.data)
            digests[channel].update(values.data)
    return [digest.hexdigest() for digest in digests]
