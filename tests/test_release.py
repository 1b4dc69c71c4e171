import hashlib
import json
import tarfile
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import sixdof_data
from support.lab import TONES, Take


def test_a_release(takes, sixdof, tmp_path):
    import mlcroissant

    Path("credits.txt").write_text("Clips by the lab.")
    options = [
        "--max-gb",
        0.0015,
        "--without-subject",
        "zed",
        "--license",
        "CC-BY-4.0",
        "--credits",
        "credits.txt",
    ]
    sixdof("export", "release", "out", "r", "--name", "Walks <b>", *options)
    for path in filter(Path.is_file, Path("r").rglob("*")):
        assert b"Zed" not in path.read_bytes()
        assert path.stat().st_size <= 1.5e6
    for digest, name in map(str.split, Path("r/SHA256SUMS").read_text().splitlines()):
        assert hashlib.sha256(Path("r", name).read_bytes()).hexdigest() == digest
    card = Path("r/README.md").read_text("utf-8")
    assert all(
        words in card
        for words in ("# Walks &#60;b", "| 6DoF | 20.0 | 0.41 | 1 |", "left and right: 0 of 2", "by the lab")
    )
    described = mlcroissant.Dataset(tmp_path / "r/croissant.json")
    assert len(list(described.records("labels"))) == 300
    archives = list(Path("r").glob("*.tar"))
    assert len(archives) == 3
    for path in archives:
        with tarfile.open(path) as archive:
            archive.extractall("r", filter="data")
    sixdof("check", "r")
    assert np.array_equal(*(sixdof_data.load(folder, split="test")[0]["audio"] for folder in ("r", "out")))
    assert (
        "no subject 'bob'"
        in sixdof("export", "release", "out", "x", "--without-subject", "bob", status=1).stderr
    )


@pytest.fixture
def load_dataset(tmp_path, monkeypatch):
    """Hugging Face's own loader, kept off the network."""
    import datasets

    monkeypatch.setattr(datasets.config, "HF_HUB_OFFLINE", True)
    monkeypatch.setattr(datasets.config, "HF_UPDATE_DOWNLOAD_COUNTS", False)

    def load(folder, name=None):
        return datasets.load_dataset(str(tmp_path / folder), name, cache_dir=str(tmp_path / "cache"))

    return load


@pytest.fixture
def distinct_takes(sixdof):
    """One take a split. Each has noise of its own, since takes that sound alike share a split."""
    plan = [("ann", "train", 0.3), ("ann", "test", 0.41), ("Zed", "valid", 0.5)]
    for number, (subject, split, t60_s) in enumerate(plan):
        take = Take(6, number, events=[(1, 3, "A", "dog")])
        take.write(f"raw/{subject}", f"t{number}", subject=subject, split=split, t60_s=t60_s)
    sixdof("build-labels", "raw", "out")
    sixdof("split")


def column_by_split(loaded, column):
    return {split: set(rows[column]) for split, rows in loaded.items()}


def test_hugging_face_sees_the_real_splits(distinct_takes, sixdof, load_dataset):
    sixdof("split", "--by", "subject", "--hold-out", "Zed")
    sixdof("export", "release", "out", "r")

    recordings = load_dataset("r")
    assert column_by_split(recordings, "take") == {"train": {"t0"}, "test": {"t1"}, "valid": {"t2"}}
    labels = load_dataset("r", "labels")
    assert column_by_split(labels, "recording") == column_by_split(recordings, "recording")
    assert sum(labels.num_rows.values()) == len(pd.read_parquet("out/labels.parquet"))

    subjects = column_by_split(load_dataset("r", "recordings-subject-Zed"), "subject")
    assert subjects.pop("test") == {"Zed"}
    assert set().union(*subjects.values()) == {"ann"}


def test_a_release_of_test_takes_alone_has_no_training_split(distinct_takes, sixdof, load_dataset):
    sixdof("export", "release", "out", "r", "--t60", 0.41)
    assert column_by_split(load_dataset("r"), "take") == {"test": {"t1"}}


def test_croissant_names_the_licence_creators_and_address(takes, sixdof, tmp_path):
    import mlcroissant

    url = "https://example.org/walks"
    options = ["--license", "CC-BY-4.0", "--creator", "Zoë <b>", "--organization", "A lab", "--url", url]
    assert "Note" not in sixdof("export", "release", "out", "r", *options).stdout

    metadata = mlcroissant.Dataset(tmp_path / "r/croissant.json").metadata
    assert metadata.url == url
    assert metadata.license == ["CC-BY-4.0"]
    assert [creator.name for creator in metadata.creators] == ["Zoë <b>", "A lab"]
    assert "Created by: Zoë &#60;b&#62;, A lab" in Path("r/README.md").read_text("utf-8")

    refused = sixdof("export", "release", "out", "x", "--url", "example.org/walks", status=1)
    assert "https://" in refused.stderr
    assert not Path("x").exists()


def test_what_the_publisher_leaves_out_is_not_invented(takes, sixdof, tmp_path):
    import mlcroissant

    notes = sixdof("export", "release", "out", "r", "--creator", " ").stdout
    assert all(option in notes for option in ("--license", "--creator", "--url"))

    assert not mlcroissant.Dataset(tmp_path / "r/croissant.json").metadata.issues.errors
    written = json.loads(Path("r/croissant.json").read_text("utf-8"))
    assert written["license"] == "unknown"
    assert [creator["name"] for creator in written["creator"]] == ["unknown"]
    assert written["url"] == "./"
    assert "Licence: not stated" in Path("r/README.md").read_text("utf-8")


def test_the_card_gives_each_array(sixdof):
    microphones_m = [[0.01 * channel, 0.1, -0.025] for channel in range(TONES.shape[1])]
    rigs = {"s01": {"microphones": microphones_m, "head_radius_m": 0.09}, "s02": None}
    for seed, (session, rig) in enumerate(rigs.items()):
        Take(6, seed, events=[(1, 3, "A", "dog")]).write(f"raw/{session}", rig=rig, audio=TONES)
    sixdof("build-labels", "raw", "out")
    sixdof("split")
    sixdof("export", "release", "out", "r")

    card = Path("r/README.md").read_text("utf-8")
    assert "| 1 | 0.0100 | 0.1000 | -0.0250 |" in card
    assert "radius 0.0900 m" in card
    assert "### Array 2" in card
    assert "places were not recorded" in card
