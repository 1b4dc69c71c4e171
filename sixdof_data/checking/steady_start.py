"""Which turns of the headband are sure enough to act on.

The thresholds are our choices, from trials on measured glasses and dummy heads.
"""

from dataclasses import dataclass, replace

import numpy as np

from sixdof_data.acoustics.consistency import mean_misfit
from sixdof_data.acoustics.direct_sound import DirectSound
from sixdof_data.acoustics.directions import is_behind
from sixdof_data.acoustics.lag import fit_lag, head_moves, labelled_directions
from sixdof_data.acoustics.learnt_response import Observations
from sixdof_data.acoustics.slips import (
    Proposal,
    Scan,
    Slip,
    Turn,
    fit_slip,
    fit_turn,
    propose_large_slip,
    scan_small_slips,
    slip_moments,
)
from sixdof_data.core.arrays import Ints
from sixdof_data.rig.response import ArrayResponse
from sixdof_data.rig.sphere import RigidSphere

MIN_WINDOWS = 16
MIN_STANDARD_ERRORS = 4  # a smaller lag or turn may be noise
MIN_SUSPICIOUS_STANDARD_ERRORS = 2.5  # worth a closer hearing; noise gives it about once in a hundred
# Of the misfit of unrelated sound. With more, the sound is no function of the labelled direction at all.
MAX_MISFIT_SHARE = 0.4

MAX_TURN_DEG = 5.0  # of the band, within a take or between takes
# Of the misfit without the turn. Real turns leave 0.2 to 0.8, and those that a head's shape feigns over 0.9.
MAX_TURNED_MISFIT_SHARE = 0.85
MIN_SCAN_STANDARD_ERRORS = 2.2  # a weaker hint is not worth a full fit
SLIP_DURATION_S = 1.0  # a band may have begun to slide this long before the sound shows it
MAX_VERIFIED_DEG = 20.0  # steadiness that is shown only to a wider angle is not claimed
_MIN_FRONT_SHARE = 0.4  # of the windows; fewer are too few to overrule the rest
_MAX_SLIPS = 4  # that are looked for, each before the last
_MAX_COMPARED_WINDOWS = 400  # of each of two takes


@dataclass(frozen=True, slots=True, eq=False)
class SteadyStart:
    """A take up to its first slip."""

    direct: DirectSound  # in order of time
    lag_s: float
    lag_error_s: float
    slip: Slip | None
    shown_deg: float | None  # a larger slip in `direct` would have been found; None if the sound cannot tell
    may_have_slipped: bool = False  # `direct` hints at a slip that is not sure


def find_steady_start(direct: DirectSound, response: RigidSphere) -> SteadyStart:
    """Look again before each slip until what is left is steady. The first state is taken as right."""
    direct = direct[np.argsort(direct.time_s, kind="stable")]
    slip = None
    for _ in range(_MAX_SLIPS):
        if len(direct) < MIN_WINDOWS:
            break
        lag_s, lag_error_s = fit_lag(direct, response, direct.track)
        likely_lag_s = lag_s if abs(lag_s) > lag_error_s else 0.0
        earlier, error_deg = _find_slip(direct, response, likely_lag_s)
        if earlier and _is_sure(earlier.turn, direct) and _shows_in_front(direct, response, likely_lag_s):
            slip = earlier
            direct = direct[direct.time_s < cut_start_s(slip)]
            continue
        directions = labelled_directions(direct, response, likely_lag_s)
        if not _is_consistent(mean_misfit(Observations.of(direct, response), directions), direct):
            break
        shown_deg = max(MAX_TURN_DEG, MIN_STANDARD_ERRORS * error_deg)
        return SteadyStart(direct, lag_s, lag_error_s, slip, shown_deg, may_have_slipped=earlier is not None)
    return SteadyStart(direct, 0.0, float("inf"), slip, None)


