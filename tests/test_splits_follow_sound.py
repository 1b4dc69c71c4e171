"""No name decides a split, and no sound is put on two sides."""

import json
import shutil
from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
import soundfile

import sixdof_data
from sixdof_data.dataset.index import read_index
from sixdof_data.dataset.schemes import read_schemes, splits_of
from sixdof_data.splitting.assignment import TakeFacts, assign
from sixdof_data.splitting.split_conflicts import describe_conflicts
from sixdof_data.splitting.splits import follow_index
from sixdof_schemas.splits import Scheme
from support.lab import Take

BY_TAKE = Scheme(by="take")
HOLDING_C = Scheme(by="subject", hold_out=["c"])
SCHEMES = [
    BY_TAKE,
    HOLDING_C,
    Scheme(by="subject"),
    Scheme(by="session"),
    Scheme(by="session", hold_out=["c"]),
]


def take(sound, group, number=None, planned=None):
    """`sound` seeds the fingerprint."""
    fingerprint = np.random.default_rng(sound).bytes(64).hex()
    take_id = f"{group}_{sound if number is None else number}"
    return TakeFacts(take_id, fingerprint, group, group, "6DoF", 20, 0.3, planned, 10 + sound % 7)


def corpus(groups="abcd"):
    return [take(sound, groups[sound // 5]) for sound in range(5 * len(groups))]


def splits(scheme, takes):
    return [scheme.takes[one.take_id].split for one in takes]


def warnings(scheme):
    return " ".join(describe_conflicts("x", scheme))


@pytest.mark.parametrize("blank", SCHEMES)
@pytest.mark.parametrize("seed", range(8))
def test_random_renames_copies_and_absences_move_no_sound(blank, seed):
    rng = np.random.default_rng(seed)
    present = [(sound, "abcd"[sound // 5]) for sound in range(20)]
    scheme = blank
    first_split = {}
    for _ in range(12):
        takes = [take(sound, group, number) for number, (sound, group) in enumerate(present)]
        # Another bit depth changes a few bits.
        takes = [replace(one, fingerprint=f"{rng.integers(4)}{one.fingerprint[1:]}") for one in takes]
        scheme = assign(scheme, takes)
        assert assign(scheme, takes) == scheme
        for (sound, _), split in zip(present, splits(scheme, takes), strict=True):
            assert first_split.setdefault(sound, split) == split
        renamed = dict(zip("abcdef", map(str, rng.permutation(list("abcdef"))), strict=True))
        present = [(sound, renamed[group]) for sound, group in present if rng.random() > 0.2]
        present += [(int(rng.integers(40)), renamed["a"]) for _ in range(4)]
        present = [present[at] for at in rng.permutation(len(present))]


@pytest.mark.parametrize("blank", SCHEMES)
def test_a_fresh_deal_ignores_names(blank):
    renamed = [take(sound, "zycx"[sound // 5], 99 - sound) for sound in range(20)]
    assert splits(assign(blank, corpus()), corpus()) == splits(assign(blank, renamed[::-1]), renamed)


def test_a_new_take_follows_its_renamed_group_and_not_its_old_name():
    later = [take(50, "p3"), take(51, "c", number=10), take(52, "a")]
    scheme = assign(assign(HOLDING_C, corpus()), corpus(["a", "b", "p3", "d"]) + later)
    assert [split == "test" for split in splits(scheme, later)] == [True, False, False]
    assert "is now p3" in warnings(scheme)


def test_a_held_out_subject_who_was_absent_is_still_held_out():
    scheme = assign(assign(HOLDING_C, corpus()), corpus("ab"))
    assert assign(scheme, [*corpus("ab"), take(50, "c")]).takes["c_50"].split == "test"


@pytest.mark.parametrize("earlier", [[], corpus()])
def test_a_copy_of_a_held_out_subject_is_held_out(earlier):
    copies = [take(sound, "z", planned="train") for sound in range(10, 15)] + [take(10, "a")]
    scheme = assign(assign(HOLDING_C, earlier) if earlier else HOLDING_C, corpus() + copies)
    assert set(splits(scheme, copies)) == {"test"}
    assert "test" not in splits(scheme, corpus("ab"))
    assert "on two sides, as names were merged or takes were copied: a (test and train)." in warnings(scheme)


def test_groups_that_share_a_sound_are_dealt_as_one():
    scheme = assign(Scheme(by="subject"), [*corpus(), take(0, "b")])
    assert scheme.groups["a"] == scheme.groups["b"]
    assert len(set(scheme.groups.values())) == 3
    assert not warnings(scheme)


def test_plans_of_copies_and_edited_plans():
    both = [take(0, "a", 0, "train"), take(0, "b", 0, "test")]
    assert splits(assign(BY_TAKE, both), both) == ["test", "test"]
    scheme = assign(assign(BY_TAKE, both[:1]), both)
    assert splits(scheme, both) == ["train", "train"]
    assert "b_0 (planned test, is train)" in warnings(scheme)
    assert splits(assign(scheme, both[1:]), both[1:]) == ["train"]  # the original leaves
    scheme = assign(scheme, [take(0, "a", 0, "test"), both[1]])
    assert splits(scheme, both) == ["test", "test"]
    assert "a_0 (train to test), b_0 (train to test)" in warnings(scheme)


@pytest.fixture
def out(tmp_path):
    for number in range(6):
        subject = ["ann", "bob", "cyd"][number // 2]
        Take(1, seed=number).write(tmp_path / "raw" / f"s{number // 2}", f"t{number % 2}", subject=subject)
    sixdof_data.build_labels(tmp_path / "raw", tmp_path / "out")
    for options in {}, {"by": "session"}, {"by": "subject", "hold_out": "cyd"}:
        sixdof_data.split(tmp_path / "out", **options)
    return tmp_path / "out"


def splits_by_audio(out):
    """Each scheme's splits, with the takes told apart by their first samples."""
    found = set()
    for scheme in read_schemes(out):
        data = sixdof_data.load(out, scheme=scheme)
        for at, split in enumerate(data.index.split):
            found.add((scheme, data.recording(at)["audio"][0, :8].tobytes(), split))
    return found


def as_format_1(out):
    index, _ = read_index(out)
    for name, scheme in read_schemes(out).items():
        takes = dict(zip(index.session + "/" + index["take"], splits_of(index, scheme), strict=True))
        stored = scheme.model_dump(include={"by", "hold_out", "groups", "lists"})
        (out / f"splits/schemes/{name}.json").write_text(json.dumps(stored | {"format": 1, "takes": takes}))


@pytest.mark.parametrize("format_1", [False, True])
def test_renamed_raw_data_keeps_its_splits(out, format_1):
    raw = out.parent / "raw"
    before = splits_by_audio(out)
    if format_1:
        as_format_1(out)
        assert splits_by_audio(out) == before
        follow_index(out)
    for old, new in ("s0", "x"), ("s2", "s0"), ("x", "s2"), ("s1/t0", "s1/t9"):
        (raw / old).rename(raw / new)
    settings = raw / "s0/session.toml"
    settings.write_text(settings.read_text().replace("cyd", "p3"))
    audio = raw / "s0/t0/audio.wav"
    soundfile.write(audio, *soundfile.read(audio, dtype="int32"), subtype="PCM_24")
    shutil.copytree(raw / "s0", raw / "copy")
    sixdof_data.build_labels(raw, out)
    assert splits_by_audio(out) == before
    assert not (out / "splits/edited").exists()

    sixdof_data.split(out, to=out.parent / "shared")
    files = list((out.parent / "shared/splits").rglob("*.*"))
    assert "subject-p3.json" in [path.name for path in files]
    assert not any("cyd" in path.name + path.read_text() for path in files)


def test_a_name_that_an_interrupted_build_gave_to_another_sound_has_no_split(out):
    index, _ = read_index(out)
    index.loc[0, "fingerprint"] = index.fingerprint[1]
    assert splits_of(index, read_schemes(out)["take"]).isna().tolist() == [True] + [False] * 5


def test_an_edited_list_is_kept_and_named(out, sixdof, caplog):
    path = out / "splits/all.csv"
    written = path.read_bytes()
    path.write_bytes(written.replace(b"\n", b"\r\n"))
    assert "edited" not in sixdof("split").stdout
    pd.read_csv(path).assign(split="test").to_csv(path, index=False)
    edited = path.read_bytes()
    assert "all-1.csv" in sixdof("split").stdout
    path.write_text("mine")
    follow_index(out)
    assert "all-2.csv" in caplog.text
    assert (out / "splits/edited/all-1.csv").read_bytes() == edited
    assert path.read_bytes() == written


def test_copies_that_format_1_put_apart_stay_and_are_named():
    both = [take(0, "a"), take(0, "b")]
    scheme = assign(Scheme(by="take", takes={"a_0": {"split": "train"}, "b_0": {"split": "test"}}), both)
    assert splits(scheme, both) == ["train", "test"]
    assert "a_0 (train), b_0 (test)" in warnings(scheme)
    renamed = [take(0, "x"), both[1]]
    scheme = assign(scheme, renamed)
    assert splits(scheme, renamed) == ["test", "test"]
    assert "x_0 (train to test)" in warnings(scheme)
