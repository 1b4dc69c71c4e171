"""Reading a folder of predictions, and noting where it does not fit its references."""

from collections.abc import Set
from dataclasses import dataclass
from pathlib import Path

from sixdof_data.core.errors import SixdofError
from sixdof_data.labels.class_order import unknown_order_error
from sixdof_data.labels.dcase import labels_of
from sixdof_data.labels.label_array import Labels
from sixdof_data.labels.label_files import class_names_in, read_label_file
from sixdof_data.scores.frame_rates import frame_rate_note
from sixdof_data.scores.references import Reference, csv_files


@dataclass(frozen=True, slots=True, eq=False)
class Predictions:
    folder: Path
    labels: list[Labels | None]  # for each of the reference's files; None where there is no file
    notes: list[str]


def read_predictions(truth: Reference, folder: Path, dialect: str | None) -> Predictions:
    paths = csv_files(folder)
    notes = _compare_names(truth, folder, paths.keys())
    present = [name for name in truth.names if name in paths]
    files = [read_label_file(paths[name]) for name in present]
    if class_names_in(files) and not truth.classes:
        raise unknown_order_error(folder)
    if truth.unordered and any(len(file.values) and not file.names for file in files):
        raise unknown_order_error(truth.unordered)
    by_name = dict(zip(present, labels_of(files, dialect, truth.fps, truth.classes), strict=True))
    if present and not any(len(labels) for labels in by_name.values()):
        notes.append(f"{folder} holds no events at all, as when a model has trained too briefly")
    references = dict(zip(truth.names, truth.labels, strict=True))
    rate_note = frame_rate_note([(references[name], by_name[name]) for name in present], truth.fps)
    if rate_note:
        notes.append(f"{folder}: {rate_note}")
    return Predictions(folder, [by_name.get(name) for name in truth.names], notes)


def _compare_names(truth: Reference, folder: Path, names: Set[str]) -> list[str]:
    """Notes on files that only one side has. A folder that is plainly for something else is refused."""
    notes = []
    unknown = sorted(names - {*truth.names, *truth.others})
    if unknown:
        if names.isdisjoint(truth.names):
            raise SixdofError(
                f"No file in {folder} is named like a reference: it has {unknown[0]}, "
                f"and the first is {truth.names[0]}."
            )
        notes.append(
            f"{folder}: {len(unknown)} files have no reference and are not scored, such as {unknown[0]}"
        )
    missing = [name for name in truth.names if name not in names]
    if missing:
        _refuse_another_split(truth, folder, names & truth.others)
        notes.append(
            f"{folder}: {len(missing)} of {len(truth.names)} predictions are missing, such as {missing[0]}"
        )
    return notes


def _refuse_another_split(truth: Reference, folder: Path, predicted: Set[str]) -> None:
    """If the predicted recordings all lie in some split, but not in the scored one, name the smallest."""
    fitting = [options for options, recordings in truth.splits.items() if predicted <= recordings]
    if not predicted or not fitting:
        return
    scored = next(iter(truth.splits))
    if scored not in fitting:
        closest = min(fitting, key=lambda options: len(truth.splits[options]))
        raise SixdofError(f"{folder} has predictions for another split; score them with {closest}.")
