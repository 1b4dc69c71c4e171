"""Finding a turn of the headband against the microphones, within a take or between two.

After such a turn, the same sound belongs to another labelled direction than before it. Two scans propose a
moment: a linear one for small turns, and a search with the prior alone for turns too large for that. The
turn is then fitted in full, and timed by asking of each window whether it fits the learnt response better
with the turn or without it.
"""

from dataclasses import dataclass

import numpy as np

from sixdof_data.acoustics.consistency import fit_values, linearise, mean_misfit, spectral_slopes
from sixdof_data.acoustics.direct_sound import DirectSound
from sixdof_data.acoustics.lag import LIKELY_LAG_S, head_moves, labelled_directions
from sixdof_data.acoustics.learnt_response import Observations, learn_response, real_times_complex
from sixdof_data.core.arrays import Floats, Ints, Mask
from sixdof_data.core.geometry import rotate, unit
from sixdof_data.rig.response import ArrayResponse

LIKELY_TURN_RAD = np.radians(25)
MIN_WINDOWS_A_SIDE = 4

# Reflections may turn a whole event, or one loudspeaker throughout a take, by about these angles.
EVENT_BIAS_RAD = np.radians(1.0)
LOUDSPEAKER_BIAS_RAD = np.radians(1.0)
# An axis whose standard error is larger is one that this array and these directions cannot show.
MAX_SHOWN_ERROR_DEG = 6.0

_SCAN_BANDS = 5  # up to 2.5 kHz, where a turn of 20 degrees does not wrap the phases
_MAX_MOMENTS = 150  # that are scanned
_MAX_EXCURSION_EDGES = 60
_MIN_EXCURSION_STANDARD_ERRORS = 2.5  # a weaker hint is not worth a closer look
_UNDECIDED_WINDOWS = 8  # on each side of a slip, left out of the response by which it is timed
_MAX_RETIMINGS = 3
_SURE_EVIDENCE = 1.5  # times that of a usual window; a moment with less against it may be the slip's

# The values that are fitted: a change of lag, and two rotation vectors.
_LAG = 0
_TILT = slice(1, 4)
_TURN = slice(4, 7)
_VALUES = 7

# The search for large turns: every 20 degrees of yaw, and up to 50 degrees of roll or pitch.
_LARGE_TURNS_DEG = [(0, 0, yaw) for yaw in range(-160, 181, 20)]
_LARGE_TURNS_DEG += [turn for angle in (-50, -25, 25, 50) for turn in ((angle, 0, 0), (0, angle, 0))]
_LARGE_TURNS = np.radians(_LARGE_TURNS_DEG) / LIKELY_TURN_RAD
_SEARCH_BANDS = 4  # up to 2 kHz, where a head is near enough to its prior
_USUAL_PRECISION = 10.0  # a window with less counts for less than half
_MIN_POWER_GAINED = 0.7  # a perfect window has a power of 1


@dataclass(frozen=True, slots=True, eq=False)
class Turn:
    """Of some windows' labels against the others', about the axes that the sound can show."""

    angle_deg: float  # about the axis on which the evidence is strongest
    standard_errors: float  # how far it is from no turn: the Mahalanobis distance
    error_deg: float  # one standard error, about the axis that is shown best
    misfit: float  # the share of the sound that is unexplained with the turn, on the side with fewer windows
    unturned_misfit: float  # and without it
    as_unturned: Floats  # (windows, 3): each window's direction if it is one of those that were not turned
    as_turned: Floats


@dataclass(frozen=True, slots=True, eq=False)
class Proposal:
    """Where a full fit should start."""

    first_turned: int  # a window
    start: Floats  # the values of `fit_turn`


@dataclass(frozen=True, slots=True, eq=False)
class Scan:
    """What the linear scan found. Its errors are those of the noise alone."""

    proposal: Proposal  # the moment at which a turn would explain most
    standard_errors: float  # of that turn from none
    error_deg: float  # of a turn at a usual moment, about the axis that is shown best
    put_back_at: int | None  # the window by which a band that slipped for a while seems to be back


@dataclass(frozen=True, slots=True, eq=False)
class Slip:
    turn: Turn
    time_s: float  # the likeliest moment
    steady_until_s: float  # the last moment that is surely before it


