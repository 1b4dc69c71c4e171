"""SALSA-Lite's sums over bins, in one pass."""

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


pool = numba.njit(cache=True, nogil=True, error_model="numpy")(_pool)
