"""Judging a take by its sound: the judges run in turn, and their judgements are joined."""

from collections.abc import Sequence
from dataclasses import dataclass, field

import numpy as np

from sixdof_data.acoustics.direct_sound import DirectSound
from sixdof_data.acoustics.directions import as_labels
from sixdof_data.checking.bearings import Bearings, judge_directions
from sixdof_data.checking.channels import judge_channels
from sixdof_data.checking.judgement import Judgement
from sixdof_data.checking.steadiness import judge_steadiness
from sixdof_data.checking.swing import judge_swing
from sixdof_data.checking.timing import judge_timing
from sixdof_data.core.arrays import Floats
from sixdof_data.labels.labelling import LabelledTake
from sixdof_data.takes.cuts import Cut
from sixdof_data.takes.folders import RawTake
from sixdof_schemas.findings import Aspect, Fault, FaultKind, UnverifiedReason

_MIX_UPS = {FaultKind.SWAPPED_HEAD_TRACKERS, FaultKind.SWAPPED_LOUDSPEAKERS, FaultKind.MIRRORED}


@dataclass(frozen=True, slots=True, eq=False)
class Diagnosis:
    unverified: UnverifiedReason | None = None
    refuses: bool = False  # the sound contradicts the whole take
    faults: list[Fault] = field(default_factory=list)
    cuts: list[Cut] = field(default_factory=list)
    verified: dict[Aspect, float | None] = field(default_factory=dict)
    error_deg: float | None = None  # the median angle between the labels and the sound
    direct: DirectSound | None = None  # the windows that fit a direction, with the channels put right
    acoustic: Floats = field(default_factory=lambda: np.empty((0, 3)))  # those directions, as unit vectors
    late_s: float = 0.0  # by which sounds come after their logged times

    def directions(self, take: RawTake) -> Floats:
        """(windows, 4): seconds, track, and the sound's azimuth and elevation as a label would give them."""
        if self.direct is None:
            return np.empty((0, 4))
        return as_labels(take.session.rig.array, self.direct, self.acoustic)


def diagnose(
    take: RawTake, labelled: LabelledTake, *, thorough: bool = True, dead: Sequence[int] = ()
) -> Diagnosis:
    """Each judge hears the windows that the earlier ones did not cut."""
    timing = judge_timing(take, labelled, thorough)
    judgements = [timing.judgement]
    bearings = Bearings(Judgement())
    direct = _outside(timing.direct, timing.judgement.cuts)
    if direct is None:
        judgements.append(judge_swing(take, labelled))
    else:
        if take.session.rig.microphones_head_m is not None:
            channels = judge_channels(take, direct, thorough, dead)
            judgements.append(channels.judgement)
            direct = channels.direct
        steadiness = judge_steadiness(take, labelled, direct, thorough)
        judgements.append(steadiness)
        direct = _outside(direct, steadiness.cuts)
    if direct is not None:
        bearings = judge_directions(take, labelled, direct, thorough)
        judgements.append(bearings.judgement)

    refuses = any(judgement.refuses for judgement in judgements)
    if refuses and not thorough:
        return diagnose(take, labelled, dead=dead)
    faults = [fault for judgement in judgements for fault in judgement.faults]
    if any(fault.kind in _MIX_UPS for fault in faults):  # the gains were judged at the wrong distances
        faults = [fault for fault in faults if fault.kind is not FaultKind.UNHEARD_EVENT]
    return Diagnosis(
        unverified=next((one.unverified for one in judgements if one.unverified), None),
        refuses=refuses,
        faults=faults,
        cuts=[cut for judgement in judgements for cut in judgement.cuts],
        verified={aspect: angle_deg for one in judgements for aspect, angle_deg in one.verified.items()},
        error_deg=bearings.error_deg,
        direct=bearings.direct,
        acoustic=bearings.acoustic,
        late_s=timing.late_s,
    )


def _outside(direct: DirectSound | None, cuts: Sequence[Cut]) -> DirectSound | None:
    """The windows that lie in none of the cuts; None if there are none."""
    if direct is None:
        return None
    kept = np.ones(len(direct), bool)
    for cut in cuts:
        kept &= (direct.time_s < cut.start_s) | (direct.time_s >= cut.end_s)
    return direct[kept] if kept.any() else None
