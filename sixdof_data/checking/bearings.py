"""Judging the labels' directions by the sound, and finding the likeliest cause of a disagreement.

This takes a model of the head, so every limit grows with the error that the model shows on the take. The
thresholds are our choices; `python -m benchmarks faults` counts what they miss and what they refuse.
"""

from dataclasses import dataclass, field

import numpy as np

from sixdof_data.acoustics.direct_sound import DirectSound
from sixdof_data.acoustics.directions import (
    best_table,
    measure_directions,
    stated_table,
)
from sixdof_data.acoustics.fitting import (
    LAG,
    OFFSET,
    ROTATION,
    VALUES,
    toward_source,
)
from sixdof_data.checking.evidence import MAX_MEDIAN_MISS_DEG, MIN_STANDARD_ERRORS, Evidence
from sixdof_data.checking.judgement import Aspect, Judgement
from sixdof_data.checking.mixed_up import judge_mix_ups
from sixdof_data.checking.stored_fit import HARMLESS_FIT_DEG, is_sphere_fit, moves_head, undoing
from sixdof_data.checking.stray_stretches import stray_cuts
from sixdof_data.checking.wording import bearings as wording
from sixdof_data.core.arrays import Floats, Mask, norm
from sixdof_data.labels.labelling import LabelledTake
from sixdof_data.rig.resolved import ResolvedRig
from sixdof_data.takes.cuts import Cut
from sixdof_data.takes.folders import RawTake
from sixdof_schemas.findings import Fault, UnverifiedReason

# Is there enough evidence?
MIN_APERTURE_M = 0.01  # microphones closer together than this tell no direction
MIN_WINDOWS = 8  # the median of fewer is too easily moved by a reflection
MAX_MISFIT = 0.4  # of a window at its own best direction, where 0 is a perfect match
MIN_FITTING_SHARE = 0.3  # of the windows; with fewer, the array is not as the rig describes it


# Single windows stray at this many times the median's limit, and agree at half of that.
STRAY_FACTOR = 2.5
MAX_STRAY_LIMIT_DEG = 40.0
MAX_SMALL_ARRAY_STRAY_LIMIT_DEG = 25.0  # two ears hear only part of a turn
MAX_CUT_SHARE = 0.6  # of the windows; a take that is wrong for longer has a cause that lasts

# When is a fitted value a fault?
MAX_TILT_DEG = 2.0  # about the median miss of a clean take
MAX_OFFSET_M = 0.05  # 2 degrees for a source at 1.5 m

# A stored fit that took the head for a sphere stands if it is harmless, or if the model really is that good.
MAX_CONFIRMING_ALLOWANCE_DEG = 3.5  # exact spheres in rooms stay under this, and measured heads over 15

# What has been shown?
MIN_MIRROR_EXCESS = 0.1  # left and right are confirmed if the labels' mirror image fits this much worse
MAX_SIDES_DEG = 60.0  # a wider angle would say next to nothing
MAX_VERIFIED_DEG = 15.0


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
    if len(direct) < MIN_WINDOWS:
        return Bearings(Judgement(unverified=UnverifiedReason.NO_DIRECT_SOUND))
    toward = toward_source(rig.array, direct)
    table = best_table(rig, direct, toward) if thorough else stated_table(rig)
    found = measure_directions(table, direct, toward)

    fitting = found.misfit < MAX_MISFIT
    if fitting.mean() < MIN_FITTING_SHARE or fitting.sum() < MIN_WINDOWS:
        bearings = Bearings(Judgement([wording.array_mismatch()], unverified=UnverifiedReason.ARRAY_MISMATCH))
    else:
        evidence = Evidence(take, direct, found).only(fitting)
        judgement = _judge(evidence, labelled)
        if judgement.cuts:
            evidence = evidence.only(_outside(evidence.direct, list(judgement.cuts)))
        bearings = Bearings(judgement, evidence.error_deg(), evidence.direct, evidence.found.acoustic)
    if bearings.judgement.faults and not thorough:
        return judge_directions(take, labelled, direct, thorough=True)
    return bearings


def _has_aperture(rig: ResolvedRig) -> bool:
    if rig.microphones_head_m is None:
        return False
    return bool(np.ptp(rig.microphones_head_m, axis=0).max() > MIN_APERTURE_M)


def _judge(evidence: Evidence, labelled: LabelledTake) -> Judgement:
    """Try each cause in turn: a mix-up, the calibration, a tilt or offset, a loudspeaker, and a stretch."""
    values = evidence.sure_correction()
    mix_up = judge_mix_ups(evidence.thinned(), labelled, values)
    if mix_up:
        return Judgement([mix_up], refuses=True)

    calibration_fault = _calibration_fault(evidence, values)
    if calibration_fault:
        return Judgement([calibration_fault], refuses=True)

    # A lag is another judge's to name. It is allowed for here, so that it passes for nothing else.
    miss_deg = evidence.sure_miss_deg(values)
    cuts = _cuts(evidence, miss_deg)
    kept = _outside(evidence.direct, cuts)
    lasting_fault = _misplaced_loudspeaker(evidence, miss_deg)
    if not lasting_fault and kept.mean() < 1 - MAX_CUT_SHARE:
        lasting_fault = wording.wrong_directions(float(np.quantile(evidence.sure_miss_deg(), 0.75)))
    if not lasting_fault:
        # Two ears hear a lasting turn only at times, so what the cuts leave must agree more widely.
        rest_deg = float(np.quantile(miss_deg[kept], 0.75 if cuts else 0.5))
        if rest_deg > evidence.median_limit_deg:
            lasting_fault = wording.wrong_directions(rest_deg)
    if lasting_fault:
        return Judgement([lasting_fault], refuses=True)

    if cuts:
        values = evidence.only(kept).sure_correction()
    lag_alone = np.where(np.arange(VALUES) == LAG, values, 0)
    faults = _mounting_faults(values)
    if faults and _moved_deg(evidence, lag_alone, values) > MAX_MEDIAN_MISS_DEG:
        return Judgement(faults, refuses=True)
    if cuts:
        faults.append(wording.sound_elsewhere(cuts))
    return Judgement(faults, cuts, verified=_verified(evidence.only(kept)))


