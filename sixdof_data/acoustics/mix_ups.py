"""Swapped trackers and loudspeakers, and mirrored axes: where each would put the sources."""

from collections.abc import Iterator
from dataclasses import dataclass
from enum import IntEnum
from itertools import combinations, permutations

import numpy as np

from sixdof_data.acoustics.direct_sound import DirectSound
from sixdof_data.core.arrays import Floats
from sixdof_data.core.geometry import rotate, triangle_posture
from sixdof_data.labels.labelling import LabelledTake
from sixdof_data.rig.resolved import ResolvedRig

_MAX_SOURCES = 12  # whose pairs are tried; the work grows with the square of this
_UP = np.array([0.0, 0.0, 1.0])
_UPRIGHT_COSINE = np.cos(np.radians(50))  # nobody holds their head further over for most of a take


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


@dataclass(frozen=True, slots=True, eq=False)
class Candidate:
    """A mix-up, and how things would stand if it were put right."""

    mix_up: MixUp
    source_head_m: Floats  # (windows, 3)
    is_upright: bool


def is_upright(direct: DirectSound, up_head: Floats = _UP) -> bool:
    """Whether this axis of the labelled head mostly points up, as a head's own does."""
    return bool(np.median(rotate(direct.head().quat_xyzw, up_head)[:, 2]) > _UPRIGHT_COSINE)


def mix_up_candidates(rig: ResolvedRig, labelled: LabelledTake, direct: DirectSound) -> list[Candidate]:
    source_head_m = direct.head().inverse().apply(direct.source_room_m)
    upright = is_upright(direct)
    same_posture = [*_source_swaps(labelled, direct), *_mirrors(source_head_m, rig.array.centre_head_m)]
    return [
        *_head_tracker_swaps(rig, labelled.head.headband.sides_m, direct, source_head_m),
        *(Candidate(mix_up, position_m, upright) for mix_up, position_m in same_posture),
    ]


def _head_tracker_swaps(
    rig: ResolvedRig, sides_m: Floats, direct: DirectSound, source_head_m: Floats
) -> Iterator[Candidate]:
    """Each other order of a headband's trackers."""
    if not len(sides_m):
        return
    corners_m = _triangle(sides_m)
    for order in list(permutations(range(3)))[1:]:
        T_body_true = triangle_posture(*corners_m[list(order)])
        T_head_true = rig.T_body_head.inverse() @ T_body_true @ rig.T_body_head
        upright = is_upright(direct, rotate(T_head_true.quat_xyzw, _UP))
        yield Candidate(HeadTrackerSwap(order), T_head_true.inverse().apply(source_head_m), upright)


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
