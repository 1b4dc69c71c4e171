"""Simulated sources that walk, and the simulated IMU, against analytic answers and SciPy."""

import tomllib

import numpy as np
import pandas as pd
import pytest
import soundfile
from scipy.interpolate import CubicSpline
from scipy.spatial.transform import Rotation, RotationSpline

import sixdof_data
from sixdof_data.core.errors import SixdofError
from sixdof_data.core.geometry import Transform
from sixdof_data.core.toml_files import write_toml
from sixdof_data.programme.plan import default_lab
from sixdof_data.rig.direction_mesh import even_directions
from sixdof_data.rig.sofa import write_sofa
from sixdof_data.simulation import free_field
from sixdof_data.simulation.imu import ideal_readings
from sixdof_data.simulation.measured_lab import with_response
from sixdof_data.simulation.render import hear_room
from sixdof_data.simulation.room import Room
from sixdof_data.simulation.scene import Scene
from sixdof_schemas.raw import Loudspeaker, MovingSource
from support.open_responses import on_ring, write_open
from support.simulated_sound import OPEN, RATE, listen, moving

TETRAHEDRON_M = 0.055 * np.array([[1, 1, 1], [1, -1, -1], [-1, 1, -1], [-1, -1, 1]])
CENTRE_M = np.array([0, 0, -0.1])  # of the default rig's array, in the head frame
TALKER = {"loudspeakers": {}, "sources": {"anna": MovingSource(tracker="T")}}
RIG = OPEN.model_copy(
    update={"microphones": list(map(tuple, TETRAHEDRON_M + CENTRE_M)), "head_centre_m": None, **TALKER}
)
HEAD = moving(at_m=(-0.5, 0, 1.6), turn_deg_s=300, speed_m_s=1)
START_M = np.array([2.5, 1.2, 1.4])
VELOCITY_M_S = np.array([-1.4, -0.3, 0])
TONE_HZ = 2000
TIME_S = np.arange(RATE) / RATE
SETTLED = slice(4000, -4000)


def scene_of(rig):
    return Scene(rig, HEAD, np.empty((0, 3)), None, None, None, walks={"T": straight_walk})


def straight_walk(time_s):
    return Transform(START_M + np.outer(time_s, VELOCITY_M_S), np.array([0, 0, 0, 1.0]))


def hear_tone(rig, room):
    """Complex, from a cosine and a sine, so that its phase is the delay at every sample."""

    def hear(wave):
        def read(start, stop):
            return wave(2 * np.pi * TONE_HZ * np.arange(start, stop) / RATE)[None].astype(np.float32)

        return np.hstack(list(hear_room(scene_of(rig), room, read, RATE, RATE, 0, tail=False)))

    return hear(np.cos) + 1j * hear(np.sin)


def in_room_m(point_head_m):
    turned_m = Rotation.from_euler("z", 300 * TIME_S[:, None], degrees=True).apply(point_head_m)
    return np.array([-0.5, 0, 1.6]) + np.outer(TIME_S, [1, 0, 0]) + turned_m


def flight_s(listener_m, start_m=START_M, velocity_m_s=VELOCITY_M_S):
    """The positive root of |d + v f| = c f, where d runs from the source's present place to the listener."""
    apart_m = listener_m - start_m - np.outer(TIME_S, velocity_m_s)
    along = apart_m @ velocity_m_s
    slack = 343**2 - velocity_m_s @ velocity_m_s
    return (along + np.sqrt(along**2 + slack * np.sum(apart_m**2, axis=1))) / slack


def tone_after(delay_s):
    return np.exp(2j * np.pi * TONE_HZ * (TIME_S - delay_s))


def samples_off(heard, delay_s):
    return np.angle(heard / tone_after(delay_s))[..., SETTLED] * RATE / (2 * np.pi * TONE_HZ)


def test_delay_and_doppler_follow_the_retarded_time():
    heard = hear_tone(RIG, Room.around(START_M[None], 0, 0))
    exact_s = np.array([flight_s(in_room_m(microphone_m)) for microphone_m in RIG.microphones])
    assert np.abs(samples_off(heard, exact_s)).max() < 0.1
    present_s = np.linalg.norm(in_room_m(RIG.microphones[0]) - straight_walk(TIME_S).position_m, axis=1) / 343
    assert np.abs(samples_off(heard[0], present_s)).max() > 1  # so the test can tell the two apart


def test_each_image_has_its_own_retarded_time():
    room = Room.around(START_M[None], 0.4, 1)
    reflections = hear_tone(RIG, room) - hear_tone(RIG, Room.around(START_M[None], 0, 0))
    for heard, microphone_m in zip(reflections, RIG.microphones, strict=True):
        images = []
        for axis in range(3):
            mirror = np.where(np.arange(3) == axis, -1, 1)
            for wall_m in room.corners_m:
                start_m = np.where(mirror < 0, 2 * wall_m - START_M, START_M)
                delay_s = flight_s(in_room_m(microphone_m), start_m, VELOCITY_M_S * mirror)
                images.append(tone_after(delay_s) * room.reflection / (343 * delay_s))
        gains = np.linalg.lstsq(np.transpose(images)[SETTLED], heard[SETTLED])[0]
        assert np.abs(np.angle(gains)).max() * RATE / (2 * np.pi * TONE_HZ) < 0.1
        assert np.abs(gains) == pytest.approx(1, abs=0.03)


