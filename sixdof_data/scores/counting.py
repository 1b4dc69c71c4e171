"""Counting DCASE's hits, false alarms and misses, for all files at once.

A segment is what DCASE scores as a whole: a second in 2023, a frame in 2024. A cell is one class in one
segment. A track is one matched sound, followed through the frames of a cell.
"""

from dataclasses import dataclass

import numpy as np

from sixdof_data.core.arrays import Floats, Ints
from sixdof_data.core.errors import SixdofError
from sixdof_data.core.geometry import direction
from sixdof_data.labels.label_array import Labels
from sixdof_data.scores.matching import MAX_SOUNDS, Matches, Sounds, equal_runs, match

MAX_HIT_ANGLE_DEG = 20  # DCASE's, in 2023 and 2024
MAX_HIT_RELATIVE_DISTANCE = 1  # DCASE 2024's: the distance's error over the true distance
_ROUNDING = 1e-6  # whole degrees and centimetres often lie exactly on a limit

# The columns of `Counts.values`.
REFERENCES = 0
HITS = 1  # true positives
FAR = 2  # matched, but past a limit: DCASE's spatial false positives
EXTRA = 3  # the other false positives
MISSED = 4  # false negatives
ANGLE = 5  # in degrees, summed over hits and far matches
DISTANCE = 6  # the relative error, summed likewise
_COLUMNS = 7


@dataclass(frozen=True, slots=True)
class Rules:
    """How to score."""

    classes: int
    segment_frames: int
    with_distance: bool  # DCASE 2024's metrics, and not 2023's
    official: bool  # as the official scorers do, faults included


@dataclass(frozen=True, slots=True, eq=False)
class Timeline:
    """The labels of many files, end to end."""

    labels: Labels
    frame: Ints  # of each label, counted through all files; each file starts on a whole segment


@dataclass(frozen=True, slots=True, eq=False)
class Counts:
    """One row for each cell that has a reference or a prediction."""

    segment: Ints  # sorted
    class_index: Ints
    values: Floats  # (cells, 7)


def count(reference: Timeline, predicted: Timeline, rules: Rules) -> Counts:
    """Match the sounds of each frame, average each track's errors, and judge each track."""
    expected = _sorted_sounds(reference, rules)
    found = _sorted_sounds(predicted, rules)
    cells = np.sort(np.concatenate([expected.key, found.key]) // rules.segment_frames, kind="stable")
    cells = cells[np.diff(cells, prepend=-1) != 0]
    references = _polyphony(expected, cells, rules)
    predictions = _polyphony(found, cells, rules)

    values = _count_tracks(expected, found, cells, rules)
    # DCASE's rule: a class that both sides have in a second, but never in one frame, counts as missed.
    never_together = (references > 0) & (predictions > 0) & (values[:, HITS] + values[:, FAR] == 0)
    values[:, REFERENCES] = references
    values[:, EXTRA] = np.where(never_together, 0, np.maximum(predictions - references, 0))
    values[:, MISSED] = np.where(never_together, predictions, np.maximum(references - predictions, 0))
    return Counts(cells // rules.classes, cells % rules.classes, values)


def _sorted_sounds(timeline: Timeline, rules: Rules) -> Sounds:
    """By segment, class and frame. The official scorers go on by row order; we go on by direction."""
    labels = timeline.labels
    segment, frame_in_segment = np.divmod(timeline.frame, rules.segment_frames)
    key = (segment * rules.classes + labels["class"]) * rules.segment_frames + frame_in_segment
    order = np.argsort(key, kind="stable")
    if not rules.official:
        _, sizes = equal_runs(key[order])
        is_tied = np.repeat(sizes > 1, sizes)
        rows = order[is_tied]
        places = [labels[column][rows] for column in ("distance_m", "elevation_deg", "azimuth_deg")]
        order[is_tied] = rows[np.lexsort([*places, key[rows]])]
    directions = direction(labels["azimuth_deg"], labels["elevation_deg"])
    return Sounds(key[order], directions[order], labels["distance_m"][order])


def _polyphony(sounds: Sounds, cells: Ints, rules: Rules) -> Ints:
    """The most sounds in any one frame of each cell."""
    first, sizes = equal_runs(sounds.key)
    if sizes.max(initial=0) > MAX_SOUNDS:
        raise SixdofError(
            f"A frame has over {MAX_SOUNDS} sounds of one class; "
            "check that the first columns are frame and class."
        )
    most = np.zeros(len(cells), int)
    np.maximum.at(most, np.searchsorted(cells, sounds.key[first] // rules.segment_frames), sizes)
    return most


def _count_tracks(expected: Sounds, found: Sounds, cells: Ints, rules: Rules) -> Floats:
    """(cells, 7), with the columns `HITS`, `FAR`, `ANGLE` and `DISTANCE` filled in."""
    matches = match(expected, found, break_ties=not rules.official)
    matches, track_in_cell = _number_tracks(matches, expected.key, rules.official)
    cell = np.searchsorted(cells, expected.key[matches.reference_row] // rules.segment_frames)
    track_codes, track = np.unique(cell * MAX_SOUNDS + track_in_cell, return_inverse=True)

    frames = np.bincount(track)
    angle_deg = np.bincount(track, matches.angle_deg) / frames
    distance_error = np.zeros(len(frames))
    if rules.with_distance:
        true_m = expected.distance_m[matches.reference_row]
        error_m = np.abs(found.distance_m[matches.predicted_row] - true_m)
        distance_error = np.bincount(track, error_m / true_m) / frames
    rounding = 0 if rules.official else _ROUNDING
    is_hit = angle_deg <= MAX_HIT_ANGLE_DEG + rounding
    is_hit &= distance_error <= MAX_HIT_RELATIVE_DISTANCE + rounding

    values = np.zeros((len(cells), _COLUMNS))
    by_track = {HITS: is_hit, FAR: ~is_hit, ANGLE: angle_deg, DISTANCE: distance_error}
    for column, weights in by_track.items():
        values[:, column] = np.bincount(track_codes // MAX_SOUNDS, weights, len(cells))
    return values


def _number_tracks(matches: Matches, reference_key: Ints, official: bool) -> tuple[Matches, Ints]:
    """The matches, and the number of each one's track within its cell.

    The official scorers follow a sound by its row within the frame. By default it is followed by its rank in
    error, which no order or numbering changes.
    """
    key = reference_key[matches.reference_row]
    if official:
        return matches, matches.reference_row - np.searchsorted(reference_key, key)
    order = np.lexsort((matches.angle_deg, key))
    key = key[order]
    return matches.reordered(order), np.arange(len(key)) - np.searchsorted(key, key)
