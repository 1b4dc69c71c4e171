"""A source's readings, cleaned and averaged in short bins, so that a whole take of them fits in memory."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from sixdof_data.core.arrays import Floats
from sixdof_data.rig.readings import Readings
from sixdof_data.takes.tracker_log import TrackerLog
from sixdof_data.tracking.freezes import drop_repeats, is_fresh, is_noisy
from sixdof_data.tracking.noise import measure_residuals
from sixdof_data.tracking.steps import NOISE_ALLOWANCE, SMALLEST_STEP, drop_backlog, remove_spikes

BIN_S = 0.1  # a walker's path is nearly straight for this long
MAX_DROPOUT_S = 0.5  # a longer gap is a sleep, in which a source may have gone anywhere

_CHUNK_S = 240.0
_MARGIN_S = 2.0  # read on each side of a chunk, so that a spike or a leap at its edge is seen whole
_MIN_SPACING_S = 0.01  # faster readings are thinned, since they add work and little else
_NOISE_SAMPLE = 400  # readings, which are enough to measure white noise


@dataclass(frozen=True, slots=True, eq=False)
class Bins:
    """One row a bin that has a reading. No bin spans a leap."""

    time_s: Floats  # (n,) on the tracker clock
    position_m: Floats  # (n, 3) of the point that sounds
    leap_m: Floats  # (n, 3): the leap just before each bin, which is mostly zero
    white_noise_m: float  # the standard deviation of one axis of one reading


def smallest_leap_m(white_noise_m: float) -> float:
    return float(SMALLEST_STEP[0]) + NOISE_ALLOWANCE * white_noise_m


def read_bins(log: TrackerLog, tracker: str, offset_tracker_m: Floats) -> Bins:
    """The offset is applied first, so the tracker's errors of orientation count as errors of position."""
    parts = []
    variances_m2 = []
    for start_s, readings in _unfrozen_chunks(log, tracker):
        cone = _cone_readings(readings, offset_tracker_m)
        if not len(cone):
            continue
        variance = measure_residuals(cone[:_NOISE_SAMPLE]).typical_variance
        cone, leap_m = _find_leaps(cone, variance)
        own = slice(*np.searchsorted(cone.time_s, [start_s, start_s + _CHUNK_S]))
        parts.append(_average(cone[own], leap_m[own]))
        variances_m2.append(variance[0])
    rows = np.concatenate([np.empty((0, 7)), *parts])
    white_noise_m = float(np.sqrt(max(variances_m2, default=0)))
    return Bins(rows[:, 0], rows[:, 1:4], rows[:, 4:], white_noise_m)


def _unfrozen_chunks(log: TrackerLog, tracker: str) -> Iterator[tuple[float, Readings]]:
    """Each chunk's start and readings. A tracker that is noisy at rest has frozen where it repeats itself."""
    starts_s = log.occupied_s(tracker, _CHUNK_S)

    def read(start_s: float) -> Readings:
        return log.between(tracker, start_s - _MARGIN_S, start_s + _CHUNK_S + _MARGIN_S)

    def fresh_sample(readings: Readings) -> Readings:
        return readings[np.flatnonzero(is_fresh(readings))[:_NOISE_SAMPLE]]

    noisy = None  # found only if it matters, since that takes another pass over the log
    for start_s in starts_s:
        readings = read(start_s)
        fresh = is_fresh(readings)
        if not fresh.all():
            if noisy is None:
                noisy = is_noisy([fresh_sample(read(other_s)) for other_s in starts_s])
            readings = readings[fresh] if noisy else drop_repeats([readings], None, oriented=False)[0]
        yield start_s, drop_backlog(readings)


def _cone_readings(readings: Readings, offset_tracker_m: Floats) -> Readings:
    """The positions of the point that sounds, each with the identity for its orientation."""
    pose = np.zeros((len(readings), 7), order="F")
    pose[:, :3] = (
        readings.transform.apply(offset_tracker_m) if offset_tracker_m.any() else readings.pose[:, :3]
    )
    pose[:, 6] = 1
    usable = np.isfinite(pose[:, 0]) & (
        np.diff(np.floor(readings.time_s / _MIN_SPACING_S), prepend=np.inf) != 0
    )
    cone = Readings(readings.time_s, pose)
    return cone if usable.all() else cone[usable]


def _find_leaps(cone: Readings, variance: Floats) -> tuple[Readings, Floats]:
    """The readings without their spikes, and the (n, 3) leap just before each."""
    if np.ptp(cone.pose[:, :3], axis=0).max() < smallest_leap_m(np.sqrt(variance[0])):
        return cone, np.zeros((len(cone), 3))  # the usual case, which needs no search
    cone, steps = remove_spikes(cone, variance)
    leap_m = np.zeros((len(cone), 3))
    leap_m[np.searchsorted(cone.time_s, steps.time_s)] = steps.size[:, :3]
    return cone, leap_m


def _average(cone: Readings, leap_m: Floats) -> Floats:
    """(bins, 7): the mean time, the mean position, and the leap at the first reading."""
    opens_bin = np.diff(np.floor(cone.time_s / BIN_S), prepend=np.inf) != 0
    firsts = np.flatnonzero(opens_bin | leap_m.any(axis=1))
    sums = np.add.reduceat(np.column_stack([cone.time_s, cone.pose[:, :3]]), firsts)
    counts = np.diff(firsts, append=len(cone))
    return np.column_stack([sums / counts[:, None], leap_m[firsts]])
