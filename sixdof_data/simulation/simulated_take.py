"""One simulated take: its scene, its logs, its sound and its truth."""

from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path

import numpy as np

from sixdof_data.core.arrays import Floats
from sixdof_data.core.atomic import atomic_folder
from sixdof_data.core.seeds import seeded
from sixdof_data.core.toml_files import write_toml
from sixdof_data.programme.clips import Clip
from sixdof_data.programme.plan import Step
from sixdof_data.programme.schedule import Feeds, draw_schedule
from sixdof_data.rig.resolved import resolve_rig
from sixdof_data.simulation.coverage import within_coverage
from sixdof_data.simulation.imu import draw_imu, write_imu_log
from sixdof_data.simulation.movement import WALK_RADIUS_M, move
from sixdof_data.simulation.render import render
from sixdof_data.simulation.replay import Replay
from sixdof_data.simulation.room import OCTAVES_HZ, Room
from sixdof_data.simulation.scene import STAND_CLEARANCE_M, Scene
from sixdof_data.simulation.walls import draw_corners_m, floor_reach_m, require_inside
from sixdof_data.takes.take_writer import TakeWriter, start_take
from sixdof_schemas.lab import Lab
from sixdof_schemas.raw import IMU_FILE, TAKE_FILE
from sixdof_schemas.simulation import Imperfections, Simulation, TrueRoom

_HOST_START_S = 1000.0  # not 0, so that a reader that confuses the two clocks is found out
_CALLBACK_SAMPLES = 1024  # clock.csv has a row for each audio callback
_MEAN_CALLBACK_DELAY_S = 4e-4  # our choice; a callback is late by an exponential draw, and never early
_STAMPS_A_BATCH = 4000  # bounds the memory of a long take
_PATH_STEP_S = 0.1  # how finely paths are followed to fit a room around them


@dataclass(frozen=True, slots=True, eq=False)
class TakeJob:
    folder: Path
    step: Step
    seconds: float
    lab: Lab
    settings: Simulation
    pool: list[list[Clip]]  # by class
    replay: Replay | None

    @property
    def session(self) -> Path:
        return self.folder.parent

    def is_finished(self) -> bool:
        return (self.folder / TAKE_FILE).exists()


def simulate_take(job: TakeJob) -> None:
    """Write the take's folder, whole or not at all. Its bytes depend on the job alone."""
    if job.is_finished():  # its first worker was lost just after finishing
        return
    audio = job.lab.audio
    samples = round(job.seconds * audio.sample_rate)
    _, _, schedule_rng, device_rng, sound_rng, imu_rng, _ = _streams(job)

    scene = draw_scene(job)
    room = _room_of(job, scene)
    names = scene.resolved.source_names
    cues = draw_schedule(
        schedule_rng, job.pool, job.session, job.lab.playback, len(names), audio.sample_rate, samples
    )
    feeds = Feeds(cues, job.session, len(names))
    sound_seed = int(sound_rng.integers(2**63))

    take = job.step.settings()
    with atomic_folder(job.folder) as folder:
        start_take(folder, take, audio.sample_rate, len(audio.inputs), audio.bits)
        with TakeWriter(folder, audio.sample_rate, len(audio.inputs), audio.bits) as writer:
            _log_trackers(writer, scene, device_rng, job.seconds)
            _log_clock(writer, scene.imperfections, device_rng, samples)
            for cue in cues:
                writer.add_event(cue.start, cue.stop, names[cue.track], cue.class_name, cue.clip)
            snr_db = render(scene, room, feeds, job.step.snr_db, samples, sound_seed, writer, folder)
        if scene.imu:
            to_host_s = partial(_host_s, imperfections=scene.imperfections)
            write_imu_log(folder / IMU_FILE, imu_rng, scene.imu, scene.head, job.seconds, to_host_s)
        finished = take.model_copy(update={"measured_snr_db": snr_db, "events": writer.events})
        write_toml(finished, folder / TAKE_FILE)
        scene.write_truth(job.session, folder, room=_true_room(job.settings, room))


