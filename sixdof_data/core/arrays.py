"""Array types, and operations on runs of a mask."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

Floats = NDArray[np.floating[Any]]
Ints = NDArray[np.integer[Any]]
Spectra = NDArray[np.complexfloating[Any, Any]]
Mask = NDArray[np.bool_]


def runs(mask: Mask) -> tuple[Ints, Ints]:
    """The start and the stop (exclusive) of each run of True."""
    edges = np.flatnonzero(np.diff(mask, prepend=False, append=False))
    return edges[::2], edges[1::2]


def fill(starts: Ints, stops: Ints, size: int) -> Mask:
    """A mask that is True within any of the ranges, which may overlap or overhang."""
    stops = np.maximum(starts, stops)
    opened = np.bincount(starts.clip(0, size), minlength=size + 1)
    closed = np.bincount(stops.clip(0, size), minlength=size + 1)
    open_ranges = np.cumsum((opened - closed)[:size])
    return open_ranges > 0


def within(time_s: Floats, spans_s: Floats) -> Mask:
    """Which of the sorted times are inside any of the (n, 2) spans, ends included."""
    if not len(spans_s):
        return np.zeros(len(time_s), bool)
    starts = np.searchsorted(time_s, spans_s[:, 0])
    stops = np.searchsorted(time_s, spans_s[:, 1], side="right")
    return fill(starts, stops, len(time_s))


def count_within(mask: Mask, starts: Ints, stops: Ints) -> Ints:
    """How many are True in each range, which may overhang."""
    total = np.concatenate([[0], np.cumsum(mask)])
    counts: Ints = total[stops.clip(0, len(mask))] - total[starts.clip(0, len(mask))]
    return counts


def runs_touching(mask: Mask, seeds: Mask, reach: int = 0) -> Mask:
    """The runs of `mask` that have a seed inside them, or within `reach` of an end."""
    starts, stops = runs(mask)
    touched = count_within(seeds, starts - reach, stops + reach) > 0
    return fill(starts[touched], stops[touched], len(mask))


def norm(vectors: Floats) -> Floats:
    """Length along the last axis."""
    length: Floats = np.sqrt(np.einsum("...i,...i->...", vectors, vectors))
    return length


def distance_to_nearest(times: Floats, marks: Floats, *, past_only: bool = False) -> Floats:
    """How far each time is from the nearest of the sorted `marks`; infinite if there is none."""
    padded = np.concatenate([[-np.inf], marks, [np.inf]])
    after = np.searchsorted(padded, times, side="right")
    since: Floats = times - padded[after - 1]
    return since if past_only else np.minimum(since, padded[after] - times)


def running_max(values: Floats, behind: int, ahead: int) -> Floats:
    """For each of (n,) values, the largest from `behind` places before it to `ahead` places after it."""
    padded = np.pad(values, (behind, ahead), mode="edge")
    return np.asarray(np.lib.stride_tricks.sliding_window_view(padded, behind + ahead + 1).max(axis=1))
