import numpy as np
import pandas as pd
import pytest
from scipy.spatial.transform import Rotation

import sixdof_data
from sixdof_data.core.geometry import Transform, triangle_posture
from support.lab import SHARED, Take, angle_deg, needs_real_data, read_labels, standing, vectors


@pytest.mark.parametrize(
    ("head", "source_m", "expected"),
    [
        ({}, [2, 0, 1.5], [0, 0, 2]),
        ({}, [0, 3, 1.5], [90, 0, 3]),
        ({}, [1, 0, 2.5], [0, 45, 2**0.5]),
        ({"yaw_deg": 90}, [2, 0, 1.5], [-90, 0, 2]),  # turning left moves a frontal source right
        ({"yaw_deg": 180}, [-2, -2, 1.5], [45, 0, 8**0.5]),
        ({"pitch_deg": 30}, [2, 0, 1.5], [0, 30, 2]),  # looking down raises it
        ({"roll_deg": 30}, [0, 2, 1.5], [90, -30, 2]),  # the left ear goes up
        ({"at": (1, 1, 1.5)}, [1, -1, 1.5], [-90, 0, 2]),
    ],
)
def test_directions_worked_out_by_hand(build, head, source_m, expected):
    take = Take(2, head=standing(**head), loudspeakers={"A": source_m}, events=[(0, 2, "A", "rain")])
    labels = read_labels(build(take))
    assert len(labels) == 40
    assert np.allclose(labels[["azimuth_deg", "elevation_deg", "distance_m"]], expected, atol=1e-3)


@pytest.mark.parametrize(
    ("axes", "top", "left", "right", "source", "centre"),
    [  # facing the front, 1 m up; the source is 2 m ahead and 2 m to the left
        ("openvr", "0,1.1,0", "-0.1,0.95,0", "0.1,0.95,0", [-2, 1, -2], [0, 1, -2]),
        ("unity", "0,1.1,0", "-0.1,0.95,0", "0.1,0.95,0", [-2, 1, 2], [0, 1, 2]),
        ("z-up", "0,0,1.1", "0,0.1,0.95", "0,-0.1,0.95", [2, 2, 1], [2, 0, 1]),
    ],
)
def test_typed_files_in_each_room_axes(tmp_path, axes, top, left, right, source, centre):
    rig = {"loudspeakers": {"A": {"position": source}}, "room_centre": centre}
    folder = Take(2, events=[(0.5, 0.6, "A", "rain")]).write(tmp_path / "s", axes=axes, rig=rig)
    places = {"top": top, "left": left, "right": right}
    rows = [f"{step / 40},{name},{at}\n" for step in range(81) for name, at in places.items()]
    (folder / "trackers.csv").write_text("time_s,tracker,x,y,z\n" + "".join(rows))
    sixdof_data.build_labels(tmp_path / "s", tmp_path / "out")
    assert next((tmp_path / "out/labels").iterdir()).read_text() == "10,1,0,45,0,283\n11,1,0,45,0,283\n"
    assert next((tmp_path / "out/labels_abs").iterdir()).read_text() == "10,1,0,90,0,200\n11,1,0,90,0,200\n"


def test_transforms_agree_with_scipy():
    rng = np.random.default_rng(0)
    a, b = Rotation.random(200, rng=rng), Rotation.random(200, rng=rng)
    at_a, at_b, points = rng.normal(size=(3, 200, 3))
    both = Transform(at_a, a.as_quat()) @ Transform(at_b, b.as_quat())
    assert np.allclose(both.apply(points), a.apply(b.apply(points) + at_b) + at_a)
    assert np.allclose(both.inverse().apply(both.apply(points)), points)
    angles = rng.uniform(-180, 180, (200, 3))
    expected = Rotation.from_euler("ZYX", angles, degrees=True).apply(points) + at_a
    assert np.allclose(Transform.from_euler(at_a, angles).apply(points), expected)


def test_any_triangle_has_the_stated_posture():
    half_turns = Rotation.from_rotvec(np.pi * np.eye(3))
    turns = Rotation.concatenate([Rotation.random(300, rng=np.random.default_rng(1)), half_turns])
    corners = [turns.apply(at) + 5 for at in ([0, 0.03, 0.1], [0, 0.1, -0.05], [0, -0.13, -0.05])]
    posture = triangle_posture(*corners)
    assert np.allclose(posture.position_m, 5)
    assert (Rotation.from_quat(posture.quat_xyzw) * turns.inv()).magnitude().max() < 1e-9


def test_calibration_turns_and_shifts_the_head_and_delays_events(tmp_path, build):
    take = Take(2, head=standing(), loudspeakers={"A": [2, 0, 1.4]}, events=[(0.5, 1, "A", "dog")])
    (tmp_path / "raw/s01").mkdir(parents=True)
    text = "rotation_deg = [10, 0, 0]\noffset_m = [0, 0, -0.1]\nplayback_latency_s = 0.1"
    (tmp_path / "raw/s01/calibration.toml").write_text(text)
    labels = read_labels(build(take))
    assert np.allclose(labels[["azimuth_deg", "elevation_deg", "distance_m"]], [-10, 0, 2], atol=1e-3)
    assert list(labels.frame) == list(range(12, 22))


def test_calibration_undoes_tracker_latency(tmp_path, build):
    take = Take(6)
    take.log["time_s"] += 0.04
    (tmp_path / "raw/s01").mkdir(parents=True)
    (tmp_path / "raw/s01/calibration.toml").write_text("tracker_latency_s = 0.04")
    assert take.errors_deg(build(take)).max() < 0.1


@needs_real_data
def test_the_sample_session(tmp_path):
    sixdof_data.build_labels(SHARED / "sample/raw", tmp_path)
    keys = ["frame", "class", "track"]
    expected = pd.read_csv(SHARED / "sample/expected.csv").sort_values(keys)
    labels = read_labels(tmp_path).assign(frame=lambda table: table.take_frame).sort_values(keys)
    assert np.array_equal(labels[keys], expected[keys])
    assert angle_deg(vectors(labels), vectors(expected)).max() < 0.5
    assert np.abs(labels.distance_m.to_numpy() - expected.distance_m).max() < 0.01
