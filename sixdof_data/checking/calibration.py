"""`calibrate`: fitting a session's rig to its own recordings."""

from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import soundfile
from threadpoolctl import threadpool_limits

from sixdof_data.acoustics.direct_sound import DirectSound
from sixdof_data.acoustics.fitting import MIN_EVENTS
from sixdof_data.acoustics.listening import Listener
from sixdof_data.acoustics.reverberation import measure_t60_s
from sixdof_data.checking import saved_response
from sixdof_data.checking.calibration_fit import Estimate, fit_calibration
from sixdof_data.checking.diagnosis import Diagnosis, diagnose
from sixdof_data.checking.saved_response import SavedResponse
from sixdof_data.checking.stored_fit import NO_FIT, is_sphere_fit
from sixdof_data.checking.take_check import FPS
from sixdof_data.checking.wording import calibration as wording
from sixdof_data.core.errors import SixdofError
from sixdof_data.core.parallel import Progress, default_workers, run_jobs
from sixdof_data.core.paths import PathLike
from sixdof_data.core.toml_files import write_toml
from sixdof_data.labels.labelling import LabelledTake, label_take
from sixdof_data.rig.distortion import fit_distortion
from sixdof_data.takes.folders import RawSession, RawTake, find_file, find_takes, read_session, read_take
from sixdof_schemas import raw
from sixdof_schemas.findings import FaultKind, UnverifiedReason

# A take with any other fault is not used. A fit would hide a mix-up behind a half turn, and be wrong for
# the session's other takes.
CORRECTABLE_FAULTS = {
    FaultKind.LAG,
    FaultKind.TILT,
    FaultKind.OFFSET,
    FaultKind.CONTRADICTED_CALIBRATION,
    FaultKind.PLAYBACK_LATENCY,
    FaultKind.WRONG_DIRECTIONS,
    FaultKind.UNHEARD_EVENT,
}

# These bound the work on a long session.
_MAX_TAKES = 24
_WINDOWS_A_SESSION = 8000
_MAX_WINDOWS_A_TAKE = 3000
_MAX_SWEEP_SAMPLES = 30 * 192_000  # 30 s at 192 kHz
_MIN_TAKES_FOR_WORKERS = 5  # fewer are done before the workers have started


@dataclass(frozen=True, slots=True)
class CalibrationReport:
    calibration: raw.Calibration
    path: Path | None  # None if nothing changed
    estimates: list[Estimate]
    error_deg: tuple[float, float] | None  # the median angle from labels to sound, before and after
    notes: list[str]
    response: SavedResponse | None = None  # if one was asked for


def calibrate(
    session: PathLike,
    *,
    survey: PathLike | None = None,
    save_response: PathLike | None = None,
    workers: int | None = None,
    progress: Progress | None = None,
) -> CalibrationReport:
    """Fit what the session's takes, its sweeps and a `survey` table determine, and write calibration.toml.

    `save_response` names a SOFA file for the array's response, as learnt under the new calibration.
    """
    folder = Path(session)
    if not folder.is_dir() or not find_file(folder, raw.SESSION_FILE).exists():
        raise SixdofError(
            f"{folder} is not a session; name one, such as raw/s01. Each sitting has its own calibration."
        )
    stored = read_session(folder)
    notes: list[str] = []
    update = _fit_room(stored, survey, notes)
    fresh_start = NO_FIT if is_sphere_fit(stored.calibration) else {}

    # The takes are labelled with the new distortion undone, so that the fit does not absorb it.
    undistorted = replace(stored, calibration=stored.calibration.model_copy(update=update | fresh_start))
    takes = _hear_takes(undistorted, workers, progress, notes)
    estimates: list[Estimate] = []
    error_deg = None
    if sum(len(np.unique(take.event)) for take in takes) >= MIN_EVENTS:
        with threadpool_limits(1):  # its matrices are too small to share out
            fit = fit_calibration(undistorted.rig, undistorted.calibration, takes)
        update |= fresh_start | fit.update
        if fresh_start:
            notes.append(wording.fit_discarded())
        estimates = fit.estimates
        error_deg = fit.error_deg
    elif not update:
        raise SixdofError(wording.too_few_events(folder, MIN_EVENTS, notes))

    stated = stored.calibration.model_dump(exclude_unset=True)
    calibration = raw.Calibration.model_validate(stated | update | {"format": raw.RAW_FORMAT})
    path = find_file(folder, raw.CALIBRATION_FILE)
    changed = calibration.model_dump() != stored.calibration.model_dump() or not path.exists()
    if changed:
        write_toml(calibration, path)
    response = None
    if save_response:
        response = saved_response.save_response(replace(stored, calibration=calibration), save_response)
    return CalibrationReport(calibration, path if changed else None, estimates, error_deg, notes, response)


