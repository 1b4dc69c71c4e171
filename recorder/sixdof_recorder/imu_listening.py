"""Feeding a model from an IMU's rows and no trackers, for `sixdof listen --imu`."""

import time
from collections.abc import Callable, Generator
from pathlib import Path

import numpy as np

from sixdof_data.core.arrays import Floats
from sixdof_data.core.errors import SixdofError
from sixdof_data.models.imu_stream import ImuStream
from sixdof_data.models.online import Frames, sound_blocks
from sixdof_data.models.runs import Model
from sixdof_data.rig.resolved import resolve_rig
from sixdof_data.takes.folders import RawTake
from sixdof_data.tracking.imu_frames import ImuMounting
from sixdof_recorder.capture import AudioCapture, wait_for
from sixdof_recorder.devices import AudioDevice
from sixdof_recorder.imu_rows import ArrivedRows, ImuRows
from sixdof_recorder.listening import live_sound
from sixdof_schemas.lab import Lab
from sixdof_schemas.raw import Calibration

# All of these are our choices.
_START_S = 30  # for the first row to come
_WAIT_S = 0.1  # for rows, at a time, so that Ctrl-C is heard
_CLOCK_MEMORY_S = 2  # enough rows that one was prompt, and too few for the clocks to drift
_MAX_SILENT_S = 1.5  # with no usable reading, as for any device


class SensorClock:
    """The sensor's clock against the host's. A row is only ever late, so the promptest recent one sets it."""

    def __init__(self) -> None:
        self._arrived_host_s = np.empty(0)
        self._ahead_s = np.empty(0)  # of each row's stamp, against its arrival

    @property
    def is_set(self) -> bool:
        return bool(len(self._ahead_s))

    def update(self, new: ArrivedRows) -> None:
        if not len(new.rows):
            return
        arrived_host_s = np.concatenate([self._arrived_host_s, new.arrived_host_s])
        ahead_s = np.concatenate([self._ahead_s, new.rows[:, 0] - new.arrived_host_s])
        is_recent = arrived_host_s > arrived_host_s[-1] - _CLOCK_MEMORY_S
        self._arrived_host_s = arrived_host_s[is_recent]
        self._ahead_s = ahead_s[is_recent]

    def to_sensor_s(self, host_s: Floats) -> Floats:
        return host_s + float(self._ahead_s.max())


def live_imu_frames(
    model: Model,
    lab: Lab,
    calibration: Calibration,
    device: AudioDevice,
    source: Path,
    mounting: ImuMounting,
    say: Callable[[str], None],
) -> Generator[Frames]:
    """Sound and the IMU from now on, a label frame at a time. The rows may be stamped by any clock."""
    rig = resolve_rig(lab.rig, calibration)
    fps = model.run.fps
    model.require_array("The rig", rig.microphones_head_m, len(lab.audio.inputs), lab.audio.sample_rate)
    with ImuRows(source, follow=True) as rows, AudioCapture(device, lab.audio, lab.playback.cap_db) as sound:
        stream = ImuStream(mounting, rows.name)
        clock = SensorClock()
        due_s = time.perf_counter() + _START_S

        def take_rows() -> bool:
            """Whether any has come yet."""
            new = rows.take()
            clock.update(new)
            stream.push(new.rows)
            if time.perf_counter() > due_s or (rows.has_ended and not clock.is_set):
                raise SixdofError(
                    f"{rows.name} gives no new readings; check that the sensor's program runs, writes each "
                    "row at once, and gives time_s in seconds. To replay a finished file, add --take."
                )
            return clock.is_set

        say("Waiting for the IMU.")
        wait_for(take_rows, sound)
        due_s = time.perf_counter() + _MAX_SILENT_S
        say("Listening; Ctrl-C stops.")
        for audio, end_host_s in live_sound(model, sound):
            take_rows()
            motion = stream.frames(clock.to_sensor_s(end_host_s), fps)
            if np.isfinite(motion).any():
                due_s = time.perf_counter() + _MAX_SILENT_S
            yield audio, motion


def replayed_imu_frames(
    model: Model, take: RawTake, source: Path, mounting: ImuMounting
) -> Generator[Frames]:
    """A take's sound with rows on that take's clock. Each frame waits for its rows, so none is missed."""
    fps = model.run.fps
    with ImuRows(source, follow=False) as rows:
        stream = ImuStream(mounting, rows.name)
        latest_s = -np.inf
        last_known_s = 0.0
        for audio, frames in sound_blocks(model, take, 1):
            end_s = (np.array(frames) + 1) / fps
            while latest_s <= end_s[-1] and not rows.has_ended:
                new = rows.take(_WAIT_S).rows
                new[:, 0] = np.interp(new[:, 0], take.clock.tracker_s, take.clock.audio_s)
                stream.push(new)
                latest_s = new[-1, 0] if len(new) else latest_s
            motion = stream.frames(end_s, fps)
            if np.isfinite(motion).any():
                last_known_s = end_s[-1]
            if end_s[-1] - last_known_s > _MAX_SILENT_S:
                raise SixdofError(
                    f"{rows.name} has no readings after {last_known_s:g} s of {take.folder}; check that they "
                    "are this take's, with time_s in seconds on its clock."
                )
            yield audio, motion
