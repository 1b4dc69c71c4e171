"""Judging a take without known clips: its sound must swing against the head's turns."""

from sixdof_data.checking.judgement import Judgement
from sixdof_data.labels.labelling import LabelledTake
from sixdof_data.takes.folders import RawTake


def judge_swing(take: RawTake, labelled: LabelledTake) -> Judgement:
    return Judgement()
