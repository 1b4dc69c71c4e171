"""A build never deletes sound that it cannot build again, and knows a take under any name."""

import itertools
import shutil
from collections import Counter
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import soundfile

import sixdof_data
from sixdof_data import SixdofError
from sixdof_data.core.take_fingerprint import SoundIndex, fingerprint_audio, same_sound
from sixdof_data.core.wav import open_audio
from support.bad_days import digests
from support.lab import Take


def write(session, name, seed, **options):
    return Take(1, seed).write(session, name, **options)


def sound_of(samples):
    """Tells this file's takes apart, by plain comparison of their first 16-bit values."""
    return tuple(np.rint(samples[0, :8] * 32768).astype(int).tolist())


def raw_sounds(raw):
    return Counter(
        sound_of(soundfile.read(path, always_2d=True)[0].T) for path in Path(raw).glob("*/*/audio.wav")
    )


def built_sounds(out):
    return Counter(sound_of(recording["audio"]) for recording in sixdof_data.load(out))


def names(out):
    index = sixdof_data.load(out).index
    return (index["session"] + "/" + index["take"]).tolist()


def edit(path, old, new):
    path = Path(path)
    assert old in path.read_text()
    path.write_text(path.read_text().replace(old, new))


def resave(path, change=lambda sound: sound, subtype="PCM_24"):
    sound, sample_rate = soundfile.read(path)
    soundfile.write(path, change(sound), sample_rate, subtype)


@pytest.fixture
def built(sixdof):
    """The sounds of raw/s01/t0, t1 and t2, which are built into out/."""
    for seed in range(3):
        write("raw/s01", f"t{seed}", seed)
    sixdof("build-labels", "raw", "out")
    return raw_sounds("raw")


def test_audio_that_was_deleted_to_free_space(built, sixdof):
    Path("raw/s01/t1/audio.wav").unlink()
    assert "--prune removes them): s01/t1" in sixdof("build-labels", "raw", "out").stdout
    Path("raw/s01").rename("raw/monday")
    sixdof("build-labels", "raw", "out")
    assert built_sounds("out") == built
    assert "Dropped: monday/t1" in sixdof("build-labels", "raw", "out", "--prune").stdout
    assert names("out") == ["monday/t0", "monday/t2"]
    assert len(list(Path("out").rglob("*.h5"))) == 2


@pytest.mark.parametrize(
    "slip",
    [
        lambda: edit("raw/s01/session.toml", "subject", "subjekt"),
        lambda: edit("raw/s01/session.toml", 'top = "top"', 'top = "tpo"'),
        lambda: edit("raw/s01/session.toml", '"dog"', '"dgo"'),
        lambda: Path("raw/s01/session.toml").unlink(),
        lambda: edit("raw/s01/t1/take.toml", "6DoF", "7DoF"),
        lambda: Path("raw/s01/t1/trackers.csv").unlink(),
        lambda: Path("raw/s01/t1/audio.wav").write_bytes(Path("raw/s01/t1/audio.wav").read_bytes()[:9000]),
    ],
)
def test_a_slip_in_the_raw_files_costs_nothing_even_with_prune(built, sixdof, slip):
    slip()
    result = sixdof("build-labels", "raw", "out", "--prune", status=1)
    assert "could not be built again" in result.stdout
    assert "s01/t1" in result.stderr
    assert built_sounds("out") == built
    assert pd.read_csv("out/excluded.csv").empty


@pytest.mark.parametrize("place", ["raw", "other-disk"])
def test_the_next_disk_has_a_session_of_the_same_name(built, sixdof, place):
    Path("raw").rename("unplugged")
    for seed in range(2):
        write(f"{place}/s01", f"t{seed}", seed + 10)
    assert "s01/t0, s01/t1, s01/t2" in sixdof("build-labels", place, "out").stdout
    assert built_sounds("out") == built + raw_sounds(place)
    assert len(sixdof_data.build_labels(place, "out").unchanged) == 2
    assert len(sixdof_data.build_labels("unplugged", "out").unchanged) == 3
    assert sixdof_data.check("out").ok
    assert sixdof_data.info("out").conditions["takes"].sum() == 5


def test_prune_leaves_sessions_that_are_still_where_they_were_built_from(built, sixdof):
    write("raw/s02", "t0", 10)
    write("other/s03", "t0", 11)
    sixdof("build-labels", "raw/s02", "out", "--prune")
    sixdof("build-labels", "other", "out", "--prune")
    assert len(names("out")) == 5


