import json
import os
import shutil
import subprocess
import sys
from pathlib import Path

import h5py
import jsonschema
import numpy as np
import pandas as pd
import pytest

import sixdof_data
from sixdof_data.core.lock import writing
from sixdof_data.dataset.shards import checksum
from support.lab import Take


def contents(folder):
    files = (path for path in Path(folder).rglob("*") if path.is_file() and ".sixdof" not in path.parts)
    return {path.relative_to(folder).as_posix(): path.read_bytes() for path in files}


def assert_readable(out):
    data = sixdof_data.load(out)
    for row, recording in zip(data.index.itertuples(), data, strict=True):
        assert checksum(Path(out, row.shard)) == row.shard_xxh128
        assert recording["audio"].shape == (2, row.samples)
        assert Path(out, "labels", f"{row.recording}.csv").exists()


@pytest.fixture
def raw(tmp_path):
    for number in range(3):
        Take(2, number).write(tmp_path / "raw/s01", f"take-{number}", snr_db=6 + number)
    return tmp_path / "raw"


def test_the_layout(tmp_path, build):
    take = Take(62, events=[(59, 61, "B", "rain")])
    out = build(take, subset="STAT.", snr_db=6, t60_s=0.41)
    index = pd.read_parquet(out / "index.parquet")
    assert index[["session", "take", "subject", "subset", "start_s", "duration_s"]].to_numpy().tolist() == [
        ["s01", "take-001", "a", "stat", 0, 60],
        ["s01", "take-001", "a", "stat", 60, 2],
    ]
    last = index.iloc[1]
    assert last.shard.startswith("shards/stat/snr6/t60_0.41/")
    labels = pd.read_parquet(out / "labels.parquet").query("recording == @last.recording")
    assert list(labels.frame) == list(range(20))
    csv = np.loadtxt(out / f"labels/{last.recording}.csv", int, delimiter=",")
    assert np.array_equal(csv, np.rint(labels.iloc[:, 1:7] * [1, 1, 1, 1, 1, 100]))
    with h5py.File(out / last.shard) as shard:
        group = shard[last.recording]
        assert np.array_equal(group["audio"], take.audio[480_000:].T)
        assert group["audio"].chunks is None
        assert np.allclose(group["pose"][:, :3], take.head(60 + (np.arange(40) + 0.5) / 20)[0], atol=1e-3)
        assert group["motion"].shape == (40, 6)
        assert group["labels"].dtype.names == tuple(labels.columns)
        assert np.array_equal(group["labels"]["azimuth_deg"], labels.azimuth_deg)
        assert (shard.attrs["format"], shard.attrs["fps"], list(shard.attrs["classes"])) == (
            2,
            20,
            ["dog", "rain"],
        )
    schema = json.loads((Path(__file__).parents[1] / "schemas/index-row.schema.json").read_text())
    jsonschema.validate(json.loads(last.to_json()), schema)


def test_the_json_schemas_are_current(tmp_path):
    subprocess.run([sys.executable, "-m", "sixdof_schemas", tmp_path], check=True)
    stored = (Path(__file__).parents[1] / "schemas").glob("*.json")
    assert {path.name: path.read_bytes() for path in stored} == contents(tmp_path)


def test_a_rerun_follows_the_raw_folder(tmp_path, raw):
    out = tmp_path / "out"
    before = contents(raw)
    sixdof_data.build_labels(raw, out)
    assert contents(raw) == before
    assert len(sixdof_data.build_labels(raw, out).unchanged) == 3
    (out / "labels/mine.txt").write_text("not sixdof's")
    Take(2, 9).write(raw / "s01", "take-0")
    shutil.rmtree(raw / "s01/take-1")
    report = sixdof_data.build_labels(raw, out, prune=True)
    assert (report.built, report.dropped, report.unchanged) == (
        ["s01/take-0"],
        ["s01/take-0", "s01/take-1"],
        ["s01/take-2"],
    )
    sixdof_data.build_labels(raw, tmp_path / "fresh", workers=2)
    assert contents(out) == contents(tmp_path / "fresh") | {"labels/mine.txt": b"not sixdof's"}


