"""The paper's experiments (section 4), and four rows that go past it."""

import functools
import json
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import xxhash

from sixdof_data.core.atomic import write_text
from sixdof_data.core.errors import SixdofError
from sixdof_data.core.parallel import Progress
from sixdof_data.core.paths import PathLike
from sixdof_data.dataset.loader import load
from sixdof_data.features.kinds import default_channels
from sixdof_data.models.learnt import Warn, python_warning
from sixdof_data.models.prediction import predict
from sixdof_data.models.training import revise_settings, train
from sixdof_data.scores.evaluation import evaluate
from sixdof_data.scores.presentation import STYLES, align, cell
from sixdof_schemas.run import Training

_SCORES = ("error_rate", "f_score", "localization_error_deg", "localization_recall")
_UPRIGHT_CHANNELS = (2, 6, 10, 14)  # above and below each ear


@dataclass(frozen=True, slots=True)
class Row:
    title: str
    run: str  # rows that differ only in decoding share their runs
    training: dict[str, Any]
    carry: bool = False
    paper: dict[str, str] = field(default_factory=dict)  # by test subset: the paper's ER, F, LE and LR


ROWS = {
    "A": Row(
        "Baseline (stat)",
        "A",
        {"model": "baseline", "filters": {"subset": ["stat"]}},
        paper={
            "all": "0.63 39.0 25.6 83.3",
            "stat": "0.48 53.8 19.5 85.8",
            "3DoF": "0.71 32.8 28.4 82.2",
            "6DoF": "0.69 31.9 28.5 81.8",
        },
    ),
    "B/3": Row(
        "Baseline (1/3 data)",
        "B3",
        {"model": "baseline", "share": 1 / 3},
        paper={
            "all": "0.55 45.7 23.0 84.6",
            "stat": "0.51 50.6 20.5 86.1",
            "3DoF": "0.57 44.9 24.2 83.9",
            "6DoF": "0.59 42.0 24.2 83.6",
        },
    ),
    "B": Row("Baseline", "B", {"model": "baseline"}, paper={"all": "0.55 49.1 21.6 85.2"}),
    "C": Row("Audio-SENet", "C", {"model": "senet"}, paper={"all": "0.54 51.1 21.2 85.9"}),
    "D": Row("Sensor-concat", "D", {"model": "concat"}, paper={"all": "0.53 51.4 20.9 85.2"}),
    "E": Row("Sensor-MMTM", "E", {"model": "mmtm"}, paper={"all": "0.51 54.1 20.0 86.1"}),
    "F": Row("E, carried", "E", {"model": "mmtm"}, carry=True),
    "G": Row("E, 8 microphones", "G", {"model": "mmtm"}),
    "H": Row("G, carried", "G", {"model": "mmtm"}, carry=True),
    "I": Row("E, IMU only", "I", {"model": "mmtm", "motion": "imu"}),
}


def run_experiments(
    dataset: PathLike,
    destination: PathLike,
    *,
    rows: Sequence[str] = tuple(ROWS),
    seeds: int = 3,
    settings: Training | None = None,
    cache: bool = True,
    keep_faulty_channels: bool = False,
    progress: Progress | None = None,
    upright_channels: Sequence[int] = _UPRIGHT_CHANNELS,
    say: Callable[[str], None] = lambda text: None,
    warn: Warn = python_warning,
) -> dict[str, Any]:
    """Each row's scores over its seeds. A rerun goes on where it stopped."""
    settings = settings or Training()
    scheme = settings.scheme
    data = load(dataset)
    folder = Path(destination)
    unknown = [name for name in rows if name not in ROWS]
    if unknown:
        raise SixdofError(f"There is no row {unknown[0]!r}; choose from {', '.join(ROWS)}.")
    present = int(min(data.index["channels"], default=0))
    level_channels = settings.channels or default_channels(present)
    chosen = {}
    for name in rows:
        if ROWS[name].run == "G" and max(upright_channels) >= present:
            say(f"Row {name} is left out: the dataset has no channels {list(upright_channels)}.")
        elif name == "A" and "stat" not in set(data.index["subset"]):
            say("Row A is left out: the dataset has no stat subset.")
        elif name == "I" and set(data.index["imu_source"]) == {"none"}:
            say("Row I is left out: the dataset has neither an IMU nor head tracking.")
        else:
            chosen[name] = ROWS[name]
    shards = load(dataset, split="test", scheme=scheme).index["shard_xxh128"]
    tested = xxhash.xxh3_64_hexdigest(" ".join(shards).encode())[:8]  # a changed test split is predicted anew
    predictions: dict[str, list[Path]] = {name: [] for name in chosen}
    warn_once = functools.cache(warn)
    for seed in range(seeds):  # outermost, so that a stopped run has every row
        for name, row in chosen.items():
            run = folder / f"{row.run}-seed{seed}"
            say(f"({name}) {row.title}, seed {seed}")
            channels = [*level_channels, *upright_channels] if row.run == "G" else level_channels
            row_settings = revise_settings(settings, seed=seed, channels=channels, **row.training)
            train(
                dataset,
                run,
                settings=row_settings,
                cache=cache,
                keep_faulty_channels=keep_faulty_channels,
                progress=progress,
                warn=warn_once,
            )
            predicted = run / (f"test-{tested}-carried" if row.carry else f"test-{tested}")
            if not predicted.exists():
                predict(run, dataset, predicted, carry=row.carry, warn=warn_once)
            predictions[name].append(predicted)
    results = {name: evaluate(dataset, folders, scheme=scheme) for name, folders in predictions.items()}
    write_text(folder / "results.json", json.dumps(results, indent=1))
    write_text(folder / "tables.txt", tables(results))
    return results


def tables(results: dict[str, Any]) -> str:
    parts = {
        "Table 2: self-motion in the training data": _table(results, ["A", "B/3"], by_subset=True),
        "Table 3: architectures and inputs": _table(results, ["B", "C", "D", "E"], by_subset=False),
        "Past the paper": _table(results, ["B", "E", "F", "G", "H", "I"], by_subset=True),
    }
    return "\n".join(f"{title}\n{text}\n" for title, text in parts.items())


def _table(results: dict[str, Any], rows: Sequence[str], *, by_subset: bool) -> str:
    lines = [["", "test", *(STYLES[score].heading for score in _SCORES), "paper's ER, F, LE, LR"]]
    for name in rows:
        if name not in results:
            continue
        subsets = {"all": results[name]}
        if by_subset:
            subsets |= results[name]["by_subset"]
        for subset, scores in subsets.items():
            title = f"({name}) {ROWS[name].title}" if subset == "all" else ""
            cells = [cell(scores, score) for score in _SCORES]
            lines.append([title, subset, *cells, ROWS[name].paper.get(subset, "")])
    return align(lines)
