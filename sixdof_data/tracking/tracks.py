"""Each head tracker on its own: cleaned, smoothed and read at common times, with its white noise."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from functools import lru_cache
from itertools import pairwise

import numpy as np

from sixdof_data.core.arrays import Floats, Mask, distance_to_nearest, norm, running_max, within
from sixdof_data.core.geometry import Transform
from sixdof_data.rig.readings import Readings
from sixdof_data.tracking.freezes import Holds, drop_repeats, find_holds
from sixdof_data.tracking.noise import Residuals, measure_residuals
from sixdof_data.tracking.resampling import CUTOFF_HZ, MAX_GAP_S, OVERHANG_S, smooth, with_continuous_signs
from sixdof_data.tracking.steps import Steps, drop_backlog, remove_spikes
from sixdof_data.tracking.stuck_parts import find_stuck_parts

_MARGIN_S = 3.0  # read on each side of a chunk, which is far more than the smoothing reaches
_LOCAL_S = 0.25  # on each side of a moment, the readings that show whether it is noisier than the rest
_END_GAIN = 2.0  # of the noise's variance where the spline has readings on one side only, and runs on

# A position counts as stuck before a step if it stayed within this share of the step, ...
_STUCK_RADIUS = 0.15
_STUCK_SPEED = 0.25  # ... at under this share of the speed just after the step, or just before its gap
_STUCK_CONTEXT_S = 0.5  # over which speeds are measured: one stride, so that bobbing cancels

ReadTrackers = Callable[[float, float], list[Readings]]  # the readings of each between two times


@dataclass(frozen=True, slots=True, eq=False)
class Tracks:
    """The head's trackers at the same n times."""

    time_s: Floats  # (n,) on the tracker clock
    pose: Floats  # (trackers, n, 7); NaN where one is not tracked
    white_variance: Floats  # (trackers, n, 2): left after smoothing, in one axis of position and of rotation
    frozen: Mask  # (trackers, n)
    steps: list[Steps]  # of each tracker, timed by where they show in `pose`
    oriented: bool  # if not, every quaternion is the identity

    @property
    def in_view(self) -> Mask:
        return np.isfinite(self.pose[..., 0])

    @property
    def T_room_tracker(self) -> Transform:
        return Transform(self.pose[..., :3], self.pose[..., 3:])

    @property
    def spacing_s(self) -> float:
        return float(np.median(np.diff(self.time_s))) if len(self.time_s) > 1 else MAX_GAP_S


def follow_trackers(read: ReadTrackers, time_s: Floats, chunks: Sequence[slice], oriented: bool) -> Tracks:
    """`chunks` divide `time_s`, so that only a bounded number of readings is in memory at once."""
    edges_s = [time_s[0] - _MARGIN_S, *(time_s[rows.start] for rows in chunks[1:]), time_s[-1] + _MARGIN_S]
    read = lru_cache(maxsize=1)(read)  # most takes are one chunk, which is then read once
    count = len(read(edges_s[0], edges_s[1]))
    holds = [_find_all_holds(read, edges_s, one, oriented) for one in range(count)]
    pose = np.empty((count, len(time_s), 7))
    white_variance = np.empty((count, len(time_s), 2))
    found: list[list[Steps]] = [[] for _ in range(count)]
    for rows in chunks:
        at_s = time_s[rows]
        since_s = time_s[max(rows.start - 1, 0)]
        trackers = drop_repeats(read(at_s[0] - _MARGIN_S, at_s[-1] + _MARGIN_S), holds, oriented)
        for one, readings in enumerate(trackers):
            pose[one, rows], white_variance[one, rows], steps = _clean_and_smooth(readings, at_s)
            found[one].append(steps[(steps.time_s > since_s) & (steps.time_s <= at_s[-1])])
    frozen = np.array([within(time_s, hold.frozen_s) for hold in holds])
    steps_of = [Steps.join(parts) for parts in found]
    for one in range(count):
        stuck = _find_stuck(time_s, pose[one, :, :3], steps_of[one])
        frozen[one] |= stuck
        pose[one, stuck] = np.nan
        steps_of[one] = steps_of[one][distance_to_nearest(steps_of[one].time_s, time_s[stuck]) > MAX_GAP_S]
    return Tracks(time_s, pose, white_variance, frozen, steps_of, oriented)


