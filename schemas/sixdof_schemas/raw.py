"""A raw session: session.toml, calibration.toml, and a take's settings and logs."""

from collections import Counter
from collections.abc import Iterable
from typing import Annotated, Any, Literal, Self

from pydantic import BaseModel, BeforeValidator, Field, field_validator, model_validator

from sixdof_schemas.names import folded
from sixdof_schemas.settings import Settings

RAW_FORMAT = 1
SESSION_FILE = "session.toml"
CALIBRATION_FILE = "calibration.toml"
TAKE_FILE = "take.toml"
AUDIO_FILE = "audio.wav"
TRACKERS_FILE = "trackers.csv"
PLAYBACK_FILE = "playback.csv"
EVENTS_FILE = "events.csv"
CLOCK_FILE = "clock.csv"
IMU_FILE = "imu.csv"
SWEEPS_FOLDER, PLAYED_FILE, HEARD_FILE = "sweeps", "played.wav", "heard.wav"

SubsetName = Literal["stat", "3DoF", "6DoF"]
SplitName = Literal["train", "valid", "test"]
AxesName = Literal["openvr", "z-up", "unity"]
AzimuthName = Literal["anticlockwise", "clockwise"]
SUBSETS: tuple[SubsetName, ...] = ("stat", "3DoF", "6DoF")
SPLITS: tuple[SplitName, ...] = ("train", "valid", "test")
SPLIT_WORDS: dict[str, SplitName] = {  # as other people name their folders
    **dict.fromkeys(["train", "training"], "train"),
    **dict.fromkeys(["val", "valid", "validation"], "valid"),
    **dict.fromkeys(["test", "testing", "eval"], "test"),
}
SPLIT_SHARES: dict[SplitName, float] = {"train": 0.70, "test": 0.15, "valid": 0.15}  # in order of need


def spell_subset(given: Any) -> Any:
    """The standard spelling of a subset; anything else comes back as it is."""
    return {name.lower(): name for name in SUBSETS}.get(str(given).strip().lower().rstrip("."), given)


def _lower(given: Any) -> Any:
    return given.strip().lower() if isinstance(given, str) else given


def refuse_repeats(names: Iterable[str], what: str) -> None:
    repeated = [name for name, count in Counter(folded(name) for name in names).items() if count > 1]
    if repeated:
        raise ValueError(f"{what} {repeated[0]!r} is named twice; give each its own name")


Subset = Annotated[SubsetName, BeforeValidator(spell_subset)]
Split = Annotated[SplitName, BeforeValidator(_lower)]
Axes = Annotated[AxesName, BeforeValidator(_lower)]
Azimuth = Annotated[AzimuthName, BeforeValidator(_lower)]
Name = Annotated[str, Field(min_length=1, max_length=200, pattern=r"^[^\x00]*$")]
Decibels = Annotated[float, Field(ge=-200, le=200)]
ReverberationS = Annotated[float, Field(ge=0, le=30)]
Vector = tuple[float, float, float]
_Near = Annotated[float, Field(ge=-2, le=2)]
NearVector = tuple[_Near, _Near, _Near]  # the bound catches centimetres typed as metres


class Head(Settings):
    """Three trackers on a headband, or one rigid body."""

    top: Name | None = None
    left: Name | None = None
    right: Name | None = None
    tracker: Name | None = None
    """The one rigid body, in place of top, left and right."""
    rotation_deg: Vector = (0, 0, 0)
    """Yaw, pitch, roll: right-handed turns about up, then left, then front, from the body to the head."""
    offset: NearVector = (0, 0, 0)
    """Metres to the head's origin: in the one body's axes, or front, left, up from the triangle."""

    @model_validator(mode="after")
    def _one_kind(self) -> Self:
        corners = [self.top, self.left, self.right]
        if not (all(corners) and not self.tracker) and not (self.tracker and not any(corners)):
            raise ValueError("give top, left and right, or give tracker alone")
        return self

    @property
    def trackers(self) -> list[str]:
        return [name for name in (self.top, self.left, self.right, self.tracker) if name]

    @property
    def roles(self) -> dict[str, str]:
        """By tracker."""
        return dict(zip(self.trackers, ["head"] if self.tracker else ["top", "left", "right"], strict=True))


class Loudspeaker(Settings):
    """A tracked or a fixed loudspeaker."""

    tracker: Name | None = None
    offset: NearVector = (0, 0, 0)
    """Metres from the tracker to the cone, in the tracker's axes."""
    position: Vector | None = None
    """Metres in room axes, for a loudspeaker with no tracker."""

    @model_validator(mode="after")
    def _one_kind(self) -> Self:
        if (self.tracker is None) == (self.position is None):
            raise ValueError("give either tracker or position")
        if self.position is not None and any(self.offset):
            raise ValueError("offset needs a tracker; add it to position instead")
        return self


