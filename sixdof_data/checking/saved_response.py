"""`calibrate --save-response`: the array's response, as a session's own sound measures it, in a SOFA file."""

import math
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from sixdof_data.acoustics.direct_sound import DirectSound
from sixdof_data.acoustics.impulse_responses import impulse_responses, measure_response
from sixdof_data.acoustics.transfer_frames import TransferFrames, hear_blocks
from sixdof_data.checking.diagnosis import diagnose, with_cuts
from sixdof_data.checking.take_check import FPS
from sixdof_data.checking.wording import steadiness as wording
from sixdof_data.core.arrays import Floats, norm
from sixdof_data.core.atomic import atomic_output
from sixdof_data.core.errors import SixdofError
from sixdof_data.core.paths import PathLike
from sixdof_data.labels.labelling import label_take
from sixdof_data.rig.sofa import LEARNT_ATTRIBUTE, write_sofa
from sixdof_data.takes.folders import RawSession, RawTake, find_takes, read_take
from sixdof_schemas.findings import FaultKind

# These bound the work on a long session.
_MAX_TAKES = 24
_MAX_MICROPHONE_BLOCKS = 7200  # about 450 MB: for 18 microphones, 400 blocks of a second each


@dataclass(frozen=True, slots=True, eq=False)
class _HeardTake:
    take: RawTake
    direct: DirectSound
    blocks: list[TransferFrames]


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
    blocks = [block for one in heard for block in one.blocks]
    covered = measure_response(TransferFrames.join(blocks)) if blocks else None
    if covered is None:
        raise SixdofError(wording.no_response_to_save(session.folder, notes))

    rate = max(one.take.audio.sample_rate for one in heard)
    direct = DirectSound.join([one.direct for one in heard])
    distance_m = float(np.median(norm(direct.source_room_m - direct.head().apply(rig.array.centre_head_m))))
    responses = impulse_responses(covered, rig.array, distance_m, rate)
    _write_marked(path, session, covered.directions, responses, rate, distance_m)

    measured_to_hz = float(covered.bands_hz[-1])
    notes.append(wording.saved_response(path, covered.directions, measured_to_hz))
    notes.append(wording.LEARNT_RESPONSE_CAUTION)
    takes = [one.take.folder.name for one in heard]
    return SavedResponse(path, covered.directions, takes, measured_to_hz, notes)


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


def _hear_takes(session: RawSession, notes: list[str]) -> list[_HeardTake]:
    """The direct sound of takes spread evenly over the session. Each that is of no use gets a note."""
    folders = find_takes(session.folder)
    heard = []
    step = max(math.ceil(len(folders) / _MAX_TAKES), 1)
    folders = folders[::step]
    for folder in folders:
        try:
            take = read_take(session, folder)
            if take.settings.rejected:
                continue
            labelled = label_take(take, FPS)
            diagnosis = diagnose(take, labelled)
        except SixdofError as error:
            notes.append(wording.not_learnt_from(folder, str(error)))
            continue
        is_spoilt = any(fault.channels or fault.kind is FaultKind.LAG for fault in diagnosis.faults)
        if diagnosis.refuses or is_spoilt:
            notes.append(wording.not_learnt_from(folder, "`sixdof check` finds a fault in it"))
        elif diagnosis.direct is None:
            notes.append(wording.not_learnt_from(folder, "it has no direct sound of known clips"))
        else:
            max_blocks = max(_MAX_MICROPHONE_BLOCKS // (take.audio.channels * len(folders)), 1)
            blocks = hear_blocks(take, with_cuts(labelled, diagnosis.cuts), diagnosis.direct, max_blocks)
            heard.append(_HeardTake(take, diagnosis.direct, list(blocks)))
    return heard


def _write_marked(
    path: Path, session: RawSession, directions: Floats, responses: Floats, rate: int, distance_m: float
) -> None:
    """Mark the file, so that nobody takes it for a measurement."""
    import h5netcdf

    with atomic_output(path) as partial:
        write_sofa(partial, directions, responses, rate, np.array(session.rig.array.offsets_m), distance_m)
        with h5netcdf.File(partial, "a") as file:
            # SOFA's readers expect netCDF's arrays of characters, not its strings.
            file.attrs[LEARNT_ATTRIBUTE] = np.bytes_(session.folder.absolute().name.encode())
            file.attrs["History"] = np.bytes_(wording.LEARNT_RESPONSE_CAUTION)
