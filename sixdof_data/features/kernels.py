"""The features' work on each bin, in one pass."""

from typing import Any

import numba
import numpy as np


def _pool(parts: Any, edges: Any, sums: Any) -> None:
    """From (channels, frames, real and imaginary by bin): the power, and the cross with channel 0."""
    for frame in range(parts.shape[1]):
        first = parts[0, frame]
        for channel in range(len(parts)):
            own = parts[channel, frame]
            for band in range(len(edges) - 1):
                power = real = imaginary = np.float32(0)
                for bin_index in range(edges[band], edges[band + 1]):
                    at = np.uint64(2 * bin_index)  # unsigned, so no index is checked for being negative
                    a, b, c, d = own[at], own[at + np.uint64(1)], first[at], first[at + np.uint64(1)]
                    power += a * a + b * b
                    real += a * c + b * d
                    imaginary += b * c - a * d
                sums[0, channel, frame, band] = power / np.float32(edges[band + 1] - edges[band])
                sums[1, channel, frame, band], sums[2, channel, frame, band] = real, imaginary


def _whiten(parts: Any, power: Any, cross: Any) -> None:
    """Each channel's power, and each pair's cross spectrum at length 1, as (2, pairs, frames, bins)."""
    channels, frames, bins = power.shape
    unit = np.empty((2, channels, bins), np.float32)
    for frame in range(frames):
        for channel in range(channels):
            own, level, x, y = (
                parts[channel, frame],
                power[channel, frame],
                unit[0, channel],
                unit[1, channel],
            )
            for at in range(bins):
                a, b = own[2 * at], own[2 * at + 1]
                level[at] = a * a + b * b
                scale = np.float32(1) / np.sqrt(level[at]) if level[at] > 0 else np.float32(0)
                x[at], y[at] = a * scale, b * scale
        pair = 0
        for one in range(channels):
            for other in range(one + 1, channels):
                a, b, c, d = unit[0, other], unit[1, other], unit[0, one], unit[1, one]
                real, imaginary = cross[0, pair, frame], cross[1, pair, frame]
                for at in range(bins):
                    along, across = a[at] * c[at] + b[at] * d[at], b[at] * c[at] - a[at] * d[at]
                    real[at] = along + np.float32((along == 0) & (across == 0))  # silence has phase 0
                    imaginary[at] = across
                pair += 1


_compile = numba.njit(cache=True, nogil=True, error_model="numpy")
pool, whiten = _compile(_pool), _compile(_whiten)
