"""Steps in one tracker's own readings: changes of pose that no motion explains."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from sixdof_data.core.arrays import Floats, Ints, fill, norm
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
    after, size = _find_steps(readings, variance)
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
            after, size = _find_steps(readings, variance)
    return readings, Steps(readings.time_s[after], size)


def _find_steps(readings: Readings, variance: Floats) -> tuple[Ints, Floats]:
    """The readings that follow a step, and (steps, 6) sizes.

    Each change is compared with the median of the five velocities around it. That median equals the middle
    one while a motion speeds up or slows down, however sharply, so only a discontinuity leaves much over.
    """
    spacing_s = np.diff(readings.time_s)
    if len(spacing_s) < 3:
        return np.empty(0, int), np.empty((0, 6))
    velocity = increments(readings.pose) / spacing_s[:, None]
    usual_spacing_s = np.median(spacing_s)
    carried_noise = np.maximum(spacing_s / usual_spacing_s / 2, 1)  # across a gap, by the velocity
    limit = SMALLEST_STEP + np.outer(carried_noise, NOISE_ALLOWANCE * np.sqrt(variance))
    limit += np.outer(spacing_s**2, _ACCELERATION)

    # The median is the costly part, so take it only where the velocity changes sharply.
    change = norm(np.diff(velocity, axis=0).reshape(-1, 2, 3))
    larger_change = np.maximum(np.pad(change, ((0, 1), (0, 0))), np.pad(change, ((1, 0), (0, 0))))
    rows = np.flatnonzero((larger_change * spacing_s[:, None] > limit / 2).any(axis=1))
    around = np.pad(np.arange(len(velocity)), 2, mode="reflect")[rows[:, None] + np.arange(5)]
    usual = np.median(velocity[around], axis=1)
    size = (velocity[rows] - usual) * spacing_s[rows, None]

    scale = np.repeat([1, LEVER_M], 3)
    heading = unit(usual * scale)
    slack_m = length_m(usual) * _STAMP_ERROR_S
    along_m = np.einsum("ni,ni->n", size * scale, heading).clip(-slack_m, slack_m)
    unexplained = size - along_m[:, None] * heading / scale
    deviations = velocity[np.delete(around, 2, axis=1)] - usual[:, None]
    roughness = np.median(norm(deviations.reshape(len(rows), 4, 2, 3)), axis=1) * usual_spacing_s
    stepped = (
        norm(unexplained.reshape(-1, 2, 3)) > limit[rows] + np.minimum(_ROUGHNESS * roughness, _MAX_JERK)
    ).any(axis=1)
    # A spike near the limit may pass it on one edge only, and must not be taken for a lasting step.
    net_m = length_m(size[:-1] + size[1:])
    is_spike = (np.diff(rows) == 1) & (net_m < np.maximum(length_m(size[:-1]), length_m(size[1:])) / 2)
    is_spike &= stepped[:-1] | stepped[1:]
    stepped[:-1] |= is_spike
    stepped[1:] |= is_spike
    return rows[stepped] + 1, size[stepped]