class MovingSource(Settings):
    """Anything tracked that may move while it sounds: a person, or a carried loudspeaker."""

    tracker: Name
    offset: NearVector = (0, 0, 0)
    """Metres from the tracker to the mouth, in the tracker's axes."""


class Rig(Settings):
    """What was worn and what played."""

    axes: Axes
    """The axes of trackers.csv and of the positions in this file."""
    room_centre: Vector = (0, 0, 0)
    """Metres in room axes: the viewpoint of the room-centred labels."""
    microphones: list[NearVector] | None = None
    """Metres in the head frame, one row a channel."""
    microphones_from: Literal["head", "trackers"] | None = Field(None, repr=False)
    """Where they and head_centre_m were measured from, if the head has an offset. See docs/formats.md."""
    head_radius_m: Annotated[float, Field(ge=0, le=0.3)] | None = None
    """A rigid sphere at the microphones' mean; 0 is an open array."""
    head_centre_m: NearVector | None = None
    """The sphere's centre in the head frame, where that is not the microphones' mean."""
    response: Annotated[str, Field(min_length=1, pattern=r"^[^\x00]*$")] | None = Field(None, repr=False)
    """A SOFA file of the array's measured impulse responses, as a path from this file. See docs/arrays.md."""
    response_azimuth: Azimuth | None = Field(None, repr=False)
    """The way that the file's azimuth runs. Without it, the file's delays decide."""
    response_channels: list[Annotated[int, Field(ge=0)]] | None = Field(None, repr=False)
    """The file's receiver for each channel, counted from 0, where they are not the same."""
    head: Head
    loudspeakers: Annotated[dict[Name, Loudspeaker], Field(max_length=256)] = {}
    """The position in this table is the DCASE track index."""
    sources: Annotated[dict[Name, MovingSource], Field(max_length=256)] = Field({}, repr=False)
    """Their tracks follow the loudspeakers'."""

    @model_validator(mode="after")
    def _distinct(self) -> Self:
        if not self.source_names:
            raise ValueError("nothing can sound; add a table [rig.loudspeakers.NAME] or [rig.sources.NAME]")
        refuse_repeats(self.loudspeakers, "loudspeaker")
        refuse_repeats(self.source_names, "source")
        refuse_repeats([*self.head.trackers, *self.source_trackers], "tracker")
        return self

    @model_validator(mode="after")
    def _response_fits(self) -> Self:
        receivers = self.response_channels
        if self.response is None and (self.response_azimuth or receivers):
            raise ValueError("response_azimuth and response_channels describe a file; name it as response")
        if self.response and not self.microphones:
            raise ValueError("response needs microphones, to tell each channel's side; list their places")
        if receivers is not None and not len(set(receivers)) == len(receivers) == len(self.microphones or []):
            raise ValueError("response_channels must name a different receiver for each row of microphones")
        return self

    @property
    def source_names(self) -> list[str]:
        """The loudspeakers and the sources, by DCASE track."""
        return [*self.loudspeakers, *self.sources]

    @property
    def source_trackers(self) -> list[str]:
        """Of the loudspeakers and the sources, each once."""
        moving = [source.tracker for source in self.sources.values()]
        return list(dict.fromkeys([*self.loudspeaker_trackers, *moving]))

    @property
    def loudspeaker_trackers(self) -> list[str]:
        """Each once: a stand may carry two loudspeakers on one tracker."""
        return list(dict.fromkeys(one.tracker for one in self.loudspeakers.values() if one.tracker))


class Versioned(Settings):
    format: int = RAW_FORMAT
    """The version of the raw format."""

    @field_validator("format")
    @classmethod
    def _known_format(cls, version: int) -> int:
        if version != RAW_FORMAT:
            raise ValueError(f"this sixdof reads format {RAW_FORMAT}, not {version}; upgrade sixdof")
        return version


class Session(Versioned):
    """session.toml: one wearer in one sitting."""

    subject: Name
    classes: Annotated[list[Name], Field(min_length=1, max_length=10_000)]
    """The position in this list is the DCASE class index."""
    rig: Rig
    simulated: bool = False
    """No person wore this rig."""
    rehearsal: bool = False
    """A build leaves it out, if it finds real sessions beside it."""
    notes: str = ""

    @model_validator(mode="after")
    def _distinct(self) -> Self:
        refuse_repeats(self.classes, "class")
        return self


_Power = Annotated[int, Field(ge=0, le=4)]


