"""The kinds of features, as settings that turn a block of spectra into a block of frames."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import lru_cache
from typing import Any

import numpy as np
import scipy.fft

from sixdof_data.core.arrays import Floats
from sixdof_data.core.errors import SixdofError
from sixdof_data.core.geometry import SOUND_M_S

VERSION = 1  # of the computation; cached features of another are not used
_FLOOR = np.float32(1e-10)
Fill = Callable[[Any, Floats], None]  # (channels, frames, bins) spectra into (planes, frames, bands)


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
        """The window's samples, and the FFT's."""
        window = round(self.window_s * sample_rate)
        return window, scipy.fft.next_fast_len(window, real=True)

    def prepare(self, sample_rate: int) -> Fill:
        size = self.sizes(sample_rate)[1]
        hertz = scipy.fft.rfftfreq(size, 1 / sample_rate)
        low, high = np.searchsorted(hertz, [max(self.low_hz, 1e-3), self.high_hz + 1e-6])
        if not 0 < self.bands <= high - low:
            raise SixdofError(
                f"{self} has {high - low} bins at {sample_rate} Hz; ask for fewer bands, or a longer window."
            )
        edges = low - (-np.arange(self.bands + 1) * (high - low) // self.bands)
        centre_hz = (hertz[edges[:-1]] + hertz[edges[1:] - 1]) / 2
        metres = (SOUND_M_S / (2 * np.pi * centre_hz) * (centre_hz <= self.spatial_hz)).astype(np.float32)
        from sixdof_data.features.kernels import pool  # numba is slow to import

        def fill(spectra: Any, out: Floats) -> None:
            channels = len(spectra)
            power, real, imaginary = sums = np.empty((3, *spectra.shape[:2], self.bands), np.float32)
            pool(spectra.view(np.float32), edges, sums)
            _decibels(power, out[:channels])
            np.multiply(np.arctan2(imaginary[1:], real[1:]), metres, out[channels:])

        return fill


@dataclass(frozen=True, slots=True)
class MelGcc:
    """The DCASE baseline's: each channel's log-mel spectrum, then each pair's GCC-PHAT around lag 0.

    The baseline also raises every level to within 80 dB of the file's loudest, which is not causal.
    """

    hop_s: float = 0.02
    window_s: float = 0.04
    bands: int = 64

    def planes(self, channels: int) -> int:
        return channels * (channels + 1) // 2

    def sizes(self, sample_rate: int) -> tuple[int, int]:
        window = round(self.window_s * sample_rate)
        return window, 1 << (window - 1).bit_length()

    def prepare(self, sample_rate: int) -> Fill:
        size, early = self.sizes(sample_rate)[1], self.bands // 2
        mel = _mel_filters(sample_rate, size, self.bands)
        # So few lags are kept that their even and odd parts, as products, cost less than an inverse FFT.
        bins = np.arange(len(mel))[:, None]
        turns = (
            np.exp(2j * np.pi / size * bins * np.arange(early + 1)) * (1 + (bins % (size // 2) > 0)) / size
        )
        waves = np.array([turns.real, turns.imag], np.float32)
        from sixdof_data.features.kernels import whiten

        def fill(spectra: Any, out: Floats) -> None:
            channels, frames = spectra.shape[:2]
            power = np.empty(spectra.shape, np.float32)
            cross = np.empty((2, len(out) - channels, *spectra.shape[1:]), np.float32)
            whiten(spectra.view(np.float32), power, cross)
            _decibels(power @ mel, out[:channels])
            even, odd = (cross.reshape(2, -1, len(mel)) @ waves).reshape(2, -1, frames, early + 1)
            out[channels:, :, :early] = (even + odd)[..., :0:-1]
            out[channels:, :, early:] = (even - odd)[..., : self.bands - early]

        return fill


Features = SalsaLite | MelGcc
KINDS: dict[str, type[Features]] = {"salsa_lite": SalsaLite, "mel_gcc": MelGcc}


def as_features(given: Features | str) -> Features:
    if isinstance(given, str) and given not in KINDS:
        raise SixdofError(f"There are no features {given!r}; use one of {', '.join(KINDS)}.")
    return KINDS[given]() if isinstance(given, str) else given


@lru_cache(16)
def prepared(features: Features, sample_rate: int) -> tuple[Floats, Fill]:
    """The periodic Hann window, and the rest of the computation."""
    if not (
        1e-3 <= features.hop_s <= features.window_s <= 1
        and 1 < features.bands <= 4096
        and 1000 <= sample_rate <= 768_000
    ):
        raise SixdofError(
            f"{features} at {sample_rate} Hz needs a hop of 1 ms or more, and a window from that up to 1 s."
        )
    window = features.sizes(sample_rate)[0]
    return np.hanning(window + 1)[:-1].astype(np.float32), features.prepare(sample_rate)


def _decibels(power: Floats, out: Floats) -> None:
    np.multiply(np.log10(np.maximum(power, _FLOOR)), np.float32(10), out)


def _mel_filters(sample_rate: int, size: int, bands: int) -> Floats:
    """(bins, bands) triangles of equal area on Slaney's scale: linear to 1 kHz, which is 15, then
    logarithmic.
    """
    step, top_hz = np.log(6.4) / 27, sample_rate / 2
    mels = np.linspace(0, 15 + np.log(top_hz / 1000) / step if top_hz > 1000 else top_hz * 0.015, bands + 2)
    edges_hz = np.where(mels < 15, mels / 0.015, 1000 * np.exp((mels - 15) * step))
    hertz = scipy.fft.rfftfreq(size, 1 / sample_rate)
    triangles = [
        np.interp(hertz, edges_hz[at : at + 3], [0, 2 / (edges_hz[at + 2] - edges_hz[at]), 0])
        for at in range(bands)
    ]
    return np.column_stack(triangles).astype(np.float32)


def default_channels(channels: int) -> list[int]:
    """The paper's four, at the front and rear of each earpad, where the rig has them."""
    return [0, 4, 8, 12] if channels > 12 else list(range(channels))
