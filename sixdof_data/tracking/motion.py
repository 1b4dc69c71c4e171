"""The head's motion as a worn sensor would give it: from past readings only.

The paper differentiates with a Savitzky-Golay filter (section 3.2). This is its causal form for uneven
readings: a cubic fitted to each tracker's trailing window. The trackers' results are then averaged, each
weighed by its own scatter and by its agreement with the others. It keeps no state, so a live caller passes
the last `HISTORY_S` of readings and gets what the build gets.
"""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from sixdof_data.core.arrays import Floats, norm
from sixdof_data.core.geometry import Transform, conjugate, multiply, rotate, triangle_posture
from sixdof_data.rig.readings import Readings
from sixdof_data.tracking.freezes import drop_repeats
from sixdof_data.tracking.headband import Headband
from sixdof_data.tracking.resampling import MAX_GAP_S, with_continuous_signs
from sixdof_data.tracking.steps import length_m

GRAVITY_M_S2 = 9.80665
WINDOW_S = 0.25
HISTORY_S = 2.0  # the window, and before it the readings that show steps and repeats, even at a few hertz

# Negligible in a full window; with few readings it lowers the degree and stops the fit from exploding.
_RIDGE = np.diag([1e-12, 1e-6, 3e-6, 3e-6])
_CELLS_AT_ONCE = 1 << 16  # windows times readings, which fit the processor's cache
_INSTANTS_S = np.array([-1e-3, 0, 1e-3])  # at which the cubics are read, to take derivatives of any frame
_LEAST_NOISE_M = 5e-4  # so that a window of few readings, which any cubic fits, is not taken as exact
_DISAGREEMENT_M_S = 0.1  # a tracker whose velocity is this far from the nearest other's counts a quarter

# With no later reading to go by, a step must be large: this much, and this much for each second of spacing.
_STEP_M = 0.04
_STEP_M_S = 1.2
_PAST_VELOCITIES = 5  # their median forgives a spike, which spoils two


@dataclass(frozen=True, slots=True, eq=False)
class Motion:
    """In head axes; NaN where the window holds no reading."""

    velocity: Floats  # (n, 6): m/s, then rad/s
    imu: Floats  # (n, 6): an accelerometer at the head's origin in m/s², +g on z at rest; then rad/s
    T_room_head: Transform  # (n,), as the best of the trackers gives it


def estimate_motion(
    trackers: Sequence[Readings], headband: Headband, T_body_head: Transform, at_s: Floats, arrived_s: Floats
) -> Motion:
    """The motion at each of `at_s`, from the readings stamped up to the matching `arrived_s`."""
    fits = [_fit_cubics(one, at_s, arrived_s) for one in drop_repeats(trackers, None, headband.oriented)]
    T_room_tracker = Transform.from_array(np.stack([poses for poses, _ in fits]))
    if headband.oriented:
        T_tracker_head = headband.T_body_tracker.inverse() @ T_body_head
        T_room_head = T_room_tracker @ T_tracker_head[:, None, None]
        variance = np.stack([variance for _, variance in fits])
    else:
        T_room_head = (triangle_posture(*T_room_tracker.position_m) @ T_body_head)[None]
        variance = np.ones((1, len(at_s)))
    each = _differentiate(T_room_head)
    weights = _weigh(each[..., :6], variance)
    mean = np.einsum("tn,tni->ni", weights, np.nan_to_num(each))
    best = np.nan_to_num(weights).argmax(axis=0)
    return Motion(mean[:, :6], mean[:, [6, 7, 8, 3, 4, 5]], T_room_head[best, 1, np.arange(len(at_s))])


def _differentiate(T_room_head: Transform) -> Floats:
    """(trackers, n, 9) velocity, angular velocity and specific force, from (trackers, instants, n) poses."""
    before, now, after = (T_room_head[:, instant] for instant in range(len(_INSTANTS_S)))
    spacing_s = _INSTANTS_S[-1]
    velocity = (after.position_m - before.position_m) / (2 * spacing_s)
    acceleration = (after.position_m - 2 * now.position_m + before.position_m) / spacing_s**2
    turn = multiply(conjugate(before.quat_xyzw), after.quat_xyzw)
    angular = np.sign(turn[..., 3:]) * turn[..., :3] / spacing_s
    linear = rotate(
        conjugate(now.quat_xyzw), np.stack([velocity, np.add(acceleration, [0, 0, GRAVITY_M_S2])])
    )
    return np.concatenate([linear[0], angular, linear[1]], axis=-1)


