"""Before a take: is everything working, how late is playback, and how loud is it at the microphones?

A burst of pink noise is played from each loudspeaker in turn, and then from the background noise's outputs.
With no playback, the microphones are judged on the room's own sound.
"""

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
from sixdof_data.rig.resolved import resolve_rig
from sixdof_recorder.capture import LEAD_S, AudioCapture, TrackerCapture, wait_for
from sixdof_recorder.devices import DeviceError
from sixdof_recorder.disk import disk_left_s
from sixdof_recorder.live_tracking import LiveTracking
from sixdof_recorder.monitor import CLIPPING, RigState
from sixdof_recorder.polled import Status
from sixdof_schemas.lab import Audio, Lab, Loopback

# All of these are our choices.
_SETTLE_S = 0.5  # for a stream that has just opened
_AMBIENT_S = 1 / 3  # of the quiet room, before the first burst
_BURST_S = 0.35
_PAUSE_S = 0.1  # between bursts, for the room to quieten
_MAX_LATENCY_S = 0.7  # well over a round trip through the largest buffers that we ask for
_QUEUE_AHEAD_S = 5  # a large rig's bursts would not all fit in the ring
_MIN_NOISE_GAIN = 0.001  # of the loudest output's: 30 dB down is crosstalk, and no loudspeaker
_MIN_NOISE_OVER_AMBIENT = 1.2  # in power; less could be the room's own variation


@dataclass(frozen=True, slots=True, eq=False)
class Measurement:
    """Powers are means over the microphones; gains are per unit of power played."""

    latency: int  # samples from the stream's output to the sound leaving the loudspeaker, as the inputs count
    loudspeaker_gains: Floats
    noise_gain: float
    ambient_power: float


@dataclass(frozen=True, slots=True, eq=False)
class _Bursts:
    """One for each loudspeaker, then one for the background noise."""

    played: list[Floats]  # (samples,) each
    spacing: int  # samples from one's start to the next one's
    ambient: Floats  # (samples, channels) before the first was sent
    heard: Floats  # (samples, channels) from then on
    stop: int  # the sample of the stream at which `heard` ends

    def heard_from(self, burst: int) -> Floats:
        return self.heard[burst * self.spacing :]


def noise_outputs(audio: Audio) -> list[int]:
    """Counted from 0."""
    return [socket - 1 for socket in dict.fromkeys(audio.noise_outputs or audio.outputs.values())]


def loudspeaker_outputs(lab: Lab) -> list[int]:
    """By track, counted from 0."""
    return [lab.audio.outputs[name] - 1 for name in lab.rig.loudspeakers]


def preflight(
    sound: AudioCapture, trackers: TrackerCapture, lab: Lab, folder: Path, seconds: float
) -> Measurement:
    """Raises with every problem that was found."""
    audio = lab.audio
    rate = audio.sample_rate
    bursts = _play_bursts(sound, trackers, lab)
    state = RigState(trackers, resolve_rig(lab.rig))
    problems = _rig_problems(state, bursts.heard, lab, folder, seconds)
    delays = []  # in samples, from sending to hearing
    latencies = []  # the same, less the time of flight
    for track, name in enumerate(lab.rig.loudspeakers):
        played = bursts.played[track]
        delay = arrival(played, bursts.heard_from(track)[: len(played) + round(_MAX_LATENCY_S * rate)])
        flight_s = _flight_s(state.tracking, track)
        if delay is None:
            problems.append(
                f"loudspeaker {name} (output {audio.outputs[name]}) is not heard; check its cable and volume"
            )
        elif flight_s is not None:  # otherwise a tracker is among the problems
            delays.append(delay)
            latencies.append(delay - flight_s * rate)
    cable = audio.loopback
    if cable:
        cable_latency = loopback_latency(sound, cable, TimeCode(rate), bursts.stop - CODE_WINDOW)
        if cable_latency is None:
            problems.append(
                f"nothing passes from output {cable.output} to input {cable.input}; check the loopback cable"
            )
        else:
            latencies = [cable_latency]
    _refuse(problems)
    return _measure(bursts, lab.playback.level_db, round(np.median(delays)), round(np.median(latencies)))


def preflight_without_playback(
    sound: AudioCapture, trackers: TrackerCapture, lab: Lab, folder: Path, seconds: float
) -> None:
    """Raises with every problem that was found."""
    rate = lab.audio.sample_rate
    wait_for(lambda: sound.now > _SETTLE_S * rate, sound, trackers)
    start = sound.now
    heard = _record(sound, trackers, start, start + int(_AMBIENT_S * rate))
    state = RigState(trackers, resolve_rig(lab.rig))
    _refuse(_rig_problems(state, heard, lab, folder, seconds))


def _rig_problems(state: RigState, heard: Floats, lab: Lab, folder: Path, seconds: float) -> list[str]:
    """Of the trackers, the disk, and the microphones that `heard` these (samples, channels)."""
    problems = [
        *_tracking_problems(state),
        *_origin_problems(state, lab),
        *_channel_problems(heard, lab.audio),
    ]
    left_s = disk_left_s(folder, lab.audio)
    if left_s < seconds:
        problems.append(
            f"the disk of {folder} has room for {max(left_s, 0):.0f} s, not {seconds:g}; free some space"
        )
    return problems


def _refuse(problems: list[str]) -> None:
    if problems:
        raise DeviceError("The rig is not ready: " + "; ".join(problems) + ".")


