"""A take's audio.wav: WAV or RF64, read without conversion, finished or not."""

import struct
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any, BinaryIO

import numpy as np
from numpy.typing import NDArray

from sixdof_schemas.built import AudioType
from sixdof_schemas.errors import SixdofError
from sixdof_schemas.sound import open_sound

MAX_TAKE_HOURS = 12
_TYPES: dict[str, tuple[AudioType, int]] = {
    "PCM_16": ("int16", 2),
    "PCM_24": ("int32", 3),
    "PCM_32": ("int32", 4),
    "FLOAT": ("float32", 4),
}
_UNKNOWN_SIZE = 0xFFFFFFFF
_CACHE_BYTES = 1 << 18  # a block that stays in the processor's cache while it is transposed


def to_sample(frame: int, sample_rate: int, fps: int) -> int:
    """The sample at which a label frame starts: the nearest, and the later one at a tie."""
    return (2 * frame * sample_rate + fps) // (2 * fps)


@dataclass(frozen=True, slots=True)
class AudioFile:
    path: Path
    sample_rate: int
    channels: int
    samples: int
    dtype: AudioType
    sample_bytes: int
    data_offset: int

    @property
    def duration_s(self) -> float:
        return self.samples / self.sample_rate

    def read(self, start: int, stop: int, out: NDArray[Any] | None = None) -> NDArray[Any]:
        """(channels, stop - start), with the values that soundfile gives in `dtype`."""
        out = np.empty((self.channels, stop - start), self.dtype) if out is None else out
        row_bytes = self.channels * self.sample_bytes
        step = max(_CACHE_BYTES // row_bytes, 64)
        pad = out.itemsize - self.sample_bytes  # a 24-bit sample is read as the top of an int32
        buffer = np.zeros(pad + step * row_bytes, np.uint8)
        block = np.ndarray((self.channels, step), out.dtype, buffer, strides=(self.sample_bytes, row_bytes))
        with self.path.open("rb") as file:
            file.seek(self.data_offset + start * row_bytes)
            for at in range(0, stop - start, step):
                count = min(step, stop - start - at)
                if file.readinto(buffer[pad : pad + count * row_bytes].data) < count * row_bytes:
                    raise SixdofError(f"{self.path} became shorter while it was read; run this again.")
                out[:, at : at + count] = block[:, :count]
        if pad:
            out &= -256
        if self.dtype == "float32" and not np.isfinite(out).all():
            at_s = (start + np.isfinite(out).all(axis=0).argmin()) / self.sample_rate
            raise SixdofError(
                f"{self.path}: a sample at {at_s:.3f} s is not a number; export the audio again."
            )
        return out


def open_audio(path: Path) -> AudioFile:
    if not path.is_file():
        raise SixdofError(f"{path} is missing; restore it, or set rejected = true in the take's take.toml.")
    with path.open("rb") as file:
        with open_sound(path) as sound:
            subtype, sample_rate, channels = sound.subtype, sound.samplerate, sound.channels
        if subtype not in _TYPES:
            raise SixdofError(
                f"{path} holds {subtype} samples; save it as 16 or 24 bit PCM, or 32 bit float."
            )
        dtype, sample_bytes = _TYPES[subtype]
        data_offset, data_bytes = _locate_data(path, file)
    samples = data_bytes // (channels * sample_bytes)
    if samples > MAX_TAKE_HOURS * 3600 * sample_rate:
        raise SixdofError(f"{path} is longer than {MAX_TAKE_HOURS} hours; divide it into shorter takes.")
    return AudioFile(path, sample_rate, channels, samples, dtype, sample_bytes, data_offset)


@contextmanager
def open_whole_sound(path: Path) -> Iterator[Any]:
    """Any sound file but a WAV that was cut short."""
    with open_sound(path) as sound:
        if sound.format in ("WAV", "WAVEX", "RF64") and sound.endian != "BIG":
            with path.open("rb") as file:
                _locate_data(path, file)
        yield sound


def _locate_data(path: Path, file: BinaryIO) -> tuple[int, int]:
    """The offset and the size of the samples.

    libsndfile believes the header, so it silently hides what follows a stale or overflowed size, and
    silently accepts a file that was cut short.
    """
    file_bytes = file.seek(0, 2)
    file.seek(0)
    if file.read(12)[:4] not in (b"RIFF", b"RF64", b"BW64"):
        raise SixdofError(f"{path} is not a WAV or RF64 file inside; convert it to one.")
    long_size = None
    while True:
        header = file.read(8)
        if len(header) < 8:
            raise SixdofError(f"{path} has no data chunk; restore it from a copy.")
        name, size = struct.unpack("<4sI", header)
        offset = file.tell()
        if name == b"data":
            break
        if name == b"ds64":
            long_size = int.from_bytes(file.read(16)[8:], "little")
        file.seek(offset + size + size % 2)
    present = file_bytes - offset
    if size == _UNKNOWN_SIZE:
        size = present if long_size is None or long_size >= 1 << 62 else long_size
    if size > present:
        raise SixdofError(
            f"{path} is cut short: it has {present:,} of the {size:,} bytes of audio that its header "
            "promises. Copy it again, or save what remains as a new WAV with an audio editor."
        )
    for declared in range(size, present + 1, 1 << 32):  # a plain WAV's size wraps at 4 GiB
        for end in (declared + declared % 2, declared):  # some recorders leave out the pad byte
            file.seek(offset + end)
            if _is_end_or_chunk(file.read(8), present - end):
                return offset, declared
    return offset, present  # the recorder stopped before it could update the header


def _is_end_or_chunk(header: bytes, remaining_bytes: int) -> bool:
    if len(header) < 8 or header.startswith((b"ID3\x03", b"ID3\x04")):
        return True
    named = all(32 <= byte < 127 for byte in header[:4])
    return named and int.from_bytes(header[4:], "little") <= remaining_bytes
