"""Raw takes with known answers, made with SciPy alone: nothing here comes from sixdof."""

import os
import shutil
from dataclasses import dataclass, field
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import soundfile
import tomlkit
from scipy.spatial.transform import Rotation

SHARED = (
    Path(__file__).parents[3] / "shared"
)  # measured heads, real clips and logs; not part of the repository
OUTSIDE_FILES_ABSENT = f"needs third-party files from outside the repository, in {SHARED}"
needs_real_data = pytest.mark.skipif(not SHARED.is_dir(), reason=OUTSIDE_FILES_ABSENT)


def needs_programs(*names):
    """Skips where one is not installed, except in CI."""
    present = all(map(shutil.which, names)) or "SIXDOF_ALL_TESTS" in os.environ
    return pytest.mark.skipif(not present, reason=f"needs {' and '.join(names)}")


# The centroid is the origin, and the triangle's posture is the identity.
CORNERS_M = {"top": [0, 0, 0.08], "left": [0, 0.11, -0.04], "right": [0, -0.11, -0.04]}
LOUDSPEAKERS_M = {"A": [1.6, 0.7, 1.1], "B": [-0.9, -1.5, 2.0]}
CLASSES = ["dog", "rain"]
# Columns: front, left and up in the named axes.
AXES = {
    "z-up": np.eye(3),
    "openvr": np.column_stack([[0, 0, -1], [-1, 0, 0], [0, 1, 0]]),
    "unity": np.column_stack([[0, 0, 1], [-1, 0, 0], [0, 1, 0]]),
}


TONES = np.rint(
    9000 * np.sin(2 * np.pi * np.outer(np.arange(48_000) / 8000, 100 + 50 * np.arange(13)))
).astype(np.int16)
LATE_SAMPLES = {"train": 0, "test": 11, "valid": 22}  # of TONES, so that no take is a copy of another


def turning(seed=0):
    """A head that walks and turns at up to 300 degrees a second: time to (position, Rotation)."""
    phase = np.random.default_rng(seed).uniform(0, 2 * np.pi, 7)

    def pose(time_s):
        def wave(hertz, index):
            return np.sin(2 * np.pi * hertz * time_s + phase[index])

        angles = [110 * wave(0.3, 0) + 13 * wave(1.1, 1), 20 * wave(0.45, 2), 10 * wave(0.7, 3)]
        position = [0.5 * wave(0.17, 4), 0.5 * wave(0.23, 5), 1.7 + 0.03 * wave(1.8, 6)]
        return np.column_stack(position), Rotation.from_euler("ZYX", np.column_stack(angles), degrees=True)

    return pose


def standing(yaw_deg=0, pitch_deg=0, roll_deg=0, at=(0, 0, 1.5)):
    def pose(time_s):
        angles = np.tile([yaw_deg, pitch_deg, roll_deg], (len(time_s), 1))
        return np.tile(np.array(at, float), (len(time_s), 1)), Rotation.from_euler(
            "ZYX", angles, degrees=True
        )

    return pose


