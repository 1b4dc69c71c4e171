"""The sentences for a worn IMU."""

from collections.abc import Sequence
from math import degrees
from pathlib import Path

from sixdof_data.takes.cuts import Cut
from sixdof_schemas.findings import Fault, FaultKind

OR_RENAME = "To build the take with an IMU computed from the trackers, rename the file."
_UNIT_TOLERANCE = 0.2  # a factor this near to a known unit's is named as that


def swapped_columns() -> Fault:
    cause = "imu.csv has gravity in gx, gy, gz, so its accelerometer and gyroscope are swapped"
    remedy = "name the accelerometer's columns ax, ay, az and the gyroscope's gx, gy, gz"
    return Fault(kind=FaultKind.IMU_AXES, cause=cause, remedy=remedy)


def wrong_force(usual_force: float) -> Fault:
    cause = f"imu.csv's accelerometer usually reads {usual_force:.3g}, where gravity gives 9.8 m/s²"
    remedy = "give ax, ay, az in m/s², with gravity left in"
    if abs(usual_force - 1) < _UNIT_TOLERANCE:
        cause += ", so it seems to be in g"
        remedy = "multiply ax, ay, az by 9.80665"
    return Fault(kind=FaultKind.IMU_UNIT, cause=cause, remedy=remedy)


def wrong_angular_unit(factor: float) -> Fault:
    cause = f"imu.csv's gyroscope reads {factor:.3g} times the head's angular velocity"
    remedy = "give gx, gy, gz in rad/s"
    if abs(factor / degrees(1) - 1) < _UNIT_TOLERANCE:
        cause += ", so it seems to be in degrees a second"
        remedy = "divide gx, gy, gz by 57.2958, to give rad/s"
    return Fault(kind=FaultKind.IMU_UNIT, cause=cause, remedy=remedy)


def large_bias(bias_rad_s: float) -> Fault:
    cause = f"imu.csv's gyroscope is off by {bias_rad_s:.3g} on average, which is too much for a bias"
    remedy = "give gx, gy, gz in rad/s, not in degrees a second"
    return Fault(kind=FaultKind.IMU_UNIT, cause=cause, remedy=remedy)


def left_handed() -> Fault:
    cause = "imu.csv's axes are left-handed, or its accelerometer or gyroscope has every sign reversed"
    remedy = (
        "give both in the same right-handed axes, with +9.8 m/s² upwards at rest and anticlockwise turns "
        "positive, and check rig.axes in session.toml"
    )
    return Fault(kind=FaultKind.IMU_AXES, cause=cause, remedy=remedy)


def different_axes() -> Fault:
    cause = "imu.csv's accelerometer and gyroscope disagree about how the sensor is mounted"
    remedy = "give both in the same right-handed axes, and check rig.axes in session.toml"
    return Fault(kind=FaultKind.IMU_AXES, cause=cause, remedy=remedy)


def unrelated(max_delay_s: float) -> Fault:
    cause = f"imu.csv does not follow the head's turns at any delay up to {max_delay_s:g} s"
    remedy = (
        "check that it is this take's file, with time_s on the clock of trackers.csv and gx, gy, gz in "
        "rad/s, and that the sensor was fixed to the headband"
    )
    return Fault(kind=FaultKind.IMU_MISMATCH, cause=cause, remedy=remedy)


def misses_the_take(first_s: float, last_s: float) -> Fault:
    cause = f"imu.csv runs from {first_s:.6g} to {last_s:.6g} s into the audio, which misses the take"
    remedy = "check that it is this take's file, with time_s in seconds on the clock of trackers.csv"
    return Fault(kind=FaultKind.IMU_MISMATCH, cause=cause, remedy=remedy)


def misses_every_event(folder: Path) -> str:
    return f"{folder}: imu.csv has no readings during any of its events; restore the file. {OR_RENAME}"


def unsteady(start_s: float, end_s: float) -> Fault:
    cause = f"imu.csv's mounting or delay from {start_s:.0f} to {end_s:.0f} s differs from that of the rest"
    remedy = "exclude that time in take.toml; in future, fix the sensor and stamp it by the trackers' clock"
    return Fault(kind=FaultKind.IMU_MISMATCH, cause=cause, remedy=remedy)


def gaps(cuts: Sequence[Cut]) -> Fault:
    total_s = sum(cut.end_s - cut.start_s for cut in cuts)
    first_s = cuts[0].start_s
    stretches = "1 stretch" if len(cuts) == 1 else f"{len(cuts)} stretches"
    cause = f"imu.csv has no usable readings for {total_s:.1f} s, in {stretches} from {first_s:.1f} s"
    remedy = "a build cuts that out; check the sensor's link, or rename the file to keep the whole take"
    return Fault(kind=FaultKind.IMU_GAP, cause=cause, remedy=remedy)


def measured(uncertainty_deg: float, delay_s: float, lender: str | None) -> str:
    origin = f", by the mounting that {lender} shows" if lender else ""
    return f"the IMU is placed to {uncertainty_deg:.1f} degrees and is {delay_s * 1000:.1f} ms late{origin}"


def undetermined(unknown: str) -> str:
    return (
        "imu.csv is not used, and imu is computed from the trackers: the head's movement does not show "
        f"{unknown}, and no take of the session shows a mounting that fits; "
        "add a take in which the wearer nods and turns for a few seconds"
    )
