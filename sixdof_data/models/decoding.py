"""From multi-ACCDOA vectors to labels, and carrying those through the head's motion.

A source that stands still moves, as the head hears it, by exactly the inverse of the head's motion. So each
class keeps its recent directions, moves them by that, and averages them with the network's. It is causal.

That average would trail a source that moves. So a constant-velocity Kalman filter follows each source too,
and takes over as far as it shows more speed, or lies further from the average, than the network's errors can.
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

# The Kalman filter, whose variances are in units of the network's in one frame. These are our choices.
_ACCELERATION_DENSITY = 4.0  # per s³; at 20 frames a second, it follows a change of course in 0.3 s
_FIRST_RATE_VARIANCE = 10.0  # per s²
_SCATTER_MEMORY_S = 2.0  # over which the network's scatter about the filter is measured
_FIRST_SCATTER_RAD = np.radians(5)  # of one axis, until it is measured
_LASTING_S = 1.0  # over which the speed is averaged
# A source counts as still up to these bounds, and as moving from twice as much.
_STILL_DEVIATIONS = 2.0  # of what the scatter does to the filter
_STILL_GAP_RAD = np.radians(8)  # for the network's slow errors, which no scatter shows
_STILL_RAD_S = np.radians(7)  # likewise; someone who walks past 4 m away has twice this

# What is remembered of one source. Directions are unit vectors in head axes.
_MEMORY = np.dtype(
    [
        ("weight", float),  # of the frames in the average; 0 is an empty slot
        ("average", float, 3),
        ("followed", float, 3),  # the filter's direction
        ("rate", float, 3),  # at which that changes by the source's own motion, per second
        ("lasting_rate", float, 3),  # its recent mean, in which the network's slow errors cancel
        ("direction_variance", float),
        ("covariance", float),
        ("rate_variance", float),
        ("scatter_sum", float),  # of the squared misses of one axis, in rad²
        ("weight_sum", float),  # of the same frames
        ("frames", float),  # their number
        ("direction", float, 3),  # the average and the filter's, blended
    ]
)


class Decoder:
    """It remembers between calls, so frames may come in pieces."""

    def __init__(self, classes: int, fps: int, carry: Carry | None = None) -> None:
        self._fps = fps
        self._carry = carry or Carry()
        self._frames_done = 0
        self._memories = np.zeros((classes, TRACKS), _MEMORY)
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
            self._memories,
            1 / self._fps,
            decay,
            float(carry.lag_s),  # a default is an int, for which numba would compile it all again
            float(carry.half_weight_rad_s),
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
def _unit(vector: Any) -> Any:
    return vector / np.sqrt(_dot(vector, vector))


@_compiled
def _turned(vector: Any, motion: Any, seconds: float) -> Any:
    """A vector that is fixed in the room, once the head has turned for this long, by Rodrigues' formula."""
    turn = motion[3:] * -seconds
    angle = np.sqrt(_dot(turn, turn)) + 1e-12
    axis = turn / angle
    return (
        vector * np.cos(angle)
        + np.cross(axis, vector) * np.sin(angle)
        + axis * _dot(axis, vector) * (1 - np.cos(angle))
    )


@_compiled
def _after(toward: Any, motion: Any, seconds: float) -> Any:
    """A fixed source's direction once the head has moved for this long."""
    return _unit(_turned(toward - motion[:3] * (seconds / _DISTANCE_M), motion, seconds))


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
    return _unit(total)


@_compiled
def _choose_slot(estimate: Any, memories: Any, taken: Any) -> int:
    """The free slot that remembers the nearest direction, or else the weakest, which is emptied."""
    nearest = -1
    nearest_cosine = _SAME_COSINE
    weakest = -1
    for slot in range(TRACKS):
        if taken[slot].any():
            continue
        cosine = _dot(memories[slot].direction, estimate)
        if memories[slot].weight and cosine > nearest_cosine:
            nearest = slot
            nearest_cosine = cosine
        if weakest < 0 or memories[slot].weight < memories[weakest].weight:
            weakest = slot
    if nearest >= 0:
        return nearest
    memories[weakest].weight = 0
    return weakest


