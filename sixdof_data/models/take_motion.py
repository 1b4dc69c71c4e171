"""A raw take's motion, as a model takes it and as the build gives it."""

import numpy as np

from sixdof_data.checking.worn_imu import find_worn_imu
from sixdof_data.core.arrays import Floats
from sixdof_data.core.errors import SixdofError
from sixdof_data.labels.labelling import frame_times_s
from sixdof_data.models.imu_stream import ImuStream
from sixdof_data.models.learnt import Warn
from sixdof_data.models.motion_input import warn_of_other_imus
from sixdof_data.models.mounting import MountingLike, find_mounting, mounting_of_take
from sixdof_data.models.runs import Model
from sixdof_data.takes.folders import RawTake, find_file
from sixdof_data.takes.imu_log import ImuLog, read_imu_log
from sixdof_data.takes.tracker_log import open_tracker_log
from sixdof_data.tracking.head import HeadTrack, track_head
from sixdof_data.tracking.imu_frames import ImuMounting
from sixdof_schemas.raw import IMU_FILE, TRACKERS_FILE

_CHUNK_S = 10  # of frames that are computed at once, which bounds the memory


def take_motion(model: Model, take: RawTake, mounting: MountingLike | None, warn: Warn) -> Floats:
    """(frames, 6), with NaN where it is unknown. Given a mounting, the trackers are not read."""
    fps = model.run.fps
    if mounting is not None:
        model.require_imu_input("--mounting")
    if model.run.training.motion == "trackers":
        return _track_head(take, fps).motion
    sensor = _find_sensor(take, mounting, warn)
    warn_of_other_imus(model.folder, model.run, take.folder, ["measured" if sensor else "computed"], warn)
    if sensor is None:
        return _track_head(take, fps).imu
    log, sensor_mounting = sensor
    frames = _measured_frames(log, sensor_mounting, take.audio.samples * fps // take.audio.sample_rate, fps)
    missing = np.isnan(frames[:, 0])
    if missing.all():
        raise SixdofError(f"{log.path} has no reading within the audio; give time_s on the take's clock.")
    if missing.any():
        warn(f"{log.path} has no readings for {missing.sum() / fps:g} s, where the head is taken as still.")
    return frames


def _track_head(take: RawTake, fps: int) -> HeadTrack:
    rig = take.session.rig
    path = find_file(take.folder, TRACKERS_FILE)
    with open_tracker_log(path, rig.head_trackers, rig, clock=take.clock) as log:
        centre_s, end_s = frame_times_s(take, log.clock, fps)
        return track_head(log, rig, centre_s, end_s)


def _find_sensor(
    take: RawTake, mounting: MountingLike | None, warn: Warn
) -> tuple[ImuLog, ImuMounting] | None:
    """None where a build would compute the IMU from the trackers."""
    if mounting is not None or not find_file(take.folder, TRACKERS_FILE).exists():
        found = mounting_of_take(take) if mounting is None else find_mounting(mounting)
        return read_imu_log(find_file(take.folder, IMU_FILE), take.clock), found
    worn = find_worn_imu(take)
    if worn is None:
        return None
    if worn.fit is None:
        warn(f"{take.folder}: {worn.summary}, or give --mounting.")
        return None
    return worn.log, worn.fit.mounting


def _measured_frames(log: ImuLog, mounting: ImuMounting, count: int, fps: int) -> Floats:
    stream = ImuStream(mounting, str(log.path))
    frames = np.empty((count, 6))
    pushed = 0
    for first in range(0, count, _CHUNK_S * fps):
        frame = np.arange(first, min(first + _CHUNK_S * fps, count))
        end_s = (frame + 1) / fps
        arrived = int(np.searchsorted(log.time_s, end_s[-1], "right"))
        stream.push(np.column_stack([log.time_s[pushed:arrived], log.values(slice(pushed, arrived))]))
        pushed = arrived
        frames[frame] = stream.frames(end_s, fps)
    return frames
