"""Faults that look like motion, stillness or noise, and the good data that looks like them."""

import numpy as np
import pytest
from scipy.spatial.transform import Rotation

import sixdof_data
from sixdof_data.labels.labelling import label_take
from sixdof_data.rig.readings import Readings
from sixdof_data.rig.sources import Source
from sixdof_data.takes.folders import read_lone_take
from sixdof_data.tracking.loudspeakers import follow_loudspeaker, unseen_notes
from sixdof_data.tracking.steps import remove_spikes
from sixdof_data.tracking.stuck_parts import find_stuck_parts
from support.lab import Take, kept_s, reasons, standing, turning
from test_source_paths import STILL_M, TIME_S, follow, log_of, noise, ramp

HEAD = "top left right"
POSITION = slice(0, 3)
ORIENTATION = slice(3, 7)
NOISE_M = 1e-3
NOISE_DEG = 0.1
VARIANCE = np.array([NOISE_M, np.radians(NOISE_DEG)]) ** 2


def read(head, rate_hz=90, seed=0, noise_scale=1):
    rng = np.random.default_rng(seed)
    time_s = np.arange(0, 12, 1 / rate_hz) + rng.uniform(0, 0.1)
    position_m, rotation = head(time_s)
    position_m = position_m + rng.normal(0, noise_scale * NOISE_M, position_m.shape)
    wobble = Rotation.from_rotvec(rng.normal(0, noise_scale * NOISE_DEG, position_m.shape), degrees=True)
    return Readings(time_s, np.column_stack([position_m, (wobble * rotation).as_quat()]))


def eased(time_s, start_s, seconds):
    """From 0 to 1 with the least jerk, as people move."""
    share = np.clip((time_s - start_s) / seconds, 0, 1)
    return share**3 * (10 - 15 * share + 6 * share**2)


def moving(forward_m=np.zeros_like, yaw_deg=np.zeros_like):
    def pose(time_s):
        position_m = np.outer(forward_m(time_s), [0.8, 0.6, 0]) + np.array([0, 0, 1.5])
        return position_m, Rotation.from_euler("z", yaw_deg(time_s)[:, None], degrees=True)

    return pose


@pytest.mark.parametrize("seed", range(4))
@pytest.mark.parametrize("rate_hz", [60, 90, 240])
@pytest.mark.parametrize(("size_m", "seconds"), [(0.3, 0.03), (0.3, 0.012), (1, 0.05), (1, 0.1)])
def test_a_leap_over_several_readings_is_a_step_of_its_whole_size(seed, rate_hz, size_m, seconds):
    readings = read(turning(seed), rate_hz, seed)
    readings.pose[:, 1] += size_m * np.clip((readings.time_s - 6) / seconds, 0, 1)
    _, steps = remove_spikes(readings, VARIANCE)
    assert np.abs(steps.time_s - 6).max() < 0.35
    # The head bobs while the leap hides it, and a longer leap hides more.
    assert steps.size.sum(axis=0) == pytest.approx([0, size_m, 0, 0, 0, 0], abs=0.03 + seconds)


@pytest.mark.parametrize("rate_hz", [60, 240])
def test_a_turn_over_several_readings_is_a_step(rate_hz):
    _, steps = remove_spikes(read(moving(yaw_deg=lambda t: 25 * eased(t, 6, 0.04)), rate_hz), VARIANCE)
    assert np.degrees(steps.size[:, 5].sum()) == pytest.approx(25, abs=2)


@pytest.mark.parametrize("seed", range(4))
@pytest.mark.parametrize("rate_hz", [60, 240])
@pytest.mark.parametrize(
    "head",
    [
        moving(yaw_deg=lambda t: 80 * eased(t, 6, 0.25)),  # 600 degrees a second
        moving(yaw_deg=lambda t: 15 * eased(t, 6, 0.15)),
        moving(yaw_deg=lambda t: 15 * np.sin(2 * np.pi * 4 * t)),
        moving(forward_m=lambda t: 0.3 * eased(t, 6, 0.3)),  # 2 g
        moving(forward_m=lambda t: 3 * t + 0.05 * np.sin(2 * np.pi * 3 * t)),
    ],
)
def test_violent_motion_is_no_step(seed, rate_hz, head):
    readings = read(head, rate_hz, seed)
    cleaned, steps = remove_spikes(readings, VARIANCE)
    assert len(steps) == 0
    assert len(cleaned) == len(readings)


@pytest.mark.parametrize(("shift_m", "count"), [(0.3, 1), (0.1, 0)])
def test_a_shift_in_a_dropout_is_a_step_if_no_head_could_make_it(shift_m, count):
    readings = read(moving(forward_m=lambda t: shift_m * eased(t, 6, 0.3)))
    _, steps = remove_spikes(readings[np.abs(readings.time_s - 6.15) > 0.15], VARIANCE)
    assert len(steps) == count


def test_a_loudspeaker_is_not_carried_a_metre_in_a_tenth_of_a_second():
    read_m = STILL_M + noise(np.random.default_rng(0)) + ramp(30.01, 0.09, [0, 1, 0])
    error_m, _, kept = follow(read_m, STILL_M)
    assert error_m[kept].max() < 0.01
    assert kept[TIME_S < 29.5].all()


