"""Knowing a take by its sound, under any name.

A fingerprint holds the signs of a few Fourier coefficients of the channels' sum, at fixed times of the take
(after Haitsma and Kalker's audio fingerprint, but of the waveform, so that two takes of one programme
differ). Signs survive another bit depth, gain, sample rate or order of channels, and a take that ends early.

As text it is 16 hex digits a probe. A probe that is silent or cut out is all zeros, and counts for nothing.
"""

from collections import defaultdict
from collections.abc import Callable, Iterator
from functools import cache
from typing import Any, Generic, TypeVar

import numpy as np
from numpy.typing import NDArray

from sixdof_data.core.arrays import Floats
from sixdof_data.core.wav import AudioFile

# Stored fingerprints depend on these three. The times grow by half each, from 0.1 s to 95 minutes, and are
# multiples of 20 ms, which is a whole number of samples at every common rate.
PROBE_TIMES_S = [round(0.1 * 1.5**step * 50) / 50 for step in range(28)]
PROBE_S = 0.04
PROBE_FREQUENCIES_HZ = np.arange(500, 3700, 100)

# Unrelated sound differs in half of the bits, and a copy at another bit depth in a few of a hundred at most.
MAX_DIFFERING_BITS = 0.1
_PROBE_BITS = 2 * len(PROBE_FREQUENCIES_HZ)
_PROBE_DIGITS = _PROBE_BITS // 4
_KEY_DIGITS = 8  # two copies share at least one run of this many digits, and strangers almost never do

ReadSamples = Callable[[int, int], NDArray[Any] | None]
Value = TypeVar("Value")


def fingerprint(read: ReadSamples, sample_rate: int) -> str:
    """`read(start, stop)` gives (channels, samples) of the take, or None where it lacks them."""
    transform = _probe_transform(sample_rate)
    probes = []
    for time_s in PROBE_TIMES_S:
        start = round(time_s * sample_rate)
        sound = read(start, start + transform.shape[1])
        if sound is None or (sound == sound[:, :1]).all():
            probes.append("0" * _PROBE_DIGITS)
        else:
            coefficients = transform @ sound.sum(axis=0, dtype=np.float64)
            probes.append(np.packbits(coefficients > 0).tobytes().hex())
    while probes and not int(probes[-1], 16):
        probes.pop()
    return "".join(probes)


def fingerprint_audio(audio: AudioFile) -> str:
    def read(start: int, stop: int) -> NDArray[Any] | None:
        return audio.read(start, stop) if stop <= audio.samples else None

    return fingerprint(read, audio.sample_rate)


@cache
def _probe_transform(sample_rate: int) -> Floats:
    """(bits, samples): the real and imaginary parts of a Hann-windowed Fourier transform."""
    time_s = np.arange(round(PROBE_S * sample_rate)) / sample_rate
    window = np.sin(np.pi * time_s / PROBE_S) ** 2
    phase = 2 * np.pi * np.outer(PROBE_FREQUENCIES_HZ, time_s)
    return np.concatenate([window * np.cos(phase), window * np.sin(phase)])


def same_sound(one: str, other: str) -> bool:
    """Whether two fingerprints agree wherever both have sound. Silence is like nothing, not even itself."""
    pairs = zip(_numbers(one, _PROBE_DIGITS), _numbers(other, _PROBE_DIGITS), strict=False)
    differing = [(mine ^ theirs).bit_count() for mine, theirs in pairs if mine and theirs]
    return bool(differing) and sum(differing) <= MAX_DIFFERING_BITS * _PROBE_BITS * len(differing)


def _numbers(text: str, digits: int) -> Iterator[int]:
    return (int(text[at : at + digits], 16) for at in range(0, len(text), digits))


class SoundIndex(Generic[Value]):
    """Values that are found by fingerprint, in a time that does not grow with their number."""

    def __init__(self) -> None:
        self._values: dict[str, list[Value]] = {}
        self._by_key: dict[tuple[int, int], list[str]] = defaultdict(list)

    def add(self, fingerprint: str, value: Value) -> None:
        if fingerprint not in self._values:
            self._values[fingerprint] = []
            for key in self._keys(fingerprint):
                self._by_key[key].append(fingerprint)
        self._values[fingerprint].append(value)

    def find(self, fingerprint: str) -> list[Value]:
        """The values of all takes with this sound."""
        candidates = {other for key in self._keys(fingerprint) for other in self._by_key.get(key, ())}
        matches = [other for other in sorted(candidates) if same_sound(fingerprint, other)]
        return [value for other in matches for value in self._values[other]]

    @staticmethod
    def _keys(fingerprint: str) -> list[tuple[int, int]]:
        return [(at, bits) for at, bits in enumerate(_numbers(fingerprint, _KEY_DIGITS)) if bits]
