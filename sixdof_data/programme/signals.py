"""Noise, beeps and the loopback's time code, and finding them again in what was heard."""

import numpy as np
import scipy.fft

from sixdof_data.core.arrays import Floats
from sixdof_data.programme.clips import fade

CODE_WINDOW = 2048
_CODE_LEVEL = 0.03
_PINK_FROM_HZ = 100
_PINK_TO_HZ = 10_000
_PINK_TAPS = 4096
# Our choices. A normalised correlation is 1 for a perfect copy, and a few hundredths for unrelated noise.
_MIN_CODE_CORRELATION = 0.3
_MIN_BURST_CORRELATION = 0.2  # lower, since the room smears a burst
_STRONG_PEAK_SHARE = 0.6  # of the highest peak
_ENERGY_FLOOR_SHARE = 1e-3  # of all that was heard, so that near silence does not correlate by chance


def pink_gain(hertz: Floats) -> Floats:
    """The background noise's amplitude spectrum: pink over the band that small loudspeakers can play."""
    high_pass = hertz**2 / np.hypot(hertz**2, _PINK_FROM_HZ**2)
    return high_pass / np.sqrt(np.maximum(hertz, 1) * (1 + (hertz / _PINK_TO_HZ) ** 4))


class PinkNoise:
    """Endless, independent in each channel, and of power 1."""

    def __init__(self, rng: np.random.Generator, sample_rate: int, channels: int) -> None:
        self._rng = rng
        gain = pink_gain(scipy.fft.rfftfreq(_PINK_TAPS, 1 / sample_rate))
        response = np.roll(scipy.fft.irfft(gain), _PINK_TAPS // 2)
        self._response = (response / np.linalg.norm(response)).astype(np.float32)
        self._white = rng.standard_normal((channels, _PINK_TAPS), np.float32)

    def read(self, samples: int) -> Floats:
        """(samples, channels)."""
        taps = len(self._response)
        white = np.hstack([self._white, self._rng.standard_normal((len(self._white), samples), np.float32)])
        self._white = white[:, -taps:]
        size = scipy.fft.next_fast_len(samples + taps, real=True)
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
        size = len(self._code)
        heard = heard - heard.mean()
        match = np.abs(scipy.fft.irfft(self._spectrum * scipy.fft.rfft(heard, size).conj()))
        perfect_match = np.linalg.norm(heard) * _CODE_LEVEL * len(heard) ** 0.5
        if match.max() <= _MIN_CODE_CORRELATION * perfect_match:
            return None
        return (start - int(match.argmax())) % size


def arrival(probe: Floats, heard: Floats) -> float | None:
    """The sample of (samples, channels) `heard` at which a noise burst arrives: the channels' median.

    It cross-correlates the burst's second quarter with each channel, both whitened. None if none has it.
    """
    start = len(probe) // 4
    length = len(probe) // 4  # any longer, and a walking wearer smears the match
    size = scipy.fft.next_fast_len(len(heard) + length, real=True)
    whiten = np.sqrt(np.arange(size // 2 + 1, dtype=np.float32))
    sent = scipy.fft.rfft(probe[start : start + length], size) * whiten
    received = scipy.fft.rfft(heard.T, size) * whiten
    match = np.abs(scipy.fft.irfft(received * sent.conj(), size))[:, start : len(heard) - length]
    energy_so_far = np.cumsum(scipy.fft.irfft(received, size) ** 2, axis=1, dtype=float)[
        :, start : len(heard)
    ]
    floor = _ENERGY_FLOOR_SHARE * energy_so_far[:, -1:] + 1e-20
    window_energy = energy_so_far[:, length:] - energy_so_far[:, :-length] + floor
    sent_norm = np.linalg.norm(scipy.fft.irfft(sent, size))
    clear = np.max(match / np.sqrt(window_energy), axis=1) > _MIN_BURST_CORRELATION * sent_norm
    # The direct sound is the first strong peak; a reflection may be stronger on the head's far side.
    first = (match > _STRONG_PEAK_SHARE * match.max(axis=1, keepdims=True)).argmax(axis=1)
    return float(np.median(first[clear])) if clear.any() else None
