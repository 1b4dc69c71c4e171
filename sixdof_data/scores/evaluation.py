"""`evaluate`: scoring folders of predictions."""

import os
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import partial
from itertools import pairwise
from pathlib import Path
from typing import Any

import numpy as np

from sixdof_data.core.arrays import Ints
from sixdof_data.core.errors import SixdofError
from sixdof_data.core.paths import PathLike
from sixdof_data.labels.class_order import distinct_class_names, unknown_order_error
from sixdof_data.labels.dcase import MAX_CLASSES, labels_of
from sixdof_data.labels.label_array import LABEL_TYPE, Labels
from sixdof_data.labels.label_files import class_names_in, read_label_file
from sixdof_data.scores.counting import count
from sixdof_data.scores.frame_rates import frame_rate_note
from sixdof_data.scores.metrics import NAMES, Numbers, Scores, score
from sixdof_data.scores.references import CONDITIONS, Reference, csv_files, read_dataset, read_folder

BREAKDOWNS = (*CONDITIONS, "speed")
SPEEDS_DEG_S = (0, 10, 45, 90, 180)
_OFFICIAL_CLASSES = 13


@dataclass(frozen=True, slots=True)
class _Run:
    whole: Scores
    parts: dict[str, dict[str, Scores]]


def evaluate(
    reference: PathLike,
    predictions: PathLike | Sequence[PathLike],
    *,
    metrics: str = "dcase2023",
    fps: int | None = None,
    classes: int | Sequence[str] | None = None,
    as_official: bool = False,
    intervals: bool = False,
    split: str = "test",
    scheme: str | None = None,
    dialect: str | None = None,
    reference_dialect: str | None = None,
    **filters: Any,
) -> dict[str, Any]:
    """The object that `--json` prints. With several folders of predictions, each score is their mean.

    `classes` is how many there are, or their names in the order of their indices.
    """
    folder = Path(reference)
    if isinstance(predictions, str | os.PathLike):
        predictions = [predictions]
    folders = [Path(one) for one in predictions]
    class_order = []
    if isinstance(classes, Sequence):
        class_order = distinct_class_names(classes, "--classes")
        classes = len(class_order)
    if metrics not in NAMES or not folders or not 0 < (classes or 1) <= MAX_CLASSES:
        raise SixdofError(
            f"Give some predictions, metrics of {' or '.join(NAMES)}, and at most {MAX_CLASSES:,} classes."
        )
    if (folder / "index.parquet").exists():
        truth = read_dataset(folder, split, scheme, filters)
        if class_order and class_order != truth.classes:
            raise SixdofError(
                f"{folder} has its own class order, {','.join(truth.classes)}; "
                "number the predictions by it, and leave out --classes."
            )
        if fps not in (None, truth.fps):
            raise SixdofError(
                f"{folder} is labelled at {truth.fps} fps, not {fps}; predict at that rate, "
                "or score against an export."
            )
    elif filters or scheme:
        raise SixdofError(
            f"{folder} is a folder of CSV files, which have no conditions or splits to choose by."
        )
    else:
        truth = read_folder(folder, fps or _rate_beside(folder), reference_dialect, class_order)
    classes = classes or (_OFFICIAL_CLASSES if as_official else len(truth.classes))
    notes = list(truth.notes)
    runs = [
        _score(
            truth,
            _read_predictions(truth, one, dialect, notes),
            one,
            metrics,
            classes,
            as_official,
            intervals,
        )
        for one in folders
    ]
    result = _summarise([run.whole for run in runs]) | {
        "metrics": metrics,
        "files": len(truth.names),
        "runs": len(runs),
    }
    result["by_class"] = {
        truth.classes[index] if index < len(truth.classes) else str(index): _mean(
            [run.whole.by_class.get(index, {}) for run in runs]
        )
        for index in sorted({index for run in runs for index in run.whole.by_class})
    }
    for kind, parts in runs[0].parts.items():
        result[f"by_{kind}"] = {
            name: _summarise([run.parts[kind][name] for run in runs if name in run.parts[kind]])
            for name in parts
        }
    return result | {"notes": notes}


def _rate_beside(folder: Path) -> int:
    """DCASE's 10 fps, unless these are a dataset's own CSV files."""
    if (folder.absolute().parent / "index.parquet").exists():
        from sixdof_data.dataset.index import read_index_table

        return read_index_table(folder.absolute().parent)[1].fps
    return 10


def _read_predictions(
    truth: Reference, folder: Path, dialect: str | None, notes: list[str]
) -> list[Labels | None]:
    paths = csv_files(folder)
    present = [name for name in truth.names if name in paths]
    if strangers := sorted(paths.keys() - {*truth.names, *truth.others}):
        if not present:
            raise SixdofError(
                f"No file in {folder} is named like a reference: it has {strangers[0]}, "
                f"and the first is {truth.names[0]}."
            )
        notes.append(
            f"{folder}: {len(strangers)} files have no reference and are not scored, such as {strangers[0]}"
        )
    if missing := [name for name in truth.names if name not in paths]:
        given = paths.keys() & truth.others
        meant = [options for options, names in truth.splits.items() if given <= names]
        if given and meant and meant[0] != next(iter(truth.splits)):
            closest = min(meant, key=lambda options: len(truth.splits[options]))
            raise SixdofError(f"{folder} has predictions for another split; score them with {closest}.")
        notes.append(
            f"{folder}: {len(missing)} of {len(truth.names)} predictions are missing, such as {missing[0]}"
        )
    files = [read_label_file(paths[name]) for name in present]
    if class_names_in(files) and not truth.classes:
        raise unknown_order_error(folder)
    if truth.unordered and any(len(file.values) and not file.names for file in files):
        raise unknown_order_error(truth.unordered)
    labels = labels_of(files, dialect, truth.fps, truth.classes)
    if present and not any(map(len, labels)):
        notes.append(f"{folder} holds no events at all, as when a model has trained too briefly")
    read = dict(zip(present, labels, strict=True))
    pairs = [(own, read[name]) for name, own in zip(truth.names, truth.labels, strict=True) if name in read]
    if note := frame_rate_note(pairs, truth.fps):
        notes.append(f"{folder}: {note}")
    return [read.get(name) for name in truth.names]