def scan_small_slips(direct: DirectSound, response: ArrayResponse, lag_s: float, moments: Ints) -> Scan:
    """A score test of a step before each of the windows `moments`, with a fixed tilt allowed for."""
    observations = Observations.of(direct, response).lowest(_SCAN_BANDS)
    directions = labelled_directions(direct, response, lag_s)
    learnt = learn_response(observations, directions)
    moves = (LIKELY_TURN_RAD * np.cross(np.eye(3), directions[:, None])).astype(np.float32)
    tilt = linearise(observations, learnt, directions, moves)
    with_tilt = np.einsum("wvi,wui->wvu", tilt.by_move, moves)

    slopes = spectral_slopes(
        observations, learnt, moves @ observations.delays.slopes(directions).swapaxes(1, 2)
    )
    weighted = slopes * np.sqrt(2 * learnt.weight)[..., None, None]
    unprojected = (weighted.view(np.float32) @ weighted.view(np.float32).swapaxes(2, 3)).sum(
        axis=0, dtype=float
    )
    # With this basis, the information that the learnt response absorbs is a plain sum of squares.
    whitened = np.linalg.cholesky(learnt.covariance).swapaxes(1, 2) @ learnt.basis.T
    whitened *= np.sqrt(learnt.weight)[:, None]

    moments = moments[::-1]
    pulls = []
    informations = []
    absorbed = np.zeros((3, *whitened.shape[:2], slopes.shape[-1]), np.complex64)
    stop = len(direct)
    for first in moments:
        added = weighted[:, first:stop].transpose(2, 0, 1, 3)
        absorbed += real_times_complex(whitened[..., first:stop], added)
        stop = first
        flat = absorbed.view(np.float32).reshape(3, -1).astype(float)
        shared = with_tilt[first:].sum(axis=0)
        information = unprojected[first:].sum(axis=0) - flat @ flat.T + np.eye(3)
        information -= shared @ np.linalg.solve(tilt.information, shared.T)
        informations.append(information)
        pulls.append(tilt.pull[first:].sum(axis=0) - shared @ tilt.step)

    sizes, axes = np.linalg.eigh(np.array(informations))
    sizes = np.maximum(sizes, 1)  # rounding may take away the prior's share
    scores = np.sqrt(np.sum(np.einsum("nij,ni->nj", axes, np.array(pulls)) ** 2 / sizes, axis=1))
    error_deg = np.degrees(LIKELY_TURN_RAD) / np.sqrt(np.median(sizes[:, -1]))
    proposal = Proposal(int(moments[scores.argmax()]), np.zeros(_VALUES))
    put_back_at = _end_of_excursion(tilt.pull, unprojected, moments[::-1])
    return Scan(proposal, float(scores.max()), float(error_deg), put_back_at)