def test_a_rejected_take_leaves_only_while_its_audio_remains(built, sixdof):
    for take in "t0", "t1":
        edit(f"raw/s01/{take}/take.toml", "subset", "rejected = true\nsubset")
    Path("raw/s01/t1/audio.wav").unlink()
    Path("raw/s01/t0").rename("raw/s01/bad")
    assert "t1 is rejected, but its audio is gone" in sixdof("build-labels", "raw", "out", status=1).stderr
    assert names("out") == ["s01/t1", "s01/t2"]


def test_a_take_whose_labels_can_no_longer_be_trusted_leaves(built, sixdof):
    log = pd.read_csv("raw/s01/t1/trackers.csv")
    log.assign(valid=(log.time_s < 0.2).astype(int)).to_csv("raw/s01/t1/trackers.csv", index=False)
    sixdof("build-labels", "raw", "out", status=1)
    assert names("out") == ["s01/t0", "s01/t2"]


EDITS = [lambda sound: sound[:6000], lambda sound: sound[80:], lambda sound: sound / 100, np.fliplr]
EDITS += [lambda sound: sound * [1, -1], lambda sound: sound[:, 1:]]


@pytest.mark.parametrize("change", EDITS)
def test_audio_that_lost_something_replaces_the_take_only_with_prune(built, sixdof, change):
    splits = sixdof_data.split("out").recordings[["recording", "fingerprint", "split"]]
    resave("raw/s01/t1/audio.wav", change)
    assert "give --prune" in sixdof("build-labels", "raw", "out", status=1).stderr
    assert built_sounds("out") == built
    sixdof("build-labels", "raw", "out", "--prune")
    assert built_sounds("out") == raw_sounds("raw")
    sixdof("build-labels", "raw", "out", "--fps", 10)
    assert sixdof_data.split("out").recordings[splits.columns].equals(splits)


def test_other_sound_with_the_same_log_is_another_take(built, sixdof):
    resave("raw/s01/t1/audio.wav", np.flipud)
    sixdof("build-labels", "raw", "out")
    assert built_sounds("out") == built | raw_sounds("raw")


def test_a_pseudonym_reaches_takes_whose_raw_files_are_gone(sixdof):
    for seed in range(3):
        take = Take(3, seed)
        take.hide("top left right", 1, 1.5)
        take.write("raw/alice", f"t{seed}", subject="alice")
    sixdof("build-labels", "raw", "out")
    Path("raw/alice").rename("raw/p7")
    edit("raw/p7/session.toml", "alice", "p7")
    edit("raw/p7/t1/take.toml", "6DoF", "3DoF")
    sixdof("build-labels", "raw", "whole")
    Path("raw/p7/t1/audio.wav").unlink()
    shutil.rmtree("raw/p7/t2")
    assert list(sixdof_data.build_labels("raw", "out").kept) == ["p7/t1", "p7/t2"]
    assert digests("out") == digests("whole")
    assert list(sixdof_data.build_labels("raw", "out").kept) == ["p7/t1", "p7/t2"]


def test_a_take_that_grew_or_was_saved_again_is_replaced(built, sixdof):
    resave("raw/s01/t0/audio.wav", subtype="FLOAT")
    resave("raw/s01/t1/audio.wav", lambda sound: np.concatenate([sound, sound[:2000]]))
    assert sixdof_data.build_labels("raw", "out").built == ["s01/t0", "s01/t1"]
    assert sixdof_data.load("out").index.duration_s.tolist() == [1, 1.25, 1]


def test_two_takes_swap_names_and_one_of_them_has_a_slip(built, sixdof):
    for old, new in ("t0", "x"), ("t1", "t0"), ("x", "t1"):
        Path("raw/s01", old).rename(Path("raw/s01", new))
    edit("raw/s01/t1/take.toml", "6DoF", "7DoF")
    sixdof("build-labels", "raw", "out", status=1)
    assert built_sounds("out") == built
    edit("raw/s01/t1/take.toml", "7DoF", "6DoF")
    sixdof("build-labels", "raw", "out")
    assert built_sounds("out") == built
    assert names("out") == ["s01/t0", "s01/t1", "s01/t2"]


def test_a_copy_of_everything_is_on_its_own(built, sixdof):
    for folder in "raw", "out":
        shutil.copytree(folder, f"copy/{folder}", copy_function=shutil.copyfile)
    shutil.rmtree("copy/raw/s01/t2")
    Path("copy/raw/s01").rename("copy/raw/monday")
    assert "edited" not in sixdof("build-labels", "copy/raw", "copy/out").stdout
    assert built_sounds("copy/out") == built
    sixdof("build-labels", "copy/raw", "copy/out", "--prune")
    assert names("copy/out") == ["monday/t0", "monday/t1"]


