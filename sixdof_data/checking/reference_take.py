"""Comparing how the headband sits in a take with how it sat in the session's first usable take.

Only earlier takes serve as the reference, so one more take changes no other's verdict. Of two takes that
differ, either may be the odd one. The next usable take decides, or failing that the model of the head.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from functools import lru_cache
from itertools import islice
from pathlib import Path

from sixdof_data.checking.bearings import judge_directions
from sixdof_data.checking.channels import judge_channels
from sixdof_data.checking.judgement import Judgement
from sixdof_data.checking.steady_start import MAX_VERIFIED_DEG, SteadyStart, find_steady_start, turn_between
from sixdof_data.checking.timing import judge_timing
from sixdof_data.checking.wording import steadiness as wording
from sixdof_data.core.errors import SixdofError
from sixdof_data.core.toml_files import read_toml
from sixdof_data.labels.labelling import LabelledTake, label_take
from sixdof_data.takes.folders import RawSession, RawTake, find_file, find_takes, read_take
from sixdof_schemas import raw
from sixdof_schemas.findings import FaultKind, UnverifiedReason

_MAX_CANDIDATES = 5  # takes that are tried as the reference
_FPS = 20  # of the reference's labels, whatever the rate of the build
# These are the whole session's faults, so a take that has them still shows how the band sat.
_SHARED_FAULTS = {FaultKind.LAG, FaultKind.TILT, FaultKind.OFFSET, FaultKind.CONTRADICTED_CALIBRATION}


@dataclass(frozen=True, slots=True, eq=False)
class _Reference:
    folder: Path
    steady: SteadyStart
    error_deg: float | None  # the median angle from its labels to its sound, by the model of the head


def judge_against_reference(take: RawTake, labelled: LabelledTake, steady: SteadyStart) -> Judgement | None:
    """None if the band sits alike in both as far as the sound shows, or if there is no reference.

    A take that differs is refused, unless the reference seems to be the odd one. Then it is in doubt.
    """
    array = take.session.rig.array
    references = _references(take)
    first = next(references, None)
    turn = turn_between(first.steady, steady, array) if first else None
    if first is None or turn is None:
        return None

    second = next(references, None)
    if second:
        is_second_turned = turn_between(first.steady, second.steady, array) is not None
        is_reference_odd = is_second_turned and turn_between(second.steady, steady, array) is None
    else:
        error_deg = judge_directions(take, labelled, steady.direct, thorough=False).error_deg
        is_reference_odd = error_deg is not None and (first.error_deg is None or error_deg < first.error_deg)
    if is_reference_odd:
        fault = wording.reference_turned(turn.angle_deg, first.folder.name)
        return Judgement([fault], unverified=UnverifiedReason.CONTRADICTED)
    return Judgement([wording.band_turned(turn.angle_deg, first.folder.name)], refuses=True)


def reference_candidates(take_folders: Sequence[Path]) -> list[Path]:
    """A session's first few takes that are not rejected. Each is tried for the takes that come after it."""
    return list(islice(filter(_is_accepted, take_folders), _MAX_CANDIDATES))


def _is_accepted(folder: Path) -> bool:
    try:
        return not read_toml(raw.Take, find_file(folder, raw.TAKE_FILE)).rejected
    except (SixdofError, OSError):
        return False


def _candidates_before(take: RawTake) -> list[Path]:
    candidates = reference_candidates(find_takes(take.session.folder))
    return [folder for folder in candidates if folder.name < take.folder.name]


def deciding_takes(take: RawTake, *, differs: bool) -> list[Path]:
    """The takes whose files decide this one's comparison: more of them if it `differs` from the reference."""
    candidates = _candidates_before(take)
    first = next(_references(take), None)
    if differs or first is None:
        return candidates
    names = [folder.name for folder in candidates]
    return candidates[: names.index(first.folder.name) + 1]


def _references(take: RawTake) -> Iterator[_Reference]:
    """The usable candidates, each heard only when it is asked for."""
    for folder in _candidates_before(take):
        reference = _hear_reference(_StoredTake.of(take.session, folder))
        if reference:
            yield reference


@dataclass(frozen=True, slots=True)
class _StoredTake:
    """A key for the cache, which changes whenever the take's files or its session's settings do."""

    folder: Path
    state: tuple[object, ...]
    session: RawSession = field(compare=False)

    @staticmethod
    def of(session: RawSession, folder: Path) -> "_StoredTake":
        files = sorted((path.name, path.stat().st_ctime_ns) for path in folder.glob("*") if path.is_file())
        state = (session.settings.model_dump_json(), session.calibration.model_dump_json(), *files)
        return _StoredTake(folder.absolute(), state, session)


@lru_cache(_MAX_CANDIDATES)
def _hear_reference(stored: _StoredTake) -> _Reference | None:
    """None if the take is of no use as a reference. Its own check says why."""
    try:
        return _trusted_start(read_take(stored.session, stored.folder))
    except (SixdofError, OSError):
        return None


def _trusted_start(take: RawTake) -> _Reference | None:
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
    bearings = judge_directions(take, labelled, steady.direct, thorough=False)
    faults = bearings.judgement.faults
    has_own_fault = any(fault.kind not in _SHARED_FAULTS for fault in faults)
    if has_own_fault or (bearings.judgement.refuses and not faults):
        return None
    return _Reference(take.folder, steady, bearings.error_deg)
