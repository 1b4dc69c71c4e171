"""Raw sessions of the paper's size: 18 channels, 48 kHz, 16 bit, five trackers."""

import numpy as np

from sixdof_data.simulation.movement import move
from sixdof_data.simulation.scene import Scene
from sixdof_recorder.plan import default_lab
from sixdof_recorder.take_writer import TakeWriter, start_take
from sixdof_schemas.raw import Session, Take
from sixdof_schemas.simulation import Imperfections


def make_raw(raw, takes, seconds, rate_hz=120):
    rig, rng = default_lab().rig, np.random.default_rng(0)
    Session(subject="a", classes=["dog"], rig=rig).write(raw / "s01/session.toml")
    noise = rng.integers(-3000, 3000, (48_000, 18), np.int16)
    for number in range(takes):
        folder = raw / f"s01/take-{number:03d}"
        scene = Scene.draw(rng, rig, move(rng, "a", "6DoF", seconds), seconds, Imperfections(rate_hz=rate_hz))
        start_take(folder, Take(subset="6DoF", snr_db=20, t60_s=0.3), 48_000, 18, 16)
        with TakeWriter(folder, 48_000, 18, 16) as writer:
            writer.add_readings(scene.track(rng, scene.stamps_s(rng, seconds)))
            sample = np.arange(0, seconds * 48_000, 1024)
            writer.add_clock(sample, sample / 48_000 + rng.exponential(5e-4, len(sample)))
            for second in range(seconds):
                writer.add_audio(noise)
                if second % 2:
                    writer.add_event(second * 48_000, (second + 3) * 48_000, "AB"[second // 2 % 2], "dog", "")
