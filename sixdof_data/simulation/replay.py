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
_SHORTEST_S = 2
# Past these, a table is probably in other units than seconds and metres.
_MAX_S = 12 * 3600
_MAX_EXTENT_M = 30
# A head's mean height, seated to standing. Outside this range, the recording's floor is not at 0.
_LOWEST_HEAD_M = 0.8
_HIGHEST_HEAD_M = 2.1
_USUAL_HEAD_M = 1.6


@dataclass(frozen=True, slots=True, eq=False)
class Replay:
    pose: Floats  # (n, 7) at `_RATE_HZ`, about the room's centre

    @staticmethod
    def read(path: Path) -> "Replay":
        """The longest unbroken stretch of a raw take's folder, or of a table of poses."""
        pose = _longest_stretch(_poses_of_take(path) if path.is_dir() else _poses_of_table(path))
        if len(pose) < _SHORTEST_S * _RATE_HZ or np.ptp(pose[:, :3], axis=0).max() > _MAX_EXTENT_M:
            raise SixdofError(
                f"{path} needs {_SHORTEST_S} s of poses with no gap, within {_MAX_EXTENT_M} m; "
                "check its units."
            )
        x_m, y_m, height_m = pose[:, :3].mean(axis=0)
        floor_m = 0 if _LOWEST_HEAD_M < height_m < _HIGHEST_HEAD_M else height_m - _USUAL_HEAD_M
        return Replay(pose - np.array([x_m, y_m, floor_m, 0, 0, 0, 0]))

    @property
    def duration_s(self) -> float:
        return (len(self.pose) - 1) / _RATE_HZ

    def excerpt(self, rng: np.random.Generator, seconds: float) -> Trajectory:
        """A random part, whose start is at 0 s."""
        start_s = rng.random() * max(self.duration_s - seconds, 0)
        time_s = np.arange(len(self.pose)) / _RATE_HZ - start_s
        near = (time_s > -MARGIN_S) & (time_s < seconds + MARGIN_S)
        return Trajectory(time_s[near], self.pose[near])


def _poses_of_take(folder: Path) -> Floats:
    """(n, 7) at `_RATE_HZ`; NaN where a build would cut the take."""
    labelled = label_take(read_lone_take(folder), _RATE_HZ)
    return np.where(labelled.kept[:, None], labelled.head.T_room_head.as_array(), np.nan)


def _poses_of_table(path: Path) -> Floats:
    """(n, 7) at `_RATE_HZ`; NaN in the table's gaps."""
    blocks = [
        np.column_stack([block.time_s, block.pose]) for block in map(read_poses, read_blocks(path, PoseRow))
    ]
    rows = np.concatenate([np.empty((0, 8)), *blocks])
    rows = rows[np.isfinite(rows).all(axis=1)]
    if not len(rows) or np.ptp(rows[:, 0]) > _MAX_S:
        raise SixdofError(f"{path} has no poses, or over 12 hours of them; give time_s in seconds.")
    readings = Readings.merge([Readings(rows[:, 0], rows[:, 1:])])
    return smooth(readings, np.arange(readings.time_s[0], readings.time_s[-1], 1 / _RATE_HZ))


def _longest_stretch(pose: Floats) -> Floats:
    starts, stops = runs(np.isfinite(pose[:, 0]))
    stretches = [pose[start:stop] for start, stop in zip(starts, stops, strict=True)]
    return max(stretches, key=len, default=pose[:0])
