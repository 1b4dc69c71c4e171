import shutil
from collections import Counter
from itertools import islice
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import soundfile
from scipy.spatial.transform import Rotation

import sixdof_data
from sixdof_data.programme.plan import default_lab, endless_steps
from sixdof_data.simulation.movement import move
from support.bad_days import digests
from support.lab import SHARED, Take, angle_deg, needs_real_data, vectors
from support.truth import errors_deg


def test_simulate_build_and_split(sixdof):
    assert "needs 0." in sixdof("simulate", "raw", "--minutes", 0.75, "--channels", "0,4,8,12").stderr
    sixdof("build-labels", "raw", "out")
    assert "No clip is shared" in sixdof("split").stdout
    index = sixdof_data.load(scheme="take").index
    assert len(index.groupby(["subset", "split"])) == 9
    assert index[["subject", "snr_db", "t60_s"]].nunique().tolist() == [3, 3, 3]
    assert (set(index.channels), index.duration_s.sum()) == ({4}, 45)
    assert errors_deg("raw", "out").max() < 0.3


def test_the_papers_design_is_complete_and_balanced(sixdof):
    assert (
        "1206 takes, 20.10 h: needs 13" in sixdof("simulate", "raw", "--preset", "paper", "--dry-run").stdout
    )
    assert not Path("raw").exists()
    steps = islice(endless_steps(default_lab().plan, "abc"), 1206)
    counts = Counter((step.subject, step.subset, step.snr_db, step.t60_s) for step in steps)
    assert (len(counts), set(counts.values())) == (81, {14, 15})


def test_the_same_bytes_for_any_workers_and_after_a_resume(tmp_path):
    options = {"minutes": 0.2, "seconds": 3, "subjects": 2}
    sixdof_data.simulate(tmp_path / "one", workers=1, **options)
    sixdof_data.simulate(tmp_path / "two", workers=2, **options)
    assert digests(tmp_path / "one") == digests(tmp_path / "two")
    shutil.rmtree(next((tmp_path / "two").glob("*/take-001")))
    assert sixdof_data.simulate(tmp_path / "two", **options).kept == 3
    assert digests(tmp_path / "one") == digests(tmp_path / "two")
    assert sixdof_data.simulate(tmp_path / "two", seed=1, **options, dry_run=True).kept == 0


@pytest.mark.parametrize(("snr_db", "t60_s"), [(6, 0.41), (20, 0.12)])
def test_the_snr_in_the_written_audio(tmp_path, snr_db, t60_s):
    sixdof_data.simulate(
        tmp_path / "raw", 1, seconds=60, snr_db=snr_db, t60_s=t60_s, subset="6DoF", channels=[0, 17]
    )
    take = next(tmp_path.glob("raw/*/take-001"))
    power = np.mean(soundfile.read(take / "audio.wav")[0].reshape(1200, -1) ** 2, axis=1)
    active = np.isin(np.arange(1200), pd.read_csv(take / "truth.csv").frame)
    noise = power[np.convolve(active, np.ones(11), "same") == 0].mean()
    assert 10 * np.log10(power[active].mean() / noise - 1) == pytest.approx(snr_db, abs=0.5)


@pytest.mark.parametrize(("head_radius_m", "limit_deg"), [(0, 2), (0.09, 8)])
def test_steered_response_power_finds_the_labelled_directions(tmp_path, head_radius_m, limit_deg):
    """A free-field beamformer that knows nothing of the clips; a head biases it a little."""
    (tmp_path / "clips/hiss").mkdir(parents=True)
    soundfile.write(tmp_path / "clips/hiss/a.wav", np.random.default_rng(0).normal(0, 0.1, 96_000), 48_000)
    options = {"subset": ["3DoF", "6DoF"], "t60_s": 0.12, "loudspeakers": 1, "head_radius_m": head_radius_m}
    sixdof_data.simulate(tmp_path / "raw", 0.4, clips=tmp_path / "clips", snr_db=20, **options)
    sixdof_data.build_labels(tmp_path / "raw", tmp_path / "out")
    microphones_m, hertz = (
        np.array(default_lab().rig.microphones),
        np.fft.rfftfreq(1200, 1 / 48_000)[10:100:3],
    )
    grid = Rotation.random(20_000, rng=np.random.default_rng(0)).apply([1, 0, 0])
    steering = np.exp(-2j * np.pi / 343 * np.einsum("f,dm->fdm", hertz, grid @ microphones_m.T)).astype(
        np.complex64
    )
    errors = []
    for recording in sixdof_data.load(tmp_path / "out"):
        for frame in np.flatnonzero(recording["labels"][:, 0, 0] >= 0)[2:-2:5]:
            spectra = np.fft.rfft(recording["audio"][:, frame * 2400 + 600 :][:, :1200] * np.hanning(1200))[
                :, 10:100:3
            ]
            beams = steering @ (spectra / np.abs(spectra)).T[..., None].astype(np.complex64)
            label = pd.DataFrame(
                [recording["labels"][frame, 0, 2:]], columns=["azimuth_deg", "elevation_deg", "m"]
            )
            from_ears_m = vectors(label)[0] * label.m[0] - microphones_m.mean(axis=0)
            errors.append(angle_deg(grid[np.sum(np.abs(beams) ** 2, axis=0).argmax()], from_ears_m))
    assert len(errors) > 30
    assert np.median(errors) < limit_deg


