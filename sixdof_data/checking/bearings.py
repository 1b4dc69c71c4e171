"""Judging the labels' directions by the sound, and finding the likeliest cause of a disagreement."""

from collections.abc import Iterator
from dataclasses import dataclass, field

import numpy as np

from sixdof_data.acoustics.direct_sound import DirectSound
from sixdof_data.acoustics.directions import Directions, measure_directions
from sixdof_data.acoustics.fitting import LAG, OFFSET, ROTATION, fit_correction, toward_source
from sixdof_data.acoustics.mix_ups import fit_mix_up
from sixdof_data.acoustics.steering import with_best_sphere
from sixdof_data.checking.judgement import Aspect, Judgement
from sixdof_data.checking.wording import bearings as wording
from sixdof_data.core.arrays import Floats, Ints, Mask, norm
from sixdof_data.labels.labelling import LabelledTake
from sixdof_data.rig.resolved import ResolvedRig
from sixdof_data.rig.sphere import RigidSphere
from sixdof_data.takes.folders import RawTake
from sixdof_schemas.findings import Fault, UnverifiedReason

# Is there enough evidence?
MIN_APERTURE_M = 0.01  # microphones closer together than this tell no direction
MIN_WINDOWS = 8  # the median of fewer is too easily moved by a reflection
MIN_FIT_SCORE = 0.6  # of a window's steered response, where 1 is a perfect match
MIN_FITTING_SHARE = 0.3  # of the clear windows; with fewer, the array is not as the rig describes it

# Does the sound contradict the labels?
MIN_STANDARD_ERRORS = 4  # a smaller miss or correction may be noise, and counts as none
MAX_MEDIAN_MISS_DEG = 6.0  # of the take, and of each source: well above what reflections cause
MAX_UPPER_QUARTILE_MISS_DEG = 12.0  # catches labels that are wrong only at times, as in turns

# What is the cause?
MAX_MIX_UP_MISFIT = 0.25  # over the labels' misfit: a mix-up must explain most of what they do not
WIDE_PEAKS_BELOW_HZ = 1500  # low bands still fit when some lag or tilt comes on top of a mix-up
MAX_LAG_S = 0.008  # 2 degrees in a brisk turn of 250 degrees a second
MAX_TILT_DEG = 2.0  # about the median miss of a clean take
MAX_OFFSET_M = 0.05  # 2 degrees for a source at 1.5 m


@dataclass(frozen=True, slots=True, eq=False)
class Bearings:
    judgement: Judgement
    error_deg: float | None = None  # the median angle between the labels and the sound
    direct: DirectSound | None = None  # the windows that fit a direction
    acoustic: Floats = field(default_factory=lambda: np.empty((0, 3)))  # those directions, as unit vectors


def judge_directions(take: RawTake, labelled: LabelledTake, direct: DirectSound, thorough: bool) -> Bearings:
    """Locate each window, and compare it with its label."""
    rig = take.session.rig
    if not _has_aperture(rig):
        return Bearings(Judgement(unverified=UnverifiedReason.NO_MICROPHONE_POSITIONS))
    array = rig.array
    labelled_toward = toward_source(array, direct)
    if thorough:
        array = with_best_sphere(array, direct, labelled_toward)

    found = measure_directions(array, direct, labelled_toward)
    fitting = found.score > MIN_FIT_SCORE
    if fitting.mean() < MIN_FITTING_SHARE or fitting.sum() < MIN_WINDOWS:
        return Bearings(Judgement([wording.array_mismatch()], unverified=UnverifiedReason.ARRAY_MISMATCH))
    wrong_by_deg = _contradicting_miss_deg(found, fitting, direct.track)
    direct = direct[fitting]
    acoustic = found.acoustic[fitting]
    error_deg = float(np.median(found.miss_deg[fitting]))

    faults: list[Fault] = []
    if thorough:
        mix_up = None if wrong_by_deg is None else _mix_up(rig, labelled, array, direct)
        faults = [mix_up] if mix_up else list(_miscalibration(array, direct, acoustic))
    if wrong_by_deg is not None:
        judgement = Judgement(faults or [wording.wrong_directions(wrong_by_deg)], refuses=True)
    else:
        judgement = Judgement(faults, verified={Aspect.SIDES: None, Aspect.DIRECTION: error_deg})
    return Bearings(judgement, error_deg, direct, acoustic)


def _has_aperture(rig: ResolvedRig) -> bool:
    if rig.microphones_head_m is None:
        return False
    return bool(np.ptp(rig.microphones_head_m, axis=0).max() > MIN_APERTURE_M)


def _contradicting_miss_deg(found: Directions, fitting: Mask, track: Ints) -> float | None:
    """How far off the labels are in the `fitting` windows; None if that is within the limits."""
    miss_deg = found.miss_deg[fitting]
    track = track[fitting]
    beyond_noise = miss_deg > MIN_STANDARD_ERRORS * found.noise_deg[fitting]
    significant_deg = np.where(beyond_noise, miss_deg, 0)

    groups = [significant_deg, *(significant_deg[track == one] for one in np.unique(track))]
    worst_median_deg = max(float(np.median(group)) for group in groups if len(group) >= MIN_WINDOWS)
    upper_quartile_deg = np.quantile(significant_deg, 0.75, method="lower")
    if worst_median_deg > MAX_MEDIAN_MISS_DEG or upper_quartile_deg > MAX_UPPER_QUARTILE_MISS_DEG:
        return max(worst_median_deg, float(np.quantile(miss_deg, 0.75)))
    return None


def _mix_up(
    rig: ResolvedRig, labelled: LabelledTake, array: RigidSphere, direct: DirectSound
) -> Fault | None:
    """The one swap or mirror image that explains the sound, if any does."""
    for highest_hz in np.inf, WIDE_PEAKS_BELOW_HZ:
        fit = fit_mix_up(rig, labelled, array, direct, highest_hz)
        if fit.misfit < MAX_MIX_UP_MISFIT * fit.labels_misfit:
            return wording.mix_up(fit.mix_up, rig)
    return None


def _miscalibration(array: RigidSphere, direct: DirectSound, acoustic: Floats) -> Iterator[Fault]:
    """Fit the lag, tilt and offset, and name those that are both certain and large."""
    correction = fit_correction(array, direct, acoustic, direct.track)
    if not correction.improves:
        return
    beyond_noise = np.abs(correction.values) > MIN_STANDARD_ERRORS * correction.errors
    significant = np.where(beyond_noise, correction.values, 0)
    if abs(significant[LAG]) > MAX_LAG_S:
        yield wording.lag(float(significant[LAG]))
    if norm(significant[ROTATION]) > MAX_TILT_DEG:
        yield wording.tilt(correction.values[ROTATION])
    offset_m = float(norm(significant[OFFSET]))
    if offset_m > MAX_OFFSET_M:
        yield wording.offset(offset_m)
