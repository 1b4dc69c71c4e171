"""Recording sounds that are made and not played, and marking a take with keys."""

import os
import select
import subprocess
import sys
import time
import tomllib
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import soundfile
import tomlkit

import sixdof_data
from sixdof_data import SixdofError
from sixdof_data.core.toml_files import write_toml
from sixdof_data.programme.clips import Library
from sixdof_data.programme.plan import TEMPLATE, default_lab, remaining_steps, remaining_unplayed_steps
from sixdof_data.takes.take_writer import MadeEvent
from sixdof_recorder.console import Console
from sixdof_recorder.hardware import Hardware
from sixdof_recorder.mark_keys import MarkKeys
from sixdof_recorder.marks import Marks
from sixdof_recorder.portaudio import SoundDevice, choose_devices
from sixdof_recorder.recording_day import Recorder
from sixdof_schemas.lab import Lab
from sixdof_schemas.raw import Session, Take
from support.lab import angle_deg, read_labels, vectors

LAB = default_lab()
SOURCES = {"anna": {"tracker": "LHR-ANNA"}, "ben": {"tracker": "LHR-BEN"}}
needs_terminal = pytest.mark.skipif(sys.platform == "win32", reason="needs a pseudo-terminal")


def rig_with_people(classes=("speech", "steps"), sources=SOURCES):
    rig = tomlkit.parse(TEMPLATE.read_text()).unwrap()
    rig["rig"]["sources"] = sources
    return {"classes": list(classes), **rig}


