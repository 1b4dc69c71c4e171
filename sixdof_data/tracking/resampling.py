"""Poses at times other than those at which they were read.

Quaternions are filtered as points in four dimensions, with continuous signs, and normalised afterwards.
That commutes with any fixed rotation of the room or the body, so no attitude is special.
"""

from math import comb, pi, sin

import numpy as np
from scipy.linalg import solveh_banded

from sixdof_data.core.arrays import Floats, Ints
from sixdof_data.core.geometry import continuous, unit
from sixdof_data.rig.readings import Readings

MAX_GAP_S = 0.15  # longer gaps are never bridged
MAX_EXTRAPOLATION_S = 0.06
CUTOFF_HZ = 9.0  # above a head's movements, below half of 20 fps
_ORDER = 5
_KNOT_S = 1 / 60
_MIN_STRETCH_S = 0.2
_OVERHANG_S = 0.01
_DIFFERENCE = np.array([(-1.0) ** k * comb(_ORDER, k) for k in range(_ORDER + 1)])
_STIFFNESS = (2 * sin(pi * CUTOFF_HZ * _KNOT_S)) ** (-2 * _ORDER)


def with_continuous_signs(readings: Readings) -> Readings:
    pose = readings.pose.copy(order="F")
    pose[:, 3:] = continuous(pose[:, 3:])
    return Readings(readings.time_s, pose)


def average_simultaneous(readings: Readings) -> Readings:
    """One reading for each distinct stamp, with continuous signs."""
    readings = with_continuous_signs(readings)
    first = np.flatnonzero(np.diff(readings.time_s, prepend=-np.inf))
    if len(first) == len(readings):
        return readings
    counts = np.diff(first, append=len(readings))
    return Readings(readings.time_s[first], np.add.reduceat(readings.pose, first) / counts[:, None])


def polynomial_weights(offset_s: Floats) -> Floats:
    """Lagrange weights that give the value at time 0 from values at (n, points) `offset_s`."""
    weights = np.ones_like(offset_s)
    for one in range(offset_s.shape[1]):
        for other in range(offset_s.shape[1]):
            if other != one:
                weights[:, one] *= offset_s[:, other] / (offset_s[:, other] - offset_s[:, one])
    return weights


def pose_at(readings: Readings, at_s: Floats, *, causal: bool = False) -> Floats:
    """(n, 7) unsmoothed poses, NaN where there are no readings near. `causal` uses no later reading."""
    time_s = readings.time_s
    if np.array_equal(time_s, at_s):
        return readings.pose
    pose = np.full((len(at_s), 7), np.nan, order="F")
    if not len(readings):
        return pose
    last = np.searchsorted(time_s, at_s, side="right") - 1
    age_s = at_s - time_s[last]
    exact = age_s == 0
    pose[exact] = readings.pose[last[exact]]
    if causal:
        near = ~exact & (last >= 2) & (age_s <= MAX_EXTRAPOLATION_S)
        stencils = [np.arange(-2, 1)]
    else:
        gap_s = np.append(np.diff(time_s), np.inf)[last]
        near = ~exact & (gap_s <= MAX_GAP_S)
        stencils = [np.arange(-1, 3), np.arange(2)]  # cubic; linear at an end, or where stamps bunch up
    rows = np.flatnonzero(near)
    for stencil in stencils:
        index = last[rows, None] + stencil
        inside = (index[:, 0] >= 0) & (index[:, -1] < len(time_s))
        index, tried = index[inside], rows[inside]
        offset_s = time_s[index] - at_s[tried, None]
        weights = polynomial_weights(offset_s)
        sound = np.abs(weights).sum(axis=1) < (20 if causal else 3)
        sound &= offset_s[:, -1] - offset_s[:, 0] < 2 * MAX_GAP_S
        points = readings.pose[index[sound]]
        points[..., 3:] *= np.sign(np.einsum("nki,ni->nk", points[..., 3:], points[:, 1, 3:]))[..., None]
        value = np.einsum("nk,nki->ni", weights[sound], points)
        value[:, 3:] = unit(value[:, 3:])
        pose[tried[sound]] = value
        rows = np.setdiff1d(rows, tried[sound], assume_unique=True)
    return pose


def smooth(readings: Readings, at_s: Floats) -> Floats:
    """(n, 7) low-passed poses at the sorted times `at_s`, NaN in a gap.

    A penalised spline: on even readings it is a fifth-order Butterworth filter run both ways, and it
    needs no special case for uneven readings, short gaps or the ends.
    """
    pose = np.full((len(at_s), 7), np.nan)
    readings = average_simultaneous(readings)
    starts = np.flatnonzero(np.diff(readings.time_s, prepend=-np.inf) > MAX_GAP_S)
    for start, stop in zip(starts, [*starts[1:], len(readings)], strict=False):
        time_s = readings.time_s[start:stop]
        first, end = np.searchsorted(at_s, [time_s[0] - _OVERHANG_S, time_s[-1] + _OVERHANG_S])
        spread = len(np.unique(np.round((time_s[:2000] - time_s[0]) / _KNOT_S)))
        if end > first and spread > _ORDER and time_s[-1] - time_s[0] >= _MIN_STRETCH_S:
            pose[first:end] = _spline(time_s, readings.pose[start:stop], at_s[first:end])
    pose[:, 3:] = unit(pose[:, 3:])
    return pose


def _basis(time_s: Floats, origin_s: float) -> tuple[Ints, list[Floats]]:
    """For each time, the first of the four cubic B-splines that cover it, and their values."""
    position = (time_s - origin_s) / _KNOT_S
    first = position.astype(int)
    u = position - first
    v, u2 = 1 - u, u * u
    low, high, second = v * v * v / 6, u2 * u / 6, u2 * (u / 2 - 1) + 2 / 3
    return first, [low, second, 1 - low - second - high, high]


def _spline(time_s: Floats, values: Floats, at_s: Floats) -> Floats:
    origin_s = time_s[0] - _OVERHANG_S
    size = int((time_s[-1] + _OVERHANG_S - origin_s) / _KNOT_S) + 5
    first, basis = _basis(time_s, origin_s)
    share = np.gradient(time_s - origin_s) / _KNOT_S  # of time, so that a burst of readings counts once
    mean = values.mean(axis=0)
    centred = np.asfortranarray(values - mean)
    bands, sums = np.zeros((_ORDER + 1, size)), np.zeros((size, 7), order="F")
    for band in range(_ORDER + 1):
        products = _DIFFERENCE[band:] * _DIFFERENCE[: _ORDER + 1 - band]
        bands[band, : size - band] = _STIFFNESS * np.convolve(np.ones(size - _ORDER), products)
    for one in range(4):
        index, weighted = first + one, share * basis[one]
        for other in range(one, 4):
            bands[other - one] += np.bincount(index, weighted * basis[other], size)
        for column in range(7):
            sums[:, column] += np.bincount(index, weighted * centred[:, column], size)
    coefficients = solveh_banded(bands, sums, lower=True, check_finite=False)
    first, basis = _basis(at_s, origin_s)
    result: Floats = mean + sum(basis[one][:, None] * coefficients[first + one] for one in range(4))
    return result
