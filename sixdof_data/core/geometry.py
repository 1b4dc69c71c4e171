"""Rigid transforms over whole arrays.

Quaternions are xyzw. `T_a_b` maps coordinates in b into a.

SciPy converts other forms of rotation, but products are plain array arithmetic here. An unknown pose is NaN,
which SciPy's Rotation refuses, and importing it costs a command 0.15 s. It is also slower. These are
microseconds of processor time, from arrays to arrays, with SciPy 1.17 (the best of five runs of timeit):

                  7,200 poses        one pose
                  here   SciPy    here   SciPy
    multiply        82   3,032     5.2    22.0
    rotate          68     449     5.0    10.8

With its Rotations made beforehand, SciPy takes 2,376 and 8.5 to multiply, and 108 and 4.6 to rotate.
"""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from sixdof_data.core.arrays import Floats, norm

LENGTHS_M = {"m": 1.0, "cm": 0.01, "mm": 0.001}
SOUND_M_S = 343.0  # in air at 20 degrees Celsius
# Where the trackers of a typical headband are, in head axes.
NOMINAL_CORNERS_M = np.array([[0, 0, 0.08], [0, 0.11, -0.04], [0, -0.11, -0.04]])  # top, left, right
_CONJUGATE = np.array([-1.0, -1, -1, 1])
_HALF_TURN_ABOUT_Z_XYZW = np.array([0.0, 0, 1, 0])
_LEAST_LENGTH = 1e-300  # only prevents a division by zero


def _components(vectors: Floats) -> Floats:
    """np.moveaxis, at a tenth of its cost, which counts when a live model passes one frame at a time."""
    vectors = np.asarray(vectors)
    return vectors.transpose(-1, *range(vectors.ndim - 1))


def multiply(a_xyzw: Floats, b_xyzw: Floats) -> Floats:
    """The Hamilton product of (..., 4) quaternions: the rotation b, and then a."""
    ax, ay, az, aw = _components(a_xyzw)
    bx, by, bz, bw = _components(b_xyzw)
    parts = (
        aw * bx + ax * bw + ay * bz - az * by,
        aw * by - ax * bz + ay * bw + az * bx,
        aw * bz + ax * by - ay * bx + az * bw,
        aw * bw - ax * bx - ay * by - az * bz,
    )
    return np.stack(parts, axis=-1)


def conjugate(quat_xyzw: Floats) -> Floats:
    """The inverse rotations of (..., 4) unit quaternions."""
    result: Floats = quat_xyzw * _CONJUGATE
    return result


def rotate(quat_xyzw: Floats, vectors: Floats) -> Floats:
    """Turn (..., 3) vectors v by (..., 4) unit quaternions (u, w): v + w t + u x t, where t = 2 u x v."""
    ux, uy, uz, w = _components(quat_xyzw)
    vx, vy, vz = _components(vectors)
    tx = 2 * (uy * vz - uz * vy)
    ty = 2 * (uz * vx - ux * vz)
    tz = 2 * (ux * vy - uy * vx)
    parts = (
        vx + w * tx + uy * tz - uz * ty,
        vy + w * ty + uz * tx - ux * tz,
        vz + w * tz + ux * ty - uy * tx,
    )
    return np.stack(parts, axis=-1)


def unit(vectors: Floats) -> Floats:
    """Scale to length 1 along the last axis. A zero vector stays zero."""
    return vectors / np.maximum(norm(vectors), _LEAST_LENGTH)[..., None]


def angle_between_rad(a_xyzw: Floats, b_xyzw: Floats) -> Floats:
    """The angle, from 0 to pi, of the turn from each of the (..., 4) orientations a to b."""
    cos_half_angle = np.abs(np.einsum("...i,...i->...", a_xyzw, b_xyzw))
    angle: Floats = 2 * np.arccos(np.minimum(cos_half_angle, 1))
    return angle


def continuous(quat_xyzw: Floats) -> Floats:
    """The same rotations, each with the sign nearer to the one before, so that they can be filtered."""
    flipped = np.einsum("ij,ij->i", quat_xyzw[1:], quat_xyzw[:-1]) < 0
    signs = np.ones(len(quat_xyzw))
    is_after_odd_flips = np.cumsum(flipped) & 1
    signs[1:] = np.where(is_after_odd_flips, -1, 1)
    return quat_xyzw * signs[:, None]


