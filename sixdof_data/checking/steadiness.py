"""Judging the trackers' lag, and changes over time."""

from sixdof_data.acoustics.direct_sound import DirectSound
from sixdof_data.checking.judgement import Judgement
from sixdof_data.labels.labelling import LabelledTake
from sixdof_data.takes.folders import RawTake


def judge_steadiness(take: RawTake, labelled: LabelledTake, direct: DirectSound, thorough: bool) -> Judgement:
    return Judgement()
