"""`build-labels`: deciding which takes to build, and building them."""

import os
import time
from collections import Counter
from collections.abc import Iterable, Iterator
from contextlib import closing, contextmanager
from dataclasses import dataclass, field
from importlib.metadata import version
from pathlib import Path

import numpy as np

from sixdof_data.cluster import Cluster, shared_path
from sixdof_data.dataset.raw_takes import TakeJob, build_take, failed
from sixdof_data.dataset.records import TakeRecord, signature
from sixdof_data.dataset.store import Store, require_ours_or_unused
from sixdof_data.parallel import Progress, Workers, run_jobs, workers_for
from sixdof_data.takes.session import TAKE_FILES, RawSession, find_sessions, find_takes, read_session
from sixdof_schemas.atomic import new_folder_in
from sixdof_schemas.errors import SixdofError, describe_os_error, resumable
from sixdof_schemas.lock import writing
from sixdof_schemas.paths import PathLike
from sixdof_schemas.text import folded

MAX_FPS = 200
_PUBLISH_EVERY_S = 10.0
_TAKE_OVERHEAD_BYTES = 30 << 20
_RESHAPED_M = 0.008


@dataclass
class BuildReport:
    """Takes are named `session/take`. The totals describe the whole dataset after the build."""

    built: list[str] = field(default_factory=list)
    unchanged: list[str] = field(default_factory=list)
    dropped: list[str] = field(default_factory=list)
    failed: dict[str, str] = field(default_factory=dict)  # the cause and the remedy
    unverified: dict[str, str] = field(default_factory=dict)  # why the sound says nothing of the labels
    notes: list[str] = field(default_factory=list)
    recordings: int = 0
    duration_s: float = 0.0
    excluded_s: dict[str, float] = field(default_factory=dict)  # by reason


class BuildError(SixdofError):
    """Some takes could not be built. The others were; `report` says which."""

    def __init__(self, report: BuildReport) -> None:
        super().__init__(report)
        self.report = report

    def __str__(self) -> str:
        return "\n".join(f"{take} was not built: {cause}" for take, cause in self.report.failed.items())


@dataclass
class _Plan:
    jobs: list[TakeJob] = field(default_factory=list)
    refused: list[TakeRecord] = field(default_factory=list)
    present: set[str] = field(default_factory=set)  # the stems of all takes in the raw folder


def build_labels(
    raw: PathLike,
    out: PathLike,
    fps: int = 20,
    *,
    verify: bool = True,
    workers: int | None = None,
    scheduler: str | None = None,
    progress: Progress | None = None,
) -> BuildReport:
    """Build a session, or a folder of sessions, into the dataset `out`; only what changed is redone.

    If any take fails, the others are still built, and then `BuildError` is raised.
    """
    if fps != int(fps) or not 1 <= fps <= MAX_FPS:
        raise SixdofError(f"fps is {fps}; give a whole number from 1 to {MAX_FPS}.")
    sessions = find_sessions(source := shared_path(raw, scheduler))
    with building(shared_path(out, scheduler)) as (store, report):
        pool = Cluster.at(scheduler, source, store.work) or workers
        _build(store, source, sessions, int(fps), verify, pool, progress or (lambda *_: None), report)
    return report


@contextmanager
def building(folder: Path) -> Iterator[tuple[Store, BuildReport]]:
    """Sole use of a dataset. Afterwards the report has its totals, and is raised if any take failed."""
    report = BuildReport()
    with resumable(f"The build of {folder}"):
        require_ours_or_unused(folder)
        with writing(folder):
            store = Store(folder)
            try:
                yield store, report
            finally:
                store.clear_work()
    report.built.sort()
    report.failed = dict(sorted((store.unreadable | report.failed).items()))
    report.notes += [
        f"{path} was damaged; its take is built again with its session" for path in store.damaged
    ]
    _total(store.published.values(), report)
    if report.failed:
        raise BuildError(report)


def finish(store: Store, report: BuildReport, record: TakeRecord, work: Path) -> None:
    if record.error:
        report.failed[record.key] = record.error
    elif record.recordings:
        report.built.append(record.key)
    if record != store.published.get(record.stem) or record.files:
        store.accept(record, work)


