import numpy as np
import pytest

from sixdof_data.models.runs import Model
from sixdof_data.programme.plan import default_lab, remaining_steps
from sixdof_recorder.listening import live_frames
from sixdof_recorder.rehearsal import Rehearsal
from sixdof_schemas.raw import Calibration
from sixdof_schemas.run import Run
from support.fake_steamvr import FakeSteamVR


def untrained_model(folder, lab):
    """Only what a model states about its microphones and its frames."""
    channels = [0, 4, 8, 12]
    run = Run.model_construct(
        fps=20,
        sample_rate=lab.audio.sample_rate,
        channels=channels,
        microphones_m=[lab.rig.microphones[channel] for channel in channels],
    )
    return Model(folder, run, None)


def test_live_devices_give_sound_and_motion(tmp_path):
    lab = default_lab()
    hardware = Rehearsal(lab)
    hardware.sound, _ = hardware.devices(remaining_steps(lab.plan, "a", [])[0], tmp_path, 5)
    hardware.trackers = FakeSteamVR()
    blocks = live_frames(untrained_model(tmp_path, lab), lab, Calibration(), hardware, print)
    motions = []
    while len(motions) < 45:
        audio, motion = next(blocks)
        assert audio.shape == (4, 2400 * len(motion))
        motions += list(motion)
    blocks.close()
    assert np.nanmax(np.abs(motions), axis=0) == pytest.approx([0, 0, 0, 0, 0, np.radians(135)], abs=0.15)
