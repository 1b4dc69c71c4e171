"""One take's wearer and loudspeakers: what the trackers say of them, and the truth."""

from dataclasses import dataclass
from pathlib import Path

import numpy as np

from sixdof_data.core.arrays import Floats, norm, within
from sixdof_data.core.atomic import atomic_output
from sixdof_data.core.geometry import (
    NOMINAL_CORNERS_M,
    Transform,
    spherical,
    unit,
)
from sixdof_data.core.toml_files import write_toml
from sixdof_data.labels.activity import read_activity, sounding_s
from sixdof_data.labels.label_array import active_frames
from sixdof_data.rig.axes import AXES
from sixdof_data.rig.resolved import resolve_rig
from sixdof_data.simulation.movement import MARGIN_S, Trajectory
from sixdof_data.takes.folders import read_session, read_take
from sixdof_data.takes.take_writer import POLLED, Polled
from sixdof_schemas import simulation
from sixdof_schemas.built import LabelRow
from sixdof_schemas.columns import column_names
from sixdof_schemas.raw import Rig
from sixdof_schemas.simulation import Imperfections

TRUTH_FPS = 20
_POSE_RATE_HZ = 50
_TRACKING_OK, _OUT_OF_RANGE = 200, 201


@dataclass(frozen=True, slots=True, eq=False)
class Scene:
    rig: Rig
    head: Trajectory
    loudspeakers_m: Floats
    imperfections: Imperfections
    screws_xyzw: Floats  # how each tracker is turned on its mount: the head's, then the loudspeakers'
    hidden_s: Floats  # (head trackers, n, 2)

    @staticmethod
    def draw(
        rng: np.random.Generator, rig: Rig, head: Trajectory, seconds: float, flaws: Imperfections
    ) -> "Scene":
        """Tracked loudspeakers go anywhere around the wearer; fixed ones stay where the rig has them."""
        count, worn = len(rig.loudspeakers), len(rig.head.trackers)
        angle, radius_m, height_m = rng.uniform([0, 1.3, 0.4], [2 * np.pi, 2.2, 2.4], (count + 100, 3)).T
        places_m = np.column_stack([radius_m * np.cos(angle), radius_m * np.sin(angle), height_m])
        path_m = head(np.linspace(0, seconds, 1000)).position_m
        in_the_way = norm(places_m[:, None] - path_m).min(axis=1) < 0.5  # of a replayed walk
        places_m = places_m[np.argsort(in_the_way, kind="stable")[:count]]
        carried: dict[str, int] = {}
        screws_xyzw = unit(rng.standard_normal((worn + count, 4)))
        for track, one in enumerate(rig.loudspeakers.values()):
            if one.tracker is None:
                places_m[track] = AXES[rig.axes].built_vectors(one.position or ())
            else:  # loudspeakers on one stand share its place
                stand = carried.setdefault(one.tracker, track)
                offset_m = AXES[rig.axes].built_vectors(one.offset) - _offset_m(rig, stand)
                places_m[track] = Transform(places_m[stand], screws_xyzw[worn + stand]).apply(offset_m)
        occlusions = int(flaws.occlusions * seconds / 60 + rng.random())
        starts_s = rng.uniform(0, seconds, (worn, occlusions))
        hidden_s = np.stack(
            [starts_s, starts_s + rng.uniform(0.1, min(1.5, seconds / 8), starts_s.shape)], axis=-1
        )
        return Scene(rig, head, places_m, flaws, screws_xyzw, hidden_s)

    def track(self, rng: np.random.Generator, time_s: Floats) -> Polled:
        """Every tracker's reading at each of the sorted times, stamped with seconds into the take."""
        rig, flaws, worn = self.rig, self.imperfections, len(self.rig.head.trackers)
        T_body_head = resolve_rig(rig).T_body_head @ Transform.from_euler([0, 0, 0], flaws.mounting_deg)
        T_room_body = self.head(time_s - flaws.latency_s) @ T_body_head.inverse()
        mounts = [Transform(NOMINAL_CORNERS_M[one], self.screws_xyzw[one]) for one in range(worn)]
        poses = [(T_room_body @ mount if worn > 1 else T_room_body).as_array() for mount in mounts]
        carriers = [one.tracker for one in rig.loudspeakers.values()]
        for track in map(carriers.index, rig.loudspeaker_trackers):
            T_room_cone = Transform(self.loudspeakers_m[track], self.screws_xyzw[worn + track])
            T_room_tracker = T_room_cone @ Transform.from_euler(-_offset_m(rig, track), [0, 0, 0])
            poses.append(np.tile(T_room_tracker.as_array(), (len(time_s), 1)))
        pose = np.stack(poses, axis=1)
        pose[..., :2] *= 1 + flaws.distortion_m / 8 * np.sum(pose[..., :2] ** 2, axis=-1, keepdims=True)
        pose += (
            rng.standard_normal(pose.shape) * flaws.noise * np.repeat([5e-4, np.radians(0.03) / 2], [3, 4])
        )
        readings = np.zeros(pose.shape[:2], POLLED)
        readings["time_s"], readings["valid"], readings["battery"] = time_s[:, None], True, 1
        readings["tracker"] = [name.encode() for name in (*rig.head.trackers, *rig.loudspeaker_trackers)]
        readings["pose"] = AXES[rig.axes].raw_poses(Transform.from_array(pose).as_array())
        for one, spans_s in enumerate(self.hidden_s):
            readings["valid"][:, one] = ~within(time_s, spans_s)
        readings["result"] = np.where(readings["valid"], _TRACKING_OK, _OUT_OF_RANGE)
        readings["pose"][~readings["valid"]] = 0
        return readings.ravel()

    def stamps_s(self, rng: np.random.Generator, seconds: float) -> Floats:
        """Uneven times of reading, from a second before a take until a second after it."""
        jitter, rate_hz = self.imperfections.jitter, self.imperfections.rate_hz
        time_s = (
            np.cumsum(rng.uniform(1 - jitter, 1 + jitter, int((seconds * 1.05 + MARGIN_S) * rate_hz)))
            / rate_hz
        )
        return time_s[time_s < seconds + 2] - 1

    def write_truth(self, session: Path, folder: Path, start_s: float = 0) -> None:
        """Beside a written take, whose audio begins `start_s` into this scene."""
        take = read_take(read_session(session), folder)
        frames = int(take.audio.duration_s * TRUTH_FPS)
        rows = [np.empty((0, 3), int)]
        for event in take.events:
            spans_s = sounding_s(event, read_activity(session / str(event.clip)), take.clock)
            frame = active_frames(spans_s, TRUTH_FPS, frames)
            rows.append(np.column_stack([frame, frame * 0 + event.class_index, frame * 0 + event.track]))
        active = np.unique(np.concatenate(rows), axis=0)
        T_head_room = self.head(start_s + (active[:, 0] + 0.5) / TRUTH_FPS).inverse()
        labels = np.hstack([active, spherical(T_head_room.apply(self.loudspeakers_m[active[:, 2]]))])
        _save(
            folder / simulation.TRUE_LABELS_FILE,
            labels,
            column_names(LabelRow)[1:],
            "%d,%d,%d,%.4f,%.4f,%.4f",
        )
        time_s = np.arange(0, take.audio.duration_s, 1 / _POSE_RATE_HZ)
        poses = np.column_stack([time_s, self.head(start_s + time_s).as_array()])
        _save(
            folder / simulation.TRUE_POSES_FILE,
            poses,
            column_names(simulation.PoseRow),
            "%.6f",
        )
        truth = simulation.TrueScene(
            loudspeakers_m=self.loudspeakers_m.tolist(), imperfections=self.imperfections.model_dump()
        )
        write_toml(truth, folder / simulation.TRUE_SCENE_FILE)


def _offset_m(rig: Rig, track: int) -> Floats:
    return AXES[rig.axes].built_vectors(list(rig.loudspeakers.values())[track].offset)


def _save(path: Path, table: Floats, columns: list[str], form: str) -> None:
    with atomic_output(path) as partial:
        np.savetxt(partial, table, form, ",", header=",".join(columns), comments="")
