"""Raw files as people and their gear write them, and broken ones."""

import re
import shutil

import h5py
import numpy as np
import pandas as pd
import pytest
import soundfile

import sixdof_data
from support.lab import SHARED, Take, kept_s, needs_real_data, read_labels


def stored_audio(out):
    row = pd.read_parquet(out / "index.parquet").iloc[0]
    with h5py.File(out / row.shard) as shard:
        return shard[row.recording]["audio"][:]


def assert_audio_is_kept(tmp_path, folder, dtype):
    sixdof_data.build_labels(folder.parent, tmp_path / "out")
    expected, rate = soundfile.read(folder / "audio.wav", dtype=dtype, always_2d=True)
    stored = stored_audio(tmp_path / "out")
    assert stored.dtype == dtype
    assert len(expected) - stored.shape[1] < rate / 20
    assert np.array_equal(stored, expected[: stored.shape[1]].T)
    as_float = soundfile.read(folder / "audio.wav", stored.shape[1], dtype="float32", always_2d=True)[0]
    assert np.array_equal(sixdof_data.load(tmp_path / "out")[0]["audio"], as_float.T)


@pytest.mark.parametrize("container", ["WAV", "WAVEX", "RF64"])
@pytest.mark.parametrize(
    ("subtype", "dtype"), [("PCM_16", "int16"), ("PCM_24", "int32"), ("FLOAT", "float32")]
)
def test_audio_is_stored_without_loss(tmp_path, container, subtype, dtype):
    folder = Take(2).write(tmp_path / "s")
    sound = np.random.default_rng(0).uniform(-1, 1, (44_101, 3))
    soundfile.write(folder / "audio.wav", sound, 22_050, subtype, format=container)
    assert_audio_is_kept(tmp_path, folder, dtype)


@needs_real_data
@pytest.mark.parametrize("name", ["nuendo_3OA.wav", "sounddevices_A101_1_1.WAV", "sounddevices_A101_3.WAV"])
def test_field_recorders_files(tmp_path, name):
    folder = Take(6).write(tmp_path / "s")
    shutil.copyfile(SHARED / "data/wav" / name, folder / "audio.wav")
    assert_audio_is_kept(tmp_path, folder, "int32")


def test_a_header_that_was_never_finished(tmp_path):
    take = Take(2)
    path = take.write(tmp_path / "s") / "audio.wav"
    data = path.read_bytes()
    path.write_bytes(data[:40] + bytes(4) + data[44:] + b"\x01")
    sixdof_data.build_labels(tmp_path / "s", tmp_path / "out")
    assert np.array_equal(stored_audio(tmp_path / "out"), take.audio.T)


RESAVES = {
    "bom and crlf": lambda text: "\ufeff" + text.replace("\n", "\r\n"),
    "semicolons and decimal commas": lambda text: text.replace(",", ";").replace(".", ","),
    "tabs": lambda text: text.replace(",", "\t"),
    "spaces": lambda text: text.replace(",", " , "),
    "capitals": str.upper,
    "title and empty rows": lambda text: "Tuesday's take\n\n" + text.replace("\n", "\n,,\n\n", 2),
}


@pytest.mark.parametrize("resave", RESAVES)
def test_tables_as_spreadsheets_save_them(tmp_path, build, resave):
    clean = read_labels(build(Take(3, drift=1e-4)))
    for path in (tmp_path / "raw/s01/take-001").glob("*.csv"):
        path.write_bytes(RESAVES[resave](path.read_text()).encode())
    assert sixdof_data.build_labels(tmp_path / "raw", tmp_path / "out").built
    pd.testing.assert_frame_equal(read_labels(tmp_path / "out"), clean)


@pytest.mark.parametrize(
    ("name", "change", "said"),
    [
        ("playback.csv", lambda data: data.replace(b"B,dog", b"B,dgo"), ["line 3", "'dgo'", "'dog'"]),
        ("playback.csv", lambda data: data.replace(b"0,2,B", b"2,1,B"), ["line 3", "not after"]),
        ("playback.csv", lambda data: data.replace(b"0,2,B", b"0,2 s,B"), ["line 3", "plain number"]),
        ("playback.csv", lambda data: data.replace(b"class", b"kind"), ["column class"]),
        ("playback.csv", lambda data: data.replace(b"0,2,B", b"#REF!,2,B"), ["line 3", "#REF!"]),
        ("playback.csv", None, ["is missing"]),
        (
            "trackers.csv",
            lambda data: re.sub(b"top|left|right", b"hat", data),
            ["'top'", "is missing", "hat"],
        ),
        ("trackers.csv", lambda data: data.replace(b",1\n", b",0\n"), ["no valid reading"]),
        ("trackers.csv", lambda data: bytes(range(256)) * 9, ["UTF-8"]),
        ("trackers.csv", lambda data: b"", ["no header"]),
        ("audio.wav", lambda data: data[:30_000], ["cut short"]),
        ("audio.wav", lambda data: data[100:], ["not readable audio"]),
        ("take.toml", lambda data: data.replace(b"6DoF", b"7DoF"), ["subset", "7DoF"]),
        ("take.toml", lambda data: data.replace(b"snr_db", b"snr"), ["'snr'", "'snr_db'"]),
        ("take.toml", lambda data: data.replace(b"0.3", b"0,3"), ["line 3"]),
    ],
)
def test_a_bad_take_is_named_and_the_others_are_built(tmp_path, sixdof, name, change, said):
    Take(2).write("raw/s01", "good")
    path = Take(2).write("raw/s01", "bad") / name
    path.write_bytes(change(path.read_bytes())) if change else path.unlink()
    message = sixdof("build-labels", "raw", "out", status=1).stderr
    assert all(words in message for words in [str(path), *said]), message
    assert list(sixdof_data.load("out").index["take"]) == ["good"]
    assert list(pd.read_csv("out/excluded.csv")["take"]) == ["bad"]


def test_millimetres_are_refused(build):
    take = Take(2)
    take.log[["x", "y", "z"]] *= 1000
    with pytest.raises(sixdof_data.SixdofError, match="in metres"):
        build(take)


def test_a_log_cut_off_in_a_line(tmp_path):
    path = Take(2).write(tmp_path / "s") / "trackers.csv"
    path.write_bytes(path.read_bytes()[:-40])
    sixdof_data.build_labels(tmp_path / "s", tmp_path / "out")
    assert kept_s(tmp_path / "out") == 2


def test_names_stay_text(sixdof):
    Take(2).write("raw/=被験者 1.a", "=SUM(1) é")
    Take(2).write("raw/=被験者 1.a", "=SUM(2)", rejected=True)
    sixdof("build-labels", "raw", "out")
    index = sixdof_data.load("out").index
    assert (index.session[0], index["take"][0]) == ("=被験者 1.a", "=SUM(1) é")
    assert index.recording[0].isascii()
    assert pd.read_csv("out/excluded.csv")["take"][0] == "'=SUM(2)"
