"""Where a take's walls stand, when the room's size is asked for. Corners are (2, 3): lowest and highest."""

import numpy as np

from sixdof_data.core.arrays import Floats
from sixdof_data.core.errors import SixdofError
from sixdof_data.simulation.room import CLEARANCE_M, DEFAULT_CORNERS_M
from sixdof_schemas.raw import Vector

# The least that the wearer needs: 0.3 m to walk in and 0.5 m to any source, and the height of the tallest.
_WEARERS_SPACE_M = np.array([[-0.8, -0.8, CLEARANCE_M], [0.8, 0.8, 2.0]])
_ROUNDING_M = 1e-9  # a loudspeaker may stand exactly at a wall


def draw_corners_m(
    rng: np.random.Generator, sizes_m: tuple[Vector, Vector], fixed_m: Floats, replayed_m: Floats
) -> Floats:
    """A room that holds the wearer, (n, 3) fixed loudspeakers and the (m, 3) points of a replayed path.

    Each side is drawn evenly from the part of its range that is long enough. The room lies about the origin
    as the default one does, and slides as little as it must.
    """
    wearer_m = np.vstack([_WEARERS_SPACE_M, replayed_m])
    held_m = np.vstack([wearer_m - CLEARANCE_M, wearer_m + CLEARANCE_M, fixed_m])
    needed_m = np.ptp(held_m, axis=0)
    smallest_m, largest_m = np.array(sizes_m)
    if (needed_m > largest_m + _ROUNDING_M).any():
        held = ["the wearer's replayed path" if len(replayed_m) else "the wearer at the origin"]
        if len(fixed_m):
            held.append("the rig's fixed loudspeakers")
        enough_m = np.maximum(np.ceil((needed_m - _ROUNDING_M) * 10) / 10, largest_m)
        raise SixdofError(
            f"A room of {_spelt(largest_m)} m cannot hold {' and '.join(held)}; "
            f"give --room {_spelt(enough_m)} or larger, or leave it out."
        )
    size_m = rng.uniform(np.clip(needed_m, smallest_m, largest_m), largest_m)
    usual_low_m = DEFAULT_CORNERS_M[0] / np.ptp(DEFAULT_CORNERS_M, axis=0) * size_m
    low_m = np.clip(usual_low_m, held_m.max(axis=0) - size_m, held_m.min(axis=0))
    return np.array([low_m, low_m + size_m])


def free_space_m(corners_m: Floats | None) -> Floats:
    """The corners of the box that keeps clear of the walls. It is endless if they are not yet placed."""
    if corners_m is None:
        return np.array([[-np.inf] * 3, [np.inf] * 3])
    return np.array([corners_m[0] + CLEARANCE_M, corners_m[1] - CLEARANCE_M])


def floor_reach_m(corners_m: Floats | None) -> Floats:
    """(2,): how far one can go from the origin, both ways, along x and along y."""
    reach_m: Floats = np.abs(free_space_m(corners_m)[:, :2]).min(axis=0)
    return reach_m


def moved_inside_m(group_m: Floats, corners_m: Floats | None) -> Floats:
    """(..., n, 3) places, of which each n move together by the least that clears the walls."""
    low_m, high_m = free_space_m(corners_m)
    least_shift_m = low_m - group_m.min(axis=-2, keepdims=True)
    most_shift_m = high_m - group_m.max(axis=-2, keepdims=True)
    moved_m: Floats = group_m + np.clip(0, least_shift_m, most_shift_m)
    return moved_m


def require_inside(corners_m: Floats, sources_m: Floats) -> None:
    """Refuse (n, 3) places outside the room. Only sources that share a tracker can fail to fit."""
    if (np.abs(np.clip(sources_m, *corners_m) - sources_m) > _ROUNDING_M).any():
        raise SixdofError(
            f"A room of {_spelt(np.ptp(corners_m, axis=0))} m cannot hold the sources that share a tracker; "
            "give a larger --room, or check their offsets in the rig."
        )


def _spelt(size_m: Floats) -> str:
    return "x".join(f"{side_m:.4g}" for side_m in size_m)
