"""Judging a take by its sound: the judges run in turn, and their judgements are joined."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace

import numpy as np

from sixdof_data.acoustics.direct_sound import DirectSound
from sixdof_data.acoustics.directions import as_labels
from sixdof_data.checking.bearings import Bearings, judge_directions
from sixdof_data.checking.channels import judge_channels
from sixdof_data.checking.judgement import Judgement
from sixdof_data.checking.steadiness import judge_steadiness
from sixdof_data.checking.stored_fit import HARMLESS_FIT_DEG, is_sphere_fit, largest_move_deg
from sixdof_data.checking.swing import judge_swing
from sixdof_data.checking.timing import judge_timing
from sixdof_data.checking.wording.bearings import unconfirmed_calibration
from sixdof_data.core.arrays import Floats
from sixdof_data.labels.cutting import cut_out
from sixdof_data.labels.labelling import LabelledTake
from sixdof_data.takes.cuts import Cut
from sixdof_data.takes.folders import RawTake
from sixdof_schemas.findings import Aspect, Fault, FaultKind, UnverifiedReason

# One of these also makes events seem too weak, and the labels seem unsteady.
_MIX_UPS = {FaultKind.SWAPPED_HEAD_TRACKERS, FaultKind.SWAPPED_LOUDSPEAKERS, FaultKind.MIRRORED}
_SIGNS_OF_A_TURNED_BAND = {FaultKind.TILT, FaultKind.OFFSET, FaultKind.WRONG_DIRECTIONS}

# These leave the whole take's labels somewhat off, so it is not verified even if a build keeps it.
LASTING_FAULTS = {
    FaultKind.LAG,
    FaultKind.TILT,
    FaultKind.OFFSET,
    FaultKind.PLAYBACK_LATENCY,
    FaultKind.CONTRADICTED_CALIBRATION,
}


@dataclass(frozen=True, slots=True, eq=False)
class Diagnosis:
    unverified: UnverifiedReason | None = None  # None if the sound confirms timing, and left and right
    refuses: bool = False  # the sound contradicts the whole take
    faults: list[Fault] = field(default_factory=list)
    cuts: list[Cut] = field(default_factory=list)
    verified: dict[Aspect, float | None] = field(default_factory=dict)  # outside the cuts
    error_deg: float | None = None  # the median angle between the labels and the sound
    direct: DirectSound | None = None  # the windows that fit a direction, with the channels put right
    acoustic: Floats = field(default_factory=lambda: np.empty((0, 3)))  # those directions, as unit vectors
    late_s: float = 0.0  # by which sounds come after their logged times
    suspicious: bool = False  # a closer hearing might find a fault

    def channels_with(self, kind: FaultKind) -> list[int]:
        return sorted({channel for fault in self.faults if fault.kind is kind for channel in fault.channels})

    def directions(self, take: RawTake) -> Floats:
        """(windows, 4): seconds, track, and the sound's azimuth and elevation as a label would give them."""
        if self.direct is None:
            return np.empty((0, 4))
        return as_labels(take.session.rig.array, self.direct, self.acoustic)


def diagnose(take: RawTake, labelled: LabelledTake, *, thorough: bool = True) -> Diagnosis:
    """Judge timing, channels, steadiness and directions, each on what the earlier judges did not cut.

    A build is not `thorough`, but it listens again thoroughly before it refuses or doubts a take.
    """
    diagnosis = _diagnose(take, labelled, thorough)
    if (diagnosis.refuses or diagnosis.suspicious) and not thorough:
        return _diagnose(take, labelled, thorough=True)
    return diagnosis


def with_cuts(labelled: LabelledTake, cuts: Sequence[Cut]) -> LabelledTake:
    """The take without these stretches too, and without any island that they leave too short."""
    if not cuts:
        return labelled
    kept, every_cut = cut_out([*labelled.cuts, *cuts], len(labelled.kept), labelled.fps)
    return replace(labelled, kept=kept, cuts=every_cut)


