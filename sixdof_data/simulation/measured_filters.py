"""A measured response as short filters, interpolated for each frame as `MeasuredResponse.spectra` does."""

from collections.abc import Iterator
from math import ceil
from typing import Any

import numba
import numpy as np
import scipy.fft

from sixdof_data.core.arrays import Floats, Spectra
from sixdof_data.rig.measured import MeasuredResponse, delay_spectra
from sixdof_data.simulation.filter_parts import RINGING_SAMPLES, roll_off, split_parts

# These are our choices. tests/test_simulated_response.py holds them to a direct convolution.
_FRAME_RATE_HZ = 375  # filters are looked up about this often: every 1.6 degrees in a turn of 600 a second
_DELAY_STEPS = 16  # to a sample, in the table of delays; the remainder is applied to the first order
_MEASUREMENTS_AT_ONCE = 256


class MeasuredFilters:
    """The `ArrayFilters` of a `MeasuredResponse`, at any sample rate."""

    def __init__(self, response: MeasuredResponse, sample_rate: int) -> None:
        self.centre_head_m = response.centre_head_m
        self.microphones = response.microphones
        self._mesh = response.mesh

        band_rate = min(sample_rate, response.sample_rate)
        ringing_s = RINGING_SAMPLES / band_rate
        first_s, last_s = response.span_s
        self.hop: int = 2 ** round(np.log2(sample_rate / _FRAME_RATE_HZ))
        # A Hann window. Measured filters change quickly with direction, so a triangle's corners would tick.
        self.fade_in: Floats = np.sin(np.pi / 2 * np.arange(self.hop) / self.hop) ** 2
        self.lead: int = ceil((ringing_s - first_s) * sample_rate)
        taps = self.lead + ceil((last_s + ringing_s) * sample_rate)
        self.size: int = 2 * scipy.fft.next_fast_len(self.hop + ceil(taps / 2), real=True)
        hertz = scipy.fft.rfftfreq(self.size, 1 / sample_rate)
        bins = self.size // 2

        count = len(response.directions)
        gain = roll_off(hertz / (band_rate / 2)).astype(np.float32)
        self._aligned = np.empty((self.microphones, count, 2, bins), np.float32)
        for rows in np.array_split(np.arange(count), 1 + count // _MEASUREMENTS_AT_ONCE):
            spectra = response.aligned_spectra(hertz, rows) * gain
            split_parts(spectra.swapaxes(0, 1), self._aligned[:, rows[0] : rows[-1] + 1])

        step_s = 1 / (_DELAY_STEPS * sample_rate)
        earliest_s = response.arrival_s.min()
        self._arrival_steps = np.ascontiguousarray((response.arrival_s.T - earliest_s) / step_s)
        delays_s = earliest_s + step_s * np.arange(ceil(self._arrival_steps.max()) + 2)
        self._delays = np.empty((len(delays_s), 2, bins), np.float32)
        split_parts(delay_spectra(hertz, delays_s), self._delays)
        self._step_rad = (2 * np.pi * step_s * hertz[:-1]).astype(np.float32)

    def mix(self, spectra: Spectra, directions: Floats, distance_m: Floats) -> Iterator[Spectra]:
        """As `ArrayFilters.mix`. The response is the same at every distance."""
        corners, weights = self._mesh.locate(directions)
        parts = np.empty((*spectra.shape[:2], 2, self.size // 2), np.float32)
        split_parts(spectra, parts)
        mixed = np.zeros(spectra.shape[1:], np.complex64)
        for aligned, arrival_steps in zip(self._aligned, self._arrival_steps, strict=True):
            _filter_and_sum(
                parts, aligned, arrival_steps, self._delays, self._step_rad, corners, weights, mixed
            )
            yield mixed


@numba.njit(cache=True, fastmath=True, nogil=True)  # type: ignore[untyped-decorator]
def _filter_and_sum(
    parts: Any,
    aligned: Any,
    arrival_steps: Any,
    delays: Any,
    step_rad: Any,
    corners: Any,
    weights: Any,
    mixed: Any,
) -> None:
    """Sum the paths' spectra into `mixed`, each through the mean of three filters and their mean delay."""
    bins = parts.shape[3]
    real = np.empty(bins, np.float32)
    imaginary = np.empty(bins, np.float32)
    for frame in range(len(mixed)):
        real[:] = 0
        imaginary[:] = 0
        for path in range(len(parts)):
            a = corners[path, frame, 0]
            b = corners[path, frame, 1]
            c = corners[path, frame, 2]
            of_a = weights[path, frame, 0]
            of_b = weights[path, frame, 1]
            of_c = weights[path, frame, 2]
            steps = of_a * arrival_steps[a] + of_b * arrival_steps[b] + of_c * arrival_steps[c]
            row = int(steps + 0.5)
            remainder = np.float32(steps - row)
            for k in range(bins):
                shape_re = of_a * aligned[a, 0, k] + of_b * aligned[b, 0, k] + of_c * aligned[c, 0, k]
                shape_im = of_a * aligned[a, 1, k] + of_b * aligned[b, 1, k] + of_c * aligned[c, 1, k]
                turn_rad = remainder * step_rad[k]
                delay_re = delays[row, 0, k] + turn_rad * delays[row, 1, k]
                delay_im = delays[row, 1, k] - turn_rad * delays[row, 0, k]
                re = shape_re * delay_re - shape_im * delay_im
                im = shape_re * delay_im + shape_im * delay_re
                real[k] += re * parts[path, frame, 0, k] - im * parts[path, frame, 1, k]
                imaginary[k] += re * parts[path, frame, 1, k] + im * parts[path, frame, 0, k]
        for k in range(bins):
            mixed[frame, k] = complex(real[k], imaginary[k])
