"""One take's wearer and sources, and what the trackers say of them."""

from collections.abc import Callable
from dataclasses import dataclass, field, replace
from functools import cached_property, partial
from pathlib import Path

import numpy as np

from sixdof_data.core.arrays import Floats, Mask, norm, within
from sixdof_data.core.geometry import NOMINAL_CORNERS_M, Transform, unit
from sixdof_data.rig.resolved import ResolvedRig, resolve_rig
from sixdof_data.rig.sources import FixedPlace, Source, SourcePath
from sixdof_data.simulation.movement import MARGIN_S, Trajectory
from sixdof_data.simulation.truth import write_truth
from sixdof_data.simulation.walking import (
    FARTHEST_M,
    MOUTH_HEIGHTS_M,
    NEAREST_M,
    CarriedPoint,
    Ring,
    Suits,
    draw_walk,
    walk_times_s,
)
from sixdof_data.simulation.walls import floor_reach_m, free_space_m, moved_inside_m
from sixdof_data.takes.take_writer import POLLED, Polled
from sixdof_schemas.raw import Rig
from sixdof_schemas.simulation import Imperfections, TrueImu, TrueRoom, TrueScene

# Where loudspeakers stand; our choice, which keeps them outside the walk and inside the room.
_LOWEST_STAND_M = 0.4
_HIGHEST_STAND_M = 2.4
STAND_CLEARANCE_M = 0.5  # from the wearer's path, which matters for a replayed walk
_SPARE_STANDS = 100  # drawn in case others are in the way
_PATH_POINTS = 1000

_SHORTEST_OCCLUSION_S = 0.1
_LONGEST_OCCLUSION_S = 1.5
_LONGEST_OCCLUSION_SHARE = 1 / 8  # of a short take
# A pose's standard deviations at `noise = 1`: 0.5 mm, and 0.03 degrees, which a quaternion halves.
_POSE_NOISE = np.repeat([5e-4, np.radians(0.03) / 2], [3, 4])
_DISTORTION_AT_M = 2  # where `distortion_m` is stated
_LOGGED_AROUND_S = 1  # the trackers' log reaches this far past both ends of a take
_SPARE_STAMPS = 1.05  # uneven spacings may add up to less than their mean would
# The `result` column of trackers.csv.
_TRACKING_OK = 200
_OUT_OF_RANGE = 201


