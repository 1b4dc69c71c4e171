"""`build-labels`: offering the takes of raw sessions to a dataset."""

import os
from collections import Counter
from collections.abc import Collection, Iterable, Iterator, Sequence
from dataclasses import dataclass
from functools import partial
from importlib.metadata import version
from pathlib import Path

from sixdof_data.build.inputs import InputTake
from sixdof_data.build.layouts import classes_agree
from sixdof_data.build.measured_imu import sign_search
from sixdof_data.build.outcome import BuildReport
from sixdof_data.build.planner import Update, building
from sixdof_data.build.raw_takes import BuildOptions, build_raw_take, read_statement, refuse_take, skip_take
from sixdof_data.build.records import TakeRecord, signature
from sixdof_data.build.session_shapes import SessionShapes, find_deleted_reference, missing_references
from sixdof_data.build.shape_use import Reference
from sixdof_data.checking.reference_take import reference_candidates
from sixdof_data.core.cluster import Cluster, shared_path
from sixdof_data.core.errors import SixdofError, describe_os_error
from sixdof_data.core.parallel import Progress
from sixdof_data.core.paths import PathLike
from sixdof_data.labels.uncertainty import DEFAULT_LIMIT_DEG
from sixdof_data.takes.folders import TAKE_FILES, RawSession, find_sessions, find_takes, read_session
from sixdof_schemas.raw import AUDIO_FILE, SESSION_FILE, TRACKERS_FILE

MAX_FPS = 200
_OPPOSITE_DEG = 180  # the uncertainty of a label of which nothing is known, so a limit must be below it


@dataclass(frozen=True, eq=False)
class _RawInputTake(InputTake):
    candidates: Sequence[str] = ()  # the earlier takes that are tried, in turn, as its sound's reference
    siblings: Sequence[Path] = ()  # the session's takes, which may lend it the mounting of its IMU

    def is_built_as(self, record: TakeRecord, fps: int) -> bool:
        """The record signs the takes that were tried. It is out of date too if another now comes first."""
        if not super().is_built_as(record, fps):
            return False
        search = record.imu_search
        if search and search != sign_search(self.siblings, search.lender):
            return False
        if all(row.sound_error_deg is None for row in record.recordings):
            return True
        tried = [Path(path).parent.name for path in record.clip_paths if Path(path).name == TRACKERS_FILE]
        return tried == list(self.candidates[: max(len(tried), 1)])


def build_labels(
    raw: PathLike,
    out: PathLike,
    fps: int = 20,
    *,
    verify: bool = True,
    max_uncertainty_deg: float = DEFAULT_LIMIT_DEG,
    prune: bool = False,
    workers: int | None = None,
    scheduler: str | None = None,
    progress: Progress | None = None,
) -> BuildReport:
    """Build a session, or a folder of sessions, into the dataset `out`; only what changed is redone.

    Stretches in which a label could be more than `max_uncertainty_deg` off are cut out.
    Takes whose raw files are gone stay in the dataset, unless `prune` is set.
    If any take fails, the others are still built, and then `BuildError` is raised.
    """
    if fps != int(fps) or not 1 <= fps <= MAX_FPS:
        raise SixdofError(f"fps is {fps}; give a whole number from 1 to {MAX_FPS}.")
    if not 0 < max_uncertainty_deg < _OPPOSITE_DEG:
        raise SixdofError(
            f"max_uncertainty_deg is {max_uncertainty_deg}; give degrees above 0 and below {_OPPOSITE_DEG}."
        )
    options = BuildOptions(bool(verify), float(max_uncertainty_deg))
    source = shared_path(raw, scheduler)
    folders = find_sessions(source)
    with building(shared_path(out, scheduler)) as (store, report):
        pool = Cluster.at(scheduler, source, store.work) or workers
        takes = list(_offer_takes(folders, store.published.values(), options, report, prune=prune))
        Update(store, takes, int(fps), report, prune=prune, workers=pool).run(progress)
    return report


