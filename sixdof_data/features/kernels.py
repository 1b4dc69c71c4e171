"""The features' work on each bin, compiled so that it takes one pass.

`spectra` is a complex64 array seen as float32: (channels, frames, 2 × bins), real and imaginary in turn.
"""

from typing import Any

import numba
import numpy as np


def _pool_bands(spectra: Any, edges: Any, pooled: Any) -> None:
    """Fill `pooled`, (3, channels, frames, bands), over the bins between `edges`.

    Its parts are the mean power, and the real and imaginary sums of the cross-spectrum with channel 0.
    """
    for frame in range(spectra.shape[1]):
        first = spectra[0, frame]
        for channel in range(len(spectra)):
            own = spectra[channel, frame]
            for band in range(len(edges) - 1):
                power = np.float32(0)
                cross_real = np.float32(0)
                cross_imaginary = np.float32(0)
                for bin_index in range(edges[band], edges[band + 1]):
                    real = np.uint64(2 * bin_index)  # unsigned, so no index is checked for being negative
                    imaginary = real + np.uint64(1)
                    power += own[real] * own[real] + own[imaginary] * own[imaginary]
                    cross_real += own[real] * first[real] + own[imaginary] * first[imaginary]
                    cross_imaginary += own[imaginary] * first[real] - own[real] * first[imaginary]
                pooled[0, channel, frame, band] = power / np.float32(edges[band + 1] - edges[band])
                pooled[1, channel, frame, band] = cross_real
                pooled[2, channel, frame, band] = cross_imaginary


def _phase_transform(spectra: Any, power: Any, cross: Any) -> None:
    """Fill `power`, (channels, frames, bins), and `cross`, (2, pairs, frames, bins).

    `cross` is the real and the imaginary part of each pair's cross-spectrum, scaled to magnitude 1.
    """
    channels, frames, bins = power.shape
    phasors = np.empty((2, channels, bins), np.float32)  # each bin's cosine and sine
    for frame in range(frames):
        for channel in range(channels):
            own = spectra[channel, frame]
            own_power = power[channel, frame]
            cosine = phasors[0, channel]
            sine = phasors[1, channel]
            for at in range(bins):
                real = own[2 * at]
                imaginary = own[2 * at + 1]
                own_power[at] = real * real + imaginary * imaginary
                scale = np.float32(1) / np.sqrt(own_power[at]) if own_power[at] > 0 else np.float32(0)
                cosine[at] = real * scale
                sine[at] = imaginary * scale
        pair = 0
        for first in range(channels):
            first_cosine = phasors[0, first]
            first_sine = phasors[1, first]
            for second in range(first + 1, channels):
                cosine = phasors[0, second]
                sine = phasors[1, second]
                cross_real = cross[0, pair, frame]
                cross_imaginary = cross[1, pair, frame]
                for at in range(bins):
                    real = cosine[at] * first_cosine[at] + sine[at] * first_sine[at]
                    imaginary = sine[at] * first_cosine[at] - cosine[at] * first_sine[at]
                    is_silent = (real == 0) & (imaginary == 0)
                    cross_real[at] = np.float32(1) if is_silent else real  # silence has phase 0
                    cross_imaginary[at] = imaginary
                pair += 1


_compile = numba.njit(cache=True, nogil=True, error_model="numpy")
pool_bands = _compile(_pool_bands)
phase_transform = _compile(_phase_transform)
