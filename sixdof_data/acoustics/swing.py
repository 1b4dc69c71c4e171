"""Measuring how the sound of a take's events swings as the head turns, without knowing what was played."""

from dataclasses import dataclass
from itertools import combinations, product

import numpy as np

from sixdof_data.acoustics.event_phases import EventPhases
from sixdof_data.acoustics.swing_consistency import Consistency, measure_consistency
from sixdof_data.acoustics.swing_rivals import GRID, fit_directions, nearest_cells
from sixdof_data.core.arrays import Floats, Ints, norm
from sixdof_data.core.geometry import unit
from sixdof_data.labels.labelling import LabelledTake
from sixdof_data.rig.resolved import ResolvedRig
from sixdof_data.rig.response import ArrayResponse

MAX_LAG_S = 2.0
_LAG_STEP_S = 0.05  # or one label frame, if that is longer
_MIN_APERTURE_M = 0.01  # microphones closer together than this tell no direction
_MAX_SWAPPED_SOURCES = 8  # whose pairs are tried; the work grows with the square of this
_LEFT_FOR_RIGHT = np.array([1, -1, 1])
_FRONT_FOR_BACK = np.array([-1, 1, 1])


@dataclass(frozen=True, slots=True, eq=False)
class Hypotheses:
    """How well each explains the sound through the array's response: (stretches,) parts of a correlation."""

    lagged: Floats  # (lags, stretches): the labels, at each lag
    left_for_right: Floats
    front_for_back: Floats
    half_turn: Floats  # both of those at once
    swapped: dict[tuple[int, int], Floats]  # by the two tracks that change places
    elsewhere: Floats  # the head turns as labelled, but each source is at its best other azimuth
    reversed_turns: Floats  # the same, with the head turning the other way
    head_still: Floats  # each source stays in its best direction from the head
    by_channel: Floats  # (chosen channels,): the labels' whole fit in each one's pairs
    free_fit: float  # about the most that any labels could reach


@dataclass(frozen=True, slots=True, eq=False)
class Swing:
    """At a lag of t, each window is given the direction that the trackers show t later."""

    lag_s: Floats  # (lags,), with 0 in the middle
    moved_deg: Floats  # (lags,): the median angle by which each lag moves the labels
    consistency: Consistency
    hypotheses: Hypotheses | None  # None if the rig does not place its microphones
    over_pauses_db: float

    @property
    def no_lag(self) -> int:
        """Its index."""
        return len(self.lag_s) // 2


def label_spread_deg(rig: ResolvedRig, labelled: LabelledTake, labels: Ints) -> float:
    """About the RMS angle between these labels and their own source's mean direction."""
    directions = _directions(rig, labelled, labelled.active[labels, 0], labelled.source_room_m[labels])
    track = labelled.active[labels, 2]
    for one in np.unique(track):
        directions[track == one] -= directions[track == one].mean(axis=0)
    return float(np.degrees(np.sqrt(np.mean(norm(directions) ** 2))))


def measure_swing(rig: ResolvedRig, labelled: LabelledTake, phases: EventPhases) -> Swing:
    """Compare the phases with the labels at every lag, and with their rivals."""
    step_frames = max(round(_LAG_STEP_S * labelled.fps), 1)
    steps = int(MAX_LAG_S * labelled.fps / step_frames)
    lag_frames = np.arange(-steps, steps + 1) * step_frames
    lagged = _lagged_directions(rig, labelled, phases.label, lag_frames)
    cosines = np.sum(lagged * lagged[steps], axis=2).clip(-1, 1)
    return Swing(
        lag_s=lag_frames / labelled.fps,
        moved_deg=np.degrees(np.arccos(np.median(cosines, axis=1))),
        consistency=measure_consistency(labelled, phases, lagged),
        hypotheses=_fit_hypotheses(rig, labelled, phases, lagged),
        over_pauses_db=phases.over_pauses_db,
    )


