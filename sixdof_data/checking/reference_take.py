"""Comparing how the headband sits in a take with how it sat in the session's first usable take.

Only earlier takes serve as the reference, so one more take changes no other's verdict.
"""

from dataclasses import dataclass, field
from functools import lru_cache
from pathlib import Path

from sixdof_data.checking.bearings import judge_directions
from sixdof_data.checking.channels import judge_channels
from sixdof_data.checking.steady_start import MAX_VERIFIED_DEG, SteadyStart, find_steady_start, turn_between
from sixdof_data.checking.timing import judge_timing
from sixdof_data.checking.wording import steadiness as wording
from sixdof_data.core.errors import SixdofError
from sixdof_data.labels.labelling import label_take
from sixdof_data.takes.folders import RawSession, RawTake, find_takes, read_take
from sixdof_schemas.findings import Fault, FaultKind

_MAX_CANDIDATES = 5  # takes that are tried as the reference
_FPS = 20  # of the reference's labels, whatever the rate of the build
# These are the whole session's faults, so a take that has them still shows how the band sat.
_SHARED_FAULTS = {FaultKind.LAG, FaultKind.TILT, FaultKind.OFFSET, FaultKind.CONTRADICTED_CALIBRATION}


def turn_from_reference(take: RawTake, steady: SteadyStart) -> Fault | None:
    """None if the band sits alike in both as far as the sound shows, or if there is no reference."""
    for folder in find_takes(take.session.folder)[:_MAX_CANDIDATES]:
        if folder.name == take.folder.name:
            break
        reference = _hear_reference(_StoredTake.of(take.session, folder))
        if reference:
            turn = turn_between(reference, steady, take.session.rig.array)
            return wording.band_turned(turn.angle_deg, folder.name) if turn else None
    return None


@dataclass(frozen=True, slots=True)
class _StoredTake:
    """A key for the cache, which changes whenever the take's files or its session's settings do."""

    folder: Path
    state: tuple[object, ...]
    session: RawSession = field(compare=False)

    @staticmethod
    def of(session: RawSession, folder: Path) -> "_StoredTake":
        files = sorted((path.name, path.stat().st_mtime_ns) for path in folder.iterdir() if path.is_file())
        state = (session.settings.model_dump_json(), session.calibration.model_dump_json(), *files)
        return _StoredTake(folder.absolute(), state, session)


@lru_cache(_MAX_CANDIDATES)
def _hear_reference(stored: _StoredTake) -> SteadyStart | None:
    """None if the take is of no use as a reference. Its own check says why."""
    try:
        take = read_take(stored.session, stored.folder)
        return None if take.settings.rejected else _trusted_start(take)
    except (SixdofError, OSError):
        return None


def _trusted_start(take: RawTake) -> SteadyStart | None:
    labelled = label_take(take, _FPS)
    timing = judge_timing(take, labelled, thorough=False)
    if timing.direct is None or timing.judgement.refuses or timing.judgement.cuts:
        return None
    channels = judge_channels(take, timing.direct)
    if channels.judgement.refuses:
        return None
    steady = find_steady_start(channels.direct, take.session.rig.array)
    if steady.shown_deg is None or steady.shown_deg > MAX_VERIFIED_DEG:
        return None
    bearings = judge_directions(take, labelled, steady.direct, thorough=False).judgement
    has_own_fault = any(fault.kind not in _SHARED_FAULTS for fault in bearings.faults)
    return None if has_own_fault or (bearings.refuses and not bearings.faults) else steady
