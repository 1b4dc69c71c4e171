"""One fit of the latencies and the head frame to many takes, added to the calibration that they had."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from scipy.spatial.transform import Rotation

from sixdof_data.acoustics.direct_sound import DirectSound
from sixdof_data.acoustics.directions import (
    Directions,
    best_table,
    measure_directions,
    resolved_miss_deg,
    stated_table,
)
from sixdof_data.acoustics.fitting import (
    LAG,
    OFFSET,
    ROTATION,
    SURE_STANDARD_ERRORS,
    VALUES,
    Correction,
    fit_cautiously,
    fit_correction,
    toward_source,
    transform,
)
from sixdof_data.acoustics.lag import fit_lag
from sixdof_data.checking.stored_fit import MODEL_ERROR_KEY
from sixdof_data.core.arrays import Floats, Ints
from sixdof_data.core.geometry import Transform
from sixdof_data.rig.resolved import ResolvedRig
from sixdof_schemas.raw import Calibration

# The trackers' lag. These are our choices; 2 ms is half a degree in a brisk turn of 250 degrees a second.
MIN_LAG_S = 0.002  # a smaller one is left alone
MAX_LAG_ERROR_S = 0.004  # with a larger standard error it counts as undetermined
MODEL_LAG_BIAS_SHARE = 0.15  # of its bound: about as far as a model's error moves the lag

# The playback latency is changed only by more than both of these. They are our choices.
MIN_LATE_S = 0.001  # the time of flight is not known better
MIN_LATE_STANDARD_ERRORS = 3

# For normal errors, sigma is 1.483 median absolute deviations, and a median's error is 1.253 sigma / sqrt(n).
_MEDIAN_ERROR_PER_DEVIATION = 1.86
_TIMING_RESOLUTION_S = 1e-4  # about one step of the search for the direct sound
_ROUGH_WINDOWS = 600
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


@dataclass(frozen=True, slots=True)
class Estimate:
    name: str
    unit: str
    value: float
    error: float | None  # one standard error; None if the data cannot determine it
    changed: bool
    bound: float = 0.0  # how far the error of the head's model could have moved it


@dataclass(frozen=True, slots=True)
class CalibrationFit:
    update: dict[str, Any]  # fields of calibration.toml; empty if nothing should change
    estimates: list[Estimate]
    error_deg: tuple[float, float]  # the median angle from labels to sound, before and after


def fit_calibration(rig: ResolvedRig, before: Calibration, takes: Sequence[DirectSound]) -> CalibrationFit:
    """`takes` were labelled with `rig`, under `before`. Only values that are surely wrong are changed."""
    direct, placement = _join(takes)
    # Labels choose the radius, and among peaks that fit equally, so they are first put roughly right.
    some = direct[:: 1 + len(direct) // _ROUGH_WINDOWS]
    first = measure_directions(stated_table(rig), some, toward_source(rig.array, some))
    rough = fit_correction(rig.array, some, first.steered, first.acoustic)
    toward = toward_source(rig.array, direct, rough.values)
    found = measure_directions(best_table(rig, direct, toward), direct, toward)
    correction = _fit(rig, direct, placement, found)

    def miss_deg(values: Floats) -> float:
        toward = toward_source(rig.array, direct, values)
        return float(np.median(resolved_miss_deg(rig.array, toward, found.acoustic)))

    before_deg = miss_deg(np.zeros(VALUES))
    change = correction.values.copy()
    lag_alone = np.where(np.arange(VALUES) == LAG, change, 0)
    if not correction.improves or miss_deg(change) > min(before_deg, miss_deg(lag_alone)):
        change = lag_alone
    total = _compose(before, change)
    # Where the sound only takes back what was stored, no correction is the better guess.
    taken_back = (change != 0) & (np.abs(total) < correction.margins) & (_compose(before, 0 * change) != 0)
    total[taken_back] = 0

    estimates = []
    for place, (name, unit) in enumerate(_PARAMETERS):
        changed = bool(change[place])
        error = float(correction.errors[place]) if correction.determined[place] or changed else None
        bound = 0.0 if place == LAG else float(correction.bounds[place])
        estimates.append(Estimate(name, unit, float(total[place]), error, changed, bound))
    playback = _playback_latency(direct, before.playback_latency_s)
    estimates.append(playback)

    update: dict[str, Any] = {}
    if any(estimate.changed for estimate in estimates):
        errors = {one.name: one.error for one in estimates if one.error is not None}
        errors[MODEL_ERROR_KEY] = found.allowance_deg
        update = {
            "tracker_latency_s": float(total[LAG]),
            "playback_latency_s": playback.value,
            "rotation_deg": total[ROTATION].tolist(),
            "offset_m": total[OFFSET].tolist(),
            "standard_errors": {name: float(f"{error:.2g}") for name, error in errors.items()},
        }
    return CalibrationFit(update, estimates, (before_deg, miss_deg(change)))


def _join(takes: Sequence[DirectSound]) -> tuple[DirectSound, Ints]:
    """Every take's windows, and a number for each that is the same for one loudspeaker in one take."""
    direct = DirectSound.join(takes)
    take_number = np.repeat(np.arange(len(takes)), [len(take) for take in takes])
    placement = np.unique(direct.track * len(takes) + take_number, return_inverse=True)[1]
    return replace(direct, event=direct.event * len(takes) + take_number), placement


def _fit(rig: ResolvedRig, direct: DirectSound, placement: Ints, found: Directions) -> Correction:
    """The lag is found both with the model of the head and without one, and the surer of the two is used."""
    correction = fit_correction(rig.array, direct, found.steered, found.acoustic)
    model_error_s = float(np.hypot(correction.errors[LAG], MODEL_LAG_BIAS_SHARE * correction.bounds[LAG]))
    lag_s, error_s = fit_lag(direct, rig.response, placement)
    if model_error_s < error_s:
        lag_s = float(correction.values[LAG]) if correction.improves else 0.0
        error_s = model_error_s
    if abs(lag_s) < max(MIN_LAG_S, SURE_STANDARD_ERRORS * error_s):
        lag_s = 0.0
    correction = fit_cautiously(rig.array, direct, found, known_lag_s=lag_s)
    is_lag = np.arange(VALUES) == LAG
    return replace(
        correction,
        values=np.where(is_lag, lag_s, correction.values),
        errors=np.where(is_lag, error_s, correction.errors),
        determined=np.where(is_lag, error_s < MAX_LAG_ERROR_S, correction.determined),
    )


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
