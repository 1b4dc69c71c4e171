import itertools
import shutil

import numpy as np
import pandas as pd
import pytest
import soundfile

import sixdof_data
from sixdof_data.splitting.assignment import TakeFacts, assign
from sixdof_schemas.splits import Scheme
from support.lab import Take

CONDITIONS = list(itertools.product(["stat", "3DoF", "6DoF"], [6, 10, 20], [0.12, 0.3, 0.41]))


def facts(name, condition, seconds=60):
    return TakeFacts(
        f"s_{name}", np.random.default_rng(name).bytes(32).hex(), "s", "a", *condition, None, seconds
    )


def test_shares_are_near_70_15_15_in_every_condition():
    takes = [facts(number, CONDITIONS[number % 27]) for number in range(27 * 20)]
    splits = assign(Scheme(by="take"), takes).takes
    assert splits == assign(Scheme(by="take"), takes[::-1]).takes
    table = pd.crosstab(np.arange(540) % 27, np.array([splits[take.take_id].split for take in takes]))
    assert (table[["train", "valid", "test"]] - [14, 3, 3]).abs().max().max() <= 1


@pytest.mark.parametrize("seed", range(20))
def test_takes_keep_their_split_as_more_arrive_and_every_subset_has_all_three(seed):
    rng, scheme, takes = np.random.default_rng(seed), Scheme(by="take"), []
    for _ in range(6):
        for _ in range(rng.integers(1, 6)):
            takes.append(facts(len(takes), CONDITIONS[rng.integers(27)], rng.uniform(5, 600)))
        before, scheme = scheme.takes, assign(scheme, takes)
        assert before.items() <= scheme.takes.items()
        for subset in "stat", "3DoF", "6DoF":
            splits = [scheme.takes[take.take_id].split for take in takes if take.subset == subset]
            assert len(set(splits)) == min(len(splits), 3)


@pytest.fixture
def out(tmp_path):
    for number, (subject, subset) in enumerate(itertools.product("abc", ["stat", "6DoF"] * 2)):
        take = Take(1, seed=number, events=[(0, 1, "A", "dog", f"{subject}.wav")])
        planned = {"split": "TEST"} if number == 0 else {}
        session = take.write(
            tmp_path / "raw" / subject, f"t{number}", subject=subject, subset=subset, **planned
        ).parent
        soundfile.write(
            session / f"{subject}.wav", np.sin(np.arange(8000) * (1 + (subject == "b"))) / 2, 8000
        )
    sixdof_data.build_labels(tmp_path / "raw", tmp_path / "out")
    return tmp_path / "out"


def test_filters_only_select(out, sixdof):
    sixdof("split", "--subset", "6dof")
    assert "share" in sixdof("split").stdout
    walking, everything = (pd.read_csv(out / f"splits/{name}.csv") for name in ("6DoF", "all"))
    assert len(walking.merge(everything)) == len(walking) == 6
    assert everything.split[0] == "test"
    loaded = sixdof_data.load(out, subset="6DoF", split="train").index.recording
    assert list(loaded) == list(walking.recording[walking.split == "train"])
    assert "has no recording with snr_db 7" in sixdof("split", "--snr", 7, status=1).stderr
    sixdof("split", "--subset", "9DoF", status=2)


def test_new_takes_get_a_split_from_the_build(tmp_path, out):
    before = sixdof_data.split(out).recordings[["recording", "split"]]
    Take(1).write(tmp_path / "raw/0")
    sixdof_data.build_labels(tmp_path / "raw", out)
    after = pd.read_csv(out / "splits/all.csv")
    assert (len(after), len(after.merge(before))) == (13, 12)


def test_holding_out_a_subject(out):
    assert sixdof_data.split(out, by="subject").recordings.groupby("subject").split.nunique().max() == 1
    report = sixdof_data.split(out, by="subject", hold_out="c")
    assert set(sixdof_data.load(out, split="test", scheme=report.scheme).index.subject) == {"c"}
    assert report.shared_clips["train", "test"] == ["a/a.wav"]  # c.wav is the same sound


def test_a_selection_stands_alone(out, sixdof):
    sixdof("split", "--subset", "stat", "--to", "seated")
    expected = sixdof_data.load(out, subset="stat", split="test")[0]
    shutil.rmtree(out)
    assert len(sixdof_data.load("seated")) == 6
    assert np.array_equal(sixdof_data.load("seated", split="test")[0]["audio"], expected["audio"])
    assert "6 recordings from 6 takes" in sixdof("info", "seated").stdout


def test_info(out):
    summary = sixdof_data.info(out)
    assert summary.conditions.to_numpy().tolist() == [["stat", 20, 0.3, 6, 6, 6], ["6DoF", 20, 0.3, 6, 6, 6]]
    assert summary.classes[["name", "events", "frames"]].to_numpy().tolist() == [
        ["dog", 12, 240],
        ["rain", 0, 0],
    ]


def test_a_copied_take_goes_with_its_original(out):
    raw = out.parent / "raw"
    shutil.copytree(raw / "b", raw / "b2")
    sixdof_data.build_labels(raw, out)
    sixdof_data.split(out)
    shutil.copytree(raw / "c", raw / "a2")  # after the first deal, and ahead of its original by name
    sixdof_data.build_labels(raw, out)
    splits = sixdof_data.split(out).recordings.groupby("take")["split"]
    assert splits.size().sum() == 20
    assert (splits.nunique() == 1).all()
    assert set(splits.first()) == {"train", "valid", "test"}
