"""A room's T60 by octave, from a sweep as played and as heard."""

import numpy as np
import scipy.fft

from sixdof_data.core.arrays import Floats

OCTAVES_HZ = (125, 250, 500, 1000, 2000, 4000, 8000)
_FROM_DB, _TO_DB = -5, -25
_MARGIN_DB = 10  # by which the decay's fitted part must clear the noise


def measure_t60_s(played: Floats, heard: Floats, sample_rate: int) -> dict[int, float]:
    """Schroeder's T20 of (samples, channels) `heard`, in each octave that has enough range."""
    size = scipy.fft.next_fast_len(len(heard) + len(played), real=True)
    sent, hertz = scipy.fft.rfft(played, size), scipy.fft.rfftfreq(size, 1 / sample_rate)
    response = (
        scipy.fft.rfft(heard.T, size) * sent.conj() / (np.abs(sent) ** 2 + 1e-6 * np.abs(sent).max() ** 2)
    )
    step, quiet = sample_rate // 500, len(heard) - len(played)
    found = {}
    for centre_hz in (octave for octave in OCTAVES_HZ if octave * 2**0.5 < sample_rate / 2):
        detuning = (hertz / centre_hz - centre_hz / np.maximum(hertz, 1)) * 2**0.5
        power = np.sum(scipy.fft.irfft(response / np.sqrt(1 + detuning**6), size)[:, :quiet] ** 2, axis=0)
        power = power[: quiet // step * step].reshape(-1, step).mean(axis=1)
        power = power[power.argmax() + 2 + 1000 // centre_hz :]  # the direct sound is no part of the decay
        if len(power) < 100:
            continue
        noise, smooth = power[-len(power) // 5 :].mean(), np.convolve(power, np.ones(10) / 10, "valid")
        if smooth.max() <= noise * 10 ** ((_MARGIN_DB - _TO_DB) / 10):
            continue
        remaining = np.cumsum((power[: np.argmax(smooth < 2 * noise) + 10] - noise)[::-1])[::-1]
        decay_db = 10 * np.log10(np.maximum(remaining / remaining[0], 1e-12))
        fitted = np.flatnonzero((decay_db < _FROM_DB) & (decay_db > _TO_DB))
        if len(fitted) >= 5:
            found[centre_hz] = round(
                float(-60 / np.polyfit(fitted * step / sample_rate, decay_db[fitted], 1)[0]), 3
            )
    return found