def loopback_latency(sound: AudioCapture, cable: Loopback, code: TimeCode, start: int) -> int | None:
    """The round trip in samples, from the time code heard at `start`; None if the cable is silent."""
    window = sound.heard.read(start, start + CODE_WINDOW)[:, cable.input - 1]
    return code.latency(to_full_scale(window), start)


def _play_bursts(sound: AudioCapture, trackers: TrackerCapture, lab: Lab) -> _Bursts:
    audio = lab.audio
    rate = audio.sample_rate
    wait_for(lambda: sound.now > _SETTLE_S * rate, sound, trackers)
    length = round(_BURST_S * rate)
    spacing = round((_BURST_S + _PAUSE_S) * rate)
    amplitude = 10 ** (lab.playback.level_db / 20)
    noise = PinkNoise(np.random.default_rng(0), rate, audio.output_count)
    code = TimeCode(rate)

    def queue(at: int, block: Floats) -> None:
        if audio.loopback:
            block[:, audio.loopback.output - 1] = code.read(at, at + len(block))
        wait_for(partial(sound.has_heard, at - _QUEUE_AHEAD_S * rate), sound, trackers)
        sound.play(at, block)

    groups = [[output] for output in loudspeaker_outputs(lab)] + [noise_outputs(audio)]
    start = sound.now + round(LEAD_S * rate)
    played = []
    for burst, outputs in enumerate(groups):
        block = np.zeros((spacing, audio.output_count), np.float32)
        for output in outputs:
            block[:length, output] = amplitude * fade(noise.read(length)[:, output], rate)
        played.append(block[:length, outputs].sum(axis=1))
        queue(start + burst * spacing, block)
    tail_start = start + len(groups) * spacing
    tail = np.zeros((round(_MAX_LATENCY_S * rate), audio.output_count), np.float32)
    queue(tail_start, tail)

    stop = tail_start + len(tail)
    ambient_samples = int(_AMBIENT_S * rate)
    recorded = _record(sound, trackers, start - ambient_samples, stop)
    return _Bursts(played, spacing, recorded[:ambient_samples], recorded[ambient_samples:], stop)


def _record(sound: AudioCapture, trackers: TrackerCapture, start: int, stop: int) -> Floats:
    """(samples, channels), fetched a second at a time so that the ring does not overtake us."""
    parts = []
    for part_start in range(start, stop, sound.audio.sample_rate):
        part_stop = min(part_start + sound.audio.sample_rate, stop)
        wait_for(partial(sound.has_heard, part_stop), sound, trackers)
        parts.append(to_full_scale(sound.microphones(part_start, part_stop)))
    return np.concatenate(parts)


def _flight_s(tracking: LiveTracking, track: int) -> float | None:
    source_head_m = tracking.source_head_m(track)
    if source_head_m is None:
        return None
    return float(norm(source_head_m - tracking.rig.microphones_mean_m)) / SOUND_M_S


def _measure(bursts: _Bursts, level_db: float, delay: int, latency: int) -> Measurement:
    """A gain is the power that a burst added at the microphones, over the power that was played."""
    ambient_power = float(bursts.ambient.var(axis=0).mean())
    powers = np.array(
        [
            bursts.heard_from(burst)[delay : delay + len(played)].var(axis=0).mean()
            for burst, played in enumerate(bursts.played)
        ]
    )
    gains = np.maximum(powers - ambient_power, 0) / 10 ** (level_db / 10)
    noise_gain = float(gains[-1])
    if noise_gain < _MIN_NOISE_GAIN * gains.max() or powers[-1] < _MIN_NOISE_OVER_AMBIENT * ambient_power:
        raise DeviceError(
            "The background noise is not heard; check noise_outputs in rig.toml, and their volume."
        )
    return Measurement(latency, gains[:-1], noise_gain, ambient_power)


def _tracking_problems(state: RigState) -> list[str]:
    assigned = {tracker.serial.casefold() for tracker in state.by_role.values()}
    unassigned = [
        tracker.serial
        for serial, tracker in state.all.items()
        if serial not in assigned and tracker.has_battery  # a base station has none
    ]
    remedies = {
        Status.HIDDEN: "bring it into view of the base stations",
        Status.OFF: "switch it on and nudge it",
    }
    if unassigned:
        remedies[Status.OFF] += f", or run `sixdof devices --assign` (unassigned: {', '.join(unassigned)})"
    return [
        f"the {role} tracker {tracker.serial} is {tracker.status}; {remedies[tracker.status]}"
        for role, tracker in state.by_role.items()
        if tracker.status != Status.TRACKING
    ]


def _origin_problems(state: RigState, lab: Lab) -> list[str]:
    """With no room setup the origin is usually a base station, from which no label should be seen."""
    T_room_head = state.tracking.head_pose()
    if "room_centre" in lab.rig.model_fields_set or T_room_head is None:
        return []
    height_m = T_room_head.position_m[2]
    if height_m >= 0:
        return []
    return [
        f"the head is {-height_m:.1f} m below the trackers' origin, so that is not the room's centre; "
        "run `sixdof devices --centre TRACKER`, or write room_centre = [0, 0, 0] under [rig] if it is"
    ]


def _channel_problems(heard: Floats, audio: Audio) -> list[str]:
    channels_by_fault = {
        "dead; check the microphone, its cable and its power": dead_channels(heard.var(axis=0)),
        "clipping; lower the gain": np.flatnonzero(np.abs(heard).max(axis=0) >= CLIPPING),
    }
    problems = []
    for fault, channels in channels_by_fault.items():
        if len(channels):
            listed = ", ".join(f"{channel} (input {audio.inputs[channel]})" for channel in channels)
            problems.append(f"channel {listed} is {fault}")
    return problems
