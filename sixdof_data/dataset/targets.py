"""Labels as fixed-shape arrays, and as training targets."""

import numpy as np
from numpy.typing import NDArray

from sixdof_data.core.arrays import Ints
from sixdof_data.core.errors import SixdofError
from sixdof_data.core.geometry import direction
from sixdof_data.labels.label_array import Labels

TRACKS = 3


def _places(groups: Ints) -> tuple[Ints, Ints]:
    """For sorted `groups`: each row's place among its equals, and how many those are."""
    first = np.searchsorted(groups, groups)
    return np.arange(len(groups)) - first, np.searchsorted(groups, groups, side="right") - first


def padded_labels(labels: Labels, frame: Ints, frames: int, slots: int) -> NDArray[np.float32]:
    """(frames, slots, 5): class, track, azimuth_deg, elevation_deg, distance_m; class -1 is empty."""
    padded = np.zeros((frames * slots, 5), np.float32)
    padded[:, :2] = -1
    rows = frame * slots + np.arange(len(frame)) - frame.searchsorted(frame)
    for column, name in enumerate(("class", "track", "azimuth_deg", "elevation_deg", "distance_m")):
        padded[rows, column] = labels[name]
    return padded.reshape(frames, slots, 5)


def _same_class_places(labels: Labels, frame: Ints, classes: int) -> tuple[Ints, Ints]:
    place, count = _places(frame * classes + labels["class"])
    if count.max(initial=0) > TRACKS:
        raise SixdofError(
            f"{labels['recording'][0].decode()} has {count.max()} sounds of one class at once, "
            "and multi-ACCDOA "
            f"holds {TRACKS}; leave it out, or make targets from the window's labels."
        )
    return place, count


def multi_accdoa(labels: Labels, frame: Ints, frames: int, classes: int) -> NDArray[np.float32]:
    """(frames, 3 tracks, 3 xyz, classes): unit vectors in a class's first tracks, and zeros in the rest."""
    place, _ = _same_class_places(labels, frame, classes)
    target = np.zeros((frames, TRACKS, 3, classes), np.float32)
    target[frame, place, :, labels["class"]] = direction(labels["azimuth_deg"], labels["elevation_deg"])
    return target


def adpit(labels: Labels, frame: Ints, frames: int, classes: int) -> NDArray[np.float32]:
    """(frames, 6, 4, classes): activity and xyz, in the layout that the DCASE 2023 baseline's loss takes.

    Slot 0 holds a class's only sound, slots 1 and 2 a pair, and slots 3 to 5 three at once.
    """
    place, count = _same_class_places(labels, frame, classes)
    slot = count * (count - 1) // 2 + place
    target = np.zeros((frames, 6, 4, classes), np.float32)
    target[frame, slot, 0, labels["class"]] = 1
    target[frame, slot, 1:, labels["class"]] = direction(labels["azimuth_deg"], labels["elevation_deg"])
    return target


TARGETS = {"multi_accdoa": multi_accdoa, "adpit": adpit}