def _build(
    store: Store,
    raw: Path,
    sessions: list[Path],
    fps: int,
    verify: bool,
    workers: Workers | None,
    progress: Progress,
    report: BuildReport,
) -> None:
    elsewhere = _built_from_elsewhere(store.published.values(), raw, sessions)
    if other := next(
        (record for record in elsewhere.values() if record.recordings and record.fps != fps), None
    ):
        raise SixdofError(
            f"{store.folder} holds {other.source} at {other.fps} fps, and a dataset has one rate; "
            f"use --fps {other.fps}, build all its sessions together, or name a new folder."
        )
    plan = _plan(store, sessions, elsewhere, fps, verify, report)
    dropped = store.published.keys() - plan.present - elsewhere.keys()
    report.dropped = sorted(store.published[stem].key for stem in dropped)
    if names := sorted({record.session for record in elsewhere.values()}):
        report.notes.append(f"Kept from earlier builds of other folders: {', '.join(names)}")
    if not store.published:
        store.publish(fps)  # from here on there is a readable dataset

    for record in plan.refused:
        finish(store, report, record, new_folder_in(store.work))
    # A new rate or class list replaces the old one in a single step, at the end.
    classes = {job.blank.stem: job.session.settings.classes for job in plan.jobs}
    classes |= {stem: record.classes for stem, record in store.ready.items()}
    at_once = any(
        record.recordings and (record.fps != fps or not all(_agree(record.classes, new) for new in wanted))
        for wanted in [set(map(tuple, classes.values()))]
        for record in store.published.values()
    )
    sizes = {
        job: _TAKE_OVERHEAD_BYTES + sum(path.stat().st_size for path in _files(job.folder))
        for job in plan.jobs
    }
    done, total = 0, sum(sizes.values())
    workers = workers or workers_for(total)
    due_s = time.monotonic() + _PUBLISH_EVERY_S
    progress(done, total)
    with closing(run_jobs(build_take, sorted(plan.jobs, key=lambda job: -sizes[job]), workers)) as results:
        for job, outcome in results:
            finish(store, report, *outcome)
            done += sizes[job]
            progress(done, total)
            if not at_once and done < total and (started_s := time.monotonic()) > due_s:
                store.publish(fps, dropped)
                due_s = time.monotonic() + max(_PUBLISH_EVERY_S, 20 * (time.monotonic() - started_s))
    if store.ready or dropped or not store.tables_intact():
        store.publish(fps, dropped)


def _files(take_folder: Path) -> list[Path]:
    try:
        return sorted(
            path for path in take_folder.iterdir() if path.name.lower() in TAKE_FILES and path.exists()
        )
    except OSError:
        return []


def _built_from_elsewhere(
    records: Iterable[TakeRecord], raw: Path, sessions: list[Path]
) -> dict[str, TakeRecord]:
    """Takes that this build has no say over. Their disk may be unplugged, so they are not dropped."""
    by_stem = {record.stem: record for record in records}
    here = {Path(os.path.abspath(folder)).name: folder.resolve() for folder in sessions}  # noqa: PTH100
    sources = {record.session: Path(record.source) for record in by_stem.values()}
    moved = {name for name, source in sources.items() if name in here and not source.exists()}
    ours = {name for name, source in sources.items() if source == here.get(name)} | moved
    parents = {raw.resolve()}
    if sessions != [raw]:
        parents |= {sources[name].parent for name in ours}
    ours |= {name for name, source in sources.items() if source.parent in parents and not source.exists()}
    ours |= {name for name, source in sources.items() if source.parent == raw.resolve()}
    return {stem: record for stem, record in by_stem.items() if record.session not in ours}


def _agree(classes: Iterable[str], others: Iterable[str]) -> bool:
    """Whether each class index means the same in both; one list may go on longer."""
    return all(folded(one) == folded(other) for one, other in zip(classes, others, strict=False))


