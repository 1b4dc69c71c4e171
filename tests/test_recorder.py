import os
import subprocess
import sys
import tomllib
from collections import Counter
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import soundfile

import sixdof_data
from sixdof_data import SixdofError
from sixdof_data.core.audibility import audible_samples
from sixdof_data.core.wav import open_audio
from sixdof_data.programme.clips import open_library, stage
from sixdof_data.programme.plan import default_lab, remaining_steps
from sixdof_data.programme.schedule import Feeds, draw_schedule
from sixdof_data.simulation.sounds import built_in_library
from sixdof_data.takes.take_writer import TakeWriter, start_take
from sixdof_recorder.console import Console
from sixdof_recorder.hardware import Hardware
from sixdof_recorder.portaudio import SoundDevice, choose_devices
from sixdof_recorder.recording_day import Recorder
from sixdof_recorder.rehearsal import INPUT_LATENCY_S, ROUND_TRIP
from sixdof_recorder.review import Review
from sixdof_schemas.raw import Take
from support import sabotage
from support.jack_lab import write_rig
from support.lab import SHARED, angle_deg, needs_real_data, read_labels, vectors

LAB = default_lab()


def worst_errors_deg(dataset):
    """By take, against what the rehearsal's scene did."""
    errors_deg = {}
    for name, labels in read_labels(dataset).groupby("take"):
        truth = pd.read_csv(f"raw/s01/{name}/truth.csv")
        matched = labels[["take_frame", "track"]].merge(truth.rename(columns={"frame": "take_frame"}))
        assert len(matched) == len(labels) > 0.9 * len(truth)
        errors_deg[name] = angle_deg(vectors(labels), vectors(matched)).max()
    return errors_deg


def test_rehearsal_to_loader(sixdof):
    recorded = sixdof("record", "--session", "s01", "--rehearse", "--takes", 3, "--seconds", 3)
    assert "ok; the sound confirms" in recorded.stdout
    sixdof("build-labels", "raw", "out")
    sixdof("split")
    assert sixdof_data.load(split="train").windows(1)[0]["audio"].shape == (18, 48_000)
    assert "Calibrating raw" in recorded.stdout
    for name, error_deg in worst_errors_deg("out").items():
        assert error_deg < 0.5
        take = tomllib.loads(Path(f"raw/s01/{name}/take.toml").read_text())
        assert take["latency_s"] == pytest.approx(ROUND_TRIP / 48_000, abs=3e-4)  # measured through the air
        assert take["measured_snr_db"] == pytest.approx(take["snr_db"], abs=2)
        assert take["input_latency_s"] == pytest.approx(INPUT_LATENCY_S)

    for path in Path("raw/s01").glob("*/clock.csv"):  # as if the driver's latency had been ignored
        with sabotage.editing(path) as clock:
            clock["time_s"] += INPUT_LATENCY_S
    sixdof("build-labels", "raw", "late", "--no-verify")
    assert max(worst_errors_deg("late").values()) > 1
    assert (
        "another value of `subject`"
        in sixdof("record", "--session", "s01", "--rehearse", "--subject", "b", status=1).stderr
    )


@pytest.mark.skipif(sys.platform == "win32", reason="needs a pseudo-terminal")
def test_an_operator_rejects_a_take_and_repeats_it(tmp_path):
    operator, terminal = os.openpty()
    command = [
        sys.executable,
        "-m",
        "sixdof_data",
        *["record", "--session", "s01", "--rehearse", "--takes", "1", "--seconds", "2"],
    ]
    env = os.environ | {"TERM": "xterm"}
    process = subprocess.Popen(
        command, cwd=tmp_path, stdin=terminal, stdout=terminal, stderr=terminal, env=env
    )
    os.close(terminal)
    screen = ""
    seen = 0
    script = [
        ("wearer?", "Zoë"),
        ("T60 0.12", ""),
        ("Enter", ""),
        ("Keep", "n"),
        ("Enter", ""),
        ("Keep", "y"),
        ("Next", ""),
    ]
    for prompt, answer in script:
        while prompt not in screen[seen:]:
            screen += os.read(operator, 1 << 16).decode(errors="ignore")
        seen = len(screen)
        os.write(operator, f"{answer}\n".encode())
    assert process.wait(10) == 0
    assert all(words in screen for words in ("azimuth", "LHR-TOP: tracking", "s left", " dB"))
    sixdof_data.build_labels(tmp_path / "raw", tmp_path / "out")
    assert sixdof_data.load(tmp_path / "out").index[["take", "subject"]].to_numpy().tolist() == [
        ["take-002", "Zoë"]
    ]
    assert (tmp_path / "raw/s01/take-001/audio.wav").exists()