def test_a_copy_is_named_and_leaves_when_it_is_deleted(built, sixdof):
    shutil.copytree("raw/s01", "raw/spare")
    assert "spare/t0 sounds like s01/t0" in sixdof("build-labels", "raw/spare", "out").stdout
    shutil.rmtree("raw/s01")
    sixdof("build-labels", "raw", "out")
    assert built_sounds("out") == built


def test_silent_takes_go_by_their_logs(sixdof):
    for seed in range(2):
        write("raw/s01", f"t{seed}", seed, audio=np.zeros((8000, 2), np.int16))
    sixdof("build-labels", "raw", "out")
    shutil.copytree("raw/s01", "moved/s02")
    shutil.rmtree("moved/s02/t0")
    sixdof("build-labels", "moved", "out")
    assert names("out") == ["s01/t0", "s02/t1"]


def test_a_new_rate_or_class_list_waits_for_takes_that_cannot_follow(built, sixdof):
    edit("raw/s01/t1/take.toml", "6DoF", "7DoF")
    assert "a dataset has one rate" in sixdof("build-labels", "raw", "out", "--fps", 10, status=1).stderr
    shutil.rmtree("raw/s01/t1")
    assert "--fps 20" in sixdof("build-labels", "raw", "out", "--fps", 10, status=1).stderr
    edit("raw/s01/session.toml", '["dog", "rain"]', '["rain", "dog"]')
    assert "class index" in sixdof("build-labels", "raw", "out", status=1).stderr
    assert (built_sounds("out"), sixdof_data.load("out").classes) == (built, ["dog", "rain"])
    sixdof("build-labels", "raw", "out", "--fps", 10, "--prune")
    assert (sixdof_data.load("out").fps, sixdof_data.load("out").classes) == (10, ["rain", "dog"])


@pytest.mark.parametrize("damage", [Path.unlink, lambda path: path.write_text("{")])
def test_a_damaged_record_loses_no_take(built, sixdof, damage):
    shutil.rmtree("raw/s01/t1")
    for path in Path("out/.sixdof/takes").iterdir():
        damage(path)
    assert list(sixdof_data.build_labels("raw", "out").kept) == ["s01/t1"]
    assert built_sounds("out") == built
    assert sixdof_data.check("out").ok


def test_edits_by_hand_are_set_aside_with_a_word(built, sixdof):
    label_file = Path("out/labels/s01_t1_000000.csv")
    as_built = label_file.read_text()
    label_file.write_text(as_built.replace("0,0,0,", "0,1,0,", 1))
    edited = label_file.read_text()
    pd.read_parquet("out/labels.parquet")[1:].to_parquet("out/labels.parquet")
    said = sixdof("build-labels", "raw", "out").stdout
    assert all(word in said for word in (label_file.name, "labels.parquet", "playback.csv"))
    assert [path.read_text() for path in Path("out/edited").rglob("*.csv")] == [edited]
    assert label_file.read_text() == as_built
    assert "edited" not in sixdof("build-labels", "raw", "out", "--fps", 10).stdout


def test_an_import_keeps_its_sound_too(takes, sixdof):
    sixdof("export", "6dof", "out", "theirs")
    sixdof("import", "6dof", "theirs", "imported")
    Path("theirs").rename("moved")
    next(Path("moved/test/audio").iterdir()).unlink()
    assert "1 kept" in sixdof("import", "6dof", "moved", "imported").stdout
    assert len(sixdof_data.load("imported")) == 3
    sixdof("import", "6dof", "moved", "imported", "--prune")
    assert len(sixdof_data.load("imported")) == 2


def test_fingerprints_know_copies_and_tell_strangers_apart(tmp_path):
    import soxr

    def fingerprint(sound, sample_rate=48_000, subtype="FLOAT"):
        soundfile.write(tmp_path / "a.wav", sound, sample_rate, subtype)
        return fingerprint_audio(open_audio(tmp_path / "a.wav"))

    rng = np.random.default_rng(0)
    sounds = rng.normal(0, 0.003, (40, 24_000, 3))
    known = SoundIndex()
    for number, sound in enumerate(sounds):
        known.add(fingerprint(sound), number)
    for number, sound in enumerate(sounds[:10]):
        copies = [
            fingerprint(sound, subtype="PCM_16"),
            fingerprint(sound[:12_000, ::-1] * 7, subtype="PCM_24"),
            fingerprint(soxr.resample(sound, 48_000, 22_050), 22_050),
        ]
        assert [known.find(copy) for copy in copies] == [[number]] * 3
    silence = fingerprint(np.zeros((24_000, 3)))
    assert not same_sound(silence, silence)


