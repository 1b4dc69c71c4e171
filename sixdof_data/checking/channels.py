"""Judging a take's channels: dead, clipping, inverted or swapped."""

from collections.abc import Sequence
from dataclasses import dataclass

from sixdof_data.acoustics.direct_sound import DirectSound
from sixdof_data.acoustics.fitting import toward_source
from sixdof_data.acoustics.steering import with_best_sphere
from sixdof_data.acoustics.wiring import repair_channels
from sixdof_data.checking.judgement import Judgement
from sixdof_data.checking.wording import channels as wording
from sixdof_data.takes.folders import RawTake


@dataclass(frozen=True, slots=True, eq=False)
class Channels:
    judgement: Judgement
    direct: DirectSound  # with the channels put right


def judge_channels(take: RawTake, direct: DirectSound, thorough: bool, dead: Sequence[int] = ()) -> Channels:
    """`dead` channels are not matched to microphones."""
    if not thorough:
        return Channels(Judgement(), direct)
    array = take.session.rig.array
    labelled_toward = toward_source(array, direct)
    array = with_best_sphere(array, direct, labelled_toward)
    direct, wiring = repair_channels(array, direct, labelled_toward, dead)
    return Channels(Judgement(list(wording.miswired_channels(wiring))), direct)