def _lagged_directions(rig: ResolvedRig, labelled: LabelledTake, labels: Ints, lag_frames: Ints) -> Floats:
    """(lags, labels, 3). The tracker of a moving source lags as the head's trackers do."""
    frame, _, track = labelled.active[labels].T
    lagged_frame = frame + lag_frames[:, None]
    source_room_m = np.tile(labelled.source_room_m[labels], (len(lag_frames), 1, 1))
    for moving, path_room_m in labelled.moving_room_m.items():
        own = track == moving
        source_room_m[:, own] = path_room_m.take(lagged_frame[:, own], axis=0, mode="clip")
    return _directions(rig, labelled, lagged_frame, source_room_m)


def _directions(rig: ResolvedRig, labelled: LabelledTake, frame: Ints, source_room_m: Floats) -> Floats:
    """(..., n, 3) unit vectors from the array, for (..., n) frames; zero where the pose is unknown."""
    inside = frame.clip(0, len(labelled.kept) - 1)
    source_head_m = labelled.head.T_room_head[inside].inverse().apply(source_room_m)
    toward = unit(source_head_m - rig.array.centre_head_m)
    is_known = (frame == inside) & labelled.kept[inside] & np.isfinite(toward).all(axis=-1)
    return np.where(is_known[..., None], toward, 0)


def _response(rig: ResolvedRig) -> ArrayResponse | None:
    """A measured one only if it covers every direction, since the rivals may point anywhere."""
    if rig.response.is_measured and rig.response.covers(GRID).all():
        return rig.response
    placed_m = rig.microphones_head_m
    if placed_m is None or np.ptp(placed_m, axis=0).max() < _MIN_APERTURE_M:
        return None
    return rig.array


def _fit_hypotheses(
    rig: ResolvedRig, labelled: LabelledTake, phases: EventPhases, lagged: Floats
) -> Hypotheses | None:
    response = _response(rig)
    if response is None:
        return None
    fits = fit_directions(phases, response)
    frame, _, track = labelled.active[phases.label].T
    toward = lagged[len(lagged) // 2]

    def fit(directions: Floats) -> Floats:
        return fits.by_stretch(nearest_cells(directions))

    def fit_at_best_azimuths(directions: Floats) -> Floats:
        return fits.by_stretch(fits.best_turned(nearest_cells(directions), track))

    swapped = {}
    for one, other in combinations(np.unique(track)[:_MAX_SWAPPED_SOURCES].tolist(), 2):
        source_room_m = labelled.source_room_m[phases.label]
        for logged, sounding in (one, other), (other, one):
            own = track == logged
            source_room_m[own] = labelled.loudspeaker_m(sounding, (frame[own] + 0.5) / labelled.fps)
        swapped[one, other] = fit(_directions(rig, labelled, frame, source_room_m))

    # A mirrored room turns the head the other way. Sources with typed positions are not mirrored with it.
    reversed_turns = [fit_at_best_azimuths(toward * _LEFT_FOR_RIGHT)]
    for room_mirror, head_mirror in product((_LEFT_FOR_RIGHT, _FRONT_FOR_BACK), repeat=2):
        mirrored_room_m = labelled.source_room_m[phases.label] * room_mirror
        reversed_turns.append(fit(_directions(rig, labelled, frame, mirrored_room_m) * head_mirror))
    return Hypotheses(
        lagged=fit(lagged),
        left_for_right=fit(toward * _LEFT_FOR_RIGHT),
        front_for_back=fit(toward * _FRONT_FOR_BACK),
        half_turn=fit(toward * _LEFT_FOR_RIGHT * _FRONT_FOR_BACK),
        swapped=swapped,
        elsewhere=fit_at_best_azimuths(toward),
        reversed_turns=max(reversed_turns, key=lambda parts: float(parts.sum())),
        head_still=fits.by_stretch(fits.best_fixed(track)),
        by_channel=fits.by_channel(nearest_cells(toward)),
        free_fit=fits.free_fit,
    )
