"""What predictions are scored against: a folder of CSV files, or a dataset's split."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np

from sixdof_data.core.arrays import Floats, norm
from sixdof_data.core.errors import SixdofError
from sixdof_data.core.paths import by_stem, files_under
from sixdof_data.labels.class_order import read_class_names
from sixdof_data.labels.dcase import labels_of
from sixdof_data.labels.label_array import Labels
from sixdof_data.labels.label_files import class_names_in, read_label_file

if TYPE_CHECKING:
    import pandas as pd

# Each breakdown, and its column of the index.
CONDITIONS = {"subset": "subset", "snr": "snr_db", "t60": "t60_s", "subject": "subject"}


@dataclass(frozen=True, slots=True, eq=False)
class Reference:
    names: list[str]
    labels: list[Labels]
    fps: int
    classes: list[str]  # empty if they are not named
    conditions: dict[str, list[Any]] = field(default_factory=dict)  # by file
    speeds_deg_s: list[Floats] = field(default_factory=list)  # of the head, by file and frame
    others: frozenset[str] = frozenset()  # recordings of the dataset that are not scored
    notes: tuple[str, ...] = ()
    # The recordings of each split, by the options that choose it; the scored one is first.
    splits: dict[str, set[str]] = field(default_factory=dict)
    unordered: Path | None = None  # the folder, if its files name their classes and no one gave the order


def csv_files(folder: Path) -> dict[str, Path]:
    if any((folder / name).exists() for name in ("index.parquet", "session.toml")):
        raise SixdofError(
            f"{folder} is a dataset or a session, not a folder of label files; "
            "give a built dataset or reference labels first, and the predictions second."
        )
    return by_stem(files_under(folder, ".csv"), "name the folder of one of them")


def read_folder(folder: Path, fps: int, dialect: str | None, classes: Sequence[str]) -> Reference:
    """Named classes are ordered by `classes`, or else by a classes.txt in or beside the folder."""
    paths = csv_files(folder)
    if not paths:
        raise SixdofError(f"{folder} has no CSV files and is no dataset; name the reference labels.")
    files = [read_label_file(path) for path in paths.values()]
    named = class_names_in(files)
    order = list(classes)
    if named and not order:
        order = read_class_names(folder) or read_class_names(folder.absolute().parent)
    labels = labels_of(files, dialect, fps, order or named, option="--reference-dialect")
    unordered = folder if named and not order else None
    return Reference(list(paths), labels, fps, order or named, unordered=unordered)


def read_dataset(folder: Path, split: str, scheme: str | None, filters: dict[str, Any]) -> Reference:
    from sixdof_data.dataset.index import require_recordings
    from sixdof_data.dataset.loader import load
    from sixdof_data.dataset.schemes import DEFAULT_SCHEME, read_schemes

    has_splits = bool(scheme or read_schemes(folder))
    data = load(folder, split=split if has_splits else None, scheme=scheme, **filters)
    require_recordings(folder, data.index, split)
    labels, motions = zip(*data.labels_and_motion(), strict=True)
    whole_index = load(folder).index
    scheme = scheme or DEFAULT_SCHEME
    if has_splits:
        notes = _shared_clip_notes(folder, data.index, split, scheme)
    else:
        notes = [f"{folder} has no splits, so all of it is scored"]
    conditions = {
        name: _condition_values(data.index[column])
        for name, column in CONDITIONS.items()
        if data.index[column].notna().any()
    }
    return Reference(
        names=data.index["recording"].tolist(),
        labels=list(labels),
        fps=data.fps,
        classes=data.classes,
        conditions=conditions,
        speeds_deg_s=[np.degrees(norm(motion[:, 3:])) for motion in motions],
        others=frozenset(whole_index["recording"]),
        notes=tuple(notes),
        splits=_recordings_by_split(folder, whole_index, split, scheme),
    )


def _condition_values(column: "pd.Series[Any]") -> list[Any]:
    """Each recording's value. Those that state no SNR or T60 form a group of their own."""
    if column.notna().all():
        return column.tolist()
    return ["unknown" if np.isnan(value) else f"{value:g}" for value in column.astype(float)]


def _recordings_by_split(folder: Path, index: "pd.DataFrame", split: str, scheme: str) -> dict[str, set[str]]:
    from sixdof_data.dataset.schemes import read_schemes, splits_of

    splits: dict[str, set[str]] = {f"--scheme {scheme} --split {split}": set()}
    for name, assignment in read_schemes(folder).items():
        for part, recordings in index["recording"].groupby(splits_of(index, assignment)):
            splits[f"--scheme {name} --split {part}"] = set(recordings)
    return splits


def _shared_clip_notes(folder: Path, scored: "pd.DataFrame", split: str, scheme: str) -> list[str]:
    """Against the whole of the other splits: a model may have learnt from any take, whatever is scored."""
    from sixdof_data.dataset.loader import load
    from sixdof_data.dataset.shared_clips import shared_clip_warnings, shared_clips

    index = load(folder, scheme=scheme).index
    is_scored = index["recording"].isin(scored["recording"])
    shared, _ = shared_clips(folder, index[is_scored | (index["split"] != split)])
    return shared_clip_warnings(shared)