def test_without_a_terminal_it_stops_where_the_room_must_change(tmp_path, monkeypatch):
    plan = LAB.plan.model_copy(update={"subsets": ["stat"], "snr_db": [20], "takes": 1})
    rooms_s = []
    monkeypatch.setattr(Recorder, "_until_kept", lambda _, __, step, ___: rooms_s.append(step.t60_s))
    lab = LAB.model_copy(update={"plan": plan})
    recorder = Recorder(lab, tmp_path, built_in_library(), Hardware(), Console(), Review(tmp_path, Console()))
    with pytest.raises(SixdofError, match=r"T60 0\.3 s"):
        recorder.run("a")
    assert rooms_s == [0.12]


def test_missing_things_get_a_remedy(sixdof):
    assert "sixdof init" in sixdof("record", "--session", "s01", status=1).stderr
    sixdof("init")
    assert "exists already" in sixdof("init", status=1).stderr
    assert "no clips" in sixdof("record", "--session", "s01", status=1).stderr
    assert "SteamVR" in sixdof("devices", "--assign", status=1).stderr
    sixdof("record", "--session", "../s01", status=2)


def test_without_portaudio():
    code = "import ctypes.util, sixdof_data.cli as c; ctypes.util.find_library = {}.get; c.main(['devices'])"
    result = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True)
    assert "libportaudio2" in result.stderr
    assert "Traceback" not in result.stderr


def test_choosing_among_a_windows_machines_devices():
    devices = [
        SoundDevice(0, "Analog (Fireface)", "Windows WASAPI", 20, 0, 48_000),
        SoundDevice(1, "Speakers (Fireface)", "Windows WASAPI", 0, 8, 48_000),
        SoundDevice(2, "Speakers (Realtek)", "Windows WASAPI", 0, 2, 48_000),
        SoundDevice(3, "ASIO Fireface", "ASIO", 20, 20, 48_000),
    ]

    def chosen(**given):
        return [one.index for one in choose_devices(devices, LAB.audio.model_copy(update=given))]

    assert chosen() == [3, 3]
    assert chosen(host_api="wasapi", device="fireface") == [0, 1]
    with pytest.raises(SixdofError, match="output_device"):
        chosen(host_api="wasapi")
    with pytest.raises(SixdofError, match="18 inputs"):
        chosen(device="Realtek")


def test_the_plan_is_balanced_and_resumes():
    steps = remaining_steps(LAB.plan, "a", [])
    assert set(Counter((step.subset, step.snr_db, step.t60_s) for step in steps).values()) == {15}
    assert [step.t60_s for step in steps] == sorted(step.t60_s for step in steps)
    assert len({(step.subset, step.snr_db, step.t60_s, step.split) for step in steps}) == 81
    assert remaining_steps(LAB.plan, "a", [step.settings() for step in steps[:40]]) == steps[40:]


