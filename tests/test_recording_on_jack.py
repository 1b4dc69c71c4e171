"""The real recorder, through real PortAudio and the real OpenVR wrappers."""

import os
import signal
import time
import tomllib

import numpy as np
import pandas as pd
import psutil
import pytest
import scipy.signal
import soundfile
import tomlkit

import sixdof_data
from sixdof_data.programme.plan import TEMPLATE
from support.fake_steamvr import yaw_deg
from support.jack_lab import count_lost, jack_server, start_sixdof, write_rig
from support.lab import kept_s, needs_programs, read_labels, reasons

pytestmark = [needs_programs("jackd"), pytest.mark.alone]
RECORD = ["record", "--session", "s01", "--takes", 1, "--seconds"]


def finish(process, status):
    try:
        output = process.communicate(timeout=40)[0]  # ends only when every child has gone too
    finally:
        process.kill()
    # The dummy server's clock slips when the machine is busy, and the take's check then rightly objects.
    assert process.returncode == (1 if "Alert: audio lost" in output else status), output
    assert "Traceback" not in output
    return output


def wait_for_audio(process, take, seconds):
    while not (take / "audio.wav").exists() or (take / "audio.wav").stat().st_size < seconds * 48_000 * 36:
        assert process.poll() is None, process.stdout.read()
        time.sleep(0.02)


def onset_errors(take):
    audio, _ = soundfile.read(take / "audio.wav")
    for event in pd.read_csv(take / "playback.csv").itertuples():
        clip, _ = soundfile.read(take.parent / event.clip, 9600)
        start = max(round(event.onset_s * 48_000) - 5000, 0)
        found = start + scipy.signal.correlate(audio[start : start + 19_600, 0], clip, "valid").argmax()
        yield found - event.onset_s * 48_000


@pytest.mark.parametrize("bits", [16, 24])
def test_onsets_directions_and_levels(tmp_path, bits):
    write_rig(tmp_path, bits=bits)
    take = tmp_path / "raw/s01/take-001"
    with jack_server() as (_, env):
        process = start_sixdof(tmp_path, env, *RECORD, 5)
        wait_for_audio(process, take, 1)
        (tmp_path / "steamvr-hide").write_text("LHR-LEFT")
        assert "the left tracker is hidden" in finish(process, 0)
    errors = list(onset_errors(take))
    assert len(errors) >= 6
    assert np.abs(errors).max() <= 1
    info = soundfile.info(take / "audio.wav")
    assert (info.frames, info.channels, info.subtype) == (240_000, 18, f"PCM_{bits}")
    settings = tomllib.loads((take / "take.toml").read_text())
    assert settings["complete"]
    assert settings["input_latency_s"] == 0  # the dummy driver claims one period, which is the block itself

    log, clock = pd.read_csv(take / "trackers.csv"), pd.read_csv(take / "clock.csv")
    assert np.median(np.diff(log.time_s[log.tracker == "LHR-TOP"])) < 1 / 100
    assert {"LHB-BASE", "raw-universe"} < set(log.tracker)
    assert set(log.result[log.valid == 0]) == {101}
    sixdof_data.build_labels(tmp_path / "raw", tmp_path / "out")
    labels = read_labels(tmp_path / "out")
    # A is ahead and B on the left. The server's clock may slip here, so take the delay near each label.
    delay_s = (clock.time_s - clock["sample"] / 48_000)[::-1].cummin()[::-1]
    centre_s = (labels.take_frame + 0.5) / 20
    host_s = centre_s + np.interp(centre_s * 48_000, clock["sample"], delay_s)
    assert np.abs(labels.azimuth_deg - (90 * labels.track - yaw_deg(host_s))).quantile(0.95) < 0.5


def kill(process, **_):
    process.kill()


def interrupt(process, **_):
    for _ in range(3):
        os.killpg(process.pid, signal.SIGINT)


def fill_the_disk(process, take, **_):
    psutil.Process(process.pid).rlimit(psutil.RLIMIT_FSIZE, ((take / "audio.wav").stat().st_size + 1001,) * 2)


def stop_the_sound_server(server, **_):
    server.terminate()


def quit_steamvr(take, **_):
    (take.parents[2] / "steamvr-event").write_text("700")


def move_the_room(take, **_):
    (take.parents[2] / "steamvr-event").write_text("801")


