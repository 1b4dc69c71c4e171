"""Swapped trackers and loudspeakers, and mirrored axes: trying each against the sound."""

from collections.abc import Iterator
from dataclasses import dataclass
from enum import IntEnum
from itertools import combinations, permutations

import numpy as np

from sixdof_data.acoustics.direct_sound import DirectSound
from sixdof_data.acoustics.steered_response import SteeredResponse
from sixdof_data.core.arrays import Floats
from sixdof_data.core.geometry import triangle_posture, unit
from sixdof_data.labels.labelling import LabelledTake
from sixdof_data.rig.resolved import ResolvedRig

_MAX_SOURCES = 12  # whose pairs are tried; the work grows with the square of this


@dataclass(frozen=True, slots=True)
class HeadTrackerSwap:
    order: tuple[int, ...]  # for top, left and right: which of the rig's head trackers is really there


@dataclass(frozen=True, slots=True)
class SourceSwap:
    track: int
    other_track: int


class Mirror(IntEnum):
    """The value is the head axis that is reversed."""

    LEFT_RIGHT = 1
    FRONT_BACK = 0


MixUp = HeadTrackerSwap | SourceSwap | Mirror


@dataclass(frozen=True, slots=True)
class MixUpFit:
    """Each excess is the mean misfit beyond that of each window's own best direction."""

    mix_up: MixUp
    excess: float
    labels_excess: float


def fit_mix_ups(
    rig: ResolvedRig, labelled: LabelledTake, direct: DirectSound, steered: SteeredResponse, acoustic: Floats
) -> list[MixUpFit]:
    """Every mix-up, the best first. `steered` and the unit vectors `acoustic` belong to `direct`."""
    centre_m = rig.array.centre_head_m
    source_head_m = direct.head().inverse().apply(direct.source_room_m)
    least_misfit = steered.climb(acoustic).misfit

    def excess(position_head_m: Floats) -> float:
        misfit = steered.match(unit(position_head_m - centre_m)).misfit
        return float(np.average(misfit - least_misfit, weights=steered.trust))

    candidates = [
        *_head_tracker_swaps(rig, labelled.head.headband.sides_m, source_head_m),
        *_source_swaps(labelled, direct),
        *_mirrors(source_head_m, centre_m),
    ]
    labels_excess = excess(source_head_m)
    fits = [MixUpFit(mix_up, excess(position_m), labels_excess) for mix_up, position_m in candidates]
    return sorted(fits, key=lambda fit: fit.excess)


def _head_tracker_swaps(
    rig: ResolvedRig, sides_m: Floats, source_head_m: Floats
) -> Iterator[tuple[MixUp, Floats]]:
    """Each other order of a headband's trackers, with the sources' (windows, 3) positions under it."""
    if not len(sides_m):
        return
    corners_m = _triangle(sides_m)
    for order in list(permutations(range(3)))[1:]:
        T_body_true = triangle_posture(*corners_m[list(order)])
        T_head_true = rig.T_body_head.inverse() @ T_body_true @ rig.T_body_head
        yield HeadTrackerSwap(order), T_head_true.inverse().apply(source_head_m)


def _source_swaps(labelled: LabelledTake, direct: DirectSound) -> Iterator[tuple[MixUp, Floats]]:
    T_head_room = direct.head().inverse()
    tracks = np.unique(labelled.active[:, 2])[:_MAX_SOURCES].tolist()
    for one, other in combinations(tracks, 2):
        swapped_room_m = direct.source_room_m.copy()
        for logged, sounding in (one, other), (other, one):
            rows = direct.track == logged
            swapped_room_m[rows] = labelled.loudspeaker_m(sounding, direct.time_s[rows])
        swapped_room_m = np.where(np.isnan(swapped_room_m), direct.source_room_m, swapped_room_m)
        yield SourceSwap(one, other), T_head_room.apply(swapped_room_m)


def _mirrors(source_head_m: Floats, centre_m: Floats) -> Iterator[tuple[MixUp, Floats]]:
    for mirror in Mirror:
        signs = np.ones(3)
        signs[mirror.value] = -1
        yield mirror, centre_m + (source_head_m - centre_m) * signs


def _triangle(sides_m: Floats) -> Floats:
    """The top, left and right corners in the triangle's own frame."""
    to_left_m, to_right_m, base_m = sides_m
    across_m = (to_right_m**2 - to_left_m**2) / (2 * base_m)
    rise_m = np.sqrt(to_left_m**2 - (base_m / 2 - across_m) ** 2)
    corners_m = np.array([[0, across_m, rise_m], [0, base_m / 2, 0], [0, -base_m / 2, 0]])
    result: Floats = corners_m - corners_m.mean(axis=0)
    return result