def _find_all_holds(read: ReadTrackers, edges_s: Sequence[float], tracker: int, oriented: bool) -> Holds:
    """One tracker's holds. It counts as frozen where either its position or its orientation is stuck."""

    def read_chunks() -> Iterator[Readings]:
        return (read(*span_s)[tracker] for span_s in pairwise(edges_s))

    holds = find_holds(read_chunks())
    if not oriented:
        return holds
    return Holds(holds.still_s, np.concatenate([holds.frozen_s, find_stuck_parts(read_chunks)]))


def _clean_and_smooth(readings: Readings, at_s: Floats) -> tuple[Floats, Floats, Steps]:
    """(n, 7) poses, their (n, 2) variances, and the steps that the smoothing did not cross."""
    readings = with_continuous_signs(drop_backlog(readings))
    residuals = measure_residuals(readings)
    cleaned, steps = remove_spikes(readings, residuals.typical_variance)
    if len(cleaned) < len(readings):
        residuals = measure_residuals(with_continuous_signs(cleaned))
    pose = smooth(cleaned, at_s, np.searchsorted(cleaned.time_s, steps.time_s))
    spacing_s = float(np.median(np.diff(cleaned.time_s))) if len(cleaned) > 1 else MAX_GAP_S
    clear = distance_to_nearest(residuals.time_s, steps.time_s) > 4 * spacing_s
    variance = _local_variance(Residuals(residuals.time_s[clear], residuals.variance[clear]), at_s)
    share_passed = min(2 * CUTOFF_HZ * spacing_s, 1)
    beside_gap = running_max(np.isnan(pose[:, 0]).astype(float), 1, 1) > 0
    variance *= np.where(beside_gap, _END_GAIN, share_passed)[:, None]
    return pose, variance, Steps(steps.time_s - OVERHANG_S, steps.size)


def _local_variance(residuals: Residuals, at_s: Floats) -> Floats:
    """(n, 2): the tracker's typical noise, or more where the readings nearby scatter more."""
    starts, stops = np.searchsorted(residuals.time_s, [at_s - _LOCAL_S, at_s + _LOCAL_S])
    running = np.concatenate([np.zeros((1, 2)), np.cumsum(residuals.variance, axis=0)])
    local = (running[stops] - running[starts]) / np.maximum(stops - starts, 1)[:, None]
    return np.asarray(np.maximum(local, residuals.typical_variance))


def _find_stuck(time_s: Floats, position_m: Floats, steps: Steps) -> Mask:
    """Where a position stood still while the head went on, and then snapped to the right place.

    Headsets do that when they lose sight of the room.
    """
    stuck = np.zeros(len(time_s), bool)
    tracked = np.flatnonzero(np.isfinite(position_m[:, 0]))
    time_s = time_s[tracked]
    position_m = position_m[tracked]
    after_gap = np.diff(time_s, prepend=-np.inf) > MAX_GAP_S

    def speed_m_s(start_s: float, end_s: float) -> float:
        """The median over spans of the context's length, which jitter and bobbing hardly raise."""
        rows = slice(*np.searchsorted(time_s, [start_s, end_s]))
        lag = min(int(np.searchsorted(time_s[rows], start_s + _STUCK_CONTEXT_S)), rows.stop - rows.start - 1)
        if lag < 1:
            return 0.0
        moved_m = norm(position_m[rows][lag:] - position_m[rows][:-lag])
        return float(np.median(moved_m / (time_s[rows][lag:] - time_s[rows][:-lag])))

    earliest = 0
    for step_s, shift_m in zip(steps.time_s, norm(steps.size[:, :3]), strict=True):
        stop = int(np.searchsorted(time_s, step_s))
        if stop > earliest:
            away = norm(position_m[earliest:stop] - position_m[stop - 1]) > _STUCK_RADIUS * shift_m
            first = earliest + int(np.flatnonzero(away | after_gap[earliest:stop]).max(initial=0))
            moving_m_s = speed_m_s(step_s, step_s + _STUCK_CONTEXT_S)
            if first and after_gap[first]:
                before_s = time_s[first - 1]
                moving_m_s = max(moving_m_s, speed_m_s(before_s - _STUCK_CONTEXT_S, before_s))
            lasted_s = time_s[stop - 1] - time_s[first]
            could_have_gone = lasted_s >= _STUCK_CONTEXT_S and moving_m_s * lasted_s > _STUCK_RADIUS * shift_m
            if could_have_gone and speed_m_s(time_s[first], step_s) < _STUCK_SPEED * moving_m_s:
                stuck[tracked[first:stop]] = True
        earliest = stop
    return stuck
