"""Dead and clipping channels: what the index notes, and what is then left out."""

import shutil
import tarfile
import warnings
from pathlib import Path

import numpy as np
import pyarrow.parquet as parquet
import pytest

import sixdof_data
from sixdof_data.build import take_outputs
from sixdof_data.dataset.loader import FaultyChannelWarning
from support.lab import Take

RATE = 8000


def sound(seconds=4, seed=0):
    return np.random.default_rng(seed).normal(0, 2000, (seconds * RATE, 6)).astype(np.int16)


@pytest.fixture
def out(tmp_path):
    """Five takes. In the first, channel 1 is dead and channel 5 clips."""
    for number, split in enumerate(["train", "train", "train", "valid", "test"]):
        audio = sound(seed=number)
        if number == 0:
            audio[:, 1] //= 1000
            audio[:, 5] = audio[:, 5].clip(-2000, 2000)
        Take(4, number).write(tmp_path / "raw/s01", f"t{number}", audio=audio, split=split)
    sixdof_data.build_labels(tmp_path / "raw", tmp_path / "out")
    sixdof_data.split(tmp_path / "out")
    return tmp_path / "out"


def test_the_build_notes_what_check_finds_and_a_new_name_keeps_it(out, sixdof):
    faults = sixdof_data.check("raw/s01/t0").verdicts[0].faults
    named = {fault.kind: fault.channels for fault in faults if fault.channels}
    assert named == {"dead_channel": [1], "clipping_channel": [5]}
    assert "s01/t0: dead channels: 1; clipping channels: 5." in sixdof("build-labels", "raw", "out").stdout
    assert "inverted channel: 1 take" in sixdof("info").stdout

    Path("raw/s01/t0/audio.wav").unlink()
    Path("raw/s01").rename("raw/p7")
    sixdof("build-labels", "raw", "out")
    index = sixdof_data.load(session="p7").index
    assert index["dead_channels"].tolist() == ["1", "", "", "", ""]
    assert index["clipping_channels"].tolist() == ["5", "", "", "", ""]


def test_a_take_is_left_out_only_if_a_chosen_channel_is_faulty(out):
    data = sixdof_data.load(out)
    for channels in None, [0, 1], [5]:
        with pytest.warns(FaultyChannelWarning, match=r"1 of 5 takes \(s01/t0\)"):
            assert len(data.windows(4, channels)) == 4
    with pytest.warns(FaultyChannelWarning, match="s01_t0"):
        assert data.recording(data.index["recording"][0], [1])["audio"].shape == (1, 4 * RATE)
    with warnings.catch_warnings(action="error"):
        assert len(data.windows(4, [0, 2])) == 5
        assert len(sixdof_data.load(out, keep_faulty_channels=True).windows(4)) == 5


@pytest.mark.parametrize(("keep", "takes"), [(False, 4), (True, 5)])
def test_an_export_leaves_it_out_and_says_so(out, keep, takes):
    report = sixdof_data.export_dcase(
        out, out.parent / "dcase", channels=[0, 1, 2, 3], keep_faulty_channels=keep
    )
    assert report.recordings == takes
    assert any("Left out 1 of 5" in note for note in report.notes) != keep


def test_training_leaves_it_out_and_says_so(out):
    pytest.importorskip("torch")
    from sixdof_data.models.training_data import choose_data
    from sixdof_schemas.run import Training

    every_take = set(sixdof_data.load(out, split=["train", "valid"]).index["take"])
    assert "t0" in every_take
    said = []
    chosen = choose_data(out, Training(channels=[0, 1, 2, 3]), warn=said.append)
    assert set(chosen.both.index["take"]) == every_take - {"t0"}
    assert len(said) == 1


def test_levels_are_judged_over_all_of_a_takes_shards(build, monkeypatch):
    monkeypatch.setattr(take_outputs, "MAX_RECORDING_S", 1)
    monkeypatch.setattr(take_outputs, "SHARD_BYTES", 1)
    audio = sound(6)
    audio[3 * RATE :, 0] = 0  # for a second in each of three shards
    audio[:RATE, 1] = audio[:RATE, 1].clip(-1000, 1000)  # flat, but under the take's peak
    audio[:, 2] //= 8  # only quiet
    audio[:, 4] = 3000 * np.sin(2 * np.pi * (np.arange(len(audio)) + 0.5) / 8)  # its peaks repeat
    audio[RATE : RATE + 50, 3] = 32_767
    index = sixdof_data.load(build(Take(6), audio=audio)).index
    assert index["shard"].nunique() == 6
    assert set(zip(index["dead_channels"], index["clipping_channels"], strict=True)) == {("0", "3")}


def test_format_1s_verification_is_not_taken_on_trust(tmp_path):
    with tarfile.open(Path(__file__).parent / "data/0.1.0.tar.xz") as archive:
        archive.extractall(tmp_path, filter="data")
    shutil.rmtree(tmp_path / "raw")
    path = tmp_path / "out/index.parquet"
    table = parquet.read_table(path)
    parquet.write_table(
        table.set_column(table.schema.names.index("verified"), "verified", [[True] * 3]), path
    )
    index = sixdof_data.load(tmp_path / "out").index
    assert not index[["verified", "verified_timing", "verified_direction"]].to_numpy().any()
    assert len(sixdof_data.load(tmp_path / "out").windows(0.5)) > 0
