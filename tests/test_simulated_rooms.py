"""Simulated rooms of any size, and walls whose absorption changes with frequency."""

import tomllib
from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
import scipy.signal

import sixdof_data
from sixdof_data.core.errors import SixdofError
from sixdof_data.core.toml_files import write_toml
from sixdof_data.programme.plan import default_lab
from sixdof_data.simulation.render import hear_room
from sixdof_data.simulation.room import Room
from sixdof_data.simulation.scene import Scene
from sixdof_schemas.raw import Loudspeaker, MovingSource
from sixdof_schemas.simulation import Simulation
from support.simulated_sound import OPEN, RATE, moving

SOURCE_M = np.array([[1.5, 0.8, 1.1]])


def response_of(room, samples, tail):
    def read(start, stop):
        return (np.arange(start, stop) == 500)[None].astype(np.float32)

    scene = Scene(OPEN, moving(), SOURCE_M, None, None, None)
    return np.hstack(list(hear_room(scene, room, read, samples, RATE, 0, tail=tail)))


@pytest.mark.parametrize("ratio", [0.5, 2])
def test_each_octave_has_its_t60(ratio):
    """Schroeder's backward integral, from -5 to -35 dB."""
    heard = response_of(replace(Room.around(SOURCE_M, 0.6, 1), t60_ratio=ratio), 2 * RATE, tail=True)
    for octaves in range(-1, 5):
        edges_hz = 500 * 2.0 ** (octaves + np.array([-0.5, 0.5]))
        band = scipy.signal.sosfilt(scipy.signal.butter(4, edges_hz, "band", fs=RATE, output="sos"), heard)
        left = np.cumsum(np.sum(band**2, axis=0)[::-1])[::-1]
        fitted = np.flatnonzero((left < left[0] * 10**-0.5) & (left > left[0] * 10**-3.5))
        slope_db_s = np.polyfit(fitted / RATE, 10 * np.log10(left[fitted]), 1)[0]
        assert -60 / slope_db_s == pytest.approx(0.6 * ratio ** (octaves / 3), rel=0.1)


def test_a_reflection_loses_what_eyring_says_at_each_frequency():
    """In a tall hall the floor's reflection comes alone."""
    corners_m = np.array([[-10, -10, 0], [10, 10, 12]])
    direct = response_of(Room(corners_m, 0, 0), 2500, tail=False)[0]
    plain = response_of(Room(corners_m, 1, 1), 2500, tail=False)[0] - direct
    coloured = response_of(Room(corners_m, 1, 1, t60_ratio=0.5), 2500, tail=False)[0] - direct
    loss_db = 60 * (4 * 4800 / 1760) / 343  # over the mean free path, at a T60 of 1 s
    gain_db = 20 * np.log10(np.abs(np.fft.rfft(coloured, RATE) / np.fft.rfft(plain, RATE))[[500, 4000]])
    assert gain_db == pytest.approx([0, -loss_db], abs=0.1)


def simulate(folder, takes=1, **options):
    plain = {"subset": "6DoF", "t60_s": 0, "channels": [0], "subjects": 1, "workers": 1, "seconds": 4}
    return sorted(sixdof_data.simulate(folder, takes * 4 / 60, **plain | options).sessions[0].glob("take-*"))


def inside(take):
    """The room's size, once everything is known to be in it."""
    truth = tomllib.loads((take / "truth.toml").read_text())
    paths_m = [pd.read_csv(path)[["x", "y", "z"]] for path in take.glob("truth_*.csv")]
    points_m = np.vstack([truth["loudspeakers_m"], *paths_m])
    low_m = np.array(truth["room"]["lowest_corner_m"])
    high_m = np.array(truth["room"]["highest_corner_m"])
    assert (points_m >= low_m - 1e-6).all()
    assert (points_m <= high_m + 1e-6).all()
    return high_m - low_m