def test_a_measured_response_follows_the_retarded_time(tmp_path):
    """The response is that of plane waves in free air. Its time 0 is arbitrary, and is found at rest."""
    directions = even_directions(2000)
    early_samples = directions @ TETRAHEDRON_M.T * RATE / 343
    spectra = np.exp(-2j * np.pi * np.fft.rfftfreq(128) * (48 - early_samples[..., None]))
    taper = np.cos(np.linspace(0, np.pi / 2, 65) ** 4 / (np.pi / 2) ** 3) ** 2
    write_sofa(tmp_path / "open.sofa", directions, np.fft.irfft(spectra * taper), RATE, TETRAHEDRON_M, 2)
    rig = with_response(default_lab(), None, tmp_path / "open.sofa")[0].rig
    resting = listen(rig, moving(), [0, 0, 3.5], tone_after(0).real)[0]
    resting = resting + 1j * listen(rig, moving(), [0, 0, 3.5], tone_after(0).imag)[0]
    zero_s = -samples_off(resting, (2 - TETRAHEDRON_M[:, 2:]) / 343).mean() / RATE
    assert abs(zero_s) * RATE < 0.1
    heard = hear_tone(rig.model_copy(update=TALKER), Room.around(START_M[None], 0, 0))
    for channel, microphone_m in zip(heard, TETRAHEDRON_M, strict=True):
        centre_s = flight_s(in_room_m(CENTRE_M))
        towards = (straight_walk(TIME_S - centre_s).position_m - in_room_m(CENTRE_M)) / (
            343 * centre_s[:, None]
        )
        nearer_m = np.sum(towards * (in_room_m(CENTRE_M + microphone_m) - in_room_m(CENTRE_M)), axis=1)
        assert np.abs(samples_off(channel, zero_s + centre_s - nearer_m / 343)).max() < 0.1


def test_the_free_field_follows_the_retarded_time():
    """A ramp is heard as the sample at which it was sent, over the distance."""
    stop = RATE // 2
    ramp = np.arange(stop, dtype=float)[None]
    heard = free_field.hear(scene_of(RIG), np.array(RIG.microphones), ramp, stop - 256, stop, RATE)[:, 0]
    delay_s = flight_s(in_room_m(RIG.microphones[0]))[stop - 256 : stop]
    exact = (ramp[0, -256:] - delay_s * RATE) / (343 * delay_s)
    assert heard == pytest.approx(exact, rel=3e-4)


def write_rig(path, **changes):
    lab = default_lab()
    rig = RIG.model_copy(update=changes)
    outputs = {name: number + 1 for number, name in enumerate(rig.loudspeakers)}
    audio = lab.audio.model_copy(update={"inputs": [1, 2, 3, 4], "outputs": outputs})
    write_toml(lab.model_copy(update={"rig": rig, "audio": audio}), path)
    return path


def simulate(folder, seconds=8, **options):
    options = {"subset": "6DoF", "t60_s": 0, "snr_db": 40, "subjects": 1, "workers": 1} | options
    return sixdof_data.simulate(folder, seconds / 60, seconds=seconds, **options).sessions[0] / "take-001"


@pytest.fixture(scope="module")
def take(tmp_path_factory):
    folder = tmp_path_factory.mktemp("walkers")
    carried = {"A": Loudspeaker(tracker="T", offset=(0.1, 0.2, -0.05))}
    rig = write_rig(folder / "rig.toml", axes="z-up", loudspeakers=carried, sources={})
    return simulate(folder / "raw", rig=rig, walking=1, imu=True, latency_s=0.04, drift_ppm=0)


def test_directions_in_the_audio_follow_the_true_labels(take):
    """Each pair's delay comes from its cross-correlation, and a plane wave is fitted to them."""
    audio, _ = soundfile.read(take / "audio.wav")
    errors_deg = []
    for _, label in pd.read_csv(take / "truth.csv").iterrows():
        middle = int((label.frame + 0.5) * RATE / 20)
        window = audio[middle - 512 : middle + 512].T * np.hanning(1024)
        if window.std() < 0.1 * audio.std():
            continue
        spectra = np.fft.rfft(window)
        cross = spectra[1:] * spectra[0].conj()
        correlation = np.fft.irfft(cross / np.sqrt(np.abs(cross) + 1e-12), 16 * 1024)
        lags = np.arange(-400, 401)
        late_m = lags[correlation[:, lags].argmax(axis=1)] / 16 / RATE * 343
        towards = np.linalg.solve(TETRAHEDRON_M[0] - TETRAHEDRON_M[1:], late_m)
        facing = Rotation.from_euler("ZY", [label.azimuth_deg, -label.elevation_deg], degrees=True)
        labelled = facing.apply([label.distance_m, 0, 0]) - CENTRE_M
        errors_deg.append(
            np.degrees(np.arctan2(np.linalg.norm(np.cross(towards, labelled)), towards @ labelled))
        )
    assert len(errors_deg) > 30
    assert np.median(errors_deg) < 1.5
    assert np.percentile(errors_deg, 80) < 3


