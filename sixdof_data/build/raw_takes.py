"""Building one raw take. This is the work that runs in parallel."""

from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

from sixdof_data.build.clip_rows import clip_rows
from sixdof_data.build.inputs import StatedFacts, UntrustedLabelsError, left_out
from sixdof_data.build.measured_imu import MeasuredImu, measure_imu, read_worn_imu, sign_search
from sixdof_data.build.records import TakeRecord, signature
from sixdof_data.build.session_shapes import SessionShapes
from sixdof_data.build.take_outputs import TakeContent, write_take
from sixdof_data.checking.channel_levels import LevelMeter
from sixdof_data.checking.diagnosis import LASTING_FAULTS, Diagnosis, diagnose, with_cuts
from sixdof_data.checking.reference_take import deciding_takes
from sixdof_data.checking.wording import imu as imu_wording
from sixdof_data.checking.wording import verdicts as wording
from sixdof_data.core.arrays import Floats
from sixdof_data.core.errors import SixdofError
from sixdof_data.core.toml_files import read_toml
from sixdof_data.core.wav import open_audio
from sixdof_data.dataset.verification import aspect_columns, channel_list
from sixdof_data.labels.cutting import MIN_ISLAND_S
from sixdof_data.labels.labelling import LabelledTake, label_take
from sixdof_data.takes.cuts import Cut
from sixdof_data.takes.folders import TAKE_FILES, RawSession, RawTake, find_file, find_takes, read_take
from sixdof_schemas import raw
from sixdof_schemas.cuts import CutCause
from sixdof_schemas.findings import FaultKind, UnverifiedReason

MIN_VERIFIED_FPS = 20  # slower labels cannot follow a turning head, so the take is labelled again to test it


@dataclass(frozen=True, slots=True)
class BuildOptions:
    """A take is built again when one of these changes."""

    verify: bool
    max_uncertainty_deg: float


def build_raw_take(shapes: SessionShapes, options: BuildOptions, blank: TakeRecord, work: Path) -> TakeRecord:
    """Label the take, test the labels against its sound, and write its files into `work`."""
    raw_session = shapes.session
    folder = raw_session.folder / blank.take
    settings = read_toml(raw.Take, find_file(folder, raw.TAKE_FILE))
    if settings.rejected:
        return left_out(blank, CutCause.REJECTED)
    if not settings.complete and open_audio(find_file(folder, raw.AUDIO_FILE)).duration_s < MIN_ISLAND_S:
        return left_out(blank, CutCause.STOPPED_AT_ONCE)
    take = read_take(raw_session, folder)
    labelled = label_take(take, blank.fps, work, options.max_uncertainty_deg)
    _require_an_event(take, labelled)
    diagnosis = Diagnosis(UnverifiedReason.NOT_REQUESTED)
    if options.verify:
        diagnosis = _verify(take, labelled, options.max_uncertainty_deg, work)
        labelled = _cut_contradicted(take, labelled, diagnosis)

    worn = read_worn_imu(take, work)
    imu = measure_imu(worn, len(labelled.kept), labelled.fps) if worn else None
    if imu:
        labelled = _cut_imu_gaps(take, labelled, imu)

    meter = LevelMeter(take.audio)
    record = write_take(blank, _content(take, labelled, diagnosis, meter, imu), work)
    faulty_channels = _faulty_channels(diagnosis, meter)
    record.recordings = [row.model_copy(update=faulty_channels) for row in record.recordings]
    lasting = [str(fault) for fault in diagnosis.faults if fault.kind in LASTING_FAULTS]
    record.notes = [*labelled.notes, *lasting]
    if worn and worn.asked_others:
        record.imu_search = sign_search(find_takes(raw_session.folder), worn.lender)
    if worn and (worn.lender or not imu):
        record.notes.append(worn.summary)
    record.shape = shapes.use_by(blank.take, labelled.head)
    if not record.recordings:
        record.error = wording.wholly_cut_take(folder, labelled.cuts)
        record.untrusted = True
        return record
    record.unverified = wording.unverified(diagnosis.unverified)
    record.clips = clip_rows(record, labelled)
    record.clip_paths = sorted({use.clip for use in labelled.clips}) + _compared_files(take, diagnosis)
    record.clip_inputs = signature(raw_session.folder / clip for clip in record.clip_paths)
    return record


def _compared_files(take: RawTake, diagnosis: Diagnosis) -> list[str]:
    """The files of the earlier takes that this one's sound was compared with. They are signed like clips."""
    if diagnosis.error_deg is None:
        return []
    differs = any(fault.kind is FaultKind.BAND_SLIPPED for fault in diagnosis.faults)
    paths = []
    for folder in deciding_takes(take, differs=differs):
        for name in sorted(set(TAKE_FILES) - {raw.TAKE_FILE, raw.IMU_FILE}):
            spellings = sorted({name, find_file(folder, name).name})
            paths += [f"{folder.name}/{spelling}" for spelling in spellings]
    return paths


def _cut_contradicted(take: RawTake, labelled: LabelledTake, diagnosis: Diagnosis) -> LabelledTake:
    """Cut what the sound contradicts, and refuse the take if that is every event."""
    rest = with_cuts(labelled, diagnosis.cuts)
    label_frames = labelled.active[:, 0]
    if diagnosis.faults and labelled.kept[label_frames].any() and not rest.kept[label_frames].any():
        raise UntrustedLabelsError(wording.contradicted_take(take.folder, diagnosis.faults))
    _require_an_event(take, rest)
    return rest


