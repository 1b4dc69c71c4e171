"""A room's T60 by octave, from a sweep as played and as heard."""

import numpy as np
import scipy.fft

from sixdof_data.core.arrays import Floats

OCTAVES_HZ = (125, 250, 500, 1000, 2000, 4000, 8000)

# T20, as in ISO 3382: the part of the decay that is fitted, and by how much it must clear the noise.
_FIT_FROM_DB = -5
_FIT_TO_DB = -25
_NOISE_MARGIN_DB = 10

# Our choices.
_REGULARISATION = 1e-6  # of the sweep's strongest power, so that bins outside it are not amplified
_FILTER_ORDER = 3
_BLOCKS_A_SECOND = 500
_DIRECT_BLOCKS = 2  # the direct sound lasts these, and two periods of the octave's centre
_MIN_DECAY_BLOCKS = 100
_SMOOTHING_BLOCKS = 10
_MIN_FITTED_BLOCKS = 5
_NOISE_PARTS = 5  # the last of this many parts of the response is taken as noise


def measure_t60_s(played: Floats, heard: Floats, sample_rate: int) -> dict[int, float]:
    """Schroeder's T20 of (samples, channels) `heard`, in each octave that has enough range."""
    size = scipy.fft.next_fast_len(len(heard) + len(played), real=True)
    hertz = scipy.fft.rfftfreq(size, 1 / sample_rate)
    sweep = scipy.fft.rfft(played, size)
    sweep_power = np.abs(sweep) ** 2
    inverse_sweep = sweep.conj() / (sweep_power + _REGULARISATION * sweep_power.max())
    transfer = scipy.fft.rfft(heard.T, size) * inverse_sweep

    block_size = sample_rate // _BLOCKS_A_SECOND
    blocks = (len(heard) - len(played)) // block_size  # the response is known for as long as the pause
    t60_s = {}
    for centre_hz in OCTAVES_HZ:
        if centre_hz * np.sqrt(2) >= sample_rate / 2:
            break
        response = scipy.fft.irfft(transfer * _octave_gain(hertz, centre_hz), size)
        power = np.sum(response[:, : blocks * block_size] ** 2, axis=0).reshape(-1, block_size).mean(axis=1)
        direct_blocks = _DIRECT_BLOCKS + 2 * _BLOCKS_A_SECOND // centre_hz
        slope_db_s = _decay_slope_db_s(power[power.argmax() + direct_blocks :], block_size / sample_rate)
        if slope_db_s is not None:
            t60_s[centre_hz] = round(-60 / slope_db_s, 3)
    return t60_s


def _octave_gain(hertz: Floats, centre_hz: int) -> Floats:
    """The magnitude of a Butterworth band-pass filter one octave wide."""
    detuning = np.sqrt(2) * (hertz / centre_hz - centre_hz / np.maximum(hertz, 1))
    result: Floats = 1 / np.sqrt(1 + detuning ** (2 * _FILTER_ORDER))
    return result


def _decay_slope_db_s(power: Floats, block_s: float) -> float | None:
    """Fit a line to the backward integral of the (blocks,) power less its noise, if it has the range."""
    if len(power) < _MIN_DECAY_BLOCKS:
        return None
    noise_power = power[-len(power) // _NOISE_PARTS :].mean()
    smooth_power = np.convolve(power, np.ones(_SMOOTHING_BLOCKS) / _SMOOTHING_BLOCKS, "valid")
    if smooth_power.max() <= noise_power * 10 ** ((_NOISE_MARGIN_DB - _FIT_TO_DB) / 10):
        return None
    meets_noise = np.argmax(smooth_power < 2 * noise_power) + _SMOOTHING_BLOCKS
    remaining = np.cumsum((power[:meets_noise] - noise_power)[::-1])[::-1]
    decay_db = 10 * np.log10(np.maximum(remaining / remaining[0], 1e-12))
    fitted = np.flatnonzero((decay_db < _FIT_FROM_DB) & (decay_db > _FIT_TO_DB))
    if len(fitted) < _MIN_FITTED_BLOCKS:
        return None
    return float(np.polyfit(fitted * block_s, decay_db[fitted], 1)[0])
