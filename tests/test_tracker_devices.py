import time
from pathlib import Path

import numpy as np
import pytest

from sixdof_data.cli.recording import read_lab
from sixdof_data.programme.plan import TEMPLATE
from sixdof_data.rig.resolved import resolve_rig
from sixdof_data.takes.take_writer import POLLED
from sixdof_recorder.capture import TrackerCapture, wait_for
from sixdof_recorder.hardware import TRACKER_DEVICES, Hardware
from sixdof_recorder.monitor import RigState
from sixdof_recorder.polled import find_tracker, rows_to_log, unpack_trackers


def write_template(path, replacements):
    text = TEMPLATE.read_text()
    for old, new in replacements.items():
        assert old in text
        text = text.replace(old, new)
    path.write_text(text)
    return path


def test_a_new_device_needs_one_file_and_one_line(tmp_path, monkeypatch):
    monkeypatch.setitem(TRACKER_DEVICES, "toy", "support.toy_trackers:ToyTrackers")
    changes = {
        '"steamvr"': '"Toy"',
        '"openvr"': '"unity"',
        "# offset = [0, 0, -0.1]": "offset = [0, 0, -0.1]",
    }
    lab = read_lab(write_template(tmp_path / "rig.toml", changes))
    with TrackerCapture(Hardware(lab.trackers).trackers) as trackers:
        wait_for(lambda: len(trackers.recent(0.1)) > 0, trackers)
        state = RigState(trackers, resolve_rig(lab.rig))
    assert state.faults() == []
    assert state.by_role["top"].readings.time_s[-1] == pytest.approx(time.perf_counter(), abs=10)
    assert state.tracking.source_head_m(0) == pytest.approx([2, 0, 0.1])
    assert state.tracking.source_head_m(1) == pytest.approx([0, 3, 0.1])
    # The offset moves the viewpoint to the ears, and leaves the microphones around them.
    assert state.tracking.rig.microphones_mean_m == pytest.approx([0, 0, 0])

    state.tracking.update({serial: one for serial, one in state.all.items() if serial != "lhr-a"})
    assert state.tracking.source_head_m(0) == pytest.approx([2, 0, 0.1])  # its tracker only sleeps
    state.tracking.update({serial: one for serial, one in state.all.items() if serial != "lhr-top"})
    assert state.tracking.source_head_m(0) is None


@pytest.mark.parametrize("axes", ["unity", "z-up"])
@pytest.mark.parametrize(
    "command", ["record --session a", "record --session a --rehearse", "devices", "listen run"]
)
def test_axes_that_are_not_the_devices_are_refused(sixdof, command, axes):
    write_template(Path("rig.toml"), {'"openvr"': f'"{axes}"'})
    assert 'Write axes = "openvr"' in sixdof(*command.split(), status=1).stderr
    assert not Path("raw").exists()


def test_an_unknown_device_is_refused_and_none_means_steamvr(sixdof):
    rig = write_template(Path("rig.toml"), {'"steamvr"': '"vicon"'})
    assert "choose from: steamvr" in sixdof("devices", status=1).stderr
    write_template(rig, {'[trackers]\ndevice = "steamvr"': "", '"openvr"': '"OpenVR"'})
    assert read_lab(rig).trackers.device == "steamvr"


def test_statuses_and_what_is_logged():
    rows = np.zeros(5, POLLED)
    rows["tracker"] = ["Kopf-ö".encode(), b"behind", b"asleep", b"frame", b"behind"]
    rows["valid"] = [True, False, False, True, False]
    rows["connected"] = [True, True, False, False, True]
    rows["log_only"] = rows["tracker"] == b"frame"
    trackers = unpack_trackers(rows)
    statuses = [find_tracker(trackers, serial).status for serial in ("KOPF-Ö", "behind", "asleep", "absent")]
    assert statuses == ["tracking", "hidden", "off", "off"]
    assert "frame" not in trackers
    assert np.array_equal(rows_to_log(rows, ["Kopf-ö"], with_others=False), rows[[0, 3]])
    assert np.array_equal(rows_to_log(rows, ["Kopf-ö"], with_others=True), rows[:4])
