"""Labels as a NumPy table. It imports little, so that scoring starts quickly."""

from functools import cache
from typing import Any

import numpy as np
from numpy.typing import NDArray

from sixdof_data.core.arrays import Floats, Ints
from sixdof_data.core.geometry import direction

Labels = NDArray[np.void]  # of LABEL_TYPE; in a dataset, sorted by frame, class and track
_FIELDS: list[tuple[str, Any]] = [
    *((name, "<i4") for name in ("frame", "class", "track")),
    *((name, "<f8") for name in ("azimuth_deg", "elevation_deg", "distance_m")),  # an unknown distance is NaN
]
LABEL_TYPE = np.dtype(_FIELDS)
LABEL_COLUMNS = [name for name, _ in _FIELDS]


@cache
def stored_label_type(name_length: int) -> np.dtype[np.void]:
    """The rows of a shard's `labels` table, which start with the recording's name."""
    return np.dtype([("recording", f"S{name_length}"), *_FIELDS])


def make_labels(*columns: Any) -> Labels:
    labels = np.empty(len(columns[0]), LABEL_TYPE)
    for name, column in zip(LABEL_COLUMNS, columns, strict=True):
        labels[name] = column
    return labels


def without_recording(stored: NDArray[np.void]) -> Labels:
    return stored[LABEL_COLUMNS].astype(LABEL_TYPE)


def sources_m(labels: Labels) -> Floats:
    """(n, 3) from the labels' viewpoint; 1 m away where the distance is unknown."""
    distance_m: Floats = np.nan_to_num(labels["distance_m"], nan=1)[:, None]
    return direction(labels["azimuth_deg"], labels["elevation_deg"]) * distance_m


def in_order(labels: Labels) -> Labels:
    return labels[np.lexsort((labels["track"], labels["class"], labels["frame"]))]


def labels_between(labels: Labels, first: int, stop: int) -> Labels:
    """A copy of these frames of sorted labels, counted from `first`."""
    some = labels[slice(*np.searchsorted(labels["frame"], [first, stop]))].copy()
    some["frame"] -= first
    return some


def active_frames(spans_s: Floats, fps: int, frames: int) -> Ints:
    """Frames whose centre is in a span, onset included and offset not; a shorter span gets one frame."""
    starts, stops = np.ceil(np.round(spans_s * fps - 0.5, 6)).astype(int).T
    brief = stops <= starts
    starts = np.where(brief, np.floor(spans_s.mean(axis=1) * fps).astype(int), starts)
    stops = np.where(brief, starts + 1, stops)
    ranges = map(np.arange, starts.clip(0, frames), stops.clip(0, frames))
    return np.concatenate([np.empty(0, int), *ranges])