def _streams(job: TakeJob) -> list[np.random.Generator]:
    """One for each part, so that an option changes only its own part of a take."""
    return seeded(job.settings.seed, job.step, job.folder.name).spawn(7)


def draw_scene(job: TakeJob) -> Scene:
    motion_rng, placing_rng, *_, walls_rng = _streams(job)
    corners_m = _draw_corners_m(job, walls_rng)
    if job.replay:
        head = job.replay.excerpt(motion_rng, job.seconds)
    else:
        radius_m = min(WALK_RADIUS_M, floor_reach_m(corners_m).min() - STAND_CLEARANCE_M)
        head = move(motion_rng, job.step.subject, job.step.subset, job.seconds, radius_m)
    scene = Scene.draw(placing_rng, job.lab.rig, head, job.seconds, job.settings.imperfections, corners_m)
    if job.settings.imu:  # one sensor, worn all through a session
        scene = replace(scene, imu=draw_imu(seeded(job.settings.seed, job.step.subject, "imu")))
    if not job.lab.rig.response:
        return scene
    scene = replace(scene, session=job.session)
    return within_coverage(scene, placing_rng, job.seconds, is_replay=job.replay is not None)


def _draw_corners_m(job: TakeJob, rng: np.random.Generator) -> Floats | None:
    """None if no size was asked for."""
    if job.settings.room is None:
        return None
    sources = resolve_rig(job.lab.rig).sources
    fixed_m = [source.position_room_m for source in sources if source.position_room_m is not None]
    replayed_m = job.replay.pose[:, :3] if job.replay else np.empty((0, 3))
    return draw_corners_m(rng, job.settings.room, np.reshape(fixed_m, (-1, 3)), replayed_m)


def _room_of(job: TakeJob, scene: Scene) -> Room:
    time_s = np.arange(0, job.seconds, _PATH_STEP_S)
    sources_m = np.vstack([path.position_room_m(time_s) for path in scene.source_paths])
    points_m = np.vstack([scene.head(time_s).position_m, sources_m])
    room = Room.around(points_m, job.step.t60_s, job.settings.reflections)
    if scene.corners_m is not None:
        require_inside(scene.corners_m, sources_m)
        room = replace(room, corners_m=scene.corners_m)
    return replace(room, t60_ratio=job.settings.t60_ratio)


def _true_room(settings: Simulation, room: Room) -> TrueRoom | None:
    """None for the default room."""
    if settings.room is None and settings.t60_ratio == 1:
        return None
    return TrueRoom(
        lowest_corner_m=room.corners_m[0].tolist(),
        highest_corner_m=room.corners_m[1].tolist(),
        octaves_hz=list(OCTAVES_HZ),
        t60_s=room.t60_at_s(np.array(OCTAVES_HZ)).tolist(),
    )


def _host_s(take_s: Floats, imperfections: Imperfections) -> Floats:
    """The host's clock, which drifts against the audio's."""
    return _HOST_START_S + take_s * (1 + imperfections.drift_ppm * 1e-6)


def _log_trackers(writer: TakeWriter, scene: Scene, rng: np.random.Generator, seconds: float) -> None:
    stamps_s = scene.stamps_s(rng, seconds)
    for batch_s in np.array_split(stamps_s, 1 + len(stamps_s) // _STAMPS_A_BATCH):
        readings = scene.track(rng, batch_s)
        readings["time_s"] = _host_s(readings["time_s"], scene.imperfections)
        writer.add_readings(readings)


def _log_clock(
    writer: TakeWriter, imperfections: Imperfections, rng: np.random.Generator, samples: int
) -> None:
    callback_samples = np.arange(0, samples + 2 * _CALLBACK_SAMPLES, _CALLBACK_SAMPLES)
    due_host_s = _host_s(callback_samples / writer.sample_rate, imperfections)
    delay_s = rng.exponential(_MEAN_CALLBACK_DELAY_S, len(callback_samples))
    writer.add_clock(callback_samples.tolist(), due_host_s + delay_s)
