"""Labels from trackers as noisy and faulty as real ones, and what is said of their error."""

import shutil
import subprocess
import sys

import numpy as np
import pandas as pd
import pytest
from scipy.spatial.transform import Rotation

from sixdof_schemas.cuts import CutCause
from support.lab import SHARED, Take, angle_deg, kept_s, needs_real_data, read_labels, standing, vectors
from support.tracker_faults import (
    FIXED,
    HEAD,
    QUATERNION,
    XYZ,
    add_noise,
    distort,
    grade,
    knock,
    turn,
    use_one_body,
)

NOISES = {
    "clean": (lambda take: add_noise(take, 1e-4, 0.01), [], 0.05),
    "white": (lambda take: add_noise(take, 0.0025, 0.4), [], 1.2),
    "slow": (lambda take: add_noise(take, 0.0013, 0.5, slow_s=0.3), [], 1.2),
    "one poor tracker": (
        lambda take: add_noise(take, 0.005, 1, 0.3, "left") or add_noise(take, 5e-4, 0.03),
        [],
        0.5,
    ),
    "distortion": (lambda take: distort(take, 0.004) or add_noise(take, 1e-4, 0.01), [], 2.5),
    "positions only": (lambda take: add_noise(take, 0.002, 0), QUATERNION, 2.5),
}


@pytest.mark.parametrize("name", NOISES)
def test_noisy_takes_are_whole_and_their_uncertainty_is_honest(tmp_path, name):
    spoil, drop, limit_deg = NOISES[name]
    grades = []
    for seed in range(4):
        take = Take(30, seed, together=seed % 2 == 0)
        spoil(take)
        grades.append(grade(take, tmp_path / str(seed), drop=drop, rig=FIXED))
    error_deg = np.concatenate([one.error_deg for one in grades])
    uncertainty_deg = np.concatenate([one.uncertainty_deg for one in grades])
    assert min(one.kept for one in grades) >= 0.99
    assert np.quantile(error_deg, 0.99) < limit_deg
    assert np.mean(error_deg <= uncertainty_deg) >= 0.9
    assert np.median(uncertainty_deg) <= 5 * np.median(error_deg)


def test_a_shift_counts_by_the_sources_distance(tmp_path):
    """By hand: a lone step of 5 cm, with its margin of a quarter, seen at 1 m and at 4 m."""
    take = Take(20, head=standing(), loudspeakers={"A": [1, 0, 1.5], "B": [0, 4, 1.5]})
    rig = use_one_body(take)
    add_noise(take, 1e-5, 1e-3, trackers="top")
    take.shift("top", 10, 99, [0, 0, 0.05])
    graded = grade(take, tmp_path, rig=rig)
    assert graded.kept == 1
    assert graded.uncertainty_deg[:2] == pytest.approx([0, 0], abs=0.01)
    assert graded.uncertainty_deg[-2:] == pytest.approx(np.degrees([0.0625, 0.0625 / 4]), rel=0.02)


def test_a_cut_gives_its_time_size_and_cause(tmp_path):
    take = Take(20, head=standing(), loudspeakers={"A": [2, 0, 1.5]}, events=[(0, 20, "A", "dog")])
    rig = use_one_body(take)
    add_noise(take, 1e-5, 1e-3, trackers="top")
    take.shift("top", 8, 11, [0, 0.4, 0])
    [cut] = grade(take, tmp_path, rig=rig).labelled.cuts
    assert cut.cause is CutCause.TRACKING_JUMPED
    assert [cut.start_s, cut.end_s] == pytest.approx([8, 11], abs=0.11)
    assert cut.size_deg == pytest.approx(np.degrees(0.5 / 2), rel=0.03)


@pytest.mark.parametrize("fixed_in", ["the room", "the head"])
def test_a_tracker_that_stepped_is_used_again(tmp_path, fixed_in):
    take = Take(30, noise=1)
    if fixed_in == "the room":
        take.shift("left", 8, 99, [0.2, 0, 0.1])
    else:
        knock(take, "left", 8, [0.08, 0, 0.04])
    take.hide("top right", 15, 20)
    graded = grade(take, tmp_path, rig=FIXED)
    assert graded.kept == 1
    assert graded.error_deg.max() < 0.3
    assert "'left' disagreed" in graded.labelled.notes[0]


