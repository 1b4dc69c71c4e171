"""Steps in one tracker's own readings: changes of pose that no motion explains."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from sixdof_data.core.arrays import Floats, Ints, Mask, fill, norm, runs
from sixdof_data.core.geometry import conjugate, multiply, unit
from sixdof_data.rig.readings import Readings
from sixdof_data.tracking.resampling import MAX_GAP_S

LEVER_M = 0.5  # turns an angle into a length, where one size must serve for both: 1 cm is 1.15 degrees

# A change is a step if it exceeds the sum of these allowances. Each is for a shift (m), then a turn (rad).
SMALLEST_STEP = np.array([0.01, np.radians(1)])  # a smaller one moves no label by much over a degree
NOISE_ALLOWANCE = 10.0  # standard deviations of one axis; noise alone passes it once in millions of readings
_ACCELERATION = np.array([2.0, np.radians(750)])  # times the spacing squared: a brisk start
_ROUGHNESS = 2.0  # times the scatter of the changes around it; real jerks in Vive logs stay under this
_MAX_JERK = np.array([0.02, np.radians(6)])  # of that allowance, or two spikes would excuse each other
# A step that is spread over several readings is a sharp one among readings thinned to these spacings.
_THINNED_SPACINGS_S = (0.025, 0.05, 0.1)
# m/s² and rad/s², times that spacing squared. Thinning makes motion look abrupt too, so a spread step must
# pass what a head or a carried loudspeaker can do from rest to rest: 4 g, or 21,000 degrees a second².
_SPREAD_ACCELERATION = np.array([8.0, np.radians(4500)])
_STAMP_ERROR_S = 0.02  # a coarse clock shifts readings along their path, which is no step
_MAX_SPIKE_S = 0.4  # an excursion that is briefer is dropped; a longer one is two steps
_BACKLOG_SHARE = 0.1  # of the usual spacing; readings that are closer were stamped in one go


@dataclass(frozen=True, slots=True, eq=False)
class Steps:
    time_s: Floats
    size: Floats  # (steps, 6): the shift in metres and the turn in radians, in room axes

    def __len__(self) -> int:
        return len(self.time_s)

    def __getitem__(self, rows: Any) -> "Steps":
        return Steps(self.time_s[rows], self.size[rows])

    @staticmethod
    def join(parts: Sequence["Steps"]) -> "Steps":
        return Steps(
            np.concatenate([one.time_s for one in parts]), np.concatenate([one.size for one in parts])
        )


def increments(pose: Floats) -> Floats:
    """(n - 1, 6): the shift and the turn from each pose to the next, in room axes."""
    turn = multiply(pose[1:, 3:], conjugate(pose[:-1, 3:]))
    turn_rad = np.where(turn[:, 3:] < 0, -2, 2) * turn[:, :3]
    return np.concatenate([pose[1:, :3] - pose[:-1, :3], turn_rad], axis=1)


def length_m(change: Floats) -> Floats:
    """One size for (..., 6) shifts and turns."""
    return np.asarray(np.hypot(norm(change[..., :3]), LEVER_M * norm(change[..., 3:])))


def drop_backlog(readings: Readings) -> Readings:
    """A logger that stalls stamps its backlog all at once; only the last of those readings is on time."""
    spacing_s = np.diff(readings.time_s)
    if len(spacing_s) < 3:
        return readings
    bunched = spacing_s < _BACKLOG_SHARE * np.quantile(spacing_s, 0.75)
    return readings[np.append(~bunched, True)] if bunched.any() else readings


def remove_spikes(readings: Readings, variance: Floats) -> tuple[Readings, Steps]:
    """The readings without their brief excursions, and the steps that last.

    A step's time is that of the first reading after it. `variance` is the noise's, as in `Residuals`.
    """
    change = increments(readings.pose)
    after, size = _find_steps(readings.time_s, change, variance)
    # The briefest go first, or the good readings between two spikes would pass for an excursion.
    for longest_s in 0, 0, MAX_GAP_S, _MAX_SPIKE_S:
        if not len(after):
            break
        gaps = np.flatnonzero(np.diff(readings.time_s, prepend=-np.inf, append=np.inf) > MAX_GAP_S)
        edges = np.union1d(after, gaps)
        starts = edges[:-1]
        stops = edges[1:]
        brief = readings.time_s[stops - 1] - readings.time_s[starts] <= longest_s
        brief &= np.isin(starts, after) | np.isin(stops, after)
        if brief.any():
            readings = readings[~fill(starts[brief], stops[brief], len(readings))]
            change = increments(readings.pose)
            after, size = _find_steps(readings.time_s, change, variance)
    return _add_spread_steps(readings, change, after, size, variance)


def _find_steps(time_s: Floats, change: Floats, variance: Floats) -> tuple[Ints, Floats]:
    """The readings that follow a step, and (steps, 6) sizes. `change` holds the readings' `increments`."""
    rows, size, is_too_large = _judge_changes(np.diff(time_s), change, variance, np.zeros(2), _MAX_JERK)
    stepped = np.asarray(is_too_large.any(axis=1))
    if not stepped.any():
        return rows[stepped], size[stepped]
    # A spike near the limit may pass it on one edge only, and must not be taken for a lasting step.
    net_m = length_m(size[:-1] + size[1:])
    is_spike = (np.diff(rows) == 1) & (net_m < np.maximum(length_m(size[:-1]), length_m(size[1:])) / 2)
    is_spike &= stepped[:-1] | stepped[1:]
    stepped[:-1] |= is_spike
    stepped[1:] |= is_spike
    return rows[stepped] + 1, size[stepped]


