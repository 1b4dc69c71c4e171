"""What the recorder needs of a device. Each runs in a process of its own, so it must pickle until then."""

import time
from abc import ABC, abstractmethod
from collections.abc import Callable
from typing import Any, Protocol

from numpy.typing import NDArray

from sixdof_data.core.arrays import Floats
from sixdof_data.core.errors import SixdofError
from sixdof_data.takes.take_writer import Polled
from sixdof_schemas.lab import Audio
from sixdof_schemas.raw import AxesName

POLL_HZ = 120  # our choice: six readings in each label frame at 20 fps


class Exchange(Protocol):
    def __call__(self, heard: NDArray[Any], played: NDArray[Any], flagged: bool, age_s: float) -> None:
        """Take the (frames, inputs) just heard, and fill the float32 (frames, outputs) to play.

        `flagged` tells of a dropout. `age_s` is the driver's input latency: the least time since the block's
        first sample was at the converter. It includes the block's own length, and is 0 if it is unknown.
        """


class DeviceError(SixdofError):
    """A device is missing, or stopped."""


class AudioDevice(Protocol):
    def run(self, audio: Audio, exchange: Exchange, running: Callable[[], bool]) -> None:
        """Call `exchange` for every block of one stream, for as long as `running`. It may have no outputs."""


class TrackerDevice(ABC):
    """A tracking system. To add one, subclass this in a new file and list it in hardware.py."""

    axes: AxesName  # of the poses that it emits
    stopped_message = "The trackers stopped answering; check their cables and their software."
    shifted_message = "The trackers moved the room's origin; check their setup, then go on."

    @abstractmethod
    def host_time_s(self, device_time_s: Floats) -> Floats:
        """Its clock: the (n,) stamps of its rows, as times of `time.perf_counter`, which stamps the audio."""

    @abstractmethod
    def run(
        self, emit: Callable[[Polled], None], shifted: Callable[[], None], running: Callable[[], bool]
    ) -> None:
        """Emit each poll's rows, for as long as `running`. Call `shifted` if the room's origin moves."""


def sleep_until_next_poll() -> None:
    """Keeps to `POLL_HZ`, however long the last poll took."""
    period_s = 1 / POLL_HZ
    time.sleep(period_s - time.perf_counter() % period_s)


def sample_type(audio: Audio) -> str:
    """24-bit samples travel in the high bytes of an int32."""
    return "int16" if audio.bits == 16 else "int32"
