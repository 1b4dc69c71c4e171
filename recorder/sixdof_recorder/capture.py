"""The devices, each in a process of its own, and the rings through which they are reached.

The audio process only copies blocks, so no disk, screen or tracker can make it late. A device that
hangs or is killed, as PortAudio and SteamVR both can be, takes nothing else with it.
"""

import gc
import multiprocessing
import os
import signal
import sys
import threading
import time
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass
from functools import partial
from multiprocessing.connection import Connection
from typing import Any, Self

import numpy as np
import psutil
from numpy.typing import NDArray

from sixdof_data.core.arrays import Floats
from sixdof_data.core.errors import SixdofError
from sixdof_data.takes.take_writer import POLLED, Polled
from sixdof_recorder.devices import AudioDevice, DeviceError, TrackerDevice, sample_type
from sixdof_recorder.ring import SPAWN, Ring
from sixdof_schemas.lab import Audio

BUFFER_S = 20
STAMP = np.dtype([("sample", "i8"), ("time_s", "f8"), ("flagged", "?")])
_START_S = 30.0
_SILENT_S = 1.5  # a device that sends nothing for this long has stopped
_CLOSE_S = 1.0
_PLAY_MARGIN_S = 0.2  # longer than any driver's block


class _Process:
    """Runs `work(running)` elsewhere, and watches `pulse` for signs of life."""

    def __init__(
        self, work: Callable[[Callable[[], bool]], None], pulse: Callable[[], int], silence: str
    ) -> None:
        self._stop = SPAWN.RawValue("b")
        self._errors, sender = SPAWN.Pipe(duplex=False)
        self._process = SPAWN.Process(target=_serve, args=(work, self._stop, sender), daemon=True)
        self._process.start()
        self._sender, self._pulse, self._silence = sender, pulse, silence
        self._beats, self._due_s = 0, time.perf_counter() + _START_S

    def check(self) -> bool:
        """Whether it has started. Raises if it has stopped."""
        now_s, alive = time.perf_counter(), self._process.is_alive()
        if self._errors.poll():
            raise DeviceError(self._errors.recv())
        if (beats := self._pulse()) != self._beats:
            self._beats, self._due_s = beats, now_s + _SILENT_S
        if not alive or now_s > self._due_s:
            raise DeviceError(self._silence)
        return self._beats > 0

    def close(self) -> None:
        self._stop.value = 1
        self._process.join(_CLOSE_S)
        self._process.kill()
        self._process.join()


def _serve(work: Callable[[Callable[[], bool]], None], stop: Any, errors: "Connection[str, None]") -> None:
    def leave_with_parent() -> None:
        if parent := multiprocessing.parent_process():
            parent.join()
        stop.value = 1
        time.sleep(_CLOSE_S)
        os._exit(1)

    signal.signal(signal.SIGINT, signal.SIG_IGN)  # the parent ends the take, in order
    threading.Thread(target=leave_with_parent, daemon=True).start()
    with suppress(psutil.AccessDenied):
        psutil.Process().nice(getattr(psutil, "HIGH_PRIORITY_CLASS", -15))
    gc.freeze()
    try:
        work(lambda: not stop.value)
    except Exception as error:
        errors.send(str(error) if isinstance(error, SixdofError) else f"A device failed: {error!r}")


@dataclass(frozen=True)
class _AudioWork:
    device: AudioDevice
    audio: Audio
    heard: Ring
    played: Ring
    stamps: Ring
    muted: Any

    def __call__(self, running: Callable[[], bool]) -> None:
        stamp = np.zeros(1, STAMP)

        def exchange(heard: NDArray[Any], played: NDArray[Any], flagged: bool) -> None:
            stamp[0] = self.heard.count + len(heard), time.perf_counter(), flagged
            self.played.consume(played)
            if self.muted.value or not running():
                played.fill(0)
            self.heard.append(heard)
            self.stamps.append(stamp)

        if sys.platform == "linux":  # the stream's threads inherit this
            with suppress(PermissionError):
                os.sched_setscheduler(0, os.SCHED_FIFO, os.sched_param(5))
        self.device.run(self.audio, exchange, running)


class AudioCapture:
    """A running duplex stream. Inputs and outputs share one count of samples from its start."""

    def __init__(self, device: AudioDevice, audio: Audio, cap_db: float) -> None:
        self.audio, self._cap, rows = audio, 10 ** (cap_db / 20), BUFFER_S * audio.sample_rate
        self.heard = Ring((rows, audio.input_count), sample_type(audio))
        self.stamps = Ring((rows // 16,), STAMP)
        self._played, self._muted = Ring((rows, audio.output_count), "f4"), SPAWN.RawValue("b")
        self._process = _Process(
            _AudioWork(device, audio, self.heard, self._played, self.stamps, self._muted),
            lambda: self.stamps.count,
            "The sound device stopped; check its cable, its driver and the sound server.",
        )
        self.check = self._process.check

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.mute()
        self._process.close()

    @property
    def now(self) -> int:
        return self.heard.count

    def has_heard(self, samples: int) -> bool:
        return self.now >= samples

    def mute(self) -> None:
        self._muted.value = 1

    def play(self, start: int, block: Floats) -> None:
        """Queue (samples, outputs), up to `BUFFER_S` ahead. Every sound passes the cap here."""
        self._played.put(start, np.nan_to_num(block).clip(-self._cap, self._cap))
        if start < self._played.count + _PLAY_MARGIN_S * self.audio.sample_rate:
            self.mute()
            raise DeviceError("Playback fell behind; close other programs, and use a faster, local disk.")

    def microphones(self, start: int, stop: int) -> NDArray[Any]:
        """(samples, channels) as recorded."""
        return self.heard.read(start, stop).take(np.subtract(self.audio.inputs, 1), axis=1)


def _track(device: TrackerDevice, readings: Ring, counts: Any, running: Callable[[], bool]) -> None:
    def emit(poll: Polled) -> None:
        readings.append(poll)
        counts[0] += 1

    def shifted() -> None:
        counts[1] += 1

    device.run(emit, shifted, running)


class TrackerCapture:
    """Running trackers."""

    def __init__(self, device: TrackerDevice) -> None:
        self.readings, self._counts = Ring((BUFFER_S * 4000,), POLLED), SPAWN.RawArray("q", 2)
        self._process = _Process(
            partial(_track, device, self.readings, self._counts),
            lambda: int(self._counts[0]),
            "The trackers stopped answering; start SteamVR again.",
        )
        self.check = self._process.check

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self._process.close()

    @property
    def shifts(self) -> int:
        """How often the room's axes have changed."""
        return int(self._counts[1])

    def recent(self, seconds: float) -> Polled:
        readings = self.readings.latest(round(seconds * 4000))
        return readings[readings["time_s"] > time.perf_counter() - seconds]


def wait_for(
    condition: Callable[[], bool], *captures: AudioCapture | TrackerCapture, every_s: float = 0.02
) -> None:
    """Until every device has started and `condition` holds. Raises if one stops."""
    while not (all([capture.check() for capture in captures]) and condition()):  # noqa: C419
        time.sleep(every_s)
