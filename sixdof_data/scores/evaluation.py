"""`evaluate`: scoring folders of predictions."""

import os
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np

from sixdof_data.core.errors import SixdofError
from sixdof_data.core.paths import PathLike
from sixdof_data.labels.class_order import distinct_class_names
from sixdof_data.labels.dcase import MAX_CLASSES
from sixdof_data.scores.comparison import Comparison, compare
from sixdof_data.scores.counting import Rules
from sixdof_data.scores.metrics import NAMES, Numbers, Scores
from sixdof_data.scores.predictions import read_predictions
from sixdof_data.scores.references import Reference, read_dataset, read_folder

_OFFICIAL_CLASSES = 13  # of STARSS, which the official scorers assume
_DCASE_FPS = 10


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
        _require_datasets_form(folder, truth, class_order, fps)
    elif filters or scheme:
        raise SixdofError(
            f"{folder} is a folder of CSV files, which have no conditions or splits to choose by."
        )
    else:
        truth = read_folder(folder, fps or _rate_beside(folder), reference_dialect, class_order)
    rules = Rules(
        classes=classes or (_OFFICIAL_CLASSES if as_official else len(truth.classes)),
        segment_frames=truth.fps if metrics == "dcase2023" else 1,
        with_distance=metrics == "dcase2024",
        official=as_official,
    )
    notes = list(truth.notes)
    runs = []
    for one in folders:
        predicted = read_predictions(truth, one, dialect)
        notes += predicted.notes
        runs.append(compare(truth, predicted, rules, intervals=intervals))
    return {
        **_summarise([run.whole for run in runs]),
        "metrics": metrics,
        "files": len(truth.names),
        "runs": len(runs),
        "by_class": _by_class(runs, truth.classes),
        **_breakdowns(runs),
        "notes": notes,
    }


def _require_datasets_form(folder: Path, truth: Reference, class_order: list[str], fps: int | None) -> None:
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


def _rate_beside(folder: Path) -> int:
    """DCASE's frame rate, unless these are a dataset's own CSV files."""
    parent = folder.absolute().parent
    if not (parent / "index.parquet").exists():
        return _DCASE_FPS
    from sixdof_data.dataset.index import read_index_table

    _, description = read_index_table(parent)
    return description.fps


def _by_class(runs: Sequence[Comparison], class_names: Sequence[str]) -> dict[str, Numbers]:
    by_class = {}
    for index in sorted({index for run in runs for index in run.whole.by_class}):
        name = class_names[index] if index < len(class_names) else str(index)
        by_class[name] = _mean([run.whole.by_class.get(index, {}) for run in runs])
    return by_class


def _breakdowns(runs: Sequence[Comparison]) -> dict[str, Any]:
    """`by_subset` and the like, with the groups of the first run."""
    breakdowns = {}
    for kind, groups in runs[0].parts.items():
        parts = [run.parts[kind] for run in runs]
        breakdowns[f"by_{kind}"] = {
            name: _summarise([part[name] for part in parts if name in part]) for name in groups
        }
    return breakdowns


def _summarise(runs: Sequence[Scores]) -> dict[str, Any]:
    """The mean scores, with their standard errors over several runs, or the intervals of a single one."""
    macros = [run.macro for run in runs]
    summary: dict[str, Any] = {
        **_mean(macros),
        "micro": _mean([run.micro for run in runs]),
        "references": runs[0].references,
    }
    if len(runs) > 1:
        summary["standard_errors"] = {
            name: float(np.std(values, ddof=1) / len(values) ** 0.5)
            for name, values in _defined_values(macros).items()
            if len(values) > 1
        }
    elif runs[0].intervals:
        summary["intervals"] = {name: list(ends) for name, ends in runs[0].intervals.items()}
    return summary


def _mean(runs: Sequence[Numbers]) -> Numbers:
    return {
        name: float(np.mean(values)) if values else None for name, values in _defined_values(runs).items()
    }


def _defined_values(runs: Sequence[Numbers]) -> dict[str, list[float]]:
    """Each score's values, from the runs in which it is defined."""
    defined: dict[str, list[float]] = {}
    for run in runs:
        for name, value in run.items():
            values = defined.setdefault(name, [])
            if value is not None:
                values.append(value)
    return defined
