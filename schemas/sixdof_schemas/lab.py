"""rig.toml: the lab's devices, what is played, and the plan of a session."""

from typing import Annotated, Literal, Self

from pydantic import AfterValidator, BaseModel, Field, model_validator

from sixdof_schemas.raw import (
    SUBSETS,
    Decibels,
    Name,
    ReverberationS,
    Rig,
    SplitName,
    Subset,
    Versioned,
    refuse_repeats,
)
from sixdof_schemas.settings import Settings

RIG_FILE = "rig.toml"
POOLS_FILE = "clip-pools.json"
MAX_TAKE_S = 4 * 3600
_MIN_HEADROOM_DB = 12  # our choice: the peaks of noise stand about this far over its power
_MAX_BUFFER_S = 0.1  # our choice: the recorder queues sound, and looks for it, only a few buffers ahead
Socket = Annotated[int, Field(ge=1, le=512)]  # counted from 1, as on the interface's panel
_GapS = Annotated[float, Field(ge=0, le=600)]


class Loopback(Settings):
    """A cable from a spare output to a spare input."""

    output: Socket
    input: Socket


class Audio(Settings):
    """The sound interface and its wiring."""

    device: str = ""
    """Part of its name; empty for the only device with enough channels."""
    output_device: str = ""
    """Where the system lists the interface's outputs under another name."""
    host_api: str = ""
    sample_rate: Annotated[int, Field(ge=8000, le=384_000)] = 48_000
    bits: Literal[16, 24] = 16
    buffer_samples: Annotated[int, Field(ge=16)] | None = Field(None, repr=False)
    """The buffer to ask the driver for. Without it, a large and safe one is chosen."""
    inputs: Annotated[list[Socket], Field(min_length=1)]
    """The input of each channel of audio.wav."""
    outputs: dict[Name, Socket] = {}
    """By loudspeaker. A recording with no playback needs none."""
    noise_outputs: list[Socket] = []
    """Empty for the events' own loudspeakers."""
    loopback: Loopback | None = None

    @model_validator(mode="after")
    def _distinct(self) -> Self:
        cable = self.loopback
        inputs = list(self.inputs)
        outputs = list(self.outputs.values())
        if cable:
            inputs.append(cable.input)
            outputs.append(cable.output)
        for kind, sockets in ("input", inputs), ("output", outputs):
            repeated = [socket for socket in sockets if sockets.count(socket) > 1]
            if repeated:
                raise ValueError(f"{kind} {repeated[0]} is used twice; give each use its own")
        if cable and cable.output in self.noise_outputs:
            raise ValueError(f"output {cable.output} is both noise and loopback; give each use its own")
        return self

    @model_validator(mode="after")
    def _short_buffer(self) -> Self:
        most = int(_MAX_BUFFER_S * self.sample_rate)
        if self.buffer_samples and self.buffer_samples > most:
            raise ValueError(f"buffer_samples lasts over {_MAX_BUFFER_S} s; give {most} or fewer")
        return self

    @property
    def input_count(self) -> int:
        return max(*self.inputs, self.loopback.input if self.loopback else 0)

    @property
    def output_count(self) -> int:
        cable_output = self.loopback.output if self.loopback else 0
        return max([*self.outputs.values(), *self.noise_outputs, cable_output])


class Trackers(Settings):
    """The tracking system that the recorder reads."""

    device: Annotated[Name, AfterValidator(str.lower)] = "steamvr"
    """It decides the rig's axes."""


class Playback(Settings):
    """What the loudspeakers play."""

    clips: str = "clips"
    """A folder of one folder a class, relative to this file."""
    level_db: Annotated[float, Field(ge=-70, le=-6)] = -26
    """Every clip's power while it sounds, from full scale."""
    cap_db: Annotated[float, Field(ge=-60, le=0)] = -6
    """No output sample exceeds this."""
    max_clip_s: Annotated[float, Field(ge=0.1, le=600)] = 10
    gap_s: tuple[_GapS, _GapS] = (0.3, 3)
    """The shortest and longest pause between one voice's events."""
    overlap: Annotated[int, Field(ge=1, le=256)] = 2
    """The most events at once."""

    @model_validator(mode="after")
    def _in_order(self) -> Self:
        if self.level_db > self.cap_db - _MIN_HEADROOM_DB:
            raise ValueError(
                f"level_db leaves no room for peaks; keep it {_MIN_HEADROOM_DB} dB or more under cap_db"
            )
        if self.gap_s[0] > self.gap_s[1]:
            raise ValueError("gap_s is [shortest, longest]; swap its values")
        return self


class Plan(Settings):
    """Every combination of subset, SNR and T60 is a condition. With no playback, each subset is one."""

    subsets: Annotated[list[Subset], Field(min_length=1, max_length=3)] = list(SUBSETS)
    snr_db: Annotated[list[Decibels], Field(min_length=1, max_length=20)] = [6, 10, 20]
    t60_s: Annotated[list[ReverberationS], Field(min_length=1, max_length=20)] = [0.12, 0.30, 0.41]
    takes: Annotated[int, Field(ge=1, le=1000)] = 15
    """Of each condition."""
    seconds: Annotated[float, Field(ge=1, le=MAX_TAKE_S)] = 60
    seed: Annotated[int, Field(ge=0)] = 0

    @model_validator(mode="after")
    def _distinct(self) -> Self:
        for name in "subsets", "snr_db", "t60_s":
            if len(set(getattr(self, name))) < len(getattr(self, name)):
                raise ValueError(f"{name} repeats a value; list each once")
        return self


class Lab(Versioned):
    """rig.toml."""

    classes: Annotated[list[Name], Field(max_length=10_000)] = Field([], repr=False)
    """For sounds that are made, not played. The clips' classes follow them."""
    audio: Audio
    trackers: Trackers = Field(Trackers(), repr=False)  # a simulated session's name comes from the repr
    playback: Playback = Playback()
    plan: Plan = Plan()
    rig: Rig
    """Copied into each session.toml."""

    @model_validator(mode="after")
    def _consistent(self) -> Self:
        refuse_repeats(self.classes, "class")
        if self.plays and not self.rig.loudspeakers:
            raise ValueError(
                "audio.outputs is given, but the rig has no loudspeakers; remove it, or add them"
            )
        if self.plays and set(self.audio.outputs) != set(self.rig.loudspeakers):
            raise ValueError(
                f"audio.outputs names {', '.join(self.audio.outputs)}, but the loudspeakers are "
                f"{', '.join(self.rig.loudspeakers)}; give each loudspeaker one output"
            )
        if self.rig.microphones is not None and len(self.rig.microphones) != len(self.audio.inputs):
            raise ValueError(
                f"audio.inputs has {len(self.audio.inputs)} channels and rig.microphones has "
                f"{len(self.rig.microphones)} rows; give one row a channel, or remove rig.microphones"
            )
        return self

    @property
    def plays(self) -> bool:
        """Whether the recorder plays clips and noise. Otherwise it only listens."""
        return bool(self.audio.outputs)

    def without_playback(self) -> Self:
        """The same rig, with every output unplugged."""
        audio = self.audio.model_copy(update={"outputs": {}, "noise_outputs": [], "loopback": None})
        return self.model_copy(update={"audio": audio})


class Pools(BaseModel, use_attribute_docstrings=True):
    """A session's clip-pools.json: the only split in which each clip may be played."""

    pools: dict[str, SplitName] = {}
    """By the checksum of the clip's file."""
    fingerprints: dict[str, str] = {}
    """By the same checksums, so that a clip keeps its pool when its file is converted."""
