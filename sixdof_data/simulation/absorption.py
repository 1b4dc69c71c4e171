"""The filters of walls whose absorption changes with frequency."""

from collections.abc import Callable

import numpy as np
import scipy.signal

from sixdof_data.core.arrays import Floats
from sixdof_data.simulation.room import Room

_FILTER_S = 0.02  # our choice, for a wall's filter and the tail's frames: it resolves the octave at 125 Hz
_LEAST_GAIN = 1e-5  # -100 dB; a minimum-phase design takes the logarithm of the gain


def reflected(
    read: Callable[[int, int], Floats], room: Room, bounces: int, sample_rate: int
) -> Callable[[int, int], Floats]:
    """`read`, a source's signal between two samples, as this many walls leave it. No sound comes early."""
    taps = 2 * round(_FILTER_S * sample_rate) + 1
    hertz = np.linspace(0, sample_rate / 2, taps)
    gain = np.maximum(room.reflection_at(hertz) ** bounces, _LEAST_GAIN)
    # The minimum-phase filter has half the taps of the linear-phase one, and the square root of its gain.
    linear_phase = scipy.signal.firwin2(taps, hertz, gain**2, fs=sample_rate)
    walls = scipy.signal.minimum_phase(linear_phase, n_fft=16 * taps).astype(np.float32)

    def read_reflected(start: int, stop: int) -> Floats:
        signal: Floats = scipy.signal.fftconvolve(read(start - len(walls) + 1, stop), walls, "valid")
        return signal

    return read_reflected


def decaying_by_frequency(noise: Floats, room: Room, sample_rate: int) -> Floats:
    """(microphones, n) noise in which each frequency decays by what the tail's envelope lacks.

    That envelope has the longest T60 of any frequency. The rest is a gain on the short-time spectrum.
    """
    hop = round(_FILTER_S * sample_rate / 2)
    transform = scipy.signal.ShortTimeFFT.from_window("hann", sample_rate, 2 * hop, hop)
    samples = noise.shape[1]
    padded = np.pad(noise, [(0, 0), (0, 2 * hop)])  # a very short tail must still fill a frame
    extra_db_s = 60 / room.t60_at_s(transform.f) - 60 / room.longest_t60_s
    gain = 10 ** (-np.outer(extra_db_s, transform.t(padded.shape[1]).clip(0)) / 20)
    decayed = transform.istft(transform.stft(padded) * gain, k1=samples + hop)[:, :samples]
    return decayed.real.astype(np.float32)