def _add_spread_steps(
    readings: Readings, change: Floats, after: Ints, size: Floats, variance: Floats
) -> tuple[Readings, Steps]:
    """Add to the sharp steps those that took up to 0.1 s, and drop the readings on their way.

    A tracker's own filter spreads a step like that. Thinned readings also give a steadier velocity, and so
    show a smaller step across a dropout.
    """
    time_s = readings.time_s
    if len(time_s) < 4:
        return readings, Steps(time_s[after], size)
    spacing_s = np.diff(time_s)
    usual_spacing_s = np.median(spacing_s)
    smallest = SMALLEST_STEP + NOISE_ALLOWANCE * np.sqrt(variance)
    motion = change.copy()  # the changes, less the steps found so far
    motion[after - 1] -= size
    on_the_way = np.zeros(len(time_s), bool)
    is_step = np.zeros(len(change), bool)
    for thinned_s in _THINNED_SPACINGS_S:
        if thinned_s <= usual_spacing_s:
            continue
        # A sharp step may be only the steepest part of a spread one, so the finest search looks at it again.
        searched = change if thinned_s == _THINNED_SPACINGS_S[0] else motion
        for first, last, velocity, columns in _find_spread_steps(time_s, searched, variance, thinned_s):
            left_over = motion[first:last].sum(axis=0) - velocity * (time_s[last] - time_s[first])
            if (norm((left_over * columns).reshape(2, 3)) <= smallest).all():
                continue
            motion[first:last, columns] = np.outer(spacing_s[first:last], velocity[columns])
            on_the_way[first + 1 : last] = True
            is_step[first:last] = True
    if not is_step.any():
        return readings, Steps(time_s[after], size)

    kept = np.flatnonzero(~on_the_way)
    size = np.add.reduceat(change - motion, kept[:-1])
    lasts = (norm(size.reshape(-1, 2, 3)) > SMALLEST_STEP).any(axis=1)  # if not, it came straight back
    return readings[kept], Steps(time_s[kept[1:][lasts]], size[lasts])


