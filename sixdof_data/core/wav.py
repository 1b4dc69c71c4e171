"""A take's audio.wav: WAV, RF64 or BW64, read without conversion, finished or not."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from sixdof_data.core.errors import SixdofError
from sixdof_data.core.sound import open_sound
from sixdof_data.core.sound_containers import locate_wav_data, require_whole
from sixdof_schemas.built import AudioType

MAX_TAKE_HOURS = 12  # our limit, far above any real take
# libsndfile's names, with the type that each is read as and its bytes in the file.
_TYPES: dict[str, tuple[AudioType, int]] = {
    "PCM_16": ("int16", 2),
    "PCM_24": ("int32", 3),
    "PCM_32": ("int32", 4),
    "FLOAT": ("float32", 4),
}
_CACHE_BYTES = 1 << 18  # a block that stays in the processor's cache while it is transposed
_MIN_BLOCK_SAMPLES = 64
_TOP_24_BITS = -256  # 0xFFFFFF00 as an int32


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
        if out is None:
            out = np.empty((self.channels, stop - start), self.dtype)
        self._deinterleave(start, stop - start, out)
        if self.dtype == "float32" and not np.isfinite(out).all():
            first_bad = np.isfinite(out).all(axis=0).argmin()
            at_s = (start + first_bad) / self.sample_rate
            raise SixdofError(
                f"{self.path}: a sample at {at_s:.3f} s is not a number; export the audio again."
            )
        return out

    def _deinterleave(self, start: int, samples: int, out: NDArray[Any]) -> None:
        """Read the file's bytes a block at a time, and copy them out through a (channels, samples) view.

        A 24-bit sample is viewed as an int32 that starts one byte early. That low byte belongs to the sample
        before, so it is cleared afterwards.
        """
        row_bytes = self.channels * self.sample_bytes
        block_samples = max(_CACHE_BYTES // row_bytes, _MIN_BLOCK_SAMPLES)
        spare_bytes = out.itemsize - self.sample_bytes
        buffer = np.zeros(spare_bytes + block_samples * row_bytes, np.uint8)
        shape = (self.channels, block_samples)
        block = np.ndarray(shape, out.dtype, buffer, strides=(self.sample_bytes, row_bytes))
        with self.path.open("rb") as file:
            file.seek(self.data_offset + start * row_bytes)
            for first in range(0, samples, block_samples):
                count = min(block_samples, samples - first)
                wanted = buffer[spare_bytes : spare_bytes + count * row_bytes]
                if file.readinto(wanted.data) < len(wanted):
                    raise SixdofError(f"{self.path} became shorter while it was read; run this again.")
                out[:, first : first + count] = block[:, :count]
        if spare_bytes:
            out &= _TOP_24_BITS


def open_audio(path: Path) -> AudioFile:
    """Read the header. No samples are read, and the file is not kept open."""
    if not path.is_file():
        raise SixdofError(f"{path} is missing; restore it, or set rejected = true in the take's take.toml.")
    with path.open("rb") as file:
        with open_sound(path) as sound:
            subtype = sound.subtype
            sample_rate = sound.samplerate
            channels = sound.channels
        if subtype not in _TYPES:
            raise SixdofError(
                f"{path} holds {subtype} samples; save it as 16 or 24 bit PCM, or 32 bit float."
            )
        dtype, sample_bytes = _TYPES[subtype]
        data_offset, data_bytes = locate_wav_data(path, file)
    samples = data_bytes // (channels * sample_bytes)
    if samples > MAX_TAKE_HOURS * 3600 * sample_rate:
        raise SixdofError(f"{path} is longer than {MAX_TAKE_HOURS} hours; divide it into shorter takes.")
    return AudioFile(path, sample_rate, channels, samples, dtype, sample_bytes, data_offset)


@contextmanager
def open_whole_sound(path: Path) -> Iterator[Any]:
    """Any sound file but one that was cut short."""
    require_whole(path)
    with open_sound(path) as sound:
        yield sound