@dataclass(frozen=True, eq=False)
class Scene:
    rig: Rig  # as session.toml states it
    head: Trajectory
    loudspeakers_m: Floats  # (loudspeakers, 3): the cones, in the room frame
    imperfections: Imperfections
    screws_xyzw: Floats  # how each tracker is turned on its mount: the head's, then by track
    hidden_s: Floats  # (head trackers, occlusions, 2): when each begins and ends
    session: Path = Path()  # where the rig's response is
    walks: dict[str, Trajectory] = field(default_factory=dict)  # T_room_tracker, of each tracker that walks
    imu: TrueImu | None = None
    corners_m: Floats | None = None  # of the room; without them, it is fitted around the scene

    @cached_property
    def resolved(self) -> ResolvedRig:
        return resolve_rig(self.rig, folder=self.session)

    @cached_property
    def source_paths(self) -> list[SourcePath]:
        """By DCASE track, in seconds into the take."""
        standing: list[SourcePath] = [FixedPlace(place_m) for place_m in self.loudspeakers_m]
        carried = [
            CarriedPoint(self._tracker_path(source.tracker), source.offset_tracker_m)
            for source in self.resolved.sources
            if source.moves and source.tracker
        ]
        return [*standing, *carried]

    @staticmethod
    def draw(
        rng: np.random.Generator,
        rig: Rig,
        head: Trajectory,
        seconds: float,
        flaws: Imperfections,
        corners_m: Floats | None = None,
    ) -> "Scene":
        """Tracked loudspeakers go anywhere around the wearer, and the rig's moving sources walk.

        Fixed loudspeakers stay where the rig has them.
        """
        resolved = resolve_rig(rig)
        worn = len(resolved.head_trackers)
        loudspeakers = resolved.sources[: len(rig.loudspeakers)]
        stands_m = draw_stands_m(rng, len(loudspeakers), head, seconds, corners_m)
        screws_xyzw = unit(rng.standard_normal((worn + len(resolved.sources), 4)))
        cones_m = _place_cones_m(loudspeakers, stands_m, screws_xyzw[worn:])
        hidden_s = _draw_occlusions_s(rng, worn, seconds, flaws.occlusions)
        scene = Scene(rig, head, cones_m, flaws, screws_xyzw, hidden_s, corners_m=corners_m)
        return scene.with_walks(rng, seconds, partial(is_clear_of, head))._with_stands_inside()

    def carried_m(self, tracker: str) -> Floats:
        """(n, 3) at 0 s: the sources on this tracker in the order of their tracks, so loudspeakers first."""
        paths = zip(self.resolved.sources, self.source_paths, strict=True)
        return np.vstack(
            [path.position_room_m(np.zeros(1)) for source, path in paths if source.tracker == tracker]
        )

    def _with_stands_inside(self) -> "Scene":
        """A stand is clear of the walls already, but the other sources on its tracker may not be."""
        cones_m = self.loudspeakers_m.copy()
        for tracker in self.rig.loudspeaker_trackers:
            on_it = [one.tracker == tracker for one in self.rig.loudspeakers.values()]
            cones_m[on_it] = moved_inside_m(self.carried_m(tracker), self.corners_m)[: sum(on_it)]
        return replace(self, loudspeakers_m=cones_m)

    def with_walks(
        self, rng: np.random.Generator, seconds: float, suits: Suits, level_m: float | None = None
    ) -> "Scene":
        """The scene with a new walk for each tracker that carries only moving sources.

        With `level_m`, their mouths stay at exactly that height.
        """
        walks = {}
        for tracker in self.resolved.source_trackers:
            if tracker in self.rig.loudspeaker_trackers:
                continue
            height_m = rng.uniform(*MOUTH_HEIGHTS_M) if level_m is None else level_m
            offsets_m = np.array(
                [one.offset_tracker_m for one in self.resolved.sources if one.tracker == tracker]
            )
            spread_m = norm(offsets_m - offsets_m[0]).max()
            ring = Ring(np.minimum(FARTHEST_M, floor_reach_m(self.corners_m) - spread_m), height_m)
            T_room_mouth = draw_walk(rng, seconds, ring, suits, bobs=level_m is None)
            T_room_tracker = T_room_mouth @ self._mount_of(tracker)
            walks[tracker] = Trajectory(walk_times_s(seconds), T_room_tracker.as_array())
        return replace(self, walks=walks)

    def track(self, rng: np.random.Generator, time_s: Floats) -> Polled:
        """Every tracker's reading at each of the sorted times, stamped with seconds into the take."""
        rig = self.resolved
        true_pose = np.stack([*self._head_tracker_poses(time_s), *self._source_tracker_poses(time_s)], axis=1)
        pose = self._as_measured(rng, true_pose)
        readings = np.zeros(pose.shape[:2], POLLED)  # (times, trackers)
        readings["time_s"] = time_s[:, None]
        readings["tracker"] = [name.encode() for name in (*rig.head_trackers, *rig.source_trackers)]
        readings["pose"] = rig.axes.raw_poses(pose)
        readings["battery"] = 1
        readings["valid"] = True
        for tracker, spans_s in enumerate(self.hidden_s):
            readings["valid"][:, tracker] = ~within(time_s, spans_s)
        readings["result"] = np.where(readings["valid"], _TRACKING_OK, _OUT_OF_RANGE)
        readings["pose"][~readings["valid"]] = 0
        return readings.ravel()

    def stamps_s(self, rng: np.random.Generator, seconds: float) -> Floats:
        """Uneven times of reading, from a second before a take until a second after it."""
        jitter = self.imperfections.jitter
        rate_hz = self.imperfections.rate_hz
        count = int((seconds * _SPARE_STAMPS + MARGIN_S) * rate_hz)
        logged_s = np.cumsum(rng.uniform(1 - jitter, 1 + jitter, count)) / rate_hz
        return logged_s[logged_s < seconds + 2 * _LOGGED_AROUND_S] - _LOGGED_AROUND_S

    def write_truth(
        self, session: Path, folder: Path, start_s: float = 0, room: TrueRoom | None = None
    ) -> None:
        """Beside a written take, whose audio begins `start_s` into this scene."""
        stated = TrueScene(
            loudspeakers_m=self.loudspeakers_m.tolist(),
            imperfections=self.imperfections.model_dump(),
            imu=self.imu,
            room=room,
        )
        write_truth(session, folder, self.head, self.source_paths, stated, start_s)

    def _head_tracker_poses(self, time_s: Floats) -> list[Floats]:
        """(times, 7) for each, with the latency and the headband's tilt that the rig does not state."""
        T_stated_head = Transform.from_euler([0, 0, 0], self.imperfections.mounting_deg)
        T_body_head = self.resolved.T_body_head @ T_stated_head
        T_room_body = self.head(time_s - self.imperfections.latency_s) @ T_body_head.inverse()
        if len(self.resolved.head_trackers) == 1:
            return [T_room_body.as_array()]
        return [
            (T_room_body @ Transform(corner_m, self.screws_xyzw[tracker])).as_array()
            for tracker, corner_m in enumerate(NOMINAL_CORNERS_M)
        ]

    def _source_tracker_poses(self, time_s: Floats) -> list[Floats]:
        """(times, 7) for each, with the same latency."""
        shown_s = time_s - self.imperfections.latency_s
        return [self._tracker_path(tracker)(shown_s).as_array() for tracker in self.resolved.source_trackers]

    def _tracker_path(self, tracker: str) -> Callable[[Floats], Transform]:
        """T_room_tracker at any times. One that carries a loudspeaker stands still."""
        if tracker in self.walks:
            return self.walks[tracker]
        mount = self._mount_of(tracker)
        cone_m = self.loudspeakers_m[self._first_track_on(tracker)]
        pose = Transform(cone_m + mount.position_m, mount.quat_xyzw).as_array()
        return lambda time_s: Transform.from_array(np.tile(pose, (len(time_s), 1)))

    def _mount_of(self, tracker: str) -> Transform:
        """T_source_tracker, for the first source that the tracker carries."""
        track = self._first_track_on(tracker)
        screw = Transform(np.zeros(3), self.screws_xyzw[len(self.resolved.head_trackers) + track])
        return Transform(-screw.apply(self.resolved.sources[track].offset_tracker_m), screw.quat_xyzw)

    def _first_track_on(self, tracker: str) -> int:
        return [source.tracker for source in self.resolved.sources].index(tracker)

    def _as_measured(self, rng: np.random.Generator, true_pose: Floats) -> Floats:
        """(..., 7) poses, pushed outwards by the cube of their distance from the centre, and with noise."""
        pose = true_pose.copy()
        squared_radius_m2 = np.sum(pose[..., :2] ** 2, axis=-1, keepdims=True)
        pose[..., :2] *= 1 + self.imperfections.distortion_m / _DISTORTION_AT_M**3 * squared_radius_m2
        pose += rng.standard_normal(pose.shape) * self.imperfections.noise * _POSE_NOISE
        return Transform.from_array(pose).as_array()  # with unit quaternions again


