import io
import json

import numpy as np
import pandas as pd
import pytest
import soundfile
import soxr

from sixdof_data.core.clip_fingerprint import clip_fingerprint, group_clips
from sixdof_data.core.errors import SixdofError
from sixdof_data.dataset.index import to_table, write_table
from sixdof_data.dataset.shared_clips import shared_clips
from sixdof_data.programme.clips import open_library
from sixdof_data.simulation.sounds import built_in_library
from sixdof_schemas.built import CLIPS_FILE, ClipRow
from support.lab import OUTSIDE_FILES_ABSENT, SHARED

RATE = 24_000


def noise(seed):
    return np.random.default_rng(seed).normal(0, 0.1, RATE).astype(np.float32)


def saved(sound, rate, file_format):
    soundfile.write(file := io.BytesIO(), sound, rate, format=file_format)
    return soundfile.read(io.BytesIO(file.getvalue()), dtype="float32")


def versions(sound, rate, rng):
    loud = np.flatnonzero(np.abs(sound) > 0.1 * np.abs(sound).max())
    start, stop = rng.integers(loud[0] + 1), rng.integers(loud[-1], len(sound))
    yield saved(0.1 * sound, rate, "WAV")
    yield soxr.resample(sound, rate, 16_000), 16_000
    yield sound[start:stop], rate
    yield np.pad(sound, rng.integers(rate, size=2)), rate


def test_real_clips_match_their_versions_and_no_other_clip():
    paths = sorted(SHARED.glob("data/clips/*/*.ogg"))
    if not paths:
        pytest.skip(OUTSIDE_FILES_ABSENT)
    rng, fingerprints, expected = np.random.default_rng(0), [], []
    for number, path in enumerate(paths):
        sound, rate = soundfile.read(path, dtype="float32", always_2d=True)
        sound = sound.mean(axis=1)
        forms = [(sound, rate), *versions(sound, rate, rng)]
        if number % 8 == 0:
            forms.append(saved(sound, rate, "MP3"))
        expected += [len(fingerprints)] * len(forms)
        fingerprints += [clip_fingerprint(*form) for form in forms]
    assert group_clips(fingerprints) == expected


def test_synthetic_clips_match_their_versions_and_no_other_clip():
    sounds = [clip.sound(RATE) / 20 for clip in built_in_library().clips[::14]]
    fingerprints = [clip_fingerprint(sound, RATE) for sound in sounds]
    copies = [clip_fingerprint(soxr.resample(sound[77:], RATE, 44_100) / 3, 44_100) for sound in sounds[::5]]
    assert group_clips(fingerprints + copies) == [*range(len(sounds)), *range(0, len(sounds), 5)]


def test_silence_and_unknown_clips_match_nothing():
    odd = [np.zeros(0), np.zeros(99), np.full(99, np.nan)]
    assert group_clips([*(clip_fingerprint(sound, RATE) for sound in odd), None, None]) == [0, 1, 2, 3, 4]
    assert group_clips([clip_fingerprint(np.ones(1), RATE), clip_fingerprint(noise(0), RATE)]) == [0, 1]


def test_splits_share_a_trimmed_clip_and_format_1_goes_by_checksum(tmp_path):
    heard = [
        ("train", "a", clip_fingerprint(noise(0), RATE)),
        ("test", "trimmed", clip_fingerprint(noise(0)[4321:-999] / 2, RATE)),
        ("test", "other", clip_fingerprint(noise(1), RATE)),
        ("train", "old", None),
        ("valid", "old", None),
        ("test", "older", None),
    ]
    rows = [ClipRow(recording=split, clip=name, clip_id=name, fingerprint=one) for split, name, one in heard]
    write_table(tmp_path / CLIPS_FILE, to_table(ClipRow, rows))
    splits = ["train", "valid", "test"]
    index = pd.DataFrame({"recording": splits, "split": splits, "session": "s", "label_rows": 1})
    assert shared_clips(tmp_path, index) == (
        {("train", "test"): ["s/a"], ("train", "valid"): ["s/old"]},
        True,
    )


def test_versions_of_a_clip_share_a_pool_even_after_the_first_is_gone(tmp_path):
    clips, raw = tmp_path / "clips/rain", tmp_path / "raw"
    clips.mkdir(parents=True)
    (raw / "s01").mkdir(parents=True)

    def pools():
        library = open_library(clips.parent, raw)
        return library, [{clip.pool for clip in library.clips if f"n{n}-" in clip.name} for n in range(7)]

    for number in range(7):
        soundfile.write(clips / f"n{number}-a.wav", noise(number), RATE)
        stereo = np.column_stack([noise(number)[1234:]] * 2) / 4
        soundfile.write(clips / f"n{number}-b.flac", soxr.resample(stereo, RATE, 16_000), 16_000)
    library, before = pools()
    assert sorted(pool for own in before for pool in own) == ["test", *["train"] * 5, "valid"]
    library.keep_pools(raw / "s01")
    for path in list(clips.iterdir()):
        path.unlink()
    for number in range(7):
        soundfile.write(clips / f"n{number}-c.ogg", noise(number)[:-777], RATE)
    assert pools()[1] == before

    (clips / "train").mkdir()
    soundfile.write(clips / "train/louder.wav", 2 * noise(before.index({"test"})), RATE)
    with pytest.raises(SixdofError, match="the same sound is a test clip"):
        pools()
    stored = json.loads((raw / "s01/clip-pools.json").read_text())
    (raw / "s01/clip-pools.json").write_text(json.dumps(stored | {"fingerprints": {"x": "abc"}}))
    with pytest.raises(SixdofError, match="damaged"):
        pools()