def test_pools_never_change_and_a_copy_shares_its_originals(tmp_path):
    write_rig(tmp_path)
    library = open_library(tmp_path / "clips", tmp_path / "raw")
    library.keep_pools(tmp_path / "raw/s01")
    before = {clip.name: clip.pool for clip in library.clips}
    assert Counter(before.values()) == {"train": 2, "valid": 2, "test": 2}
    (tmp_path / "clips/hiss/copy.FLAC").write_bytes((tmp_path / "clips/hiss/0.flac").read_bytes())
    (tmp_path / "clips/hiss/._0.flac").write_text("a Mac's resource fork")
    (tmp_path / "clips/hiss/Test").mkdir()
    for number in range(20):
        folder = tmp_path / "clips/hiss" / ("Test" if number == 0 else "")
        soundfile.write(folder / f"new{number}.wav", np.sin(np.arange(999) * (number + 1)), 8000)
    after = {clip.name: clip.pool for clip in open_library(tmp_path / "clips", tmp_path / "raw").clips}
    assert before.items() <= after.items()
    assert after[str(tmp_path / "clips/hiss/copy.FLAC")] == after[str(tmp_path / "clips/hiss/0.flac")]
    assert after[str(tmp_path / "clips/hiss/Test/new0.wav")] == "test"
    (tmp_path / "clips/hiss/broken.wav").write_text("RIFF")
    with pytest.raises(SixdofError, match=r"broken\.wav is not readable"):
        open_library(tmp_path / "clips", tmp_path / "raw")


@needs_real_data
def test_real_clips_are_levelled_faded_and_capped(tmp_path):
    for clip in open_library(SHARED / "data/clips", tmp_path).clips[::3]:
        sound, rate = soundfile.read(tmp_path / stage(clip, tmp_path, LAB.playback, 48_000)[0])
        peak_db, level_db = 20 * np.log10([np.abs(sound).max(), sound[audible_samples(sound, rate)].std()])
        assert (rate, sound[0], sound[-1]) == (48_000, 0, 0)
        assert peak_db < -8.99
        assert level_db == pytest.approx(-26, abs=0.1) or peak_db > -9.01


def test_the_schedule(tmp_path):
    def draw():
        pool = [clips[:2] for clips in built_in_library().pool("test")]
        return draw_schedule(np.random.default_rng(0), pool, tmp_path, LAB.playback, 5, 8000, 8000 * 200)

    cues = draw()
    assert cues == draw()
    counts = Counter(cue.class_name for cue in cues)
    assert len(counts) == 12
    assert max(counts.values()) - min(counts.values()) <= 1
    power, _ = Feeds(cues, tmp_path, 5).by_block(8000 * 200, 8000)
    assert (power > 0).sum(axis=0).max() == 2
    assert power.any(axis=1).all()


def test_a_take_passes_4_gib(tmp_path):
    start_take(tmp_path, Take(subset="stat", snr_db=0, t60_s=0), 48_000, 18, 16)
    block = np.arange(1800, dtype=np.int16).reshape(100, 18)
    almost = 2**32 // 36 - 150
    with TakeWriter(tmp_path, 48_000, 18, 16) as writer:
        os.truncate(tmp_path / "audio.wav", 80 + almost * 36)  # a sparse file
        writer.samples = almost
        for blocks, container in (1, "WAV"), (2, "RF64"):
            writer.add_audio(block)
            info = soundfile.info(tmp_path / "audio.wav")
            assert (info.format, info.frames) == (container, almost + 100 * blocks)
    assert np.array_equal(open_audio(tmp_path / "audio.wav").read(almost + 100, almost + 200), block.T)
    (tmp_path / "audio.wav").unlink()


def test_clips_that_are_already_divided(tmp_path):
    for number, place in enumerate(["Train/dog", "val/dog", "test/dog", "Train/train"]):
        (tmp_path / place).mkdir(parents=True)
        soundfile.write(tmp_path / place / "a.wav", np.sin(np.arange(999) * (number + 1)), 8000)
    clips = open_library(tmp_path, tmp_path / "raw").clips
    assert {(clip.class_name, clip.pool) for clip in clips} == {
        ("dog", "train"),
        ("dog", "valid"),
        ("dog", "test"),
        ("train", "train"),
    }
