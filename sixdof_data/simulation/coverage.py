"""Keep a scene's direct sound within the directions that a measured response covers.

The loudspeakers are moved first, and the walkers take other ways. If that will not do, the head is kept
level with the sources at its height, and then its turns are narrowed. The true poses and labels are those
of the scene that results.
"""

from collections.abc import Iterator
from dataclasses import replace
from functools import partial

import numpy as np

from sixdof_data.core.arrays import Floats, Mask, norm
from sixdof_data.core.errors import SixdofError
from sixdof_data.core.geometry import Transform, unit
from sixdof_data.rig.direction_mesh import even_directions
from sixdof_data.rig.response import ArrayResponse
from sixdof_data.simulation.movement import MARGIN_S, Trajectory
from sixdof_data.simulation.scene import STAND_CLEARANCE_M, Scene, draw_stands_m, is_clear_of
from sixdof_data.simulation.walls import moved_inside_m

# These are our choices.
_RATE_HZ = 50  # at which a head's path is followed
_SCREENED_POSES = 100  # every place is tried at this many poses, and only a promising one at all of them
_CANDIDATE_STANDS = 400
_WALK_TRIES = 3  # with each head
_SPHERE_DIRECTIONS = 2000
_RING_SHARE = 0.1  # a response that covers less of the sphere than this always gets a level head
_YAW_RANGES_DEG = (np.inf, 120, 80, 40, 0)  # from the head's leftmost turn to its rightmost; tried in turn


def coverage_notes(response: ArrayResponse) -> list[str]:
    share = _covered_share(response)
    if share == 1:
        return []
    return [
        f"the response covers {int(share * 100)}% of all directions. To keep the direct sound within those, "
        "loudspeakers are placed to suit, and where need be the head stays level and turns less. "
        "Reflections from elsewhere use the nearest measurement"
    ]


def _covered_share(response: ArrayResponse) -> float:
    return float(response.covers(even_directions(_SPHERE_DIRECTIONS)).mean())


def within_coverage(scene: Scene, rng: np.random.Generator, seconds: float, *, is_replay: bool) -> Scene:
    """The scene, changed as little as will do. A replayed motion and fixed loudspeakers never change."""
    time_s = np.linspace(0, seconds, int(seconds * _RATE_HZ) + 2)
    for head, height_m in _heads_to_try(scene, seconds, is_replay):
        stands_m = draw_stands_m(rng, _CANDIDATE_STANDS, head, seconds, scene.corners_m)
        cones_m = _place_loudspeakers(scene, head(time_s), stands_m, height_m)
        if cones_m is None:
            continue
        placed = replace(scene, head=head, loudspeakers_m=cones_m)
        for _ in range(_WALK_TRIES):
            walked = placed.with_walks(rng, seconds, partial(_suits_a_walker, placed), height_m)
            moving = walked.source_paths[len(cones_m) :]
            if all(_is_heard(walked, time_s, path.position_room_m(time_s)).all() for path in moving):
                return walked
    remedies = ["give a response that covers more"]
    if is_replay:
        remedies.append("leave out --trajectory")
    if len(scene.rig.loudspeaker_trackers) < len(scene.rig.loudspeakers):
        remedies.append("let --loudspeakers place them freely")
    if not is_replay:
        remedies.append("try --subset stat")
    raise SixdofError(
        f"{scene.resolved.response_path} does not cover the directions from which the sources would be "
        f"heard; {', or '.join(remedies)}."
    )


def _heads_to_try(scene: Scene, seconds: float, is_replay: bool) -> Iterator[tuple[Trajectory, float | None]]:
    """Each with the height of its loudspeakers, or None for any."""
    response = scene.resolved.response
    time_s = np.arange(-MARGIN_S, seconds + MARGIN_S, 1 / _RATE_HZ)
    T_room_head = scene.head(time_s)
    ears_height_m = float(T_room_head.apply(response.centre_head_m)[:, 2].mean())
    if is_replay or _covered_share(response) >= _RING_SHARE:
        yield scene.head, None
    if is_replay:
        yield scene.head, ears_height_m
        return

    position_m = T_room_head.position_m.copy()
    position_m[:, 2] = ears_height_m - response.centre_head_m[2]
    front = T_room_head.apply(np.array([1.0, 0, 0])) - T_room_head.position_m
    yaw_deg = np.degrees(np.unwrap(np.arctan2(front[:, 1], front[:, 0])))
    middle_deg = (yaw_deg.max() + yaw_deg.min()) / 2
    for range_deg in _YAW_RANGES_DEG:
        angles_deg = np.zeros((len(time_s), 3))
        angles_deg[:, 0] = middle_deg + (yaw_deg - middle_deg) * min(range_deg / np.ptp(yaw_deg), 1)
        yield Trajectory(time_s, Transform.from_euler(position_m, angles_deg).as_array()), ears_height_m


def _place_loudspeakers(
    scene: Scene, T_room_head: Transform, stands_m: Floats, height_m: float | None
) -> Floats | None:
    """(loudspeakers, 3) cones that are covered at every pose, or None. Those on one tracker move together."""
    rig = scene.resolved
    poses = T_room_head.as_array()
    screened = Transform.from_array(poses[:: 1 + len(poses) // _SCREENED_POSES])
    carriers = np.array([one.tracker or "" for one in scene.rig.loudspeakers.values()], str)
    trackers = scene.rig.loudspeaker_trackers
    cones_m = scene.loudspeakers_m.copy()
    if not _is_covered(rig.response, T_room_head, cones_m[carriers == ""]).all():
        return None
    shares_m = np.array_split(stands_m, len(trackers) or 1)  # so that no two get the same stand
    for tracker, own_stands_m in zip(trackers, shares_m, strict=False):
        carried_m = scene.carried_m(tracker)
        first_cones_m = np.vstack([carried_m[0], own_stands_m])
        if height_m is not None:
            first_cones_m[:, 2] = height_m
        choices_m = first_cones_m[:, None] + (carried_m - carried_m[0])  # (stands, carried, 3)
        choices_m = moved_inside_m(choices_m, scene.corners_m)
        clear = norm(choices_m[:, :1] - screened.position_m).min(axis=1) >= STAND_CLEARANCE_M
        promising = clear & _is_covered(rig.response, screened, choices_m).all(axis=1)
        covered = (one for one in choices_m[promising] if _is_covered(rig.response, T_room_head, one).all())
        chosen_m = next(covered, None)
        if chosen_m is None:
            return None
        on_it = carriers == tracker
        cones_m[on_it] = chosen_m[: on_it.sum()]
    return cones_m


def _suits_a_walker(scene: Scene, time_s: Floats, places_m: Floats) -> Mask:
    return is_clear_of(scene.head, time_s, places_m) & _is_heard(scene, time_s, places_m)


def _is_heard(scene: Scene, time_s: Floats, places_m: Floats) -> Mask:
    """Which of (n, 3) places in the room lie in a covered direction at their own (n,) times."""
    response = scene.resolved.response
    from_centre_m = scene.head(time_s).inverse().apply(places_m) - response.centre_head_m
    return np.asarray(response.covers(unit(from_centre_m)))


def _is_covered(response: ArrayResponse, T_room_head: Transform, places_m: Floats) -> Mask:
    """Which of (..., 3) places in the room are heard from a covered direction at all the poses."""
    from_centre_m = T_room_head.inverse().apply(places_m[..., None, :]) - response.centre_head_m
    return np.asarray(response.covers(unit(from_centre_m)).all(axis=-1))
