"""`simulate`: whole raw sessions, a take to a job."""

import shutil
from collections import Counter
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from itertools import islice
from math import ceil
from pathlib import Path
from typing import Any

import numpy as np
import xxhash
from pydantic import ValidationError

from sixdof_data.core.atomic import PARTIAL_SUFFIX, atomic_folder
from sixdof_data.core.cluster import Cluster, shared_path
from sixdof_data.core.errors import SixdofError, resumable
from sixdof_data.core.lock import writing
from sixdof_data.core.parallel import Progress, Workers, default_workers, run_jobs
from sixdof_data.core.paths import PathLike
from sixdof_data.core.seeds import seeded
from sixdof_data.core.toml_files import explain, read_toml, write_toml
from sixdof_data.programme.clips import Clip, Library, open_library
from sixdof_data.programme.plan import Step, default_lab, endless_steps
from sixdof_data.programme.schedule import Feeds, draw_schedule
from sixdof_data.rig.resolved import resolve_rig
from sixdof_data.simulation.early import MAX_ARRAY_RADIUS_M
from sixdof_data.simulation.movement import Trajectory, move
from sixdof_data.simulation.render import render
from sixdof_data.simulation.replay import Replay
from sixdof_data.simulation.room import Room
from sixdof_data.simulation.scene import Scene
from sixdof_data.simulation.sounds import built_in_library
from sixdof_data.takes.take_writer import TakeWriter, bytes_a_second, start_take
from sixdof_schemas.lab import Lab, Plan
from sixdof_schemas.raw import RAW_FORMAT, SESSION_FILE, SPLITS, TAKE_FILE, Loudspeaker, Session
from sixdof_schemas.simulation import MAX_T60_S, Imperfections, Simulation

MAX_TAKES = 1_000_000
_SHORTEST_S = 5  # a short run is divided down to this, so that each subset has all three splits
_WORTH_WORKERS_S = 120
_CLIP_BYTES = 450_000
_CLOCK_BLOCK = 1024
_HOST_START_S = 1000.0


@dataclass(frozen=True, slots=True)
class SimulationReport:
    sessions: list[Path]
    takes: int
    kept: int  # takes that an earlier run had finished
    duration_s: float
    needed_bytes: int  # for the other takes
    notes: list[str]