def _shows_in_front(direct: DirectSound, array: RigidSphere, lag_s: float) -> bool:
    """Whether a slip is at least suspected without the sound from behind, where a head can feign one."""
    front = direct[~is_behind(array, labelled_directions(direct, array, lag_s))]
    if len(front) == len(direct) or len(front) < _MIN_FRONT_SHARE * len(direct) or len(front) < MIN_WINDOWS:
        return True
    return _find_slip(front, array, lag_s)[0] is not None


def _find_slip(direct: DirectSound, response: ArrayResponse, lag_s: float) -> tuple[Slip | None, float]:
    """A sure slip, or else a suspected one, and the standard error in degrees to which it was looked for."""
    proposals, scan = _proposals(direct, response, lag_s, slip_moments(len(direct)))
    suspected = None
    for proposal in proposals:
        slip = fit_slip(direct, response, lag_s, proposal)
        # A still head is heard from each direction only before or only after, so its misfit hardly changes.
        if head_moves(direct, response) and not _is_needed(slip.turn):
            continue
        if _is_sure(slip.turn, direct):
            return slip, scan.error_deg
        if _is_sure(slip.turn, direct, MIN_SUSPICIOUS_STANDARD_ERRORS):
            suspected = slip
    if scan.put_back_at and scan.put_back_at >= MIN_WINDOWS:
        earlier, _ = _find_slip(direct[: scan.put_back_at], response, lag_s)
        return earlier or suspected, scan.error_deg
    return suspected, scan.error_deg


def turn_between(reference: SteadyStart, other: SteadyStart, response: ArrayResponse) -> Turn | None:
    """How the band sits in one take against another, if it surely differs."""
    first, second = (
        one.direct[:: 1 + len(one.direct) // _MAX_COMPARED_WINDOWS] for one in (reference, other)
    )
    is_second = np.arange(len(first) + len(second)) >= len(first)
    both = DirectSound.join([first, second])
    both = replace(both, event=2 * both.event + is_second)  # distinct across the takes
    placement = 2 * both.track + is_second
    lag_s = min(reference, other, key=lambda one: one.lag_error_s).lag_s
    proposals, _ = _proposals(both, response, lag_s, np.array([len(first)]))
    turns = (fit_turn(both, response, lag_s, is_second, placement, proposal.start) for proposal in proposals)
    return next((turn for turn in turns if _is_sure(turn, both) and _is_needed(turn)), None)


def _proposals(
    direct: DirectSound, response: ArrayResponse, lag_s: float, moments: Ints
) -> tuple[list[Proposal], Scan]:
    """The turns that are worth a full fit, and the linear scan."""
    large = propose_large_slip(direct, response, lag_s, moments)
    proposals = [large] if large else []
    scan = scan_small_slips(direct, response, lag_s, moments)
    if scan.standard_errors > MIN_SCAN_STANDARD_ERRORS:
        proposals.append(scan.proposal)
    return proposals, scan


def _is_sure(turn: Turn, direct: DirectSound, standard_errors: float = MIN_STANDARD_ERRORS) -> bool:
    """Whether a turn is large enough to matter, beyond noise, and explains the sound."""
    return (
        turn.angle_deg > MAX_TURN_DEG
        and turn.standard_errors > standard_errors
        and turn.misfit < turn.unturned_misfit
        and _is_consistent(turn.misfit, direct)
    )


def _is_needed(turn: Turn) -> bool:
    """Whether the sound is clearly less consistent without the turn, whatever the head's shape."""
    return turn.misfit < MAX_TURNED_MISFIT_SHARE * turn.unturned_misfit


def _is_consistent(misfit: float, direct: DirectSound) -> bool:
    misfit_by_chance = 1 - 1 / int(direct.spectra.shape[2])
    return misfit < MAX_MISFIT_SHARE * misfit_by_chance


def cut_start_s(slip: Slip) -> float:
    return max(slip.steady_until_s - SLIP_DURATION_S, 0.0)
