"""What the trackers and a worn IMU each say of the same short spans of time.

Both are averaged over a span. That is a turn divided by its time for the trackers, so their noise is not
differentiated, and an integral for the sensor, so its rate does not matter.
"""

from dataclasses import dataclass

import numpy as np
from scipy.integrate import cumulative_trapezoid
from scipy.spatial.transform import Rotation

from sixdof_data.core.arrays import Floats, Ints, Mask, count_within, distance_to_nearest
from sixdof_data.core.geometry import Transform, conjugate, multiply, rotate
from sixdof_data.takes.imu_log import ImuLog
from sixdof_data.tracking.imu_frames import MAX_GAP_S
from sixdof_data.tracking.motion import GRAVITY_M_S2

POSE_RATE_HZ = 40
STEPS_A_SPAN = 8  # 0.2 s: long against the trackers' noise, and short against a turn of the head
SPAN_S = STEPS_A_SPAN / POSE_RATE_HZ
MAX_DELAY_S = 0.5  # either way
_GRID_HZ = 100  # of the sensor's integral, which is smooth enough to interpolate at this rate
_GRID_POINTS_AT_ONCE = 1000


@dataclass(frozen=True, slots=True, eq=False)
class SensorIntegral:
    """The running integral of a sensor's six values, by the time of its stamps."""

    grid_s: Floats
    integral: Floats  # (6, points)
    in_gap: Mask  # (points,)

    @staticmethod
    def of(log: ImuLog, duration_s: float) -> "SensorIntegral":
        grid_s = np.arange(-MAX_DELAY_S, duration_s + MAX_DELAY_S, 1 / _GRID_HZ)
        increments = np.zeros((6, len(grid_s)))
        for first in range(0, len(grid_s) - 1, _GRID_POINTS_AT_ONCE):
            points_s = grid_s[first : first + _GRID_POINTS_AT_ONCE + 1]
            start, stop = np.searchsorted(log.time_s, points_s[[0, -1]])
            readings = slice(max(start - 1, 0), stop + 1)
            time_s = log.time_s[readings]
            integral = cumulative_trapezoid(log.values(readings), time_s, axis=0, initial=0)
            at_points = [np.interp(points_s, time_s, column) for column in integral.T]
            increments[:, first + 1 : first + len(points_s)] = np.diff(at_points)
        in_gap = distance_to_nearest(grid_s, log.time_s) > MAX_GAP_S / 2
        in_gap |= (grid_s < log.time_s[0]) | (grid_s > log.time_s[-1])
        return SensorIntegral(grid_s, np.cumsum(increments, axis=1), in_gap)

    def means(self, start_s: Floats, length_s: float, columns: slice = slice(None)) -> Floats:
        """(..., columns): the mean over `length_s` from each start."""
        before, after = (self._at(time_s, columns) for time_s in (start_s, start_s + length_s))
        return np.moveaxis(after - before, 0, -1) / length_s

    def _at(self, time_s: Floats, columns: slice) -> Floats:
        place = (time_s - self.grid_s[0]) * _GRID_HZ
        point = place.astype(int).clip(0, len(self.grid_s) - 2)
        share = place - point
        at: Floats = self.integral[columns, point] * (1 - share) + self.integral[columns, point + 1] * share
        return at

    def covers(self, start_s: Floats, end_s: Floats) -> Mask:
        starts, stops = np.searchsorted(self.grid_s, [start_s, end_s])
        covered: Mask = count_within(self.in_gap, starts - 1, stops + 1) == 0
        return covered


@dataclass(frozen=True, slots=True, eq=False)
class HeadSpans:
    """The trackers' side, in head axes."""

    start_s: Floats  # (spans,): seconds into the audio
    angular_rad_s: Floats  # (spans, 3)
    angular_rad_s2: Floats  # (spans, 3)
    force_m_s2: Floats  # (spans, 3): the specific force at the head's origin

    def __len__(self) -> int:
        return len(self.start_s)

    def __getitem__(self, rows: Mask | Ints) -> "HeadSpans":
        return HeadSpans(
            self.start_s[rows], self.angular_rad_s[rows], self.angular_rad_s2[rows], self.force_m_s2[rows]
        )

    @staticmethod
    def of(time_s: Floats, T_room_head: Transform, trusted: Mask) -> "HeadSpans":
        """From poses at `POSE_RATE_HZ`. A span is left out if a pose in it or beside it is not trusted."""
        firsts = np.arange(1, len(time_s) - STEPS_A_SPAN - 1, STEPS_A_SPAN)
        firsts = firsts[count_within(~trusted, firsts - 1, firsts + STEPS_A_SPAN + 2) == 0]
        if not len(firsts):
            return HeadSpans(np.empty(0), *np.empty((3, 0, 3)))
        poses = T_room_head[firsts[:, None] + np.arange(-1, STEPS_A_SPAN + 2)]  # one more at each end

        turns_xyzw = multiply(conjugate(poses.quat_xyzw[:, :-1]), poses.quat_xyzw[:, 1:])
        turns_rad = Rotation.from_quat(turns_xyzw.reshape(-1, 4)).as_rotvec().reshape(len(firsts), -1, 3)
        step_rad_s = turns_rad * POSE_RATE_HZ
        pose_rad_s2 = np.diff(step_rad_s, axis=1) * POSE_RATE_HZ

        acceleration_room_m_s2 = np.diff(poses.position_m, 2, axis=1) * POSE_RATE_HZ**2
        force_room_m_s2 = acceleration_room_m_s2 + np.array([0, 0, GRAVITY_M_S2])
        force_head_m_s2 = rotate(conjugate(poses.quat_xyzw[:, 1:-1]), force_room_m_s2)
        return HeadSpans(
            time_s[firsts],
            step_rad_s[:, 1:-1].mean(axis=1),
            np.asarray(np.trapezoid(pose_rad_s2, axis=1)) / STEPS_A_SPAN,
            np.asarray(np.trapezoid(force_head_m_s2, axis=1)) / STEPS_A_SPAN,
        )


@dataclass(frozen=True, slots=True, eq=False)
class SensorSpans:
    """The sensor's side, in its own axes."""

    angular_rad_s: Floats  # (spans, 3)
    angular_rad_s2: Floats  # (spans, 3)
    force_m_s2: Floats  # (spans, 3)
    # (spans, 13): what its bias and its place on the head add to the force is linear in these.
    nuisances: Floats

    @staticmethod
    def of(sensor: SensorIntegral, start_s: Floats) -> "SensorSpans":
        step_starts_s = start_s[:, None] + np.arange(-1, STEPS_A_SPAN + 1) / POSE_RATE_HZ
        steps = sensor.means(step_starts_s, 1 / POSE_RATE_HZ)
        changes_rad_s2 = np.diff(steps[..., 3:], axis=1) * POSE_RATE_HZ
        angular_rad_s2 = np.asarray(np.trapezoid(changes_rad_s2, axis=1)) / STEPS_A_SPAN
        inside = steps[:, 1:-1]
        angular_rad_s = inside[..., 3:].mean(axis=1)
        one, other = np.triu_indices(3)
        centripetal = (inside[..., 3 + one] * inside[..., 3 + other]).mean(axis=1)
        nuisances = np.column_stack([np.ones(len(start_s)), angular_rad_s, angular_rad_s2, centripetal])
        return SensorSpans(angular_rad_s, angular_rad_s2, inside[..., :3].mean(axis=1), nuisances)
