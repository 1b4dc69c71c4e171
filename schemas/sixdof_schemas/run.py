"""run.json: everything about a trained model but its weights."""

from typing import Annotated, Any, Literal

from pydantic import BaseModel, Field

from sixdof_schemas.built import ImuSource
from sixdof_schemas.raw import Vector
from sixdof_schemas.settings import Settings

RUN_FORMAT = 2
RUN_FILE = "run.json"
WEIGHTS_FILE = "weights.safetensors"
CHECKPOINT_FILE = "checkpoint.safetensors"
# Base 64 of any number of five-byte peaks.
_WHOLE_PEAKS = "^([A-Za-z0-9+/]{20})*([A-Za-z0-9+/]{7}=|[A-Za-z0-9+/]{14}==)?$"
ModelName = Literal["baseline", "senet", "concat", "mmtm"]
MotionSource = Literal["trackers", "imu"]


class Training(Settings):
    """What `train` is asked for."""

    model: ModelName = "mmtm"
    motion: MotionSource = Field(default="trackers", repr=False)
    """What the model knows of the head's motion: the windows' `motion`, or their `imu`."""
    seed: Annotated[int, Field(ge=0, lt=2**32)] = 0
    epochs: Annotated[int, Field(ge=1, le=100_000)] = 40
    batch: Annotated[int, Field(ge=1, le=4096)] = 16
    """Windows a step, in each process."""
    seconds: Annotated[float, Field(gt=0, le=60)] = 2.5
    learning_rate: Annotated[float, Field(gt=0, le=1)] = 0.003
    anneal: bool = True
    """Warm the learning rate up, then lower it to nothing."""
    muon: bool = True
    """For the hidden layers' matrices, in place of Adam."""
    hints: bool = True
    """Add the auxiliary losses: which classes sound, and where any sound is, each on its own."""
    mirror: bool = True
    """Where the array allows."""
    spatial_hz: Annotated[float, Field(gt=0)] = 9050
    channels: list[int] | None = None
    share: Annotated[float, Field(gt=0, le=1)] = 1
    """Of the training takes."""
    scheme: str = "take"
    filters: dict[str, list[Any]] = {}


PAPER_TRAINING = {
    "epochs": 100,
    "learning_rate": 0.01,
    "anneal": False,
    "muon": False,
    "hints": False,
    "mirror": False,
    "seconds": 5,
    "batch": 128,
    "spatial_hz": 2000,
}


class Carry(
    BaseModel, frozen=True, populate_by_name=True, serialize_by_alias=True, use_attribute_docstrings=True
):
    """How estimates are carried through the head's motion; chosen on the validation split."""

    memory_s: float = 0
    """How long an estimate lasts; 0 is not at all."""
    lag_s: float = 0
    """By which the network trails a turn."""
    half_weight_rad_s: float = Field(default=1, alias="doubt_rad_s")
    """A frame at this turning speed counts half."""


class LearntTake(BaseModel, use_attribute_docstrings=True):
    name: str
    """`session/take`, as it was called then."""
    split: Literal["train", "valid"]
    fingerprint: Annotated[str, Field(pattern="^[0-9a-f]*$")]
    """As in the dataset's index."""


class LearntClip(BaseModel, use_attribute_docstrings=True):
    name: str
    clip_id: str
    fingerprint: Annotated[str, Field(pattern=_WHOLE_PEAKS)] | None
    """Both as in clips.parquet."""


class Learnt(BaseModel):
    """The takes and clips of a run's training and validation recordings."""

    takes: list[LearntTake]
    clips: list[LearntClip]


class Run(BaseModel, use_attribute_docstrings=True):
    format: int = RUN_FORMAT
    training: Training
    features: dict[str, Any]
    """The fields of `SalsaLite`. Their normalisation is among the weights."""
    classes: Annotated[list[str], Field(min_length=1, max_length=10_000)]
    fps: Annotated[int, Field(ge=1, le=200)]
    sample_rate: int
    channels: Annotated[list[Annotated[int, Field(ge=0)]], Field(min_length=1, max_length=128)]
    array_channels: int
    microphones_m: list[Vector] | None
    """Of `channels`."""
    data: str
    """A checksum of the training and validation recordings."""
    imu_sources: list[ImuSource] = []
    """The kinds of IMU in those recordings; empty if the model takes the trackers' motion."""
    carry: Carry | None = None
    """Set when training has finished."""
    learnt: Learnt | None
    """Null in a run that was begun in format 1."""
