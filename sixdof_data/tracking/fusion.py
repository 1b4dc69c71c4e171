"""The body's pose from all of its trackers, by weighted least squares, with the variance of the result."""

from dataclasses import dataclass

import numpy as np

from sixdof_data.core.arrays import Floats, Mask, norm, running_max
from sixdof_data.core.geometry import Transform, conjugate, multiply, rotate, triangle_posture, unit
from sixdof_data.tracking.comparing import Compared, compare
from sixdof_data.tracking.headband import PROVEN_S, Headband, sides_m
from sixdof_data.tracking.resampling import MAX_GAP_S
from sixdof_data.tracking.steps import LEVER_M
from sixdof_data.tracking.tracks import Tracks

_PASSES = 2  # the second judges positions by the fused rotation, which may be much better than the trackers'
_BENT_DEVIATIONS = 3.5  # of a bare triangle's side; noise passes this in about one frame of 700
_BENT_LEAD_S = 1.0  # of doubt before a bend shows: about the time between a head's turns, which reveal it
# A corner's step takes it back to its place if the sides were bent just before it, and are not just after.
_RECOVERY_FRAMES = 3  # on each side: 0.15 s, which holds the frame in which the step falls
_BENT_SHARE_OF_STEP = 1 / 4  # a side shows only the part of a shift that lies along it
_BEND_LEFT_SHARE = 1 / 3  # of the bend before the step; noise leaves some
_MAD_TO_DEVIATION = 1.4826


@dataclass(frozen=True, slots=True, eq=False)
class Fused:
    """At the times of the `Tracks`."""

    T_room_body: Transform  # NaN where it is unknown
    turn_variance_rad2: Floats  # (n, 3) about the body's axes
    shift_variance_m2: Floats  # (n,) of one axis
    at_fault: Mask  # (trackers, n): its error is more than its noise
    disagreement_m: Floats  # (trackers, n): with the nearest other tracker; NaN if there is none


def fuse(tracks: Tracks, headband: Headband, steady: Mask) -> Fused:
    """`steady` are the times at which the trackers' noise is learnt."""
    if headband.oriented:
        return _fuse_poses(tracks, headband, steady)
    return _fuse_bare_positions(tracks, headband, steady)


def _fuse_poses(tracks: Tracks, headband: Headband, steady: Mask) -> Fused:
    """Average the trackers' rotations, then let their positions refine that."""
    each_xyzw = multiply(tracks.pose[..., 3:], conjugate(headband.T_body_tracker.quat_xyzw)[:, None])
    first_in_view = tracks.in_view.argmax(axis=0)
    rough_xyzw = each_xyzw[first_in_view, np.arange(len(tracks.time_s))]
    turns_rad = _to_rotation_vector(multiply(each_xyzw, conjugate(rough_xyzw)))
    rotations = compare(turns_rad, tracks.white_variance[..., 1], steady, rough_xyzw)
    mean_xyzw = multiply(_to_quaternion(rotations.mean()), rough_xyzw)
    rotation_weight = rotations.weights.sum(axis=0)

    body_xyzw = mean_xyzw
    for _ in range(_PASSES if len(each_xyzw) > 1 else 1):
        origins_m = tracks.pose[..., :3] - rotate(body_xyzw, headband.corners_m[:, None])
        positions = compare(origins_m, tracks.white_variance[..., 0], steady, body_xyzw)
        measured_turn_rad = _to_rotation_vector(multiply(conjugate(body_xyzw), mean_xyzw))
        fit = _solve(body_xyzw, positions, headband.corners_m, measured_turn_rad, rotation_weight)
        body_xyzw = fit[0].quat_xyzw
    at_fault = positions.fault_variance > positions.noise_variance
    at_fault |= rotations.fault_variance > rotations.noise_variance
    return Fused(*fit, at_fault, np.hypot(positions.to_nearest, LEVER_M * rotations.to_nearest))