def _fit_room(session: RawSession, survey: PathLike | None, notes: list[str]) -> dict[str, Any]:
    """The fields of calibration.toml that need no take: the distortion and the reverberation times."""
    update: dict[str, Any] = {}
    if survey:
        distortion = fit_distortion(Path(survey), session.rig.axes)
        if distortion:
            update["distortion"] = distortion
        else:
            notes.append(wording.useless_survey(survey))
    sweeps = sorted(session.folder.glob(f"{raw.SWEEPS_FOLDER}/[!.]*/"))
    rooms = [_measure_sweep(folder, notes) for folder in sweeps]
    if any(rooms):
        update["rooms"] = [room for room in rooms if room]
    return update


def _measure_sweep(folder: Path, notes: list[str]) -> raw.Reverberation | None:
    try:
        played, rate = soundfile.read(folder / raw.PLAYED_FILE, _MAX_SWEEP_SAMPLES, always_2d=True)
        recorded, _ = soundfile.read(folder / raw.HEARD_FILE, _MAX_SWEEP_SAMPLES, always_2d=True)
    except soundfile.LibsndfileError:
        notes.append(wording.unreadable_sweep(folder))
        return None
    has_tail = len(recorded) > len(played) + rate // 2  # half a second for the room to decay in
    t60_s = measure_t60_s(played[:, 0], recorded, rate) if has_tail and played.any() else {}
    if not t60_s:
        notes.append(wording.sweep_without_decay(folder))
        return None
    return raw.Reverberation(sweep=folder.name, octaves_hz=list(t60_s), t60_s=list(t60_s.values()))


def _hear_takes(
    session: RawSession, workers: int | None, progress: Progress | None, notes: list[str]
) -> list[DirectSound]:
    """The sound of takes spread evenly over the session. Each that is of no use gets a note."""
    every_take = find_takes(session.folder)
    chosen = np.linspace(0, len(every_take) - 1, min(len(every_take), _MAX_TAKES)).round().astype(int)
    folders = [every_take[number] for number in chosen]
    windows = min(_WINDOWS_A_SESSION // max(len(folders), 1), _MAX_WINDOWS_A_TAKE)
    if not workers:
        workers = default_workers() if len(folders) >= _MIN_TAKES_FOR_WORKERS else 1
    results = dict(run_jobs(partial(_hear_take, session, windows), folders, workers, progress))

    heard = []
    for folder in folders:
        result = results[folder]
        if isinstance(result, DirectSound):
            heard.append(result)
        else:
            notes.append(result)
    return heard


def _hear_take(session: RawSession, windows: int, folder: Path) -> DirectSound | str:
    """The take's sound, or a note on why it cannot be used."""
    try:
        take = read_take(session, folder)
        if take.settings.rejected:
            return wording.unused_take(folder, UnverifiedReason.REJECTED)
        labelled = label_take(take, FPS)
        diagnosis = diagnose(take, labelled)
    except SixdofError as error:
        return wording.unused_take(folder, error)
    for fault in diagnosis.faults:
        if fault.kind is FaultKind.BAND_SLIPPED and not diagnosis.cuts and not diagnosis.refuses:
            # The session's first take is the odd one, and a fit to it would put all the others wrong.
            raise SixdofError(f"{folder}: {fault.cause}; {fault.remedy}.")
    uncorrectable = [fault for fault in diagnosis.faults if fault.kind not in CORRECTABLE_FAULTS]
    if uncorrectable:
        return wording.unused_take(folder, uncorrectable)
    if diagnosis.direct is None:
        return wording.unused_take(folder, diagnosis.unverified or UnverifiedReason.NO_DIRECT_SOUND)
    return _listen_closely(take, labelled, diagnosis, windows)


def _listen_closely(take: RawTake, labelled: LabelledTake, diagnosis: Diagnosis, windows: int) -> DirectSound:
    """The clear windows outside the cuts. A fit gains from many more of them than a check needs."""
    listener = Listener.of(take, labelled, windows)
    direct = listener.direct_sound(listener.listen(diagnosis.late_s), diagnosis.late_s)
    usable = direct.clear
    for cut in diagnosis.cuts:
        usable &= (direct.time_s < cut.start_s) | (direct.time_s >= cut.end_s)
    return direct[usable]
