"""What a run learnt from, and keeping that out of its tests."""

import warnings
from collections.abc import Callable, Mapping
from pathlib import Path

import pandas as pd

from sixdof_data.core.errors import SixdofError
from sixdof_data.core.take_fingerprint import SoundIndex
from sixdof_data.dataset.identity import take_fingerprints, take_ids
from sixdof_data.dataset.index import take_keys
from sixdof_data.dataset.shared_clips import first_few, read_clips, sound_numbers
from sixdof_schemas.run import Learnt, LearntClip, LearntTake

Warn = Callable[[str], None]


def python_warning(text: str) -> None:
    warnings.warn(text, stacklevel=3)


def describe_learnt(folder: Path, index: pd.DataFrame) -> Learnt:
    """Of these training and validation recordings."""
    fingerprints = take_fingerprints(folder, index)
    takes = index.assign(take_id=take_ids(index), name=take_keys(index)).drop_duplicates("take_id")
    clips = read_clips(folder, index).groupby("clip_id")[["path", "fingerprint"]].first().fillna("")
    return Learnt(
        takes=[
            LearntTake(name=name, split=split, fingerprint=fingerprints[take_id])
            for take_id, name, split in zip(takes["take_id"], takes["name"], takes["split"], strict=True)
        ],
        clips=[
            LearntClip(name=path, clip_id=clip_id, fingerprint=fingerprint or None)
            for clip_id, path, fingerprint in clips.itertuples()
        ],
    )


def name_fingerprints(folder: Path, index: pd.DataFrame) -> list[tuple[str, str]]:
    """The name and the fingerprint of each take that has one of these recordings."""
    names: Mapping[str, str] = dict(zip(take_ids(index), take_keys(index), strict=True))
    return [(names[take_id], sound) for take_id, sound in take_fingerprints(folder, index).items()]


def refuse_learnt_takes(run: Path, learnt: Learnt, takes: list[tuple[str, str]], remedy: str) -> None:
    """`takes` are the names and fingerprints of what is about to be presented as a test."""
    known: SoundIndex[LearntTake] = SoundIndex()
    for take in learnt.takes:
        known.add(take.fingerprint, take)
    found = []
    for name, fingerprint in takes:
        if same := known.find(fingerprint):
            found.append(f"{name} (its {same[0].split} take {same[0].name})")
    if found:
        raise SixdofError(
            f"{run} learnt from {len(found)} of {len(takes)} takes here, so they are no test of it: "
            f"{first_few(found)}; {remedy}, or give --allow-learnt (allow_learnt=True) to predict anyway."
        )


def warn_of_learnt_clips(run: Path, learnt: Learnt, source: Path, clips: pd.DataFrame, warn: Warn) -> None:
    """`clips` are those of the test takes, with the columns `path`, `clip_id` and `fingerprint`."""
    if clips.empty or not learnt.clips:
        return
    known = pd.DataFrame([clip.model_dump() for clip in learnt.clips])
    both = pd.concat([known.assign(is_learnt=True), clips.assign(is_learnt=False)], ignore_index=True)
    both["sound"] = sound_numbers(source, both)
    in_both = ~both["is_learnt"] & both["sound"].isin(both.loc[both["is_learnt"], "sound"])
    if paths := sorted(both[in_both].groupby("sound")["path"].min()):
        warn(f"{run} learnt from {len(paths)} of the test's clips, which flatters scores: {first_few(paths)}")
