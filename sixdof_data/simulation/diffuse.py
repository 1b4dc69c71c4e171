"""Diffuse sound at an array: the background noise, and the reverberant tail."""

from functools import lru_cache

import numpy as np
import scipy.fft

from sixdof_data.core.arrays import Floats
from sixdof_data.programme.signals import pink_gain
from sixdof_data.rig.sphere import RigidSphere

_SIZE, _OVERLAP = 2048, 256
STEP = _SIZE - _OVERLAP


@lru_cache(4)
def _mixing(array: RigidSphere, sample_rate: int, pink: bool) -> Floats:
    """(bins, microphones, microphones) that turn independent noise into the field's."""
    hertz = scipy.fft.rfftfreq(_SIZE, 1 / sample_rate)
    values, vectors = np.linalg.eigh(array.diffuse_covariance(hertz))
    root = vectors * np.sqrt(values.clip(0))[:, None] @ vectors.swapaxes(1, 2)
    if pink:
        root *= pink_gain(hertz)[:, None, None]
        root /= np.sqrt(np.mean(root**2) * root.shape[1])
    result: Floats = (root * np.sqrt(6 * _SIZE) / 2**16).astype(np.float32)
    return result


class DiffuseNoise:
    """Endless noise with a diffuse field's coherence between microphones.

    Pink noise has power 1 at the microphones. White noise has power 1 in the field, before the head's effect.
    """

    def __init__(self, rng: np.random.Generator, array: RigidSphere, sample_rate: int, *, pink: bool) -> None:
        self._rng, self._mixing = rng, _mixing(array, sample_rate, pink)
        self._rise = np.sin((np.arange(_OVERLAP, dtype=np.float32) + 0.5) * (np.pi / 2 / _OVERLAP))
        self._carried = self._frames(1)[:, 0, STEP:]

    def _frames(self, count: int) -> Floats:
        # Uniform draws are cheaper than normal ones, and the transform makes them normal.
        bins, microphones, _ = self._mixing.shape
        draws = self._rng.bit_generator.random_raw(bins * microphones * count // 2 + 1).view(np.int16)
        white = draws[: 2 * bins * microphones * count].reshape(bins, microphones, -1).astype(np.float32)
        return scipy.fft.irfft((self._mixing @ white).view(np.complex64).transpose(1, 2, 0))

    def read(self, samples: int) -> Floats:
        """(microphones, samples). It is seamless with the last read if that was a multiple of `STEP`."""
        frames = self._frames(-(-samples // STEP))
        before = np.concatenate([self._carried[:, None], frames[:, :-1, STEP:]], axis=1)
        frames[..., :_OVERLAP] = frames[..., :_OVERLAP] * self._rise + before * self._rise[::-1]
        self._carried = frames[:, -1, STEP:]
        return frames[..., :STEP].reshape(len(frames), -1)[:, :samples]