@dataclass(frozen=True, slots=True, eq=False)
class _Job:
    folder: Path
    step: Step
    seconds: float
    lab: Lab
    settings: Simulation
    pool: list[list[Clip]]
    replay: Replay | None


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
    trajectory: PathLike | None = None,
    workers: int | None = None,
    scheduler: str | None = None,
    progress: Progress | None = None,
    announce: Callable[[SimulationReport], None] | None = None,
    dry_run: bool = False,
    **options: Any,
) -> SimulationReport:
    """Write simulated sessions into `raw`; a rerun finishes what is missing.

    `options` are the fields of `Simulation` and of `Imperfections`. `announce` gets the report first.
    """
    folder, lab = shared_path(raw, scheduler), read_toml(Lab, Path(rig)) if rig else default_lab()
    conditions = {"subsets": subset, "snr_db": snr_db, "t60_s": t60_s}
    chosen = {name: np.atleast_1d(given).tolist() for name, given in conditions.items() if given is not None}
    flaws = {name: options.pop(name) for name in options.keys() & Imperfections.model_fields.keys()}
    try:
        settings = Simulation(minutes=minutes, seed=seed, imperfections=flaws, **options)
        lab = _adapt(
            lab, Plan.model_validate(lab.plan.model_dump() | chosen), settings, Path(rig or "the rig")
        )
    except ValidationError as error:
        raise SixdofError(f"Cannot simulate: {explain(error)}.") from None
    library = open_library(shared_path(clips, scheduler), folder) if clips else built_in_library()
    replay = Replay.read(Path(trajectory)) if trajectory else None

    total_s = settings.minutes * 60
    longest_s = min(settings.seconds or lab.plan.seconds, replay.duration_s if replay else total_s)
    fewest = 1 if settings.seconds else min(3 * len(lab.plan.subsets), int(total_s / _SHORTEST_S))
    count = max(ceil(round(total_s / longest_s, 6)), fewest)
    if count > MAX_TAKES:
        raise SixdofError(f"That is {count:,} takes, and the limit is {MAX_TAKES:,}; make them longer.")
    seconds = round(total_s / count, 1)
    # Other settings give other sessions, so a rerun can never mix two kinds of take.
    identity = [lab, settings.model_copy(update={"minutes": 0}), seconds, replay and replay.pose.tobytes()]
    tag = xxhash.xxh3_64_hexdigest(
        repr([*identity, [(clip.class_name, clip.identity) for clip in library.clips]]).encode()
    )
    subjects = [chr(ord("a") + number) for number in range(settings.subjects)]
    pools = {split: (own, library.pool(own)) for split in SPLITS for own in [library.playable(split)]}
    jobs, numbers = [], Counter[str]()
    for step in islice(endless_steps(lab.plan, subjects), count):
        numbers[step.subject] += 1
        split, pool = pools[step.split]
        take = folder / f"sim-{step.subject}-{tag[:6]}" / f"take-{numbers[step.subject]:03d}"
        jobs.append(_Job(take, replace(step, split=split), seconds, lab, settings, pool, replay))
    sessions = {job.folder.parent: job.step.subject for job in jobs}
    missing = [job for job in jobs if not (job.folder / TAKE_FILE).exists()]
    missing_s = len(missing) * seconds
    needed = missing_s * bytes_a_second(lab.audio) + _CLIP_BYTES * min(
        missing_s / 2, len(library.clips) * len(sessions)
    )
    report = SimulationReport(
        sorted(sessions), count, count - len(missing), count * seconds, int(needed), list(library.notes())
    )
    if announce:
        announce(report)
    if not dry_run:
        described = {
            path: Session(
                format=RAW_FORMAT, subject=subject, classes=library.classes, rig=lab.rig, simulated=True
            )
            for path, subject in sessions.items()
        }
        chosen_workers = (
            Cluster.at(scheduler, min(sessions) / SESSION_FILE)
            or workers
            or (default_workers() if missing_s > _WORTH_WORKERS_S else 1)
        )
        _write(
            folder,
            described,
            library,
            missing,
            report.needed_bytes,
            chosen_workers,
            progress or (lambda *_: None),
        )
    return report


def _adapt(lab: Lab, plan: Plan, settings: Simulation, path: Path) -> Lab:
    """The lab with the chosen conditions, channels and loudspeakers."""
    rig, audio = lab.rig, lab.audio
    if rig.microphones is None or resolve_rig(rig).array.radii_m.max() > MAX_ARRAY_RADIUS_M:
        raise SixdofError(
            f"{path}: to be simulated, list rig.microphones, within {MAX_ARRAY_RADIUS_M} m of their mean."
        )
    if max(plan.t60_s) > MAX_T60_S:
        raise SixdofError(
            f"A T60 of {max(plan.t60_s):g} s cannot be simulated; give seconds, up to {MAX_T60_S}."
        )
    if channels := settings.channels:
        if max(channels) >= len(rig.microphones):
            raise SixdofError(
                f"There is no channel {max(channels)}; choose from 0 to {len(rig.microphones) - 1}."
            )
        kept = {"microphones": [rig.microphones[channel] for channel in channels]}
        rig = rig.model_copy(
            update=kept
            | {"head_centre_m": tuple(round(at, 6) + 0.0 for at in resolve_rig(rig).array.centre_m)}
        )
        audio = audio.model_copy(update={"inputs": channels})
    if settings.loudspeakers:
        names = [chr(ord("A") + number) for number in range(settings.loudspeakers)]
        rig = rig.model_copy(
            update={"loudspeakers": {name: Loudspeaker(tracker=f"LHR-{name}") for name in names}}
        )
    if settings.head_radius_m is not None:
        rig = rig.model_copy(update={"head_radius_m": settings.head_radius_m})
    return lab.model_copy(update={"plan": plan, "rig": rig, "audio": audio})


