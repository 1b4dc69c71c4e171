import numpy as np
import pandas as pd
import pytest
from scipy.spatial.transform import Rotation

import sixdof_data
from sixdof_data.core.geometry import Transform
from sixdof_data.rig.readings import Readings
from sixdof_data.tracking.motion import HISTORY_S, estimate_motion
from sixdof_data.tracking.snapshots import headband_of
from support.lab import SHARED, Take, needs_real_data, standing

IDENTITY = Transform.from_euler([0, 0, 0], [0, 0, 0])


def test_walking_a_circle_to_the_left(build):
    def circling(time_s):  # radius 0.5 m at 2 rad/s, facing the way
        position = np.column_stack([0.5 * np.sin(2 * time_s), -0.5 * np.cos(2 * time_s), 1.5 + 0 * time_s])
        return position, Rotation.from_euler("z", 2 * time_s[:, None])

    recording = sixdof_data.load(build(Take(5, head=circling), axes="unity"))[0]
    assert np.allclose(recording["motion"], [1, 0, 0, 0, 0, 2], atol=0.01)
    assert np.allclose(recording["imu"], [0, 2, 9.81, 0, 0, 2], atol=0.1)


def test_a_bowed_head_feels_gravity_from_behind(build):
    recording = sixdof_data.load(build(Take(2, head=standing(pitch_deg=30))))[0]
    assert np.allclose(recording["imu"], [-9.807 / 2, 0, 9.807 * 3**0.5 / 2, 0, 0, 0], atol=0.01)


@pytest.mark.parametrize("together", [True, False])
@pytest.mark.parametrize("oriented", [True, False])
def test_a_live_caller_gets_the_same_from_past_readings_alone(together, oriented):
    take = Take(10, noise=1, together=together)
    take.freeze("left", 3, 5)
    take.log.loc[take.log.index[::53], "x"] += 0.25
    trackers = []
    for name in "top", "left", "right":
        rows = take.log[take.log.tracker == name]
        pose = rows.loc[:, "x":"qw"].to_numpy(copy=True)
        pose[:, 3:] = pose[:, 3:] if oriented else (0, 0, 0, 1)
        trackers.append(Readings(rows.time_s.to_numpy(), pose))
    headband = headband_of(trackers, oriented)
    end_s = np.arange(1, 200, 3) / 20
    offline = estimate_motion(trackers, headband, IDENTITY, end_s - 0.025, end_s).velocity
    for frame, at_s in enumerate(end_s[:, None]):
        past = [readings.between(at_s[0] - HISTORY_S, at_s[0]) for readings in trackers]
        live = estimate_motion(past, headband, IDENTITY, at_s - 0.025, at_s).velocity
        assert np.allclose(live[0], offline[frame], atol=1e-6, equal_nan=True)
    assert np.isfinite(offline).mean() > 0.7


def test_changing_later_readings_changes_no_earlier_motion(build):
    take = Take(10, noise=1)
    head = {"head": {"tracker": "top"}}  # one body, so that no mounting is learnt from the future
    before = sixdof_data.load(build(take, rig=head))[0]["motion"]
    later = take.during("top", 5, 99)
    take.log.loc[later, "x"] += 0.2 * (take.log.time_s[later] - 5)
    after = sixdof_data.load(build(take, rig=head, audio=take.audio))[0]["motion"]
    assert np.array_equal(before[:100], after[:100])
    assert np.abs(before[101:] - after[101:]).max() > 0.1


@needs_real_data
def test_against_the_velocities_that_aria_glasses_report(build):
    aria = pd.read_csv(SHARED / "data/trackers/aria/closed_loop_trajectory.csv")
    time_s = (aria.tracking_timestamp_us - aria.tracking_timestamp_us[0]).to_numpy() / 1e6 - 0.3
    take = Take(11, rate_hz=1)
    position, quat = aria.iloc[:, 3:6].to_numpy(), aria.iloc[:, 6:10].to_numpy(copy=True)
    take.log = pd.concat([take.log, take.rows("glasses", time_s, position, Rotation.from_quat(quat))])
    motion = sixdof_data.load(build(take, rig={"head": {"tracker": "glasses"}}))[0]["motion"]
    centre_s = (np.arange(220) + 0.5) / 20
    theirs = np.column_stack([np.interp(centre_s, time_s, aria.iloc[:, column]) for column in range(10, 16)])
    # Aria's velocity is 3% from the slope of its own positions, and its gyroscope holds vibration.
    for part, share in (slice(3), 0.05), (slice(3, 6), 0.2):
        miss = np.linalg.norm(motion[:, part] - theirs[:, part]) / np.linalg.norm(theirs[:, part])
        assert miss < share
