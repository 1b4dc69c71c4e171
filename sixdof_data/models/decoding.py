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

_ACTIVE_LENGTH = 0.5  # a longer vector is an event, as in the DCASE baseline
_MERGE_COSINE = np.cos(np.radians(15))  # closer tracks are one event, as in that baseline
_SAME_COSINE = np.cos(np.radians(50))  # our choice: a closer memory is of the same source
_MIN_WEIGHT = 1e-3  # of a frame's; a fainter memory is forgotten
_DISTANCE_M = 1.8  # assumed, for the parallax of walking


class Decoder:
    """It remembers between calls, so frames may come in pieces."""

    def __init__(self, classes: int, fps: int, carry: Carry | None = None) -> None:
        self._fps = fps
        self._carry = carry or Carry()
        self._frames_done = 0
        self._directions = np.zeros((classes, TRACKS, 3))
        self._weights = np.zeros((classes, TRACKS))
        self._last_motion = np.zeros(6)

    def push(self, vectors: Floats, motion: Floats) -> Labels:
        """(frames, 3, xyz, classes) and (frames, 6). Distances are unknown."""
        carry = self._carry
        decay = np.exp(-1 / (self._fps * carry.memory_s)) if carry.memory_s else 0.0
        by_class = np.array(vectors.transpose(0, 3, 1, 2), float, order="C")
        found = _decode(
            by_class,
            np.array(motion, float),
            self._last_motion,
            self._directions,
            self._weights,
            1 / self._fps,
            decay,
            carry.lag_s,
            carry.half_weight_rad_s,
        )
        frame, class_index, track = np.nonzero(found.any(axis=3))
        azimuth_deg, elevation_deg, _ = spherical(found[frame, class_index, track]).T
        labels = make_labels(
            frame + self._frames_done, class_index, track, azimuth_deg, elevation_deg, np.nan
        )
        self._frames_done += len(vectors)
        return labels


def _compiled(function: Any) -> Any:
    return numba.njit(cache=True)(function)


@_compiled
def _dot(one: Any, other: Any) -> Any:
    return one[0] * other[0] + one[1] * other[1] + one[2] * other[2]


@_compiled
def _after(toward: Any, motion: Any, seconds: float) -> Any:
    """A fixed source's direction once the head has moved for this long, by Rodrigues' formula."""
    toward = toward - motion[:3] * (seconds / _DISTANCE_M)
    turn = motion[3:] * -seconds
    angle = np.sqrt(_dot(turn, turn)) + 1e-12
    axis = turn / angle
    toward = (
        toward * np.cos(angle)
        + np.cross(axis, toward) * np.sin(angle)
        + axis * _dot(axis, toward) * (1 - np.cos(angle))
    )
    return toward / np.sqrt(_dot(toward, toward))


@_compiled
def _merge_later_tracks(tracks: Any, track: int) -> Any:
    """The unit mean of this track and the later, active ones near it, which are then cleared."""
    total = tracks[track].copy()
    for other in range(track + 1, TRACKS):
        length = np.sqrt(_dot(tracks[other], tracks[other]))
        is_near = _dot(total, tracks[other]) > _MERGE_COSINE * length * np.sqrt(_dot(total, total))
        if length > _ACTIVE_LENGTH and is_near:
            total += tracks[other]
            tracks[other] = 0
    return total / np.sqrt(_dot(total, total))


@_compiled
def _choose_slot(estimate: Any, directions: Any, weights: Any, taken: Any) -> int:
    """The free slot that remembers the nearest direction, or else the weakest, which is emptied."""
    nearest = -1
    nearest_cosine = _SAME_COSINE
    weakest = -1
    for slot in range(TRACKS):
        if taken[slot].any():
            continue
        cosine = _dot(directions[slot], estimate)
        if weights[slot] and cosine > nearest_cosine:
            nearest = slot
            nearest_cosine = cosine
        if weakest < 0 or weights[slot] < weights[weakest]:
            weakest = slot
    if nearest >= 0:
        return nearest
    weights[weakest] = 0
    return weakest


@_compiled
def _decode(
    vectors: Any,
    motion: Any,
    last_motion: Any,
    all_directions: Any,
    all_weights: Any,
    frame_s: float,
    decay: float,
    lag_s: float,
    half_weight_rad_s: float,
) -> Any:
    """From (frames, classes, tracks, xyz) vectors, unit directions in that shape; 0 where there is none."""
    found = np.zeros_like(vectors)
    for frame in range(len(vectors)):
        now = motion[frame]
        between = (last_motion + now) / 2
        last_motion[:] = now
        frame_weight = 1 / (1 + _dot(now[3:], now[3:]) / half_weight_rad_s**2)
        for class_index in range(len(all_directions)):
            tracks = vectors[frame, class_index]
            directions = all_directions[class_index]
            weights = all_weights[class_index]
            out = found[frame, class_index]
            for slot in range(TRACKS):
                weights[slot] *= decay if weights[slot] > _MIN_WEIGHT else 0
                if weights[slot]:
                    directions[slot] = _after(directions[slot], between, frame_s)
            for track in range(TRACKS):
                if _dot(tracks[track], tracks[track]) <= _ACTIVE_LENGTH**2:
                    continue
                estimate = _after(_merge_later_tracks(tracks, track), now, lag_s)
                slot = _choose_slot(estimate, directions, weights, out)
                blend = directions[slot] * weights[slot] + estimate * frame_weight
                directions[slot] = blend / np.sqrt(_dot(blend, blend))
                weights[slot] += frame_weight
                out[slot] = directions[slot]
    return found
