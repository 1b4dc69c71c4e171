"""What a build remembers about each take, and the names that it gives to files."""

import json
from collections.abc import Iterable
from contextlib import suppress
from pathlib import Path

import xxhash
from pydantic import BaseModel

from sixdof_data.build.shape_use import ShapeUse
from sixdof_data.core.atomic import write_bytes
from sixdof_data.dataset.identity import take_stem
from sixdof_data.dataset.reading import RecordingLocation
from sixdof_schemas.built import ClipRow, ExcludedRow, IndexRow
from sixdof_schemas.migrations import migrate_take_record

RECORD_FILE = "record.json"
_LOG_DIGEST_BYTES = 1 << 16  # some seconds of readings, whose noise no other log repeats


class ImuSearch(BaseModel):
    """A take that does not show its IMU's mounting precisely has asked the session's other takes."""

    lender: str | None  # the take whose mounting it uses
    searched: str  # a signature of the takes that were looked at


class TakeRecord(BaseModel):
    """The outcome of building one take: enough to rewrite the dataset's tables without the raw files."""

    id: str = ""  # begins its recordings' names; unique in the dataset, which `session/take` need not be
    session: str
    take: str
    fps: int
    audio_path: str = ""  # where its raw audio was last seen
    audio_signature: str = ""
    fingerprint: str | None = None  # of its sound
    # If its audio was altered since: the fingerprint that the index, the splits and the runs keep.
    first_fingerprint: str | None = None
    log_digest: str = ""  # of its tracker log, which still names it when the audio is gone
    inputs: str = ""  # a signature of the settings and the take's files
    clip_paths: list[str] = []
    clip_inputs: str = ""
    classes: list[str] = []
    shape: ShapeUse | None = None  # None for a one-body head, and for an import
    imu_search: ImuSearch | None = None
    recordings: list[IndexRow] = []
    clips: list[ClipRow] = []
    excluded: list[ExcludedRow] = []
    files: dict[str, tuple[int, int]] = {}  # path in the dataset: size, modification time in ns
    notes: list[str] = []
    unverified: str | None = None  # why
    error: str | None = None
    untrusted: bool = False  # the error is a verdict on the labels, not a file that could not be read

    @property
    def key(self) -> str:
        return f"{self.session}/{self.take}"

    @property
    def locations(self) -> list[RecordingLocation]:
        return [RecordingLocation.of(vars(row)) for row in self.recordings]

    def write(self, path: Path) -> None:
        """A line of JSON, and its checksum: the index is rewritten from it."""
        text = self.model_dump_json().encode()
        write_bytes(path, text, b"\n", xxhash.xxh3_64_hexdigest(text).encode())

    @staticmethod
    def read(path: Path) -> "TakeRecord | None":
        """None if it is damaged."""
        text, _, seal = path.read_bytes().partition(b"\n")
        if seal and seal != xxhash.xxh3_64_hexdigest(text).encode():
            return None
        try:
            return TakeRecord.model_validate(migrate_take_record(json.loads(text), take_stem))
        except (ValueError, KeyError, TypeError):
            return None


def digest_log(path: Path) -> str:
    """Names a tracker log wherever it is copied. Empty if it cannot be read."""
    with suppress(OSError), path.open("rb") as file:
        return xxhash.xxh3_64_hexdigest(file.read(_LOG_DIGEST_BYTES))
    return ""


def signature(paths: Iterable[Path], *settings: str) -> str:
    """Changes when a file does. The change time catches an edit that kept the size and the date."""
    facts: list[object] = list(settings)
    for path in paths:
        try:
            status = path.stat()
            facts.append((status.st_size, status.st_mtime_ns, status.st_ctime_ns))
        except OSError:
            facts.append(None)
    return xxhash.xxh3_128_hexdigest(repr(facts).encode())
