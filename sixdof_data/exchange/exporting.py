"""What every export shares: choosing the recordings, and writing them in parallel into a new folder."""

import io
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from sixdof_data.core.arrays import Floats
from sixdof_data.core.parallel import Progress, run_jobs, workers_for
from sixdof_data.dataset.ambisonic_recordings import ambisonics_error
from sixdof_data.dataset.index import require_recordings
from sixdof_data.dataset.loader import Dataset, load
from sixdof_data.dataset.reading import RecordingLocation, read_whole
from sixdof_data.dataset.shared_clips import shared_clip_warnings, shared_clips
from sixdof_data.labels.label_array import Labels, without_recording

_TYPICAL_SAMPLE_BYTES = 2  # the size only decides whether to start workers


@dataclass(frozen=True, slots=True)
class ExportReport:
    folder: Path
    recordings: int
    duration_s: float
    notes: list[str]


def choose(
    dataset: Path, scheme: str, filters: dict[str, Any], *, allow_ambisonics: bool = False
) -> tuple[Dataset, list[str]]:
    """The recordings with their splits, and a warning of any leak between those."""
    data = load(dataset, scheme=scheme, **filters)
    require_recordings(dataset, data.index)
    if not allow_ambisonics and data.ambisonic_recordings:
        raise ambisonics_error(dataset, min(data.ambisonic_recordings), "this layout is for microphones")
    shared, _ = shared_clips(data.folder, data.index)
    return data, shared_clip_warnings(shared)


def labels_and_pose(file: io.FileIO, location: RecordingLocation) -> tuple[Labels, Floats]:
    """A recording's head-relative labels, and its (frames, 7) head poses."""
    labels, series = read_whole(file, location)
    return without_recording(labels), series["pose"].astype(np.float64)


def write_all(
    work: Callable[[dict[str, Any]], Any], rows: pd.DataFrame, workers: int | None, progress: Progress | None
) -> list[Any]:
    """`work`'s result for each row, in any order."""
    size_bytes = _TYPICAL_SAMPLE_BYTES * (rows["samples"] * rows["channels"]).sum()
    jobs: Sequence[Any] = rows.to_dict("records")
    return [result for _, result in run_jobs(work, jobs, workers or workers_for(size_bytes), progress)]
