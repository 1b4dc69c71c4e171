"""Rigid transforms over whole arrays.

Quaternions are xyzw. `T_a_b` maps coordinates in b into a. SciPy converts other rotation forms;
products are plain array arithmetic, which is several times as fast and lets NaN mean "unknown".
"""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from sixdof_data.core.arrays import Floats, norm

LENGTHS_M = {"m": 1.0, "cm": 0.01, "mm": 0.001}
SOUND_M_S = 343.0
NOMINAL_CORNERS_M = np.array([[0, 0, 0.08], [0, 0.11, -0.04], [0, -0.11, -0.04]])  # top, left, right
_CONJUGATE = np.array([-1.0, -1, -1, 1])


def _components(vectors: Floats) -> Floats:
    """np.moveaxis, at a tenth of its cost, which counts when a live model passes one frame at a time."""
    vectors = np.asarray(vectors)
    return vectors.transpose(-1, *range(vectors.ndim - 1))


def multiply(a_xyzw: Floats, b_xyzw: Floats) -> Floats:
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
    result: Floats = quat_xyzw * _CONJUGATE
    return result


def rotate(quat_xyzw: Floats, vectors: Floats) -> Floats:
    x, y, z, w = _components(quat_xyzw)
    a, b, c = _components(vectors)
    d, e, f = 2 * (y * c - z * b), 2 * (z * a - x * c), 2 * (x * b - y * a)
    return np.stack(
        [a + w * d + y * f - z * e, b + w * e + z * d - x * f, c + w * f + x * e - y * d], axis=-1
    )


def unit(vectors: Floats) -> Floats:
    return vectors / np.maximum(norm(vectors), 1e-300)[..., None]


def angle_between_rad(a_xyzw: Floats, b_xyzw: Floats) -> Floats:
    angle: Floats = 2 * np.arccos(np.minimum(np.abs(np.einsum("...i,...i->...", a_xyzw, b_xyzw)), 1))
    return angle


def continuous(quat_xyzw: Floats) -> Floats:
    """The same rotations, each with the sign nearer to the one before, so that they can be filtered."""
    flipped = np.einsum("ij,ij->i", quat_xyzw[1:], quat_xyzw[:-1]) < 0
    signs = np.ones(len(quat_xyzw))
    signs[1:] = 1 - 2 * (np.cumsum(flipped) & 1)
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
        turns = np.concatenate([np.sin(half_rad) * np.eye(3)[::-1], np.cos(half_rad)], axis=-1)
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
    """(..., 7) poses in other axes. The body's own axes are renamed by the same rule."""
    columns = np.abs(new_from_old).argmax(axis=1)
    signs = new_from_old.sum(axis=1)
    mirror = round(np.linalg.det(new_from_old))  # a rotation's axis is an axial vector
    changed: Floats = pose[..., [*columns, *(columns + 3), 6]] * [*signs, *(mirror * signs), 1]
    return changed


def triangle_posture(top_m: Floats, left_m: Floats, right_m: Floats) -> Transform:
    """T_room_head from the three headband trackers' positions."""
    y = unit(left_m - right_m)
    rise_m = top_m - (left_m + right_m) / 2
    z = unit(rise_m - y * np.sum(rise_m * y, axis=-1, keepdims=True))
    # The shortest turn that takes the room's y (or -y, if nearer) to the head's, then a turn about y.
    side = np.where(y[..., 1] < 0, -1.0, 1.0)
    swing = unit(np.stack([side * y[..., 2], 0 * side, -side * y[..., 0], 1 + side * y[..., 1]], axis=-1))
    swing = np.where(side[..., None] < 0, multiply(swing, np.array([0.0, 0, 1, 0])), swing)
    up = rotate(conjugate(swing), z)
    half_rad = np.arctan2(up[..., 0], up[..., 2]) / 2
    twist = np.stack([0 * side, np.sin(half_rad), 0 * side, np.cos(half_rad)], axis=-1)
    return Transform((top_m + left_m + right_m) / 3, multiply(swing, twist))


def spherical(points_m: Floats) -> Floats:
    """(..., 3): azimuth in degrees (+90 on the left), elevation in degrees (+90 overhead), metres."""
    x, y, z = _components(points_m)
    azimuth_deg, elevation_deg = np.degrees(np.arctan2(y, x)), np.degrees(np.arctan2(z, np.hypot(x, y)))
    return np.stack([azimuth_deg, elevation_deg, norm(points_m)], axis=-1)


def direction(azimuth_deg: Floats, elevation_deg: Floats) -> Floats:
    """(..., 3) unit vectors."""
    azimuth, elevation = np.radians(azimuth_deg), np.radians(elevation_deg)
    level = np.cos(elevation)
    return np.stack([level * np.cos(azimuth), level * np.sin(azimuth), np.sin(elevation)], axis=-1)
