"""Log-mel spectra, and the generalised cross-correlation with phase transform (GCC-PHAT)."""

from dataclasses import dataclass

import numpy as np
import scipy.fft

from sixdof_data.core.arrays import Floats, Spectra
from sixdof_data.features.kinds import Fill
from sixdof_data.features.levels import write_decibels

# Slaney's mel scale, which is librosa's default: linear up to a knee, then 27 mels to a factor of 6.4.
_KNEE_HZ = 1000
_KNEE_MEL = 15
_MELS_PER_HZ = _KNEE_MEL / _KNEE_HZ
_LOG_STEP_PER_MEL = np.log(6.4) / 27


@dataclass(frozen=True, slots=True)
class MelGcc:
    """The DCASE baseline's: each channel's log-mel spectrum, then each pair's GCC-PHAT around lag 0.

    The baseline also raises every level to within 80 dB of the file's loudest, which is not causal.
    """

    hop_s: float = 0.02
    window_s: float = 0.04
    bands: int = 64

    def planes(self, channels: int) -> int:
        pairs = channels * (channels - 1) // 2
        return channels + pairs

    def sizes(self, sample_rate: int) -> tuple[int, int]:
        window_samples = round(self.window_s * sample_rate)
        next_power_of_two = 2 ** (window_samples - 1).bit_length()
        return window_samples, next_power_of_two

    def prepare(self, sample_rate: int) -> Fill:
        _, fft_size = self.sizes(sample_rate)
        mel_filters = _mel_filters(sample_rate, fft_size, self.bands)
        max_lag = self.bands // 2  # in samples; a plane's bands are the lags from -max_lag upwards
        lag_basis = _inverse_dft_basis(fft_size, max_lag)
        from sixdof_data.features.kernels import phase_transform  # numba is slow to import

        def fill(spectra: Spectra, out: Floats) -> None:
            channels, frames, bins = spectra.shape
            pairs = len(out) - channels
            power = np.empty(spectra.shape, np.float32)
            cross = np.empty((2, pairs, frames, bins), np.float32)
            phase_transform(spectra.view(np.float32), power, cross)
            write_decibels(power @ mel_filters, out[:channels])
            even, odd = (cross.reshape(2, -1, bins) @ lag_basis).reshape(2, pairs, frames, max_lag + 1)
            out[channels:, :, :max_lag] = (even + odd)[..., :0:-1]  # the negative lags
            out[channels:, :, max_lag:] = (even - odd)[..., : self.bands - max_lag]

        return fill


def _inverse_dft_basis(fft_size: int, max_lag: int) -> Floats:
    """(2, bins, max_lag + 1) cosines and sines, which give a correlation's even and odd parts.

    So few lags are kept that these products cost less than an inverse FFT.
    """
    bins = np.arange(fft_size // 2 + 1)[:, None]
    has_negative_twin = (bins > 0) & (bins < fft_size // 2)
    waves = np.exp(2j * np.pi / fft_size * bins * np.arange(max_lag + 1))
    waves = waves * np.where(has_negative_twin, 2, 1) / fft_size
    return np.array([waves.real, waves.imag], np.float32)


def _mel_filters(sample_rate: int, fft_size: int, bands: int) -> Floats:
    """(bins, bands) triangles of equal area, evenly spaced in mels up to half the sample rate."""
    edges_hz = _mel_to_hz(np.linspace(0, _hz_to_mel(sample_rate / 2), bands + 2))
    bin_hz = scipy.fft.rfftfreq(fft_size, 1 / sample_rate)
    triangles = []
    for band in range(bands):
        corners_hz = edges_hz[band : band + 3]
        height = 2 / (corners_hz[2] - corners_hz[0])
        triangles.append(np.interp(bin_hz, corners_hz, [0, height, 0]))
    return np.column_stack(triangles).astype(np.float32)


def _hz_to_mel(frequency_hz: float) -> float:
    if frequency_hz <= _KNEE_HZ:
        return frequency_hz * _MELS_PER_HZ
    return float(_KNEE_MEL + np.log(frequency_hz / _KNEE_HZ) / _LOG_STEP_PER_MEL)


def _mel_to_hz(mels: Floats) -> Floats:
    above_knee_hz = _KNEE_HZ * np.exp((mels - _KNEE_MEL) * _LOG_STEP_PER_MEL)
    return np.where(mels < _KNEE_MEL, mels / _MELS_PER_HZ, above_knee_hz)
