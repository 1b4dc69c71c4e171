"""A short simulated session, with direct sound only."""

from itertools import islice
from pathlib import Path

import numpy as np

from sixdof_data.simulation.free_field import hear
from sixdof_data.simulation.movement import move
from sixdof_data.simulation.scene import Scene
from sixdof_data.simulation.sounds import built_in_library
from sixdof_recorder.plan import default_lab, endless_steps, seeded
from sixdof_recorder.schedule import Feeds, draw_schedule
from sixdof_recorder.take_writer import TakeWriter, start_take
from sixdof_schemas.atomic import atomic_folder
from sixdof_schemas.raw import SESSION_FILE, Session
from sixdof_schemas.simulation import Imperfections


def simulate(raw: Path, takes: int, seconds: int) -> None:
    lab, library, session = default_lab(), built_in_library(), raw / "sim-a"
    rig, rate = lab.rig.model_copy(update={"head_radius_m": 0.0}), lab.audio.sample_rate
    microphones_m, names = np.array(rig.microphones), list(rig.loudspeakers)
    Session(format=1, subject="a", classes=library.classes, rig=rig).write(session / SESSION_FILE)
    for number, step in enumerate(islice(endless_steps(lab.plan, ["a"]), takes), 1):
        if (session / f"take-{number:03d}").exists():
            continue
        rng, form = seeded(number), (rate, len(microphones_m), 16)
        scene = Scene.draw(rng, rig, move(rng, "a", step.subset, seconds), seconds, Imperfections())
        cues = draw_schedule(
            rng, library.pool(step.split), session, lab.playback, len(names), rate, seconds * rate
        )
        feeds = Feeds(cues, session, len(names))
        with atomic_folder(session / f"take-{number:03d}") as folder:
            start_take(folder, step.settings().model_copy(update={"snr_db": 60, "t60_s": 0}), *form)
            with TakeWriter(folder, *form) as writer:
                writer.add_clock([0], [0])
                writer.add_readings(scene.track(rng, scene.stamps_s(rng, seconds)))
                for cue in cues:
                    writer.add_event(cue.start, cue.stop, names[cue.track], cue.class_name, cue.clip)
                for at in range(0, seconds * rate, 1000):
                    heard = hear(scene, microphones_m, feeds.read(at - 2000, at + 1000), at, at + 1000, rate)
                    writer.add_audio(np.rint(heard * 32768).astype(np.int16))
            scene.write_truth(session, folder)
