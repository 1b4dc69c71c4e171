"""Clips that sound on both sides of a split."""

from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING

from sixdof_data.core.errors import SixdofError
from sixdof_data.dataset.index import read_table
from sixdof_schemas.built import CLIPS_FILE, ClipRow

if TYPE_CHECKING:
    import pandas as pd

SharedClips = dict[tuple[str, str], list[str]]  # by pair of splits: the clips that sound in both
_PAIRS = [("train", "test"), ("train", "valid"), ("valid", "test")]
_MAX_NAMED = 5


def shared_clips(folder: Path, selected: "pd.DataFrame") -> tuple[SharedClips, bool]:
    """The clips that these recordings' splits share, and whether every labelled recording names its clips."""
    clips = read_clips(folder, selected)
    clips["sound"] = sound_numbers(folder, clips)
    paths = clips.groupby("sound")["path"].min()
    shared = {}
    for one, other in _PAIRS:
        in_one = set(clips.loc[clips["split"] == one, "sound"])
        in_other = set(clips.loc[clips["split"] == other, "sound"])
        if in_both := in_one & in_other:
            shared[one, other] = sorted(paths[list(in_both)])
    labelled = selected.loc[selected["label_rows"] > 0, "recording"]
    return shared, bool(labelled.isin(clips["recording"]).all())


def read_clips(folder: Path, selected: "pd.DataFrame") -> "pd.DataFrame":
    """These recordings' rows of clips.parquet, with their `split`, and a `path` from the raw folder."""
    clips: pd.DataFrame = read_table(folder / CLIPS_FILE, ClipRow).to_pandas()
    clips = clips.merge(selected[["recording", "session", "split"]])
    return clips.assign(path=clips["session"] + "/" + clips["clip"])


def sound_numbers(folder: Path, clips: "pd.DataFrame") -> "pd.Series[int]":
    """For each row, a number that it shares with the same clip at any gain, rate or trim.

    A `clip_id` with no `fingerprint` in any row, as in format 1, matches only itself.
    """
    from sixdof_data.core.clip_fingerprint import group_clips  # slow to import

    fingerprints = clips.groupby("clip_id")["fingerprint"].first().fillna("")
    try:
        numbers = group_clips(fingerprints.tolist())
    except ValueError:
        raise SixdofError(f"{folder / CLIPS_FILE} has a damaged fingerprint; rerun build-labels.") from None
    return clips["clip_id"].map(dict(zip(fingerprints.index, numbers, strict=True)))


def shared_clip_warnings(shared: SharedClips) -> list[str]:
    """One sentence for each pair of splits that `shared_clips` found."""
    warnings = []
    for (one, other), clips in shared.items():
        number = "1 clip" if len(clips) == 1 else f"{len(clips)} clips"
        warnings.append(f"{one} and {other} share {number}, which flatters scores: {first_few(clips)}")
    return warnings


def first_few(names: Sequence[str]) -> str:
    """A list for a message."""
    shown = ", ".join(names[:_MAX_NAMED])
    return f"{shown}, ..." if len(names) > _MAX_NAMED else shown
