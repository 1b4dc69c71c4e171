"""SALSA-Lite (Nguyen et al., 2022): log spectra, and phase differences scaled to path differences."""

from dataclasses import dataclass

import numpy as np
import scipy.fft

from sixdof_data.core.arrays import Floats, Ints, Spectra
from sixdof_data.core.errors import SixdofError
from sixdof_data.core.geometry import SOUND_M_S
from sixdof_data.features.kinds import Fill
from sixdof_data.features.levels import write_decibels

_LOWEST_HZ = 1e-3  # leaves out the bin at 0 Hz, which has no phase
_ROUNDING_HZ = 1e-6  # keeps a bin that lies exactly on `high_hz`


@dataclass(frozen=True, slots=True)
class SalsaLite:
    """The paper's input: each channel's level in dB, then each later channel's lead over the first.

    The lead is in metres, and 0 above `spatial_hz`. The spectrum's bins are pooled into `bands` equal groups.
    """

    hop_s: float = 0.025
    window_s: float = 2048 / 48_000
    low_hz: float = 50
    high_hz: float = 9050
    spatial_hz: float = 9050
    bands: int = 64

    def planes(self, channels: int) -> int:
        return 2 * channels - 1

    def sizes(self, sample_rate: int) -> tuple[int, int]:
        window_samples = round(self.window_s * sample_rate)
        return window_samples, scipy.fft.next_fast_len(window_samples, real=True)

    def prepare(self, sample_rate: int) -> Fill:
        _, fft_size = self.sizes(sample_rate)
        bin_hz = scipy.fft.rfftfreq(fft_size, 1 / sample_rate)
        edges = self._band_edges(bin_hz, sample_rate)
        centre_hz = (bin_hz[edges[:-1]] + bin_hz[edges[1:] - 1]) / 2
        metres_per_radian = (SOUND_M_S / (2 * np.pi * centre_hz)).astype(np.float32)
        metres_per_radian[centre_hz > self.spatial_hz] = 0
        from sixdof_data.features.kernels import pool_bands  # numba is slow to import

        def fill(spectra: Spectra, out: Floats) -> None:
            channels, frames, _ = spectra.shape
            pooled = np.empty((3, channels, frames, self.bands), np.float32)
            pool_bands(spectra.view(np.float32), edges, pooled)
            power, cross_real, cross_imaginary = pooled
            write_decibels(power, out[:channels])
            phase_rad = np.arctan2(cross_imaginary[1:], cross_real[1:])
            np.multiply(phase_rad, metres_per_radian, out=out[channels:])

        return fill

    def _band_edges(self, bin_hz: Floats, sample_rate: int) -> Ints:
        """(bands + 1,): each band's first bin, and then the bin after the last band."""
        first = np.searchsorted(bin_hz, max(self.low_hz, _LOWEST_HZ))
        bins = np.searchsorted(bin_hz, self.high_hz + _ROUNDING_HZ) - first
        if not 0 < self.bands <= bins:
            raise SixdofError(
                f"{self} has {bins} bins at {sample_rate} Hz; ask for fewer bands, or a longer window."
            )
        edges: Ints = first + np.ceil(np.arange(self.bands + 1) * bins / self.bands).astype(int)
        return edges
