"""Building one raw take. This is the work that runs in parallel."""

from contextlib import suppress
from dataclasses import dataclass
from functools import partial
from pathlib import Path

from sixdof_data.acoustics.diagnosis import Diagnosis, spot_check
from sixdof_data.dataset.clip_rows import clip_rows
from sixdof_data.dataset.records import TakeRecord, signature
from sixdof_data.dataset.take_outputs import Content, attempt, write_take
from sixdof_data.labels.take import MIN_ISLAND_S, LabelledTake, label_take
from sixdof_data.takes.audio import open_audio
from sixdof_data.takes.session import RawSession, RawTake, find_file, read_take
from sixdof_schemas import built, raw
from sixdof_schemas.errors import SixdofError


@dataclass(frozen=True, slots=True, eq=False)
class TakeJob:
    session: RawSession
    folder: Path
    blank: TakeRecord
    scratch: Path
    verify: bool


def build_take(job: TakeJob) -> tuple[TakeRecord, Path]:
    """Its record, which holds any fault in the take, and the folder that has its outputs."""
    return attempt(partial(_build, job), partial(failed, job.blank, job.folder), job.scratch)


def _build(job: TakeJob, work: Path) -> TakeRecord:
    settings = raw.Take.read(find_file(job.folder, raw.TAKE_FILE))
    if settings.rejected:
        return left_out(job.blank, job.folder, "rejected in take.toml")
    if not settings.complete and open_audio(find_file(job.folder, raw.AUDIO_FILE)).duration_s < MIN_ISLAND_S:
        return left_out(job.blank, job.folder, "stopped as it began")
    take, session = read_take(job.session, job.folder), job.session.settings
    labelled = label_take(take, job.blank.fps, work)
    sound, head = _verify(job, take, labelled), labelled.head
    facts = settings.model_dump(include={"subset", "snr_db", "t60_s", "measured_snr_db"}) | {
        "subject": session.subject,
        "planned_split": settings.split,
        "verified": not sound.unverified,
        "sound_error_deg": sound.error_deg and round(sound.error_deg, 2),
        "classes": session.classes,
        "loudspeakers": list(session.rig.loudspeakers),
        "microphones_m": session.rig.microphones,
        "head_radius_m": session.rig.head_radius_m,
        "room_centre_m": tuple(labelled.room_centre_m),
        "simulated": session.simulated,
    }
    series = {"pose": head.T_room_head.as_array(), "motion": head.motion, "imu": head.imu}
    content = Content(
        take.audio, facts, series, labelled.labels, labelled.kept, labelled.cuts, sound.directions(take)
    )
    record = write_take(job.blank, content, work)
    record.notes, record.sides_m = labelled.notes, head.headband.sides_m.tolist()
    if not record.recordings:
        reasons = "; ".join(dict.fromkeys(why for _, _, why in labelled.cuts))
        record.error = f"{job.folder}: no part can be trusted ({reasons}); repeat the take, or reject it."
        return record
    record.unverified, record.clips = sound.unverified, clip_rows(record, labelled)
    record.clip_paths = sorted({use.clip for use in labelled.clips})
    record.clip_inputs = signature(job.session.folder / clip for clip in record.clip_paths)
    return record


def _verify(job: TakeJob, take: RawTake, labelled: LabelledTake) -> Diagnosis:
    if not job.verify:
        return Diagnosis("--no-verify was given")
    slow = labelled.fps < 20 and any(event.clip for event in take.events)  # too slow to follow a turn
    found = spot_check(take, label_take(take, 20, job.scratch) if slow else labelled)
    if found.contradicts:
        remedies = "; ".join(dict.fromkeys(fault.remedy for fault in found.faults))
        causes = f"{'; '.join(fault.cause for fault in found.faults)}. To put it right, {remedies}"
        raise SixdofError(
            f"{job.folder}: the sound contradicts the labels: {causes}. `sixdof check` shows more."
        )
    return found


def left_out(blank: TakeRecord, folder: Path, reason: str) -> TakeRecord:
    end_s = 0.0
    with suppress(SixdofError, OSError):
        end_s = open_audio(find_file(folder, raw.AUDIO_FILE)).duration_s
    row = built.ExcludedRow(session=blank.session, take=blank.take, start_s=0, end_s=end_s, reason=reason)
    return blank.model_copy(update={"excluded": [row]})


def failed(blank: TakeRecord, folder: Path, error: str) -> TakeRecord:
    portable = error.replace(str(folder.parent), blank.session)  # the dataset may be published
    return left_out(blank, folder, f"not built: {portable}").model_copy(update={"error": error})