def _fuse_bare_positions(tracks: Tracks, headband: Headband, steady: Mask) -> Fused:
    """All three are needed, and only the sides' lengths can be checked, so a fault is put down to all."""
    corners_m = np.where(np.asarray(tracks.in_view.all(axis=0))[:, None], tracks.pose[..., :3], np.nan)
    misfit_m = np.abs(sides_m(corners_m) - headband.sides_m)
    side_deviation_m = _MAD_TO_DEVIATION * np.median(misfit_m[steady], axis=0).max()
    noise = np.maximum(tracks.white_variance[..., 0], side_deviation_m**2 / 2)
    worst_m = np.nan_to_num(misfit_m.max(axis=1))
    bent_m2 = np.maximum(worst_m**2 - _BENT_DEVIATIONS**2 * 2 * noise.max(axis=0), 0)
    # A corner that strays out of the triangle's plane changes no side until the head turns, so a bend that
    # is more than a spike casts doubt on the time around it.
    spike, behind, ahead = (
        round(span_s / tracks.spacing_s) for span_s in (MAX_GAP_S, PROVEN_S, _BENT_LEAD_S)
    )
    lasting_m2 = -running_max(-bent_m2, spike, spike)
    fault = np.maximum(bent_m2, running_max(lasting_m2, behind, ahead)) + _stepped_m2(tracks, worst_m)

    body_xyzw = triangle_posture(*corners_m).quat_xyzw
    origins_m = corners_m - rotate(body_xyzw, headband.corners_m[:, None])
    positions = Compared(origins_m, noise, fault, np.zeros(noise.shape))
    no_rotations = np.zeros(len(tracks.time_s))
    fit = _solve(body_xyzw, positions, headband.corners_m, np.zeros(3), no_rotations)
    return Fused(*fit, fault > noise, np.full(noise.shape, np.nan))


def _stepped_m2(tracks: Tracks, misfit_m: Floats) -> Floats:
    """(3, n): the variance that each bare corner's own steps leave, beyond those that all three made."""
    offsets_m = np.zeros((3, len(tracks.time_s), 3))
    for own_m, steps in zip(offsets_m, tracks.steps, strict=True):
        for at, shift_m in zip(np.searchsorted(tracks.time_s, steps.time_s), steps.size[:, :3], strict=True):
            bent_before_m = misfit_m[max(at - _RECOVERY_FRAMES, 0) : at].max(initial=0)
            bent_after_m = misfit_m[at + 1 : at + 1 + _RECOVERY_FRAMES].max(initial=0)
            was_bent = bent_before_m > _BENT_SHARE_OF_STEP * norm(shift_m)
            is_recovery = was_bent and bent_after_m < _BEND_LEFT_SHARE * bent_before_m
            own_m[at:] = 0 if is_recovery else own_m[at] + shift_m
    return np.asarray(np.sum((offsets_m - np.median(offsets_m, axis=0)) ** 2, axis=-1) / 3)


def _solve(
    body_xyzw: Floats,
    positions: Compared,
    corners_m: Floats,
    measured_turn_rad: Floats,
    rotation_weight: Floats,
) -> tuple[Transform, Floats, Floats]:
    """One Gauss-Newton step from the rotation `body_xyzw`, in the body's axes.

    `positions` are the body's origin as each tracker gives it under that rotation. The trackers' own
    rotations lie `measured_turn_rad` from it. Gives the pose, and its variances as in `Fused`.
    """
    weights = positions.weights
    known = weights.any(axis=0)
    total = np.where(known, weights.sum(axis=0), np.nan)
    origin_m = positions.mean()
    pivot_m = weights.T @ corners_m / total[:, None]
    arms_m = corners_m[:, None] - pivot_m
    misses_m = np.nan_to_num(rotate(conjugate(body_xyzw), positions.values - origin_m))

    weighted_arms = weights[..., None] * arms_m
    second_moment = np.einsum("tni,tnj->nij", weighted_arms, arms_m)
    diagonal = np.trace(second_moment, axis1=1, axis2=2) + rotation_weight
    information = diagonal[:, None, None] * np.eye(3) - second_moment
    pull = np.cross(weighted_arms, misses_m).sum(axis=0) + rotation_weight[:, None] * measured_turn_rad
    covariance = np.full(information.shape, np.nan)
    covariance[known] = np.linalg.inv(information[known])
    turn_rad = np.einsum("nij,nj->ni", covariance, pull)

    position_m = origin_m - rotate(body_xyzw, np.cross(turn_rad, pivot_m))
    turn_variance = np.einsum("nii->ni", covariance)
    shift_variance = 1 / total + np.sum(pivot_m**2, axis=-1) * turn_variance.mean(axis=1)
    return Transform(position_m, multiply(body_xyzw, _to_quaternion(turn_rad))), turn_variance, shift_variance


def _to_rotation_vector(quat_xyzw: Floats) -> Floats:
    """Four times the modified Rodrigues parameters: radians for a small turn, and finite for any."""
    sign = np.where(quat_xyzw[..., 3:] < 0, -1, 1)
    return np.asarray(4 * sign * quat_xyzw[..., :3] / (1 + sign * quat_xyzw[..., 3:]))


def _to_quaternion(turn_rad: Floats) -> Floats:
    quarter = turn_rad / 4
    return unit(np.concatenate([2 * quarter, 1 - np.sum(quarter**2, axis=-1, keepdims=True)], axis=-1))
