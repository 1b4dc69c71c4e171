"""Models whose only motion input is an IMU."""

import json
import shutil

import numpy as np
import pandas as pd
import pytest
import torch
from scipy.spatial.transform import Rotation

import sixdof_data
from sixdof_data.dataset.mirror import mirror_item
from sixdof_data.labels.label_array import LABEL_TYPE
from sixdof_data.models.runs import Model
from support.lab import Take, standing, turning

pytestmark = pytest.mark.xdist_group("imu_models")
torch.set_num_threads(1)
TILTED = {"epochs": 8, "seconds": 1, "batch": 2}


@pytest.fixture(scope="module")
def tilted(tmp_path_factory):
    """A still head, rolled left or right under a source. Both microphones hear the same, and there is no
    velocity, so only gravity tells the direction.
    """
    folder = tmp_path_factory.mktemp("tilted")
    rng = np.random.default_rng(0)
    for split, seconds in ("train", 4), ("valid", 2), ("test", 2):
        for roll_deg in -50, 50:
            overhead = {"A": [0, 0, 3.5]}
            events = [(0, seconds, "A", "dog")]
            take = Take(seconds, head=standing(roll_deg=roll_deg), loudspeakers=overhead, events=events)
            audio = rng.normal(0, 0.1, (seconds * 8000, 1)).repeat(2, axis=1)
            take.write(folder / "raw", f"{split}{roll_deg}", split=split, audio=audio)
    sixdof_data.build_labels(folder / "raw", folder / "out", verify=False)
    sixdof_data.split(folder / "out")
    sixdof_data.train(folder / "out", folder / "imu", motion="imu", **TILTED)
    return folder


def test_an_imu_model_learns_what_only_the_imu_shows(tilted, tmp_path):
    shutil.copytree(tilted / "imu", tmp_path / "imu")
    sixdof_data.train(tilted / "out", tmp_path / "trackers", **TILTED)
    scores = {}
    for motion in "imu", "trackers":
        sixdof_data.predict(tmp_path / motion, tilted / "out", tmp_path / f"by-{motion}")
        scores[motion] = sixdof_data.evaluate(tilted / "out", tmp_path / f"by-{motion}", dialect="polar-cm")
    assert scores["imu"]["localization_error_deg"] < 15
    assert scores["trackers"]["localization_error_deg"] > 35


def test_a_run_that_names_no_motion_takes_the_trackers(tilted, tmp_path):
    run = shutil.copytree(tilted / "imu", tmp_path / "run")
    stored = json.loads((run / "run.json").read_text())
    assert stored["training"].pop("motion") == "imu"
    assert stored.pop("imu_sources") == ["computed"]
    (run / "run.json").write_text(json.dumps(stored))
    assert Model.load(run).motion.window_key == "motion"
    with pytest.raises(sixdof_data.SixdofError, match="begun with motion trackers"):
        sixdof_data.train(tilted / "out", run, motion="imu", **TILTED)


def ideal_imu(head, time_s, step_s=1e-3):
    """(n, 6) in head axes, by SciPy alone."""
    (before_m, before), (now_m, now), (after_m, after) = (head(time_s + at * step_s) for at in (-1, 0, 1))
    acceleration = (before_m - 2 * now_m + after_m) / step_s**2
    force = now.inv().apply(acceleration + np.array([0, 0, 9.80665]))
    return np.hstack([force, (before.inv() * after).as_rotvec() / (2 * step_s)])


@pytest.mark.parametrize("seed", range(3))
def test_a_mirrored_imu_is_the_imu_of_the_mirrored_path(seed):
    flip = np.diag([1, -1, 1])

    def mirrored_head(time_s):
        position_m, rotation = turning(seed)(time_s)
        return position_m @ flip, Rotation.from_matrix(flip @ rotation.as_matrix() @ flip)

    time_s = np.arange(100) / 20
    item = {"imu": ideal_imu(turning(seed), time_s), "motion": np.zeros(6), "pose": np.zeros(7)}
    assert item["imu"].std(axis=0).min() > 0.1  # so that every sign matters
    mirror_item(item, np.empty(0, LABEL_TYPE))
    assert item["imu"] == pytest.approx(ideal_imu(mirrored_head, time_s), abs=1e-6)


def test_the_experiments_have_a_row_for_it(tilted, sixdof):
    tables = sixdof("experiments", tilted / "out", "x", "--row", "I", "--seeds", 1, "--epochs", 1).stdout
    assert "(I) E, IMU only" in tables
    assert pd.read_json("x/I-seed0/run.json", typ="series")["training"]["motion"] == "imu"
