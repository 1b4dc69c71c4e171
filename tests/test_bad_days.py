"""A seeded few of the trials in bad_days.py, and particular accidents."""

import os
import shutil
import sys
import tarfile
from pathlib import Path
from unittest.mock import Mock

import h5py
import numpy as np
import pandas as pd
import pytest
import soundfile

import sixdof_data
from sixdof_data import SixdofError
from sixdof_data.core import atomic
from sixdof_data.exchange.gear.channels import write_audio
from support.bad_days import OPEN, SEALED, WRITING, digests, run
from support.lab import Take

pytestmark = pytest.mark.xdist_group("workshop")
posix = pytest.mark.skipif(sys.platform != "linux", reason="needs Linux's signals, limits or file names")


@posix
@pytest.mark.parametrize("name", ["simulate in workers", "rebuild", "import take"])
def test_a_kill(workshop, name):
    workshop.kill(WRITING[name], np.random.default_rng(list(name.encode())), ["one"])


@posix
@pytest.mark.parametrize("name", ["rebuild", "export release"])
def test_a_full_disk(workshop, name):
    workshop.fill_disk(WRITING[name], np.random.default_rng(list(name.encode())))


@pytest.mark.parametrize("pattern", SEALED | OPEN)
def test_damage(workshop, pattern):
    rng = np.random.default_rng(list(pattern.encode()))
    for _ in range(2):
        workshop.damage(pattern, rng)


def flip(path, at):
    status = path.stat()
    with path.open("r+b") as file:
        file.seek(at)
        byte = file.read(1)[0]
        file.seek(at)
        file.write(bytes([byte ^ 1]))
    os.utime(path, ns=(status.st_atime_ns, status.st_mtime_ns))


@pytest.mark.parametrize("array", ["audio", "pose", "motion", "imu", "labels"])
def test_one_wrong_bit_in_a_shard_is_never_passed_on(workshop, array):
    workshop.reset()
    row = sixdof_data.load(out := workshop.folder / "out", split="train").index.iloc[0]
    flip(out / row.shard, row[f"{array}_offset"] + 41)
    commands = ["check out", "export dcase out new", "export 6dof out new", "export release out new"]
    commands += ["split out --to new", "predict runs/first out new --split train"]
    commands += ["train out new --no-cache --epochs 1"] + ["features out --kind mel_gcc"] * (array == "audio")
    for command in commands:
        result = run(command, workshop.folder)
        assert (result.exit_code, Path(row.shard).name in result.output) == (1, True), command
    data = sixdof_data.load(out, recording=row.recording)
    with pytest.raises(SixdofError, match="is damaged"):
        data.verify() if array == "audio" else data.windows(1)[0]
    (out / row.shard).unlink()  # the remedy that was given
    assert sixdof_data.build_labels(workshop.folder / "raw", out).built == [f"{row.session}/{row['take']}"]
    assert digests(out) == {name[4:]: one for name, one in workshop.before.items() if name.startswith("out/")}


def test_a_damaged_feature_file_is_made_again(workshop):
    workshop.reset()
    flip(path := next(workshop.folder.glob("out/features/*/*.npy")), 999)
    assert np.load(path).shape == (7, 160, 64)
    assert run("features out --mirror", workshop.folder).exit_code == 0
    assert workshop.before.items() <= digests(workshop.folder).items()


def test_inputs_may_be_read_only(workshop, monkeypatch):
    """Permissions do not bind root, so this watches for writing."""
    workshop.reset()
    inputs = [workshop.folder / name for name in ("raw", "out", "runs", "dcase", "6dof", "gear")]

    def changes_ns():
        return [path.stat().st_ctime_ns for top in inputs for path in [top, *sorted(top.rglob("*"))]]

    before, access = changes_ns(), os.access
    monkeypatch.setattr(os, "access", lambda path, mode: mode != os.W_OK and access(path, mode))
    names = ["build", "export dcase", "export release", "import 6dof", "import take", "predict"]
    for command in "split out --by session --to new", "train out new --epochs 1", *map(WRITING.get, names):
        assert run(command, workshop.folder).exit_code == 0, command
        shutil.rmtree(workshop.folder / "new")
    assert changes_ns() == before


def test_names_stay_text_from_start_to_end(sixdof):
    name = "../<script>=1+1"
    for number in range(3):
        take = Take(2, number, events=[(0, 2, "A", name)]).write("raw/s", f"<b>{number}", subject=name)
    settings = take.parent / "session.toml"
    settings.write_text(settings.read_text().replace("dog", name))
    Take(2).write("raw/t", subject="b")
    (Path("raw/t/session.toml")).write_text(settings.read_text().replace(name, "b", 1))
    Path("raw/t/take-001/playback.csv").write_bytes((take / "playback.csv").read_bytes())
    sixdof("build-labels", "raw", "in/out")
    sixdof("split", "in/out")
    sixdof("split", "in/out", "--by", "subject", "--hold-out", name)
    sixdof("check", "in/out", "--report", "in/report.html")
    for kind in "6dof", "release":
        sixdof("export", kind, "in/out", f"in/{kind}")
    assert {path.name for path in Path().iterdir()} == {"raw", "in"}
    assert not [path for path in Path("in").rglob("*") if "<" in path.name]
    for page in "in/report.html", "in/release/README.md":
        assert "<script>=" not in Path(page).read_text("utf-8")
    assert sixdof_data.load("in/out").classes[0] == name


@posix
def test_a_name_that_is_not_text(sixdof):
    Take(1).write("raw/s").rename(name := os.fsdecode(b"raw/s/caf\xe9"))
    for path in "raw", name:
        assert "is not UTF-8; rename it" in sixdof("check", path, status=1).stderr


