"""Format 1's files become the current format, and only files of format 1 may lack what format 2 added."""

import json
import shutil
import tarfile
from pathlib import Path

import pyarrow.parquet as parquet
import pytest

import sixdof_data
from sixdof_data.build.records import TakeRecord
from sixdof_data.dataset.identity import take_fingerprints, take_stem
from sixdof_data.dataset.index import read_index
from sixdof_data.dataset.schemes import read_schemes
from sixdof_data.dataset.shards import open_hdf5
from sixdof_schemas.cuts import CutCause
from sixdof_schemas.migrations import migrate_excluded_row, migrate_run, migrate_scheme


@pytest.fixture
def out(tmp_path):
    """A dataset of three takes that release 0.1.0 wrote, with its raw session beside it."""
    with tarfile.open(Path(__file__).parent / "data/0.1.0.tar.xz") as archive:
        archive.extractall(tmp_path, filter="data")
    return tmp_path / "out"


def test_an_index_gains_the_later_columns(out):
    index, _ = read_index(out)
    assert index["shard_format"].tolist() == [1, 1, 1]
    assert index["checksums"].tolist() == ["", "", ""]
    assert index["fingerprint"].isna().all()


def test_old_labels_have_an_unknown_uncertainty_even_beside_new_ones(out):
    assert sixdof_data.info(out).uncertainty.known_labels == 0
    shutil.rmtree(out.parent / "raw/s01/take-1")
    sixdof_data.build_labels(out.parent / "raw", out)
    old_rows = sixdof_data.load(out, shard_format=1).index["label_rows"].sum()
    assert sixdof_data.info(out).uncertainty.unknown_labels == old_rows > 0
    assert set(sixdof_data.load(out, max_uncertainty_deg=5).index["shard_format"]) == {2}
    assert len(sixdof_data.load(out, shard_format=1).windows(0.5, max_uncertainty_deg=5)) == 0


def test_a_take_record_gains_its_id_and_its_audio_path(out):
    record = TakeRecord.read(out / ".sixdof/takes/s01_take-1.json")
    assert record.id == "s01_take-1"
    assert Path(record.audio_path).parts[-3:] == ("s01", "take-1", "audio.wav")
    assert [row.shard_format for row in record.recordings] == [1]


def test_a_shard_whose_raw_take_is_gone_keeps_its_format_its_sound_and_its_split(out):
    measured = take_fingerprints(out, read_index(out)[0])
    splits = sixdof_data.load(out, scheme="take").index["split"].tolist()
    shutil.rmtree(out.parent / "raw/s01/take-1")
    sixdof_data.build_labels(out.parent / "raw", out)

    index = sixdof_data.load(out, scheme="take").index
    assert index["shard_format"].tolist() == [2, 1, 2]
    for row in index.itertuples():
        with open_hdf5(out / row.shard, row.shard_xxh128) as shard:
            assert shard.attrs["format"] == row.shard_format
    assert index["split"].tolist() == splits
    assert read_schemes(out)["take"].takes["s01_take-1"].fingerprint == measured["s01_take-1"]


@pytest.mark.parametrize("column", ["checksums", "shard_format"])
def test_a_current_index_that_lacks_a_column_is_damaged_and_not_old(out, column):
    sixdof_data.build_labels(out.parent / "raw", out)
    path = out / "index.parquet"
    parquet.write_table(parquet.read_table(path).drop_columns(column), path)
    with pytest.raises(sixdof_data.SixdofError, match="lacks rows or columns"):
        sixdof_data.load(out)


def test_a_scheme_names_its_takes_by_id():
    old = {"format": 1, "by": "subject", "groups": {"Ann": "test"}, "takes": {"s1/t1": "test"}}
    new = {"format": 2, "by": "subject", "groups": {"ann": "test"}, "takes": {"s1_t1": {"split": "test"}}}
    assert migrate_scheme(old, take_stem) == new
    assert migrate_scheme(new, take_stem) == new


@pytest.mark.parametrize("stored", [[], 1, {"format": 1, "takes": []}, {"format": 1, "by": "take", "x": {}}])
def test_a_garbled_scheme_is_refused(out, stored):
    (out / "splits/schemes/take.json").write_text(json.dumps(stored))
    with pytest.raises(sixdof_data.SixdofError, match="is damaged"):
        read_schemes(out)


def test_an_excluded_row_gains_the_cause_that_its_words_give():
    assert migrate_excluded_row({"reason": f"{CutCause.NOT_BUILT.words}: why"})["cause"] == CutCause.NOT_BUILT
    assert migrate_excluded_row({"reason": "gremlins"})["cause"] == CutCause.OTHER


def test_a_run_of_format_1_does_not_know_what_it_learnt():
    assert migrate_run({"format": 1}) == {"format": 2, "learnt": None}
    assert migrate_run({"format": 2, "learnt": {}}) == {"format": 2, "learnt": {}}


@pytest.mark.parametrize("rebuilt_first", [False, True])
def test_a_shard_without_raw_audio_is_copied_exactly_under_a_new_name(out, rebuilt_first):
    raw = out.parent / "raw"
    if rebuilt_first:
        sixdof_data.build_labels(raw, out)
    before = sixdof_data.load(out, take="take-1")[0]["audio"]
    (raw / "s01/take-1/audio.wav").unlink()
    (raw / "s01/take-1/take.toml").write_text('subset = "3DoF"\nsnr_db = 20\nt60_s = 0.3\n')
    sixdof_data.build_labels(raw, out)
    after = sixdof_data.load(out, take="take-1")
    assert after.index[["subset", "shard_format"]].to_numpy().tolist() == [["3DoF", 2]]
    assert (after[0]["audio"] == before).all()


def test_a_copy_that_differs_never_replaces_the_only_shard(out, monkeypatch):
    raw = out.parent / "raw"
    sixdof_data.build_labels(raw, out)
    before = sixdof_data.load(out, take="take-1")[0]["audio"]
    (raw / "s01/take-1/audio.wav").unlink()
    (raw / "s01").rename(raw / "s02")
    monkeypatch.setattr("sixdof_data.build.restating.first_sample", lambda start_s, sample_rate: 1)
    with pytest.raises(sixdof_data.SixdofError, match="could not be copied exactly"):
        sixdof_data.build_labels(raw, out, workers=1)
    assert (sixdof_data.load(out, take="take-1")[0]["audio"] == before).all()
