"""Data that release 0.2.0 wrote, with its own code from the repository's history, opens and rebuilds."""

import os
import shutil
import subprocess
import sys
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import soundfile

import sixdof_data
from support.lab import Take

RELEASE = "25da06d"
SCHEMES = ["take", "subject", "session-s3"]
_WRITE = """
import sixdof_data
sixdof_data.build_labels("raw", "out")
sixdof_data.split("out")
sixdof_data.split("out", by="subject")
sixdof_data.split("out", by="session", hold_out="s3")
sixdof_data.train("out", "run", epochs=1, seconds=1, model="baseline")
sixdof_data.predict("run", "out", "predicted")
"""


@pytest.fixture
def released(tmp_path, monkeypatch):
    pytest.importorskip("torch")
    code = tmp_path / "code"
    archive = ["git", "-C", Path(__file__).parents[1], "archive", "-o", tmp_path / "code.tar", RELEASE]
    if not shutil.which("git") or subprocess.run(archive, capture_output=True).returncode:
        pytest.skip(f"needs commit {RELEASE} from the repository's history")
    shutil.unpack_archive(tmp_path / "code.tar", code)
    monkeypatch.chdir(tmp_path)
    for seed in range(8):
        take = Take(3, seed)
        if seed == 0:
            take.hide("top left right", 1, 1.5)
        audio = np.random.default_rng(seed).integers(-9000, 9000, (72_000, 2), np.int16)
        folder = take.write(f"raw/s{seed // 2}", f"t{seed % 2}", subject="abcd"[seed // 2])
        soundfile.write(folder / "audio.wav", audio, 24_000)
    paths = os.pathsep.join(str(code / folder) for folder in ("", "recorder", "schemas"))
    subprocess.run([sys.executable, "-c", _WRITE], env=os.environ | {"PYTHONPATH": paths}, check=True)


def splits_by_first_samples():
    found = {}
    for scheme in SCHEMES:
        data = sixdof_data.load("out", scheme=scheme)
        for recording, row in zip(data, data.index.itertuples(), strict=True):
            if row.start_s == 0:
                found[scheme, recording["audio"][0, :8].tobytes()] = row.split
    return found


def test_a_dataset_its_splits_and_a_run(released, sixdof):
    for scheme, listed in zip(SCHEMES, ["all", "all_by-subject", "all_by-session-s3"], strict=True):
        index = sixdof_data.load("out", scheme=scheme).index
        assert index[["recording", "split"]].equals(pd.read_csv(f"out/splits/{listed}.csv"))
    sixdof_data.load("out").verify()
    assert sixdof_data.check("out").ok
    sixdof("predict", "run", "out", "again")
    for path in Path("predicted").iterdir():
        assert Path("again", path.name).read_text() == path.read_text()

    before = splits_by_first_samples()
    Path("raw/s3").rename("raw/friday")
    Path("raw/s0").rename("raw/s3")
    shutil.rmtree("raw/s1/t0")
    result = sixdof("build-labels", "raw", "out")
    assert "Built 7 takes, 1 kept." in result.stdout
    assert "edited" not in result.output
    assert splits_by_first_samples() == before
    assert sixdof_data.check("out").ok
    sixdof("predict", "run", "out", "rebuilt")