@pytest.mark.parametrize(
    ("command", "said"),
    [
        ("evaluate out tested --split valid", "--scheme take --split test"),
        ("evaluate tested out", "predictions second"),
        ("predict runs/first gear/mics.wav new", "raw take's folder"),
        ("train out rig.toml", "is a file"),
        ("build-labels raw rig.toml", "is a file"),
        ("train out runs/first --seconds 1", "begun with epochs 1"),
    ],
)
def test_a_newcomers_slip(workshop, command, said):
    workshop.reset()
    run("predict runs/first out tested", workshop.folder)
    assert said in run(command, workshop.folder).stderr


def test_ctrl_c_says_that_work_remains(sixdof, monkeypatch):
    monkeypatch.setattr(os, "fsync", Mock(side_effect=KeyboardInterrupt))
    assert "the same command goes on" in sixdof("simulate", "raw", "--minutes", 0.02, status=1).stderr


def test_a_suggested_command_can_be_pasted(sixdof):
    said = sixdof("simulate", "my raw; x", "--minutes", 0.02, "--channels", 0).stdout
    assert run(said.split("Next: sixdof ")[1], ".").exit_code == 0


def test_a_playback_log_or_a_clip_that_was_cut_short(workshop):
    for pattern, said in ("take-001/playback.csv", "has 0 of its"), ("clips/*/*.wav", "is cut short"):
        workshop.reset()
        for path in (workshop.folder / "spare/s01").glob(pattern):
            data = path.read_bytes()
            path.write_bytes(data[: data.index(b"\n") + 1 if path.suffix == ".csv" else len(data) // 2])
        assert said in run("build-labels spare new", workshop.folder).stderr


def test_an_mp3_has_no_holes(tmp_path):
    soundfile.write(tmp_path / "a.mp3", 0.3 * np.sin(np.arange(288_000) * 0.0576), 48_000)
    write_audio(tmp_path / "a.mp3", tmp_path / "a.wav")
    assert np.allclose(
        soundfile.read(tmp_path / "a.wav")[0], soundfile.read(tmp_path / "a.mp3")[0], atol=1e-5
    )


def test_a_shard_that_the_user_has_open(build):
    out = build(Take(1))
    with h5py.File(next(out.rglob("*.h5"))):
        assert sixdof_data.check(out).ok


def test_a_rename_waits_for_a_virus_scanner(tmp_path, monkeypatch):
    refusals, replace = [PermissionError(13, "in use")] * 2, os.replace

    def scanned(*paths):
        if refusals:
            raise refusals.pop()
        replace(*paths)

    monkeypatch.setattr(os, "replace", scanned)
    atomic.write_text(tmp_path / "take.toml", "complete")
    assert (tmp_path / "take.toml").read_text() == "complete"


def test_of_two_writers_of_a_folder_the_later_wins_whole(tmp_path):
    def write(folder, name):
        atomic.write_text(folder / "part" / name, name)

    with pytest.raises(SixdofError, match="taken over"), atomic.atomic_folder(tmp_path / "a") as early:
        write(early, "first")
        with atomic.atomic_folder(tmp_path / "a") as late:
            write(early, "second")
            write(late, "own")
    assert [path.name for path in tmp_path.rglob("*")] == ["a", "part", "own"]


def test_data_of_release_0_1_0(sixdof):
    """Three takes in which the wearer faces left, and rain sounds 2 m to the front."""
    with tarfile.open(Path(__file__).parent / "data/0.1.0.tar.xz") as archive:
        archive.extractall(filter="data")
    splits = pd.read_csv("out/splits/all.csv")
    for built in "as it was", "again":
        window = sixdof_data.load("out", take="take-2").windows(0.5)[0]
        assert np.allclose(window["labels"][5], [[1, 0, -90, 0, 2]], atol=1e-3)
        assert (window["audio"][:, 7] * 32768).tolist() == [9, -12]
        assert sixdof_data.check("out").ok
        sixdof("export", "6dof", "out", built)
        sixdof("build-labels", "raw", "out")
        assert pd.read_csv("out/splits/all.csv").equals(splits)
    old, new = digests("as it was"), digests("again")
    assert old.keys() == new.keys()
    for name in (name for name in old if old[name] != new[name]):  # poses are estimated anew
        assert "head_tracker" in name
        pd.testing.assert_frame_equal(
            *(pd.read_csv(f"{top}/{name}") for top in ("as it was", "again")), atol=1e-6
        )
    assert all(sixdof_data.load("out").index.checksums)


RESAVES = {
    "old mac lines": lambda text: text.replace("\n", "\r"),
    "semicolons and decimal commas": lambda text: text.replace(",", ";").replace(".", ","),
    "a title": lambda text: "Tuesday's walk\n\n" + text,
    "spaces": lambda text: text.replace(",", ", "),
}


@pytest.mark.parametrize("pattern", ["gear/motive.csv", "6dof/train/head_tracker/*1_T.csv"])
def test_other_gears_logs_as_spreadsheets_save_them(workshop, pattern):
    results = []
    for resave in str, *RESAVES.values():
        workshop.reset()
        (path := next(workshop.folder.glob(pattern))).write_bytes(resave(path.read_text()).encode())
        assert run(OPEN.get(pattern, [WRITING["import 6dof"]])[0], workshop.folder).exit_code == 0
        results.append(digests(workshop.folder / "new"))
    assert results == results[:1] * len(results)


def test_a_subject_is_one_person_however_the_accent_is_stored(sixdof):
    for session, subject in enumerate(["Zo\u00eb", "zoe\u0308", "b"]):
        Take(1, session).write(f"raw/{session}", subject=subject)
    sixdof("build-labels", "raw", "out")
    held = sixdof_data.split("out", by="subject", hold_out="Zo\u00eb").recordings
    assert held.split.tolist() == ["test", "test", "train"]
