"""Running a model on a sensor's own readings, with no trackers."""

import json
import os
import shutil
import threading
import time
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import torch

import sixdof_data
from sixdof_data import SixdofError
from sixdof_data.models import online
from sixdof_data.models.decoding import Decoder
from sixdof_data.models.imu_stream import ImuStream
from sixdof_data.models.mounting import find_mounting
from sixdof_data.models.runs import Model
from sixdof_data.programme.plan import default_lab, remaining_steps
from sixdof_data.tracking.imu_frames import imu_frames
from sixdof_recorder.imu_listening import SensorClock, live_imu_frames
from sixdof_recorder.imu_rows import ArrivedRows, parse_rows
from sixdof_recorder.rehearsal import Rehearsal
from sixdof_schemas.raw import Calibration
from sixdof_schemas.run import Carry
from support.lab import Take
from support.worn_imu import Sensor, write_imu
from test_listening import untrained_model

pytestmark = pytest.mark.xdist_group("imu_models")
torch.set_num_threads(1)
HEADER = "time_s,ax,ay,az,gx,gy,gz"
UPRIGHT = [0, 0, 0, 1]
CARRY = Carry(memory_s=1, lag_s=0.1)


@pytest.fixture(scope="module")
def worn(tmp_path_factory):
    """Three takes with one sensor, and two with none. The run learnt from the sensor alone."""
    folder = tmp_path_factory.mktemp("worn")
    for seed, name in enumerate(["train", "valid", "test", "train-bare", "test-bare"]):
        take = Take(5, seed, headband=0, noise=1)
        written = take.write(folder / "raw", name, split=name.split("-")[0])
        if "bare" not in name:
            write_imu(written, Sensor().table(take))
    sixdof_data.build_labels(folder / "raw", folder / "out", verify=False, workers=1)
    sixdof_data.split(folder / "out")
    history = sixdof_data.train(
        folder / "out", folder / "run", motion="imu", imu_source="measured", epochs=3, seconds=1, batch=1
    )
    assert len(history) == 3
    stored = json.loads((folder / "run/run.json").read_text())
    (folder / "run/run.json").write_text(json.dumps(stored | {"carry": CARRY.model_dump()}))
    return folder


def test_other_kinds_of_imu_are_named(worn, sixdof):
    mixed = sixdof("train", worn / "out", "mixed", "--motion", "imu", "--epochs", 1).stderr
    assert "mixes recordings with an IMU computed from the trackers and a measured IMU" in mixed
    for at, source in enumerate([worn / "out", worn / "raw/test-bare"]):
        assert "has an IMU computed from" in sixdof("predict", worn / "run", source, f"other{at}").stderr
        assert "Warning" not in sixdof("predict", "mixed", source, f"learnt{at}").stderr
    assert (
        "Warning" not in sixdof("predict", worn / "run", worn / "out", "p", "--imu-source", "measured").stderr
    )


def test_streaming_equals_offline_and_carries_by_the_gyroscope_alone(worn):
    model = Model.load(worn / "run")
    data = sixdof_data.load(worn / "out", take="test")
    whole = data.recording(0, features=model.features)
    vectors = model.network(*(torch.from_numpy(whole[key])[None] for key in ("features", "imu")))
    offline = Decoder(2, 20, CARRY).push(vectors[0].detach().numpy(), whole["imu"] * [0, 0, 0, 1, 1, 1])
    assert len(offline) > 50

    rows = pd.read_csv(worn / "raw/test/imu.csv").to_numpy()
    audio = data.recording(0)["audio"]
    listener = online.ImuListener(model, worn / "raw/test", carry=True)
    pieces = np.split(rows, np.searchsorted(rows[:, 0], np.arange(1, 101) / 20, "right"))
    streamed = np.concatenate(
        [listener.push(audio[:, 400 * at : 400 * at + 400], pieces[at]) for at in range(100)]
    )
    assert streamed["frame"].tolist() == offline["frame"].tolist()
    for angle in "azimuth_deg", "elevation_deg":
        assert streamed[angle] == pytest.approx(offline[angle], abs=0.01)
    with pytest.raises(SixdofError, match="whole label frames of 400 samples"):
        listener.push(audio[:, :500], [])


def test_a_take_needs_its_trackers_only_for_the_mounting(worn, sixdof, monkeypatch):
    def predicted(source, *options):
        shutil.rmtree("p", ignore_errors=True)
        sixdof("predict", worn / "run", source, "p", "--carry", *options)
        return pd.read_csv(next(Path("p").iterdir()), header=None).to_numpy()

    expected = predicted(worn / "out", "--imu-source", "measured")
    assert np.abs(predicted(worn / "raw/test") - expected).max() <= 1  # a degree, of rounding
    shutil.copytree(worn / "raw", "raw")
    Path("raw/test/trackers.csv").unlink()
    assert "give --mounting" in sixdof("predict", worn / "run", "raw/test", "q", status=1).stderr
    assert np.abs(predicted("raw/test", "--mounting", worn / "raw/test") - expected).max() <= 1
    assert not np.array_equal(predicted("raw/test", "--mounting", "0,0,0,1"), expected)

    monkeypatch.setattr(online, "in_real_time", lambda blocks, _: blocks)
    listen = ["listen", worn / "run", "--take", "raw/test", "--mounting", worn / "out", "--json", "--carry"]
    from_the_take = sixdof(*listen).stdout
    assert from_the_take.count("azimuth_deg") > 50
    Path("raw/test/imu.csv").rename("rows.csv")
    assert sixdof(*listen, "--imu", "rows.csv").stdout == from_the_take
    Path("rows.csv").write_text(f"{HEADER}\n")
    assert "has no readings after 0 s" in sixdof(*listen, "--imu", "rows.csv", status=1).stderr


