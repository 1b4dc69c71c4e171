"""The direct sound and early reflections at a moving array.

Each path is first carried to the array's centre through a delay that changes with every sample, which
gives Doppler. From there the head's filter for the path's direction, looked up anew every 1.3 ms and
interpolated linearly, takes it to each microphone.
"""

import threading
from collections.abc import Callable, Sequence
from functools import lru_cache
from typing import Any

import numba
import numpy as np
import scipy.fft
import soxr

from sixdof_data.core.arrays import Floats, norm
from sixdof_data.core.geometry import SOUND_M_S
from sixdof_data.rig.sphere import RigidSphere, pressure
from sixdof_data.simulation.movement import Trajectory

MAX_ARRAY_RADIUS_M = 0.2
_OVERSAMPLING = 4
_RESAMPLER_MARGIN = 256
_ANGLES = 721
_NEAREST_M = 0.3  # a source that is nearer is heard with this distance's filters
_PASS_BAND = 0.85  # of the Nyquist frequency; the filters roll off above it, which keeps them short


class _Filters:
    """By microphone radius, nearness and angle; real and imaginary parts apart, which vectorises."""

    def __init__(self, array: RigidSphere, sample_rate: int) -> None:
        self._sphere_m = array.sphere_m
        self._radii_m, self.radius_of = np.unique(array.radii_m.round(4), return_inverse=True)
        self.hop = 1 << round(np.log2(sample_rate / 750))
        crossing = self._radii_m.max() / SOUND_M_S * sample_rate
        self.lead, taps = round(crossing) + 28, 4.5 * crossing + 56  # a filter rings after, more than before
        self.size = 1 << int(np.ceil(np.log2(2 * self.hop + taps)))
        self._hertz = scipy.fft.rfftfreq(self.size, 1 / sample_rate)
        self.nearness_step = 0.2 * min((0.11 / max(self._radii_m.max(), 0.11)) ** 2, 1)
        nodes = int(1 / _NEAREST_M / self.nearness_step) + 2
        self.table = np.zeros((len(self._radii_m), nodes, _ANGLES, 2, self.size // 2), np.float32)
        self._ready, self._lock = 0, threading.Lock()  # a cluster's worker runs jobs in threads

    def prepare(self, nearness: float) -> None:
        if self._ready < (nodes := int(nearness / self.nearness_step) + 2):
            with self._lock:
                self._extend(nodes)

    def _extend(self, nodes: int) -> None:
        cosines = np.cos(np.linspace(0, np.pi, _ANGLES))
        roll_off = np.cos(np.interp(self._hertz / self._hertz[-1], [_PASS_BAND, 1], [0, np.pi / 2])) ** 2
        lag = (np.arange(self.size) + self.lead) % self.size
        last = self.size - 2 * self.hop
        window = np.interp(lag, [0, 8, last - 16, last], [0, 1, 1, 0])  # so that no frame wraps around
        while self._ready < nodes:
            for rows, radius_m in zip(self.table[:, self._ready], self._radii_m, strict=True):
                spectra = pressure(
                    self._hertz, cosines, radius_m, self._sphere_m, self._ready * self.nearness_step
                )
                spectra = scipy.fft.rfft(scipy.fft.irfft(spectra * roll_off) * window)
                rows[:, 0], rows[:, 1] = spectra.real[:, :-1], spectra.imag[:, :-1]  # the last is rolled off
            self._ready += 1


_filters = lru_cache(2)(_Filters)


def hear_early(
    array: RigidSphere,
    head: Trajectory,
    sources: Sequence[tuple[Callable[[int, int], Floats], Floats, Floats]],
    start: int,
    stop: int,
    sample_rate: int,
) -> Floats:
    """(microphones, stop - start). A source is a reader of its signal, (n, 3) images and their (n,) gains."""
    filters = _filters(array, sample_rate)
    hop, size, middle = filters.hop, filters.size, filters.lead + filters.hop
    edges = (
        np.arange((start + middle - size) // hop, (stop + middle) // hop + 2) * hop
    )  # frames centre on the inner
    T_head_room = head(edges / sample_rate).inverse()
    frames, towards, distances_m = [], [], []
    for read, images_m, gains in sources:
        toward_m = T_head_room.apply(images_m[:, None]) - np.array(array.centre_m)
        distance_m = np.maximum(norm(toward_m), 0.05)
        left_at = edges - distance_m * (sample_rate / SOUND_M_S)
        first = int(left_at.min()) - _RESAMPLER_MARGIN
        signal = read(first, int(left_at.max()) + _RESAMPLER_MARGIN)
        if signal.any():
            frames.append(np.zeros((len(gains), len(edges) - 2, size), np.float32))
            fine = soxr.resample(signal, 1, _OVERSAMPLING)
            _carry(
                fine, (left_at - first) * _OVERSAMPLING, gains[:, None] / distance_m, hop, middle, frames[-1]
            )
            towards.append((toward_m / distance_m[..., None])[:, 1:-1])
            distances_m.append(distance_m[:, 1:-1])
    if not frames:
        return np.zeros((len(array.offsets_m), stop - start), np.float32)
    spectra = scipy.fft.rfft(np.concatenate(frames))
    nearness = 1 / np.maximum(np.concatenate(distances_m), _NEAREST_M)
    filters.prepare(nearness.max())
    cosines = np.einsum("mi,pfi->mpf", array.directions, np.concatenate(towards))
    angle = np.arccos(cosines.clip(-1, 1)) * ((_ANGLES - 1.0001) / np.pi)
    parts = np.empty((*spectra.shape[:2], 2, size // 2), np.float32)
    parts[:, :, 0], parts[:, :, 1] = spectra.real[..., :-1], spectra.imag[..., :-1]
    heard = np.zeros((len(angle), (len(edges) - 3) * hop + size), np.float32)
    mixed = np.zeros(spectra.shape[1:], np.complex64)
    for row, radius, own_angle in zip(heard, filters.radius_of, angle, strict=True):
        _mix(parts, filters.table[radius], nearness / filters.nearness_step, own_angle, mixed)
        _overlap_add(scipy.fft.irfft(mixed), hop, row)
    return heard[:, start - (edges[1] - middle) :][:, : stop - start]


def _compiled(function: Any) -> Any:
    return numba.njit(cache=True, fastmath=True, nogil=True)(function)


@_compiled
def _carry(fine: Any, position: Any, gain: Any, hop: int, middle: int, frames: Any) -> None:
    """Read `fine` at positions that run linearly between edges, into frames under triangular windows."""
    count = frames.shape[1]
    for path in range(len(frames)):
        for edge in range(count + 1):
            speed = (position[path, edge + 1] - position[path, edge]) / hop
            for sample in range(hop):
                share, at = sample / hop, position[path, edge] + speed * sample
                whole = int(at)
                t = at - whole
                a, b, c, d = fine[whole - 1], fine[whole], fine[whole + 1], fine[whole + 2]
                value = (
                    b
                    + t * (c - b)
                    + t * (t - 1) / 6 * ((2 - t) * (a - 2 * b + c) + (1 + t) * (b - 2 * c + d))
                )
                value *= gain[path, edge] + share * (gain[path, edge + 1] - gain[path, edge])
                if edge < count:
                    frames[path, edge, middle - hop + sample] = value * share
                if edge > 0:
                    frames[path, edge - 1, middle + sample] = value * (1 - share)


@_compiled
def _mix(parts: Any, table: Any, node: Any, angle: Any, mixed: Any) -> None:
    """Sum the paths' spectra, each through the table's filter at its fractional node and angle."""
    bins = parts.shape[3]
    real, imaginary = np.empty(bins, np.float32), np.empty(bins, np.float32)
    for frame in range(len(mixed)):
        real[:], imaginary[:] = 0, 0
        for path in range(len(parts)):
            near, turn = int(node[path, frame]), int(angle[path, frame])
            u, v = np.float32(node[path, frame] - near), np.float32(angle[path, frame] - turn)
            wd = u * v
            wb, wc = v - wd, u - wd
            wa = np.float32(1) - u - wb
            for k in range(bins):
                re = wa * table[near, turn, 0, k] + wb * table[near, turn + 1, 0, k]
                re += wc * table[near + 1, turn, 0, k] + wd * table[near + 1, turn + 1, 0, k]
                im = wa * table[near, turn, 1, k] + wb * table[near, turn + 1, 1, k]
                im += wc * table[near + 1, turn, 1, k] + wd * table[near + 1, turn + 1, 1, k]
                real[k] += re * parts[path, frame, 0, k] - im * parts[path, frame, 1, k]
                imaginary[k] += re * parts[path, frame, 1, k] + im * parts[path, frame, 0, k]
        for k in range(bins):
            mixed[frame, k] = complex(real[k], imaginary[k])


@_compiled
def _overlap_add(frames: Any, hop: int, out: Any) -> None:
    for frame in range(len(frames)):
        target, source = out[frame * hop :], frames[frame]
        for sample in range(len(source)):
            target[sample] += source[sample]