def _write(
    folder: Path,
    sessions: dict[Path, Session],
    library: Library,
    jobs: list[_Job],
    needed_bytes: int,
    workers: Workers,
    progress: Progress,
) -> None:
    with resumable(f"Simulating into {folder}"):
        folder.mkdir(parents=True, exist_ok=True)
        if needed_bytes > (free := shutil.disk_usage(folder).free):
            raise SixdofError(
                f"{folder} has {free / 1e9:.1f} GB free, and this needs {needed_bytes / 1e9:.1f} GB; "
                "free some, or ask for fewer --minutes or --channels."
            )
        with writing(min(sessions)):
            for path, session in sessions.items():
                library.keep_pools(path)
                if not (path / SESSION_FILE).exists():
                    write_toml(session, path / SESSION_FILE)
            progress(0, len(jobs))
            list(run_jobs(_simulate_take, jobs, workers, progress))
            for path in sessions:  # what killed workers left
                for leftover in path.glob(f"clips/*/.*{PARTIAL_SUFFIX}"):
                    leftover.unlink(missing_ok=True)
                for leftover in path.glob(f".take-*{PARTIAL_SUFFIX}"):
                    shutil.rmtree(leftover, ignore_errors=True)


def _simulate_take(job: _Job) -> None:
    if (job.folder / TAKE_FILE).exists():  # its first worker was lost just after finishing
        return
    lab, step, flaws, session = job.lab, job.step, job.settings.imperfections, job.folder.parent
    rate, names = lab.audio.sample_rate, list(lab.rig.loudspeakers)
    samples, form = round(job.seconds * rate), (rate, len(lab.audio.inputs), lab.audio.bits)
    # One stream for each part, so that an option changes only its own part of a take.
    moving, placing, playing, tracking, sounding = seeded(job.settings.seed, step, job.folder.name).spawn(5)
    head: Trajectory = (
        job.replay.excerpt(moving, job.seconds)
        if job.replay
        else move(moving, step.subject, step.subset, job.seconds)
    )
    scene = Scene.draw(placing, lab.rig, head, job.seconds, flaws)
    path_m = head(np.arange(0, job.seconds, 0.1)).position_m
    room = Room.around(np.vstack([path_m, scene.loudspeakers_m]), step.t60_s, job.settings.reflections)
    feeds = Feeds(
        draw_schedule(playing, job.pool, session, lab.playback, len(names), rate, samples),
        session,
        len(names),
    )

    def host_s(take_s: Any) -> Any:
        return _HOST_START_S + take_s * (1 + flaws.drift_ppm * 1e-6)

    with atomic_folder(job.folder) as folder:
        start_take(folder, step.settings(), *form)
        with TakeWriter(folder, *form) as writer:
            stamps_s = scene.stamps_s(tracking, job.seconds)
            for some_s in np.array_split(stamps_s, 1 + len(stamps_s) // 4000):
                readings = scene.track(tracking, some_s)
                readings["time_s"] = host_s(readings["time_s"])
                writer.add_readings(readings)
            seen = np.arange(0, samples + 2 * _CLOCK_BLOCK, _CLOCK_BLOCK)
            writer.add_clock(seen.tolist(), host_s(seen / rate) + tracking.exponential(4e-4, len(seen)))
            for cue in feeds.cues:
                writer.add_event(cue.start, cue.stop, names[cue.track], cue.class_name, cue.clip)
            snr_db = render(
                scene, room, feeds, step.snr_db, samples, int(sounding.integers(2**63)), writer, folder
            )
        write_toml(
            step.settings().model_copy(update={"measured_snr_db": snr_db, "events": writer.events}),
            folder / TAKE_FILE,
        )
        scene.write_truth(session, folder)