@pytest.mark.parametrize("subject", "abc")
def test_movement_by_subset(subject):
    def measure(subset):
        pose = move(np.random.default_rng(0), subject, subset, 120)(np.arange(0, 120, 0.01))
        rotation = Rotation.from_quat(pose.quat_xyzw)
        turning_deg_s = np.degrees((rotation[:-1].inv() * rotation[1:]).magnitude()) * 100
        return (
            turning_deg_s,
            np.linalg.norm(pose.position_m[:, :2], axis=1).max(),
            np.ptp(pose.position_m[:, 2]),
        )

    (seated, seated_m, _), (turning, turning_m, _), (walking, walking_m, bent_m) = map(
        measure, ["stat", "3DoF", "6DoF"]
    )
    assert seated.max() < 15 < np.quantile(walking, 0.9) < np.quantile(turning, 0.9) * 1.2
    assert np.mean(turning > 180) > 0.02
    assert seated_m < turning_m < 0.2 < 0.6 < walking_m < 0.75
    assert bent_m > 0.2


@pytest.mark.parametrize("flaw", [{"latency_s": 0.03}, {"mounting_deg": (5, 0, 0)}, {"distortion_m": 0.2}])
def test_flaws_reach_the_labels_only_when_asked_for(tmp_path, flaw):
    sixdof_data.simulate(
        tmp_path / "raw", 0.1, subset="6DoF", channels=[0], **flaw
    )  # one channel cannot object
    sixdof_data.build_labels(tmp_path / "raw", tmp_path / "out")
    assert 0.5 < errors_deg(tmp_path / "raw", tmp_path / "out").max() < 12


def test_replaying_a_take_and_a_table(tmp_path):
    original = Take(4)
    source = original.write(tmp_path / "s")
    for name in "first", "second":
        sixdof_data.simulate(tmp_path / name, 0.06, trajectory=source, channels=[0])
        source = next((tmp_path / name).glob("*/take-001/truth_pose.csv"))
        poses = pd.read_csv(source)
        replayed = Rotation.from_quat(poses.loc[:, "qx":].to_numpy(copy=True))
        misses = [
            (original.head(poses.time_s.to_numpy() + late_s)[1].inv() * replayed).magnitude().mean()
            for late_s in np.arange(0, 2.5, 0.002)
        ]
        assert np.degrees(min(misses)) < 0.3


@needs_real_data
def test_real_clips(sixdof):
    sixdof(
        "simulate",
        "raw",
        "--minutes",
        0.5,
        "--clips",
        SHARED / "data/clips",
        "--subset",
        "3dof",
        "--channels",
        0,
    )
    sixdof("build-labels", "raw", "out")
    assert "No clip is shared" in sixdof("split").stdout
    assert sixdof_data.load().classes[3] == "dog_bark"


@pytest.mark.parametrize(
    ("arguments", "said"),
    [
        (["--channels", 18], "0 to 17"),
        (["--t60", 20], "up to 3"),
        (["--minutes", 500_000], "GB free"),
        (["--clips", "nowhere"], "no clips"),
        (["--tracker-rate", 1], "rate_hz"),
    ],
)
def test_refusals(sixdof, arguments, said):
    assert said in sixdof("simulate", "raw", *arguments, status=1).stderr
