"""What every export shares: choosing the recordings, and writing them in parallel into a new folder."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import h5py
import numpy as np
import pandas as pd

from sixdof_data.dataset.index import inside, require_recordings
from sixdof_data.dataset.loader import Dataset, load
from sixdof_data.dataset.splits import shared_clips
from sixdof_data.labels.table import Labels, without_recording
from sixdof_data.parallel import Progress, run_jobs, workers_for
from sixdof_schemas.arrays import Floats
from sixdof_schemas.errors import SixdofError


@dataclass(frozen=True, slots=True)
class ExportReport:
    folder: Path
    recordings: int
    duration_s: float
    notes: list[str]


def choose(dataset: Path, scheme: str, filters: dict[str, Any]) -> tuple[Dataset, list[str]]:
    """The recordings with their splits, and a warning of any leak between those."""
    data = load(dataset, scheme=scheme, **filters)
    require_recordings(dataset, data.index)
    shared = shared_clips(data.folder, data.index)[0].get(("train", "test"), [])
    return data, [
        f"train and test share {len(shared)} clips, such as {shared[0]}, which flatters scores"
    ] if shared else []


@contextmanager
def open_recording(folder: Path, row: dict[str, Any]) -> Iterator[Any]:
    """Its group in its shard."""
    path = inside(folder, row["shard"])
    if not path.is_file() or path.stat().st_size != row["shard_bytes"]:
        raise SixdofError(
            f"{path} is missing, or is not the size that it was built; copy it again, or rebuild it."
        )
    try:
        shard = h5py.File(path, "r", locking=False)
        group = shard[row["recording"]]
    except (OSError, KeyError, RuntimeError):
        raise SixdofError(f"{path} is damaged; copy it again, or rebuild it.") from None
    with shard:
        yield group


def labels_and_pose(group: Any) -> tuple[Labels, Floats]:
    return without_recording(group["labels"][:]), group["pose"][:].astype(np.float64)


def write_all(
    work: Callable[[dict[str, Any]], Any], rows: pd.DataFrame, workers: int | None, progress: Progress | None
) -> list[Any]:
    """`work`'s result for each row, in any order."""
    size = 2 * (rows["samples"] * rows["channels"]).sum()
    jobs: Sequence[Any] = rows.to_dict("records")
    return [result for _, result in run_jobs(work, jobs, workers or workers_for(size), progress)]
