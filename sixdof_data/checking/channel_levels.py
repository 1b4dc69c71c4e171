"""One pass over a take's audio, for each channel's power and for those that are dead or clipping."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from sixdof_data.core.arrays import Floats, Mask
from sixdof_data.core.audibility import block_size, dead_channels
from sixdof_data.core.wav import AudioFile

# These thresholds are our choices.
MIN_CLIPPED_SAMPLES = 10  # sound reaches its very highest value once or twice; a flat top does so often
MIN_CLIPPING_LEVEL = 0.01  # of full scale; a fainter channel has so few values that its peak repeats
MIN_DEAD_S = 2.0  # or half of a shorter take; one chunk alone may be quiet by chance
_CHUNK_BLOCKS = 50  # read and judged at once: half a second


@dataclass(frozen=True, slots=True, eq=False)
class ChannelLevels:
    power: Floats  # (channels, blocks of 10 ms)
    dead: list[int]
    clipping: list[int]


class _Peaks:
    """The size of each channel's lowest and highest sample so far, and how many samples have reached it."""

    def __init__(self, channels: int) -> None:
        self.size = np.zeros((2, channels))
        self.count = np.zeros((2, channels))

    def add(self, chunk: NDArray[Any]) -> None:
        """`chunk` is (channels, samples), as stored."""
        extremes = np.stack([chunk.min(axis=1), chunk.max(axis=1)])
        size = np.abs(extremes.astype(float))
        self.count[size > self.size] = 0
        for side, channel in np.argwhere(size >= self.size):
            self.count[side, channel] += np.count_nonzero(chunk[channel] == extremes[side, channel])
        self.size = np.maximum(self.size, size)

    def flat_topped(self, full_scale: float) -> Mask:
        flat = self.count >= MIN_CLIPPED_SAMPLES
        loud = self.size > MIN_CLIPPING_LEVEL * full_scale
        return np.asarray((flat & loud).any(axis=0))


def scan_channels(audio: AudioFile) -> ChannelLevels:
    """A channel is dead if it stays far under the others, and clipping if its top is flat at any level."""
    block_samples = block_size(audio.sample_rate)
    blocks = audio.samples // block_samples
    power = np.empty((audio.channels, blocks), np.float32)
    if not power.size:
        return ChannelLevels(power, [], [])

    peaks = _Peaks(audio.channels)
    dead_s = np.zeros(audio.channels)
    for first in range(0, blocks, _CHUNK_BLOCKS):
        stop = min(first + _CHUNK_BLOCKS, blocks)
        chunk = audio.read(first * block_samples, stop * block_samples)
        chunk_power = _block_power(chunk, block_samples)
        power[:, first:stop] = chunk_power
        if chunk_power.any():
            dead_s[dead_channels(chunk_power.mean(axis=1))] += chunk.shape[1] / audio.sample_rate
        peaks.add(chunk)

    dead = dead_s >= min(MIN_DEAD_S, audio.duration_s / 2)
    if not peaks.size.any():  # all are silent, so none is under the others
        dead[:] = True
    full_scale = 1 if audio.dtype == "float32" else np.iinfo(audio.dtype).max
    clipping = peaks.flat_topped(full_scale) & ~dead
    return ChannelLevels(power, np.flatnonzero(dead).tolist(), np.flatnonzero(clipping).tolist())


def _block_power(chunk: NDArray[Any], block_samples: int) -> Floats:
    """(channels, blocks) mean squares, without the chunk's DC offset."""
    sound = chunk.astype(np.float32)
    sound -= sound.mean(axis=1, keepdims=True)
    by_block = sound.reshape(len(sound), -1, block_samples)
    power: Floats = np.einsum("cbs,cbs->cb", by_block, by_block) / block_samples
    return power
