from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import soundfile
from scipy.spatial.transform import Rotation

import sixdof_data
from sixdof_data.exchange.gear.event_tables import read_events
from support.lab import SHARED, angle_deg, needs_real_data, read_labels, turning, vectors

LOGS = SHARED / "data/trackers"


@pytest.fixture
def bring(sixdof):
    """Import `seconds` of silence with one long event, and build it."""

    def run(log, seconds, *options, status=0, built=0, offset_s=0):
        soundfile.write("a.flac", np.zeros(round(seconds * 8000)), 8000)
        Path("labels.txt").write_text(f"0,000000\t{seconds}\tdog\n\\\t100.0\t900.0\n")
        common = [
            "--events",
            "labels.txt",
            "--offset",
            offset_s,
            "--subset",
            "6dof",
            "--snr",
            20,
            "--t60",
            0.3,
        ]
        result = sixdof(
            "import", "take", "a.flac", "raw/s/t", "--trackers", log, *common, *options, status=status
        )
        return result if status else sixdof("build-labels", "raw", "out", status=built)

    return run


def centres_s(labels):
    return (labels.take_frame.to_numpy() + 0.5) / 20


def test_a_tum_trajectory_of_a_camera(bring):
    time_s = np.arange(0, 6, 0.01)
    position, rotation = turning()(time_s)
    camera = rotation * Rotation.from_matrix(
        [[0, 0, 1], [-1, 0, 0], [0, -1, 0]]
    )  # x right, y down, z forward
    np.savetxt(
        "log.txt", np.column_stack([time_s + 1.7e9, position, camera.as_quat()]), "%.6f", header="a comment"
    )
    assert "--head-front" in bring("log.txt", 4, "--loudspeaker", "A=2,1,1", status=1).stderr
    bring(
        "log.txt", 4, "--loudspeaker", "A=2,1,1", "--head-front", "0,0,1", "--head-up", "0,-1,0", offset_s=1.5
    )
    position, rotation = turning()(centres_s(labels := read_labels("out")) + 1.5)
    assert len(labels) == 80
    assert angle_deg(vectors(labels), rotation.inv().apply([2, 1, 1] - position)).max() < 0.01


def test_any_table_with_a_stated_mapping(bring):
    """An aviator's axes (front, right, down), with yaw, pitch and roll in radians."""
    time_s = np.arange(0, 4.1, 0.01)
    position, rotation = turning()(time_s)
    table = np.column_stack(
        [time_s * 1000, position * [1000, -1000, -1000], rotation.as_euler("ZYX") * [-1, -1, 1]]
    )
    pd.DataFrame(table, columns=["T (ms)", "North", "East", "Down", "Yaw", "Pitch", "Roll"]).to_csv(
        "log.csv", sep=";", decimal=","
    )
    mapping = ["time=T (ms)", "x=North", "y=East", "z=Down", "rz=Yaw", "ry=Pitch", "rx=Roll"]
    options = [
        *(part for pair in mapping for part in ("--column", pair)),
        "--loudspeaker",
        "A=2,-1,-1",
        "--time-unit",
        "ms",
    ]
    for option in (
        ("--axes", "x,-y,-z"),
        ("--rotation", "euler:ZYX"),
        ("--units", "mm"),
        ("--angle-unit", "rad"),
    ):
        assert option[0] in bring("log.csv", 4, *options, status=1).stderr
        assert not list(Path().glob("raw/s/*"))
        options += option
    bring("log.csv", 4, *options)
    position, rotation = turning()(centres_s(labels := read_labels("out")))
    assert angle_deg(vectors(labels), rotation.inv().apply([2, 1, 1] - position)).max() < 0.01


def test_a_file_a_channel_and_a_table_of_events(tmp_path):
    sound = np.random.default_rng(0).integers(-(2**23), 2**23, (8000, 11), np.int32) * 256
    (tmp_path / "mics").mkdir()
    for channel in range(11):
        soundfile.write(tmp_path / f"mics/Track {channel + 1}.WAV", sound[:, channel], 8000, "PCM_24")
    position, rotation = turning()(time_s := np.arange(0, 1.1, 0.01))
    np.savetxt(tmp_path / "log.txt", np.column_stack([time_s, position, rotation.as_quat()]))
    (tmp_path / "events.csv").write_text("Class,Onset_s,Offset_s,Clip\ndog,0,0.9,mics/Track 1.WAV\n")
    given = {
        "trackers": tmp_path / "log.txt",
        "events": tmp_path / "events.csv",
        "offset_s": 0,
        "subset": "stat",
        "snr_db": 0,
        "t60_s": 0,
    }
    rig = {"head_front": [1, 0, 0], "head_up": [0, 0, 1], "loudspeakers": {"A": [1, 0, 0]}}
    sixdof_data.import_take(tmp_path / "mics", tmp_path / "s/one", **given, **rig)
    (tmp_path / "events.csv").write_text("onset_s,offset_s,class\n0,1,cat\n")
    with pytest.raises(sixdof_data.SixdofError, match=r"events\.csv, line 2: class 'cat'"):
        sixdof_data.import_take(tmp_path / "mics", tmp_path / "s/two", **given)
    sixdof_data.build_labels(tmp_path / "s", tmp_path / "out")
    assert np.array_equal(sixdof_data.load(tmp_path / "out")[0]["audio"], sound.T / 2**31)


