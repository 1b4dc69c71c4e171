"""A simulated rig whose head has an offset, and the names of simulated sessions."""

import numpy as np
import pandas as pd
import pytest
import soundfile
from scipy.spatial.transform import Rotation

import sixdof_data
from sixdof_data.core.toml_files import write_toml
from sixdof_data.programme.plan import default_lab
from sixdof_data.rig.resolved import resolve_rig
from sixdof_data.simulation.simulated_lab import keep_channels
from support.lab import angle_deg, read_labels, vectors

TO_EARS_M = (0, 0, -0.1)


def lab_with(offset=(0, 0, 0), **rig):
    lab = default_lab()
    head = lab.rig.head.model_copy(update={"offset": offset})
    return lab.model_copy(update={"rig": lab.rig.model_copy(update={"head": head, **rig})})


def simulate_on(lab, folder, **options):
    folder.mkdir()
    write_toml(lab, folder / "rig.toml")
    (session,) = sixdof_data.simulate(folder / "raw", rig=folder / "rig.toml", subjects=1, **options).sessions
    return session


def test_an_offset_to_the_ears_moves_the_labels_and_nothing_else(tmp_path, sixdof):
    """A wearer who turns about the vertical: the trackers are always 10 cm above the ears."""
    time_s = np.arange(0, 22, 0.02)
    R_room_head = Rotation.from_euler("z", 2 * np.sin(time_s)[:, None])
    sessions = {}
    for name, offset, height_m in ("plain", (0, 0, 0), 1.7), ("ears", TO_EARS_M, 1.6):
        poses = np.column_stack([time_s, np.tile([0, 0, height_m], (len(time_s), 1)), R_room_head.as_quat()])
        table = tmp_path / f"{name}.csv"
        np.savetxt(table, poses, "%.9f", ",", header="time_s,x,y,z,qx,qy,qz,qw", comments="")
        options = {"subset": "3DoF", "snr_db": 20, "t60_s": 0.12, "channels": [0, 2, 4, 6, 8, 10, 12, 14]}
        sessions[name] = simulate_on(
            lab_with(offset), tmp_path / name, minutes=1 / 3, seconds=20, trajectory=table, **options
        )
    plain, ears = (session / "take-001" for session in sessions.values())
    sounds = [soundfile.read(take / "audio.wav")[0] for take in (plain, ears)]
    assert np.abs(sounds[0] - sounds[1]).max() < 1e-3 * np.abs(sounds[0]).max()
    logs = [pd.read_csv(take / "trackers.csv").select_dtypes("number") for take in (plain, ears)]
    assert np.allclose(*logs, atol=1e-4, equal_nan=True)

    sixdof("check", sessions["ears"])
    sixdof_data.build_labels(tmp_path / "ears/raw", tmp_path / "out")
    labels = read_labels(tmp_path / "out")
    from_trackers = pd.read_csv(plain / "truth.csv").rename(columns={"frame": "take_frame"})
    from_trackers = labels[["take_frame", "class", "track"]].merge(from_trackers)
    from_ears_m = vectors(from_trackers) * from_trackers[["distance_m"]].to_numpy() - TO_EARS_M
    assert angle_deg(vectors(labels), from_ears_m).max() < 0.5
    assert np.median(angle_deg(vectors(labels), vectors(from_trackers))) > 2
    assert np.abs(sixdof_data.calibrate(sessions["ears"]).calibration.offset_m).max() < 0.015


@pytest.mark.parametrize("microphones_from", [None, "head", "trackers"])
@pytest.mark.parametrize("down_m", [0, 0.1, 0.2, 0.3])
@pytest.mark.parametrize("centre_m", [None, (0, 0, -0.1000004), (0, 0, -0.0999996), (0, 0, 0)])
def test_choosing_channels_moves_no_microphone_and_not_the_head(microphones_from, down_m, centre_m):
    rig = lab_with((0, 0, -down_m), microphones_from=microphones_from, head_centre_m=centre_m).rig
    whole = resolve_rig(rig)
    for channels in [2], [6, 14], [17, 0, 4]:
        kept = resolve_rig(keep_channels(rig, channels))
        assert np.allclose(kept.microphones_head_m, whole.microphones_head_m[channels])
        assert np.allclose(kept.array.centre_head_m, whole.array.centre_head_m, atol=1e-6)


def test_a_session_keeps_the_name_that_the_release_gave_it(tmp_path):
    report = sixdof_data.simulate(tmp_path, 1, subjects=1, channels=[0, 8], latency_s=0.03, dry_run=True)
    assert report.sessions[0].name == "sim-a-59fbac"


def test_a_later_setting_gives_another_name(tmp_path):
    names = {
        simulate_on(lab_with(TO_EARS_M, microphones_from=origin), tmp_path / str(origin), dry_run=True).name
        for origin in (None, "head", "trackers")
    }
    assert len(names) == 3
