"""The driver's latency and buffer, an old SteamVR, and a room with no room setup."""

import sys
import time
from contextlib import nullcontext
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pytest

from sixdof_data import SixdofError
from sixdof_data.cli.recording import read_lab
from sixdof_data.core.toml_files import write_toml
from sixdof_data.programme.plan import TEMPLATE, default_lab
from sixdof_data.rig.resolved import resolve_rig
from sixdof_recorder.capture import AudioCapture, TrackerCapture, wait_for, wait_until_started
from sixdof_recorder.listening import _host_time_s
from sixdof_recorder.monitor import RigState
from sixdof_recorder.portaudio import PortAudio
from sixdof_recorder.preflight import _origin_problems
from sixdof_recorder.recording_day import Recorder
from sixdof_recorder.room_centre import set_room_centre
from sixdof_schemas.raw import Take
from support.fake_steamvr import FakeSteamVR
from support.toy_sound import ToySound

LAB = default_lab()


def test_a_block_is_not_counted_twice_and_a_short_one_makes_no_reading_early():
    with AudioCapture(ToySound(), LAB.audio, -6) as sound:
        wait_for(lambda: sound.stamps.count > 6, sound)
    assert sound.input_latency_s == pytest.approx(0.020)  # 30 ms, of which the block is 10
    stamp = sound.stamps.latest(1)[0]
    assert _host_time_s(sound, stamp["sample"]) <= stamp["time_s"] - 0.0199


@pytest.mark.parametrize(("driver", "age_s"), [("ASIO", 0.03), ("ALSA", 0), ("Windows WASAPI", 0)])
def test_the_buffer_is_asked_for_and_only_a_true_delay_is_passed_on(monkeypatch, driver, age_s):
    asked = {}
    ages_s = []

    class Stream(nullcontext):
        latency = (0.03, 0.05)

        def __init__(self, _rate, **settings):
            asked.update(settings)

        def __enter__(self):
            asked["callback"](np.zeros((512, 18)), np.zeros((512, 2)), 512, None, 0)

    device = {"index": 0, "name": "USB", "hostapi": 0, "default_samplerate": 48_000}
    library = SimpleNamespace(
        query_devices=lambda: [device | {"max_input_channels": 18, "max_output_channels": 2}],
        query_hostapis=lambda _: {"name": driver},
        WasapiSettings=dict,
        Stream=Stream,
    )
    monkeypatch.setitem(sys.modules, "sounddevice", library)
    audio = LAB.audio.model_copy(update={"buffer_samples": 480})
    PortAudio().run(audio, lambda *block: ages_s.append(block[-1]), lambda: False)
    assert asked["latency"] == (0.01, 0.01)
    assert ages_s == [age_s]


def test_the_buffer_has_a_limit_and_no_part_in_a_simulated_sessions_name(tmp_path):
    rig = tmp_path / "rig.toml"
    rig.write_text(TEMPLATE.read_text().replace("# buffer_samples = 1024", "buffer_samples = 4096"))
    assert read_lab(rig).audio.buffer_samples == 4096
    assert repr(read_lab(rig)) == repr(LAB)
    rig.write_text(rig.read_text().replace("4096", "8192"))
    with pytest.raises(SixdofError, match="give 4800 or fewer"):
        read_lab(rig)


@pytest.mark.parametrize("input_latency_s", [None, 0.0, 0.02])
def test_a_session_never_mixes_corrected_and_uncorrected_clocks(tmp_path, input_latency_s):
    (tmp_path / "take-001").mkdir()
    take = Take(subset="stat", snr_db=6, t60_s=0.12, latency_s=0.05, input_latency_s=input_latency_s)
    write_toml(take, tmp_path / "take-001/take.toml")
    recorder = Recorder(LAB, tmp_path, None, None, None, None)
    assert recorder._has_uncorrected_clocks() == (input_latency_s is None)


@pytest.mark.parametrize(("state", "words"), [("old", "too old.*Update"), ("off", "start SteamVR")])
def test_an_old_steamvr_is_told_from_one_that_is_off(tmp_path, monkeypatch, state, words):
    monkeypatch.chdir(tmp_path)
    Path("steamvr-state").write_text(state)
    with TrackerCapture(FakeSteamVR()) as trackers, pytest.raises(SixdofError, match=words):
        wait_until_started(trackers)


def test_the_centre_is_set_where_a_base_station_is_the_origin(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    Path("steamvr-state").write_text("no room setup")
    rig = Path("rig.toml")
    rig.write_text(TEMPLATE.read_text())
    with TrackerCapture(FakeSteamVR()) as trackers:
        set_room_centre(trackers, rig, "a", -0.4)
        # A stands at [0, 1.6, -2], and the base station at [2, 2.4, 2].
        assert read_lab(rig).rig.room_centre == pytest.approx([-2, -1.2, -4])
        written = rig.read_text()
        assert "Left and right are the wearer's" in written

        time.sleep(0.1)
        state = RigState(trackers, resolve_rig(LAB.rig))
        assert "0.8 m below" in _origin_problems(state, LAB)[0]
        assert _origin_problems(state, read_lab(rig)) == []

        # The fake's head swings to and fro, and all but rests at each end. Begin before mid-swing.
        time.sleep(-(time.perf_counter() + 0.6) % (np.pi / 1.5))
        for name, words in ("left", "LHR-LEFT moved"), ("LHR-X", "LHR-X is off"):
            with pytest.raises(SixdofError, match=words):
                set_room_centre(trackers, rig, name, 0)
    assert rig.read_text() == written
