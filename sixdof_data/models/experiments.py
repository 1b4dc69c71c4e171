"""The paper's experiments (section 4), and three rows that go past it."""

import json
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from functools import cache
from pathlib import Path
from typing import Any

import xxhash

from sixdof_data.core.atomic import write_text
from sixdof_data.core.errors import SixdofError
from sixdof_data.core.paths import PathLike
from sixdof_data.dataset.loader import load
from sixdof_data.features.kinds import default_channels
from sixdof_data.models.learnt import Warn, python_warning
from sixdof_data.models.prediction import predict
from sixdof_data.models.training import train
from sixdof_data.scores.evaluation import evaluate
from sixdof_data.scores.presentation import STYLES, align, cell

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
        {"model": "baseline", "subset": "stat"},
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
}


def run_experiments(
    dataset: PathLike,
    destination: PathLike,
    *,
    rows: Sequence[str] = tuple(ROWS),
    seeds: int = 3,
    channels: Sequence[int] | None = None,
    upright_channels: Sequence[int] = _UPRIGHT_CHANNELS,
    say: Callable[[str], None] = lambda text: None,
    warn: Warn = python_warning,
    **options: Any,
) -> dict[str, Any]:
    """Each row's scores over its seeds. A rerun goes on where it stopped. `options` are `train`'s."""
    data, folder, scheme = load(dataset), Path(destination), options.get("scheme")
    if unknown := [name for name in rows if name not in ROWS]:
        raise SixdofError(f"There is no row {unknown[0]!r}; choose from {', '.join(ROWS)}.")
    present = int(min(data.index["channels"], default=0))
    level, chosen = list(channels or default_channels(present)), {}
    for name in rows:
        if ROWS[name].run == "G" and max(upright_channels) >= present:
            say(f"Row {name} is left out: the dataset has no channels {list(upright_channels)}.")
        elif name == "A" and "stat" not in set(data.index["subset"]):
            say("Row A is left out: the dataset has no stat subset.")
        else:
            chosen[name] = ROWS[name]
    shards = load(dataset, split="test", scheme=scheme).index["shard_xxh128"]
    tested = xxhash.xxh3_64_hexdigest(" ".join(shards).encode())[:8]  # a changed test split is predicted anew
    predictions: dict[str, list[Path]] = {name: [] for name in chosen}
    warn_once = cache(warn)
    for seed in range(seeds):  # outermost, so that a stopped run has every row
        for name, row in chosen.items():
            run = folder / f"{row.run}-seed{seed}"
            say(f"({name}) {row.title}, seed {seed}")
            own = level + list(upright_channels) * (row.run == "G")
            train(dataset, run, warn=warn_once, **{**options, **row.training, "seed": seed, "channels": own})
            predictions[name].append(run / f"test-{tested}{'-carried' * row.carry}")
            if not predictions[name][-1].exists():
                predict(run, dataset, predictions[name][-1], carry=row.carry, warn=warn_once)
    results = {name: evaluate(dataset, folders, scheme=scheme) for name, folders in predictions.items()}
    write_text(folder / "results.json", json.dumps(results, indent=1))
    write_text(folder / "tables.txt", tables(results))
    return results


def tables(results: dict[str, Any]) -> str:
    def lines(names: Sequence[str], by_subset: bool) -> str:
        found = [["", "test", *(STYLES[score][0] for score in _SCORES), "paper's ER, F, LE, LR"]]
        for name in filter(results.__contains__, names):
            for subset, scores in {
                "all": results[name],
                **(results[name]["by_subset"] if by_subset else {}),
            }.items():
                title = f"({name}) {ROWS[name].title}" * (subset == "all")
                found.append(
                    [
                        title,
                        subset,
                        *(cell(scores, score) for score in _SCORES),
                        ROWS[name].paper.get(subset, ""),
                    ]
                )
        return align(found)

    parts = {
        "Table 2: self-motion in the training data": lines(["A", "B/3"], True),
        "Table 3: architectures and inputs": lines(list("BCDE"), False),
        "Past the paper": lines(list("BEFGH"), True),
    }
    return "\n".join(f"{title}\n{text}\n" for title, text in parts.items())
