"""An inertial sensor on the simulated head."""

from collections.abc import Callable
from pathlib import Path

import numpy as np

from sixdof_data.core.arrays import Floats
from sixdof_data.core.geometry import Transform, conjugate, multiply, rotate, unit
from sixdof_data.simulation.movement import Trajectory
from sixdof_schemas.columns import column_names
from sixdof_schemas.raw import ImuRow
from sixdof_schemas.simulation import TrueImu

_GRAVITY_ROOM_M_S2 = np.array([0, 0, -9.80665])  # standard gravity
_STEP_S = 1e-3  # of the central differences, whose error at 5 Hz is under 0.02%
_LOGGED_AROUND_S = 1  # the log reaches this far past both ends of a take, as the trackers' does
_READINGS_A_BATCH = 20_000  # bounds the memory of a long take
# Our choices, of the order of a consumer sensor that nobody has calibrated.
_RATE_HZ = 200
_DELAY_S = (0.005, 0.03)
_MOST_FORCE_BIAS_M_S2 = 0.1  # on each axis
_MOST_TURN_BIAS_RAD_S = 0.03
_FORCE_NOISE_M_S2 = 0.02  # the standard deviation of one reading
_TURN_NOISE_RAD_S = 0.003
_DECIMALS = 6


def ideal_readings(T_room_sensor: Callable[[Floats], Transform], time_s: Floats) -> Floats:
    """(n, 6) in the sensor's axes: specific force in m/s², then angular velocity in rad/s.

    They are central differences of any smooth path. A sensor at rest reads 9.81 m/s² upwards.
    """
    before = T_room_sensor(time_s - _STEP_S)
    now = T_room_sensor(time_s)
    after = T_room_sensor(time_s + _STEP_S)
    acceleration_room_m_s2 = (before.position_m - 2 * now.position_m + after.position_m) / _STEP_S**2
    force_m_s2 = rotate(conjugate(now.quat_xyzw), acceleration_room_m_s2 - _GRAVITY_ROOM_M_S2)
    # The vector part of a small turn's quaternion is half its angle, and this turn takes two steps.
    turn_xyzw = multiply(conjugate(before.quat_xyzw), after.quat_xyzw)
    turning_rad_s = turn_xyzw[:, :3] * np.sign(turn_xyzw[:, 3:]) / _STEP_S
    return np.hstack([force_m_s2, turning_rad_s])


def draw_imu(rng: np.random.Generator) -> TrueImu:
    """A sensor at any mounting, with a delay and biases."""
    return TrueImu(
        rate_hz=_RATE_HZ,
        mounting_xyzw=unit(rng.standard_normal(4)).round(_DECIMALS).tolist(),
        delay_s=round(rng.uniform(*_DELAY_S), _DECIMALS),
        accelerometer_bias_m_s2=(rng.uniform(-1, 1, 3) * _MOST_FORCE_BIAS_M_S2).round(_DECIMALS).tolist(),
        gyroscope_bias_rad_s=(rng.uniform(-1, 1, 3) * _MOST_TURN_BIAS_RAD_S).round(_DECIMALS).tolist(),
        accelerometer_noise_m_s2=_FORCE_NOISE_M_S2,
        gyroscope_noise_rad_s=_TURN_NOISE_RAD_S,
    )


def measured_readings(
    rng: np.random.Generator, imu: TrueImu, T_room_head: Callable[[Floats], Transform], time_s: Floats
) -> Floats:
    """(n, 6): what `imu`, at the head's origin, reports with these stamps."""
    T_head_sensor = Transform(np.zeros(3), unit(np.array(imu.mounting_xyzw)))
    ideal = ideal_readings(lambda at_s: T_room_head(at_s) @ T_head_sensor, time_s - imu.delay_s)
    bias = np.array([*imu.accelerometer_bias_m_s2, *imu.gyroscope_bias_rad_s])
    noise = np.repeat([imu.accelerometer_noise_m_s2, imu.gyroscope_noise_rad_s], 3)
    readings: Floats = ideal + bias + noise * rng.standard_normal(ideal.shape)
    return readings


def write_imu_log(
    path: Path,
    rng: np.random.Generator,
    imu: TrueImu,
    head: Trajectory,
    seconds: float,
    to_host_s: Callable[[Floats], Floats],
) -> None:
    """Write imu.csv. It stays within the head's path, since a replayed one stops dead at its ends."""
    first_s = max(-_LOGGED_AROUND_S, head.first_s + imu.delay_s + _STEP_S)
    last_s = min(seconds + _LOGGED_AROUND_S, head.last_s + imu.delay_s - _STEP_S)
    stamps_s = np.arange(first_s, last_s, 1 / imu.rate_hz)
    with path.open("wb") as file:
        file.write(",".join(column_names(ImuRow)).encode() + b"\n")
        for batch_s in np.array_split(stamps_s, 1 + len(stamps_s) // _READINGS_A_BATCH):
            rows = np.column_stack([to_host_s(batch_s), measured_readings(rng, imu, head, batch_s)])
            np.savetxt(file, rows, f"%.{_DECIMALS}f", ",")