def test_a_walkers_tracker_follows_its_true_path(take):
    truth = pd.read_csv(take / "truth_sources.csv")
    mouth_m = CubicSpline(truth.time_s, truth[["x", "y", "z"]])
    speed_m_s = np.linalg.norm(mouth_m(truth.time_s, 1), axis=1)
    assert 0.3 < speed_m_s.mean() < speed_m_s.max() < 1.6
    rows = pd.read_csv(take / "trackers.csv").query("tracker == 'T' and 1000.1 < time_s < 1007.9")
    offset_m = Rotation.from_quat(rows[["qx", "qy", "qz", "qw"]].to_numpy(copy=True)).apply([0.1, 0.2, -0.05])
    error_m = rows[["x", "y", "z"]].to_numpy() + offset_m - mouth_m(rows.time_s - 1000 - 0.04)
    assert np.abs(error_m).max() < 0.003


def test_the_imu_log_is_what_the_truth_says(take):
    imu = tomllib.loads((take / "truth.toml").read_text())["imu"]
    poses = pd.read_csv(take / "truth_pose.csv")
    turning = RotationSpline(
        poses.time_s, Rotation.from_quat(poses[["qx", "qy", "qz", "qw"]].to_numpy(copy=True))
    )
    rows = pd.read_csv(take / "imu.csv").query("1000.2 < time_s < 1007.8")
    assert np.diff(rows.time_s) == pytest.approx(0.005, abs=1e-5)
    shown_s = rows.time_s.to_numpy() - 1000 - imu["delay_s"]
    to_sensor = Rotation.from_quat(imu["mounting_xyzw"]).inv()
    left_rad_s = rows[["gx", "gy", "gz"]].to_numpy() - to_sensor.apply(turning(shown_s, 1))
    assert left_rad_s.mean(axis=0) == pytest.approx(imu["gyroscope_bias_rad_s"], abs=5e-4)
    assert left_rad_s.std(axis=0) == pytest.approx(imu["gyroscope_noise_rad_s"], rel=0.15)
    force_m_s2 = CubicSpline(poses.time_s, poses[["x", "y", "z"]])(shown_s, 2) + np.array([0, 0, 9.80665])
    left_m_s2 = rows[["ax", "ay", "az"]].to_numpy() - (to_sensor * turning(shown_s).inv()).apply(force_m_s2)
    assert left_m_s2.mean(axis=0) == pytest.approx(imu["accelerometer_bias_m_s2"], abs=0.005)
    assert left_m_s2.std() < 0.1


def test_a_sensor_on_a_roundabout_feels_the_centre_and_the_turn():
    def facing_outwards(time_s):
        turned = Rotation.from_euler("z", 3 * time_s[:, None])
        return Transform(turned.apply([0.5, 0, 0]), turned.as_quat(canonical=True))

    readings = ideal_readings(facing_outwards, np.array([0, np.pi / 3, 2]))  # the sign flips at the second
    assert readings == pytest.approx(np.tile([-4.5, 0, 9.80665, 0, 0, 3], (3, 1)), abs=1e-4)


def test_walkers_keep_to_the_directions_that_a_response_covers(tmp_path):
    response = write_open(tmp_path / "front.sofa", on_ring(np.arange(-90, 91, 6)))
    take = simulate(
        tmp_path / "raw", response=response, walking=0.5, room="4x3x2.5", t60_s=0.2, t60_ratio=0.5
    )
    poses = pd.read_csv(take / "truth_pose.csv")
    mouth_m = pd.read_csv(take / "truth_sources.csv")[["x", "y", "z"]].to_numpy()
    to_head = Rotation.from_quat(poses[["qx", "qy", "qz", "qw"]].to_numpy(copy=True)).inv()
    x, y, z = (to_head.apply(mouth_m - poses[["x", "y", "z"]].to_numpy()) - CENTRE_M).T
    assert np.abs(z).max() < 1e-3
    assert np.degrees(np.abs(np.arctan2(y, x))).max() < 93.1
    assert np.ptp(mouth_m, axis=0).max() > 0.5


def test_fixed_loudspeakers_cannot_be_told_to_walk(tmp_path):
    rig = write_rig(tmp_path / "rig.toml", loudspeakers={"A": Loudspeaker(position=(1, 1, 1))}, sources={})
    with pytest.raises(SixdofError, match="none can walk"):
        simulate(tmp_path / "raw", rig=rig, walking=1)
