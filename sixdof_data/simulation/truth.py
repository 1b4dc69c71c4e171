"""The files beside a simulated take that say what really happened."""

from collections.abc import Sequence
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from sixdof_data.core.arrays import Floats
from sixdof_data.core.atomic import atomic_output
from sixdof_data.core.geometry import spherical
from sixdof_data.core.toml_files import write_toml
from sixdof_data.labels.activity import read_activity, sounding_s
from sixdof_data.labels.label_array import LABEL_COLUMNS, active_frames
from sixdof_data.rig.sources import SourcePath
from sixdof_data.simulation.movement import Trajectory
from sixdof_data.takes.folders import RawTake, read_session, read_take
from sixdof_schemas.columns import column_names
from sixdof_schemas.simulation import (
    TRUE_LABELS_FILE,
    TRUE_POSES_FILE,
    TRUE_SCENE_FILE,
    TRUE_WALKS_FILE,
    PoseRow,
    TrueScene,
    WalkRow,
)

TRUTH_FPS = 20
_POSE_RATE_HZ = 50


def write_truth(
    session: Path,
    folder: Path,
    head: Trajectory,
    sources: Sequence[SourcePath],
    scene: TrueScene,
    start_s: float,
) -> None:
    """The true labels, poses and scene of the take in `folder`, whose audio begins at `start_s`."""
    take = read_take(read_session(session), folder)
    labels = _true_labels(_active_rows(take, session), head, sources, start_s)
    _write_table(folder / TRUE_LABELS_FILE, labels, LABEL_COLUMNS, "%d,%d,%d,%.4f,%.4f,%.4f")

    time_s = np.arange(0, take.audio.duration_s, 1 / _POSE_RATE_HZ)
    poses = np.column_stack([time_s, head(start_s + time_s).as_array()])
    _write_table(folder / TRUE_POSES_FILE, poses, column_names(PoseRow), "%.6f")

    walks = [
        np.column_stack(
            [time_s, np.full(len(time_s), track), sources[track].position_room_m(start_s + time_s)]
        )
        for track in range(len(scene.loudspeakers_m), len(sources))
    ]
    if walks:
        _write_table(
            folder / TRUE_WALKS_FILE, np.vstack(walks), column_names(WalkRow), "%.6f,%d,%.6f,%.6f,%.6f"
        )
    write_toml(scene, folder / TRUE_SCENE_FILE)


def _active_rows(take: RawTake, session: Path) -> NDArray[np.int64]:
    """(rows, 3), sorted: the frame, class and track of everything that sounds."""
    frames = int(take.audio.duration_s * TRUTH_FPS)
    rows = [np.empty((0, 3), np.int64)]
    for event in take.events:
        activity = read_activity(session / event.clip) if event.clip else None
        spans_s = sounding_s(event, activity, take.clock)
        frame = active_frames(spans_s, TRUTH_FPS, frames)
        rows.append(np.column_stack(np.broadcast_arrays(frame, event.class_index, event.track)))
    return np.unique(np.concatenate(rows), axis=0)


def _true_labels(
    active: NDArray[np.int64], head: Trajectory, sources: Sequence[SourcePath], start_s: float
) -> Floats:
    """(rows, 6): `active` with its source's azimuth, elevation and distance at the middle of its frame."""
    frame, _, track = active.T
    time_s = start_s + (frame + 0.5) / TRUTH_FPS
    source_room_m = np.empty((len(active), 3))
    for number, source in enumerate(sources):
        source_room_m[track == number] = source.position_room_m(time_s[track == number])
    T_head_room = head(time_s).inverse()
    return np.hstack([active, spherical(T_head_room.apply(source_room_m))])


def _write_table(path: Path, table: Floats, columns: list[str], row_format: str) -> None:
    with atomic_output(path) as partial:
        np.savetxt(partial, table, row_format, ",", header=",".join(columns), comments="")
