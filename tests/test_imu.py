import shutil
from dataclasses import replace

import h5py
import numpy as np
import pandas as pd
import pytest
from scipy.spatial.transform import Rotation

import sixdof_data
from sixdof_data.checking.take_check import check_take
from sixdof_data.checking.worn_imu import find_worn_imu
from sixdof_data.core.errors import SixdofError
from sixdof_data.takes.folders import read_lone_take
from sixdof_data.takes.imu_log import read_imu_log
from sixdof_data.tracking.imu_frames import ImuMounting, imu_frames
from support.lab import SHARED, Take, needs_real_data, reasons, standing
from support.tracker_faults import add_noise, distort
from support.worn_imu import ANGULAR, FORCE, Sensor, write_imu


@pytest.fixture(autouse=True)
def _in_a_folder_of_its_own(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def record(take, table, name="take-001", **options):
    folder = take.write("raw/s01", name, **options)
    write_imu(folder, table)
    return folder


def build(**options):
    return sixdof_data.build_labels("raw", "out", verify=False, workers=1, **options)


def stored(take="take-001", position=0):
    """A recording's row of the index, its arrays and its attributes, by plain h5py."""
    index = pd.read_parquet("out/index.parquet")
    row = index[index["take"] == take].iloc[position]
    with h5py.File(f"out/{row.shard}") as shard:
        group = shard[row.recording]
        return {**row, **group.attrs, **{name: array[:] for name, array in group.items()}}


def swivelling(axis, walk_m=0.0):
    """A head that turns about one of its axes only."""

    def pose(time_s):
        angle_rad = 0.5 * np.sin(2 * time_s) + 0.15 * np.sin(5.3 * time_s)
        position = [walk_m * np.sin(1.3 * time_s), walk_m * np.sin(2.9 * time_s), 1.5 + 0 * time_s]
        return np.column_stack(position), Rotation.from_euler(axis, angle_rad[:, None])

    return pose


@pytest.mark.parametrize(("seed", "delay_s"), [(0, 0.02), (1, 0.02), (2, -0.013), (3, 0.3)])
def test_any_mounting_is_found_within_a_degree_and_two_milliseconds(seed, delay_s):
    take = Take(15, seed, noise=1, together=False)
    add_noise(take, 1e-3, 0.1)
    add_noise(take, 1e-3, 0.1, slow_s=1)
    distort(take, 1e-3)
    sensor = Sensor(seed, delay_s)
    record(take, sensor.table(take), axes="unity")
    build()
    error_deg, error_ms = sensor.errors(stored())
    assert error_deg < 1
    assert error_ms < 2


def test_the_shard_holds_the_readings_with_their_bias_and_noise():
    take = Take(8, noise=1, drift=1e-4)
    sensor = Sensor()
    table = sensor.table(take)
    table["time_s"] = 5000 + table.time_s * (1 + take.drift)
    folder = record(take, table)
    build()
    recording = stored()
    assert recording["imu_source"] == "measured"
    frame_errors = recording["imu"] - sensor.truth(take.head, (np.arange(160) + 0.5) / 20)
    assert (np.abs(frame_errors).mean(axis=0) < np.repeat([0.05, 0.006], 3)).all()
    full = recording["imu_full"].astype(float)
    assert len(full) == pytest.approx(8 * 200, rel=0.02)
    noise = (full[:, 1:] - sensor.truth(take.head, full[:, 0])).std(axis=0)
    assert noise == pytest.approx(np.repeat([0.05, 0.005], 3), rel=0.2)
    assert np.array_equal(sixdof_data.load("out")[0]["imu"], recording["imu"])
    assert "late" in check_take(folder)[0].imu

    write_imu(folder, table.assign(time_s=table.time_s + 0.01))
    assert build().built == ["s01/take-001"]
    assert stored()["imu_delay_s"] == pytest.approx(0.03, abs=0.002)


@pytest.mark.parametrize("delay_s", [-0.02, 0, 0.02, 0.08])
def test_a_live_caller_gets_the_same_from_past_readings_alone(delay_s):
    table = Sensor(rate_hz=60).table(Take(2))
    time_s = table.time_s.to_numpy()
    values = table[FORCE + ANGULAR].to_numpy()
    mounting = ImuMounting(np.array([0.5, 0.5, 0.5, 0.5]), delay_s)
    end_s = np.arange(1, 41) / 20
    offline = imu_frames(time_s, values, mounting, end_s - 0.025, end_s)
    assert np.isfinite(offline).all()
    for frame, at_s in enumerate(end_s[:, None]):
        past = (time_s <= at_s) & (time_s > at_s - 0.3)
        assert np.array_equal(
            imu_frames(time_s[past], values[past], mounting, at_s - 0.025, at_s)[0], offline[frame]
        )


def test_the_trackers_latency_is_no_part_of_the_delay():
    take = Take(6, noise=1)
    take.log["time_s"] += 0.015
    sensor = Sensor()
    folder = record(take, sensor.table(take))
    (folder.parent / "calibration.toml").write_text("tracker_latency_s = 0.015\n")
    build()
    assert max(sensor.errors(stored())) < 1


@pytest.mark.parametrize("step_s", [-2.0, 3.0])
def test_a_step_of_the_clock_is_undone_in_the_imu_too(step_s):
    take = Take(12, noise=1)
    sensor = Sensor()
    table = sensor.table(take)
    table["time_s"] += 5000
    folder = record(take, table, clock=True)
    for name in "imu.csv", "clock.csv", "trackers.csv":
        rows = pd.read_csv(folder / name)
        rows.loc[rows.time_s > 5006, "time_s"] += step_s
        rows.to_csv(folder / name, index=False)
    build()
    last = stored(position=-1)
    assert last["start_s"] + last["duration_s"] == 12
    truth = sensor.truth(take.head, 12 - (np.arange(60, 0, -1) - 0.5) / 20)
    assert np.abs(last["imu"][-60:] - truth)[:, 3:].max() < 0.04


@pytest.mark.parametrize("fps", [2, 25])
def test_the_imu_keeps_step_after_audio_is_lost(fps):
    take = Take(10, noise=1, lost=((4, 0.3),))
    sensor = Sensor(delay_s=0.01)
    table = sensor.table(take)
    record(take, table.assign(time_s=table.time_s + 5000))
    build(fps=fps)
    last = stored(position=-1)
    assert last["start_s"] >= 4
    full = last["imu_full"].astype(float)
    truth = sensor.truth(take.head, take.true_s(last["start_s"] + full[:, 0]))
    assert np.abs(full[:, 1:] - truth)[:, 3:].max() < 0.03


@pytest.mark.parametrize("head", [swivelling("y"), swivelling("z", walk_m=0.3)])
def test_the_accelerometer_settles_a_head_that_turns_about_one_axis(head):
    take = Take(15, head=head, noise=1)
    sensor = Sensor(4)
    record(take, sensor.table(take))
    build()
    assert max(sensor.errors(stored())) < 1


def circling(looks_about):
    """A level head that goes round a circle of 1 m at 0.9 m/s, and either looks about or faces its way."""

    def pose(time_s):
        bearing_rad = 0.9 * time_s
        position = [np.cos(bearing_rad), np.sin(bearing_rad), 1.6 + 0 * time_s]
        yaw_rad = 1.3 * np.sin(1.7 * time_s) if looks_about else bearing_rad + np.pi / 2
        yaw_rad += 0.15 * np.sin(3.1 * time_s)
        return np.column_stack(position), Rotation.from_euler("z", yaw_rad[:, None])

    return pose


@pytest.mark.parametrize("seed", range(3))
def test_a_slow_circle_settles_a_head_that_only_looks_left_and_right(seed):
    take = Take(15, seed, head=circling(looks_about=True), noise=2)
    sensor = Sensor(seed)
    record(take, sensor.table(take))
    build()
    assert stored()["imu_source"] == "measured"
    assert sensor.errors(stored())[0] < 1


@pytest.mark.parametrize("head", [standing(pitch_deg=10), swivelling("z"), circling(looks_about=False)])
def test_a_mounting_that_nothing_shows_is_not_guessed(head):
    take = Take(10, head=head, noise=2)
    record(take, Sensor().table(take))
    assert "which way the sensor faces" in " ".join(build().notes)
    assert stored()["imu_source"] == "computed"
    assert "imu_full" not in stored()


def test_a_seated_take_borrows_a_mounting_that_fits_it():
    seated = Take(4, head=standing(pitch_deg=10), noise=1, headband=0)
    sensor = Sensor()
    record(seated, sensor.table(seated))
    remounted = Take(6, 1, noise=1, headband=0)
    record(remounted, Sensor(1).table(remounted), "take-002")
    build()
    assert stored()["imu_source"] == "computed"

    moving = Take(6, 2, noise=1, headband=0)
    record(moving, sensor.table(moving), "take-003")
    assert sorted(build().built) == ["s01/take-001", "s01/take-003"]
    assert max(sensor.errors(stored())) < 1
    later = Take(6, 3, noise=1, headband=0)
    record(later, sensor.table(later), "take-004")
    assert build().built == ["s01/take-004"]


def slipped(table):
    late = table.time_s > 5.5
    for columns in FORCE, ANGULAR:
        turned = Rotation.from_rotvec([0, 0.15, 0]).apply(table.loc[late, columns].to_numpy(copy=True))
        table.loc[late, columns] = turned
    return table


def scaled(columns, factor):
    return lambda table: table.assign(**{name: table[name] * factor for name in columns})


@pytest.mark.parametrize(
    ("spoil", "words"),
    [
        (scaled(ANGULAR, 180 / np.pi), "degrees a second"),
        (scaled(FORCE, 1 / 9.81), "in g"),
        (scaled(["time_s"], 1000), "milliseconds"),
        (scaled(["ay", "gy"], -1), "left-handed"),
        (scaled(["ay", "gx", "gz"], -1), "left-handed"),
        (scaled(FORCE, -1), "sign reversed"),
        (scaled(["ax", "ay"], -1), "same right-handed axes"),
        (scaled(ANGULAR, 0), "does not follow"),
        (
            lambda table: table.rename(columns=dict(zip(FORCE + ANGULAR, ANGULAR + FORCE, strict=True))),
            "swapped",
        ),
        (lambda _: Sensor().table(Take(8, 5)), "this take's file"),
        (lambda _: Sensor().table(Take(8, head=standing())), "this take's file"),
        (lambda table: table.assign(time_s=table.time_s + 900), "misses the take"),
        (lambda table: table[:0], "only 0 rows"),
        (slipped, "differs from"),
    ],
)
def test_a_faulty_file_is_named_in_the_build_and_in_check(spoil, words):
    take = Take(8, noise=1)
    folder = record(take, spoil(Sensor().table(take)))
    with pytest.raises(SixdofError, match=f"{words}.*rename the file"):
        build()
    assert any(words in str(fault) for fault in check_take(folder)[0].faults)


def test_a_file_that_goes_bad_leaves_the_built_take():
    take = Take(5, noise=1)
    folder = record(take, Sensor().table(take))
    build()
    (folder / "imu.csv").write_text("spoilt")
    with pytest.raises(SixdofError, match="no header"):
        build()
    assert stored()["imu_source"] == "measured"
    (folder / "imu.csv").unlink()
    build()
    assert stored()["imu_source"] == "computed"


@pytest.mark.parametrize("filler", [None, np.nan, 0, 1.25])
def test_a_gap_is_cut_and_listed(filler):
    take = Take(8, noise=1)
    table = Sensor().table(take)
    in_gap = table.time_s.between(3, 4)
    if filler is None:
        table = table[~in_gap]
    else:
        stuck = table.loc[in_gap, FORCE + ANGULAR].to_numpy()[0]
        table.loc[in_gap, FORCE + ANGULAR] = stuck if filler == 1.25 else filler
    folder = record(take, table)
    build()
    assert reasons("out") == "no IMU readings"
    assert stored(position=1)["start_s"] == pytest.approx(4, abs=0.06)
    assert np.isfinite(stored()["imu"]).all()
    assert "imu_gap" in [fault.kind for fault in check_take(folder)[0].faults]


def test_rows_in_any_order_give_the_same():
    take = Take(5, noise=1)
    table = Sensor().table(take)
    folder = record(take, table)
    build()
    before = stored()["imu_full"]
    write_imu(folder, pd.concat([table, table[:50]]).sample(frac=1, random_state=0))
    build()
    assert np.array_equal(stored()["imu_full"], before)


@pytest.mark.parametrize(
    "restamp",
    [
        lambda time_s: time_s + np.random.default_rng(0).normal(0, 1e-3, len(time_s)),
        lambda time_s: np.ceil(time_s * 64) / 64,
    ],
    ids=["jitter", "packets"],
)
def test_rough_stamps_lose_no_reading_and_are_no_steps_of_the_clock(restamp):
    take = Take(8, noise=1)
    sensor = Sensor()
    table = sensor.table(take)
    record(take, table.assign(time_s=restamp(table.time_s)))
    build()
    full = stored()["imu_full"].astype(float)
    assert len(full) == pytest.approx(8 * 200, rel=0.02)
    assert (full[:, 1:] - sensor.truth(take.head, full[:, 0]))[:, 3:].std() < 0.015


@pytest.mark.parametrize(("packet_size", "decimals"), [(8, 6), (8, 3), (3, 2)])
def test_a_packet_changes_no_frame_that_ends_before_it_arrives(packet_size, decimals):
    take = Take(5, noise=1)
    sensor = Sensor()
    table = sensor.table(take)
    arrival_s = table.time_s.groupby(table.index // packet_size).transform("max").round(decimals)
    table["time_s"] = arrival_s
    worn = find_worn_imu(read_lone_take(record(take, table)))
    assert (worn.log.time_s >= arrival_s - 1e-6).all()
    assert not worn.log.untrusted

    mounting = worn.fit.mounting
    assert sensor.errors({"imu_quat_xyzw": mounting.quat_xyzw, "imu_delay_s": 0})[0] < 1
    table.loc[arrival_s > 3 + 1e-6, "ax"] += 1
    write_imu(worn.log.path.parent, table)
    changed = replace(worn, log=read_imu_log(worn.log.path, read_lone_take(worn.log.path.parent).clock))
    for delay_s in -0.02, 0, mounting.delay_s, 0.3:
        late = replace(mounting, delay_s=delay_s)
        difference = np.abs(changed.frames(late, 100, 20) - worn.frames(late, 100, 20)).max(axis=1)
        assert not difference[:60].any()
        assert (difference[63:] > 0.5).all()


def test_a_take_keeps_its_imu_when_it_is_restated_or_copied(sixdof):
    take = Take(5, noise=1)
    folder = record(take, Sensor().table(take), split="train")
    build()
    before = stored()
    (folder / "audio.wav").unlink()
    settings = folder.parent / "session.toml"
    settings.write_text(settings.read_text().replace('subject = "a"', 'subject = "b"'))
    build()
    sixdof("split", "out", "--to", "copy")
    sixdof("check", "out")
    shutil.rmtree("raw")
    after = stored()
    assert after["subject"] == "b"
    for name in "imu", "imu_full", "imu_quat_xyzw", "imu_delay_s", "imu_source":
        assert np.array_equal(after[name], before[name])


@needs_real_data
def test_a_real_walk_with_the_glasses_own_angular_velocity():
    """The file has no raw IMU. Its angular velocity is the device's own, and its velocity gives the force."""
    walk = pd.read_csv(SHARED / "data/trackers/aria/closed_loop_trajectory.csv")
    time_s = (walk.tracking_timestamp_us - walk.tracking_timestamp_us[0]).to_numpy() / 1e6 - 0.3
    R_room_device = Rotation.from_quat(walk.filter(regex="^q._world").to_numpy(copy=True))
    position_m = walk.filter(regex="^t._world").to_numpy()
    R_head_device = R_room_device[0]

    def head(at_s):
        rows = np.searchsorted(time_s, at_s).clip(max=len(time_s) - 1)
        return position_m[rows] + [0, 0, 1.5], R_room_device[rows] * R_head_device.inv()

    velocity_m_s = R_room_device.apply(walk.filter(like="linear_velocity").to_numpy(copy=True))
    force = R_room_device.inv().apply(np.add(np.gradient(velocity_m_s, time_s, axis=0), [0, 0, 9.81]))
    angular = walk.filter(like="angular_velocity").to_numpy() + 0.03
    table = pd.DataFrame(np.hstack([force, angular]), columns=FORCE + ANGULAR).assign(time_s=time_s + 0.02)
    record(Take(10, head=head, noise=1), table)
    build()
    sensor = Sensor()
    sensor.R_head_sensor = R_head_device
    error_deg, error_ms = sensor.errors(stored())
    assert error_deg < 1
    assert error_ms < 2
