"""The online system: audio and the head's motion in, events and directions out."""

import time
from collections.abc import Generator, Iterator
from pathlib import Path

import numpy as np
import torch

from sixdof_data.core.arrays import Floats
from sixdof_data.core.errors import SixdofError
from sixdof_data.core.sound import to_full_scale
from sixdof_data.core.wav import to_sample
from sixdof_data.features import Stream
from sixdof_data.labels.label_array import Labels
from sixdof_data.models.decoding import Decoder
from sixdof_data.models.imu_stream import ImuStream
from sixdof_data.models.learnt import Warn, python_warning
from sixdof_data.models.mounting import MountingLike, find_mounting
from sixdof_data.models.network import State
from sixdof_data.models.runs import Model
from sixdof_data.models.take_motion import take_motion
from sixdof_data.takes.folders import RawTake, read_lone_take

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


class ImuListener:
    """A `Listener` that takes an IMU's own readings, so that it needs no trackers."""

    def __init__(self, model: Model, mounting: MountingLike, carry: bool = False) -> None:
        model.require_imu_input("an IMU")
        self._run = model.run
        self._listener = Listener(model, carry)
        self._stream = ImuStream(find_mounting(mounting))
        self._frames_done = 0

    def push(self, audio: Floats, readings: Floats) -> Labels:
        """The labels of whole label frames of (channels, samples) audio.

        `readings` are the (n, 7) rows that have come since the last call, as in imu.csv, but with `time_s`
        counted from the first sample. Those that lie past the audio's end are kept for later calls.
        """
        rate = self._run.sample_rate
        fps = self._run.fps
        first = self._frames_done
        stop = first + round(audio.shape[1] * fps / rate)
        if stop == first or audio.shape[1] != to_sample(stop, rate, fps) - to_sample(first, rate, fps):
            raise SixdofError(
                f"The audio has the shape {audio.shape}; give (channels, samples), in whole label frames of "
                f"{rate / fps:g} samples."
            )
        self._stream.push(readings)
        motion = self._stream.frames(np.arange(first + 1, stop + 1) / fps, fps)
        self._frames_done = stop
        return self._listener.push(audio, motion)


def replay(
    model: Model,
    folder: Path,
    frames_a_block: int,
    mounting: MountingLike | None = None,
    warn: Warn = python_warning,
) -> Iterator[Frames]:
    """A raw take, with the motion that the build gives it."""
    take = read_lone_take(folder)
    motion = None
    for audio, frames in sound_blocks(model, take, frames_a_block):
        if motion is None:  # only now is the take known to fit the model, and to have a frame
            motion = take_motion(model, take, mounting, warn)
        yield audio, motion[frames.start : frames.stop]


def sound_blocks(model: Model, take: RawTake, frames_a_block: int) -> Iterator[tuple[Floats, range]]:
    """(channels, samples) of the model's channels, and the label frames that they cover."""
    audio = take.audio
    fps = model.run.fps
    model.require_array(take.folder, take.session.rig.microphones_head_m, audio.channels, audio.sample_rate)
    frames = audio.samples * fps // audio.sample_rate
    for first in range(0, frames, frames_a_block):
        stop = min(first + frames_a_block, frames)
        sound = audio.read(to_sample(first, audio.sample_rate, fps), to_sample(stop, audio.sample_rate, fps))
        yield to_full_scale(sound[model.run.channels]), range(first, stop)


def in_real_time(blocks: Iterator[Frames], fps: int) -> Generator[Frames]:
    """Hold each block back until its last frame would have been heard."""
    due_s = None
    for audio, motion in blocks:
        if due_s is None:
            due_s = time.perf_counter()
        due_s += len(motion) / fps
        time.sleep(max(due_s - time.perf_counter(), 0))
        yield audio, motion
