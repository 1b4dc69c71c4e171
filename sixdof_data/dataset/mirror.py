"""The left-right mirror image of a window: the one augmentation that a head-worn array allows."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from sixdof_data.core.arrays import Floats, norm
from sixdof_data.core.errors import SixdofError
from sixdof_data.labels.label_array import Labels

SAME_PLACE_M = 0.003  # our choice: about what a ruler can tell, and a small part of the shortest wavelength

# Mirroring negates y in a polar vector, such as a position, and x and z in an axial one, such as a turn.
_POLAR = [1, -1, 1]
_AXIAL = [-1, 1, -1]
_SIGNS = {
    "motion": np.array([*_POLAR, *_AXIAL], np.float32),  # velocity, angular velocity
    "imu": np.array([*_POLAR, *_AXIAL], np.float32),  # specific force, angular velocity
    "pose": np.array([*_POLAR, *_AXIAL, 1], np.float32),  # position, and a quaternion's x, y, z and w
}


def same_array(one_m: Floats | None, other_m: Floats | None) -> bool:
    """Whether two (channels, 3) sets of microphone positions agree, or are both unknown."""
    if one_m is None or other_m is None:
        return one_m is other_m
    return one_m.shape == other_m.shape and bool(norm(one_m - other_m).max() <= SAME_PLACE_M)


def mirror_channels(microphones_m: Floats | None, channels: Sequence[int] | None) -> list[int]:
    """For each channel, the one at its mirror image."""
    if microphones_m is None:
        raise SixdofError("Mirroring needs the microphones' places; list them in session.toml and rebuild.")
    chosen = list(range(len(microphones_m)) if channels is None else channels)
    images_m = microphones_m[chosen] * _POLAR
    apart_m = norm(images_m[:, None] - microphones_m)  # (chosen, microphones)
    miss_m = apart_m.min(axis=1)
    if miss_m.max() > SAME_PLACE_M:
        raise SixdofError(
            f"The array is not symmetric: no microphone is within {miss_m.max() * 1000:.0f} mm of channel "
            f"{chosen[miss_m.argmax()]}'s mirror image. Choose other channels, or do not mirror."
        )
    return [int(channel) for channel in apart_m.argmin(axis=1)]


def mirror_item(item: dict[str, Any], labels: Labels) -> None:
    """In place. The room is mirrored with the head; the audio was read from the mirrored channels."""
    labels["azimuth_deg"] *= -1
    for name, signs in _SIGNS.items():
        item[name] *= signs
