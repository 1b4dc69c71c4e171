"""Whether one take's imu.csv is what it should be, and how well that take alone shows its mounting.

The head is tracked again at a fixed rate, so that `check` and a build at any rate give the same answer.
"""

from dataclasses import dataclass
from functools import partial
from pathlib import Path

import numpy as np

from sixdof_data.checking.wording import imu as wording
from sixdof_data.core.arrays import norm, within
from sixdof_data.core.errors import SixdofError
from sixdof_data.core.geometry import angle_between_rad, conjugate, multiply, rotate
from sixdof_data.labels.labelling import frame_times_s
from sixdof_data.labels.session_headband import find_session_shape
from sixdof_data.takes.folders import RawTake, find_file
from sixdof_data.takes.imu_log import ImuLog, read_imu_log
from sixdof_data.takes.tracker_log import open_tracker_log
from sixdof_data.tracking.head import track_head
from sixdof_data.tracking.imu_fit import ImuFit, fit_imu
from sixdof_data.tracking.imu_frames import ImuMounting
from sixdof_data.tracking.imu_spans import MAX_DELAY_S, POSE_RATE_HZ, SPAN_S, HeadSpans, SensorIntegral
from sixdof_data.tracking.motion import GRAVITY_M_S2
from sixdof_schemas.findings import Fault
from sixdof_schemas.raw import IMU_FILE, TRACKERS_FILE

# All of these are our choices.
_GRAVITY_TOLERANCE = 0.25  # of the median specific force; a brisk walk moves it by a tenth
_SAMPLED_READINGS = 10_000  # for that median
_MIN_MOVING_RAD_S = 0.04  # a gyroscope's noise, averaged over a span, is a quarter of this at most
_GAIN_TOLERANCE = 0.15  # a gyroscope's scale is right to 3%
_MIN_CORRELATION = 0.9  # with less, a wrong gain is not put down to a unit
_MAX_TRACKER_NOISE_RAD_S = 0.12  # half a degree on each axis of each pose
_MAX_MISFIT_SHARE = 0.2  # of the head's speed, beyond that noise
_MAX_BIAS_RAD_S = 0.6  # 20 degrees a second on each axis, the limit of the cheapest parts
_MAX_GRAVITY_ERROR_DEG = 8  # an accelerometer's bias of 1 m/s², and a room whose floor is 2 degrees off
_DECISIVE_LOG_ODDS = 100
# Two mountings differ if they are this far apart, beyond so many standard deviations.
_SAME_MOUNTING_DEG = 3
_SAME_DELAY_S = 0.005
_DEVIATIONS = 4
_PART_S = 30  # a take is fitted again in parts of this length, to find a sensor that slipped
_MIN_PARTS = 3


class FaultyImuError(SixdofError):
    """imu.csv was read, and cannot be what it claims."""

    def __init__(self, folder: Path, fault: Fault) -> None:
        super().__init__(folder, fault)  # both, so that the error can come back from a worker process
        self.folder = folder
        self.fault = fault

    def __str__(self) -> str:
        return f"{self.folder}: {self.fault}."


@dataclass(frozen=True, slots=True, eq=False)
class ExaminedImu:
    log: ImuLog
    fit: ImuFit | None  # None if the sensor and the trackers share under a second


def examine_imu(take: RawTake, scratch: Path | None = None) -> ExaminedImu:
    """Read a take's imu.csv and fit it to the trackers. Raises if it is faulty."""
    log = read_imu_log(find_file(take.folder, IMU_FILE), take.clock, scratch)
    if fault := _fault_of_readings(log, take.audio.duration_s):
        raise FaultyImuError(take.folder, fault)
    head = _head_spans(take, log, scratch)
    sensor = SensorIntegral.of(log, take.audio.duration_s)
    fit = fit_imu(head, sensor)
    if fit and (fault := _fault_of_fit(fit) or _fault_of_parts(head, sensor, fit.mounting)):
        raise FaultyImuError(take.folder, fault)
    return ExaminedImu(log, fit)


def allows(fit: ImuFit, mounting: ImuMounting) -> bool:
    """Whether a mounting agrees with as much as a fit shows. A still head shows only which way is up."""
    limits_deg = _SAME_MOUNTING_DEG + _DEVIATIONS * fit.uncertainty_deg
    turn_deg = np.degrees(angle_between_rad(mounting.quat_xyzw, fit.mounting.quat_xyzw))
    # A turn about the least known axis leaves that axis in place, so its swing tests the other two.
    turn_xyzw = multiply(mounting.quat_xyzw, conjugate(fit.mounting.quat_xyzw))
    axis = fit.axes_head[0]
    swing_deg = np.degrees(np.arccos(np.clip(rotate(turn_xyzw, axis) @ axis, -1, 1)))
    lag_s = abs(mounting.delay_s - fit.mounting.delay_s)
    is_in_step = lag_s <= _SAME_DELAY_S + _DEVIATIONS * fit.delay_uncertainty_s
    return bool(turn_deg <= limits_deg[0] and swing_deg <= limits_deg[1] and is_in_step)


