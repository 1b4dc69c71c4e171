"""Labels as fixed-shape arrays, and as training targets.

Throughout, `frame` gives each label's frame within the window, and the labels are sorted by frame and class.
"""

import numpy as np
from numpy.typing import NDArray

from sixdof_data.core.arrays import Ints
from sixdof_data.core.errors import SixdofError
from sixdof_data.core.geometry import direction
from sixdof_data.labels.label_array import Labels, uncertainty_of

TRACKS = 3  # sounds of one class at once, as in the DCASE 2023 baseline's multi-ACCDOA output
_ADPIT_SLOTS = 1 + 2 + 3
_XYZ = 3
_PADDED_COLUMNS = ("class", "track", "azimuth_deg", "elevation_deg", "distance_m")


def padded_labels(labels: Labels, frame: Ints, frames: int, slots: int) -> dict[str, NDArray[np.float32]]:
    """A window's `labels`, and their (frames, slots) `uncertainty_deg`, which is 0 in an empty slot.

    `labels` is (frames, slots, 5): class, track, azimuth_deg, elevation_deg, distance_m; class -1 is empty.
    """
    padded = np.zeros((frames * slots, len(_PADDED_COLUMNS)), np.float32)
    padded[:, :2] = -1  # class and track
    slot = np.arange(len(frame)) - frame.searchsorted(frame)
    rows = frame * slots + slot
    for column, name in enumerate(_PADDED_COLUMNS):
        padded[rows, column] = labels[name]
    uncertainty_deg = np.zeros(frames * slots, np.float32)
    uncertainty_deg[rows] = uncertainty_of(labels)
    return {
        "labels": padded.reshape(frames, slots, len(_PADDED_COLUMNS)),
        "uncertainty_deg": uncertainty_deg.reshape(frames, slots),
    }


def _rank_in_class(labels: Labels, frame: Ints, classes: int) -> tuple[Ints, Ints]:
    """For each label: its rank among those of its frame and class, and how many those are."""
    groups = frame * classes + labels["class"]
    group_start = np.searchsorted(groups, groups)
    rank = np.arange(len(groups)) - group_start
    count = np.searchsorted(groups, groups, side="right") - group_start
    if count.max(initial=0) > TRACKS:
        raise SixdofError(
            f"{labels['recording'][0].decode()} has {count.max()} sounds of one class at once, "
            "and multi-ACCDOA "
            f"holds {TRACKS}; leave it out, or make targets from the window's labels."
        )
    return rank, count


def multi_accdoa(labels: Labels, frame: Ints, frames: int, classes: int) -> NDArray[np.float32]:
    """(frames, 3 tracks, 3 xyz, classes): unit vectors in a class's first tracks, and zeros in the rest."""
    rank, _ = _rank_in_class(labels, frame, classes)
    target = np.zeros((frames, TRACKS, _XYZ, classes), np.float32)
    target[frame, rank, :, labels["class"]] = direction(labels["azimuth_deg"], labels["elevation_deg"])
    return target


def adpit(labels: Labels, frame: Ints, frames: int, classes: int) -> NDArray[np.float32]:
    """(frames, 6, 4, classes): activity and xyz, in the layout that the DCASE 2023 baseline's loss takes.

    Slot 0 holds a class's only sound, slots 1 and 2 a pair, and slots 3 to 5 three at once.
    """
    rank, count = _rank_in_class(labels, frame, classes)
    first_slot = count * (count - 1) // 2  # 0, 1 or 3
    slot = first_slot + rank
    target = np.zeros((frames, _ADPIT_SLOTS, 1 + _XYZ, classes), np.float32)
    target[frame, slot, 0, labels["class"]] = 1
    target[frame, slot, 1:, labels["class"]] = direction(labels["azimuth_deg"], labels["elevation_deg"])
    return target


TARGETS = {"multi_accdoa": multi_accdoa, "adpit": adpit}