def _find_spread_steps(
    time_s: Floats, change: Floats, variance: Floats, thinned_s: float
) -> Iterator[tuple[int, int, Floats, Mask]]:
    """Each step among readings thinned to `thinned_s`.

    Gives the readings before and after it, the (6,) velocity around it, and which of those columns stepped.
    """
    is_used = np.diff(np.floor(time_s / thinned_s), prepend=-np.inf) > 0
    is_used[:-1] |= np.diff(time_s) > thinned_s  # the last reading before a dropout
    is_used[-1] = True
    used = np.flatnonzero(is_used)
    spacing_s = np.diff(time_s[used])
    change = np.add.reduceat(change, used[:-1])
    # A head that shakes is rough on both sides of each swing, so here roughness excuses any size.
    rows, _, is_too_large = _judge_changes(
        spacing_s, change, variance, _SPREAD_ACCELERATION * thinned_s**2, np.full(2, np.inf)
    )
    if not is_too_large.any():
        return
    stepped = np.zeros((len(change), 2), bool)
    stepped[rows] = is_too_large
    found = np.flatnonzero(stepped.any(axis=1))
    # A step's start and end may lie in the changes beside it, and be too small to show there.
    covered = fill(found - 1, found + 2, len(change)) & (spacing_s < 2 * thinned_s)
    covered[found] = True
    for start, stop in zip(*runs(covered), strict=True):
        beside = [row for row in (start - 1, stop) if 0 <= row < len(change)]
        if beside:
            velocity = np.mean(change[beside] / spacing_s[beside, None], axis=0)
            yield used[start], used[stop], velocity, np.repeat(stepped[start:stop].any(axis=0), 3)


def _judge_changes(
    spacing_s: Floats, change: Floats, variance: Floats, extra_allowance: Floats, max_jerk: Floats
) -> tuple[Ints, Floats, Mask]:
    """The suspect rows of (n, 6) changes, their excess, and (rows, 2) whether its shift or turn is a step.

    Each change is compared with the median of the five velocities around it. That median equals the middle
    one while a motion speeds up or slows down, however sharply, so only a discontinuity leaves much over.
    """
    nothing = np.empty(0, int), np.empty((0, 6)), np.empty((0, 2), bool)
    if len(spacing_s) < 3:
        return nothing
    velocity = change / spacing_s[:, None]
    usual_spacing_s = np.median(spacing_s)
    carried_noise = np.maximum(spacing_s / usual_spacing_s / 2, 1)  # across a gap, by the velocity
    limit = SMALLEST_STEP + extra_allowance + np.outer(carried_noise, NOISE_ALLOWANCE * np.sqrt(variance))
    limit += np.outer(spacing_s**2, _ACCELERATION)

    # The median is the costly part, so take it only where the velocity changes sharply.
    kick = np.zeros((len(velocity) + 1, 2))
    kick[1:-1] = norm(np.diff(velocity, axis=0).reshape(-1, 2, 3))
    larger_kick = np.maximum(kick[:-1], kick[1:])
    rows = np.flatnonzero((larger_kick * spacing_s[:, None] > limit / 2).any(axis=1))
    if not len(rows):
        return nothing
    last = len(velocity) - 1
    around = last - np.abs(last - np.abs(rows[:, None] + np.arange(-2, 3)))  # mirrored at both ends
    usual = _median_of_five(*velocity[around.T])
    size = (velocity[rows] - usual) * spacing_s[rows, None]

    scale = np.repeat([1, LEVER_M], 3)
    heading = unit(usual * scale)
    slack_m = length_m(usual) * _STAMP_ERROR_S
    along_m = np.einsum("ni,ni->n", size * scale, heading).clip(-slack_m, slack_m)
    unexplained = size - along_m[:, None] * heading / scale
    unexplained_size = norm(unexplained.reshape(-1, 2, 3))
    if (unexplained_size <= limit[rows]).all():
        return nothing
    deviations = velocity[np.delete(around, 2, axis=1)] - usual[:, None]
    roughness = np.median(norm(deviations.reshape(len(rows), 4, 2, 3)), axis=1) * usual_spacing_s
    allowed = limit[rows] + np.minimum(_ROUGHNESS * roughness, max_jerk)
    return rows, size, unexplained_size > allowed


def _median_of_five(a: Floats, b: Floats, c: Floats, d: Floats, e: Floats) -> Floats:
    """Element by element, and several times quicker than sorting so many short rows."""
    # The least and the greatest of the first four cannot be the median, which leaves three.
    one = np.maximum(np.minimum(a, b), np.minimum(c, d))
    other = np.minimum(np.maximum(a, b), np.maximum(c, d))
    return np.asarray(np.clip(e, np.minimum(one, other), np.maximum(one, other)))
