"""The head's motion as a worn sensor would give it: from past readings only.

The paper differentiates with a Savitzky-Golay filter (section 3.2). This is its causal form for uneven
readings: a cubic fitted to a trailing window. It keeps no state, so a live caller passes the last
`HISTORY_S` of readings and gets what the build gets.
"""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from sixdof_data.core.arrays import Floats
from sixdof_data.core.geometry import Transform, conjugate, multiply, rotate
from sixdof_data.rig.readings import Readings
from sixdof_data.tracking.consensus import vote
from sixdof_data.tracking.headband import Headband
from sixdof_data.tracking.resampling import average_simultaneous
from sixdof_data.tracking.screening import drop_repeats

GRAVITY_M_S2 = 9.80665
WINDOW_S = 0.25
HISTORY_S = 2.0
# Negligible in a full window; with few readings it lowers the degree and stops the fit from exploding.
_RIDGE = np.diag([1e-12, 1e-6, 3e-6, 3e-6])
_CELLS_AT_ONCE = 1 << 16


@dataclass(frozen=True, slots=True, eq=False)
class Motion:
    """In head axes; NaN where the window holds no reading."""

    velocity: Floats  # (n, 6): m/s, then rad/s
    imu: Floats  # (n, 6): an accelerometer at the head's origin in m/s², +g on z at rest; then rad/s


def estimate_motion(
    trackers: Sequence[Readings], headband: Headband, T_body_head: Transform, at_s: Floats, arrived_s: Floats
) -> Motion:
    """The motion at each of `at_s`, from the readings stamped up to the matching `arrived_s`."""
    votes = vote(drop_repeats(trackers, None, headband.oriented), headband, None)
    body = average_simultaneous(Readings.merge([one.body[one.accepted] for one in votes]))
    head = Readings(body.time_s, (Transform.from_array(body.pose) @ T_body_head).as_array())
    pose, rate, acceleration = _fit_cubics(head, at_s, arrived_s)
    length = np.linalg.norm(pose[:, 3:], axis=1, keepdims=True)
    quat_head_room = conjugate(pose[:, 3:]) / length
    angular = 2 * multiply(quat_head_room, rate[:, 3:] / length)[:, :3]
    force = rotate(quat_head_room, np.add(acceleration[:, :3], [0, 0, GRAVITY_M_S2]))
    return Motion(np.hstack([rotate(quat_head_room, rate[:, :3]), angular]), np.hstack([force, angular]))


def _fit_cubics(readings: Readings, at_s: Floats, arrived_s: Floats) -> Floats:
    """(3, n, 7): the value, first and second derivative of each window's least-squares cubic."""
    result = np.full((3, len(at_s), 7), np.nan)
    starts, stops = np.searchsorted(readings.time_s, [arrived_s - WINDOW_S, arrived_s], side="right")
    rows = np.flatnonzero(stops > starts)
    width = int((stops - starts).max(initial=1))
    pose = np.ascontiguousarray(readings.pose)
    for some in np.array_split(rows, 1 + len(rows) * width // _CELLS_AT_ONCE):
        index = stops[some, None] - 1 - np.arange(width)
        inside = index >= starts[some, None]
        index = np.maximum(index, starts[some, None])
        lag = (readings.time_s[index] - at_s[some, None]) / WINDOW_S * inside
        powers = np.stack([inside, lag, lag * lag, lag * lag * lag], axis=1)
        latest = pose[stops[some] - 1, None]
        sums = powers @ (pose[index] - latest)
        coefficients = np.linalg.solve(powers @ powers.swapaxes(1, 2) + _RIDGE, sums)
        result[0, some] = latest[:, 0] + coefficients[:, 0]
        result[1, some] = coefficients[:, 1] / WINDOW_S
        result[2, some] = coefficients[:, 2] * (2 / WINDOW_S**2)
    return result
