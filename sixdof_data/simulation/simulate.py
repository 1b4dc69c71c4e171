"""`simulate`: plan whole raw sessions, and write the takes that they lack."""

import shutil
from collections import Counter
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from itertools import islice
from math import ceil
from pathlib import Path
from string import ascii_lowercase

import numpy as np
from pydantic import ValidationError

from sixdof_data.core.atomic import PARTIAL_SUFFIX
from sixdof_data.core.cluster import Cluster, shared_path
from sixdof_data.core.errors import SixdofError, resumable
from sixdof_data.core.lock import writing
from sixdof_data.core.parallel import Progress, Workers, default_workers, run_jobs
from sixdof_data.core.paths import PathLike
from sixdof_data.core.toml_files import explain, read_toml, write_toml
from sixdof_data.programme.clips import Library, open_library
from sixdof_data.programme.plan import default_lab, endless_steps
from sixdof_data.rig.response_copy import copy_response, naming_its_copy
from sixdof_data.simulation.measured_lab import with_response
from sixdof_data.simulation.replay import Replay
from sixdof_data.simulation.session_tag import session_tag
from sixdof_data.simulation.simulated_lab import adapt_lab
from sixdof_data.simulation.simulated_take import TakeJob, draw_scene, simulate_take
from sixdof_data.simulation.sounds import built_in_library
from sixdof_data.takes.take_writer import bytes_a_second
from sixdof_schemas.lab import Lab, Plan
from sixdof_schemas.raw import RAW_FORMAT, SESSION_FILE, SPLITS, Rig, Session
from sixdof_schemas.simulation import Simulation

MAX_TAKES = 1_000_000
_SHORTEST_S = 5  # a short run is divided down to this, so that each subset has all three splits
_WORTH_WORKERS_S = 120  # our choice: for less audio than this, starting workers costs what they save
# For the estimate of disk space: a staged clip is about 3 s of 24 bits at 48 kHz.
_CLIP_BYTES = 450_000
_SECONDS_AN_EVENT = 2


@dataclass(frozen=True, slots=True)
class SimulationReport:
    sessions: list[Path]
    takes: int
    kept: int  # takes that an earlier run had finished
    duration_s: float
    needed_bytes: int  # for the other takes
    notes: list[str]


def simulate(
    raw: PathLike,
    minutes: float = 10,
    seed: int = 0,
    *,
    subset: str | Sequence[str] | None = None,
    snr_db: float | Sequence[float] | None = None,
    t60_s: float | Sequence[float] | None = None,
    clips: PathLike | None = None,
    rig: PathLike | None = None,
    response: PathLike | None = None,
    trajectory: PathLike | None = None,
    subjects: int | None = None,
    seconds: float | None = None,
    channels: Sequence[int] | None = None,
    loudspeakers: int | None = None,
    head_radius_m: float | None = None,
    reflections: int | None = None,
    room: str | Sequence[float] | Sequence[Sequence[float]] | None = None,
    t60_ratio: float | None = None,
    walking: float | None = None,
    imu: bool | None = None,
    rate_hz: float | None = None,
    jitter: float | None = None,
    noise: float | None = None,
    occlusions: float | None = None,
    drift_ppm: float | None = None,
    latency_s: float | None = None,
    mounting_deg: Sequence[float] | None = None,
    distortion_m: float | None = None,
    workers: int | None = None,
    scheduler: str | None = None,
    progress: Progress | None = None,
    announce: Callable[[SimulationReport], None] | None = None,
    dry_run: bool = False,
) -> SimulationReport:
    """Write simulated sessions into `raw`; a rerun finishes what is missing.

    `subset`, `snr_db` and `t60_s` replace the conditions in the rig's plan. `subjects` to `imu` are
    the fields of `Simulation`, and `rate_hz` to `distortion_m` those of `Imperfections`; None is the
    default there. `announce` gets the report before anything is written. `response` is a SOFA file
    of the array; without `rig`, it gives the microphones too. `room` is "6x5x3" or (6, 5, 3), or a
    range: "4x3x2.5-9x7x3.5", or a pair of sizes.
    """
    folder = shared_path(raw, scheduler)
    lab = read_toml(Lab, Path(rig)) if rig else default_lab()
    lab, response_notes = with_response(lab, Path(rig) if rig else None, Path(response) if response else None)
    conditions = _given(subsets=subset, snr_db=snr_db, t60_s=t60_s)
    imperfections = _given(
        rate_hz=rate_hz,
        jitter=jitter,
        noise=noise,
        occlusions=occlusions,
        drift_ppm=drift_ppm,
        latency_s=latency_s,
        mounting_deg=mounting_deg,
        distortion_m=distortion_m,
    )
    fields = _given(
        minutes=minutes,
        seed=seed,
        subjects=subjects,
        seconds=seconds,
        channels=channels,
        loudspeakers=loudspeakers,
        head_radius_m=head_radius_m,
        reflections=reflections,
        room=room,
        t60_ratio=t60_ratio,
        walking=walking,
        imu=imu,
        imperfections=imperfections,
    )
    try:
        settings = Simulation.model_validate(fields)
        lab = adapt_lab(lab, _plan_with(lab.plan, conditions), settings, Path(rig or "the rig"))
    except ValidationError as error:
        raise SixdofError(f"Cannot simulate: {explain(error)}.") from None
    library = open_library(shared_path(clips, scheduler), folder) if clips else built_in_library()
    replay = Replay.read(Path(trajectory)) if trajectory else None

    session_lab = lab.model_copy(update={"rig": naming_its_copy(lab.rig)})
    jobs = _plan_takes(folder, session_lab, settings, library, replay)
    missing = [job for job in jobs if not job.is_finished()]
    if lab.rig.response or settings.room:  # one that is too small is refused before anything is written
        for job in {job.step.subset: job for job in missing}.values():
            draw_scene(replace(job, lab=lab))
    report = _report(jobs, missing, library, response_notes)
    if announce:
        announce(report)
    if not dry_run:
        cluster = Cluster.at(scheduler, report.sessions[0] / SESSION_FILE)
        chosen_workers = cluster or workers or _workers_for(missing)
        with resumable(f"Simulating into {folder}"):
            _make_room(folder, report.needed_bytes)
            with writing(report.sessions[0]):
                _start_sessions(jobs, library, lab.rig)
                _write_takes(missing, chosen_workers, progress or (lambda *_: None))
                _remove_leftovers(report.sessions)
    return report


