"""From multi-ACCDOA vectors to labels, and carrying those through the head's motion.

A source that stands still moves, as the head hears it, by exactly the inverse of the head's motion. So each
class keeps its recent directions, moves them by that, and averages them with the network's. It is causal.
"""

from typing import Any

import numba
import numpy as np

from sixdof_data.core.arrays import Floats
from sixdof_data.core.geometry import spherical
from sixdof_data.dataset.targets import TRACKS
from sixdof_data.labels.label_array import Labels, make_labels
from sixdof_schemas.run import Carry

_ACTIVE_LENGTH = 0.5
_MERGE_COSINE, _SAME_COSINE = np.cos(np.radians(15)), np.cos(np.radians(50))
_DISTANCE_M = 1.8  # assumed, for the parallax of walking


class Decoder:
    """It remembers between calls, so frames may come in pieces."""

    def __init__(self, classes: int, fps: int, carry: Carry | None = None) -> None:
        self._fps, self._carry, self._frames = fps, carry or Carry(), 0
        self._known, self._weight = np.zeros((classes, TRACKS, 3)), np.zeros((classes, TRACKS))
        self._before = np.zeros(6)

    def push(self, vectors: Floats, motion: Floats) -> Labels:
        """(frames, 3, xyz, classes) and (frames, 6). Distances are unknown."""
        carry, found = self._carry, np.zeros((len(vectors), *self._known.shape))
        keep = np.exp(-1 / (self._fps * carry.memory_s)) if carry.memory_s else 0.0
        arrays = (
            np.ascontiguousarray(vectors.transpose(0, 3, 1, 2), float),
            np.array(motion, float),
            self._before,
            self._known,
            self._weight,
            found,
        )
        _decode(*arrays, 1 / self._fps, keep, carry.lag_s, carry.doubt_rad_s)
        frame, class_index, track = np.nonzero(found.any(axis=3))
        azimuth_deg, elevation_deg, _ = spherical(found[frame, class_index, track]).T
        self._frames += len(vectors)
        return make_labels(
            frame + self._frames - len(vectors), class_index, track, azimuth_deg, elevation_deg, np.nan
        )


def _compiled(function: Any) -> Any:
    return numba.njit(cache=True)(function)


@_compiled
def _dot(one: Any, other: Any) -> Any:
    return one[0] * other[0] + one[1] * other[1] + one[2] * other[2]


@_compiled
def _after(toward: Any, motion: Any, seconds: float) -> Any:
    """A fixed source's direction once the head has moved for this long."""
    toward, turn = toward - motion[:3] * (seconds / _DISTANCE_M), motion[3:] * -seconds
    angle = np.sqrt(_dot(turn, turn)) + 1e-12
    axis = turn / angle
    toward = (
        toward * np.cos(angle)
        + np.cross(axis, toward) * np.sin(angle)
        + axis * _dot(axis, toward) * (1 - np.cos(angle))
    )
    return toward / np.sqrt(_dot(toward, toward))


@_compiled
def _decode(
    vectors: Any,
    motion: Any,
    before: Any,
    known: Any,
    weight: Any,
    found: Any,
    frame_s: float,
    keep: float,
    lag_s: float,
    doubt_rad_s: float,
) -> None:
    for frame in range(len(vectors)):
        between, now = (before + motion[frame]) / 2, motion[frame]
        before[:] = now
        trust = 1 / (1 + _dot(now[3:], now[3:]) / doubt_rad_s**2)
        for index in range(len(known)):
            own, weights, out = vectors[frame, index], weight[index], found[frame, index]
            for slot in range(TRACKS):
                weights[slot] *= keep if weights[slot] > 1e-3 else 0
                if weights[slot]:
                    known[index, slot] = _after(known[index, slot], between, frame_s)
            for track in range(TRACKS):
                if _dot(own[track], own[track]) <= _ACTIVE_LENGTH**2:
                    continue
                total = own[track].copy()
                for other in range(track + 1, TRACKS):
                    length = np.sqrt(_dot(own[other], own[other]))
                    if length > _ACTIVE_LENGTH and _dot(total, own[other]) > _MERGE_COSINE * length * np.sqrt(
                        _dot(total, total)
                    ):
                        total += own[other]
                        own[other] = 0
                heard = _after(total / np.sqrt(_dot(total, total)), now, lag_s)
                nearest, best, weakest = -1, _SAME_COSINE, -1
                for slot in range(TRACKS):
                    if not out[slot].any():
                        if weights[slot] and _dot(known[index, slot], heard) > best:
                            nearest, best = slot, _dot(known[index, slot], heard)
                        if weakest < 0 or weights[slot] < weights[weakest]:
                            weakest = slot
                if nearest < 0:
                    nearest, weights[weakest] = weakest, 0
                blend = known[index, nearest] * weights[nearest] + heard * trust
                out[nearest] = known[index, nearest] = blend / np.sqrt(_dot(blend, blend))
                weights[nearest] += trust
