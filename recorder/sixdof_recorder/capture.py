"""The devices, each in a process of its own, and the rings through which they are reached.

The audio process only copies blocks, so no disk, screen or tracker can make it late. A device that
hangs or is killed, as any driver can be, takes nothing else with it.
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
from sixdof_recorder.polled import Tracker, unpack_trackers
from sixdof_recorder.ring import SPAWN, Ring
from sixdof_schemas.lab import Audio

# For each block: the samples heard so far, the host's time, and whether the driver reported a dropout.
STAMP = np.dtype([("sample", "i8"), ("time_s", "f8"), ("flagged", "?")])

# All of these are our choices.
BUFFER_S = 20  # of each ring; half of it is how long the disk may stall
LEAD_S = 0.6  # how far ahead a new sound is queued
_PLAY_MARGIN_S = 0.2  # sound queued later than this may be missed; longer than any driver's block
_SMALLEST_BLOCK = 16  # samples; sizes the ring of stamps
_MAX_ROWS_A_SECOND = 4000  # over 30 trackers at 120 Hz; sizes the ring of readings
_START_S = 30.0  # for a device to send its first data
_SILENT_S = 1.5  # a device that then sends nothing for this long has stopped
_CLOSE_S = 1.0  # for a device to close before it is killed
_NICENESS = -15  # ahead of ordinary programs, where the system allows it
_REAL_TIME_PRIORITY = 5  # low among real-time threads, so as not to hold up a sound server


class _Process:
    """Runs `work(running)` elsewhere, and watches `pulse`, a count that rises while it lives."""

    def __init__(
        self, work: Callable[[Callable[[], bool]], None], pulse: Callable[[], int], stopped_message: str
    ) -> None:
        self._stop = SPAWN.RawValue("b")
        self._errors, sender = SPAWN.Pipe(duplex=False)
        self._process = SPAWN.Process(target=_serve, args=(work, self._stop, sender), daemon=True)
        self._process.start()
        self._sender = sender  # kept open, so that a killed process does not look like a message
        self._pulse = pulse
        self._stopped_message = stopped_message
        self._beats = 0
        self._due_s = time.perf_counter() + _START_S

    def check(self) -> bool:
        """Whether it has started. Raises if it has stopped."""
        now_s = time.perf_counter()
        alive = self._process.is_alive()
        if self._errors.poll():
            raise DeviceError(self._errors.recv())
        beats = self._pulse()
        if beats != self._beats:
            self._beats = beats
            self._due_s = now_s + _SILENT_S
        if not alive or now_s > self._due_s:
            raise DeviceError(self._stopped_message)
        return self._beats > 0

    def close(self) -> None:
        self._stop.value = 1
        self._process.join(_CLOSE_S)
        self._process.kill()
        self._process.join()


def _serve(work: Callable[[Callable[[], bool]], None], stop: Any, errors: "Connection[str, None]") -> None:
    """The life of a device's process. A failure goes to the parent as a message."""

    def leave_with_parent() -> None:
        parent = multiprocessing.parent_process()
        if parent:
            parent.join()
        stop.value = 1
        time.sleep(_CLOSE_S)
        os._exit(1)

    signal.signal(signal.SIGINT, signal.SIG_IGN)  # the parent ends the take, in order
    threading.Thread(target=leave_with_parent, daemon=True).start()
    with suppress(psutil.AccessDenied):
        psutil.Process().nice(getattr(psutil, "HIGH_PRIORITY_CLASS", _NICENESS))
    gc.freeze()  # a collection that walked every import would make a block late
    try:
        work(lambda: not stop.value)
    except Exception as error:
        errors.send(str(error) if isinstance(error, SixdofError) else f"A device failed: {error!r}")


