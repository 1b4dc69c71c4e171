"""What predictions are scored against: a folder of CSV files, or a dataset's split."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import numpy as np

from sixdof_data.core.arrays import Floats, norm
from sixdof_data.core.errors import SixdofError
from sixdof_data.core.paths import by_stem, files_under
from sixdof_data.labels.class_order import read_class_names
from sixdof_data.labels.dcase import labels_of
from sixdof_data.labels.label_array import Labels
from sixdof_data.labels.label_files import class_names_in, read_label_file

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
    if not (paths := csv_files(folder)):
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
    from sixdof_data.dataset.schemes import DEFAULT_SCHEME, read_schemes, splits_of
    from sixdof_data.dataset.shared_clips import shared_clip_warnings, shared_clips

    divided = bool(scheme or read_schemes(folder))
    data = load(folder, split=split if divided else None, scheme=scheme, **filters)
    require_recordings(folder, data.index, split)
    labels, motions = zip(*data.labels_and_motion(), strict=True)
    index, splits = load(folder).index, {f"--scheme {scheme or DEFAULT_SCHEME} --split {split}": set[str]()}
    for name, one in read_schemes(folder).items():
        for part, recordings in index["recording"].groupby(splits_of(index, one)):
            splits[f"--scheme {name} --split {part}"] = set(recordings)
    if divided:
        every_split = load(folder, scheme=scheme or DEFAULT_SCHEME).index
        scored = every_split["recording"].isin(data.index["recording"])
        # A model may have learnt from any training take, whatever the filters choose to score.
        shared, _ = shared_clips(folder, every_split[scored | (every_split["split"] != split)])
        notes = shared_clip_warnings(shared)
    else:
        notes = [f"{folder} has no splits, so all of it is scored"]
    return Reference(
        data.index["recording"].tolist(),
        list(labels),
        data.fps,
        data.classes,
        {
            name: data.index[column].tolist()
            for name, column in CONDITIONS.items()
            if data.index[column].notna().all()
        },
        [np.degrees(norm(motion[:, 3:])) for motion in motions],
        frozenset(index["recording"]),
        tuple(notes),
        splits,
    )