@_compiled
def _start(memory: Any, estimate: Any, frame_weight: float) -> None:
    memory.weight = frame_weight
    memory.average[:] = estimate
    memory.followed[:] = estimate
    memory.direction[:] = estimate
    memory.rate[:] = 0
    memory.lasting_rate[:] = 0
    memory.direction_variance = 1
    memory.covariance = 0
    memory.rate_variance = _FIRST_RATE_VARIANCE
    memory.scatter_sum = _FIRST_SCATTER_RAD**2
    memory.weight_sum = frame_weight
    memory.frames = 1


@_compiled
def _predict(memory: Any, motion: Any, frame_s: float) -> None:
    """Move a memory on by one frame of the head's motion, and of the source's own."""
    memory.average[:] = _after(memory.average, motion, frame_s)
    memory.direction[:] = _after(memory.direction, motion, frame_s)
    memory.followed[:] = _after(memory.followed + memory.rate * frame_s, motion, frame_s)
    for rate in memory.rate, memory.lasting_rate:
        turned = _turned(rate, motion, frame_s)
        rate[:] = turned - memory.followed * _dot(turned, memory.followed)
    memory.direction_variance += frame_s * (2 * memory.covariance + frame_s * memory.rate_variance)
    memory.covariance += frame_s * memory.rate_variance
    memory.rate_variance += frame_s * _ACCELERATION_DENSITY


@_compiled
def _update_filter(memory: Any, estimate: Any, frame_weight: float, frame_s: float) -> None:
    """A frame's weight counts against the recent ones', so a head that never rests still follows a walker."""
    decay = np.exp(-frame_s / _SCATTER_MEMORY_S)
    memory.frames = decay * memory.frames + 1
    memory.weight_sum = decay * memory.weight_sum + frame_weight
    miss = estimate - memory.followed
    miss_variance = memory.direction_variance + memory.weight_sum / memory.frames / frame_weight
    memory.scatter_sum = decay * memory.scatter_sum + _dot(miss, miss) / 2 / miss_variance

    direction_gain = memory.direction_variance / miss_variance
    rate_gain = memory.covariance / miss_variance
    memory.followed[:] = _unit(memory.followed + direction_gain * miss)
    memory.rate[:] = memory.rate + rate_gain * miss
    memory.rate_variance -= rate_gain * memory.covariance
    memory.covariance *= 1 - direction_gain
    memory.direction_variance *= 1 - direction_gain
    lasting_gain = 1 - np.exp(-frame_s / _LASTING_S)
    memory.lasting_rate[:] = memory.lasting_rate + lasting_gain * (memory.rate - memory.lasting_rate)


@_compiled
def _moving_share(memory: Any) -> Any:
    """From 0 for a source that seems to stand still, to 1 for one that surely moves."""
    noise_rad2 = _STILL_DEVIATIONS**2 * memory.direction_variance * memory.scatter_sum / memory.frames
    gap = memory.followed - memory.average
    by_gap = _dot(gap, gap) / (_STILL_GAP_RAD**2 + noise_rad2)
    by_speed = _dot(memory.lasting_rate, memory.lasting_rate) / (_STILL_RAD_S**2 + noise_rad2 / _LASTING_S**2)
    return min(max(np.sqrt(max(by_gap, by_speed)) - 1, 0.0), 1.0)


@_compiled
def _update(memory: Any, estimate: Any, frame_weight: float, frame_s: float) -> None:
    memory.average[:] = _unit(memory.average * memory.weight + estimate * frame_weight)
    memory.weight += frame_weight
    _update_filter(memory, estimate, frame_weight, frame_s)
    share = _moving_share(memory)
    memory.direction[:] = _unit(share * memory.followed + (1 - share) * memory.average)


@_compiled
def _decode(
    vectors: Any,
    motion: Any,
    last_motion: Any,
    all_memories: Any,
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
        for class_index in range(len(all_memories)):
            tracks = vectors[frame, class_index]
            memories = all_memories[class_index]
            out = found[frame, class_index]
            for memory in memories:
                memory.weight *= decay if memory.weight > _MIN_WEIGHT else 0
                if memory.weight:
                    _predict(memory, between, frame_s)
            for track in range(TRACKS):
                if _dot(tracks[track], tracks[track]) <= _ACTIVE_LENGTH**2:
                    continue
                estimate = _after(_merge_later_tracks(tracks, track), now, lag_s)
                slot = _choose_slot(estimate, memories, out)
                if memories[slot].weight:
                    _update(memories[slot], estimate, frame_weight, frame_s)
                else:
                    _start(memories[slot], estimate, frame_weight)
                out[slot] = memories[slot].direction
    return found