@needs_real_data
def test_aria(bring):
    """The glasses' own velocity, which the import never reads, must be what the labels' sources recede at."""
    path = LOGS / "aria/closed_loop_trajectory.csv"
    bring(path, 11, "--loudspeaker", "A=9,9,0", "--head-front", "0,0,1", "--head-up", "-1,0,0")
    aria, recording = pd.read_csv(path), sixdof_data.load()[0]
    time_s = (aria.tracking_timestamp_us - aria.tracking_timestamp_us[0]) / 1e6
    theirs = np.column_stack(
        [
            np.interp((np.arange(220) + 0.5) / 20, time_s, aria.iloc[:, column])
            for column in (3, 4, 5, 12, 11, 10)
        ]
    )
    assert np.abs(recording["pose"][:, :3] - theirs[:, :3]).max() < 0.002
    assert np.median(np.abs(recording["motion"][:, :3] - theirs[:, 3:] * [1, 1, -1])) < 0.02


@needs_real_data
def test_motive(bring):
    """A body's markers, which the import never reads, must stand still in the imported pose's frame."""
    path, options = (
        LOGS / "motive/optitrack.csv",
        ["--head", "RigidBody 01", "--head-front", "0,0,1", "--loudspeaker", "A=rigidbody 02"],
    )
    assert "--units" in bring(path, 3.5, *options, status=1).stderr
    bring(path, 3.5, *options, "--units", "cm")
    log = pd.read_csv("raw/s/t/trackers.csv").query("tracker == 'RigidBody 01'")
    marker_m = np.genfromtxt(path, delimiter=",", skip_header=7)[:, 23:26] / 100
    local_m = (
        Rotation.from_quat(log.loc[:, "qx":"qw"].to_numpy(copy=True))
        .inv()
        .apply(marker_m - log.loc[:, "x":"z"].to_numpy())
    )
    assert np.ptp(local_m, axis=0).max() < 5e-5
    assert np.allclose(read_labels("out").distance_m, np.hypot(0.107 + 0.017, 0.277 + 1.747), atol=0.01)


@needs_real_data
def test_a_clean_vive_log_from_unity(bring):
    bring(LOGS / "vive-unity/Tracker-20181127162156.csv", 19, "--head", 1, "--loudspeaker", "A=0,1,2")
    log = pd.read_csv("raw/s/t/trackers.csv")
    # Its first row has pitch 7.98 and yaw 341.75; in Unity these alone fix where z points.
    pitch, yaw = np.radians([7.979676, 341.7456])
    forward = Rotation.from_quat(log.loc[0, "qx":"qw"].to_numpy(float, copy=True)).apply([0, 0, 1])
    assert np.allclose(
        forward, [np.sin(yaw) * np.cos(pitch), -np.sin(pitch), np.cos(yaw) * np.cos(pitch)], atol=1e-6
    )
    assert list(log.loc[0, "x":"z"]) == [0.5219326, 0.9891248, 0.0710113]
    assert log.time_s.iloc[-1] == pytest.approx(17.95 + 1.9, abs=0.05)  # Unity stood still for 1.9 s
    assert 0.5 < len(read_labels("out")) / 380 < 0.9


@needs_real_data
@pytest.mark.parametrize(
    ("name", "head", "usable_s"),
    [("161208", 2, None), ("153700", 0, (0, 22.7)), ("161208", 0, None)],
)
def test_zero_and_frozen_vive_readings_give_no_labels(bring, name, head, usable_s):
    log = LOGS / f"vive-unity/Tracker-20181127{name}.csv"
    bring(log, 35, "--head", head, "--loudspeaker", "A=0,1,2", built=int(usable_s is None))
    time_s = centres_s(read_labels("out"))
    assert not len(time_s) if usable_s is None else ((usable_s[0] < time_s) & (time_s < usable_s[1])).all()


@needs_real_data
def test_a_vive_tracker_that_gave_only_zeros_is_refused(bring):
    log = LOGS / "vive-unity/Tracker-20181127153700.csv"
    assert "no usable reading" in bring(log, 35, "--head", 1, "--loudspeaker", "A=0,1,2", status=1).stderr


def test_an_event_table_of_several_recordings(tmp_path):
    table = tmp_path / "events.csv"
    table.write_text("filename,onset,offset,event_label\naudio/M.wav,1,2,dog\nother.wav,3,4,cat\n")
    assert [event.label for event in read_events(table, {}, Path("m.flac"))] == ["dog"]
    with pytest.raises(sixdof_data.SixdofError, match="is not one of them"):
        read_events(table, {}, Path("third.wav"))
