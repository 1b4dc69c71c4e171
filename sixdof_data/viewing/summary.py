"""`info`: what a dataset holds."""

from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pandas as pd

from sixdof_data.core.paths import PathLike
from sixdof_data.dataset.excluded import read_excluded
from sixdof_data.dataset.identity import take_ids
from sixdof_data.dataset.index import read_index, read_table, take_keys
from sixdof_data.dataset.schemes import read_schemes, splits_of
from sixdof_data.splitting.split_conflicts import describe_conflicts
from sixdof_schemas.built import LABELS_FILE, LabelRow
from sixdof_schemas.raw import SPLITS, SUBSETS


@dataclass(frozen=True, slots=True, eq=False)
class Summary:
    fps: int
    subjects: list[str]
    unverified_takes: int
    conditions: pd.DataFrame  # subset, snr_db, t60_s, takes, recordings, duration_s
    classes: pd.DataFrame  # class, name, events, frames, duration_s
    splits: pd.DataFrame  # scheme, split, takes, recordings, duration_s
    excluded: pd.DataFrame  # reason, takes, stretches, duration_s
    split_warnings: list[str]


def tally(index: pd.DataFrame, columns: list[str]) -> pd.DataFrame:
    """Takes, recordings and seconds for each combination of `columns`."""
    return _tally(index.assign(key=take_ids(index)), columns)


def _tally(rows: pd.DataFrame, columns: list[str]) -> pd.DataFrame:
    """The column `key` tells the takes apart."""
    groups = rows.groupby(columns, as_index=False, dropna=False)
    table = groups.agg(takes=("key", "nunique"), recordings=("key", "size"), duration_s=("duration_s", "sum"))
    rank = {
        column: {name: place for place, name in enumerate(names)}
        for column, names in (("subset", SUBSETS), ("split", SPLITS))
    }
    return table.sort_values(
        columns, key=lambda c: c.map(rank[str(c.name)]) if c.name in rank else c, ignore_index=True
    )


def info(dataset: PathLike = "out") -> Summary:
    folder = Path(dataset)
    index, description = read_index(folder)
    schemes = read_schemes(folder)
    assigned = [index.assign(scheme=name, split=splits_of(index, scheme)) for name, scheme in schemes.items()]
    cuts = pd.DataFrame(
        [
            (row.cause.heading, row.session, row.take, row.end_s - row.start_s)
            for row in read_excluded(folder)
        ],
        columns=["reason", "session", "take", "duration_s"],
    )
    return Summary(
        description.fps,
        sorted(set(index["subject"])),
        take_ids(index[~index["verified"]]).nunique(),
        tally(index, ["subset", "snr_db", "t60_s"]),
        _count_classes(folder, description.classes, description.fps),
        tally(pd.concat(assigned or [index.assign(scheme="", split="")[:0]]), ["scheme", "split"]),
        _tally(cuts.assign(key=take_keys(cuts)), ["reason"]).rename(columns={"recordings": "stretches"}),
        [warning for name, scheme in schemes.items() for warning in describe_conflicts(name, scheme)],
    )


def _count_classes(folder: Path, classes: list[str], fps: int) -> pd.DataFrame:
    """An event is an unbroken run of frames of one class and track, within a recording."""
    labels = read_table(folder / LABELS_FILE, LabelRow, ["recording", "frame", "class", "track"])
    recording = labels["recording"].combine_chunks().dictionary_encode().indices.to_numpy()
    frame, class_index, track = (labels[name].to_numpy() for name in ("frame", "class", "track"))
    order = np.lexsort((frame, track, class_index, recording))
    begins = np.diff(frame[order], prepend=-2) != 1
    for column in recording, class_index, track:
        begins |= np.diff(column[order], prepend=-1) != 0
    events, frames = (
        np.bincount(of, minlength=len(classes))[: len(classes)]
        for of in (class_index[order][begins], class_index)
    )
    return pd.DataFrame(
        {
            "class": range(len(classes)),
            "name": classes,
            "events": events,
            "frames": frames,
            "duration_s": frames / fps,
        }
    )
