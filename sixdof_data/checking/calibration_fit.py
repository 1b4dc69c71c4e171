"""One fit of the latencies and the head frame to many takes, added to the calibration that they had."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from scipy.spatial.transform import Rotation

from sixdof_data.acoustics.direct_sound import DirectSound
from sixdof_data.acoustics.fitting import LAG, OFFSET, ROTATION, fit_correction, toward_source, transform
from sixdof_data.acoustics.steering import with_best_sphere
from sixdof_data.core.arrays import Floats, norm
from sixdof_data.core.geometry import Transform
from sixdof_data.rig.sphere import RigidSphere
from sixdof_schemas.raw import Calibration

# The playback latency is changed only by more than both of these. They are our choices.
MIN_LATE_S = 0.001  # the time of flight is not known better
MIN_LATE_STANDARD_ERRORS = 3

# For normal errors, sigma is 1.483 median absolute deviations, and a median's error is 1.253 sigma / sqrt(n).
_MEDIAN_ERROR_PER_DEVIATION = 1.86
_TIMING_RESOLUTION_S = 1e-4  # about one step of the search for the direct sound
_STORED_DECIMALS = 5
# The name and unit of each of a `Correction`'s values.
_PARAMETERS = (
    ("tracker latency", "s"),
    ("yaw", "deg"),
    ("pitch", "deg"),
    ("roll", "deg"),
    ("offset front", "m"),
    ("offset left", "m"),
    ("offset up", "m"),
)


@dataclass(frozen=True, slots=True, eq=False)
class LocatedSound:
    direct: DirectSound
    acoustic: Floats  # (windows, 3) unit vectors from the array's centre


@dataclass(frozen=True, slots=True)
class Estimate:
    name: str
    unit: str
    value: float
    error: float | None  # one standard error; None if the data cannot determine it
    changed: bool


@dataclass(frozen=True, slots=True)
class CalibrationFit:
    update: dict[str, Any]  # fields of calibration.toml; empty if nothing should change
    estimates: list[Estimate]
    error_deg: tuple[float, float]  # the median angle from labels to sound, before and after


def fit_calibration(array: RigidSphere, before: Calibration, takes: Sequence[LocatedSound]) -> CalibrationFit:
    """`takes` were labelled under `before`. A correction counts only if it improves held-out events."""
    direct = DirectSound.join([take.direct for take in takes])
    acoustic = np.concatenate([take.acoustic for take in takes])
    take_number = np.repeat(np.arange(len(takes)), [len(take.direct) for take in takes])
    direct = replace(direct, event=direct.event * len(takes) + take_number)  # unique across takes
    placement = np.unique(direct.track * len(takes) + take_number, return_inverse=True)[1]

    array = with_best_sphere(array, direct, acoustic)
    correction = fit_correction(array, direct, acoustic, placement)
    no_change = np.zeros(len(_PARAMETERS))
    change = correction.values if correction.improves else no_change
    total = _compose(before, change)

    estimates = []
    for place, (name, unit) in enumerate(_PARAMETERS):
        error = float(correction.errors[place]) if correction.determined[place] else None
        estimates.append(Estimate(name, unit, float(total[place]), error, changed=bool(change[place])))
    playback = _playback_latency(direct, before.playback_latency_s)
    estimates.append(playback)

    update: dict[str, Any] = {}
    if any(estimate.changed for estimate in estimates):
        errors = {one.name: float(f"{one.error:.2g}") for one in estimates if one.error is not None}
        update = {
            "tracker_latency_s": float(total[LAG]),
            "playback_latency_s": playback.value,
            "rotation_deg": total[ROTATION].tolist(),
            "offset_m": total[OFFSET].tolist(),
            "standard_errors": errors,
        }
    before_deg = _median_angle_deg(toward_source(array, direct, no_change), acoustic)
    after_deg = _median_angle_deg(toward_source(array, direct, change), acoustic)
    return CalibrationFit(update, estimates, (before_deg, after_deg))


def _compose(before: Calibration, change: Floats) -> Floats:
    """The values of `_PARAMETERS` once `change` is applied on top of `before`."""
    T_stated_head = Transform.from_euler(before.offset_m, before.rotation_deg) @ transform(change)
    total = np.zeros(len(_PARAMETERS))
    total[LAG] = before.tracker_latency_s + change[LAG]
    total[ROTATION] = Rotation.from_quat(T_stated_head.quat_xyzw).as_euler("ZYX", degrees=True)
    total[OFFSET] = T_stated_head.position_m
    return total.round(_STORED_DECIMALS) + 0.0  # adding 0 turns -0 into 0


def _playback_latency(direct: DirectSound, before_s: float) -> Estimate:
    """The median over events of how late each came. Windows of one event are not independent."""
    by_event_s = np.array([np.median(direct.late_s[direct.event == one]) for one in np.unique(direct.event)])
    late_s = float(np.median(by_event_s))
    deviation_s = np.median(np.abs(by_event_s - late_s))
    scatter_s = _MEDIAN_ERROR_PER_DEVIATION * deviation_s / np.sqrt(len(by_event_s))
    error_s = float(np.hypot(scatter_s, _TIMING_RESOLUTION_S))
    changed = abs(late_s) > max(MIN_LATE_S, MIN_LATE_STANDARD_ERRORS * error_s)
    latency_s = before_s + late_s if changed else before_s
    return Estimate("playback latency", "s", round(latency_s, _STORED_DECIMALS), error_s, changed)


def _median_angle_deg(one: Floats, other: Floats) -> float:
    """Between two sets of (n, 3) unit vectors, from the chord that joins each pair."""
    chord = np.median(norm(one - other))
    return float(np.degrees(2 * np.arcsin(chord / 2)))
