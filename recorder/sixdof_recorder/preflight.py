"""Before a take: is everything working, how late is playback, and how loud is it at the microphones?"""

import shutil
from dataclasses import dataclass
from functools import partial
from pathlib import Path

import numpy as np

from sixdof_data.core.arrays import Floats, norm
from sixdof_data.core.audibility import dead_channels
from sixdof_data.core.geometry import SOUND_M_S
from sixdof_data.core.sound import to_full_scale
from sixdof_data.programme.clips import fade
from sixdof_data.programme.signals import CODE_WINDOW, PinkNoise, TimeCode, arrival
from sixdof_data.takes.take_writer import bytes_a_second
from sixdof_recorder.capture import AudioCapture, TrackerCapture, wait_for
from sixdof_recorder.devices import DeviceError
from sixdof_recorder.monitor import CLIPPING, RigState
from sixdof_schemas.lab import Audio, Lab

LEAD_S = 0.6  # how far ahead a new sound is queued
RESERVE_BYTES = 100 << 20
_PROBE_S, _PAUSE_S, _MAX_LATENCY_S = 0.35, 0.1, 0.7


@dataclass(frozen=True, slots=True, eq=False)
class Measurement:
    """Powers are means over the microphones; gains are per unit of power played."""

    latency: int  # samples from the stream's output to the sound leaving the loudspeaker, as the inputs count
    loudspeaker_gains: Floats
    noise_gain: float
    ambient_power: float


def disk_left_s(folder: Path, audio: Audio) -> float:
    return (shutil.disk_usage(folder).free - RESERVE_BYTES) / bytes_a_second(audio)


def noise_outputs(audio: Audio) -> list[int]:
    return [socket - 1 for socket in dict.fromkeys(audio.noise_outputs or audio.outputs.values())]


def preflight(
    sound: AudioCapture, trackers: TrackerCapture, lab: Lab, folder: Path, seconds: float
) -> Measurement:
    """Play a burst from each loudspeaker, then the noise. Raises with every problem that was found."""
    audio, rate = lab.audio, lab.audio.sample_rate
    wait_for(lambda: sound.now > rate // 2, sound, trackers)
    length, step, level = (
        round(_PROBE_S * rate),
        round((_PROBE_S + _PAUSE_S) * rate),
        10 ** (lab.playback.level_db / 20),
    )
    groups = [*([audio.outputs[name] - 1] for name in lab.rig.loudspeakers), noise_outputs(audio)]
    noise, code = PinkNoise(np.random.default_rng(0), rate, audio.output_count), TimeCode(rate)
    start, parts = sound.now + round(LEAD_S * rate), []
    probes: list[Floats] = []
    for outputs in [*groups, []]:  # one at a time, since a large rig's would not fit in the buffer
        block = np.zeros((step if outputs else round(_MAX_LATENCY_S * rate), audio.output_count), np.float32)
        for output in outputs:
            block[:length, output] = level * fade(noise.read(length)[:, output], rate)
        at = start + step * len(probes)
        if audio.loopback:
            block[:, audio.loopback.output - 1] = code.read(at, at + len(block))
        probes.append(block[:length, outputs].sum(axis=1))
        wait_for(partial(sound.has_heard, at - 5 * rate), sound, trackers)
        sound.play(at, block)
    stop = at + len(block)
    for at in range(start - rate // 3, stop, rate):
        wait_for(partial(sound.has_heard, min(at + rate, stop)), sound, trackers)
        parts.append(to_full_scale(sound.microphones(at, min(at + rate, stop))))
    ambient, heard = np.split(np.concatenate(parts), [rate // 3])

    state = RigState(trackers, lab.rig)
    problems = [*_tracking_problems(state), *_channel_problems(heard, audio)]
    if (left_s := disk_left_s(folder, audio)) < seconds:
        problems.append(
            f"the disk of {folder} has room for {max(left_s, 0):.0f} s, not {seconds:g}; free some space"
        )
    latencies, delays = [], []
    for track, name in enumerate(lab.rig.loudspeakers):
        delay = arrival(probes[track], heard[track * step :][: length + len(block)])
        if delay is None:
            problems.append(
                f"loudspeaker {name} (output {audio.outputs[name]}) is not heard; check its cable and volume"
            )
        elif (source_m := state.source_head_m(track)) is not None:
            centre_m = np.mean(lab.rig.microphones or [(0, 0, 0)], axis=0)
            latencies.append(delay - float(norm(source_m - centre_m)) / SOUND_M_S * rate)
            delays.append(delay)
    if cable := audio.loopback:
        window = sound.heard.read(stop - CODE_WINDOW, stop)[:, cable.input - 1]
        if (looped := code.latency(to_full_scale(window), stop - CODE_WINDOW)) is None:
            problems.append(
                f"nothing passes from output {cable.output} to input {cable.input}; check the loopback cable"
            )
        latencies = [looped or 0]
    if problems:
        raise DeviceError("The rig is not ready: " + "; ".join(problems) + ".")

    ambient_power, delay = float(ambient.var(axis=0).mean()), round(np.median(delays))
    powers = np.array([heard[at * step + delay :][:length].var(axis=0).mean() for at in range(len(groups))])
    gains = np.maximum(powers - ambient_power, 0) / level**2
    if gains[-1] < 0.001 * gains.max() or powers[-1] < 1.2 * ambient_power:
        raise DeviceError(
            "The background noise is not heard; check noise_outputs in rig.toml, and their volume."
        )
    return Measurement(round(np.median(latencies)), gains[:-1], float(gains[-1]), ambient_power)


def _tracking_problems(state: RigState) -> list[str]:
    known = {one.serial.casefold() for one in state.by_role.values()}
    others = ", ".join(
        one.serial for serial, one in state.all.items() if serial not in known and one.battery >= 0
    )
    remedies = {
        "hidden": "bring it into view of the base stations",
        "off": "switch it on and nudge it"
        + f", or run `sixdof devices --assign` (unassigned: {others})" * bool(others),
    }
    return [
        f"the {role} tracker {one.serial} is {one.state}; {remedies[one.state]}"
        for role, one in state.by_role.items()
        if one.state != "tracking"
    ]


def _channel_problems(heard: Floats, audio: Audio) -> list[str]:
    found = {
        "dead; check the microphone, its cable and its power": dead_channels(heard.var(axis=0)),
        "clipping; lower the gain": np.flatnonzero(np.abs(heard).max(axis=0) >= CLIPPING),
    }
    return [
        f"channel {', '.join(f'{channel} (input {audio.inputs[channel]})' for channel in channels)} is "
        f"{fault}"
        for fault, channels in found.items()
        if len(channels)
    ]
