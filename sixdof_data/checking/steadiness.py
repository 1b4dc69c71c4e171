"""Judging the trackers' lag, and changes over time. Neither needs a model of the head.

The thresholds are our choices, from trials on measured glasses and dummy heads.
"""

from dataclasses import replace

import numpy as np

from sixdof_data.acoustics.direct_sound import DirectSound
from sixdof_data.acoustics.lag import labelled_directions
from sixdof_data.checking.judgement import Aspect, Judgement
from sixdof_data.checking.reference_take import judge_against_reference
from sixdof_data.checking.steady_start import (
    MAX_VERIFIED_DEG,
    MIN_STANDARD_ERRORS,
    MIN_SUSPICIOUS_STANDARD_ERRORS,
    SteadyStart,
    cut_start_s,
    find_steady_start,
)
from sixdof_data.checking.wording import steadiness as wording
from sixdof_data.core.arrays import norm
from sixdof_data.labels.labelling import LabelledTake
from sixdof_data.rig.response import ArrayResponse
from sixdof_data.takes.cuts import Cut
from sixdof_data.takes.folders import RawTake
from sixdof_schemas.cuts import CutCause
from sixdof_schemas.findings import UnverifiedReason

MAX_LAG_S = 0.008  # 2 degrees in a brisk turn of 250 degrees a second
MAX_LAGGED_LABELS_DEG = 5.0  # a build refuses a take if a tenth of its labels are further off
_LAGGED_QUANTILE = 0.9


def judge_steadiness(take: RawTake, labelled: LabelledTake, direct: DirectSound, thorough: bool) -> Judgement:
    """Name a lag, cut the take from a slip on, and compare it with its session's first usable take.

    A build does the same work as `check`, whose `thorough` hearing only brings more windows.
    """
    rig = take.session.rig
    if rig.microphones_head_m is None or len(rig.microphones_head_m) < 2:
        return Judgement()
    steady = find_steady_start(direct, rig.array)
    faults = []
    cuts = []
    if steady.slip:
        angle_deg = steady.slip.turn.angle_deg
        cut_from_s = cut_start_s(steady.slip)
        faults.append(wording.band_slipped(steady.slip.time_s, angle_deg, cut_from_s))
        detail = f"by {angle_deg:.0f} degrees"
        cuts.append(Cut(cut_from_s, take.audio.duration_s, CutCause.BAND_SLIPPED, detail=detail))

    lagged_deg = 0.0
    is_lagged = abs(steady.lag_s) > max(MAX_LAG_S, MIN_STANDARD_ERRORS * steady.lag_error_s)
    may_be_lagged = abs(steady.lag_s) > max(MAX_LAG_S, MIN_SUSPICIOUS_STANDARD_ERRORS * steady.lag_error_s)
    if is_lagged:
        lagged_deg = _lagged_labels_deg(steady, rig.array)
        faults.append(wording.lag(steady.lag_s, lagged_deg))
    judgement = Judgement(faults, cuts, refuses=lagged_deg > MAX_LAGGED_LABELS_DEG)
    if steady.may_have_slipped or (may_be_lagged and not is_lagged):
        judgement = replace(judgement, suspicious=True, unverified=UnverifiedReason.CONTRADICTED)
    if steady.shown_deg is None:
        return judgement

    turned = judge_against_reference(take, labelled, steady)
    if turned:
        return replace(
            judgement,
            faults=[*faults, *turned.faults],
            refuses=judgement.refuses or turned.refuses,
            unverified=UnverifiedReason.CONTRADICTED,
        )
    if judgement.refuses or judgement.suspicious or steady.shown_deg > MAX_VERIFIED_DEG:
        return judgement
    return replace(judgement, verified={Aspect.STEADINESS: round(steady.shown_deg, 1)})


def _lagged_labels_deg(steady: SteadyStart, response: ArrayResponse) -> float:
    labelled = labelled_directions(steady.direct, response)
    true = labelled_directions(steady.direct, response, steady.lag_s)
    chord = float(np.quantile(norm(labelled - true), _LAGGED_QUANTILE))
    return float(np.degrees(2 * np.arcsin(min(chord / 2, 1))))
