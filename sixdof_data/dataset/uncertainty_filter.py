"""Choosing recordings and windows by their labels' `uncertainty_deg`.

A label whose uncertainty is unknown is not within any limit. A stretch with no labels is within every one.
"""

from numbers import Real
from pathlib import Path

import numpy as np
import pandas as pd

from sixdof_data.core.arrays import Mask
from sixdof_data.core.errors import SixdofError
from sixdof_data.dataset.reading import RecordingLocation, open_shard, read_labels
from sixdof_data.labels.label_array import uncertainty_of


def recordings_within(index: pd.DataFrame, limit_deg: float) -> Mask:
    """For each row of the index, whether all of its labels are within the limit."""
    _require_angle(limit_deg)
    worst_deg = index["worst_uncertainty_deg"].to_numpy(float)
    within: Mask = (worst_deg <= limit_deg) | (index["label_rows"].to_numpy() == 0)
    return within


def windows_within(
    folder: Path, location: RecordingLocation, first_frames: range, frames: int, limit_deg: float
) -> list[int]:
    """Those of `first_frames` at which a window of `frames` frames has all of its labels within the limit."""
    with open_shard(folder, location) as file:
        labels = read_labels(file, location, 0, location.frames)
    within = uncertainty_of(labels) <= limit_deg
    uncertain_frames = labels["frame"][~within]
    firsts = np.array(first_frames, int)
    uncertain_before_start = np.searchsorted(uncertain_frames, firsts)
    uncertain_before_end = np.searchsorted(uncertain_frames, firsts + frames)
    return [int(first) for first in firsts[uncertain_before_start == uncertain_before_end]]


def _require_angle(limit_deg: object) -> None:
    if not isinstance(limit_deg, Real) or not float(limit_deg) > 0:
        raise SixdofError(f"max_uncertainty_deg is {limit_deg!r}; give a number of degrees above 0.")
