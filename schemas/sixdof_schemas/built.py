"""A built dataset: its tables, its shards' attributes and its split assignments."""

from typing import Literal

from pydantic import BaseModel, ConfigDict, Field

from sixdof_schemas.cuts import CutCause
from sixdof_schemas.raw import SplitName, SubsetName, Vector

DATASET_FORMAT = 2
INDEX_FILE = "index.parquet"
LABELS_FILE = "labels.parquet"
CLIPS_FILE = "clips.parquet"
EXCLUDED_FILE = "excluded.csv"
LABELS_FOLDER = "labels"
ROOM_LABELS_FOLDER = "labels_abs"
SPLITS_FOLDER = "splits"
# What `IndexRow.checksums` covers, in order, before the audio channels.
CHECKED_PARTS = ("labels", "pose", "motion", "imu", f"{LABELS_FOLDER}/", f"{ROOM_LABELS_FOLDER}/")
CHECKSUM_DIGITS = 8

AudioType = Literal["int16", "int32", "float32"]
ImuSource = Literal["measured", "computed", "none"]


class Stored(BaseModel):
    model_config = ConfigDict(frozen=True, use_attribute_docstrings=True, populate_by_name=True)


class Description(Stored):
    """What holds for a whole dataset; JSON under the key `sixdof` in index.parquet's metadata."""

    format: int = DATASET_FORMAT
    fps: int
    classes: list[str]


class IndexRow(Stored):
    """A row of index.parquet: one recording."""

    recording: str
    session: str
    take: str
    subject: str
    subset: SubsetName
    snr_db: float | None
    t60_s: float | None
    """Unknown, like the SNR, in an imported DCASE dataset."""
    start_s: float
    """Seconds into the take's audio.wav."""
    duration_s: float
    shard: str
    """A path relative to the dataset."""
    planned_split: SplitName | None
    measured_snr_db: float | None = None
    simulated: bool = False
    ambisonic: bool = False
    """Whether the channels are Ambisonics, not microphones."""
    imu_source: ImuSource = "computed"
    """Whether `imu` was measured by a worn sensor, computed from the trackers, or stands for no motion."""
    verified: bool = False
    """Whether the take's sound confirms its timing and its left and right, and shows no error that lasts."""
    sound_error_deg: float | None = None
    """The median angle between the labels and the sound, which includes the error of the array's model."""
    verified_timing: bool = False
    """Whether the events were heard when the labels say."""
    verified_steadiness: bool = False
    """Whether the trackers were found to keep step with the sound, and the headband to keep its place."""
    verified_sides: bool = False
    """Whether the sound confirms left and right."""
    verified_direction: bool = False
    """Whether the sound confirms the full direction."""
    verified_steadiness_deg: float | None = None
    """The angle to which that was confirmed, where one is known; likewise the next two."""
    verified_sides_deg: float | None = None
    verified_direction_deg: float | None = None
    dead_channels: str = ""
    """The take's channels that were found dead, as numbers with spaces between; likewise the next two."""
    clipping_channels: str = ""
    inverted_channels: str = ""
    sample_rate: int
    channels: int
    audio_type: AudioType
    samples: int
    frames: int
    label_rows: int
    polyphony: int
    """The most labels in one frame."""
    worst_uncertainty_deg: float | None = None
    """The largest `uncertainty_deg` of its labels. Null if it has none, or if one's is unknown."""
    shard_format: int = DATASET_FORMAT
    """The format in which the shard was written. It outlasts the index's, if the raw take is gone."""
    shard_bytes: int
    shard_xxh128: str
    """The whole shard file's checksum, as `xxh128sum` prints it."""
    audio_offset: int
    """The byte in the shard at which this array starts, in C order; likewise the offsets below."""
    pose_offset: int
    motion_offset: int
    imu_offset: int
    labels_offset: int
    checksums: str = ""
    """XXH3-64's first 8 hex digits for labels, pose, motion, imu, the two CSV files, and each channel."""
    fingerprint: str | None = None
    """Of the whole take's sound: alike in any copy of it. Empty for silence, and null in format 1."""


class LabelRow(Stored):
    """A row of labels.parquet, and of a recording's `labels` table in a shard."""

    recording: str
    frame: int
    class_: int = Field(alias="class")
    track: int
    azimuth_deg: float
    elevation_deg: float
    distance_m: float
    uncertainty_deg: float
    """The angle within which the tracking puts the true direction 95% of the time. NaN where it is unknown.

    A shard of format 1 lacks this column.
    """


class ClipRow(Stored):
    """A row of clips.parquet: a clip that sounds in a recording."""

    recording: str
    clip: str
    """The path in playback.csv."""
    clip_id: str
    """A checksum of the sound, the same under any file name."""
    fingerprint: str | None = None
    """Of the clip's sound: alike at another gain or rate, or trimmed. Null in format 1."""


class ExcludedRow(Stored):
    """A row of excluded.csv."""

    session: str
    take: str
    start_s: float
    end_s: float
    reason: str
    """In words, with its particulars."""
    cause: CutCause
    size_deg: float | None = None
    """The largest uncertainty of a label in it. Empty where that is unknown or has no bound."""


class ShardAttributes(Stored):
    """The attributes of a shard's root, repeated on each recording."""

    format: int = DATASET_FORMAT
    axes: str = "x front, y left, z up; right-handed"
    units: str = "m, s, rad; label angles in degrees"
    sample_rate: int
    fps: int
    classes: list[str]
    loudspeakers: list[str] = []
    """By track index."""
    microphones_m: list[Vector] | None = None
    head_radius_m: float | None = None
    room_centre_m: Vector = (0, 0, 0)
    imu_quat_xyzw: tuple[float, float, float, float] | None = None
    """Turns a worn IMU's axes into the head's. It and the next three are present if `imu` is measured."""
    imu_delay_s: float | None = None
    """A reading stamped t shows the head at t minus this."""
    imu_uncertainty_deg: float | None = None
    """The mounting's standard deviation about its least known axis."""
    imu_delay_uncertainty_s: float | None = None
    session: str
    take: str
    subject: str
    subset: SubsetName
    snr_db: float | None
    t60_s: float | None