def _calibration_fault(evidence: Evidence, values: Floats) -> Fault | None:
    """`values` is the correction that the sound surely asks for."""
    calibration = evidence.take.session.calibration
    if not moves_head(calibration):
        return None
    undone = undoing(calibration)
    if is_sphere_fit(calibration) and evidence.found.worst_allowance_deg > MAX_CONFIRMING_ALLOWANCE_DEG:
        moved_deg = _moved_deg(evidence, np.zeros(VALUES), undone)
        if moved_deg > HARMLESS_FIT_DEG:
            return wording.unconfirmed_calibration(moved_deg)
    disagrees = (
        _mounting_faults(values) or np.median(evidence.sure_miss_deg(values)) > evidence.median_limit_deg
    )
    if disagrees and evidence.misfit(evidence.toward(undone)) < evidence.misfit(evidence.toward()):
        return wording.contradicted_calibration()
    return None


def _mounting_faults(values: Floats) -> list[Fault]:
    faults = []
    if norm(values[ROTATION]) > MAX_TILT_DEG:
        faults.append(wording.tilt(values[ROTATION]))
    if norm(values[OFFSET]) > MAX_OFFSET_M:
        faults.append(wording.offset(float(norm(values[OFFSET]))))
    return faults


def _moved_deg(evidence: Evidence, values: Floats, other_values: Floats) -> float:
    """The median angle between the labels under two corrections."""
    chord = np.median(norm(evidence.toward(values) - evidence.toward(other_values)))
    return float(np.degrees(2 * np.arcsin(np.minimum(chord / 2, 1))))


def _cuts(evidence: Evidence, miss_deg: Floats) -> list[Cut]:
    most_deg = MAX_SMALL_ARRAY_STRAY_LIMIT_DEG if evidence.has_small_array else MAX_STRAY_LIMIT_DEG
    limit_deg = min(STRAY_FACTOR * evidence.median_limit_deg, most_deg)
    is_sharp = MIN_STANDARD_ERRORS * evidence.found.noise_deg < limit_deg
    agrees = is_sharp & (miss_deg < limit_deg / 2)
    unexplained_deg = miss_deg if evidence.has_small_array else evidence.without_local_errors(miss_deg)
    return stray_cuts(evidence.take, evidence.direct, unexplained_deg > limit_deg, agrees)


def _misplaced_loudspeaker(evidence: Evidence, miss_deg: Floats) -> Fault | None:
    """One whose sound is off in most of its events, while another's is not."""
    direct = evidence.direct
    miss_deg = evidence.without_local_errors(miss_deg, other_tracks=True)
    # To two ears, a wrong label looks right for part of each turn.
    quantile = 0.75 if evidence.has_small_array else 0.5
    median_deg = {}
    for track in np.unique(direct.track).tolist():
        own = direct.track == track
        events = np.unique(direct.event[own])
        by_event_deg = [np.quantile(miss_deg[direct.event == event], quantile) for event in events]
        if own.sum() >= MIN_WINDOWS:
            median_deg[track] = float(np.median(by_event_deg))
    off = [track for track, angle_deg in median_deg.items() if angle_deg > evidence.median_limit_deg]
    if not off or len(off) == len(median_deg):
        return None
    return wording.misplaced_loudspeaker(evidence.rig.source_names[off[0]], median_deg[off[0]])


def _outside(direct: DirectSound, cuts: list[Cut]) -> Mask:
    kept = np.ones(len(direct), bool)
    for cut in cuts:
        kept &= (direct.time_s <= cut.start_s) | (direct.time_s >= cut.end_s)
    return kept


def _verified(evidence: Evidence) -> dict[Aspect, float | None]:
    """Each angle is the median miss, plus what the model's error could hide."""
    verified: dict[Aspect, float | None] = {}
    error_deg = evidence.error_deg()
    toward = evidence.toward()
    sides_deg = error_deg + evidence.found.allowance_deg
    mirror_excess = evidence.misfit(toward * [1, -1, 1]) - evidence.misfit(toward)
    if mirror_excess > MIN_MIRROR_EXCESS and sides_deg < MAX_SIDES_DEG:
        verified[Aspect.SIDES] = sides_deg
    direction_deg = error_deg + evidence.found.worst_allowance_deg
    if direction_deg < MAX_VERIFIED_DEG and not evidence.rig.response.is_learnt:
        verified[Aspect.DIRECTION] = direction_deg
    return verified