def test_each_take_draws_a_room_that_holds_everyone(tmp_path):
    takes = simulate(tmp_path, takes=6, room="2x2x2.2-4x3x2.5", walking=0.5, loudspeakers=4)
    sizes_m = np.array([inside(take) for take in takes])
    assert ((sizes_m >= [2, 2, 2.2]) & (sizes_m <= [4, 3, 2.5])).all()
    assert len(np.unique(sizes_m[:, 0])) == 6
    for take in takes:
        head_m = pd.read_csv(take / "truth_pose.csv")[["x", "y"]].to_numpy()
        walkers_m = pd.read_csv(take / "truth_sources.csv")[["x", "y"]].to_numpy().reshape(2, -1, 2)
        assert np.linalg.norm(walkers_m - head_m, axis=-1).min() > 0.49


def test_fixed_loudspeakers_stay_and_a_room_too_small_for_them_is_refused(tmp_path):
    lab = default_lab()
    fixed = {"A": Loudspeaker(position=(4, 0, 0)), "B": Loudspeaker(position=(-1, 1, 2))}
    rig = lab.rig.model_copy(update={"axes": "z-up", "loudspeakers": fixed})
    write_toml(lab.model_copy(update={"rig": rig}), tmp_path / "rig.toml")
    with pytest.raises(SixdofError, match=r"fixed loudspeakers; give --room 5x4x3 "):
        simulate(tmp_path / "raw", rig=tmp_path / "rig.toml", room="4.9x4x3")
    assert not (tmp_path / "raw").exists()
    (take,) = simulate(tmp_path / "raw", rig=tmp_path / "rig.toml", room="3x4x3-5x4x3")
    assert inside(take) == pytest.approx([5, 4, 3])
    assert tomllib.loads((take / "truth.toml").read_text())["loudspeakers_m"] == [[4, 0, 0], [-1, 1, 2]]


def test_sources_that_share_a_tracker_all_stay_inside(tmp_path):
    lab = default_lab()
    sources = {
        "on a stand": MovingSource(tracker=lab.rig.loudspeaker_trackers[0], offset=(0.4, 0, 0)),
        "walker": MovingSource(tracker="T"),
        "carried": MovingSource(tracker="T", offset=(0, 0.3, 0)),
    }
    write_toml(
        lab.model_copy(update={"rig": lab.rig.model_copy(update={"sources": sources})}), tmp_path / "rig.toml"
    )
    for take in simulate(tmp_path / "raw", takes=4, rig=tmp_path / "rig.toml", room="3x3x2.4"):
        assert inside(take) == pytest.approx([3, 3, 2.4])


def test_a_replayed_path_needs_a_room_that_holds_it(tmp_path):
    time_s = np.arange(0, 5, 0.02)
    table = pd.DataFrame(
        {"time_s": time_s, "x": time_s, "y": 0, "z": 1.6, "qx": 0, "qy": 0, "qz": 0, "qw": 1}
    )
    table.to_csv(tmp_path / "walk.csv", index=False)
    with pytest.raises(SixdofError, match="replayed path"):
        simulate(tmp_path / "raw", trajectory=tmp_path / "walk.csv", room=(5, 3, 3))
    (take,) = simulate(
        tmp_path / "raw", trajectory=tmp_path / "walk.csv", room=(5.3, 3, 3), walking=0.5, imu=True
    )
    assert inside(take) == pytest.approx([5.3, 3, 3])
    assert pd.read_csv(take / "imu.csv")[["ax", "ay", "az"]].abs().max(axis=None) < 11  # no jolt at its ends


def room_of(given):
    return Simulation(minutes=1, seed=0, imperfections={}, room=given).room


@pytest.mark.parametrize(
    "given", ["6x5x3", " 6 X 5 X 3 m", "6×5×3.0", "6x5x3 – 6x5x3", (6, 5, 3), np.array([[6, 5, 3]] * 2)]
)
def test_a_size_is_read_as_people_type_it(given):
    assert room_of(given) == ((6, 5, 3), (6, 5, 3))


@pytest.mark.parametrize("given", ["6x5", "", "6x5x2,5", "600x500x300", "6x5x1", "9x7x3-4x3x3", "nanx5x3", 6])
def test_a_bad_size_is_refused(tmp_path, given):
    with pytest.raises(SixdofError, match="room"):
        simulate(tmp_path, room=given)
