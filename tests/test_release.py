import hashlib
import tarfile
from pathlib import Path

import numpy as np

import sixdof_data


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
        for words in ("# Walks &#60;b", "| 6DoF | 20.0 | 0.41 | 1 |", "agree: 0 of 2", "by the lab")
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