def is_clear_of(head: Trajectory, time_s: Floats, places_m: Floats) -> Mask:
    """Whether someone at each of (n, 3) places is out of the wearer's way at (n,) times."""
    return norm((places_m - head(time_s).position_m)[:, :2]) >= STAND_CLEARANCE_M


def draw_stands_m(
    rng: np.random.Generator, count: int, head: Trajectory, seconds: float, corners_m: Floats | None
) -> Floats:
    """(count, 3) places around the room's centre, clear of the wearer's path if there are enough such."""
    lowest = [0, NEAREST_M, _LOWEST_STAND_M]
    highest = [2 * np.pi, FARTHEST_M, _HIGHEST_STAND_M]
    azimuth, radius_m, height_m = rng.uniform(lowest, highest, (count + _SPARE_STANDS, 3)).T
    places_m: Floats = np.column_stack([radius_m * np.cos(azimuth), radius_m * np.sin(azimuth), height_m])
    low_m, high_m = free_space_m(corners_m)
    places_m = np.clip(places_m, low_m, high_m)
    path_m = head(np.linspace(0, seconds, _PATH_POINTS)).position_m
    in_the_way = norm(places_m[:, None] - path_m).min(axis=1) < STAND_CLEARANCE_M
    return places_m[np.argsort(in_the_way, kind="stable")[:count]]


def _place_cones_m(sources: tuple[Source, ...], stands_m: Floats, screws_xyzw: Floats) -> Floats:
    """(sources, 3). Loudspeakers on one tracker share the stand of the first, apart by their offsets."""
    carriers = [source.tracker for source in sources]
    cones_m = np.empty_like(stands_m)
    for track, source in enumerate(sources):
        if source.position_room_m is not None:
            cones_m[track] = source.position_room_m
        else:
            first = carriers.index(source.tracker)
            from_first_m = source.offset_tracker_m - sources[first].offset_tracker_m
            cones_m[track] = Transform(stands_m[first], screws_xyzw[first]).apply(from_first_m)
    return cones_m


def _draw_occlusions_s(rng: np.random.Generator, trackers: int, seconds: float, a_minute: float) -> Floats:
    """(trackers, occlusions, 2). Their number is rounded at random, so that short takes keep the rate."""
    count = int(a_minute * seconds / 60 + rng.random())
    starts_s = rng.uniform(0, seconds, (trackers, count))
    longest_s = min(_LONGEST_OCCLUSION_S, seconds * _LONGEST_OCCLUSION_SHARE)
    lengths_s = rng.uniform(_SHORTEST_OCCLUSION_S, longest_s, starts_s.shape)
    return np.stack([starts_s, starts_s + lengths_s], axis=-1)