@pytest.mark.parametrize(
    ("disaster", "status", "said"),
    [
        (kill, -9, ""),
        (interrupt, 1, "Stopped"),
        (fill_the_disk, 1, "File too large"),
        (stop_the_sound_server, 1, "sound device stopped"),
        (quit_steamvr, 1, "SteamVR"),
        (move_the_room, 1, "moved the room"),
    ],
)
def test_a_take_survives(tmp_path, disaster, status, said):
    write_rig(tmp_path)
    take = tmp_path / "raw/s01/take-001"
    with jack_server() as (server, env):
        process = start_sixdof(tmp_path, env, *RECORD, 60)
        wait_for_audio(process, take, 2)
        struck_s = time.perf_counter()
        disaster(process=process, server=server, take=take)
        assert said in finish(process, status)
    clock, on_disk_s = pd.read_csv(take / "clock.csv"), soundfile.info(take / "audio.wav").duration
    assert struck_s - np.interp(on_disk_s * 48_000, clock["sample"], clock.time_s) < 1
    sixdof_data.build_labels(tmp_path / "raw", tmp_path / "out")
    cuts = pd.read_csv(tmp_path / "out/excluded.csv")
    slips = cuts[cuts.reason.str.match("audio lost|too short")]  # of the dummy server's own clock
    assert kept_s(tmp_path / "out") + (slips.end_s - slips.start_s).sum() > on_disk_s - 0.25

    before = {path: path.read_bytes() for path in take.iterdir()}
    with jack_server() as (_, env):
        assert "take-002: stat, SNR 6 dB" in finish(start_sixdof(tmp_path, env, *RECORD, 1), 0)
    assert before == {path: path.read_bytes() for path in take.iterdir()}


def test_lost_audio_is_announced_and_cut(tmp_path):
    write_rig(tmp_path)
    take = tmp_path / "raw/s01/take-001"
    with jack_server(sync=False, wiring="count") as (_, env):
        process = start_sixdof(tmp_path, env, *RECORD, 5)
        wait_for_audio(process, take, 1.5)
        stream = next(
            one for one in psutil.Process(process.pid).children() if "libjack" in str(one.memory_maps())
        )
        stream.suspend()
        time.sleep(0.2)
        stream.resume()
        assert "ms of audio was lost" in finish(process, 0)
    assert count_lost(soundfile.read(take / "audio.wav", dtype="int16")[0][:, 17], 1024) > 5000
    sixdof_data.build_labels(tmp_path / "raw", tmp_path / "out")
    assert "audio lost" in reasons(tmp_path / "out")


def test_the_preflight_names_every_problem(tmp_path):
    write_rig(tmp_path)
    (tmp_path / "steamvr-hide").write_text("LHR-B")
    with jack_server(wiring="dead") as (_, env):
        output = finish(start_sixdof(tmp_path, env, *RECORD, 2), 1)
    assert "channel 17 (input 18) is dead" in output
    assert "loudspeaker B tracker LHR-B is hidden" in output
    assert not list(tmp_path.glob("raw/s01/take*"))


def test_listing_and_assigning_devices(tmp_path):
    write_rig(tmp_path)
    with jack_server(sync=False) as (_, env):  # a meter needs no server that waits for every client
        output = finish(start_sixdof(tmp_path, env, "devices", "--seconds", 0.3), 0)
    assert "system (JACK Audio Connection Kit): 19 in, 3 out" in output
    assert "LHR-LEFT: tracking, battery 80% (left)" in output
    assert " 17 ...." in output

    order = ["LHR-A", "LHR-TOP", "LHR-RIGHT", "LHR-B", "LHR-LEFT"]
    (tmp_path / "steamvr-wave").write_text("nothing")
    process = start_sixdof(tmp_path, env, "devices", "--assign")
    for serial in order:
        while "wave" not in process.stdout.readline():
            assert process.poll() is None
        (tmp_path / "next").write_text(serial)
        (tmp_path / "next").replace(tmp_path / "steamvr-wave")
    finish(process, 0)
    text = (tmp_path / "rig.toml").read_text()
    rig = tomllib.loads(text)["rig"]
    assert [*rig["head"].values(), *(one["tracker"] for one in rig["loudspeakers"].values())] == order
    assert "Left and right are the wearer's" in text


def test_a_rig_with_no_loudspeakers_needs_no_outputs(tmp_path):
    rig = tomlkit.parse(TEMPLATE.read_text()).unwrap()
    del rig["audio"]["outputs"], rig["rig"]["loudspeakers"], rig["rig"]["microphones"]
    rig["rig"]["sources"] = {"anna": {"tracker": "LHR-A"}}
    (tmp_path / "rig.toml").write_text(tomlkit.dumps({"classes": ["speech"], **rig}))
    take = tmp_path / "raw/s01/take-001"
    with jack_server(wiring="noise", outputs=0) as (_, env):
        (tmp_path / "steamvr-hide").write_text("LHR-A")
        assert "source anna tracker LHR-A is hidden" in finish(start_sixdof(tmp_path, env, *RECORD, 1), 1)
        (tmp_path / "steamvr-hide").unlink()
        output = finish(start_sixdof(tmp_path, env, *RECORD, 2), 0)
    assert "Calibrating" not in output
    assert {path.name for path in take.iterdir()} == {"take.toml", "audio.wav", "trackers.csv", "clock.csv"}
    audio, _ = soundfile.read(take / "audio.wav", dtype="int16")
    assert audio.shape == (96_000, 18)
    assert audio.std(axis=0) / 32768 == pytest.approx(0.01, rel=0.05)
    log = pd.read_csv(take / "trackers.csv")
    assert (log.tracker == "LHR-A").sum() == (log.tracker == "LHR-TOP").sum()
    assert not {"snr_db", "t60_s", "latency_s"} & set(tomllib.loads((take / "take.toml").read_text()))
