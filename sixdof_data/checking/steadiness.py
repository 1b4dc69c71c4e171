"""Judging the trackers' lag, and changes over time. Neither needs a model of the head.

The thresholds are our choices, from trials on measured glasses and dummy heads.
"""

from dataclasses import dataclass, field, replace
from functools import lru_cache
from pathlib import Path

import numpy as np

from sixdof_data.acoustics.consistency import mean_misfit
from sixdof_data.acoustics.direct_sound import DirectSound
from sixdof_data.acoustics.lag import fit_lag, labelled_directions
from sixdof_data.acoustics.learnt_response import Observations
from sixdof_data.acoustics.slips import (
    Slip,
    Turn,
    fit_slip,
    fit_turn,
    propose_large_slip,
    scan_small_slips,
)
from sixdof_data.checking.judgement import Aspect, Judgement
from sixdof_data.checking.timing import judge_timing
from sixdof_data.checking.wording import steadiness as wording
from sixdof_data.core.arrays import norm
from sixdof_data.core.errors import SixdofError
from sixdof_data.labels.labelling import LabelledTake, label_take
from sixdof_data.rig.response import ArrayResponse
from sixdof_data.takes.cuts import Cut
from sixdof_data.takes.folders import RawSession, RawTake, find_takes, read_take
from sixdof_schemas.cuts import CutCause
from sixdof_schemas.findings import Fault, UnverifiedReason

MIN_WINDOWS = 16
MIN_STANDARD_ERRORS = 4  # a smaller lag or turn may be noise
# Of the misfit of unrelated sound. With more, the sound is no function of the labelled direction at all.
MAX_MISFIT_SHARE = 0.4

MAX_LAG_S = 0.008  # 2 degrees in a brisk turn of 250 degrees a second
MAX_LAGGED_LABELS_DEG = 5.0  # a build refuses a take if a tenth of its labels are further off
_LAGGED_QUANTILE = 0.9

MAX_TURN_DEG = 5.0  # of the band, within a take or between takes
MIN_SCAN_STANDARD_ERRORS = 2.2  # a weaker hint is not worth a full fit
SLIP_DURATION_S = 1.0  # a band may have begun to slide this long before the sound shows it
MAX_VERIFIED_DEG = 20.0  # steadiness that is shown only to a wider angle is not claimed
_MAX_SLIPS = 4  # that are looked for, each before the last

_MAX_REFERENCE_CANDIDATES = 5  # takes that are tried as the session's reference
_MAX_COMPARED_WINDOWS = 600  # of each of two takes


@dataclass(frozen=True, slots=True, eq=False)
class SteadyStart:
    """A take up to its first slip."""

    direct: DirectSound  # in order of time
    lag_s: float
    lag_error_s: float
    slip: Slip | None
    shown_deg: float | None  # a larger slip in `direct` would have been found; None if the sound cannot tell


def judge_steadiness(take: RawTake, labelled: LabelledTake, direct: DirectSound, thorough: bool) -> Judgement:
    """Name a lag, and cut the take from a slip on. If `thorough`, compare it with the session's first too."""
    rig = take.session.rig
    if rig.microphones_head_m is None or len(rig.microphones_head_m) < 2:
        return Judgement()
    steady = find_steady_start(direct, rig.array)
    faults = []
    cuts = []
    if steady.slip:
        angle_deg = steady.slip.turn.angle_deg
        cut_from_s = _cut_from_s(steady.slip)
        faults.append(wording.band_slipped(steady.slip.time_s, angle_deg, cut_from_s))
        detail = f"by {angle_deg:.0f} degrees"
        cuts.append(Cut(cut_from_s, take.audio.duration_s, CutCause.BAND_SLIPPED, detail=detail))

    lagged_deg = 0.0
    if abs(steady.lag_s) > max(MAX_LAG_S, MIN_STANDARD_ERRORS * steady.lag_error_s):
        lagged_deg = _lagged_labels_deg(steady, rig.array)
        faults.append(wording.lag(steady.lag_s, lagged_deg))
    judgement = Judgement(faults, cuts, refuses=lagged_deg > MAX_LAGGED_LABELS_DEG)
    if steady.shown_deg is None:
        return judgement

    turned = _turn_from_reference(take, labelled.fps, steady) if thorough else None
    if turned:
        return replace(judgement, faults=[*faults, turned], unverified=UnverifiedReason.CONTRADICTED)
    if judgement.refuses or steady.shown_deg > MAX_VERIFIED_DEG:
        return judgement
    return replace(judgement, verified={Aspect.STEADINESS: round(steady.shown_deg, 1)})


