"""A recorded trajectory in place of a simulated wearer's."""

from dataclasses import dataclass
from pathlib import Path

import numpy as np

from sixdof_data.core.arrays import Floats, runs
from sixdof_data.core.errors import SixdofError
from sixdof_data.core.tables import read_blocks
from sixdof_data.labels.labelling import label_take
from sixdof_data.rig.readings import Readings
from sixdof_data.simulation.movement import MARGIN_S, Trajectory
from sixdof_data.takes.folders import read_lone_take
from sixdof_data.takes.tracker_log import read_poses
from sixdof_data.tracking.resampling import smooth
from sixdof_schemas.simulation import PoseRow

_RATE_HZ = 50
_MAX_S, _MAX_EXTENT_M = 12 * 3600, 30


@dataclass(frozen=True, slots=True, eq=False)
class Replay:
    pose: Floats  # at `_RATE_HZ`, about the room's centre

    @staticmethod
    def read(path: Path) -> "Replay":
        """The longest unbroken stretch of a raw take's folder, or of a table of poses."""
        if path.is_dir():
            labelled = label_take(read_lone_take(path), _RATE_HZ)
            pose = np.where(labelled.kept[:, None], labelled.head.T_room_head.as_array(), np.nan)
        else:
            rows = np.concatenate(
                [
                    np.empty((0, 8)),
                    *(
                        np.column_stack([one.time_s, one.pose])
                        for one in map(read_poses, read_blocks(path, PoseRow))
                    ),
                ]
            )
            rows = rows[np.isfinite(rows).all(axis=1)]
            if not len(rows) or np.ptp(rows[:, 0]) > _MAX_S:
                raise SixdofError(f"{path} has no poses, or over 12 hours of them; give time_s in seconds.")
            readings = Readings.merge([Readings(rows[:, 0], rows[:, 1:])])
            pose = smooth(readings, np.arange(readings.time_s[0], readings.time_s[-1], 1 / _RATE_HZ))
        pose = max(
            (pose[a:b] for a, b in zip(*runs(np.isfinite(pose[:, 0])), strict=True)),
            key=len,
            default=pose[:0],
        )
        if len(pose) < 2 * _RATE_HZ or np.ptp(pose[:, :3], axis=0).max() > _MAX_EXTENT_M:
            raise SixdofError(
                f"{path} needs 2 s of poses with no gap, within {_MAX_EXTENT_M} m; check its units."
            )
        centre_m = pose[:, :3].mean(axis=0)
        centre_m[2] = 0 if 0.8 < centre_m[2] < 2.1 else centre_m[2] - 1.6  # its floor may be anywhere
        return Replay(pose - np.append(centre_m, np.zeros(4)))

    @property
    def duration_s(self) -> float:
        return (len(self.pose) - 1) / _RATE_HZ

    def excerpt(self, rng: np.random.Generator, seconds: float) -> Trajectory:
        time_s = np.arange(len(self.pose)) / _RATE_HZ - rng.random() * max(self.duration_s - seconds, 0)
        near = (time_s > -MARGIN_S) & (time_s < seconds + MARGIN_S)
        return Trajectory(time_s[near], self.pose[near])
