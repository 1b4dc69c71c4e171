import itertools
import tomllib
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import scipy.signal
import soundfile

import sixdof_data
from support import sabotage
from support.lab import AXES, SHARED, needs_real_data
from support.truth import errors_deg

HARD = {
    "seconds": 60,
    "subset": "6DoF",
    "snr_db": 6,
    "t60_s": 0.41,
    "latency_s": 0.08,
    "mounting_deg": (10, -9, 6.5),
}


@pytest.mark.parametrize(
    "options", [{"head_radius_m": 0}, pytest.param({"clips": SHARED / "data/clips"}, marks=needs_real_data)]
)
def test_a_minute_undoes_lag_and_tilt(tmp_path, sixdof, options):
    (session,) = sixdof_data.simulate("raw", 1, 3, **HARD, **options).sessions
    assert "sixdof calibrate" in sixdof("build-labels", "raw", "out", status=1).stderr
    assert "fitted" in sixdof("calibrate", session).stdout
    assert tomllib.loads((session / "calibration.toml").read_text())["tracker_latency_s"] == pytest.approx(
        0.08, abs=0.002
    )
    sixdof("build-labels", "raw", "out")
    assert np.quantile(errors_deg("raw", "out"), 0.99) < 1
    sixdof("check", session)


def test_offset_playback_latency_and_a_gross_turn(tmp_path):
    (session,) = sixdof_data.simulate(
        tmp_path, 0.7, seconds=14, subjects=1, subset="3DoF", t60_s=0.12
    ).sessions
    with sabotage.editing(session / "session.toml") as settings:
        settings["rig"]["microphones_from"] = "head"  # so that the offset misplaces them
        settings["rig"]["head"] |= {"offset": [0, 0, 0.06], "rotation_deg": [70, 0, 0]}
    for path in session.glob("*/playback.csv"):
        with sabotage.editing(path) as events:
            events[["onset_s", "offset_s"]] -= 0.123
    found = sixdof_data.calibrate(session).calibration
    assert found.playback_latency_s == pytest.approx(0.123, abs=5e-4)
    assert found.offset_m == pytest.approx((0, 0, -0.06), abs=0.015)
    assert found.rotation_deg == pytest.approx((-70, 0, 0), abs=0.7)
    again = sixdof_data.calibrate(session).calibration
    assert again.rotation_deg == pytest.approx(found.rotation_deg, abs=0.5)


def test_a_seated_wearer_leaves_the_lag_alone(tmp_path):
    (session,) = sixdof_data.simulate(
        tmp_path, 0.4, seconds=24, subset="stat", latency_s=0.05, mounting_deg=(6, 0, 0)
    ).sessions
    report = sixdof_data.calibrate(session)
    assert (report.estimates[0].error, report.calibration.tracker_latency_s) == (None, 0)
    assert report.calibration.rotation_deg[0] == pytest.approx(6, abs=1)


def test_distortion_from_a_survey(sixdof):
    (session,) = sixdof_data.simulate(
        "raw", 0.2, seconds=12, subset="6DoF", channels=[0], distortion_m=0.1
    ).sessions
    true_m = np.array(list(itertools.product(np.linspace(-2.2, 2.2, 6), np.linspace(-2.2, 2.2, 6), [0.5, 2])))
    tracked_m = true_m + np.random.default_rng(0).normal(0, 0.001, true_m.shape)
    tracked_m[:, :2] *= 1 + 0.1 * np.sum(true_m[:, :2] ** 2, axis=1, keepdims=True) / 8
    table = np.hstack([tracked_m @ AXES["openvr"].T, true_m @ AXES["openvr"].T])
    pd.DataFrame(table, columns=["x", "y", "z", "true_x", "true_y", "true_z"]).to_csv("points.csv")
    worst_deg = []
    for _ in range(2):
        sixdof("build-labels", "raw", "out")
        worst_deg.append(errors_deg("raw", "out").max())
        assert "Distortion" in sixdof("calibrate", session, "--survey", "points.csv").stdout
    assert worst_deg[1] < 0.35 * worst_deg[0]
    Path("points.csv").write_text("x,y,z,true_x,true_y,true_z\n0,0,0,0,0,0\n")
    assert "survey 8 to" in sixdof("calibrate", session, "--survey", "points.csv", status=1).stderr


def test_t60_by_octave_from_a_sweep(sixdof):
    sixdof("record", "--session", "s01", "--rehearse", "--sweep")
    path = Path("raw/s01/sweeps/sweep-001/heard.wav")
    direct, rate = soundfile.read(path)
    rng, time_s = np.random.default_rng(0), np.arange(rate)[:, None] / rate
    room = 0
    for kind, hertz, t60_s in ("low", 1000, 0.41), ("high", 2000, 0.12):
        band = scipy.signal.butter(12, hertz, kind, fs=rate, output="sos")
        room += scipy.signal.sosfilt(band, rng.normal(0, 0.02, (rate, 18)), axis=0) * 10 ** (
            -3 * time_s / t60_s
        )
    soundfile.write(
        path, direct + scipy.signal.oaconvolve(direct, room, axes=0)[: len(direct)], rate, "PCM_24"
    )
    (found,) = sixdof_data.calibrate("raw/s01").calibration.rooms
    by_octave = dict(zip(found.octaves_hz, found.t60_s, strict=True))
    assert [by_octave[hertz] for hertz in (250, 500, 8000)] == pytest.approx([0.41, 0.41, 0.12], rel=0.07)