@dataclass(frozen=True, slots=True, eq=False)
class Transform:
    """One rigid transform or an array of them: (..., 3) metres and (..., 4) unit quaternions."""

    position_m: Floats
    quat_xyzw: Floats

    @staticmethod
    def from_array(pose: Floats) -> Transform:
        """From (..., 7), whose quaternion part may have any length."""
        return Transform(pose[..., :3], unit(pose[..., 3:]))

    @staticmethod
    def from_euler(position_m: Sequence[float] | Floats, rotation_deg: Sequence[float] | Floats) -> Transform:
        """From yaw, pitch, roll: right-handed turns about z, then the new y, then the new x."""
        half_rad = np.radians(rotation_deg)[..., None] / 2
        axes_zyx = np.eye(3)[::-1]
        turns = np.concatenate([np.sin(half_rad) * axes_zyx, np.cos(half_rad)], axis=-1)
        yaw, pitch, roll = np.moveaxis(turns, -2, 0)
        return Transform(np.asarray(position_m, float), multiply(multiply(yaw, pitch), roll))

    def as_array(self) -> Floats:
        return np.concatenate([self.position_m, self.quat_xyzw], axis=-1)

    def apply(self, points_m: Floats) -> Floats:
        return rotate(self.quat_xyzw, points_m) + self.position_m

    def inverse(self) -> Transform:
        back_xyzw = conjugate(self.quat_xyzw)
        return Transform(-rotate(back_xyzw, self.position_m), back_xyzw)

    def __matmul__(self, other: Transform) -> Transform:
        return Transform(self.apply(other.position_m), multiply(self.quat_xyzw, other.quat_xyzw))

    def __getitem__(self, index: Any) -> Transform:
        return Transform(self.position_m[index], self.quat_xyzw[index])


IDENTITY = Transform(np.zeros(3), np.array([0.0, 0, 0, 1]))


def change_axes(pose: Floats, new_from_old: Floats) -> Floats:
    """(..., 7) poses in other axes. The body's own axes are renamed by the same rule.

    `new_from_old` is (3, 3), with one 1 or -1 in each row, so the change only reorders and negates columns.
    """
    columns = np.abs(new_from_old).argmax(axis=1)
    signs = new_from_old.sum(axis=1)
    mirror = round(np.linalg.det(new_from_old))  # a rotation's axis is an axial vector
    pose_columns = [*columns, *(columns + 3), 6]  # the position, the quaternion's xyz, and its w
    pose_signs = [*signs, *(mirror * signs), 1]
    changed: Floats = pose[..., pose_columns] * pose_signs
    return changed


def triangle_posture(top_m: Floats, left_m: Floats, right_m: Floats) -> Transform:
    """T_room_head from the three headband trackers' (..., 3) positions.

    The head's origin is their centroid. Its y axis runs from the right tracker to the left one, and its z
    axis is at right angles to that, towards the top one. The rotation is put together as a swing, which
    brings y into place, and a twist about y, which brings z into place.
    """
    left_room = unit(left_m - right_m)
    rise_m = top_m - (left_m + right_m) / 2
    sideways_m = left_room * np.sum(rise_m * left_room, axis=-1, keepdims=True)
    up_room = unit(rise_m - sideways_m)

    swing_xyzw = _swing_y_to(left_room)
    up_after_swing = rotate(conjugate(swing_xyzw), up_room)
    half_twist_rad = np.arctan2(up_after_swing[..., 0], up_after_swing[..., 2]) / 2
    zero = np.zeros_like(half_twist_rad)
    twist_xyzw = np.stack([zero, np.sin(half_twist_rad), zero, np.cos(half_twist_rad)], axis=-1)

    centroid_m = (top_m + left_m + right_m) / 3
    return Transform(centroid_m, multiply(swing_xyzw, twist_xyzw))


def _swing_y_to(target: Floats) -> Floats:
    """(..., 4) rotations that take the y axis to (..., 3) unit vectors.

    The shortest turn from a to b is the quaternion (a x b, 1 + a . b), scaled to length 1. It is unstable
    where they are opposite, so a target nearer to -y is reached from there, after a half turn about z.
    """
    x, y, z = _components(target)
    side = np.where(y < 0, -1.0, 1.0)
    shortest_xyzw = unit(np.stack([side * z, np.zeros_like(side), -side * x, 1 + side * y], axis=-1))
    return np.where(side[..., None] < 0, multiply(shortest_xyzw, _HALF_TURN_ABOUT_Z_XYZW), shortest_xyzw)


def spherical(points_m: Floats) -> Floats:
    """(..., 3): azimuth in degrees (+90 on the left), elevation in degrees (+90 overhead), metres."""
    x, y, z = _components(points_m)
    azimuth_deg = np.degrees(np.arctan2(y, x))
    elevation_deg = np.degrees(np.arctan2(z, np.hypot(x, y)))
    return np.stack([azimuth_deg, elevation_deg, norm(points_m)], axis=-1)


def direction(azimuth_deg: Floats, elevation_deg: Floats) -> Floats:
    """(..., 3) unit vectors, from angles as `spherical` gives them."""
    azimuth_rad = np.radians(azimuth_deg)
    elevation_rad = np.radians(elevation_deg)
    horizontal = np.cos(elevation_rad)
    x = horizontal * np.cos(azimuth_rad)
    y = horizontal * np.sin(azimuth_rad)
    return np.stack([x, y, np.sin(elevation_rad)], axis=-1)