@pytest.mark.parametrize("part", [POSITION, ORIENTATION])
@pytest.mark.parametrize("chunks", [1, 5])
@pytest.mark.parametrize(("noise_scale", "end_s"), [(1, 9), (1, 99), (0.02, 99), (0, 9)])
def test_a_stuck_part_is_found(part, chunks, noise_scale, end_s):
    readings = read(turning(), noise_scale=noise_scale)
    rows = np.flatnonzero((readings.time_s > 5) & (readings.time_s < end_s))
    readings.pose[rows, part] = readings.pose[rows[0], part]
    pieces = [readings[some] for some in np.array_split(np.arange(len(readings)), chunks)]
    assert find_stuck_parts(lambda: pieces).tolist() == [readings.time_s[rows[[0, -1]]].tolist()]


def swaying(time_s):
    return 40 * np.sin(time_s)


def flicking(time_s):
    return sum(60 * (-1) ** k * eased(time_s, 1.5 * k, 0.35) for k in range(8))


@pytest.mark.parametrize("rate_hz", [25, 90])
@pytest.mark.parametrize(
    ("head", "noise_scale", "decimals"),
    [
        (standing(), 1, 6),
        (standing(), 0.2, 3),
        (standing(), 0, 6),
        (moving(yaw_deg=swaying), 0, 6),
        (moving(lambda t: eased(t, 3, 1), swaying), 0, 6),
        (moving(lambda t: np.clip(t, 3, 5), swaying), 0, 6),
        (moving(lambda t: 0.5 * t, flicking), 0, 6),
        (moving(lambda t: eased(t, 3, 2), swaying), 1, 2),
        (moving(lambda t: 0.5 * t, flicking), 0.1, 3),
    ],
)
def test_computed_and_rounded_logs_are_not_stuck(rate_hz, head, noise_scale, decimals):
    readings = read(head, rate_hz, noise_scale=noise_scale)
    readings.pose[:] = readings.pose.round(decimals)
    assert len(find_stuck_parts(lambda: [readings])) == 0


def test_a_log_of_orientations_alone_is_not_stuck():
    readings = read(turning())
    readings.pose[:, POSITION] = 0, 0, 1.5
    assert len(find_stuck_parts(lambda: [readings])) == 0


def test_positions_that_stick_between_two_gaps_cost_only_that_time(build):
    take = Take(15, noise=1)
    for name in HEAD.split():
        rows = take.during(name, 6, 9)
        take.log.loc[rows, "x":"z"] = take.log.loc[rows, "x":"z"].to_numpy()[0]
    take.hide(HEAD, 6, 6.3)
    take.hide(HEAD, 9, 9.3)
    out = build(take)
    assert take.errors_deg(out).max() < 1
    assert kept_s(out) > 11.3
    assert "froze" in reasons(out)


def knock(take, name, at_s, by_m):
    rows = take.during(name, at_s, 99)
    _, rotation = take.head(take.log.time_s[rows].to_numpy())
    take.log.loc[rows, "x":"z"] += rotation.apply(by_m)


def label_second_take(folder, take):
    Take(6, seed=9, noise=1, headband=0).write(folder, "take-001")
    labelled = label_take(read_lone_take(take.write(folder, "take-002")), 20)
    _, rotation = take.head((np.flatnonzero(labelled.kept) + 0.5) / 20)
    found = Rotation.from_quat(labelled.head.T_room_head.quat_xyzw[labelled.kept])
    assert np.degrees((found * rotation.inv()).magnitude()).max() < 1
    return labelled


def test_a_knock_beside_a_dead_tracker_leaves_the_clean_start(tmp_path):
    take = Take(20, noise=1, headband=0)
    take.hide("top", -9, 99)
    rows = take.during("left", 7, 99)
    twisted = Rotation.from_quat(take.log.loc[rows, "qx":"qw"].to_numpy(copy=True))
    take.log.loc[rows, "qx":"qw"] = (twisted * Rotation.from_euler("z", 15, degrees=True)).as_quat()
    assert label_second_take(tmp_path, take).kept[: 6 * 20].all()


@pytest.mark.parametrize("at_s", [1, 2])
def test_the_session_settles_an_early_knock_that_a_lone_take_cannot(tmp_path, build, at_s):
    take = Take(12, noise=1, headband=0)
    knock(take, "top", at_s, [0.02, 0, 0])
    with pytest.raises(sixdof_data.SixdofError, match="slipped"):
        build(take)
    assert label_second_take(tmp_path / "session", take).kept.mean() > 0.95


def test_a_tracker_that_settles_as_the_take_begins_costs_nothing(build):
    take = Take(12, noise=1)
    take.shift("top", -9, 0.4, [0.03, 0, 0])
    out = build(take)
    assert kept_s(out) > 11.5
    assert take.errors_deg(out).max() < 1


@pytest.mark.parametrize("fault", ["none", "sleeps", "freezes", "sticks"])
def test_a_loudspeaker_that_sounds_after_its_tracker_stopped_is_noted(fault):
    rng = np.random.default_rng(0)
    read_m = STILL_M + noise(rng)
    quat = Rotation.from_rotvec(noise(rng)).as_quat()
    late = TIME_S > 20
    if fault in ("freezes", "sticks"):
        read_m[late] = read_m[late][0]
    if fault == "freezes":
        quat[late] = quat[late][0]
    log = log_of(read_m, ~late | (fault != "sleeps"), quat)
    path = follow_loudspeaker(log, Source("A", "A", np.zeros(3), None))
    notes = list(unseen_notes("A", path, 210 + TIME_S))
    assert ["40 s after" in note for note in notes] == ([] if fault == "none" else [True])
    assert not list(unseen_notes("A", path, 210 + TIME_S[~late]))
