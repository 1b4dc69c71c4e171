"""What a tracker log's numbers mean. The command line imports this, so it imports nothing heavy."""

from collections.abc import Mapping
from dataclasses import dataclass, field

ONE_BODY = "head"  # the name of the only body in a log that names none
TIME_UNITS_S = {"s": 1.0, "ms": 1e-3, "us": 1e-6, "100ns": 1e-7, "ns": 1e-9}
CAMERA_AXES = (
    "A camera's axes are not a head's. For a one-body head, give the wearer's front and up in the body's "
    "own axes, such as --head-front 0,0,1 --head-up 0,-1,0."
)


@dataclass(frozen=True, slots=True)
class LogFormat:
    """A format's own conventions, with the user's options over them. None is "not stated"."""

    columns: Mapping[str, str] = field(default_factory=dict)  # our names to the log's
    units: str | None = None  # of positions: m, cm or mm
    time_unit: str | None = None  # a key of TIME_UNITS_S; seconds if nothing states it
    rate_hz: float | None = None  # given where the times are frame numbers
    axes: str | None = None  # a name, or the log's front, left and up, such as "-z,-x,+y"
    rotation: str | None = None  # quaternion, matrix, rotvec, euler:SEQUENCE or none
    angle_unit: str | None = None  # deg or rad
    starts_at_origin: bool = False  # a position of zero is a reading, and not the mark of a lost device
    needs_head_front: str | None = None  # why the body's front cannot be taken for the wearer's
    needs_head_up: bool = False

    @property
    def tick_s(self) -> float:
        """The seconds that 1 in the time column stands for."""
        return 1 / self.rate_hz if self.rate_hz else TIME_UNITS_S[self.time_unit or "s"]