def test_a_mounting_comes_from_a_dataset_a_take_or_numbers(worn):
    true_xyzw = Sensor().R_head_sensor.as_quat()
    for given in worn / "out", worn / "raw/valid", ", ".join(map(str, [*true_xyzw, 0.02])):
        mounting = find_mounting(given)
        assert abs(mounting.quat_xyzw @ true_xyzw) > np.cos(np.radians(1) / 2)
        assert mounting.delay_s == pytest.approx(0.02, abs=0.002)
    refused = {
        "90,0,0": "no unit quaternion",
        "nan,0,0,1": "no unit quaternion",
        "0,0,0,1,20": "in seconds",
        "nowhere": "neither a folder nor numbers",
        worn / "raw/test-bare": "needs both imu.csv",
    }
    for given, words in refused.items():
        with pytest.raises(SixdofError, match=words):
            find_mounting(given)


@pytest.mark.parametrize(("seed", "delay_s"), [(0, 0.02), (1, -0.4), (2, 0.4)])
def test_any_pieces_give_the_frames_of_the_whole(seed, delay_s):
    rng = np.random.default_rng(seed)
    rows = Sensor(seed).table(Take(6, seed))[HEADER.split(",")].to_numpy()
    rows = rows[(rows[:, 0] < 2) | (rows[:, 0] > 2.4)]
    mounting = find_mounting([*UPRIGHT, delay_s])
    end_s = np.arange(1, 121) / 20
    whole = imu_frames(rows[:, 0], rows[:, 1:], mounting, end_s - 0.025, end_s)
    stream = ImuStream(mounting)
    frames = []
    for ends_s in np.split(end_s, np.sort(rng.choice(np.arange(1, 120), 40, replace=False))):
        arrived = rows[:, 0] <= ends_s[-1] + rng.uniform(0, 0.3)
        stream.push(rows[arrived].repeat(2, axis=0))
        rows = rows[~arrived]
        frames.append(stream.frames(ends_s, 20))
    assert np.isnan(whole).any()
    np.testing.assert_allclose(np.concatenate(frames), whole, atol=1e-9)


@pytest.mark.parametrize(("force", "turn", "words"), [(1 / 9.81, 1, "m/s²"), (1, 57.3, "not in degrees")])
def test_wrong_units_are_refused(force, turn, words):
    stream = ImuStream(find_mounting(UPRIGHT))
    rows = Sensor().table(Take(2))[HEADER.split(",")].to_numpy()
    stream.push(rows * np.repeat([1, force, turn], [1, 3, 3]))
    with pytest.raises(SixdofError, match=words):
        stream.frames(np.array([1.0]), 20)


def test_rows_as_programs_write_them():
    def parsed(text):
        return list(parse_rows(iter(text.split("\n")), "It"))

    clean = [[0.5, 1, 2, 3, 4, 5, 6]]
    assert parsed(f"{HEADER}\n0.5,1,2,3,4,5,6") == clean
    assert parsed("Sensor ready\n\nGX;gy;gz;Time_s;ax;ay;az;temp\n\n# note\n4;5;6;0,5;1;2;3;hot") == clean
    assert parsed(f"# {HEADER}\n0.4,1,2,3,,,\n{HEADER}\n0.5, 1, 2, 3, 4, 5, 6,".replace(",", " , ")) == clean
    refused = {
        "0.5,1,2,3,4,5,6": "no header",
        f"{HEADER}\n0.5,1,2": "line 2: 3 values",
        f"{HEADER}\n0.5,1,2,x,4,5,6": "line 2: az is 'x'",
    }
    for text, words in refused.items():
        with pytest.raises(SixdofError, match=words):
            parsed(text)


def test_the_promptest_recent_row_sets_the_clock():
    clock = SensorClock()
    host_s = np.arange(500) / 100
    late_s = np.where(np.arange(500) % 50, 0.03, 0)
    for start_s, sensor_ahead_s in (0, 700), (5, -3):  # the sensor restarts
        rows = np.tile((start_s + host_s + sensor_ahead_s)[:, None], 7)
        clock.update(ArrivedRows(rows, start_s + host_s + late_s))
        assert clock.to_sensor_s(np.array([10.0])) == pytest.approx(10 + sensor_ahead_s)


@pytest.mark.parametrize("is_pipe", [False, True])
def test_live_sound_with_rows_as_they_arrive(tmp_path, is_pipe):
    """The sensor is turned a quarter to the left, and has a clock of its own."""
    source = tmp_path / "rows"
    if is_pipe and hasattr(os, "mkfifo"):
        os.mkfifo(source)
    else:
        source.touch()
    stop = threading.Event()

    def send():
        with source.open("a", buffering=1) as file:
            file.write(f"{HEADER}\n")
            while not stop.wait(0.005):
                file.write(f"{time.perf_counter() + 1e5},1,0,9.8,0,2,0\n")

    sender = threading.Thread(target=send, daemon=True)
    sender.start()
    lab = default_lab()
    sound, _ = Rehearsal(lab).devices(remaining_steps(lab.plan, "a", [])[0], tmp_path, 10)
    mounting = find_mounting("0,0,0.71,0.71")
    blocks = live_imu_frames(
        untrained_model(tmp_path, lab), lab, Calibration(), sound, source, mounting, print
    )
    try:
        motions = np.concatenate([next(blocks)[1] for _ in range(8)])
    finally:
        stop.set()
        sender.join()
    assert np.nanmean(motions, axis=0) == pytest.approx([0, 1, 9.8, -2, 0, 0], abs=1e-3)
    with pytest.raises(SixdofError, match="gives no new readings"):
        list(blocks)