def _end_of_excursion(pull: Floats, information: Floats, moments: Ints) -> int | None:
    """Where the stretch between two moments that pulls hardest one way ends, if it pulls beyond noise.

    A step explains little of such a stretch. `pull` is (windows, 3) and `information` (windows, 3, 3).
    """
    edges = moments[:: 1 + len(moments) // _MAX_EXCURSION_EDGES]
    first, stop = (edges[index] for index in np.triu_indices(len(edges), 1))
    if not len(first):
        return None
    pull_so_far = np.cumsum(pull - pull.mean(axis=0), axis=0)
    information_so_far = np.cumsum(information, axis=0)
    pulls = pull_so_far[stop - 1] - pull_so_far[first - 1]
    informations = information_so_far[stop - 1] - information_so_far[first - 1] + np.eye(3)
    turns = np.linalg.solve(informations, pulls[..., None])[..., 0]
    scores = np.sqrt(np.sum(pulls * turns, axis=1))
    return int(stop[scores.argmax()]) if scores.max() > _MIN_EXCURSION_STANDARD_ERRORS else None


def propose_large_slip(
    direct: DirectSound, response: ArrayResponse, lag_s: float, moments: Ints
) -> Proposal | None:
    """The moment and turn with the most steered power under the prior, if that is far more than with none."""
    observations = Observations.of(direct, response).lowest(_SEARCH_BANDS)
    directions = labelled_directions(direct, response, lag_s)
    precision = observations.precision / (observations.precision.sum(axis=0) + _USUAL_PRECISION)
    power = np.zeros((len(_LARGE_TURNS), len(direct)))
    for row, turn in enumerate(_LARGE_TURNS):
        beams = observations.remainder(_turned(directions, turn)).sum(axis=-1)
        power[row] = np.sum(precision * np.abs(beams) ** 2, axis=0) / direct.spectra.shape[2]

    before = np.cumsum(power, axis=1)[:, moments - 1]
    after = power.sum(axis=1, keepdims=True) - before
    with_slip = before.max(axis=0) + after.max(axis=0)
    best = with_slip.argmax()
    if with_slip[best] - power.sum(axis=1).max() < _MIN_POWER_GAINED:
        return None
    start = np.zeros(_VALUES)
    start[_TILT] = _LARGE_TURNS[before[:, best].argmax()]
    start[_TURN] = _LARGE_TURNS[after[:, best].argmax()] - start[_TILT]  # exact if they share an axis
    return Proposal(int(moments[best]), start)


def slip_moments(windows: int) -> Ints:
    """The windows that might be the first after a slip. They crowd at the ends, where a slip has few."""
    count = min(windows // 2, _MAX_MOMENTS)
    share = (1 - np.cos(np.linspace(0, np.pi, count))) / 2
    return np.unique(np.rint(MIN_WINDOWS_A_SIDE + share * (windows - 2 * MIN_WINDOWS_A_SIDE)).astype(int))


def fit_turn(
    direct: DirectSound,
    response: ArrayResponse,
    lag_s: float,
    is_turned: Mask,
    placement: Ints,
    start: Floats | None = None,
) -> Turn:
    """Fit the turn of some windows, together with a change to the lag and a tilt of them all."""
    observations = Observations.of(direct, response)
    unlagged = labelled_directions(direct, response, lag_s)
    fits_lag = head_moves(direct, response)

    def directions_at(values: Floats, turned: Mask = is_turned) -> Floats:
        if fits_lag and values[_LAG]:
            directions = labelled_directions(direct, response, lag_s + LIKELY_LAG_S * values[_LAG])
        else:
            directions = unlagged
        directions = np.where(turned[:, None], _turned(directions, values[_TURN]), directions)
        return _turned(directions, values[_TILT])

    values, problem = fit_values(observations, directions_at, np.zeros(_VALUES) if start is None else start)
    covariance = problem.covariance(
        direct.event, (direct.event, EVENT_BIAS_RAD), (placement, LOUDSPEAKER_BIAS_RAD)
    )
    likely_deg = np.degrees(LIKELY_TURN_RAD)
    variances, axes = np.linalg.eigh(covariance[_TURN, _TURN])
    errors_deg = likely_deg * np.sqrt(variances)
    is_shown = errors_deg < MAX_SHOWN_ERROR_DEG
    half_turn = np.pi / LIKELY_TURN_RAD
    turn = (values[_TURN] + half_turn) % (2 * half_turn) - half_turn
    shown_deg = likely_deg * (axes.T @ turn) * is_shown
    # Noise about a poorly shown axis would swell the whole angle, so only the telling part is taken.
    telling_axis = unit(shown_deg / errors_deg**2)

    as_unturned = directions_at(values, np.zeros(len(direct), bool))
    fewer = is_turned if is_turned.mean() < 0.5 else ~is_turned
    return Turn(
        angle_deg=float(shown_deg @ telling_axis) if shown_deg.any() else 0.0,
        standard_errors=float(np.linalg.norm(shown_deg / errors_deg)),
        error_deg=float(errors_deg[0]),
        misfit=mean_misfit(observations, directions_at(values), fewer),
        unturned_misfit=mean_misfit(observations, unlagged, fewer),
        as_unturned=as_unturned,
        as_turned=directions_at(values, np.ones(len(direct), bool)),
    )


def _turned(directions: Floats, value: Floats) -> Floats:
    """By a rotation vector in units of `LIKELY_TURN_RAD`."""
    half_rad = LIKELY_TURN_RAD * value / 2
    half_angle_rad = np.linalg.norm(half_rad)
    return rotate(np.append(half_rad * np.sinc(half_angle_rad / np.pi), np.cos(half_angle_rad)), directions)


def fit_slip(direct: DirectSound, response: ArrayResponse, lag_s: float, proposal: Proposal) -> Slip:
    """Fit the turn and its moment in turn, starting from a proposal. Windows are in order of time."""
    observations = Observations.of(direct, response)
    window = np.arange(len(direct))
    first_turned = proposal.first_turned
    for _ in range(_MAX_RETIMINGS):
        turn = fit_turn(direct, response, lag_s, window >= first_turned, direct.track, proposal.start)
        fitted_at = first_turned
        first_turned, earliest = _time_turn(observations, turn, first_turned)
        if abs(first_turned - fitted_at) <= 1:
            break
    time_s = float(direct.time_s[first_turned - 1 : first_turned + 1].mean())
    return Slip(turn, time_s, float(direct.time_s[earliest - 1]) if earliest else 0.0)


def _time_turn(observations: Observations, turn: Turn, first_turned: int) -> tuple[int, int]:
    """The likeliest window to be the first after the turn, and the earliest that could be."""
    window = np.arange(len(turn.as_turned))
    directions = np.where((window >= first_turned)[:, None], turn.as_turned, turn.as_unturned)
    is_decided = np.abs(window + 0.5 - first_turned) > min(_UNDECIDED_WINDOWS, len(window) // 8)
    learnt = learn_response(observations, directions, is_decided)

    def surprise(guess: Floats) -> Floats:
        """Each window's negative log likelihood under Student's distribution, up to a factor."""
        return np.asarray(
            np.log1p(observations.precision * learnt.misfit(observations, guess) / 2).sum(axis=0)
        )

    for_turned = surprise(turn.as_unturned) - surprise(turn.as_turned)
    against_moment = np.concatenate([[0], np.cumsum(for_turned)])
    allowed = against_moment[MIN_WINDOWS_A_SIDE : len(window) - MIN_WINDOWS_A_SIDE + 1]
    likeliest = MIN_WINDOWS_A_SIDE + int(allowed.argmin())
    margin = _SURE_EVIDENCE * np.mean(np.abs(for_turned))
    earliest = int(np.argmax(against_moment <= against_moment[likeliest] + margin))
    return likeliest, earliest