@pytest.mark.parametrize("gap_s", [0, 0.6])
def test_a_position_that_sticks_and_snaps_back(tmp_path, gap_s):
    def walking(time_s):
        position = np.column_stack([0.3 * time_s - 3, 0.3 * np.sin(time_s), 1.6 + 0 * time_s])
        return position, Rotation.from_euler("z", np.sin(time_s)[:, None])

    take = Take(20, head=walking)
    rig = use_one_body(take)
    stuck = take.during("top", 3, 8)
    take.log.loc[stuck, XYZ] = take.log.loc[stuck, XYZ].to_numpy()[0]
    add_noise(take, 1e-3, 0.05, trackers="top")
    take.hide("top", 3, 3 + gap_s)
    graded = grade(take, tmp_path, rig=rig)
    assert graded.error_deg.max() < 1
    assert graded.labelled.kept[165:].all()
    assert graded.kept > 0.68


def random_fault(take, rng, trackers):
    one = rng.choice(trackers.split())
    others = " ".join(name for name in trackers.split() if name != one) or one
    at_s = rng.uniform(5.5, take.seconds - 3)
    by_m = Rotation.random(rng=rng).apply([10 ** rng.uniform(-2, -0.4), 0, 0])
    faults = [
        lambda: take.shift(one, at_s, 99, by_m),
        lambda: take.shift(one, at_s, at_s + 2, by_m),
        lambda: take.shift(trackers, at_s, 99, by_m),
        lambda: knock(take, one, at_s, by_m / 8),
        lambda: turn(take, take.during(one, at_s, 99), 60 * by_m),
        lambda: take.freeze(others, at_s, at_s + 2),
        lambda: take.shift(one, at_s, 99, by_m) or take.hide(others, at_s + 1, at_s + 2.5),
    ]
    rng.choice(faults)()


@pytest.mark.parametrize("seed", range(40))
def test_no_fault_leaves_a_label_over_five_degrees_wrong(tmp_path, seed):
    rng = np.random.default_rng(seed)
    take = Take(12, seed, rate_hz=rng.choice([30, 90]), together=rng.random() < 0.5)
    rig = FIXED | (use_one_body(take) if seed % 4 == 0 else {})
    trackers = "top" if seed % 4 == 0 else HEAD
    add_noise(take, 10 ** rng.uniform(-4, -2.7), 10 ** rng.uniform(-2, -0.4), trackers=trackers)
    random_fault(take, rng, trackers)
    graded = grade(take, tmp_path, rig=rig, drop=QUATERNION if seed % 4 == 1 else [])
    assert graded.kept > 0.25
    assert graded.error_deg.max() < 5


@needs_real_data
@pytest.mark.parametrize(("case", "least_s"), [("small-early-step", 20), ("stuck-position-then-snap", 22)])
def test_logs_modelled_on_real_headsets(tmp_path, case, least_s):
    folder = shutil.copytree(SHARED / "cases" / case, tmp_path / case, copy_function=shutil.copyfile)
    script = (folder / "run.sh").read_text().replace("sixdof ", f"'{sys.executable}' -m sixdof_data ")
    folder.chmod(0o755)
    subprocess.run(["sh", "-c", script], cwd=folder, check=True, capture_output=True)
    assert kept_s(folder / "out") >= least_s
    if (folder / "truth.csv").exists():
        labels = read_labels(folder / "out")
        truth = pd.read_csv(folder / "truth.csv")
        time_s = (labels.take_frame + 0.5) / 20
        pose = np.column_stack([np.interp(time_s, truth["time"], truth[name]) for name in XYZ + QUATERNION])
        expected = Rotation.from_quat(pose[:, 3:]).inv().apply([2, 1, 1.6] - pose[:, :3])
        assert angle_deg(vectors(labels), expected).max() < 1
