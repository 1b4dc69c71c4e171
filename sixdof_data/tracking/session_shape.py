"""The headband's shape is the session's: that of its first take in which all three trackers are seen.

A take that agrees with that shape uses its own measurement of it, so its labels depend on no other take.
"""

from dataclasses import dataclass, replace

import numpy as np

from sixdof_data.core.arrays import norm
from sixdof_data.core.geometry import Transform, angle_between_rad
from sixdof_data.tracking.headband import PAIRS, Headband

ROLES = ("top", "left", "right")
# Two takes' shapes differ if a pair of trackers does so by this much, beyond what each take's noise allows.
_SMALLEST_KNOCK_M = 0.004  # a tilt of the head frame by one to two degrees
_SMALLEST_TWIST_RAD = np.radians(1.5)  # the same tilt, and three times a poorly tracked tracker's slow noise
_DEVIATIONS = 3.0  # standard deviations of the two shapes' difference, which noise seldom passes
_BARE_KNOCK_M = 0.008  # of a side, where there are no orientations and so no measure of the noise


@dataclass(frozen=True, slots=True, eq=False)
class SessionShape:
    take: str  # whose shape it is
    headband: Headband


def reconcile(own: Headband, session: SessionShape) -> Headband:
    """The headband that a take should use. It is `own` itself if the two agree.

    If one tracker was knocked between the takes, the other two still sit on the head as they did, so they
    carry the session's frame over. Any other change cannot be undone, and is named.
    """
    if own.oriented and session.headband.oriented:
        moved_m = [_pair_change_m(own, session.headband, a, b) for a, b in PAIRS]
        unmoved = [pair for pair, change_m in zip(PAIRS, moved_m, strict=True) if not change_m]
        if len(unmoved) == 1:
            return _carry_frame(own, session, unmoved[0], max(moved_m))
        if len(unmoved) == len(PAIRS) and session.headband.other_turn_rad < own.other_turn_rad:
            # The take showed two shapes, and the session says that this one is right.
            return replace(own, other_turn_rad=session.headband.other_turn_rad)
    change_m = np.abs(own.sides_m - session.headband.sides_m).max()
    if change_m < _BARE_KNOCK_M + _DEVIATIONS * _deviation_m(own, session.headband):
        return own
    note = (
        f"the headband's shape differs by {change_m * 1000:.0f} mm from {session.take}'s; if a tracker "
        "slipped, this take's head frame is tilted, so give it a session and a calibration of its own"
    )
    return replace(own, notes=(*own.notes, note))


def _deviation_m(one: Headband, other: Headband) -> float:
    """Of the difference between two takes' measurements of a pair of trackers."""
    return float(np.sqrt(2 * (one.place_variance_m2 + other.place_variance_m2)))


def _pair_change_m(one: Headband, other: Headband, a: int, b: int) -> float:
    """How far tracker b has moved as tracker a sees it; 0 if neither that nor its turn is sure."""
    T_a_b, T_a_b_before = (band.T_body_tracker[a].inverse() @ band.T_body_tracker[b] for band in (one, other))
    shift_m = float(norm(T_a_b.position_m - T_a_b_before.position_m))
    twist_rad = float(angle_between_rad(T_a_b.quat_xyzw, T_a_b_before.quat_xyzw))
    has_shifted = shift_m > _SMALLEST_KNOCK_M + _DEVIATIONS * _deviation_m(one, other)
    return max(shift_m, np.finfo(float).tiny) if has_shifted or twist_rad > _SMALLEST_TWIST_RAD else 0.0


def _carry_frame(own: Headband, session: SessionShape, unmoved: tuple[int, int], moved_m: float) -> Headband:
    rows = list(unmoved)
    by_each = session.headband.T_body_tracker[rows] @ own.T_body_tracker[rows].inverse()
    pose = by_each.as_array()
    pose[1, 3:] *= np.sign(pose[0, 3:] @ pose[1, 3:])
    T_session_own = Transform.from_array(pose.mean(axis=0))
    knocked = next(role for position, role in enumerate(ROLES) if position not in unmoved)
    note = (
        f"the {knocked} tracker has moved on the headband since {session.take}, by {moved_m * 1000:.0f} mm, "
        "so the other two give the head's frame"
    )
    return replace(
        session.headband, T_body_tracker=T_session_own @ own.T_body_tracker, notes=(*own.notes, note)
    )
