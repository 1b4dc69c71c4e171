"""Simulated devices that run in real time, for the real recorder."""

import time
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np

from sixdof_data.core.arrays import Floats
from sixdof_data.core.atomic import write_text
from sixdof_data.core.errors import SixdofError
from sixdof_data.core.seeds import seeded
from sixdof_data.programme.plan import Step, UnplayedStep
from sixdof_data.rig.resolved import resolve_rig
from sixdof_data.rig.response_copy import try_response
from sixdof_data.simulation.free_field import HISTORY_S, hear
from sixdof_data.simulation.movement import move
from sixdof_data.simulation.scene import Scene
from sixdof_data.takes.take_writer import Polled
from sixdof_recorder.devices import (
    POLL_HZ,
    AudioDevice,
    Exchange,
    TrackerDevice,
    sample_type,
    sleep_until_next_poll,
)
from sixdof_recorder.hardware import Hardware
from sixdof_recorder.preflight import loudspeaker_outputs
from sixdof_recorder.rehearsed_talk import Talk
from sixdof_recorder.ring import SPAWN
from sixdof_schemas.lab import Audio, Lab
from sixdof_schemas.raw import MovingSource
from sixdof_schemas.simulation import Imperfections

# All of these are our choices.
_BLOCK = 1024  # samples
ROUND_TRIP = 2 * _BLOCK + 77  # samples, and no whole number of blocks; the recorder has to measure it
INPUT_LATENCY_S = 0.02  # from the end of a block to its callback, as in a USB driver
_HISS = 1e-4  # the inputs' own noise, as RMS of full scale
_BEFORE_TAKE_S = 10.0  # the wearer moves during the preflight too
_NOISE_RADIUS_M = 2.5  # the background noise's own loudspeakers stand on a circle
_NOISE_HEIGHT_M = 2.0
_RING_RADIUS_M = 0.1  # of the microphones of a rig that does not place its own
_RING_HEIGHT_M = -0.1  # at the ears, below the trackers
_TALKER = {"talker": MovingSource(tracker="LHR-TALKER", offset=(0, 0, 0.1))}  # for a rig that has none
_TALK_CLASS = "speech"  # likewise
_LABEL_FILE = "labels.txt"


def _circle_m(radius_m: float, height_m: float, turns: Floats) -> Floats:
    """(n, 3) points at (n,) fractions of a turn from the front."""
    angle_rad = 2 * np.pi * turns
    heights_m = np.full(len(turns), height_m)
    return np.column_stack([radius_m * np.cos(angle_rad), radius_m * np.sin(angle_rad), heights_m])


def _scene_s_per_host_s(scene: Scene) -> float:
    """The scene keeps the sound device's time, which drifts from the host's."""
    return 1 / (1 + scene.imperfections.drift_ppm * 1e-6)


@dataclass(frozen=True)
class SimulatedAudio:
    """A sound interface whose inputs hear its outputs, and any talkers, through a free field."""

    scene: Scene
    lab: Lab
    talk: Talk
    started_s: Any  # shared: the host time of the stream's first sample, which is the scene's time 0

    def run(self, audio: Audio, exchange: Exchange, running: Callable[[], bool]) -> None:
        rate = audio.sample_rate
        rng = np.random.default_rng(0)
        scene, outputs = self._with_noise_loudspeakers()
        microphones_head_m = np.array(resolve_rig(self.lab.rig).microphones_head_m)
        inputs = np.subtract(audio.inputs, 1)
        full_scale = np.iinfo(sample_type(audio)).max
        sent = np.zeros((round(HISTORY_S * rate) + ROUND_TRIP, audio.output_count), np.float32)
        played = np.empty((_BLOCK, audio.output_count), np.float32)
        self.started_s.value = time.perf_counter()
        start = 0
        while running():
            stop = start + _BLOCK
            sounded = sent[: _BLOCK - ROUND_TRIP]  # all that has left the loudspeakers by `stop`
            heard = _HISS * rng.standard_normal((_BLOCK, audio.input_count))
            standing = np.zeros((len(scene.loudspeakers_m), len(sounded)))  # silent, with no playback
            standing[: len(outputs)] = sounded[:, outputs].T
            feeds = np.vstack([standing, self.talk.read(stop - len(sounded), stop)])
            heard[:, inputs] += hear(scene, microphones_head_m, feeds, start, stop, rate)
            if audio.loopback:
                heard[:, audio.loopback.input - 1] += sounded[-_BLOCK:, audio.loopback.output - 1]
            block = (heard.clip(-1, 1) * full_scale).round().astype(sample_type(audio))
            due_s = self.started_s.value + stop / rate / _scene_s_per_host_s(scene) + INPUT_LATENCY_S
            time.sleep(max(due_s - time.perf_counter(), 0))
            exchange(block, played, False, _BLOCK / rate + INPUT_LATENCY_S)
            sent = np.vstack([sent[_BLOCK:], played])
            start = stop

    def _with_noise_loudspeakers(self) -> tuple[Scene, list[int]]:
        """The scene with a source for each output that plays only noise, and the output of each source."""
        if not self.lab.plays:
            return self.scene, []
        outputs = loudspeaker_outputs(self.lab)
        noise_only = [socket - 1 for socket in self.lab.audio.noise_outputs if socket - 1 not in outputs]
        turns = (np.arange(len(noise_only)) + 0.5) / max(len(noise_only), 1)
        sources_m = np.vstack([self.scene.loudspeakers_m, _circle_m(_NOISE_RADIUS_M, _NOISE_HEIGHT_M, turns)])
        return replace(self.scene, loudspeakers_m=sources_m), outputs + noise_only


