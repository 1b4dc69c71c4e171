"""Each tracker's error, from how it differs from the other trackers on the same head.

Every tracker gives the whole body's position, and its rotation. Their differences hold no motion, so they
show slow errors and faults that one tracker alone cannot. Variances are of one axis.
"""

from dataclasses import dataclass
from itertools import combinations

import numpy as np

from sixdof_data.core.arrays import Floats, Ints, Mask
from sixdof_data.core.geometry import conjugate, rotate
from sixdof_data.tracking.noise import CHI_SQUARED_MEDIAN

# Two trackers differ by more than this many times their noise in under 1% of frames. The rest is a fault.
_FAULT_RATIO = 4.0
_LEAST_SHARE = 0.2  # of the closest pair's variance, for any one tracker: the estimate can fall below zero


@dataclass(frozen=True, slots=True, eq=False)
class Compared:
    """One quantity as each tracker gives it. Every array begins (trackers, n)."""

    values: Floats  # (..., 3), less a known offset where nothing else can check them
    noise_variance: Floats
    fault_variance: Floats  # on top of the noise
    to_nearest: Floats  # the distance to the nearest other tracker's value; NaN if there is none

    @property
    def weights(self) -> Floats:
        """Inverse variances; 0 for a tracker that is not in view."""
        return np.where(np.isfinite(self.values[..., 0]), 1 / (self.noise_variance + self.fault_variance), 0)

    def mean(self) -> Floats:
        """(n, 3); 0 where none is in view."""
        weights = self.weights
        total = np.einsum("tn,tni->ni", weights, np.nan_to_num(self.values))
        return np.asarray(total / np.maximum(weights.sum(axis=0), np.finfo(float).tiny)[:, None])


def compare(values: Floats, white_variance: Floats, steady: Mask, body_xyzw: Floats) -> Compared:
    """`values` are (trackers, n, 3) in room axes, and NaN out of view. Noise is learnt where `steady`.

    A tracker's fault is its distance from the nearest other one, so of three, two outvote the third, and of
    two, both are in doubt. Where fewer are in view, what was known of each before and after carries over.
    """
    in_view = np.isfinite(values[..., 0])
    viewers = in_view.sum(axis=0)
    noise = np.maximum(white_variance, _learn_noise(values, steady)[:, None])
    to_nearest, fault = _faults(values, noise)
    if len(values) == 3 and (fault[:, viewers == 3] > 0).any() and (viewers < 3).any():
        values, fault = _carry_offsets(values, noise, fault, viewers == 3, body_xyzw)
        fault += np.where(viewers == 2, _faults(values, noise + fault)[1], 0)
    if (viewers == 1).any():
        for one in range(len(values)):
            unconfirmed = np.where(viewers == 2, fault[one], 0)
            before, after = _neighbours(in_view[one] & (viewers > 1))
            carried = np.maximum(np.append(unconfirmed, 0)[before], np.append(unconfirmed, 0)[after])
            fault[one] = np.where(viewers == 1, np.maximum(fault[one], carried), fault[one])
    return Compared(values, noise, fault, to_nearest)


def _learn_noise(values: Floats, steady: Mask) -> Floats:
    """(trackers,) by the three-cornered hat: a pair's variance is the sum of its two trackers'."""
    pair_variance = {}
    for a, b in combinations(range(len(values)), 2):
        squared = np.sum((values[a, steady] - values[b, steady]) ** 2, axis=-1)
        squared = squared[np.isfinite(squared)]
        if len(squared):
            pair_variance[a, b] = float(np.median(squared)) / CHI_SQUARED_MEDIAN / 3
    if len(pair_variance) < 3:
        return np.full(len(values), max(pair_variance.values(), default=0) / 2)
    opposite = np.array([pair_variance[1, 2], pair_variance[0, 2], pair_variance[0, 1]])
    return np.asarray(np.maximum(opposite.sum() / 2 - opposite, _LEAST_SHARE * opposite.min()))


