"""Reading a shard's arrays at the byte offsets in the index."""

import io
import os
from bisect import bisect_left
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from sixdof_data.labels.table import Labels, stored_label_type
from sixdof_schemas.errors import SixdofError

_FULL_SCALE = {"int16": np.float32(2.0**-15), "int32": np.float32(2.0**-31)}


@dataclass(frozen=True, slots=True)
class Place:
    """The columns of the index that reading needs."""

    recording: str
    shard: str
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


def open_shard(folder: Path, place: Place) -> io.FileIO:
    path = f"{folder}{os.sep}{place.shard}"  # pathlib would cost a twentieth of a read
    try:
        file = io.FileIO(path)
    except FileNotFoundError:
        raise SixdofError(
            f"{path} is missing; if the dataset was rebuilt, load it again, and otherwise rerun build-labels."
        ) from None
    if file.seek(0, 2) != place.shard_bytes:
        file.close()
        raise SixdofError(f"{path} is not the size that it was built; copy it again, or rebuild it.")
    return file


def read_series(file: io.FileIO, place: Place, first: int, frames: int) -> dict[str, Any]:
    arrays = ("pose", place.pose_offset, 7), ("motion", place.motion_offset, 6), ("imu", place.imu_offset, 6)
    return {
        name: read_into(file, offset + first * width * 4, np.empty((frames, width), np.float32))
        for name, offset, width in arrays
    }


def read_labels(file: io.FileIO, place: Place, first: int, frames: int) -> Labels:
    """Frames still count from the recording's start."""
    labels = np.empty(place.label_rows, stored_label_type(len(place.recording)))
    read_into(file, place.labels_offset, labels.view(np.uint8))
    low = bisect_left(labels["frame"], first)
    return labels[low : bisect_left(labels["frame"], first + frames, low)]


def read_audio(
    file: io.FileIO, place: Place, channels: Sequence[int], start: int, samples: int
) -> NDArray[np.float32]:
    audio = np.empty((len(channels), samples), np.float32)
    present = min(samples, place.samples - start)  # one short at most, where frames are not whole samples
    audio[:, present:] = 0
    stored = np.empty(present, place.audio_type)
    for row, channel in zip(audio[:, :present], channels, strict=True):
        offset = place.audio_offset + (channel * place.samples + start) * stored.itemsize
        if place.audio_type == "float32":
            read_into(file, offset, row)
        else:
            row[:] = read_into(file, offset, stored)  # two passes beat NumPy's buffered mixed multiply
            row *= _FULL_SCALE[place.audio_type]
    return audio


def read_into(file: io.FileIO, offset: int, array: NDArray[Any]) -> NDArray[Any]:
    file.seek(offset)
    if file.readinto(array.data) != array.nbytes:
        raise SixdofError(f"{file.name} ends early; copy it again, or rebuild it.")
    return array