def _score(
    truth: Reference,
    predicted: list[Labels | None],
    folder: Path,
    metrics: str,
    classes: int,
    official: bool,
    intervals: bool,
) -> _Run:
    unit_frames, with_distance = (truth.fps, False) if metrics == "dcase2023" else (1, True)
    pairs = []
    for ours, theirs in zip(truth.labels, predicted, strict=True):
        if official:  # their faults: nothing past the last reference frame counts, nor does a missing file
            stop = 0 if theirs is None else -(-ours["frame"].max(initial=0) // unit_frames) * unit_frames
            ours, theirs = (
                ours[ours["frame"] < stop],
                None if theirs is None else theirs[theirs["frame"] < stop],
            )
        pairs.append((ours, np.empty(0, LABEL_TYPE) if theirs is None else theirs))
    units = [max(int(side["frame"].max(initial=0)) for side in pair) // unit_frames + 1 for pair in pairs]
    starts = np.cumsum([0, *units])
    sides = [np.concatenate(side, dtype=LABEL_TYPE) for side in zip(*pairs, strict=True)]
    files = [np.repeat(np.arange(len(pairs)), list(map(len, side))) for side in zip(*pairs, strict=True)]
    if with_distance:
        if np.isnan(sides[0]["distance_m"]).any() or (
            len(sides[1]) and np.isnan(sides[1]["distance_m"]).all()
        ):
            raise SixdofError(
                f"dcase2024 scores distances, which {folder} or its reference lacks; use --metrics dcase2023."
            )
        sides[1]["distance_m"] = np.nan_to_num(sides[1]["distance_m"])
    for side, file, what in zip(sides, files, ("its reference", folder), strict=True):
        if classes and side["class"].max(initial=0) >= classes:
            raise SixdofError(
                f"{truth.names[file[side['class'].argmax()]]} in {what} has class {side['class'].max()}, "
                f"but there are {classes}; count them from 0, or give --classes."
            )
    classes = classes or 1 + max(int(side["class"].max(initial=0)) for side in sides)
    frames = [starts[file] * unit_frames + side["frame"] for side, file in zip(sides, files, strict=True)]
    counts = count(
        sides[0],
        sides[1],
        (frames[0], frames[1]),
        classes,
        unit_frames,
        with_distance=with_distance,
        official=official,
    )
    file = np.searchsorted(starts, counts.unit, side="right") - 1
    of = partial(
        score, counts, file, classes=classes, metrics=metrics, official=official, intervals=intervals
    )
    parts = {
        kind: {name: of(group == at) for at, name in enumerate(names) if (group == at).any()}
        for kind, names, group in _groups(truth, file, counts.unit - starts[file], unit_frames)
    }
    return _Run(of(np.ones(len(file), bool)), parts)


def _groups(
    truth: Reference, file: Ints, unit: Ints, unit_frames: int
) -> Iterator[tuple[str, list[str], Ints]]:
    """Each breakdown, its groups' names, and the group of each count. `unit` counts from its file's start."""
    for kind, values in truth.conditions.items():
        distinct = sorted(set(values), key=lambda value: (value != "stat", value))
        names = [f"{value:g}" if isinstance(value, float) else value for value in distinct]
        yield kind, names, np.array(list(map(distinct.index, values)))[file]
    if truth.speeds_deg_s:
        means = [
            np.pad(own, (0, -len(own) % unit_frames), "edge").reshape(-1, unit_frames).mean(axis=1)
            for own in truth.speeds_deg_s
        ]
        lengths = np.array(list(map(len, means)))
        speed_deg_s = np.concatenate(means)[
            (np.cumsum(lengths) - lengths)[file] + np.minimum(unit, lengths[file] - 1)
        ]
        names = [f"{low}-{high} deg/s" for low, high in pairwise(SPEEDS_DEG_S)] + [
            f"over {SPEEDS_DEG_S[-1]} deg/s"
        ]
        yield "speed", names, np.searchsorted(SPEEDS_DEG_S, speed_deg_s, side="right") - 1


def _mean(runs: Sequence[Numbers]) -> Numbers:
    return {name: float(np.mean(values)) if values else None for name, values in _defined(runs).items()}


def _defined(runs: Sequence[Numbers]) -> dict[str, list[float]]:
    return {
        name: [value for run in runs if (value := run.get(name)) is not None] for name in max(runs, key=len)
    }


def _summarise(runs: Sequence[Scores]) -> dict[str, Any]:
    macros = [run.macro for run in runs]
    summary: dict[str, Any] = {
        **_mean(macros),
        "micro": _mean([run.micro for run in runs]),
        "references": runs[0].references,
    }
    if len(runs) > 1:
        spread = {name: values for name, values in _defined(macros).items() if len(values) > 1}
        summary["standard_errors"] = {
            name: float(np.std(values, ddof=1) / len(values) ** 0.5) for name, values in spread.items()
        }
    elif runs[0].intervals:
        summary["intervals"] = {name: list(ends) for name, ends in runs[0].intervals.items()}
    return summary