def find_steady_start(direct: DirectSound, response: ArrayResponse) -> SteadyStart:
    """Look again before each slip until what is left is steady. The first state is taken as right."""
    direct = direct[np.argsort(direct.time_s, kind="stable")]
    slip = None
    for _ in range(_MAX_SLIPS):
        if len(direct) < MIN_WINDOWS:
            break
        lag_s, lag_error_s = fit_lag(direct, response, direct.track)
        likely_lag_s = lag_s if abs(lag_s) > lag_error_s else 0.0
        earlier, error_deg = _find_slip(direct, response, likely_lag_s)
        if earlier:
            slip = earlier
            direct = direct[direct.time_s < _cut_from_s(slip)]
            continue
        directions = labelled_directions(direct, response, likely_lag_s)
        if not _is_consistent(mean_misfit(Observations.of(direct, response), directions), direct):
            break
        shown_deg = max(MAX_TURN_DEG, MIN_STANDARD_ERRORS * error_deg)
        return SteadyStart(direct, lag_s, lag_error_s, slip, shown_deg)
    return SteadyStart(direct, 0.0, float("inf"), slip, None)


def _find_slip(direct: DirectSound, response: ArrayResponse, lag_s: float) -> tuple[Slip | None, float]:
    """A slip that is sure, if there is one, and the standard error in degrees to which it was looked for."""
    scan = scan_small_slips(direct, response, lag_s)
    small = scan.proposal if scan.standard_errors > MIN_SCAN_STANDARD_ERRORS else None
    for proposal in propose_large_slip(direct, response, lag_s), small:
        if proposal:
            slip = fit_slip(direct, response, lag_s, proposal)
            if _is_sure(slip.turn, direct):
                return slip, scan.error_deg
    return None, scan.error_deg


def _is_sure(turn: Turn, direct: DirectSound) -> bool:
    """Whether a turn is large enough to matter, beyond noise, and explains the sound."""
    return (
        turn.angle_deg > MAX_TURN_DEG
        and turn.standard_errors > MIN_STANDARD_ERRORS
        and turn.misfit < turn.unturned_misfit
        and _is_consistent(turn.misfit, direct)
    )


def _is_consistent(misfit: float, direct: DirectSound) -> bool:
    misfit_by_chance = 1 - 1 / int(direct.spectra.shape[2])
    return misfit < MAX_MISFIT_SHARE * misfit_by_chance


def _cut_from_s(slip: Slip) -> float:
    return max(slip.steady_until_s - SLIP_DURATION_S, 0.0)


def _lagged_labels_deg(steady: SteadyStart, response: ArrayResponse) -> float:
    labelled = labelled_directions(steady.direct, response)
    true = labelled_directions(steady.direct, response, steady.lag_s)
    chord = np.quantile(norm(labelled - true), _LAGGED_QUANTILE)
    return float(np.degrees(2 * np.arcsin(min(chord / 2, 1))))


def _turn_from_reference(take: RawTake, fps: int, steady: SteadyStart) -> Fault | None:
    """Compare the take with the first usable one before it in its session."""
    for folder in find_takes(take.session.folder)[:_MAX_REFERENCE_CANDIDATES]:
        if folder.name == take.folder.name:
            break
        reference = _hear_reference(_StoredTake.of(take.session, folder), fps)
        if reference:
            turn = turn_between(reference, steady, take.session.rig.array)
            return wording.band_turned(turn.angle_deg, folder.name) if turn else None
    return None


def turn_between(reference: SteadyStart, other: SteadyStart, response: ArrayResponse) -> Turn | None:
    """How the band sits in one take against another, if it surely differs."""
    first, second = (
        one.direct[:: 1 + len(one.direct) // _MAX_COMPARED_WINDOWS] for one in (reference, other)
    )
    is_second = np.arange(len(first) + len(second)) >= len(first)
    both = DirectSound.join([first, second])
    both = replace(both, event=2 * both.event + is_second)  # distinct across the takes
    better_known = min(reference, other, key=lambda one: one.lag_error_s)
    turn = fit_turn(both, response, better_known.lag_s, is_second, 2 * both.track + is_second)
    return turn if _is_sure(turn, both) else None


@dataclass(frozen=True, slots=True)
class _StoredTake:
    """A key for the cache, which changes whenever the take's files or its session's settings do."""

    folder: Path
    state: tuple[object, ...]
    session: RawSession = field(compare=False)

    @staticmethod
    def of(session: RawSession, folder: Path) -> "_StoredTake":
        files = sorted((path.name, path.stat().st_mtime_ns) for path in folder.iterdir() if path.is_file())
        state = (session.settings.model_dump_json(), session.calibration.model_dump_json(), *files)
        return _StoredTake(folder.absolute(), state, session)


@lru_cache(_MAX_REFERENCE_CANDIDATES)
def _hear_reference(stored: _StoredTake, fps: int) -> SteadyStart | None:
    """None if the take is of no use as a reference. Its own check says why."""
    try:
        take = read_take(stored.session, stored.folder)
        if take.settings.rejected:
            return None
        timing = judge_timing(take, label_take(take, fps), thorough=False)
    except (SixdofError, OSError):
        return None
    if timing.direct is None or timing.judgement.refuses:
        return None
    steady = find_steady_start(timing.direct, stored.session.rig.array)
    return steady if steady.shown_deg is not None and steady.shown_deg <= MAX_VERIFIED_DEG else None