def _diagnose(take: RawTake, labelled: LabelledTake, thorough: bool) -> Diagnosis:
    timing = judge_timing(take, labelled, thorough)
    direct = _outside(timing.direct, timing.judgement.cuts)
    if direct is None:
        rest = with_cuts(labelled, timing.judgement.cuts)
        has_events = rest.kept[rest.active[:, 0]].any()
        swing = judge_swing(take, rest) if has_events and not timing.judgement.refuses else Judgement()
        return _join([timing.judgement, swing, _judge_stored_fit(take, labelled)])

    channels = judge_channels(take, direct)
    steadiness = judge_steadiness(take, labelled, channels.direct, thorough)
    bearings = judge_directions(take, labelled, channels.direct, thorough)
    is_mixed_up = any(fault.kind in _MIX_UPS for fault in bearings.judgement.faults)
    if steadiness.cuts and not is_mixed_up:
        steady = _outside(channels.direct, steadiness.cuts)
        bearings = judge_directions(take, labelled, steady, thorough) if steady else Bearings(Judgement())

    of_timing = timing.judgement
    of_directions = bearings.judgement
    if is_mixed_up:
        of_timing = _without(of_timing, {FaultKind.UNHEARD_EVENT})
        steadiness = Judgement()
    if steadiness.refuses and any(fault.kind is FaultKind.BAND_SLIPPED for fault in steadiness.faults):
        of_directions = _without(of_directions, _SIGNS_OF_A_TURNED_BAND)
    return replace(
        _join([of_timing, channels.judgement, of_directions, steadiness]),
        error_deg=bearings.error_deg,
        direct=bearings.direct,
        acoustic=bearings.acoustic,
        late_s=timing.late_s,
        suspicious=steadiness.suspicious,
    )


def _without(judgement: Judgement, kinds: set[FaultKind]) -> Judgement:
    """Each fault is named once, by its likeliest cause."""
    return replace(judgement, faults=[fault for fault in judgement.faults if fault.kind not in kinds])


def _judge_stored_fit(take: RawTake, labelled: LabelledTake) -> Judgement:
    """With no direct sound, nothing can confirm a fit that took the head for a sphere."""
    calibration = take.session.calibration
    if not is_sphere_fit(calibration) or not len(labelled.active):
        return Judgement()
    moved_deg = largest_move_deg(calibration)
    if moved_deg <= HARMLESS_FIT_DEG:
        return Judgement()
    return Judgement([unconfirmed_calibration(moved_deg)], refuses=True)


def _join(judgements: Sequence[Judgement]) -> Diagnosis:
    """Nothing is verified of a take that is refused."""
    faults = [fault for judgement in judgements for fault in judgement.faults]
    cuts = [cut for judgement in judgements for cut in judgement.cuts]
    if any(judgement.refuses for judgement in judgements):
        return Diagnosis(UnverifiedReason.CONTRADICTED, refuses=True, faults=faults, cuts=cuts)

    confirmed = {aspect: angle_deg for one in judgements for aspect, angle_deg in one.verified.items()}
    verified = {aspect: confirmed[aspect] for aspect in Aspect if aspect in confirmed}
    reason = None
    if any(judgement.unverified is UnverifiedReason.CONTRADICTED for judgement in judgements):
        reason = UnverifiedReason.IN_DOUBT  # but no judge refuses the take
    elif any(fault.kind in LASTING_FAULTS for fault in faults):
        reason = UnverifiedReason.UNCALIBRATED
    elif not {Aspect.TIMING, Aspect.SIDES} <= verified.keys():
        stated = (judgement.unverified for judgement in judgements if judgement.unverified)
        reason = next(stated, UnverifiedReason.INCONCLUSIVE)
    return Diagnosis(reason, faults=faults, cuts=cuts, verified=verified)


def _outside(direct: DirectSound | None, cuts: Sequence[Cut]) -> DirectSound | None:
    """The windows that lie in none of the cuts; None if there are none."""
    if direct is None:
        return None
    kept = np.ones(len(direct), bool)
    for cut in cuts:
        kept &= (direct.time_s < cut.start_s) | (direct.time_s >= cut.end_s)
    return direct[kept] if kept.any() else None
