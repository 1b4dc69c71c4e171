"""Building one raw take. This is the work that runs in parallel."""

from pathlib import Path
from typing import Any

from sixdof_data.build.clip_rows import clip_rows
from sixdof_data.build.inputs import StatedFacts, UntrustedLabelsError, left_out
from sixdof_data.build.records import TakeRecord, signature
from sixdof_data.build.take_outputs import TakeContent, write_take
from sixdof_data.checking import wording
from sixdof_data.checking.diagnosis import Diagnosis, spot_check
from sixdof_data.core.errors import SixdofError
from sixdof_data.core.toml_files import read_toml
from sixdof_data.core.wav import open_audio
from sixdof_data.labels.cutting import MIN_ISLAND_S
from sixdof_data.labels.labelling import LabelledTake, label_take
from sixdof_data.takes.folders import RawSession, RawTake, find_file, read_take
from sixdof_schemas import raw
from sixdof_schemas.cuts import CutCause
from sixdof_schemas.findings import UnverifiedReason

MIN_VERIFIED_FPS = 20  # slower labels cannot follow a turning head, so the take is labelled again to test it


def build_raw_take(raw_session: RawSession, verify: bool, blank: TakeRecord, work: Path) -> TakeRecord:
    """Label the take, test the labels against its sound, and write its files into `work`."""
    folder = raw_session.folder / blank.take
    settings = read_toml(raw.Take, find_file(folder, raw.TAKE_FILE))
    if settings.rejected:
        return left_out(blank, CutCause.REJECTED)
    if not settings.complete and open_audio(find_file(folder, raw.AUDIO_FILE)).duration_s < MIN_ISLAND_S:
        return left_out(blank, CutCause.STOPPED_AT_ONCE)
    take = read_take(raw_session, folder)
    labelled = label_take(take, blank.fps, work)
    diagnosis = _verify(take, labelled, work) if verify else Diagnosis(UnverifiedReason.NOT_REQUESTED)

    record = write_take(blank, _content(take, labelled, diagnosis), work)
    record.notes = labelled.notes
    record.sides_m = labelled.head.headband.sides_m.tolist()
    if not record.recordings:
        record.error = wording.wholly_cut_take(folder, labelled.cuts)
        record.untrusted = True
        return record
    record.unverified = wording.unverified(diagnosis.unverified)
    record.clips = clip_rows(record, labelled)
    record.clip_paths = sorted({use.clip for use in labelled.clips})
    record.clip_inputs = signature(raw_session.folder / clip for clip in record.clip_paths)
    return record


def _content(take: RawTake, labelled: LabelledTake, diagnosis: Diagnosis) -> TakeContent:
    """Everything that the take's shard and label files hold."""
    session = take.session.settings
    rig = take.session.rig
    facts = _stated_facts(session, take.settings) | {
        "verified": diagnosis.unverified is None,
        "sound_error_deg": None if diagnosis.error_deg is None else round(diagnosis.error_deg, 2),
        "classes": session.classes,
        "loudspeakers": rig.source_names,
        "microphones_m": None if rig.microphones_head_m is None else rig.microphones_head_m.tolist(),
        "head_radius_m": session.rig.head_radius_m,  # as stated, and None if it is not
        "room_centre_m": tuple(labelled.room_centre_m),
        "simulated": session.simulated,
    }
    head = labelled.head
    series = {"pose": head.T_room_head.as_array(), "motion": head.motion, "imu": head.imu}
    acoustic = diagnosis.directions(take)
    return TakeContent(take.audio, facts, series, labelled.labels, labelled.kept, labelled.cuts, acoustic)


def read_statement(session: RawSession | None, folder: Path) -> StatedFacts | None:
    """What the TOML files say of a take, as far as they can be read, without opening its audio or logs."""
    if session is None:
        return None
    try:
        settings = read_toml(raw.Take, find_file(folder, raw.TAKE_FILE))
    except (SixdofError, OSError):
        return StatedFacts({"subject": session.settings.subject}, rejected=False)
    return StatedFacts(_stated_facts(session.settings, settings), settings.rejected)


def _stated_facts(session: raw.Session, settings: raw.Take) -> dict[str, Any]:
    condition = settings.model_dump(include={"subset", "snr_db", "t60_s", "measured_snr_db"})
    return condition | {"subject": session.subject, "planned_split": settings.split}


def _verify(take: RawTake, labelled: LabelledTake, work: Path) -> Diagnosis:
    """Spot-check the labels, and refuse the take if its sound contradicts them."""
    if labelled.fps < MIN_VERIFIED_FPS and any(event.clip for event in take.events):
        labelled = label_take(take, MIN_VERIFIED_FPS, work.parent)
    diagnosis = spot_check(take, labelled)
    if diagnosis.contradicts:
        raise UntrustedLabelsError(wording.contradicted_take(take.folder, diagnosis.faults))
    return diagnosis


def refuse_take(problem: str, _blank: TakeRecord, _work: Path) -> TakeRecord:
    """For a take whose session cannot be built."""
    raise SixdofError(problem)


def skip_take(blank: TakeRecord, _work: Path) -> TakeRecord:
    """For a take that does not belong in the dataset, not even in its list of what is left out."""
    return blank