def _read_sessions(
    folders: list[Path], store: Store, elsewhere: dict[str, TakeRecord], notes: list[str]
) -> Iterator[tuple[Path, RawSession | str]]:
    """Each session, or why it cannot be built."""
    read: dict[Path, RawSession | str] = {}
    for folder in folders:
        try:
            read[folder] = read_session(folder)
        except SixdofError as error:
            read[folder] = str(error)
        except OSError as error:
            read[folder] = f"{describe_os_error(error)}; make it readable."
    sessions = {folder: one.settings for folder, one in read.items() if isinstance(one, RawSession)}
    if not all(settings.simulated for settings in sessions.values()):
        for folder in [folder for folder, settings in sessions.items() if settings.rehearsal]:
            del read[folder]
            notes.append(f"{folder.name} is a rehearsal, so it is left out beside real sessions")
    lists = Counter(tuple(one.settings.classes) for one in read.values() if isinstance(one, RawSession))
    established = {tuple(record.classes) for record in store.published.values()}
    classes = max((record.classes for record in elsewhere.values()), key=len, default=[])
    for candidate in sorted(lists, key=lambda names: (names not in established, -lists[names])):
        if _agree(candidate, classes) and len(candidate) > len(classes):
            classes = list(candidate)
    for folder, session in read.items():
        if isinstance(session, RawSession) and not _agree(session.settings.classes, classes):
            session = (
                f"{folder / 'session.toml'}: classes are {session.settings.classes}, but the dataset's are "
                f"{classes}, and a class index must mean one thing. Start this list with the dataset's."
            )
        yield folder, session


def _plan(
    store: Store,
    sessions: list[Path],
    elsewhere: dict[str, TakeRecord],
    fps: int,
    verify: bool,
    report: BuildReport,
) -> _Plan:
    plan, release = _Plan(), version("sixdof")
    namesakes = {folded(record.session): record.source for record in elsewhere.values()}
    for folder, session in _read_sessions(sessions, store, elsewhere, report.notes):
        name, source = Path(os.path.abspath(folder)).name, str(folder.resolve())  # noqa: PTH100
        if folded(name) in namesakes:
            report.failed[name] = (
                f"{store.folder} already holds a session of this name, from {namesakes[folded(name)]}; "
                f"rename {folder}, or build it into a new folder."
            )
            continue
        takes = find_takes(folder)
        if not takes:
            if isinstance(session, str):
                report.failed[name] = session
            report.notes.append(f"{name}: the session has no takes")
        settings = "" if isinstance(session, str) else f"{session.settings!r} {session.calibration!r}"
        for take in takes:
            inputs = signature(_files(take), release, f"{fps} {verify}", settings, source)
            blank = TakeRecord(session=name, take=take.name, source=source, fps=fps, inputs=inputs)
            plan.present.add(blank.stem)
            waiting, published = store.ready.get(blank.stem), store.published.get(blank.stem)
            if waiting and _is_current(waiting, blank, folder):
                report.built += [blank.key] * bool(waiting.recordings)
                continue
            if waiting:
                store.discard_ready(blank.stem)
            if isinstance(session, str):
                plan.refused.append(failed(blank, take, session))
            elif published and _is_current(published, blank, folder) and store.files_intact(published):
                report.unchanged += [blank.key] * bool(published.recordings)
            else:
                plan.jobs.append(TakeJob(session, take, blank, store.work, verify))
    for stem in store.ready.keys() - plan.present:
        store.discard_ready(stem)
    return plan


def _is_current(record: TakeRecord, blank: TakeRecord, session_folder: Path) -> bool:
    if record.error or record.inputs != blank.inputs:
        return False
    clips = (session_folder / clip for clip in record.clip_paths)
    return not record.clip_paths or record.clip_inputs == signature(clips)


def _total(records: Iterable[TakeRecord], report: BuildReport) -> None:
    records, previous = list(records), None
    simulated = [record.recordings[0].simulated for record in records if record.recordings]
    if 0 < sum(simulated) < len(simulated):
        report.notes.append(
            f"{sum(simulated)} of {len(simulated)} takes are simulated; load(simulated=False) leaves them out"
        )
    for record in sorted(records, key=lambda record: record.key):
        report.recordings += len(record.recordings)
        report.duration_s += sum(row.duration_s for row in record.recordings)
        report.notes += [f"{record.key}: {note}" for note in record.notes]
        report.unverified |= {record.key: record.unverified} if record.unverified else {}
        for row in record.excluded:
            reason = row.kind
            report.excluded_s[reason] = report.excluded_s.get(reason, 0) + row.end_s - row.start_s
        if record.sides_m:
            if previous and previous.session == record.session:
                change_m = np.abs(np.subtract(record.sides_m, previous.sides_m)).max()
                if change_m > _RESHAPED_M:
                    report.notes.append(
                        f"{record.key}: the headband's shape differs by {change_m * 1000:.0f} mm from "
                        f"{previous.take}; if a tracker slipped, this take's head frame is tilted"
                    )
            previous = record