def _weigh(velocity: Floats, variance: Floats) -> Floats:
    """(trackers, n) weights that sum to 1, or are NaN where no tracker is in view."""
    apart_m_s = np.nan_to_num(length_m(velocity[:, None] - velocity), nan=np.inf)
    apart_m_s[np.diag_indices(len(velocity))] = np.inf
    to_nearest_m_s = np.nan_to_num(apart_m_s.min(axis=1), posinf=0)
    weights = 1 / variance / (1 + (to_nearest_m_s / _DISAGREEMENT_M_S) ** 2) ** 2
    weights[np.isnan(velocity[..., 0])] = 0
    total = weights.sum(axis=0)
    return np.asarray(weights / np.where(total > 0, total, np.nan))


def _fit_cubics(readings: Readings, at_s: Floats, arrived_s: Floats) -> tuple[Floats, Floats]:
    """Each window's least-squares cubic as (instants, n, 7) poses, and the (n,) variance of its slope."""
    poses = np.full((len(_INSTANTS_S), len(at_s), 7), np.nan)
    variance = np.full(len(at_s), np.inf)
    readings = with_continuous_signs(readings)
    path = _without_steps(readings)
    starts, stops = np.searchsorted(readings.time_s, [arrived_s - WINDOW_S, arrived_s], side="right")
    rows = np.flatnonzero(stops > starts)
    width = int((stops - starts).max(initial=1))
    at_instants = np.vander(_INSTANTS_S / WINDOW_S, 4, increasing=True)
    for some in np.array_split(rows, 1 + len(rows) * width // _CELLS_AT_ONCE):
        latest = stops[some] - 1
        index = latest[:, None] - np.arange(width)
        inside = index >= starts[some, None]
        index = np.where(inside, index, latest[:, None])
        lag = (readings.time_s[index] - at_s[some, None]) / WINDOW_S * inside
        squared = lag * lag
        powers = np.stack([inside, lag, squared, squared * lag], axis=1)
        moved = path.take(index, axis=0)
        moved -= moved[:, :1].copy()
        sums = powers @ moved
        inverse = np.linalg.inv(powers @ powers.swapaxes(1, 2) + _RIDGE)
        coefficients = inverse @ sums
        poses[:, some] = readings.pose[latest] + (at_instants @ coefficients).swapaxes(0, 1)
        unfitted = np.einsum("nki,nki->n", moved, moved) - np.einsum("nki,nki->n", coefficients, sums)
        noise = np.maximum(unfitted, 0) / np.maximum(stops[some] - starts[some] - 4, 1) + _LEAST_NOISE_M**2
        variance[some] = noise * inverse[:, 1, 1]
    return poses, variance


def _without_steps(readings: Readings) -> Floats:
    """(n, 7): the path, continued at its earlier velocity through each step or spike.

    A quaternion changes by half the angle, so here too a turn counts at a lever of 0.5 m.
    """
    path = np.ascontiguousarray(readings.pose)
    if len(readings) < _PAST_VELOCITIES + 2:
        return path
    spacing_s = np.diff(readings.time_s)[:, None]
    moves = np.diff(path, axis=0)
    velocity = moves / spacing_s
    limit_m = _STEP_M + _STEP_M_S * spacing_s[:, 0]
    rows = 1 + np.flatnonzero(norm(moves[1:] - velocity[:-1] * spacing_s[1:]) > limit_m[1:])
    rows = rows[(rows >= _PAST_VELOCITIES) & (spacing_s[rows, 0] <= MAX_GAP_S)]
    if not len(rows):
        return path
    usual = np.median(velocity[rows[:, None] - 1 - np.arange(_PAST_VELOCITIES)], axis=1)
    misses = moves[rows] - usual * spacing_s[rows]
    steps = np.zeros_like(path)
    steps[rows + 1] = misses * (norm(misses) > limit_m[rows])[:, None]
    return path - np.cumsum(steps, axis=0)
