"""Clips that sound on both sides of a split."""

from pathlib import Path
from typing import TYPE_CHECKING

from sixdof_data.dataset.index import (
    read_table,
)
from sixdof_schemas.built import CLIPS_FILE, ClipRow

if TYPE_CHECKING:
    import pandas as pd


def shared_clips(folder: Path, selected: "pd.DataFrame") -> tuple[dict[tuple[str, str], list[str]], bool]:
    clips = (
        read_table(folder / CLIPS_FILE, ClipRow)
        .to_pandas()
        .merge(selected[["recording", "session", "split"]])
    )
    paths = (clips["session"] + "/" + clips["clip"]).groupby(clips["clip_id"]).min()
    heard = {name: set(clips.loc[clips["split"] == name, "clip_id"]) for name in ("train", "valid", "test")}
    pairs = [("train", "test"), ("train", "valid"), ("valid", "test")]
    shared = {(a, b): sorted(paths[list(heard[a] & heard[b])]) for a, b in pairs if heard[a] & heard[b]}
    labelled = selected.loc[selected["label_rows"] > 0, "recording"]
    return shared, bool(labelled.isin(clips["recording"]).all())


def shared_clip_warnings(shared: dict[tuple[str, str], list[str]]) -> list[str]:
    """One sentence for each pair of splits that `shared_clips` found."""
    warnings = []
    for (one, other), clips in shared.items():
        number = f"{len(clips)} clip{'s' * (len(clips) != 1)}"
        shown = ", ".join(clips[:5]) + ", ..." * (len(clips) > 5)
        warnings.append(f"{one} and {other} share {number}, which flatters scores: {shown}")
    return warnings