@dataclass
class Take:
    """`log` is in x front, y left, z up and true time; change it, then `write`."""

    seconds: float = 20
    seed: int = 0
    head: object = None
    rate_hz: float = 40
    noise: float = 0  # 1 is 0.5 mm and 0.03 degrees
    drift: float = 0
    together: bool = True  # whether the trackers share their stamps
    loudspeakers: dict = field(default_factory=lambda: dict(LOUDSPEAKERS_M))
    lost: tuple = ()  # (seconds into the file, seconds) of audio that never reached it
    events: list = None
    headband: int = None  # takes with one such seed have their trackers screwed on alike, as in a session
    knocks_m: dict = field(default_factory=dict)  # by tracker: how far it sits from its place, in head axes

    def __post_init__(self):
        self.rng = np.random.default_rng(self.seed)
        self.head = self.head or turning(self.seed)
        self.events = self.events or [(0, self.seconds, "A", "dog"), (0, self.seconds, "B", "dog")]
        stamps, parts = self.stamps(), []
        mounting_rng = self.rng if self.headband is None else np.random.default_rng(self.headband)
        for name, place_m in CORNERS_M.items():
            corner_m = np.add(place_m, self.knocks_m.get(name, 0))
            time_s = stamps if self.together else self.stamps()
            position, rotation = self.head(time_s)
            mounting = Rotation.random(rng=mounting_rng)
            parts.append(self.rows(name, time_s, position + rotation.apply(corner_m), rotation * mounting))
        for name in self.loudspeakers:
            still = Rotation.identity(len(stamps))
            parts.append(self.rows(name, stamps, self.source(name, stamps), still))
        self.log = pd.concat(parts).sort_values("time_s", kind="stable", ignore_index=True)

    def stamps(self):
        steps = self.rng.uniform(0.6, 1.4, int((self.seconds + 3) * self.rate_hz)) / self.rate_hz
        return np.cumsum(steps) - 1

    def source(self, name, time_s):
        place = self.loudspeakers[name]
        return place(time_s) if callable(place) else np.tile(place, (len(time_s), 1))

    def rows(self, name, time_s, position, rotation):
        position = position + self.rng.normal(0, 5e-4 * self.noise, position.shape)
        wobble = Rotation.from_rotvec(self.rng.normal(0, 0.03 * self.noise, position.shape), degrees=True)
        quat = (wobble * rotation).as_quat() * self.rng.choice([-1, 1], (len(time_s), 1))
        values = dict(zip(["x", "y", "z", "qx", "qy", "qz", "qw"], [*position.T, *quat.T], strict=True))
        return pd.DataFrame({"time_s": time_s, "tracker": name, **values, "valid": 1})

    def during(self, trackers, start_s, end_s):
        return self.log.tracker.isin(trackers.split()) & self.log.time_s.between(start_s, end_s)

    def hide(self, trackers, start_s, end_s):
        self.log.loc[self.during(trackers, start_s, end_s), "x":"valid"] = 0

    def freeze(self, trackers, start_s, end_s):
        for name in trackers.split():
            rows = self.during(name, start_s, end_s)
            self.log.loc[rows, "x":"qw"] = self.log.loc[rows, "x":"qw"].to_numpy()[0]

    def shift(self, trackers, start_s, end_s, by_m, ramp_s=1e-9):
        rows = self.during(trackers, start_s, end_s)
        share = np.minimum((self.log.time_s[rows].to_numpy() - start_s) / ramp_s, 1)
        self.log.loc[rows, ["x", "y", "z"]] += np.outer(share, by_m)

    def true_s(self, audio_s):
        return audio_s + sum(lost_s * (audio_s >= at_s) for at_s, lost_s in self.lost)

    def write(self, session, name="take-001", axes="z-up", rig=None, drop=(), clock=None, audio=None, **take):
        folder = Path(session) / name
        folder.mkdir(parents=True, exist_ok=True)
        tables = {
            "head": {role: role for role in CORNERS_M},
            "loudspeakers": {name: {"tracker": name} for name in self.loudspeakers},
        }
        settings = {"format": 1, "subject": take.pop("subject", "a"), "classes": CLASSES}
        text = tomlkit.dumps(settings | {"rig": {"axes": axes} | tables | (rig or {})})
        (folder.parent / "session.toml").write_text(text)
        (folder / "take.toml").write_text(
            tomlkit.dumps({"subset": "6DoF", "snr_db": 20, "t60_s": 0.3} | take)
        )
        samples = round((self.seconds - sum(lost_s for _, lost_s in self.lost)) * 8000)
        self.audio = self.rng.integers(-9000, 9000, (samples, 2), np.int16) if audio is None else audio
        soundfile.write(folder / "audio.wav", self.audio, 8000)
        columns = ["onset_s", "offset_s", "loudspeaker", "class", "clip"][: len(self.events[0])]
        pd.DataFrame(self.events, columns=columns).to_csv(folder / "playback.csv", index=False)

        log, matrix = self.log.copy(), AXES[axes]
        log[["x", "y", "z"]] = log[["x", "y", "z"]].to_numpy() @ matrix.T
        valid, quat = log.valid == 1, ["qx", "qy", "qz", "qw"]
        if axes != "z-up":
            turns = Rotation.from_quat(log.loc[valid, quat].to_numpy(copy=True)).as_matrix()
            log.loc[valid, quat] = Rotation.from_matrix(matrix @ turns @ matrix.T).as_quat()
        if clock or self.drift or self.lost:
            sample = np.arange(0, samples, 171)
            late_s = self.rng.exponential(0.001, len(sample)) + 0.02 * (self.rng.random(len(sample)) < 0.02)
            seen_s = 5000 + self.true_s(sample / 8000) * (1 + self.drift) + late_s
            pd.DataFrame({"sample": sample, "time_s": seen_s}).to_csv(folder / "clock.csv", index=False)
            log["time_s"] = 5000 + log.time_s * (1 + self.drift)
        log.drop(columns=list(drop)).to_csv(folder / "trackers.csv", index=False, float_format="%.7f")
        return folder

    def errors_deg(self, out, fps=20):
        """The error of every built label's direction."""
        labels = read_labels(out, fps)
        time_s = self.true_s((labels.take_frame.to_numpy() + 0.5) / fps)
        position, rotation = self.head(time_s)
        sources = np.stack([self.source(name, time_s) for name in self.loudspeakers])
        truth = rotation.inv().apply(sources[labels.track, np.arange(len(labels))] - position)
        return angle_deg(vectors(labels), truth)


def read_labels(out, fps=20):
    labels = pd.read_parquet(Path(out) / "labels.parquet").merge(pd.read_parquet(Path(out) / "index.parquet"))
    return labels.assign(take_frame=labels.frame + (labels.start_s * fps).round().astype(int))


def vectors(labels):
    azimuth, elevation = np.radians(labels.azimuth_deg), np.radians(labels.elevation_deg)
    level = np.cos(elevation)
    return np.column_stack([level * np.cos(azimuth), level * np.sin(azimuth), np.sin(elevation)])


def angle_deg(one, other):
    return np.degrees(np.arctan2(np.linalg.norm(np.cross(one, other), axis=-1), np.sum(one * other, axis=-1)))


def kept_s(out):
    return pd.read_parquet(Path(out) / "index.parquet").duration_s.sum()


def reasons(out):
    return " ".join(pd.read_csv(Path(out) / "excluded.csv").reason)
