"""Noise, beeps and the loopback's time code, and finding them again in what was heard."""

import numpy as np
import scipy.fft

from sixdof_data.core.arrays import Floats
from sixdof_data.programme.clips import fade

CODE_WINDOW = 2048
_CODE_LEVEL = 0.03
_PINK_FROM_HZ, _PINK_TO_HZ = 100, 10_000


def pink_gain(hertz: Floats) -> Floats:
    """The background noise's amplitude spectrum: pink over the band that small loudspeakers can play."""
    high_pass = hertz**2 / np.hypot(hertz**2, _PINK_FROM_HZ**2)
    return high_pass / np.sqrt(np.maximum(hertz, 1) * (1 + (hertz / _PINK_TO_HZ) ** 4))


class PinkNoise:
    """Endless, independent in each channel, and of power 1."""

    def __init__(self, rng: np.random.Generator, sample_rate: int, channels: int) -> None:
        self._rng, taps = rng, 4096
        response = np.roll(scipy.fft.irfft(pink_gain(scipy.fft.rfftfreq(taps, 1 / sample_rate))), taps // 2)
        self._response = (response / np.linalg.norm(response)).astype(np.float32)
        self._white = rng.standard_normal((channels, taps), np.float32)

    def read(self, samples: int) -> Floats:
        """(samples, channels)."""
        taps = len(self._response)
        white = np.hstack([self._white, self._rng.standard_normal((len(self._white), samples), np.float32)])
        self._white, size = white[:, -taps:], scipy.fft.next_fast_len(samples + taps, real=True)
        pink = scipy.fft.irfft(scipy.fft.rfft(white, size) * scipy.fft.rfft(self._response, size), size)
        return pink[:, taps : taps + samples].T


def beep(hertz: float, sample_rate: int) -> Floats:
    """A fifth of a second, of power 1."""
    return fade(2**0.5 * np.sin(2 * np.pi * hertz / sample_rate * np.arange(sample_rate // 5)), sample_rate)


class TimeCode:
    """Noise that repeats every second or two, so any `CODE_WINDOW` samples of it say when they were sent."""

    def __init__(self, sample_rate: int) -> None:
        self._code = np.random.default_rng(0).choice(
            [-_CODE_LEVEL, _CODE_LEVEL], 1 << sample_rate.bit_length()
        )
        self._spectrum = scipy.fft.rfft(self._code)

    def read(self, start: int, stop: int) -> Floats:
        return self._code.take(np.arange(start, stop) % len(self._code))

    def latency(self, heard: Floats, start: int) -> int | None:
        """The round trip in samples, from the window heard at `start`; None if the code is not in it."""
        size, heard = len(self._code), heard - heard.mean()
        match = np.abs(scipy.fft.irfft(self._spectrum * scipy.fft.rfft(heard, size).conj()))
        if match.max() <= 0.3 * np.linalg.norm(heard) * _CODE_LEVEL * len(heard) ** 0.5:
            return None
        return (start - int(match.argmax())) % size


def arrival(probe: Floats, heard: Floats) -> float | None:
    """The sample of (samples, channels) `heard` at which a noise burst arrives: the channels' median."""
    start, length = len(probe) // 4, len(probe) // 4  # any longer, and a walking wearer smears the match
    size = scipy.fft.next_fast_len(len(heard) + length, real=True)
    whiten = np.sqrt(np.arange(size // 2 + 1, dtype=np.float32))
    sent, received = (
        scipy.fft.rfft(sound, size) * whiten for sound in (probe[start : start + length], heard.T)
    )
    match = np.abs(scipy.fft.irfft(received * sent.conj(), size))[:, start : len(heard) - length]
    energy = np.cumsum(scipy.fft.irfft(received, size) ** 2, axis=1, dtype=float)[:, start : len(heard)]
    energy = energy[:, length:] - energy[:, :-length] + 1e-3 * energy[:, -1:] + 1e-20
    clear = np.max(match / np.sqrt(energy), axis=1) > 0.2 * np.linalg.norm(scipy.fft.irfft(sent, size))
    # The direct sound is the first strong peak; a reflection may be stronger on the head's far side.
    first = (match > 0.6 * match.max(axis=1, keepdims=True)).argmax(axis=1)
    return float(np.median(first[clear])) if clear.any() else None
