"""`info`: what a dataset holds."""

from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from sixdof_data.core.arrays import Floats
from sixdof_data.core.paths import PathLike
from sixdof_data.dataset.excluded import read_excluded
from sixdof_data.dataset.identity import take_ids
from sixdof_data.dataset.index import read_index, read_table, take_keys
from sixdof_data.dataset.schemes import read_schemes, splits_of
from sixdof_data.dataset.verification import has_faulty_channel, verified_aspects
from sixdof_data.splitting.split_conflicts import describe_conflicts
from sixdof_schemas.built import LABELS_FILE, LabelRow
from sixdof_schemas.findings import Aspect
from sixdof_schemas.raw import SPLITS, SUBSETS
from sixdof_schemas.splits import Scheme

_USUAL_ORDERS = {"subset": SUBSETS, "split": SPLITS}


@dataclass(frozen=True, slots=True)
class UncertaintySpread:
    """Of the labels' `uncertainty_deg`. The angles are those of the known ones, and NaN if there are none."""

    known_labels: int
    unknown_labels: int
    median_deg: float
    percentile_95_deg: float
    worst_deg: float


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
    uncertainty: UncertaintySpread
    verified: list[dict[Aspect, float | None]]  # for each take: what its sound confirms, and to what angle
    takes_with_faulty_channels: int


def tally(index: pd.DataFrame, columns: list[str]) -> pd.DataFrame:
    """Takes, recordings and seconds for each combination of `columns`."""
    return _tally(index.assign(key=take_ids(index)), columns)


def _tally(rows: pd.DataFrame, columns: list[str]) -> pd.DataFrame:
    """The column `key` tells the takes apart."""
    groups = rows.groupby(columns, as_index=False, dropna=False)
    table = groups.agg(takes=("key", "nunique"), recordings=("key", "size"), duration_s=("duration_s", "sum"))
    return table.sort_values(columns, key=_sort_key, ignore_index=True)


def _sort_key(column: "pd.Series[Any]") -> "pd.Series[Any]":
    """Subsets and splits come in their usual order, and other values in their own."""
    order = _USUAL_ORDERS.get(str(column.name))
    if order is None:
        return column
    return column.map({name: rank for rank, name in enumerate(order)})


def info(dataset: PathLike = "out") -> Summary:
    """Count what a dataset holds and what was left out of it, from its tables alone."""
    folder = Path(dataset)
    index, description = read_index(folder)
    schemes = read_schemes(folder)
    warnings = [warning for name, scheme in schemes.items() for warning in describe_conflicts(name, scheme)]
    columns = ["recording", "frame", "class", "track", "uncertainty_deg"]
    labels = read_table(folder / LABELS_FILE, LabelRow, columns)
    takes = index[~take_ids(index).duplicated()]
    return Summary(
        fps=description.fps,
        subjects=sorted(set(index["subject"])),
        unverified_takes=take_ids(index[~index["verified"]]).nunique(),
        conditions=tally(index, ["subset", "snr_db", "t60_s"]),
        classes=_count_classes(labels, description.classes, description.fps),
        splits=_tally_splits(index, schemes),
        excluded=_tally_cuts(folder),
        split_warnings=warnings,
        uncertainty=_spread(labels["uncertainty_deg"].to_numpy()),
        verified=[verified_aspects(row) for row in takes.to_dict("records")],
        takes_with_faulty_channels=int(has_faulty_channel(takes, None).sum()),
    )


def _spread(uncertainty_deg: Floats) -> UncertaintySpread:
    known_deg = uncertainty_deg[~np.isnan(uncertainty_deg)]
    unknown_labels = len(uncertainty_deg) - len(known_deg)
    if not len(known_deg):
        return UncertaintySpread(0, unknown_labels, np.nan, np.nan, np.nan)
    median_deg, percentile_95_deg, worst_deg = np.percentile(known_deg, [50, 95, 100]).tolist()
    return UncertaintySpread(len(known_deg), unknown_labels, median_deg, percentile_95_deg, worst_deg)


def _tally_splits(index: pd.DataFrame, schemes: dict[str, Scheme]) -> pd.DataFrame:
    assigned = [index.assign(scheme=name, split=splits_of(index, scheme)) for name, scheme in schemes.items()]
    rows = pd.concat(assigned) if assigned else index.head(0).assign(scheme="", split="")
    return tally(rows, ["scheme", "split"])


def _tally_cuts(folder: Path) -> pd.DataFrame:
    rows = [
        (cut.cause.heading, cut.session, cut.take, cut.end_s - cut.start_s) for cut in read_excluded(folder)
    ]
    cuts = pd.DataFrame(rows, columns=["reason", "session", "take", "duration_s"])
    table = _tally(cuts.assign(key=take_keys(cuts)), ["reason"])
    return table.rename(columns={"recordings": "stretches"})


def _count_classes(labels: Any, classes: list[str], fps: int) -> pd.DataFrame:
    """An event is an unbroken run of frames of one class and track, within a recording."""
    recording = labels["recording"].combine_chunks().dictionary_encode().indices.to_numpy()
    frame, class_index, track = (labels[name].to_numpy() for name in ("frame", "class", "track"))
    order = np.lexsort((frame, track, class_index, recording))
    # In that order, an event begins where a frame is skipped, or where any of the other three changes.
    begins = np.diff(frame[order], prepend=-2) != 1
    for column in recording, class_index, track:
        begins |= np.diff(column[order], prepend=-1) != 0
    event_classes = class_index[order][begins]
    events = np.bincount(event_classes, minlength=len(classes))[: len(classes)]
    frames = np.bincount(class_index, minlength=len(classes))[: len(classes)]
    return pd.DataFrame(
        {
            "class": range(len(classes)),
            "name": classes,
            "events": events,
            "frames": frames,
            "duration_s": frames / fps,
        }
    )
