"""The online system: audio and tracker readings in, events and directions out."""

import time
from collections.abc import Generator, Iterator
from pathlib import Path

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
from sixdof_data.takes.folders import find_file, read_lone_take
from sixdof_data.takes.tracker_log import open_tracker_log
from sixdof_data.tracking.head import track_head
from sixdof_schemas.raw import TRACKERS_FILE

# Whole label frames: (channels, samples) of the model's channels, and (frames, 6) of the head's motion.
Frames = tuple[Floats, Floats]


class Listener:
    """Push whole label frames, any number at a time; the result is the same. Its memory has a fixed size."""

    def __init__(self, model: Model, carry: bool = False) -> None:
        run = model.run
        self._network = model.network.cpu()
        self._features = Stream(model.features, run.sample_rate, len(run.channels))
        self._decoder = Decoder(len(run.classes), run.fps, model.carry(carry))
        self._motion = model.motion
        self._state: State = {}

    def vectors(self, audio: Floats, motion: Floats) -> Floats:
        """The network's output for these frames, before it is decoded into events."""
        features = torch.from_numpy(self._features.push(audio))
        with torch.inference_mode():
            result: Floats = self._network(
                features[None], torch.tensor(motion[None], dtype=torch.float32), self._state
            )[0].numpy()
            return result

    def push(self, audio: Floats, motion: Floats) -> Labels:
        """`motion` is (frames, 6) of the model's own kind, in head axes, and NaN where it is unknown."""
        motion = self._motion.fill_gaps(motion)
        return self._decoder.push(self.vectors(audio, motion), self._motion.velocities(motion))


def replay(model: Model, folder: Path, frames_a_block: int) -> Iterator[Frames]:
    """A raw take, with the motion that the build gives it."""
    take = read_lone_take(folder)
    rig = take.session.rig
    audio = take.audio
    fps = model.run.fps
    model.require_array(folder, rig.microphones_head_m, audio.channels, audio.sample_rate)
    frames = audio.samples * fps // audio.sample_rate
    if not frames:
        return
    with open_tracker_log(find_file(folder, TRACKERS_FILE), rig.head_trackers, rig, clock=take.clock) as log:
        centre_s, end_s = frame_times_s(take, log.clock, fps)
        motion = track_head(log, rig, centre_s, end_s).motion
    for first in range(0, frames, frames_a_block):
        stop = min(first + frames_a_block, frames)
        sound = audio.read(to_sample(first, audio.sample_rate, fps), to_sample(stop, audio.sample_rate, fps))
        yield to_full_scale(sound[model.run.channels]), motion[first:stop]


def in_real_time(blocks: Iterator[Frames], fps: int) -> Generator[Frames]:
    """Hold each block back until its last frame would have been heard."""
    due_s = None
    for audio, motion in blocks:
        if due_s is None:
            due_s = time.perf_counter()
        due_s += len(motion) / fps
        time.sleep(max(due_s - time.perf_counter(), 0))
        yield audio, motion