class SimulatedTrackers(TrackerDevice):
    """Reports the scene in the rig's own axes."""

    def __init__(self, scene: Scene, lab: Lab, started_s: Any) -> None:
        self.axes = lab.rig.axes
        self._scene = scene
        self._started_s = started_s  # as in `SimulatedAudio`; 0 until that starts

    def host_time_s(self, device_time_s: Floats) -> Floats:
        return device_time_s

    def run(
        self, emit: Callable[[Polled], None], shifted: Callable[[], None], running: Callable[[], bool]
    ) -> None:
        rng = np.random.default_rng(0)
        while running():
            now_s = time.perf_counter()
            elapsed_s = now_s - self._started_s.value if self._started_s.value else 0.0
            rows = self._scene.track(rng, np.array([elapsed_s * _scene_s_per_host_s(self._scene)]))
            rows["time_s"] = now_s
            rows["connected"] = True
            emit(rows)
            sleep_until_next_poll()


def rehearsed(lab: Lab) -> Lab:
    """The lab as it is simulated: an open array, on a ring if the rig does not place its microphones.

    A measured response is tested and then left out, since it does not describe the rehearsal's sound.
    With no playback, a rig that lacks them is given a talker and a class.
    """
    try_response(lab.rig)
    turns = np.linspace(0, 1, len(lab.audio.inputs), endpoint=False)
    ring_m = [tuple(place) for place in _circle_m(_RING_RADIUS_M, _RING_HEIGHT_M, turns).round(4).tolist()]
    open_array = {"head_radius_m": 0.0, "microphones": lab.rig.microphones or ring_m}
    no_response = dict.fromkeys(["response", "response_azimuth", "response_channels"])
    rig = lab.rig.model_copy(update=open_array | no_response)
    if not lab.plays:
        rig = rig.model_copy(update={"sources": rig.sources or _TALKER})
        lab = lab.model_copy(update={"classes": lab.classes or [_TALK_CLASS]})
    return lab.model_copy(update={"rig": rig})


class Rehearsal(Hardware):
    simulated = True

    def __init__(self, lab: Lab) -> None:
        self._lab = lab

    def devices(
        self, step: Step | UnplayedStep, folder: Path, seconds: float
    ) -> tuple[AudioDevice, TrackerDevice]:
        rng = seeded("rehearsal", folder.parent.name, folder.name)
        span_s = seconds + _BEFORE_TAKE_S
        head = move(rng, step.subject, step.subset, span_s)
        self._scene = Scene.draw(
            rng, self._lab.rig, head, span_s, Imperfections(rate_hz=POLL_HZ, occlusions=0)
        )
        started_s = SPAWN.RawValue("d")
        talkers = list(self._lab.rig.sources)
        rate = self._lab.audio.sample_rate
        self._talk = Talk(talkers, rate, []) if self._lab.plays else Talk.draw(rng, talkers, rate, span_s)
        sound = SimulatedAudio(self._scene, self._lab, self._talk, started_s)
        return sound, SimulatedTrackers(self._scene, self._lab, started_s)

    def recorded(self, folder: Path, first_sample: int, samples: int) -> None:
        path = self.label_file(folder)
        if path:
            labels = self._talk.audacity_labels(self._lab.classes[0], first_sample, first_sample + samples)
            write_text(path, labels)
        with suppress(SixdofError):  # no truth for a take that was stopped as it began, or is not annotated
            self._scene.write_truth(folder.parent, folder, first_sample / self._lab.audio.sample_rate)

    def label_file(self, folder: Path) -> Path | None:
        return None if self._lab.plays else folder / _LABEL_FILE