def _head_spans(take: RawTake, imu_log: ImuLog, scratch: Path | None) -> HeadSpans:
    rig = take.session.rig
    path = find_file(take.folder, TRACKERS_FILE)
    with open_tracker_log(path, rig.head_trackers, rig, scratch, take.clock) as log:
        centre_s, end_s = frame_times_s(take, log.clock, POSE_RATE_HZ)
        head = track_head(log, rig, centre_s, end_s, partial(find_session_shape, take.session, take.folder))
    time_s = (np.arange(len(centre_s)) + 0.5) / POSE_RATE_HZ
    cuts = [*log.clock.cuts, *imu_log.untrusted, *take.excluded]
    doubtful = within(time_s, np.array([(cut.start_s - SPAN_S, cut.end_s + SPAN_S) for cut in cuts]))
    lost = np.any(list(head.unknown.values()), axis=0)
    return HeadSpans.of(time_s, head.T_room_head, ~(doubtful | lost))


def _fault_of_readings(log: ImuLog, duration_s: float) -> Fault | None:
    """What shows without the trackers."""
    start, stop = np.searchsorted(log.time_s, [0, duration_s])
    if start == stop:
        return wording.misses_the_take(log.time_s[0], log.time_s[-1])
    values = log.values(slice(start, stop, 1 + (stop - start) // _SAMPLED_READINGS))
    usual_force = float(np.median(norm(values[:, :3])))
    if _is_gravity(usual_force):
        return None
    holds_a_direction = norm(values[:, 3:].mean(axis=0)) > GRAVITY_M_S2 / 2  # as degrees a second would not
    if holds_a_direction and _is_gravity(float(np.median(norm(values[:, 3:])))):
        return wording.swapped_columns()
    return wording.wrong_force(usual_force)


def _is_gravity(force_m_s2: float) -> bool:
    return abs(force_m_s2 / GRAVITY_M_S2 - 1) < _GRAVITY_TOLERANCE


def _fault_of_fit(fit: ImuFit) -> Fault | None:
    if _has_wrong_gain(fit):
        if fit.correlation > _MIN_CORRELATION:
            return wording.wrong_angular_unit(fit.sensor_rad_s / fit.head_rad_s)
        return wording.unrelated(MAX_DELAY_S)
    max_misfit_rad_s = _MAX_TRACKER_NOISE_RAD_S + _MAX_MISFIT_SHARE * fit.head_rad_s
    if _unexplained_rad_s(fit) > max_misfit_rad_s:
        return wording.unrelated(MAX_DELAY_S)
    if fit.reversal_log_odds > _DECISIVE_LOG_ODDS:
        return wording.left_handed()
    if fit.gravity_error_deg > _MAX_GRAVITY_ERROR_DEG or fit.misfit_rad_s > max_misfit_rad_s:
        return wording.different_axes()
    if fit.bias_rad_s > _MAX_BIAS_RAD_S:
        return wording.large_bias(fit.bias_rad_s)
    return None


def _unexplained_rad_s(fit: ImuFit) -> float:
    """The part of the head's angular velocity that the gyroscope does not show, in any axes."""
    return fit.head_rad_s * float(np.sqrt(max(1 - fit.correlation**2, 0)))


def _has_wrong_gain(fit: ImuFit) -> bool:
    """Regress the head's angular velocity on the gyroscope's, which is less noisy. The slope must be 1."""
    if max(fit.sensor_rad_s, fit.correlation * fit.head_rad_s) < _MIN_MOVING_RAD_S or not fit.sensor_rad_s:
        return False
    slope = fit.correlation * fit.head_rad_s / fit.sensor_rad_s
    slope_uncertainty = _unexplained_rad_s(fit) / fit.sensor_rad_s / np.sqrt(fit.spans)
    return bool(abs(slope - 1) > _GAIN_TOLERANCE + _DEVIATIONS * slope_uncertainty)


def _fault_of_parts(head: HeadSpans, sensor: SensorIntegral, mounting: ImuMounting) -> Fault | None:
    parts = max(_MIN_PARTS, round(len(head) * SPAN_S / _PART_S))
    for rows in np.array_split(np.arange(len(head)), parts):
        part = head[rows]
        fit = fit_imu(part, sensor)
        if fit and not allows(fit, mounting):
            return wording.unsteady(part.start_s[0], part.start_s[-1] + SPAN_S)
    return None