def _faults(values: Floats, variance: Floats) -> tuple[Floats, Floats]:
    """(trackers, n): the distance to the nearest other tracker, and the fault variance that it shows."""
    nearest = np.full(variance.shape, np.nan)
    fault = np.full(variance.shape, np.nan)
    for a, b in combinations(range(len(values)), 2):
        squared = np.sum((values[a] - values[b]) ** 2, axis=-1)
        unexplained = squared / 3 - _FAULT_RATIO * (variance[a] + variance[b])
        for one in a, b:
            nearest[one] = np.fmin(nearest[one], squared)
            fault[one] = np.fmin(fault[one], unexplained)
    return np.sqrt(nearest), np.maximum(np.nan_to_num(fault), 0)


def _carry_offsets(
    values: Floats, noise: Floats, fault: Floats, all_in_view: Mask, body_xyzw: Floats
) -> tuple[Floats, Floats]:
    """Correct a tracker, while others are hidden, by the offset that it had before and after.

    So one that stepped for good is used again. The offset may be fixed in the room, as when a base station
    is hidden, or on the head, as after a knock; each explanation counts by how little it had to change.
    Gives the values, and the fault variances that remain.
    """
    hidden = np.flatnonzero(~all_in_view)
    before, after = (edge[hidden] for edge in _neighbours(all_in_view))
    has_both_edges = (before >= 0) & (after >= 0)
    # (2, hidden): the last and the next time with all three in view. Where one is missing, the other serves.
    edges = np.array([np.where(before < 0, after, before), np.where(after < 0, before, after)])
    values = values.copy()
    fault = fault.copy()
    at_edges = values[:, edges]
    edge_noise = noise[:, edges].sum(axis=0)
    for one in range(3):
        mean_of_others = (at_edges.sum(axis=0) - at_edges[one]) / 2
        fault_share = fault[one, edges] / (fault[one, edges] + edge_noise)  # noise is not carried over
        if_in_room = (at_edges[one] - mean_of_others) * fault_share[..., None]
        in_body_axes = rotate(conjugate(body_xyzw[edges]), if_in_room)
        if_on_head = rotate(body_xyzw[hidden], in_body_axes)
        offset, squared_error = _blend_explanations(if_in_room, if_on_head, edge_noise.sum(axis=0))
        # Seen on one side only, the offset may have ended at any time, so all of it is in doubt.
        squared_error += np.where(has_both_edges, 0, np.sum(offset**2, axis=-1))
        values[one, hidden] -= np.nan_to_num(offset)
        fault[one, hidden] = np.nan_to_num(squared_error) / 3
    return values, fault


def _blend_explanations(if_in_room: Floats, if_on_head: Floats, noise: Floats) -> tuple[Floats, Floats]:
    """The (n, 3) offset and its (n,) squared error, from what each explanation predicts.

    Each is (2, n, 3): the offset now, going by the edge before and by the edge after. The right explanation
    predicts the same from both, so each is weighed by the other's mismatch.
    """
    room_mismatch = np.sum((if_in_room[1] - if_in_room[0]) ** 2, axis=-1)
    head_mismatch = np.sum((if_on_head[1] - if_on_head[0]) ** 2, axis=-1)
    room_share = (head_mismatch + noise) / (room_mismatch + head_mismatch + 2 * noise)
    room_less_head = if_in_room.mean(axis=0) - if_on_head.mean(axis=0)
    offset = if_on_head.mean(axis=0) + room_share[:, None] * room_less_head
    variance_between = room_share * (1 - room_share) * np.sum(room_less_head**2, axis=-1)
    return offset, np.minimum(room_mismatch, head_mismatch) + variance_between


def _neighbours(known: Mask) -> tuple[Ints, Ints]:
    """For each time, the last known one up to it and the first from it on; -1 where there is none."""
    padded = np.append(np.flatnonzero(known), -1)
    count_so_far = np.cumsum(known)
    return padded[count_so_far - 1], padded[count_so_far - known]
