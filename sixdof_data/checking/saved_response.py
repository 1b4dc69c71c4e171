"""`calibrate --save-response`: the array's response, as a session's own sound measures it, in a SOFA file."""

import math
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from sixdof_data.acoustics.direct_sound import BANDS_HZ, DirectSound
from sixdof_data.acoustics.impulse_responses import covered_directions, learn_impulse_responses
from sixdof_data.acoustics.lag import labelled_directions
from sixdof_data.acoustics.learnt_response import Observations
from sixdof_data.checking.diagnosis import diagnose
from sixdof_data.checking.take_check import FPS
from sixdof_data.checking.wording import steadiness as wording
from sixdof_data.core.arrays import Floats, norm
from sixdof_data.core.atomic import atomic_output
from sixdof_data.core.errors import SixdofError
from sixdof_data.core.paths import PathLike
from sixdof_data.labels.labelling import label_take
from sixdof_data.rig.sofa import write_sofa
from sixdof_data.takes.folders import RawSession, RawTake, find_takes, read_take
from sixdof_schemas.findings import FaultKind

LEARNT_ATTRIBUTE = "SixdofLearntFrom"  # a global attribute of the file, which names the session

# These bound the work on a long session.
_MAX_TAKES = 24
_MAX_WINDOWS = 20_000


@dataclass(frozen=True, slots=True, eq=False)
class SavedResponse:
    path: Path
    directions: Floats  # (n, 3) unit vectors in head axes: those that the session covers, and the file holds
    takes: list[str]  # that it was learnt from
    measured_to_hz: float  # above this, each microphone goes on with its fitted delay
    notes: list[str]  # for the user: what the file holds, what it cannot prove, and the takes left out


def save_response(session: RawSession, path: PathLike) -> SavedResponse:
    """Learn the response from the session's takes, as its calibration labels them, and write it."""
    path = Path(path)
    _check_destination(session, path)
    rig = session.rig
    notes: list[str] = []
    heard = _hear_takes(session, notes)
    if not heard:
        raise SixdofError(wording.no_response_to_save(session.folder, notes))
    direct = DirectSound.join(list(heard.values()))
    direct = direct[:: 1 + len(direct) // _MAX_WINDOWS]
    labelled = labelled_directions(direct, rig.array)
    covered = covered_directions(labelled)
    if not len(covered):
        raise SixdofError(wording.no_response_to_save(session.folder, notes))

    rate = max(take.audio.sample_rate for take in heard)
    distance_m = float(np.median(norm(direct.source_room_m - direct.head().apply(rig.array.centre_head_m))))
    observations = Observations.of(direct, rig.array)
    responses = learn_impulse_responses(observations, labelled, covered, rig.array, distance_m, rate)
    _write_marked(path, session, covered, responses, rate, distance_m)

    measured_to_hz = float(BANDS_HZ[direct.weight.any(axis=0)].max())
    notes += [wording.saved_response(path, covered, measured_to_hz), wording.LEARNT_RESPONSE_CAUTION]
    return SavedResponse(path, covered, [take.folder.name for take in heard], measured_to_hz, notes)


def _check_destination(session: RawSession, path: Path) -> None:
    if session.rig.microphones_head_m is None:
        raise SixdofError(wording.response_needs_microphones(session.folder))
    if path.suffix.lower() != ".sofa" or path.is_dir():
        raise SixdofError(wording.not_a_sofa_name(path))
    if path.exists() and not _was_learnt(path):
        raise SixdofError(wording.response_would_overwrite(path))


def _was_learnt(path: Path) -> bool:
    import h5netcdf

    try:
        with h5netcdf.File(path, "r") as file:
            return LEARNT_ATTRIBUTE in file.attrs
    except OSError:
        return False


def _hear_takes(session: RawSession, notes: list[str]) -> dict[RawTake, DirectSound]:
    """The direct sound of takes spread evenly over the session. Each that is of no use gets a note."""
    folders = find_takes(session.folder)
    heard = {}
    step = max(math.ceil(len(folders) / _MAX_TAKES), 1)
    for folder in folders[::step]:
        try:
            take = read_take(session, folder)
            if take.settings.rejected:
                continue
            diagnosis = diagnose(take, label_take(take, FPS))
        except SixdofError as error:
            notes.append(wording.not_learnt_from(folder, str(error)))
            continue
        is_spoilt = any(fault.channels or fault.kind is FaultKind.LAG for fault in diagnosis.faults)
        if diagnosis.refuses or is_spoilt:
            notes.append(wording.not_learnt_from(folder, "`sixdof check` finds a fault in it"))
        elif diagnosis.direct is None:
            notes.append(wording.not_learnt_from(folder, "it has no direct sound of known clips"))
        else:
            heard[take] = diagnosis.direct
    return heard


def _write_marked(
    path: Path, session: RawSession, directions: Floats, responses: Floats, rate: int, distance_m: float
) -> None:
    """Mark the file, so that nobody takes the file for a measurement."""
    import h5netcdf

    with atomic_output(path) as partial:
        write_sofa(partial, directions, responses, rate, np.array(session.rig.array.offsets_m), distance_m)
        with h5netcdf.File(partial, "a") as file:
            # SOFA's readers expect netCDF's arrays of characters, not its strings.
            file.attrs[LEARNT_ATTRIBUTE] = np.bytes_(session.folder.absolute().name.encode())
            file.attrs["History"] = np.bytes_(wording.LEARNT_RESPONSE_CAUTION)
