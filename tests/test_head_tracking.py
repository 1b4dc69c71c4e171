import numpy as np
import pandas as pd
import pytest
from scipy.spatial.transform import Rotation

import sixdof_data
from support.lab import LOUDSPEAKERS_M, Take, kept_s, read_labels, reasons, standing, turning

SEEDS = range(3)
QUATERNION = ["qx", "qy", "qz", "qw"]


def test_the_test_motion_reaches_300_degrees_a_second():
    _, rotation = turning(0)(np.arange(0, 60, 0.01))
    assert 290 < np.degrees((rotation[:-1].inv() * rotation[1:]).magnitude().max()) * 100 < 320


@pytest.mark.parametrize("seed", SEEDS)
@pytest.mark.parametrize(("noise", "drift", "limit_deg"), [(0, 0, 0.1), (1, 1e-4, 0.25), (1, -1e-4, 0.25)])
def test_accuracy_in_fast_turns(build, seed, noise, drift, limit_deg):
    take = Take(60, seed, noise=noise, drift=drift)
    errors_deg = take.errors_deg(build(take, axes="openvr"))
    assert len(errors_deg) == 2400
    assert np.quantile(errors_deg, 0.99) <= limit_deg


@pytest.mark.parametrize(("rate_hz", "together"), [(30, True), (30, False), (250, False), (1000, True)])
def test_any_rate_with_repeated_and_unordered_rows(build, rate_hz, together):
    take = Take(10, rate_hz=rate_hz, together=together, noise=1)
    take.log = pd.concat([take.log, take.log[::7]]).sample(frac=1, random_state=0)
    errors_deg = take.errors_deg(build(take, axes="unity"))
    assert len(errors_deg) == 400
    assert errors_deg.max() < 0.25


def test_polling_faster_than_the_device_updates(build):
    take = Take(10, rate_hz=60, noise=1)
    repeats = [take.log.assign(time_s=take.log.time_s + late_s) for late_s in (0, 0.003, 0.006, 0.009)]
    take.log = pd.concat(repeats).sort_values("time_s")
    errors_deg = take.errors_deg(build(take))
    assert len(errors_deg) == 400
    assert errors_deg.max() < 0.25


def test_vibration_does_not_alias(build):
    def shaking(time_s):  # sampled at 20 fps, 19 Hz would look like a slow turn of 1 degree
        yaw_deg = np.sin(2 * np.pi * 19 * time_s)[:, None]
        return np.tile([0, 0, 1.5], (len(time_s), 1)), Rotation.from_euler("z", yaw_deg, degrees=True)

    labels = read_labels(build(Take(6, head=shaking, rate_hz=500)))
    assert np.ptp(labels.azimuth_deg[(labels.track == 0) & labels.frame.between(10, 110)]) < 0.02


@pytest.mark.parametrize("seed", SEEDS)
@pytest.mark.parametrize("fault", ["hide", "freeze"])
@pytest.mark.parametrize("trackers", ["top", "left right", "top right"])
def test_one_or_two_trackers_fail(build, seed, fault, trackers):
    take = Take(30, seed, noise=1, together=seed != 1)
    for start_s, end_s in (3, 7), (15, 21):
        getattr(take, fault)(trackers, start_s, end_s)
    errors_deg = take.errors_deg(build(take))
    assert errors_deg.max() < 1
    assert len(errors_deg) >= 0.97 * 1200


