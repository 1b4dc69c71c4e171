"""What the recorder needs of a device. Each runs in a process of its own, so it must pickle until then."""

from collections.abc import Callable
from typing import Any, Protocol

from numpy.typing import NDArray

from sixdof_data.core.errors import SixdofError
from sixdof_data.takes.take_writer import Polled
from sixdof_schemas.lab import Audio

POLL_HZ = 120
UNIVERSE = "raw-universe"  # logged like a tracker: the driver's frame in the room's
# Takes the (frames, inputs) just heard, fills the float32 (frames, outputs) to play, and is told of an xrun.
Exchange = Callable[[NDArray[Any], NDArray[Any], bool], None]


class DeviceError(SixdofError):
    """A device is missing, or stopped."""


class AudioDevice(Protocol):
    def run(self, audio: Audio, exchange: Exchange, running: Callable[[], bool]) -> None:
        """Call `exchange` for every block of one duplex stream, for as long as `running`."""


class TrackerDevice(Protocol):
    def run(
        self, emit: Callable[[Polled], None], shifted: Callable[[], None], running: Callable[[], bool]
    ) -> None:
        """Emit each poll, stamped by `time.perf_counter`; call `shifted` if the room's axes change."""


def sample_type(audio: Audio) -> str:
    return "int16" if audio.bits == 16 else "int32"
