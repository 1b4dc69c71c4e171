"""A take that is offered to a dataset, from a raw session or from an import."""

import errno
from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any

from sixdof_data.build.records import TakeRecord, digest_log, signature
from sixdof_data.build.shape_use import ShapeUse
from sixdof_data.core.atomic import new_folder_in
from sixdof_data.core.errors import SixdofError, describe_os_error
from sixdof_data.core.wav import open_audio
from sixdof_schemas.built import ExcludedRow
from sixdof_schemas.cuts import CutCause

_DISK_FULL = (errno.ENOSPC, errno.EDQUOT, errno.EFBIG)


class UntrustedLabelsError(SixdofError):
    """The take was read, and its labels cannot be trusted. Those of an earlier build cannot be either."""


@dataclass(frozen=True, slots=True)
class StatedFacts:
    """What a take's settings say of it."""

    facts: dict[str, Any]  # by the index's columns
    rejected: bool


@dataclass(frozen=True, eq=False)
class InputTake:
    session: str
    take: str
    audio: Path  # absolute
    log: Path  # the tracker log, or an import's label file
    files: Sequence[Path]  # all that it is built from
    settings: str  # whatever else decides the result
    classes: Sequence[str] | None  # where they are known before it is built
    build: Callable[[TakeRecord, Path], TakeRecord]  # fills a blank record, and writes its files in a folder
    root: Path  # the folder that its clips' paths start from; messages in the dataset leave out what is above
    statement: Callable[[], StatedFacts | None] = lambda: None  # None if its settings cannot be read
    # Brings a record's `shape` up to date; None if the session's other takes now change this one's result.
    renew_shape: Callable[[ShapeUse], ShapeUse | None] | None = None

    @property
    def key(self) -> str:
        return f"{self.session}/{self.take}"

    @cached_property
    def inputs(self) -> str:
        return signature(self.files, self.settings)

    @cached_property
    def log_digest(self) -> str:
        return digest_log(self.log)

    def blank_record(self, take_id: str, fps: int) -> TakeRecord:
        return TakeRecord(
            id=take_id,
            session=self.session,
            take=self.take,
            fps=fps,
            audio_path=str(self.audio),
            audio_signature=signature([self.audio]),
            log_digest=self.log_digest,
            inputs=self.inputs,
        )

    def is_built_as(self, record: TakeRecord, fps: int) -> bool:
        """Whether building it again would give this record."""
        if record.error or (record.key, record.fps, record.inputs) != (self.key, fps, self.inputs):
            return False
        if record.shape and self.renew_shape and not self.renew_shape(record.shape):
            return False
        clips = [self.root / clip for clip in record.clip_paths]
        return not clips or record.clip_inputs == signature(clips)


@dataclass(frozen=True, slots=True, eq=False)
class BuildJob:
    take: InputTake
    blank: TakeRecord
    scratch: Path


def run_build_job(job: BuildJob) -> tuple[TakeRecord, Path]:
    """Give the take's record, which holds any fault in it, and the folder that has its outputs.

    That folder is new, since a cluster may run one job twice. One bad take never stops the others. A full
    disk does, since none of them can fare better.
    """
    folder = new_folder_in(job.scratch)
    try:
        return job.take.build(job.blank, folder), folder
    except SixdofError as error:
        record = _failed(job, str(error))
        record.untrusted = isinstance(error, UntrustedLabelsError)
        return record, folder
    except OSError as error:
        if error.errno in _DISK_FULL:
            raise
        return _failed(job, f"{describe_os_error(error)}; put that right and run this again."), folder


def left_out(blank: TakeRecord, cause: CutCause, detail: str = "") -> TakeRecord:
    """The record of a take that gives no recording, with one row for excluded.csv."""
    end_s = 0.0
    with suppress(SixdofError, OSError):
        end_s = open_audio(Path(blank.audio_path)).duration_s
    reason = f"{cause.words}: {detail}" if detail else cause.words
    row = ExcludedRow(
        session=blank.session, take=blank.take, start_s=0, end_s=end_s, reason=reason, cause=cause
    )
    return blank.model_copy(update={"excluded": [row]})


def _failed(job: BuildJob, error: str) -> TakeRecord:
    root = job.take.root
    portable = error.replace(str(root), root.name) if root.name else error  # the dataset may be published
    return left_out(job.blank, CutCause.NOT_BUILT, portable).model_copy(update={"error": error})