@pytest.mark.parametrize("seed", SEEDS)
@pytest.mark.parametrize("drop", [[], QUATERNION])
def test_spikes(build, seed, drop):
    take = Take(30, seed, noise=1)
    rows = take.rng.choice(take.log.index, len(take.log) // 100, replace=False)
    take.log.loc[rows, ["x", "y", "z"]] += Rotation.random(len(rows), rng=take.rng).apply([0.25, 0, 0])
    errors_deg = take.errors_deg(build(take, drop=drop))
    assert errors_deg.max() < (2 if drop else 1)  # bare positions are noisier
    assert len(errors_deg) >= 0.97 * 1200


@pytest.mark.parametrize("seed", SEEDS)
@pytest.mark.parametrize("shape", ["jump", "drift"])
def test_a_tracker_strays_while_claiming_to_be_valid(build, seed, shape):
    take = Take(30, seed, noise=1)
    rows = take.during("left", 10, 16)
    take.log.loc[rows, "x"] += 0.25 if shape == "jump" else 0.04 * (take.log.time_s[rows] - 10)
    errors_deg = take.errors_deg(build(take))
    assert errors_deg.max() < 1
    assert len(errors_deg) >= 0.97 * 1200


@pytest.mark.parametrize("seed", SEEDS)
def test_the_only_tracker_in_view_strays(build, seed):
    take = Take(30, seed, noise=1)
    take.hide("top right", 10, 14)
    rows = take.during("left", 11, 15)
    take.log.loc[rows, "x"] += 0.1 * (take.log.time_s[rows] - 11)
    out = build(take)
    assert take.errors_deg(out).max() < 1
    assert kept_s(out) > 24


@pytest.mark.parametrize("seed", SEEDS)
@pytest.mark.parametrize(("fault", "reason"), [("hide", "tracking lost"), ("freeze", "froze")])
def test_all_three_fail(build, seed, fault, reason):
    take = Take(20, seed, noise=1)
    getattr(take, fault)("top left right", 8, 11)
    out = build(take)
    assert take.errors_deg(out).max() < 1
    assert 16.6 <= kept_s(out) <= 17
    assert reason in reasons(out)


@pytest.mark.parametrize("seed", SEEDS)
@pytest.mark.parametrize("drop", [[], QUATERNION])
def test_a_tracker_that_slips_is_outvoted_or_cut(build, seed, drop):
    take = Take(30, seed, noise=1)
    rows = take.during("top", 12, 99)
    _, rotation = take.head(take.log.time_s[rows].to_numpy())
    take.log.loc[rows, ["x", "y", "z"]] += rotation.apply([0.01, 0.02, -0.01])
    out = build(take, drop=drop)
    if drop:
        assert "slipped" in reasons(out)
        assert 10.5 < kept_s(out) <= 12.05
    else:
        assert kept_s(out) == 30
    assert take.errors_deg(out).max() < (2 if drop else 1)


def test_positions_alone(build):
    take = Take(20)
    take.hide("top", 5, 6)
    out = build(take, drop=QUATERNION)
    assert take.errors_deg(out).max() < 0.15
    assert 18.7 < kept_s(out) <= 19


@pytest.mark.parametrize("axes", ["z-up", "openvr", "unity"])
def test_a_one_body_head(build, axes):
    take = Take(10)
    time_s = take.stamps()
    position, rotation = take.head(time_s)
    # The body sits 10 cm above the head's origin, and the head faces the body's left.
    body = rotation * Rotation.from_euler("z", -90, degrees=True)
    take.log = pd.concat([take.log, take.rows("hat", time_s, position + rotation.apply([0, 0, 0.1]), body)])
    down = [0, 0, -0.1] if axes == "z-up" else [0, -0.1, 0]
    head = {"tracker": "hat", "rotation_deg": [90, 0, 0], "offset": down}
    errors_deg = take.errors_deg(build(take, axes=axes, rig={"head": head}))
    assert len(errors_deg) == 400
    assert errors_deg.max() < 0.1


def test_quaternions_in_the_wrong_order_are_not_used(tmp_path):
    take = Take(10)
    take.log[QUATERNION] = take.log[["qw", "qx", "qy", "qz"]].to_numpy()
    take.write(tmp_path / "s")
    report = sixdof_data.build_labels(tmp_path / "s", tmp_path / "out")
    assert "only positions were used" in report.notes[0]
    assert take.errors_deg(tmp_path / "out").max() < 0.15


def test_a_jump_of_the_whole_room_is_cut(build):
    take = Take(30, noise=1)
    take.log.loc[take.during("top left right", 10, 13), "y"] += 0.3
    out = build(take)
    assert take.errors_deg(out).max() < 1
    assert "jumped" in reasons(out)
    assert kept_s(out) > 25


def test_a_still_noisy_head_is_all_kept(build):
    take = Take(20, head=standing(), noise=2)
    errors_deg = take.errors_deg(build(take))
    assert len(errors_deg) == 800
    assert errors_deg.max() < 0.25


def test_a_long_fast_log_is_whole_across_its_chunks(build):
    take = Take(100, rate_hz=500, noise=1)
    take.hide("top left", 45, 55)
    out = build(take)
    assert take.errors_deg(out).max() < 0.25
    assert list(pd.read_parquet(out / "index.parquet").duration_s) == [60, 40]


HEAD = "top left right"
FIXED = {"loudspeakers": {name: {"position": place} for name, place in LOUDSPEAKERS_M.items()}}


@pytest.mark.parametrize("hidden_s", [0, 0.2])
def test_after_a_recentring_only_the_first_coordinates_are_kept(build, hidden_s):
    take = Take(30, noise=1)
    take.shift(HEAD, 10 + hidden_s / 2, 99, [0.3, 0, 0])
    take.hide(HEAD, 10, 10 + hidden_s)
    out = build(take, rig=FIXED)
    assert take.errors_deg(out).max() < 1
    assert kept_s(out) > 7.5


@pytest.mark.parametrize(("trackers", "shift_m"), [(HEAD, 0.3), ("left", 0.06)])
def test_a_change_as_the_take_begins_leaves_nothing_to_trust(build, trackers, shift_m):
    take = Take(30, noise=1, head=standing())
    take.shift(trackers, -9, 3, [shift_m, 0, 0])
    with pytest.raises(sixdof_data.SixdofError, match="no part can be trusted"):
        build(take, rig=FIXED)


def test_the_last_tracker_coasts_before_it_vanishes(build):
    take = Take(30, noise=1)
    take.hide("left right", 10, 16)
    take.shift("top", 13, 15, [0, 0.4, 0], ramp_s=2)
    take.hide("top", 15, 17)
    out = build(take)
    assert take.errors_deg(out).max() < 1
    assert kept_s(out) > 25


def test_a_bare_corner_jumps_out_of_the_triangles_plane(build):
    take = Take(30, noise=1, head=standing())
    take.shift("top", 10, 15, [0.025, 0, 0])
    out = build(take, drop=QUATERNION)
    assert take.errors_deg(out).max() < 2
    assert kept_s(out) > 24


def stall(time_s):
    return np.where(time_s.between(15, 15.1), 15.1 + (time_s - 15) / 1000, time_s)


@pytest.mark.parametrize("seed", SEEDS)
@pytest.mark.parametrize("rate_hz", [40, 90])
@pytest.mark.parametrize(
    "stamp", [lambda time_s: time_s.round(2), lambda time_s: (time_s * 64).round() / 64, stall]
)
def test_poor_stamps_are_no_jumps(build, seed, rate_hz, stamp):
    take = Take(30, seed, noise=1, rate_hz=rate_hz)
    take.log["time_s"] = stamp(take.log.time_s)
    out = build(take)
    assert kept_s(out) > 29.5
    assert np.quantile(take.errors_deg(out), 0.99) < (0.25 if stamp is stall else 300 / 64 / 2)  # half a tick


@pytest.mark.parametrize("seed", SEEDS)
def test_flicks_of_500_degrees_a_second_are_no_jumps(build, seed):
    def flicking(time_s):
        share = np.minimum(time_s % 2 / 0.3, 1)
        yaw_deg = 80 * (time_s // 2 + share**3 * (10 - 15 * share + 6 * share**2))
        return np.tile([0, 0, 1.5], (len(time_s), 1)), Rotation.from_euler(
            "z", yaw_deg[:, None], degrees=True
        )

    take = Take(30, seed, head=flicking, noise=1, rate_hz=30, together=False)
    out = build(take)
    assert kept_s(out) > 29
    assert take.errors_deg(out).max() < 1
