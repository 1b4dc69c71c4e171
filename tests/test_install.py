"""What must hold in any environment that pyproject.toml allows."""

import os
import subprocess
import sys
import time
import tomllib
from pathlib import Path

import numpy as np
import pytest

import sixdof_data
from sixdof_data.features.stream import allowed_threads, salsa_lite
from support.lab import Take

PROJECT = tomllib.loads((Path(__file__).parents[1] / "pyproject.toml").read_text("utf-8"))["project"]
CORES = 6

WITHOUT_TORCH = """
import sys
sys.modules["torch"] = None  # as if it were not installed

import pydoc
import sixdof_data
from sixdof_data import *

assert callable(load) and callable(build_labels)
assert "build_labels" in pydoc.render_doc(sixdof_data, renderer=pydoc.plaintext)
for name in "train", "predict":
    try:
        getattr(sixdof_data, name)
    except SixdofError as error:
        print(error)
"""


def test_only_the_models_need_torch():
    result = subprocess.run([sys.executable, "-c", WITHOUT_TORCH], capture_output=True, text=True)
    assert result.returncode == 0, result.stderr
    assert result.stdout.count('pip install ".[train]"') == 2


def test_every_requirement_has_a_lower_bound_and_none_is_pinned():
    extras = PROJECT["optional-dependencies"]
    for requirement in [*PROJECT["dependencies"], *extras["train"], *extras["dask"]]:
        assert ">=" in requirement
    for requirements in extras.values():
        assert not [requirement for requirement in requirements if "==" in requirement]


@pytest.mark.parametrize(
    ("value", "threads"),
    [("1", 1), ("2,1", 2), (" 3 , 2 ", 3), ("+4", 4), ("2,", 2), ("64", 64)]
    + [(odd, CORES) for odd in ("", " ", "0", "-1", "auto", "2.5", ",2", "²", "9" * 5000)],
    ids=lambda value: str(value)[:8],
)
def test_features_are_the_same_under_any_thread_setting(value, threads, monkeypatch):
    audio = np.random.default_rng(0).uniform(-1, 1, (4, 10 * 24_000)).astype(np.float32)
    monkeypatch.setattr(os, "cpu_count", lambda: CORES)
    monkeypatch.setenv("OMP_NUM_THREADS", "1")
    expected = salsa_lite(audio, 24_000)

    monkeypatch.setenv("OMP_NUM_THREADS", value)
    assert allowed_threads() == threads
    assert np.array_equal(salsa_lite(audio, 24_000), expected)


def test_a_shard_does_not_depend_on_when_it_was_built(tmp_path):
    Take(6, events=[(1, 3, "A", "dog")]).write(tmp_path / "raw/s01")
    sixdof_data.build_labels(tmp_path / "raw", tmp_path / "first")
    time.sleep(1)  # HDF5's time stamps are in whole seconds
    sixdof_data.build_labels(tmp_path / "raw", tmp_path / "second")

    first = sixdof_data.load(tmp_path / "first").index["shard_xxh128"].tolist()
    second = sixdof_data.load(tmp_path / "second").index["shard_xxh128"].tolist()
    assert len(first) == 1
    assert first == second