class Habits:
    """Things that people do to their folders, at random."""

    def __init__(self, home, seed):
        self.rng = np.random.default_rng(seed)
        self.home = home / "0"
        self.numbers = itertools.count(1)
        self.has_copies = False
        for _ in range(5):
            self.record()

    @property
    def raw(self):
        return self.home / "raw"

    def pick(self, pattern):
        found = sorted(self.raw.glob(pattern))
        return found[self.rng.integers(len(found))]

    def unused(self, folder, prefix):
        """The lowest free number, so that old names come back for other sound."""
        return next(
            path for number in itertools.count() if not (path := folder / f"{prefix}{number}").exists()
        )

    def record(self):
        session = self.raw / f"s{self.rng.integers(3)}"
        write(session, self.unused(session, "t").name, next(self.numbers), subject=session.name)

    def delete_a_take(self):
        shutil.rmtree(self.pick("*/*/audio.wav").parent)

    def delete_audio(self):
        self.pick("*/*/audio.wav").unlink()

    def renumber(self):
        session = self.pick("*/session.toml").parent
        takes = [take.rename(take.with_name(f"old-{take.name}")) for take in sorted(session.glob("t*"))]
        for position in self.rng.permutation(len(takes)):
            takes[position].rename(self.unused(session, "t"))

    def rename_a_session(self):
        self.pick("*/session.toml").parent.rename(self.unused(self.raw, "s"))

    def copy_a_session(self):
        shutil.copytree(self.pick("*/session.toml").parent, self.unused(self.raw, "s"))
        self.has_copies = True

    def give_a_pseudonym(self):
        edit(self.pick("*/session.toml"), 'subject = "', 'subject = "p')

    def save_at_24_bit(self):
        resave(self.pick("*/*/audio.wav"))

    def make_a_typo_and_mend_it(self):
        path = self.pick("*/session.toml")
        edit(path, "axes", "axis")
        self.build()
        edit(path, "axis", "axes")

    def move_everything(self):
        self.home = self.home.rename(self.unused(self.home.parent, ""))

    def copy_everything(self):
        self.home = shutil.copytree(
            self.home, self.unused(self.home.parent, ""), copy_function=shutil.copyfile
        )

    def mount_the_next_disk(self):
        shutil.rmtree(self.raw)

    def do_something(self):
        habits = [self.record, self.delete_a_take, self.delete_audio, self.renumber, self.rename_a_session]
        habits += [self.copy_a_session, self.give_a_pseudonym, self.save_at_24_bit, self.move_everything]
        habits += [self.make_a_typo_and_mend_it, self.copy_everything, self.mount_the_next_disk]
        self.rng.choice(habits)()
        while len(list(self.raw.glob("*/*/audio.wav"))) < 2:
            self.record()

    def build(self):
        try:
            sixdof_data.build_labels(self.raw, self.home / "out")
        except SixdofError as error:
            return error.report.failed
        return {}


def splits_by_sound(out, schemes):
    found = set()
    for scheme in schemes:
        data = sixdof_data.load(out, scheme=scheme)
        found |= {
            (scheme, sound_of(one["audio"]), split) for one, split in zip(data, data.index.split, strict=True)
        }
    return found


@pytest.mark.parametrize("seed", range(4))
def test_no_habit_loses_sound_or_moves_a_split(tmp_path, seed):
    habits = Habits(tmp_path, seed)
    write(habits.raw / "first", "t0", 100, subject="first")
    habits.build()
    schemes = [sixdof_data.split(habits.home / "out", by=by).scheme for by in ("take", "subject", "session")]
    schemes.append(sixdof_data.split(habits.home / "out", by="session", hold_out="first").scheme)
    before = splits_by_sound(habits.home / "out", schemes)
    for _ in range(8):
        for _ in range(habits.rng.integers(1, 4)):
            habits.do_something()
        assert all("audio.wav is missing" in error for error in habits.build().values())
        out = habits.home / "out"
        now = splits_by_sound(out, schemes)
        assert before <= now
        assert len(now) == len({(scheme, sound) for scheme, sound, _ in now})
        assert raw_sounds(habits.raw).keys() <= built_sounds(out).keys()
        assert habits.has_copies or set(built_sounds(out).values()) == {1}
        before = now
    assert sixdof_data.check(habits.home / "out").ok
