"""What `sixdof check` finds; `--json` prints a `Findings`."""

from enum import StrEnum, auto

from pydantic import BaseModel, Field, computed_field
from pydantic.json_schema import SkipJsonSchema

from sixdof_schemas.cuts import CutCause


class FaultKind(StrEnum):
    """docs/checking.md says when each is found."""

    SWAPPED_HEAD_TRACKERS = auto()
    SWAPPED_LOUDSPEAKERS = auto()
    MIRRORED = auto()
    WRONG_DIRECTIONS = auto()
    WRONG_TRACKERS = auto()
    LAG = auto()
    BAND_SLIPPED = auto()
    TILT = auto()
    OFFSET = auto()
    CONTRADICTED_CALIBRATION = auto()
    WRONG_RESPONSE = auto()
    PLAYBACK_LATENCY = auto()
    MISTIMED_EVENTS = auto()
    UNHEARD_EVENT = auto()
    SWAPPED_CHANNELS = auto()
    INVERTED_CHANNEL = auto()
    ARRAY_MISMATCH = auto()
    DEAD_CHANNEL = auto()
    CLIPPING_CHANNEL = auto()
    TRACKING_GAP = auto()
    LOST_AUDIO = auto()
    STOPPED_EARLY = auto()
    AUDIO_ENDS_EARLY = auto()
    IMPLAUSIBLE_POSTURE = auto()
    WRONG_SNR = auto()
    IMU_UNIT = auto()
    IMU_AXES = auto()
    IMU_MISMATCH = auto()
    IMU_GAP = auto()
    UNREADABLE = auto()
    DAMAGED = auto()

    def __repr__(self) -> str:
        return repr(self.value)  # a printed list of kinds reads like the JSON


class Aspect(StrEnum):
    """What a take's sound can confirm of its labels."""

    TIMING = auto()  # the events sound when the labels say
    STEADINESS = auto()  # the trackers keep step with the sound, and the band keeps its place
    SIDES = auto()  # left is left, and right is right
    DIRECTION = auto()  # the whole direction

    @property
    def words(self) -> str:
        others = {Aspect.SIDES: "left and right", Aspect.DIRECTION: "full direction"}
        return others.get(self, self.value)


class UnverifiedReason(StrEnum):
    """Why the sound does not confirm both the labels' timing, and their left and right."""

    NO_CLIPS = auto()
    NO_MICROPHONE_POSITIONS = auto()
    NO_DIRECT_SOUND = auto()
    ARRAY_MISMATCH = auto()
    INCONCLUSIVE = auto()
    UNCALIBRATED = auto()
    IN_DOUBT = auto()
    CONTRADICTED = auto()
    REJECTED = auto()
    NOT_REQUESTED = auto()
    BUILT_UNVERIFIED = auto()


class Fault(BaseModel, frozen=True, use_attribute_docstrings=True):
    kind: FaultKind
    """One of those in docs/checking.md."""
    cause: str
    remedy: str
    channels: list[int] = []

    def __str__(self) -> str:
        return f"{self.cause}; {self.remedy}"


class CutStretch(BaseModel, frozen=True, use_attribute_docstrings=True):
    """A stretch that a build leaves out, in seconds into the take's audio."""

    start_s: float
    end_s: float
    cause: CutCause
    reason: str
    """In words, as in excluded.csv."""


class Verdict(BaseModel, frozen=True, use_attribute_docstrings=True):
    name: str
    """`session/take`, or a file of a dataset."""
    faults: list[Fault] = []
    unverified: str | None = None
    """Why the sound does not confirm both the labels' timing, and their left and right."""
    unverified_reason: SkipJsonSchema[UnverifiedReason | None] = Field(default=None, exclude=True)
    """The same as a value, for Python programs. It is no part of the JSON."""
    error_deg: float | None = None
    """The median angle between the labels and the sound."""
    snr_db: float | None = None
    verified: dict[Aspect, float | None] = {}
    """What the sound confirms outside the cuts, and to what angle in degrees where that is known."""
    cuts: list[CutStretch] = []
    """Of a raw take."""
    imu: str | None = None
    """How well a raw take's imu.csv is placed on the head, or why it is not used."""
    kept_share: SkipJsonSchema[float | None] = Field(default=None, exclude=True)
    """Of a raw take's frames, those that a build keeps. It is no part of the JSON."""

    def __str__(self) -> str:
        if self.faults:
            return "; ".join(fault.cause for fault in self.faults)
        parts = [f"no fault, but unverified: {self.unverified}" if self.unverified else "ok"]
        if self.verified:
            parts.append(self.confirmation)
        if self.imu:
            parts.append(self.imu)
        if self.kept_share is not None and self.kept_share < 1:
            parts.append(f"{1 - self.kept_share:.2%} of it is cut")
        return "; ".join(parts)

    @property
    def confirmation(self) -> str:
        """`verified` in words; empty if that is."""
        aspects = [
            aspect.words if angle_deg is None else f"{aspect.words} to {angle_deg:.1f} degrees"
            for aspect, angle_deg in self.verified.items()
        ]
        return f"the sound confirms {', '.join(aspects)}" if aspects else ""


class Findings(BaseModel, frozen=True):
    path: str
    verdicts: list[Verdict]

    @computed_field  # type: ignore[prop-decorator]
    @property
    def ok(self) -> bool:
        return not any(verdict.faults for verdict in self.verdicts)
