"""Whether a swap or a mirror image explains a take's sound, where its labels do not.

An excess is the mean misfit beyond that of each window's own best direction. The thresholds are our choices.
"""

import numpy as np

from sixdof_data.acoustics.directions import WIDE_PEAKS_BELOW_HZ
from sixdof_data.acoustics.fitting import ROTATION
from sixdof_data.acoustics.mix_ups import (
    Candidate,
    Mirror,
    MixUp,
    SourceSwap,
    is_upright,
    mix_up_candidates,
)
from sixdof_data.acoustics.steered_response import SteeredResponse
from sixdof_data.checking.evidence import MAX_MEDIAN_MISS_DEG, Evidence
from sixdof_data.checking.wording import bearings as wording
from sixdof_data.core.arrays import Floats, norm
from sixdof_data.core.geometry import SOUND_M_S, unit
from sixdof_data.labels.labelling import LabelledTake
from sixdof_schemas.findings import Fault

MAX_MIX_UP_EXCESS = 0.3  # over the labels' excess misfit: a mix-up must explain most of what they do not
MIN_LABELS_EXCESS = 0.1  # labels that fit better than this need no mix-up to explain them
TIED_EXCESS = 0.05  # of the labels' excess; mix-ups that differ by less sound alike
MAX_LIKELY_TILT_DEG = 25.0  # a tilt up to this is a likelier cause than a mix-up that fits no better
MIN_BLIND_DEG = 15.0  # an array that is this unsure in some direction, as two ears are, can confuse mix-ups
MAX_FLIGHT_SPREAD_S = 3e-4  # arrivals are timed in steps of 0.125 ms
MIN_FLIGHT_ERROR_S = 2 * MAX_FLIGHT_SPREAD_S  # a swap of loudspeakers whose distances differ by 10 cm
SAME_MISFIT = 0.01


def judge_mix_ups(evidence: Evidence, labelled: LabelledTake, correction: Floats) -> Fault | None:
    """`correction` is the lag, rotation and offset that the sound surely asks for."""
    candidates = mix_up_candidates(evidence.rig, labelled, evidence.direct)
    return _by_time_of_flight(evidence, candidates) or _by_direction(evidence, candidates, correction)


def _by_time_of_flight(evidence: Evidence, candidates: list[Candidate]) -> Fault | None:
    """Swapped loudspeakers put their sounds early or late by their difference in distance, on any head."""
    direct = evidence.direct
    centre_m = evidence.rig.array.centre_head_m
    labelled_m = norm(direct.source_room_m - direct.head().apply(centre_m))
    if _spread(direct.late_s) < MIN_FLIGHT_ERROR_S:
        return None
    for one in candidates:
        toward_m = one.source_head_m - centre_m
        late_s = direct.late_s - (norm(toward_m) - labelled_m) / SOUND_M_S
        if isinstance(one.mix_up, SourceSwap) and _spread(late_s) < MAX_FLIGHT_SPREAD_S:
            # Loudspeakers of two makes could differ by that much in latency, so the directions have a say.
            worse_by = evidence.misfit(unit(toward_m)) - evidence.misfit(evidence.toward())
            if worse_by < SAME_MISFIT:
                return wording.mix_up([one.mix_up], evidence.rig)
    return None


def _spread(values: Floats) -> float:
    """From the 15th percentile to the 85th, which leaves out windows that a reflection misled."""
    return float(np.ptp(np.quantile(values, [0.15, 0.85])))


def _by_direction(evidence: Evidence, candidates: list[Candidate], correction: Floats) -> Fault | None:
    misses_often = np.quantile(evidence.sure_miss_deg(), 0.75) > MAX_MEDIAN_MISS_DEG
    upright = is_upright(evidence.direct)
    if upright and not misses_often:
        return None
    candidates = [one for one in candidates if one.is_upright] or candidates
    # If only another order of the trackers puts the head upright, it need only fit better than the labels.
    max_share = 1.0 if candidates[0].is_upright and not upright else MAX_MIX_UP_EXCESS
    innocent = [evidence.toward()]
    if norm(correction[ROTATION]) < MAX_LIKELY_TILT_DEG and upright:
        innocent.append(evidence.toward(correction))

    found = evidence.found
    centre_m = evidence.rig.array.centre_head_m
    mixed_up = [unit(one.source_head_m - centre_m) for one in candidates]
    # The low bands still fit when some lag or tilt comes on top of a mix-up.
    for steered in found.steered, found.steered.below(WIDE_PEAKS_BELOW_HZ):
        excess = _excess(steered, found.acoustic, [*innocent, *mixed_up])
        labels_excess = excess[0]
        innocent_excess = excess[: len(innocent)].min()
        excess = excess[len(innocent) :]
        max_excess = min(max_share * labels_excess, innocent_excess - TIED_EXCESS * labels_excess)
        if labels_excess > MIN_LABELS_EXCESS and excess.min() < max_excess:
            margin = TIED_EXCESS * labels_excess if found.worst_allowance_deg > MIN_BLIND_DEG else 0.0
            alike = [candidates[at].mix_up for at in np.flatnonzero(excess <= excess.min() + margin)]
            return wording.mix_up(sorted(alike, key=_rarity), evidence.rig)
    return None


def _excess(steered: SteeredResponse, acoustic: Floats, hypotheses: list[Floats]) -> Floats:
    """Of each set of (windows, 3) unit vectors."""
    misfit = np.array([steered.match(toward).misfit for toward in hypotheses])
    return np.asarray(np.average(misfit - steered.climb(acoustic).misfit, axis=1, weights=steered.trust))


def _rarity(mix_up: MixUp) -> int:
    """Of mix-ups that sound alike, the one that is named first has the remedy that covers most."""
    if isinstance(mix_up, SourceSwap):
        return 1
    return 0 if mix_up is Mirror.LEFT_RIGHT else 2