def _given(**values: object) -> dict[str, object]:
    return {name: value for name, value in values.items() if value is not None}


def _plan_with(plan: Plan, conditions: dict[str, object]) -> Plan:
    """Each condition is one value or several."""
    listed = {name: np.array(given, ndmin=1).tolist() for name, given in conditions.items()}
    return Plan.model_validate(plan.model_dump() | listed)


def _count_takes(plan: Plan, settings: Simulation, replay: Replay | None) -> int:
    """The fewest equal takes that make up the minutes, and give each subset its three splits if they can."""
    total_s = settings.minutes * 60
    longest_s = min(settings.seconds or plan.seconds, replay.duration_s if replay else total_s)
    count = ceil(round(total_s / longest_s, 6))  # a rounding error must not add a take
    if not settings.seconds:
        for_every_split = len(SPLITS) * len(plan.subsets)
        count = max(count, min(for_every_split, int(total_s / _SHORTEST_S)))
    if count > MAX_TAKES:
        raise SixdofError(f"That is {count:,} takes, and the limit is {MAX_TAKES:,}; make them longer.")
    return count


def _plan_takes(
    folder: Path, lab: Lab, settings: Simulation, library: Library, replay: Replay | None
) -> list[TakeJob]:
    """Every take of the run, in the plan's order. Each subject has a session."""
    count = _count_takes(lab.plan, settings, replay)
    seconds = round(settings.minutes * 60 / count, 1)
    tag = session_tag(lab, settings, seconds, replay, library)
    subjects = list(ascii_lowercase[: settings.subjects])
    playable = {split: library.playable(split) for split in SPLITS}
    pools = {split: library.pool(split) for split in SPLITS}
    takes_of_subject = Counter[str]()
    jobs = []
    for step in islice(endless_steps(lab.plan, subjects), count):
        takes_of_subject[step.subject] += 1
        split = playable[step.split]
        take = folder / f"sim-{step.subject}-{tag}" / f"take-{takes_of_subject[step.subject]:03d}"
        jobs.append(TakeJob(take, replace(step, split=split), seconds, lab, settings, pools[split], replay))
    return jobs


def _report(
    jobs: list[TakeJob], missing: list[TakeJob], library: Library, notes: list[str]
) -> SimulationReport:
    sessions = sorted({job.session for job in jobs})
    seconds = jobs[0].seconds
    missing_s = len(missing) * seconds
    staged_clips = min(missing_s / _SECONDS_AN_EVENT, len(library.clips) * len(sessions))
    return SimulationReport(
        sessions=sessions,
        takes=len(jobs),
        kept=len(jobs) - len(missing),
        duration_s=len(jobs) * seconds,
        needed_bytes=int(missing_s * bytes_a_second(jobs[0].lab.audio) + staged_clips * _CLIP_BYTES),
        notes=[*notes, *library.notes()],
    )


def _workers_for(jobs: list[TakeJob]) -> int:
    return default_workers() if sum(job.seconds for job in jobs) > _WORTH_WORKERS_S else 1


def _make_room(folder: Path, needed_bytes: int) -> None:
    folder.mkdir(parents=True, exist_ok=True)
    free_bytes = shutil.disk_usage(folder).free
    if needed_bytes > free_bytes:
        raise SixdofError(
            f"{folder} has {free_bytes / 1e9:.1f} GB free, and this needs {needed_bytes / 1e9:.1f} GB; "
            "free some, or ask for fewer --minutes or --channels."
        )


def _start_sessions(jobs: list[TakeJob], library: Library, rig: Rig) -> None:
    """Give each session its pools of clips, a copy of the response that `rig` names, and its session.toml."""
    for path, job in {job.session: job for job in jobs}.items():
        library.keep_pools(path)
        copy_response(rig, path)
        if not (path / SESSION_FILE).exists():
            session = Session(
                format=RAW_FORMAT,
                subject=job.step.subject,
                classes=library.classes,
                rig=job.lab.rig,
                simulated=True,
            )
            write_toml(session, path / SESSION_FILE)


def _write_takes(jobs: list[TakeJob], workers: Workers, progress: Progress) -> None:
    progress(0, len(jobs))
    list(run_jobs(simulate_take, jobs, workers, progress))


def _remove_leftovers(sessions: list[Path]) -> None:
    """The unfinished clips and takes of workers that were killed."""
    for session in sessions:
        for clip in session.glob(f"clips/*/.*{PARTIAL_SUFFIX}"):
            clip.unlink(missing_ok=True)
        for take in session.glob(f".take-*{PARTIAL_SUFFIX}"):
            shutil.rmtree(take, ignore_errors=True)