def heard_direction(audio, rate, microphones_m):
    """The plane wave that best fits each channel's delay after the first, from (samples, channels)."""
    upsampling = 16
    spectra = np.fft.rfft(audio * np.hanning(len(audio))[:, None], axis=0)
    cross = spectra * spectra[:, :1].conj()
    cross /= np.sqrt(np.abs(cross))
    length = len(audio) * upsampling
    peaks = np.fft.fftshift(np.fft.irfft(cross, length, axis=0), axes=0).argmax(axis=0)
    nearer_m = -343 * (peaks - length // 2) / (upsampling * rate)
    design = np.column_stack([microphones_m, np.ones(len(microphones_m))])
    direction = np.linalg.lstsq(design, nearer_m)[0][:3]
    return direction / np.linalg.norm(direction)


def test_a_walking_talker_from_rehearsal_to_loader(sixdof):
    take = Path("raw/s01/take-001")
    recorded = sixdof(
        "record", "--session", "s01", "--rehearse", "--no-playback", "--takes", 1, "--seconds", 6
    )
    assert "Calibrating" not in recorded.stdout
    assert not (take / "playback.csv").exists()
    assert "not annotated" in sixdof("build-labels", "raw", "out", status=1).output
    sixdof("import", "events", take / "labels.txt", take)
    sixdof("check", "raw/s01")
    sixdof("build-labels", "raw", "out")
    sixdof("split")
    assert sixdof_data.load(split="train").windows(1)[0]["audio"].shape == (18, 48_000)

    labels = read_labels("out")
    said_s = np.loadtxt(take / "labels.txt", usecols=(0, 1), delimiter="\t")
    assert len(labels) == pytest.approx(20 * np.diff(said_s).sum(), abs=2 * len(said_s))
    assert set(labels.track) == {2}  # after the two loudspeakers
    audio, rate = soundfile.read(take / "audio.wav")
    frames = audio.reshape(-1, rate // 20, 18)
    power = frames.var(axis=1).mean(axis=1)
    assert power[labels.take_frame].sum() > 0.97 * power.sum()

    loud = labels[power[labels.take_frame] > 0.1 * power.max()]
    microphones_m = np.array(LAB.rig.microphones)
    heard = np.array([heard_direction(frames[frame], rate, microphones_m) for frame in loud.take_frame])
    from_array_m = vectors(loud) * loud.distance_m.to_numpy()[:, None] - microphones_m.mean(axis=0)
    from_array = from_array_m / np.linalg.norm(from_array_m, axis=1, keepdims=True)
    assert angle_deg(from_array, heard).max() < 1
    log = pd.read_csv(take / "trackers.csv")
    assert np.ptp(log[log.tracker == "LHR-TALKER"][["x", "z"]].to_numpy(), axis=0).max() > 0.5


class Operator:
    """Someone at the recorder's terminal."""

    def __init__(self, folder, *options):
        self._keyboard, terminal = os.openpty()
        arguments = ["record", "--session", "s01", "--subject", "a", "--rehearse", "--takes", "1", *options]
        self.process = subprocess.Popen(
            [sys.executable, "-m", "sixdof_data", *arguments],
            cwd=folder,
            stdin=terminal,
            stdout=terminal,
            stderr=terminal,
            env=os.environ | {"TERM": "xterm"},
        )
        os.close(terminal)

    def follow(self, *script):
        """Wait for each text to appear anew, then type."""
        for text, keys in script:
            screen = ""
            due_s = time.monotonic() + 30
            while text not in screen:
                left_s = due_s - time.monotonic()
                assert left_s > 0, screen[-2000:]
                assert select.select([self._keyboard], [], [], left_s)[0], screen[-2000:]
                screen += os.read(self._keyboard, 1 << 16).decode(errors="ignore")
            os.write(self._keyboard, keys.encode())


@needs_terminal
def test_marks_survive_a_kill(tmp_path):
    (tmp_path / "rig.toml").write_text(tomlkit.dumps(rig_with_people()))
    operator = Operator(tmp_path, "--no-playback", "--seconds", "60")
    try:
        operator.follow(
            ("Enter", "\n"),
            ("59 s left", "x"),
            ("Spoilt spans: 1", "2\x1b[C "),
            ("Marking steps from ben", ""),
            ("57 s left", " \x1b[A\x1b[D "),
            ("Marking speech from anna", ""),
            ("55 s left", ""),
        )
    finally:
        operator.process.kill()
    operator.process.wait()
    take = tmp_path / "raw/s01/take-001"
    events = pd.read_csv(take / "events.csv")
    assert events[["source", "class"]].to_numpy().tolist() == [["ben", "steps"], ["anna", "speech"]]
    assert events.offset_s[0] == pytest.approx(2.7, abs=0.4)
    [[start_s, end_s]] = tomllib.loads((take / "take.toml").read_text())["exclude"]
    assert start_s == 0
    assert end_s == pytest.approx(1.7, abs=0.4)

    sixdof_data.build_labels(tmp_path / "raw", tmp_path / "out", verify=False)  # the marks are made up
    labels = read_labels(tmp_path / "out")
    assert labels.take_frame.min() / 20 == pytest.approx(end_s, abs=0.06)
    last_s = labels[labels.track == 2].take_frame.max() / 20  # anna's event was still open
    assert last_s > soundfile.info(take / "audio.wav").duration - 0.25


@needs_terminal
def test_keys_work_beside_playback(tmp_path):
    (tmp_path / "rig.toml").write_text(tomlkit.dumps(rig_with_people(["Dog", "cough"])))
    operator = Operator(tmp_path, "--seconds", "2", "--no-calibrate")
    try:
        operator.follow(("T60", "\n"), ("Enter", "\n"), ("1 s left", "2 x"), ("Keep", "y\n"), ("Next: ", ""))
        assert operator.process.wait(10) == 0
    finally:
        operator.process.kill()
    take = tmp_path / "raw/s01/take-001"
    [event] = pd.read_csv(take / "events.csv").to_numpy().tolist()
    assert event == [pytest.approx(0.7, abs=0.4), 2, "anna", "cough"]
    settings = tomllib.loads((take / "take.toml").read_text())
    assert settings["events"] == len(pd.read_csv(take / "playback.csv"))
    assert settings["exclude"] == [[0, pytest.approx(1.7, abs=0.4)]]
    classes = tomllib.loads((take.parent / "session.toml").read_text())["classes"]
    assert classes[:3] == ["Dog", "cough", "alarm"]
    assert "dog" not in classes


def marks_after(presses, planned_s=20):
    lab = Lab.model_validate(rig_with_people())
    keys = MarkKeys(Session(subject="a", classes=lab.classes, rig=lab.rig))
    marks = Marks(planned_s)
    for now_s, key in presses:
        marks = keys.press(key, now_s, marks)
    return marks


def test_events_overlap_and_stay_inside_the_take():
    before_the_take = [(-0.9, " "), (-0.5, " ")]
    overlapping = [(-0.2, " "), (1, "KEY_RIGHT"), (1, "2"), (1, "9"), (1, " "), (2, "KEY_LEFT"), (3, " ")]
    marks = marks_after(before_the_take + overlapping)
    assert marks.events_until(20) == [MadeEvent(0, 3, "anna", "speech"), MadeEvent(1, 20, "ben", "steps")]
    assert marks.events_until(0.5) == [MadeEvent(0, 0.5, "anna", "speech")]


def test_keys_that_are_held_down():
    held_s = np.arange(5, 7.01, 0.04).tolist()
    assert marks_after([(now_s, " ") for now_s in held_s]).open == (MadeEvent(5, 20, "anna", "speech"),)
    marks = marks_after([(now_s, "X") for now_s in [*held_s, 15, 19.5]])
    assert marks.spoilt_until(20) == [(2, 8), (12, 16), (16.5, 20)]
    assert marks.spoilt_until(11) == [(2, 8)]


def test_the_plan_with_no_playback_resumes_and_ignores_played_takes():
    steps = remaining_unplayed_steps(LAB.plan, "a", [])
    assert len(steps) == 45
    assert len({(step.subset, step.split) for step in steps[:9]}) == 9
    done = [step.settings() for step in steps[:4]]
    played = Take(subset="stat", snr_db=6, t60_s=0.12, latency_s=0.05)
    assert remaining_unplayed_steps(LAB.plan, "a", [*done, played]) == steps[4:]
    assert remaining_steps(LAB.plan, "a", done) == remaining_steps(LAB.plan, "a", [])


def test_a_sessions_sources_cannot_change(tmp_path):
    def settings_for(sources):
        lab = Lab.model_validate(rig_with_people(sources=sources))
        return Recorder(lab, tmp_path, Library([], []), Hardware(), Console(), None)._settings("a")

    write_toml(settings_for(SOURCES), tmp_path / "session.toml")
    write_toml(Take(subset="stat"), tmp_path / "take-001/take.toml")
    assert list(settings_for(SOURCES).rig.sources) == ["anna", "ben"]
    with pytest.raises(SixdofError, match=r"rig\.sources"):
        settings_for(dict(reversed(SOURCES.items())))


def test_a_rig_that_cannot_be_recorded_gets_a_remedy(sixdof):
    def refusal(rig, *options):
        Path("rig.toml").write_text(tomlkit.dumps(rig))
        return sixdof("record", "--session", "s01", *options, status=1).stderr

    assert "classes is missing" in refusal(rig_with_people([]), "--no-playback")
    assert "named twice" in refusal(rig_with_people(["speech", "Speech"]))
    rig = rig_with_people()
    outputs = rig["audio"].pop("outputs")
    assert "--no-playback" in refusal(rig)
    del rig["rig"]["loudspeakers"]
    assert "nothing can be played" in refusal(rig, "--sweep")
    rig["audio"]["outputs"] = outputs
    assert "no loudspeakers" in refusal(rig)


def test_a_device_with_no_outputs_is_enough():
    devices = [
        SoundDevice(0, "Glasses", "Core Audio", 18, 0, 48_000),
        SoundDevice(1, "Speakers", "Core Audio", 0, 2, 48_000),
    ]
    assert choose_devices(devices, LAB.without_playback().audio)[0].name == "Glasses"
    with pytest.raises(SixdofError, match=r"has 18 inputs \(found"):
        choose_devices(devices[1:], LAB.without_playback().audio)