def _offer_takes(
    folders: Sequence[Path],
    built: Collection[TakeRecord],
    options: BuildOptions,
    report: BuildReport,
    *,
    prune: bool,
) -> Iterator[InputTake]:
    """Every take, even of a session that cannot be built, so that none is taken for gone."""
    sessions, problems = _read_sessions(folders)
    rehearsals = _rehearsals_beside_real_sessions(sessions)
    problems |= _class_conflicts([one for one in sessions.values() if one.folder not in rehearsals], built)
    missing = missing_references(built)
    release = version("sixdof")
    for folder in folders:
        name = Path(os.path.abspath(folder)).name  # noqa: PTH100  (a link keeps its own name)
        session = sessions.get(folder)
        take_folders = find_takes(folder)
        shapes = None
        settings = f"{release} {options}"
        if folder in problems or not session:
            build = partial(refuse_take, problems[folder])
            settings += problems[folder]
        elif folder in rehearsals:
            build = partial(skip_take)
            report.notes.append(f"{name} is a rehearsal, so it is left out beside real sessions")
        else:
            shapes = _session_shapes(session, take_folders, missing, report, prune=prune)
            build = partial(build_raw_take, shapes, options)
            settings += session.settings.model_dump_json() + session.calibration.model_dump_json()
            if session.rig.response_path:
                settings += signature([session.rig.response_path])
        if not take_folders:
            report.notes.append(f"{name}: the session has no takes")
            if folder in problems:
                report.failed[name] = problems[folder]
        classes = session.settings.classes if session else []
        whole_path = folder.resolve()
        candidates = [candidate.name for candidate in reference_candidates(take_folders)]
        for take_folder in take_folders:
            files = _take_files(take_folder)
            audio_name = files[AUDIO_FILE].name if AUDIO_FILE in files else AUDIO_FILE
            yield _RawInputTake(
                session=name,
                take=take_folder.name,
                audio=whole_path / take_folder.name / audio_name,
                log=files.get(TRACKERS_FILE) or take_folder / TRACKERS_FILE,
                files=list(files.values()),
                settings=settings,
                classes=classes,
                build=build,
                root=folder,
                statement=partial(read_statement, session, take_folder),
                renew_shape=partial(shapes.renew, take_folder.name) if shapes else None,
                candidates=[name for name in candidates if name < take_folder.name],
                siblings=take_folders,
            )


def _session_shapes(
    session: RawSession,
    take_folders: Sequence[Path],
    missing: dict[str, Reference],
    report: BuildReport,
    *,
    prune: bool,
) -> SessionShapes:
    """Says what becomes of the session's shape, if the take that gave it has been deleted."""
    deleted = find_deleted_reference(session, take_folders, missing)
    if deleted:
        outcome = (
            "its shape is forgotten, and no take is corrected by it any more"
            if prune
            else "its shape still stands"
        )
        report.notes.append(
            f"{session.folder.name}: {deleted.take}, which showed the session's headband, is gone; {outcome}"
        )
    return SessionShapes(session, None if prune else deleted)


def _take_files(take_folder: Path) -> dict[str, Path]:
    """By their standard names, in a fixed order."""
    try:
        found = {path.name.lower(): path for path in take_folder.iterdir()}
    except OSError:
        return {}
    return {name: found[name] for name in TAKE_FILES if name in found}


def _read_sessions(folders: Sequence[Path]) -> tuple[dict[Path, RawSession], dict[Path, str]]:
    """Those that can be read, and why each of the others cannot."""
    sessions = {}
    problems = {}
    for folder in folders:
        try:
            sessions[folder] = read_session(folder)
        except SixdofError as error:
            problems[folder] = str(error)
        except OSError as error:
            problems[folder] = f"{describe_os_error(error)}; make it readable."
    return sessions, problems


def _rehearsals_beside_real_sessions(sessions: dict[Path, RawSession]) -> set[Path]:
    if all(session.settings.simulated for session in sessions.values()):
        return set()
    return {folder for folder, session in sessions.items() if session.settings.rehearsal}


def _class_conflicts(sessions: Sequence[RawSession], built: Iterable[TakeRecord]) -> dict[Path, str]:
    """Why each session whose classes contradict the others' cannot be built.

    The list that the dataset already has prevails, and otherwise the one that most sessions have.
    """
    established = {tuple(record.classes) for record in built}
    lists = Counter(tuple(session.settings.classes) for session in sessions)

    def rank(classes: tuple[str, ...]) -> tuple[bool, int]:
        return all(classes_agree(classes, other) for other in established), lists[classes]

    prevailing: list[str] = []
    for classes in sorted(lists, key=rank, reverse=True):
        if classes_agree(classes, prevailing) and len(classes) > len(prevailing):
            prevailing = list(classes)
    return {
        session.folder: (
            f"{session.folder / SESSION_FILE}: classes are {session.settings.classes}, but the dataset's are "
            f"{prevailing}, and a class index must mean one thing. Start this list with the dataset's."
        )
        for session in sessions
        if not classes_agree(session.settings.classes, prevailing)
    }
