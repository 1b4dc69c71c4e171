"""Feeding a model from the rig's devices, for `sixdof listen`."""

import time
from collections.abc import Callable, Generator, Iterator
from functools import partial

import numpy as np

from sixdof_data.core.arrays import Floats
from sixdof_data.core.sound import to_full_scale
from sixdof_data.core.wav import to_sample
from sixdof_data.models.online import Frames
from sixdof_data.models.runs import Model
from sixdof_data.rig.resolved import resolve_rig
from sixdof_recorder.capture import AudioCapture, TrackerCapture, wait_for, wait_until_started
from sixdof_recorder.hardware import Hardware
from sixdof_recorder.live_tracking import MOTION_HISTORY_S, LiveTracking
from sixdof_schemas.lab import Lab
from sixdof_schemas.raw import Calibration

_LOOK_EVERY_S = 0.002  # for the next frame; this adds to the latency
_CLOCK_STAMPS = 50  # our choice: enough blocks that one was prompt, and too few for the clocks to drift
_MAX_HISTORY_S = 10  # half of what the trackers' ring holds


def live_frames(
    model: Model, lab: Lab, calibration: Calibration, hardware: Hardware, say: Callable[[str], None]
) -> Generator[Frames]:
    """Sound and head motion from now on, a label frame at a time. A late reader gets several at once."""
    rig = resolve_rig(lab.rig, calibration)
    rate = lab.audio.sample_rate
    fps = model.run.fps
    model.require_array("The rig", rig.microphones_head_m, len(lab.audio.inputs), rate)
    tracking = LiveTracking(rig)
    with (
        AudioCapture(hardware.sound, lab.audio, lab.playback.cap_db) as sound,
        TrackerCapture(hardware.trackers) as trackers,
    ):
        wait_until_started(sound, trackers)
        if tracking.has_headband:
            say("Learning the headband; keep its three trackers in view.")
            due_s = time.perf_counter() + MOTION_HISTORY_S
            wait_for(lambda: time.perf_counter() > due_s, sound, trackers)
            tracking.update(trackers.recent(MOTION_HISTORY_S))
            tracking.learn_headband()
        say("Listening; Ctrl-C stops.")
        for audio, end_s in live_sound(model, sound, trackers):
            centre_s = end_s - 0.5 / fps
            # The stamp of a reading that shows the frame's centre, unless that is yet to come.
            shown_s = np.minimum(centre_s + rig.tracker_latency_s, end_s)
            tracking.update(trackers.recent(min(MOTION_HISTORY_S + len(end_s) / fps, _MAX_HISTORY_S)))
            yield audio, tracking.head_motion(shown_s, end_s)


def live_sound(model: Model, sound: AudioCapture, *others: TrackerCapture) -> Iterator[tuple[Floats, Floats]]:
    """(channels, samples) of whole label frames from now on, and each frame's end on the host's clock.

    It raises if the sound device stops, or one of the `others`.
    """
    rate = sound.audio.sample_rate
    fps = model.run.fps
    origin = sound.now  # the sample at which frame 0 begins
    first_frame = 0
    while True:
        first_end = origin + to_sample(first_frame + 1, rate, fps)
        wait_for(partial(sound.has_heard, first_end), sound, *others, every_s=_LOOK_EVERY_S)
        stop_frame = max((sound.now - origin) * fps // rate, first_frame + 1)
        end_s = _host_time_s(sound, origin) + np.arange(first_frame + 1, stop_frame + 1) / fps
        block = sound.microphones(
            origin + to_sample(first_frame, rate, fps), origin + to_sample(stop_frame, rate, fps)
        )
        yield to_full_scale(block.T[model.run.channels]), end_s
        first_frame = stop_frame


def _host_time_s(sound: AudioCapture, sample: int) -> float:
    """When a sample was heard. A block's stamp is only ever late, so the earliest estimate is the best."""
    stamps = sound.stamps.latest(_CLOCK_STAMPS)
    delivered_s = stamps["time_s"] - (stamps["sample"] - sample) / sound.audio.sample_rate
    return float(delivered_s.min()) - sound.input_latency_s
