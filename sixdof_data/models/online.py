"""The online system: audio and tracker readings in, events and directions out."""

import time
from collections.abc import Callable, Generator, Iterator, Sequence
from functools import partial
from pathlib import Path

import numpy as np
import torch

from sixdof_data.core.arrays import Floats
from sixdof_data.core.sound import to_full_scale
from sixdof_data.core.wav import to_sample
from sixdof_data.features import Stream
from sixdof_data.labels.label_array import Labels
from sixdof_data.labels.labelling import frame_times_s
from sixdof_data.models.decoding import Decoder
from sixdof_data.models.network import State
from sixdof_data.models.runs import Model
from sixdof_data.rig.axes import AXES
from sixdof_data.rig.distortion import undistort
from sixdof_data.rig.readings import Readings
from sixdof_data.rig.resolved import resolve_rig
from sixdof_data.takes.folders import find_file, read_lone_take
from sixdof_data.takes.tracker_log import open_tracker_log
from sixdof_data.tracking.head import track_head
from sixdof_data.tracking.headband import Headband, learn_headband
from sixdof_data.tracking.motion import HISTORY_S, estimate_motion
from sixdof_recorder.capture import AudioCapture, TrackerCapture, wait_for
from sixdof_recorder.recording_day import Hardware
from sixdof_schemas.lab import Lab
from sixdof_schemas.raw import TRACKERS_FILE, Calibration, Rig

Frames = tuple[
    Floats, Floats
]  # (channels, samples) of the model's channels, and those frames' (frames, 6) motion


class Listener:
    """Push whole label frames, any number at a time; the result is the same. Its memory has a fixed size."""

    def __init__(self, model: Model, carry: bool = False) -> None:
        run, self._network = model.run, model.network.cpu()
        self._features = Stream(model.features, run.sample_rate, len(run.channels))
        self._decoder = Decoder(len(run.classes), run.fps, model.carry(carry))
        self._state: State = {}

    def vectors(self, audio: Floats, motion: Floats) -> Floats:
        features = torch.from_numpy(self._features.push(audio))
        with torch.inference_mode():
            result: Floats = self._network(
                features[None], torch.tensor(motion[None], dtype=torch.float32), self._state
            )[0].numpy()
            return result

    def push(self, audio: Floats, motion: Floats) -> Labels:
        motion = np.nan_to_num(motion)  # while tracking is lost, the head is taken as still
        return self._decoder.push(self.vectors(audio, motion), motion)


def replay(model: Model, folder: Path, frames_a_block: int) -> Iterator[Frames]:
    """A raw take, with the motion that the build gives it."""
    take, fps = read_lone_take(folder), model.run.fps
    rig, audio = take.session.rig, take.audio
    model.require_array(folder, rig.microphones_head_m, audio.channels, audio.sample_rate)
    if not (frames := audio.samples * fps // audio.sample_rate):
        return
    centre_s, end_s = frame_times_s(take, fps)
    with open_tracker_log(find_file(folder, TRACKERS_FILE), rig.head_trackers, rig) as log:
        motion = track_head(log, rig, centre_s, end_s).motion
    for first in range(0, frames, frames_a_block):
        stop = min(first + frames_a_block, frames)
        sound = audio.read(to_sample(first, audio.sample_rate, fps), to_sample(stop, audio.sample_rate, fps))[
            model.run.channels
        ]
        yield to_full_scale(sound), motion[first:stop]


def in_real_time(blocks: Iterator[Frames], fps: int) -> Generator[Frames]:
    started_s, frames = None, 0
    for block in blocks:
        started_s, frames = started_s or time.perf_counter(), frames + len(block[1])
        time.sleep(max(started_s + frames / fps - time.perf_counter(), 0))
        yield block


def live(
    model: Model, lab: Lab, calibration: Calibration, hardware: Hardware, say: Callable[[str], None]
) -> Generator[Frames]:
    """The rig's devices, from now on. A late reader gets several frames at once."""
    rig, rate, fps = lab.rig, lab.audio.sample_rate, model.run.fps
    model.require_array("The rig", rig.microphones, len(lab.audio.inputs), rate)
    T_body_head = resolve_rig(rig, calibration).T_body_head
    with (
        AudioCapture(hardware.sound, lab.audio, lab.playback.cap_db) as sound,
        TrackerCapture(hardware.trackers) as trackers,
    ):
        wait_for(lambda: True, sound, trackers)
        headband = Headband.one_body()
        if not rig.head.tracker:
            say("Learning the headband; keep its three trackers in view.")
            due_s = time.perf_counter() + HISTORY_S
            wait_for(lambda: time.perf_counter() > due_s, sound, trackers)
            headband = learn_headband([_head_readings(trackers, rig, calibration, HISTORY_S)], 0.02, True)
        say("Listening; Ctrl-C stops.")
        origin, done = sound.now, 0
        while True:
            wait_for(
                partial(sound.has_heard, origin + to_sample(done + 1, rate, fps)),
                sound,
                trackers,
                every_s=0.002,
            )
            stop = max((sound.now - origin) * fps // rate, done + 1)
            stamps = sound.stamps.latest(50)
            origin_s = np.min(stamps["time_s"] - (stamps["sample"] - origin) / rate)
            end_s = origin_s + np.arange(done + 1, stop + 1) / fps
            shown_s = np.minimum(end_s - 0.5 / fps + calibration.tracker_latency_s, end_s)
            readings = _head_readings(trackers, rig, calibration, min(HISTORY_S + (stop - done) / fps, 10))
            block = sound.microphones(
                origin + to_sample(done, rate, fps), origin + to_sample(stop, rate, fps)
            )
            yield (
                to_full_scale(block.T[model.run.channels]),
                estimate_motion(readings, headband, T_body_head, shown_s, end_s).velocity,
            )
            done = stop


def _head_readings(
    trackers: TrackerCapture, rig: Rig, calibration: Calibration, seconds: float
) -> Sequence[Readings]:
    recent, found = trackers.recent(seconds), []
    for serial in rig.head.trackers:
        own = recent[recent["valid"] & np.isin(recent["tracker"], [serial.encode(), serial.upper().encode()])]
        pose = AXES[rig.axes].built_poses(own["pose"])
        if calibration.distortion:
            pose[:, :3] = undistort(pose[:, :3], calibration.distortion)
        found.append(Readings(own["time_s"], pose))
    return found
