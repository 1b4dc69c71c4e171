"""Diffuse sound at an array: the background noise, and the reverberant tail.

Independent noise is drawn in the frequency domain, and mixed in each bin by the square root of the array's
covariance in a diffuse field. Successive frames are cross-faded at constant power.
"""

from collections.abc import Hashable
from functools import lru_cache
from math import ceil
from typing import cast

import numpy as np
import scipy.fft

from sixdof_data.core.arrays import Floats, Spectra
from sixdof_data.programme.signals import pink_gain
from sixdof_data.rig.response import ArrayResponse

_FRAME_SAMPLES = 2048
_OVERLAP_SAMPLES = 256
STEP = _FRAME_SAMPLES - _OVERLAP_SAMPLES


@lru_cache(2)
def _covariance_root(array: ArrayResponse, sample_rate: int) -> Floats | Spectra:
    """(bins, microphones, microphones): the Hermitian square root."""
    hertz = scipy.fft.rfftfreq(_FRAME_SAMPLES, 1 / sample_rate)
    values, vectors = np.linalg.eigh(array.diffuse_covariance(hertz))
    root: Floats | Spectra = vectors * np.sqrt(values.clip(0))[:, None] @ vectors.conj().swapaxes(1, 2)
    return root


@lru_cache(4)
def _mixing(array: ArrayResponse, sample_rate: int, pink: bool) -> Floats | Spectra:
    """(bins, microphones, microphones) that turn independent noise into the field's.

    They are real for a sphere, which halves the work, and complex for a measured head.
    """
    root = _covariance_root(cast(Hashable, array), sample_rate)
    if pink:
        root = root * pink_gain(scipy.fft.rfftfreq(_FRAME_SAMPLES, 1 / sample_rate))[:, None, None]
        root /= np.sqrt(np.mean(np.abs(root) ** 2) * root.shape[1])
    # A bin of two uniform 16-bit draws has a power of 2**32 / 6; the inverse FFT divides that by its size.
    scaled: Floats | Spectra = root * np.sqrt(6 * _FRAME_SAMPLES) / 2**16
    return scaled.astype(np.complex64) if np.iscomplexobj(scaled) else scaled.astype(np.float32)


class DiffuseNoise:
    """Endless noise with a diffuse field's coherence between microphones.

    Pink noise has power 1 at the microphones. White noise has power 1 in the field, before the head's effect.
    """

    def __init__(
        self, rng: np.random.Generator, array: ArrayResponse, sample_rate: int, *, pink: bool
    ) -> None:
        self._rng = rng
        self._mixing = _mixing(cast(Hashable, array), sample_rate, pink)
        middles = np.arange(_OVERLAP_SAMPLES, dtype=np.float32) + 0.5
        self._fade_in = np.sin(middles * (np.pi / 2 / _OVERLAP_SAMPLES))
        self._last_end = self._frames(1)[:, 0, STEP:]

    def read(self, samples: int) -> Floats:
        """(microphones, samples). It is seamless with the last read if that was a multiple of `STEP`."""
        frames = self._frames(ceil(samples / STEP))
        earlier_ends = np.concatenate([self._last_end[:, None], frames[:, :-1, STEP:]], axis=1)
        beginnings = frames[..., :_OVERLAP_SAMPLES]
        beginnings[:] = beginnings * self._fade_in + earlier_ends * self._fade_in[::-1]
        self._last_end = frames[:, -1, STEP:]
        return frames[..., :STEP].reshape(len(frames), -1)[:, :samples]

    def _frames(self, count: int) -> Floats:
        """(microphones, count, samples). Uniform draws are cheap, and the transform makes them normal."""
        bins, microphones, _ = self._mixing.shape
        needed = 2 * bins * microphones * count  # real and imaginary parts, in turn
        draws = self._rng.bit_generator.random_raw(needed // 4 + 1).view(np.int16)
        white = draws[:needed].reshape(bins, microphones, -1).astype(np.float32)
        mixed = self._mixing @ (white.view(np.complex64) if np.iscomplexobj(self._mixing) else white)
        spectra = mixed.view(np.complex64)
        return scipy.fft.irfft(spectra.transpose(1, 2, 0))
