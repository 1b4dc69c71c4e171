"""Finding dead and clipping channels from their levels, in one pass over the audio."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from sixdof_data.core.arrays import Floats, Mask
from sixdof_data.core.audibility import block_size, dead_channels
from sixdof_data.core.wav import AudioFile
from sixdof_data.takes.cuts import Cut

# These thresholds are our choices.
MIN_FLAT_SAMPLES = 5  # at a channel's peak; sound that is not clipped has none
FULL_SCALE_LEVEL = 0.999  # from here on a sample is flat by itself; below, only between two that equal it
MIN_CLIPPING_LEVEL = 0.01  # of full scale; a fainter channel has so few values that its peak repeats
MIN_DEAD_S = 2.0  # or half of a shorter take; one chunk alone may be quiet by chance
_CHUNK_BLOCKS = 50  # judged at once: half a second
_POWER_SAMPLES = 512  # spread over a chunk: they give its power to 1 dB


class LevelMeter:
    """What each channel's levels have been, in the sound that it has been shown."""

    def __init__(self, audio: AudioFile) -> None:
        self._sample_rate = audio.sample_rate
        self._full_scale = 1 if audio.dtype == "float32" else np.iinfo(audio.dtype).max
        self._peak = np.zeros((2, audio.channels))  # the size of the lowest and of the highest sample
        self._flat_samples = np.zeros((2, audio.channels))  # at those peaks
        self._chunks: list[tuple[float, Floats]] = []  # seconds, and each channel's power
        self._duration_s = 0.0

    def add(self, sound: NDArray[Any]) -> None:
        """`sound` is (channels, samples), as stored."""
        self._add_peaks(sound)
        chunk_samples = _CHUNK_BLOCKS * block_size(self._sample_rate)
        step = (chunk_samples // _POWER_SAMPLES) | 1  # odd, so that it is no period of mains hum
        for first in range(0, sound.shape[1], chunk_samples):
            chunk = sound[:, first : first + chunk_samples]
            power = chunk[:, ::step].astype(float).var(axis=1)
            if power.any():
                self._chunks.append((chunk.shape[1] / self._sample_rate, power))
        self._duration_s += sound.shape[1] / self._sample_rate

    def include(self, other: "LevelMeter") -> None:
        """Add what a meter of another part of the take has seen."""
        peak = np.maximum(self._peak, other._peak)
        self._flat_samples[self._peak < peak] = 0
        self._flat_samples += np.where(other._peak == peak, other._flat_samples, 0)
        self._peak = peak
        self._chunks += other._chunks
        self._duration_s += other._duration_s

    @property
    def dead(self) -> list[int]:
        """The channels that stay far under the others, or all of them if all are silent."""
        return [int(channel) for channel in np.flatnonzero(self._is_dead())]

    @property
    def clipping(self) -> list[int]:
        """The channels whose top is flat, at any level."""
        return [int(channel) for channel in np.flatnonzero(self._has_flat_top() & ~self._is_dead())]

    def _has_flat_top(self) -> Mask:
        flat = self._flat_samples >= MIN_FLAT_SAMPLES
        loud = self._peak > MIN_CLIPPING_LEVEL * self._full_scale
        return np.asarray((flat & loud).any(axis=0))

    def _is_dead(self) -> Mask:
        """A channel that clips has too high a gain, so the others are held only to its quietest level."""
        count = self._peak.shape[1]
        if not self._duration_s:
            return np.zeros(count, bool)
        powers = np.reshape([power for _, power in self._chunks], (-1, count))
        too_loud = self._has_flat_top()
        if len(powers) and not too_loud.all():
            powers[:, too_loud] = powers[:, too_loud].min(axis=0)
        dead_s = np.zeros(count)
        for (seconds, own_power), power in zip(self._chunks, powers, strict=True):
            far_under = np.intersect1d(dead_channels(power), dead_channels(own_power))
            dead_s[far_under] += seconds
        all_silent = not self._peak.any()
        dead: Mask = (dead_s >= min(MIN_DEAD_S, self._duration_s / 2)) | all_silent
        return dead

    def _add_peaks(self, sound: NDArray[Any]) -> None:
        extremes = np.stack([sound.min(axis=1), sound.max(axis=1)])
        size = np.abs(extremes.astype(float))
        self._flat_samples[size > self._peak] = 0
        for side, channel in np.argwhere(size >= self._peak):
            at_peak = sound[channel] == extremes[side, channel]
            if size[side, channel] < FULL_SCALE_LEVEL * self._full_scale:
                at_peak = at_peak[:-2] & at_peak[1:-1] & at_peak[2:]
            self._flat_samples[side, channel] += np.count_nonzero(at_peak)
        self._peak = np.maximum(self._peak, size)


@dataclass(frozen=True, slots=True, eq=False)
class ChannelLevels:
    power: Floats  # (channels, blocks of 10 ms)
    dead: Sequence[int]
    clipping: Sequence[int]


def scan_channels(audio: AudioFile, excluded: Sequence[Cut] = ()) -> ChannelLevels:
    """Read the whole take. A build needs no such pass: it meters the sound as it writes the shards."""
    block_samples = block_size(audio.sample_rate)
    blocks = audio.samples // block_samples
    power = np.empty((audio.channels, blocks), np.float32)
    meter = LevelMeter(audio)
    for first in range(0, blocks, _CHUNK_BLOCKS):
        stop = min(first + _CHUNK_BLOCKS, blocks)
        chunk = audio.read(first * block_samples, stop * block_samples)
        power[:, first:stop] = _block_power(chunk, block_samples)
        start_s = first * block_samples / audio.sample_rate
        end_s = stop * block_samples / audio.sample_rate
        if not any(cut.start_s < end_s and start_s < cut.end_s for cut in excluded):
            meter.add(chunk)
    return ChannelLevels(power, meter.dead, meter.clipping)


def _block_power(chunk: NDArray[Any], block_samples: int) -> Floats:
    """(channels, blocks) mean squares, without the chunk's DC offset."""
    sound = chunk.astype(np.float32)
    sound -= sound.mean(axis=1, keepdims=True)
    by_block = sound.reshape(len(sound), -1, block_samples)
    power: Floats = np.einsum("cbs,cbs->cb", by_block, by_block) / block_samples
    return power
