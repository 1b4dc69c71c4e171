"""Poses at times other than those at which they were read.

Quaternions are filtered as points in four dimensions, with continuous signs, and normalised afterwards.
That commutes with any fixed rotation of the room or the body, so no attitude is special.
"""

from itertools import pairwise
from math import comb, pi, sin

import numpy as np
from scipy.linalg import solveh_banded

from sixdof_data.core.arrays import Floats, Ints
from sixdof_data.core.geometry import continuous, unit
from sixdof_data.rig.readings import Readings

MAX_GAP_S = 0.15  # a head can start and finish a small turn in a longer gap, so none is bridged
CUTOFF_HZ = 9.0  # above a head's movements, and below half of the paper's 20 frames a second

_FILTER_ORDER = 5
_KNOT_S = 1 / 60  # far closer than the cutoff needs, so that the penalty alone sets the smoothing
_MIN_STRETCH_S = 0.2  # of unbroken readings: two periods of the cutoff
OVERHANG_S = 0.02  # how far a stretch is continued past its ends: half a reading's spacing at 25 Hz
_MAX_NOISE_GAIN = 3.0  # of a cubic through four readings; past it their stamps bunch, and a line is safer
_DIFFERENCE = np.array([(-1.0) ** k * comb(_FILTER_ORDER, k) for k in range(_FILTER_ORDER + 1)])
_STIFFNESS = (2 * sin(pi * CUTOFF_HZ * _KNOT_S)) ** (-2 * _FILTER_ORDER)


def with_continuous_signs(readings: Readings) -> Readings:
    pose = readings.pose.copy(order="F")
    pose[:, 3:] = continuous(pose[:, 3:])
    return Readings(readings.time_s, pose)


def polynomial_weights(offset_s: Floats) -> Floats:
    """Lagrange weights that give the value at time 0 from values at (n, points) `offset_s`."""
    offset_s = np.asfortranarray(offset_s)
    weights = np.ones_like(offset_s)
    for one in range(offset_s.shape[1]):
        for other in range(offset_s.shape[1]):
            if other != one:
                weights[:, one] *= offset_s[:, other] / (offset_s[:, other] - offset_s[:, one])
    return weights


def pose_at(readings: Readings, at_s: Floats) -> Floats:
    """(n, 7) poses by cubic interpolation, with no smoothing; NaN in a gap."""
    time_s = readings.time_s
    if np.array_equal(time_s, at_s):
        return readings.pose
    pose = np.full((len(at_s), 7), np.nan, order="F")
    if not len(readings):
        return pose
    last = np.searchsorted(time_s, at_s, side="right") - 1
    exact = at_s == time_s[last]
    pose[exact] = readings.pose[last[exact]]
    gap_s = np.append(np.diff(time_s), np.inf)[last]
    rows = np.flatnonzero(~exact & (gap_s <= MAX_GAP_S))
    for stencil in np.arange(-1, 3), np.arange(2):  # linear at an end, or where stamps bunch up
        index = last[rows, None] + stencil
        inside = (index[:, 0] >= 0) & (index[:, -1] < len(time_s))
        index = index[inside]
        tried = rows[inside]
        offset_s = time_s[index] - at_s[tried, None]
        weights = polynomial_weights(offset_s)
        stable = np.abs(weights).sum(axis=1) < _MAX_NOISE_GAIN
        stable &= offset_s[:, -1] - offset_s[:, 0] < 2 * MAX_GAP_S
        points = readings.pose[index[stable]]
        points[..., 3:] *= np.sign(np.einsum("nki,ni->nk", points[..., 3:], points[:, 1, 3:]))[..., None]
        value = np.einsum("nk,nki->ni", weights[stable], points)
        value[:, 3:] = unit(value[:, 3:])
        pose[tried[stable]] = value
        rows = np.setdiff1d(rows, tried[stable], assume_unique=True)
    return pose


def smooth(readings: Readings, at_s: Floats, breaks: Ints | None = None) -> Floats:
    """(n, 7) low-passed poses at the sorted times `at_s`; NaN in a gap.

    The method is a penalised spline (Eilers and Marx's P-spline). On even readings it is a fifth-order
    Butterworth filter run both ways, and it needs no special case for uneven readings, short gaps or the
    ends. It starts afresh after each gap, and at each reading in `breaks`.
    """
    pose = np.full((len(at_s), 7), np.nan)
    readings = with_continuous_signs(readings)
    edges = np.flatnonzero(np.diff(readings.time_s, prepend=-np.inf, append=np.inf) > MAX_GAP_S)
    if breaks is not None:
        edges = np.union1d(edges, breaks)
    for start, stop in pairwise(edges):
        time_s = readings.time_s[start:stop]
        first, end = np.searchsorted(at_s, [time_s[0] - OVERHANG_S, time_s[-1] + OVERHANG_S])
        if end > first and _determines_a_spline(time_s):
            pose[first:end] = _fit_spline(time_s, readings.pose[start:stop], at_s[first:end])
    pose[:, 3:] = unit(pose[:, 3:])
    return pose


def _determines_a_spline(time_s: Floats) -> bool:
    """The penalty leaves a polynomial free, which needs readings near enough different knots."""
    knots_reached = 1 + np.count_nonzero(np.diff(np.round((time_s - time_s[0]) / _KNOT_S)))
    return bool(knots_reached > _FILTER_ORDER and time_s[-1] - time_s[0] >= _MIN_STRETCH_S)


def _basis(time_s: Floats, origin_s: float) -> tuple[Ints, list[Floats]]:
    """For each time, the first of the four uniform cubic B-splines that cover it, and their values.

    `BSpline.design_matrix` gives the same, but importing scipy.interpolate would add a measured 0.2 s to
    every command that builds or checks.
    """
    position = (time_s - origin_s) / _KNOT_S
    first = position.astype(int)
    ahead = position - first
    behind = 1 - ahead
    oldest = behind * behind * behind / 6
    second = ahead * ahead * (ahead / 2 - 1) + 2 / 3
    newest = ahead * ahead * ahead / 6
    return first, [oldest, second, 1 - oldest - second - newest, newest]


def _fit_spline(time_s: Floats, values: Floats, at_s: Floats) -> Floats:
    """Solve the banded normal equations for (readings, 7) values, and evaluate the spline at `at_s`."""
    origin_s = time_s[0] - OVERHANG_S
    size = int((time_s[-1] + OVERHANG_S - origin_s) / _KNOT_S) + 5
    first, basis = _basis(time_s, origin_s)
    share = np.gradient(time_s - origin_s) / _KNOT_S  # of time, so that a burst of readings counts once
    mean = values.mean(axis=0)
    centred = np.asfortranarray(values - mean)
    bands = np.zeros((_FILTER_ORDER + 1, size))
    sums = np.zeros((size, 7), order="F")
    for band in range(_FILTER_ORDER + 1):
        products = _DIFFERENCE[band:] * _DIFFERENCE[: _FILTER_ORDER + 1 - band]
        bands[band, : size - band] = _STIFFNESS * np.convolve(np.ones(size - _FILTER_ORDER), products)
    for one in range(4):
        index = first + one
        weighted = share * basis[one]
        for other in range(one, 4):
            bands[other - one] += np.bincount(index, weighted * basis[other], size)
        for column in range(7):
            sums[:, column] += np.bincount(index, weighted * centred[:, column], size)
    coefficients = solveh_banded(bands, sums, lower=True, check_finite=False)
    first, basis = _basis(at_s, origin_s)
    result: Floats = mean + sum(basis[one][:, None] * coefficients[first + one] for one in range(4))
    return result