def _cut_imu_gaps(take: RawTake, labelled: LabelledTake, imu: MeasuredImu) -> LabelledTake:
    """Cut the frames without a reading. If that leaves no event, imu.csv is at fault, and not the labels."""
    rest = with_cuts(labelled, imu.cuts)
    label_frames = labelled.active[:, 0] if len(labelled.active) else np.arange(len(labelled.kept))
    if labelled.kept[label_frames].any() and not rest.kept[label_frames].any():
        raise SixdofError(imu_wording.misses_every_event(take.folder))
    return rest


def _faulty_channels(diagnosis: Diagnosis, meter: LevelMeter) -> dict[str, str]:
    """The index's columns for them."""
    return {
        "dead_channels": channel_list([*meter.dead, *diagnosis.channels_with(FaultKind.DEAD_CHANNEL)]),
        "clipping_channels": channel_list(meter.clipping),
        "inverted_channels": channel_list(diagnosis.channels_with(FaultKind.INVERTED_CHANNEL)),
    }


def _require_an_event(take: RawTake, labelled: LabelledTake) -> None:
    """Refuse a take that had events, and of which only the stretches between them would be left."""
    label_frames = labelled.active[:, 0]
    if labelled.kept[label_frames].any() or not labelled.kept.any():  # the latter has a message of its own
        return
    if len(label_frames):
        in_events = (cut for cut in labelled.cuts if len(_label_rows(labelled, cut)))
        reasons = "; ".join(dict.fromkeys(cut.cause.words.format(cut.subject) for cut in in_events))
        raise UntrustedLabelsError(
            f"{take.folder}: none of its events is kept ({reasons}); repeat the take, or reject it."
        )
    if take.events and min(event.onset_s for event in take.events) >= take.audio.duration_s:
        raise UntrustedLabelsError(
            f"{take.folder}: none of its events is kept, as all begin after the audio's end at "
            f"{take.audio.duration_s:.1f} s; give their times in seconds into the audio, or reject the take."
        )


def _label_rows(labelled: LabelledTake, cut: Cut) -> range:
    """The rows of `labelled.active` that lie in the cut."""
    frames = [round(cut.start_s * labelled.fps), round(cut.end_s * labelled.fps)]
    return range(*np.searchsorted(labelled.active[:, 0], frames))


def _uncertainty_between(labelled: LabelledTake, first: int, stop: int) -> Floats:
    """Of the labels that `labelled.labels` gives for these frames."""
    first_row, stop_row = np.searchsorted(labelled.active[:, 0], [first, stop])
    return labelled.uncertainty_deg[first_row:stop_row]


def _content(
    take: RawTake, labelled: LabelledTake, diagnosis: Diagnosis, meter: LevelMeter, imu: MeasuredImu | None
) -> TakeContent:
    """Everything that the take's shard and label files hold."""
    session = take.session.settings
    rig = take.session.rig
    facts = _stated_facts(session, take.settings) | {
        "verified": diagnosis.unverified is None,
        **aspect_columns(diagnosis.verified),
        "sound_error_deg": None if diagnosis.error_deg is None else round(diagnosis.error_deg, 2),
        "classes": session.classes,
        "loudspeakers": rig.source_names,
        "microphones_m": None if rig.microphones_head_m is None else rig.microphones_head_m.tolist(),
        "head_radius_m": session.rig.head_radius_m,  # as stated, and None if it is not
        "room_centre_m": tuple(labelled.room_centre_m),
        "simulated": session.simulated,
        "imu_source": "computed",
    }
    head = labelled.head
    series = {"pose": head.T_room_head.as_array(), "motion": head.motion, "imu": head.imu}
    if imu:
        series["imu"] = imu.frames
        facts |= imu.facts
    acoustic = diagnosis.directions(take)
    return TakeContent(
        take.audio,
        facts,
        series,
        labelled.labels,
        labelled.kept,
        labelled.cuts,
        acoustic,
        partial(_uncertainty_between, labelled),
        meter,
        imu.full_rate if imu else None,
    )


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


def _verify(take: RawTake, labelled: LabelledTake, max_uncertainty_deg: float, work: Path) -> Diagnosis:
    """Listen to every event, and refuse the take if its sound contradicts them."""
    if labelled.fps < MIN_VERIFIED_FPS and any(event.clip for event in take.events):
        labelled = label_take(take, MIN_VERIFIED_FPS, work.parent, max_uncertainty_deg)
    diagnosis = diagnose(take, labelled, thorough=False)
    if diagnosis.refuses:
        raise UntrustedLabelsError(wording.contradicted_take(take.folder, diagnosis.faults))
    return diagnosis


def refuse_take(problem: str, _blank: TakeRecord, _work: Path) -> TakeRecord:
    """For a take whose session cannot be built."""
    raise SixdofError(problem)


def skip_take(blank: TakeRecord, _work: Path) -> TakeRecord:
    """For a take that does not belong in the dataset, not even in its list of what is left out."""
    return blank
