"""Labels as a NumPy table. It imports little, so that scoring starts quickly."""

from functools import cache
from typing import Any

import numpy as np
from numpy.typing import NDArray

from sixdof_data.core.arrays import Floats, Ints
from sixdof_data.core.geometry import direction

Labels = NDArray[np.void]  # of LABEL_TYPE; in a dataset, sorted by frame, class and track
_FIELDS: list[tuple[str, Any]] = [
    ("frame", "<i4"),
    ("class", "<i4"),
    ("track", "<i4"),
    ("azimuth_deg", "<f8"),
    ("elevation_deg", "<f8"),
    ("distance_m", "<f8"),  # NaN where it is unknown
]
LABEL_TYPE = np.dtype(_FIELDS)
LABEL_COLUMNS = [name for name, _ in _FIELDS]
_UNCERTAINTY_FIELD = ("uncertainty_deg", "<f8")  # NaN where it is unknown
# As labels.parquet holds them. DCASE's files have no place for the uncertainty.
TABLE_LABEL_TYPE = np.dtype([*_FIELDS, _UNCERTAINTY_FIELD])
TABLE_LABEL_COLUMNS = [*LABEL_COLUMNS, "uncertainty_deg"]
_FRAME_DECIMALS = 6  # so that a floating-point error does not move a time across a frame's centre


@cache
def stored_label_type(name_length: int, shard_format: int) -> np.dtype[np.void]:
    """The rows of a shard's `labels` table, which start with the recording's name."""
    fields = [("recording", f"S{name_length}"), *_FIELDS]
    if shard_format > 1:
        fields.append(_UNCERTAINTY_FIELD)
    return np.dtype(fields)


def make_labels(*columns: Any) -> Labels:
    """From one array for each of LABEL_COLUMNS. Any but the first may be a single value."""
    labels = np.empty(len(columns[0]), LABEL_TYPE)
    for name, column in zip(LABEL_COLUMNS, columns, strict=True):
        labels[name] = column
    return labels


def without_recording(stored: NDArray[np.void]) -> Labels:
    return stored[LABEL_COLUMNS].astype(LABEL_TYPE)


def uncertainty_of(stored: NDArray[np.void]) -> Floats:
    """(labels,) in degrees, from a shard's table. All are unknown in a shard of format 1."""
    if "uncertainty_deg" not in (stored.dtype.names or ()):
        return np.full(len(stored), np.nan)
    uncertainty_deg: Floats = stored["uncertainty_deg"]
    return uncertainty_deg


def as_table_labels(stored: NDArray[np.void]) -> NDArray[np.void]:
    """A shard's table of any format, as TABLE_LABEL_TYPE."""
    labels = np.empty(len(stored), TABLE_LABEL_TYPE)
    labels[LABEL_COLUMNS] = stored[LABEL_COLUMNS]
    labels["uncertainty_deg"] = uncertainty_of(stored)
    return labels


def sources_m(labels: Labels) -> Floats:
    """(n, 3) from the labels' viewpoint; 1 m away where the distance is unknown."""
    distance_m: Floats = np.nan_to_num(labels["distance_m"], nan=1)[:, None]
    return direction(labels["azimuth_deg"], labels["elevation_deg"]) * distance_m


def in_order(labels: Labels) -> Labels:
    """A copy, sorted by frame, class and track."""
    return labels[np.lexsort((labels["track"], labels["class"], labels["frame"]))]


def labels_between(labels: Labels, first: int, stop: int) -> Labels:
    """A copy of these frames of sorted labels, counted from `first`."""
    first_row, stop_row = np.searchsorted(labels["frame"], [first, stop])
    some = labels[first_row:stop_row].copy()
    some["frame"] -= first
    return some


def active_frames(spans_s: Floats, fps: int, frames: int) -> Ints:
    """The frames whose centre is in one of the (n, 2) spans, onset included and offset not.

    A span that holds no centre gets the one frame that its middle is in, so that no event is lost.
    """
    in_centres = spans_s * fps - 0.5  # frame k's centre is at k
    starts, stops = np.ceil(np.round(in_centres, _FRAME_DECIMALS)).astype(int).T
    holds_no_centre = stops <= starts
    middle_frames = np.floor(spans_s.mean(axis=1) * fps).astype(int)
    starts = np.where(holds_no_centre, middle_frames, starts)
    stops = np.where(holds_no_centre, middle_frames + 1, stops)
    ranges = map(np.arange, starts.clip(0, frames), stops.clip(0, frames))
    return np.concatenate([np.empty(0, int), *ranges])
