"""Telling a tracker that has frozen from one that lies still. Both repeat one reading."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass

import numpy as np

from sixdof_data.core.arrays import Floats, Mask, distance_to_nearest, within
from sixdof_data.rig.readings import Readings
from sixdof_data.tracking.noise import measure_residuals
from sixdof_data.tracking.resampling import with_continuous_signs
from sixdof_data.tracking.steps import increments, length_m

HOLD_S = 0.1  # a shorter run of one value comes from polling faster than the device updates
NOISY_M = 5e-5  # a log that is smoother than this was computed or filtered, and may repeat itself at rest
_NOISE_SAMPLE = 400  # readings of each chunk, which are enough to tell
_GENTLE_M = 0.002  # a move of this size into or out of a hold says nothing
_MAX_SPEED_RATIO = 3.0  # between one move of a head and the next
_CONTEXT = 3  # readings on each side by which a hold is judged


@dataclass(frozen=True, slots=True, eq=False)
class Hold:
    """One long run of one value. The moves are (up to 3, 6) `increments` between the values around it."""

    start_s: float
    end_s: float
    entering: Floats
    leaving: Floats


@dataclass(frozen=True, slots=True, eq=False)
class Holds:
    """Long runs of one value: (n, 2) start and end times of those that are stillness, and of freezes."""

    still_s: Floats
    frozen_s: Floats


def is_fresh(readings: Readings) -> Mask:
    """Which readings differ from the one before."""
    pose = readings.pose
    fresh = np.ones(len(readings), bool)
    fresh[1:] = (pose[1:, :3] != pose[:-1, :3]).any(axis=1)
    rows = np.flatnonzero(~fresh)
    fresh[rows] = (np.abs(pose[rows, 3:]) != np.abs(pose[rows - 1, 3:])).any(axis=1)
    return fresh


def find_holds(chunks: Iterable[Readings]) -> Holds:
    """Judge each long run of identical readings in a whole log.

    A tracker with noise never repeats itself unless it has frozen. A log that is rounded or computed does
    so when the head is still, and then the run ends without a jump, or begins with a slowing down.
    """
    holds, samples = list_holds(chunks, HOLD_S)
    spans_s = np.array([(hold.start_s, hold.end_s) for hold in holds]).reshape(-1, 2)
    still = np.array([_is_gentle(hold) for hold in holds], bool)
    if still.any() and is_noisy(samples):
        still[:] = False
    return Holds(spans_s[still], spans_s[~still])


def list_holds(chunks: Iterable[Readings], longer_than_s: float) -> tuple[list[Hold], list[Readings]]:
    """The runs of identical readings in order, and from each chunk a sample of the fresh readings."""
    holds: dict[float, Hold] = {}  # by start
    samples = []
    carried = Readings(np.empty(0), np.empty((0, 7)))  # so that a hold can span chunks
    for chunk in filter(len, chunks):
        readings = Readings.merge([carried, chunk]) if len(carried) else chunk
        fresh = np.flatnonzero(is_fresh(readings))
        until_s = readings.time_s[np.append(fresh[1:], len(readings)) - 1]
        for run in np.flatnonzero(until_s - readings.time_s[fresh] > longer_than_s):
            start_s = float(readings.time_s[fresh[run]])
            has_more_context = run >= _CONTEXT or run >= len(fresh) - _CONTEXT
            if has_more_context or start_s not in holds:
                entering = readings.pose[fresh[max(run - _CONTEXT, 0) : run + 1]]
                leaving = readings.pose[fresh[run : run + _CONTEXT]]
                holds[start_s] = Hold(start_s, float(until_s[run]), increments(entering), increments(leaving))
        samples.append(readings[fresh[:_NOISE_SAMPLE]])
        last = slice(-2 * _CONTEXT - 1, None)
        carried = readings[np.union1d(fresh[last], np.searchsorted(readings.time_s, until_s[last]))]
    return [holds[start_s] for start_s in sorted(holds)], samples


def _is_gentle(hold: Hold) -> bool:
    entering_m = length_m(hold.entering)
    leaving_m = length_m(hold.leaving)
    if len(leaving_m):
        return bool(leaving_m[0] <= _GENTLE_M + _MAX_SPEED_RATIO * leaving_m[1:2].sum())
    if not len(entering_m) or entering_m.max() < _GENTLE_M:
        return True
    return bool(_MAX_SPEED_RATIO * entering_m[-1] <= entering_m[0])


def is_noisy(samples: Sequence[Readings]) -> bool:
    """Whether positions scatter by more than their rounding explains."""
    noise_m = []
    resolution_m = np.inf
    for sample in samples:
        residuals = measure_residuals(with_continuous_signs(sample))
        if len(residuals.time_s) > _NOISE_SAMPLE / 20:
            noise_m.append(np.sqrt(residuals.typical_variance[0]))
            moves_m = np.abs(np.diff(sample.pose[:, :3], axis=0))
            resolution_m = min(resolution_m, moves_m[moves_m > 0].min(initial=np.inf))
    return bool(noise_m) and bool(np.median(noise_m) > max(NOISY_M, resolution_m / 2))


def drop_repeats(
    trackers: Sequence[Readings], holds: Sequence[Holds] | None, oriented: bool
) -> list[Readings]:
    """Keep a repeated value only as stillness. Without `holds`, no later reading is used to decide.

    On a head that moves, no tracker with an orientation can keep one value. A bare position on the axis of
    a turn can.
    """
    fresh = [is_fresh(readings) for readings in trackers]
    has_freezes = any(len(one.frozen_s) for one in holds or ())
    if not has_freezes and all(mask.all() for mask in fresh):
        return list(trackers)
    fresh_s = [readings.time_s[mask] for readings, mask in zip(trackers, fresh, strict=True)]
    any_fresh_s = np.sort(np.concatenate(fresh_s))
    kept = []
    for index, readings in enumerate(trackers):
        time_s = readings.time_s
        if holds is None:
            moving_s = any_fresh_s if oriented else fresh_s[index]
            keep = fresh[index] | (distance_to_nearest(time_s, moving_s, past_only=True) > HOLD_S)
        else:
            still = within(time_s, holds[index].still_s)
            if oriented:
                still &= distance_to_nearest(time_s, any_fresh_s) > HOLD_S / 3
            keep = (fresh[index] | still) & ~within(time_s, holds[index].frozen_s)
        kept.append(readings[keep])
    return kept
