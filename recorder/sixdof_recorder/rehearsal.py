"""Simulated devices that run in real time, for the real recorder."""

import time
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np

from sixdof_data.core.errors import SixdofError
from sixdof_data.core.seeds import seeded
from sixdof_data.programme.plan import Step
from sixdof_data.simulation.free_field import HISTORY_S, hear
from sixdof_data.simulation.movement import move
from sixdof_data.simulation.scene import Scene
from sixdof_data.takes.take_writer import Polled
from sixdof_recorder.devices import POLL_HZ, AudioDevice, Exchange, TrackerDevice, sample_type
from sixdof_recorder.recording_day import Hardware
from sixdof_recorder.ring import SPAWN
from sixdof_schemas.lab import Audio, Lab
from sixdof_schemas.simulation import Imperfections

_BLOCK = 1024
ROUND_TRIP = 2 * _BLOCK + 77  # samples; the recorder has to measure it
_HISS = 1e-4
_BEFORE_TAKE_S = 10.0


@dataclass(frozen=True)
class SimulatedAudio:
    scene: Scene
    started_s: Any  # shared: the host time of the stream's first sample, which is the scene's time 0

    def run(self, audio: Audio, exchange: Exchange, running: Callable[[], bool]) -> None:
        rate, rig, rng = audio.sample_rate, self.scene.rig, np.random.default_rng(0)
        outputs = [audio.outputs[name] - 1 for name in rig.loudspeakers]
        far = [socket - 1 for socket in audio.noise_outputs if socket - 1 not in outputs]
        corners_m = 2.5 * np.exp(2j * np.pi * (np.arange(len(far)) + 0.5) / max(len(far), 1))
        sources_m = np.vstack(
            [self.scene.loudspeakers_m, np.column_stack([corners_m.real, corners_m.imag, [2] * len(far)])]
        )
        scene, microphones_m = replace(self.scene, loudspeakers_m=sources_m), np.array(rig.microphones)
        sent = np.zeros((round(HISTORY_S * rate) + ROUND_TRIP, audio.output_count), np.float32)
        played = np.empty((_BLOCK, audio.output_count), np.float32)
        self.started_s.value, start = time.perf_counter(), 0
        while running():
            sounding = sent[: _BLOCK - ROUND_TRIP]
            heard = rng.standard_normal((_BLOCK, audio.input_count)) * _HISS
            feeds = sounding[:, outputs + far].T
            heard[:, np.subtract(audio.inputs, 1)] += hear(
                scene, microphones_m, feeds, start, start + _BLOCK, rate
            )
            if audio.loopback:
                heard[:, audio.loopback.input - 1] += sounding[-_BLOCK:, audio.loopback.output - 1]
            block = (heard.clip(-1, 1) * np.iinfo(sample_type(audio)).max).round().astype(sample_type(audio))
            start += _BLOCK
            time.sleep(max(self.started_s.value + start / _true_rate(scene, rate) - time.perf_counter(), 0))
            exchange(block, played, False)
            sent = np.vstack([sent[_BLOCK:], played])


def _true_rate(scene: Scene, rate: int) -> float:
    return rate / (1 + scene.imperfections.drift_ppm * 1e-6)


@dataclass(frozen=True)
class SimulatedTrackers:
    scene: Scene
    started_s: Any

    def run(
        self, emit: Callable[[Polled], None], shifted: Callable[[], None], running: Callable[[], bool]
    ) -> None:
        rng = np.random.default_rng(0)
        while running():
            now_s = time.perf_counter()
            scene_s = (now_s - (self.started_s.value or now_s)) * _true_rate(self.scene, 1)
            readings = self.scene.track(rng, np.array([scene_s]))
            readings["time_s"] = now_s
            emit(readings)
            time.sleep(-time.perf_counter() % (1 / POLL_HZ))


def rehearsed(lab: Lab) -> Lab:
    """The lab as it is simulated: an open array, on a ring if the rig does not place its microphones."""
    angles = np.linspace(0, 2 * np.pi, len(lab.audio.inputs), endpoint=False)
    ring_m = [
        (round(0.1 * float(np.cos(angle)), 4), round(0.1 * float(np.sin(angle)), 4), -0.1) for angle in angles
    ]
    rig = lab.rig.model_copy(update={"head_radius_m": 0.0, "microphones": lab.rig.microphones or ring_m})
    return lab.model_copy(update={"rig": rig})


class Rehearsal(Hardware):
    simulated = True

    def __init__(self, lab: Lab) -> None:
        self._lab = lab

    def devices(self, step: Step, folder: Path, seconds: float) -> tuple[AudioDevice, TrackerDevice]:
        rng, span_s = seeded("rehearsal", folder.parent.name, folder.name), seconds + _BEFORE_TAKE_S
        head, started_s = move(rng, step.subject, step.subset, span_s), SPAWN.RawValue("d")
        self._scene = Scene.draw(
            rng, self._lab.rig, head, span_s, Imperfections(rate_hz=POLL_HZ, occlusions=0)
        )
        return SimulatedAudio(self._scene, started_s), SimulatedTrackers(self._scene, started_s)

    def recorded(self, folder: Path, first_sample: int) -> None:
        with suppress(SixdofError):  # a take that was stopped as it began has no truth
            self._scene.write_truth(folder.parent, folder, first_sample / self._lab.audio.sample_rate)