class Distortion(Settings):
    """A polynomial that is added to tracked positions, in x front, y left, z up."""

    low_m: Vector
    high_m: Vector
    """The surveyed box. Positions are taken from its centre, in halves of its longest side."""
    powers: Annotated[list[tuple[_Power, _Power, _Power]], Field(min_length=1)]
    coefficients_m: list[Vector]
    error_before_m: float = 0
    error_after_m: float = 0
    """RMS, each point being left out of the fit in turn."""

    @model_validator(mode="after")
    def _whole(self) -> Self:
        if len(self.powers) != len(self.coefficients_m) or not self.low_m < self.high_m:
            raise ValueError("it is incomplete; fit it again with `sixdof calibrate --survey`")
        return self


class Reverberation(Settings):
    """The room as one sweep measured it."""

    sweep: str
    octaves_hz: list[int]
    t60_s: list[float]


class Calibration(Versioned):
    """calibration.toml: corrections that the build applies to every take of the session."""

    tracker_latency_s: Annotated[float, Field(ge=-1, le=1)] = 0
    """A reading stamped t shows the pose at t minus this."""
    playback_latency_s: Annotated[float, Field(ge=-1, le=1)] = 0
    """Sound leaves the loudspeaker this much later than playback.csv says."""
    rotation_deg: Vector = (0, 0, 0)
    """Yaw, pitch, roll from the rig's head frame to the true one."""
    offset_m: NearVector = (0, 0, 0)
    """The true head's origin in the rig's head frame."""
    standard_errors: dict[str, float] = {}
    """Of the values that the last fit could determine, in their units."""
    distortion: Distortion | None = None
    rooms: list[Reverberation] = []


class Take(Settings):
    """take.toml: one continuous capture under one condition."""

    subset: Subset
    snr_db: Decibels | None = None
    """Nominal. It may be left out, like the T60, where it is not known."""
    t60_s: ReverberationS | None = None
    split: Split | None = None
    """The planned split, which `sixdof split` honours."""
    measured_snr_db: float | None = None
    rejected: bool = False
    """A rejected take is kept on disk and left out of the build."""
    exclude: Annotated[list[tuple[float, float]], Field(max_length=100_000)] = []
    """Spans that the build cuts, as [start, end] in seconds into audio.wav."""
    complete: bool = True
    """False while it is recorded, and if it was cut short. What it holds is built all the same."""
    events: int | None = None
    """The rows that playback.csv was given. With fewer it was cut short, and sounds would go unlabelled."""
    latency_s: float | None = None
    """The round trip that the recorder measured; playback.csv already allows for it."""
    input_latency_s: float | None = None
    """The driver's input latency, less one block. It has been taken off the times in clock.csv already."""
    planned_s: float | None = None
    """How long the take was meant to last."""
    notes: str = ""

    @field_validator("exclude")
    @classmethod
    def _spans_run_forwards(cls, spans: list[tuple[float, float]]) -> list[tuple[float, float]]:
        for start_s, end_s in spans:
            if not start_s < end_s:
                raise ValueError(f"[{start_s:g}, {end_s:g}] does not end after it starts; give [start, end]")
        return spans


class TrackerRow(BaseModel, use_attribute_docstrings=True):
    """A row of trackers.csv."""

    time_s: float
    """The tracker clock."""
    tracker: str
    x: float
    y: float
    z: float
    qx: float | None = None
    qy: float | None = None
    qz: float | None = None
    qw: float | None = None
    valid: bool | None = None


class PlaybackRow(BaseModel, use_attribute_docstrings=True):
    """A row of playback.csv."""

    onset_s: float
    """Seconds into audio.wav at which the sound leaves the loudspeaker."""
    offset_s: float
    loudspeaker: str
    class_: str = Field(alias="class")
    clip: str | None = None
    """A path relative to the session."""


class EventRow(BaseModel, use_attribute_docstrings=True):
    """A row of events.csv: a sound that was made, not played."""

    onset_s: float
    """Seconds into audio.wav."""
    offset_s: float
    source: str
    """A source or a loudspeaker."""
    class_: str = Field(alias="class")


class ImuRow(BaseModel, use_attribute_docstrings=True):
    """A row of imu.csv, in the sensor's own right-handed axes."""

    time_s: float
    """The clock of trackers.csv."""
    ax: float
    """Specific force in m/s²; likewise the next two."""
    ay: float
    az: float
    gx: float
    """Angular velocity in rad/s; likewise the next two."""
    gy: float
    gz: float


class SurveyRow(BaseModel):
    """A surveyed point, as tracked and as it is; metres in the session's room axes."""

    x: float
    y: float
    z: float
    true_x: float
    true_y: float
    true_z: float


class ClockRow(BaseModel, use_attribute_docstrings=True):
    """A row of clock.csv."""

    sample: float
    """An index into audio.wav."""
    time_s: float
    """The tracker clock when that sample was seen: late by any amount, never early."""
