"""A rigid sphere's response as short filters: all that the early sound knows about spheres.

A sphere is symmetric, so a filter depends only on the microphone's radius, the source's distance and the
angle between the two. One table over these serves every microphone and direction.
"""

import threading
from collections.abc import Iterator
from typing import Any

import numba
import numpy as np
import scipy.fft

from sixdof_data.core.arrays import Floats, Spectra
from sixdof_data.core.geometry import SOUND_M_S
from sixdof_data.rig.sphere import RigidSphere, pressure
from sixdof_data.simulation.filter_parts import RINGING_SAMPLES, roll_off, split_parts

MAX_ARRAY_RADIUS_M = 0.2
# The table's sizes are our choice. tests/test_simulated_sound.py holds them to the analytic series.
_FRAME_RATE_HZ = 750  # filters are looked up about this often
_ANGLES = 721  # every quarter of a degree
_NEAREST_M = 0.3  # a source that is nearer is heard with this distance's filters
_NEARNESS_STEP_PER_M = 0.2  # nearness is 1 / distance, in which the response is almost linear
_HEAD_SIZED_M = 0.11  # a larger array gets finer steps, by the square of its radius
_RADIUS_DECIMALS = 4  # microphones whose radii agree to 0.1 mm share their filters
_FILTER_CROSSINGS = 4.5  # a filter's length, in the times that sound takes to cross the radius
_FADE_IN_SAMPLES = 8
_FADE_OUT_SAMPLES = 16


class SphereFilters:
    """The `ArrayFilters` of a `RigidSphere`. The table grows as sources come nearer."""

    def __init__(self, array: RigidSphere, sample_rate: int) -> None:
        self.centre_head_m = array.centre_head_m
        self.microphones = len(array.offsets_m)
        self._sphere_m = array.sphere_m
        self._facing = array.directions
        self._radii_m, self._radius_of = np.unique(array.radii_m.round(_RADIUS_DECIMALS), return_inverse=True)

        crossing_samples = self._radii_m.max() / SOUND_M_S * sample_rate
        taps = _FILTER_CROSSINGS * crossing_samples + 2 * RINGING_SAMPLES
        self.hop: int = 2 ** round(np.log2(sample_rate / _FRAME_RATE_HZ))
        self.fade_in: Floats = np.arange(self.hop) / self.hop
        self.lead: int = round(crossing_samples) + RINGING_SAMPLES
        self.size: int = 2 ** int(np.ceil(np.log2(2 * self.hop + taps)))
        self._hertz = scipy.fft.rfftfreq(self.size, 1 / sample_rate)

        finer = (_HEAD_SIZED_M / max(self._radii_m.max(), _HEAD_SIZED_M)) ** 2
        self._nearness_step = _NEARNESS_STEP_PER_M * finer
        # (radii, nearness nodes, angles, real and imaginary, bins); keeping the two parts apart vectorises.
        shape = (len(self._radii_m), self._nodes_up_to(1 / _NEAREST_M), _ANGLES, 2, self.size // 2)
        self._table = np.zeros(shape, np.float32)
        self._filled_nodes = 0
        self._lock = threading.Lock()  # a cluster's worker runs jobs in threads

    def mix(self, spectra: Spectra, directions: Floats, distance_m: Floats) -> Iterator[Spectra]:
        """As `ArrayFilters.mix`, by bilinear interpolation over nearness and angle."""
        nearness = 1 / np.maximum(distance_m, _NEAREST_M)
        self._fill(self._nodes_up_to(nearness.max()))
        node = nearness / self._nearness_step
        cosines = np.einsum("mi,pfi->mpf", self._facing, directions)
        last_row = _ANGLES - 1.0001  # just short of the last, so that there is always a row above
        angle_rows = np.arccos(cosines.clip(-1, 1)) * (last_row / np.pi)
        parts = np.empty((*spectra.shape[:2], 2, self.size // 2), np.float32)
        split_parts(spectra, parts)
        mixed = np.zeros(spectra.shape[1:], np.complex64)
        for radius, angle_row in zip(self._radius_of, angle_rows, strict=True):
            _filter_and_sum(parts, self._table[radius], node, angle_row, mixed)
            yield mixed

    def _nodes_up_to(self, nearness: float) -> int:
        return int(nearness / self._nearness_step) + 2

    def _fill(self, nodes: int) -> None:
        with self._lock:
            while self._filled_nodes < nodes:
                node = self._filled_nodes
                for rows, radius_m in zip(self._table[:, node], self._radii_m, strict=True):
                    split_parts(self._design(radius_m, node * self._nearness_step), rows)
                self._filled_nodes += 1

    def _design(self, radius_m: float, nearness: float) -> Spectra:
        """(angles, bins): the exact response, rolled off, and windowed so that no frame wraps around."""
        cosines = np.cos(np.linspace(0, np.pi, _ANGLES))
        exact = pressure(self._hertz, cosines, radius_m, self._sphere_m, nearness)
        gain = roll_off(self._hertz / self._hertz[-1])
        tap = (np.arange(self.size) + self.lead) % self.size
        last_tap = self.size - 2 * self.hop
        window = np.interp(tap, [0, _FADE_IN_SAMPLES, last_tap - _FADE_OUT_SAMPLES, last_tap], [0, 1, 1, 0])
        return scipy.fft.rfft(scipy.fft.irfft(exact * gain) * window)


@numba.njit(cache=True, fastmath=True, nogil=True)  # type: ignore[untyped-decorator]
def _filter_and_sum(parts: Any, table: Any, node: Any, angle_row: Any, mixed: Any) -> None:
    """Sum the paths' spectra into `mixed`, each through the filter at its fractional node and row."""
    bins = parts.shape[3]
    real = np.empty(bins, np.float32)
    imaginary = np.empty(bins, np.float32)
    for frame in range(len(mixed)):
        real[:] = 0
        imaginary[:] = 0
        for path in range(len(parts)):
            far = int(node[path, frame])
            near = far + 1
            row = int(angle_row[path, frame])
            near_share = np.float32(node[path, frame] - far)
            next_share = np.float32(angle_row[path, frame] - row)
            # The weights of the four filters around it: at either node, in this row or the next.
            near_next = near_share * next_share
            far_next = next_share - near_next
            near_this = near_share - near_next
            far_this = np.float32(1) - near_share - far_next
            for k in range(bins):
                re = far_this * table[far, row, 0, k] + far_next * table[far, row + 1, 0, k]
                re += near_this * table[near, row, 0, k] + near_next * table[near, row + 1, 0, k]
                im = far_this * table[far, row, 1, k] + far_next * table[far, row + 1, 1, k]
                im += near_this * table[near, row, 1, k] + near_next * table[near, row + 1, 1, k]
                real[k] += re * parts[path, frame, 0, k] - im * parts[path, frame, 1, k]
                imaginary[k] += re * parts[path, frame, 1, k] + im * parts[path, frame, 0, k]
        for k in range(bins):
            mixed[frame, k] = complex(real[k], imaginary[k])
