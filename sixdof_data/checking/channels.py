"""Judging a take's channels by the phases of its direct sound."""

from dataclasses import dataclass

from sixdof_data.acoustics.direct_sound import DirectSound
from sixdof_data.acoustics.wiring import repair_channels
from sixdof_data.checking.judgement import Judgement
from sixdof_data.checking.wording import channels as wording
from sixdof_data.takes.folders import RawTake


@dataclass(frozen=True, slots=True, eq=False)
class Channels:
    judgement: Judgement  # each of its faults lists the faulty channels
    direct: DirectSound  # with the channels put right


def judge_channels(take: RawTake, direct: DirectSound) -> Channels:
    """Swapped channels refuse the take, since every use of it would go by their stated places.

    An inverted channel does not: the others are still of use.
    """
    rig = take.session.rig
    if rig.microphones_head_m is None:
        return Channels(Judgement(), direct)
    repaired, wiring = repair_channels(rig, direct)
    faults = list(wording.miswired_channels(wiring))
    return Channels(Judgement(faults, refuses=bool(wiring.swapped)), repaired)