def test_a_rerun_repairs_damage_and_follows_a_new_rate(tmp_path, raw):
    out = tmp_path / "out"
    sixdof_data.build_labels(raw, out)
    whole = contents(out)
    shard = next(out.rglob("*.h5"))
    shard.write_bytes(bytes(shard.stat().st_size))
    (out / "index.parquet").write_text("?")
    assert len(sixdof_data.build_labels(raw, out).built) == 1
    assert contents(out) == whole
    assert len(sixdof_data.build_labels(raw, out, 10).built) == 3
    assert sixdof_data.load(out)[0]["motion"].shape == (20, 6)


def test_building_a_second_session_keeps_the_first(tmp_path, raw):
    Take(2).write(raw / "s02")
    for session in "s01", "s02":
        sixdof_data.build_labels(raw / session, tmp_path / "out")
    assert len(sixdof_data.load(tmp_path / "out")) == 4


def test_a_class_index_means_one_thing(raw, sixdof):
    path = Take(2).write(raw / "s02").parent / "session.toml"
    path.write_text(path.read_text().replace('"dog"', '"cat", "dog"'))
    assert "class index" in sixdof("build-labels", "raw", "out", status=1).stderr
    assert set(sixdof_data.load("out").index.session) == {"s01"}


def test_one_build_at_a_time_and_never_in_a_folder_of_others(tmp_path, raw, sixdof):
    with writing(tmp_path / "out"):
        assert "Another sixdof" in sixdof("build-labels", "raw", "out", status=1).stderr
    (tmp_path / "theirs/labels").mkdir(parents=True)
    assert "name a new folder" in sixdof("build-labels", "raw", "theirs", status=1).stderr


class Killed(BaseException):
    pass


@pytest.mark.parametrize("prune", [False, True])
def test_stopping_at_any_step_of_a_rebuild(tmp_path, raw, monkeypatch, prune):
    """Every rename and delete is a point of death in turn; after it, nothing more reaches the disk."""
    start, out = tmp_path / "start", tmp_path / "out"
    sixdof_data.build_labels(raw, start)
    sixdof_data.split(start)
    Take(2, 9).write(raw / "s01", "take-0")
    shutil.rmtree(raw / "s01/take-1")
    (raw / "s01/take-0").rename(raw / "s01/take-1")
    (raw / "s01/take-2").rename(raw / "s01/take-0")
    sixdof_data.build_labels(raw, shutil.copytree(start, tmp_path / "whole"), prune=prune)
    for steps in range(1000):
        shutil.rmtree(out, ignore_errors=True)
        shutil.copytree(start, out)
        left = iter(range(steps))

        def mortal(call, left=left):
            def step(*arguments, **options):
                if next(left, None) is None:
                    raise Killed
                return call(*arguments, **options)

            return step

        with monkeypatch.context() as patch:
            for name in "replace", "rename", "unlink":
                patch.setattr(os, name, mortal(getattr(os, name)))
            try:
                sixdof_data.build_labels(raw, out, prune=prune)
                break
            except Killed:
                pass
        assert_readable(out)
        sixdof_data.build_labels(raw, out, prune=prune)
        assert contents(out) == contents(tmp_path / "whole")
    assert steps > 20


def test_a_full_disk(tmp_path, raw):
    resource = pytest.importorskip("resource")
    sixdof_data.build_labels(raw, tmp_path / "out")
    Take(30).write(raw / "s01", "long")
    result = subprocess.run(
        [sys.executable, "-m", "sixdof_data", "build-labels", raw, tmp_path / "out"],
        preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_FSIZE, (400_000, 400_000)),
        capture_output=True,
        text=True,
    )
    assert result.returncode == 1
    assert "what was finished is kept" in result.stderr
    assert "Traceback" not in result.stderr
    assert_readable(tmp_path / "out")
    assert sixdof_data.build_labels(raw, tmp_path / "out").built == ["s01/long"]


def test_a_rehearsal_stays_out_of_a_real_dataset(tmp_path, raw):
    path = Take(2).write(raw / "try").parent / "session.toml"
    path.write_text("simulated = true\nrehearsal = true\n" + path.read_text())
    assert "rehearsal" in sixdof_data.build_labels(raw, tmp_path / "out").notes[0]
    assert set(sixdof_data.load(tmp_path / "out").index.session) == {"s01"}
