"""Scoring one folder of predictions: as a whole, and broken down by condition and by turning speed."""

import math
from dataclasses import dataclass, replace
from itertools import pairwise

import numpy as np

from sixdof_data.core.arrays import Ints
from sixdof_data.core.errors import SixdofError
from sixdof_data.labels.label_array import LABEL_TYPE, Labels
from sixdof_data.scores.counting import Rules, Timeline, count
from sixdof_data.scores.metrics import Scores, score
from sixdof_data.scores.predictions import Predictions
from sixdof_data.scores.references import Reference

SPEEDS_DEG_S = (0, 10, 45, 90, 180)  # where each group starts; our choice, from still to a quick turn


@dataclass(frozen=True, slots=True)
class Comparison:
    whole: Scores
    parts: dict[str, dict[str, Scores]]  # by breakdown, and then by group


@dataclass(frozen=True, slots=True, eq=False)
class _Breakdown:
    names: list[str]
    group: Ints  # of each cell, as an index into `names`


def compare(truth: Reference, predictions: Predictions, rules: Rules, *, intervals: bool) -> Comparison:
    """If `rules.classes` is 0, the highest class in the labels gives their number."""
    expected_files, found_files = _scored_labels(truth, predictions, rules)
    segments = [
        max(_last_frame(expected), _last_frame(found)) // rules.segment_frames + 1
        for expected, found in zip(expected_files, found_files, strict=True)
    ]
    first_segment = np.cumsum([0, *segments[:-1]])
    reference = _end_to_end(expected_files, first_segment * rules.segment_frames)
    predicted = _end_to_end(found_files, first_segment * rules.segment_frames)
    if rules.with_distance:
        _require_distances(reference.labels, predicted.labels, predictions)
        predicted.labels["distance_m"] = np.nan_to_num(predicted.labels["distance_m"])
    if rules.classes:
        _require_known_classes(truth.names, expected_files, "its reference", rules.classes)
        _require_known_classes(truth.names, found_files, str(predictions.folder), rules.classes)
    else:
        highest = max(_highest_class(reference.labels), _highest_class(predicted.labels))
        rules = replace(rules, classes=highest + 1)

    counts = count(reference, predicted, rules)
    file = np.searchsorted(first_segment, counts.segment, side="right") - 1
    breakdowns = _by_condition(truth, file)
    if truth.speeds_deg_s:
        breakdowns["speed"] = _by_speed(
            truth, file, counts.segment - first_segment[file], rules.segment_frames
        )
    parts: dict[str, dict[str, Scores]] = {kind: {} for kind in breakdowns}
    for kind, breakdown in breakdowns.items():
        for index in np.unique(breakdown.group).tolist():
            chosen = breakdown.group == index
            parts[kind][breakdown.names[index]] = score(counts, file, chosen, rules, intervals=intervals)
    return Comparison(score(counts, file, np.ones(len(file), bool), rules, intervals=intervals), parts)


def _scored_labels(
    truth: Reference, predictions: Predictions, rules: Rules
) -> tuple[list[Labels], list[Labels]]:
    """Each file's references and predictions.

    The official scorers count nothing past the last reference frame, and nothing in a missing file.
    """
    nothing = np.empty(0, LABEL_TYPE)
    expected_files = []
    found_files = []
    for expected, found in zip(truth.labels, predictions.labels, strict=True):
        if found is None:
            expected_files.append(nothing if rules.official else expected)
            found_files.append(nothing)
        elif rules.official:
            stop = math.ceil(_last_frame(expected) / rules.segment_frames) * rules.segment_frames
            expected_files.append(expected[expected["frame"] < stop])
            found_files.append(found[found["frame"] < stop])
        else:
            expected_files.append(expected)
            found_files.append(found)
    return expected_files, found_files


def _last_frame(labels: Labels) -> int:
    return int(labels["frame"].max(initial=0))


def _highest_class(labels: Labels) -> int:
    return int(labels["class"].max(initial=0))


def _end_to_end(files: list[Labels], first_frame: Ints) -> Timeline:
    labels = np.concatenate(files, dtype=LABEL_TYPE)
    return Timeline(labels, np.repeat(first_frame, [len(file) for file in files]) + labels["frame"])


def _require_distances(expected: Labels, found: Labels, predictions: Predictions) -> None:
    none_predicted = len(found) > 0 and np.isnan(found["distance_m"]).all()
    if none_predicted or np.isnan(expected["distance_m"]).any():
        raise SixdofError(
            f"dcase2024 scores distances, which {predictions.folder} or its reference lacks; "
            "use --metrics dcase2023."
        )


def _require_known_classes(names: list[str], files: list[Labels], where: str, classes: int) -> None:
    highest = [_highest_class(labels) for labels in files]
    if max(highest) >= classes:
        raise SixdofError(
            f"{names[np.argmax(highest)]} in {where} has class {max(highest)}, "
            f"but there are {classes}; count them from 0, or give --classes."
        )


def _by_condition(truth: Reference, file: Ints) -> dict[str, _Breakdown]:
    breakdowns = {}
    for kind, values in truth.conditions.items():
        distinct = sorted(set(values), key=lambda value: (value != "stat", value))  # the paper's order
        names = [f"{value:g}" if isinstance(value, float) else value for value in distinct]
        group_of_file = np.array([distinct.index(value) for value in values])
        breakdowns[kind] = _Breakdown(names, group_of_file[file])
    return breakdowns


def _by_speed(truth: Reference, file: Ints, segment_in_file: Ints, segment_frames: int) -> _Breakdown:
    """By the head's mean turning speed in each segment. Past a recording's end, its last speed holds."""
    means_deg_s = []
    for speeds_deg_s in truth.speeds_deg_s:
        padded = np.pad(speeds_deg_s, (0, -len(speeds_deg_s) % segment_frames), "edge")
        means_deg_s.append(padded.reshape(-1, segment_frames).mean(axis=1))
    lengths = np.array([len(means) for means in means_deg_s])
    starts = np.cumsum(lengths) - lengths
    speed_deg_s = np.concatenate(means_deg_s)[starts[file] + np.minimum(segment_in_file, lengths[file] - 1)]
    names = [f"{low}-{high} deg/s" for low, high in pairwise(SPEEDS_DEG_S)]
    names.append(f"over {SPEEDS_DEG_S[-1]} deg/s")
    return _Breakdown(names, np.searchsorted(SPEEDS_DEG_S, speed_deg_s, side="right") - 1)
