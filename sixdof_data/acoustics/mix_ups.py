"""Swapped trackers and loudspeakers, and mirrored axes: trying each against the sound."""

from collections.abc import Iterator
from itertools import combinations, permutations

import numpy as np

from sixdof_data.acoustics.direct_sound import Heard
from sixdof_data.acoustics.steering import Steering
from sixdof_data.core.arrays import Floats
from sixdof_data.core.geometry import triangle_posture, unit
from sixdof_data.labels.labelling import LabelledTake
from sixdof_data.rig.sphere import RigidSphere
from sixdof_data.takes.folders import RawTake
from sixdof_schemas.findings import Fault


def find_mix_up(take: RawTake, labelled: LabelledTake, array: RigidSphere, heard: Heard) -> Iterator[Fault]:
    """The one mix-up that best explains the sound, if any does."""
    rig, centre_m = take.session.settings.rig, np.array(array.centre_m)
    T_head_room, names = heard.head().inverse(), list(rig.loudspeakers)
    source_head_m = T_head_room.apply(heard.source_room_m)
    guesses: list[tuple[Fault, Floats]] = []
    if len(sides_m := labelled.head.headband.sides_m):
        corners_m, T_body_head = _triangle(sides_m), take.session.rig.T_body_head
        for order in list(permutations(range(3)))[1:]:
            moved = [
                role
                for role, at, now in zip(("top", "left", "right"), order, range(3), strict=True)
                if at != now
            ]
            fix = ", ".join(
                f'{role} = "{rig.head.trackers[at]}"'
                for role, at in zip(("top", "left", "right"), order, strict=True)
            )
            T_head_true = T_body_head.inverse() @ triangle_posture(*corners_m[list(order)]) @ T_body_head
            fault = Fault(
                kind="swapped_head_trackers",
                cause=f"the {' and '.join(moved)} head trackers are swapped",
                remedy=f"write {fix} in session.toml",
            )
            guesses.append((fault, T_head_true.inverse().apply(source_head_m)))
    for one, other in combinations(np.unique(labelled.active[:, 2])[:12].tolist(), 2):
        source_room_m = heard.source_room_m.copy()
        for logged, sounding in (one, other), (other, one):
            source_room_m[heard.track == logged] = labelled.loudspeaker_m(
                sounding, heard.time_s[heard.track == logged]
            )
        fault = Fault(
            kind="swapped_loudspeakers",
            cause=f"loudspeakers {names[one]} and {names[other]} are swapped",
            remedy="exchange their trackers or positions in session.toml",
        )
        guesses.append(
            (fault, T_head_room.apply(np.where(np.isnan(source_room_m), heard.source_room_m, source_room_m)))
        )
    for axis, way in (1, "left for right"), (0, "front for back"):
        fault = Fault(
            kind="mirrored",
            cause=f"the sound is the labels' mirror image, {way}",
            remedy="check axes in session.toml, and the channels' order",
        )
        guesses.append((fault, centre_m + (source_head_m - centre_m) * (1 - 2 * np.eye(3)[axis])))

    labelled_toward = unit(source_head_m - centre_m)
    for highest_hz in np.inf, 1500:  # then with wide peaks, in case some lag or tilt hides it
        steering = Steering(array, heard, highest_hz)
        best = steering.locate(labelled_toward)[1].score
        towards = [labelled_toward, *(unit(source_m - centre_m) for _, source_m in guesses)]
        as_labelled, *misfits = (steering.trust @ (best - steering.fit(toward).score) for toward in towards)
        if min(misfits) < 0.25 * as_labelled:
            yield guesses[np.argmin(misfits)][0]
            return


def _triangle(sides_m: Floats) -> Floats:
    """The top, left and right corners in the triangle's own frame."""
    to_left_m, to_right_m, base_m = sides_m
    across_m = (to_right_m**2 - to_left_m**2) / (2 * base_m)
    rise_m = np.sqrt(to_left_m**2 - (base_m / 2 - across_m) ** 2)
    corners_m = np.array([[0, across_m, rise_m], [0, base_m / 2, 0], [0, -base_m / 2, 0]])
    result: Floats = corners_m - corners_m.mean(axis=0)
    return result
