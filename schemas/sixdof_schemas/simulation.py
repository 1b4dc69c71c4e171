"""What a simulation was asked for, and the truth that it leaves beside each take."""

import re
from typing import Annotated, Any

from pydantic import BaseModel, Field, field_validator

from sixdof_schemas.lab import MAX_TAKE_S
from sixdof_schemas.raw import Vector
from sixdof_schemas.settings import Settings

MAX_T60_S = 3
SMALLEST_ROOM_M = (2, 2, 2.2)  # holds a standing wearer, and sources beside them
LARGEST_ROOM_M = (100, 100, 30)
TRUE_LABELS_FILE = "truth.csv"
TRUE_POSES_FILE = "truth_pose.csv"
TRUE_WALKS_FILE = "truth_sources.csv"
TRUE_SCENE_FILE = "truth.toml"


class Imperfections(Settings):
    """How the simulated trackers and clocks fall short."""

    rate_hz: Annotated[float, Field(ge=15, le=1000)] = 40
    jitter: Annotated[float, Field(ge=0, le=0.9)] = 0.4
    """The share by which the time between readings varies."""
    noise: Annotated[float, Field(ge=0, le=20)] = 1
    """In units of 0.5 mm and 0.03 degrees."""
    occlusions: Annotated[float, Field(ge=0, le=30)] = 1
    """Of each head tracker, a minute."""
    drift_ppm: Annotated[float, Field(ge=-1000, le=1000)] = 50
    latency_s: Annotated[float, Field(ge=-1, le=1)] = 0
    mounting_deg: Vector = (0, 0, 0)
    """Yaw, pitch, roll from the headband's frame to the head's."""
    distortion_m: Annotated[float, Field(ge=0, le=0.5)] = 0
    """How far outwards a tracker 2 m from the centre is misplaced; it grows with the distance cubed."""


class Simulation(Settings):
    """What `simulate` is asked for, beyond the rig and the plan."""

    minutes: Annotated[float, Field(ge=1 / 60, le=600_000)]
    seed: int
    subjects: Annotated[int, Field(ge=1, le=26)] = 3
    seconds: Annotated[float, Field(ge=1, le=MAX_TAKE_S)] | None = None
    """The longest take."""
    channels: list[Annotated[int, Field(ge=0)]] | None = None
    loudspeakers: Annotated[int, Field(ge=1, le=26)] | None = None
    head_radius_m: Annotated[float, Field(ge=0, le=0.15)] | None = None
    reflections: Annotated[int, Field(ge=0, le=4)] = 1
    """The order up to which reflections are traced."""
    imperfections: Imperfections
    walking: Annotated[float, Field(ge=0, le=1)] = Field(0, repr=False)
    """The share of the tracked loudspeakers that are carried about."""
    imu: bool = Field(False, repr=False)
    """Whether each take has an imu.csv."""
    room: tuple[Vector, Vector] | None = Field(None, repr=False)
    """The smallest and the largest length, width and height in metres; each take draws between them."""
    t60_ratio: Annotated[float, Field(ge=0.25, le=4)] = Field(1, repr=False)
    """The T60 at 4 kHz over that at 500 Hz, which is the take's."""

    @field_validator("room", mode="before")
    @classmethod
    def _two_sizes(cls, given: Any) -> Any:
        """From text, one size, or two."""
        if given is None:
            return None
        try:
            if isinstance(given, str):
                ends = re.split(r"[-\N{EN DASH}]", given.lower())
                sizes = [
                    re.split(r"[x*\N{MULTIPLICATION SIGN}]", end.strip().removesuffix("m")) for end in ends
                ]
            else:
                sizes = [given] if len(given) == 3 else given
            sizes_m = [(float(length), float(width), float(height)) for length, width, height in sizes]
        except (TypeError, ValueError):
            sizes_m = []
        if len(sizes_m) not in (1, 2):
            raise ValueError(f"{given!r} is not a size; give metres, as in 6x5x3 or 4x3x2.5-9x7x3.5")
        return sizes_m[0], sizes_m[-1]

    @field_validator("room")
    @classmethod
    def _sizes_in_order(cls, sizes_m: tuple[Vector, Vector] | None) -> tuple[Vector, Vector] | None:
        if sizes_m is None:
            return None
        sides = zip(("length", "width", "height"), SMALLEST_ROOM_M, *sizes_m, LARGEST_ROOM_M, strict=True)
        for side, least_m, first_m, second_m, most_m in sides:
            if first_m > second_m:
                raise ValueError(
                    f"the {side} runs from {first_m:g} down to {second_m:g}; give the smaller first"
                )
            if first_m < least_m or second_m > most_m:
                raise ValueError(f"the {side} is out of range; give metres, from {least_m:g} to {most_m:g}")
        return sizes_m


class PoseRow(BaseModel):
    """A row of truth_pose.csv, or of a trajectory to replay: the head in the room, x front, y left, z up."""

    time_s: float
    x: float
    y: float
    z: float
    qx: float
    qy: float
    qz: float
    qw: float


class WalkRow(BaseModel):
    """A row of truth_sources.csv: a moving source's mouth in the room, x front, y left, z up."""

    time_s: float
    track: int
    x: float
    y: float
    z: float


class TrueImu(Settings):
    """The simulated IMU, which is at the head's origin."""

    rate_hz: float
    mounting_xyzw: tuple[float, float, float, float]
    """Turns the sensor's axes into head axes."""
    delay_s: float
    """A reading stamped t shows the motion at t minus this."""
    accelerometer_bias_m_s2: Vector
    """In the sensor's axes; likewise the next."""
    gyroscope_bias_rad_s: Vector
    accelerometer_noise_m_s2: float
    """The standard deviation of one reading; likewise the next."""
    gyroscope_noise_rad_s: float


class TrueRoom(Settings):
    """The simulated room, where its size or its absorption was asked for."""

    lowest_corner_m: Vector
    highest_corner_m: Vector
    octaves_hz: list[int]
    t60_s: list[float]
    """At the centre of each of those octaves."""


class TrueScene(Settings):
    """truth.toml. Metres in x front, y left, z up."""

    loudspeakers_m: list[Vector]
    imperfections: Imperfections
    imu: TrueImu | None = None
    room: TrueRoom | None = None
