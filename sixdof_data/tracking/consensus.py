"""Which head readings to believe, going by what the other trackers say at the same moment."""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import permutations

import numpy as np

from sixdof_data.core.arrays import (
    Floats,
    Mask,
    count_within,
    distance_to_nearest,
    fill,
    norm,
    runs,
    runs_touching,
    within,
)
from sixdof_data.core.geometry import angle_between_rad, triangle_posture
from sixdof_data.rig.readings import Readings
from sixdof_data.tracking.headband import Headband, sides_m
from sixdof_data.tracking.resampling import MAX_GAP_S, pose_at
from sixdof_data.tracking.screening import LEVER_M, is_surprising, steps_m

_SKEW_S = 0.002  # trackers' own filters differ by about this much, which shows in a fast turn
_EXTRAPOLATION_SLACK = 3.0
_PAUSE_S = 0.5  # a moving head passes through a stuck tracker's pose; that does not end the dispute


@dataclass(frozen=True, slots=True, eq=False)
class Vote:
    """One source's readings, as poses of the body, and what became of each."""

    body: Readings
    accepted: Mask
    alone: Mask  # accepted with no other tracker to confirm it


def vote(trackers: Sequence[Readings], headband: Headband, jumps_s: Sequence[Floats] | None) -> list[Vote]:
    """Judge the head trackers' readings. Without `jumps_s`, no later reading is used for any vote."""
    if headband.T_tracker_body is None:
        return [_check_triangle(trackers, headband, jumps_s)]
    causal = jumps_s is None
    bodies = [
        Readings(
            readings.time_s, np.asfortranarray((readings.transform @ headband.T_tracker_body[one]).as_array())
        )
        for one, readings in enumerate(trackers)
    ]
    pairs = list(permutations(range(len(bodies)), 2))
    excess: dict[tuple[int, int], Floats] = {}
    for a, b in pairs:
        same = (b, a) in excess and np.array_equal(bodies[a].time_s, bodies[b].time_s)
        excess[a, b] = excess[b, a] if same else _excess(bodies[a], bodies[b], headband.tolerance_m, causal)
    blamed_s = [np.empty((0, 2))] * len(bodies)
    if jumps_s is not None:
        for a, b in pairs:
            spans_s = _blame(bodies[a], bodies[b], excess[a, b] > 1, jumps_s[a], jumps_s[b])
            blamed_s[a] = np.concatenate([blamed_s[a], spans_s])

    votes = []
    for a, body in enumerate(bodies):
        others = [b for b in range(len(bodies)) if b != a]
        heard = np.array(
            [np.where(within(body.time_s, blamed_s[b]), np.nan, excess[a, b]) for b in others]
        ).reshape(len(others), len(body))
        confirmed, opponents = (heard <= 1).any(axis=0), (heard > 1).sum(axis=0)
        if causal:  # a stand-off cannot wait for its ending, so the smoother tracker wins
            doubtful = ~confirmed & (opponents < 2)
            alone = doubtful & ~is_surprising(body) if doubtful.any() else doubtful
        else:
            alone = ~confirmed & (opponents == 0)
        accepted = (confirmed | alone) & ~within(body.time_s, blamed_s[a])
        votes.append(Vote(body, accepted, alone & accepted))
    return votes


def _excess(own: Readings, other: Readings, tolerance_m: float, causal: bool) -> Floats:
    """The disagreement at each of `own`'s readings, in tolerances; NaN where `other` is hidden."""
    theirs = pose_at(other, own.time_s, causal=causal)
    apart_m = np.maximum(
        norm(own.pose[:, :3] - theirs[:, :3]), LEVER_M * angle_between_rad(own.pose[:, 3:], theirs[:, 3:])
    )
    allowed_m = np.full(len(own), tolerance_m)
    if (apart_m > tolerance_m).any():
        speed = norm(steps_m(own.pose)) / np.diff(own.time_s)
        allowed_m[1:] += _SKEW_S * np.minimum(speed, 4)
        if causal:
            allowed_m[distance_to_nearest(own.time_s, other.time_s, past_only=True) > 0] *= (
                _EXTRAPOLATION_SLACK
            )
    result: Floats = apart_m / allowed_m
    return result


def _blame(
    own: Readings, other: Readings, disputed: Mask, own_jumps_s: Floats, other_jumps_s: Floats
) -> Floats:
    """(n, 2) spans of a dispute in which `own` is not to be believed, even in a majority.

    Two trackers that fail together agree with each other, so a count of votes is not enough.
    """
    time_s = own.time_s[disputed]
    starts = np.flatnonzero(np.diff(time_s, prepend=-np.inf) > _PAUSE_S)
    spans_s = []
    for start, stop in zip(starts, [*starts[1:], len(time_s)], strict=False):
        span_s = time_s[np.array([start, stop - 1])]
        near_s = np.add(span_s, [-MAX_GAP_S, MAX_GAP_S])
        own_jumped, other_jumped = (
            np.ptp(np.searchsorted(at_s, near_s)) > 0 for at_s in (own_jumps_s, other_jumps_s)
        )
        own_turn_deg, other_turn_deg = _turn_deg(own, span_s), _turn_deg(other, span_s)
        one_stuck = min(own_turn_deg, other_turn_deg) < 0.3 and max(own_turn_deg, other_turn_deg) > 10
        if (own_jumped or one_stuck) and not other_jumped:
            spans_s.append(span_s)
    return np.array(spans_s).reshape(-1, 2)


def _turn_deg(readings: Readings, span_s: Floats) -> float:
    quat_xyzw = readings.pose[slice(*np.searchsorted(readings.time_s, span_s)), 3:]
    return (
        float(np.degrees(angle_between_rad(quat_xyzw, quat_xyzw[:1]).max())) if len(quat_xyzw) > 2 else np.nan
    )


def _check_triangle(
    trackers: Sequence[Readings], headband: Headband, jumps_s: Sequence[Floats] | None
) -> Vote:
    """With positions alone all three are needed, and only the sides' lengths can be checked."""
    time_s = trackers[0].time_s
    corners = np.stack([pose_at(readings, time_s, causal=jumps_s is None) for readings in trackers])
    seen = np.isfinite(corners[..., 0]).all(axis=0)
    time_s, corners = time_s[seen], corners[:, seen]
    excess = np.abs(sides_m(corners) - headband.sides_m).max(axis=1) / headband.tolerance_m
    body = Readings(time_s, triangle_posture(*corners[..., :3]).as_array())
    if jumps_s is None:
        bent = (excess > _EXTRAPOLATION_SLACK) | is_surprising(body)
    else:
        # A corner can stray far out of the triangle's plane before a side shows it, so a lasting
        # fault also costs the readings around it: the more, the more slowly it grew.
        starts, stops = runs(runs_touching(excess > 0.5, excess > 1))
        lasting = count_within(excess > 1, starts, stops) > 3
        reach = np.where(lasting, 3 * count_within(excess < 2, starts, stops), 0)
        bent = fill(starts - reach, stops + reach, len(time_s))
    return Vote(body, ~bent, np.zeros(len(time_s), bool))
