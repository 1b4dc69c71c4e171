"""Matching predictions to references, and counting hits and misses, for all files at once.

A unit is what DCASE scores as a whole: a second in 2023, a frame in 2024.
"""

from dataclasses import dataclass
from itertools import permutations
from math import perm

import numpy as np

from sixdof_data.core.arrays import Floats, Ints, norm
from sixdof_data.core.errors import SixdofError
from sixdof_data.core.geometry import direction
from sixdof_data.labels.label_array import Labels

THRESHOLD_DEG = 20
MAX_SOUNDS = 100  # of one class in one frame
REFERENCES, HITS, FAR, EXTRA, MISSED, ANGLE, DISTANCE = range(7)
_MOST_PERMUTATIONS = 120
_Side = tuple[Ints, Floats, Floats]  # sorted keys, unit vectors and distances


@dataclass(frozen=True, slots=True, eq=False)
class Counts:
    """One row for each class that is in a unit's reference or prediction."""

    unit: Ints  # sorted
    class_index: Ints
    values: Floats  # (rows, 7); `ANGLE` and `DISTANCE` are sums over hits and far matches


def count(
    reference: Labels,
    predicted: Labels,
    frame: tuple[Ints, Ints],
    classes: int,
    unit_frames: int,
    *,
    with_distance: bool,
    official: bool,
) -> Counts:
    """`frame` numbers each side's frames through all files, each file starting on a whole unit."""
    sides = []
    for labels, own in zip((reference, predicted), frame, strict=True):
        # By unit, class and frame. The official scorers go on by row order; by default that must not matter.
        key = (own // unit_frames * classes + labels["class"]) * unit_frames + own % unit_frames
        order = np.argsort(key, kind="stable")
        if not official and len(shared := np.flatnonzero(_sizes(key[order]) > 1)):
            rows = order[shared]
            order[shared] = rows[
                np.lexsort(
                    (
                        labels["distance_m"][rows],
                        labels["elevation_deg"][rows],
                        labels["azimuth_deg"][rows],
                        key[rows],
                    )
                )
            ]
        sides.append(
            (
                key[order],
                direction(labels["azimuth_deg"], labels["elevation_deg"])[order],
                labels["distance_m"][order],
            )
        )
    (key, _, distance_m), (their_key, _, their_distance_m) = sides
    cells = _distinct(np.sort(np.concatenate([key, their_key]) // unit_frames, kind="stable"))
    present, offered = (_most_at_once(keys, cells, unit_frames) for keys in (key, their_key))
    if max(present.max(initial=0), offered.max(initial=0)) > MAX_SOUNDS:
        raise SixdofError(
            f"A frame has over {MAX_SOUNDS} sounds of one class; "
            "check that the first columns are frame and class."
        )

    ours, theirs, angle_deg = _match(sides[0], sides[1], official)
    if official:
        slot = ours - np.searchsorted(key, key[ours])
    else:  # a sound is followed through a unit by its rank in error, which no order or numbering changes
        order = np.lexsort((angle_deg, key[ours]))
        ours, theirs, angle_deg = ours[order], theirs[order], angle_deg[order]
        slot = np.arange(len(ours)) - np.searchsorted(key[ours], key[ours])
    tracks, track = np.unique(
        np.searchsorted(cells, key[ours] // unit_frames) * MAX_SOUNDS + slot, return_inverse=True
    )
    relative = (
        np.abs(their_distance_m[theirs] - distance_m[ours]) / distance_m[ours]
        if with_distance
        else 0 * angle_deg
    )
    angle_deg, relative = (
        np.bincount(track, errors) / np.bincount(track) for errors in (angle_deg, relative)
    )
    rounding = 0 if official else 1e-6  # whole degrees and centimetres often lie exactly on a limit
    hit = (angle_deg <= THRESHOLD_DEG + rounding) & (relative <= 1 + rounding)

    values = np.zeros((len(cells), 7))
    for column, weights in (HITS, hit), (FAR, ~hit), (ANGLE, angle_deg), (DISTANCE, relative):
        values[:, column] = np.bincount(tracks // MAX_SOUNDS, weights, len(cells))
    # DCASE's rule: a class that both sides have in a second, but never in one frame, counts as missed.
    apart = (present > 0) & (offered > 0) & (values[:, HITS] + values[:, FAR] == 0)
    values[:, REFERENCES] = present
    values[:, EXTRA] = np.where(apart, 0, np.maximum(offered - present, 0))
    values[:, MISSED] = np.where(apart, offered, np.maximum(present - offered, 0))
    return Counts(cells // classes, cells % classes, values)


def _distinct(keys: Ints) -> Ints:
    result: Ints = keys[np.diff(keys, prepend=-1) != 0]
    return result


def _groups(keys: Ints) -> tuple[Ints, Ints]:
    """The first row and the size of each run of equal keys."""
    first = np.flatnonzero(np.diff(keys, prepend=-1))
    return first, np.diff(first, append=len(keys))


def _sizes(keys: Ints) -> Ints:
    size = _groups(keys)[1]
    return np.repeat(size, size)


def _most_at_once(keys: Ints, cells: Ints, unit_frames: int) -> Ints:
    (first, size), most = _groups(keys), np.zeros(len(cells), int)
    np.maximum.at(most, np.searchsorted(cells, keys[first] // unit_frames), size)
    return most


def _match(side: _Side, their_side: _Side, official: bool) -> tuple[Ints, Ints, Floats]:
    """Pairs of rows with the least total angle in each frame and class, and their angles."""
    (key, toward, distance_m), (their_key, their_toward, their_distance_m) = side, their_side
    (first, size), (their_first, their_size) = _groups(key), _groups(their_key)
    _, here, there = np.intersect1d(
        key[first], their_key[their_first], assume_unique=True, return_indices=True
    )
    shapes = size[here] * (MAX_SOUNDS + 1) + their_size[there]
    found: list[tuple[Ints, Ints, Floats]] = [(np.empty(0, int), np.empty(0, int), np.empty(0))]
    for shape in np.flatnonzero(np.bincount(shapes)).tolist():
        alike, (rows, columns) = shapes == shape, divmod(shape, MAX_SOUNDS + 1)
        ours, theirs = (
            first[here[alike], None] + np.arange(rows),
            their_first[there[alike], None] + np.arange(columns),
        )
        one, other = toward[ours][:, :, None], their_toward[theirs][:, None]
        angle_deg = np.degrees(2 * np.arctan2(norm(one - other), norm(one + other)))
        # Sources on one circle can tie; the evener match then wins, and then the nearer in distance.
        apart_m = np.nan_to_num(distance_m[ours][:, :, None] - their_distance_m[theirs][:, None])
        row, column = _assign(
            angle_deg + (not official) * (1e-7 * angle_deg**2 + 3e-8 * np.log1p(apart_m**2))
        )
        group = np.arange(len(ours))[:, None]
        found.append(
            (ours[group, row].ravel(), theirs[group, column].ravel(), angle_deg[group, row, column].ravel())
        )
    ours, theirs, angle_deg = map(np.concatenate, zip(*found, strict=True))
    return ours, theirs, angle_deg


def _assign(cost: Floats) -> tuple[Ints, Ints]:
    """The rows and columns of the cheapest matching of each matrix.

    Small ones are tried in every way at once.
    """
    _, rows, columns = cost.shape
    if rows > columns:
        column, row = _assign(cost.swapaxes(1, 2))
        return row, column
    if perm(columns, rows) > _MOST_PERMUTATIONS:
        from scipy.optimize import linear_sum_assignment

        chosen = np.array([linear_sum_assignment(matrix)[1] for matrix in cost])
    else:
        ways = np.array(list(permutations(range(columns), rows)))
        chosen = ways[cost[:, np.arange(rows), ways].sum(axis=2).argmin(axis=1)]
    return np.broadcast_to(np.arange(rows), chosen.shape), chosen