@dataclass(frozen=True)
class _AudioWork:
    """Moves each block between the sound device and the rings."""

    device: AudioDevice
    audio: Audio
    heard: Ring
    played: Ring
    stamps: Ring
    muted: Any
    block_samples: Any
    age_s: Any

    def __call__(self, running: Callable[[], bool]) -> None:
        stamp = np.zeros(1, STAMP)

        def exchange(heard: NDArray[Any], played: NDArray[Any], flagged: bool, age_s: float) -> None:
            stamp[0] = self.heard.count + len(heard), time.perf_counter(), flagged
            self.played.consume(played)
            if self.muted.value or not running():
                played.fill(0)
            self.block_samples.value = max(self.block_samples.value, len(heard))
            self.age_s.value = age_s
            self.heard.append(heard)
            self.stamps.append(stamp)

        if sys.platform == "linux":  # the stream's threads inherit this
            with suppress(PermissionError):
                os.sched_setscheduler(0, os.SCHED_FIFO, os.sched_param(_REAL_TIME_PRIORITY))
        self.device.run(self.audio, exchange, running)


class AudioCapture:
    """A running stream. Its inputs and any outputs share one count of samples from its start."""

    def __init__(self, device: AudioDevice, audio: Audio, cap_db: float) -> None:
        self.audio = audio
        self._cap = 10 ** (cap_db / 20)
        rows = BUFFER_S * audio.sample_rate
        self.heard = Ring((rows, audio.input_count), sample_type(audio))
        self.stamps = Ring((rows // _SMALLEST_BLOCK,), STAMP)
        self._played = Ring((rows, audio.output_count), "f4")
        self._muted = SPAWN.RawValue("b")
        self._block_samples = SPAWN.RawValue("q")
        self._age_s = SPAWN.RawValue("d")
        rings = self.heard, self._played, self.stamps
        self._process = _Process(
            _AudioWork(device, audio, *rings, self._muted, self._block_samples, self._age_s),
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

    @property
    def block_samples(self) -> int:
        """The longest block so far. A driver may deliver part of its buffer, but never more than one."""
        return int(self._block_samples.value)

    @property
    def input_latency_s(self) -> float:
        """By how much even the promptest of `stamps` is late, as far as the driver knows.

        The driver's figure is the age of a block's first sample. A stamp is of the block's end, which is
        younger by the block's length.
        """
        return max(float(self._age_s.value) - self.block_samples / self.audio.sample_rate, 0.0)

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


def _track(device: TrackerDevice, rows: Ring, polls: Any, shifts: Any, running: Callable[[], bool]) -> None:
    """Puts each poll in the ring, on the host's clock."""

    def emit(poll: Polled) -> None:
        on_host_clock = poll.copy()  # the device may reuse its rows
        on_host_clock["time_s"] = device.host_time_s(poll["time_s"])
        rows.append(on_host_clock)
        polls.value += 1

    def shifted() -> None:
        shifts.value += 1

    device.run(emit, shifted, running)


class TrackerCapture:
    """Running trackers."""

    def __init__(self, device: TrackerDevice) -> None:
        self.device = device
        self.rows = Ring((BUFFER_S * _MAX_ROWS_A_SECOND,), POLLED)
        self._shifts = SPAWN.RawValue("q")
        polls = SPAWN.RawValue("q")
        self._process = _Process(
            partial(_track, device, self.rows, polls, self._shifts),
            lambda: int(polls.value),
            device.stopped_message,
        )
        self.check = self._process.check

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self._process.close()

    @property
    def shifts(self) -> int:
        """How often the room's axes have changed."""
        return int(self._shifts.value)

    def recent(self, seconds: float) -> dict[str, Tracker]:
        """What each tracker reported in the last `seconds`, by serial in lower case."""
        rows = self.rows.latest(round(seconds * _MAX_ROWS_A_SECOND))
        return unpack_trackers(rows[rows["time_s"] > time.perf_counter() - seconds])


def wait_for(
    condition: Callable[[], bool], *captures: AudioCapture | TrackerCapture, every_s: float = 0.02
) -> None:
    """Until every device has started and `condition` holds. Raises if one stops."""
    while True:
        started = [capture.check() for capture in captures]
        if all(started) and condition():
            return
        time.sleep(every_s)


def wait_until_started(*captures: AudioCapture | TrackerCapture) -> None:
    wait_for(lambda: True, *captures)
